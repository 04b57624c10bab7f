package queue_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
)

var errPowerCut = errors.New("the power is cut")

// holdCommits makes each commit wait for its result from the channel.
func (h *host) holdCommits() chan<- error {
	results := make(chan error)
	h.beforeCommit = func() error { return <-results }
	return results
}

func TestMessageIsVisibleOnlyAfterItsCommit(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		c, results := h.consume(q, 10, plain), h.holdCommits()
		h.publish(q, newMessage("stored"))
		h.publish(q, newMessage("lost"))
		h.inBatch(c.consumer.Wake)
		c.expect()
		h.expectDepth(q, 0, 0)
		results <- nil
		h.pass(0)
		c.expect("stored")
		results <- errPowerCut
		h.flush()
		c.expect()
	})
}

func TestRestoredQueueHasWhatWasNotAcknowledged(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		h.publish(q, messages("a", "b")...)
		h.publish(q, messages("c", "d", "e", "f")...)
		c := h.consume(q, 5, plain)
		c.answerWith(queue.Full)
		c.ack("a", "b", "d")
		h.flush()
		h, restored := h.crash(q)
		h.expectDepth(restored[0], 3, 0)
		if restored[0].Bytes() != q.Bytes() || h.env.Totals.BacklogBytes.Load() != q.Bytes() || h.records(record.SpaceQueue) != 1 {
			h.Errorf("the queue has %d bytes and %d definitions, want %d and 1", restored[0].Bytes(), h.records(record.SpaceQueue), q.Bytes())
		}
		h.publish(restored[0], newMessage("g"))
		c = h.consume(restored[0], 10, plain)
		c.drain("c", "e", "f", "g")
		if c.last("c").count != 2 || c.last("f").count != 1 {
			h.Errorf("the deliveries are %+v", c.latest)
		}
	})
}

func TestBacklogCostsDiskAndNoMemory(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		all, labels := numbered(2000, 4000)
		expectCached := func(when string, limit int64) {
			h.Helper()
			if cached, _ := h.env.BytesInMemory(); cached > limit {
				h.Errorf("%s, %d bytes are in memory; want at most %d", when, cached, limit)
			}
		}
		h.publish(q, all[:1000]...)
		expectCached("with no consumer", 0)
		stalled := h.consume(q, 1, plain)
		h.publish(q, all[1000:]...)
		expectCached("with a stalled consumer", 2<<20)
		stalled.close()
		expectCached("after it has left", 0)
		c := h.consume(q, len(all), plain)
		expectCached("with everything prefetched", 0)
		c.drain(labels...)
		h.flush()
		if h.records(record.SpaceChunk) != 0 || h.env.Totals.BacklogMessages.Load() != 0 || q.Bytes() != 0 {
			h.Errorf("%d records and %d bytes are left", h.records(record.SpaceChunk), q.Bytes())
		}
	})
}

func TestUnreadableRecordHoldsItsQueueUp(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		h.publish(q, newMessage("a"))
		h.store.unreadable.Store(true)
		c := h.consume(q, 10, plain)
		h.publish(q, newMessage("b")) // this one is in memory, and must not overtake
		c.expect()
		if <-h.alerts != queue.Unreadable || q.Status().Unreadable == nil {
			h.Errorf("the queue is %+v", q.Status())
		}
		h.store.unreadable.Store(false)
		h.pass(10 * time.Second)
		c.expect("a", "b")
		h.check(q.Status().Unreadable)
	})
}

func TestLargeBodyIsStoredOnceForAllItsQueues(t *testing.T) {
	run(t, func(h *host) {
		queues := []*queue.Queue{h.newQueue(session), h.newQueue(session), h.newQueue(session)}
		m := newMessage("large " + strings.Repeat("x", 100<<10))
		h.check(h.publishTo(targetsOf(queues...), nil, m))
		if h.records(record.SpaceBody) != 1 {
			h.Errorf("the store has %d bodies", h.records(record.SpaceBody))
		}
		for _, q := range queues {
			c := h.consume(q, 1, plain)
			c.drain("large")
			if c.last("large").size != len(m.Body) {
				h.Errorf("a body of %d bytes was delivered", c.last("large").size)
			}
			h.flush()
		}
		if h.records(record.SpaceRelease) != len(queues) {
			h.Errorf("the body was released %d times", h.records(record.SpaceRelease))
		}
	})
}

