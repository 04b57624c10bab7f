package core

import (
	"context"
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// A Federation is the broker as the bridges see it. They keep the messages for other gateways in three kinds of queue:
// a store-and-forward queue, in which they wait for a link; a link's outbox, which numbers them; and a link's buffer, for transient ones.
type Federation struct {
	broker *Broker
	// Leaf names the leaf whose link uses it. It is empty for all other links.
	Leaf string
}

// Federation returns the part of the broker's API that the bridges use.
func (b *Broker) Federation() Federation { return Federation{broker: b} }

// Identity returns a number that tells this store from any other, and from one that replaces it.
func (f Federation) Identity() uint64 { return f.broker.identity }

// DiskLow reports whether publishes are being refused for lack of space.
func (f Federation) DiskLow() bool { return f.broker.queues.DiskLow.Load() }

// HasLostStore is Broker.HasLostStore.
func (f Federation) HasLostStore() bool { return f.broker.HasLostStore() }

// FeedOf is Broker.FeedOf.
func (f Federation) FeedOf(n name.Name) *policy.Feed { return f.broker.FeedOf(n) }

// CountRefusal adds one to the gateway's refusals for a reason.
func (f Federation) CountRefusal(reason limit.Key) { f.broker.Refusals[reason].Add(1) }

// Reroute makes every publisher ask the Network for a Forwarder again. It takes no lock.
func (f Federation) Reroute() { f.broker.rerouted.Store(f.broker.generation.Add(1)) }

// ListTopic counts a subscription at another gateway in or out, so that a topic which it names is in the operator's lists,
// and the events that it names are published.
func (f Federation) ListTopic(filter name.Name, change int) {
	f.broker.watchFromAfar(filter, change)
	f.broker.topics.Subscribe(filter, change)
}

// Capacity is queue.Queue.Capacity for the named queue n, which need not exist.
func (f Federation) Capacity(n name.Name, criteria uint64) queue.Capacity {
	d := f.broker.findQueue(n)
	if d == nil {
		return queue.Capacity{Room: math.MaxInt64}
	}
	return d.Capacity(criteria, f.Leaf)
}

// TopicRoom returns how many more bytes fit into the fullest backlog that the topic's messages from another gateway would fill.
func (f Federation) TopicRoom(topic name.Name) int64 {
	b, room := f.broker, int64(math.MaxInt64)
	if b.limits().policies.IsEmpty() { // only a policy gives them a quota
		return room
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, bound := range b.bindings.Match(nil, topic.Path) {
		isFilled := f.Leaf != "" || !bound.dest.collectsForGroup()
		if isFilled && bound.dest.isDurable() && bound.maxQoS > 0 {
			room = min(room, bound.dest.Room())
		}
	}
	return room
}

// ForwardQueue returns the store-and-forward queue that has a name under name.BridgePrefix, which is made if need be.
// It is removed when it has been empty for a while.
func (f Federation) ForwardQueue(n name.Name) *queue.Queue {
	d, _ := f.broker.queueForSending(n, false) // only a temporary name is ever refused
	return &d.Queue
}

// Collect has a consumer queue collect, as it would if a client here had subscribed to it. It does nothing for any other queue.
func (f Federation) Collect(n name.Name) {
	if !n.IsShare() && f.FeedOf(n) != nil {
		_, _ = f.broker.queueForSending(n, false) // only a temporary name is ever refused
	}
}

// ForwardQueues returns the store-and-forward queues that a filter covers.
func (f Federation) ForwardQueues(filter name.Name) (queues []*queue.Queue) {
	f.broker.mu.RLock()
	defer f.broker.mu.RUnlock()
	for _, d := range f.broker.queuesUnder(filter) {
		if d.outbound == nil {
			queues = append(queues, &d.Queue)
		}
	}
	return queues
}

// Outbox returns the outbox that has an id, or nil.
func (f Federation) Outbox(id uint64) *queue.Queue {
	f.broker.mu.RLock()
	defer f.broker.mu.RUnlock()
	d, ok := f.broker.stored.Get(id)
	if !ok || d.kind != record.KindOutbox {
		return nil
	}
	return &d.Queue
}

// NewBuffer returns a queue in memory for a link's transient messages. It is bounded
// as a subscriber's buffer is, and ends with the BridgeWriter that consumes from it.
func (f Federation) NewBuffer(label string) *queue.Queue { return &f.broker.newBuffer(label).Queue }

// NewStateID returns an id for SaveState.
func (f Federation) NewStateID() uint64 { return f.broker.ids.Next() }

// States visits the records that SaveState has stored, in the order of their ids.
func (f Federation) States(visit func(id uint64, value []byte) error) error {
	return record.Walk(f.broker.store, record.SpaceBridge, func(r storage.Record) error {
		return record.Damaged(r.Key, visit(r.Key.ID, r.Value))
	})
}

// A Disposition is what becomes of a message whose queue is drained. The zero Disposition removes the message.
type Disposition struct {
	// Dest is the queue that the message goes to.
	Dest name.Name
	// Cause, if it is not empty, makes the message a dead letter of Dest instead. Dest may then be a topic.
	Cause string
}

// Drain empties a store-and-forward queue, or an outbox that no link consumes from. Each message leaves
// it in the commit that carries out what decide has said, and no quota refuses one.
func (f Federation) Drain(ctx context.Context, q *queue.Queue, decide func(*BrowsedMessage) Disposition) error {
	dispose := func(w *Writer, messages []BrowsedMessage) (int, error) {
		for i := range messages {
			m := &messages[i]
			to := decide(m)
			switch {
			case to.Cause != "":
				w.deadLetterFor(to.Dest, &m.Message, to.Cause)
			case to.Dest.Path != "":
				w.admitAlways(w.routeBack(to.Dest), &m.Message, m.History)
			}
		}
		return len(messages), nil
	}
	// Messages may still be on their way into the queue, or out of it by another way.
	return f.awaitEmpty(ctx, q, func() error {
		_, err := f.broker.scan(ctx, destinationOf(q), Selection{}, true, dispose)
		return err
	})
}

// Browse shows visit the messages of a store-and-forward queue, and changes nothing.
func (f Federation) Browse(ctx context.Context, q *queue.Queue, visit func(*BrowsedMessage)) error {
	_, err := f.broker.scan(ctx, destinationOf(q), Selection{}, false, func(_ *Writer, messages []BrowsedMessage) (int, error) {
		for i := range messages {
			visit(&messages[i])
		}
		return len(messages), nil
	})
	if q.IsDeleted() {
		return nil
	}
	return err
}

// AwaitEmpty waits until a durable queue holds no message, and none is on its way there.
func (f Federation) AwaitEmpty(ctx context.Context, q *queue.Queue) error {
	return f.awaitEmpty(ctx, q, func() error { return nil })
}

// awaitEmpty calls help whenever the queue has changed and is not empty.
func (f Federation) awaitEmpty(ctx context.Context, q *queue.Queue, help func() error) error {
	changed := make(chan struct{}, 1)
	defer q.StopNotifying(changed)
	for {
		q.Notify(changed)
		if q.Bytes() == 0 {
			return nil
		}
		err := help()
		if ctx.Err() != nil {
			return ErrStopped
		}
		if err != nil && !q.IsDeleted() {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ErrStopped
		case <-f.broker.Failed():
			return f.broker.Err()
		}
	}
}

// A BridgeWriter is the Writer of one of the bridges' goroutines.
type BridgeWriter struct {
	Writer
	windows       []*queue.Window
	subscriptions map[*Subscription]struct{} // is guarded by Broker.mu
}

// NewWriter returns a BridgeWriter.
func (f Federation) NewWriter() *BridgeWriter {
	w := &BridgeWriter{subscriptions: map[*Subscription]struct{}{}}
	w.broker = f.broker
	return w
}

// SaveState stores a record of the bridges' own, or with a nil value deletes it. It is
// in the same commit as all else that the writer has done since its last Flush. The core keeps value.
func (w *BridgeWriter) SaveState(id uint64, value []byte) {
	w.stagePut(record.Key(record.SpaceBridge, id), value)
}

// NewOutbox makes a queue whose messages are numbered from 1, as Delivery.Position, and leave only when they are acknowledged.
func (w *BridgeWriter) NewOutbox(label string) *queue.Queue {
	b := w.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.add(&destination{kind: record.KindOutbox}, b.ids.Next(), name.Name{}, queue.Text(label))
	w.stage(d.define(record.QueueDef{Name: label}))
	return &d.Queue
}

// DeleteOutbox deletes an outbox and some records of SaveState, in one commit. It reports false, and does neither, unless the outbox is empty.
func (w *BridgeWriter) DeleteOutbox(outbox *queue.Queue, stateIDs ...uint64) bool {
	b := w.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if !outbox.CloseIfEmpty() {
		return false
	}
	for _, id := range stateIDs {
		w.SaveState(id, nil)
	}
	b.deleteDestination(&w.Writer, destinationOf(outbox), "its link was forgotten")
	return true
}

// Consume makes a sink the consumer of an outbox or a buffer, until the writer is closed. It returns the sink's window.
func (w *BridgeWriter) Consume(q *queue.Queue, sink queue.Sink, mode queue.AckMode, prefetch int) *queue.Window {
	window := w.newWindow(sink, mode, prefetch)
	sub := &Subscription{ConsumerOptions: queue.ConsumerOptions{MaxQoS: 2}}
	w.broker.mu.Lock()
	defer w.broker.mu.Unlock()
	w.subscriptions[sub] = struct{}{}
	sub.begin(window)
	sub.attach(destinationOf(q))
	return window
}

func (w *BridgeWriter) newWindow(sink queue.Sink, mode queue.AckMode, prefetch int) *queue.Window {
	window := w.recipient.NewWindow(sink, mode, prefetch)
	w.windows = append(w.windows, window)
	return window
}

// Close ends the writer's consumers, requeues what they have not acknowledged, and submits its batch.
func (w *BridgeWriter) Close() {
	w.endRun()
	w.settleAcks()
	for _, window := range w.windows {
		window.Close(w.scratch().Scratch)
	}
	w.broker.mu.Lock()
	for sub := range w.subscriptions {
		w.broker.detach(&w.Writer, sub)
	}
	clear(w.subscriptions)
	w.broker.mu.Unlock()
	w.windows = nil
	w.endBatch()
}

// An InboundRoute says what is to be done here with messages from another gateway. It belongs to one
// BridgeWriter's goroutine, and serves every message that comes for one destination in the same envelope.
type InboundRoute struct {
	Dest name.Name
	// Here says that the messages are for this gateway, and are not only passing through.
	Here bool
	// ConsumerQueues are those that the messages are to fill. They fill no other.
	ConsumerQueues []name.Name
	// Leaf names the leaf that the messages come from, if they do. They enter the network here, so they
	// fill every consumer queue instead, but for those in Filled, which have had them at the leaf.
	Leaf   string
	Filled []name.Name
	// Replay says that they are retained values, which are sent for a new subscription's sake.
	Replay bool
	// Envelope stays with a message in a named queue, as the sign that it came over a bridge.
	Envelope []byte
	// Forwarder carries the messages on to further gateways, or is nil.
	Forwarder Forwarder

	route route
}

// Receive is Client.Publish for a message that keeps its id. Nothing refuses it, and it
// is in the same commit as whatever else the writer does before its next Flush.
func (w *BridgeWriter) Receive(in *InboundRoute, m *message.Message, history message.History) {
	r := &in.route
	r.dest, r.inbound = in.Dest, in
	w.freshen(r)
	if w.needsLog(r, m) {
		w.admitAlways(r, m, history)
	} else {
		w.deliverTransient(r, m)
	}
}

// findInboundTargets is refresh for an InboundRoute.
func (r *route) findInboundTargets(b *Broker) {
	in := r.inbound
	r.forwarder = in.Forwarder
	if !in.Here {
		return
	}
	crossed := &queue.Hop{Envelope: in.Envelope}
	if in.Leaf != "" {
		crossed.Envelope = queue.FromLeaf(in.Leaf)
	}
	var filled []name.Name
	switch {
	case in.Replay, b.isElsewhere(in.Dest):
	case in.Dest.Kind == name.Queue:
		d := b.queueForInbound(in.Dest)
		if d == nil {
			r.discard(b)
			return
		}
		r.targets = []queue.Target{d.target()}
		r.targets[0].Hop = crossed
		return
	default:
		filled = r.findInboundSubscribers(b, crossed)
	}
	if b.network() != nil && !r.discards {
		r.forwarder = b.network().Onward(in, filled)
	}
}

// findInboundSubscribers is findInboundTargets for a topic. It returns the consumer queues that get the messages, here or at an earlier gateway.
func (r *route) findInboundSubscribers(b *Broker, crossed *queue.Hop) (filled []name.Name) {
	in := r.inbound
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.checkTemporary(in.Dest) != nil {
		r.discard(b)
		return nil
	}
	filled = slices.Clone(in.Filled)
	r.targets = b.matchTargets(nil, in.Dest, func(bound *binding) bool {
		if !bound.dest.collectsForGroup() {
			return true
		}
		filled = append(filled, bound.dest.Name())
		return in.Leaf != "" && !slices.Contains(in.Filled, bound.dest.Name())
	})
	for _, n := range in.ConsumerQueues {
		d, ok := b.named.Get(n.Path)
		if ok && len(d.feeds) > 0 && d.feeds[0].topics.Covers(in.Dest) { // otherwise its group has ended meanwhile
			t := d.feeds[0].target()
			t.Hop = crossed
			r.targets = append(r.targets, t)
		}
	}
	return filled
}

// queueForInbound returns nil for a temporary queue or a shared subscription that has ended while the message was on its way.
func (b *Broker) queueForInbound(n name.Name) *destination {
	switch {
	case n.IsShare():
		return b.liveShare(n)
	case b.isConsumerQueue(n):
		return b.consumerQueueForInbound(n)
	}
	d, _ := b.queueForSending(n, false)
	return d
}

// consumerQueueForInbound does not start the queue's group, as a sender here would. The message may be the last of a
// group that has been deleted, and a new group would then collect for ever, with no consumer.
func (b *Broker) consumerQueueForInbound(n name.Name) *destination {
	b.mu.RLock()
	d, exists := b.named.Get(n.Path)
	isReady := exists && (len(d.feeds) > 0 || d.ended != record.NotEnded)
	b.mu.RUnlock()
	if isReady {
		return d
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	d = b.namedQueue(n)
	b.holdForRemoteGroup(d)
	return d
}

func (b *Broker) liveShare(n name.Name) *destination {
	b.mu.RLock()
	defer b.mu.RUnlock()
	d, ok := b.named.Get(n.Path)
	if !ok || len(d.feeds) == 0 && d.members == 0 {
		return nil
	}
	return d
}
