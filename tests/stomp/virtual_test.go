package stomp_test

import "testing"

const (
	orders = "/topic/VirtualTopic.Orders"
	groupA = "/queue/Consumer.A.VirtualTopic.Orders"
	groupB = "/queue/Consumer.B.VirtualTopic.Orders"
)

func TestVirtualTopicReachesEachGroupOnce(t *testing.T) {
	g := start(t)
	one := []string{individual, "activemq.prefetchSize:1"}
	a1, a2 := g.STOMP().Subscribe("0", groupA, one...), g.STOMP().Subscribe("0", groupA, one...)
	b, plain := g.STOMP().Subscribe("0", groupB), g.STOMP().Subscribe("0", orders)
	sendAll(g.STOMP(), orders, numbers(0, 2))
	if got := a1.Message().Body + a2.Message().Body; got != "01" && got != "10" {
		t.Errorf("the two workers got %q, want one message each", got)
	}
	wantHeaders(t, b.ExpectAll("0", "1")[0], "destination:"+groupB, "original-destination:"+orders)
	m := plain.ExpectAll("0", "1")[0]
	wantHeaders(t, m, "destination:"+orders)
	wantNoHeaders(t, m, "original-destination")
}

func TestConsumerQueueCollectsFromItsFirstUseOnAndAcrossCrashes(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	c.Send(orders, "too early")
	c.Send(groupA, "direct")
	c.Send(orders, "collected")
	drain(t, g, groupA, "direct", "collected")
	c.Subscribe("0", groupB)
	g.Crash()
	c = g.STOMP()
	c.Send(orders, "stored")
	c.Send(orders, "light", transient)
	c.Send(orders+".eu", "another topic's")
	c.Send(groupA, "only A's")
	drain(t, g, groupA, "stored", "light", "only A's")
	g.Crash()
	drain(t, g, groupA)
	g.STOMP().Subscribe("0", groupB).Expect("stored")
}

func TestWildcardConsumerQueueIsOneQueueInOrder(t *testing.T) {
	g := start(t)
	const queue = "/queue/Consumer.A.VirtualTopic.plant.>"
	g.STOMP().Subscribe("0", queue).Disconnect()
	c := g.STOMP()
	for _, topic := range []string{"plant.2", "office", "plant.1.temp", "plant"} {
		c.Send("/topic/VirtualTopic."+topic, topic)
	}
	g.Crash()
	for _, m := range drain(t, g, queue, "plant.2", "plant.1.temp", "plant") {
		wantHeaders(t, m, "destination:"+queue, "original-destination:/topic/VirtualTopic."+m.Body)
	}
}

func TestConfiguredVirtualTopicsReplaceTheDefault(t *testing.T) {
	g := start(t, "[[virtual_topic]]", `topic = "orders.>"`, `prefix = "Team.*.*."`)
	queues := []string{"/queue/Team.eu.1.orders.new", "/queue/Team.eu.orders.new", groupA}
	for _, queue := range queues {
		drain(t, g, queue)
	}
	c := g.STOMP()
	c.Send("/topic/orders.new", "body")
	c.Send(orders, "body")
	drain(t, g, queues[0], "body")
	drain(t, g, queues[1])
	drain(t, g, queues[2])
}

func TestConsumerQueueCollectsOnceSomethingIsPutIntoIt(t *testing.T) {
	t.Parallel()
	for name, put := range map[string]func(*gateway, *client){
		"sent":   func(_ *gateway, c *client) { c.Send(groupA, "backlog") },
		"listed": func(_ *gateway, c *client) { c.Send("/queue/other,"+groupA, "backlog") },
		"committed": func(_ *gateway, c *client) {
			c.Request("BEGIN", "", "transaction:t")
			c.Send(groupA, "backlog", "transaction:t")
			c.Request("COMMIT", "", "transaction:t")
		},
		"delayed": func(_ *gateway, c *client) {
			c.Send(groupA, "backlog", "AMQ_SCHEDULED_DELAY:1")
		},
		"moved": func(g *gateway, c *client) {
			c.Send("/queue/old", "backlog")
			g.Operate("move", map[string]any{"queue": "/queue/old", "to": groupA})
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t)
			c := g.STOMP()
			put(g, c)
			awaitDepth(t, g, groupA, 1)
			c.Send(orders, "live")
			g.Crash()
			g.STOMP().Send(orders, "after the crash")
			drain(t, g, groupA, "backlog", "live", "after the crash")
		})
	}
}
