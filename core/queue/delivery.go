package queue

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Sink is where a Window's deliveries go, which is usually a connection's output buffer.
type Sink interface {
	// Offer buffers d and never blocks. It is called with locks held, so it must not call the core. It must not keep d.
	Offer(d *Delivery) Outcome
	// Flush sends what was buffered. It is called once for each batch, with no lock held, and never blocks.
	Flush()
	// Lagging says that the subscriber has fallen behind by more than its buffer holds. It must not block or call the core.
	Lagging()
}

// An Outcome is a Sink's answer to an offer.
type Outcome uint8

const (
	// Accepted means that the message is on its way.
	Accepted Outcome = iota
	// Full means that the sink has no room. It calls Window.Resume once it has.
	Full
	// Busy means that this message must wait for the acknowledgement of an earlier one.
	Busy
	// Declined means that this sink can never be sent this message.
	Declined
	// Deferred means that the sink has kept the delivery's Consumer, and will wake it.
	Deferred
	// Duplicate means that the far end has this message already, so that it is settled.
	Duplicate
)

// A Delivery is one message on its way to one Sink.
type Delivery struct {
	*message.Message
	// Options are those of the subscription that it is for, or nil for a session's topics.
	Options *ConsumerOptions
	// Queue is the name of the queue that it comes from. Its Path is empty if that has none.
	Queue name.Name
	// Tag names the delivery in an acknowledgement. It is 0 if none is wanted.
	Tag uint64
	// Position is its place in a Numbered queue, which a restart does not change. Otherwise it is 0.
	Position uint64
	// Count is 1 for a first delivery, and more for a redelivery.
	Count int
	// DeliveryQoS and Retained are the QoS and the retain flag that this subscriber is to see.
	DeliveryQoS     uint8
	Retained        bool
	SubscriptionIDs []uint32
	// Envelope is that of the Hop by which the message came into its queue.
	Envelope []byte
	// FirstOfGroup says that the message gives its group to this consumer.
	FirstOfGroup bool
	// EndOfBrowse marks the empty delivery that follows the last message shown to a browser.
	EndOfBrowse bool

	// Memo is for a sink to keep an encoding of the message in, for the next subscriber.
	// MemoKey says which encoding it is. Both are cleared when the message changes.
	Memo    []byte
	MemoKey uint8

	consumer *Consumer
	ref      ref       // has no chunk if the message has passed its queue by
	body     *heldBody // is made for the first subscriber that has to keep the body, and shared with the rest
	kept     bool
	// unrecorded says that the message must not leave before the store knows that it may have.
	unrecorded bool
}

// Consumer returns what a sink that answers Deferred has to wake.
func (d *Delivery) Consumer() *Consumer { return d.consumer }

// History returns what was tried with the message before this delivery.
func (d *Delivery) History() message.History { return d.ref.slot().History }

// PolicyDelay returns the redelivery delay that the message has waited out. It reports false unless a policy has set that.
func (d *Delivery) PolicyDelay() (time.Duration, bool) {
	if d.Count <= 1 || d.ref.chunk == nil || d.History().Nacks == 0 {
		return 0, false
	}
	q := d.ref.chunk.band.queue
	return q.redeliveryDelay(d.History().Nacks), q.rules.Backoff.SetsDelay()
}

// Bookmark returns the message's place in its queue.
func (d *Delivery) Bookmark() Bookmark { return Bookmark{d.ref.priority(), d.ref.position()} }

// IsAcquired reports whether a message that a browser is shown is with a consumer, or waits to be redelivered.
func (d *Delivery) IsAcquired() bool { return d.ref.slot().State == record.Acquired }

// Keep is for a sink of AckNone that accepts the delivery. The message then stays acquired until the sink settles or requeues it.
func (d *Delivery) Keep() Unacked {
	d.kept = true
	return Unacked{ref: d.ref}
}

