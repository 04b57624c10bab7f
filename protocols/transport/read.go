package transport

import (
	"errors"
	"time"
)

// This file is the reader: the loop that reads input and gives it to a Handler.

const (
	// The size of a read follows the traffic, since thousands of connections may hold a buffer at once.
	minReadSize = 512
	maxReadSize = 64 << 10

	// A connection is busy once it has been read busyReads times, with no pause as long as quietTime.
	busyReads = 8
	quietTime = time.Second
)

// ErrDone is what a Handler returns when the client has disconnected in good order.
var ErrDone = errors.New("the client disconnected")

// A hangupError is the error of a connection that the peer or the network has ended.
type hangupError struct{ cause error }

func (h *hangupError) Error() string { return "the connection ended: " + h.cause.Error() }
func (h *hangupError) Unwrap() error { return h.cause }

// IsOrderly reports whether an error from Serve is just a client leaving, with nothing to tell it or the log.
func IsOrderly(err error) bool {
	_, hungUp := errors.AsType[*hangupError](err)
	return hungUp || errors.Is(err, ErrDone)
}

// A Handler speaks a protocol on one connection. Only the connection's reader calls it.
type Handler interface {
	// Handle acts on the whole frames at the start of input, and returns their length.
	// The rest is given to it again, with whatever has come since. It must not keep input past EndBatch.
	Handle(input []byte) (consumed int, err error)
	// EndBatch is called after each Handle that has not failed, before the reader waits again.
	EndBatch() error
}

// Serve gives the input to the handler until that or the connection fails, and returns why.
func (c *Conn) Serve(h Handler) error {
	defer c.budget.release(c)
	return c.readLoop(h, c.in.unread(), false)
}

// Run is like Serve, but passes the result to done. It may return sooner, and go on in another goroutine.
//
// A goroutine's stack never shrinks back to its smallest size, and is then half of what an
// idle connection costs. So a quiet connection waits for its input in a new goroutine.
func (c *Conn) Run(h Handler, done func(error)) { c.run(h, done, c.in.unread(), nil) }

// run goes on with Run, from the result of a read.
func (c *Conn) run(h Handler, done func(error), input []byte, err error) {
	if err == nil {
		err = c.readLoop(h, input, c.raw != nil)
	}
	if err != nil {
		c.budget.release(c)
		done(err)
		return
	}
	c.in.release()
	go func() {
		c.waitingSince.Store(clock())
		c.raw.awaitInput()
		input, err := c.read()
		c.run(h, done, input, err)
	}()
}

// readLoop handles one batch of input after another, until there is an error.
// With untilQuiet, it returns nil as soon as the connection is quiet.
func (c *Conn) readLoop(h Handler, input []byte, untilQuiet bool) error {
	for {
		consumed, err := h.Handle(input)
		mustWait := errors.Is(err, ErrRetry)
		if err != nil && !mustWait {
			return err
		}
		c.in.consume(consumed)
		if err := h.EndBatch(); err != nil {
			return err
		}
		c.budget.updateTimers(c, consumed > 0, mustWait)
		c.Flush()

		if mustWait {
			input, err = c.awaitRetry()
		} else {
			if err := c.budget.reserve(c); err != nil {
				return err
			}
			if untilQuiet && c.in.isQuiet() {
				return nil
			}
			input, err = c.read()
		}
		if err != nil {
			return err
		}
	}
}

// Peek waits for the first byte, and leaves it for Serve.
func (c *Conn) Peek() (byte, error) {
	input, err := c.read()
	if err != nil {
		return 0, err
	}
	return input[0], nil
}

