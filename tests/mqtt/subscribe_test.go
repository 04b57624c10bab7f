package mqtt_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 3.1.1: [MQTT-4.7.1-2], [MQTT-4.7.1-3], [MQTT-1.5.3-3]. 5: [MQTT-4.7.1-1], [MQTT-4.7.1-2], [MQTT-1.5.4-3].
// Both: [MQTT-3.3.2-3], [MQTT-4.7.2-1], [MQTT-4.7.3-4].
func TestFiltersMatchLiveAndRetainedTopicsAlike(t *testing.T) {
	plain := []string{"/", "/farm", "Farm", "farm", "farm/", "farm//hen", "farm/barn", "farm/barn/hen", "farm/$x", "farmer", "\ufefffarm", "caf\u00e9", "cafe\u0301"}
	topics := slices.Concat(plain, []string{"$app", "$app/barn"})
	matches := map[string][]string{
		"#":           plain,
		"+/#":         plain,
		"+":           {"Farm", "farm", "farmer", "\ufefffarm", "caf\u00e9", "cafe\u0301"},
		"+/+":         {"/", "/farm", "farm/", "farm/barn", "farm/$x"},
		"/+":          {"/", "/farm"},
		"/#":          {"/", "/farm"},
		"farm":        {"farm"},
		"farm/":       {"farm/"},
		"farm/+":      {"farm/", "farm/barn", "farm/$x"},
		"farm/#":      {"farm", "farm/", "farm//hen", "farm/barn", "farm/barn/hen", "farm/$x"},
		"farm/+/hen":  {"farm//hen", "farm/barn/hen"},
		"farm/barn/#": {"farm/barn", "farm/barn/hen"},
		"+/barn":      {"farm/barn"},
		"$app/#":      {"$app", "$app/barn"},
		"$app/+":      {"$app/barn"},
		"caf\u00e9":   {"caf\u00e9"},
		"\ufefffarm":  {"\ufefffarm"},
		"farm/*":      nil,
		"farm/>":      nil,
	}
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		live := map[string]*gt.MQTT{}
		for filter := range matches {
			live[filter] = g.MQTT(v, "").Subscribe(filter, 0).Subscribe("$end", 0)
		}
		publisher := g.MQTT(v, "publisher")
		for _, topic := range append(topics, "$end") {
			publisher.Retain(topic, "x", 1)
		}
		for filter, want := range matches {
			for kind, c := range map[string]*gt.MQTT{"live": live[filter], "retained": g.MQTT(v, "").Subscribe(filter, 0).Subscribe("$end", 0)} {
				var got []string
				for p := c.Message(); p.Topic != "$end"; p = c.Message() {
					got = append(got, p.Topic)
				}
				slices.Sort(got)
				if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
					t.Errorf("%q matched the %s topics %q, want %q", filter, kind, got, want)
				}
			}
		}
	})
}

// Both: [MQTT-4.7.3-3].
func TestLongestAndDeepestTopics(t *testing.T) {
	forVersions(t, standards, "[limits]\nmax_name_depth = 65536", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for _, topic := range []string{strings.Repeat("x", 65535), strings.Repeat("/", 65535)} {
			c := g.MQTTSession(v, "device").Subscribe(topic, 1)
			c.Retain(topic, "hello", 1)
			equal(t, "the topic is whole", c.Take("hello").Topic == topic, true)
			c.Disconnect()
		}
	})
}

func TestSignsThatSTOMPReservesAreOrdinaryAndComeBack(t *testing.T) {
	g := start(t, "")
	service, device := g.STOMP().Subscribe("all", "/topic/>"), g.MQTT(gt.MQTT311, "device")
	roundTrip := func(topic string, spell func(destination string) string) {
		device.Subscribe(topic, 1).Publish(topic, "up", 1)
		device.Take("up")
		service.Send(spell(service.Expect("up").Get("destination")), "down")
		service.Expect("down")
		equal(t, "topic", device.Take("down").Topic, topic)
	}
	for _, topic := range []string{"living room/lamp 1", "fw/v1.2.3", "a/*/b", "a/>", "*", "/a//b/", "a.b/c", "a/b.c", "a:b\\c"} {
		roundTrip(topic, func(destination string) string { return destination })
	}
	// A SEND would read these as a list, as padding or as options.
	for _, topic := range []string{"a,b", " ", "a ", "a?b=c"} {
		roundTrip(topic, func(destination string) string {
			equal(t, "destination", destination, "/topic/"+topic)
			return "~b64~" + base64.RawURLEncoding.EncodeToString([]byte(destination))
		})
	}
}

