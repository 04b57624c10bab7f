package queue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

func TestPrefetchBoundsWhatIsUnacknowledged(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		c := h.consume(q, 2, plain)
		h.publish(q, messages("a", "b", "c", "d", "e")...)
		c.expect("a", "b")
		h.expectDepth(q, 5, 2)
		c.ack("b", "b") // the second frees no place
		c.expect("c")
		c.window.Ack(c.last("c").tag, true)
		c.ack()
		c.expect("d", "e")
		h.expectDepth(q, 2, 2)
	})
}

func TestRequeuedMessagesKeepTheirPositions(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		h.publish(q, messages("a", "b")...)
		h.publish(q, messages("c", "d")...)
		first := h.consume(q, 3, plain)
		first.expect("a", "b", "c")
		first.answerWith(queue.Full)
		first.ack("b")
		first.close()
		h.expectDepth(q, 3, 0)
		second := h.consume(q, 10, plain)
		second.expect("a", "c", "d")
		if second.last("a").count != 2 || second.last("d").count != 1 {
			h.Errorf("the deliveries are %+v", second.latest)
		}
	})
}

func TestFullSinkIsOfferedTheSameMessageWhenItResumes(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		c := h.consume(q, 0, plain)
		c.answerWith(queue.Full)
		h.publish(q, messages("a", "b")...)
		h.expectDepth(q, 2, 0)
		c.answerWith(queue.Accepted)
		c.expect("a", "b")
		h.expectDepth(q, 0, 0)
	})
}

func TestDeclinedMessageWaitsOnlyInASharedQueue(t *testing.T) {
	run(t, func(h *host) {
		shared, private := h.newQueue(named), h.newQueue(session)
		for _, q := range []*queue.Queue{shared, private} {
			h.consume(q, 1, plain).answerWith(queue.Declined)
			h.publish(q, newMessage("a"))
		}
		h.consume(shared, 1, plain).expect("a")
		if got := private.Status(); got.Depth != 0 || got.Dropped != 1 {
			h.Errorf("the session's queue is %+v", got)
		}
	})
}

func TestConsumersTakeTurnsWithinTheirRank(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		low := h.consume(q, 10, plain)
		left, right := h.consume(q, 2, queue.ConsumerOptions{Priority: 1}), h.consume(q, 2, queue.ConsumerOptions{Priority: 1})
		h.publish(q, newMessage("a"))
		h.publish(q, messages("b", "c", "d", "e")...)
		left.expect("a", "c")
		right.expect("b", "d")
		low.expect("e")
	})
}

func TestExclusiveConsumerTakesEverythingUntilItLeaves(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		other := h.consume(q, 10, plain)
		first, second := h.consume(q, 1, queue.ConsumerOptions{Exclusive: true}), h.consume(q, 10, queue.ConsumerOptions{Exclusive: true})
		h.publish(q, messages("a", "b")...)
		first.expect("a")
		second.expect()
		first.close()
		second.expect("a", "b")
		other.expect()
	})
}

func withHeader(body, key, value string) *message.Message {
	m := newMessage(body)
	m.Headers = m.Headers.AddText(key, value)
	return m
}

func TestSelectorLeavesOtherMessagesInPlace(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		red, err := selector.Parse("colour = 'red'")
		h.check(err)
		h.publish(q, newMessage("a"), withHeader("b", "colour", "red"), newMessage("c"))
		h.consume(q, 10, queue.ConsumerOptions{Selector: red}).expect("b")
		h.consume(q, 10, plain).expect("a", "c")
	})
}

func TestGroupStaysWithItsConsumerUntilThatLeaves(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		owner, other := h.consume(q, 1, plain), h.consume(q, 10, plain)
		h.publish(q, withHeader("g1", "JMSXGroupID", "g"), withHeader("g2", "JMSXGroupID", "g"), newMessage("free"))
		owner.expect("g1")
		other.expect("free")
		owner.close()
		other.expect("g1", "g2")
	})
}

