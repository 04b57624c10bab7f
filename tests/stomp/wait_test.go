package stomp_test

import "testing"

// With this timeout, only room or a refusal ends a wait at /queue/tight.
var tightQueue = "limits.full_queue_timeout = '1h'\n" + policy("/queue/tight", `max_bytes = "150KiB"`)

func TestTransactionThatCanNeverFitIsRefusedAtOnce(t *testing.T) {
	g := start(t, tightQueue)
	c := g.STOMP()
	c.Request("BEGIN", "", "transaction:t")
	sendAll(c, "/queue/tight", []string{ballast, ballast, ballast}, "transaction:t")
	refused(t, c, "max_bytes", "COMMIT", "transaction:t")
	drain(t, g, "/queue/tight")
}

func TestTransactionWaitsForRoomForAllOfIt(t *testing.T) {
	g := start(t, tightQueue)
	c := g.STOMP()
	fillUp(c, "/queue/tight")
	c.Request("BEGIN", "", "transaction:t")
	sendAll(c, "/queue/tight", []string{ballast, ballast}, "transaction:t", "n:2")
	c.Post("COMMIT", "", "transaction:t", "receipt:committed")
	consumer := g.STOMP().Subscribe("0", "/queue/tight", individual)
	held := consumer.ExpectAll(ballast, ballast)
	consumer.Ack(held[0])
	consumer.Quiet()
	consumer.Ack(held[1])
	c.AwaitReceipt("committed")
	consumer.ExpectAll(ballast, ballast)
}

func TestDeadProducerAtAFullQueueGivesBackItsDeliveries(t *testing.T) {
	g := start(t, tightQueue)
	c := g.STOMP().Subscribe("0", "/queue/jobs", individual)
	c.Send("/queue/jobs", "job")
	c.Expect("job")
	fillUp(c, "/queue/tight")
	c.Post("SEND", ballast, "destination:/queue/tight")
	c.Post("SEND", ballast, "destination:/queue/tight")
	c.Close()
	g.STOMP().Subscribe("0", "/queue/jobs").Expect("job")
}

func TestPurgeAndDeleteWakeAWaitingProducer(t *testing.T) {
	g := start(t, tightQueue)
	c := g.STOMP()
	for _, route := range []string{"purge", "delete"} {
		fillUp(c, "/queue/tight")
		// The receipt of the first frame shows that the gateway is at work on this write.
		c.Write(c.Encode("SEND", "", "destination:/topic/a", "receipt:before") + c.Encode("SEND", ballast, "destination:/queue/tight", "receipt:waited"))
		c.AwaitReceipt("before")
		g.Operate(route, map[string]any{"queue": "/queue/tight"})
		c.AwaitReceipt("waited")
		g.Operate("purge", map[string]any{"queue": "/queue/tight"})
	}
}
