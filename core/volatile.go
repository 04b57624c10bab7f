package core

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/message"
)

// A volatile queue is the backlog of a subscriber that ends with its connection. Two bounds apply to it.
//
// Its share of a budget that all have in common says how much of it stays in memory; the rest is spilled to disk.
// What it may hold in all depends on the subscriber alone, and never on its neighbours: MaxSubscriberBytes
// for messages that need no acknowledgement, which are dropped past that, and MaxSpillBytes more for those
// that do, past which the connection is closed. Only a subscriber that does not keep up loses messages at its share.
const (
	// Each queue may have half of what is left of backlogBudget, where what the
	// others hold counts twice. So one gets its whole limit, and a crowd half the budget.
	backlogBudget   = 128 << 20
	smallestBacklog = 32 << 10

	// A body from this length on is held once, however many volatile queues have its message.
	shortestHeldBody = 1 << 10
	// heldBodyID stands for the id of a record in the entry of such a body.
	heldBodyID = 1

	// A subscriber keeps up while no message waits longer than keepUpTime for it, and it has lost none for lossMemory.
	keepUpTime = 2 * time.Second
	lossMemory = time.Minute
)

// A heldBody is a body in memory that volatile queues share. Its bytes never change.
type heldBody struct {
	bytes []byte
	users atomic.Int32
}

// hold and release keep a shared body from counting more than once, though each queue counts it as its own.
func (m *memory) hold(body *heldBody) {
	if body.users.Add(1) > 1 {
		m.backlogs.Add(-int64(len(body.bytes)))
	}
}

func (m *memory) release(body *heldBody) {
	if body.users.Add(-1) > 0 {
		m.backlogs.Add(int64(len(body.bytes)))
	}
}

// A lag is how far behind a volatile queue's subscriber is. It is guarded by queue.mu, as is everything below.
type lag struct {
	position uint64 // of a message that it had not taken when last looked at
	since    int64  // when that message came
	lostAt   int64  // when it last lost a message, or 0
	spilling int    // bytes in memory that are on their way to the disk
	spilled  bool   // the queue has had records
	reported bool   // its sink has been told that it lags, since it last caught up
	closing  bool   // it is being evicted, and gets nothing newer, so that it sees no gap
}

// memoryShare is how much of a volatile queue may be in memory just now.
func (q *queue) memoryShare() int64 {
	most := q.broker.limits().MaxSubscriberBytes
	left := max(backlogBudget, 4*most) - 2*q.broker.memory.backlogs.Load() + int64(q.cached)
	return min(most, max(smallestBacklog, left/2))
}

// isCongested reports whether a publisher that is about to add some bytes should wait for the subscriber.
func (q *queue) isCongested(adding int) bool {
	return !q.gone && !q.overflow && !q.lag.reported && q.size+int64(adding) > q.memoryShare()/4
}

// admitsVolatile reports whether the backlog takes a message. If not, the message is counted as dropped.
func (q *queue) admitsVolatile(w *work, size int, qos uint8) bool {
	if q.gone {
		return false
	}
	q.measureLag(w.now)
	switch want := q.size + int64(size); {
	case q.lag.closing:
	case q.size == 0 || want <= q.memoryShare():
		q.noteCongestion(w, size)
		return true
	case q.wantsAck(qos):
		if q.admitsPastShare(want) {
			q.noteCongestion(w, size)
			return true
		}
	case want <= q.broker.limits().MaxSubscriberBytes && q.keepsUp(w.now) && !q.broker.diskLow.Load():
		q.noteCongestion(w, size)
		return true
	default:
		q.count(&q.counts.Dropped)
		q.noteLoss(w.now)
		return false
	}
	q.count(&q.counts.Dropped)
	return false
}

func (q *queue) wantsAck(qos uint8) bool {
	return len(q.consumers) > 0 && q.consumers[0].receiver.wantsAck(q.consumers[0].level(qos))
}

