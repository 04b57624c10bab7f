package match

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// A node keeps its children in a map once it has more than maxListed.
const maxListed = 4

// A node is one level in the trie of the filters that have wildcards.
type node[V comparable] struct {
	// Only one of these two has children.
	listed []listedChild[V]
	mapped map[string]branch[V]

	anyLevel branch[V]
	here     Set[V] // has the values of the filters that end at this level
	below    Set[V] // has the values of the filters that go on with the wildcard for many levels
}

type listedChild[V comparable] struct {
	level string
	branch[V]
}

// A branch is what lies behind one level: a node, a leaf, or with its zero value nothing.
//
// A leaf is a filter that shares the level with no other, and so needs no nodes for its remaining levels.
// Among many filters each node would be a cache miss, and those are most of what a match costs.
type branch[V comparable] struct {
	node *node[V]
	// tail is the rest of a leaf's filter, from the separator after the level on. It is empty if the filter ends there.
	tail   string
	value  V
	isLeaf bool
}

func (b *branch[V]) isEmpty() bool { return b.node == nil && !b.isLeaf }

// cutLevel returns a path's first level, and the rest from the next separator on.
func cutLevel(path string) (level, tail string) {
	end := strings.IndexByte(path, name.Separator[0])
	if end < 0 {
		return path, ""
	}
	return path[:end], path[end:]
}

func (n *node[V]) add(filter string, value V) {
	level, tail := cutLevel(filter)
	if level == name.AnyLevels {
		n.below.Add(value)
		return
	}
	child := n.child(level)
	if child.isEmpty() {
		n.setChild(level, branch[V]{tail: tail, value: value, isLeaf: true})
		return
	}
	if child.isLeaf {
		leaf := child
		child = branch[V]{node: new(node[V])}
		child.node.addTail(leaf.tail, leaf.value)
		n.setChild(level, child)
	}
	child.node.addTail(tail, value)
}

func (n *node[V]) addTail(tail string, value V) {
	if tail == "" {
		n.here.Add(value)
	} else {
		n.add(tail[1:], value)
	}
}

// remove also turns each node that it leaves with one filter into a leaf.
func (n *node[V]) remove(filter string, value V) {
	level, tail := cutLevel(filter)
	if level == name.AnyLevels {
		n.below.Remove(value)
		return
	}
	child := n.child(level)
	if child.node == nil {
		if child.isLeaf && child.tail == tail && child.value == value {
			n.deleteChild(level)
		}
		return
	}
	if tail == "" {
		child.node.here.Remove(value)
	} else {
		child.node.remove(tail[1:], value)
	}
	leaf := child.node.asLeaf()
	if leaf.isLeaf {
		n.setChild(level, leaf)
	}
}

// asLeaf returns the leaf that can take the place of a node with only one filter, or else nothing.
func (n *node[V]) asLeaf() branch[V] {
	entries := n.here.Len() + n.below.Len() + len(n.listed) + len(n.mapped)
	if !n.anyLevel.isEmpty() {
		entries++
	}
	switch {
	case entries != 1:
		return branch[V]{}
	case n.here.Len() == 1:
		return branch[V]{value: n.here.items[0], isLeaf: true}
	case n.below.Len() == 1:
		return branch[V]{tail: name.Separator + name.AnyLevels, value: n.below.items[0], isLeaf: true}
	}
	for level, child := range n.children {
		if child.isLeaf {
			child.tail = name.Separator + level + child.tail
			return child
		}
	}
	return branch[V]{}
}

// children yields each branch that is not empty, with its level.
func (n *node[V]) children(yield func(string, branch[V]) bool) {
	for _, child := range n.listed {
		if !yield(child.level, child.branch) {
			return
		}
	}
	for level, child := range n.mapped {
		if !yield(level, child) {
			return
		}
	}
	if !n.anyLevel.isEmpty() {
		yield(name.AnyLevel, n.anyLevel)
	}
}

func (n *node[V]) child(level string) branch[V] {
	if level == name.AnyLevel {
		return n.anyLevel
	}
	return n.literal(level)
}

func (n *node[V]) literal(level string) branch[V] {
	if n.mapped != nil {
		return n.mapped[level]
	}
	at := n.indexOf(level)
	if at >= 0 {
		return n.listed[at].branch
	}
	return branch[V]{}
}

func (n *node[V]) indexOf(level string) int {
	for i := range n.listed {
		if n.listed[i].level == level {
			return i
		}
	}
	return -1
}

func (n *node[V]) setChild(level string, child branch[V]) {
	at := n.indexOf(level)
	switch {
	case level == name.AnyLevel:
		n.anyLevel = child
	case n.mapped != nil:
		n.mapped[level] = child
	case at >= 0:
		n.listed[at].branch = child
	case len(n.listed) < maxListed:
		n.listed = append(n.listed, listedChild[V]{level, child})
	default:
		n.mapped = map[string]branch[V]{level: child}
		for _, other := range n.listed {
			n.mapped[other.level] = other.branch
		}
		n.listed = nil
	}
}

func (n *node[V]) deleteChild(level string) {
	at := n.indexOf(level)
	switch {
	case level == name.AnyLevel:
		n.anyLevel = branch[V]{}
	case at >= 0:
		n.listed = slices.Delete(n.listed, at, at+1)
	default:
		delete(n.mapped, level)
	}
}

// match appends the values of the filters below n that match the rest of a path.
// wildcards is false at a first level that starts with $, which no wildcard matches.
func (n *node[V]) match(found []V, path string, wildcards bool) []V {
	level, tail := cutLevel(path)
	next := [2]branch[V]{n.literal(level)}
	if wildcards {
		found = append(found, n.below.items...)
		next[1] = n.anyLevel
	}
	for i := range next {
		child := &next[i]
		switch {
		case child.isLeaf && tailsMatch(child.tail, tail):
			found = append(found, child.value)
		case child.node == nil:
		case tail != "":
			found = child.node.match(found, tail[1:], true)
		default:
			found = append(found, child.node.here.items...)
			found = append(found, child.node.below.items...)
		}
	}
	return found
}

// tailsMatch reports whether the rest of a filter matches the rest of a path.
func tailsMatch(filter, path string) bool {
	for filter != "" {
		var want, level string
		want, filter = cutLevel(filter[1:])
		if want == name.AnyLevels {
			return true
		}
		if path == "" {
			return false
		}
		level, path = cutLevel(path[1:])
		if want != level && want != name.AnyLevel {
			return false
		}
	}
	return path == ""
}

func (n *node[V]) appendAll(all []V) []V {
	all = append(all, n.here.items...)
	all = append(all, n.below.items...)
	for _, child := range n.children {
		if child.isLeaf {
			all = append(all, child.value)
		} else {
			all = child.node.appendAll(all)
		}
	}
	return all
}