// 3.1.1: [MQTT-3.8.4-4], [MQTT-3.8.4-5], [MQTT-2.3.1-7]. 5: [MQTT-3.8.4-5], [MQTT-3.8.4-6], [MQTT-3.8.4-7], [MQTT-2.2.1-6].
// Both: [MQTT-3.8.4-1], [MQTT-3.8.4-2], [MQTT-3.9.3-1], [MQTT-3.9.3-2].
func TestOneSubackAnswersEveryFilterInOrder(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		request, want := gt.Packet{Type: gt.Subscribe}, []byte{}
		for n, filter := range numbers(0, 500) {
			request.Filters, want = append(request.Filters, gt.Filter{Filter: filter, Options: byte(n % 3)}), append(want, byte(n%3))
		}
		c := g.MQTTSession(v, "hub")
		equal(t, "granted", string(c.Request(request).Reasons), string(want))
		c.Publish("499", "last", 2)
		equal(t, "QoS", c.Take("last").QoS, 1)
	})
}

// 3.1.1: [MQTT-3.3.5-1]. 5: [MQTT-3.3.4-2].
func TestOverlappingSubscriptionsGetOneCopyAtTheHighestQoS(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for _, c := range []*gt.MQTT{g.MQTT(v, "clean"), g.MQTTSession(v, "kept")} {
			c.Subscribe("a/b", 0).Subscribe("a/#", 2).Subscribe("a/+", 1).Publish("a/b", "once", 2)
			equal(t, "QoS", c.Take("once").QoS, 2)
			expectNoMore(t, g, c, "a/b")
			c.Disconnect()
		}
	})
}

// Both: [MQTT-3.8.4-3].
func TestSubscribingAgainReplacesWithoutAGap(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c, publisher, payloads := g.MQTTSession(v, "device").Subscribe("a", 1), g.MQTT(v, "publisher"), numbers(0, 100)
		for n, payload := range payloads {
			publisher.Post(publishPacket(uint16(n+1), "a", payload, 1))
			c.Subscribe("a", 1)
		}
		c.Take(payloads...)
		c.Subscribe("a", 0).Publish("a", "lower", 1)
		equal(t, "QoS", c.Take("lower").QoS, 0)
		expectNoMore(t, g, c, "a")
	})
}

// Both: [MQTT-3.10.4-1], [MQTT-3.10.4-2], [MQTT-3.10.4-4], [MQTT-3.10.4-5], [MQTT-3.10.4-6]. 5: [MQTT-3.11.3-1], [MQTT-3.11.3-2].
func TestUnsubscribeRemovesOnlyIdenticalFilters(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTT(v, "device").Subscribe("a/1", 1).Subscribe("b/+", 1).Subscribe("c", 1)
		answer := c.Unsubscribe("a/+", "b/+", "C", "c")
		want := []byte{noSubscriptionExisted, 0, noSubscriptionExisted, 0}
		if v == gt.MQTT5 && !slices.Equal(answer.Reasons, want) {
			t.Errorf("got %s, want the reasons % x", answer, want)
		}
		for _, topic := range []string{"b/1", "c", "a/1"} {
			c.Publish(topic, topic, 1)
		}
		c.Take("a/1")
	})
}

// Both: [MQTT-3.10.4-3].
func TestDeliveryUnderWayIsCompletedAfterUnsubscribe(t *testing.T) {
	forVersions(t, standards, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTTSession(v, "device").Subscribe("a", 2)
		c.Publish("a", "begun", 2)
		c.Expect("begun")
		c.Unsubscribe("a")
		c.Disconnect()
		g.MQTTSession(v, "device").Take("begun")
	})
}
