//go:build !race

package core

import (
	"fmt"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

// burst is how many messages a hot path publishes in one go, as if they had come in one read.
const burst = 256

// A hotPath is a load on the core alone, with no socket or disk.
type hotPath struct {
	name        string
	filters     func(i int) string
	subscribers int
	addresses   func(i int) string
	topics      int
	qos         uint8
	allocations float64 // the maximum for one message
}

func always(text string) func(int) string { return func(int) string { return text } }

func numbered(format string) func(int) string {
	return func(i int) string { return fmt.Sprintf(format, i) }
}

var hotPaths = []hotPath{
	{"one subscriber", always("/topic/a.*"), 1, always("/topic/a.b"), 1, 0, 0},
	{"100 subscribers", always("/topic/a.*"), 100, always("/topic/a.b"), 1, 0, 0},
	{"uncached topics", numbered("/topic/site.%d.*"), 20_000, numbered("/topic/site.%d.temp"), 20_000, 0, 3.5},
	{"a queue", always("/queue/q"), 1, always("/queue/q"), 1, 1, 0.1},
	{"a virtual topic", numbered("/queue/Consumer.%d.VirtualTopic.t"), 3, always("/topic/VirtualTopic.t"), 1, 1, 0.2},
}

// start returns a function that publishes a burst, and the count of deliveries.
func (p hotPath) start(t testing.TB) (func(), *tally) {
	broker, err := testConfig().open(memstore.New())
	must(t, err)
	producer, consumer := broker.Connect(new(testConnection)), broker.Connect(new(testConnection))
	t.Cleanup(func() {
		producer.Close()
		consumer.Close()
		must(t, broker.Close())
	})
	got := new(tally)
	for i := range p.subscribers {
		must(t, consumer.NewChannel(got, queue.AckNone, 0).Subscribe(subscriptionTo(t, p.filters(i), "")))
	}
	must(t, consumer.Sync())
	texts := make([][]byte, p.topics)
	for i := range texts {
		texts[i] = []byte(p.addresses(i))
	}
	m, sent := &message.Message{QoS: p.qos, Priority: message.DefaultPriority, Body: noise[:128]}, 0
	return func() {
		for range burst {
			a, err := producer.Address(texts[sent%len(texts)])
			sent++
			if err == nil {
				err = producer.Publish(a, m)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		_ = producer.Flush() // only a failed commit fails it, and Close reports that
		if p.qos > 0 {
			must(t, producer.Sync())
		}
	}, got
}

// It counts the whole process, so it does not run in parallel. The race detector would empty the pools.
func TestHotPathsAllocateLittle(t *testing.T) {
	// A pool may make new scratch space at any time, for some 25 allocations. Those must not add up to one a burst.
	const bursts = 500
	for _, p := range hotPaths {
		t.Run(p.name, func(t *testing.T) {
			publish, got := p.start(t)
			for range p.topics/burst + 1 {
				publish()
			}
			if each := testing.AllocsPerRun(bursts, publish) / burst; each > p.allocations {
				t.Errorf("%.3f allocations for a message, want at most %v", each, p.allocations)
			}
			if got.Load() < bursts*burst {
				t.Errorf("only %d messages were delivered", got.Load())
			}
		})
	}
}

func BenchmarkHotPaths(b *testing.B) {
	for _, p := range hotPaths {
		b.Run(p.name, func(b *testing.B) {
			publish, _ := p.start(b)
			b.ReportAllocs()
			for b.Loop() {
				publish()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*burst), "ns/message")
		})
	}
}
