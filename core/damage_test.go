package core

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/storage"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

// salvageWith restarts the rig on a salvage of its records, and of some that had been deleted.
func (r *rig) salvageWith(deleted ...storage.Record) salvage.Report {
	old := r.kill()
	var batch storage.Batch
	for _, record := range deleted {
		batch.Put(record.Key, record.Value)
	}
	must(r.t, old.Commit(&batch))
	return r.startOnSalvage(old)
}

func (r *rig) startOnSalvage(old *records) salvage.Report {
	saved := memstore.New()
	report, err := salvage.Salvage(func(visit func(storage.Record) error) ([]storage.Loss, error) {
		return nil, storage.Walk(old, storage.Key{Space: 1}, storage.Key{Space: 255}, visit)
	}, saved)
	must(r.t, err)
	r.start(saved, r.cfg, r.disk.lag)
	return report
}

func TestASalvagedBodyLastsUntilItsLastQueueIsDone(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const first, second = "/queue/Consumer.A.VirtualTopic.t", "/queue/Consumer.B.VirtualTopic.t"
		c := r.connect()
		a, b := subscribe(t, c, first, "", 2), subscribe(t, c, second, "", 2)
		topic := addressOf(t, c, "/topic/VirtualTopic.t")
		must(t, c.Publish(topic, persistent(noise[:2*externalSaving])))
		must(t, c.Publish(topic, persistent(nil)))
		must(t, c.Sync())
		pass(time.Second)
		a.Ack(a.take()[0].tag, false)
		b.take()
		must(t, c.Sync())
		pass(time.Second)
		report := r.salvageWith()
		if !report.Whole() || r.count(record.SpaceBodyUsers) != 1 {
			t.Fatalf("the report is %+v, and %d bodies are shared", report, r.count(record.SpaceBodyUsers))
		}

		c = r.connect()
		a = subscribe(t, c, first, "", 2)
		pass(time.Second)
		a.Ack(a.take()[0].tag, false)
		must(t, c.Sync())
		pass(time.Second)
		b = subscribe(t, c, second, "", 2)
		pass(time.Second)
		got := b.take()
		if len(got) != 2 || len(got[0].Body) != 2*externalSaving {
			t.Errorf("the second queue gave %d messages, want both, and whole", len(got))
		}
	})
}

func TestASalvageKeepsOneQueueOfAName(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		c := r.connect()
		send(t, c, "/queue/jobs", 1, persistent(nil))
		key := storage.Key{Space: record.SpaceQueue, ID: r.findQueue(name.Parse("/queue/jobs")).ID()}
		value, _, err := storage.Get(r.disk.records, key)
		must(t, err)
		_, err = r.Admin().DeleteQueue(name.Parse("/queue/jobs"), nil)
		must(t, err)
		pass(time.Second)
		send(t, c, "/queue/jobs", 3, persistent(nil))

		r.salvageWith(storage.Record{Key: key, Value: value})
		queues, depth := r.count(record.SpaceQueue), r.statusOf("/queue/jobs").Depth
		if queues != 1 || depth != 3 {
			t.Errorf("there are %d queues, and jobs has %d messages; want 1 and 3", queues, depth)
		}
	})
}

func TestADamagedQueueDoesNotKeepOthersFromBeingCleared(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		c := r.connect()
		send(t, c, "/queue/damaged", 1, persistent(nil))
		var batch storage.Batch
		must(t, record.Walk(r.disk.records, record.SpaceChunk, func(chunk storage.Record) error {
			batch.Put(chunk.Key, []byte{0xff})
			return nil
		}))
		must(t, r.disk.records.Commit(&batch))
		send(t, c, "/queue/whole", 1, persistent(nil))
		for _, text := range []string{"/queue/damaged", "/queue/whole"} {
			_, err := r.Admin().DeleteQueue(name.Parse(text), nil)
			must(t, err)
		}
		pass(time.Second)
		chunks, tombstones := r.count(record.SpaceChunk), r.count(record.SpaceTombstone)
		if chunks != 1 || tombstones != 1 {
			t.Errorf("%d chunks and %d tombstones are left, want only the damaged queue's", chunks, tombstones)
		}
	})
}

