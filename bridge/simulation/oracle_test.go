package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// reaches reports whether a gateway is bound to know a route. A restart may have made it forget those that are dynamic_only.
func (w *world) reaches(from, to int, dest name.Name) bool {
	return w.plan.distance(from, to, dest, !w.restarted) >= 0
}

func collects(group, dest name.Name) bool {
	return group == share && slices.Contains(sharedTopics, dest) || dest == virtualTopic && slices.Contains(consumerQueues, group)
}

// owe notes who must get a letter, if its publish is confirmed.
func (w *world) owe(l *letter) {
	if l.dest.Kind == name.Queue {
		l.in(l.dest).owed = true
		return
	}
	for _, s := range w.subscribers {
		switch at := s.at.index; {
		case !s.known || s.name == share && w.shareLeft:
		case collects(s.name, l.dest):
			if w.reaches(l.from, at, l.dest) || w.reaches(l.from, at, s.name) {
				l.in(s.name).owed = true
			}
		case s.name.Covers(l.dest) && s.selects(l) && w.reaches(l.from, at, l.dest):
			s.owed = append(s.owed, l)
		}
	}
}

// noteConfirmations has a durable subscription count from its confirmation, if nothing has broken
// since the network was at rest, and too little time has passed for any gateway to give up on another.
func (w *world) noteConfirmations() {
	if w.disturbed || time.Since(w.restedAt) >= confirmationWait {
		return
	}
	for _, s := range w.subscribers {
		if s.isLasting() && !s.known && s.confirmed.Load() {
			w.note("%v is confirmed", s)
			s.known = true
		}
	}
}

// isLasting reports whether messages are kept for the subscriber while it is away.
func (s *subscriber) isLasting() bool {
	return s.durable && (s.name.Kind == name.Topic || s.name == share || slices.Contains(consumerQueues, s.name))
}

// releaseShare is for a member that leaves for good: the gateway that loses its last one may discard the group's messages.
func (w *world) releaseShare() {
	w.shareLeft = true
	for _, l := range w.letters {
		if q := l.queued[share]; q != nil {
			q.owed = false
		}
	}
}

func (w *world) checkDelivery(s *subscriber, o offer) {
	l := w.identify(o.sighting)
	w.note("%v gets message %d, retained %t, bare %t", s, l.id, o.retained, o.bare)
	w.activity++
	if !s.selects(l) || !s.name.Covers(l.dest) && !collects(s.name, l.dest) {
		w.fail("%v gets %v, which it does not want", s, l)
	}
	if l.retain {
		s.words[l.dest] = append(s.words[l.dest], word{l, o.empty})
	}
	route := fmt.Sprint(l.from, l.dest, l.persistent, l.routes[s.at.name])
	if s.saw[l.id] = true; o.queue.Path != "" {
		q := l.in(o.queue)
		w.progressed = time.Now()
		if q.offers, q.consumed = q.offers+1, q.consumed+1; q.consumed > 1 {
			w.fail("doubled: %v is consumed from %s again, by %v", l, o.queue, s)
		}
		if q.offers > 1 {
			return // order gives way to a redelivery
		}
		route = fmt.Sprint(l.from, l.dest, l.colour, l.routes[o.queue.Path])
	} else if o.retained || o.bare {
		return
	} else if s.got[l.id] {
		w.fail("doubled: %v gets %v again", s, l)
	}
	if last, ok := s.last[route]; ok && last > l.id {
		w.fail("out of order: %v gets %v after %v", s, l, w.letters[last])
	}
	s.got[l.id], s.last[route] = true, l.id
}

// checkSubscribers needs a network in which nothing is on its way.
func (w *world) checkSubscribers() {
	for _, s := range w.subscribers {
		s.owed = slices.DeleteFunc(s.owed, func(l *letter) bool {
			if l.hasExpired() && (s.durable || !l.lone) || !l.lone && w.mayBeWithheld(l) {
				return true
			}
			// Only a durable subscription's persistent messages wait for a link. A subscriber that is away misses the others.
			return s.ended || s.got[l.id] || !l.confirmed.Load() || w.disturbed && (!s.durable || !l.persistent) || !l.persistent && s.durable
		})
		if len(s.owed) > 0 && s.client != nil && len(w.faults) == 0 {
			w.fail("lost: %v lacks %v", s, s.owed[0])
		}
	}
}

func (w *world) checkAtRest() {
	w.checkSubscribers()
	w.checkQueues()
	w.checkRetained()
	for _, g := range w.gateways {
		for _, link := range g.network.Links() {
			if !link.Up || link.Backlog > 0 {
				w.fail("stranded: %s has the link %+v", g.name, link)
			}
		}
	}
	w.subscribers = slices.DeleteFunc(w.subscribers, func(s *subscriber) bool { return s.ended && !slices.Contains(consumerQueues, s.name) })
	for _, s := range w.subscribers {
		s.known = true
	}
	w.restedAt, w.disturbed, w.restarted, w.shareLeft = time.Now(), false, false, false
}

// checkQueues finds each message that has not been consumed in one queue, from which no consumer can get it.
func (w *world) checkQueues() {
	resting := map[*queued]int{}
	for _, g := range w.gateways {
		for _, d := range g.destinations() {
			if d.Depth == 0 || name.OfQueue("DLQ/#").Covers(d.Name) {
				continue
			} else if d.Name.IsBridge() {
				w.fail("stranded: %d messages wait in %s at %s", d.Depth, d.Name, g.name)
				continue
			}
			for _, o := range w.peek(g, &core.Subscription{ConsumerOptions: queue.ConsumerOptions{Name: d.Name, Browse: new(queue.BrowseOptions)}}) {
				l := w.identify(o.sighting)
				resting[l.in(d.Name)]++
				for _, s := range w.subscribers {
					if s.client != nil && s.name.Covers(d.Name) && s.selects(l) && w.plan.distance(g.index, s.at.index, d.Name, true) >= 0 {
						w.fail("stranded: %v lies in %s at %s, and %v wants it", l, d.Name, g.name, s)
					}
				}
			}
		}
	}
	for _, l := range w.letters {
		for in, q := range l.queued {
			if count := q.consumed + resting[q]; count > 1 {
				w.fail("doubled: %v is in %s %d times", l, in, count)
			} else if count == 0 && q.owed && l.confirmed.Load() {
				w.fail("lost: %v is nowhere in %s", l, in)
			}
		}
	}
}
