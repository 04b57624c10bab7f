package queue

import (
	"iter"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
)

// A buffer is a queue that is not durable. Two bounds apply to it.
//
// Its allowance, out of a budget that all buffers have in common, says how much of it stays in memory. The rest is spilled to disk.
// What it may hold in all depends on its subscriber alone, and never on the neighbours: MaxSubscriberBytes for messages that
// need no acknowledgement, which are dropped past that, and MaxSpillBytes more for those that do, past which the connection
// is closed. Only a subscriber that does not keep up loses messages at its allowance.
const (
	// Each buffer may have half of what is left of bufferBudget, where what the others
	// hold counts twice. So a lone one gets its whole limit, and a crowd gets half the budget.
	bufferBudget = 128 << 20
	minAllowance = 32 << 10

	// A body from the length minHeldBody on is held once, however many buffers have its message.
	minHeldBody = 1 << 10
	// heldBodyID stands for the id of a record in the entry of such a body.
	heldBodyID = 1

	// A subscriber keeps up while no message waits longer than keepUpTime for it, and it has lost none for lossMemory.
	keepUpTime = 2 * time.Second
	lossMemory = time.Minute

	// A publisher waits for congested subscribers for as long as one of them takes a message every throttleTime.
	// It does so out of a budget that refills at one part in throttleRefill of the time that passes.
	throttleTime   = 10 * time.Millisecond
	throttleBudget = 200 * time.Millisecond
	throttleRefill = 10
	// A publisher watches at most maxCongested of the subscribers that it is outrunning.
	maxCongested = 8
)

var (
	// ErrTooSlow is the reason for closing a subscriber that has stopped reading.
	ErrTooSlow = limit.SubscriberBytes.Errorf("the subscriber stopped reading, and its backlog is past limits.max_subscriber_bytes")
	// ErrFarBehind is the reason for closing a subscriber whose messages can wait neither in memory nor on disk.
	ErrFarBehind = limit.SpillBytes.Errorf("the subscriber's backlog is past limits.max_spill_bytes, or the disk has no room for it; " +
		"acknowledge faster, or use a persistent session or a durable subscription")
)

// buffer is the state of a queue that is not durable, once it has had to hold a message.
type buffer struct {
	// The subscriber had not taken the message at lagPosition when it was last looked at. That message came at lagSince.
	lagPosition uint64
	lagSince    int64
	lostAt      int64 // when the subscriber last lost a message, or 0
	spilling    int   // bytes in memory that are on their way to the disk
	hasSpilled  bool
	lagReported bool // the sink has been told that it lags, since the buffer was last empty
	closing     bool // the subscriber is being evicted, and gets nothing newer, so that it sees no gap
}

// A heldBody is a body in memory that buffers share. Its bytes never change.
type heldBody struct {
	bytes []byte
	users atomic.Int32
}

// hold and release keep a held body from counting more than once in the total, though each buffer counts it as its own.
func (m *memory) hold(body *heldBody) {
	if body.users.Add(1) > 1 {
		m.buffered.Add(-int64(len(body.bytes)))
	}
}

func (m *memory) release(body *heldBody) {
	if body.users.Add(-1) > 0 {
		m.buffered.Add(int64(len(body.bytes)))
	}
}

// memoryAllowance returns how much of a buffer may be in memory just now.
func (q *Queue) memoryAllowance() int64 {
	most := q.env.Limits.Load().MaxSubscriberBytes
	left := max(bufferBudget, 4*most) - 2*q.env.memory.buffered.Load() + int64(q.cache.weight)
	return min(most, max(minAllowance, left/2))
}

