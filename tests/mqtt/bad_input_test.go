package mqtt_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// awaitRefusal requires a CONNECT to end its connection, which only MQTT 5 explains in a CONNACK.
func awaitRefusal(c *gt.MQTT, reason byte) {
	if c.Version == gt.MQTT5 {
		c.AwaitConnack(reason)
	}
	c.AwaitClose()
}

// A fault is input that must end its connection. Its name gives the statement in 3.1.1, then in 5 if that differs.
type fault struct {
	name, wire string
	reason     byte
}

// expectFaults sends each fault on a connection of its own, and requires that it is logged and harms no other client.
func expectFaults(t *testing.T, g *gt.Gateway, v gt.MQTTVersion, connected bool, faults []fault) {
	bystander := g.MQTTSession(v, "bystander").Subscribe("#", 1)
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			c := gt.NewMQTT(t, g.DialMQTT(v).Conn, v)
			var answer gt.Packet
			if connected {
				c.Connect(gt.Hello{}).Write(f.wire)
				answer = c.AwaitDisconnect(f.reason)
			} else {
				c.Write(f.wire)
				awaitRefusal(c, f.reason)
				answer = c.Connack
			}
			if v == gt.MQTT5 && answer.Properties.Text(gt.ReasonString) == "" {
				t.Errorf("got %s, want a reason string", answer)
			}
			g.AwaitLog(c.Conn.LocalAddr().String(), `"error"`)
		})
	}
	expectNoMore(t, g, bystander, "a")
}

// Both: [MQTT-3.1.0-1], [MQTT-3.1.2-1]. 5: [MQTT-3.14.0-1].
func TestConnectionThatDoesNotBeginWithConnectIsClosedInSilence(t *testing.T) {
	expectFaults(t, start(t, ""), gt.MQTT311, false, []fault{
		{name: "PINGREQ", wire: "\xc0\x00"},
		{name: "PUBLISH", wire: publishPacket(0, "a", "x", 0).Encode(gt.MQTT311)},
		{name: "HTTP", wire: "GET / HTTP/1.1\r\n\r\n"},
		{name: "TLS", wire: "\x16\x03\x01\x02\x00\x01"},
		{name: "STOMP", wire: "CONNECT\n\n\x00"},
		{name: "another protocol's name", wire: gt.MQTTFrame(0x10, gt.MQTTString("MQXX"), "\x04\x02\x00\x00\x00\x00")},
		{name: "empty CONNECT", wire: "\x10\x00"},
		{name: "CONNECT of 256 MiB", wire: "\x10\xff\xff\xff\x7f"},
	})
}

// Both: [MQTT-3.1.4-1].
func TestMalformedConnectIsRefused(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		// flagged sets more connect flags, and leaves the payload as it is.
		flagged := func(h gt.Hello, flags byte) string {
			wire := []byte(h.Encode(v))
			wire[9] |= flags
			return string(wire)
		}
		will := func(topic string) string { return gt.Hello{Will: &gt.Packet{Topic: topic}}.Encode(v) }
		plain := gt.Hello{ID: "id"}.Encode(v)
		faults := []fault{
			{"reserved flag [MQTT-3.1.2-3]", flagged(gt.Hello{}, 0x01), malformedPacket},
			{"will flag and no will [MQTT-3.1.2-9]", flagged(gt.Hello{}, 0x04), malformedPacket},
			{"will QoS and no will [MQTT-3.1.2-13] [MQTT-3.1.2-11]", flagged(gt.Hello{}, 0x08), malformedPacket},
			{"will retain and no will [MQTT-3.1.2-15] [MQTT-3.1.2-13]", flagged(gt.Hello{}, 0x20), malformedPacket},
			{"will QoS 3 [MQTT-3.1.2-14] [MQTT-3.1.2-12]", gt.Hello{Will: &gt.Packet{Topic: "a", QoS: 3}}.Encode(v), malformedPacket},
			{"user flag and no user [MQTT-3.1.2-19] [MQTT-3.1.2-17]", flagged(gt.Hello{}, 0x80), malformedPacket},
			{"password flag and no password [MQTT-3.1.2-21] [MQTT-3.1.2-19]", flagged(gt.Hello{User: "u"}, 0x40), malformedPacket},
			{"user and no user flag [MQTT-3.1.2-18] [MQTT-3.1.2-16]", gt.MQTTFrame(0x10, plain[2:], gt.MQTTString("u")), malformedPacket},
			{"no client id [MQTT-3.1.3-3]", gt.MQTTFrame(0x10, plain[2:len(plain)-4]), malformedPacket},
			{"client id not UTF-8 [MQTT-3.1.3-4]", gt.Hello{ID: "\xff"}.Encode(v), malformedPacket},
			{"NUL in the client id [MQTT-1.5.3-2] [MQTT-1.5.4-2]", gt.Hello{ID: "a\x00"}.Encode(v), malformedPacket},
			{"user not UTF-8 [MQTT-3.1.3-11] [MQTT-3.1.3-12]", gt.Hello{User: "\xff"}.Encode(v), malformedPacket},
			{"will topic not UTF-8 [MQTT-3.1.3-10] [MQTT-3.1.3-11]", will("\xff"), malformedPacket},
			{"wildcard in the will topic [MQTT-4.7.1-1] [MQTT-4.7.0-1]", will("a/#"), topicNameInvalid},
			{"empty will topic [MQTT-4.7.3-1]", will(""), topicNameInvalid},
			{"reserved will topic", will("$share/g/a"), topicNameInvalid},
		}
		if v != gt.MQTT5 {
			faults = append(faults,
				fault{name: "password and no user [MQTT-3.1.2-22]", wire: gt.Hello{Password: "p"}.Encode(v)},
				fault{name: "header flags [MQTT-2.2.2-2]", wire: "\x11" + plain[1:]})
		}
		expectFaults(t, g, v, false, faults)
	})
}

