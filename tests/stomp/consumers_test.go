package stomp_test

import (
	"slices"
	"testing"
)

const (
	exclusive = "activemq.exclusive:true"
	browser   = "browser:true"
	noLocal   = "activemq.noLocal:true"
)

func TestExclusiveConsumerGetsAllAndTheNextTakesOver(t *testing.T) {
	g := start(t)
	plain := g.STOMP().Subscribe("0", "/queue/a")
	first := g.STOMP().Subscribe("0", "/queue/a", exclusive, individual, "activemq.prefetchSize:2")
	second := g.STOMP().Subscribe("0", "/queue/a", exclusive, individual)
	sendAll(g.STOMP(), "/queue/a", numbers(0, 5))
	first.Ack(first.ExpectAll("0", "1")[0])
	first.Expect("2")
	first.Close()
	second.Ack(second.ExpectAll("1", "2", "3", "4")[0])
	second.Unsubscribe("0")
	plain.ExpectAll("2", "3", "4")
}

func TestHigherConsumersAreFilledFirstAndEqualsTakeTurns(t *testing.T) {
	g := start(t)
	last, spare := g.STOMP().Subscribe("0", "/queue/a", "activemq.priority:-1"), g.STOMP().Subscribe("0", "/queue/a")
	high := []string{"activemq.priority:5", individual, "activemq.prefetchSize:2"}
	a, b := g.STOMP().Subscribe("0", "/queue/a", high...), g.STOMP().Subscribe("0", "/queue/a", high...)
	producer := g.STOMP()
	sendAll(producer, "/queue/a", numbers(0, 6))
	spare.ExpectAll("4", "5")
	held := a.Message()
	if got := held.Body + a.Message().Body + b.Message().Body + b.Message().Body; got != "0213" && got != "1302" {
		t.Errorf("the equals got %q, want turns", got)
	}
	a.Ack(held)
	producer.Send("/queue/a", "6")
	a.Expect("6")
	spare.Disconnect()
	producer.Send("/queue/a", "7")
	last.Expect("7")
	refused(t, g.STOMP(), "activemq.priority", "SUBSCRIBE", "id:0", "destination:/queue/a", "activemq.priority:top")
}

func TestGroupsAreSpreadOutAndEachSticksToAConsumer(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("a", "/queue/a").Subscribe("b", "/queue/a")
	owners, shares := map[string]string{}, map[string]int{}
	for _, round := range numbers(0, 4) {
		for _, group := range numbers(0, 7) {
			c.Send("/queue/a", round, "JMSXGroupID:"+group)
			m := c.Expect(round)
			if round == "0" {
				owners[group] = m.Get("subscription")
				shares[owners[group]]++
			}
			wantHeaders(t, m, "JMSXGroupID:"+group, "subscription:"+owners[group])
		}
	}
	if len(shares) != 2 {
		t.Errorf("the groups went to %v, want both consumers", shares)
	}
}

func TestGroupWaitsForItsFullConsumerAndMovesWholeWhenThatLeaves(t *testing.T) {
	g := start(t)
	owner, producer := g.STOMP().Subscribe("0", "/queue/a", individual, "activemq.prefetchSize:1"), g.STOMP()
	producer.Send("/queue/a", "0", "JMSXGroupID:g")
	first := owner.Expect("0")
	other := g.STOMP().Subscribe("0", "/queue/a")
	sendAll(producer, "/queue/a", numbers(1, 4), "JMSXGroupID:g")
	producer.Send("/queue/a", "no group")
	producer.Send("/queue/a", "other group", "JMSXGroupID:h")
	other.ExpectAll("no group", "other group")
	owner.Ack(first)
	owner.Expect("1")
	owner.Close()
	other.ExpectAll("1", "2", "3")
}

func TestSequenceOfMinusOneEndsAGroup(t *testing.T) {
	g := start(t)
	owner, producer := g.STOMP().Subscribe("0", "/queue/a"), g.STOMP()
	producer.Send("/queue/a", "first", "JMSXGroupID:g")
	owner.Expect("first")
	preferred := g.STOMP().Subscribe("0", "/queue/a", "activemq.priority:1")
	producer.Send("/queue/a", "last", "JMSXGroupID:g", "JMSXGroupSeq:-1")
	owner.Expect("last")
	producer.Send("/queue/a", "anew", "JMSXGroupID:g")
	preferred.Expect("anew")
}

