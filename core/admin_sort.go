package core

import (
	"cmp"
	"context"
	"math"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/scan"
)

// This file sorts an operator's lists. Each page is one walk of the whole list, which keeps only that page's entries.

// A SortKey is what a list is sorted by.
type SortKey uint8

// Names sort in ascending order. The other keys put the deepest, the oldest and the busiest first.
const (
	ByName SortKey = iota
	ByDepth
	ByAge
	ByRate
)

// A Rank is an entry's place in a sorted list.
type Rank struct {
	Value  int64
	Name   string
	Serial uint64
}

// A Sort asks for one page of a sorted list.
type Sort struct {
	Key     SortKey
	Reverse bool
	// After is the Rank of the last entry of the page before, or nil.
	After *Rank
	Limit int
}

// A Ranked is an entry of a sorted list.
type Ranked[T any] struct {
	Rank  Rank
	Entry T
}

func (s Sort) compare(a, b Rank) int {
	if s.Reverse {
		a, b = b, a
	}
	return cmp.Or(cmp.Compare(a.Value, b.Value), strings.Compare(a.Name, b.Name), cmp.Compare(a.Serial, b.Serial))
}

// valueOf returns the Value of a backlog's Rank. Sorting by age may read the store.
func (s Sort) valueOf(d *destination) int64 {
	switch s.Key {
	case ByDepth:
		return -d.Status().Depth
	case ByAge:
		return cmp.Or(d.Oldest(), math.MaxInt64)
	case ByRate:
		return -int64(d.Status().Rate * 1000)
	}
	return 0
}

// valueOfTopic returns the Value that sorts a topic with the queues that are empty and idle.
func (s Sort) valueOfTopic() int64 {
	if s.Key == ByAge {
		return math.MaxInt64
	}
	return 0
}

// A sortedPage gathers the entries of the page that a Sort asks for.
type sortedPage[T any] struct {
	sort Sort
	top  *scan.Top[Ranked[T]]
}

func newSortedPage[T any](s Sort) sortedPage[T] {
	return sortedPage[T]{s, scan.NewTop(s.Limit, func(a, b Ranked[T]) int { return s.compare(a.Rank, b.Rank) })}
}

func (p sortedPage[T]) add(rank Rank, entry T) {
	if p.sort.After == nil || p.sort.compare(rank, *p.sort.After) > 0 {
		p.top.Add(Ranked[T]{rank, entry})
	}
}

// SortedDestinations returns a page of the queues and topics that wanted picks.
func (a Admin) SortedDestinations(ctx context.Context, s Sort, wanted func(name.Name) bool) (list []Ranked[DestinationInfo], err error) {
	b, page := a.broker, newSortedPage[name.Name](s)
	for d := range scan.Unlocked(b.mu.RLocker(), &b.named, "") {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if wanted(d.Name()) {
			page.add(Rank{Value: s.valueOf(d), Name: d.Name().String()}, d.Name())
		}
	}
	for path := range b.topics.From("") {
		topic := name.OfTopic(path)
		if wanted(topic) {
			page.add(Rank{Value: s.valueOfTopic(), Name: topic.String()}, topic)
		}
	}
	for _, ranked := range page.top.Sorted() {
		// An entry that has gone meanwhile keeps its place, since a short page would end the list.
		info := DestinationInfo{Name: ranked.Entry}
		found := a.Destinations(ranked.Entry, 1, nil)
		if len(found) == 1 && found[0].Name == ranked.Entry {
			info = found[0]
		}
		list = append(list, Ranked[DestinationInfo]{ranked.Rank, info})
	}
	return list, nil
}

// SortedSessions returns a page of the persistent sessions and durable subscriptions that wanted picks.
func (a Admin) SortedSessions(ctx context.Context, s Sort, wanted func(clientID, user, durable string) bool) (list []Ranked[SessionInfo], err error) {
	b, page := a.broker, newSortedPage[*destination](s)
	for d := range scan.Unlocked(b.mu.RLocker(), &b.stored, 0) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if !d.isPrivate() {
			continue
		}
		b.mu.RLock()
		clientID, user, durable := d.sessionNames()
		b.mu.RUnlock()
		if wanted(clientID, user, durable) {
			page.add(Rank{s.valueOf(d), clientID + " " + durable, d.ID()}, d)
		}
	}
	for _, ranked := range page.top.Sorted() {
		b.mu.RLock()
		list = append(list, Ranked[SessionInfo]{ranked.Rank, ranked.Entry.sessionSnapshot()})
		b.mu.RUnlock()
	}
	return list, nil
}

// sessionNames is belongsTo, with the name of a durable subscription. The caller holds Broker.mu.
func (d *destination) sessionNames() (clientID, user, durable string) {
	clientID, user = d.belongsTo()
	if d.durable != nil {
		durable = d.durable.name
	}
	return clientID, user, durable
}

// OldestOfSession is Oldest for a persistent session or a durable subscription.
func (a Admin) OldestOfSession(serial uint64) (timestamp int64) {
	a.broker.mu.RLock()
	d, ok := a.broker.stored.Get(serial)
	a.broker.mu.RUnlock()
	if !ok {
		return 0
	}
	return d.Oldest()
}
