package stomp_test

import (
	"regexp"
	"strconv"
	"testing"
	"time"
)

// 1.2 "MESSAGE". Some clients neither escape nor unescape ids, so those have no colon, backslash or space.
func TestMessageNamesItsSubscriptionDestinationAndIds(t *testing.T) {
	plain := regexp.MustCompile(`^[\w-]+$`)
	eachVersion(t, start(t), func(t *testing.T, c *client, queue string) {
		for _, destination := range []string{queue, "/topic/a"} {
			for _, mode := range []string{"auto", "client", "client-individual"} {
				c.Subscribe("my id", destination, "ack:"+mode).Send(destination, mode)
				m := c.Expect(mode)
				wantHeaders(t, m, "subscription:my id", "destination:"+destination)
				if !plain.MatchString(m.Get("message-id")) {
					t.Errorf("the message-id of %s is not plain", m)
				}
				if c.Version != "1.2" || mode == "auto" {
					wantNoHeaders(t, m, "ack")
				} else if !plain.MatchString(m.Get("ack")) {
					t.Errorf("the ack header of %s is not plain", m)
				}
				if mode != "auto" {
					c.Ack(m)
				}
				c.Unsubscribe("my id")
			}
		}
	})
}

// 1.2 "MESSAGE".
func TestMessageIdsAreUniqueAcrossProducersAndRestarts(t *testing.T) {
	g, seen := start(t), map[string]bool{}
	for range 2 {
		consumer := g.STOMP().Subscribe("0", "/topic/a")
		for range 2 {
			sendAll(g.STOMP(), "/topic/a", numbers(0, 1100))
			for _, m := range consumer.ExpectAll(numbers(0, 1100)...) {
				if seen[m.Get("message-id")] {
					t.Fatalf("the id of %s was used before", m)
				}
				seen[m.Get("message-id")] = true
			}
		}
		g.Crash()
	}
}

// 1.2 "MESSAGE". Spring matches messages on the exact text that it subscribed with.
func TestDestinationIsSpelledAsSubscribed(t *testing.T) {
	c := start(t).STOMP()
	for subscribed, sent := range map[string]string{
		"jobs":                   "/queue/jobs",
		"/queue/tasks":           "tasks",
		"/exchange/amq.direct/x": "/exchange/amq.direct/x",
		"/topic/a/b.c d;e":       "/topic/a/b.c d;e",
		"/topic/.a..":            "/topic/.a..",
	} {
		c.Subscribe(subscribed, subscribed).Send(sent, "body")
		wantHeaders(t, c.Expect("body"), "destination:"+subscribed)
	}
}

// 1.0 "SUBSCRIBE" makes the id optional, and stomp-php leaves it out in every version.
func TestSubscriptionNeedsNoId(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, c *client, queue string) {
		c.Request("SUBSCRIBE", "", "destination:"+queue, cumulative)
		c.Request("SUBSCRIBE", "", "destination:/topic/other")
		c.Send(queue, "taken")
		m := c.Expect("taken")
		wantHeaders(t, m, "subscription:"+queue)
		c.Ack(m)
		c.Request("UNSUBSCRIBE", "", "destination:"+queue)
		c.Send(queue, "left")
		drain(t, g, queue, "left")
	})
}

// 1.2 "SEND" and "MESSAGE".
func TestSendersHeadersArePassedOn(t *testing.T) {
	g := start(t)
	headers := []string{
		"colour:red", "correlation-id:c 1", "reply-to:no destination", "type:order", "content-type:application/json",
		"timestamp:1234", "priority:9", "expires:99999999999999", "persistent:true",
		"transformation:jms-map-json", "activemq.unknown:1", "amq-msg-type:text",
	}
	live := g.STOMP().Subscribe("0", "/topic/a", "transformation:jms-map-json", "activemq.dispatchAsync:maybe", "x-unknown:1")
	c := g.STOMP()
	c.Send("/topic/a", "live", headers...)
	c.Send("/queue/a", "stored", headers...)
	wantHeaders(t, live.Expect("live"), headers...)
	g.Crash()
	wantHeaders(t, drain(t, g, "/queue/a", "stored")[0], headers...)
}

// stompit fails on over 64 headers, so the gateway's own leave room for the sender's.
func TestGatewayAddsFewShortHeaders(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/queue/a", individual)
	before := time.Now().UnixMilli()
	c.Send("/queue/a", "body")
	m := c.Expect("body")
	wantHeaders(t, m, "expires:0", "priority:4", "persistent:true")
	wantNoHeaders(t, m, "receipt", "redelivered", "delivery-count", "original-destination")
	if at, _ := strconv.ParseInt(m.Get("timestamp"), 10, 64); at < before || at > time.Now().UnixMilli() {
		t.Errorf("timestamp is %d, want the time of arrival, from %d on", at, before)
	}
	if len(m.Headers) > 9 || len(m.Head) > 256 {
		t.Errorf("got %d headers in %d bytes, want at most 9 in 256: %s", len(m.Headers), len(m.Head), m)
	}
	c.Send("/queue/a", "light", transient)
	wantNoHeaders(t, c.Expect("light"), "persistent")
}

// 1.2 "MESSAGE": a client that forwards a message with all its headers does not speak for the gateway.
func TestSenderCannotSetTheGatewaysHeaders(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/queue/a", individual)
	c.Send("/queue/a", "body", "message-id:forged", "subscription:forged", "ack:forged", "redelivered:true", "delivery-count:9", "JMSXUserID:forged")
	m := c.Expect("body")
	wantNoHeaders(t, m, "redelivered", "delivery-count", "JMSXUserID")
	for _, header := range m.Headers {
		if header[1] == "forged" {
			t.Errorf("the sender set %s", header[0])
		}
	}
}

func TestPriorityIsBroughtIntoRange(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/topic/a")
	for sent, want := range map[string]string{"-1": "0", "0": "0", "9": "9", "10": "9", "255": "9"} {
		c.Send("/topic/a", sent, "priority:"+sent)
		wantHeaders(t, c.Expect(sent), "priority:"+want)
	}
}
