package bridge_test

import (
	"testing"
)

// leaves starts the hub c, with the leaves a and b under the prefixes fa/ and fb/, and the ordinary gateway d.
func leaves(t *testing.T) *network {
	t.Helper()
	return wire(t, "ac bc dc", settings{"ac": "leaf = true\nremote_prefix = 'fa/'", "bc": "leaf = true\nremote_prefix = 'fb/'"})
}

// durably subscribes, and so returns only once every gateway knows.
func durably(at *node, id, destination string) *client {
	return at.STOMP("client-id:"+id).Subscribe("s", destination, individual, "activemq.subscriptionName:s")
}

func TestTopicsCrossBetweenLeavesAndTheNetworkUnderTheirPrefixes(t *testing.T) {
	n := leaves(t)
	far, atA, atB := durably(n.d, "far", "/topic/*.plant.>"), durably(n.a, "a", "/topic/cmd.>"), durably(n.b, "b", "/topic/cmd.>")
	n.a.STOMP().SendAll("/topic/plant.7", []string{"from a"})
	equal(t, "destination", far.Expect("from a").Get("destination"), "/topic/fa.plant.7")
	n.b.STOMP().SendAll("/topic/plant.7", []string{"from b"})
	equal(t, "destination", far.Expect("from b").Get("destination"), "/topic/fb.plant.7")

	n.d.STOMP().SendAll("/topic/fa.cmd.stop", []string{"for a"})
	equal(t, "destination", atA.Expect("for a").Get("destination"), "/topic/cmd.stop")
	n.d.STOMP().SendAll("/topic/fb.cmd.stop", []string{marker})
	atB.Expect(marker)
}

func TestQueuesCrossBetweenALeafAndTheNetwork(t *testing.T) {
	n := leaves(t)
	n.a.STOMP().SendAll("/queue/up", numbers(0, 200))
	n.d.STOMP().SendAll("/queue/fa.down", numbers(0, 200))
	n.d.STOMP().Subscribe("s", "/queue/fa.up").ExpectAll(numbers(0, 200)...)
	n.a.STOMP().Subscribe("s", "/queue/down").ExpectAll(numbers(0, 200)...)
}

func TestRepliesFindTheirWayToAndFromALeaf(t *testing.T) {
	n := leaves(t)
	for _, way := range []struct {
		from, to     *node
		sent, served string
	}{{n.a, n.d, "/queue/ask", "/queue/fa.ask"}, {n.d, n.b, "/queue/fb.ask", "/queue/ask"}} {
		server := way.to.STOMP().Subscribe("s", way.served)
		asker := way.from.STOMP().Subscribe("r", "/temp-queue/r")
		asker.SendAll(way.sent, []string{"question"}, "reply-to:/temp-queue/r")
		server.SendAll(server.Expect("question").Get("reply-to"), []string{"answer"})
		asker.Expect("answer")
	}
}

func TestAGroupThatALeafAndTheNetworkShareGetsEachMessageOnce(t *testing.T) {
	n := wire(t, "ac bc dc", settings{"ac": "leaf = true", "bc": "leaf = true"})
	const group, topic = "/queue/Consumer.G.VirtualTopic.T", "/topic/VirtualTopic.T"
	for _, at := range []*node{n.a, n.d} {
		at.STOMP().Subscribe("s", group).Close()
	}
	for _, at := range []*node{n.a, n.b, n.c, n.d} {
		at.STOMP().SendAll(topic, []string{"once"})
	}
	consumer := n.b.STOMP().Subscribe("s", group)
	consumer.ExpectAll("once", "once", "once", "once")
	n.a.STOMP().SendAll(topic, []string{marker})
	consumer.Expect(marker)
}

func TestTheNetworkFetchesALeafsRetainedValuesThroughTheHub(t *testing.T) {
	n := leaves(t)
	n.a.STOMP().SendAll("/topic/state", []string{"on"}, "retain:true")
	n.d.STOMP().SendAll("/topic/fb.mode", []string{"eco"}, "retain:true")
	n.d.STOMP().Subscribe("s", "/topic/fa.state", "activemq.retroactive:true").Expect("on")
	n.b.STOMP().Subscribe("s", "/topic/mode", "activemq.retroactive:true").Expect("eco")
}
