package queue

import "github.com/trestle-mq/trestle/core/record"

// resend is what a session's queue must know when its client comes back, or when that client's ACL changes.
//
// That a message was sent reaches the store a moment later, with the next commit. So after
// a crash the queue has to doubt what it knows, and in one case it writes before it sends.
type resend struct {
	// doubtedTo is the end of the part of the backlog that may have been sent just before a crash.
	doubtedTo uint64
	// checkedTo is the end of the part of the backlog that came under another ACL than the client has now.
	checkedTo uint64
	// recording counts the commits under way that count deliveries ahead.
	recording int
}

func (q *Queue) ensureResend() *resend {
	if q.resend == nil {
		q.resend = new(resend)
	}
	return q.resend
}

// Tail returns the position that the next message of a queue without priorities will have.
func (q *Queue) Tail() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.bands) == 0 {
		return 1
	}
	return q.bands[0].tail
}

// DoubtDeliveries has every message before a position count as a redelivery, since it may have been sent just before a crash.
func (q *Queue) DoubtDeliveries(to uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ensureResend().doubtedTo = to
}

// CheckBacklogAgainstACL has the messages that the queue holds now checked against the ACL
// of whoever they are delivered to, since they may be from a subscription that has ended.
func (q *Queue) CheckBacklogAgainstACL() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.depth > 0 {
		q.ensureResend().checkedTo = q.bands[0].tail
	}
}

// timesSent returns how often a message has been delivered.
func timesSent(slot *record.Slot) int {
	if slot.Unsent {
		return int(slot.Deliveries) - 1
	}
	return int(slot.Deliveries)
}

// countDelivery notes that a message has been sent, and waits for its acknowledgement.
func (q *Queue) countDelivery(r ref) {
	slot := r.slot()
	if slot.Unsent {
		slot.Unsent = false
		return
	}
	increment(&slot.Deliveries)
	q.markDirty(r.chunk)
}

// needsRecordAhead reports whether the store must know of a delivery before it is made. That is so for QoS 2 with an
// expiry: a message that was sent must finish its handshake, one that was not must expire, and a start has to tell which.
func (q *Queue) needsRecordAhead(r ref, e *record.Entry) bool {
	if !q.config.Resumable || e.QoS != 2 || e.Message.Expires == 0 {
		return false
	}
	return r.slot().Deliveries == 0 || r.slot().Unsent && q.resend.recording > 0
}

// recordAhead counts the deliveries of such a message, and of those behind it that fit the window.
// It wakes the consumer once that is stored.
func (q *Queue) recordAhead(c *Consumer, r ref) {
	state := q.ensureResend()
	var e record.Entry
	for free := c.window.free(); free > 0 && r.index < len(r.chunk.Slots) && r.isReadable(); r.index++ {
		slot := r.slot()
		if slot.State != record.Available {
			continue
		}
		free--
		r.chunk.read(r.index, &e)
		if slot.Deliveries == 0 && q.needsRecordAhead(r, &e) {
			slot.Deliveries, slot.Unsent = 1, true
		}
	}
	q.markDirty(r.chunk)
	state.recording++
	q.env.host.Submit(Task{Committed: func(s *Scratch) {
		q.mu.Lock()
		state.recording--
		q.mu.Unlock()
		c.Wake(s)
	}})
}
