//go:build torture && linux

package load

import (
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
)

const (
	maxDelay = 200 * time.Millisecond
	lifetime = 50 * time.Millisecond
)

func delayHeader(delay time.Duration) string {
	return fmt.Sprint("AMQ_SCHEDULED_DELAY:", delay.Milliseconds())
}

// Pool adds three consumers of one queue, two of them with selectors, and returns a target for STOMP producers.
// Half of its messages are in groups, which keep ending. A group has one colour, so that its owner can take all of it.
func (l *Load) Pool(site Site, queue string) Target {
	l.History.Declare(queue, history.Terms{AnyOrder: true})
	for i, selector := range []string{"colour <> 'green'", "colour = 'green'", ""} {
		l.add(&l.consumers, fmt.Sprint(queue, "-", i), site, func(a *attempt) {
			c := a.subscribe(queue, "selector:"+selector, "activemq.prefetchSize:8")
			a.consume(c, queue, func(history.Copy) bool { return false })
		})
	}
	to := To(queue, queue)
	to.Headers = func(random *rand.Rand) []string {
		colour := []string{"red", "green"}[random.IntN(2)]
		if random.IntN(2) == 0 {
			return []string{"colour:" + colour}
		}
		sequence := []string{"1", "1", "-1"}[random.IntN(3)]
		return []string{"colour:" + colour, fmt.Sprint("JMSXGroupID:", colour, random.IntN(4)), "JMSXGroupSeq:" + sequence}
	}
	return to
}

// Delayed adds the consumer of a queue, and returns a target for STOMP producers whose messages reach it after a delay.
func (l *Load) Delayed(site Site, queue string) Target {
	l.History.Declare(queue, history.Terms{AnyOrder: true})
	l.delaying = append(l.delaying, site)
	to := To(queue, l.Worker(site, queue))
	to.Headers = func(random *rand.Rand) []string {
		return []string{delayHeader(time.Duration(random.Int64N(int64(maxDelay))))}
	}
	return to
}

// awaitDelayed returns once every delayed message is in its queue. They go in the order of their due times, so it sends a last one.
func (l *Load) awaitDelayed(site Site) {
	l.t.Helper()
	const queue = "/temp-queue/last"
	conn, err := net.DialTimeout("tcp", site("stomp"), gatewaytest.Timeout)
	if err != nil {
		l.t.Fatal(err)
	}
	c := gatewaytest.NewSTOMP(l.t, conn).Connect().Subscribe("s", queue)
	c.Send(queue, "last", delayHeader(2*maxDelay))
	c.Expect("last")
	c.Disconnect()
}

// DeadLetters adds a consumer that refuses every message of one queue, and the consumer of a dead-letter queue. It returns
// targets for STOMP producers: that queue, and one whose messages expire. A policy must dead-letter both, at the first refusal.
func (l *Load) DeadLetters(site Site, refusing, expiring, dead string) (refused, expired Target) {
	l.History.Declare(l.Worker(site, dead), history.Terms{AnyOrder: true})
	l.add(&l.consumers, refusing, site, func(a *attempt) {
		for c := a.subscribe(refusing); ; a.steps.Add(1) {
			c.Post("NACK", "", c.AckHeaders(c.Message())...)
		}
	})
	expired = To(expiring, dead)
	expired.Headers = func(*rand.Rand) []string {
		return []string{fmt.Sprint("expires:", time.Now().Add(lifetime).UnixMilli())}
	}
	return To(refusing, dead), expired
}
