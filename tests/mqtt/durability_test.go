package mqtt_test

import (
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// Each request's commit is held and then lost. Had its answer not waited, it would be there to read.
func TestNoAnswerLeavesBeforeItsStateIsSynced(t *testing.T) {
	t.Parallel()
	const v = gt.MQTT311
	encoded := func(p gt.Packet) func(*gt.MQTT) string { return func(*gt.MQTT) string { return p.Encode(v) } }
	for answer, request := range map[string]func(*gt.MQTT) string{
		"PUBACK for a session":        encoded(publishPacket(1, "collected", "x", 1)),
		"PUBACK for a queue":          encoded(publishPacket(1, "$queue/jobs", "x", 1)),
		"PUBACK for a retained value": encoded(gt.Packet{Type: gt.Publish, ID: 1, Topic: "state", Payload: "x", QoS: 1, Retain: true}),
		"PUBREC":                      encoded(publishPacket(1, "nobody", "x", 2)),
		"SUBACK":                      encoded(subscribePacket("more", 1)),
		"UNSUBACK":                    encoded(gt.Packet{Type: gt.Unsubscribe, ID: 1, Filters: []gt.Filter{{Filter: "own"}}}),
		"PUBCOMP": func(c *gt.MQTT) string {
			return gt.Packet{Type: gt.Pubrel, ID: c.Request(publishPacket(0, "nobody", "x", 2)).ID}.Encode(v)
		},
		"PUBREL": func(c *gt.MQTT) string {
			c.Publish("own", "x", 2)
			return gt.Packet{Type: gt.Pubrec, ID: c.Expect("x").ID}.Encode(v)
		},
	} {
		t.Run(answer, func(t *testing.T) {
			g := start(t, "")
			g.MQTTSession(v, "absent").Subscribe("collected", 1).Disconnect()
			c := g.MQTTSession(v, "device").Subscribe("own", 2)
			wire := request(c)
			g.Disk.Hold()
			c.Write(wire)
			gt.Until(t, "the commit", g.Disk.Holding)
			g.MQTT(v, "bystander").Ping()
			g.Kill()
			c.AwaitClose()
		})
	}
}

// 5: [MQTT-3.14.0-1].
func TestConnackWaitsForANewSessionAndAWill(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for _, hello := range []gt.Hello{{ID: "kept", Resume: true, Properties: anHour}, {Will: &gt.Packet{Topic: "gone"}}} {
			c := g.DialMQTT(v)
			g.Disk.Hold()
			c.Write(hello.Encode(v))
			gt.Until(t, "the commit", g.Disk.Holding)
			g.Crash()
			c.AwaitClose()
		}
	})
}

func TestNothingIsVisibleBeforeItsCommit(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		g.MQTTSession(v, "absent").Subscribe("a", 1).Disconnect()
		watcher, publisher := g.MQTT(v, "watcher").Subscribe("a", 0), g.MQTT(v, "publisher")
		g.Disk.Hold()
		publisher.Post(publishPacket(1, "a", "stored", 1), publishPacket(0, "a", "behind it", 0), publishPacket(2, "a", "stored too", 1))
		gt.Until(t, "the commit", g.Disk.Holding)
		watcher.Quiet()
		g.Disk.Release()
		publisher.Await(gt.Puback, 1)
		publisher.Await(gt.Puback, 2)
		watcher.Take("stored", "behind it", "stored too")
	})
}

// 3.1.1: [MQTT-4.3.3-2]. 5: [MQTT-4.3.3-10].
func TestQoS2PublishLostInACrashIsTakenWhenRepeated(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		g.MQTTSession(v, "subscriber").Subscribe("a", 2).Disconnect()
		c, p := g.MQTTSession(v, "publisher"), publishPacket(1, "a", "once", 2)
		g.Disk.Hold()
		c.Post(p)
		gt.Until(t, "the commit", g.Disk.Holding)
		g.Crash()
		p.Dup = true
		g.MQTTSession(v, "publisher").Send(p)
		c = g.MQTTSession(v, "subscriber")
		c.Take("once")
		expectNoMore(t, g, c, "a")
	})
}

// Both: [MQTT-4.1.0-1].
func TestSubscriptionsAndBacklogSurviveACrash(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "device").Subscribe("a/#", 1).Subscribe("raised", 0).Subscribe("raised", 2).Subscribe("ended", 1)
		c.Unsubscribe("ended")
		c.Disconnect()
		publishAll(g.MQTT(v, "publisher"), "a/b", numbers(0, 500)...)
		g.Crash()

		publisher := g.MQTT(v, "publisher")
		publisher.Publish("ended", "unwanted", 1)
		publisher.Publish("raised", "after", 2)
		c = g.MQTTSession(v, "device")
		c.Take(numbers(0, 500)...)
		equal(t, "QoS", c.Take("after").QoS, 2)
	})
}

func TestRetainedValuesAndTheirClearingSurviveACrash(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c, large := g.MQTT(v, "device"), strings.Repeat("x", 2<<20)
		c.Retain("a/1", "old", 1)
		c.Retain("a/1", "new", 0)
		c.Retain("a/2", large, 2)
		c.Retain("a/3", "cleared", 1)
		c.Retain("a/3", "", 1)
		g.Crash()
		c = g.MQTT(v, "device").Subscribe("a/+", 2)
		equal(t, "QoS", c.Take("new").QoS, 0)
		equal(t, "QoS", c.Take(large).QoS, 2)
		expectNoMore(t, g, c, "a/3")
	})
}
