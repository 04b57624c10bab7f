package core

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/record"
)

func TestLargeDeadLettersMoveAFewAtATime(t *testing.T) {
	cfg := testConfig()
	cfg.MaxRedeliveries = 0
	inBubble(t, cfg, func(r *rig) {
		const count, maxBytes = 12, maxCommitWeight + 2*maxBatchWeight
		c := r.connect()
		send(r.t, c, "/queue/q", count, persistent(noise[:1<<20]))
		in := subscribe(r.t, c, "/queue/q", "", count)
		pass(time.Second)
		in.Nack(in.take()[count-1].tag, true)
		must(r.t, c.Sync())
		depth := r.statusOf("/queue/DLQ.q").Depth
		_, largest := r.disk.committed()
		if depth != count || largest > maxBytes {
			r.t.Errorf("%d dead letters moved in commits of up to %d bytes, want %d in at most %d", depth, largest, count, maxBytes)
		}
	})
}

func TestRetainedValuesWaitForASubscriberThatDoesNotRead(t *testing.T) {
	cfg := testConfig()
	cfg.MaxSubscriberBytes = 256 << 10
	inBubble(t, cfg, func(r *rig) {
		const topics = 60
		c, value := r.connect(), persistent(noise[:16<<10])
		value.Retain = true
		for i := range topics {
			send(r.t, c, "/topic/"+strconv.Itoa(i), 1, value)
		}
		in := newInbox(c, 1, 1)
		s, _, err := c.OpenSession(in.Channel, SessionOptions{ID: "device"})
		must(r.t, err)
		for i := range topics {
			must(r.t, s.Subscribe(SessionFilter{Name: name.Parse("/topic/" + strconv.Itoa(i)), MaxQoS: 1}, SendRetained))
		}
		in.Resume()
		seen := map[name.Name]bool{}
		for range topics {
			pass(time.Second)
			if held := r.buffered(); held > r.cfg.MaxSubscriberBytes {
				r.t.Fatalf("the backlog has %d bytes, and its limit is %d", held, r.cfg.MaxSubscriberBytes)
			}
			for _, got := range in.take() {
				seen[got.Dest] = true
				in.Ack(got.tag, false)
			}
			must(r.t, c.Flush())
		}
		if len(seen) != topics {
			r.t.Errorf("got the values of %d topics, want %d", len(seen), topics)
		}
	})
}

func TestRedeliveryDoesNotSendASelectorThroughTheBacklogAgain(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		c := r.connect()
		send(r.t, c, "/queue/q", 1, persistent(nil, "colour", "red", "serial", "1"))
		send(r.t, c, "/queue/q", 700, persistent(noise[:8<<10]))
		plain := subscribe(r.t, c, "/queue/q", "", 1)
		pass(time.Second)
		picky := subscribe(r.t, c, "/queue/q", "colour = 'red'", 10)
		pass(time.Second)

		before := r.disk.read()
		plain.Close()
		send(r.t, c, "/queue/q", 1, persistent(nil, "colour", "red", "serial", "2"))
		pass(time.Second)
		got := picky.take()
		if len(got) != 2 || serialOf(&got[0].Message) != 1 || serialOf(&got[1].Message) != 2 {
			r.t.Errorf("got %d messages, want the requeued one and then the new one", len(got))
		}
		if read := r.disk.read() - before; read > 4*loadSize {
			r.t.Errorf("one redelivery read %d bytes", read)
		}
	})
}

func TestMixedPrioritiesShareChunks(t *testing.T) {
	cfg := testConfig()
	cfg.Policies = []policy.Policy{{Match: name.Parse("/queue/q"), Prioritized: new(true)}}
	inBubble(t, cfg, func(r *rig) {
		c := r.connect()
		for i := range 300 {
			m := persistent(nil)
			m.Priority = uint8(i % 3)
			must(r.t, c.Publish(addressOf(r.t, c, "/queue/q"), m))
		}
		must(r.t, c.Sync())
		if r.count(record.SpaceChunk) != 3 {
			r.t.Errorf("one commit of three priorities wrote %d chunks", r.count(record.SpaceChunk))
		}
	})
}

