package core

import (
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/core/topicstats"
)

// A binding sends the messages of the topics that match a filter to a destination. To change one, another replaces it.
type binding struct {
	dest           *destination
	topics         name.Name
	filter         *queue.Filter // tests each message, or is nil
	maxQoS         uint8
	keepRetain     bool // live messages keep their retain flag
	wantsRetained  bool
	subscriptionID uint32
	watchSerial    uint64 // is 0 unless it gets the gateway's events
	// excludes picks the publishers whose messages are left out, for MQTT's and JMS's no-local. It may be nil.
	excludes func(*Client) bool

	// Only these change. The destination's replays.mu guards them.
	replay  *replay // is nil unless one is unfinished
	removed bool
}

// selectorFilter returns nil for a nil selector.
func selectorFilter(s *selector.Selector) *queue.Filter {
	if s == nil {
		return nil
	}
	return &queue.Filter{Selector: s}
}

// bind adds a binding, and makes every cached route stale. The caller holds b.mu.
func (b *Broker) bind(bound *binding) {
	b.bindings.Add(bound.topics.Path, bound)
	b.noteBound(bound)
	b.topics.Subscribe(bound.topics, 1)
	b.advertiseBinding(bound)
	b.generation.Add(1)
}

// unbind removes a binding, and makes every cached route stale. The caller holds b.mu.
func (b *Broker) unbind(w *Writer, bound *binding) {
	bound.endReplay(w)
	b.bindings.Remove(bound.topics.Path, bound)
	b.noteUnbound(bound)
	b.topics.Subscribe(bound.topics, -1)
	b.withdrawBinding(w, bound)
	b.generation.Add(1)
}

func (bound *binding) target() queue.Target {
	q := &bound.dest.Queue
	t := queue.Target{
		Queue: q, Filter: bound.filter, MaxQoS: bound.maxQoS,
		KeepRetain: bound.keepRetain, WantsRetained: bound.wantsRetained, Reserves: q.Reserves(),
	}
	if bound.subscriptionID != 0 {
		t.SubscriptionIDs = []uint32{bound.subscriptionID}
	}
	return t
}

// target returns the target of a message that is sent to a named queue itself.
func (d *destination) target() queue.Target {
	return queue.Target{Queue: &d.Queue, MaxQoS: 2, Reserves: true}
}

// hasSeveralBindings reports whether one message may match more than one of the destination's bindings. The caller holds Broker.mu.
func (d *destination) hasSeveralBindings() bool {
	return len(d.feeds) > 1 || d.session != nil && d.session.subscriptions.len() > 1
}

// matchTargets fills an empty slice with one target for each destination that has a wanted binding for a topic, and no screen against it.
// It merges the bindings of one destination. The caller holds b.mu.
func (b *Broker) matchTargets(targets []queue.Target, topic name.Name, wanted func(*binding) bool) []queue.Target {
	var few [8]*binding
	matches := b.bindings.Match(few[:0], topic.Path)
	targets = slices.Grow(targets, len(matches))
	var indexes map[*destination]int // stays nil for a short list, which is searched instead
	if len(matches) > len(few) {
		indexes = map[*destination]int{}
	}
	isEvent := b.reservationOf(topic).isEvent()
	for _, bound := range matches {
		if isEvent && bound.watchSerial == 0 || !wanted(bound) || bound.dest.screensOut(topic) {
			continue
		}
		d, at, merges := bound.dest, 0, false
		if indexes == nil {
			at = slices.IndexFunc(targets, func(t queue.Target) bool { return t.Queue == &d.Queue })
			merges = at >= 0
		} else if d.hasSeveralBindings() {
			at, merges = indexes[d]
			if !merges {
				indexes[d] = len(targets)
			}
		}
		if !merges {
			targets = append(targets, bound.target())
			continue
		}
		t := &targets[at]
		t.MaxQoS = max(t.MaxQoS, bound.maxQoS)
		t.KeepRetain = t.KeepRetain || bound.keepRetain
		t.WantsRetained = t.WantsRetained || bound.wantsRetained
		t.SubscriptionIDs = append(t.SubscriptionIDs, bound.target().SubscriptionIDs...)
	}
	return targets
}

// A route is where the messages that one Writer sends to one destination name go. It is worked out once for many messages.
type route struct {
	dest name.Name
	// At most one of these three is set. They say where the messages come from, if not from the gateway itself.
	sender  *Client       // has chosen dest, so that its ACL and the limits apply
	inbound *InboundRoute // brings them from another gateway
	only    *destination  // is the one subscription that they are for, since they are its dead letters

	// isCopy says that a Forward has led to it. isMove says that its messages are not new, so that no Forward acts on them.
	isCopy, isMove bool
	// isReturn says that its messages come back from a bridge's queue, so that they start no consumer group.
	isReturn bool

	// refresh sets the fields below. generation is the value of Broker.generation that it saw, or 0 before it has run.
	generation uint64
	targets    []queue.Target // is shared with ops in the commit log, so it is never changed in place
	forwarder  Forwarder      // chooses the hops to other gateways, or is nil
	composite  *composite     // is nil unless a Forward matches dest
	err        error          // is why nothing can be sent there
	storesFrom uint8          // is the lowest QoS at which some target stores a message
	reserves   bool           // some target needs its room claimed
	varies     bool           // not every message goes to every target
	discards   bool           // the destination has ended, so that its messages are counted as dropped
	// lifetime is what the policies of dest give a new message.
	lifetime policy.Lifetime

	audience *Audience // is set for one of the gateway's events

	stats     *topicstats.Topic
	published int64 // has yet to be added to stats
}

