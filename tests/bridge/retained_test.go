package bridge_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// wantRetained requires a new subscriber to be greeted with just this value, or with none if it is empty.
func wantRetained(t *testing.T, at, publisher *node, topic, value string) {
	t.Helper()
	c := at.MQTT(mqtt5, "newcomer").Subscribe(topic, 1)
	if value != "" {
		equal(t, "the retain flag", c.Take(value).Retain, true)
	}
	spread(t, at, publisher)
	publisher.MQTT(mqtt5, "marker").Publish(topic, marker, 1)
	c.Take(marker)
	c.Disconnect()
}

func watch(g *node) *gatewaytest.MQTT { return g.MQTT(mqtt5, "watcher").Subscribe("state/#", 1) }

func TestRetainedValueAndItsClearingCrossEachWay(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"out", "back"} {
		t.Run(way, func(t *testing.T) {
			n := wire(t, "ab bc", nil)
			home, away := n.a, n.c
			if way == "back" {
				home, away = away, home
			}
			device := home.MQTT(mqtt5, "device")
			device.Retain("state/door", "open", 1)
			wantRetained(t, away, home, "state/door", "open")
			watcher := watch(away)
			watcher.Take("open")
			device.Retain("state/door", "shut", 1)
			watcher.Take("shut")
			wantRetained(t, away, home, "state/door", "shut")
			device.Retain("state/door", "", 1)
			watcher.Take(marker, "")
			wantRetained(t, away, home, "state/door", "")
		})
	}
}

func TestClearingAtAnotherGatewayClearsTheValueAtItsHome(t *testing.T) {
	n := wire(t, "ab", nil)
	n.a.MQTT(mqtt5, "device").Retain("state/door", "open", 1)
	watcher := watch(n.b)
	watcher.Take("open")
	other, operator := subscribe(t, n.a, "/topic/other", n.b), n.b.MQTT(mqtt5, "operator")
	operator.Retain("state/door", "", 1)
	watcher.Take("")
	expectOnly(other, n.b, "/topic/other")
	wantRetained(t, n.a, n.b, "state/door", "")
}

func TestReconnectBringsOnlyTheRetainedValuesThatChanged(t *testing.T) {
	n := wire(t, "ab", nil)
	device := n.a.MQTT(mqtt5, "device")
	for _, topic := range []string{"state/1", "state/2", "state/3"} {
		device.Retain(topic, "old", 1)
	}
	watcher := watch(n.b)
	watcher.Take("old", "old", "old")
	n.cut(t, "ab")
	device.Retain("state/2", "new", 1)
	device.Retain("state/3", "", 1)
	n.restore(t, "ab")
	got := map[string]string{}
	for range 2 {
		m := watcher.Message()
		got[m.Topic] = "is " + m.Payload
	}
	equal(t, "what changed", [2]string{got["state/2"], got["state/3"]}, [2]string{"is new", "is "})
	device.Publish("state/1", marker, 1)
	watcher.Take(marker)
	wantRetained(t, n.b, n.a, "state/3", "")
}
