package core

import (
	"slices"

	"github.com/trestle-mq/trestle/core/name"
)

// maxUnindexedSubscriptions is the most subscriptions that a session searches one by one.
const maxUnindexedSubscriptions = 8

// sessionSubscriptions are a session's subscriptions, by their names. Most sessions have very
// few, and a map would take more memory than those do. The zero sessionSubscriptions is empty.
type sessionSubscriptions struct {
	list    []*sessionSubscription // is in no order
	indexes map[name.Name]int      // is nil while the list is short
}

func (s *sessionSubscriptions) len() int { return len(s.list) }

// names yields the name of each subscription.
func (s *sessionSubscriptions) names(yield func(name.Name) bool) {
	for _, sub := range s.list {
		if !yield(sub.Name) {
			return
		}
	}
}

func (s *sessionSubscriptions) indexOf(n name.Name) (at int, found bool) {
	if s.indexes != nil {
		at, found = s.indexes[n]
		return at, found
	}
	at = slices.IndexFunc(s.list, func(sub *sessionSubscription) bool { return sub.Name == n })
	return at, at >= 0
}

// get returns nil if no subscription has the name.
func (s *sessionSubscriptions) get(n name.Name) *sessionSubscription {
	at, found := s.indexOf(n)
	if !found {
		return nil
	}
	return s.list[at]
}

// set adds a subscription, or replaces the one that has its name.
func (s *sessionSubscriptions) set(sub *sessionSubscription) {
	at, found := s.indexOf(sub.Name)
	if found {
		s.list[at] = sub
		return
	}
	s.list = append(s.list, sub)
	if s.indexes != nil {
		s.indexes[sub.Name] = len(s.list) - 1
	} else if len(s.list) > maxUnindexedSubscriptions {
		s.indexes = map[name.Name]int{}
		for at, listed := range s.list {
			s.indexes[listed.Name] = at
		}
	}
}

func (s *sessionSubscriptions) delete(n name.Name) {
	at, found := s.indexOf(n)
	if !found {
		return
	}
	last := len(s.list) - 1
	s.list[at] = s.list[last]
	if s.indexes != nil {
		s.indexes[s.list[at].Name] = at
		delete(s.indexes, n)
	}
	s.list = slices.Delete(s.list, last, last+1)
}
