package core

import (
	"errors"
	"slices"
)

// gatewaysReasons end a connection without saying anything about the message that its client was working on.
var gatewaysReasons = []error{ErrStopped, ErrKicked, ErrBadLogin, ErrTooSlow, ErrFarBehind, ErrFull}

// Lost is called ahead of Close for a connection that has ended without a goodbye. It counts that against the oldest
// delivery that is not acknowledged, since the others were only prefetched, and dead-letters one that has killed too many consumers.
// If abandon is not nil, it is first given that delivery's tag; what it does is in the same commit.
func (c *Client) Lost(reason error, abandon func(tag uint64)) {
	if c.closed || c.broker.HasLostStore() || slices.ContainsFunc(gatewaysReasons, func(err error) bool { return errors.Is(reason, err) }) {
		return
	}
	c.halt()
	r, suspect := c.oldestDelivery()
	if r == nil || !suspect.queue().countLoss(suspect.place) {
		return
	}
	doomed := r.claim(nil, suspect.tag, false, false)
	if abandon != nil && len(doomed) > 0 {
		abandon(suspect.tag)
	}
	c.deadLetter(doomed)
}

// oldestDelivery returns a nil Receiver if the client has acknowledged everything.
func (c *Client) oldestDelivery() (holder *Receiver, oldest held) {
	for _, r := range c.receivers.Items() {
		r.mu.Lock()
		at := slices.IndexFunc(r.held, func(h held) bool { return h.chunk != nil })
		if at >= 0 && (holder == nil || int32(r.held[at].order-oldest.order) < 0) {
			holder, oldest = r, r.held[at]
		}
		r.mu.Unlock()
	}
	return holder, oldest
}

// countLoss notes that a consumer has died on a message, and reports whether that was one too many.
func (q *queue) countLoss(p place) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.gone || !q.durable() || q.name.IsTemporary() { // such a backlog ends with the connection anyway
		return false
	}
	countUp(&p.slot().Losses)
	q.markDirty(p.chunk)
	return q.lostTooOften(p)
}

// lostTooOften is never true in a dead-letter queue. The caller holds q.mu.
func (q *queue) lostTooOften(p place) bool {
	most := q.broker.limits().MaxLostDeliveries
	return most > 0 && int(p.slot().Losses) >= most && q.hasDeadLetterQueue()
}