func TestWhatAConsumerLeavesTakesNoMemory(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const count = 10 * chunkMessages
		c := r.connect()
		send(r.t, c, "/queue/q", count, persistent(nil))
		in := subscribe(r.t, c, "/queue/q", "", count)
		pass(time.Second)
		in.Close()
		if chunks := r.findQueue(name.Parse("/queue/q")).Memory().Chunks; chunks > 0 {
			r.t.Errorf("%d chunks are still in memory", chunks)
		}
	})
}

func TestEndedSubscriptionsLeaveAFullWindow(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		c := r.connect()
		send(r.t, c, "/queue/q", 2, persistent(nil))
		in := subscribe(r.t, c, "/queue/q", "", 1)
		var ended []weak.Pointer[Subscription]
		for range 20 {
			sub := subscriptionTo(r.t, "/queue/q", "")
			must(r.t, in.Subscribe(sub))
			must(r.t, c.Flush())
			pass(10 * time.Millisecond)
			in.Unsubscribe(sub)
			ended = append(ended, weak.Make(sub))
		}
		pass(time.Second)
		runtime.GC()
		for i, sub := range ended {
			if sub.Value() != nil {
				r.t.Errorf("subscription %d has ended, and is still in memory", i)
			}
		}
		if _, full := in.Load(); !full {
			r.t.Error("the consumer that is left does not wait for credit")
		}
	})
}

func TestATransactionThatWaitsIsCountedOnce(t *testing.T) {
	cfg := testConfig()
	cfg.Policies = []policy.Policy{{Match: name.Parse("/queue/full"), MaxBytes: new(int64(1500))}}
	inBubble(t, cfg, func(r *rig) {
		c, m := r.connect(), persistent(noise[:1000])
		send(r.t, c, "/queue/full", 1, m)
		must(r.t, c.Publish(addressOf(r.t, c, "/topic/t"), m))
		tx, err := c.Begin(0)
		must(r.t, err)
		must(r.t, tx.Publish(addressOf(r.t, c, "/topic/t"), m))
		must(r.t, tx.Publish(addressOf(r.t, c, "/queue/full"), m))
		for range 3 {
			if err := tx.Commit(); !errors.Is(err, limit.ErrWait) {
				r.t.Fatalf("got %v, want limit.ErrWait", err)
			}
			must(r.t, c.Flush())
		}
		topic := r.Admin().Destinations(name.Parse("/topic/t"), 1, nil)[0]
		if got := topic.Enqueued; got != 1 {
			r.t.Errorf("the topic counts %d messages, want the one outside the transaction", got)
		}
	})
}

func TestATransactionsFanOutIsBounded(t *testing.T) {
	cfg := testConfig()
	cfg.MaxTransactionBytes = 1 << 20
	inBubble(t, cfg, func(r *rig) {
		const subscribers, topics = 100, 1000
		c := r.connect()
		commitToEachTopic := func() error {
			tx, err := c.Begin(0)
			must(t, err)
			for i := range topics {
				must(t, tx.Publish(addressOf(t, c, "/topic/VirtualTopic."+strconv.Itoa(i)), persistent(nil)))
			}
			return errors.Join(tx.Commit(), c.Sync())
		}
		for range subscribers {
			subscribe(t, r.connect(), "/topic/>", "", 1)
		}
		must(t, commitToEachTopic()) // they share one list of targets

		for i := range subscribers {
			subscribe(t, r.connect(), "/queue/Consumer."+strconv.Itoa(i)+".VirtualTopic.>", "", 1)
		}
		err := commitToEachTopic()
		if err == nil || !strings.Contains(err.Error(), "max_transaction_bytes") {
			t.Errorf("a commit of %d stored copies returned %v", subscribers*topics, err)
		}
		if published := r.Admin().Stats().Published; published != topics {
			t.Errorf("%d messages count as published, want the first transaction's %d", published, topics)
		}
	})
}
