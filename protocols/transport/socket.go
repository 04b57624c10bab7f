package transport

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// A write that takes longer than blockedWriteTime has found the kernel's buffer full.
	blockedWriteTime = 2 * time.Millisecond
	// A blocked write is tried again every writeRetryInterval. This is polling, because the kernel has no event for a little
	// progress: it wakes a writer only when much of its buffer is free, so a slow peer would pass for one that has stopped.
	writeRetryInterval = 2 * time.Second
)

// errWouldBlock is what a read that must not block returns in place of waiting. It is temporary, so TLS can read on afterwards.
var errWouldBlock error = syscall.EAGAIN

// A socket is the connection that a Conn reads and writes. It counts the bytes that the peer takes.
type socket struct {
	net.Conn
	// under is the socket beneath, if Conn is TLS or the PROXY protocol.
	// That one counts and retries, because TLS cannot write again after a deadline.
	under *socket
	// nonblocking is set while the reader needs reads that do not block.
	nonblocking *rawReader
	sent        atomic.Int64
	giveUpAt    atomic.Int64 // is the time from which a blocked write is not tried again, or 0
	blocked     atomic.Bool  // says that a write is waiting for the peer
	isEncrypted bool
}

// Bottom wraps a connection that TLS or the PROXY protocol is to be spoken over, and that is then to be served as a Conn.
func Bottom(nc net.Conn) net.Conn { return &socket{Conn: takeOver(nc)} }

// takeOver returns a TCPConn in place of a *net.TCPConn.
func takeOver(nc net.Conn) net.Conn {
	if tcp, ok := nc.(*net.TCPConn); ok {
		return NewTCPConn(tcp, nil)
	}
	return nc
}

// newSocket takes a connection whose TLS handshake, if it has one, is finished before it is read.
func newSocket(nc net.Conn) *socket {
	s := &socket{Conn: takeOver(nc)}
	if secured, ok := nc.(TLSConn); ok {
		nc, s.isEncrypted = secured.NetConn(), true
	}
	if proxied, ok := nc.(interface{ Raw() net.Conn }); ok {
		nc = proxied.Raw()
	}
	s.under, _ = nc.(*socket)
	return s
}

// bottom returns the socket beneath TLS and the PROXY protocol, or s itself if there is none.
func (s *socket) bottom() *socket {
	if s.under != nil {
		return s.under
	}
	return s
}

// tcp returns the socket's TCPConn, or nil if the socket cannot be read and written without blocking.
func (s *socket) tcp() *TCPConn {
	if tcp, ok := s.Conn.(*TCPConn); ok && hasRawSockets {
		return tcp
	}
	return nil
}

// tryWrite writes without blocking, and returns how many bytes the socket took. s must be the bottom socket, and s.tcp() must not be nil.
func (s *socket) tryWrite(b []byte) int {
	n := s.tcp().tryWrite(b)
	s.sent.Add(int64(n))
	return n
}

func (s *socket) Read(b []byte) (int, error) {
	if s.nonblocking != nil {
		return s.nonblocking.readOnce(b)
	}
	return s.Conn.Read(b)
}

func (s *socket) bytesSent() int64 { return s.bottom().sent.Load() }

// failReads makes the read that is under way fail, and all later ones until allowReads. Only a closed socket refuses a deadline.
func (s *socket) failReads()  { _ = s.SetReadDeadline(time.Unix(1, 0)) }
func (s *socket) allowReads() { _ = s.SetReadDeadline(time.Time{}) }

// interrupt ends the read that is under way. A TLS read may be waiting to send an alert or a
// key update behind a blocked write, where no deadline reaches it, so that write has to end too.
func (s *socket) interrupt() {
	if s.isEncrypted {
		s.bottom().giveUpAt.Store(clock() + int64(closeTimeout))
	}
	s.failReads()
}

func (s *socket) hasGivenUp() bool {
	at := s.giveUpAt.Load()
	return at != 0 && clock() >= at
}

// Write blocks until the peer has taken all of b, and keeps sent and blocked up to date meanwhile.
func (s *socket) Write(b []byte) (written int, err error) {
	if s.under != nil {
		return s.Conn.Write(b)
	}
	if tcp := s.tcp(); tcp != nil {
		written = s.tryWrite(b)
		if written == len(b) {
			return written, nil
		}
		tcp.keepAttached(1)
		defer tcp.keepAttached(-1)
	}
	defer s.blocked.Store(false)
	timeout := blockedWriteTime
	for {
		_ = s.SetWriteDeadline(time.Now().Add(timeout))
		n, err := s.Conn.Write(b[written:])
		written += n
		s.sent.Add(int64(n))
		if !errors.Is(err, os.ErrDeadlineExceeded) || s.hasGivenUp() {
			_ = s.SetWriteDeadline(time.Time{})
			return written, err
		}
		s.blocked.Store(true)
		timeout = writeRetryInterval
	}
}

// closeWrite closes the socket's output, or the whole socket if that cannot be done.
func (s *socket) closeWrite() {
	layer := s.bottom().Conn
	if s.isEncrypted {
		layer = s.Conn
	}
	half, ok := layer.(interface{ CloseWrite() error })
	if !ok {
		s.Close()
		return
	}
	if err := half.CloseWrite(); err != nil {
		s.Close()
	}
}

// Close closes the connection beneath any TLS, because TLS's own Close may wait for the peer.
func (s *socket) Close() error { return s.bottom().Conn.Close() }
