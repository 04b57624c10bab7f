package mqtt_test

import (
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 3.1.1: [MQTT-3.2.2-1], [MQTT-3.2.2-2], [MQTT-3.2.2-3], [MQTT-3.1.2-4], [MQTT-3.1.2-6], [MQTT-3.1.4-3].
// 5: [MQTT-3.2.2-2], [MQTT-3.2.2-3], [MQTT-3.1.2-4], [MQTT-3.1.2-5], [MQTT-3.1.2-6], [MQTT-3.1.4-4].
func TestSessionPresentIsTruthful(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		present := func(c *gt.MQTT) bool { return c.Connack.SessionPresent }
		equal(t, "at first", present(g.MQTTSession(v, "device")), false)
		equal(t, "with no subscription", present(g.MQTTSession(v, "device")), true)
		g.Crash()
		equal(t, "after a crash", present(g.MQTTSession(v, "device")), true)
		equal(t, "for another id", present(g.MQTTSession(v, "Device")), false)
		equal(t, "on a clean connection", present(g.MQTT(v, "device")), false)
		g.Crash()
		equal(t, "after a clean connection and a crash", present(g.MQTTSession(v, "device")), false)
	})
}

// 3.1.1: [MQTT-3.1.2-6].
func TestCleanSessionIsNotInheritedByATakeover(t *testing.T) {
	g := start(t, "")
	g.MQTT(gt.MQTT311, "device").Subscribe("old", 1)
	c := g.MQTTSession(gt.MQTT311, "device").Subscribe("new", 1)
	equal(t, "session present", c.Connack.SessionPresent, false)
	c.Publish("old", "unwanted", 1)
	c.Disconnect()
	expectNoMore(t, g, g.MQTTSession(gt.MQTT311, "device"), "new")
}

// 3.1.1: [MQTT-3.1.2-5]. 5: [MQTT-3.1.2-23]. Both: [MQTT-4.5.0-1].
func TestAbsentSessionCollectsQoS1And2(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		g.MQTTSession(v, "device").Subscribe("a", 2).Subscribe("low", 0).Disconnect()
		publisher := g.MQTT(v, "publisher")
		publisher.Publish("low", "granted 0", 1)
		for qos, payload := range []string{"0", "1", "2"} {
			publisher.Publish("a", payload, byte(qos))
		}
		c := g.MQTTSession(v, "device")
		equal(t, "dup", c.Take("1").Dup, false)
		equal(t, "QoS", c.Take("2").QoS, 2)
		expectNoMore(t, g, c, "a")
	})
}

// 3.1.1: [MQTT-3.1.2-6]. 5: [MQTT-3.1.2-4].
func TestCleanConnectionDiscardsAllSessionState(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "device").Subscribe("old", 2)
		unreleased := c.Request(publishPacket(0, "old", "unfinished", 2))
		c.Disconnect()

		c = g.MQTT(v, "device").Subscribe("new", 0)
		c.Publish("old", "unwanted", 1)
		c.Post(publishPacket(unreleased.ID, "new", "under the same id", 2))
		c.Await(gt.Pubrec, unreleased.ID)
		c.Take("under the same id")
		expectNoMore(t, g, c, "new")
	})
}

// interruptions are the ways in which a session can lose its connection.
var interruptions = map[string]func(*gt.Gateway, *gt.MQTT){
	"reconnect": func(_ *gt.Gateway, c *gt.MQTT) { c.Close() },
	"restart": func(g *gt.Gateway, _ *gt.MQTT) {
		g.Stop()
		g.Start()
	},
	"crash": func(g *gt.Gateway, _ *gt.MQTT) { g.Crash() },
}