// read waits for more input, and returns it behind whatever was not consumed. The bytes are valid until the next read.
func (c *Conn) read() ([]byte, error) {
	c.waitingSince.CompareAndSwap(0, clock()) // Run may have begun the wait already.
	defer func() {
		since := c.waitingSince.Swap(0)
		c.in.countRead(time.Duration(clock() - since))
	}()
	c.awaitReplyRoom()
	if err := c.Interrupted(); err != nil {
		return nil, err
	}
	var err error
	switch {
	case c.in.background != nil:
		err = c.finishBackgroundRead()
	case c.raw != nil:
		err = c.raw.read()
	default:
		err = c.readStream()
	}
	if err == nil {
		return c.in.unread(), nil
	}
	if reason := c.Interrupted(); reason != nil {
		return nil, reason
	}
	if errors.Is(err, errTextMessage) {
		return nil, err
	}
	c.in.ended = true
	return nil, &hangupError{err}
}

// readStream reads a connection that has no raw socket, and so has to hold a buffer while it waits.
func (c *Conn) readStream() error {
	c.in.shrink()
	n, err := c.stream.Read(c.in.readSpace())
	c.in.addRead(n)
	if n > 0 {
		return nil // The next read will return the error again.
	}
	return err
}

// input is what has been read and not yet consumed, and the rest of the reader's state.
type input struct {
	buf      *buffer // is nil if nothing is held
	start    int     // is where the unconsumed bytes begin in buf
	readSize int     // is the size of the next read
	ended    bool    // says that a read has failed, so that no more input will come
	reserved int     // is how many bytes the connection has of its Budget

	recentReads uint8 // counts up to busyReads, since the last long pause

	background *backgroundRead // is under way, or done and not yet added to buf
	readAhead  int             // counts the unconsumed bytes that were read while a frame waited
	hungUp     bool            // says that the peer was found to have gone while a frame waited
}

func (in *input) unread() []byte {
	if in.buf == nil {
		return nil
	}
	return in.buf.b[in.start:]
}

func (in *input) consume(n int) {
	in.start += n
	in.readAhead = max(in.readAhead-n, 0)
}

// space returns room for a read of about size bytes. A long frame's buffer
// doubles as its bytes arrive, whatever length the frame has declared.
func (in *input) space(size int) []byte {
	held := len(in.unread())
	switch {
	case in.buf == nil || cap(in.buf.b) < max(size, held+size/4):
		in.buf = in.buf.resized(in.start, max(size, 2*held))
	case in.start > 0:
		copy(in.buf.b, in.unread())
		in.buf.b = in.buf.b[:held]
	}
	in.start = 0
	return in.buf.b[held:cap(in.buf.b)]
}

// add takes in n bytes that have been written to what space returned.
func (in *input) add(n int) { in.buf.b = in.buf.b[:len(in.buf.b)+n] }

// readSpace returns room for the next read.
func (in *input) readSpace() []byte {
	in.readSize = max(in.readSize, minReadSize)
	return in.space(in.readSize)
}

// addRead takes in the n bytes of a read. The next read is larger if this one has filled the buffer, and smaller if it was short.
func (in *input) addRead(n int) {
	in.add(n)
	if len(in.buf.b) == cap(in.buf.b) {
		in.readSize = min(16*in.readSize, maxReadSize)
	} else if n < in.readSize/4 {
		in.readSize /= 2
	}
}

// shrink gives up the memory that the unconsumed bytes do not need. It is called ahead of a wait.
func (in *input) shrink() {
	held := len(in.unread())
	if held == 0 {
		in.release()
	} else if held < cap(in.buf.b)/4 && cap(in.buf.b) > 2*minReadSize {
		in.buf = in.buf.resized(in.start, held)
		in.start = 0
	}
}

func (in *input) release() {
	in.buf.free()
	in.buf, in.start = nil, 0
}

// countRead records a read that has ended, and how long it had to wait.
func (in *input) countRead(waited time.Duration) {
	if waited > quietTime {
		in.recentReads = 0
	} else if in.recentReads < busyReads {
		in.recentReads++
	}
}

// isQuiet reports whether the connection is not busy, and has no input in hand.
func (in *input) isQuiet() bool {
	return in.recentReads < busyReads && in.background == nil && len(in.unread()) == 0
}
