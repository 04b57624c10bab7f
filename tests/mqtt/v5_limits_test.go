package mqtt_test

import (
	"slices"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 5: [MQTT-3.3.4-9], [MQTT-3.3.4-10], [MQTT-4.9.0-1], [MQTT-4.9.0-2], [MQTT-4.9.0-3].
func TestClientsReceiveMaximumHoldsUntilAHandshakeEnds(t *testing.T) {
	g := start(t, "")
	c, publisher := g.MQTT(gt.MQTT5, "slow", gt.ReceiveMaximum.Number(2)).Subscribe("a", 2), g.MQTT(gt.MQTT5, "publisher")
	for _, payload := range numbers(1, 6) {
		publisher.Publish("a", payload, 2)
	}
	first, second := c.Expect("1"), c.Expect("2")
	c.Ping()
	c.Post(gt.Packet{Type: gt.Pubrec, ID: first.ID})
	c.Await(gt.Pubrel, first.ID)
	c.Quiet()
	c.Post(gt.Packet{Type: gt.Pubcomp, ID: first.ID})
	c.Expect("3")
	c.Quiet()
	c.Post(gt.Packet{Type: gt.Pubrec, ID: second.ID, Reason: unspecifiedError})
	c.Expect("4")
	c.Quiet()
}

// 5: [MQTT-3.3.4-9].
func TestReceiveMaximumCoversAllOfAClientsSubscriptions(t *testing.T) {
	g := start(t, "")
	c := g.MQTTSession(gt.MQTT5, "slow", gt.ReceiveMaximum.Number(1)).Subscribe("a", 1).Subscribe("$queue/q", 1).Subscribe("$share/g/s", 1)
	for _, topic := range []string{"a", "$queue/q", "s"} {
		c.Publish(topic, "x", 1)
	}
	for range 3 {
		p := c.Expect("x")
		c.Quiet()
		c.Ack(p)
	}
}

// 5: [MQTT-4.9.0-1], [MQTT-4.9.0-2].
func TestResumedSessionKeepsToItsNewReceiveMaximum(t *testing.T) {
	g := start(t, "")
	c := g.MQTTSession(gt.MQTT5, "device").Subscribe("a", 2)
	c.Publish("a", "released", 2)
	publishAll(c, "a", "1", "2")
	released := c.Expect("released").ID
	c.Post(gt.Packet{Type: gt.Pubrec, ID: released})
	c.Await(gt.Pubrel, released)

	c = g.MQTTSession(gt.MQTT5, "device", gt.ReceiveMaximum.Number(1))
	c.Await(gt.Pubrel, released)
	c.Post(gt.Packet{Type: gt.Pubcomp, ID: released})
	for _, payload := range []string{"1", "2"} {
		p := c.Expect(payload)
		c.Quiet()
		c.Ack(p)
	}
}

// 5: [MQTT-4.4.0-2].
func TestRefusedDeliveryIsNotSentAgain(t *testing.T) {
	g := start(t, "")
	c := g.MQTTSession(gt.MQTT5, "device").Subscribe("a", 2)
	for qos, answer := range map[byte]gt.PacketType{1: gt.Puback, 2: gt.Pubrec} {
		c.Publish("a", "unwelcome", qos)
		c.Post(gt.Packet{Type: answer, ID: c.Expect("unwelcome").ID, Reason: unspecifiedError})
	}
	c.Sync()
	g.Crash()
	expectNoMore(t, g, g.MQTTSession(gt.MQTT5, "device"), "a")
}

// 5: [MQTT-3.3.4-7].
func TestGatewaysReceiveMaximumIsEnforced(t *testing.T) {
	g := start(t, "[limits]\nreceive_maximum = 3")
	for _, v := range standards {
		c := g.MQTTSession(v, v.String())
		for _, payload := range numbers(0, 10) {
			c.Publish("a", payload, 1)
			c.Publish("a", payload, 2)
		}
		for _, id := range []uint16{101, 102, 103, 103} {
			c.Post(publishPacket(id, "a", "unreleased", 2))
			c.Await(gt.Pubrec, id)
		}
		c.Publish("a", "not counted", 0)
		c.Post(publishPacket(104, "a", "one more", 2))
		if v == gt.MQTT5 {
			c.AwaitDisconnect(receiveMaximumExceeded)
		} else {
			c.Await(gt.Pubrec, 104)
		}
	}
}

// A client that answers each PUBREC as it reads it must still get as far as the DISCONNECT.
func TestClientThatOverrunsTheReceiveMaximumReadsWhy(t *testing.T) {
	c := start(t, "").MQTT(gt.MQTT5, "device")
	most := uint16(c.Connack.Properties.Number(gt.ReceiveMaximum))
	for id := range most + 1 {
		c.Post(publishPacket(id+1, "a", "x", 2))
	}
	for id := range most {
		c.Post(gt.Packet{Type: gt.Pubrel, ID: c.Await(gt.Pubrec, id+1).ID})
	}
	c.AwaitDisconnect(receiveMaximumExceeded)
}

func TestBurstOfQoS1PastTheReceiveMaximumIsNotPunished(t *testing.T) {
	g := start(t, "[limits]\nreceive_maximum = 3")
	publishAll(g.MQTT(gt.MQTT5, "device"), "$queue/q", numbers(0, 100)...)
	equal(t, "depth", g.Destination("/queue/q").Depth, 100)
}

// 5: [MQTT-3.1.2-24].
func TestAnswerThatCannotFitEndsTheConnection(t *testing.T) {
	g := start(t, "")
	c := g.DialMQTT(gt.MQTT5)
	c.Write(gt.Hello{Properties: gt.Properties{gt.MaximumPacketSize.Number(20)}}.Encode(gt.MQTT5))
	awaitRefusal(c, packetTooLarge)

	c = g.MQTT(gt.MQTT5, "small", gt.MaximumPacketSize.Number(20))
	c.Post(gt.Packet{Type: gt.Subscribe, ID: 1, Filters: slices.Repeat([]gt.Filter{{Filter: "a"}}, 16)})
	c.AwaitDisconnect(packetTooLarge)
}

func TestPropertiesAndWillsAreBounded(t *testing.T) {
	g := start(t, "[limits]\nmax_header_size = 100\nmax_message_size = 1000")
	c := g.MQTT(gt.MQTT5, "device")
	c.Publish("a", "x", 1, gt.User("k", strings.Repeat("x", 94)))
	c.Post(publishPacket(1, "a", "x", 1, gt.User("k", strings.Repeat("x", 95))))
	c.AwaitDisconnect(quotaExceeded)
	g.AwaitLog("max_header_size")

	c = g.DialMQTT(gt.MQTT5)
	c.Write(gt.Hello{Will: &gt.Packet{Topic: "a", Payload: strings.Repeat("x", 1001)}}.Encode(gt.MQTT5))
	awaitRefusal(c, packetTooLarge)
}

// 5: [MQTT-3.2.2-15].
func TestGatewaysMaximumPacketSizeCountsTheWholePacket(t *testing.T) {
	g := start(t, "[limits]\nmax_message_size = 100")
	c, largest := g.MQTT(gt.MQTT5, "device").Subscribe("a", 0), strings.Repeat("x", 94)
	c.Publish("a", largest, 0)
	equal(t, "size", c.Take(largest).Size, 100)
	c.Write(publishPacket(0, "a", largest+"x", 0).Encode(gt.MQTT5)[:2])
	c.AwaitDisconnect(packetTooLarge)
}

// 5: [MQTT-3.1.2-24], [MQTT-3.1.2-25].
func TestMessageTooLargeForAClientIsSkippedForItAlone(t *testing.T) {
	g := start(t, "")
	limits := gt.Properties{gt.MaximumPacketSize.Number(40), gt.ReceiveMaximum.Number(1)}
	small := []*gt.MQTT{g.MQTT(gt.MQTT5, "clean", limits...).Subscribe("a", 2), g.MQTTSession(gt.MQTT5, "kept", limits...).Subscribe("a", 2)}
	large := g.MQTT(gt.MQTT5, "large").Subscribe("a", 0)
	for qos, room := range []int{34, 32, 32} {
		fits := strings.Repeat("x", room)
		large.Publish("a", fits+"x", byte(qos))
		large.Publish("a", "", byte(qos), gt.User("k", fits))
		large.Publish("a", fits, byte(qos))
		large.Take(fits+"x", "", fits)
		for _, c := range small {
			equal(t, "size", c.Take(fits).Size, 40)
		}
	}
	small[1].Disconnect()
	expectNoMore(t, g, g.MQTTSession(gt.MQTT5, "kept"), "a")
}

// 5: [MQTT-3.1.2-24], [MQTT-3.3.2-11].
func TestAliasNeitherOverfillsAPacketNorComesFromASkippedOne(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT5, "small", gt.MaximumPacketSize.Number(40), gt.TopicAliasMaximum.Number(5)).Subscribe("#", 0)
	c.Publish("plant/1", strings.Repeat("x", 40), 0)
	c.Publish("plant/1", "short", 0)
	equal(t, "topic", c.Take("short").Topic, "plant/1")
	fits := strings.Repeat("x", 28)
	c.Publish("plant/2", fits, 0)
	equal(t, "size", c.Take(fits).Size, 40)
	c.Publish("plant/2", "short", 0)
	equal(t, "topic", c.Take("short").Topic, "plant/2")
}

