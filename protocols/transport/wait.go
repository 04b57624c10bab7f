package transport

import (
	"errors"
	"time"
)

// This file is what the reader does while a frame has to wait, for example for room in a full queue.
// It reads ahead, since acknowledgements behind that frame may be what makes the room, and it watches for the peer's end.

// ErrRetry is what a Handler returns when its next frame must wait for something other than input.
// It is given that frame again after Wake, followed by whatever has been read ahead meanwhile.
var ErrRetry = errors.New("the next frame has to wait")

const (
	// maxReadAhead is how much more is read while a frame waits. Past it, the peer is left to wait too.
	maxReadAhead = 256 << 10
	// hangupWatchDelay is how long a wait lasts before a hangupWatch starts. Most waits end sooner, and so cost no goroutine.
	hangupWatchDelay = time.Second
)

// Wake has the frame that waits handled again. It may be called from any goroutine, and does not block.
func (c *Conn) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.woken = true
	c.signalProgress()
}

// HasHungUp reports whether the peer was found to have gone while a frame waited. What it sent before is still handled.
func (c *Conn) HasHungUp() bool { return c.in.hungUp }

// awaitRetry waits for Wake, more input or the peer's end, and returns the input that has not been consumed.
// The time does not count toward the idle timeout.
func (c *Conn) awaitRetry() ([]byte, error) {
	c.leaveLoop()
	c.clearDeadline()
	c.awaitReplyRoom()
	in := &c.in
	in.isDrained = false // The background read may leave input in the layers above the socket.
	switch {
	case in.readAhead < maxReadAhead:
		if c.awaitWakeOr(c.startBackgroundRead()) {
			c.addReadAhead()
		}
	case in.hungUp:
		c.awaitWakeOr(nil)
	default:
		watch := c.socket.watchForHangup()
		in.hungUp = c.awaitWakeOr(watch.hungUp)
		watch.stop()
	}
	// This check comes last, because to stop a watch undoes the deadline that Interrupt sets.
	return in.unread(), c.Interrupted()
}

// awaitWakeOr waits for Wake, for Interrupt, or for event to be closed. It reports whether the event has ended the wait.
func (c *Conn) awaitWakeOr(event <-chan struct{}) bool {
	for {
		c.mu.Lock()
		if c.woken || c.Interrupted() != nil {
			c.woken = false
			c.mu.Unlock()
			return false
		}
		progress := c.nextProgress()
		c.mu.Unlock()
		select {
		case <-event:
			return true
		case <-progress:
		}
	}
}

// A backgroundRead is a read in a goroutine of its own, which lets the reader wait for Wake at the same time.
// To end an ordinary read with a deadline would be simpler, but not every stream can be read again after that.
type backgroundRead struct {
	done chan struct{}
	buf  [16 << 10]byte
	n    int
	err  error
}

// startBackgroundRead starts a read unless one is under way, and returns a channel that is closed when it is done.
func (c *Conn) startBackgroundRead() <-chan struct{} {
	if c.in.background == nil {
		read := &backgroundRead{done: make(chan struct{})}
		c.in.background = read
		go func() {
			defer close(read.done)
			for read.n == 0 && read.err == nil {
				read.n, read.err = c.stream().Read(read.buf[:])
			}
		}()
	}
	return c.in.background.done
}

// addReadAhead takes in the result of a background read that is done.
func (c *Conn) addReadAhead() {
	in := &c.in
	if in.background.n == 0 {
		// The error is kept for a later read, because the frames that came before it still count.
		in.readAhead, in.hungUp = maxReadAhead, true
		return
	}
	in.readAhead += in.background.n
	_ = c.finishBackgroundRead() // A read that has bytes returns no error.
}

// finishBackgroundRead waits for the background read, and adds its bytes to the input.
func (c *Conn) finishBackgroundRead() error {
	in, read := &c.in, c.in.background
	<-read.done
	in.background = nil
	if read.n == 0 {
		return read.err
	}
	n := copy(in.space(4*read.n), read.buf[:read.n])
	in.add(n)
	return nil
}

// stopBackgroundRead ends the background read, if there is one, so that Close is the stream's only reader.
func (c *Conn) stopBackgroundRead() {
	if read := c.in.background; read != nil {
		c.socket.failReads()
		<-read.done
	}
}

// A hangupWatch notices that the peer has gone when no read can, because unread input lies before the end.
// The socket must not be read until the watch is stopped.
type hangupWatch struct {
	socket *socket
	start  *time.Timer
	hungUp chan struct{} // is closed if the peer has gone
	done   chan struct{} // is closed when a watch that has started is over
}

func (s *socket) watchForHangup() *hangupWatch {
	w := &hangupWatch{socket: s, hungUp: make(chan struct{}), done: make(chan struct{})}
	w.start = time.AfterFunc(hangupWatchDelay, func() {
		defer close(w.done)
		if s.awaitHangup() {
			close(w.hungUp)
		}
	})
	return w
}

func (w *hangupWatch) stop() {
	if w.start.Stop() {
		return
	}
	w.socket.failReads()
	<-w.done
	w.socket.allowReads()
}