// admitsPastShare is for a message that the subscriber is to acknowledge. If it cannot wait on disk either, the connection ends.
func (q *queue) admitsPastShare(want int64) bool {
	limits, r := q.broker.limits(), q.consumers[0].receiver
	if want > limits.MaxSubscriberBytes+limits.MaxSpillBytes || q.broker.diskLow.Load() {
		q.lag.closing = true
		r.client.peer.Evict(ErrFarBehind)
		return false
	}
	if want > limits.MaxSubscriberBytes && !q.lag.reported {
		q.lag.reported = true
		r.sink.Lagging()
		q.broker.opts.Log.Info().Stringer("queue", q).Msg("a subscriber is more than limits.max_subscriber_bytes behind, so its messages wait on disk")
	}
	return true
}

func (q *queue) measureLag(now int64) {
	if q.lag == nil {
		q.lag = new(lag)
	}
	l := q.laneFor(message.DefaultPriority)
	next := l.head
	if len(q.consumers) > 0 {
		next = max(next, q.consumers[0].cursor[l.priority])
	}
	if next > q.lag.position || next >= l.tail {
		q.lag.position, q.lag.since = l.tail, now
	}
	q.lag.reported = q.lag.reported && q.size > 0
}

func (q *queue) keepsUp(now int64) bool {
	return now-q.lag.since < keepUpTime.Milliseconds() && now-q.lag.lostAt > lossMemory.Milliseconds()
}

func (q *queue) noteCongestion(w *work, adding int) {
	const mostWatched = 8
	if len(w.congested) < mostWatched && q.isCongested(adding) && !slices.Contains(w.congested, q) {
		w.congested = append(w.congested, q)
	}
}

// noteLoss tells the operator and the sink of the first drop since the subscriber last caught up.
func (q *queue) noteLoss(now int64) {
	q.lag.lostAt = now
	if q.overflow {
		return
	}
	q.overflow = true
	q.broker.troubles.note(SlowSubscriber, q, now)
	if now-q.lastUsed > time.Minute.Milliseconds() || q.reported.Dropped == 0 {
		q.lastUsed = now
		q.reportDrops()
	}
	for _, c := range q.consumers {
		c.receiver.sink.Lagging()
	}
}

// appendVolatile adds a message to the backlog in memory. body is the message's own, or nil to copy that.
func (q *queue) appendVolatile(m *message.Message, marks marks, body *heldBody) {
	l := q.laneFor(message.DefaultPriority)
	ch := l.openChunk()
	if ch == nil || ch.full() {
		ch = &chunk{first: l.tail}
		l.push(ch)
	}
	before := ch.weight
	if body == nil {
		ch.beginEntry(&marks, sharedBody{})
		ch.data = m.Append(ch.data)
	} else {
		ch.beginEntry(&marks, sharedBody{heldBodyID, len(body.bytes), body.bytes})
		ch.data = appendWithoutBody(ch.data, *m)
		ch.held = append(ch.held, body)
		q.broker.memory.hold(body)
	}
	ch.endEntry(m.Size())
	l.tail++
	l.from = l.tail
	q.addCached(ch.weight - before)
	q.depth++
	q.size += int64(m.Size())
	q.counts.Enqueued++
	if q.direct.Load() != nil {
		q.direct.Store(nil)
	}
}

func appendWithoutBody(dst []byte, m message.Message) []byte {
	m.Body = nil
	return m.Append(dst)
}

// openChunk returns the chunk at a volatile lane's tail, unless that is on disk or on its way there.
func (l *lane) openChunk() *chunk {
	if len(l.chunks) == 0 {
		return nil
	}
	ch := l.chunks[len(l.chunks)-1]
	if ch.end() != l.tail || ch.stored || ch.flushing > 0 {
		return nil
	}
	return ch
}

// settleVolatile follows the settling of one of the chunk's messages.
func (q *queue) settleVolatile(ch *chunk) {
	if ch.stored {
		q.markDirty(ch)
	} else if ch.live == 0 {
		q.dropData(ch)
		q.forgetIfIdle(ch)
	}
}