// bufferAdmits reports whether the buffer takes a message. If it does not, the message is counted as dropped.
func (q *Queue) bufferAdmits(s *Scratch, size int, qos uint8) bool {
	if q.deleted {
		return false
	}
	q.measureLag(s.Now)
	wanted, admitted := q.size+int64(size), false
	switch {
	case q.buffer.closing:
	case q.size == 0 || wanted <= q.memoryAllowance():
		admitted = true
	case len(q.consumers) > 0 && q.consumers[0].window.wantsAck(q.consumers[0].qos(qos)):
		admitted = q.admitsPastAllowance(wanted)
	case wanted <= q.env.Limits.Load().MaxSubscriberBytes && q.keepsUp(s.Now) && !q.env.DiskLow.Load():
		admitted = true
	default:
		defer q.noteLoss(s.Now) // its report includes this message
	}
	if !admitted {
		q.count(Dropped)
		q.counts.Overflowed++
		return false
	}
	if len(s.congested) < maxCongested && q.isCongested(size) && !slices.Contains(s.congested, q) {
		s.congested = append(s.congested, q)
	}
	return true
}

// admitsPastAllowance is for a message that the subscriber is to acknowledge. If it cannot wait on disk either, the connection ends.
func (q *Queue) admitsPastAllowance(wanted int64) bool {
	limits, w := q.env.Limits.Load(), q.consumers[0].window
	if wanted > limits.MaxSubscriberBytes+limits.MaxSpillBytes || q.env.DiskLow.Load() {
		q.buffer.closing = true
		w.recipient.Client.Evict(ErrFarBehind)
		return false
	}
	if wanted > limits.MaxSubscriberBytes && !q.buffer.lagReported {
		q.buffer.lagReported = true
		w.sink.Lagging()
		q.env.log.Info().Stringer("queue", q).Msg("a subscriber is more than limits.max_subscriber_bytes behind, so its messages wait on disk")
	}
	return true
}

// measureLag is called before each message is added.
func (q *Queue) measureLag(now int64) {
	if q.buffer == nil {
		q.buffer = new(buffer)
	}
	state, b := q.buffer, q.bandFor(message.DefaultPriority)
	next := b.head
	if len(q.consumers) > 0 {
		next = max(next, q.consumers[0].cursor[b.priority])
	}
	if next > state.lagPosition || next >= b.tail {
		state.lagPosition, state.lagSince = b.tail, now
	}
	state.lagReported = state.lagReported && q.size > 0
}

func (q *Queue) keepsUp(now int64) bool {
	return now-q.buffer.lagSince < keepUpTime.Milliseconds() && now-q.buffer.lostAt > lossMemory.Milliseconds()
}

// noteLoss tells the operator and the sink of the first drop since the subscriber last caught up.
func (q *Queue) noteLoss(now int64) {
	q.buffer.lostAt = now
	if q.activity.dropping {
		return
	}
	q.activity.dropping = true
	q.config.Owner.Alert(Losing, new(q.status()))
	if now-q.activity.lastUsed > time.Minute.Milliseconds() || q.activity.reported.Dropped == 0 {
		q.activity.lastUsed = now
		q.logLosses()
	}
	for _, c := range q.consumers {
		c.window.sink.Lagging()
	}
}

// appendToBuffer adds a message to the backlog in memory. body is the message's own, or nil to have that copied.
func (q *Queue) appendToBuffer(m *message.Message, t *Target, body *heldBody) {
	b := q.bandFor(message.DefaultPriority)
	ch := b.openChunk()
	if ch == nil || ch.isFull() {
		ch = newBufferChunk(b.tail, ch)
		b.push(ch)
	}
	before, flags := ch.weight, t.flags(m)
	if body == nil {
		ch.BeginEntry(&flags, record.BodyRef{})
		ch.Data = m.Append(ch.Data)
		ch.endEntry(m.Size(), nil)
	} else {
		ch.BeginEntry(&flags, record.BodyRef{ID: heldBodyID, Size: len(body.bytes)})
		ch.Data = m.AppendWithoutBody(ch.Data)
		ch.endEntry(m.Size(), body.bytes)
		ch.held = append(ch.held, body)
		q.env.memory.hold(body)
	}
	b.tail++
	b.emptyFrom = b.tail
	q.addCached(ch.weight - before)
	q.depth++
	q.size += int64(m.Size())
	q.counts.Enqueued++
	if q.direct.Load() != nil {
		q.direct.Store(nil)
	}
}