// 3.1.1: [MQTT-4.8.0-1]. 5: [MQTT-4.13.1-1], [MQTT-4.13.2-1], [MQTT-3.14.2-1], [MQTT-3.14.4-1], [MQTT-3.14.4-2].
func TestBadPacketClosesOnlyItsConnection(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		publish := func(topic string) string { return publishPacket(0, topic, "x", 0).Encode(v) }
		subscribe := func(filter string, options byte) string { return subscribePacket(filter, options).Encode(v) }
		unsubscribe := func(id uint16, filter string) string {
			return gt.Packet{Type: gt.Unsubscribe, ID: id, Filters: []gt.Filter{{Filter: filter}}}.Encode(v)
		}
		expectFaults(t, g, v, true, []fault{
			{"second CONNECT [MQTT-3.1.0-2]", gt.Hello{}.Encode(v), protocolError},
			{"packet type 0", "\x00\x00", malformedPacket},
			{"CONNACK", "\x20\x02\x00\x00", protocolError},
			{"SUBACK", "\x90\x03\x00\x01\x00", protocolError},
			{"UNSUBACK", "\xb0\x02\x00\x01", protocolError},
			{"PINGRESP", "\xd0\x00", protocolError},
			{"AUTH", "\xf0\x00", protocolError},
			{"length of five bytes", "\x30\xff\xff\xff\xff\x01", malformedPacket},
			{"PINGREQ with a body", "\xc0\x01\x00", malformedPacket},
			{"PINGREQ flags [MQTT-2.2.2-2] [MQTT-2.1.3-1]", "\xc1\x00", malformedPacket},
			{"PUBACK flags [MQTT-2.2.2-1] [MQTT-2.1.3-1]", "\x42\x02\x00\x01", malformedPacket},
			{"PUBREL flags [MQTT-3.6.1-1]", "\x60\x02\x00\x01", malformedPacket},
			{"SUBSCRIBE flags [MQTT-3.8.1-1]", "\x80" + subscribe("a", 0)[1:], malformedPacket},
			{"UNSUBSCRIBE flags [MQTT-3.10.1-1]", "\xa0" + unsubscribe(1, "a")[1:], malformedPacket},
			{"DISCONNECT flags [MQTT-3.14.1-1]", "\xe2\x00", malformedPacket},
			{"PUBACK cut short", "\x40\x01\x00", malformedPacket},
			{"PUBACK for id 0", "\x40\x02\x00\x00", protocolError},
			{"QoS 3 [MQTT-3.3.1-4]", publishPacket(1, "a", "x", 3).Encode(v), malformedPacket},
			{"DUP at QoS 0 [MQTT-3.3.1-2]", "\x38" + publish("a")[1:], protocolError},
			{"PUBLISH with id 0 [MQTT-2.3.1-1] [MQTT-2.2.1-3]", publishPacket(0, "a", "x", 1).Encode(v), protocolError},
			{"topic longer than its packet", "\x30\x03\x00\x09a", malformedPacket},
			{"empty topic [MQTT-4.7.3-1]", publish(""), protocolError},
			{"plus in a topic [MQTT-3.3.2-2]", publish("a/+"), topicNameInvalid},
			{"hash in a topic [MQTT-4.7.1-1] [MQTT-4.7.0-1]", publish("a#"), topicNameInvalid},
			{"wildcard in a queue's name [MQTT-3.3.2-2]", publish("$queue/#"), topicNameInvalid},
			{"NUL in a topic [MQTT-4.7.3-2]", publish("a\x00"), malformedPacket},
			{"overlong UTF-8 in a topic [MQTT-3.3.2-1]", publish("\xc0\xaf"), malformedPacket},
			{"surrogate in a topic [MQTT-1.5.3-1] [MQTT-1.5.4-1]", publish("\xed\xa0\x80"), malformedPacket},
			{"SUBSCRIBE with no filter [MQTT-3.8.3-3] [MQTT-3.8.3-2]", gt.Packet{Type: gt.Subscribe, ID: 1}.Encode(v), protocolError},
			{"SUBSCRIBE to QoS 3 [MQTT-3.8.3-4]", subscribe("a", 3), protocolError},
			{"reserved options [MQTT-3.8.3-4] [MQTT-3.8.3-5]", subscribe("a", 0x40), malformedPacket},
			{"filter not UTF-8 [MQTT-3.8.3-1]", subscribe("\xff", 0), malformedPacket},
			{"empty filter [MQTT-4.7.3-1]", subscribe("", 0), malformedPacket},
			{"hash before the end [MQTT-4.7.1-2] [MQTT-4.7.1-1]", subscribe("a/#/b", 0), malformedPacket},
			{"hash inside a level [MQTT-4.7.1-2] [MQTT-4.7.1-1]", subscribe("a#", 0), malformedPacket},
			{"plus inside a level [MQTT-4.7.1-3] [MQTT-4.7.1-2]", subscribe("a+/b", 0), malformedPacket},
			{"UNSUBSCRIBE with no filter [MQTT-3.10.3-2]", gt.Packet{Type: gt.Unsubscribe, ID: 1}.Encode(v), protocolError},
			{"UNSUBSCRIBE with id 0 [MQTT-2.3.1-1] [MQTT-2.2.1-3]", unsubscribe(0, "a"), protocolError},
			{"UNSUBSCRIBE not UTF-8 [MQTT-3.10.3-1]", unsubscribe(1, "\xff"), malformedPacket},
			{"UNSUBSCRIBE from a bad filter", unsubscribe(1, "a/#/b"), malformedPacket},
			{"start of a packet of 256 MiB", "\x30\xff\xff\xff\x7f\x00\x01a", packetTooLarge},
		})
	})
}

