package core

import (
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/storage/badger"
)

// Each of these runs on Badger, and reports the largest live heap that it saw:
//
//	go test -run '^$' -bench . -benchtime 1x ./core

const million = 1_000_000

func atScale(b *testing.B, run func(*Broker, *Client)) {
	for b.Loop() {
		store, err := badger.Open(b.TempDir(), zerolog.Nop())
		must(b, err)
		broker, err := testConfig().open(store)
		must(b, err)
		stop := watchHeap()
		c := broker.Connect(new(testConnection))
		run(broker, c)
		b.ReportMetric(float64(stop())/(1<<20), "live-MiB")
		c.Close()
		must(b, broker.Close())
		must(b, store.Close())
	}
}

// watchHeap returns a function that ends the watch, and returns the largest heap that any collection left.
func watchHeap() (stop func() uint64) {
	runtime.GC()
	var largest uint64
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for tick := time.Tick(5 * time.Millisecond); ; {
			metrics.Read(sample)
			largest = max(largest, sample[0].Value.Uint64())
			select {
			case <-done:
				return
			case <-tick:
			}
		}
	})
	return func() uint64 {
		close(done)
		watching.Wait()
		return largest
	}
}

// await reports how long it took for a condition to hold.
func await(b *testing.B, unit string, since time.Time, holds func() bool) {
	for tick := time.Tick(5 * time.Millisecond); !holds(); <-tick {
		if time.Since(since) > 3*time.Minute {
			b.Fatalf("gave up waiting for %s", unit)
		}
	}
	b.ReportMetric(time.Since(since).Seconds(), unit)
}

// A tally is a Sink that only counts.
type tally struct{ atomic.Int64 }

func (t *tally) Offer(*queue.Delivery) queue.Outcome {
	t.Add(1)
	return queue.Accepted
}

func (*tally) Flush()   {}
func (*tally) Lagging() {}

func countDeliveries(b *testing.B, c *Client, filter string) *tally {
	t := new(tally)
	must(b, c.NewChannel(t, queue.AckNone, 0).Subscribe(subscriptionTo(b, "/queue/q", filter)))
	must(b, c.Sync())
	return t
}

func BenchmarkAMatchBehindAMillion(b *testing.B) {
	atScale(b, func(_ *Broker, c *Client) {
		send(b, c, "/queue/q", million, persistent(noise[:512], "colour", "blue"))
		send(b, c, "/queue/q", 1, persistent(nil, "colour", "red"))
		start, got := time.Now(), countDeliveries(b, c, "colour = 'red'")
		await(b, "s-to-find", start, func() bool { return got.Load() == 1 })
	})
}

func BenchmarkAMillionDelayed(b *testing.B) {
	atScale(b, func(_ *Broker, c *Client) {
		const ahead = 30 * time.Second
		start, got := time.Now(), countDeliveries(b, c, "")
		a, due := addressOf(b, c, "/queue/q"), start.Add(ahead)
		for range million {
			delay := strconv.FormatInt(max(1, due.UnixMilli()-c.Now()), 10)
			must(b, c.Publish(a, persistent(noise[:512], "AMQ_SCHEDULED_DELAY", delay)))
		}
		must(b, c.Sync())
		b.ReportMetric(time.Since(start).Seconds(), "s-to-store")
		if time.Now().After(due) {
			due = time.Now()
		}
		await(b, "s-to-deliver", due, func() bool { return got.Load() == million })
	})
}

func BenchmarkAMillionExpired(b *testing.B) {
	atScale(b, func(broker *Broker, c *Client) {
		m, due := persistent(noise[:512]), time.Now().Add(10*time.Second)
		m.Expires = due.UnixMilli()
		send(b, c, "/queue/q", million, m)
		await(b, "s-to-remove", due, func() bool { return broker.statusOf("/queue/q").Expired == million })
	})
}

func BenchmarkATransactionOf64MiB(b *testing.B) {
	atScale(b, func(broker *Broker, c *Client) {
		const count = 10_000
		t, err := c.Begin(0)
		must(b, err)
		for range count {
			must(b, t.Publish(addressOf(b, c, "/queue/q"), persistent(noise[:64<<20/count+1])))
		}
		start := time.Now()
		must(b, t.Commit())
		must(b, c.Sync())
		await(b, "s-to-commit", start, func() bool { return broker.statusOf("/queue/q").Depth == count })
	})
}
