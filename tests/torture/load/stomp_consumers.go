//go:build torture && linux

package load

import (
	"errors"
	"os"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
)

// maxHeld is well within any prefetch.
const maxHeld = 20

// Worker adds the only consumer of a destination, and returns that as its queue's name. It acknowledges
// with receipts, and holds a few messages until the drain, so that those must outlast every fault.
func (l *Load) Worker(site Site, destination string, headers ...string) (queue string) {
	l.add(&l.consumers, destination, site, func(a *attempt) {
		held := 0
		a.consume(a.subscribe(destination, headers...), destination, func(history.Copy) bool {
			if held == maxHeld || a.random.IntN(100) > 0 {
				return false
			}
			held++
			return true
		})
	})
	return destination
}

// Mover adds a consumer that acknowledges each message and sends it on, in one transaction.
// Were that split, the next queue would lack a message or have it twice.
func (l *Load) Mover(site Site, from, to string) {
	l.add(&l.consumers, from, site, func(a *attempt) {
		const within = "transaction:t"
		for c := a.subscribe(from); ; a.steps.Add(1) {
			message := c.Message()
			c.Write(c.Encode("BEGIN", "", within) + c.Encode("ACK", "", append(c.AckHeaders(message), within)...) +
				c.Encode("SEND", message.Body, "destination:"+to, within) + c.Encode("COMMIT", "", within))
		}
	})
}

// subscribe has a client id, so that it is refused for as long as the gateway believes in the last connection.
func (a *attempt) subscribe(destination string, headers ...string) *gatewaytest.STOMP {
	c := a.stomp("client-id:"+a.name).Subscribe("s", destination, append([]string{"ack:client-individual"}, headers...)...)
	a.subscribed.Store(true)
	return c
}

type delivery struct {
	history.Copy
	ack []string
}

// consume acknowledges each message, at once or, if hold says so, at the drain.
func (a *attempt) consume(c *gatewaytest.STOMP, queue string, hold func(history.Copy) bool) {
	record := &a.load.History
	connection := record.Connect()
	var held, unconfirmed []delivery
	acknowledge := func(d delivery) {
		record.Acknowledge(d.Copy)
		unconfirmed = append(unconfirmed, d)
		c.Post("ACK", "", append(d.ack, "receipt:ack")...)
	}
	for {
		for ; len(held) > 0 && a.load.draining(); held = held[1:] {
			acknowledge(held[0])
		}
		f, err := c.Poll(maxPause)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && f.Head == "":
		case err == nil && f.Command == "RECEIPT" && len(unconfirmed) > 0:
			record.ConfirmAcknowledgement(unconfirmed[0].Copy)
			unconfirmed = unconfirmed[1:]
			a.steps.Add(1)
		case err == nil && f.Command == "MESSAGE":
			message, whole := a.identify(queue, f.Body)
			if !whole {
				c.Post("ACK", "", c.AckHeaders(f)...)
				continue
			}
			record.Deliver(message, connection)
			d := (delivery{message, c.AckHeaders(f)})
			if hold(message) {
				held = append(held, d)
			} else {
				acknowledge(d)
			}
		default:
			a.Fatalf("got %s and error %v", f, err)
		}
	}
}
