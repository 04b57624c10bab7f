package queue_test

import (
	"errors"
	"testing"

	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
)

func TestBufferHoldsMessagesOnlyWhileItsSinkIsFull(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(buffer)
		c := h.consume(q, 0, plain)
		h.deliver(q, newMessage("a"))
		c.expect("a")
		c.answerWith(queue.Full)
		h.deliver(q, messages("b", "c")...)
		c.answerWith(queue.Accepted)
		h.deliver(q, newMessage("d"))
		c.expect("b", "c", "d")
		if _, buffered := h.env.BytesInMemory(); buffered != 0 || q.Status().Enqueued != 2 {
			h.Errorf("%d bytes are in memory, and the buffer is %+v", buffered, q.Status())
		}
	})
}

func TestClosedGateSendsLiveMessagesThroughTheLog(t *testing.T) {
	run(t, func(h *host) {
		q, m := h.newQueue(buffer), newMessage("a")
		c := h.consume(q, 0, plain)
		q.CloseGate()
		h.inBatch(func(s *queue.Scratch) {
			late := s.Deliver(m, targetsOf(q))
			c.expect()
			s.DeliverCommitted(m.Append(nil), late)
			c.expect("a")
			q.OpenGate(s)
		})
		h.deliver(q, newMessage("b"))
		c.expect("b")
	})
}

func TestBufferDropsPastItsLimitWhatNeedsNoAcknowledgement(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(buffer)
		c := h.consume(q, 0, plain)
		c.answerWith(queue.Full)
		all, labels := numbered(10, 10<<10)
		h.deliver(q, all...)
		c.answerWith(queue.Accepted)
		c.expect(labels[:6]...)
		if q.Status().Dropped != 4 || len(h.alerts) != 1 || <-h.alerts != queue.Losing {
			h.Errorf("the buffer is %+v", q.Status())
		}
	})
}

func TestBufferSpillsWhatIsToBeAcknowledged(t *testing.T) {
	for _, padding := range []int{500, 20 << 10} { // the larger bodies get records of their own
		run(t, func(h *host) {
			q := h.newQueue(buffer)
			c := h.consume(q, 5, plain)
			all, labels := numbered((600<<10)/padding, padding)
			h.deliver(q, all...)
			if _, buffered := h.env.BytesInMemory(); buffered > 128<<10 || !h.env.IsSpilling(q.ID()) || h.records(record.SpaceTombstone) != 1 {
				h.Errorf("%d bytes are in memory, and the store has %d tombstones", buffered, h.records(record.SpaceTombstone))
			}
			c.drain(labels...)
			q.Delete()
			h.flush()
			if _, buffered := h.env.BytesInMemory(); buffered != 0 || h.env.IsSpilling(q.ID()) {
				h.Errorf("the deleted buffer has %d bytes in memory, or is kept from the garbage collector", buffered)
			}
		})
	}
}

func TestSubscriberPastTheSpillLimitIsEvictedAndSeesNoGap(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(buffer)
		c := h.consume(q, 1, plain)
		all, labels := numbered(12, 100<<10)
		h.deliver(q, all...)
		h.deliver(q, newMessage("small"))
		if !errors.Is(c.evicted, queue.ErrFarBehind) {
			h.Errorf("the client was evicted for %v", c.evicted)
		}
		c.drain(labels[:10]...)
	})
}
