// Package match finds the filters that match a name, among any number of them.
//
// The cost of a match grows with the levels of the name and the wildcards that fit it, and not
// with the number of filters. The package takes no lock, so its caller guards each Table and Set.
package match

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// A Table holds values under filters. Each filter is given as the Path of a name.Name.
// The zero Table is empty. It is not safe for concurrent change.
type Table[V comparable] struct {
	exact map[string]exactValues[V] // has the filters without wildcards, which are the most common
	root  node[V]                   // has the others
}

// exactValues are those of a filter without wildcards. Most such filters are one device's, and need no Set.
type exactValues[V comparable] struct {
	only    V
	several *Set[V] // is nil while there has been only one
}

func (e exactValues[V]) appendTo(found []V) []V {
	if e.several != nil {
		return append(found, e.several.items...)
	}
	return append(found, e.only)
}

func isFilter(path string) bool { return name.Name{Path: path}.IsFilter() }

// Grow makes room for count more filters without wildcards.
func (t *Table[V]) Grow(count int) {
	grown := make(map[string]exactValues[V], len(t.exact)+count)
	maps.Copy(grown, t.exact)
	t.exact = grown
}

// Add puts value under filter. The value must not be under that filter already.
func (t *Table[V]) Add(filter string, value V) {
	if isFilter(filter) {
		t.root.add(filter, value)
		return
	}
	if t.exact == nil {
		t.exact = map[string]exactValues[V]{}
	}
	values, exists := t.exact[filter]
	switch {
	case !exists:
		t.exact[filter] = exactValues[V]{only: value}
	case values.several == nil:
		t.exact[filter] = exactValues[V]{several: &Set[V]{items: []V{values.only, value}}}
	default:
		values.several.Add(value)
	}
}

// Remove takes value from under filter, if it is there.
func (t *Table[V]) Remove(filter string, value V) {
	if isFilter(filter) {
		t.root.remove(filter, value)
		return
	}
	values := t.exact[filter]
	isEmpty := values.only == value
	if values.several != nil {
		values.several.Remove(value)
		isEmpty = values.several.Len() == 0
	}
	if isEmpty {
		delete(t.exact, filter)
	}
}

// Match appends the values of every filter that matches path.
func (t *Table[V]) Match(found []V, path string) []V {
	if values, exists := t.exact[path]; exists {
		found = values.appendTo(found)
	}
	return t.root.match(found, path, !strings.HasPrefix(path, "$"))
}

// All yields every value, once for each filter that it is under.
func (t *Table[V]) All() iter.Seq[V] {
	var all []V
	for _, values := range t.exact {
		all = values.appendTo(all)
	}
	return slices.Values(t.root.appendAll(all))
}
