package record_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

// The hexadecimal texts in these tests are what released gateways have stored. None of them may ever change.
const (
	sampleHeadHex = "4101000000000000000200000000000000030000000000000000017400"
	sampleHex     = sampleHeadHex + "6869"
)

var sample = message.Message{
	ID: message.ID{Origin: 1, Seq: 2}, Dest: name.OfTopic("t"), Timestamp: 3, Priority: 4, QoS: 1, Headers: message.Headers{}, Body: []byte("hi"),
}

func unhex(text string) []byte {
	b, err := hex.DecodeString(text)
	if err != nil {
		panic(err)
	}
	return b
}

type codec interface {
	Append(field.Writer) field.Writer
	Decode([]byte) error
}

func emptyLike(c codec) codec { return reflect.New(reflect.TypeOf(c).Elem()).Interface().(codec) }

var layouts = []struct {
	name   string
	value  codec
	stored string
	// optional is the number of bytes at the end that a valid record may lack.
	optional int
}{
	{"meta", &record.Meta{Format: 1, Identity: 300, Runs: 7}, "01ac0207", 0},
	{"named queue", &record.QueueDef{Kind: record.KindNamed, Name: "a/b", Collects: true}, "0103612f6201", 0},
	{"queue of an ended group", &record.QueueDef{Kind: record.KindNamed, Name: "a/b", Ended: record.DeadLettersBacklog}, "0103612f620002", 1},
	{
		"session",
		&record.QueueDef{Kind: record.KindSession, Name: "c1", User: "ann", Session: record.SessionDef{Expiry: time.Minute, LeftAt: 5000}},
		"02026331e0d403882703616e6e", 0,
	},
	{
		"session after a crash",
		&record.QueueDef{Kind: record.KindSession, Name: "c1", User: "ann", Session: record.SessionDef{Expiry: time.Minute, LeftAt: 5000, DoubtedTo: 9}},
		"02026331e0d403882703616e6e09", 1,
	},
	{
		"durable subscription",
		&record.QueueDef{
			Kind: record.KindDurable, Name: "c1", User: "ann",
			Durable: record.DurableDef{Name: "sub", Selector: "x=1", NoLocal: true, Filters: []string{"a/#", "b"}},
		},
		"030263310373756203783d3101000203612f23016203616e6e", 0,
	},
	{
		"durable subscription with its protocol",
		&record.QueueDef{
			Kind: record.KindDurable, Name: "c1", User: "ann",
			Durable: record.DurableDef{Name: "sub", Selector: "x=1", NoLocal: true, Filters: []string{"a/#", "b"}, Protocol: "openwire"},
		},
		"030263310373756203783d3101000203612f23016203616e6e086f70656e77697265", 9,
	},
	{"audit", &record.Audit{After: 1, Last: 300, Time: 5000, Refused: []uint64{7}}, "01ac0288270107", 2},
	{
		"session with its user's details",
		&record.QueueDef{Kind: record.KindSession, Name: "c1", User: "ann", UserDetails: []byte{1, 0, 0}, Session: record.SessionDef{Expiry: time.Minute, LeftAt: 5000}},
		"02026331e0d403882703616e6e0003010000", 5,
	},
	{
		"durable subscription with its user's details",
		&record.QueueDef{
			Kind: record.KindDurable, Name: "c1", User: "ann", UserDetails: []byte{1, 0, 0},
			Durable: record.DurableDef{Name: "sub", Selector: "x=1", NoLocal: true, Filters: []string{"a/#", "b"}},
		},
		"030263310373756203783d3101000203612f23016203616e6e0003010000", 5,
	},
	{"outbox", &record.QueueDef{Kind: record.KindOutbox, Name: "to b"}, "0404746f2062", 0},
	{
		"head",
		&record.Head{Depth: 3, Size: 200, EarliestExpiry: 5000, Bands: []record.Band{{Priority: 9, Head: 1, Next: 2}, {Priority: 4, Head: 2, Next: 4}}},
		"03c801882702090102040204", 0,
	},
	{
		"subscription", &record.Subscription{Name: name.OfQueue("a/+"), MaxQoS: 2, NoLocal: true, ID: 300, Retained: true},
		"0103612f2b020100ac0201", 0,
	},
	{"handshake", &record.Handshake{Rank: 300}, "ac02", 0},
	{"body users", &record.BodyUsers{Users: 3, Size: 600}, "03d804", 0},
	{
		"will", &record.Will{ClientID: "c1", Delay: time.Second, Lifetime: time.Minute, Due: 5000, Message: unhex(sampleHex)},
		"026331e807e0d40388271f" + sampleHex, 0,
	},
	{"delayed", &record.Delayed{Period: 1000, Repeats: -1, Message: sample}, "e807ffffffffffffffffff01" + sampleHex, len(sample.Body)},
	{"replay", &record.Replay{Filter: "a/#", From: "a/1", To: "a/9", UpTo: 300}, "03612f2303612f3103612f39ac02", 0},
	{
		"replay with clearings", &record.Replay{Filter: "a/#", From: "a/1", To: "a/9", UpTo: 300, ClearingsFrom: "a/0", ClearingsTo: "a/5"},
		"03612f2303612f3103612f39ac0203612f3003612f35", 8,
	},
}

