package transport

import (
	"errors"
	"io"
	"time"
)

// This file is the reader: the loop that reads input and gives it to a Handler.

const (
	// The size of a read follows the traffic, since thousands of connections may hold a buffer at once.
	minReadSize = 512
	maxReadSize = 64 << 10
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
	return c.readLoop(h, c.in.unread())
}

// readLoop handles one batch of input after another, until there is an error.
func (c *Conn) readLoop(h Handler, input []byte) error {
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
	if c.waitingSince.Load() == 0 { // A connection that is resumed began to wait before it was parked.
		c.waitingSince.Store(clock())
	}
	var err error
	for held := len(c.in.unread()); err == nil && len(c.in.unread()) == held; {
		err = c.tryRead()
	}
	if errors.Is(err, errParked) {
		return nil, err
	}
	c.parking.countRead(time.Duration(clock() - c.waitingSince.Swap(0)))
	if err == nil {
		return c.in.unread(), nil
	}
	if reason := c.Interrupted(); reason != nil {
		return nil, reason
	}
	if errors.Is(err, errWebSocket) {
		return nil, err
	}
	c.in.ended = true
	return nil, &hangupError{err}
}

// tryRead is one step of read. It may add nothing to the input, as when all that came was a WebSocket's ping.
func (c *Conn) tryRead() error {
	isQuiet := c.parking.recentReads < busyReads
	if isQuiet {
		c.clearDeadline()
	}
	c.awaitReplyRoom()
	if err := c.Interrupted(); err != nil {
		return err
	}
	switch {
	case c.in.background != nil:
		return c.finishBackgroundRead()
	case c.raw.tcp == nil:
		return c.readStream()
	case !c.parking.canPark():
		return c.raw.awaitAndRead()
	case isQuiet:
		return c.readOrPark()
	default:
		return c.readWhileBusy()
	}
}

// readStream reads a connection that has no raw socket, and so has to hold a buffer while it waits.
func (c *Conn) readStream() error {
	c.in.shrink()
	n, err := c.stream().Read(c.in.readSpace())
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
	reserved int     // is how many bytes the connection has of its Budget

	background *backgroundRead // is under way, or done and not yet added to buf
	readAhead  int             // counts the unconsumed bytes that were read while a frame waited
	hungUp     bool            // says that the peer was found to have gone while a frame waited

	ended     bool // says that a read has failed, so that no more input will come
	isDrained bool // says that the last read has taken all that there was, from the socket and from the layers above it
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

// readFrom reads a stream that does not block, until that has no more or the buffer is nearly full.
// TLS gives one record for each read, and all that have arrived together are to make one batch.
func (in *input) readFrom(stream io.Reader) (n int, err error) {
	space := in.readSpace()
	for {
		got, err := stream.Read(space[n:])
		n += got
		if got == 0 || err != nil || isNearlyFull(n, len(space)) {
			in.addRead(n)
			return n, err
		}
	}
}

// isNearlyFull allows for a WebSocket, whose reads lose the bytes of their frames' headers.
func isNearlyFull(used, size int) bool { return used >= size-size/8 }

// addRead takes in the n bytes of a read. The next read is larger if this one has filled the buffer, and smaller if it was short.
func (in *input) addRead(n int) {
	in.add(n)
	if isNearlyFull(len(in.buf.b), cap(in.buf.b)) {
		in.readSize = min(16*in.readSize, maxReadSize)
	} else if n > 0 && n < in.readSize/4 {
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
