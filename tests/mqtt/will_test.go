package mqtt_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func withWill(g *gt.Gateway, v gt.MQTTVersion, id string) *gt.MQTT {
	return g.DialMQTT(v).Connect(gt.Hello{ID: id, Will: &gt.Packet{Topic: "gone", Payload: id, QoS: 1}})
}

// Both: [MQTT-3.1.2-8], [MQTT-3.1.2-10], [MQTT-3.14.4-3]. 3.1.1: [MQTT-3.1.2-12]. 5: [MQTT-3.1.2-7].
func TestWillIsPublishedUnlessTheClientDisconnects(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher := g.MQTT(v, "watcher").Subscribe("gone", 1)
		withWill(g, v, "polite").Disconnect()
		withWill(g, v, "lost").Close()
		watcher.Take("lost")
		withWill(g, v, "broken").Write("\x00\x00")
		watcher.Take("broken")
		withWill(g, v, "bad DISCONNECT").Write("\xe1\x00")
		watcher.Take("bad DISCONNECT")
		drop(t, g.MQTT(v, "lost"))
		expectNoMore(t, g, watcher, "gone")
	})
}

// 3.1.1: [MQTT-3.1.2-9], [MQTT-3.1.2-16], [MQTT-3.1.2-17]. 5: [MQTT-3.1.2-9], [MQTT-3.1.2-14], [MQTT-3.1.2-15].
func TestWillHasItsQoSAndRetainFlag(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher := g.MQTT(v, "watcher").Subscribe("gone/+", 2)
		for _, will := range []gt.Packet{
			{Topic: "gone/0"},
			{Topic: "gone/1", Payload: "\x00\xff", QoS: 1, Retain: true},
			{Topic: "gone/2", Payload: "two", QoS: 2},
		} {
			g.DialMQTT(v).Connect(gt.Hello{Will: &will}).Close()
			if p := watcher.Take(will.Payload); p.Topic != will.Topic || p.QoS != will.QoS {
				t.Errorf("got %s, want the will %+v", p, will)
			}
		}
		late := g.MQTT(v, "late").Subscribe("gone/+", 2)
		equal(t, "retain", late.Take("\x00\xff").Retain, true)
		expectNoMore(t, g, late, "gone/1")
	})
}

// A device that reconnects says "online" at once, and the will of its old connection must not overwrite that.
func TestTakeoverPublishesTheOldWillBeforeAnythingFromTheNewConnection(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher := g.MQTT(v, "watcher").Subscribe("state", 1)
		for n := range 20 {
			hello := gt.Hello{ID: "lamp", Resume: n%4 > 1, Will: &gt.Packet{Topic: "state", Payload: "offline", QoS: 1, Retain: true}}
			online := gt.Packet{Type: gt.Publish, Topic: "state", Payload: "online", Retain: n%2 == 1}
			g.DialMQTT(v).Write(hello.Encode(v) + online.Encode(v))
			if n > 0 {
				watcher.Take("offline")
			}
			watcher.Take("online")
		}
		equal(t, "retain", g.MQTT(v, "late").Subscribe("state", 1).Take("online").Retain, true)
	})
}

func TestRefusedConnectionLeavesNoWillAndTakesNothingOver(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher, c := g.MQTT(v, "watcher").Subscribe("#", 1), g.DialMQTT(v)
		c.Write(gt.Hello{ID: "watcher", User: "\xff", Will: &gt.Packet{Topic: "gone"}}.Encode(v))
		awaitRefusal(c, malformedPacket)
		expectNoMore(t, g, watcher, "gone")
	})
}

func TestWillMayGoToAQueue(t *testing.T) {
	g := start(t, "")
	g.DialMQTT(gt.MQTT311).Connect(gt.Hello{Will: &gt.Packet{Topic: "$queue/alarms", Payload: "lost", QoS: 1}}).Close()
	g.STOMP().Subscribe("1", "/queue/alarms").Expect("lost")
}

// Both: [MQTT-3.1.2-8], [MQTT-3.1.2-10].
func TestWillIsPublishedOnceWhenTheGatewayGoesDown(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		g.MQTTSession(v, "watcher").Subscribe("gone", 1).Disconnect()
		withWill(g, v, "polite").Disconnect()
		withWill(g, v, "at the crash")
		g.Crash()
		withWill(g, v, "at the stop")
		g.Stop()
		g.Start()
		g.Crash()
		watcher := g.MQTTSession(v, "watcher")
		watcher.Take("at the crash", "at the stop")
		expectNoMore(t, g, watcher, "gone")
	})
}
