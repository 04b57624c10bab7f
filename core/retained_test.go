package core

import (
	"errors"
	"runtime"
	"strconv"
	"testing"
	"time"
)

func (r *rig) retainedBytesInMemory() (total int) {
	r.retained.mu.Lock()
	defer r.retained.mu.Unlock()
	for _, value := range r.retained.byPath.Values() {
		total += len(value.encoded)
	}
	return total
}

func TestRetainedValuesPastTheBudgetAreOnlyOnDisk(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		const count, room = 100, 10 << 10
		r.retained.mu.Lock()
		r.retained.valueBytes = valueBudget - room // as if other topics had the rest
		r.retained.mu.Unlock()
		retainValues(r, count, longestCachedValue/2)
		if held := r.retainedBytesInMemory(); held == 0 || held > room {
			r.t.Errorf("%d bytes of values are in memory, and there is room for %d", held, room)
		}
		in, s := r.openSession("device", 0, count)
		must(r.t, s.Subscribe(atLeastOnce("/topic/state.>"), ReplayAlways))
		checkSerials(r.t, in.consume(r.t), count)
	})
}

func TestLongRetainedValuesAreOnlyOnDisk(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		retainValues(r, 10, longestCachedValue)
		before := r.retainedBytesInMemory()
		r.crash()
		if after := r.retainedBytesInMemory(); before+after > 0 {
			r.t.Errorf("%d bytes are in memory before a start, and %d after it", before, after)
		}
	})
}

func TestTheRetainedIndexRefusesOnlyNewTopicsWhenItIsFull(t *testing.T) {
	const count = 10
	opts := testOptions()
	opts.MaxRetainedMemory = count * indexWeight("state/00000")
	inBubble(t, opts, func(r *rig) {
		retainValues(r, count, 10)
		retainValues(r, count, 20)
		c, value, clearing := r.connect(), persistent(noise[:10]), persistent(nil)
		value.Retain, clearing.Retain = true, true
		if err := c.Publish(addressOf(r.t, c, "/topic/state.other"), value); !errors.Is(err, ErrFull) {
			r.t.Errorf("one topic too many returned %v", err)
		}
		send(r.t, c, "/topic/state.00000", 1, clearing)
		send(r.t, c, "/topic/state.other", 1, value)
	})
}

func TestAClearingIsForgottenOnlyWhenItIsOldAndTheNetworkIsSettled(t *testing.T) {
	network, opts := newFakeNetwork(), testOptions()
	opts.Network = network
	inBubble(t, opts, func(r *rig) {
		retainValues(r, 1, 0)
		old := now() + clearingLife.Milliseconds()
		for _, step := range []struct {
			at      int64
			settled bool
			want    int
		}{{old - time.Minute.Milliseconds(), true, 1}, {old, false, 1}, {old, true, 0}} {
			r.crash()
			network.settled.Store(step.settled)
			r.sweepRetained(step.at)
			pass(time.Second)
			if got := r.count(spaceRetained); got != step.want {
				r.t.Errorf("%d clearings are stored after %+v", got, step)
			}
		}
	})
}

func TestASubscriptionThatBeginsWhileAValueIsBeingRetainedGetsItOnce(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		const topics, subscribers = 15, 20
		c, value := r.connect(), persistent(noise[:256<<10])
		value.Retain = true
		for i := range topics {
			topic := "/topic/" + strconv.Itoa(i)
			must(r.t, c.Publish(addressOf(r.t, c, topic), value))
			must(r.t, c.Flush())
			var inboxes []*inbox
			for range subscribers {
				in, source := newInbox(r.connect(), 2, 2), sourceOf(r.t, topic, "")
				source.Retained = true
				must(r.t, in.Subscribe(source))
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
