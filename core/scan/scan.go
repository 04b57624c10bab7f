// Package scan walks a large sorted map that a lock guards, without holding that lock for long.
//
// The walk takes the lock for one page of entries at a time. So it sees each entry that is
// there throughout exactly once, and may or may not see one that comes or goes meanwhile.
package scan

import (
	"cmp"
	"iter"
	"sync"

	"github.com/tidwall/btree"
)

// pageSize is how many entries a walk visits before it lets others have the lock.
const pageSize = 500

// Locked yields the entries from a key on. The loop's body runs with the lock held.
func Locked[K cmp.Ordered, V any](lock sync.Locker, tree *btree.Map[K, V], from K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for next, more := from, true; more; {
			next, more = page(lock, tree, next, yield)
		}
	}
}

// Unlocked yields the values from a key on. The loop's body runs without the lock, so a value may have left the map by then.
func Unlocked[K cmp.Ordered, V any](lock sync.Locker, tree *btree.Map[K, V], from K) iter.Seq[V] {
	return func(yield func(V) bool) {
		var values []V
		collect := func(_ K, value V) bool {
			values = append(values, value)
			return true
		}
		for next, more := from, true; more; {
			values = values[:0]
			next, more = page(lock, tree, next, collect)
			for _, value := range values {
				if !yield(value) {
					return
				}
			}
		}
	}
}

// page visits one page under the lock. It returns where the next begins, and whether the walk goes on.
func page[K cmp.Ordered, V any](lock sync.Locker, tree *btree.Map[K, V], from K, visit func(K, V) bool) (next K, more bool) {
	lock.Lock()
	defer lock.Unlock()
	seen := 0
	tree.Ascend(from, func(key K, value V) bool {
		if seen == pageSize {
			next, more = key, true
			return false
		}
		seen++
		return visit(key, value)
	})
	return next, more
}