// variesFor reports whether a message's targets have to be worked out for it alone.
func (r *route) variesFor(m *message.Message) bool { return r.varies || m.Retain && r.forwarder != nil }

// usesDisk reports whether a message is refused while the disk is below its reserve.
func (r *route) usesDisk(m *message.Message) bool {
	return m.QoS >= r.storesFrom || m.Retain && len(m.Body) > 0
}

// refresh works the route out again.
func (r *route) refresh(w *Writer) {
	b, before := w.broker, r.targets
	// The generation is read first, since a later one could hide a change that comes while this runs.
	r.generation = b.generation.Load()
	r.targets, r.forwarder, r.composite, r.err, r.discards = nil, nil, nil, nil, false
	switch {
	case r.inbound != nil:
		r.findInboundTargets(b)
	case b.reservationOf(r.dest).root != "":
		r.findReservedTargets(w, before)
	case r.only != nil:
		r.findOnlyTarget(b)
	default:
		r.findTargets(w, before)
	}
	if r.inbound == nil { // the gateway at which a message enters the network has given it its expiry
		r.lifetime = b.limits().policies.Lifetime(r.dest)
	}
	// A reply to a requester that has left is no fault of its sender's, who must go on to acknowledge the request.
	if r.sender != nil && errors.Is(r.err, errGone) {
		r.err = nil
		r.discard(b)
	}
	r.summarise()
}

// summarise works out what a publish needs to know of the route's targets as a whole.
func (r *route) summarise() {
	r.storesFrom, r.reserves, r.varies = queue.NeverStored, false, false
	if r.forwarder != nil && r.forwarder.HasDemand() {
		r.storesFrom, r.varies = 1, true
	}
	for i := range r.targets {
		t := &r.targets[i]
		r.storesFrom = min(r.storesFrom, t.StoresFrom())
		r.reserves = r.reserves || t.Reserves
		r.varies = r.varies || t.Filter != nil
	}
}

// refreshOwnTargets is refresh for a message that is already due at the route's own destination, which a reload may since have made composite.
func (r *route) refreshOwnTargets(w *Writer) {
	wasMove := r.isMove
	r.isMove = true
	r.refresh(w)
	r.isMove, r.generation = wasMove, 0 // the next message asks about the Forwards again
}

// findTargets is refresh for messages that enter the network here. before is the route's last list of targets.
func (r *route) findTargets(w *Writer, before []queue.Target) {
	b := w.broker
	if r.sender != nil && !r.isCopy { // where a Forward sends a message is the operator's choice
		r.err = r.sender.checkPublish(r.dest)
	}
	if r.err == nil && !r.isMove {
		r.composite = b.compositeOf(r.dest, r.sender)
	}
	if !r.composite.keeps() {
		return
	}
	switch {
	case r.err != nil, b.isElsewhere(r.dest):
	case r.isReturn && b.isConsumerQueue(r.dest):
		r.targets = []queue.Target{b.consumerQueueForInbound(r.dest).target()}
		return
	case r.dest.Kind == name.Queue:
		var d *destination
		d, r.err = b.queueForSending(r.dest, r.sender != nil)
		if r.err == nil {
			r.targets = []queue.Target{d.target()}
		}
		return // other gateways' proxy consumers take the messages from the queue here
	default:
		var few [4]queue.Target
		lock := b.mu.Stripe(w.stripe())
		lock.RLock()
		found := b.matchTargets(few[:0], r.dest, w.reaches)
		r.err = b.checkTemporary(r.dest)
		lock.RUnlock()
		r.targets = w.reuseTargets(found, before)
	}
	if b.network() != nil && r.err == nil {
		r.forwarder = b.network().Forwarder(r.dest, consumerQueuesOf(r.targets))
	}
}

// reuseTargets returns a list that equals found, and that the route may keep. It seldom allocates, because
// a route's targets usually equal its previous ones, or those of the last route that the writer refreshed.
func (w *Writer) reuseTargets(found, before []queue.Target) []queue.Target {
	if slices.EqualFunc(found, before, queue.Target.Equal) {
		return before
	}
	if !slices.EqualFunc(found, w.lastTargets, queue.Target.Equal) {
		w.lastTargets = slices.Clone(found)
	}
	return w.lastTargets
}

func consumerQueuesOf(targets []queue.Target) (names []name.Name) {
	for _, t := range targets {
		if destinationOf(t.Queue).collectsForGroup() {
			names = append(names, t.Queue.Name())
		}
	}
	return names
}

// discard makes the route one whose messages are dropped.
func (r *route) discard(b *Broker) {
	r.targets, r.discards = nil, true
	b.discardLog.Info().Stringer("destination", r.dest).Msg("dropping messages for a temporary destination or shared subscription that has ended")
}

// reaches reports whether the writer's messages go to a binding. A no-local binding excludes its own client's.
func (w *Writer) reaches(bound *binding) bool { return bound.takesFrom(w.client) }

// takesFrom is Writer.reaches for a publisher, which is nil if it is not a client.
func (bound *binding) takesFrom(publisher *Client) bool {
	return bound.excludes == nil || publisher == nil || !bound.excludes(publisher)
}
