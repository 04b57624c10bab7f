package core

import (
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// An Arrival says what a message from another gateway is to do here. It belongs to one
// client's goroutine, and serves every message that comes for one destination in the same way.
type Arrival struct {
	Dest name.Name
	// Here says that it is for this gateway, and not only passing through.
	Here bool
	// Fills are the consumer queues that it is to fill. It fills no other.
	Fills []name.Name
	// Replay says that it is a retained value, sent for a new subscription's sake.
	Replay bool
	// Envelope stays with it in a named queue, as the sign that it came over a bridge.
	Envelope []byte
	// Onward carries it on to further gateways, or is nil.
	Onward Onward

	route route
}

// Arrive is Publish for a message that keeps its id. Nothing refuses it, and it is
// in the same commit as whatever else the client does before its next Flush.
func (c *Client) Arrive(a *Arrival, m *message.Message, history History) {
	r := &a.route
	if r.generation != c.broker.generation.Load() {
		r.dest, r.arrival = a.Dest, a
		r.refresh(c.broker, nil)
	}
	if m.QoS < r.storesFrom && !m.Retain && !c.behind() {
		c.count(r)
		c.deliverTransient(r, m)
		return
	}
	_ = c.admit(r, m, false) // a route for arrivals has no error, and no limit applies
	c.unit.ops[len(c.unit.ops)-1].history = history
}

// findArrivalTargets is the part of a route's refresh that is an arrival's own.
func (r *route) findArrivalTargets(b *Broker) {
	a := r.arrival
	r.targets, r.generation, r.onward, r.discards = nil, b.generation.Load(), a.Onward, false
	sign := &Leg{Envelope: a.Envelope}
	switch {
	case !a.Here || a.Replay:
	case a.Dest.Kind == name.Queue:
		if q := b.queueForArrival(a.Dest); q != nil {
			r.targets = append(r.targets, target{queue: q, maxQoS: 2, leg: sign})
		} else {
			r.discard(b)
		}
	default:
		var err error
		r.targets, r.generation, err = b.matchTargets(nil, a.Dest, func(bound *binding) bool { return bound.queue.kind != namedQueue })
		if err != nil {
			r.discard(b)
		}
		b.mu.RLock()
		defer b.mu.RUnlock()
		for _, n := range a.Fills {
			if q, ok := b.named.Get(n.Path); ok && len(q.feeds) > 0 && q.feeds[0].filter.Covers(a.Dest) { // or else the group has ended meanwhile
				t := q.feeds[0].target()
				t.leg = sign
				r.targets = append(r.targets, t)
			}
		}
	}
}

// queueForArrival returns nil for a temporary queue or a shared subscription that has ended while the message was on its way.
func (b *Broker) queueForArrival(n name.Name) *queue {
	if !n.IsShare() {
		q, _ := b.lookUpQueue(n, false)
		return q
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if q, ok := b.named.Get(n.Path); ok && (len(q.feeds) > 0 || q.members > 0) {
		return q
	}
	return nil
}

// After calls task, which must not block, once all that the client has done is durable.
func (c *Client) After(task func()) { c.after(func(*work) { task() }) }
