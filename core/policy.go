package core

import (
	"cmp"
	"math"
	"slices"
	"strings"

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

// A Policy sets limits for the destinations that Match covers. A nil field is
// not set; for each, the most specific policy that sets it wins.
type Policy struct {
	Match             name.Name
	MaxBytes          *int64
	Overflow          *Overflow
	Prioritized       *bool
	DeadLetter        *name.Name
	DeadLetterExpired *bool
	MaxRedeliveries   *int
}

// rules are what the policies come to for one queue.
type rules struct {
	maxBytes          int64
	overflow          *Overflow // nil if no policy sets it
	prioritized       bool
	deadLetter        name.Name
	deadLetterExpired bool
	maxRedeliveries   int
}

func sortPolicies(policies []Policy) []Policy {
	return slices.SortedStableFunc(slices.Values(policies), func(a, b Policy) int { return name.CompareSpecificity(a.Match, b.Match) })
}

// rulesFor shares one value among all queues that no policy covers.
func (b *Broker) rulesFor(n name.Name) *rules {
	limits := b.limits()
	r := limits.defaultRules
	for i := range limits.Policies {
		if p := &limits.Policies[i]; p.governs(n) {
			r = &rules{
				setting(p.MaxBytes, r.maxBytes), cmp.Or(p.Overflow, r.overflow), setting(p.Prioritized, r.prioritized),
				setting(p.DeadLetter, r.deadLetter), setting(p.DeadLetterExpired, r.deadLetterExpired),
				setting(p.MaxRedeliveries, r.maxRedeliveries),
			}
		}
	}
	return r
}

// governs differs from a subscription's match in two ways. A leading wildcard covers the names that
// start with $, and a queue that waits for another gateway also has the policies of its destination.
func (p *Policy) governs(n name.Name) bool {
	if n.IsBridge() {
		if _, _, dest := n.SplitHolding(); p.governs(dest) {
			return true
		}
	}
	return p.Match.Covers(n.Unhidden(p.Match))
}

func setting[T any](set *T, otherwise T) T {
	if set != nil {
		return *set
	}
	return otherwise
}

// govern applies the current limits and policies to the queue. The caller holds q.mu, unless nobody uses
// the queue yet, and for a session's queue also Broker.mu.
func (q *queue) govern() {
	b := q.broker
	rules := b.limits().defaultRules
	switch {
	case q.kind == namedQueue:
		rules = b.rulesFor(q.name)
	case q.subscriber != nil:
		rules = b.rulesFor(q.subscriber.filters[0])
	case q.kind == sessionQueue && q.session != nil:
		for filter := range q.session.subscriptions {
			rules = b.stricterForSession(rules, filter)
		}
	}
	q.setRules(rules)
}

// setRules makes the queue's bound a limit, past which it drops its oldest messages, or a quota, past which it admits none.
func (q *queue) setRules(rules *rules) {
	bound, overflow := rules.maxBytes, setting(rules.overflow, Block)
	if q.isPrivate() {
		bound = cmp.Or(bound, q.broker.limits().MaxSessionBytes)
		overflow = setting(rules.overflow, DropOldest)
	}
	q.rules.Store(rules)
	if overflow == DropOldest {
		q.limit = bound
		q.quota.Store(0)
	} else {
		q.limit = 0
		q.quota.Store(bound)
	}
	q.wakeFirstInLine()
}

// blocks reports whether a publisher waits at the queue's quota, instead of being refused at once.
func (q *queue) blocks() bool { return setting(q.rules.Load().overflow, Block) == Block }

// stricterForSession returns a session's rules once it also subscribes to a filter. A session has
// one backlog for all its topics, so the tightest bound holds. No other key of a policy applies to it.
func (b *Broker) stricterForSession(current *rules, filter name.Name) *rules {
	defaults, other := b.limits().defaultRules, b.rulesFor(filter)
	if filter.Kind != name.Topic || other.maxBytes == 0 && other.overflow == nil {
		return current
	}
	bound := func(r *rules) int64 { return cmp.Or(r.maxBytes, b.limits().MaxSessionBytes, math.MaxInt64) }
	// Among equal bounds the one that loses nothing holds, so that the order of the subscriptions does not matter.
	order := cmp.Or(
		cmp.Compare(bound(other), bound(current)),
		cmp.Compare(setting(other.overflow, DropOldest), setting(current.overflow, DropOldest)),
	)
	if current != defaults && order >= 0 {
		return current
	}
	return &rules{maxBytes: other.maxBytes, overflow: other.overflow, maxRedeliveries: defaults.maxRedeliveries}
}

// governSubscription applies the policies of a filter that the session has just subscribed to. The caller holds Broker.mu.
func (s *Session) governSubscription(filter name.Name) {
	q := s.queue
	if !q.durable() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setRules(s.broker.stricterForSession(q.rules.Load(), filter))
}

// governWithout lifts the policies of a filter that the session no longer subscribes to. The caller holds Broker.mu.
func (s *Session) governWithout(filter name.Name) {
	q, b := s.queue, s.broker
	if !q.durable() || b.rulesFor(filter) == b.limits().defaultRules {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.govern()
}

// holdsDeadLetters reports whether n is a queue that dead letters go to.
func (b *Broker) holdsDeadLetters(n name.Name) bool {
	return strings.HasPrefix(n.Path, deadLetterPrefix) ||
		slices.ContainsFunc(b.limits().Policies, func(p Policy) bool { return p.DeadLetter != nil && *p.DeadLetter == n })
}
