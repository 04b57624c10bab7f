// Package stomp_test checks a running gateway from the outside, as STOMP clients meet it.
// A comment such as `1.2 "Value Encoding"` names a version of the specification and its section.
package stomp_test

import (
	"flag"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

type (
	gateway = gatewaytest.Gateway
	client  = gatewaytest.STOMP
	frame   = gatewaytest.STOMPFrame
)

const (
	individual = "ack:client-individual"
	cumulative = "ack:client"
	transient  = "persistent:false"
	// A marker is sent behind what must not arrive.
	marker = "marker"
)

var versions = []string{"1.0", "1.1", "1.2"}

// The tests mostly wait for disks and timers, so more run at once than there are cores, unless the command line says.
func TestMain(m *testing.M) {
	gatewaytest.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "24")
	os.Exit(m.Run())
}

// sized returns the size for a quick run, or the full one under the build tag long.
func sized(quick, full int) int {
	if long {
		return full
	}
	return quick
}

// start makes the test parallel, and gives it a gateway with these lines of configuration.
func start(t *testing.T, toml ...string) *gateway {
	t.Helper()
	t.Parallel()
	return gatewaytest.Start(t, strings.Join(toml, "\n"))
}

// dial and connect are for subtests, whose failures are not those of the gateway's owner.
func dial(t *testing.T, g *gateway) *client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", g.Addr("stomp"), gatewaytest.Timeout)
	if err != nil {
		t.Fatal(err)
	}
	return gatewaytest.NewSTOMP(t, conn)
}

func connect(t *testing.T, g *gateway, headers ...string) *client {
	t.Helper()
	return dial(t, g).Connect(headers...)
}

// eachVersion runs a subtest with a client of each version, and a queue of its own.
func eachVersion(t *testing.T, g *gateway, test func(t *testing.T, c *client, queue string)) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) { test(t, connect(t, g, "accept-version:"+version), "/queue/v"+version) })
	}
}

// numbers returns the bodies from first up to, but without, end.
func numbers(first, end int) []string {
	bodies := make([]string, 0, end-first)
	for n := first; n < end; n++ {
		bodies = append(bodies, strconv.Itoa(n))
	}
	return bodies
}

// sendAll sends the bodies in one write, and waits for the receipt of the last.
func sendAll(c *client, destination string, bodies []string, headers ...string) {
	var wire strings.Builder
	addressed := append([]string{"destination:" + destination}, headers...)
	for _, body := range bodies[:len(bodies)-1] {
		wire.WriteString(c.Encode("SEND", body, addressed...))
	}
	c.Write(wire.String())
	c.Send(destination, bodies[len(bodies)-1], headers...)
}

// drain requires a queue that has no consumer to hold just these bodies, and takes them.
func drain(t *testing.T, g *gateway, queue string, bodies ...string) []frame {
	t.Helper()
	c := connect(t, g)
	c.Send(queue, marker, "priority:0")
	messages := c.Subscribe("drain", queue).ExpectAll(bodies...)
	c.Expect(marker)
	c.Disconnect()
	return messages
}

// wantHeaders requires each "name:value" to be the only header of that name.
func wantHeaders(t *testing.T, f frame, headers ...string) {
	t.Helper()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		if got := f.Values(name); len(got) != 1 || got[0] != value {
			t.Errorf("header %q is %q, want %q, in %s", name, got, value, f)
		}
	}
}

func wantNoHeaders(t *testing.T, f frame, names ...string) {
	t.Helper()
	for _, name := range names {
		if f.Has(name) {
			t.Errorf("got a header %q, want none, in %s", name, f)
		}
	}
}

// wantError requires an ERROR whose message has all of the texts, and then the connection's end.
func wantError(t *testing.T, c *client, texts ...string) frame {
	t.Helper()
	f := c.AwaitError()
	for _, text := range texts {
		if !strings.Contains(f.Get("message"), text) {
			t.Errorf("the error %q does not say %q", f.Get("message"), text)
		}
	}
	return f
}

// refused requires a frame to get an ERROR in place of its receipt.
func refused(t *testing.T, c *client, cause, command string, headers ...string) {
	t.Helper()
	c.Post(command, "", append([]string{"receipt:refused"}, headers...)...)
	wantHeaders(t, wantError(t, c, cause), "receipt-id:refused")
}

func awaitDepth(t *testing.T, g *gateway, queue string, want int) {
	t.Helper()
	gatewaytest.Until(t, "a depth of "+strconv.Itoa(want)+" in "+queue, func() bool { return g.Destination(queue).Depth == want })
}

func wantDropped(t *testing.T, g *gateway, where string, want int) {
	t.Helper()
	if got := g.Status().Dropped[where]; got != want {
		t.Errorf("%d messages are counted as dropped for %q, want %d", got, where, want)
	}
}
