package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// A word is what a subscriber has been told of a retained topic: a value, or that there is none.
type word struct {
	letter *letter
	empty  bool
}

func (wd word) String() string { return fmt.Sprintf("message %d (empty %t)", wd.letter.id, wd.empty) }

func (l *letter) hasExpired() bool { return !l.expires.IsZero() && !time.Now().Before(l.expires) }

// isVoid reports whether the letter leaves its topic with no value.
func (l *letter) isVoid() bool { return l.clears || l.hasExpired() }

// mayFollow reports whether the letter can count as a later write than another.
func (l *letter) mayFollow(other *letter) bool {
	return l.dest == other.dest && (l.id > other.id || slices.Contains(other.rivals, l))
}

// writesUnderWay returns the writes to a topic that gateways other than g have taken, and may yet store.
func (w *world) writesUnderWay(dest name.Name, g *gateway) (writes []*letter) {
	for _, l := range w.letters {
		if l.dest == dest && l.from != g.index && !l.confirmed.Load() && !l.run.dead.Load() {
			writes = append(writes, l)
		}
	}
	return writes
}

// mayBeWithheld reports whether a letter is a clearing or a transient value that a later write may have overtaken.
func (w *world) mayBeWithheld(l *letter) bool {
	return l.retain && (l.clears || !l.persistent) && slices.ContainsFunc(w.letters, func(later *letter) bool { return later.mayFollow(l) })
}

// hasFreshExpiry reports whether a value has expired so lately that its gateway, which looks once a second, may not have noticed.
func (w *world) hasFreshExpiry() bool {
	return slices.ContainsFunc(w.letters, func(l *letter) bool { return l.hasExpired() && time.Since(l.expires) <= time.Second })
}

// newestWrites returns those to a topic that no confirmed write has certainly replaced. There is
// more than one only if a kill left some unconfirmed, or two gateways were storing theirs at once.
func (w *world) newestWrites(dest name.Name) (newest []*letter) {
	for _, l := range w.letters {
		if l.dest != dest {
			continue
		}
		if l.confirmed.Load() {
			newest = slices.DeleteFunc(newest, func(earlier *letter) bool { return !earlier.mayFollow(l) })
		}
		newest = append(newest, l)
	}
	return newest
}

// checkRetained needs a network at rest, and takes no time.
func (w *world) checkRetained() {
	if !slices.ContainsFunc(w.letters, func(l *letter) bool { return l.retain }) {
		return
	}
	// A second subscription to a filter fetches nothing, and so shows what its gateway holds.
	for _, s := range slices.Clone(w.subscribers) {
		if s.retained && !s.ended {
			witness := w.subscribe(&subscriber{at: s.at, name: s.name, retained: true, window: 100})
			w.consume(witness)
			w.checkNewSubscriber(witness)
			w.checkLastWords(s, witness)
			w.unsubscribe(witness)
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
		words, newest := s.words[dest], w.newestWrites(dest)
		switch {
		case len(words) > 1 || len(words) == 1 && (words[0].empty || words[0].letter.hasExpired()):
			w.fail("the new %v gets %v, and the newest is of %v", s, words, newest)
		case !s.name.Covers(dest):
		case slices.ContainsFunc(newest, func(l *letter) bool { return w.plan.distance(l.from, s.at.index, dest, true) < 0 }):
		case len(words) == 1 && !slices.Contains(newest, words[0].letter):
			w.fail("stale: the new %v gets %v, and the newest is of %v", s, words, newest)
		case len(words) == 0 && !slices.ContainsFunc(newest, (*letter).isVoid) && slices.ContainsFunc(newest, func(l *letter) bool { return l.confirmed.Load() }):
			w.fail("the new %v gets nothing, and the newest is of %v", s, newest)
		}
	}
}

// checkLastWords requires a subscriber to have been told last what a new one at its gateway is told.
func (w *world) checkLastWords(s, witness *subscriber) {
	if s.client == nil {
		return
	}
	for _, dest := range retainedTopics {
		words, held := s.words[dest], witness.words[dest]
		var last word
		if len(words) > 0 {
			last = words[len(words)-1]
		}
		switch {
		case len(held) > 0:
			if s.selects(held[0].letter) && last != held[0] {
				w.fail("stale: %v was told %v of %s, and the value is %v", s, words, dest, held[0])
			}
		case last.letter == nil || last.empty || last.letter.hasExpired():
		case s.colour != "": // a clearing need not match a selector
		case !w.hasMissedExpired(s, last.letter):
			w.fail("stale: %v was told %v of %s, which has no value", s, words, dest)
		}
	}
}

// hasMissedExpired reports whether a later value than l has expired before the subscriber took it. A gateway
// that stands alone leaves a subscriber with the earlier value then, too.
func (w *world) hasMissedExpired(s *subscriber, l *letter) bool {
	return slices.ContainsFunc(w.letters, func(later *letter) bool { return later.mayFollow(l) && later.hasExpired() && !s.saw[later.id] })
}
