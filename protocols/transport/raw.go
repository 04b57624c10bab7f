package transport

import (
	"errors"
	"io"
	"syscall"
)

// A rawReader reads a connection's socket without blocking, so that it needs a buffer only once there is input.
type rawReader struct {
	conn *Conn
	tcp  *TCPConn // is nil if the connection cannot be read in this way

	// waiter is made for the first read that may wait, and dropped when the connection is parked.
	waiter *rawWaiter

	// These describe the read that is under way, or else the last one.
	wasShort   bool // says that the kernel has given less than it was asked for
	foundEmpty bool // says that the kernel has had nothing to give
}

// A rawWaiter waits for input in Go's poller. Its callback is made once, so that a read allocates nothing.
type rawWaiter struct {
	polled  syscall.RawConn
	tryRead func(fd uintptr) (done bool)
	err     error
}

// read adds what has arrived to the connection's input, which may be nothing.
// It reads through all the layers, whose reads of the socket come back to readOnce.
func (r *rawReader) read() (n int, err error) {
	in, bottom := &r.conn.in, r.conn.socket.bottom()
	r.wasShort, r.foundEmpty = false, false
	bottom.nonblocking = r
	n, err = in.readFrom(r.conn.stream())
	bottom.nonblocking = nil
	in.isDrained = errors.Is(err, errWouldBlock)
	if n > 0 || in.isDrained {
		return n, nil // The next read returns any error again.
	}
	return 0, err
}

// readOnce is a read of the socket that does not block. A short read shows that another would find nothing, which saves that system call.
func (r *rawReader) readOnce(b []byte) (int, error) {
	for !r.wasShort {
		n, errno := r.tcp.tryRead(b)
		switch {
		case errno == syscall.EINTR:
		case errno == syscall.EAGAIN:
			r.wasShort, r.foundEmpty = true, true
		case errno != 0:
			return 0, errno
		case n == 0:
			return 0, io.EOF
		default:
			r.wasShort = n < len(b)
			return n, nil
		}
	}
	return 0, errWouldBlock
}

// awaitAndRead is read, except that it waits if nothing has arrived.
func (r *rawReader) awaitAndRead() error {
	if r.waiter == nil {
		polled, err := r.tcp.SyscallConn()
		if err != nil {
			return err
		}
		r.waiter = &rawWaiter{polled: polled, tryRead: r.readOrShrink}
	}
	if err := r.waiter.polled.Read(r.waiter.tryRead); err != nil {
		return err
	}
	return r.waiter.err
}

// readOrShrink returns false if there is no input yet. It gives the buffer up for the wait that follows.
func (r *rawReader) readOrShrink(uintptr) (done bool) {
	var n int
	n, r.waiter.err = r.read()
	if n > 0 || !r.conn.in.isDrained || !r.foundEmpty {
		return true
	}
	r.conn.in.shrink()
	return false
}
