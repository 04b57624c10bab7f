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
	"github.com/trestle-mq/trestle/storage"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

// salvageWith restarts the rig on a salvage of its records, and of some that have come back from the dead.
func (r *rig) salvageWith(undead ...storage.Record) SalvageReport {
	old := r.kill()
	var batch storage.Batch
	for _, record := range undead {
		batch.Put(record.Key, record.Value)
	}
	must(r.t, old.Commit(&batch))
	return r.startOnSalvage(old)
}

func (r *rig) startOnSalvage(old *records) SalvageReport {
	saved := memstore.New()
	report, err := Salvage(func(visit func(storage.Record) error) ([]storage.Loss, error) {
		return nil, storage.Walk(old, storage.Key{Space: 1}, storage.Key{Space: 255}, visit)
	}, saved)
	must(r.t, err)
	r.start(saved, r.opts, r.disk.lag)
	return report
}

func TestASalvagedBodyLastsUntilItsLastQueueIsDone(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		const first, second = "/queue/Consumer.A.VirtualTopic.t", "/queue/Consumer.B.VirtualTopic.t"
		c := r.connect()
		a, b := subscribe(t, c, first, "", 2), subscribe(t, c, second, "", 2)
		topic := addressOf(t, c, "/topic/VirtualTopic.t")
		must(t, c.Publish(topic, persistent(noise[:2*sharingSaves])))
		must(t, c.Publish(topic, persistent(nil)))
		must(t, c.Sync())
		pass(time.Second)
		a.Ack(a.take()[0].tag, false)
		b.take()
		must(t, c.Sync())
		pass(time.Second)
		if report := r.salvageWith(); !report.Whole() || r.count(spaceBodyUsers) != 1 {
			t.Fatalf("the report is %+v, and %d bodies are shared", report, r.count(spaceBodyUsers))
		}

		c = r.connect()
		a = subscribe(t, c, first, "", 2)
		pass(time.Second)
		a.Ack(a.take()[0].tag, false)
		must(t, c.Sync())
		pass(time.Second)
		b = subscribe(t, c, second, "", 2)
		pass(time.Second)
		if got := b.take(); len(got) != 2 || len(got[0].Body) != 2*sharingSaves {
			t.Errorf("the second queue gave %d messages, want both, and whole", len(got))
		}
	})
}

func TestASalvageKeepsOneQueueOfAName(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		c := r.connect()
		send(t, c, "/queue/jobs", 1, persistent(nil))
		key := storage.Key{Space: spaceQueue, ID: r.queue("/queue/jobs").id}
		value, _, err := storage.Get(r.disk.records, key)
		must(t, err)
		_, err = r.DeleteQueue(name.Parse("/queue/jobs"))
		must(t, err)
		pass(time.Second)
		send(t, c, "/queue/jobs", 3, persistent(nil))

		r.salvageWith(storage.Record{Key: key, Value: value})
		if queues, depth := r.count(spaceQueue), r.destination("/queue/jobs").Depth; queues != 1 || depth != 3 {
			t.Errorf("there are %d queues, and jobs has %d messages; want 1 and 3", queues, depth)
		}
	})
}

func TestADamagedQueueDoesNotKeepOthersFromBeingCleared(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		c := r.connect()
		send(t, c, "/queue/damaged", 1, persistent(nil))
		var batch storage.Batch
		must(t, walkSpace(r.disk.records, spaceChunk, func(chunk storage.Record) error {
			batch.Put(chunk.Key, []byte{0xff})
			return nil
		}))
		must(t, r.disk.records.Commit(&batch))
		send(t, c, "/queue/whole", 1, persistent(nil))
		for _, queue := range []string{"/queue/damaged", "/queue/whole"} {
			_, err := r.DeleteQueue(name.Parse(queue))
			must(t, err)
		}
		pass(time.Second)
		if chunks, graves := r.count(spaceChunk), r.count(spaceGrave); chunks != 1 || graves != 1 {
			t.Errorf("%d chunks and %d graves are left, want only the damaged queue's", chunks, graves)
		}
	})
}

// spoilChunks restarts the broker with every chunk unreadable, and returns what would mend them.
func (r *rig) spoilChunks(opts Options) *storage.Batch {
	records := r.kill()
	var harm, mend storage.Batch
	must(r.t, walkSpace(records, spaceChunk, func(chunk storage.Record) error {
		harm.Put(chunk.Key, []byte{0xff})
		mend.Put(chunk.Key, chunk.Value)
		return nil
	}))
	must(r.t, records.Commit(&harm))
	r.start(records, opts, r.disk.lag)
	return &mend
}

func TestATraceSaysThatAQueueIsHeldUp(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		const group = "/queue/Consumer.A.VirtualTopic.Orders"
		send(t, r.connect(), group, 1, persistent(nil))
		r.spoilChunks(r.opts)
		subscribe(t, r.connect(), group, "", 1)
		pass(time.Second)
		for _, dest := range []string{group, "/topic/VirtualTopic.Orders"} {
			trace, err := r.Trace(&message.Message{Dest: name.Parse(dest), QoS: 1})
			if err != nil || len(trace.Stops) == 0 || trace.Stops[0].Detail != heldUp {
				t.Errorf("the trace of %s is %+v and %v, want it to say that the queue is held up", dest, trace.Stops, err)
			}
		}
	})
}

func TestOnlyAGatewayThatHoldsItsStoreLogsAFailedRead(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		send(t, r.connect(), "/queue/jobs", 1, persistent(nil))
		var deposed atomic.Bool
		var lines atomic.Int32
		opts := r.opts
		opts.Held = func() bool { return !deposed.Load() }
		opts.Log = zerolog.New(io.Discard).Level(zerolog.ErrorLevel).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { lines.Add(1) }))
		r.spoilChunks(opts)
		subscribe(t, r.connect(), "/queue/jobs", "", 1)
		pass(time.Second)
		before := lines.Load()
		deposed.Store(true)
		pass(3 * loadRetry)
		if after := lines.Load() - before; before != 1 || after != 0 {
			t.Errorf("it logged %d errors while it held the store and %d after, want 1 and 0", before, after)
		}
	})
}

func TestOperatorsAreToldOfAQueueThatCannotBeRead(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		send(t, r.connect(), "/queue/jobs", 1, persistent(nil))
		mend := r.spoilChunks(r.opts)

		jobs := Selection{Queue: name.Parse("/queue/jobs")}
		_, purgeErr := r.Purge(context.Background(), jobs)
		for _, err := range []error{purgeErr, r.Browse(context.Background(), jobs, func(*Held) error { return nil })} {
			if !errors.Is(err, storage.ErrDamaged) {
				t.Errorf("got %v, want ErrDamaged", err)
			}
		}
		pass(3 * troubleLife)
		if got, want := r.Troubles(), []Trouble{{Unreadable, "/queue/jobs", 1}}; !slices.Equal(got, want) {
			t.Errorf("the troubles are %v, want %v", got, want)
		}

		must(t, r.disk.records.Commit(mend))
		in := subscribe(t, r.connect(), "/queue/jobs", "", 1)
		pass(time.Second)
		if got := in.take(); len(got) != 1 || len(r.Troubles()) != 0 {
			t.Errorf("once it could be read, %d messages came, and the troubles are %v", len(got), r.Troubles())
		}
	})
}
