package transport

import "errors"

const (
	readSize     = 64 << 10
	smallestRead = 512
)

// input is what has been read and not yet consumed.
type input struct {
	buf     *buffer
	start   int
	size    int // of the next read
	ended   bool
	covered int // by the Budget

	recentReads uint8

	side   *sideRead // under way, or not yet added
	ahead  int       // bytes read while the first frame has been waiting
	hungUp bool
}

func (in *input) unread() []byte {
	if in.buf == nil {
		return nil
	}
	return in.buf.b[in.start:]
}

// room returns space for a read of about size bytes. A long frame's buffer
// doubles as its bytes arrive, whatever length the frame declared.
func (in *input) room(size int) []byte {
	held := len(in.unread())
	switch {
	case in.buf == nil || cap(in.buf.b) < max(size, held+size/4):
		in.buf = in.buf.resized(in.start, max(size, 2*held))
	case in.start > 0:
		in.buf.b = in.buf.b[:copy(in.buf.b, in.unread())]
	}
	in.start = 0
	return in.buf.b[held:cap(in.buf.b)]
}

func (in *input) add(n int) { in.buf.b = in.buf.b[:len(in.buf.b)+n] }

// nextRoom and addRead make the size of a read follow the traffic, since thousands of connections may hold a buffer at once.
func (in *input) nextRoom() []byte {
	in.size = max(in.size, smallestRead)
	return in.room(in.size)
}

func (in *input) addRead(n int) {
	if in.add(n); len(in.buf.b) == cap(in.buf.b) {
		in.size = min(16*in.size, readSize)
	} else if n < in.size/4 {
		in.size /= 2
	}
}

// shrink keeps no more memory than the unread bytes need, ahead of a wait.
func (in *input) shrink() {
	if held := len(in.unread()); held == 0 {
		in.release()
	} else if held < cap(in.buf.b)/4 && cap(in.buf.b) > 2*smallestRead {
		in.buf, in.start = in.buf.resized(in.start, held), 0
	}
}

func (in *input) release() {
	in.buf.free()
	in.buf, in.start = nil, 0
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
	c.waitingSince.CompareAndSwap(0, clock()) // Run may have begun the wait
	defer func() { c.in.noteRead(clock() - c.waitingSince.Swap(0)) }()
	c.awaitReplies()
	if err := c.Interrupted(); err != nil {
		return nil, err
	}
	var err error
	switch {
	case c.in.side != nil:
		err = c.finishSideRead()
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
	if errors.Is(err, errText) {
		return nil, err
	}
	c.in.ended = true
	return nil, &hangup{err}
}

// readStream has to hold a buffer while it waits.
func (c *Conn) readStream() error {
	c.in.shrink()
	n, err := c.stream.Read(c.in.nextRoom())
	if c.in.addRead(n); n > 0 {
		return nil // the error will come again
	}
	return err
}

// A hangup is the error of a connection that the peer or the network ended.
type hangup struct{ cause error }

func (h *hangup) Error() string { return "the connection ended: " + h.cause.Error() }
func (h *hangup) Unwrap() error { return h.cause }
