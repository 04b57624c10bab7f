package transport

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
)

const (
	// unbudgetedInput is how much of an unfinished frame a connection may hold without a reservation.
	unbudgetedInput = maxReadSize
	// While other connections wait for the budget, a frame that has a reservation
	// may make no progress for maxFramePause, and may take maxFrameTime to arrive.
	maxFramePause = 2 * time.Second
	maxFrameTime  = 30 * time.Second
)

var (
	errStalledFrame = limit.IncompleteBytes.Errorf(
		"a large frame stopped arriving while other clients waited for memory; send each frame without a pause, or raise limits.max_incomplete_bytes")
	errBlockedFrame = limit.IncompleteBytes.Errorf(
		"a large message waited for a full queue or a publish rate while other clients waited for memory; send it later, or raise limits.max_incomplete_bytes")
)

// A Budget bounds the memory of all the large frames that are still arriving. A connection that finds it used up stops
// reading until another releases its reservation. The oldest reservation may always grow, so that there is no deadlock.
type Budget struct {
	// Limit is in bytes, and may be changed at any time. Connections that are waiting see a change within maxFramePause.
	Limit atomic.Int64

	mu           sync.Mutex // comes before Conn.mu
	used         int64
	reservations []reservation // has the oldest first
	released     chan struct{} // is made by whoever waits, and closed by the next release
	nextTimeout  int64         // is the earliest time at which a reservation can time out, or 0 if that is not known
}

// A reservation is one connection's share of a Budget. Its size is in the connection's input.reserved.
type reservation struct {
	conn         *Conn
	frameSince   int64 // is when the present frame began to arrive
	blockedSince int64 // is when that frame was complete and began to wait, or 0
}

// SetBudget makes the connection's large frames count toward b. It must be called before Serve.
func (c *Conn) SetBudget(b *Budget) { c.budget = b }

// reserve waits until the budget has room for the connection's next read. A nil Budget always has.
func (b *Budget) reserve(c *Conn) error {
	unread := len(c.in.unread())
	if b == nil || unread <= unbudgetedInput {
		b.release(c)
		return nil
	}
	// A buffer doubles when it is nearly full.
	need := cap(c.in.buf.b)
	if need < unread+maxReadSize {
		need = 2 * max(unread, maxReadSize)
	}
	for need > c.in.reserved {
		released, timeout := b.tryReserve(c, need)
		if released == nil {
			break
		}
		if err := c.awaitRelease(released, timeout); err != nil {
			return err
		}
	}
	return nil
}

// tryReserve grows the connection's reservation to need bytes, and returns a nil channel. If there is no room, it returns
// a channel that the next release closes, and the time after which to try again because a reservation may have timed out.
func (b *Budget) tryReserve(c *Conn, need int) (released <-chan struct{}, timeout time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	more, now := int64(need-c.in.reserved), clock()
	isOldest := len(b.reservations) == 0 || b.reservations[0].conn == c
	if isOldest || b.used+more <= b.Limit.Load() {
		if c.in.reserved == 0 {
			b.reservations = append(b.reservations, reservation{conn: c, frameSince: now})
		}
		b.used += more
		c.in.reserved = need
		return nil, 0
	}
	if b.released == nil {
		b.released = make(chan struct{})
	}
	return b.released, b.enforceTimeouts(now)
}

// enforceTimeouts interrupts the oldest connection whose reservation has timed out. It interrupts only one, since that
// may free enough. It returns the time until it must be called again, if nothing is released sooner. The caller holds b.mu.
func (b *Budget) enforceTimeouts(now int64) time.Duration {
	if b.nextTimeout != 0 && now < b.nextTimeout {
		return time.Duration(b.nextTimeout - now)
	}
	soonest := maxFramePause
	for _, r := range b.reservations {
		left, reason := r.timeLeft(now)
		if left <= 0 {
			r.conn.Interrupt(reason)
			b.nextTimeout = 0
			return maxFramePause
		}
		soonest = min(soonest, left)
	}
	b.nextTimeout = now + int64(soonest)
	return soonest
}

// timeLeft returns how long the reservation may be kept if its connection makes no progress, and the error that ends it then.
func (r reservation) timeLeft(now int64) (left time.Duration, reason error) {
	if r.blockedSince != 0 {
		return maxFramePause - time.Duration(now-r.blockedSince), errBlockedFrame
	}
	waitingSince := r.conn.waitingSince.Load()
	if waitingSince == 0 {
		return maxFramePause, errStalledFrame // The reader is not waiting for the peer, so the peer is not to blame.
	}
	return min(maxFramePause-time.Duration(now-waitingSince), maxFrameTime-time.Duration(now-r.frameSince)), errStalledFrame
}

// awaitRelease waits until released is closed or the timeout has passed. It fails if the connection is interrupted.
func (c *Conn) awaitRelease(released <-chan struct{}, timeout time.Duration) error {
	c.mu.Lock()
	progress := c.nextProgress()
	c.mu.Unlock()
	if err := c.Interrupted(); err != nil {
		return err
	}
	select {
	case <-released:
	case <-progress:
	case <-time.After(timeout):
	}
	return nil
}

// updateTimers follows each batch of input. It restarts the timers of the connection's
// reservation if a frame was completed, and starts the one for a blocked frame if the next has to wait.
func (b *Budget) updateTimers(c *Conn, completed, blocked bool) {
	if c.in.reserved == 0 || !completed && !blocked {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.reservations, func(r reservation) bool { return r.conn == c })
	r := &b.reservations[i]
	if completed {
		r.frameSince, r.blockedSince = clock(), 0
	}
	if blocked && r.blockedSince == 0 {
		r.blockedSince = clock()
	}
}

// release ends the connection's reservation, if it has one, and wakes the connections that wait.
func (b *Budget) release(c *Conn) {
	if c.in.reserved == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= int64(c.in.reserved)
	c.in.reserved = 0
	b.reservations = slices.DeleteFunc(b.reservations, func(r reservation) bool { return r.conn == c })
	if b.released != nil {
		close(b.released)
		b.released = nil
	}
}
