package core

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// The bounded queues hold four messages of fillerSize, and not five.
const (
	boundedQueue = "/queue/bounded.q"
	fillerSize   = 1000
)

func boundedConfig() config {
	cfg := testConfig()
	cfg.FullQueueTimeout = time.Hour
	cfg.Policies = []policy.Policy{{Match: name.Parse("/queue/bounded.>"), MaxBytes: new(int64(4.5 * fillerSize))}}
	return cfg
}

// fillQueue returns a consumer that has all of a full queue's messages unacknowledged, with their tags.
func fillQueue(r *rig, queue string) (in *inbox, tags []uint64) {
	c := r.connect()
	in = subscribe(r.t, c, queue, "", 100)
	send(r.t, c, queue, 4, persistent(noise[:fillerSize]))
	pass(time.Second)
	for _, got := range in.take() {
		tags = append(tags, got.tag)
	}
	return in, tags
}

// A waitingPublisher tries again only when it has been woken, as an adapter does.
type waitingPublisher struct {
	*Client
	message *message.Message // nil once it is published
	tries   int
}

func startWaiting(r *rig, m *message.Message) *waitingPublisher {
	p := &waitingPublisher{Client: r.connect(), message: m}
	p.tryIfWoken(r.t)
	if p.message == nil {
		r.t.Fatalf("message %d did not wait", serialOf(m))
	}
	return p
}

func (p *waitingPublisher) tryIfWoken(t testing.TB) {
	if p.message == nil || wakes(p.Client) < p.tries {
		return
	}
	p.tries++
	if err := p.Publish(addressOf(t, p.Client, boundedQueue), p.message); !errors.Is(err, limit.ErrWait) {
		must(t, err)
		p.message = nil
	}
	must(t, p.Sync())
}

func TestPublishersAtAFullQueueGoInTurn(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		in, tags := fillQueue(r, boundedQueue)
		// The small ones would fit at once, and must not starve the large one.
		var publishers []*waitingPublisher
		for i, size := range []int{3 * fillerSize, 0, fillerSize, 0, 2 * fillerSize, 0} {
			publishers = append(publishers, startWaiting(r, numberedMessage(i, size)))
		}
		var got []received
		for ; len(tags) > 0; tags = tags[1:] {
			in.Ack(tags[0], false)
			must(r.t, in.client.Sync())
			for _, p := range slices.Backward(publishers) {
				p.tryIfWoken(r.t)
			}
			pass(time.Second)
			for _, next := range in.take() {
				got, tags = append(got, next), append(tags, next.tag)
			}
		}
		checkSerials(r.t, got, len(publishers))
		for i, p := range publishers {
			if p.tries != 2 {
				r.t.Errorf("publisher %d tried %d times, want once in vain and once more", i, p.tries)
			}
		}
	})
}

func TestAPublisherThatLeavesTheLineWakesTheNext(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		in, _ := fillQueue(r, boundedQueue)
		large, small := startWaiting(r, numberedMessage(1, fillerSize)), startWaiting(r, numberedMessage(0, 0))
		large.Close()
		small.tryIfWoken(r.t)
		checkSerials(r.t, in.consume(r.t), 1)
	})
}

func TestRoomThatAFailedTransactionGivesBackWakesTheLine(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		in, tags := fillQueue(r, boundedQueue)
		in.Ack(tags[0], false)
		must(r.t, in.client.Sync())
		var p *waitingPublisher
		c, refusal := r.connect(), errors.New("a later message is refused")
		err := c.atomically(func() error {
			must(r.t, c.stageAll(addressOf(r.t, c, boundedQueue), persistent(noise[:fillerSize])))
			p = startWaiting(r, numberedMessage(0, fillerSize))
			return refusal
		})
		if !errors.Is(err, refusal) {
			r.t.Fatal(err)
		}
		p.tryIfWoken(r.t)
		checkSerials(r.t, in.consume(r.t), 1)
	})
}

func TestATransactionIsWokenOnlyWhenAllOfItFits(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		in, tags := fillQueue(r, boundedQueue)
		c := r.connect()
		tx, err := c.Begin(0)
		must(r.t, err)
		for i := range 3 {
			must(r.t, tx.Publish(addressOf(r.t, c, boundedQueue), numberedMessage(i, fillerSize)))
		}
		for _, tag := range tags[:3] {
			err := tx.Commit()
			if !errors.Is(err, limit.ErrWait) || wakes(c) > 0 {
				r.t.Fatalf("the commit returned %v after %d wake-ups", err, wakes(c))
			}
			in.Ack(tag, false)
			must(r.t, in.client.Sync())
		}
		if wakes(c) != 1 {
			r.t.Errorf("there were %d wake-ups", wakes(c))
		}
		must(r.t, tx.Commit())
		must(r.t, c.Sync())
		checkSerials(r.t, in.consume(r.t), 3)
	})
}
