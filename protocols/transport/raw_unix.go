//go:build unix

package transport

import (
	"errors"
	"io"
	"syscall"
)

// A rawSocket reads and writes a connection's file descriptor without blocking. So a reader needs
// a buffer only once there is input, and a writer needs a goroutine only once the socket is full.
type rawSocket struct {
	conn *Conn
	fd   syscall.RawConn

	// The callbacks are made once and pass their results here, so that a call allocates nothing.
	tryRead, tryWrite func(fd uintptr) bool
	readErr           error
	toWrite           []byte
	written           int

	// These describe the read that is under way, or else the last one.
	readingFD  int32
	mayWait    bool
	wasShort   bool // says that the kernel has given less than it was asked for
	foundEmpty bool // says that the kernel has had nothing to give
}

// newRawSocket returns nil if the connection has no file descriptor that its layers allow it to use.
func newRawSocket(c *Conn) *rawSocket {
	tcp, ok := c.socket.bottom().Conn.(syscall.Conn)
	if !ok {
		return nil
	}
	fd, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	r := &rawSocket{conn: c, fd: fd}
	r.tryRead, r.tryWrite = r.readAvailable, r.writeOnce
	return r
}

// read adds what has arrived to the connection's input, which may be nothing. With mayWait, it first waits for something to arrive.
func (r *rawSocket) read(mayWait bool) error {
	r.mayWait = mayWait
	if err := r.fd.Read(r.tryRead); err != nil {
		return err
	}
	return r.readErr
}

// readAvailable reads through all the layers, whose reads of the socket come back to readOnce.
// It returns false if the caller is to wait for input, and gives the buffer up for that wait.
func (r *rawSocket) readAvailable(fd uintptr) (done bool) {
	in, bottom := &r.conn.in, r.conn.socket.bottom()
	r.readingFD, r.wasShort, r.foundEmpty = int32(fd), false, false
	bottom.nonblocking = r
	n, err := in.readFrom(r.conn.stream())
	bottom.nonblocking = nil

	in.isDrained = errors.Is(err, errWouldBlock)
	r.readErr = nil
	if n == 0 && !in.isDrained {
		r.readErr = err // After input, the next read returns the error again.
	}
	if n > 0 || !in.isDrained || !r.foundEmpty || !r.mayWait {
		return true
	}
	in.shrink()
	return false
}

// readOnce is a read of the socket that does not block. A short read shows that another would find nothing, which saves that system call.
func (r *rawSocket) readOnce(b []byte) (int, error) {
	for !r.wasShort {
		n, errno := readFD(uintptr(r.readingFD), b)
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

// write returns how much the socket has taken without blocking. A failure shows when the rest is written the ordinary way.
func (r *rawSocket) write(b []byte) int {
	r.toWrite, r.written = b, 0
	_ = r.fd.Write(r.tryWrite)
	r.toWrite = nil
	r.conn.socket.bottom().sent.Add(int64(r.written))
	return r.written
}

func (r *rawSocket) writeOnce(fd uintptr) bool {
	n, errno := writeFD(fd, r.toWrite)
	if errno == 0 {
		r.written = n
	}
	return true
}