func TestOnlyAPrioritizedQueueDeliversUrgentMessagesFirst(t *testing.T) {
	for prioritized, want := range map[bool]string{true: "b d c a", false: "a b c d"} {
		run(t, func(h *host) {
			q, all := h.newQueue(named), messages("a", "b", "c", "d")
			q.SetRules(queue.Rules{Prioritized: prioritized})
			all[0].Priority, all[1].Priority, all[3].Priority = 0, 9, 9
			h.publish(q, all...)
			h.consume(q, 1, plain).drain(strings.Fields(want)...)
		})
	}
}

func TestBrowserSeesTheBacklogAndTakesNothing(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		h.publish(q, messages("a", "b")...)
		h.consume(q, 1, plain).expect("a")
		browser := h.consume(q, 0, queue.ConsumerOptions{Browse: new(queue.BrowseOptions)})
		h.publish(q, newMessage("later"))
		browser.expect("a", "b", "end")
		h.expectDepth(q, 3, 1)
	})
}

func TestNackedMessageComesBackLaterEachTimeAndThenIsDead(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		q.SetRules(queue.Rules{DeadLetters: true, MaxRedeliveries: 2})
		h.publish(q, newMessage("a"))
		c := h.consume(q, 1, plain)
		nack := func() (dead []queue.Unacked) {
			h.inBatch(func(s *queue.Scratch) { dead, _ = queue.Nack(s, c.window.Take(queue.RangeTo(c.last("a").tag, false))) })
			return dead
		}
		c.expect("a")
		for _, delay := range []time.Duration{time.Second, 2 * time.Second} {
			nack()
			h.pass(delay - time.Millisecond)
			c.expect()
			h.pass(time.Millisecond)
			c.expect("a")
		}
		dead := nack()
		var got []string
		for moved := range queue.ReadDeadLetters(dead, message.Now()) {
			got = append(got, string(moved.Message.Body), moved.Cause)
		}
		if want := "a: refused 3 times, and max_redeliveries is 2"; strings.Join(got, ": ") != want {
			h.Errorf("the dead letter is %q, want %q", got, want)
		}
		h.Submit(queue.Task{Write: func(commit *queue.Commit) { commit.Settle(dead, queue.Consumed) }})
		h.pass(0)
		if h.records(record.SpaceChunk) != 0 {
			h.Error("the commit that settled the message has not deleted it")
		}
	})
}

func TestExpiredMessageIsRemovedWithOrWithoutAConsumer(t *testing.T) {
	run(t, func(h *host) {
		consumed, idle, all := h.newQueue(named), h.newQueue(named), messages("a", "expires", "b")
		all[1].Expires = message.Now() + 1000
		h.check(h.publishTo(targetsOf(consumed, idle), nil, all...))
		h.pass(time.Second)
		h.consume(consumed, 10, plain).expect("a", "b")
		h.inBatch(func(s *queue.Scratch) { idle.Sweep(s) })
		h.expectDepth(idle, 2, 0)
		if got := h.env.Totals.Expired.Load(); got != 2 {
			h.Errorf("%d messages have expired, want 2", got)
		}
	})
}

func TestVerbatimQueueNumbersItsMessagesAndLetsNoneExpire(t *testing.T) {
	run(t, func(h *host) {
		q, all := h.newQueue(queue.Properties{Durable: true, Numbered: true, Verbatim: true}), messages("a", "b")
		all[1].Expires = 1
		h.publish(q, all...)
		h.consume(q, 1, plain).ack("a")
		h.flush()
		h, restored := h.crash(q)
		c := h.consume(restored[0], 1, plain)
		c.expect("b")
		if depth, first := restored[0].Depth(); depth != 1 || first != 2 || c.last("b").position != 2 || c.last("b").count != 1 {
			h.Errorf("the queue holds %d messages from position %d, and delivered %+v", depth, first, c.last("b"))
		}
	})
}

func TestOldestIncludesWhatIsUnacknowledged(t *testing.T) {
	run(t, func(h *host) {
		q, all := h.newQueue(named), messages("a", "b")
		all[0].Timestamp, all[1].Timestamp = 10, 20
		h.publish(q, all...)
		c := h.consume(q, 10, plain)
		var got [3]int64
		got[0] = q.Oldest()
		c.ack("a")
		h.flush()
		got[1] = q.Oldest()
		c.ack("b")
		got[2] = q.Oldest()
		if got != [3]int64{10, 20, 0} {
			h.Errorf("the oldest timestamps were %v", got)
		}
	})
}
