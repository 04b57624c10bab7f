package bridge_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// forDistances runs a test with a far gateway one hop from a, and with one two hops away.
func forDistances(t *testing.T, with settings, test func(t *testing.T, n *network, far *node)) {
	t.Parallel()
	t.Run("one hop", func(t *testing.T) {
		n := wire(t, "ab", with)
		test(t, n, n.b)
	})
	t.Run("two hops", func(t *testing.T) {
		n := wire(t, "ab bc", with)
		test(t, n, n.c)
	})
}

func TestIdleSelectorConsumerDrawsNothingToItsSlowNeighbour(t *testing.T) {
	forDistances(t, nil, func(t *testing.T, n *network, far *node) {
		slow := far.STOMP().Subscribe("s", "/queue/jobs", individual, prefetch1)
		idle := far.STOMP().Subscribe("s", "/queue/jobs", individual, "selector:kind = 'rare'")
		other := subscribe(t, far, "/queue/other", n.a)
		n.a.STOMP().SendAll("/queue/jobs", numbers(0, 500))
		slow.Expect("0")
		n.a.STOMP().Send("/queue/jobs", "found", "kind:rare")
		idle.Expect("found")
		for range 10 {
			expectOnly(other, n.a, "/queue/other")
		}
		if left := n.a.Destination("/queue/jobs").Depth; left < 490 {
			t.Errorf("%d messages have left for a consumer that has taken 1", 500-left)
		}
	})
}

// A selector consumer that began again at the head after each NACK would never reach the tail of a deep queue.
func TestFarSelectorConsumerKeepsItsPlaceWhileAnotherNacks(t *testing.T) {
	const backlog, size = 4000, 2 << 10
	forDistances(t, settings{"a": "[delivery]\nredelivery_delay = 0\nmax_redeliveries = 100"}, func(t *testing.T, n *network, far *node) {
		producer := n.a.STOMP()
		if err := producer.Flood("/queue/jobs", backlog, size); err != nil {
			t.Fatal(err)
		}
		worker := n.a.STOMP().Subscribe("s", "/queue/jobs", individual, prefetch1)
		rare := far.STOMP().Subscribe("s", "/queue/jobs", "selector:kind = 'rare'")
		for _, body := range numbers(0, 10) {
			worker.Nack(worker.Message())
			producer.Send("/queue/jobs", body, "kind:rare")
			rare.Expect(body)
		}
		if read := n.a.Disk.BytesRead.Load(); read > 3*backlog*size {
			t.Errorf("the gateway read %d bytes for a backlog of %d", read, backlog*size)
		}
	})
}

func TestMessageTooLargeForTheFarConsumerIsLeftForAnother(t *testing.T) {
	forDistances(t, nil, func(t *testing.T, n *network, far *node) {
		small := far.MQTT(mqtt5, "small", gatewaytest.MaximumPacketSize.Number(200)).Subscribe("$queue/jobs", 1)
		spread(t, far, n.a)
		producer, large := n.a.STOMP(), kibibytes(20)
		producer.SendAll("/queue/jobs", large)
		producer.Send("/queue/jobs", "fits")
		small.Take("fits")
		n.a.STOMP().Subscribe("s", "/queue/jobs").ExpectAll(large...)
	})
}

// Only the packet's own header makes these too large, which the sending gateway cannot know.
func TestMessageJustTooLargeForTheFarConsumerComesBack(t *testing.T) {
	forDistances(t, nil, func(t *testing.T, n *network, far *node) {
		body := kibibytes(1)[0]
		small := far.MQTT(mqtt5, "small", gatewaytest.MaximumPacketSize.Number(len(body)+16)).Subscribe("$queue/jobs", 1)
		spread(t, far, n.a)
		n.a.STOMP().SendAll("/queue/jobs", []string{body, body, body, "fits"})
		small.Take("fits")
		n.a.STOMP().Subscribe("s", "/queue/jobs").ExpectAll(body, body, body)
	})
}

func TestEndedShareLeavesNoBacklogAtAnyGateway(t *testing.T) {
	forDistances(t, nil, func(t *testing.T, n *network, far *node) {
		member := far.MQTT(mqtt5, "member", gatewaytest.ReceiveMaximum.Number(1)).Subscribe("$share/g/events", 1)
		spread(t, far, n.a)
		n.a.STOMP().SendAll("/topic/events", numbers(0, 500))
		member.Expect("0")
		member.Drop()
		for _, g := range n.nodes {
			eventually(t, "no backlog at "+g.Config.Name, g.Status, func(s gatewaytest.Status) bool { return s.Backlog == 0 })
			awaitDestination(t, g, "/queue/$share.g.events", "to be gone", func(d gatewaytest.Destination) bool { return d.Name == "" })
		}
	})
}

func TestShareKeepsItsBacklogWhileItsOnlyMemberIsAwayBehindACut(t *testing.T) {
	forDistances(t, nil, func(t *testing.T, n *network, far *node) {
		far.MQTTSession(mqtt5, "member").Subscribe("$share/g/events", 1).Disconnect()
		spread(t, far, n.a)
		n.a.STOMP().SendAll("/topic/events", numbers(0, 10))
		n.cut(t, "ab")
		far.Crash()
		n.a.Crash()
		n.a.STOMP().SendAll("/topic/events", numbers(10, 20))
		n.restore(t, "ab")
		far.MQTTSession(mqtt5, "member").Take(numbers(0, 20)...)
	})
}

func TestConsumerQueueThatWasOnlySentToCollectsFromFarGateways(t *testing.T) {
	forDistances(t, nil, func(t *testing.T, n *network, far *node) {
		far.STOMP().Send(groupA, "backlog")
		spread(t, far, n.a)
		n.a.STOMP().Send(orders, "live")
		expectOnly(far.STOMP().Subscribe("s", groupA), n.a, orders, "backlog", "live")
	})
}

func TestShareHandsItsBacklogToAMemberAtAnotherGateway(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]bool{"linked": false, "during a cut": true} {
		t.Run(name, func(t *testing.T) {
			n := wire(t, "ab bc", nil)
			n.a.MQTTSession(mqtt5, "stays").Subscribe("$share/g/events", 1).Disconnect()
			leaver := n.c.MQTT(mqtt5, "leaves").Subscribe("$share/g/events", 1)
			spread(t, n.a, n.c)
			n.c.STOMP().SendAll("/topic/events", numbers(0, 20))
			leaver.Expect("0")
			if cut {
				n.cut(t, "ab")
			}
			leaver.Drop()
			spread(t, n.c, n.b)
			n.restore(t, "ab")
			n.a.MQTTSession(mqtt5, "stays").Take(numbers(0, 20)...)
		})
	}
}

func TestReplyToAFarRequesterThatLeftIsDroppedAndCounted(t *testing.T) {
	forDistances(t, nil, func(t *testing.T, n *network, far *node) {
		service, asker := far.STOMP().Subscribe("s", "/queue/service"), n.a.STOMP().Subscribe("s", "/temp-queue/answers")
		asker.Send("/queue/service", "question", "reply-to:/temp-queue/answers")
		address := service.Expect("question").Get("reply-to")
		n.a.Crash()
		service.Send(address, "too late")
		eventually(t, "the count", n.a.Status, func(s gatewaytest.Status) bool { return s.Dropped["ended_destination"] == 1 })
		for _, g := range n.nodes {
			eventually(t, "no backlog at "+g.Config.Name, g.Status, func(s gatewaytest.Status) bool { return s.Backlog == 0 })
		}
	})
}
