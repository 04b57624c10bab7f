package bridge_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// nextMillisecond waits until the clock, by which gateways order their writes, has moved on.
func nextMillisecond() {
	for now := time.Now().UnixMilli(); time.Now().UnixMilli() == now; {
		runtime.Gosched()
	}
}

// lastWord returns the last payload that a subscriber of state/# has had once each publisher's marker has reached it.
func lastWord(t *testing.T, c *gatewaytest.MQTT, at *node, publishers ...*node) (last string) {
	t.Helper()
	last = "nothing"
	for _, g := range publishers {
		spread(t, at, g)
		g.MQTT(mqtt5, "").Publish("state/marker", marker, 1)
		for m := c.Message(); m.Payload != marker; m = c.Message() {
			last = m.Payload
		}
	}
	return last
}

func TestSendersTimestampDoesNotPickTheRetainedValue(t *testing.T) {
	n := wire(t, "ab", nil)
	atA, atB := watch(n.a), watch(n.b)
	spread(t, n.a, n.b)
	spread(t, n.b, n.a)
	n.a.STOMP().Send("/topic/state.valve", "open", "retain:true", fmt.Sprint("timestamp:", time.Now().Add(24*time.Hour).UnixMilli()))
	atB.Take("open")
	n.b.MQTT(mqtt5, "control").Retain("state/valve", "closed", 1)
	atA.Take("open", "closed")
	wantRetained(t, n.a, n.b, "state/valve", "closed")
	wantRetained(t, n.b, n.a, "state/valve", "closed")
}

func TestNewSubscriberGetsOnlyTheNewestValue(t *testing.T) {
	t.Parallel()
	for name, newest := range map[string]string{"replaced": "new", "cleared": ""} {
		t.Run(name, func(t *testing.T) {
			n := wire(t, "ab bc", nil)
			spread(t, n.a, n.c)
			spread(t, n.c, n.a)
			for _, topic := range []string{"mqtt", "stomp"} {
				n.a.MQTT(mqtt5, "").Retain(topic, "old", 1)
				nextMillisecond()
				n.b.MQTT(mqtt5, "").Retain(topic, "older than the newest", 2)
				nextMillisecond()
				n.c.MQTT(mqtt5, "").Retain(topic, newest, 1)
			}
			wantRetained(t, n.a, n.c, "mqtt", newest)
			service := n.a.STOMP().Subscribe("s", "/topic/stomp", "activemq.retroactive:true")
			if newest != "" {
				service.Expect(newest)
			}
			spread(t, n.a, n.c)
			expectOnly(service, n.c, "/topic/stomp")
		})
	}
}

func TestSubscriberEndsWithTheNewestValueAfterACut(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ older, newer string }{
		"stale clearing": {"", "new"}, "stale value": {"old", "new"}, "newer clearing": {"old", ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := wire(t, "ab bc", nil)
			device := n.c.MQTTSession(mqtt5, "device").Subscribe("state/#", 1)
			spread(t, n.c, n.a)
			n.cut(t, "ab")
			n.a.MQTT(mqtt5, "").Retain("state/door", tc.older, 1)
			n.a.Crash()
			n.c.MQTT(mqtt5, "").Retain("state/door", tc.newer, 1)
			n.restore(t, "ab")
			equal(t, "the last word", lastWord(t, device, n.c, n.a, n.c), tc.newer)
			spread(t, n.a, n.c)
			wantRetained(t, n.a, n.c, "state/door", tc.newer)
			wantRetained(t, n.c, n.a, "state/door", tc.newer)
		})
	}
}

func TestEveryWayOfRetainingReplacesAFarValue(t *testing.T) {
	n := wire(t, "ab bc", nil)
	watcher, device, service := watch(n.c), n.c.MQTT(mqtt5, ""), n.a.STOMP()
	spread(t, n.c, n.a)
	const topic, destination = "state/door", "/topic/state.door"
	for _, way := range []struct {
		value  string
		retain func(value string)
	}{
		{"transient", func(value string) { service.Send(destination, value, "retain:true", transient) }},
		{"delayed", func(value string) { service.Send(destination, value, "retain:true", "AMQ_SCHEDULED_DELAY:1") }},
		{"committed", func(value string) {
			service.Request("BEGIN", "", "transaction:t")
			service.Send(destination, value, "retain:true", "transaction:t")
			service.Request("COMMIT", "", "transaction:t")
		}},
		{"will", func(value string) {
			will := &gatewaytest.Packet{Topic: topic, Payload: value, QoS: 2, Retain: true}
			n.a.DialMQTT(mqtt5).Connect(gatewaytest.Hello{ID: "dying", Will: will}).Drop()
		}},
		{"", func(string) { n.a.Operate("retained/clear", map[string]any{"topic": destination}) }},
	} {
		device.Retain(topic, "old", 1)
		watcher.Take("old")
		nextMillisecond()
		way.retain(way.value)
		watcher.Take(way.value)
		wantRetained(t, n.b, n.a, topic, way.value)
		watcher.Take(marker)
	}
}

func TestExpiredValueDoesNotBringBackTheOneThatItReplaced(t *testing.T) {
	n := wire(t, "ab", nil)
	n.a.MQTT(mqtt5, "").Retain("state/door", "old", 1)
	nextMillisecond()
	expires := time.Now().Add(300 * time.Millisecond)
	n.b.STOMP().Send("/topic/state.door", "brief", "retain:true", fmt.Sprint("expires:", expires.UnixMilli()))
	gatewaytest.Until(t, "the expiry", func() bool { return time.Now().After(expires) })
	wantRetained(t, n.a, n.b, "state/door", "")
	wantRetained(t, n.b, n.a, "state/door", "")
}
