package core

import (
	"time"
)

const (
	// A publisher waits for congested subscribers for as long as one of them takes a message
	// every holdTime, out of an allowance that refills at a tenth of the time that passes.
	holdTime      = 10 * time.Millisecond
	holdStep      = 250 * time.Microsecond
	holdAllowance = 200 * time.Millisecond
	holdRefill    = 10
)

// deliver hands w's current message to a target without storing it. It returns
// false if it must go through the log instead, to keep its place in the order.
// A caller that is the log itself says so with logged.
func (w *work) deliver(t *target, logged bool) bool {
	q, d := t.queue, &w.delivery
	qos := min(d.QoS, t.maxQoS)
	if c := q.direct.Load(); c != nil && !c.receiver.wantsAck(c.level(qos)) && !c.receiver.paused.Load() &&
		!c.receiver.client.bars(d.Dest) && !d.Expired(w.now) {
		d.Source, d.Queue.Path, d.Tag, d.Position, d.Count = c.source, "", 0, 0, 1
		d.Level, d.Retained, d.SubscriptionIDs = c.level(qos), d.Retain && t.keepRetain, t.subscriptionIDs
		d.place.chunk = nil
		if t.leg != nil {
			d.Envelope = t.leg.Envelope
		}
		if c.receiver.sink.Offer(d) == Taken {
			w.countDelivery(c.receiver)
			w.owesFlush(c.receiver)
			return true
		}
	}
	if q.durable() {
		return !q.consumed.Load() // an absent session misses what is not persistent
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.gates > 0 && !logged {
		return false
	}
	m := d.Message
	if !q.admitsVolatile(w, m.Size(), qos) {
		return true
	}
	var body *heldBody
	if len(m.Body) >= shortestHeldBody {
		body = d.holdBody()
	}
	q.appendVolatile(m, t.marks(m), body)
	if len(q.consumers) != 1 || !q.consumers[0].waiting {
		q.pump(w)
		w.begin(m).body = body
	}
	q.spillIfCrowded(w)
	return true
}

// deliverVolatile gives a message that has been through the log to the targets that do not store it.
func (w *work) deliverVolatile(targets []target, encoded []byte) {
	decoded := false
	for i := range targets {
		if targets[i].queue.durable() {
			continue
		}
		if !decoded {
			_ = w.message.Decode(encoded) // the client encoded it
			w.begin(&w.message)
			decoded = true
		}
		w.deliver(&targets[i], true)
	}
}

// takesTransient reports whether a session stores a message of QoS 0, to keep it in order
// behind its backlog. A flood of those must not push its persistent messages out.
func (q *queue) takesTransient() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	most := q.broker.limits().MaxSubscriberBytes
	if bound := max(q.limit, q.quota.Load()); bound > 0 {
		most = min(most, bound/2)
	}
	if len(q.consumers) > 0 && q.size >= most {
		q.count(&q.counts.Dropped)
		return false
	}
	return len(q.consumers) > 0
}

// holdBack pauses a publisher briefly for subscribers that it is outrunning, so that
// a burst loses nothing. The allowance keeps a slow one from setting the pace for others.
func (c *Client) holdBack(congested []*queue) {
	start := time.Now()
	c.heldFor = max(0, c.heldFor-start.Sub(c.lastHeld)/holdRefill)
	end := start.Add(holdAllowance - c.heldFor)
	var taken int64
	for now, lastProgress := start, start; now.Before(end) && now.Sub(lastProgress) < holdTime; now = time.Now() {
		stillCongested, takenNow := congestion(congested)
		if !stillCongested {
			break
		}
		if takenNow != taken {
			taken, lastProgress = takenNow, now
		}
		time.Sleep(holdStep)
	}
	c.lastHeld = time.Now()
	c.heldFor += c.lastHeld.Sub(start)
}

// congestion reports whether any of the queues is congested, and how many messages have left them.
func congestion(queues []*queue) (congested bool, taken int64) {
	for _, q := range queues {
		q.mu.Lock()
		congested = congested || q.isCongested(0)
		taken += q.counts.Dequeued
		q.mu.Unlock()
	}
	return congested, taken
}
