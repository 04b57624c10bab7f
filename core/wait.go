package core

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/queue"
)

// This file is producer flow control: a publish may have to wait for room in a full queue, or for its user's publish rate.
// The client's goroutine never blocks here. It is given limit.ErrWait, and its Connection is woken when another try makes sense.

const (
	// hangupTimeout is how long a publish may wait for room once its client has gone, if others are waiting for that client's end.
	hangupTimeout = time.Second
	// The more clients wait for their publish rate, the less often each tries again, so that together they take little of the processors.
	minRateWait     = 5 * time.Millisecond
	rateWaitSpacing = 100 * time.Microsecond
	maxRateWait     = time.Second
)

// flowControl is the state of a client's waiting.
type flowControl struct {
	turn queue.Turn
	wait *roomWait // is set while a publish waits for room
	// timedOut has full queues refuse the client at once, for the rest of a batch in which a wait has timed out.
	timedOut bool
	hungUp   bool

	rateCountedAt int64       // is when a wait for the publish rate was last counted
	awaitsRate    atomic.Bool // says that a timer will wake the client for its rate
}

// A roomWait is one publish's or transaction's wait for room.
type roomWait struct {
	queue.Waiter
	deadline int64
	timer    *time.Timer
}

// turn returns how the client stands toward the others that wait for room.
func (c *Client) turn() *queue.Turn {
	f := &c.flow
	f.turn = queue.Turn{Overdue: f.timedOut}
	if f.wait != nil {
		f.turn = queue.Turn{Waiter: &f.wait.Waiter, Overdue: c.Now() >= f.wait.deadline}
	}
	return &f.turn
}

// waitIfFull turns the refusal of a queue that blocks its producers into limit.ErrWait, until the client has waited long enough.
func (c *Client) waitIfFull(err error) error {
	f := &c.flow
	if err == nil {
		c.stopWaiting()
		return nil
	}
	full, isFull := errors.AsType[*queue.FullError](err)
	if !isFull || !full.Blocks() || full.NeverFits() || f.timedOut {
		c.stopWaiting()
		return err
	}
	if f.wait == nil {
		timeout := c.broker.limits().FullQueueTimeout
		f.wait = &roomWait{
			Waiter:   queue.Waiter{Ticket: c.broker.ids.Next(), Wake: c.conn.Wake},
			deadline: c.Now() + timeout.Milliseconds(), timer: time.AfterFunc(timeout, c.conn.Wake),
		}
	}
	if c.Now() >= f.wait.deadline {
		c.stopWaiting()
		f.timedOut = true // the publishes behind this one have waited as long
		return err
	}
	f.wait.Join(full)
	return limit.ErrWait
}

// keepsWaiting reports whether the client waits for room, and another try would be in vain.
func (c *Client) keepsWaiting() bool {
	wait := c.flow.wait
	return wait != nil && c.Now() < wait.deadline && !wait.IsDue()
}

func (c *Client) stopWaiting() {
	if c.flow.wait != nil {
		c.flow.wait.end()
		c.flow.wait = nil
	}
}

func (w *roomWait) end() {
	w.timer.Stop()
	w.Leave()
}

// A Wait is a wait for room that has been set aside, so that the client's other publishes can go on meanwhile.
// A connection that carries several producers needs that. It belongs to the client's goroutine.
type Wait struct {
	room     *roomWait
	timedOut bool
}

// WaitsForRoom follows a limit.ErrWait. It reports false if the client waits for its publish rate instead, which holds for all that it publishes.
func (c *Client) WaitsForRoom() bool { return c.flow.wait != nil }

// SetAside takes the wait away from a client that WaitsForRoom.
func (c *Client) SetAside() *Wait {
	w := &Wait{room: c.flow.wait}
	c.flow.wait = nil
	return w
}

// Retry runs a Publish or a Commit in place of the one whose wait was set aside. The Wait
// serves for the calls that have queued up behind that one too. The caller ends it after the last.
func (c *Client) Retry(w *Wait, call func() error) error {
	f := &c.flow
	own := Wait{f.wait, f.timedOut}
	f.wait, f.timedOut = w.room, w.timedOut
	err := call()
	*w = Wait{f.wait, f.timedOut}
	f.wait, f.timedOut = own.room, own.timedOut
	return err
}

// End gives up the Wait's place in its line.
func (w *Wait) End() {
	if w.room != nil {
		w.room.end()
		w.room = nil
	}
}

// Hangup follows a limit.ErrWait, and says that the peer has gone without a goodbye. If it has left a will or
// subscriptions, which others are waiting for, its publishes go on only while the queue keeps making room.
func (c *Client) Hangup() {
	c.flow.hungUp = true
	wait, deadline := c.flow.wait, c.Now()+hangupTimeout.Milliseconds()
	if wait == nil || wait.deadline <= deadline || !c.isWaitedFor() {
		return
	}
	wait.deadline = deadline
	wait.timer.Reset(hangupTimeout)
}

func (c *Client) isWaitedFor() bool {
	c.broker.mu.RLock()
	defer c.broker.mu.RUnlock()
	s := c.session
	return c.subscriptions.Len() > 0 || c.durableID != "" || s != nil && (s.will != nil || s.subscriptions.len() > 0)
}

// keepRate returns limit.ErrWait while the client's user is over its publish rate.
func (c *Client) keepRate() error {
	b, f, acl := c.broker, &c.flow, c.acl.Load()
	// A message that waits for room has been counted against the rate already.
	if acl == nil || acl.MayPublishNow == nil || f.wait != nil || acl.MayPublishNow() {
		return nil
	}
	if c.Now()-f.rateCountedAt >= time.Second.Milliseconds() {
		f.rateCountedAt = c.Now()
		b.Refusals[limit.PublishRate].Add(1)
	}
	if f.awaitsRate.CompareAndSwap(false, true) {
		wait := time.Duration(b.rateWaiters.Add(1)) * rateWaitSpacing
		time.AfterFunc(min(max(wait, minRateWait), maxRateWait), func() {
			b.rateWaiters.Add(-1)
			f.awaitsRate.Store(false)
			c.conn.Wake()
		})
	}
	return limit.ErrWait
}
