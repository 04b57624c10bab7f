package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// A retainedEvent is what a subscriber has been told of a retained topic: a value, or that there is none.
type retainedEvent struct {
	publication *publication
	empty       bool
}

func (e retainedEvent) String() string {
	return fmt.Sprintf("message %d (empty %t)", e.publication.id, e.empty)
}

func (pub *publication) hasExpired() bool {
	return !pub.expires.IsZero() && !time.Now().Before(pub.expires)
}

// leavesNoValue reports whether the publication leaves its topic with no value.
func (pub *publication) leavesNoValue() bool { return pub.clears || pub.hasExpired() }

// mayFollow reports whether the publication can count as a later write than another.
func (pub *publication) mayFollow(other *publication) bool {
	return pub.dest == other.dest && (pub.id > other.id || slices.Contains(other.concurrent, pub))
}

// writesUnderWay returns the writes to a topic that gateways other than g have taken, and may yet store.
func (w *world) writesUnderWay(dest name.Name, g *gateway) (writes []*publication) {
	for _, pub := range w.publications {
		if pub.dest == dest && pub.from != g.index && !pub.confirmed.Load() && !pub.run.dead.Load() {
			writes = append(writes, pub)
		}
	}
	return writes
}

// mayBeWithheld reports whether a publication is a clearing or a transient value that a later write may have overtaken.
func (w *world) mayBeWithheld(pub *publication) bool {
	return pub.retain && (pub.clears || !pub.persistent) && slices.ContainsFunc(w.publications, func(later *publication) bool { return later.mayFollow(pub) })
}

// hasFreshExpiry reports whether a value has expired so lately that its gateway, which looks once a second, may not have noticed.
func (w *world) hasFreshExpiry() bool {
	return slices.ContainsFunc(w.publications, func(pub *publication) bool { return pub.hasExpired() && time.Since(pub.expires) <= time.Second })
}

// newestWrites returns the writes to a topic that no confirmed write has certainly replaced. There is
// more than one only if a kill left some unconfirmed, or two gateways were storing theirs at once.
func (w *world) newestWrites(dest name.Name) (newest []*publication) {
	for _, pub := range w.publications {
		if pub.dest != dest {
			continue
		}
		if pub.confirmed.Load() {
			newest = slices.DeleteFunc(newest, func(earlier *publication) bool { return !earlier.mayFollow(pub) })
		}
		newest = append(newest, pub)
	}
	return newest
}

// checkRetained requires every gateway to have the newest retained values. It needs a network at rest, and takes no time.
func (w *world) checkRetained() {
	if !slices.ContainsFunc(w.publications, func(pub *publication) bool { return pub.retain }) {
		return
	}
	// A second subscription to a filter fetches nothing, and so shows what its gateway holds.
	for _, s := range slices.Clone(w.subscribers) {
		if s.retained && !s.ended {
			newcomer := w.subscribe(&subscriber{at: s.at, name: s.name, retained: true, window: 100})
			w.consume(newcomer)
			w.checkNewSubscriber(newcomer)
			w.checkLastEvents(s, newcomer)
			w.unsubscribe(newcomer)
		}
	}
	var fresh []*subscriber
	for _, g := range w.gateways {
		if w.timing.IntN(2) == 0 {
			fresh = append(fresh, w.subscribe(&subscriber{at: g, name: pick(w.timing, retainedFilters), retained: true, window: 100}))
			w.moveSome()
		}
	}
	for range 4 * len(w.gateways) {
		w.moveSome()
	}
	w.drain()
	for _, s := range fresh {
		w.checkNewSubscriber(s)
		w.unsubscribe(s)
	}
	w.drain()
}

// checkNewSubscriber requires the newest value of each topic, once, and nothing else. Where links keep that out, any one value will do.
func (w *world) checkNewSubscriber(s *subscriber) {
	if !s.confirmed.Load() {
		w.fail("%v is not confirmed, though every gateway has answered", s)
	}
	for _, dest := range retainedTopics {
		events, newest := s.retainedEvents[dest], w.newestWrites(dest)
		switch {
		case len(events) > 1 || len(events) == 1 && (events[0].empty || events[0].publication.hasExpired()):
			w.fail("the new %v gets %v, and the newest is of %v", s, events, newest)
		case !s.name.Covers(dest):
		case slices.ContainsFunc(newest, func(pub *publication) bool { return w.plan.distance(pub.from, s.at.index, dest, true) < 0 }):
		case len(events) == 1 && !slices.Contains(newest, events[0].publication):
			w.fail("stale: the new %v gets %v, and the newest is of %v", s, events, newest)
		case len(events) == 0 && !slices.ContainsFunc(newest, (*publication).leavesNoValue) && slices.ContainsFunc(newest, func(pub *publication) bool { return pub.confirmed.Load() }):
			w.fail("the new %v gets nothing, and the newest is of %v", s, newest)
		}
	}
}

// checkLastEvents requires a subscriber to have been told last what a new one at its gateway is told.
func (w *world) checkLastEvents(s, newcomer *subscriber) {
	if s.client == nil {
		return
	}
	for _, dest := range retainedTopics {
		events, current := s.retainedEvents[dest], newcomer.retainedEvents[dest]
		var last retainedEvent
		if len(events) > 0 {
			last = events[len(events)-1]
		}
		switch {
		case len(current) > 0:
			if s.selects(current[0].publication) && last != current[0] {
				w.fail("stale: %v was told %v of %s, and the value is %v", s, events, dest, current[0])
			}
		case last.publication == nil || last.empty || last.publication.hasExpired():
		case s.colour != "": // a clearing need not match a selector
		case !w.hasMissedExpired(s, last.publication):
			w.fail("stale: %v was told %v of %s, which has no value", s, events, dest)
		}
	}
}

// hasMissedExpired reports whether a later value than a publication has expired before the subscriber took it. A gateway
// that stands alone leaves a subscriber with the earlier value then, too.
func (w *world) hasMissedExpired(s *subscriber, pub *publication) bool {
	return slices.ContainsFunc(w.publications, func(later *publication) bool { return later.mayFollow(pub) && later.hasExpired() && !s.saw[later.id] })
}