func TestReleasedLayoutsAreWrittenAndRead(t *testing.T) {
	for _, tc := range layouts {
		t.Run(tc.name, func(t *testing.T) {
			if got := hex.EncodeToString(tc.value.Append(nil)); got != tc.stored {
				t.Errorf("wrote %s, want %s", got, tc.stored)
			}
			got := emptyLike(tc.value)
			if err := got.Decode(unhex(tc.stored)); err != nil || !reflect.DeepEqual(got, tc.value) {
				t.Errorf("read %+v, %v; want %+v", got, err, tc.value)
			}
		})
	}
}

func TestRecordThatIsCutShortIsRefused(t *testing.T) {
	for _, tc := range layouts {
		stored := unhex(tc.stored)
		for length := range len(stored) - tc.optional {
			if emptyLike(tc.value).Decode(stored[:length]) == nil {
				t.Errorf("%s: the first %d of %d bytes were accepted", tc.name, length, len(stored))
			}
		}
	}
}

func TestFieldsOfALaterReleaseAreIgnored(t *testing.T) {
	endsEarly := []string{"named queue", "session", "session after a crash", "durable subscription", "durable subscription with its protocol", "replay", "delayed"}
	for _, tc := range layouts {
		if slices.Contains(endsEarly, tc.name) {
			continue // what follows these is an optional field of this release, or the body
		}
		got := emptyLike(tc.value)
		if err := got.Decode(unhex(tc.stored + "2a")); err != nil || !reflect.DeepEqual(got, tc.value) {
			t.Errorf("%s: read %+v, %v; want %+v", tc.name, got, err, tc.value)
		}
	}
}

func TestSpacesKeepTheirNumbers(t *testing.T) {
	for i, space := range []int{
		record.SpaceMeta, record.SpaceQueue, record.SpaceHead, record.SpaceSubscription, record.SpaceHandshake, record.SpaceChunk,
		record.SpaceBody, record.SpaceBodyUsers, record.SpaceRelease, record.SpaceTombstone, record.SpaceRetained, record.SpaceWill,
		record.SpaceDelayed, record.SpaceBridge, record.SpaceReplay, record.SpacePart, record.SpaceAudit,
	} {
		if space != i+1 {
			t.Errorf("space %d has become %d", i+1, space)
		}
	}
}

func TestImpossibleDefinitionsAreRefused(t *testing.T) {
	for _, def := range []record.QueueDef{{Kind: record.KindBuffer}, {Kind: 99}, {Kind: record.KindDurable, Name: "has no filter"}} {
		if new(record.QueueDef).Decode(def.Append(nil)) == nil {
			t.Errorf("%+v was accepted", def)
		}
	}
}

func TestHeadOfAnEmptyQueueHasNothingToRead(t *testing.T) {
	head := record.Head{Bands: []record.Band{{Priority: 4, Head: 2, Next: 50}}}
	if err := head.Decode(head.Append(nil)); err != nil || head.Bands[0].Head != 50 {
		t.Errorf("read %+v, %v; want the band to begin at 50", head, err)
	}
}

func TestMetaRefusesAStoreThatMustNotBeOpened(t *testing.T) {
	var meta record.Meta
	if err := meta.Decode(record.UnfinishedMeta); !errors.Is(err, record.ErrUnfinishedRestore) || !bytes.Equal(record.UnfinishedMeta, []byte{0}) {
		t.Errorf("the unfinished record %x gave %v", record.UnfinishedMeta, err)
	}
	if err := meta.Decode([]byte{record.Format + 1}); !errors.Is(err, record.NewerFormatError{Format: record.Format + 1}) {
		t.Errorf("a newer format gave %v", err)
	}
	if err := meta.Decode(nil); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("an empty record gave %v", err)
	}
}

