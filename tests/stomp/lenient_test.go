package stomp_test

import (
	"strings"
	"testing"
)

// Spring's relay passes these on in normal use.
func TestUnsubscribeOfAnUnknownSubscriptionIsIgnored(t *testing.T) {
	eachVersion(t, start(t), func(_ *testing.T, c *client, queue string) {
		c.Subscribe("0", queue)
		c.Unsubscribe("unknown")
		c.Unsubscribe("unknown", "destination:"+queue)
		c.Request("UNSUBSCRIBE", "", "destination:/queue/unknown")
		c.Send(queue, "still subscribed")
		c.Expect("still subscribed")
	})
}

func TestWrongAckIDFallsBackOnTheMessageID(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, c *client, queue string) {
		c.Subscribe("sub-0", queue, individual)
		for _, wrong := range []string{"id:sub-0", "id:", "id:141414", "id:1-2", "id:1_2"} {
			c.Send(queue, wrong)
			messageID := "message-id:" + c.Expect(wrong).Get("message-id")
			c.Request("NACK", "", wrong, messageID, "subscription:sub-0")
			c.Expect(wrong)
			c.Request("BEGIN", "", "transaction:t")
			c.Request("ACK", "", wrong, messageID, "transaction:t")
			c.Request("COMMIT", "", "transaction:t")
		}
		c.Disconnect()
		drain(t, g, queue)
	})
}

// stompit sends both ids. A stale one must not settle a later delivery of the message.
func TestStaleAckIDDoesNotFallBack(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("0", "/queue/a", individual)
	c.Send("/queue/a", "body")
	first := c.Expect("body")
	messageID := "message-id:" + first.Get("message-id")
	c.Nack(first)
	c.Expect("body")
	c.Ack(first, messageID)
	c.Unsubscribe("0")
	c.Subscribe("0", "/queue/a", individual).Expect("body")
	c.Ack(first, messageID)
	c.Disconnect()
	drain(t, g, "/queue/a", "body")
}

// A client learns the version from CONNECTED, so until then it unescapes nothing.
func TestErrorBeforeConnectedIsNotEscaped(t *testing.T) {
	g := start(t, "[[user]]", "name = 'known'", "password = 'secret'")
	for _, version := range versions {
		c := g.DialSTOMP()
		c.Post("CONNECT", "", "accept-version:"+version, `receipt:a:b\c`)
		f := c.AwaitError()
		if !strings.Contains(f.Body, ":") {
			t.Fatalf("the error %q has nothing to escape", f.Body)
		}
		wantHeaders(t, f, "message:"+f.Body, `receipt-id:a:b\c`)
	}
}
