package mqtt_test

import (
	"fmt"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 3.1.1: [MQTT-3.8.4-6], [MQTT-2.3.1-5], [MQTT-2.3.1-6]. 5: [MQTT-3.8.4-8], [MQTT-2.2.1-2], [MQTT-2.2.1-5]. Both: [MQTT-3.3.4-1].
func TestDeliveryHasTheLowerOfTheTwoQoS(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		publisher := g.MQTT(v, "publisher")
		for granted := range byte(3) {
			topic := fmt.Sprint("granted/", granted)
			subscribers := []*gt.MQTT{g.MQTT(v, "").Subscribe(topic, granted), g.MQTTSession(v, topic).Subscribe(topic, granted)}
			for published := range byte(3) {
				publisher.Publish(topic, "hello", published)
				for _, c := range subscribers {
					p := c.Take("hello")
					if p.QoS != min(granted, published) || p.Topic != topic || p.Dup || p.Retain {
						t.Errorf("published at QoS %d and granted %d, got %s", published, granted, p)
					}
				}
			}
		}
	})
}

func TestPayloadsCrossVersionsUnchanged(t *testing.T) {
	g := start(t, "")
	var clients []*gt.MQTT
	for _, v := range versions {
		clients = append(clients, g.MQTT(v, "").Subscribe("a", 1))
	}
	// The sizes lie around each step in the length of the remaining length.
	payloads := []string{"", "\x00\xff\xc0"}
	for _, size := range []int{121, 122, 123, 16377, 16378, 16379, 2<<20 - 6} {
		payloads = append(payloads, strings.Repeat("x", size))
	}
	for n, payload := range payloads {
		clients[n%len(clients)].Publish("a", payload, 1)
		for _, c := range clients {
			c.Take(payload)
		}
	}
}

// Both: [MQTT-4.6.0-5], [MQTT-4.6.0-6].
func TestOrderHoldsAcrossQoSLevels(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		subscribers := []*gt.MQTT{g.MQTT(v, "clean").Subscribe("a", 1), g.MQTTSession(v, "kept").Subscribe("a", 1)}
		publisher, payloads := g.MQTT(v, "publisher"), numbers(0, 600)
		for n, payload := range payloads {
			publisher.Post(publishPacket(uint16(n+1), "a", payload, byte(n%3)))
		}
		for n := range payloads {
			if answer := []gt.PacketType{0, gt.Puback, gt.Pubrec}[n%3]; answer != 0 {
				publisher.Await(answer, uint16(n+1))
			}
		}
		for _, c := range subscribers {
			c.Take(payloads...)
			expectNoMore(t, g, c, "a")
		}
	})
}

// 3.1.1: [MQTT-4.3.2-2]. 5: [MQTT-4.3.2-5]. Both: [MQTT-3.3.1-3].
func TestAcknowledgedPacketIDNamesANewMessage(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		subscriber, publisher := g.MQTT(v, "subscriber").Subscribe("a", 1), g.MQTT(v, "publisher")
		for _, payload := range []string{"first", "second"} {
			publisher.Post(gt.Packet{Type: gt.Publish, ID: 7, Topic: "a", Payload: payload, QoS: 1, Dup: true})
			publisher.Await(gt.Puback, 7)
			equal(t, "dup", subscriber.Take(payload).Dup, false)
		}
	})
}

// 3.1.1: [MQTT-4.3.3-2]. 5: [MQTT-4.3.3-8], [MQTT-4.3.3-10], [MQTT-4.3.3-11], [MQTT-4.3.3-12].
func TestRepeatedQoS2PublishIsDeliveredOnce(t *testing.T) {
	forVersions(t, versions, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		subscriber, publisher := g.MQTT(v, "subscriber").Subscribe("a", 2), g.MQTT(v, "publisher")
		for _, payload := range []string{"first", "second"} {
			p := publishPacket(7, "a", payload, 2)
			again := p
			again.Dup = true
			publisher.Post(p, again)
			publisher.Await(gt.Pubrec, 7)
			publisher.Await(gt.Pubrec, 7)
			publisher.Post(gt.Packet{Type: gt.Pubrel, ID: 7})
			publisher.Await(gt.Pubcomp, 7)
		}
		subscriber.Take("first", "second")
		subscriber.Quiet()
	})
}

// 3.1.1: [MQTT-4.3.3-2]. 5: [MQTT-4.3.3-11].
func TestStrayAcknowledgementsDoNoHarm(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTT(v, "device")
		c.Post(gt.Packet{Type: gt.Puback, ID: 1}, gt.Packet{Type: gt.Pubcomp, ID: 2}, gt.Packet{Type: gt.Pubrel, ID: 3}, gt.Packet{Type: gt.Pubrec, ID: 4})
		for _, answer := range []gt.Packet{c.Await(gt.Pubcomp, 3), c.Await(gt.Pubrel, 4)} {
			equal(t, "it says that the id is unknown", answer.Reason == packetIdentifierNotFound, v == gt.MQTT5)
		}
		c.Ping()
	})
}

// 3.1.1: [MQTT-4.3.3-1]. 5: [MQTT-4.3.3-4].
func TestRepeatedPubrecGetsAnotherPubrel(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "device").Subscribe("a", 2)
		c.Publish("a", "hello", 2)
		p := c.Expect("hello")
		c.Post(gt.Packet{Type: gt.Pubrec, ID: p.ID})
		c.Await(gt.Pubrel, p.ID)
		c.Ack(p)
		expectNoMore(t, g, c, "a")
	})
}

// Both: [MQTT-3.3.4-1].
func TestAcknowledgementOfTheWrongKindIsAProtocolError(t *testing.T) {
	forVersions(t, standards, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for wrong, qos := range map[gt.PacketType]byte{gt.Puback: 2, gt.Pubrec: 1, gt.Pubcomp: 2} {
			c := g.MQTT(v, "device").Subscribe("a", qos)
			c.Publish("a", "hello", qos)
			c.Post(gt.Packet{Type: wrong, ID: c.Expect("hello").ID})
			c.AwaitDisconnect(protocolError)
		}
	})
}

// Both: [MQTT-3.12.4-1].
func TestFullWindowHoldsMessagesButNotPings(t *testing.T) {
	forVersions(t, standards, "[limits]\nmax_inflight = 2", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "slow").Subscribe("a", 1)
		publishAll(g.MQTT(v, "publisher"), "a", "1", "2", "3", "4")
		first, second := c.Expect("1"), c.Expect("2")
		c.Ping()
		c.Quiet()
		c.Ack(second)
		c.Expect("3")
		c.Quiet()
		c.Ack(first)
		c.Expect("4")
	})
}

func TestSubscriberThatStopsReadingHoldsNobodyUp(t *testing.T) {
	g := start(t, "[limits]\nmax_subscriber_bytes = '256KiB'")
	g.MQTT(gt.MQTT311, "stalled").Subscribe("a", 0)
	healthy, publisher := g.MQTT(gt.MQTT311, "healthy").Subscribe("a", 0), g.MQTT(gt.MQTT311, "publisher")
	payload := strings.Repeat("x", 64<<10)
	for range 256 {
		publisher.Publish("a", payload, 0)
		healthy.Take(payload)
	}
	g.AwaitLog("stalled", "warn")
}
