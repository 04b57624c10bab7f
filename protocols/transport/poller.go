package transport

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// This file is the event loop that serves parked connections. park.go has a connection's side of it.

// watchdogInterval is how often a loop at work is checked. A handler that blocks holds others up for twice that at most.
const watchdogInterval = 2 * time.Millisecond

// A Flusher is a connection's output, or something that stands for it. Its Flush does not block.
type Flusher = interface{ Flush() }

// A Poller watches the connections that are parked, and serves each when its input arrives.
type Poller struct {
	loops []*loop
	next  atomic.Uint32
}

// NewPoller starts a Poller. On a system other than Linux, that parks nothing.
func NewPoller() (*Poller, error) {
	p := new(Poller)
	for canPark && len(p.loops) < max(runtime.GOMAXPROCS(0)/2, 1) {
		e, err := newEpoll()
		if err != nil {
			p.Close()
			return nil, fmt.Errorf("cannot create an epoll instance: %w; raise the limit on open files", err)
		}
		l := &loop{epoll: e, watched: map[int32]*Conn{}, ended: make(chan struct{})}
		p.loops = append(p.loops, l)
		go l.run()
	}
	return p, nil
}

// Close stops the Poller, whose connections must all be closed.
func (p *Poller) Close() {
	for _, l := range p.loops {
		l.epoll.stop()
		<-l.ended
	}
}

// SetPoller lets Run park the connection while it is quiet. It must be called before Run.
func (c *Conn) SetPoller(p *Poller) {
	if c.raw.tcp != nil && len(p.loops) > 0 {
		c.parking.loop = p.loops[p.next.Add(1)%uint32(len(p.loops))]
	}
}

// An event says that something has happened at a socket.
type event struct {
	fd int32
	// isOnlyInput is false if the socket has ended or failed, or has urgent data.
	isOnlyInput bool
}

// A loop works in rounds. It waits for events, gives each connection that has one a turn, and then flushes what they have written.
//
// The turns run in the loop's own goroutine, which saves waking another for each message. But a handler may block.
// The goroutine then stays with that connection, and a new one takes the loop over.
type loop struct {
	epoll  *epoll
	events []event // belongs to the goroutine that runs the loop
	ended  chan struct{}

	mu        sync.Mutex // comes after every other lock
	watched   map[int32]*Conn
	ready     []*Conn // have yet to get their turn in this round
	unflushed []Flusher
	turns     uint64 // counts the turns that have begun
	turn      uint64 // is the one that the loop's goroutine is in, or 0

	watchdog      *time.Timer
	watchdogDue   bool // says that the watchdog is due to run
	hasProgressed bool // says that a round has begun since the watchdog last ran
}

func (l *loop) run() {
	for {
		c, turn := l.beginTurn()
		if c != nil {
			c.resume(turn)
			if !l.endTurn(turn) {
				return
			}
			continue
		}
		l.flush()
		var err error
		l.events, err = l.epoll.wait(l.events[:0])
		if err != nil {
			close(l.ended)
			return
		}
		l.beginRound()
	}
}

func (l *loop) beginRound() {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The events are taken from last to first, so that beginTurn can take the oldest off the end.
	for _, e := range slices.Backward(l.events) {
		c := l.watched[e.fd]
		if c != nil && c.parking.notify(e) {
			l.ready = append(l.ready, c)
		}
	}
	l.hasProgressed = true
	switch {
	case l.watchdogDue:
	case l.watchdog == nil:
		l.watchdog = time.AfterFunc(watchdogInterval, l.check)
	default:
		l.watchdog.Reset(watchdogInterval)
	}
	l.watchdogDue = true
}

// beginTurn returns nil at the end of the round.
func (l *loop) beginTurn() (c *Conn, turn uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := len(l.ready) - 1
	if last < 0 {
		return nil, 0
	}
	c, l.ready[last], l.ready = l.ready[last], nil, l.ready[:last]
	l.turns++
	l.turn = l.turns
	return c, l.turn
}

// endTurn reports whether the goroutine of a turn was still the loop's. If so, its caller must see that the loop goes on.
func (l *loop) endTurn(turn uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turn != turn {
		return false
	}
	l.turn = 0
	return true
}

// flushLater adds f to what the round flushes at its end, unless the turn is no longer the loop's.
func (l *loop) flushLater(turn uint64, f Flusher) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.turn != turn {
		return false
	}
	l.unflushed = append(l.unflushed, f)
	return true
}

// flush runs between turns, when nothing else touches l.unflushed.
func (l *loop) flush() {
	for _, f := range l.unflushed {
		f.Flush()
	}
	clear(l.unflushed)
	l.unflushed = l.unflushed[:0]
}

// check is the watchdog. If one round has lasted since it last ran, it gives each connection of that round a goroutine of its own.
func (l *loop) check() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hasProgressed && l.turn != 0 {
		for _, c := range l.ready {
			go c.resume(0)
		}
		clear(l.ready)
		l.ready, l.turn = l.ready[:0], 0
		go l.run()
	}
	l.watchdogDue = l.hasProgressed || len(l.ready) > 0
	l.hasProgressed = false
	if l.watchdogDue {
		l.watchdog.Reset(watchdogInterval)
	}
}

// watch has the loop notify a connection of what arrives at its socket.
func (l *loop) watch(c *Conn, fd int32) error {
	l.mu.Lock()
	l.watched[fd] = c
	l.mu.Unlock()
	err := l.epoll.add(fd)
	if err != nil {
		l.unwatch(c, fd)
	}
	return err
}

// unwatch undoes watch. It does nothing if the socket has been closed, and its descriptor is watched for another connection by now.
func (l *loop) unwatch(c *Conn, fd int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watched[fd] == c {
		l.epoll.remove(fd)
		delete(l.watched, fd)
	}
}
