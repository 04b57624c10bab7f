package mqtt_test

import (
	"net/http"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// retainMany leaves a value of 4 KiB at each of so many topics under cfg/.
func retainMany(g *gt.Gateway, count int) {
	c := g.MQTT(gt.MQTT311, "")
	for _, n := range numbers(0, count) {
		c.Post(gt.Packet{Type: gt.Publish, ID: c.NextID(), Topic: "cfg/" + n, Payload: ballast[:4096], QoS: 1, Retain: true})
	}
	for id := range uint16(count) {
		c.Await(gt.Puback, id+1)
	}
}

func TestSessionsRetainedReplayGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*gt.Gateway){"stop": (*gt.Gateway).Stop, "kill": (*gt.Gateway).Kill} {
		t.Run(name, func(t *testing.T) {
			const count = 1000
			g := start(t, "")
			retainMany(g, count)
			g.MQTTSession(gt.MQTT5, "panel", gt.ReceiveMaximum.Number(10)).Subscribe("cfg/#", 1)
			end(g)
			g.Start()
			panel, seen := g.MQTTSession(gt.MQTT5, "panel"), map[string]bool{}
			for range count {
				m := panel.Take(ballast[:4096])
				equal(t, "retain flag", m.Retain, true)
				seen[m.Topic] = true
			}
			equal(t, "topics", len(seen), count)
			expectNoMore(t, g, panel, "cfg/marker")
		})
	}
}

func TestReplaysDoNotPileUpForAClientThatKeepsSubscribing(t *testing.T) {
	const count, subscribes = 1000, 20
	g := start(t, "limits.max_subscriber_bytes = '1MiB'")
	retainMany(g, count)
	c := g.MQTTSession(gt.MQTT5, "panel", gt.ReceiveMaximum.Number(100))
	for range subscribes {
		c.Subscribe("cfg/#", 1)
	}
	total := 0
	for seen := map[string]bool{}; len(seen) < count; total++ {
		seen[c.Take(ballast[:4096]).Topic] = true
	}
	if total > 2*count {
		t.Errorf("%d messages came for %d values", total, count)
	}
}

func TestRetainedValuesAreBoundedInMemory(t *testing.T) {
	g := start(t, "limits.max_retained_memory = '4KiB'")
	c := g.MQTT(gt.MQTT5, "")
	retain := func(letter string) gt.Packet {
		return c.Request(gt.Packet{Type: gt.Publish, Topic: strings.Repeat(letter, 3000), Payload: "x", QoS: 1, Retain: true})
	}
	equal(t, "reason for the first", retain("a").Reason, 0)
	equal(t, "reason for another", retain("b").Reason, quotaExceeded)
	equal(t, "reason for a replacement", retain("a").Reason, 0)
	c.Retain(strings.Repeat("a", 3000), "", 1)
	equal(t, "reason after a clearing", retain("b").Reason, 0)
}

func TestRetainedValueCanBeReadWhileItChanges(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT311, "")
	c.Retain("a", ballast[:2000], 1)
	for range sized(30, 200) {
		id := c.NextID()
		c.Post(gt.Packet{Type: gt.Publish, ID: id, Topic: "a", Payload: ballast[:2000], QoS: 1, Retain: true})
		for range 3 {
			equal(t, "status", g.Get("/api/v1/retained/value?topic=/topic/a", nil), http.StatusOK)
		}
		c.Await(gt.Puback, id)
	}
}
