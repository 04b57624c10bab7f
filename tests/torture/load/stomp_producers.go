//go:build torture && linux

package load

import (
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
)

// Sender adds a STOMP producer that sends each message to one of the targets, in bursts.
func (l *Load) Sender(site Site, name string, targets ...Target) {
	l.add(&l.producers, name, site, func(a *attempt) {
		c := a.stomp()
		for count := a.nextBurst(); count > 0; count = a.nextBurst() {
			a.sendBurst(c, count, a.anyPadding, targets...)
			a.steps.Add(1)
		}
	})
}

// Backlog adds a producer of large messages, and a consumer that stays so many behind it.
// The messages thus outlive the journal, and their deletion leaves space to reclaim.
func (l *Load) Backlog(site Site, name string, depth int) {
	queue := "/queue/" + name
	producer := l.add(&l.producers, name, site, func(a *attempt) {
		c := a.stomp()
		for count := a.nextBurst(); count > 0; count = a.nextBurst() {
			if !l.Lull.Load() {
				a.sendBurst(c, count, a.bulkPadding, To(queue, queue))
			}
			a.steps.Add(1)
		}
	})
	l.add(&l.consumers, queue, site, func(a *attempt) {
		a.consume(a.subscribe(queue, "activemq.prefetchSize:32"), queue, func(message history.Copy) bool {
			for int(producer.next.Load())-message.Number < depth && !l.draining() {
				a.pause(redialDelay)
			}
			return false
		})
	}).mayIdle = true
}

func (a *attempt) sendBurst(c *gatewaytest.STOMP, count int, padding func() int, targets ...Target) {
	var wire strings.Builder
	var units []history.Unit
	for range count {
		to := targets[a.random.IntN(len(targets))]
		text, copies := a.compose(to, padding())
		unit := a.load.History.Send(copies...)
		units = append(units, unit)
		wire.WriteString(c.Encode("SEND", text, to.headers(a.random, fmt.Sprint("receipt:", unit))...))
	}
	c.Write(wire.String())
	for _, unit := range units {
		c.AwaitReceipt(fmt.Sprint(unit))
		a.load.History.Confirm(unit)
	}
}

// Transactor adds a STOMP producer that spreads transactions over the targets, and aborts one in eight.
func (l *Load) Transactor(site Site, name string, targets ...Target) {
	l.add(&l.producers, name, site, func(a *attempt) {
		c := a.stomp()
		for count := a.nextBurst(); count > 0; count = a.nextBurst() {
			const within = "transaction:t"
			var all []history.Copy
			wire := c.Encode("BEGIN", "", within)
			for range count {
				to := targets[a.random.IntN(len(targets))]
				text, copies := a.compose(to, a.anyPadding())
				wire, all = wire+c.Encode("SEND", text, to.headers(a.random, within)...), append(all, copies...)
			}
			unit := l.History.Send(all...)
			c.Write(wire)
			if a.random.IntN(8) == 0 {
				l.History.Refuse(unit)
				c.Post("ABORT", "", within)
				continue
			}
			c.Request("COMMIT", "", within)
			l.History.Confirm(unit)
			a.steps.Add(1)
		}
	})
}
