// Package transport carries bytes between sockets and protocol adapters, over TCP or WebSocket.
//
// It reads into shared buffers and writes in batches, so an idle connection holds
// no buffer and no writer goroutine, and no caller ever blocks on a slow peer.
package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A closing connection gets this long to take its last bytes, and as long again to hang up.
	closeTime = time.Second
	closePoll = 2 * time.Millisecond
	// stallTime is how long a lagging peer may take no byte before it counts as having stopped.
	stallTime = 10 * time.Second
)

// ErrIdle is what Serve returns when the time set by SetIdleTimeout has run out.
var ErrIdle = errors.New("the client was silent for too long")

// A stream is what a Conn reads and writes: the socket itself, or a protocol on top of it.
type stream interface {
	io.ReadWriter
	// finish tells the peer that nothing more will be written.
	finish()
}

// A Conn is one client's connection. One goroutine reads it and closes it; any may write.
type Conn struct {
	socket *socket
	stream stream
	raw    *rawSocket // set if stream is the socket, and it can be used without blocking
	in     input
	budget *Budget // nil if large frames need none
	closed func(*Conn)

	// waitingSince is when the reader began to wait for the peer, or 0 while it is at work.
	waitingSince atomic.Int64
	interrupted  atomic.Pointer[error]

	mu          sync.Mutex
	out         *buffer
	lastSize    int  // of the last batch, as a guess at the next
	replyBytes  int  // in out
	writing     bool // someone is sending, and will also send out
	blocked     bool // the socket has taken less than it was given
	slowness    int8 // how often the output's limit is halved
	broken      bool
	wantsRoom   bool
	woken       bool // a frame that waits is to be handled again
	onRoom      func()
	progress    chan struct{} // made by whoever waits for the writer
	idle, stall *time.Timer
}

// NewConn wraps an accepted connection.
func NewConn(nc net.Conn) *Conn {
	s := newSocket(nc)
	c := &Conn{socket: s, stream: s}
	c.raw = newRawSocket(c)
	return c
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// Interrupt makes Serve return reason, now and from now on. The first reason stays.
func (c *Conn) Interrupt(reason error) {
	if c.interrupted.CompareAndSwap(nil, &reason) {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		c.mu.Lock()
		c.signalProgress()
		c.mu.Unlock()
	}
}

// Interrupted returns the reason given to Interrupt, or nil.
func (c *Conn) Interrupted() error {
	if reason := c.interrupted.Load(); reason != nil {
		return *reason
	}
	return nil
}

var epoch = time.Now()

// clock is a monotonic time that is never 0.
func clock() int64 { return int64(time.Since(epoch)) | 1 }

// SetIdleTimeout interrupts the connection once its reader has waited that long
// for the peer. Time that the reader spends on the gateway's side does not count.
func (c *Conn) SetIdleTimeout(timeout time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = time.AfterFunc(timeout, func() {
		left := timeout
		if since := c.waitingSince.Load(); since != 0 {
			left -= time.Duration(clock() - since)
		}
		if left <= 0 {
			c.Interrupt(ErrIdle)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.idle != nil {
			c.idle.Reset(left)
		}
	})
}

// InterruptIfStalled watches the output that is waiting now, and interrupts the connection if the peer stops taking it.
func (c *Conn) InterruptIfStalled(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stall != nil || c.broken {
		return
	}
	sent := c.socket.taken()
	c.stall = time.AfterFunc(stallTime, func() {
		c.mu.Lock()
		waiting := c.writing
		c.stall = nil
		c.mu.Unlock()
		if waiting && c.socket.taken() == sent {
			c.Interrupt(reason)
		} else if waiting {
			c.InterruptIfStalled(reason)
		}
	})
}

// OnClose sets what Close calls last. It is called before Serve.
func (c *Conn) OnClose(closed func(*Conn)) { c.closed = closed }

// Close sends what is buffered, for a short time, and closes the socket.
func (c *Conn) Close() {
	c.Flush()
	c.mu.Lock()
	// A client that has said goodbye may be behind, and what waits for it may be settled already.
	for deadline := time.Now().Add(stallTime); c.writing && c.Interrupted() == nil && !c.in.ended && time.Now().Before(deadline); {
		c.mu.Unlock()
		time.Sleep(closePoll)
		c.mu.Lock()
	}
	giveUp := time.AfterFunc(closeTime, func() { c.socket.Close() })
	for c.writing {
		c.awaitProgress()
	}
	c.breakOff()
	for _, timer := range []*time.Timer{c.idle, c.stall} {
		if timer != nil {
			timer.Stop()
		}
	}
	c.idle, c.stall = nil, nil
	c.mu.Unlock()

	c.stopSideRead()

	// To close with input unread would reset the connection, and the peer might lose the error that says why.
	if giveUp.Reset(closeTime); !c.in.ended {
		_ = c.socket.SetReadDeadline(time.Time{})
		c.stream.finish()
		_, _ = io.Copy(io.Discard, c.socket)
	}
	giveUp.Stop()
	c.socket.Close()
	c.in.release()
	if c.closed != nil {
		c.closed(c)
	}
}