func TestIDsRiseAcrossRuns(t *testing.T) {
	var ids record.IDs
	ids.BeginRun(1)
	first, second := ids.Next(), ids.Next()
	if first != 1<<40+1 || second != first+1 || ids.Last() != second {
		t.Errorf("run 1 gave %#x and %#x, and the last is %#x", first, second, ids.Last())
	}
	ids.BeginRun(2)
	later := ids.Next()
	if later <= second || record.RunOf(second) != 1 || record.RunOf(later) != 2 {
		t.Errorf("run 2 gave %#x after %#x", later, second)
	}
}

func commit(t *testing.T, store storage.Store, fill func(*storage.Batch)) {
	t.Helper()
	var batch storage.Batch
	fill(&batch)
	if err := store.Commit(&batch); err != nil {
		t.Fatal(err)
	}
}

func recordsIn(t *testing.T, store storage.Store, space uint8) (all []storage.Record) {
	t.Helper()
	err := record.Walk(store, space, func(r storage.Record) error {
		all = append(all, r)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestLongRecordComesBackWholeAndLeavesNothing(t *testing.T) {
	key := record.Key(record.SpaceWill, 1)
	for _, size := range []int{0, record.PieceSize - 1, record.PieceSize, record.PieceSize + 1} {
		store, value := memory.New(), bytes.Repeat([]byte("abc"), size/3+1)[:size]
		commit(t, store, func(b *storage.Batch) { record.InsertLong(b, key, value) })
		if got, err := record.ReadLong(store, key); err != nil || !bytes.Equal(got, value) {
			t.Errorf("read %d of %d bytes: %v", len(got), size, err)
		}
		visits := 0
		err := record.Walk(store, key.Space, record.JoinPieces(store, func(r storage.Record) error {
			visits++
			if !bytes.Equal(r.Value, value) {
				t.Errorf("a walk saw %d of %d bytes", len(r.Value), size)
			}
			return nil
		}))
		if err != nil || visits != 1 {
			t.Errorf("a walk saw a record of %d bytes %d times: %v", size, visits, err)
		}
		commit(t, store, func(b *storage.Batch) { record.DeleteLong(b, key, size) })
		if left := recordsIn(t, store, key.Space); len(left) > 0 {
			t.Errorf("a record of %d bytes left %v behind", size, left[0].Key)
		}
	}
}

func TestLongRecordThatLacksAPieceIsDamaged(t *testing.T) {
	store, key := memory.New(), record.Key(record.SpaceWill, 1)
	commit(t, store, func(b *storage.Batch) { b.Insert(key, make([]byte, record.PieceSize)) })
	if _, err := record.ReadLong(store, key); !errors.Is(err, storage.ErrDamaged) || !errors.Is(err, record.ErrMissing) {
		t.Errorf("got %v", err)
	}
}

func TestBodyIsStoredAndDeletedWithItsCount(t *testing.T) {
	store := memory.New()
	commit(t, store, func(b *storage.Batch) { record.InsertBody(b, 9, make([]byte, 600), 3) })
	counts := recordsIn(t, store, record.SpaceBodyUsers)
	if len(counts) != 1 || hex.EncodeToString(counts[0].Value) != "03d804" || len(recordsIn(t, store, record.SpaceBody)) != 1 {
		t.Fatalf("the counts are %v", counts)
	}
	commit(t, store, func(b *storage.Batch) { record.DeleteBody(b, record.BodyRef{ID: 9, Size: 600}) })
	if len(recordsIn(t, store, record.SpaceBodyUsers))+len(recordsIn(t, store, record.SpaceBody)) > 0 {
		t.Error("a record was left behind")
	}
}

func TestReleasesListEveryBodyAsOftenAsItWasGiven(t *testing.T) {
	var want, got []uint64
	for i := range uint64(5000) {
		want = append(want, 1+i%300)
	}
	store := memory.New()
	commit(t, store, func(b *storage.Batch) { record.InsertReleases(b, new(record.IDs), want) })
	for _, r := range recordsIn(t, store, record.SpaceRelease) {
		got = slices.AppendSeq(got, record.Released(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the records list %d bodies, which are not the %d that were given", len(got), len(want))
	}
}
