package transport

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// A TCPConn is a TCP connection that is taken out of Go's network poller while it is parked. Otherwise every
// packet would also wake that poller for nothing, which would be a quarter of the whole cost of a device's message.
//
// Go removes a descriptor from its poller only when that is closed, so detach duplicates the descriptor and closes the original.
// Any call that has to wait registers the duplicate with the poller again, as an os.File.
type TCPConn struct {
	// mu is held for reading across each system call on fd, none of which blocks.
	mu      sync.RWMutex
	polled  polledConn // owns fd, or is nil while the connection is detached
	fd      int32      // is -1 once the connection is closed
	writers int32      // counts the blocking writes under way, which keep it attached

	local, remote netip.AddrPort
	onClose       func()
}

// A polledConn is a *net.TCPConn or an *os.File.
type polledConn interface {
	io.ReadWriteCloser
	syscall.Conn
	SetDeadline(time.Time) error
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// NewTCPConn takes a connection over. onClose, which may be nil, is called once when it is closed.
func NewTCPConn(tcp *net.TCPConn, onClose func()) *TCPConn {
	t := &TCPConn{polled: tcp, local: addrPortOf(tcp.LocalAddr()), remote: addrPortOf(tcp.RemoteAddr()), onClose: onClose}
	t.fd = -1
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { t.fd = int32(fd) }) // This fails only if the connection is closed.
	}
	return t
}

func addrPortOf(address net.Addr) netip.AddrPort {
	tcp, _ := address.(*net.TCPAddr)
	return tcp.AddrPort()
}

// attach registers the connection with Go's poller if it is detached, and returns the registered connection.
func (t *TCPConn) attach() polledConn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.polled == nil {
		t.polled = os.NewFile(uintptr(t.fd), "tcp")
	}
	return t.polled
}

// keepAttached is called with 1 before a blocking write and with -1 after it, so that detach does not close the descriptor under the write.
func (t *TCPConn) keepAttached(change int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writers += change
}

// mayDetach reports whether detach would have anything to do just now.
func (t *TCPConn) mayDetach() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.polled != nil && t.writers == 0
}

// detach takes the connection out of Go's poller, which drops its deadlines and changes its descriptor.
// Only the reader may call it, and only between reads.
// The connection stays attached if a write is under way, or if there is no descriptor to spare.
func (t *TCPConn) detach() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.polled == nil || t.writers > 0 {
		return
	}
	duplicate, err := duplicateFD(int(t.fd))
	if err != nil {
		return
	}
	t.polled.Close()
	t.polled, t.fd = nil, int32(duplicate)
}

// withDescriptor keeps the descriptor open while use runs, so that its number cannot be reused for another connection.
func (t *TCPConn) withDescriptor(use func(fd int32)) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	use(t.fd)
}

// tryRead is one read that does not block.
func (t *TCPConn) tryRead(b []byte) (int, syscall.Errno) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return readFD(uintptr(t.fd), b)
}

// tryWrite returns how much the socket has taken without blocking. A failure shows when the rest is given to Write.
func (t *TCPConn) tryWrite(b []byte) int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	n, errno := writeFD(uintptr(t.fd), b)
	if errno != 0 {
		return 0
	}
	return n
}

// Close implements net.Conn.
func (t *TCPConn) Close() error {
	t.mu.Lock()
	if t.polled == nil {
		t.polled = os.NewFile(uintptr(t.fd), "tcp")
	}
	polled, onClose := t.polled, t.onClose
	t.fd, t.onClose = -1, nil
	t.mu.Unlock()
	// This waits for a read that is under way, which may need the lock.
	err := polled.Close()
	if onClose != nil {
		onClose()
	}
	return err
}

// CloseWrite tells the peer that nothing more will be written.
func (t *TCPConn) CloseWrite() error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if tcp, isOriginal := t.polled.(*net.TCPConn); isOriginal {
		return tcp.CloseWrite()
	}
	return shutDownWrites(int(t.fd))
}

// Read implements net.Conn.
func (t *TCPConn) Read(b []byte) (int, error) {
	n, err := t.attach().Read(b)
	return n, t.asNetError(err)
}

// Write implements net.Conn.
func (t *TCPConn) Write(b []byte) (int, error) {
	n, err := t.attach().Write(b)
	return n, t.asNetError(err)
}

// asNetError turns an os.File's error into a socket's. TLS can be read again after a deadline only if that gave a net.Error.
func (t *TCPConn) asNetError(err error) error {
	failure, isOfFile := errors.AsType[*os.PathError](err)
	if !isOfFile {
		return err
	}
	cause := failure.Err
	if errors.Is(cause, os.ErrClosed) {
		cause = net.ErrClosed
	}
	return &net.OpError{Op: failure.Op, Net: "tcp", Source: t.LocalAddr(), Addr: t.RemoteAddr(), Err: cause}
}

// SetDeadline implements net.Conn.
func (t *TCPConn) SetDeadline(at time.Time) error { return t.attach().SetDeadline(at) }

// SetReadDeadline implements net.Conn.
func (t *TCPConn) SetReadDeadline(at time.Time) error { return t.attach().SetReadDeadline(at) }

// SetWriteDeadline implements net.Conn.
func (t *TCPConn) SetWriteDeadline(at time.Time) error { return t.attach().SetWriteDeadline(at) }

// SyscallConn implements syscall.Conn. Its result is valid until the connection is parked.
func (t *TCPConn) SyscallConn() (syscall.RawConn, error) { return t.attach().SyscallConn() }

// LocalAddr implements net.Conn.
func (t *TCPConn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(t.local) }

// RemoteAddr implements net.Conn.
func (t *TCPConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(t.remote) }
