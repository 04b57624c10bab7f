package core

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
)

const (
	// hangupPatience is how long a publish may wait for room once its client has gone, if others are waiting for that client's end.
	hangupPatience = time.Second
	// The more clients wait for their publish rate, the less often each tries again, so that together they take little of the processors.
	shortestRateWait = 5 * time.Millisecond
	rateWaitSpacing  = 100 * time.Microsecond
	longestRateWait  = time.Second
)

// A line is the publishers that wait for room in one queue, the longest waiting first. It is guarded by queue.mu.
// Only the first is woken, and no publisher passes it, so that small messages cannot starve a large one.
type line struct{ waiters []*waiter }

// A waiter is a publisher's place in a line.
type waiter struct {
	ticket   uint64 // its rank, which it keeps if it has to change lines
	wake     func() // must not block or call the core
	deadline int64
	timer    *time.Timer // nil for the scheduler, which waits for as long as it takes
	queue    *queue      // in whose line it stands, or nil

	// These are guarded by that queue's lock.
	size  int64
	woken bool
}

func compareTickets(a, b *waiter) int { return cmp.Compare(a.ticket, b.ticket) }

// join puts the waiter into the line of the queue that has refused it, where it may stand already.
func (w *waiter) join(full *fullQueue) {
	q := full.queue
	if w.queue != q {
		w.leave()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.queue == nil {
		q.line.CompareAndSwap(nil, new(line))
		l := q.line.Load()
		at, _ := slices.BinarySearchFunc(l.waiters, w, compareTickets)
		l.waiters = slices.Insert(l.waiters, at, w)
	}
	w.queue, w.size, w.woken = q, full.size, false
	q.wakeFirstInLine() // room may have come since the refusal
}

// leave takes the waiter out of its line, and lets the next one try.
func (w *waiter) leave() {
	q := w.queue
	if q == nil {
		return
	}
	w.queue = nil
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line.Load()
	at, _ := slices.BinarySearchFunc(l.waiters, w, compareTickets)
	switch {
	case len(l.waiters) == 1:
		q.line.Store(nil)
	case at == 0:
		l.waiters[0] = nil
		l.waiters = l.waiters[1:]
	default:
		l.waiters = slices.Delete(l.waiters, at, at+1)
	}
	q.wakeFirstInLine()
}

// isDue reports whether another try can end the wait.
func (w *waiter) isDue() bool {
	q := w.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.line.Load().waiters[0] == w && q.canAnswer(w)
}

// canAnswer reports whether the queue would now take a waiter's messages, or refuse them for good. The caller holds q.mu.
func (q *queue) canAnswer(w *waiter) bool {
	return q.room() >= w.size || q.gone || w.size > q.quota.Load() || !q.blocks() && w.timer != nil
}

// wakeFirstInLine is called whenever room may have come. The caller holds q.mu.
func (q *queue) wakeFirstInLine() {
	l := q.line.Load()
	if l == nil {
		return
	}
	first := l.waiters[0]
	if !first.woken && q.canAnswer(first) {
		first.woken = true
		first.wake()
	}
}

// mustYield reports whether the room in a queue is for a publisher that has waited longer.
// A client whose time is up takes what room there is, since it would otherwise be refused by a queue that is not full.
func (c *Client) mustYield(q *queue) bool {
	if q.line.Load() == nil || !q.blocks() || c.outOfPatience || c.waiter != nil && c.Now() >= c.waiter.deadline {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line.Load()
	return l != nil && (c.waiter == nil || l.waiters[0].ticket < c.waiter.ticket)
}

// waitIfFull turns the refusal of a queue that blocks its producers into ErrWait, until the client has waited long enough.
func (c *Client) waitIfFull(err error) error {
	if err == nil {
		c.stopWaiting()
		return nil
	}
	full, isFull := errors.AsType[*fullQueue](err)
	if !isFull || !full.queue.blocks() || full.neverFits() || c.outOfPatience {
		c.stopWaiting()
		return err
	}
	if c.waiter == nil {
		timeout := c.broker.limits().FullQueueTimeout
		c.waiter = &waiter{
			ticket: c.broker.newID(), wake: c.peer.Wake,
			deadline: c.Now() + timeout.Milliseconds(), timer: time.AfterFunc(timeout, c.peer.Wake),
		}
	}
	if c.Now() >= c.waiter.deadline {
		c.stopWaiting()
		c.outOfPatience = true // the publishes behind this one have waited as long
		return err
	}
	c.waiter.join(full)
	return ErrWait
}

// keepsWaiting reports whether the client waits for room, and another try would be in vain.
func (c *Client) keepsWaiting() bool {
	return c.waiter != nil && c.Now() < c.waiter.deadline && !c.waiter.isDue()
}

func (c *Client) stopWaiting() {
	if c.waiter != nil {
		c.waiter.timer.Stop()
		c.waiter.leave()
		c.waiter = nil
	}
}

// Hangup follows an ErrWait, and says that the peer has gone without a goodbye. If it has left a will or
// subscriptions, which others are waiting for, its publishes go on only while the queue keeps making room.
func (c *Client) Hangup() {
	c.hungUp = true
	w, deadline := c.waiter, c.Now()+hangupPatience.Milliseconds()
	if w == nil || w.deadline <= deadline || !c.isWaitedFor() {
		return
	}
	w.deadline = deadline
	w.timer.Reset(hangupPatience)
}

func (c *Client) isWaitedFor() bool {
	c.broker.mu.RLock()
	defer c.broker.mu.RUnlock()
	s := c.session
	return c.sources.Len() > 0 || c.id != "" || s != nil && (s.will != nil || len(s.subscriptions) > 0)
}

// keepRate returns ErrWait while the client's user is over its publish rate.
func (c *Client) keepRate() error {
	b, access := c.broker, c.access.Load()
	// A message that waits for room has had its place.
	if access == nil || access.MayPublishNow == nil || c.waiter != nil || access.MayPublishNow() {
		return nil
	}
	if c.Now()-c.throttledAt >= time.Second.Milliseconds() {
		c.throttledAt = c.Now()
		b.Refusals[limit.PublishRate].Add(1)
	}
	if c.throttled.CompareAndSwap(false, true) {
		wait := time.Duration(b.throttled.Add(1)) * rateWaitSpacing
		time.AfterFunc(min(max(wait, shortestRateWait), longestRateWait), func() {
			b.throttled.Add(-1)
			c.throttled.Store(false)
			c.peer.Wake()
		})
	}
	return ErrWait
}
