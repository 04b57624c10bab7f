package bridge_test

import "testing"

func TestLostDeliveriesAddUpAcrossGateways(t *testing.T) {
	const threeLosses = "delivery.max_lost_deliveries = 3"
	n := wire(t, "ab bc", settings{"a": threeLosses, "b": threeLosses, "c": threeLosses})
	n.a.STOMP().Send("/queue/jobs", "poison")
	for _, g := range []*node{n.a, n.c, n.b} {
		worker := g.STOMP().Subscribe("s", "/queue/jobs", individual)
		worker.Expect("poison")
		worker.Drop()
	}
	n.a.STOMP().Subscribe("s", "/queue/DLQ.jobs").Expect("poison")
}

func TestRetryForADurableSubscriptionCrossesNoBridge(t *testing.T) {
	n := wire(t, "ab", settings{"b": "delivery.max_redeliveries = 0"})
	failing := n.b.STOMP("client-id:audit").Subscribe("s", "/topic/pay", "activemq.subscriptionName:all", individual)
	other := durable(n.a, "/topic/pay")
	spread(t, n.a, n.b)
	spread(t, n.b, n.a)
	n.a.STOMP().Send("/topic/pay", "charge")
	failing.Nack(failing.Expect("charge"))
	awaitDepth(t, n.b, "/queue/DLQ.audit.all", 1)
	n.b.Retry("/queue/DLQ.audit.all")
	failing.Expect("charge")
	expectOnly(other, n.b, "/topic/pay", "charge")
}
