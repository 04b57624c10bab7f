package mqtt_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 5: [MQTT-3.8.3-3].
func TestNoLocalHidesOnlyAClientsOwnMessages(t *testing.T) {
	g := start(t, "")
	for _, c := range []*gt.MQTT{g.MQTT(gt.MQTT5, "clean"), g.MQTTSession(gt.MQTT5, "kept")} {
		c.Subscribe("a/#", 2|gt.NoLocal, gt.SubscriptionID.Number(1)).Subscribe("a/echo", 0, gt.SubscriptionID.Number(2))
		for qos := range byte(3) {
			c.Publish("a/b", "own", qos)
		}
		c.Publish("a/echo", "echo", 2)
		echo := c.Take("echo")
		equal(t, "QoS", echo.QoS, 0)
		expectProperties(t, echo, gt.SubscriptionID.Number(2))
		expectNoMore(t, g, c, "a/b")
		c.Disconnect()
	}
}

// 5: [MQTT-3.3.1-12], [MQTT-3.3.1-13].
func TestRetainAsPublished(t *testing.T) {
	g := start(t, "")
	keeps, plain := g.MQTT(gt.MQTT5, "keeps").Subscribe("a", 1|gt.RetainAsPublished), g.MQTT(gt.MQTT5, "plain").Subscribe("a", 1)
	for _, p := range []gt.Packet{{Topic: "a", Payload: "kept", Retain: true}, {Topic: "a", Payload: "passing"}, {Topic: "a", Retain: true}} {
		plain.Send(p)
		equal(t, "retain as published", keeps.Take(p.Payload).Retain, p.Retain)
		equal(t, "retain", plain.Take(p.Payload).Retain, false)
	}
}

// 5: [MQTT-3.3.1-9], [MQTT-3.3.1-10], [MQTT-3.3.1-11], [MQTT-3.8.4-4].
func TestRetainHandling(t *testing.T) {
	g := start(t, "")
	g.MQTT(gt.MQTT5, "publisher").Retain("a", "value", 1)
	for options, replays := range map[byte][2]bool{0: {true, true}, gt.RetainedIfNew: {true, false}, gt.RetainedNever: {false, false}} {
		c := g.MQTT(gt.MQTT5, "")
		for _, replayed := range replays {
			c.Subscribe("a", 1|options)
			if replayed {
				c.Take("value")
			}
			expectNoMore(t, g, c, "a")
		}
	}
}

// 5: [MQTT-3.3.4-3], [MQTT-3.3.4-4], [MQTT-3.8.4-3].
func TestOneCopyCarriesTheIdentifiersOfAllItsSubscriptions(t *testing.T) {
	g := start(t, "")
	id := gt.SubscriptionID.Number
	c := g.MQTT(gt.MQTT5, "hub").Subscribe("a/#", 0, id(1)).Subscribe("a/+", 1, id(268_435_455)).Subscribe("+/b", 0).Subscribe("c", 0, id(3))
	other := g.MQTT(gt.MQTT5, "other").Subscribe("a/b", 1)
	for qos := range byte(2) {
		c.Publish("a/b", "both", qos)
		expectProperties(t, c.Take("both"), id(1), id(268_435_455))
		expectProperties(t, other.Take("both"))
	}
	c.Subscribe("a/#", 0, id(2)).Subscribe("a/+", 1).Retain("a/b", "replaced", 1)
	expectProperties(t, c.Take("replaced"), id(2))
	expectProperties(t, c.Subscribe("a/b", 1, id(4)).Take("replaced"), id(4))

	c.Subscribe("$queue/q", 1, id(5)).Publish("$queue/q", "queued", 1)
	expectProperties(t, c.Take("queued"), id(5))
	c.Subscribe("$share/g/s", 1, id(6)).Publish("s", "shared", 1)
	expectProperties(t, c.Take("shared"), id(6))
}

