// Package brokers_test bridges real gateways to other brokers over STOMP and OpenWire. The cases in common_test.go
// run against a second gateway, and with the tag clients also against ActiveMQ and RabbitMQ.
package brokers_test

import (
	"flag"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/brokertest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The tests mostly wait for a bridge to dial again.
	gatewaytest.UseMemoryStoreUnlessLong()
	m.Run()
}

// A peer is a broker that has the users of package brokertest. Several tests share it.
type peer struct {
	addr func(scheme string) string
	// crash kills the broker, and starts it again.
	crash func()
}

// A site is one test's view of a peer, and the gateway that has a bridge to that.
type site struct {
	*gatewaytest.Gateway
	t      *testing.T
	peer   *peer
	scheme string
	cable  *gatewaytest.Cable
	// prefix begins the names that only this test uses at the peer.
	prefix string
	// These may be changed before start. The bridge's options and the gateway's other settings are TOML.
	user, password, options, settings string
}

func newSite(t *testing.T, p *peer, scheme string) *site {
	return &site{
		t: t, peer: p, scheme: scheme, cable: gatewaytest.NewCable(t).Plug(func() string { return p.addr(scheme) }),
		prefix: scheme + "-" + path.Base(t.Name()), user: brokertest.Admin, password: brokertest.Password,
	}
}

// startWithOpenWire runs a gateway that takes JMS clients too.
func startWithOpenWire(t *testing.T, toml string) *gatewaytest.Gateway {
	t.Helper()
	return gatewaytest.StartIn(t, t.TempDir(), fmt.Sprintf("listen = %q\n%s", gatewaytest.FreePorts+",openwire://127.0.0.1:0", toml))
}

// start runs the gateway, with a bridge that is named old.
func (s *site) start(routes ...string) *site {
	s.t.Helper()
	s.Gateway = startWithOpenWire(s.t, fmt.Sprintf(
		"%s\n[[bridge]]\nname = \"old\"\npeers = \"%s://%s\"\nuser = %q\npassword = %q\nclient_id = %q\n%s\n%s",
		s.settings, s.scheme, s.cable.Addr(), s.user, s.password, s.prefix, s.options, strings.Join(routes, "")))
	return s
}

// plainRoute returns the TOML of a route that renames nothing.
func plainRoute(direction, match string) string {
	return fmt.Sprintf("[[bridge.route]]\ndirection = %q\nmatch = %q\n", direction, match)
}

// route returns the TOML of a route that leads to the test's own names at the peer.
func (s *site) route(direction, match string) string {
	return plainRoute(direction, match) + fmt.Sprintf("remote_prefix = \"%s.\"\n", s.prefix)
}

// remote returns the peer's name for a destination of one of the test's routes.
func (s *site) remote(destination string) string {
	kind, levels, _ := strings.Cut(destination[1:], "/")
	return "/" + kind + "/" + s.prefix + "." + levels
}

// atPeer returns a new STOMP client of the peer.
func (s *site) atPeer() *gatewaytest.STOMP {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.peer.addr("stomp"))
	if err != nil {
		s.t.Fatal(err)
	}
	return gatewaytest.NewSTOMP(s.t, conn).Connect("login:"+brokertest.Admin, "passcode:"+brokertest.Password)
}

// A link is what the API says of the bridge.
type link struct {
	State, Reason, Stalled string
	Backlog                int
}

// awaitLink waits until the bridge's status fits, and returns it.
func (s *site) awaitLink(what string, fits func(link) bool) (l link) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the bridge is %+v", l)
		}
	}()
	gatewaytest.Until(s.t, what, func() bool {
		var answer struct{ Items []link }
		s.Get("/api/v1/bridges", &answer)
		l = answer.Items[0]
		return fits(l)
	})
	return l
}

func (s *site) awaitUp() {
	s.t.Helper()
	s.awaitLink("the bridge is up", func(l link) bool { return l.State == "up" })
}

func (s *site) awaitDown(because string) link {
	s.t.Helper()
	return s.awaitLink("the bridge is down with "+because, func(l link) bool { return l.State != "up" && strings.Contains(l.Reason, because) })
}

func (s *site) awaitStalled(because string) {
	s.t.Helper()
	s.awaitLink("the bridge is stalled by "+because, func(l link) bool { return strings.Contains(l.Stalled, because) })
}

// sendNumbers sends persistent messages, and waits until each is confirmed.
func sendNumbers(c *gatewaytest.STOMP, destination string, first, end int) {
	for _, body := range gatewaytest.Numbers(first, end) {
		c.Send(destination, body, "persistent:true")
	}
}

// expectNumbers requires the numbers from 0 up to end, in order. Any of them may come again later.
func expectNumbers(t *testing.T, c *gatewaytest.STOMP, end int) {
	t.Helper()
	for next := 0; next < end; {
		m := c.Message()
		n, err := strconv.Atoi(m.Body)
		if err != nil || n > next {
			t.Fatalf("got %q from %s, want %d or a repeat", m.Body, m.Get("destination"), next)
		}
		next = max(next, n+1)
	}
}

// expectHeaders requires a frame to have each "name:value".
func expectHeaders(t *testing.T, f gatewaytest.STOMPFrame, headers ...string) {
	t.Helper()
	for _, header := range headers {
		key, want, _ := strings.Cut(header, ":")
		if got := f.Get(key); got != want {
			t.Errorf("header %s is %q, want %q in %s", key, got, want, f.Head)
		}
	}
}
