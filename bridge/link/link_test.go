package link

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/bridge/redial"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/storage/memory"
)

// expectDelivered requires the receiver's queue to hold the messages from 1 to last, once each and in order, and the outbox to be empty.
func (p *pair) expectDelivered(t *testing.T, last int) {
	t.Helper()
	var want []int
	for n := range last {
		want = append(want, n+1)
	}
	if got := p.receiver.holds(jobs); !slices.Equal(got, want) {
		t.Errorf("the receiver holds %v, want 1 to %d", got, last)
	}
	inDoubt, usedCredit := p.sender.inDoubt(), p.sender.credit(jobs).InOutbox.Load()
	if inDoubt != 0 || usedCredit != 0 {
		t.Errorf("%d messages are still in the outbox, and %d still count against the credit", inDoubt, usedCredit)
	}
}

func TestMessagesCrossInOrder(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.sender.send(jobs, 1, 3)
		p.connect()
		p.sender.send(jobs, 4, 30)
		p.expectDelivered(t, 30)
		out, in := p.sender.link.MessagesOut.Load(), p.receiver.link.MessagesIn.Load()
		if out != 30 || in != 30 {
			t.Errorf("the sender counts %d messages, and the receiver %d", out, in)
		}
	})
}

func TestLostAcknowledgementsDoubleNothing(t *testing.T) {
	for event, happen := range map[string]func(*pair){
		"the connection ends":   func(*pair) {},
		"the sender restarts":   func(p *pair) { p.sender = p.sender.restart() },
		"the receiver restarts": func(p *pair) { p.receiver = p.receiver.restart() },
	} {
		t.Run(event, func(t *testing.T) {
			withPair(t, func(t *testing.T, p *pair) {
				p.connect()
				p.sender.send(jobs, 1, 2)
				p.receiverEnd.Load().muted.Store(true)
				p.sender.send(jobs, 3, 5)
				if p.sender.inDoubt() != 3 || len(p.receiver.holds(jobs)) != 5 {
					t.Fatalf("%d messages are in doubt, and the receiver holds %v", p.sender.inDoubt(), p.receiver.holds(jobs))
				}
				p.disconnect()
				happen(p)
				p.sender.send(jobs, 6, 7)
				p.connect()
				p.expectDelivered(t, 7)
			})
		})
	}
}

// A number that was stored without its message would lose that message, and a message without its number would be doubled.
func TestReceiverMayFailAtAnyCommit(t *testing.T) {
	for commits := range int64(4) {
		t.Run(strconv.FormatInt(commits, 10), func(t *testing.T) {
			withPair(t, func(t *testing.T, p *pair) {
				p.connect()
				p.receiver.disk.commitsLeft.Store(commits)
				for n := 1; n <= 5; n++ {
					p.sender.send(jobs, n, n)
				}
				if p.sender.inDoubt() == 0 {
					t.Fatal("every message was acknowledged, though the disk has failed")
				}
				p.disconnect()
				p.receiver = p.receiver.restart()
				p.connect()
				p.expectDelivered(t, 5)
			})
		})
	}
}

func TestSenderWithANewStoreStartsANewSequence(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.connect()
		p.sender.send(jobs, 1, 3)
		p.disconnect()
		must(t, p.sender.broker.Close())
		p.sender = startHost(t, "a", "b", true, memory.New())
		p.sender.send(jobs, 4, 5) // their numbers are 1 and 2 again
		p.connect()
		p.expectDelivered(t, 5)
	})
}

func TestFullQueueStallsOnlyItsOwnFlow(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.connect()
		p.sender.send(small, 1, 2)
		p.sender.send(jobs, 1, 2)
		p.expectDelivered(t, 2)
		forSmall, forJobs := p.sender.credit(small).Free(0), p.sender.credit(jobs).Free(0)
		if forSmall != 0 || forJobs <= 0 || !p.sender.link.HasRoom() {
			t.Errorf("the full queue has credit for %d, and the other for %d", forSmall, forJobs)
		}

		_, err := p.receiver.broker.Admin().Purge(context.Background(), core.Selection{Queue: small})
		must(t, err)
		advance(idleReview)
		if free := p.sender.credit(small).Free(0); free <= 0 {
			t.Errorf("the queue has credit for %d once it is empty", free)
		}
	})
}

func TestTransientMessagesCrossOnlyWhileTheLinkIsUp(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.connect()
		p.sender.sendBy(queue.Hop{Queue: p.sender.link.Buffer()}, 0, jobs, 1, 3)
		p.expectDelivered(t, 3)
		if received := p.receiver.link.Progress.Received; received != 0 {
			t.Errorf("%d of them were numbered", received)
		}
		p.disconnect()
		if p.sender.link.Buffer() != nil || p.sender.link.HasRoom() {
			t.Error("the link takes messages while it is down")
		}
	})
}

func TestMessagesOutsideThePeersGrantsAreDropped(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		other := name.OfQueue("other")
		p.receiver.grants = &Grants{Publish: []name.Name{jobs}}
		p.connect()
		p.sender.send(other, 1, 1)
		p.sender.send(jobs, 1, 1)
		p.expectDelivered(t, 1)
		if got := p.receiver.holds(other); len(got) > 0 {
			t.Errorf("the queue that is not granted holds %v", got)
		}
	})
}

func TestAfterAckWaitsUntilThePeerHasStoredTheOutbox(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		var calls atomic.Int32
		p.connect()
		p.sender.send(jobs, 1, 1)
		p.sender.link.AfterAck(func() { calls.Add(1) })
		p.receiverEnd.Load().muted.Store(true)
		p.sender.send(jobs, 2, 2)
		p.sender.link.AfterAck(func() { calls.Add(1) })
		if calls.Load() != 1 {
			t.Errorf("%d tasks have run, want only the one that had nothing to wait for", calls.Load())
		}
		p.receiverEnd.Load().muted.Store(false)
		p.sender.send(jobs, 3, 3)
		if calls.Load() != 2 {
			t.Errorf("%d tasks have run after the acknowledgement, want 2", calls.Load())
		}
	})
}

func TestOnlyASilentConnectionTimesOut(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.connect()
		first := p.receiverEnd.Load()
		advance(3 * timeout)
		if p.receiverEnd.Load() != first {
			t.Fatalf("an idle connection has ended: %s", p.dialer.Failure())
		}
		first.muted.Store(true)
		p.sender.send(jobs, 1, 1)
		advance(2 * timeout)
		if !strings.Contains(p.dialer.Failure(), "nothing came for 4s") {
			t.Errorf("the dialer reports %q", p.dialer.Failure())
		}
		p.expectDelivered(t, 1)
	})
}

// A host may have to wait for its disk before it returns from Join.
func TestHeartbeatsGoOnWhileTheHostIsHeldUp(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.receiver.afterAttach = func() { time.Sleep(3 * timeout) }
		p.connect()
		advance(2 * timeout)
		if p.sender.link.Buffer() == nil {
			t.Errorf("the sender has given up on the connection: %s", p.dialer.Failure())
		}
	})
}

func TestDialerReportsARefusalAndTriesAgain(t *testing.T) {
	withPair(t, func(t *testing.T, p *pair) {
		p.receiver.refuses.Store(true)
		p.sender.send(jobs, 1, 1)
		p.connect()
		advance(timeout) // a connection lingers for a moment before it closes
		if got, want := p.dialer.Failure(), "b: the peer says: not today"; got != want {
			t.Errorf("the dialer reports %q, want %q", got, want)
		}
		p.receiver.refuses.Store(false)
		advance(2 * redial.MaxDelay)
		p.expectDelivered(t, 1)
	})
}
