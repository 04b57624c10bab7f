//go:build clients

package brokers_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/brokertest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestActiveMQ(t *testing.T) {
	t.Parallel()
	p := startBroker(t, brokertest.StartActiveMQ)
	// These take from every queue and every topic, so they come first.
	cases{"WholeBacklog": testWholeBacklog}.run(t, p, "openwire")
	for _, scheme := range []string{"openwire", "stomp"} {
		cases{"EveryTopic": testEveryTopic}.run(t, p, scheme)
	}
	both := commonCases.with(cases{"ConsumerQueues": testConsumerQueues, "LongFrame": testLongFrame})
	both.with(cases{"JMSMessages": testJMSMessages, "BacklogGoesBack": testBacklogGoesBack}).run(t, p, "openwire")
	both.with(cases{"MissingBodies": testMissingBodies}).run(t, p, "stomp")
	testKilledPeer(t, p, "openwire", "stomp")
	cases{"StoredWildcardQueue": testStoredWildcardQueue}.run(t, p, "openwire")
}

// runJMS runs a method of testdata/Programs.java, which is given the test's prefix and connections to the peer and to any gateway.
func (s *site) runJMS(method string) {
	s.t.Helper()
	classPath, err := brokertest.ActiveMQClassPath()
	if err != nil {
		s.t.Fatal(err)
	}
	const source = "testdata/Programs.java"
	// Reading the file makes a change to it end a cached result.
	if _, err := os.ReadFile(source); err != nil {
		s.t.Fatal(err)
	}
	args := []string{"-cp", classPath, source, method, s.prefix, brokertest.Admin, brokertest.Password, s.peer.addr("openwire")}
	if s.Gateway != nil {
		args = append(args, s.Addr("openwire"))
	}
	output, err := gatewaytest.Child(s.t.Context(), "java", slices.Concat(brokertest.QuickJava, args)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", method, err, output)
	}
}

func testWholeBacklog(t *testing.T, s *site) {
	// The queues of groups C and D have wildcards in their names. The first is found by its route, and the second by its consumer.
	idle := s.atPeer().Subscribe("0", "/queue/Consumer.D.VirtualTopic.>", "selector:colour = 'none'")
	s.runJMS("leaveBacklog")
	s.options = "max_in_flight = 2"
	s.start(plainRoute("in", "/queue/Consumer.C.VirtualTopic.>"), plainRoute("in", "/queue/>"))
	take := func(queue, body string, headers ...string) {
		t.Helper()
		gatewaytest.Until(t, queue+" has a message", func() bool { return s.Destination(queue).Depth > 0 })
		c := s.STOMP().Subscribe("0", queue)
		expectHeaders(t, c.Expect(body), headers...)
		c.Disconnect()
	}
	take("/queue/ActiveMQ.DLQ", "poison", "original-destination:/queue/failing")
	take("/queue/Consumer.A.VirtualTopic.orders", "order", "original-destination:/topic/VirtualTopic.orders")
	take("/queue/Consumer.B.VirtualTopic.orders", "order")
	take("/queue/Consumer.C.VirtualTopic.>", "order", "original-destination:/topic/VirtualTopic.orders")
	take("/queue/Consumer.D.VirtualTopic.>", "order")
	idle.Close()
	take("/queue/compressed", strings.Repeat("long ", 1000))
	take("/queue/fired", "due", "AMQ_SCHEDULED_DELAY:")
	take("/queue/blobs", "behind the blobs")
	s.awaitStalled("blob messages")

	s.Stop()
	there := s.atPeer()
	for _, queue := range []string{"ActiveMQ.DLQ", "Consumer.A.VirtualTopic.orders", "Consumer.B.VirtualTopic.orders", "Consumer.C.VirtualTopic.>"} {
		there.Send("/queue/"+queue, "last")
		there.Subscribe(queue, "/queue/"+queue).Expect("last")
	}
	expectHeaders(t, there.Subscribe("blobs", "/queue/blobs").Expect(""), "n:0")
}

