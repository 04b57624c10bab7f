package mqtt_test

import (
	"fmt"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 3.1.1: [MQTT-3.3.1-5], [MQTT-3.3.1-6], [MQTT-3.3.1-7], [MQTT-3.3.1-8], [MQTT-3.3.1-9], [MQTT-3.3.1-12], [MQTT-3.1.2-7].
// 5: [MQTT-3.3.1-5], [MQTT-3.3.1-8], [MQTT-3.3.1-9], [MQTT-3.3.1-12].
func TestNewSubscriptionGetsTheLastRetainedValue(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		live := g.MQTT(v, "live").Subscribe("a", 0)
		for _, published := range []byte{2, 1, 0} {
			publisher, value := g.MQTT(v, "publisher"), fmt.Sprint("value ", published)
			publisher.Retain("a", value, published)
			publisher.Publish("a", "not retained", 1)
			publisher.Disconnect()
			equal(t, "retain on a live message", live.Take(value).Retain, false)
			live.Take("not retained")
			for granted := range byte(3) {
				c := g.MQTT(v, "late")
				c.Post(subscribePacket("a", granted))
				equal(t, "the first answer", c.Next().Type, gt.Suback)
				if p := c.Take(value); !p.Retain || p.QoS != min(published, granted) {
					t.Errorf("retained at QoS %d and granted %d, got %s", published, granted, p)
				}
				c.Quiet()
			}
		}
	})
}

// 3.1.1: [MQTT-3.3.1-10], [MQTT-3.3.1-11]. 5: [MQTT-3.3.1-6], [MQTT-3.3.1-7].
func TestEmptyRetainedMessageIsDeliveredAndClears(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTT(v, "device").Subscribe("a/#", 1)
		c.Retain("a/b", "value", 1)
		c.Retain("a/b", "", 0)
		c.Retain("a/never", "", 1)
		c.Take("value", "", "")
		expectNoMore(t, g, g.MQTT(v, "late").Subscribe("a/#", 1), "a")
	})
}

// 3.1.1: [MQTT-3.8.4-3]. 5: [MQTT-3.8.4-4].
func TestRetainedValueIsRepeatedBySubscribingButNotByResuming(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "device")
		c.Retain("a", "value", 1)
		c.Subscribe("a", 1).Take("value")
		c.Subscribe("a", 1).Take("value")
		c.Disconnect()
		c = g.MQTTSession(v, "device")
		expectNoMore(t, g, c, "a")
		c.Sync()
		g.Crash()
		expectNoMore(t, g, g.MQTTSession(v, "device"), "a")
	})
}

func TestSubscribeRightBehindARetainedPublishFindsIt(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for id, c := range map[string]*gt.MQTT{"clean": g.MQTT(v, "clean"), "kept": g.MQTTSession(v, "kept")} {
			c.Post(gt.Packet{Type: gt.Publish, Topic: id + "/state", Payload: "online", Retain: true}, subscribePacket(id+"/#", 0))
			equal(t, "the first answer", c.Next().Type, gt.Suback)
			equal(t, "retain", c.Take("online").Retain, true)
			c.Unsubscribe(id + "/#")
			c.Post(gt.Packet{Type: gt.Publish, Topic: id + "/state", Retain: true}, subscribePacket(id+"/#", 0))
			c.Await(gt.Suback, 1)
			expectNoMore(t, g, c, id)
		}
	})
}

func TestRetainedSetLargerThanEveryBufferComesAtTheReadersPace(t *testing.T) {
	g := start(t, "[limits]\nmax_subscriber_bytes = '64KiB'\nmax_inflight = 100")
	topics := sized(600, 3000)
	publisher, value := g.MQTT(gt.MQTT311, "publisher"), strings.Repeat("x", 2000)
	for n := range uint16(topics) {
		publisher.Post(gt.Packet{Type: gt.Publish, ID: n + 1, Topic: fmt.Sprint("home/", n), Payload: value, QoS: 1, Retain: true})
	}
	for n := range uint16(topics) {
		publisher.Await(gt.Puback, n+1)
	}
	for _, c := range []*gt.MQTT{
		g.MQTT(gt.MQTT311, "at most once").Subscribe("home/#", 0),
		g.MQTT(gt.MQTT311, "clean").Subscribe("home/#", 1),
		g.MQTTSession(gt.MQTT311, "kept").Subscribe("home/#", 1),
	} {
		seen := map[string]bool{}
		for n := range topics {
			if n%(topics/3) == 0 {
				c.Ping()
			}
			seen[c.Take(value).Topic] = true
		}
		equal(t, "topics", len(seen), topics)
		c.Quiet()
	}
}

func TestSubscriberEndsWithTheNewestValueWhileItChanges(t *testing.T) {
	g := start(t, "")
	publisher := g.MQTT(gt.MQTT311, "publisher")
	var subscribers []*gt.MQTT
	for n, value := range numbers(100, 140) {
		c := g.DialMQTT(gt.MQTT311).Connect(gt.Hello{ID: value, Resume: n%2 == 0})
		publisher.Post(gt.Packet{Type: gt.Publish, Topic: "a", Payload: value, Retain: true})
		subscribers = append(subscribers, c.Subscribe("a", 1))
	}
	publisher.Publish("a", "end", 1)
	for _, c := range subscribers {
		var last string
		for p := c.Message(); p.Payload != "end"; p = c.Message() {
			if p.Payload < last {
				t.Fatalf("got %s after the newer value %s", p, last)
			}
			last = p.Payload
		}
		equal(t, "the last value", last, "139")
	}
}
