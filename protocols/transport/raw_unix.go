//go:build unix

package transport

import (
	"io"
	"syscall"
)

// A rawSocket reads and writes without blocking. So a reader needs a buffer only
// once there is input, and a writer needs a goroutine only once the socket is full.
type rawSocket struct {
	conn *Conn
	fd   syscall.RawConn

	// The callbacks are made once and pass their results here, so that a call allocates nothing.
	tryRead, tryWrite func(fd uintptr) bool
	readErr           error
	toWrite           []byte
	written           int
}

// newRawSocket returns nil if the connection has no file descriptor of its own, as with TLS and the PROXY protocol.
func newRawSocket(c *Conn) *rawSocket {
	tcp, ok := c.socket.Conn.(syscall.Conn)
	if !ok {
		return nil
	}
	fd, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	r := &rawSocket{conn: c, fd: fd}
	r.tryRead, r.tryWrite = r.readOnce, r.writeOnce
	return r
}

// read waits for input, and adds it to the connection's.
func (r *rawSocket) read() error {
	if err := r.fd.Read(r.tryRead); err != nil {
		return err
	}
	return r.readErr
}

// awaitInput returns once a read would not wait. It needs no more than a new goroutine's stack.
func (r *rawSocket) awaitInput() { _ = r.fd.Read(hasInput) }

// readOnce returns false if there is no input yet. It gives the buffer up for the wait that follows.
func (r *rawSocket) readOnce(fd uintptr) (done bool) {
	in := &r.conn.in
	for {
		n, errno := readFD(fd, in.readSpace())
		switch {
		case errno == syscall.EINTR:
			continue
		case errno == syscall.EAGAIN:
			in.shrink()
			return false
		case errno != 0:
			r.readErr = errno
		case n == 0:
			r.readErr = io.EOF
		default:
			in.addRead(n)
		}
		return true
	}
}

// write returns how much the socket has taken without blocking. A failure shows when the rest is written the ordinary way.
func (r *rawSocket) write(b []byte) int {
	r.toWrite, r.written = b, 0
	_ = r.fd.Write(r.tryWrite)
	r.toWrite = nil
	r.conn.socket.sent.Add(int64(r.written))
	return r.written
}

func (r *rawSocket) writeOnce(fd uintptr) bool {
	n, errno := writeFD(fd, r.toWrite)
	if errno == 0 {
		r.written = n
	}
	return true
}