func TestSplitCommitIsAtomicWhereverThePowerIsCut(t *testing.T) {
	// The first message's body fills the commit, so that the others go into a part. Then there are
	// three commits: of the part, of the first message with the marker, and of the part's copies.
	all := messages("a "+strings.Repeat("x", 24<<20), "b", "c")
	for commits, want := range []int64{0, 0, 3, 3} {
		run(t, func(h *host) {
			left, right := h.newQueue(named), h.newQueue(session)
			results := h.holdCommits()
			h.check(h.publishTo(targetsOf(left, right), nil, all...))
			for range commits {
				results <- nil
			}
			if commits < 3 {
				results <- errPowerCut
			}
			h.pass(0)
			h, restored := h.crash(left, right)
			for _, q := range restored {
				h.expectDepth(q, want, 0)
				if q.Bytes() != q.Status().Bytes {
					h.Errorf("after %d commits, %d of %d bytes count toward the quota", commits, q.Bytes(), q.Status().Bytes)
				}
			}
			h.consume(restored[0], 0, plain).expect([]string{"a", "b", "c"}[:want]...)
			if h.records(record.SpacePart) != 0 {
				h.Errorf("after %d commits, a part was left behind", commits)
			}
		})
	}
}

func TestDeletedQueueCountsWhatWasOnItsWayAndAdmitsNoMore(t *testing.T) {
	run(t, func(h *host) {
		q := h.newQueue(named)
		h.publish(q, newMessage("a"))
		results := h.holdCommits()
		h.publish(q, newMessage("b"))
		if q.CloseIfEmpty() || q.Delete() != 1 {
			h.Error("the queue did not hold one message")
		}
		h.Submit(queue.Task{Write: func(c *queue.Commit) { c.Delete(q) }})
		if _, final := q.Discarded(); final {
			h.Error("the count is final while a message is on its way")
		}
		close(results)
		h.flush()
		if count, final := q.Discarded(); count != 2 || !final {
			h.Errorf("%d messages were discarded, and that is final: %t", count, final)
		}
		if h.records(record.SpaceQueue)+h.records(record.SpaceHead) != 0 || h.records(record.SpaceTombstone) != 1 || h.env.Totals.BacklogMessages.Load() != 0 {
			h.Error("the store has more of the queue than a tombstone and garbage")
		}
		if err := h.publishTo(targetsOf(q), nil, newMessage("c")); !errors.Is(err, queue.ErrDeleted) {
			h.Errorf("a publish gave %v", err)
		}
	})
}

func TestSessionKeepsQoS0OnlyWhileItIsConnected(t *testing.T) {
	run(t, func(h *host) {
		q, all := h.newQueue(session), messages("missed", "a", "b")
		all[0].QoS, all[2].QoS = 0, 0
		h.publish(q, all[:2]...)
		c := h.consume(q, 1, plain)
		h.publish(q, all[2])
		c.drain("a", "b")
	})
}

func TestExpiringMessageOfQoS2IsSentOnlyOnceTheStoreKnows(t *testing.T) {
	run(t, func(h *host) {
		q, m := h.newQueue(session), newMessage("a")
		m.QoS, m.Expires = 2, message.Now()+1000
		h.publish(q, m)
		results := h.holdCommits()
		c := h.consume(q, 1, plain)
		c.expect()
		close(results)
		h.pass(0)
		c.expect("a")
		h, restored := h.crash(q)
		h.pass(time.Minute)
		resumed := h.consume(restored[0], 1, plain)
		resumed.expect("a") // its handshake has to finish, though it has expired
		if c.last("a").count != 1 || resumed.last("a").count != 2 {
			h.Errorf("the deliveries were %+v and %+v", c.last("a"), resumed.last("a"))
		}
	})
}
