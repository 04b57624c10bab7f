package brokers_test

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/brokertest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// startGateway runs a second gateway as the peer.
func startGateway(t *testing.T, settings string) (*gatewaytest.Gateway, *peer) {
	g := startWithOpenWire(t, fmt.Sprintf(`
[[user]]
name = %[1]q
password = %[3]q
publish = ["/queue/>", "/topic/>"]
subscribe = ["/queue/>", "/topic/>"]

[[user]]
name = %[2]q
password = %[3]q
publish = ["/queue/%[4]s.>"]
subscribe = ["/queue/%[4]s.>"]
%[5]s`, brokertest.Admin, brokertest.Limited, brokertest.Password, brokertest.Permitted, settings))
	var restarting sync.RWMutex
	addr := func(scheme string) string {
		restarting.RLock()
		defer restarting.RUnlock()
		return g.Addr(scheme)
	}
	return g, &peer{addr: addr, crash: func() {
		restarting.Lock()
		defer restarting.Unlock()
		g.Crash()
	}}
}

func TestGateway(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"stomp", "openwire"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			_, p := startGateway(t, "")
			commonCases.with(cases{"SilentPeer": testSilentPeer, "OtherProtocol": testOtherProtocol}).run(t, p, scheme)
			testKilledPeer(t, p, scheme)
		})
	}
}

func testSilentPeer(_ *testing.T, s *site) {
	s.options = `keepalive = "1s"`
	s.start(s.route("in", "/queue/in")).awaitUp()
	s.cable.Mute(gatewaytest.Back)
	s.AwaitLog("a link is down", "silent for")
}

func testOtherProtocol(_ *testing.T, s *site) {
	s.cable.Plug(func() string { return s.peer.addr("http") })
	s.options = `timeout = "1s"`
	s.start(s.route("in", "/queue/in")).awaitDown("check the protocol and the port")
}

func TestMessageThatIsTooLongForThePeerIsDeadLettered(t *testing.T) {
	t.Parallel()
	_, p := startGateway(t, "[limits]\nmax_message_size = \"1KiB\"")
	for _, scheme := range []string{"stomp", "openwire"} {
		s := newSite(t, p, scheme)
		long := strings.Repeat("x", 2000)
		here := s.start(s.route("out", "/queue/out")).STOMP()
		here.SendAll("/queue/out", []string{"first", long, "last"})
		s.atPeer().Subscribe("out", s.remote("/queue/out")).ExpectAll("first", "last")
		here.Subscribe("dead", "/queue/DLQ.out").Expect(long)
	}
}

func TestMessageWaitsWhileThePeersQueueIsFull(t *testing.T) {
	t.Parallel()
	_, p := startGateway(t, "[[policy]]\nmatch = \"/queue/>\"\nmax_bytes = \"1KiB\"\noverflow = \"reject\"")
	for _, scheme := range []string{"stomp", "openwire"} {
		s := newSite(t, p, scheme)
		bodies := []string{strings.Repeat("a", 600), strings.Repeat("b", 600)}
		s.start(s.route("out", "/queue/out")).STOMP().SendAll("/queue/out", bodies)
		s.AwaitLog("the peer cannot take a message now", "no room")
		s.atPeer().Subscribe("out", s.remote("/queue/out")).ExpectAll(bodies...)
	}
}

func TestRefusedMessageOfQoS0IsLoggedAndKeepsTheConnection(t *testing.T) {
	t.Parallel()
	_, p := startGateway(t, "")
	s := newSite(t, p, "openwire")
	s.user = brokertest.Limited
	permitted := "/queue/" + brokertest.Permitted + ".out"
	s.start(plainRoute("out", "/topic/forbidden")+"qos = 0\n", plainRoute("out", permitted)).awaitUp()
	here := s.STOMP()
	here.Send("/topic/forbidden", "dropped")
	s.AwaitLog("dropped a message of QoS 0", "not authorised")
	here.Send(permitted, "behind it")
	s.atPeer().Subscribe("out", permitted).Expect("behind it")
	if got := s.cable.Accepted(); got != 1 {
		t.Errorf("the bridge has connected %d times, want once", got)
	}
}

func TestJMSMessageKeepsItsKindAndTypes(t *testing.T) {
	t.Parallel()
	far, p := startGateway(t, "")
	s := newSite(t, p, "openwire")
	s.start(s.route("in", "/queue/in"), s.route("out", "/queue/out"))
	here := s.OpenWire()
	there := gatewaytest.DialOpenWire(t, far.Addr("openwire")).Negotiate(12, 0)
	there.Connect(gatewaytest.JMSLogin{User: brokertest.Admin, Password: brokertest.Password})

	const typedMap = "\x00\x00\x00\x01" + "\x00\x01n" + "\x04\x00\x07" // It has the short 7 under the key n.
	cross := func(from, to *gatewaytest.OpenWire, sendTo, takeFrom string) (sent, got gatewaytest.JMSMessage) {
		sent = gatewaytest.JMSMessage{
			Type: gatewaytest.MapMessage, Destination: sendTo, ReplyTo: "topic://answers", Content: typedMap, Properties: typedMap,
			ID:      gatewaytest.JMSID{Connection: from.ID, Session: 1, Producer: 1, Sequence: 9},
			GroupID: "group", GroupSequence: 3, CorrelationID: "order 7", JMSType: "order",
			Priority: 8, Persistent: true, Timestamp: 1234, Expiration: 1 << 50,
		}
		from.Request(from.Message(sent))
		to.Subscribe(takeFrom, 1)
		sent.Destination = takeFrom
		return sent, to.Await(gatewaytest.MessageDispatch).Message
	}
	if sent, got := cross(there, here, "queue://"+s.prefix+".in", "queue://in"); !reflect.DeepEqual(got, sent) {
		t.Errorf("came in as\n%+v, want\n%+v", got, sent)
	}
	sent, got := cross(here, there, "queue://out", "queue://"+s.prefix+".out")
	sent.ID = got.ID // A gateway takes only the ids of the bridge's own connection.
	if !reflect.DeepEqual(got, sent) {
		t.Errorf("went out as\n%+v, want\n%+v", got, sent)
	}
}