func TestQueueOrGroupKeepsAMessageThatIsTooLargeForOneConsumer(t *testing.T) {
	g := start(t, "")
	for filter, topic := range map[string]string{"$queue/q": "$queue/q", "$share/g/a": "a"} {
		c, large := g.MQTT(gt.MQTT5, topic, gt.MaximumPacketSize.Number(40)).Subscribe(filter, 1), strings.Repeat("x", 40)
		publishAll(c, topic, large, "short")
		c.Take("short")
		g.MQTT(gt.MQTT5, "").Subscribe(filter, 1).Take(large)
	}
}

func TestFullDiskRefusesWhatWouldBeStored(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT5, "device").Subscribe("a", 0)
	g.Disk.SetFree(0)
	gt.Until(t, "a refusal", func() bool { return c.Request(publishPacket(0, "$queue/q", "x", 1)).Reason == quotaExceeded })
	c.Publish("a", "not stored", 0)
	c.Take("not stored")
	c.Post(gt.Packet{Type: gt.Publish, Topic: "b", Payload: "x", Retain: true})
	c.AwaitDisconnect(quotaExceeded)
}

// Both: [MQTT-3.12.4-1].
func TestProducerWaitingAtAFullQueueStillGetsPings(t *testing.T) {
	forVersions(t, standards, "[[policy]]\nmatch = '/queue/full'\nmax_bytes = 1000", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c, payload := g.MQTT(v, "producer"), strings.Repeat("x", 600)
		c.Publish("$queue/full", payload, 1)
		c.Post(publishPacket(9, "$queue/full", payload, 1))
		c.Ping()
		c.Ping()
		worker := g.MQTT(v, "worker").Subscribe("$queue/full", 1)
		worker.Take(payload)
		c.Await(gt.Puback, 9)
		worker.Take(payload)
	})
}

