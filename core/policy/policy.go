// Package policy holds what an operator has configured for destinations: the policies
// that bound, expire and dead-letter their messages, and the virtual topics that fill consumer queues.
//
// Everything here is an immutable value, and every answer depends only on a name.
package policy

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// Overflow is what a full queue does with one more message.
type Overflow uint8

// Only DropOldest loses anything.
const (
	Block Overflow = iota
	Reject
	DropOldest
)

// DeadLetterMessages says which messages go to a dead-letter queue when it is their turn. The others are deleted instead.
type DeadLetterMessages uint8

// Only AllMessages loses nothing.
const (
	AllMessages DeadLetterMessages = iota
	PersistentMessages
	NoMessages
)

// Includes reports whether a message is one of them.
func (d DeadLetterMessages) Includes(isPersistent bool) bool {
	return d == AllMessages || d == PersistentMessages && isPersistent
}

// A Policy sets limits for the destinations that Match covers. A nil field
// is not set. For each field, the most specific policy that sets it wins.
type Policy struct {
	Match name.Name
	// Regex narrows Match to the names in whose STOMP spelling it finds a match.
	Regex             *regexp.Regexp
	MaxBytes          *int64
	Overflow          *Overflow
	Prioritized       *bool
	DeadLetter        *name.Name
	DeadLetterExpired *bool
	MaxRedeliveries   *int

	RedeliveryDelay, MaxRedeliveryDelay *time.Duration
	RedeliveryMultiplier                *float64
	// For these three, 0 means for ever.
	DefaultTTL, MaxTTL, IdleTimeout *time.Duration
	DiscardWhenIdle                 *bool

	DeadLetterMessages *DeadLetterMessages
}

// covers differs from a subscription's match in two ways. A leading wildcard also covers the names that
// start with $, and a queue in which messages wait for another gateway has the policies of their destination too.
func (p *Policy) covers(n name.Name) bool {
	if n.IsForwardQueue() {
		_, _, dest := n.SplitForwardQueue()
		if p.covers(dest) {
			return true
		}
	}
	return p.Match.Covers(n.Unhidden(p.Match)) && (p.Regex == nil || p.Regex.MatchString(n.String()))
}

// compareSpecificity orders two policies that cover one name, so that the more specific one comes last.
func compareSpecificity(a, b Policy) int {
	order := name.CompareSpecificity(a.Match, b.Match)
	switch {
	case order != 0 || (a.Regex == nil) == (b.Regex == nil):
		return order
	case a.Regex == nil:
		return -1
	}
	return 1
}

// Rules are what the policies come to for one destination.
type Rules struct {
	MaxBytes          int64     // 0 if no policy sets it
	Overflow          *Overflow // nil if no policy sets it
	Prioritized       bool
	DeadLetter        name.Name // the zero Name if no policy sets it
	DeadLetterExpired bool
	MaxRedeliveries   int
	Backoff           *Backoff       // nil if no policy sets any of its keys
	IdleTimeout       *time.Duration // nil if no policy sets it
	DiscardWhenIdle   bool

	DeadLetterMessages DeadLetterMessages
}

// OverflowOr returns the overflow that a policy has set, or else a default.
func (r *Rules) OverflowOr(otherwise Overflow) Overflow { return valueOr(r.Overflow, otherwise) }

func valueOr[T any](set *T, otherwise T) T {
	if set != nil {
		return *set
	}
	return otherwise
}

// A Set is all of a gateway's policies.
type Set struct {
	policies []Policy // the least specific first
	// expiring are those of the policies that set a lifetime. Publishers consult only these, for each new route.
	expiring []Policy
	defaults *Rules
}

// NewSet returns a Set in which maxRedeliveries holds wherever no policy says otherwise.
func NewSet(policies []Policy, maxRedeliveries int) *Set {
	s := &Set{policies: slices.SortedStableFunc(slices.Values(policies), compareSpecificity), defaults: &Rules{MaxRedeliveries: maxRedeliveries}}
	for _, p := range s.policies {
		if p.DefaultTTL != nil || p.MaxTTL != nil {
			s.expiring = append(s.expiring, p)
		}
	}
	return s
}

