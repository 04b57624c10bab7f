package stomp_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// expiring returns an expires header, and a function that waits until it has passed.
func expiring(t *testing.T, in time.Duration) (header string, await func()) {
	at := time.Now().Add(in).UnixMilli()
	return "expires:" + strconv.FormatInt(at, 10), func() {
		gatewaytest.Until(t, "the expiry", func() bool { return time.Now().UnixMilli() > at })
	}
}

// wantNoSooner allows for the gateway's clock, which counts whole milliseconds.
func wantNoSooner(t *testing.T, since time.Time, wait time.Duration) {
	t.Helper()
	if got := time.Since(since); got < wait-2*time.Millisecond {
		t.Errorf("the message came after %s, want no sooner than %s", got, wait)
	}
}

func TestMessageThatArrivesExpiredIsNeverDelivered(t *testing.T) {
	c := start(t).STOMP(audit).Subscribe("q", "/queue/a").Subscribe("t", "/topic/a").Subscribe("d", "/topic/b", durable)
	for _, destination := range []string{"/queue/a", "/topic/a", "/topic/b"} {
		c.Send(destination, "stale", "expires:1")
		c.Send(destination, "stale", "expires:1", transient)
		c.Send(destination, "forever", "expires:0")
		c.Send(destination, "forever", "expires:-1")
		wantHeaders(t, c.ExpectAll("forever", "forever")[1], "expires:0")
	}
}

func TestStoredMessagesExpireAcrossACrash(t *testing.T) {
	g := start(t)
	c := g.STOMP(audit)
	attach(c, "/topic/a", nil)
	expires, await := expiring(t, 300*time.Millisecond)
	c.Send("/queue/a,/topic/a", "fresh")
	c.Send("/queue/a,/topic/a", "stale", expires)
	c.Send("/topic/state", "stale", expires, "retain:true")
	g.Crash()
	await()
	drain(t, g, "/queue/a", "fresh")
	drain(t, g, "/queue/DLQ.a")
	c = g.STOMP(audit).Subscribe("0", "/topic/state", retroactive)
	attach(c, "/topic/a", nil, "fresh")
}

func TestExpiredMessagesAreRemovedAndCountedWithNoConsumer(t *testing.T) {
	g := start(t)
	expires, _ := expiring(t, 200*time.Millisecond)
	sendAll(g.STOMP(), "/queue/a", numbers(0, 5), expires)
	gatewaytest.Until(t, "five expiries", func() bool { return g.Destination("/queue/a").Expired == 5 })
	awaitDepth(t, g, "/queue/a", 0)
}

func TestExpiredMessageIsDeadLetteredUnderAPolicy(t *testing.T) {
	g := start(t, policy("/queue/a", "dead_letter_expired = true"))
	expires, _ := expiring(t, 200*time.Millisecond)
	g.STOMP().Send("/queue/a", "stale", expires)
	g.Crash()
	m := g.STOMP().Subscribe("0", "/queue/DLQ.a").Expect("stale")
	wantHeaders(t, m, "original-destination:/queue/a", "expires:0", "originalExpiration"+expires[len("expires"):])
	wantCause(t, m, "expire")
	drain(t, g, "/queue/a")
}

func TestPolicySaysWhichMessagesAreDeadLettered(t *testing.T) {
	for which, kept := range map[string][]string{"all": {"transient", "persistent"}, "persistent": {"persistent"}, "none": nil} {
		t.Run(which, func(t *testing.T) {
			g := start(t, policy("/queue/*", "dead_letter_expired = true\nmax_redeliveries = 0\ndead_letter_messages = '"+which+"'"))
			c := g.STOMP().Subscribe("0", "/queue/refused", "ack:client-individual")
			c.Send("/queue/refused", "transient", transient)
			c.Nack(c.Expect("transient"))
			c.Send("/queue/refused", "persistent")
			c.Nack(c.Expect("persistent"))
			c.Send("/queue/stale", "transient", "expires:1", transient)
			c.Send("/queue/stale", "persistent", "expires:1")
			gatewaytest.Until(t, "two expiries", func() bool { return g.Destination("/queue/stale").Expired == 2 })
			awaitDepth(t, g, "/queue/refused", 0)
			drain(t, g, "/queue/DLQ.refused", kept...)
			drain(t, g, "/queue/DLQ.stale", kept...)
			if which != "all" {
				g.AwaitLog("dead_letter_messages")
			}
		})
	}
}

