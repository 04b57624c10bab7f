package bridge_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// retainMany leaves a value of a KiB at each of so many topics under state/.
func retainMany(g *node, count int) {
	c, value := g.STOMP(), kibibytes(1)[0]
	for _, n := range numbers(0, count) {
		c.Post("SEND", value, "destination:/topic/state."+n, "retain:true")
	}
	c.Disconnect()
}

func takeDistinct(t *testing.T, c *gatewaytest.MQTT, count int) {
	t.Helper()
	seen := map[string]bool{}
	for range count {
		m := c.Message()
		c.Ack(m)
		seen[m.Topic] = m.Retain
	}
	equal(t, "the number of topics", len(seen), count)
}

func TestRetainedSetLargerThanASubscribersLimitCrossesTwoHopsWhole(t *testing.T) {
	const count = 3000
	n := wire(t, "ab bc", settings{"c": "[limits]\nmax_subscriber_bytes = '1MiB'\nmax_spill_bytes = 0"})
	retainMany(n.a, count)
	c := n.c.MQTT(mqtt5, "panel", gatewaytest.ReceiveMaximum.Number(50)).Subscribe("state/#", 1)
	eventually(t, "the values to cross", n.c.Status, func(s gatewaytest.Status) bool { return s.Retained == count })
	takeDistinct(t, c, count)
	n.a.STOMP().Send("/topic/state.marker", marker)
	c.Take(marker)
}

func TestSessionGetsTheRetainedValuesThatACutAndACrashKeptFromIt(t *testing.T) {
	const count = 500
	n := wire(t, "ab", nil)
	retainMany(n.a, count)
	n.cut(t, "ab")
	n.b.MQTTSession(mqtt5, "panel").Subscribe("state/#", 1).Disconnect()
	n.b.Crash()
	n.restore(t, "ab")
	takeDistinct(t, n.b.MQTTSession(mqtt5, "panel"), count)
}

func TestRetainedFetchEndsWithItsSubscription(t *testing.T) {
	const count, subscriptions = 10_000, 10
	n := wire(t, "ab", nil)
	retainMany(n.a, count)
	n.a.MQTT(mqtt5, "").Retain("other", "wanted", 1)
	for range subscriptions {
		c := n.b.STOMP()
		c.Post("SUBSCRIBE", "", "id:s", "destination:/topic/state.>", "activemq.retroactive:true")
		spread(t, n.b, n.a)
		c.Drop()
		spread(t, n.b, n.a)
	}
	n.b.MQTT(mqtt5, "").Subscribe("other", 1).Take("wanted")
	crossed := n.b.Link("ab").MessagesIn
	if crossed > subscriptions*count/2 {
		t.Errorf("%d values crossed for subscriptions that had ended, of %d that exist", crossed, count)
	}
}
