package mqtt_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const twoLosses = "delivery.max_lost_deliveries = 2"

func TestMessageThatKillsASessionsClientIsDeadLetteredAndRetriedThereAlone(t *testing.T) {
	forVersions(t, standards, twoLosses, func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		g.MQTTSession(v, "device").Subscribe("a", 1).Disconnect()
		other := g.MQTTSession(v, "other").Subscribe("a", 1)
		publishAll(g.MQTT(v, ""), "a", "poison", "innocent")
		other.Take("poison", "innocent")
		for _, end := range []func(*gt.MQTT){(*gt.MQTT).Drop, func(c *gt.MQTT) { c.Disconnect() }, (*gt.MQTT).Drop} {
			c := g.MQTTSession(v, "device")
			c.Expect("poison")
			c.Expect("innocent")
			end(c)
		}
		device := g.MQTTSession(v, "device")
		device.Take("innocent")
		equal(t, "retried", g.Retry("/queue/DLQ.device.session"), 1)
		equal(t, "topic", device.Take("poison").Topic, "a")
		expectNoMore(t, g, other, "a")
	})
}

// The client may have noted the packet id before it died, and would take the next message under that id for a repeat.
func TestDeadLetteredQoS2DeliveryIsReleased(t *testing.T) {
	forVersions(t, standards, twoLosses, func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "device").Subscribe("a", 2)
		g.MQTT(v, "").Publish("a", "poison", 2)
		id := c.Expect("poison").ID
		c.Drop()
		c = g.MQTTSession(v, "device")
		c.Expect("poison")
		c.Drop()
		g.Stop()
		g.Start()
		c = g.MQTTSession(v, "device")
		c.Await(gt.Pubrel, id)
		c.Post(gt.Packet{Type: gt.Pubcomp, ID: id})
		expectNoMore(t, g, c, "a")
		equal(t, "dead letters", g.Destination("/queue/DLQ.device.session").Depth, 1)
	})
}

func TestMessageThatKillsQueueOrGroupMembersIsDeadLettered(t *testing.T) {
	t.Parallel()
	for filter, topic := range map[string]string{"$queue/a": "$queue/a", "$share/g/a": "a"} {
		t.Run(filter, func(t *testing.T) {
			g := start(t, twoLosses)
			g.MQTTSession(gt.MQTT5, "worker").Subscribe(filter, 1).Disconnect()
			bystander, deadLetters := g.MQTT(gt.MQTT5, "").Subscribe("a", 1), g.STOMP().Subscribe("0", "/queue/DLQ.>", "ack:client")
			publishAll(g.MQTT(gt.MQTT5, ""), topic, "poison", "innocent")
			for range 2 {
				c := g.MQTTSession(gt.MQTT5, "worker")
				c.Expect("poison")
				c.Drop()
			}
			queue := deadLetters.Expect("poison").Get("destination")
			deadLetters.Disconnect()
			bystander.Sync()
			bystander.Early()
			equal(t, "retried", g.Retry(queue), 1)
			g.MQTTSession(gt.MQTT5, "worker").Take("innocent", "poison")
			expectNoMore(t, g, bystander, "a")
		})
	}
}
