package mqtt_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func (s *site) awaitDepth(queue string, want int) {
	s.Helper()
	gatewaytest.Until(s, "the depth of "+queue, func() bool { return s.gateway.Destination(queue).Depth == want })
}

// deadLetterCause returns why the one dead letter is there.
func (s *site) deadLetterCause() string {
	s.Helper()
	s.awaitDepth(deadLetters, 1)
	browser := s.gateway.STOMP().Subscribe("b", deadLetters, "browser:true")
	defer browser.Disconnect()
	return browser.Message().Head
}

func TestThePublishRateIsKept(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect("publish_rate = 50" + route("out", "plant/#"))
		watch, start := s.there().Subscribe("plant/#", 1), time.Now()
		s.gateway.STOMP().SendAll("/topic/plant.7", numbers(0, 26))
		watch.Take(numbers(0, 26)...)
		if took := time.Since(start); took < 500*time.Millisecond {
			s.Errorf("26 messages crossed in %v", took)
		}
	}, v5)
}

func TestThePeersReceiveMaximumIsKept(t *testing.T) {
	eachPeer(t, peerOptions{maxInFlight: 3}, func(s *site) {
		s.connect(route("out", "plant/#"))
		watch := s.there().Subscribe("plant/#", 0)
		s.cable.Mute(gatewaytest.Back)
		s.gateway.STOMP().SendAll("/topic/plant.7", numbers(0, 20))
		watch.Take(numbers(0, 3)...)
		equal(s, "the number in flight", s.link().InDoubt, 3)
	}, v5)
}

func TestAPeerThatTakesOnlyQoS0(t *testing.T) {
	eachPeer(t, peerOptions{onlyQoS0: true}, func(s *site) {
		s.connect(`state_topic = "state"` + route("out", "plant/#"))
		watch := s.there().Subscribe("plant/#", 0)
		s.gateway.STOMP().SendAll("/topic/plant.7", numbers(0, 300))
		watch.Take(numbers(0, 300)...)
		s.awaitDrained()
	}, v5)
}

func TestARefusedMessageIsDeadLetteredAndCanBeRetried(t *testing.T) {
	eachPeer(t, peerOptions{deniesSecret: true}, func(s *site) {
		s.connect(route("out", "#"))
		here, watch, dialled := s.here(), s.there().Subscribe("plant/#", 1), s.cable.Accepted()
		watchHere := s.here().Subscribe("secret", 1)
		s.publish(here, "secret", "refused")
		s.publish(here, "plant/7", marker)
		watch.Take(marker)
		if cause := s.deadLetterCause(); !strings.Contains(cause, "not authorized") {
			s.Errorf("the dead letter is %s", cause)
		}
		s.awaitDrained()
		equal(s, "the number of connections", s.cable.Accepted(), dialled)

		s.killPeer()
		s.await("down")
		s.options.deniesSecret = false
		s.startPeer()
		watch = s.there().Subscribe("secret", 1)
		equal(s, "the number retried", s.gateway.Retry(deadLetters), 1)
		watch.Take("refused")
		s.publish(here, "secret", marker)
		watchHere.Take("refused", marker) // The retry is for the bridge alone.
	}, v5)
}

func TestAMessageOnWhichThePeerHangsUpBlocksNoOther(t *testing.T) {
	eachPeer(t, peerOptions{maxPacketSize: 1000}, func(s *site) {
		s.connect(route("out", "plant/#"))
		watch := s.there().Subscribe("plant/#", 1)
		s.gateway.STOMP().SendAll("/topic/plant.7", []string{"0", strings.Repeat("x", 2000), "1", "2"})
		s.takeInOrder(watch, 3)
		if cause := s.deadLetterCause(); !strings.Contains(cause, "too large") && !strings.Contains(cause, "3 times in a row") {
			s.Errorf("the dead letter is %s", cause)
		}
		s.awaitDrained()
	}, v3, v5)
}

func TestAMessageThatIsTooLargeStaysAtThePeer(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		bridge := s.bridge(route("in", "plant/#"))
		s.start("[limits]\nmax_message_size = \"64KiB\"\n" + bridge)
		s.await("up")
		watch, dialled, large := s.here().Subscribe("plant/#", 1), s.cable.Accepted(), strings.Repeat("x", 500_000)
		s.publish(s.there(), "plant/7", large, marker)
		watch.Take(marker)
		s.gateway.AwaitLog("stays at", "max_message_size")
		equal(s, "the number of connections", s.cable.Accepted(), dialled)

		s.reload(bridge)
		for watch.Message().Payload != large { // The marker comes again if its acknowledgement was still to be sent.
			continue
		}
	}, v3, v5)
}

func TestAFullQueueHoldsThePeerBackAndLetsMessagesOut(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		const queue = "/queue/Consumer.A.VirtualTopic.Orders"
		s.connect(route("in", "VirtualTopic/#") + route("out", "plant/#") + "[[policy]]\nmatch = \"/queue/Consumer.>\"\nmax_bytes = \"16KiB\"\noverflow = \"reject\"\n")
		s.gateway.STOMP().Subscribe("s", queue).Disconnect()
		var bodies []string
		for _, n := range numbers(0, 40) {
			bodies = append(bodies, n+strings.Repeat(" ", 1000))
		}
		s.publish(s.there(), "VirtualTopic/Orders", bodies...)
		gatewaytest.Until(s, "the bridge to stall", func() bool {
			var links struct{ Items []struct{ Stalled string } }
			s.gateway.Get("/api/v1/bridges", &links)
			return links.Items[0].Stalled != ""
		})
		watch := s.there().Subscribe("plant/#", 1)
		s.publish(s.here(), "plant/7", "out")
		watch.Take("out")
		s.awaitDrained()
		s.gateway.STOMP().Subscribe("s", queue).ExpectAll(bodies...)
	}, v3, v5)
}

func TestAPolicyBoundsTheBacklog(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		policy := func(overflow string) string {
			return s.bridge(route("out", "plant/#")) + "[[policy]]\nmatch = \"" + backlog + "\"\nmax_bytes = \"16KiB\"\noverflow = \"" + overflow + "\"\n"
		}
		s.cable.Bar()
		s.start(policy("drop_oldest"))
		here, padding := s.here(), strings.Repeat(" ", 1000)
		for _, n := range numbers(0, 40) {
			s.publish(here, "plant/7", n+padding)
		}
		gatewaytest.Until(s, "the oldest to be dropped", func() bool { return s.gateway.Destination(backlog).Bytes <= 16<<10 })
		kept := s.link().Backlog
		s.reload(policy("reject"))
		ack := here.Request(gatewaytest.Packet{Type: gatewaytest.Publish, QoS: 1, Topic: "plant/7", Payload: padding + padding})
		equal(s, "the reason for a message too many", ack.Reason, 0x97)

		watch := s.there().Subscribe("plant/#", 1)
		s.restore()
		for _, n := range numbers(40-kept, 40) {
			watch.Take(n + padding)
		}
	}, v5)
}
