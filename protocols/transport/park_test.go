//go:build linux

package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
)

// oneLoop returns a Poller whose connections all share a loop.
func oneLoop(t *testing.T) *Poller {
	t.Helper()
	p, err := NewPoller()
	must(t, err)
	t.Cleanup(p.Close)
	return &Poller{loops: p.loops[:1]}
}

// run is serve for a connection that may be parked. It returns once that has happened for the first time.
func run(t *testing.T, p *Poller, c *Conn, h Handler) <-chan error {
	ended := make(chan error, 1)
	c.SetPoller(p)
	go c.Run(h, func(err error) {
		c.Close()
		ended <- err
		close(ended)
	})
	t.Cleanup(func() {
		c.Interrupt(ErrDone)
		_ = await(t, ended)
	})
	awaitParked(t, c)
	return ended
}

func awaitParked(t *testing.T, c *Conn) {
	t.Helper()
	until(t, "the connection to be parked", func() bool { return c.parking.state.Load() == parked })
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(testTimeout)
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	for !holds() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", testTimeout, what)
		}
		<-poll.C
	}
}

// holdsBufferWhileParked takes the connection over while it looks, because only its reader may touch the input.
func holdsBufferWhileParked(t *testing.T, c *Conn) bool {
	t.Helper()
	for !c.parking.state.CompareAndSwap(parked, running) {
		awaitParked(t, c)
	}
	holdsBuffer := c.in.buf != nil
	go c.resume(0)
	return holdsBuffer
}

// A framedPeer sends each write as a WebSocket message.
type framedPeer struct{ net.Conn }

func (p framedPeer) Write(b []byte) (int, error) {
	return io.WriteString(p.Conn, clientFrame(wholeBinary, string(b)))
}

func overTLS(t *testing.T) (c *Conn, peer net.Conn) {
	t.Helper()
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	plain, socket := overTCP(t)
	server := tls.Server(Bottom(plain.socket.Conn), certified.TLS)
	client := tls.Client(socket, &tls.Config{InsecureSkipVerify: true})
	handshake := make(chan error, 1)
	go func() { handshake <- client.Handshake() }()
	must(t, server.Handshake())
	must(t, await(t, handshake))
	return NewConn(server), client
}

var layers = map[string]func(*testing.T) (*Conn, net.Conn){
	"TCP": overTCP,
	"TLS": overTLS,
	"PROXY": func(t *testing.T) (*Conn, net.Conn) {
		plain, peer := overTCP(t)
		write(t, peer, "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n")
		proxied := proxyproto.NewConn(Bottom(plain.socket.Conn))
		_, err := proxied.Read(nil)
		must(t, err)
		return NewConn(proxied), peer
	},
	"WebSocket": func(t *testing.T) (*Conn, net.Conn) {
		c, peer, _ := overWebSocket(t, "")
		return c, framedPeer{peer}
	},
}

func TestAConnectionIsParkedBetweenMessagesAndAfterABurst(t *testing.T) {
	t.Parallel()
	for name, connect := range layers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, peer := connect(t)
			got := make(chan string, 1000)
			run(t, oneLoop(t), c, collect(got))
			write(t, peer, "one\ntw")
			await(t, got)
			awaitParked(t, c)
			write(t, peer, "o\n")
			if line := await(t, got); line != "two" {
				t.Fatalf("got %q, want the line that was cut by the parking", line)
			}

			for i := range cap(got) {
				write(t, peer, fmt.Sprintln(i, strings.Repeat("x", i)))
			}
			for i := range cap(got) {
				if line := await(t, got); !strings.HasPrefix(line, fmt.Sprint(i, " ")) {
					t.Fatalf("got %.20q as line %d of the burst", line, i)
				}
			}
			if holdsBufferWhileParked(t, c) {
				t.Error("the parked connection holds a buffer")
			}
			peer.Close()
		})
	}
}

func TestAnEndThatComesWithTheLastInputIsNoticed(t *testing.T) {
	t.Parallel()
	for name, connect := range layers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, peer := connect(t)
			got, proceed := make(chan string, 2), make(chan struct{})
			ended := run(t, oneLoop(t), c, lines{handle: func(line string) error {
				got <- line
				<-proceed
				return nil
			}})
			// The handler is held, so that one short read takes the last line while the end waits behind it.
			write(t, peer, "first\n")
			await(t, got)
			write(t, peer, "last\n")
			peer.Close()
			close(proceed)
			err := await(t, ended)
			if line := await(t, got); line != "last" || !IsOrderly(err) {
				t.Errorf("got %q and ended with %v, want the last line and a hangup", line, err)
			}
		})
	}
}

func TestInterruptAndTheIdleTimeoutEndAParkedConnection(t *testing.T) {
	t.Parallel()
	p, reason := oneLoop(t), errors.New("kicked")
	for want, end := range map[error]func(*Conn){
		reason:  func(c *Conn) { c.Interrupt(reason) },
		ErrIdle: func(c *Conn) { c.SetIdleTimeout(time.Millisecond) },
	} {
		c, peer := overTCP(t)
		ended := run(t, p, c, collect(nil))
		end(c)
		_, _ = io.ReadAll(peer)
		peer.Close()
		if err := await(t, ended); !errors.Is(err, want) {
			t.Errorf("ended with %v, want %v", err, want)
		}
	}
}

type flushFunc func()

func (f flushFunc) Flush() { f() }

