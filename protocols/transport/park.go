package transport

import (
	"errors"
	"os"
	"sync/atomic"
	"time"
)

// This file is how a connection does without a goroutine, whose stack would be half of what it costs while it is idle.
// A quiet connection is parked whenever it has run out of input. A busy one keeps a goroutine, and so gets a core of its own.

const (
	// A connection is busy once it has been read busyReads times, with no pause as long as quietTime.
	busyReads = 8
	quietTime = 10 * time.Millisecond
	// silenceCheckInterval is how often a busy connection's wait is cut short, to see whether it has fallen silent.
	silenceCheckInterval = time.Second
)

// errParked unwinds the reader of a connection that has been parked. That goroutine must not touch the connection again.
var errParked = errors.New("the connection is parked")

// These are the values of parking.state.
const (
	running  = iota
	notified // is running, and something has happened that its reader may not have seen
	parked
)

// parking is what a connection needs to be parked and resumed.
type parking struct {
	loop    *loop // is nil if the connection is never parked
	handler Handler
	done    func(error)

	state atomic.Int32
	// mayHaveEnded says that a short read no longer shows that there is nothing more to read.
	mayHaveEnded atomic.Bool

	// These belong to the reader.
	turn        uint64 // is its turn in the loop, or 0 if it has a goroutine of its own
	watchedFD   int32
	isWatched   bool
	hasDeadline bool
	recentReads uint8 // counts up to busyReads, since the last pause
}

// Run is like Serve, but passes the result to done. It may return sooner, and go on in other goroutines.
func (c *Conn) Run(h Handler, done func(error)) {
	c.parking.handler, c.parking.done = h, done
	c.endRun(c.readLoop(h, c.in.unread()))
}

// resume goes on with Run, in a turn of the loop's or with 0 in a goroutine of its own.
func (c *Conn) resume(turn uint64) {
	c.parking.turn = turn
	c.parking.state.Store(running)
	c.in.isDrained = false
	input, err := c.read()
	if err == nil {
		err = c.readLoop(c.parking.handler, input)
	}
	c.endRun(err)
}

// endRun takes the result of readLoop.
func (c *Conn) endRun(err error) {
	if errors.Is(err, errParked) {
		return
	}
	c.leaveLoop()
	c.budget.release(c)
	c.parking.done(err)
}

// FlushLater is for a Handler that has written to other connections. It reports whether f will be flushed once
// the connections whose input came at the same time have been handled too, so that all their messages share a write.
func (c *Conn) FlushLater(f Flusher) bool {
	p := &c.parking
	return p.turn != 0 && p.loop.flushLater(p.turn, f)
}

// notify records an event. It reports whether the connection was parked, in which case the caller must resume it.
func (p *parking) notify(e event) bool {
	if !e.isOnlyInput {
		p.mayHaveEnded.Store(true)
	}
	return p.wake()
}

func (p *parking) wake() (wasParked bool) { return p.state.Swap(notified) == parked }

// canPark reports whether the connection is served by Run, and has a Poller.
func (p *parking) canPark() bool { return p.loop != nil && p.handler != nil }

// countRead records a read that has ended, and how long it had to wait.
func (p *parking) countRead(waited time.Duration) {
	if waited > quietTime {
		p.recentReads = 0
	} else if p.recentReads < busyReads {
		p.recentReads++
	}
}

// readOrPark is a read of a quiet connection. If there is nothing to read, it parks the connection and returns errParked.
func (c *Conn) readOrPark() error {
	p := &c.parking
	isDrained := c.in.isDrained && (c.raw.foundEmpty || !p.mayHaveEnded.Load())
	if !isDrained {
		_, err := c.raw.read()
		return err
	}
	if c.raw.tcp.mayDetach() {
		c.unwatch()
		c.raw.waiter = nil
		c.raw.tcp.detach()
	}
	if !p.isWatched && !c.watch() {
		return nil
	}
	c.in.shrink()
	if p.state.CompareAndSwap(running, parked) {
		return errParked
	}
	p.state.Store(running)
	c.in.isDrained = false
	return nil
}

// watch adds the connection to its loop. If the kernel refuses that, the connection keeps its goroutine from then on.
func (c *Conn) watch() bool {
	p := &c.parking
	c.raw.tcp.withDescriptor(func(fd int32) {
		p.watchedFD = fd
		p.isWatched = p.loop.watch(c, fd) == nil
	})
	if !p.isWatched {
		c.leaveLoop()
		p.loop = nil
	}
	return p.isWatched
}

// leaveLoop is called before a long wait. The connection keeps its present goroutine, and the loop stops watching its socket.
func (c *Conn) leaveLoop() {
	p := &c.parking
	if p.turn != 0 && p.loop.endTurn(p.turn) {
		go p.loop.run()
	}
	p.turn = 0
	c.unwatch()
}

func (c *Conn) unwatch() {
	p := &c.parking
	if p.isWatched {
		p.isWatched = false
		p.loop.unwatch(c, p.watchedFD)
	}
}

// readWhileBusy is a read of a busy connection, which may end with nothing after silenceCheckInterval.
func (c *Conn) readWhileBusy() error {
	p := &c.parking
	if !p.hasDeadline {
		c.leaveLoop()
		p.hasDeadline = true
		_ = c.socket.SetReadDeadline(time.Now().Add(silenceCheckInterval))
		return nil // That may have undone the deadline of an Interrupt, which the caller checks for.
	}
	err := c.raw.awaitAndRead()
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	c.clearDeadline()
	p.countRead(time.Duration(clock() - c.waitingSince.Load()))
	return nil
}

// clearDeadline undoes the deadline of readWhileBusy. The caller checks for an Interrupt afterwards.
func (c *Conn) clearDeadline() {
	if c.parking.hasDeadline {
		c.parking.hasDeadline = false
		c.socket.allowReads()
	}
}
