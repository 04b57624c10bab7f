package stomp_test

import "testing"

const noRedelivery = "delivery.max_redeliveries = 0"

func TestRetryGoesOnlyToTheDurableSubscriptionThatFailed(t *testing.T) {
	const shared = "/queue/failed"
	g := start(t, noRedelivery, policy("/topic/>", `dead_letter = "`+shared+`"`))
	g.STOMP().Subscribe("0", groupA).Disconnect()
	failing := g.STOMP(audit).Subscribe("0", orders, durable, individual)
	other := g.STOMP("client-id:other").Subscribe("0", orders, durable, individual)
	g.STOMP().Send(orders, "charge")
	other.Ack(other.Expect("charge"))
	failing.Nack(failing.Expect("charge"))
	awaitDepth(t, g, shared, 1)
	g.Crash()

	plain := g.STOMP().Subscribe("0", orders)
	g.Retry(shared)
	g.STOMP().Send(orders, marker)
	m := g.STOMP(audit).Subscribe("0", orders, durable).ExpectAll("charge", marker)[0]
	wantHeaders(t, m, "destination:"+orders)
	wantNoHeaders(t, m, "dlqDeliveryFailureCause")
	g.STOMP("client-id:other").Subscribe("0", orders, durable).Expect(marker)
	plain.Expect(marker)
	g.STOMP().Subscribe("0", groupA).ExpectAll("charge", marker)
}

func TestRetryGoesOnlyToTheConsumerQueueThatFailed(t *testing.T) {
	g := start(t, noRedelivery)
	failing, other := g.STOMP().Subscribe("0", groupA, individual), g.STOMP().Subscribe("0", groupB)
	other.Send(orders, "charge")
	failing.Nack(failing.Expect("charge"))
	const deadLetters = "/queue/DLQ.Consumer.A.VirtualTopic.Orders"
	awaitDepth(t, g, deadLetters, 1)
	g.Retry(deadLetters)
	other.Send(orders, marker)
	failing.ExpectAll("charge", marker)
	other.ExpectAll("charge", marker)
}

func TestRetryDoesNotBringBackAReplacedRetainedValue(t *testing.T) {
	g := start(t, noRedelivery)
	c := g.STOMP(audit).Subscribe("0", "/topic/a", durable, individual)
	c.Send("/topic/a", "old", "retain:true")
	c.Nack(c.Expect("old"))
	c.Send("/topic/a", "new", "retain:true")
	awaitDepth(t, g, "/queue/DLQ.audit.all", 1)
	g.Retry("/queue/DLQ.audit.all")
	c.ExpectAll("new", "old")
	g.STOMP().Subscribe("0", "/topic/a", "activemq.retroactive:true").Expect("new")
}
