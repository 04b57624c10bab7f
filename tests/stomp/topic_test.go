package stomp_test

import (
	"strings"
	"testing"
)

const retroactive = "activemq.retroactive:true"

// 1.2 "SUBSCRIBE", "SUBSCRIBE id Header" and "UNSUBSCRIBE".
func TestTopicServesEachSubscriptionWhileItLasts(t *testing.T) {
	g := start(t)
	producer := g.STOMP()
	producer.Send("/topic/a", "before")
	c, other := g.STOMP().Subscribe("0", "/topic/a").Subscribe("1", "/topic/a"), g.STOMP().Subscribe("0", "/topic/a")
	producer.Send("/queue/a", "a queue's")
	producer.Send("/topic/a", "both")
	if m := c.ExpectAll("both", "both"); m[0].Get("subscription") == m[1].Get("subscription") {
		t.Errorf("got %s, want one for each subscription", m)
	}
	c.Unsubscribe("0")
	producer.Send("/topic/a", "one")
	wantHeaders(t, c.Expect("one"), "subscription:1")
	c.Subscribe("0", "/topic/b")
	producer.Send("/topic/b", marker)
	wantHeaders(t, c.Expect(marker), "subscription:0")
	other.ExpectAll("both", "one")
}

func TestTopicWildcards(t *testing.T) {
	g := start(t)
	topics := strings.Fields("a a.b a.c a.b.c b.b a. a/b $own.b")
	for filter, want := range map[string]string{
		"a.*": "a.b a.c a.", "a.>": "a a.b a.c a.b.c a.", "*.b": "a.b b.b", "*": "a a/b", "a.*.>": "a.b a.c a.b.c a.",
		">": "a a.b a.c a.b.c b.b a. a/b", "$own.>": "$own.b", "a*": "", "A.b": "",
	} {
		t.Run(filter, func(t *testing.T) {
			c := connect(t, g).Subscribe("0", "/topic/"+filter)
			for _, topic := range topics {
				c.Send("/topic/"+topic, topic)
			}
			for topic := range strings.FieldsSeq(want) {
				wantHeaders(t, c.Expect(topic), "destination:/topic/"+topic)
			}
			c.Quiet()
		})
	}
}

func TestTopicSubscriberWithPrefetchGetsTheRestAsItAcknowledges(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("0", "/topic/a", individual, "activemq.prefetchSize:1")
	sendAll(g.STOMP(), "/topic/a", numbers(0, 3))
	for _, body := range numbers(0, 3) {
		m := c.Expect(body)
		c.Quiet()
		c.Ack(m)
	}
}

func TestRetainedValueGoesFirstAndOnlyToThoseWhoAsk(t *testing.T) {
	g := start(t)
	producer := g.STOMP()
	producer.Send("/topic/a", "old", "retain:true")
	producer.Send("/topic/a", "kept", "ActiveMQ.Retain:true", "unit:bar")
	producer.Send("/topic/a", "passing", "retain:false")
	plain, asking := g.STOMP().Subscribe("0", "/topic/a"), g.STOMP().Subscribe("0", "/topic/a", retroactive)
	producer.Send("/topic/a", "live", "retain:true")
	plain.Expect("live")
	wantHeaders(t, asking.Expect("kept"), "ActiveMQ.Retained:true", "unit:bar", "destination:/topic/a")
	wantNoHeaders(t, asking.Expect("live"), "ActiveMQ.Retained")
}

func TestRetainedValuesAndTheirClearingSurviveACrash(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	for _, topic := range []string{"plant.1", "plant.2", "plant.3", "office.1"} {
		c.Send("/topic/"+topic, topic, "retain:true", transient)
	}
	c.Send("/topic/plant.2", "", "retain:true")
	g.Crash()
	c = g.STOMP().Subscribe("0", "/topic/plant.*", retroactive)
	c.Send("/topic/plant.4", marker)
	wantHeaders(t, c.ExpectAll("plant.1", "plant.3", marker)[1], "destination:/topic/plant.3")
}