// 3.1.1: [MQTT-2.3.1-3], [MQTT-4.3.3-1]. 5: [MQTT-4.3.3-5], [MQTT-4.3.3-6]. Both: [MQTT-4.4.0-1], [MQTT-3.3.1-1], [MQTT-4.6.0-1].
func TestUnfinishedDeliveriesResumeUnderTheirIDs(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for how, interrupt := range interruptions {
			c := g.MQTTSession(v, how).Subscribe(how, 2)
			c.Publish(how, "released", 2)
			c.Publish(how, "unanswered 1", 1)
			c.Publish(how, "done", 1)
			c.Publish(how, "unanswered 2", 2)
			released, first, _, second := c.Expect("released"), c.Expect("unanswered 1"), c.Take("done"), c.Expect("unanswered 2")
			c.Post(gt.Packet{Type: gt.Pubrec, ID: released.ID})
			c.Await(gt.Pubrel, released.ID)
			interrupt(g, c)

			c = g.MQTTSession(v, how)
			c.Await(gt.Pubrel, released.ID)
			c.Post(gt.Packet{Type: gt.Pubcomp, ID: released.ID})
			for _, sent := range []gt.Packet{first, second} {
				if again := c.Take(sent.Payload); again.ID != sent.ID || again.QoS != sent.QoS || !again.Dup {
					t.Errorf("after a %s got %s, want a duplicate of %s", how, again, sent)
				}
			}
			c.Sync()
			interrupt(g, c)
			expectNoMore(t, g, g.MQTTSession(v, how), how)
		}
	})
}

// 3.1.1: [MQTT-4.3.3-2]. 5: [MQTT-4.3.3-10], [MQTT-4.3.3-12].
func TestUnreleasedPublishIsRecognisedAfterAnInterruption(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		g.MQTTSession(v, "subscriber").Subscribe("a", 2).Disconnect()
		var want []string
		for how, interrupt := range interruptions {
			p := publishPacket(9, "a", how, 2)
			c := g.MQTTSession(v, "publisher")
			c.Post(p)
			c.Await(gt.Pubrec, 9)
			interrupt(g, c)

			c, p.Dup = g.MQTTSession(v, "publisher"), true
			c.Post(p, gt.Packet{Type: gt.Pubrel, ID: 9})
			c.Await(gt.Pubrec, 9)
			equal(t, "reason", c.Await(gt.Pubcomp, 9).Reason, 0)
			interrupt(g, c)
			want = append(want, how)
		}
		c := g.MQTTSession(v, "subscriber")
		c.Take(want...)
		expectNoMore(t, g, c, "a")
	})
}

// A client may answer a delivery of the last connection before it is sent again.
func TestAcknowledgementFromTheLastConnectionNeverDoublesAMessage(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "device").Subscribe("a", 2)
		c.Publish("a", "once", 2)
		id := c.Expect("once").ID
		c = g.DialMQTT(v)
		c.Write(gt.Hello{ID: "device", Resume: true, Properties: anHour}.Encode(v) + gt.Packet{Type: gt.Pubrec, ID: id}.Encode(v))
		c.AwaitConnack(0)
		for p := c.Next(); p.Type != gt.Pubrel; p = c.Next() {
			equal(t, "packet id", p.ID, id)
			c.Post(gt.Packet{Type: gt.Pubrec, ID: id})
		}
		c.Post(gt.Packet{Type: gt.Pubcomp, ID: id})
		expectNoMore(t, g, c, "a")
	})
}

func TestFullSessionDropsItsOldestAndSaysSo(t *testing.T) {
	g := start(t, "[limits]\nmax_session_bytes = '10KiB'")
	g.MQTTSession(gt.MQTT311, "sleeper").Subscribe("a", 1).Disconnect()
	publisher := g.MQTT(gt.MQTT311, "publisher")
	for _, letter := range "abcde" {
		publisher.Publish("a", strings.Repeat(string(letter), 4000), 1)
	}
	g.MQTTSession(gt.MQTT311, "sleeper").Take(strings.Repeat("d", 4000), strings.Repeat("e", 4000))
	g.AwaitLog("sleeper", "warn")
}

func TestAbsentSessionEndsAtTheConfiguredLimit(t *testing.T) {
	forVersions(t, standards, "[limits]\nsession_expiry = '1s'", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		stays := g.MQTTSession(v, "stays").Subscribe("b", 1)
		g.MQTTSession(v, "leaves").Subscribe("a", 1).Disconnect()
		stays.Publish("a", "never read", 1)
		g.AwaitLog("leaves", "expired")
		equal(t, "session present", g.MQTTSession(v, "leaves").Connack.SessionPresent, false)
		expectNoMore(t, g, stays, "b")
	})
}