func TestDelayedMessageIsOvertakenAndComesWhenDue(t *testing.T) {
	g := start(t)
	for _, destination := range []string{"/queue/a", "/topic/a"} {
		c, sent := g.STOMP().Subscribe("0", destination), time.Now()
		c.Write(c.Encode("SEND", "tomorrow", "destination:"+destination, "AMQ_SCHEDULED_DELAY:86400000") +
			c.Encode("SEND", "last", "destination:"+destination, "AMQ_SCHEDULED_DELAY:600", "k:v") +
			c.Encode("SEND", "later", "destination:"+destination, "AMQ_SCHEDULED_DELAY:300", transient) +
			c.Encode("SEND", "now", "destination:"+destination, "AMQ_SCHEDULED_DELAY:0"))
		c.ExpectAll("now", "later")
		wantNoSooner(t, sent, 300*time.Millisecond)
		wantHeaders(t, c.Expect("last"), "k:v", "destination:"+destination)
		wantNoSooner(t, sent, 600*time.Millisecond)
	}
}

func TestMessagesWithOneDelayKeepTheirOrder(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/queue/a")
	sendAll(c, "/queue/a", numbers(0, 3000), "AMQ_SCHEDULED_DELAY:100")
	c.ExpectAll(numbers(0, 3000)...)
}

func TestRepeatedMessageComesOnceMoreThanItsRepeat(t *testing.T) {
	g := start(t)
	c, sent := g.STOMP().Subscribe("0", "/queue/a"), time.Now()
	ids, jobs := map[string]bool{}, map[string]bool{}
	c.Send("/queue/a", "tick", "AMQ_SCHEDULED_DELAY:50", "AMQ_SCHEDULED_PERIOD:100", "AMQ_SCHEDULED_REPEAT:2")
	for n := range time.Duration(3) {
		m := c.Expect("tick")
		wantNoSooner(t, sent, (50+100*n)*time.Millisecond)
		wantNoHeaders(t, m, "AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_REPEAT") // or forwarding it would schedule it again
		ids[m.Get("message-id")], jobs[m.Get("scheduledJobId")] = true, true
	}
	if len(ids) != 3 || len(jobs) != 1 || jobs[""] {
		t.Errorf("got the ids %v of the jobs %v, want three of one", ids, jobs)
	}
	c.Send("/queue/a", marker, "AMQ_SCHEDULED_DELAY:300")
	c.Expect(marker)
}

func TestEachRepeatHasALifetimeOfItsOwn(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/topic/a")
	first := time.Now().Add(500 * time.Millisecond).UnixMilli()
	c.Send("/topic/a", "tick", "AMQ_SCHEDULED_PERIOD:50", "AMQ_SCHEDULED_REPEAT:-1", "expires:"+strconv.FormatInt(first, 10))
	for published := int64(0); published <= first; {
		m := c.Expect("tick")
		published, _ = strconv.ParseInt(m.Get("timestamp"), 10, 64)
		expires, _ := strconv.ParseInt(m.Get("expires"), 10, 64)
		if lifetime := expires - published; lifetime <= 0 || lifetime > 500 {
			t.Fatalf("got %s, want a lifetime of up to 500 ms from its timestamp", m)
		}
	}
}

func TestScheduleOutlivesACrashAndIsDeliveredOnce(t *testing.T) {
	g := start(t)
	drain(t, g, groupA)
	c, sent := g.STOMP(), time.Now()
	silentWhileHeld(t, g, func() {
		c.Post("SEND", "tick", "destination:"+orders, "AMQ_SCHEDULED_DELAY:400", "AMQ_SCHEDULED_PERIOD:200", "AMQ_SCHEDULED_REPEAT:3", "receipt:r")
	}, c)
	c.AwaitReceipt("r")
	g.Crash()
	gatewaytest.Until(t, "the first delivery", func() bool { return g.Destination(groupA).Depth > 0 })
	wantNoSooner(t, sent, 400*time.Millisecond)
	g.Crash()
	awaitDepth(t, g, groupA, 4)
	g.Crash()
	c = g.STOMP().Subscribe("0", groupA)
	c.Send(orders, marker, "AMQ_SCHEDULED_DELAY:400")
	c.ExpectAll("tick", "tick", "tick", "tick", marker)
}

func TestScheduleInATransactionNeedsTheCommit(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/queue/a")
	for _, ending := range []string{"ABORT", "COMMIT"} {
		begin(c).Send("/queue/a", ending, tx, "AMQ_SCHEDULED_DELAY:100")
		c.Request(ending, "", tx)
	}
	c.Expect("COMMIT")
}

func TestBadScheduleIsRefusedByName(t *testing.T) {
	g := start(t)
	for header, value := range map[string]string{
		"AMQ_SCHEDULED_CRON": "61 * * * *", "AMQ_SCHEDULED_DELAY": "soon", "AMQ_SCHEDULED_PERIOD": "-5", "AMQ_SCHEDULED_REPEAT": "1.5",
	} {
		refused(t, g.STOMP(), header, "SEND", "destination:/queue/a", header+":"+value)
	}
	refused(t, g.STOMP(), "AMQ_SCHEDULED_DELAY", "SEND", "destination:/queue/a", "AMQ_SCHEDULED_DELAY:9223372036854775807")
	drain(t, g, "/queue/a")
}