func TestGroupsHoldForABacklogAfterACrash(t *testing.T) {
	g := start(t)
	sendAll(g.STOMP(), "/queue/a", numbers(0, 3), "JMSXGroupID:g")
	g.Crash()
	owner := g.STOMP().Subscribe("0", "/queue/a", individual, "activemq.prefetchSize:1")
	first := owner.Expect("0")
	other := g.STOMP().Subscribe("0", "/queue/a")
	other.Send("/queue/a", marker)
	other.Expect(marker)
	owner.Ack(first)
	owner.Expect("1")
}

func TestNoLocalSkipsTheConnectionsOwnTopicMessages(t *testing.T) {
	g := start(t)
	c := g.STOMP(audit).Subscribe("topic", "/topic/a", noLocal).Subscribe("durable", "/topic/b", noLocal, durable)
	c.Subscribe("queue", "/queue/a", noLocal).Subscribe("plain", "/topic/c", "activemq.noLocal:false")
	other := g.STOMP()
	for _, topic := range []string{"/topic/a", "/topic/b"} {
		c.Send(topic, "own")
		c.Send(topic, "own", transient)
		begin(c).Send(topic, "own", tx)
		c.Request("COMMIT", "", tx)
		other.Send(topic, "foreign")
		c.Expect("foreign")
	}
	for _, destination := range []string{"/queue/a", "/topic/c"} {
		c.Send(destination, "own")
		c.Expect("own")
	}
}

// browse requires a browser to be shown just these bodies, and then the end.
func browse(t *testing.T, c *client, queue string, headers []string, bodies ...string) {
	t.Helper()
	c.Subscribe("b", queue, slices.Concat(headers, []string{browser})...).ExpectAll(bodies...)
	end := c.Expect("")
	wantHeaders(t, end, "browser:end", "subscription:b", "destination:"+queue, "content-length:0")
	if end.Get("message-id") == "" {
		t.Errorf("%s has no message-id", end)
	}
	c.Unsubscribe("b")
}

func TestBrowserShowsAQueueAndTakesNothing(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	browse(t, c, "/queue/a", nil)
	sendAll(c, "/queue/a", numbers(0, 3000), "kind:hay")
	c.Send("/queue/a", "3000", "kind:needle")
	browse(t, c, "/queue/a", nil, numbers(0, 3001)...)
	g.Crash()
	browse(t, g.STOMP("accept-version:1.1"), "/queue/a", nil, numbers(0, 3001)...)
	browse(t, g.STOMP(), "/queue/a", []string{"selector:kind = 'needle'"}, "3000")
	wantNoHeaders(t, drain(t, g, "/queue/a", numbers(0, 3001)...)[0], "redelivered")
}

func TestBrowserOfSeveralQueuesEndsOnce(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	c.Send("/queue/jobs.eu,/queue/jobs.us,/queue/other", "body")
	g.Crash()
	c = g.STOMP().Subscribe("b", "/queue/jobs.*,/queue/none,/queue/other", browser)
	wantByDestination(t, c, map[string]string{"/queue/jobs.eu": "body", "/queue/jobs.us": "body", "/queue/other": "body"})
	wantHeaders(t, c.Expect(""), "browser:end")
	c.Send("/queue/jobs.eu", "after the end")
	c.Quiet()
	refused(t, c, "only a queue", "SUBSCRIBE", "id:0", "destination:/topic/a", browser)
}

func TestBrowsersAckAndNackSettleNothing(t *testing.T) {
	g := start(t, "[delivery]", "max_redeliveries = 0")
	c := g.STOMP()
	sendAll(c, "/queue/a", numbers(0, 2))
	m := c.Subscribe("b", "/queue/a", browser, individual).ExpectAll("0", "1", "")
	c.Ack(m[0])
	c.Nack(m[1])
	c.Ack(m[2])
	drain(t, g, "/queue/a", "0", "1")
	c.Quiet()
}

func TestBrowserSkipsWhatIsSettledOrExpired(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	c.Send("/queue/a", "expired", "expires:1")
	c.Send("/queue/a", "waiting")
	c.Send("/queue/a", "settled", "kind:x")
	c.Subscribe("0", "/queue/a", "selector:kind = 'x'").Expect("settled")
	browse(t, c, "/queue/a", nil, "waiting")
}
