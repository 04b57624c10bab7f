package bridge_test

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	preamble = "TRESTLE-BRIDGE 1 1\n\n\x00"
	// openWire is how ActiveMQ's port 61616 greets: a length, the type of WireFormatInfo, its magic and a version.
	openWire = "\x00\x00\x01\x52\x01ActiveMQ\x00\x00\x00\x0c\x01\x00\x00\x01\x40"
)

// header begins a frame that declares a length.
func header(length uint32, frameType byte) []byte {
	h := append(binary.LittleEndian.AppendUint32(nil, length), frameType)
	return append(h, 0xA5^h[0]^h[1]^h[2]^h[3]^h[4])
}

// mock returns the address of a server that says one thing to whoever connects, and then only listens.
func mock(t *testing.T, handshake string) func() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, handshake)
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	})
	t.Cleanup(func() { listener.Close(); serving.Wait() })
	return listener.Addr().String
}

// wantOneWarning requires one line that warns of a cause.
func wantOneWarning(t *testing.T, g *node, cause string) {
	t.Helper()
	g.AwaitLog(`"warn"`, cause)
	count := 0
	for line := range strings.Lines(g.Log()) {
		if strings.Contains(line, `"warn"`) && strings.Contains(line, cause) {
			count++
		}
	}
	equal(t, "the count of warnings with "+cause, count, 1)
}

// wantRefused requires a reason in the API, and no more than one line for several dials.
func wantRefused(t *testing.T, g *node, bridge string, c *cable, cause string) {
	t.Helper()
	gatewaytest.Until(t, "four dials", func() bool { return c.Accepted() >= 4 })
	awaitLink(t, g, bridge, "the reason "+cause, func(l gatewaytest.Link) bool { return l.State == "down" && strings.Contains(l.Reason, cause) })
	wantOneWarning(t, g, cause)
}

func TestWrongPeerIsNamedOnceAndLosesNothing(t *testing.T) {
	t.Parallel()
	type target = func() string
	says := func(handshake string) func(*testing.T, *node) target {
		return func(t *testing.T, _ *node) target { return mock(t, handshake) }
	}
	port := func(scheme string) func(*testing.T, *node) target {
		return func(_ *testing.T, b *node) target {
			address := b.Addr(scheme)
			return func() string { return address }
		}
	}
	for name, tc := range map[string]struct {
		peer           func(t *testing.T, b *node) target
		cause, timeout string
	}{
		"its namesake":    {func(t *testing.T, _ *node) target { return gatewaytest.StartNode(t, "a", "").BridgeAddr }, "both gateways are named", "10s"},
		"unknown version": {says("TRESTLE-BRIDGE 7 9\n\n\x00"), "upgrade the older", "10s"},
		"STOMP port":      {port("stomp"), "is no bridge", "10s"},
		"HTTP port":       {port("http"), "is no bridge", "10s"},
		"ActiveMQ":        {says(openWire), "OpenWire", "10s"},
		"silent":          {says(""), "did not answer as a bridge", "100ms"},
		"damaged frame":   {says(preamble + string(header(2, 1)) + "xxsum!"), "damaged", "10s"},
		"oversized frame": {says(preamble + string(header(2<<20, 1))), "declares 2097152 bytes", "10s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := gatewaytest.StartNode(t, "b", "")
			peer := tc.peer(t, b)
			c := gatewaytest.NewCable(t).Plug(peer)
			a := gatewaytest.StartNode(t, "a", gatewaytest.Bridge("ab", "timeout = '"+tc.timeout+"'", c))
			a.STOMP().Send("/queue/jobs", "kept")
			wantRefused(t, a, "ab", c, tc.cause)
			c.Plug(b.BridgeAddr)
			b.STOMP().Subscribe("s", "/queue/jobs").Expect("kept")
		})
	}
}

func TestSelfDialIsLoggedOnce(t *testing.T) {
	t.Parallel()
	c := gatewaytest.NewCable(t)
	a := gatewaytest.StartNode(t, "a", gatewaytest.Bridge("ab", "", c))
	c.Plug(a.BridgeAddr)
	wantRefused(t, a, "ab", c, "dials its own gateway")
}

func TestSecondGatewayWithOneNameIsKeptOut(t *testing.T) {
	n := wire(t, "ab", nil)
	first, c := subscribe(t, n.a, "/queue/jobs", n.b), gatewaytest.NewCable(t).Plug(n.b.BridgeAddr)
	twin := gatewaytest.StartNode(t, "a", gatewaytest.Bridge("ab", "", c))
	twin.STOMP().Subscribe("s", "/queue/jobs")
	wantRefused(t, twin, "ab", c, "another gateway named")
	wantOneWarning(t, n.b, "another gateway named")
	n.b.STOMP().SendAll("/queue/jobs", numbers(0, 10))
	first.ExpectAll(numbers(0, 10)...)
}

func TestListenerNamesAWrongCallerOnce(t *testing.T) {
	t.Parallel()
	g := gatewaytest.StartNode(t, "a", "")
	for handshake, cause := range map[string]string{
		"TRESTLE-BRIDGE 7 9\n\n\x00":          "upgrade the older",
		"CONNECT\naccept-version:1.2\n\n\x00": "is no bridge",
		openWire:                              "OpenWire",
		preamble + string(header(2<<20, 1)):   "declares 2097152 bytes",
	} {
		for range 3 {
			conn, err := net.Dial("tcp", g.BridgeAddr())
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.WriteString(conn, handshake)
			if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), cause) {
				t.Errorf("%q was answered with %q, want %q", handshake, answer, cause)
			}
			conn.Close()
		}
		wantOneWarning(t, g, cause)
	}
}

func TestBadFrameOnALiveLinkIsNamedOnceAndLosesNothing(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*cable){
		"damaged":                   func(c *cable) { c.Damage(out) },
		"declares 1073741824 bytes": func(c *cable) { c.Insert(out, header(1<<30, 7)) },
	} {
		t.Run(cause, func(t *testing.T) {
			n := wire(t, "ab", nil)
			consumer := subscribe(t, n.b, "/queue/jobs", n.a)
			n.cables["ab"].Bar()
			spoil(n.cables["ab"])
			n.a.STOMP().SendAll("/queue/jobs", numbers(0, 50))
			awaitLink(t, n.b, "ab", "the reason", func(l gatewaytest.Link) bool { return strings.Contains(l.Reason, cause) })
			n.cables["ab"].Restore()
			expectOnly(consumer, n.a, "/queue/jobs", numbers(0, 50)...)
			wantOneWarning(t, n.b, cause)
		})
	}
}
