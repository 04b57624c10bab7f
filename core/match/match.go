// Package match finds the filters that match a name, among any number of them.
//
// The cost of a match grows with the levels of the name and the wildcards that fit it, and not
// with the number of filters. The package takes no lock, so its caller guards each Table and Set.
package match

import (
	"iter"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// A Table holds values under filters. Each filter is given as the Path of a name.Name.
// The zero Table is empty. It is not safe for concurrent change.
type Table[V comparable] struct {
	exact map[string]*Set[V] // has the filters without wildcards, which are the most common
	root  node[V]            // has the others
}

// A node is one level in the trie of the filters that have wildcards.
type node[V comparable] struct {
	// Few nodes have more than one child, so the first is kept outside the map, which would cost several more cache misses.
	first      *node[V]
	firstLevel string
	children   map[string]*node[V] // has the other literal children
	anyLevel   *node[V]
	here       Set[V] // has the values of the filters that end at this level
	below      Set[V] // has the values of the filters that go on with the wildcard for many levels
}

func isFilter(path string) bool { return name.Name{Path: path}.IsFilter() }

// Add puts value under filter. The value must not be under that filter already.
func (t *Table[V]) Add(filter string, value V) {
	if !isFilter(filter) {
		if t.exact == nil {
			t.exact = map[string]*Set[V]{}
		}
		if t.exact[filter] == nil {
			t.exact[filter] = new(Set[V])
		}
		t.exact[filter].Add(value)
		return
	}
	n := &t.root
	for level := range strings.SplitSeq(filter, name.Separator) {
		if level == name.AnyLevels {
			n.below.Add(value)
			return
		}
		if n.child(level) == nil {
			n.setChild(level, new(node[V]))
		}
		n = n.child(level)
	}
	n.here.Add(value)
}

// Remove takes value from under filter, if it is there.
func (t *Table[V]) Remove(filter string, value V) {
	if isFilter(filter) {
		t.root.remove(filter, value)
		return
	}
	set := t.exact[filter]
	if set == nil {
		return
	}
	set.Remove(value)
	if set.Len() == 0 {
		delete(t.exact, filter)
	}
}

// Match appends the values of every filter that matches path.
func (t *Table[V]) Match(found []V, path string) []V {
	if set := t.exact[path]; set != nil {
		found = append(found, set.items...)
	}
	return t.root.match(found, path, !strings.HasPrefix(path, "$"))
}

func (n *node[V]) child(level string) *node[V] {
	if level == name.AnyLevel {
		return n.anyLevel
	}
	return n.literal(level)
}

func (n *node[V]) literal(level string) *node[V] {
	if n.first != nil && level == n.firstLevel {
		return n.first
	}
	if n.children == nil {
		return nil
	}
	return n.children[level]
}

// setChild gives the node a child for a level, or with a nil child removes the one that it has.
func (n *node[V]) setChild(level string, child *node[V]) {
	switch {
	case level == name.AnyLevel:
		n.anyLevel = child
	case child == nil && n.first != nil && level == n.firstLevel:
		n.first, n.firstLevel = nil, ""
	case child == nil:
		delete(n.children, level)
	case n.first == nil:
		n.first, n.firstLevel = child, level
	case n.children == nil:
		n.children = map[string]*node[V]{level: child}
	default:
		n.children[level] = child
	}
}

// remove also deletes the nodes that it leaves empty.
func (n *node[V]) remove(filter string, value V) {
	level, rest, more := strings.Cut(filter, name.Separator)
	if level == name.AnyLevels {
		n.below.Remove(value)
		return
	}
	child := n.child(level)
	if child == nil {
		return
	}
	if more {
		child.remove(rest, value)
	} else {
		child.here.Remove(value)
	}
	if child.first == nil && len(child.children) == 0 && child.anyLevel == nil && child.here.Len()+child.below.Len() == 0 {
		n.setChild(level, nil)
	}
}

// match appends the values of the filters below n that match the rest of a path.
// wildcards is false at a first level that starts with $, which no wildcard matches.
func (n *node[V]) match(found []V, path string, wildcards bool) []V {
	level, rest, more := strings.Cut(path, name.Separator)
	next := [2]*node[V]{n.literal(level)}
	if wildcards {
		found = append(found, n.below.items...)
		next[1] = n.anyLevel
	}
	for _, child := range next {
		switch {
		case child == nil:
		case more:
			found = child.match(found, rest, true)
		default:
			found = append(found, child.here.items...)
			found = append(found, child.below.items...)
		}
	}
	return found
}

// All yields every value, once for each filter that it is under.
func (t *Table[V]) All() iter.Seq[V] {
	var all []V
	for _, set := range t.exact {
		all = append(all, set.items...)
	}
	return slices.Values(t.root.appendAll(all))
}

func (n *node[V]) appendAll(all []V) []V {
	all = append(all, n.here.items...)
	all = append(all, n.below.items...)
	for _, child := range n.children {
		all = child.appendAll(all)
	}
	for _, child := range []*node[V]{n.first, n.anyLevel} {
		if child != nil {
			all = child.appendAll(all)
		}
	}
	return all
}