func TestWhatCameBeforeABadPacketIsKeptAndAcknowledged(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher, c := g.MQTTSession(v, "watcher").Subscribe("a", 1), g.MQTT(v, "device")
		c.Write(publishPacket(1, "a", "before", 1).Encode(v) + "\x00\x00" + publishPacket(2, "a", "after", 1).Encode(v))
		c.Await(gt.Puback, 1)
		c.AwaitDisconnect(malformedPacket)
		watcher.Take("before")
		expectNoMore(t, g, watcher, "a")
	})
}

func TestPacketCutShortByACloseIsNotDelivered(t *testing.T) {
	g := start(t, "")
	watcher, c := g.MQTT(gt.MQTT311, "watcher").Subscribe("a", 1), g.MQTT(gt.MQTT311, "device")
	c.Write(publishPacket(1, "a", "half of it", 1).Encode(gt.MQTT311)[:12])
	drop(t, c)
	expectNoMore(t, g, watcher, "a")
}

func TestMessageSizeLimitCountsThePayloadBeforeMQTT5(t *testing.T) {
	forVersions(t, versions[:2], "[limits]\nmax_message_size = 1000", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c, largest := g.MQTT(v, "device").Subscribe("a", 1), strings.Repeat("x", 1000)
		c.Publish("a", largest, 1)
		c.Take(largest)
		c.Write(publishPacket(1, "a", largest+"x", 1).Encode(v)[:10])
		c.AwaitClose()
		g.AwaitLog("device", "max_message_size")
	})
}

func TestDamagedConversationsHarmNobodyElse(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		bystander, random := g.MQTTSession(v, "bystander").Subscribe("$bystander", 1), rand.New(rand.NewPCG(1, uint64(v)))
		properties := gt.Properties{gt.User("k", "v"), gt.MessageExpiry.Number(9), gt.ResponseTopic.Text("r"), gt.CorrelationData.Text("c")}
		whole := gt.Hello{ID: "id", Resume: true, User: "u", Will: &gt.Packet{Topic: "w", Properties: properties}}.Encode(v) +
			subscribePacket("$share/g/#", 1).Encode(v) + subscribePacket("+/b", 2, gt.SubscriptionID.Number(300)).Encode(v) +
			publishPacket(1, "a/b", "x", 2, append(properties, gt.TopicAlias.Number(1))...).Encode(v) + "\x62\x02\x00\x01\x50\x02\x00\x01\xe0\x00"
		for range 300 {
			wire := []byte(whole)
			for range 1 + random.IntN(3) {
				wire[random.IntN(len(wire))] ^= 1 << random.IntN(8)
			}
			c := g.DialMQTT(v)
			c.Write(string(wire))
			drain(t, c)
		}
		expectNoMore(t, g, bystander, "$bystander")
	})
}
