package queue

import (
	"github.com/trestle-mq/trestle/core/message"
)

// This file is the path of a message to the targets that do not store it. It runs in the
// publisher's goroutine, except for DeliverCommitted, which runs in one of the commit log's.

const (
	// Messages for at least wideFanOut targets are gathered into a Run, of up to runBytes.
	wideFanOut = 8
	runBytes   = 96 << 10
)

// Deliver hands a message to its targets without storing it. It returns the targets
// for which the message must go through the commit log instead, to keep its place in the order.
func (s *Scratch) Deliver(m *message.Message, targets []Target) (late []Target) {
	s.begin(m)
	for i := range targets {
		if !s.deliver(&targets[i], false) {
			late = append(late, targets[i])
		}
	}
	return late
}

// DeliverCommitted hands a message that has been through the commit log to the targets that do not store it.
func (s *Scratch) DeliverCommitted(encoded []byte, targets []Target) {
	decoded := false
	for i := range targets {
		if targets[i].Queue.config.Durable {
			continue
		}
		if !decoded {
			_ = s.message.Decode(encoded) // the publisher has encoded it
			s.begin(&s.message)
			decoded = true
		}
		s.deliver(&targets[i], true)
	}
}

// deliver hands the current message to one target. It reports false if the message must go through the commit log first.
func (s *Scratch) deliver(t *Target, committed bool) bool {
	q, d := t.Queue, &s.delivery
	qos := min(d.QoS, t.MaxQoS)
	// A consumer that has caught up is offered the message with no lock but its sink's, unless it would have to acknowledge that.
	if c := q.direct.Load(); c != nil {
		w, deliveryQoS := c.window, c.qos(qos)
		isDenied := w.recipient.ChecksACL.Load() && !w.recipient.mayReceive(d.Dest)
		if !w.wantsAck(deliveryQoS) && !w.paused.Load() && !isDenied && !d.Expired(s.Now) {
			d.describeDirect(c, t, deliveryQoS)
			if w.sink.Offer(d) == Accepted {
				s.noteDelivery(w)
				return true
			}
		}
	}
	if q.config.Durable {
		return !q.HasConsumer() // An offline session misses the message. For a connected one, it goes through the commit log.
	}
	return s.deliverToBuffer(t, qos, committed)
}

// deliverToBuffer is deliver for a message that has to wait in its target, which is a buffer.
func (s *Scratch) deliverToBuffer(t *Target, qos uint8, committed bool) bool {
	q, d := t.Queue, &s.delivery
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.gates > 0 && !committed {
		return false
	}
	m := d.Message
	if !q.bufferAdmits(s, m.Size(), qos) {
		return true
	}
	var body *heldBody
	if len(m.Body) >= minHeldBody {
		body = d.holdBody()
	}
	q.appendToBuffer(m, t, body)
	if len(q.consumers) != 1 || !q.consumers[0].waiting {
		q.dispatch(s)
		s.begin(m).body = body // dispatch has used the delivery
	}
	q.spillIfCrowded(s)
	return true
}

// describeDirect is Queue.describe for a message that goes straight to the consumer, without entering its queue.
func (d *Delivery) describeDirect(c *Consumer, t *Target, qos uint8) {
	d.Options, d.Queue.Path, d.Tag, d.Position, d.Count = c.options, "", 0, 0, 1
	d.DeliveryQoS, d.Retained, d.SubscriptionIDs = qos, d.Retain && t.KeepRetain, t.SubscriptionIDs
	d.ref.chunk = nil
	if t.Hop != nil {
		d.Envelope = t.Hop.Envelope
	}
}

// A Run is consecutive messages for the same targets, none of which stores them. It is handed to one subscriber after
// another, and sent to each at once. So one output buffer serves them all, and stays in the processor's cache.
type Run struct {
	// Memo is for a RunSink to keep an encoding of the whole run in, for the next subscriber. It starts empty.
	Memo []byte

	targets    []Target
	encoded    []byte
	gathered   []runEntry
	delivering []runEntry
}

// A RunSink is a Sink that may take a whole Run, each message at QoS 0 and with no flag or subscription id.
type RunSink interface {
	// OfferRun is like Offer. If it reports false, the messages are offered one by one.
	OfferRun(*Run) bool
}

