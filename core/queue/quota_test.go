package queue_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
)

// newBoundedQueue returns a queue that has room for count messages whose bodies have one byte.
func (h *host) newBoundedQueue(count int, overflow policy.Overflow) *queue.Queue {
	q := h.newQueue(named)
	q.SetRules(queue.Rules{MaxBytes: int64(count * newMessage("a").Size()), Overflow: overflow})
	return q
}

func (h *host) expectFull(targets []queue.Target, turn *queue.Turn, m *message.Message) *queue.FullError {
	h.Helper()
	err := h.publishTo(targets, turn, m)
	full, ok := errors.AsType[*queue.FullError](err)
	if !ok || !errors.Is(err, limit.ErrFull) {
		h.Fatalf("publishing %.20q gave %v, want no room", m.Body, err)
	}
	return full
}

func TestMessageCountsTowardTheQuotaUntilItIsAcknowledged(t *testing.T) {
	run(t, func(h *host) {
		roomy, q := h.newQueue(named), h.newBoundedQueue(2, policy.Reject)
		c := h.consume(q, 10, plain)
		h.publish(q, messages("a", "b")...)
		full := h.expectFull(targetsOf(roomy, q), new(queue.Turn), newMessage("c"))
		if full.Queue != q || full.Blocks() || full.NeverFits() || q.Room() != 0 || roomy.Bytes() != 0 {
			h.Errorf("the refusal is %+v, and has left %d bytes claimed in the other queue", full, roomy.Bytes())
		}
		c.ack("a")
		h.publish(q, newMessage("d"))
		h.check(h.publishTo(targetsOf(q), nil, newMessage("e"))) // the gateway's own moves pass any quota
		c.expect("a", "b", "d", "e")
		if !h.expectFull(targetsOf(q), new(queue.Turn), newMessage(string(make([]byte, 100)))).NeverFits() {
			h.Error("a message that is larger than the quota is said to fit")
		}
	})
}

func TestRoomGoesToThePublisherThatHasWaitedLongest(t *testing.T) {
	run(t, func(h *host) {
		q := h.newBoundedQueue(3, policy.Block)
		targets, large, small := targetsOf(q), newMessage("large"), newMessage("s")
		c := h.consume(q, 10, plain)
		h.publish(q, messages("a", "b", "c")...)
		var woken []string
		expectWoken := func(want ...string) {
			h.Helper()
			if !slices.Equal(woken, want) {
				h.Fatalf("%q have been woken, want %q", woken, want)
			}
		}
		first := &queue.Waiter{Ticket: 1, Wake: func() { woken = append(woken, "first") }}
		second := &queue.Waiter{Ticket: 2, Wake: func() { woken = append(woken, "second") }}
		second.Join(h.expectFull(targets, new(queue.Turn), small))
		first.Join(h.expectFull(targets, new(queue.Turn), large))

		c.ack("a") // this makes room for the small message only
		expectWoken()
		_ = h.expectFull(targets, new(queue.Turn), small)
		_ = h.expectFull(targets, &queue.Turn{Waiter: second}, small)
		h.check(queue.Reserve(targets, small, &queue.Turn{Waiter: second, Overdue: true}))
		queue.Unreserve(targets, small)

		c.ack("b", "c")
		expectWoken("first")
		if !first.IsDue() || second.IsDue() {
			h.Error("the first waiter is not the only one that is due")
		}
		h.check(h.publishTo(targets, &queue.Turn{Waiter: first}, large))
		first.Leave()
		expectWoken("first", "second")
		h.check(h.publishTo(targets, &queue.Turn{Waiter: second}, small))
		second.Leave()
		c.expect("a", "b", "c", "large", "s")
	})
}

func TestWaiterIsWokenWhenItsAnswerChanges(t *testing.T) {
	for change, apply := range map[string]func(*queue.Queue){
		"the quota is lifted":   func(q *queue.Queue) { q.SetRules(queue.Rules{}) },
		"the queue now rejects": func(q *queue.Queue) { q.SetRules(queue.Rules{MaxBytes: q.Quota(), Overflow: policy.Reject}) },
		"the queue is deleted":  func(q *queue.Queue) { q.Delete() },
	} {
		run(t, func(h *host) {
			q, wakes := h.newBoundedQueue(1, policy.Block), 0
			h.publish(q, newMessage("a"))
			waiter := &queue.Waiter{Wake: func() { wakes++ }}
			waiter.Join(h.expectFull(targetsOf(q), new(queue.Turn), newMessage("b")))
			before := wakes
			apply(q)
			if before != 0 || wakes != 1 {
				h.Errorf("the waiter was woken %d times before %s, and %d times in all", before, change, wakes)
			}
		})
	}
}

func TestDropOldestKeepsTheNewestAndWhatConsumersHave(t *testing.T) {
	run(t, func(h *host) {
		q := h.newBoundedQueue(3, policy.DropOldest)
		c := h.consume(q, 1, plain)
		h.publish(q, newMessage("a"))
		h.publish(q, messages("b", "c", "d", "e")...)
		c.drain("a", "d", "e")
		if q.Status().Dropped != 2 {
			h.Errorf("the queue is %+v", q.Status())
		}
	})
}
