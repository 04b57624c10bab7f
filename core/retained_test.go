package core

import (
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/retained"
)

func (r *rig) retainedBytesInMemory() (total int) {
	for _, e := range r.retained.From("") {
		total += len(e.InMemory())
	}
	return total
}

func TestLongRetainedValuesAreOnlyOnDisk(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		retainValues(r, 10, maxCachedValue)
		before := r.retainedBytesInMemory()
		r.crash()
		after := r.retainedBytesInMemory()
		if before+after > 0 {
			r.t.Errorf("%d bytes are in memory before a start, and %d after it", before, after)
		}
	})
}

func TestTheRetainedIndexRefusesOnlyNewTopicsWhenItIsFull(t *testing.T) {
	const count = 10
	cfg := testConfig()
	cfg.MaxRetainedMemory = count * retained.IndexWeight("state/00000")
	inBubble(t, cfg, func(r *rig) {
		retainValues(r, count, 10)
		retainValues(r, count, 20)
		c, value, clearing := r.connect(), persistent(noise[:10]), persistent(nil)
		value.Retain, clearing.Retain = true, true
		if err := c.Publish(addressOf(r.t, c, "/topic/state.other"), value); !errors.Is(err, limit.ErrFull) {
			r.t.Errorf("one topic too many returned %v", err)
		}
		send(r.t, c, "/topic/state.00000", 1, clearing)
		send(r.t, c, "/topic/state.other", 1, value)
	})
}

func TestAClearingIsForgottenOnlyWhenItIsOldAndTheNetworkIsSettled(t *testing.T) {
	network, cfg := newFakeNetwork(), testConfig()
	cfg.Network = network
	inBubble(t, cfg, func(r *rig) {
		retainValues(r, 1, 0)
		old := message.Now() + retained.ClearingLife.Milliseconds()
		for _, step := range []struct {
			at      int64
			settled bool
			want    int
		}{{old - time.Minute.Milliseconds(), true, 1}, {old, false, 1}, {old, true, 0}} {
			r.crash()
			network.settled.Store(step.settled)
			r.sweepRetained(step.at)
			pass(time.Second)
			if got := r.count(record.SpaceRetained); got != step.want {
				r.t.Errorf("%d clearings are stored after %+v", got, step)
			}
		}
	})
}

func TestASubscriptionThatBeginsWhileAValueIsBeingRetainedGetsItOnce(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		topics, subscribers := sized(5, 15), 20
		c, value := r.connect(), persistent(noise[:256<<10])
		value.Retain = true
		for i := range topics {
			topic := "/topic/" + strconv.Itoa(i)
			must(r.t, c.Publish(addressOf(r.t, c, topic), value))
			must(r.t, c.Flush())
			var inboxes []*inbox
			for range subscribers {
				in, sub := newInbox(r.connect(), 2, 2), subscriptionTo(r.t, topic, "")
				sub.Retained = true
				must(r.t, in.Subscribe(sub))
				must(r.t, in.client.Flush())
				inboxes = append(inboxes, in)
				runtime.Gosched()
			}
			pass(time.Second)
			for _, in := range inboxes {
				if got := len(in.take()); got != 1 {
					r.t.Fatalf("a subscriber of %s got its value %d times", topic, got)
				}
				in.client.Close()
			}
		}
	})
}