// A runEntry is one message of a Run, with the part of a Delivery that is kept from one subscriber to the next.
type runEntry struct {
	end     int // of its encoding
	message message.Message
	memo    []byte
	memoKey uint8
	body    *heldBody
	late    []Target
}

// Messages yields the run's messages, in order.
func (r *Run) Messages(yield func(*message.Message) bool) {
	for i := range r.delivering {
		if !yield(&r.delivering[i].message) {
			return
		}
	}
}

// SuitsRun reports whether a message is delivered faster as part of a Run.
func SuitsRun(m *message.Message, targets []Target) bool {
	return len(targets) >= wideFanOut && m.Size() <= runBytes/8
}

// HasRun reports whether messages have been gathered that DeliverRun has yet to deliver.
func (s *Scratch) HasRun() bool { return len(s.run.gathered) > 0 }

// FitsRun reports whether a message may join those that have been gathered. If not, the caller delivers those first.
func (s *Scratch) FitsRun(m *message.Message, targets []Target) bool {
	r := &s.run
	if len(r.gathered) == 0 {
		return true
	}
	// Subscribers that acknowledge may all have to keep the whole run, before the publisher can be made to wait for the disk.
	tooMuchToKeep := m.QoS > 0 && len(r.encoded) >= bufferBudget/4/len(targets)
	return &r.targets[0] == &targets[0] && len(r.encoded) < runBytes && !tooMuchToKeep
}

// AddToRun copies a message into the run. The targets must stay as they are until it is delivered.
func (s *Scratch) AddToRun(m *message.Message, targets []Target) {
	r := &s.run
	r.targets, r.encoded = targets, m.Append(r.encoded)
	if len(r.gathered) == cap(r.gathered) {
		r.gathered = append(r.gathered, runEntry{})
	} else {
		r.gathered = r.gathered[:len(r.gathered)+1] // this keeps the memory of the entry's memo
	}
	r.gathered[len(r.gathered)-1].end = len(r.encoded)
}

// DeliverRun is Deliver for the messages that have been gathered. It calls late for each that has late targets.
func (s *Scratch) DeliverRun(late func(*message.Message, []Target)) {
	r, d := &s.run, &s.delivery
	entries, targets, ownMemo := r.gathered, r.targets, d.Memo
	r.gathered, r.delivering, r.targets, r.Memo = r.gathered[:0], entries, nil, r.Memo[:0]
	plain, start := true, 0
	for i := range entries {
		e := &entries[i]
		_ = e.message.Decode(r.encoded[start:e.end]) // AddToRun has encoded it
		e.memo, e.memoKey = e.memo[:0], 0
		plain = plain && e.message.QoS == 0 && e.message.Expires == 0
		start = e.end
	}
	for t := range targets {
		if !plain || !s.offerWholeRun(&targets[t]) {
			s.deliverEach(entries, &targets[t])
			s.Flush()
		}
	}
	for i := range entries {
		e := &entries[i]
		if e.late != nil {
			late(&e.message, e.late)
		}
		e.late, e.body = nil, nil
	}
	r.encoded = r.encoded[:0]
	d.Memo, d.MemoKey = ownMemo, 0
}

func (s *Scratch) deliverEach(entries []runEntry, t *Target) {
	d := &s.delivery
	late := false // once one message goes through the commit log, the rest follow it
	for i := range entries {
		e := &entries[i]
		d.Message, d.Memo, d.MemoKey, d.EndOfBrowse, d.body = &e.message, e.memo, e.memoKey, false, e.body
		late = late || !s.deliver(t, false)
		if late {
			e.late = append(e.late, *t)
		}
		e.memo, e.memoKey, e.body = d.Memo, d.MemoKey, d.body
	}
}

// offerWholeRun hands the run to a target in one go, and reports whether its sink could take that.
func (s *Scratch) offerWholeRun(t *Target) bool {
	c := t.Queue.direct.Load()
	if c == nil || len(t.SubscriptionIDs) > 0 {
		return false
	}
	w := c.window
	sink, takesRuns := w.sink.(RunSink)
	if !takesRuns || w.wantsAck(0) || w.paused.Load() || w.recipient.ChecksACL.Load() || !sink.OfferRun(&s.run) {
		return false
	}
	if w.recipient.Counter != nil {
		w.recipient.Counter.Add(int64(len(s.run.delivering)))
	}
	w.sink.Flush()
	return true
}
