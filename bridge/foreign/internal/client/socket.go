// Package client has what the STOMP and OpenWire drivers share: a socket with keep-alives, and the rules for names and
// headers at a broker of ActiveMQ's kind.
//
// It promises that the goroutine which reads a Socket never has to wait for a write. A peer may stop reading until it has
// written, so such a wait could last for ever.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Output is written once flushSize bytes are buffered. A buffer of more than maxKeptOutput is not used again.
	flushSize     = 64 << 10
	maxKeptOutput = 1 << 20
	goodbyeTime   = time.Second
	// minKeepAlive keeps a peer from making the bridge spin.
	minKeepAlive = 10 * time.Millisecond
	// maxQuote bounds the peer's words in an error.
	maxQuote = 500
)

// A Socket is a connection to a peer, with a buffer for its output. One goroutine reads it, and any may write.
type Socket struct {
	conn net.Conn
	// These belong to the goroutine that reads.
	timeout time.Duration
	onWait  func()

	mu  sync.Mutex // guards out, and is never held across a write
	out []byte

	writing sync.Mutex // is held across a write, and guards spare
	spare   []byte

	flushDue  chan struct{}
	isLeaving atomic.Bool
	// isServed says that Serve has begun, and served is closed once that has returned.
	isServed       atomic.Bool
	served, closed chan struct{}
	closeOnce      sync.Once
}

// Open dials a peer and calls logIn, whose reads and writes fail once ctx ends. It closes the socket if either fails.
func Open(ctx context.Context, dial func(context.Context) (net.Conn, error), logIn func(*Socket) error) error {
	conn, err := dial(ctx)
	if err != nil {
		return err
	}
	s := &Socket{conn: conn, flushDue: make(chan struct{}, 1), served: make(chan struct{}), closed: make(chan struct{})}
	stop := context.AfterFunc(ctx, s.Close)
	err = logIn(s)
	if !stop() {
		err = fmt.Errorf("the peer did not answer the login in time; check the protocol and the port in its URL: %w", ctx.Err())
	}
	if err != nil {
		s.Close()
	}
	return err
}

// KeepAlive is called once, at the end of the login. From then on beat is written every interval,
// and a read fails that waits longer than timeout. Either may be 0 for never.
func (s *Socket) KeepAlive(beat []byte, interval, timeout time.Duration) {
	s.timeout = timeout
	go func() {
		var ticks <-chan time.Time
		if interval > 0 {
			ticks = time.Tick(max(interval, minKeepAlive))
		}
		for {
			select {
			case <-s.closed:
				return
			case <-ticks:
				s.append(func(out []byte) []byte { return append(out, beat...) })
			case <-s.flushDue:
			}
			_ = s.Flush() // The reader finds out that the connection has failed.
		}
	}()
}

// Serve calls read, which reads until the connection ends. onWait is called whenever that has to wait for more input.
func (s *Socket) Serve(onWait func(), read func() error) error {
	s.onWait = onWait
	s.isServed.Store(true)
	defer close(s.served)
	return read()
}

// Read implements io.Reader. Only the time that it waits counts as the peer's silence.
func (s *Socket) Read(b []byte) (int, error) {
	if s.onWait != nil {
		s.onWait()
	}
	if s.timeout > 0 {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.timeout)) // The read fails too if this does.
	}
	n, err := s.conn.Read(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the peer has been silent for %s", s.timeout)
	}
	return n, err
}

// append returns how much is buffered afterwards. Nothing follows a goodbye.
func (s *Socket) append(encode func(out []byte) []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isLeaving.Load() {
		s.out = encode(s.out)
	}
	return len(s.out)
}

// Write buffers what encode appends, and writes the buffer if that is large. No two calls of encode overlap.
func (s *Socket) Write(encode func(out []byte) []byte) error {
	if s.append(encode) >= flushSize {
		return s.Flush()
	}
	return nil
}

// Post is Write and Flush for the goroutine that reads. It never blocks.
func (s *Socket) Post(encode func(out []byte) []byte) {
	s.append(encode)
	select {
	case s.flushDue <- struct{}{}:
	default:
	}
}

// Flush writes what has been buffered.
func (s *Socket) Flush() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	out := s.out
	s.out = s.spare[:0]
	s.mu.Unlock()
	s.spare = out
	if cap(out) > maxKeptOutput {
		s.spare = nil
	}
	if len(out) == 0 {
		return nil
	}
	_, err := s.conn.Write(out)
	return err
}

// IsLeaving reports whether the goodbye has been said. A message that comes after that cannot be acknowledged.
func (s *Socket) IsLeaving() bool { return s.isLeaving.Load() }

// Leave writes a goodbye and closes the socket. In between it lets Serve read the answer, since
// closing a socket that has unread input could discard the last acknowledgements.
func (s *Socket) Leave(goodbye func(out []byte) []byte) {
	timer := time.AfterFunc(goodbyeTime, s.Close)
	defer timer.Stop()
	s.append(func(out []byte) []byte {
		s.isLeaving.Store(true)
		return goodbye(out)
	})
	if s.Flush() == nil && s.isServed.Load() {
		select {
		case <-s.served:
		case <-s.closed:
		}
	}
	s.Close()
}

// Close ends the connection at once.
func (s *Socket) Close() {
	s.closeOnce.Do(func() {
		close(s.closed)
		_ = s.conn.Close()
	})
}

// Quote returns the start of what a peer has said, on one line and without the password, which a peer may repeat.
func Quote(text, password string) string {
	if password != "" {
		text = strings.ReplaceAll(text, password, "***")
	}
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxQuote)], "")
}
