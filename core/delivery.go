package core

import (
	"runtime"
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A Sink is the connection end of a Receiver.
type Sink interface {
	// Offer buffers d and never blocks. It must not call the core, or keep d.
	Offer(d *Delivery) Outcome
	// Flush sends what was buffered. It is called once per batch, with no lock held, and never blocks.
	Flush()
	// Lagging says that the subscriber has fallen behind by more than its memory holds. It must not block or call the core.
	Lagging()
}

// An Outcome is a Sink's answer to an offer.
type Outcome uint8

const (
	// Taken means that the message is on its way.
	Taken Outcome = iota
	// Full means that the sink has no room. It calls Receiver.Resume once it has.
	Full
	// Busy means that this message must wait for an acknowledgement of an earlier one.
	Busy
	// Unfit means that this client can never be sent this message.
	Unfit
	// Later means that the sink has kept the delivery's Waiter, and will wake it.
	Later
	// Done means that the far end has this message already.
	Done
)

// A Delivery is one message on its way to one Receiver.
type Delivery struct {
	*message.Message
	// Source is where it was subscribed to, or nil for a session's topics.
	Source *Source
	// Queue is the named queue that it comes from. Otherwise its Path is empty.
	Queue name.Name
	// Tag names it in an acknowledgement. It is 0 if none is wanted.
	Tag uint64
	// Position is its place in a persistent session's backlog or an outbox, which a restart does not change. Otherwise it is 0.
	Position uint64
	// Count is 1 for a first delivery, and more for a repeated one.
	Count int

	// Level and Retained are the QoS and the retain flag that this subscriber is to see.
	Level           uint8
	Retained        bool
	SubscriptionIDs []uint32

	// Envelope is that of the Leg by which it came into a Spool, or of its Arrival.
	Envelope []byte
	// EndOfBrowse marks the empty delivery that follows the last message shown to a browser.
	EndOfBrowse bool

	// Memo is for sinks to keep an encoding of the message in, for the next
	// subscriber. It is emptied, and MemoKey is zeroed, when the message changes.
	Memo    []byte
	MemoKey uint8

	consumer *consumer
	place    place
	body     *heldBody // made for the first volatile queue that has to keep the message, and shared with the rest
	moved    bool      // the commit that moves it to a Spool will settle it
	// unrecorded says that it must not leave before the store knows that it may have.
	unrecorded bool
}

// LastingBody returns the body in memory that never changes, and that the message's other subscribers share.
func (d *Delivery) LastingBody() []byte {
	if d.place.chunk != nil { // what a queue holds is never written over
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

// work is one goroutine's scratch space for a batch of deliveries, and what it owes at the batch's end.
type work struct {
	now       int64
	delivery  Delivery
	message   message.Message
	stamped   message.Message // see withStamp
	entry     entry
	fields    fields
	run       Run
	targets   []target
	names     []name.Name
	legs      []*Leg
	broker    *Broker
	ready     []*consumer
	unflushed []*Receiver
	congested []*queue
	delivered int64 // to clients, and not yet in the totals
	spilled   int   // bytes of volatile queues that it has handed to the log
}

var works = sync.Pool{New: func() any { return new(work) }}

func newWork() *work {
	w := works.Get().(*work)
	w.now = now()
	return w
}

// begin starts the deliveries of another message.
func (w *work) begin(m *message.Message) *Delivery {
	d := &w.delivery
	d.Message, d.Memo, d.MemoKey, d.EndOfBrowse, d.body = m, d.Memo[:0], 0, false, nil
	return d
}

// countDelivery notes that r has taken a message, if r is a client's.
func (w *work) countDelivery(r *Receiver) {
	if r.client.login != nil {
		w.delivered, w.broker = w.delivered+1, r.client.broker
	}
}

// owesFlush notes that r's sink has something buffered, unless another goroutine is about to flush it.
func (w *work) owesFlush(r *Receiver) {
	if !r.unflushed.Load() && r.unflushed.CompareAndSwap(false, true) {
		w.unflushed = append(w.unflushed, r)
	}
}

// letOthersAdd puts a publisher's flush off until the other connections that have input have had their turn, if
// its receiver has just been flushed by another. Thousands of devices then share a write, and none waits for a timer.
func (w *work) letOthersAdd(publisher *Client) {
	crowded, me := false, uint32(publisher.nextSeq/idBlock)
	for _, r := range w.unflushed {
		crowded = crowded || r.flushedAt == uint32(w.now) && r.flushedBy != me
		r.flushedAt, r.flushedBy = uint32(w.now), me
	}
	if crowded {
		runtime.Gosched()
	}
}

// flush sends what the batch has buffered. The caller holds no lock.
func (w *work) flush() {
	if w.delivered > 0 {
		w.broker.totals.delivered.Add(w.delivered)
		w.delivered, w.broker = 0, nil
	}
	for i, r := range w.unflushed {
		r.unflushed.Store(false)
		r.sink.Flush()
		w.unflushed[i] = nil
	}
	w.unflushed = w.unflushed[:0]
}

// finish flushes, and gives the work back.
func (w *work) finish() {
	w.flush()
	clear(w.congested)
	w.congested = w.congested[:0]
	clear(w.targets[:cap(w.targets)])
	clear(w.legs[:cap(w.legs)])
	w.fields, w.spilled = fields{}, 0
	w.delivery = Delivery{Memo: w.delivery.Memo}
	w.message, w.entry.message = message.Message{}, message.Message{}
	w.stamped = message.Message{Headers: w.stamped.Headers}
	works.Put(w)
}
