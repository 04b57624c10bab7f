package stomp_test

import "testing"

const twoLosses = "delivery.max_lost_deliveries = 2"

// dieOn has a consumer get these messages, and lose its connection.
func dieOn(c *client, bodies ...string) {
	c.ExpectAll(bodies...)
	c.Drop()
}

func TestMessageThatKillsItsConsumersIsDeadLetteredAlone(t *testing.T) {
	g := start(t, twoLosses)
	for name, tc := range map[string]struct {
		sendTo, destination, deadLetters string
		headers                          []string
	}{
		"individual": {"/queue/a", "/queue/a", "/queue/DLQ.a", []string{individual}},
		"cumulative": {"/queue/b", "/queue/b", "/queue/DLQ.b", []string{cumulative}},
		"wildcard":   {"/queue/c.1", "/queue/c.*", "/queue/DLQ.c.1", []string{individual}},
		"group":      {orders, groupA, "/queue/DLQ.Consumer.A.VirtualTopic.Orders", []string{individual}},
		"durable":    {"/topic/d", "/topic/d", "/queue/DLQ.durable.all", []string{individual, durable}},
	} {
		t.Run(name, func(t *testing.T) {
			worker := func() *client { return connect(t, g, "client-id:"+name).Subscribe("0", tc.destination, tc.headers...) }
			worker().Disconnect()
			sendAll(connect(t, g), tc.sendTo, []string{"poison", "0", "1"})
			dieOn(worker(), "poison", "0", "1")
			dieOn(worker(), "poison", "0", "1")
			wantCause(t, connect(t, g).Subscribe("0", tc.deadLetters).Expect("poison"), "max_lost_deliveries")
			dieOn(worker(), "0", "1")
			worker().ExpectAll("0", "1")
		})
	}
}

func TestOnlyLostConnectionsCountAndTheCountSurvivesARestart(t *testing.T) {
	g := start(t, twoLosses)
	g.STOMP().Send("/queue/a", "job")
	holder := func() *client {
		c := g.STOMP().Subscribe("0", "/queue/a", individual)
		c.Expect("job")
		return c
	}
	holder().Drop()
	holder().Disconnect()
	c := holder()
	c.Unsubscribe("0")
	c.Drop()
	holder()
	g.Stop()
	g.Start()
	holder()
	g.Crash()
	holder().Drop()
	g.STOMP().Subscribe("0", "/queue/DLQ.a").Expect("job")
}

// A transacted consumer acknowledges first, and then does the work that kills it.
func TestConsumerThatDiesInsideATransactionCountsToo(t *testing.T) {
	g := start(t, twoLosses)
	sendAll(g.STOMP(), "/queue/a", []string{"poison", "innocent"})
	for range 2 {
		c := g.STOMP().Subscribe("0", "/queue/a", individual)
		c.Request("BEGIN", "", "transaction:t")
		c.Ack(c.Expect("poison"), "transaction:t")
		dieOn(c, "innocent")
	}
	g.STOMP().Subscribe("0", "/queue/DLQ.a").Expect("poison")
	drain(t, g, "/queue/a", "innocent")
}

func TestRetriedMessageBeginsItsCountOfLossesAgain(t *testing.T) {
	g := start(t, twoLosses)
	g.STOMP().Send("/queue/a", "poison")
	for range 2 {
		dieOn(g.STOMP().Subscribe("0", "/queue/a", individual), "poison")
		dieOn(g.STOMP().Subscribe("0", "/queue/a", individual), "poison")
		awaitDepth(t, g, "/queue/DLQ.a", 1)
		g.Retry("/queue/DLQ.a")
	}
}
