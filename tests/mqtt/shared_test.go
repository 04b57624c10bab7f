package mqtt_test

import (
	"slices"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestEachGroupGetsEveryMessageOnce(t *testing.T) {
	forVersions(t, versions, "[limits]\nmax_inflight = 5", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		members := []*gt.MQTT{g.MQTT(v, "").Subscribe("$share/a/plant/#", 1), g.MQTTSession(v, "kept").Subscribe("$share/a/plant/#", 1)}
		others := []*gt.MQTT{
			g.MQTT(v, "another group").Subscribe("$share/b/plant/#", 1),
			g.MQTT(v, "another filter").Subscribe("$share/a/plant/+", 1),
			g.MQTT(v, "not shared").Subscribe("plant/#", 1),
		}
		publishAll(g.MQTT(v, "device"), "plant/7", numbers(0, 10)...)
		expectSharedOut(t, members, numbers(0, 10))
		for _, c := range others {
			equal(t, "topic", c.Take(numbers(0, 10)...).Topic, "plant/7")
			c.Quiet()
		}
	})
}

func TestMembersTakeTurnsAtQoS0(t *testing.T) {
	g := start(t, "")
	members := []*gt.MQTT{g.MQTT(gt.MQTT5, "").Subscribe("$share/g/a", 0), g.MQTT(gt.MQTT311, "").Subscribe("$share/g/a", 0)}
	device := g.MQTT(gt.MQTT5, "device")
	for _, payload := range numbers(0, 10) {
		device.Publish("a", payload, 0)
		device.Sync()
	}
	expectSharedOut(t, members, numbers(0, 10))
}

// 5: [MQTT-4.8.2-3]. No delivery is at QoS 2, so [MQTT-4.8.2-4] and [MQTT-4.8.2-5] never apply.
func TestMemberGetsItsOwnQoSAndAtMost1(t *testing.T) {
	g := start(t, "")
	for asked, granted := range []byte{0, 1, 1} {
		c := g.MQTT(gt.MQTT5, "member")
		equal(t, "granted", c.Request(subscribePacket("$share/g/a", byte(asked))).Reasons[0], granted)
		c.Publish("a", "hello", 2)
		equal(t, "QoS", c.Take("hello").QoS, granted)
		c.Disconnect()
	}
}

func TestMemberThatLeavesStrandsNothing(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		leaver := g.MQTTSession(v, "leaver").Subscribe("$share/g/a", 1)
		publishAll(leaver, "a", "done", "unfinished")
		leaver.Take("done")
		leaver.Expect("unfinished")
		heir := g.MQTT(v, "heir").Subscribe("$share/g/a", 1)
		leaver.Disconnect()
		publishAll(heir, "a", "later 1", "later 2")
		heir.Take("unfinished", "later 1", "later 2")
		heir.Disconnect()
		expectNoMore(t, g, g.MQTTSession(v, "leaver"), "a")
	})
}

func TestGroupCollectsWhileAnyMembersSessionLasts(t *testing.T) {
	forVersions(t, standards, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		founder := g.MQTT(v, "founder").Subscribe("$share/g/a", 1)
		g.MQTTSession(v, "absent").Subscribe("$share/g/a", 1).Disconnect()
		founder.Disconnect()
		g.MQTT(v, "device").Publish("a", "before", 1)
		g.Crash()
		g.MQTT(v, "device").Publish("a", "after", 1)
		newcomer := g.MQTT(v, "newcomer").Subscribe("$share/g/a", 1)
		newcomer.Take("before")
		newcomer.Expect("after")
		newcomer.Disconnect()
		g.MQTTSession(v, "absent").Take("after")
	})
}

func TestGroupEndsWithItsLastMember(t *testing.T) {
	g := start(t, "")
	for _, leave := range []func(*gt.MQTT){
		func(c *gt.MQTT) { c.Disconnect() },
		func(c *gt.MQTT) { c.Unsubscribe("$share/g/a") },
		func(*gt.MQTT) { g.Crash() },
	} {
		c := g.MQTT(gt.MQTT5, "member").Subscribe("$share/g/a", 1)
		c.Publish("a", "unfinished", 1)
		c.Expect("unfinished")
		leave(c)
		g.MQTT(gt.MQTT5, "device").Publish("a", "for nobody", 1)
		c = g.MQTT(gt.MQTT5, "newcomer").Subscribe("$share/g/a", 1)
		expectNoMore(t, g, c, "a")
		c.Disconnect()
	}
}

func TestSharedAndPlainSubscriptionsOfOneClientAreSeparate(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT5, "member")
	c.Retain("a", "retained", 1)
	c.Subscribe("$share/g/a", 1).Subscribe("$share/g/a", 1)
	expectNoMore(t, g, c, "a")
	c.Subscribe("a", 1).Take("retained")
	c.Publish("a", "twice", 1)
	c.Take("twice", "twice")
	equal(t, "reasons", string(c.Unsubscribe("$share/other/a", "a").Reasons), "\x11\x00")
	c.Publish("a", "once", 1)
	c.Take("once")
	expectNoMore(t, g, c, "a")
}

// 5: [MQTT-3.3.1-12], [MQTT-3.3.1-13].
func TestEachMemberHasItsOwnRetainAsPublished(t *testing.T) {
	g := start(t, "")
	g.MQTTSession(gt.MQTT5, "absent").Subscribe("$share/g/a", 1).Disconnect()
	for options, want := range map[byte]bool{1: false, 1 | gt.RetainAsPublished: true} {
		c := g.MQTT(gt.MQTT5, "member").Subscribe("$share/g/a", options)
		c.Retain("a", "value", 1)
		equal(t, "retain", c.Take("value").Retain, want)
		c.Disconnect()
	}
}

// 5: [MQTT-4.8.2-6].
func TestMessageThatAMemberRefusesGoesToNoOther(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT5, "refuses").Subscribe("$share/g/a", 1)
	c.Publish("a", "unwelcome", 1)
	other := g.MQTT(gt.MQTT5, "other").Subscribe("$share/g/a", 1)
	c.Post(gt.Packet{Type: gt.Puback, ID: c.Expect("unwelcome").ID, Reason: unspecifiedError})
	c.Disconnect()
	expectNoMore(t, g, other, "a")
}

// Both: [MQTT-4.7.2-1].
func TestSharedWildcardSkipsDollarTopics(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT5, "member").Subscribe("$share/g/#", 1)
	c.Publish("$app/a", "hidden", 1)
	expectNoMore(t, g, c, "a")
}

// 5: [MQTT-4.8.2-1], [MQTT-4.8.2-2]. Both: [MQTT-3.9.3-1], [MQTT-3.9.3-2].
func TestFilterThatNamesNoGroupOrQueueIsRefusedAlone(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c, refusal := g.MQTT(v, "device"), map[gt.MQTTVersion]byte{gt.MQTT311: 0x80, gt.MQTT5: topicFilterInvalid}[v]
		for _, filter := range []string{"$queue/", "$share/", "$share//a", "$share/g", "$share/g/", "$share/+/a", "$share/#"} {
			answer := c.Request(gt.Packet{Type: gt.Subscribe, Filters: []gt.Filter{{Filter: filter}, {Filter: "a", Options: 1}}})
			if !slices.Equal(answer.Reasons, []byte{refusal, 1}) || answer.Properties.Has(gt.ReasonString) != (v == gt.MQTT5) {
				t.Errorf("got %s, want only %q refused, with a reason string in MQTT 5", answer, filter)
			}
			expectNoMore(t, g, c, "a")
		}
	})
}
