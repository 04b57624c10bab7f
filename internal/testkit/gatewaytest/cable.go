package gatewaytest

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Way is a direction along a Cable.
type Way int

// The ways are Out from the side that dials, and Back to it.
const (
	Out Way = iota
	Back
)

// A Cable is a TCP proxy for a bridge to dial, into which a test can inject faults. Its address stays the same while
// the gateway behind it restarts.
type Cable struct {
	listener net.Listener
	workers  sync.WaitGroup
	carried  [2]atomic.Int64
	damage   [2]atomic.Bool
	delay    atomic.Int64
	accepted atomic.Int64

	mu     sync.Mutex
	target func() string
	barred bool
	conns  []*cableConn
}

// A cableConn is one connection through a cable.
type cableConn struct {
	toward [2]net.Conn
	muted  [2]atomic.Bool
}

// NewCable starts a cable that has no target yet. It is closed when the test ends.
func NewCable(t testing.TB) *Cable {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c := &Cable{listener: listener, target: func() string { return "" }}
	c.workers.Go(c.accept)
	t.Cleanup(func() {
		listener.Close()
		c.Cut()
		c.workers.Wait()
	})
	return c
}

// Bridge returns the TOML of a bridge whose peers are the cables, with these lines of options.
func Bridge(name, options string, cables ...*Cable) string {
	var peers []string
	for _, c := range cables {
		peers = append(peers, "bridge://"+c.listener.Addr().String())
	}
	return fmt.Sprintf("\n[[bridge]]\nname = %q\npeers = %q\n%s\n", name, strings.Join(peers, ","), options)
}

// Addr returns the host and port that a bridge dials.
func (c *Cable) Addr() string { return c.listener.Addr().String() }

func (c *Cable) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *Cable) eachConn(change func(*cableConn)) {
	c.locked(func() {
		for _, s := range c.conns {
			change(s)
		}
	})
}

// Plug sets the cable's target. Each new connection goes to the address that target returns at that time, or is closed
// if that is empty.
func (c *Cable) Plug(target func() string) *Cable {
	c.locked(func() { c.target = target })
	return c
}

// Bar refuses new connections until Restore.
func (c *Cable) Bar() { c.locked(func() { c.barred = true }) }

// Cut refuses new connections, and closes the open ones. Data in transit is lost.
func (c *Cable) Cut() {
	c.Bar()
	c.eachConn(func(s *cableConn) {
		s.toward[Out].Close()
		s.toward[Back].Close()
	})
	c.locked(func() { c.conns = nil })
}

// Restore lets new connections through again.
func (c *Cable) Restore() { c.locked(func() { c.barred = false }) }

// Mute makes the open connections discard everything that goes in these directions, including their closing.
func (c *Cable) Mute(ways ...Way) {
	c.eachConn(func(s *cableConn) {
		for _, way := range ways {
			s.muted[way].Store(true)
		}
	})
}

// HalfOpen closes the open connections on the dialling side only, so that the other side does not notice.
func (c *Cable) HalfOpen() {
	c.Mute(Out, Back)
	c.eachConn(func(s *cableConn) { s.toward[Back].Close() })
}

// Delay delays every byte by half of a round trip.
func (c *Cable) Delay(roundTrip time.Duration) { c.delay.Store(int64(roundTrip / 2)) }

// Damage changes one of the next bytes that go one way.
func (c *Cable) Damage(way Way) { c.damage[way].Store(true) }

// Insert adds bytes to what the open connections carry one way.
func (c *Cable) Insert(way Way, bytes []byte) {
	c.eachConn(func(s *cableConn) { _, _ = s.toward[way].Write(bytes) }) // Some connections have ended.
}

// Carried counts the bytes that have entered the cable to go one way.
func (c *Cable) Carried(way Way) int { return int(c.carried[way].Load()) }

// Accepted counts the connections so far, those closed at once included.
func (c *Cable) Accepted() int { return int(c.accepted.Load()) }

func (c *Cable) accept() {
	for {
		dialler, err := c.listener.Accept()
		if err != nil {
			return
		}
		c.accepted.Add(1)
		c.locked(func() { c.connect(dialler) })
	}
}

func (c *Cable) connect(dialler net.Conn) {
	if address := c.target(); address != "" && !c.barred {
		if listener, err := net.Dial("tcp", address); err == nil {
			s := &cableConn{toward: [2]net.Conn{Out: listener, Back: dialler}}
			c.conns = append(c.conns, s)
			c.pass(s, Out)
			c.pass(s, Back)
			return
		}
	}
	dialler.Close()
}

func (c *Cable) pass(s *cableConn, way Way) {
	type piece struct {
		bytes []byte
		due   time.Time
	}
	pieces := make(chan piece, 4096)
	c.workers.Go(func() {
		defer close(pieces)
		for buf := make([]byte, 64<<10); ; {
			n, err := s.toward[1-way].Read(buf)
			if err != nil {
				return
			}
			c.carried[way].Add(int64(n))
			if c.damage[way].Swap(false) {
				buf[n/2] ^= 0x10
			}
			pieces <- piece{slices.Clone(buf[:n]), time.Now().Add(time.Duration(c.delay.Load()))}
		}
	})
	c.workers.Go(func() {
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			if !s.muted[way].Load() {
				_, _ = s.toward[way].Write(p.bytes) // the other way's reader sees the end
			}
		}
		if !s.muted[way].Load() {
			s.toward[way].Close()
		}
	})
}