// The queue is that of testWholeBacklog, which ActiveMQ has loaded from its store since.
func testStoredWildcardQueue(t *testing.T, s *site) {
	const queue = "/queue/Consumer.D.VirtualTopic.>"
	s.atPeer().Send("/topic/VirtualTopic.stored", "stored", "persistent:true", "colour:red")
	here := s.start(plainRoute("in", "/queue/>")).STOMP().Subscribe("0", queue, "selector:colour = 'red'")
	expectHeaders(t, here.Expect("stored"), "destination:"+queue)
}

func testEveryTopic(t *testing.T, s *site) {
	s.start(plainRoute("in", "/topic/>")).awaitUp()
	here := s.STOMP().Subscribe("all", "/topic/>")
	// The client's connection, its consumer and its new destinations each cause an advisory.
	there := s.atPeer().Subscribe("new", s.remote("/queue/new"))
	there.Send(s.remote("/topic/new"), "news", "persistent:true")
	expectHeaders(t, here.Expect("news"), "destination:"+s.remote("/topic/new"))
}

func testJMSMessages(_ *testing.T, s *site) {
	s.start(s.route("in", "/queue/in"), s.route("out", "/queue/out")).runJMS("crossBothWays")
}

// ActiveMQ discards a message whose id it has seen in the same queue.
func testBacklogGoesBack(t *testing.T, s *site) {
	there := s.atPeer()
	there.Send(s.remote("/queue/work"), "job", "persistent:true")
	s.start(s.route("in", "/queue/work"))
	id := s.STOMP().Subscribe("0", "/queue/work", "ack:client").Expect("job").Get("message-id")
	s.Stop()
	route := &s.Config.Bridges[0].Routes[0]
	route.In, route.Out = false, true
	s.Start()
	expectHeaders(t, there.Subscribe("0", s.remote("/queue/work")).Expect("job"), "message-id:"+id)
}

func testLongFrame(_ *testing.T, s *site) {
	here := s.start(s.route("out", "/queue/out")).STOMP()
	here.SendAll("/queue/out", []string{strings.Repeat("x", brokertest.MaxFrameSize), "last"})
	s.atPeer().Subscribe("out", s.remote("/queue/out")).Expect("last")
	s.AwaitLog("dead-lettered")
}

// The copies of a message in several consumer queues have one id.
func testConsumerQueues(t *testing.T, s *site) {
	const count = 30
	topic := "VirtualTopic." + s.prefix
	queues := []string{"/queue/Consumer.A." + topic, "/queue/Consumer.B." + topic}
	there := s.atPeer()
	for _, queue := range queues {
		there.Subscribe("0", queue).Unsubscribe("0")
	}
	sendNumbers(there, "/topic/"+topic, 0, count)
	s.start(plainRoute("in", "/queue/Consumer.*."+topic))
	for _, queue := range queues {
		s.STOMP().Subscribe("0", queue).ExpectAll(gatewaytest.Numbers(0, count)...)
	}
	s.Stop()
	if s.cable.Accepted() != 1 {
		t.Errorf("the bridge has connected %d times, want once:\n%s", s.cable.Accepted(), s.Log())
	}
	there.Send("/topic/"+topic, "last")
	for _, queue := range queues {
		there.Subscribe(queue, queue).Expect("last")
	}
}

func testMissingBodies(t *testing.T, s *site) {
	s.runJMS("leaveEveryKind")
	s.options = "max_in_flight = 2"
	s.start(s.route("in", "/queue/>"))
	s.STOMP().Subscribe("in", "/queue/in").ExpectAll("", "text 😀", "last")
	s.awaitStalled("openwire://")
	s.Stop()

	// A bridge over OpenWire then finds the others whole.
	again := newSite(t, s.peer, "openwire")
	again.prefix = s.prefix
	here := again.start(again.route("in", "/queue/>")).STOMP().Subscribe("in", "/queue/in")
	for i := range 5 {
		here.Expect(fmt.Sprintf(`{"n":%d}`, i))
	}
	here.Expect("[1]")
	if body := here.Message().Body; !strings.Contains(body, "an object") {
		t.Errorf("got %q, want the object", body)
	}
}
