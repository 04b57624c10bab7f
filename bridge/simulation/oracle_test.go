package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// reaches reports whether a gateway is bound to know a route. A restart may have made it forget those that are dynamic_only.
// A hub routes a message anew, so its restart counts even while the message is on its way.
func (w *world) reaches(pub *publication, to int, dest name.Name) bool {
	passesHub := w.plan.uplinks[pub.from] != nil || w.plan.uplinks[to] != nil
	return w.plan.distance(pub.from, to, dest, !w.restarted && (pub.isolated || !passesHub)) >= 0
}

// collects reports whether a consumer queue or the shared subscription gets the messages of a topic.
func collects(group, dest name.Name) bool {
	return group == share && slices.Contains(sharedTopics, dest) || dest == virtualTopic && slices.Contains(consumerQueues, group)
}

// expectDeliveries records who must get a publication, if its publish is confirmed.
func (w *world) expectDeliveries(pub *publication) {
	if pub.dest.Kind == name.Queue {
		pub.in(pub.dest).expected = true
		return
	}
	for _, s := range w.subscribers {
		at := s.at.index
		switch {
		case !s.known || s.name == share && w.shareLeft:
		case collects(s.name, pub.dest) && s.name != share && !w.plan.hasVirtualTopics(at): // to its gateway, that is a plain queue
		case collects(s.name, pub.dest):
			// Under a prefix, the gateways on the way see no consumer queue, and so need a route for the topic.
			if w.reaches(pub, at, pub.dest) || w.plan.mount == "" && w.reaches(pub, at, s.name) && !w.plan.hidesGroup(pub.from, at, pub.dest) {
				pub.in(s.name).expected = true
			}
		case s.name.Covers(pub.dest) && s.selects(pub) && w.reaches(pub, at, pub.dest):
			s.expected = append(s.expected, pub)
		}
	}
}

// applyConfirmations has a durable subscription count from its confirmation, if nothing has broken
// since the network was at rest, and too little time has passed for any gateway to give up on another.
func (w *world) applyConfirmations() {
	if w.disturbed || time.Since(w.restedAt) >= confirmationWait {
		return
	}
	for _, s := range w.subscribers {
		if s.keepsMessages() && !s.known && s.confirmed.Load() {
			w.logf("%v is confirmed", s)
			s.known = true
		}
	}
}

// keepsMessages reports whether messages are kept for the subscriber while it is away.
func (s *subscriber) keepsMessages() bool {
	return s.durable && (s.name.Kind == name.Topic || s.name == share || slices.Contains(consumerQueues, s.name))
}

// releaseShare stops expecting the shared subscription's messages when a member leaves for good.
// The gateway that loses its last one may discard the group's messages.
func (w *world) releaseShare() {
	w.shareLeft = true
	for _, pub := range w.publications {
		if q := pub.queued[share]; q != nil {
			q.expected = false
		}
	}
}

func (w *world) checkDelivery(s *subscriber, o offer) {
	pub := w.identify(o.observation)
	w.logf("%v gets message %d, retained %t, headerless %t", s, pub.id, o.retained, o.headerless)
	w.activity++
	if !s.selects(pub) || !s.name.Covers(pub.dest) && !collects(s.name, pub.dest) {
		w.fail("%v gets %v, which it does not want", s, pub)
	}
	if pub.retain {
		s.retainedEvents[pub.dest] = append(s.retainedEvents[pub.dest], retainedEvent{pub, o.empty})
	}
	route := fmt.Sprint(pub.from, pub.dest, pub.persistent, w.plan.routeTo(s.at.index, pub))
	s.saw[pub.id] = true
	switch {
	case o.queue.Path != "":
		q := pub.in(o.queue)
		w.progressed = time.Now()
		q.offers++
		q.consumed++
		if q.consumed > w.plan.maxCopies(o.queue) {
			w.fail("doubled: %v is consumed from %s again, by %v", pub, o.queue, s)
		}
		if q.offers > 1 {
			return // order gives way to a redelivery
		}
		route = fmt.Sprint(pub.from, pub.dest, pub.colour, pub.routes[o.queue.Path])
		if pub.dest.Kind == name.Topic {
			route += w.plan.routesToHubs(pub)
		}
	case o.retained || o.headerless:
		return
	case s.got[pub.id]:
		w.fail("doubled: %v gets %v again", s, pub)
	}
	if last, ok := s.last[route]; ok && last > pub.id {
		w.fail("out of order: %v gets %v after %v", s, pub, w.publications[last])
	}
	s.got[pub.id], s.last[route] = true, pub.id
}

// checkSubscribers requires every subscriber to have got what it must. It needs a network in which nothing is on its way.
func (w *world) checkSubscribers() {
	for _, s := range w.subscribers {
		s.expected = slices.DeleteFunc(s.expected, func(pub *publication) bool {
			if pub.hasExpired() && (s.durable || !pub.isolated) || !pub.isolated && w.mayBeWithheld(pub) {
				return true
			}
			// Only a durable subscription's persistent messages wait for a link. A subscriber that is away misses the others.
			return s.ended || s.got[pub.id] || !pub.confirmed.Load() || w.disturbed && (!s.durable || !pub.persistent) || !pub.persistent && s.durable
		})
		if len(s.expected) > 0 && s.client != nil && len(w.faults) == 0 {
			w.fail("lost: %v lacks %v", s, s.expected[0])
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

// checkQueues requires each message that has not been consumed to be in exactly one queue, from which no consumer can get it.
func (w *world) checkQueues() {
	resting := map[*queueOutcome]int{}
	for _, g := range w.gateways {
		for _, d := range g.destinations() {
			if d.Depth == 0 || name.OfQueue("DLQ/#").Covers(d.Name) {
				continue
			}
			if d.Name.IsBridge() {
				w.fail("stranded: %d messages wait in %s at %s", d.Depth, d.Name, g.name)
				continue
			}
			in := w.plan.oracleName(g.index, d.Name)
			for _, o := range w.browse(g, d.Name, nil) {
				pub := w.identify(o.observation)
				resting[pub.in(in)]++
				for _, s := range w.subscribers {
					if s.client != nil && s.name.Covers(in) && s.selects(pub) && w.plan.distance(g.index, s.at.index, in, true) >= 0 {
						w.fail("stranded: %v lies in %s at %s, and %v wants it", pub, d.Name, g.name, s)
					}
				}
			}
		}
	}
	for _, pub := range w.publications {
		for in, q := range pub.queued {
			count := q.consumed + resting[q]
			if count > w.plan.maxCopies(in) {
				w.fail("doubled: %v is in %s %d times", pub, in, count)
			} else if count == 0 && q.expected && pub.confirmed.Load() {
				w.fail("lost: %v is nowhere in %s", pub, in)
			}
		}
	}
}