// 3.1.1: [MQTT-3.3.5-2].
func TestRefusedPublishClosesTheConnectionBeforeMQTT5(t *testing.T) {
	g := start(t, "[[policy]]\nmatch = '/queue/full'\nmax_bytes = 1000\noverflow = 'reject'")
	payload := strings.Repeat("x", 600)
	g.MQTT(gt.MQTT311, "filler").Publish("$queue/full", payload, 1)
	for topic, logged := range map[string]string{"$queue/full": "/queue/full", "$share/g/a": "reserved"} {
		c := g.MQTT(gt.MQTT311, "producer")
		c.Post(publishPacket(1, topic, payload, 1))
		c.AwaitClose()
		g.AwaitLog("producer", logged)
	}
}

func TestSubscriberPastItsSpillIsToldOfTheQuota(t *testing.T) {
	g := start(t, "[limits]\nmax_subscriber_bytes = '64KiB'\nmax_spill_bytes = 0\nmax_inflight = 1")
	subscriber, publisher := g.MQTT(gt.MQTT5, "behind").Subscribe("a", 1), g.MQTT(gt.MQTT5, "publisher")
	payload := strings.Repeat("x", 16<<10)
	publisher.Publish("a", payload, 1)
	subscriber.Expect(payload)
	for range 8 {
		publisher.Publish("a", payload, 1)
	}
	subscriber.AwaitDisconnect(0x97)
}
