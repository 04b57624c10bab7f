package core

import (
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A binding sends the topics that match a filter to a queue. It never changes; a new one replaces it.
type binding struct {
	queue          *queue
	filter         name.Name
	maxQoS         uint8
	keepRetain     bool               // live messages keep their retain flag
	isLocal        func(*Client) bool // picks the publishers whose messages are left out, or is nil
	sieve          *sieve
	wantsRetained  bool
	subscriptionID uint32

	// Only these change, under queue.mu.
	replay  *replay // nil unless one is unfinished
	removed bool
}

// bind and unbind need b.mu.
func (b *Broker) bind(bound *binding) {
	b.bindings.Add(bound.filter.Path, bound)
	b.topics.subscribe(bound.filter, 1)
	b.wantBinding(bound)
	b.generation.Add(1)
}

func (b *Broker) unbind(c *Client, bound *binding) {
	bound.endReplay(c)
	b.bindings.Remove(bound.filter.Path, bound)
	b.topics.subscribe(bound.filter, -1)
	b.withdrawBinding(c, bound)
	b.generation.Add(1)
}

// A target is one queue that a message goes to, with all that queue's matching bindings merged.
type target struct {
	queue           *queue
	maxQoS          uint8
	keepRetain      bool
	wantsRetained   bool
	hasQuota        bool // it is a session or a durable subscription that refuses messages when it is full
	replay          bool // the message is a retained value, which a session stores whatever its QoS
	subscriptionIDs []uint32
	sieve           *sieve
	leg             *Leg
}

func (bound *binding) target() target {
	t := target{queue: bound.queue, maxQoS: bound.maxQoS, keepRetain: bound.keepRetain, wantsRetained: bound.wantsRetained, sieve: bound.sieve}
	t.hasQuota = bound.queue.isPrivate() && bound.queue.quota.Load() > 0
	if bound.subscriptionID != 0 {
		t.subscriptionIDs = []uint32{bound.subscriptionID}
	}
	return t
}

func (t target) same(other target) bool {
	return t.queue == other.queue && t.maxQoS == other.maxQoS && t.keepRetain == other.keepRetain &&
		t.hasQuota == other.hasQuota && t.sieve == other.sieve && slices.Equal(t.subscriptionIDs, other.subscriptionIDs)
}

func (t *target) marks(m *message.Message) marks {
	marked := marks{qos: min(m.QoS, t.maxQoS), retain: m.Retain && t.keepRetain, subscriptionIDs: t.subscriptionIDs}
	if t.leg != nil {
		marked.envelope = t.leg.Envelope
	}
	return marked
}

// A route is where the messages that one client sends to one destination go.
type route struct {
	dest       name.Name
	generation uint64   // 0 until it is first worked out
	targets    []target // shared with ops in the log, so never changed in place
	// storesFrom is the lowest QoS at which some target stores a message, or 3.
	storesFrom uint8
	reserves   bool   // some target admits messages by reservation
	varies     bool   // not every message goes to every target
	err        error  // why nothing can be sent there
	chosen     bool   // by a client, so that its grants and the limits apply
	discards   bool   // its destination has ended, so that its messages are counted as dropped
	only       *queue // the one subscription that its messages are for, if they are retried
	onward     Onward
	arrival    *Arrival // if its messages come from another gateway
	topic      *topic
	published  int64 // not yet added to topic
}

// variesFor reports whether m's targets have to be worked out for it alone.
func (r *route) variesFor(m *message.Message) bool { return r.varies || m.Retain && r.onward != nil }

// refresh works the route out again. from is the publisher.
func (r *route) refresh(b *Broker, from *Client) {
	if r.arrival != nil {
		r.findArrivalTargets(b)
	} else {
		r.findTargets(b, from)
	}
	// A reply to a requester that has left is no fault of its sender's, who must go on to acknowledge the request.
	if r.chosen && errors.Is(r.err, errGone) {
		r.err = nil
		r.discard(b)
	}
	r.storesFrom, r.reserves, r.varies = 3, false, false
	if r.onward != nil && r.onward.Wanted() {
		r.storesFrom, r.varies = 1, true
	}
	for i := range r.targets {
		t := &r.targets[i]
		r.varies = r.varies || t.sieve != nil
		r.reserves = r.reserves || t.queue.kind == namedQueue || t.hasQuota
		switch t.queue.kind {
		case volatileQueue:
		case sessionQueue:
			if t.maxQoS > 0 {
				r.storesFrom = min(r.storesFrom, 1)
			}
		default:
			r.storesFrom = 0
		}
	}
}

func (r *route) findTargets(b *Broker, from *Client) {
	before := r.targets
	r.targets, r.generation, r.err, r.onward, r.discards = nil, b.generation.Load(), nil, nil, false
	if r.chosen {
		if r.err = from.CheckPublish(r.dest); r.err != nil {
			return
		}
	}
	switch {
	case r.only != nil:
		r.findOnlyTarget(b)
		return
	case b.isElsewhere(r.dest):
	case r.dest.Kind == name.Queue:
		var q *queue
		if q, r.err = b.lookUpQueue(r.dest, r.chosen); r.err == nil {
			r.targets = append(r.targets, target{queue: q, maxQoS: 2})
		}
		return // its remote consumers take from it here
	default:
		var few [4]target
		found, _, err := b.matchTargets(few[:0], r.dest, from.reaches) // a later generation would hide a reload since the check
		// Neighbouring topics mostly go the same way, and so does one topic from generation to generation.
		if r.targets, r.err = before, err; !slices.EqualFunc(found, before, target.same) {
			if !slices.EqualFunc(found, from.lastTargets, target.same) {
				from.lastTargets = slices.Clone(found)
			}
			r.targets = from.lastTargets
		}
	}
	if b.network() != nil && r.err == nil {
		var filled []name.Name
		for _, t := range r.targets {
			if t.queue.kind == namedQueue {
				filled = append(filled, t.queue.name)
			}
		}
		r.onward = b.network().Onward(r.dest, filled)
	}
}

// discard makes the route one whose messages are dropped.
func (r *route) discard(b *Broker) {
	r.targets, r.discards = nil, true
	b.discardLog.Info().Stringer("destination", r.dest).Msg("dropping messages for a temporary destination or shared subscription that has ended")
}

// reaches reports whether the client's messages go to a binding.
func (c *Client) reaches(bound *binding) bool { return bound.isLocal == nil || !bound.isLocal(c) }

// matchTargets fills an empty slice with one target for each queue with a wanted binding that matches the topic.
func (b *Broker) matchTargets(targets []target, topic name.Name, wanted func(*binding) bool) (_ []target, generation uint64, err error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.boundTargets(targets, topic, wanted), b.generation.Load(), b.checkTemporary(topic)
}

// boundTargets is matchTargets for a caller that holds b.mu.
func (b *Broker) boundTargets(targets []target, topic name.Name, wanted func(*binding) bool) []target {
	var few [8]*binding
	matches := b.bindings.Match(few[:0], topic.Path)
	targets = slices.Grow(targets, len(matches))
	var byQueue map[*queue]int // for queues that have several bindings; a short list is searched instead
	if len(matches) > len(few) {
		byQueue = map[*queue]int{}
	}
	for _, bound := range matches {
		q := bound.queue
		if !wanted(bound) {
			continue
		}
		at := -1
		if byQueue == nil {
			at = slices.IndexFunc(targets, func(t target) bool { return t.queue == q })
		} else if len(q.feeds) > 1 || q.session != nil && len(q.session.subscriptions) > 1 {
			if at = byQueue[q] - 1; at < 0 {
				byQueue[q] = len(targets) + 1
			}
		}
		if at < 0 {
			targets = append(targets, bound.target())
			continue
		}
		t := &targets[at]
		t.maxQoS, t.keepRetain = max(t.maxQoS, bound.maxQoS), t.keepRetain || bound.keepRetain
		t.subscriptionIDs = append(t.subscriptionIDs, bound.target().subscriptionIDs...)
	}
	return targets
}