func TestOptionsAndIdentifiersSurviveACrash(t *testing.T) {
	g := start(t, "")
	id := gt.SubscriptionID.Number
	g.MQTTSession(gt.MQTT5, "hub").Subscribe("a", 1|gt.NoLocal|gt.RetainAsPublished, id(7)).Disconnect()
	g.MQTT(gt.MQTT5, "device").Retain("a", "before", 1)
	g.Crash()
	g.MQTT(gt.MQTT5, "device").Retain("a", "after", 1)
	c := g.MQTTSession(gt.MQTT5, "hub")
	for _, payload := range []string{"before", "after"} {
		p := c.Take(payload)
		expectProperties(t, p, id(7))
		equal(t, "retain", p.Retain, true)
	}
	c.Publish("a", "own", 1)
	c.Subscribe("a", 1|gt.NoLocal|gt.RetainedIfNew)
	expectNoMore(t, g, c, "a")
}

// 5: [MQTT-3.3.2-12], [MQTT-3.3.2-7], [MQTT-3.1.2-27].
func TestClientsTopicAliasesLastForOneConnection(t *testing.T) {
	g := start(t, "[limits]\nmax_topic_aliases = 2")
	alias := gt.TopicAlias.Number
	watcher, c := g.MQTT(gt.MQTT5, "watcher").Subscribe("#", 0), g.MQTTSession(gt.MQTT5, "device")
	for _, step := range []struct {
		alias       int
		sent, means string
	}{{1, "a", "a"}, {2, "b", "b"}, {1, "", "a"}, {1, "c", "c"}, {2, "", "b"}, {1, "", "c"}} {
		c.Publish(step.sent, "x", 1, alias(step.alias))
		p := watcher.Take("x")
		equal(t, "topic", p.Topic, step.means)
		expectProperties(t, p)
	}
	c = g.MQTTSession(gt.MQTT5, "device")
	c.Post(publishPacket(0, "", "x", 0, alias(1)))
	c.AwaitDisconnect(protocolError)
}

// 5: [MQTT-3.3.2-12], [MQTT-4.3.3-10].
func TestRepeatedQoS2PublishStillSetsItsAlias(t *testing.T) {
	g := start(t, "")
	watcher, p := g.MQTT(gt.MQTT5, "watcher").Subscribe("a", 0), publishPacket(9, "a", "once", 2, gt.TopicAlias.Number(1))
	var c *gt.MQTT
	for _, p.Dup = range []bool{false, true} {
		c = g.MQTTSession(gt.MQTT5, "device")
		c.Post(p)
		c.Await(gt.Pubrec, 9)
	}
	c.Publish("", "by alias", 1, gt.TopicAlias.Number(1))
	watcher.Take("once", "by alias")
}

// 5: [MQTT-3.1.2-26], [MQTT-3.3.2-11], [MQTT-3.3.2-8], [MQTT-3.3.2-7].
func TestGatewaysTopicAliasesStayWithinTheClientsMaximum(t *testing.T) {
	g := start(t, "")
	topics := []string{"plant/1", "plant/1", "plant/2", "plant/3", "plant/1", "plant/4", "plant/3", "plant/2", "plant/2"}
	c := g.MQTTSession(gt.MQTT5, "hub", gt.TopicAliasMaximum.Number(2)).Subscribe("#", 1)
	for _, topic := range topics {
		c.Publish(topic, topic, 1)
	}
	for range 2 {
		known := map[int]string{}
		for n, topic := range topics {
			p := c.Expect(topic)
			alias := p.Properties.Number(gt.TopicAlias)
			if p.Topic != "" {
				known[alias] = p.Topic
			}
			if known[alias] != topic || alias == 0 || alias > 2 || alias < 0 && p.Topic == "" || n == 1 && p.Topic != "" {
				t.Fatalf("got %s as message %d, with the aliases %v", p, n, known)
			}
		}
		c = g.MQTTSession(gt.MQTT5, "hub", gt.TopicAliasMaximum.Number(2))
	}
}