// damageChunks restarts the broker with every chunk unreadable, and returns what would repair them.
func (r *rig) damageChunks(cfg config) *storage.Batch {
	records := r.kill()
	var damage, repair storage.Batch
	must(r.t, record.Walk(records, record.SpaceChunk, func(chunk storage.Record) error {
		damage.Put(chunk.Key, []byte{0xff})
		repair.Put(chunk.Key, chunk.Value)
		return nil
	}))
	must(r.t, records.Commit(&damage))
	r.start(records, cfg, r.disk.lag)
	return &repair
}

func TestATraceSaysThatAQueueIsHeldUp(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const group = "/queue/Consumer.A.VirtualTopic.Orders"
		send(t, r.connect(), group, 1, persistent(nil))
		r.damageChunks(r.cfg)
		subscribe(t, r.connect(), group, "", 1)
		pass(time.Second)
		for _, dest := range []string{group, "/topic/VirtualTopic.Orders"} {
			trace, err := r.Admin().Trace(&message.Message{Dest: name.Parse(dest), QoS: 1}, nil)
			if err != nil || len(trace.Stops) == 0 || trace.Stops[0].Detail != verdictStops[queue.HeldUp].Detail {
				t.Errorf("the trace of %s is %+v and %v, want it to say that the queue is held up", dest, trace.Stops, err)
			}
		}
	})
}

func TestOnlyAGatewayThatHoldsItsStoreLogsAFailedRead(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		send(t, r.connect(), "/queue/jobs", 1, persistent(nil))
		var deposed atomic.Bool
		var lines atomic.Int32
		cfg := r.cfg
		cfg.HoldsLease = func() bool { return !deposed.Load() }
		cfg.Log = zerolog.New(io.Discard).Level(zerolog.ErrorLevel).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { lines.Add(1) }))
		r.damageChunks(cfg)
		subscribe(t, r.connect(), "/queue/jobs", "", 1)
		pass(time.Second)
		before := lines.Load()
		deposed.Store(true)
		pass(3 * loadRetry)
		after := lines.Load() - before
		if before != 1 || after != 0 {
			t.Errorf("it logged %d errors while it held the store and %d after, want 1 and 0", before, after)
		}
	})
}

func TestOperatorsAreToldOfAQueueThatCannotBeRead(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		send(t, r.connect(), "/queue/jobs", 1, persistent(nil))
		repair := r.damageChunks(r.cfg)

		jobs := Selection{Queue: name.Parse("/queue/jobs")}
		_, purgeErr := r.Admin().Purge(context.Background(), jobs)
		for _, err := range []error{purgeErr, r.Admin().Browse(context.Background(), jobs, func(*BrowsedMessage) error { return nil })} {
			if !errors.Is(err, storage.ErrDamaged) {
				t.Errorf("got %v, want ErrDamaged", err)
			}
		}
		pass(3 * alertLife)
		got, _ := r.Admin().Alerts()
		want := []Alert{{Unconsumed, "/queue/jobs", 1}, {Unreadable, "/queue/jobs", 1}}
		if !slices.Equal(got, want) {
			t.Errorf("the alerts are %v, want %v", got, want)
		}

		must(t, r.disk.records.Commit(repair))
		in := subscribe(t, r.connect(), "/queue/jobs", "", 1)
		pass(time.Second)
		delivered := in.take()
		left, _ := r.Admin().Alerts()
		if len(delivered) != 1 || len(left) != 0 {
			t.Errorf("once it could be read, %d messages came, and the alerts are %v", len(delivered), left)
		}
	})
}

func TestAQueueCanBeBrowsedAtTheFirstTryOnceItIsReadableAgain(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		send(t, r.connect(), "/queue/jobs", 1, persistent(nil))
		repair := r.damageChunks(r.cfg)
		browsed := 0
		browse := func() error {
			return r.Admin().Browse(r.t.Context(), Selection{Queue: name.Parse("/queue/jobs")}, func(*BrowsedMessage) error {
				browsed++
				return nil
			})
		}
		if err := browse(); !errors.Is(err, storage.ErrDamaged) {
			t.Fatalf("got %v, want ErrDamaged", err)
		}

		must(t, r.disk.records.Commit(repair))
		pass(2 * loadRetry)
		must(t, browse())
		if browsed != 1 {
			t.Errorf("%d messages were browsed, want 1", browsed)
		}
	})
}