// IsEmpty reports whether there is no policy.
func (s *Set) IsEmpty() bool { return len(s.policies) == 0 }

// Defaults returns the rules of every destination that no policy covers. All of those share the one value.
func (s *Set) Defaults() *Rules { return s.defaults }

// For returns the rules of a destination.
func (s *Set) For(n name.Name) *Rules {
	r := s.defaults
	for i := range s.policies {
		p := &s.policies[i]
		if !p.covers(n) {
			continue
		}
		r = &Rules{
			MaxBytes:          valueOr(p.MaxBytes, r.MaxBytes),
			Overflow:          cmp.Or(p.Overflow, r.Overflow),
			Prioritized:       valueOr(p.Prioritized, r.Prioritized),
			DeadLetter:        valueOr(p.DeadLetter, r.DeadLetter),
			DeadLetterExpired: valueOr(p.DeadLetterExpired, r.DeadLetterExpired),
			MaxRedeliveries:   valueOr(p.MaxRedeliveries, r.MaxRedeliveries),
			Backoff:           r.Backoff.under(p),
			IdleTimeout:       cmp.Or(p.IdleTimeout, r.IdleTimeout),
			DiscardWhenIdle:   valueOr(p.DiscardWhenIdle, r.DiscardWhenIdle),

			DeadLetterMessages: valueOr(p.DeadLetterMessages, r.DeadLetterMessages),
		}
	}
	return r
}

// ForSession returns a session's rules once it also subscribes to a filter. A session has one backlog for all its
// topics, so the tightest bound holds, and no other key of a policy applies. defaultBound is the bound where MaxBytes is 0.
func (s *Set) ForSession(current *Rules, filter name.Name, defaultBound int64) *Rules {
	other := s.For(filter)
	if filter.Kind != name.Topic || other.MaxBytes == 0 && other.Overflow == nil {
		return current
	}
	bound := func(r *Rules) int64 { return cmp.Or(r.MaxBytes, defaultBound, math.MaxInt64) }
	// Among equal bounds the one that loses nothing holds, so that the order of the subscriptions does not matter.
	order := cmp.Or(
		cmp.Compare(bound(other), bound(current)),
		cmp.Compare(other.OverflowOr(DropOldest), current.OverflowOr(DropOldest)),
	)
	if current != s.defaults && order >= 0 {
		return current
	}
	return &Rules{MaxBytes: other.MaxBytes, Overflow: other.Overflow, MaxRedeliveries: s.defaults.MaxRedeliveries}
}

const deadLetterPrefix = "DLQ/"

// DefaultDeadLetterQueue returns where a destination's dead letters go unless a policy names a queue.
func DefaultDeadLetterQueue(of name.Name) name.Name {
	path := deadLetterPrefix + of.Path
	if of.IsTemporary() { // all temporary queues share one, since each would leave a lasting queue behind
		path = deadLetterPrefix + strings.TrimSuffix(name.TemporaryPrefix, name.Separator)
	}
	return name.Name{Kind: name.Queue, Path: strings.ToValidUTF8(path[:min(len(path), name.MaxLength)], "")}
}

// IsDefaultDeadLetterQueue reports whether DefaultDeadLetterQueue could have returned n.
func IsDefaultDeadLetterQueue(n name.Name) bool { return strings.HasPrefix(n.Path, deadLetterPrefix) }

// IsDeadLetterQueue reports whether n is a queue that dead letters go to.
func (s *Set) IsDeadLetterQueue(n name.Name) bool {
	namesIt := func(p Policy) bool { return p.DeadLetter != nil && *p.DeadLetter == n }
	return IsDefaultDeadLetterQueue(n) || slices.ContainsFunc(s.policies, namesIt)
}
