package mqtt_test

import (
	"strconv"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// takeInOrder requires the numbers below end. Any may come again, but none ahead of its turn.
func (s *site) takeInOrder(c *client, end int) {
	s.Helper()
	for next := 0; next < end; {
		p := c.Message()
		c.Ack(p)
		n, err := strconv.Atoi(p.Payload)
		if err != nil || n > next {
			s.Fatalf("got %.20q while %d is due", p.Payload, next)
		}
		next = max(next, n+1)
	}
}

// takeFromPeer is takeInOrder for what the peer has had to send again. mochi does that in no order, so there only none may be lost.
func (s *site) takeFromPeer(c *client, end int) {
	s.Helper()
	if s.broker != "mochi" {
		s.takeInOrder(c, end)
		return
	}
	for seen := map[string]bool{}; len(seen) < end; {
		p := c.Message()
		c.Ack(p)
		seen[p.Payload] = true
	}
}

func TestCutsLoseNothing(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("out", "mqtt:up") + route("in", "mqtt:down"))
		watchHere, watchThere := s.here().Subscribe("down", 1), s.there().Subscribe("up", 1)
		producer, there := s.gateway.STOMP(), s.there()
		// One cut loses messages of one direction, and acknowledgements of the other.
		for i, way := range []gatewaytest.Way{gatewaytest.Out, gatewaytest.Back} {
			s.cable.Mute(way)
			producer.SendAll("/topic/up", numbers(i*150, i*150+120))
			s.publish(there, "down", numbers(i*50, i*50+30)...)
			s.cut()
			producer.SendAll("/topic/up", numbers(i*150+120, i*150+150))
			s.publish(there, "down", numbers(i*50+30, i*50+50)...)
			s.restore()
		}
		s.takeInOrder(watchThere, 300)
		s.takeFromPeer(watchHere, 100)
		s.awaitDrained()
	}, v3, v5)
}

func TestAMessageIsAcknowledgedOnlyOnceItIsStored(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("in", "mqtt:down"))
		s.gateway.MQTTSession(v5, "keeper").Subscribe("down", 1).Disconnect()
		s.gateway.Disk.Hold()
		s.publish(s.there(), "down", numbers(0, 30)...)
		gatewaytest.Until(s, "a commit to wait", s.gateway.Disk.Holding)
		s.gateway.Crash()
		s.takeFromPeer(s.gateway.MQTTSession(v5, "keeper"), 30)
	}, v3, v5)
}

func TestAKilledGatewayLosesNothing(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		g := gatewaytest.Join(s, s.bridge(route("out", "mqtt:up")+route("in", "mqtt:down")))
		s.link = func() gatewaytest.Link { return g.Link("cloud") }
		keeper := gatewaytest.Hello{ID: "keeper", Resume: true}
		g.MQTT(v3, keeper).Subscribe("down", 1).Disconnect()
		s.await("up")
		watchThere, there := s.there().Subscribe("up", 1), s.there()

		s.publish(there, "down", numbers(0, 50)...)
		g.STOMP().SendAll("/topic/up", numbers(0, 200))
		s.cable.Mute(gatewaytest.Out)
		g.STOMP().SendAll("/topic/up", numbers(200, 400))
		s.publish(there, "down", numbers(50, 100)...)
		g.Kill()
		s.cable.Cut()
		s.publish(there, "down", numbers(100, 150)...)
		s.cable.Restore()
		g.Start()
		s.takeInOrder(watchThere, 400)
		s.takeFromPeer(g.MQTT(v3, keeper), 150)
	}, v3, v5)
}

func TestAKilledPeerGetsWhatItHasNotConfirmedAndTheRetainedValues(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("out", "up/#") + route("in", "mqtt:down"))
		s.retain(s.here(), "up/state", "on")
		s.awaitDrained()
		s.cable.Mute(gatewaytest.Out)
		s.gateway.STOMP().SendAll("/topic/up.7", numbers(0, 150))
		s.cable.Bar()
		s.killPeer()
		s.await("down")
		s.startPeer()
		watch, watchState := s.there().Subscribe("up/7", 1), s.there().Subscribe("up/state", 1)
		s.restore()
		s.takeInOrder(watch, 150)
		watchState.Take("on")
		watchHere := s.here().Subscribe("down", 1)
		s.publish(s.there(), "down", "in")
		watchHere.Take("in")
	}, v3, v5)
}
