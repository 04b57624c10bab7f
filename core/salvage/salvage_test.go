package salvage_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
	"github.com/trestle-mq/trestle/storage/memory"
)

const (
	jobsID    = 1
	sessionID = 2
	outboxID  = 3
	bodyID    = 4
	// valueID is the highest id, and is from the store's third run.
	valueID = 3<<40 + 1

	priority = message.DefaultPriority
)

var (
	meta     = record.Meta{Format: record.Format, Identity: 77, Runs: 3}
	inline   = record.BodyRef{}
	external = record.BodyRef{ID: bodyID, Size: 4}
	sample   = message.Message{Dest: name.OfTopic("t"), QoS: 1, Body: []byte("body")}
)

// records are the contents of a store.
type records map[storage.Key][]byte

// addQueue adds a queue that has a chunk for each list of bodies.
func (r records) addQueue(id uint64, def record.QueueDef, chunks ...[]record.BodyRef) {
	count := 0
	for _, bodies := range chunks {
		var ch record.Chunk
		for _, body := range bodies {
			ch.BeginEntry(&record.Flags{QoS: 1}, body)
			ch.Data = sample.Append(ch.Data)
			ch.Data = ch.Data[:len(ch.Data)-body.Size]
			ch.EndEntry(sample.Size())
			count++
		}
		r[record.ChunkKey(id, priority, uint64(count))] = ch.Data
	}
	r[record.Key(record.SpaceQueue, id)] = def.Append(nil)
	r.setHead(id, count, count+1)
}

func (r records) setHead(id uint64, depth, next int) {
	head := record.Head{Depth: int64(depth), Size: int64(depth * sample.Size()), Bands: []record.Band{{Priority: priority, Head: 1, Next: uint64(next)}}}
	r[record.Key(record.SpaceHead, id)] = head.Append(nil)
}

func (r records) setUsers(users int64) {
	r[record.Key(record.SpaceBodyUsers, bodyID)] = (&record.BodyUsers{Users: users, Size: 4}).Append(nil)
}

// setSalvaged makes a queue the named queue that takes the messages of one which is gone.
func (r records) setSalvaged(id uint64, path string) {
	r[record.Key(record.SpaceQueue, id)] = (&record.QueueDef{Kind: record.KindNamed, Name: path}).Append(nil)
}

func (r records) remove(id uint64, spaces ...uint8) {
	maps.DeleteFunc(r, func(key storage.Key, _ []byte) bool { return key.ID == id && slices.Contains(spaces, key.Space) })
}

func healthy() records {
	r := records{
		record.MetaKey:                                  meta.Append(nil),
		record.Key(record.SpaceBody, bodyID):            sample.Body,
		record.Key(record.SpaceRetained, valueID):       sample.Append(nil),
		record.Key(record.SpaceSubscription, sessionID): (&record.Subscription{Name: sample.Dest}).Append(nil),
	}
	r.setUsers(2)
	r.addQueue(jobsID, record.QueueDef{Kind: record.KindNamed, Name: "jobs"}, []record.BodyRef{inline, external}, []record.BodyRef{inline})
	r.addQueue(sessionID, record.QueueDef{Kind: record.KindSession, Name: "c1"}, []record.BodyRef{external})
	r.addQueue(outboxID, record.QueueDef{Kind: record.KindOutbox, Name: "outbox"}, []record.BodyRef{inline}, []record.BodyRef{inline})
	return r
}

func (r records) sortedKeys() []storage.Key {
	return slices.SortedFunc(maps.Keys(r), storage.Key.Compare)
}

func (r records) salvage(into storage.Store, losses ...storage.Loss) (salvage.Report, error) {
	read := func(visit func(storage.Record) error) ([]storage.Loss, error) {
		for _, key := range r.sortedKeys() {
			if err := visit(storage.Record{Key: key, Value: r[key]}); err != nil {
				return nil, err
			}
		}
		return losses, nil
	}
	return salvage.Salvage(read, into)
}

