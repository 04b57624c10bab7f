package match

import "slices"

// A Set is as cheap as a slice to walk, and removes in constant time however large it grows.
// The zero Set is empty.
type Set[V comparable] struct {
	items []V
	index map[V]int // has each item's index; it is nil until a search of items would be slow
}

// A Set gets an index once it has more than searchLimit values.
const searchLimit = 32

// Len returns the number of values.
func (s *Set[V]) Len() int { return len(s.items) }

// Items returns the values in no particular order. The slice is valid until the set changes.
func (s *Set[V]) Items() []V { return s.items }

// Add adds a value, which must not be in the set already.
func (s *Set[V]) Add(value V) {
	s.items = append(s.items, value)
	if s.index != nil {
		s.index[value] = len(s.items) - 1
	} else if len(s.items) > searchLimit {
		s.index = make(map[V]int, len(s.items))
		for i, item := range s.items {
			s.index[item] = i
		}
	}
}

// Remove takes value out, if it is there.
func (s *Set[V]) Remove(value V) {
	at, found := s.index[value]
	if s.index == nil {
		at = slices.Index(s.items, value)
		found = at >= 0
	}
	if !found {
		return
	}
	last := len(s.items) - 1
	s.items[at] = s.items[last]
	if s.index != nil {
		s.index[s.items[at]] = at
		delete(s.index, value)
	}
	s.items = slices.Delete(s.items, last, last+1)
	if last == 0 {
		*s = Set[V]{}
	}
}
