// Package mqtt_test checks bridges from real gateways to other makers' MQTT brokers, over sockets that can be cut.
// The peer is mochi, and with the tag clients Mosquitto too.
package mqtt_test

import (
	"flag"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

type (
	client  = gatewaytest.MQTT
	version = gatewaytest.MQTTVersion
)

const (
	v3, v5 = gatewaytest.MQTT311, gatewaytest.MQTT5
	// A marker is sent behind what must not arrive.
	marker      = "marker"
	backlog     = "/queue/$bridge.out.cloud"
	deadLetters = "/queue/DLQ.$bridge.out.cloud"
)

var numbers = gatewaytest.Numbers

// The tests mostly wait, so more run at once than there are cores, unless the command line says.
func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	gatewaytest.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "12")
	m.Run()
}

// peerOptions are what the tests ask of either broker.
type peerOptions struct {
	// deniesSecret refuses publishes to the topic "secret".
	deniesSecret bool
	// password, unless it is empty, is required of every client, with the user "edge".
	password      string
	maxPacketSize int
	maxInFlight   int
	onlyQoS0      bool
	// authority, unless it is nil, makes the bridge's listener need TLS and a client certificate.
	authority *certtest.Authority
	webSocket bool
}

// A broker starts a broker that has no data, with one address for the test's clients and one for the bridge.
// kill ends it with no goodbye, and may be called twice.
type broker func(t *testing.T, o peerOptions) (forClients, forBridge string, kill func())

var brokers = map[string]broker{"mochi": startMochi}

// A site is a peer, the cable that leads to it, and the gateway that dials it.
type site struct {
	*testing.T
	broker  string
	version version
	cable   *gatewaytest.Cable
	gateway *gatewaytest.Node
	// link returns what the gateway says of the bridge.
	link func() gatewaytest.Link

	options    peerOptions
	forClients string
	forBridge  atomic.Pointer[string]
	stopPeer   func()
}

// eachPeer runs a test against each broker, in each of the versions.
func eachPeer(t *testing.T, o peerOptions, test func(*site), versions ...version) {
	t.Parallel()
	for name := range brokers {
		for _, v := range versions {
			t.Run(fmt.Sprint(name, " ", v), func(t *testing.T) {
				t.Parallel()
				s := &site{T: t, broker: name, version: v, options: o}
				s.startPeer()
				s.cable = gatewaytest.NewCable(t).Plug(func() string { return *s.forBridge.Load() })
				test(s)
			})
		}
	}
}

func (s *site) startPeer() {
	forClients, forBridge, kill := brokers[s.broker](s.T, s.options)
	s.Cleanup(kill)
	s.forClients, s.stopPeer = forClients, kill
	s.forBridge.Store(&forBridge)
}

// killPeer ends the peer, and keeps the bridge from its ports, which another process may take.
func (s *site) killPeer() {
	s.forBridge.Store(new(""))
	s.stopPeer()
}

// route returns the TOML of a route, with further lines.
func route(direction, match string, lines ...string) string {
	return fmt.Sprintf("\n[[bridge.route]]\ndirection = %q\nmatch = %q\n%s\n", direction, match, strings.Join(lines, "\n"))
}

// bridge returns the TOML of the bridge, followed by more. In MQTT 5 it leaves the version to the default.
func (s *site) bridge(more string) string {
	scheme := "mqtt"
	switch {
	case s.options.webSocket:
		scheme = "ws"
	case s.options.authority != nil:
		scheme = "mqtt+tls"
	}
	toml := fmt.Sprintf("[[bridge]]\nname = \"cloud\"\npeers = [\"%s://%s\"]\n", scheme, s.cable.Addr())
	if s.version == v3 {
		toml += "mqtt_version = \"3.1.1\"\n"
	}
	return toml + more
}

