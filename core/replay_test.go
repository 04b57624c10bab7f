package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// retainValues gives topics under /topic/state a value each, in the order of their names.
func retainValues(r *rig, count, size int) {
	c := r.connect()
	for i := range count {
		m := numberedMessage(i, size)
		m.Retain = true
		must(r.t, c.Publish(addressOf(r.t, c, fmt.Sprintf("/topic/state.%05d", i)), m))
	}
	must(r.t, c.Sync())
}

func TestAReplayThatWaitsForTheDiskHoldsNoProducerUp(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const count = 10
		retainValues(r, count, maxPageBytes/4)
		producer := r.connect()
		in, s := r.openSession("device", time.Hour, count)
		reading, mayRead := make(chan struct{}), make(chan struct{})
		r.disk.onRead(func(first storage.Key) {
			if first.Space == record.SpaceRetained {
				reading <- struct{}{}
				<-mayRead
			}
		})
		go func() {
			if err := s.Subscribe(atLeastOnce("/topic/state.>"), SendRetained); err != nil {
				r.t.Error(err)
			}
		}()
		for range count {
			<-reading
			producer.Barrier()
			producer.Reply([]byte{0})
			must(r.t, producer.Flush())
			before := replies(producer)
			pass(time.Second)
			if replies(producer) == before {
				r.t.Error("a commit waits for the read of a retained value")
			}
			mayRead <- struct{}{}
		}
		checkSerials(r.t, in.consume(r.t), count)
	})
}

func TestReplaysDoNotPileUpForAClientThatKeepsSubscribing(t *testing.T) {
	for kind, expiry := range map[string]time.Duration{"clean": 0, "persistent": time.Hour} {
		t.Run(kind, func(t *testing.T) {
			inBubble(t, spillingConfig(), func(r *rig) {
				const count, size = 50, 4 << 10
				retainValues(r, count, size)
				in, s := r.openSession("device", expiry, 1)
				for range 100 {
					must(r.t, s.Subscribe(atLeastOnce("/topic/state.>"), SendRetained))
					must(r.t, in.client.Sync())
					pass(10 * time.Millisecond)
				}
				if records := r.count(record.SpaceReplay); records > 1 {
					r.t.Errorf("one subscription has %d replays stored", records)
				}
				got := in.consume(r.t)
				if len(got) < count || len(got) > 3*count {
					r.t.Fatalf("%d values came for %d topics", len(got), count)
				}
				checkSerials(r.t, got[len(got)-count:], count)
			})
		})
	}
}

func TestAReplayStartsBehindABacklogThatIsSentAndUnacknowledged(t *testing.T) {
	inBubble(t, spillingConfig(), func(r *rig) {
		retainValues(r, 3, 10)
		in, s := r.openSession("device", 0, 10)
		must(r.t, s.Subscribe(atLeastOnce("/topic/t"), SendNoRetained))
		send(r.t, in.client, "/topic/t", 1, persistent(noise[:r.cfg.MaxSubscriberBytes]))
		large := in.take()[0]
		must(r.t, s.Subscribe(atLeastOnce("/topic/state.>"), SendRetained))
		in.Ack(large.tag, false)
		must(r.t, in.client.Sync())
		checkSerials(r.t, in.consume(r.t), 3)
	})
}

func TestASessionsReplayGoesOnAfterACrash(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const count, window = 40, 7
		retainValues(r, count, maxPageBytes/10)
		in, s := r.openSession("device", time.Hour, window)
		must(r.t, s.Subscribe(atLeastOnce("/topic/state.>"), SendRetained))
		var got []received
		for range count/window + 1 {
			must(r.t, in.client.Sync())
			pass(time.Second)
			for _, value := range in.take() {
				got = append(got, value)
				in.Ack(value.tag, false)
			}
			must(r.t, in.client.Sync())
			r.crash()
			in, _ = r.openSession("device", time.Hour, window)
		}
		checkSerials(r.t, got, count)
		if records := r.count(record.SpaceReplay); records > 0 {
			r.t.Errorf("the replay is over, and has %d records", records)
		}
	})
}
