package simulation

import (
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/wire"
)

// A socket is one end of a connection. What is written to it stays in flight until the simulator moves it.
type socket struct {
	net.Conn // is nil, and supplies the methods that nothing calls
	run      *run
	peer     *socket
	bridge   *plannedBridge

	mu       sync.Mutex
	changed  sync.Cond
	inFlight []byte
	unseen   []byte // has been written, and the oracle has yet to see it
	readable []byte
	readErr  error
	expired  bool // says that its read deadline has passed
	closed   bool

	// These are the simulator's.
	silent      bool // says that what it writes, and its closing, never arrive
	hasPreamble bool
	closedFlows map[wire.Flow]bool // has the flows whose windows it has set to 0
}

func newSocket(r *run, b *plannedBridge) *socket {
	s := &socket{run: r, bridge: b, closedFlows: map[wire.Flow]bool{}}
	s.changed.L = &s.mu
	return s
}

func (s *socket) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *socket) Read(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.closed:
			return 0, net.ErrClosed
		case s.expired:
			return 0, os.ErrDeadlineExceeded
		case len(s.readable) > 0:
			n := copy(b, s.readable)
			s.readable = s.readable[n:]
			return n, nil
		case s.readErr != nil:
			return 0, s.readErr
		}
		s.changed.Wait()
	}
}

func (s *socket) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.run.dead.Load() {
		return 0, net.ErrClosed
	}
	s.inFlight = append(s.inFlight, b...)
	s.unseen = append(s.unseen, b...)
	return len(b), nil
}

func (s *socket) Close() error {
	s.update(func() { s.closed = true })
	return nil
}

// SetReadDeadline knows only the two deadlines that a transport sets: none, and long ago.
func (s *socket) SetReadDeadline(at time.Time) error {
	s.update(func() { s.expired = !at.IsZero() })
	return nil
}

func (*socket) RemoteAddr() net.Addr { return &net.UnixAddr{Name: "simulation"} }

func (s *socket) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// move lets a part of the bytes in flight arrive, or the closing if none are left. It reports whether anything has arrived.
func (s *socket) move(part float64) (moved bool) {
	s.mu.Lock()
	count := min(int(part*float64(len(s.inFlight)))+1, len(s.inFlight))
	arriving, closed := s.inFlight[:count], s.closed
	s.inFlight = s.inFlight[count:]
	s.mu.Unlock()
	if s.silent || count == 0 && !closed {
		return false
	}
	s.peer.update(func() {
		s.peer.readable = append(s.peer.readable, arriving...)
		if count == 0 {
			s.peer.readErr, s.silent = io.EOF, true
		}
	})
	return true
}

// reset tells this end that the connection is gone, with all that was on its way here.
func (s *socket) reset() {
	s.peer.silent = true
	s.update(func() { s.readErr = io.ErrUnexpectedEOF })
}

// SetWriteDeadline has nothing to do, since a write never waits.
func (*socket) SetWriteDeadline(time.Time) error { return nil }