// LastingBody returns the body in memory that never changes, and that the message's other subscribers share.
func (d *Delivery) LastingBody() []byte {
	if d.ref.chunk != nil { // what a queue holds is never written over
		return d.Body
	}
	return d.holdBody().bytes
}

// holdBody copies the body out of its publisher's buffer, once for all who have to keep it.
func (d *Delivery) holdBody() *heldBody {
	if d.body == nil {
		d.body = &heldBody{bytes: slices.Clone(d.Body)}
	}
	return d.body
}

// A Scratch is one goroutine's working memory for a batch of deliveries, and a list of what it owes at the batch's end.
// Passing it down keeps the delivery path free of allocations, and has each connection written to once for a batch.
type Scratch struct {
	// Now is the time of the batch, in milliseconds since 1970.
	Now int64

	delivery Delivery
	message  message.Message
	entry    record.Entry
	fields   selector.MessageFields
	run      Run
	ready    []*Consumer

	unflushed []*Window
	congested []*Queue
	counter   *atomic.Int64 // is owed delivered
	delivered int64
	spilled   int // bytes of buffers that it has handed to the commit log
}

var scratchPool = sync.Pool{New: func() any { return new(Scratch) }}

// NewScratch begins a batch.
func NewScratch() *Scratch {
	s := scratchPool.Get().(*Scratch)
	s.Now = message.Now()
	return s
}

// Release ends the batch with a Flush. The Scratch must not be used afterwards.
func (s *Scratch) Release() {
	s.Flush()
	clear(s.congested)
	s.congested, s.spilled = s.congested[:0], 0
	s.delivery = Delivery{Memo: s.delivery.Memo}
	s.fields, s.message, s.entry.Message = selector.MessageFields{}, message.Message{}, message.Message{}
	scratchPool.Put(s)
}

// Flush sends what the batch has buffered so far. The caller holds no lock.
func (s *Scratch) Flush() {
	if s.delivered > 0 {
		s.counter.Add(s.delivered)
		s.delivered, s.counter = 0, nil
	}
	for i, w := range s.unflushed {
		w.Flush()
		s.unflushed[i] = nil
	}
	s.unflushed = s.unflushed[:0]
}

// Fields returns a message as a selector sees it. The result is valid until the Scratch is next used.
func (s *Scratch) Fields(m *message.Message) *selector.MessageFields {
	s.fields = selector.MessageFields{Message: m}
	return &s.fields
}

// Spilled returns the bytes that the batch's deliveries have made buffers write to the store.
func (s *Scratch) Spilled() int { return s.spilled }

// begin starts the deliveries of another message.
func (s *Scratch) begin(m *message.Message) *Delivery {
	d := &s.delivery
	d.Message, d.Memo, d.MemoKey, d.body = m, d.Memo[:0], 0, nil
	d.FirstOfGroup, d.EndOfBrowse = false, false
	return d
}

// noteDelivery counts a message that a window has accepted, and notes that its sink needs a Flush,
// unless another goroutine is about to give it one.
func (s *Scratch) noteDelivery(w *Window) {
	if w.recipient.Counter != nil {
		s.delivered++
		s.counter = w.recipient.Counter
	}
	if !w.unflushed.Load() && w.unflushed.CompareAndSwap(false, true) {
		s.unflushed = append(s.unflushed, w)
	}
}

// YieldIfCrowded is called ahead of a publisher's Flush. If another publisher has flushed one of the same sinks within this
// millisecond, it lets the other connections that have input run first. Thousands of devices then share a write, and none waits for a timer.
func (s *Scratch) YieldIfCrowded(publisher uint32) {
	crowded := false
	for _, w := range s.unflushed {
		crowded = crowded || w.flushedAt == uint32(s.Now) && w.flushedBy != publisher
		w.flushedAt, w.flushedBy = uint32(s.Now), publisher
	}
	if crowded {
		runtime.Gosched()
	}
}
