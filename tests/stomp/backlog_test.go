package stomp_test

import (
	"testing"
	"time"
)

func TestSubscriberThatAcknowledgesHasNoGapPastItsMemory(t *testing.T) {
	g := start(t, `limits.max_subscriber_bytes = "128KiB"`)
	slow, producer := g.STOMP().Subscribe("0", "/topic/a", individual, "activemq.prefetchSize:1"), g.STOMP()
	var sent []string
	for _, n := range numbers(0, 10) {
		producer.Send("/topic/a", n+ballast)
		producer.Send("/topic/a", n, transient)
		sent = append(sent, n+ballast, n)
	}
	producer.Request("BEGIN", "", "transaction:t")
	sendAll(producer, "/topic/a", sent, "transaction:t")
	producer.Request("COMMIT", "", "transaction:t")
	for range 2 {
		for _, body := range sent {
			slow.Ack(slow.Expect(body))
		}
	}
	wantDropped(t, g, "subscriber", 0)
}

func TestSubscriberPastItsSpillLimitIsClosedWithTheReason(t *testing.T) {
	g := start(t, "[limits]", `max_subscriber_bytes = "128KiB"`, `max_spill_bytes = "128KiB"`)
	slow, producer := g.STOMP().Subscribe("0", "/topic/a", individual, "activemq.prefetchSize:1"), g.STOMP()
	for range 8 {
		producer.Send("/topic/a", ballast)
	}
	wantError(t, slow, "max_spill_bytes")
}

func TestPolicyLetsAFullDurableSubscriptionRefuse(t *testing.T) {
	g := start(t, policy("/topic/a", `max_bytes = "150KiB"`, `overflow = "reject"`))
	g.STOMP(audit).Subscribe("0", "/topic/a", durable).Disconnect()
	fillUp(g.STOMP(), "/topic/a")
	g.Crash()

	c := g.STOMP()
	c.Post("SEND", ballast, "destination:/topic/a")
	wantError(t, c, "max_bytes")
	c = g.STOMP()
	c.Request("BEGIN", "", "transaction:t")
	sendAll(c, "/topic/a", []string{"small", ballast}, "transaction:t")
	refused(t, c, "max_bytes", "COMMIT", "transaction:t")
	wantHeaders(t, attach(g.STOMP(audit), "/topic/a", nil, ballast, ballast)[0], "n:0")
}

func TestPolicyLetsAFullDurableSubscriptionHoldItsProducer(t *testing.T) {
	g := start(t, policy("/topic/a", `max_bytes = "150KiB"`, `overflow = "block"`))
	g.STOMP(audit).Subscribe("0", "/topic/a", durable).Disconnect()
	producer := g.STOMP()
	fillUp(producer, "/topic/a")
	producer.Post("SEND", ballast, "destination:/topic/a", "n:2", "receipt:waited")
	c := g.STOMP(audit).Subscribe("0", "/topic/a", durable, individual)
	held := c.ExpectAll(ballast, ballast)
	wantHeaders(t, held[0], "n:0")
	c.Quiet()
	c.Ack(held[0])
	producer.AwaitReceipt("waited")
	wantHeaders(t, c.Expect(ballast), "n:2")
}

func TestSpilledMessagesCanBeRefusedOrExpireAndEndWithACrash(t *testing.T) {
	g := start(t, `limits.max_subscriber_bytes = "128KiB"`, "delivery.redelivery_delay = 0")
	slow, producer := g.STOMP().Subscribe("0", "/topic/a", individual, "activemq.prefetchSize:1"), g.STOMP()
	expires, await := expiring(t, 500*time.Millisecond)
	for _, n := range numbers(0, 10) {
		producer.Send("/topic/a", n+ballast)
		producer.Send("/topic/a", "stale", expires)
	}
	await()
	for _, n := range numbers(0, 7) {
		slow.Nack(slow.Expect(n + ballast))
		slow.Ack(slow.Expect(n + ballast))
	}
	g.Crash()
	if s := g.Status(); s.Backlog != 0 || s.Queues != 0 {
		t.Errorf("got %+v, want nothing left of the subscriber", s)
	}
}