// expectStore compares a store with some records, and returns its meta record, which it leaves out of that.
func expectStore(t *testing.T, store storage.Store, want records) (got record.Meta) {
	t.Helper()
	found := records{}
	for space := range uint8(record.LastSpace) {
		check(t, record.Walk(store, space+1, func(r storage.Record) error {
			found[r.Key] = r.Value
			return nil
		}))
	}
	for _, key := range slices.Concat(found.sortedKeys(), want.sortedKeys()) {
		if key != record.MetaKey && !bytes.Equal(found[key], want[key]) {
			t.Errorf("record %v is %.40x, want %.40x", key, found[key], want[key])
		}
	}
	check(t, got.Decode(found[record.MetaKey]))
	return got
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHealthyStoreIsCopiedAsItIs(t *testing.T) {
	into := memory.New()
	report, err := healthy().salvage(into)
	check(t, err)
	if !report.Whole() || report.Messages != 6 || report.Backlogs != 3 || report.Retained != 1 {
		t.Errorf("the report is %+v", report)
	}
	if got := expectStore(t, into, healthy()); got != meta {
		t.Errorf("the meta record is %+v, want %+v", got, meta)
	}
	if _, err := healthy().salvage(into); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a second salvage into the same store gave %v", err)
	}
}

func TestDamageIsRepairedAndReported(t *testing.T) {
	for _, tc := range []struct {
		name string
		// damage is done to a healthy store, and repair turns the result into what the salvage must give.
		damage, repair func(records)
		reported       []salvage.Queue
	}{
		{
			"a chunk is lost, and its progress is not",
			func(r records) {
				delete(r, record.ChunkKey(jobsID, priority, 2))
				r[record.ProgressKey(jobsID, priority, 2)] = []byte{1, 1}
			},
			func(r records) {
				delete(r, record.ProgressKey(jobsID, priority, 2))
				r.setHead(jobsID, 1, 4)
				r.setUsers(1)
			},
			[]salvage.Queue{{Name: "/queue/jobs", Held: 3, Saved: 1}},
		},
		{
			"a body is lost",
			func(r records) { r.remove(bodyID, record.SpaceBody) },
			func(r records) {
				r[record.ProgressKey(jobsID, priority, 2)] = []byte{1, 0}
				r.setHead(jobsID, 2, 4)
				r.remove(sessionID, record.SpaceChunk)
				r.setHead(sessionID, 0, 2)
				r.remove(bodyID, record.SpaceBodyUsers)
			},
			[]salvage.Queue{{Name: "/queue/jobs", Held: 3, Saved: 2}, {Name: `session "c1"`, Held: 1}},
		},
		{
			"a head is lost",
			func(r records) { r.remove(jobsID, record.SpaceHead) },
			func(r records) { r.setHead(jobsID, 3, 4) },
			[]salvage.Queue{{Name: "/queue/jobs", Held: -1, Saved: 3}},
		},
		{
			"a session's definition is lost",
			func(r records) { r.remove(sessionID, record.SpaceQueue) },
			func(r records) {
				r.setSalvaged(sessionID, "salvaged/2")
				r.remove(sessionID, record.SpaceSubscription)
			},
			[]salvage.Queue{{Held: 1, Saved: 1, MovedTo: "/queue/salvaged.2"}},
		},
		{
			"an outbox has a gap",
			func(r records) { delete(r, record.ChunkKey(outboxID, priority, 1)) },
			func(r records) {
				r.setSalvaged(outboxID, "salvaged/3")
				r.setHead(outboxID, 1, 3)
			},
			[]salvage.Queue{{Name: "outbox", Held: 2, Saved: 1, MovedTo: "/queue/salvaged.3"}},
		},
		{
			"a deleted queue comes back beside the later one of its name",
			func(r records) {
				r.addQueue(9, record.QueueDef{Kind: record.KindNamed, Name: "jobs"}, []record.BodyRef{inline})
			},
			func(r records) { r.setSalvaged(jobsID, "salvaged/1") },
			[]salvage.Queue{{Name: "/queue/jobs", Held: 3, Saved: 3, MovedTo: "/queue/salvaged.1"}},
		},
		{
			"a queue has a tombstone",
			func(r records) { r[record.Key(record.SpaceTombstone, sessionID)] = nil },
			func(r records) {
				r.remove(sessionID, record.SpaceQueue, record.SpaceHead, record.SpaceSubscription, record.SpaceChunk, record.SpaceTombstone)
				r.setUsers(1)
			},
			nil,
		},
		{
			"a replaced retained value comes back, and a will lacks a piece",
			func(r records) {
				r[record.Key(record.SpaceRetained, 8)] = sample.Append(nil)
				r[record.Key(record.SpaceWill, 8)] = make([]byte, record.PieceSize)
			},
			func(r records) { r.remove(8, record.SpaceRetained, record.SpaceWill) },
			nil,
		},
		{
			"one part of a split commit has its body, and another has not",
			func(r records) {
				for id, body := range map[uint64]record.BodyRef{8: external, 9: {ID: 99, Size: 4}} {
					var part record.Part
					part.Add(sample.AppendWithoutBody(nil), body, jobsID, new(record.Flags))
					part.EndMessage()
					r[record.Key(record.SpacePart, id)] = part.Data
				}
				r[record.PartsCompleteKey] = []byte{}
			},
			func(r records) {
				r.remove(9, record.SpacePart)
				r.setUsers(3)
			},
			nil,
		},
		{
			"no marker covers a part, whose body a queue uses",
			func(r records) {
				var part record.Part
				part.Add(sample.AppendWithoutBody(nil), external, jobsID, new(record.Flags))
				part.EndMessage()
				r[record.Key(record.SpacePart, 8)] = part.Data
			},
			func(r records) { r.remove(8, record.SpacePart) },
			nil,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r, into := healthy(), memory.New()
			tc.damage(r)
			report, err := r.salvage(into)
			check(t, err)
			if !slices.Equal(report.Queues, tc.reported) {
				t.Errorf("reported %+v, want %+v", report.Queues, tc.reported)
			}
			tc.repair(r)
			got := expectStore(t, into, r)
			if (got.Identity == meta.Identity) != report.Whole() {
				t.Errorf("the identity is %d, and the report is whole: %t", got.Identity, report.Whole())
			}
		})
	}
}

