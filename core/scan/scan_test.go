package scan_test

import (
	"slices"
	"testing"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/scan"
)

const entries = 1700

// A watchedLock counts its turns, and lets another user of the map run after each.
type watchedLock struct {
	held    bool
	turns   int
	between func()
}

func (l *watchedLock) Lock() {
	l.held = true
	l.turns++
}

func (l *watchedLock) Unlock() {
	l.held = false
	if l.between != nil {
		l.between()
	}
}

// evenKeys returns a map of the even numbers to themselves.
func evenKeys() *btree.Map[int, int] {
	tree := new(btree.Map[int, int])
	for i := range entries {
		tree.Set(2*i, 2*i)
	}
	return tree
}

// A walkFunc visits a map's values from a key on, for as long as visit returns true.
type walkFunc func(lock *watchedLock, tree *btree.Map[int, int], from int, visit func(int) bool)

func forBothWalks(t *testing.T, test func(t *testing.T, walk walkFunc)) {
	t.Run("Locked", func(t *testing.T) {
		test(t, func(lock *watchedLock, tree *btree.Map[int, int], from int, visit func(int) bool) {
			for key, value := range scan.Locked(lock, tree, from) {
				if !lock.held || key != value {
					t.Fatalf("key %d has the value %d, and the lock is held: %t", key, value, lock.held)
				}
				if !visit(value) {
					break
				}
			}
		})
	})
	t.Run("Unlocked", func(t *testing.T) {
		test(t, func(lock *watchedLock, tree *btree.Map[int, int], from int, visit func(int) bool) {
			for value := range scan.Unlocked(lock, tree, from) {
				if lock.held {
					t.Fatalf("the lock is held at %d", value)
				}
				if !visit(value) {
					break
				}
			}
		})
	})
}

func TestEntryThatStaysIsSeenOnceWhileOthersComeAndGo(t *testing.T) {
	forBothWalks(t, func(t *testing.T, walk walkFunc) {
		tree, lock := evenKeys(), new(watchedLock)
		want := tree.Keys()[5:]
		lock.between = func() {
			for key := 1; key < 2*entries; key += 2 {
				if _, had := tree.Delete(key); !had {
					tree.Set(key, key)
				}
			}
		}
		var got []int
		walk(lock, tree, 9, func(value int) bool {
			if value%2 == 0 {
				got = append(got, value)
			}
			return true
		})
		if !slices.Equal(got, want) {
			t.Errorf("saw %d entries, which are not the %d from the key on", len(got), len(want))
		}
		if lock.turns < 4 || lock.held {
			t.Errorf("the lock was taken %d times, and is still held: %t", lock.turns, lock.held)
		}
	})
}

func TestBreakEndsTheWalkAndFreesTheLock(t *testing.T) {
	forBothWalks(t, func(t *testing.T, walk walkFunc) {
		for _, count := range []int{1, 500, 501} {
			lock, seen := new(watchedLock), 0
			walk(lock, evenKeys(), 0, func(int) bool {
				seen++
				return seen < count
			})
			if seen != count || lock.held {
				t.Errorf("saw %d entries of %d, and the lock is still held: %t", seen, count, lock.held)
			}
		}
	})
}
