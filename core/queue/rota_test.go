package queue_test

import (
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

func TestTurnsGoOnWhileConsumersLeaveAndJoin(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		first, second, third := h.consume(q, 10, plain), h.consume(q, 10, plain), h.consume(q, 10, plain)
		h.publish(q, newMessage("a"))
		second.close()
		fourth := h.consume(q, 10, plain)
		h.publish(q, messages("b", "c", "d", "e")...)
		first.expect("a", "c")
		third.expect("b", "e")
		fourth.expect("d")
		third.close()
		first.expect("e")
		fourth.expect("b")
		first.close()
		fourth.expect("a", "c", "e")
	})
}

func TestFullConsumerHasItsTurnAgainOnceItAcknowledges(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		slow, fast := h.consume(q, 1, plain), h.consume(q, 10, plain)
		h.publish(q, messages("a", "b", "c")...)
		h.publish(q, newMessage("d"))
		slow.expect("a")
		fast.expect("b", "c", "d")
		slow.ack("a")
		h.publish(q, messages("e", "f")...)
		slow.expect("f")
		fast.expect("e")
	})
}

func TestSuspendedConsumerHasItsTurnAgainAfterwards(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		suspended, other := h.consume(q, 10, plain), h.consume(q, 1, plain)
		h.inBatch(func(s *queue.Scratch) { suspended.consumer.Suspend(s, true) })
		h.publish(q, messages("a", "b")...)
		other.expect("a")
		h.inBatch(func(s *queue.Scratch) { suspended.consumer.Suspend(s, false) })
		suspended.expect("b")
	})
}

func TestTraceRanksConsumersWhateverTheOrderOfTheirArrival(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		h.consume(q, 1, plain)
		h.consume(q, 1, queue.ConsumerOptions{Priority: 1})
		var got []queue.Verdict
		for _, c := range targetsOf(q)[0].Trace(&selector.MessageFields{Message: newMessage("a")}).Consumers {
			got = append(got, c.Verdict)
		}
		if !slices.Equal(got, []queue.Verdict{queue.Gets, queue.Outranked}) {
			h.Errorf("the verdicts are %v, want the higher priority first, and the other outranked", got)
		}
	})
}

func TestIdleConsumersDoNotHideOneThatHasAMessage(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		selecting := func(text string) *client {
			parsed, err := selector.Parse(text)
			h.check(err)
			return h.consume(q, 10, queue.ConsumerOptions{Selector: parsed})
		}
		red, blue, green := selecting("colour = 'red'"), selecting("colour = 'blue'"), selecting("colour = 'green'")
		h.publish(q, withHeader("g", "colour", "green"))
		h.publish(q, newMessage("none"), withHeader("b", "colour", "blue"))
		red.expect()
		blue.expect("b")
		green.expect("g")
		another := selecting("colour = 'green'")
		green.close()
		another.expect("g")
	})
}