func TestLostMetaRecordIsReplacedByOneWhoseIDsAreNew(t *testing.T) {
	r, into := healthy(), memory.New()
	delete(r, record.MetaKey)
	_, err := r.salvage(into)
	check(t, err)
	if got := expectStore(t, into, r); got.Format != record.Format || got.Runs < record.RunOf(valueID) {
		t.Errorf("the meta record is %+v", got)
	}
}

func TestLossesAreNamedAndOutboxesWithoutTheirLinksAreMoved(t *testing.T) {
	lossOf := func(first, last uint8) storage.Loss {
		return storage.Loss{File: "1.sst", Fault: "bad checksum", First: record.Key(first, 0), Last: record.Key(last, 0)}
	}
	report, err := healthy().salvage(memory.New(), lossOf(record.SpaceChunk, record.SpaceBody), lossOf(record.SpaceBridge, 255))
	check(t, err)
	want := []salvage.Loss{{File: "1.sst", Fault: "bad checksum", Places: 2, Kinds: []string{"messages", "the state of bridges", "stored users"}}}
	if !reflect.DeepEqual(report.Losses, want) {
		t.Errorf("the losses are %+v, want %+v", report.Losses, want)
	}
	if !slices.Equal(report.Queues, []salvage.Queue{{Name: "outbox", Held: 2, Saved: 2, MovedTo: "/queue/salvaged.3"}}) {
		t.Errorf("the queues are %+v", report.Queues)
	}
}

func TestFailedSalvageLeavesAStoreThatNoGatewayOpens(t *testing.T) {
	r, into := healthy(), memory.New()
	r[record.ChunkKey(jobsID, priority, 2)] = []byte("no chunk")
	if _, err := r.salvage(into); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("the salvage gave %v", err)
	}
	value, _, err := storage.Get(into, record.MetaKey)
	check(t, err)
	if err := new(record.Meta).Decode(value); !errors.Is(err, record.ErrUnfinishedRestore) {
		t.Errorf("the meta record gave %v", err)
	}
}

// restore takes a backup of the records, and restores that.
func (r records) restore(t *testing.T, into storage.Store) error {
	t.Helper()
	var batch storage.Batch
	for key, value := range r {
		batch.Insert(key, value)
	}
	tap := backup.NewTap(memory.New())
	check(t, tap.Commit(&batch))
	var stream bytes.Buffer
	check(t, tap.Write(t.Context(), &stream))
	return salvage.Restore(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(stream.Bytes())), nil }, into, nil)
}

func TestRestoredStoreHasTheSameRecordsAndANewIdentity(t *testing.T) {
	into := memory.New()
	check(t, healthy().restore(t, into))
	if got := expectStore(t, into, healthy()); got.Identity == meta.Identity || got.Runs != meta.Runs+1 {
		t.Errorf("the meta record is %+v", got)
	}
}

func TestRestoreRefusesWhatThisReleaseCannotOpen(t *testing.T) {
	r := healthy()
	r[record.MetaKey] = (&record.Meta{Format: record.Format + 1}).Append(nil)
	if err := r.restore(t, memory.New()); !errors.Is(err, backup.ErrNewer) {
		t.Errorf("a newer store gave %v", err)
	}
	delete(r, record.MetaKey)
	if err := r.restore(t, memory.New()); err == nil || !strings.Contains(err.Error(), "no gateway's store") {
		t.Errorf("a store without a meta record gave %v", err)
	}
}
