//go:build clients

package brokers_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/brokertest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// startBroker runs a real broker until the test ends.
func startBroker(t *testing.T, start func() (*brokertest.Broker, error)) *peer {
	b, err := start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the log of the broker:\n%s", b.Log())
		}
		b.Close()
	})
	return &peer{addr: b.Addr, crash: func() {
		b.Kill()
		if err := b.Start(); err != nil {
			t.Fatal(err)
		}
	}}
}

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	p := startBroker(t, brokertest.StartRabbitMQ)
	commonCases.with(cases{"QuorumQueues": testQuorumQueues, "QueueFilter": testQueueFilter, "FullQueue": testFullQueue}).run(t, p, "stomp")
	testKilledPeer(t, p, "stomp")
}

func testQuorumQueues(_ *testing.T, s *site) {
	const quorum = "x-queue-type:quorum"
	there := s.atPeer().Subscribe("out", s.remote("/queue/out"), quorum, "ack:client", "prefetch-count:1")
	there.Send(s.remote("/queue/in"), "in", quorum, "persistent:true")
	here := s.start(s.route("in", "/queue/in"), s.route("out", "/queue/out")).STOMP()
	here.Subscribe("in", "/queue/in").Expect("in")
	here.Send("/queue/out", "out")
	there.Expect("out")
}

func testQueueFilter(_ *testing.T, s *site) {
	s.start(s.route("in", "/queue/>")).awaitDown("give each queue a route")
}

func testFullQueue(_ *testing.T, s *site) {
	there := s.atPeer()
	there.Send(s.remote("/queue/bounded"), "first")
	s.start(s.route("out", "/queue/bounded")).STOMP().Send("/queue/bounded", "second")
	s.AwaitLog("a link is down", "when a queue is full")
	// A message that the peer will never take is dead-lettered by the fifth connection.
	gatewaytest.Until(s.t, "the bridge has tried often", func() bool { return s.cable.Accepted() > 5 })
	there.Subscribe("out", s.remote("/queue/bounded")).ExpectAll("first", "second")
}