func TestAHandlerThatBlocksHoldsUpNeitherOthersNorItsOutput(t *testing.T) {
	t.Parallel()
	p := oneLoop(t)
	flushed, proceed, got := make(chan bool, 1), make(chan struct{}), make(chan string, 1)
	blocking, blockingPeer := overTCP(t)
	run(t, p, blocking, lines{handle: func(string) error {
		if !blocking.FlushLater(flushFunc(func() { flushed <- true })) {
			flushed <- true
		}
		<-proceed
		return nil
	}})
	other, otherPeer := overTCP(t)
	run(t, p, other, collect(got))

	write(t, blockingPeer, "blocks\n")
	await(t, flushed)
	write(t, otherPeer, "passes\n")
	await(t, got)
	close(proceed)
	awaitParked(t, blocking)
	blockingPeer.Close()
	otherPeer.Close()
}

func TestAParkedConnectionSendsMoreThanItsSocketHoldsAndIsClosedOnce(t *testing.T) {
	t.Parallel()
	for name, connect := range layers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, peer := connect(t)
			closes := 0
			c.raw.tcp.onClose = func() { closes++ }
			got := make(chan string, 1)
			ended := run(t, oneLoop(t), c, collect(got))
			if c.raw.tcp.mayDetach() {
				t.Error("the parked connection is still in Go's poller")
			}
			const size = 16 << 20
			offer(c, strings.Repeat("x", size-1)+"\n")
			write(t, peer, "while the write is blocked\n")
			await(t, got)
			awaitParked(t, c)
			_, err := io.CopyN(io.Discard, peer, size)
			must(t, err)
			write(t, peer, "afterwards\n")
			await(t, got)
			peer.Close()
			if err := await(t, ended); !IsOrderly(err) || closes != 1 {
				t.Errorf("ended with %v, and was closed %d times", err, closes)
			}
		})
	}
}

// This test counts goroutines, so it runs alone.
func TestParkedConnectionsHoldNoGoroutine(t *testing.T) {
	const count = 200
	p, before := oneLoop(t), runtime.NumGoroutine()
	for range count {
		c, peer := overTCP(t)
		run(t, p, c, collect(nil))
		t.Cleanup(func() { peer.Close() })
	}
	if more := runtime.NumGoroutine() - before; more > count/10 {
		t.Errorf("%d parked connections have %d goroutines", count, more)
	}
}

// The connection cannot be watched again once its socket is closed, and finds that out in a turn of the loop's.
func TestAConnectionThatCannotBeWatchedHandsItsLoopOn(t *testing.T) {
	t.Parallel()
	p := oneLoop(t)
	c, peer := overTCP(t)
	ended := run(t, p, c, lines{handle: func(string) error { return c.socket.Close() }})
	write(t, peer, "close\n")
	if err := await(t, ended); !IsOrderly(err) {
		t.Errorf("ended with %v, want a hangup", err)
	}

	other, otherPeer := overTCP(t)
	got := make(chan string, 1)
	run(t, p, other, collect(got))
	write(t, otherPeer, "passes\n")
	await(t, got)
	otherPeer.Close()
}

// A handshake's timeout may close a socket that is parked already, and the kernel then gives its descriptor to another.
func TestAClosedConnectionLeavesTheNextOwnerOfItsDescriptorWatched(t *testing.T) {
	t.Parallel()
	p := oneLoop(t)
	c, peer := overTCP(t)
	got := make(chan string, 1)
	run(t, p, c, collect(got))

	former := &Conn{parking: parking{loop: p.loops[0], isWatched: true, watchedFD: c.parking.watchedFD}}
	former.unwatch()
	write(t, peer, "still heard\n")
	await(t, got)
	peer.Close()
}

// Close relies on this to read what is left, so that the peer gets its last frame and not a reset.
func TestTLSCanBeReadAfterADeadlineOnceItHasBeenParked(t *testing.T) {
	t.Parallel()
	c, peer := overTLS(t)
	defer c.socket.Close()
	c.raw.tcp.detach()
	c.socket.failReads()
	got := make([]byte, 1)
	if _, err := c.socket.Read(got); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got the error %v, want the deadline's", err)
	}
	c.socket.allowReads()
	write(t, peer, "x")
	_, err := c.socket.Read(got)
	must(t, err)
}

// isSendingAlert reports whether any goroutine is in the function of crypto/tls that sends an alert.
func isSendingAlert() bool {
	stacks := make([]byte, 1<<20)
	size := runtime.Stack(stacks, true)
	return strings.Contains(string(stacks[:size]), "tls.(*Conn).sendAlert(")
}

// TLS answers a bad record from within the read, and that alert waits for the write that is under way.
func TestInterruptEndsATLSReadThatWaitsForABlockedWrite(t *testing.T) {
	t.Parallel()
	c, peer := overTLS(t)
	defer peer.Close()
	ended := run(t, oneLoop(t), c, collect(nil))
	offer(c, strings.Repeat("x", 16<<20))
	_, err := peer.Read(make([]byte, 1)) // The write has begun, and it is larger than the sockets hold.
	must(t, err)

	const badRecord = "\x17\x03\x03\x00\x01x"
	write(t, peer.(*tls.Conn).NetConn(), badRecord)
	until(t, "the reader to take the record", isSendingAlert)
	c.Interrupt(ErrIdle)
	if err := await(t, ended); !errors.Is(err, ErrIdle) {
		t.Errorf("ended with %v, want the reason of the Interrupt", err)
	}
}
