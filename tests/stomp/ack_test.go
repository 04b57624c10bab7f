package stomp_test

import "testing"

// 1.2 "SUBSCRIBE ack Header" and "ACK", with the headers of 1.1 and 1.0 "ACK".
func TestAckModes(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, first *client, queue string) {
		for mode, left := range map[string][]string{
			"x-default:": nil, "ack:auto": nil, cumulative: {"3"}, individual: {"0", "1", "3"},
		} {
			sendAll(first, queue, numbers(0, 4))
			c := connect(t, g, "accept-version:"+first.Version).Subscribe("0", queue, mode)
			messages := c.ExpectAll(numbers(0, 4)...)
			if left != nil {
				c.Ack(messages[2])
			}
			c.Disconnect()
			drain(t, g, queue, left...)
		}
	})
}

// 1.2 "SUBSCRIBE ack Header".
func TestCumulativeAckStaysWithinItsSubscription(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("a", "/queue/a", cumulative).Subscribe("b", "/queue/b", cumulative)
	c.Send("/queue/a", "earlier")
	c.Expect("earlier")
	c.Send("/queue/b", "later")
	c.Ack(c.Expect("later"))
	c.Disconnect()
	drain(t, g, "/queue/a", "earlier")
	drain(t, g, "/queue/b")
}

// 1.2 "ACK". stomp-php puts the message's id in id, and stompit sends all three headers.
func TestEitherIdIsAcceptedInEitherHeader(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("other", "/queue/b", individual).Subscribe("0", "/queue/a", individual)
	sendAll(c, "/queue/a", numbers(0, 7))
	m := c.ExpectAll(numbers(0, 7)...)
	c.Request("ACK", "", "id:"+m[1].Get("ack"))
	c.Request("ACK", "", "id:"+m[2].Get("message-id"))
	c.Request("ACK", "", "message-id:"+m[3].Get("ack"))
	c.Request("ACK", "", "message-id:"+m[4].Get("message-id"))
	c.Request("ACK", "", "id:"+m[5].Get("message-id"), "subscription:0")
	c.Request("ACK", "", "id:"+m[6].Get("ack"), "message-id:"+m[6].Get("message-id"), "subscription:0")
	c.Disconnect()
	drain(t, g, "/queue/a", "0")
}

// 1.1 and 1.0 "ACK" have no id header, so one that a client adds is not the message's.
func TestOlderVersionsGoByMessageId(t *testing.T) {
	g := start(t)
	for _, version := range []string{"1.0", "1.1"} {
		c := g.STOMP("accept-version:"+version).Subscribe("0", "/queue/a", individual)
		c.Send("/queue/a", "body")
		c.Ack(c.Expect("body"), "id:0")
		c.Disconnect()
		drain(t, g, "/queue/a")
	}
}

// 1.1 "ACK": two subscriptions may hold one message, and the subscription header tells them apart.
func TestAckOfASharedMessageIdNamesItsSubscription(t *testing.T) {
	g := start(t)
	const a, b = "/queue/Consumer.A.VirtualTopic.x", "/queue/Consumer.B.VirtualTopic.x"
	c := g.STOMP("accept-version:1.1").Subscribe("a", a, individual).Subscribe("b", b, individual)
	c.Send("/topic/VirtualTopic.x", "body")
	for range 2 {
		c.Request("ACK", "", "message-id:"+c.Expect("body").Get("message-id"), "subscription:b")
	}
	c.Disconnect()
	drain(t, g, a, "body")
	drain(t, g, b)
}

func TestMessageIdAloneIsFoundAmongManySubscriptions(t *testing.T) {
	g := start(t)
	c := g.STOMP("accept-version:1.1")
	receive := func(id string) (messageID string) {
		c.Subscribe(id, "/queue/many."+id, individual).Send("/queue/many."+id, id)
		return "message-id:" + c.Expect(id).Get("message-id")
	}
	held := map[string]string{}
	for _, id := range numbers(0, 12) {
		held[id] = receive(id)
	}
	c.Request("ACK", "", held["7"])
	c.Request("ACK", "", held["7"])
	c.Request("ACK", "", receive("later"))
	c.Unsubscribe("1")
	c.Request("ACK", "", held["1"])
	c.Request("BEGIN", "", "transaction:t")
	c.Request("ACK", "", held["2"], "transaction:t")
	c.Request("ACK", "", held["3"], "transaction:t")
	c.Request("ABORT", "", "transaction:t")
	c.Request("ACK", "", held["3"])
	c.Disconnect()
	for _, settled := range []string{"7", "later", "3"} {
		drain(t, g, "/queue/many."+settled)
	}
	for _, left := range []string{"0", "1", "2"} {
		drain(t, g, "/queue/many."+left, left)
	}
}

