package mqtt_test

import (
	"fmt"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestRoutesGoTheirWayWithTheirPrefixes(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("out", "up/#", `remote_prefix = "f1/"`) + route("in", "down/#", `local_prefix = "cloud/"`, `remote_prefix = "f1/"`) +
			route("out", "fast/#", "qos = 0"))
		here, there := s.here(), s.there()
		watchHere, watchThere := s.here().Subscribe("cloud/#", 1), s.there().Subscribe("f1/up/#", 1).Subscribe("fast/#", 1)

		s.publish(here, "other", "unrouted")
		s.publish(here, "up/7", "out")
		equal(s, "the topic at the peer", watchThere.Take("out").Topic, "f1/up/7")
		s.publish(here, "fast/7", "quick")
		equal(s, "the QoS at the peer", watchThere.Take("quick").QoS, 0)

		s.publish(there, "f2/down/7", "unrouted")
		s.publish(there, "f1/down/7", "in")
		got := watchHere.Take("in")
		equal(s, "the message here", fmt.Sprint(got.Topic, " ", got.QoS), "cloud/down/7 1")
		s.awaitLink("the counts", func(l gatewaytest.Link) bool { return l.MessagesOut == 2 && l.MessagesIn == 1 })
	}, v3, v5)
}

func TestNothingEchoes(t *testing.T) {
	for _, tryPrivate := range []bool{true, false} {
		t.Run(fmt.Sprint("try_private ", tryPrivate), func(t *testing.T) {
			eachPeer(t, peerOptions{}, func(s *site) {
				s.connect(fmt.Sprintln("try_private =", tryPrivate) + route("both", "plant/#"))
				here, there := s.here(), s.there()
				watchHere, watchThere := s.here().Subscribe("plant/#", 1), s.there().Subscribe("plant/#", 1)
				// The peer's own message is equal to the bridge's, and must not be taken for its echo.
				for _, from := range []*client{here, there, here, here, there} {
					s.publish(from, "plant/7", "on")
					watchHere.Take("on")
					watchThere.Take("on")
				}
				for _, from := range []*client{there, here} {
					s.publish(from, "plant/7", marker)
					watchHere.Take(marker)
					watchThere.Take(marker)
				}
			}, v3, v5)
		})
	}
}

func TestOverlappingRoutesDoubleNothing(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("both", "a/+") + route("both", "+/b") + route("both", "a/b"))
		watchHere, watchThere := s.here().Subscribe("a/b", 1), s.there().Subscribe("a/b", 1)
		for _, from := range []*client{s.there(), s.here()} {
			s.publish(from, "a/b", "same", "same", marker)
			watchHere.Take("same", "same", marker)
			watchThere.Take("same", "same", marker)
		}
	}, v3, v5)
}

func TestPropertiesCross(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("both", "plant/#"))
		sent := gatewaytest.Properties{
			gatewaytest.PayloadFormat.Number(1), gatewaytest.ContentType.Text("text/plain"), gatewaytest.ResponseTopic.Text("plant/answers"),
			gatewaytest.CorrelationData.Text("\x00\xff"), gatewaytest.User("k", "1"), gatewaytest.User("k", "2"),
		}
		check := func(from, to *client, topic string) {
			to.Subscribe(topic, 1)
			s.send(from, gatewaytest.Packet{Topic: topic, Payload: "x", Properties: append(sent, gatewaytest.MessageExpiry.Number(600))})
			got := to.Take("x").Properties
			for _, p := range sent {
				equal(s, fmt.Sprint("a property of ", topic), fmt.Sprint(got.All(p.ID)), fmt.Sprint(sent.All(p.ID)))
			}
			if left := got.Number(gatewaytest.MessageExpiry); left < 500 || left > 600 {
				s.Errorf("the message to %s expires in %d seconds", topic, left)
			}
		}
		check(s.here(), s.there(), "plant/out")
		check(s.there(), s.here(), "plant/in")
	}, v5)
}

func TestRetainedValuesAndClearingsCross(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.start("")
		here, there := s.here(), s.there()
		s.retain(here, "up/old", "ours")
		s.retain(there, "down/old", "theirs")
		watchHere, watchThere := s.here().Subscribe("down/#", 1), s.there().Subscribe("up/#", 1)
		s.reload(s.bridge(route("out", "up/#") + route("in", "down/#")))
		watchHere.Take("theirs")
		watchThere.Take("ours")
		equal(s, "the old value here", s.retained(s.here(), "down/old"), "theirs")
		equal(s, "the old value at the peer", s.retained(s.there(), "up/old"), "ours")

		for _, value := range []string{"new", ""} {
			s.retain(here, "up/old", value)
			watchThere.Take(value)
			equal(s, "the value at the peer", s.retained(s.there(), "up/old"), value)
			s.retain(there, "down/old", value)
			watchHere.Take(value)
			if s.version == v5 || s.broker == "mosquitto" { // In 3.1.1, only the bridge bit keeps a live message's flag.
				equal(s, "the value here", s.retained(s.here(), "down/old"), value)
			}
		}
	}, v3, v5)
}