// start starts the gateway with this TOML, and waits for nothing.
func (s *site) start(toml string) {
	s.gateway = gatewaytest.StartNode(s.T, "edge", "name = \"edge\"\n"+toml)
	s.link = func() gatewaytest.Link { return s.gateway.Link("cloud") }
}

// connect starts the gateway with the bridge, and waits until that is up.
func (s *site) connect(more string) {
	s.Helper()
	s.start(s.bridge(more))
	s.await("up")
}

// reload gives the gateway's bridges and policies another TOML.
func (s *site) reload(toml string) {
	s.Helper()
	head := "name = \"edge\"\nlisten = [\"stomp://127.0.0.1:0\", \"mqtt://127.0.0.1:0\", \"http://127.0.0.1:0\", \"bridge://127.0.0.1:0\"]\n"
	if err := s.gateway.Reload(head + toml); err != nil {
		s.Fatal(err)
	}
}

func (s *site) awaitLink(what string, holds func(gatewaytest.Link) bool) (last gatewaytest.Link) {
	s.Helper()
	defer func() {
		if !holds(last) {
			s.Logf("the bridge was last %+v", last)
		}
	}()
	gatewaytest.Until(s.T, what, func() bool {
		last = s.link()
		return holds(last)
	})
	return last
}

func (s *site) await(state string) {
	s.Helper()
	s.awaitLink("the bridge to be "+state, func(l gatewaytest.Link) bool { return l.State == state })
}

func (s *site) awaitReason(text string) gatewaytest.Link {
	s.Helper()
	return s.awaitLink("the reason "+text, func(l gatewaytest.Link) bool { return l.State == "down" && strings.Contains(l.Reason, text) })
}

// awaitDrained waits until the peer has confirmed all that is for it.
func (s *site) awaitDrained() {
	s.Helper()
	s.awaitLink("an empty backlog", func(l gatewaytest.Link) bool { return l.Backlog == 0 })
}

func (s *site) cut() {
	s.Helper()
	s.cable.Cut()
	s.await("down")
}

func (s *site) restore() {
	s.Helper()
	s.cable.Restore()
	s.await("up")
}

var clients atomic.Int64

func newHello() gatewaytest.Hello { return gatewaytest.Hello{ID: fmt.Sprint("client", clients.Add(1))} }

// here connects a client to the gateway.
func (s *site) here() *client { return s.gateway.MQTT(v5, newHello().ID) }

// there connects a client to the peer.
func (s *site) there() *client { return s.thereAs(newHello()) }

func (s *site) thereAs(hello gatewaytest.Hello) *client {
	s.Helper()
	conn, err := net.Dial("tcp", s.forClients)
	if err != nil {
		s.Fatal(err)
	}
	return gatewaytest.NewMQTT(s.T, conn, v5).Connect(hello)
}

// publish publishes each payload at QoS 1. It takes any success, since brokers differ in which they report.
func (s *site) publish(c *client, topic string, payloads ...string) {
	s.Helper()
	for _, payload := range payloads {
		s.send(c, gatewaytest.Packet{Topic: topic, Payload: payload})
	}
}

func (s *site) retain(c *client, topic, payload string) {
	s.Helper()
	s.send(c, gatewaytest.Packet{Topic: topic, Payload: payload, Retain: true})
}

func (s *site) send(c *client, p gatewaytest.Packet) {
	s.Helper()
	p.Type, p.QoS = gatewaytest.Publish, 1
	if ack := c.Request(p); ack.Reason >= 0x80 {
		s.Fatalf("a publish to %s was refused with %v", p.Topic, ack)
	}
	c.Ping() // One broker confirms a message before it has routed that.
}

// retained returns a topic's retained value at the broker of a new client, or "".
func (s *site) retained(c *client, topic string) string {
	s.Helper()
	defer c.Close()
	end := "end/" + newHello().ID
	c.Subscribe(topic, 0).Subscribe(end, 0)
	c.Publish(end, "", 0)
	for {
		p := c.Message()
		if p.Retain || p.Topic == end {
			return p.Payload
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}