func TestRepeatedAckOrNackIsIgnored(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, c *client, queue string) {
		sendAll(c, queue, numbers(0, 3))
		m := c.Subscribe("0", queue, cumulative).ExpectAll(numbers(0, 3)...)
		c.Ack(m[1])
		c.Ack(m[1])
		c.Ack(m[0])
		c.Nack(m[1])
		c.Unsubscribe("0")
		c.Ack(m[2])
		drain(t, g, queue, "2")
	})
}

func TestStaleAckSettlesNoOtherMessage(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("0", "/queue/old", cumulative)
	c.Send("/queue/old", "old")
	stale := c.Expect("old")
	c.Send("/queue/a", "new")
	c.Unsubscribe("0")
	for _, reconnect := range []func(){func() {}, func() { c = g.STOMP() }, func() {
		g.Crash()
		c = g.STOMP()
	}} {
		reconnect()
		c.Subscribe("0", "/queue/a", cumulative).Expect("new")
		c.Ack(stale)
		c.Request("ACK", "", "message-id:"+stale.Get("message-id"), "subscription:0")
		c.Unsubscribe("0")
	}
	drain(t, g, "/queue/a", "new")
}

func TestOneConnectionCannotAckAnothersMessage(t *testing.T) {
	g := start(t)
	holder := g.STOMP().Subscribe("0", "/queue/a", individual)
	holder.Send("/queue/a", "body")
	m := holder.Expect("body")
	other := g.STOMP().Subscribe("0", "/queue/b", individual)
	other.Ack(m)
	other.Request("ACK", "", "message-id:"+m.Get("message-id"))
	holder.Disconnect()
	drain(t, g, "/queue/a", "body")
}

// 1.2 "SUBSCRIBE ack Header".
func TestUnacknowledgedMessagesGoToTheNextConsumerInOrder(t *testing.T) {
	g := start(t, "[delivery]", "max_redeliveries = 1")
	sendAll(g.STOMP(), "/queue/a", numbers(0, 5))
	c := g.STOMP().Subscribe("0", "/queue/a", individual)
	first := c.ExpectAll(numbers(0, 5)...)
	counts := numbers(2, 6)
	for i, leave := range []func(*client){
		(*client).Close, (*client).Disconnect, func(c *client) { c.Unsubscribe("0") }, func(c *client) { c.Write("BOGUS\n\n\x00") },
	} {
		next := g.STOMP().Subscribe("0", "/queue/a", individual)
		leave(c)
		for n, m := range next.ExpectAll(numbers(0, 5)...) {
			wantHeaders(t, m, "redelivered:true", "delivery-count:"+counts[i], "message-id:"+first[n].Get("message-id"))
		}
		c = next
	}
}

// 1.2 "NACK". 1.0 lacks the frame, and gets it all the same.
func TestNackBringsOneMessageBack(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, c *client, queue string) {
		sendAll(c, queue, numbers(0, 3))
		m := c.Subscribe("0", queue, individual).ExpectAll(numbers(0, 3)...)
		c.Nack(m[1])
		again := c.Expect("1")
		wantHeaders(t, again, "redelivered:true", "delivery-count:2", "message-id:"+m[1].Get("message-id"))
		c.Ack(again)
		c.Disconnect()
		drain(t, g, queue, "0", "2")
	})
}

// 1.2 "NACK".
func TestNackIsCumulativeUnderAckClient(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	sendAll(c, "/queue/a", numbers(0, 4))
	m := c.Subscribe("0", "/queue/a", cumulative).ExpectAll(numbers(0, 4)...)
	c.Ack(m[0])
	c.Nack(m[2])
	c.ExpectAll("1", "2")
	c.Send("/queue/a", marker)
	c.Expect(marker)
}
