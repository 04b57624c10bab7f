// Package transport carries bytes between sockets and protocol adapters, over TCP, TLS or WebSocket.
// It owns a connection's buffers, its timeouts and its orderly close. It knows nothing of what the bytes mean.
//
// Each connection has one reader at a time, the goroutine in [Conn.Serve] or [Conn.Run], which gives the input to a [Handler].
// Any goroutine may append to the output, and [Conn.Flush] sends that in one batch. The package promises that:
//
//   - No writer ever blocks on a slow peer. [Conn.Begin] refuses a message instead, and [Conn.OnRoom] says when to try again.
//   - Output leaves in the order in which it was appended.
//   - An idle connection holds no buffer. With a [Poller], it holds no goroutine either.
//   - A peer cannot make its connection take unbounded memory. A [Budget] bounds the large frames of all connections together.
package transport

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// closeTimeout is how long a closing connection gets to take its last bytes. It gets as long again to hang up.
	closeTimeout = time.Second
	// stallTimeout is how long a lagging peer may take no byte before it counts as having stopped.
	stallTimeout = 10 * time.Second
)

// ErrIdle is what Serve returns when the time set by SetIdleTimeout has run out.
var ErrIdle = errors.New("the client was silent for too long")

// A Conn is one client's connection. One goroutine, its reader, reads it and closes it. Any goroutine may write.
type Conn struct {
	socket    *socket
	webSocket *webSocket // is nil unless the connection is one
	raw       rawReader
	parking   parking
	in        input   // belongs to the reader
	budget    *Budget // is nil if large frames need no budget
	onClose   func(*Conn)
	entry     *Entry // is nil if its listener has no rules and its request no token

	// waitingSince is when the reader began to wait for the peer, or 0 while it is at work.
	waitingSince atomic.Int64
	interrupted  atomic.Pointer[error]

	// mu guards the fields below. It comes after the core's locks and Budget.mu, and is never held across a write to the socket.
	mu            sync.Mutex
	out           *buffer // is the output that waits to be sent, or nil
	lastBatchSize int     // is a guess at the size of the next batch
	replyBytes    int     // counts the bytes in out that came from Reply
	writing       bool    // says that some goroutine is sending, and will also send out
	blocked       bool    // says that the socket has taken less than it was given
	limitShift    int8    // is how many times the output's limit is halved, after a slow write
	broken        bool    // says that all output is discarded
	wantsRoom     bool    // says that Begin has refused a message, so that onRoom is due
	woken         bool    // says that Wake has been called, and the reader has not seen that yet
	onRoom        func()
	progress      chan struct{} // is made by whoever waits, and closed by signalProgress
	timeout       timeout
	stallTimer    *time.Timer
}

// NewConn wraps a connection that has been accepted or dialled.
func NewConn(nc net.Conn) *Conn {
	c := &Conn{socket: newSocket(nc)}
	c.raw = rawReader{conn: c, tcp: c.socket.bottom().tcp()}
	return c
}

// stream returns what the protocol's bytes are read from.
func (c *Conn) stream() io.Reader {
	if c.webSocket != nil {
		return c.webSocket
	}
	return c.socket
}

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// RemoteIP returns the peer's address without its port.
func (c *Conn) RemoteIP() netip.Addr {
	if tcp, isDirect := c.socket.Conn.(*TCPConn); isDirect { // This saves making a net.Addr.
		return tcp.remote.Addr().Unmap()
	}
	if tcp, ok := c.RemoteAddr().(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap()
	}
	return netip.Addr{}
}

// Interrupt makes Serve return reason. It may be called from any goroutine, and only the first reason counts.
func (c *Conn) Interrupt(reason error) {
	if !c.interrupted.CompareAndSwap(nil, &reason) {
		return
	}
	c.socket.interrupt()
	c.mu.Lock()
	c.signalProgress()
	c.mu.Unlock()
	if c.parking.wake() {
		go c.resume(0)
	}
}

// Interrupted returns the reason given to Interrupt, or nil.
func (c *Conn) Interrupted() error {
	if reason := c.interrupted.Load(); reason != nil {
		return *reason
	}
	return nil
}

// nextProgress returns a channel that the next signalProgress closes. The caller holds c.mu.
func (c *Conn) nextProgress() chan struct{} {
	if c.progress == nil {
		c.progress = make(chan struct{})
	}
	return c.progress
}

// awaitProgress waits for signalProgress. As with a condition variable, the caller holds c.mu, which is released meanwhile.
func (c *Conn) awaitProgress() {
	progress := c.nextProgress()
	c.mu.Unlock()
	<-progress
	c.mu.Lock()
}

// signalProgress wakes whoever waits for a write to end, for Wake or for Interrupt. The caller holds c.mu.
func (c *Conn) signalProgress() {
	if c.progress != nil {
		close(c.progress)
		c.progress = nil
	}
}

var epoch = time.Now()

// clock returns a monotonic time in nanoseconds. It is never 0, so that 0 can mean "not set".
func clock() int64 { return int64(time.Since(epoch)) | 1 }

// OnClose sets a function that Close calls last. It must be called before Serve.
func (c *Conn) OnClose(closed func(*Conn)) { c.onClose = closed }

// Close sends what is buffered, for a limited time, and closes the socket. Only the reader may call it.
func (c *Conn) Close() {
	c.Flush()
	if !c.in.ended {
		c.awaitSlowPeer()
	}
	giveUp := time.AfterFunc(closeTimeout, func() { c.socket.Close() })
	c.endOutput()
	c.stopBackgroundRead()
	if c.webSocket != nil {
		c.webSocket.sendClose()
	}

	// To close with input unread would reset the connection, and the peer might lose the error that says why.
	giveUp.Reset(closeTimeout)
	if !c.in.ended {
		c.socket.allowReads()
		c.socket.closeWrite()
		_, _ = io.Copy(io.Discard, c.socket)
	}
	giveUp.Stop()
	c.socket.Close()
	c.in.release()
	if c.onClose != nil {
		c.onClose(c)
	}
}

// awaitSlowPeer waits for the output to be sent, until stallTimeout has passed or the connection is interrupted.
// A client that has disconnected in good order may be far behind, and the messages that wait for it may be settled already.
func (c *Conn) awaitSlowPeer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing {
		return
	}
	timedOut := false
	timer := time.AfterFunc(stallTimeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		timedOut = true
		c.signalProgress()
	})
	defer timer.Stop()
	for c.writing && !timedOut && c.Interrupted() == nil {
		c.awaitProgress()
	}
}

// endOutput waits for the write that is under way. Then it discards all further output, and stops the timers.
func (c *Conn) endOutput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.writing {
		c.awaitProgress()
	}
	c.discardOutput()
	c.timeout.stop()
	if c.stallTimer != nil {
		c.stallTimer.Stop()
		c.stallTimer = nil
	}
}
