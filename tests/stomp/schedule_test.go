package stomp_test

import (
	"testing"
	"time"
)

func TestDelayDoesNotUseUpTheLifetime(t *testing.T) {
	g := start(t)
	c := g.STOMP(audit).Subscribe("0", "/topic/a", durable)
	expires, _ := expiring(t, time.Second)
	c.Send("/topic/a", "plain", "AMQ_SCHEDULED_DELAY:1100", expires)
	c.Request("BEGIN", "", "transaction:t")
	c.Send("/topic/a", "in a transaction", "AMQ_SCHEDULED_DELAY:1100", expires, "transaction:t")
	c.Request("COMMIT", "", "transaction:t")
	g.Crash()
	g.STOMP(audit).Subscribe("0", "/topic/a", durable).ExpectAll("plain", "in a transaction")
}

func TestHugeRepeatNeedsAPeriod(t *testing.T) {
	g := start(t)
	for _, repeat := range []string{"-1", "1001", "281474976710656"} {
		refused(t, g.STOMP(), "AMQ_SCHEDULED_PERIOD", "SEND", "destination:/queue/a", "AMQ_SCHEDULED_REPEAT:"+repeat)
		refused(t, g.STOMP(), "AMQ_SCHEDULED_PERIOD", "SEND", "destination:/queue/a", "AMQ_SCHEDULED_REPEAT:"+repeat, "AMQ_SCHEDULED_PERIOD:0")
	}
	drain(t, g, "/queue/a")
}

func TestDelayedMessagesKeepTheirOrderAtAFullQueueAndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	for _, overflow := range []string{"block", "reject"} {
		t.Run(overflow, func(t *testing.T) {
			g := start(t, policy("/queue/tight", `max_bytes = "1KiB"`, `overflow = "`+overflow+`"`))
			c := g.STOMP().Subscribe("0", "/queue/other")
			sendAll(c, "/queue/tight", numbers(0, 100), "AMQ_SCHEDULED_DELAY:20")
			c.Send("/queue/other", marker, "AMQ_SCHEDULED_DELAY:20")
			c.Expect(marker)
			if depth := g.Destination("/queue/tight").Depth; depth == 0 || depth == 100 {
				t.Fatalf("the queue holds %d messages, want it full with some", depth)
			}
			g.Crash()
			c = g.STOMP().Subscribe("0", "/queue/tight")
			c.ExpectAll(numbers(0, 100)...)
			c.Send("/queue/tight", marker, "AMQ_SCHEDULED_DELAY:1")
			c.Expect(marker)
		})
	}
}

func TestDelayedMessageThatCanNeverFitIsDeadLettered(t *testing.T) {
	g := start(t, policy("/queue/tight", `max_bytes = "1KiB"`))
	c := g.STOMP()
	c.Send("/queue/tight", ballast, "AMQ_SCHEDULED_DELAY:1")
	c.Send("/queue/tight", "small", "AMQ_SCHEDULED_DELAY:1")
	c.Subscribe("0", "/queue/tight").Expect("small")
	wantCause(t, c.Subscribe("1", "/queue/DLQ.tight").Expect(ballast), "max_bytes")
}