// newBufferChunk returns an empty chunk with room for as much as full, the previous chunk, holds. full is nil if that chunk
// is no longer open. A buffer that has filled one chunk usually fills the next, so this saves growing it step by step.
func newBufferChunk(first uint64, full *chunk) *chunk {
	ch := &chunk{Chunk: record.Chunk{First: first}}
	if full != nil {
		ch.Data = slices.Grow(ch.Data, len(full.Data))
		ch.Slots = slices.Grow(ch.Slots, len(full.Slots))
	}
	return ch
}

// openChunk returns the chunk at the tail of a buffer's band, unless that is on disk or on its way there.
func (b *band) openChunk() *chunk {
	if len(b.chunks) == 0 {
		return nil
	}
	ch := b.chunks[len(b.chunks)-1]
	if ch.End() != b.tail || ch.stored || ch.writes > 0 {
		return nil
	}
	return ch
}

// ReplayRoom returns how many more bytes of retained values the queue should be given before its subscriber takes some.
// It may be negative. pageLimit is the most that one page of them may have.
func (q *Queue) ReplayRoom() (room, pageLimit int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	most := q.env.Limits.Load().MaxSubscriberBytes
	if q.config.Durable {
		return most/2 - q.size, math.MaxInt64
	}
	most = q.memoryAllowance()
	return most/2 - q.size, max(most/2, 1)
}

// CloseGate makes live messages go through the commit log until the matching OpenGate, so that they stay behind what is there now.
func (q *Queue) CloseGate() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.gates++
	q.direct.Store(nil)
}

// OpenGate undoes a CloseGate.
func (q *Queue) OpenGate(s *Scratch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.gates--
	q.dispatch(s)
}

// AppendRetained adds a page of retained values to a target that is a buffer. No limit drops them,
// since the subscriber sets the pace of the pages. Their bodies must never change.
func (t *Target) AppendRetained(s *Scratch, values iter.Seq[*message.Message]) {
	q := t.Queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.measureLag(s.Now)
	if q.deleted || q.buffer.closing {
		return
	}
	for m := range values {
		var body *heldBody
		if len(m.Body) >= minHeldBody {
			body = &heldBody{bytes: m.Body}
		}
		q.appendToBuffer(m, t, body)
		q.spillIfCrowded(s)
	}
	q.dispatch(s)
}

// isCongested reports whether a publisher that is about to add some bytes should wait for the buffer's subscriber.
func (q *Queue) isCongested(adding int) bool {
	return !q.deleted && !q.activity.dropping && !q.buffer.lagReported && q.size+int64(adding) > q.memoryAllowance()/4
}

// A Throttle is how long one publisher has lately waited for subscribers. The zero Throttle has not.
type Throttle struct {
	spent time.Duration
	last  time.Time
}

// Throttle pauses a publisher briefly for the subscribers that its batch has been outrunning, so that
// a burst loses nothing. Its budget keeps a slow subscriber from setting the pace for the others.
func (s *Scratch) Throttle(t *Throttle) {
	if len(s.congested) == 0 {
		return
	}
	start := time.Now()
	t.spent = max(0, t.spent-start.Sub(t.last)/throttleRefill)
	awaitRelief(s.congested, start.Add(throttleBudget-t.spent))
	t.last = time.Now()
	t.spent += t.last.Sub(start)
}

// awaitRelief waits until none of the buffers is congested, or none has made progress for throttleTime.
func awaitRelief(buffers []*Queue, deadline time.Time) {
	progress, timer := make(chan struct{}, 1), time.NewTimer(throttleTime)
	defer func() {
		timer.Stop()
		for _, q := range buffers {
			q.StopNotifying(progress)
		}
	}()
	for time.Now().Before(deadline) {
		congested := false
		for _, q := range buffers {
			congested = q.notifyIfCongested(progress) || congested
		}
		if !congested {
			return
		}
		timer.Reset(min(throttleTime, time.Until(deadline)))
		select {
		case <-progress:
		case <-timer.C:
			return
		}
	}
}

// notifyIfCongested is Notify for a buffer that is congested, and reports whether it is. The caller does not hold q.mu.
func (q *Queue) notifyIfCongested(ch chan<- struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	congested := q.isCongested(0)
	if congested {
		q.watch(ch)
	}
	return congested
}