func TestARetainedValueDoesNotComeBackAfterACut(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		qos := "qos = 1"
		if s.version == v3 {
			qos = "qos = 0" // The cut could lose the acknowledgement of the echo, which would then come again.
		}
		s.connect("try_private = false" + route("both", "plant/#", qos))
		watchHere, watchThere := s.here().Subscribe("plant/#", 1), s.there().Subscribe("plant/#", 1)
		s.retain(s.here(), "plant/7", "on")
		watchThere.Take("on")
		s.awaitDrained()
		watchHere.Take("on")
		// This has no acknowledgement that the cut could lose, and shows that any echo has been seen.
		s.there().Publish("plant/8", marker, 0)
		watchHere.Take(marker)
		watchThere.Take(marker)
		s.cut()
		s.restore()
		for _, from := range []*client{s.there(), s.here()} {
			s.publish(from, "plant/8", marker)
			watchHere.Take(marker)
			watchThere.Take(marker)
		}
	}, v3, v5)
}

func TestBothEndsAgreeOnAValueThatBothChangedInAnOutage(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("both", "plant/#"))
		s.cut()
		s.retain(s.there(), "plant/7", "theirs")
		s.retain(s.here(), "plant/7", "ours")
		watch := s.here().Subscribe("plant/8", 1)
		s.restore()
		s.awaitDrained()
		s.publish(s.there(), "plant/8", marker)
		watch.Take(marker)
		equal(s, "the value at the peer", s.retained(s.there(), "plant/7"), "ours")
		equal(s, "the value here", s.retained(s.here(), "plant/7"), "ours")
	}, v5)
}

func TestTheStateTopicIsAtBothEnds(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		watchThere := s.there().Subscribe("state", 1)
		s.connect(`state_topic = "state"` + route("out", "plant/#"))
		watchThere.Take("1")
		gatewaytest.Until(s, "the state here", func() bool { return s.retained(s.here(), "state") == "1" })
		watchHere := s.here().Subscribe("state", 1)
		watchHere.Take("1")
		s.cut()
		watchHere.Take("0")
		watchThere.Take("0")
		s.restore()
		watchHere.Take("1")
		watchThere.Take("1")
		s.gateway.Stop()
		watchThere.Take("0")
		equal(s, "the state at the peer", s.retained(s.there(), "state"), "0")
	}, v3, v5)
}

func TestABridgeWorksWithoutAStateTopicThatThePeerDenies(t *testing.T) {
	eachPeer(t, peerOptions{deniesSecret: true}, func(s *site) {
		s.connect(`state_topic = "secret"` + route("out", "plant/#"))
		watch := s.there().Subscribe("plant/#", 1)
		s.publish(s.here(), "plant/7", "on")
		watch.Take("on")
	}, v3, v5)
}

func TestReloadsChangeTheRoutes(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("both", "a/#"))
		dialled := s.cable.Accepted()
		s.reload(s.bridge(route("both", "a/#")))
		s.await("up")
		equal(s, "the number of connections", s.cable.Accepted(), dialled)

		s.reload(s.bridge(route("both", "b/#")))
		s.await("up")
		here, there := s.here(), s.there()
		watchHere, watchThere := s.here().Subscribe("+/in", 1), s.there().Subscribe("+/out", 1)
		s.publish(here, "a/out", "old")
		s.publish(here, "b/out", "new")
		watchThere.Take("new")
		s.publish(there, "a/in", "old")
		s.publish(there, "b/in", "new")
		watchHere.Take("new")

		// A bridge that is removed keeps its backlog, and collects no more.
		s.awaitDrained()
		s.cut()
		s.publish(here, "b/out", "kept")
		s.reload("")
		equal(s, "the name of the bridge", s.link().Name, "")
		s.publish(here, "b/out", "missed")
		s.cable.Restore()
		s.reload(s.bridge(route("both", "b/#")))
		s.publish(here, "b/out", marker)
		watchThere.Take("kept", marker)
	}, v3, v5)
}

func TestMessagesCrossToAndFromASecondGateway(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("both", "plant/#"))
		inner := gatewaytest.StartNode(s, "inner", gatewaytest.Bridge("up", "", gatewaytest.NewCable(s).Plug(s.gateway.BridgeAddr)))
		watchInner, watchThere := inner.MQTT(v5, "watch").Subscribe("plant/#", 1), s.there().Subscribe("plant/#", 1)
		// Demand travels in order, so each gateway knows the other's once it knows of a later consumer.
		for from, to := range map[*gatewaytest.Node]*gatewaytest.Node{inner: s.gateway, s.gateway: inner} {
			probe := "/queue/probe." + from.Config.Name
			from.STOMP().Subscribe("probe", probe)
			gatewaytest.Until(s, "the demand to spread", func() bool { return to.Destination(probe).Consumers == 1 })
			to.Link("") // It answers only between two changes of the routes.
		}
		publisher, there := inner.MQTT(v5, "publisher"), s.there()
		for i, from := range []*client{publisher, there, publisher, there} {
			s.retain(from, "plant/7", fmt.Sprint(i))
			watchInner.Take(fmt.Sprint(i))
			watchThere.Take(fmt.Sprint(i))
		}
	}, v3, v5)
}

func TestOnlyACommittedMessageGoesOut(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("out", "plant/#"))
		watch, producer := s.there().Subscribe("plant/#", 1), s.gateway.STOMP()
		for _, end := range []string{"ABORT", "COMMIT"} {
			producer.Request("BEGIN", "", "transaction:t")
			producer.Send("/topic/plant.7", end, "transaction:t")
			producer.Request(end, "", "transaction:t")
		}
		watch.Take("COMMIT")
	}, v5)
}
