package retained_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/retained"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

type fixture struct {
	*testing.T
	store *memory.Store
	table *retained.Table
}

func newFixture(t *testing.T) *fixture {
	store := memory.New()
	return &fixture{t, store, retained.NewTable(store, new(record.IDs))}
}

func value(path, body string) *message.Message {
	return &message.Message{ID: message.ID{Origin: 1, Seq: 2}, Dest: name.OfTopic(path), Timestamp: 3, QoS: 1, Retain: true, Body: []byte(body)}
}

func (f *fixture) commit(change func(*retained.Commit)) {
	f.Helper()
	var batch storage.Batch
	c := f.table.NewCommit(&batch)
	change(c)
	if err := f.store.Commit(&batch); err != nil {
		f.Fatal(err)
	}
	c.Committed()
}

func (f *fixture) put(m *message.Message, isCopy bool) {
	f.Helper()
	f.commit(func(c *retained.Commit) {
		encoded := m.Append(nil)
		c.Put(m, encoded, isCopy)
		clear(encoded) // a publisher uses its buffer again
	})
}

func (f *fixture) get(path string) retained.Entry {
	f.Helper()
	e, ok := f.table.Get(path)
	if !ok {
		f.Fatalf("%s has no entry", path)
	}
	return e
}

func (f *fixture) read(path string) (m message.Message) {
	f.Helper()
	encoded, err := f.table.Read(new(f.get(path)))
	if err := errors.Join(err, retained.Decode(&m, encoded)); err != nil {
		f.Fatal(err)
	}
	return m
}

func (f *fixture) records() (count int) {
	_ = record.Walk(f.store, record.SpaceRetained, func(storage.Record) error {
		count++
		return nil
	})
	return count
}

func TestTopicHasOneRecordUntilItIsDeleted(t *testing.T) {
	f := newFixture(t)
	f.put(value("a", strings.Repeat("x", record.PieceSize)), true)
	first := f.get("a")
	f.put(value("a", "new"), false)
	if string(f.read("a").Body) != "new" || f.get("a").Version <= first.Version || f.records() != 1 {
		t.Errorf("the entry is %+v, and the store has %d records", f.get("a"), f.records())
	}
	if got := f.table.Usage(); got != (retained.Usage{Values: 1, IndexBytes: retained.IndexWeight("a")}) {
		t.Errorf("the usage is %+v", got)
	}
	f.commit(func(c *retained.Commit) { c.Delete("a") })
	if _, ok := f.table.Get("a"); ok || f.records() != 0 || f.table.Usage() != (retained.Usage{}) {
		t.Errorf("%d records and a usage of %+v are left", f.records(), f.table.Usage())
	}
}

func TestLargeValueIsInMemoryOnlyUntilItsCommit(t *testing.T) {
	f, large := newFixture(t), value("large", strings.Repeat("x", 2000))
	f.put(value("small", "x"), false)
	f.commit(func(c *retained.Commit) {
		c.Put(large, large.Append(nil), false)
		if len(f.read("large").Body) != 2000 {
			t.Error("the value cannot be read before its commit")
		}
	})
	if new(f.get("large")).InMemory() != nil || len(f.read("large").Body) != 2000 {
		t.Error("the large value is not only on disk")
	}
	if new(f.get("small")).InMemory() == nil {
		t.Error("the small value has left memory")
	}
}

func TestLoadGivesTheSameTable(t *testing.T) {
	f := newFixture(t)
	f.put(value("own", "x"), false)
	f.put(value("copy", "x"), true)
	f.put(value("long", strings.Repeat("x", record.PieceSize)), false)
	f.commit(func(c *retained.Commit) { c.PutClearing(value("cleared", ""), true) })
	loaded := retained.NewTable(f.store, new(record.IDs))
	if err := loaded.Load(); err != nil || loaded.Usage() != f.table.Usage() {
		t.Fatalf("loaded %+v, want %+v: %v", loaded.Usage(), f.table.Usage(), err)
	}
	for path, got := range loaded.From("") {
		if want := f.get(path); !reflect.DeepEqual(*got, want) {
			t.Errorf("loaded %+v, want %+v", *got, want)
		}
	}
}

func TestLoadRefusesADamagedValue(t *testing.T) {
	f := newFixture(t)
	var batch storage.Batch
	batch.Insert(record.Key(record.SpaceRetained, 1), []byte("no message"))
	if err := f.store.Commit(&batch); err != nil {
		t.Fatal(err)
	}
	if err := f.table.Load(); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestClearingKeepsTheStampOfItsValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.put(value("a", "x"), true)
		var old retained.Entry
		f.commit(func(c *retained.Commit) {
			old = c.MarkDue("a")
			c.Clear(&old)
		})
		e, forgetAt := f.get("a"), message.Now()+retained.ClearingLife.Milliseconds()
		if !e.Cleared || e.IsLive(0) || e.Stamp != old.Stamp || !e.IsCopy || e.Due != old.Due || e.Due <= old.Version {
			t.Errorf("%+v was cleared to %+v", old, e)
		}
		if m := f.read("a"); len(m.Body) > 0 || !m.Retain || m.Expires != 0 || retained.StampOf(&m) != old.Stamp {
			t.Errorf("the clearing is sent as %+v", m)
		}
		if got := f.table.Usage(); got.Values != 0 || got.Clearings != 1 {
			t.Errorf("the usage is %+v", got)
		}
		if len(f.table.ExpiredClearings(forgetAt-1, 9)) != 0 || len(f.table.ExpiredClearings(forgetAt, 9)) != 1 || len(f.table.ExpiredValues(forgetAt, 9)) != 0 {
			t.Error("the clearing does not expire, as a clearing, after ClearingLife")
		}
	})
}

func TestValuesExpireInTheOrderOfTheirTimes(t *testing.T) {
	f := newFixture(t)
	for path, expires := range map[string]int64{"a": 300, "b": 100, "c": 301, "never": 0, "replaced": 1} {
		m := value(path, "x")
		m.Expires = expires
		f.put(m, false)
	}
	f.put(value("replaced", "x"), false)
	if got := f.table.ExpiredValues(300, 9); !slices.Equal(got, []string{"b", "a"}) {
		t.Errorf("%q have expired", got)
	}
	if got := f.table.ExpiredValues(300, 1); !slices.Equal(got, []string{"b"}) {
		t.Errorf("the first to have expired is %q", got)
	}
	if a := f.get("a"); !a.IsLive(299) || a.IsLive(300) {
		t.Error("the value is not live until its expiry")
	}
}

func TestStampsRiseWhateverTheClocksSay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock stands still
		f := newFixture(t)
		publish := func(path string) retained.Stamp {
			m := value(path, "x")
			m.Headers = retained.AddBlankStamp(nil)
			f.commit(func(c *retained.Commit) {
				c.Stamp(m)
				c.Put(m, m.Append(nil), false)
			})
			if !retained.HasStamp(m) || len(m.Headers) != retained.StampSize {
				t.Errorf("the stamp is %x", m.Headers)
			}
			return f.get(path).Stamp
		}
		first, second := publish("a"), publish("b")
		if first.Time != time.Now().UnixMicro() || !first.Before(second) {
			t.Errorf("the stamps are %v and %v", first, second)
		}
		ahead := value("a", "from a gateway whose clock is ahead")
		ahead.Headers = ahead.Headers.AddRole(message.WriteTime, []byte{0, 0, 0, 0, 0, 0, 0, 1})
		f.put(ahead, true)
		if got := publish("a"); !retained.StampOf(ahead).Before(got) {
			t.Errorf("%v does not win over the value that it has replaced", got)
		}
	})
}

func TestStampsHaveOneOrder(t *testing.T) {
	rising := []retained.Stamp{
		{Time: 1, ID: message.ID{Origin: 9, Seq: 9}}, {Time: 2, ID: message.ID{Origin: 1, Seq: 9}},
		{Time: 2, ID: message.ID{Origin: 2, Seq: 1}}, {Time: 2, ID: message.ID{Origin: 2, Seq: 2}},
	}
	for i, a := range rising {
		for j, b := range rising {
			if a.Before(b) != (i < j) {
				t.Errorf("%v.Before(%v) is %t", a, b, a.Before(b))
			}
		}
	}
}

func TestMessageWithoutAStampCannotClaimTheFuture(t *testing.T) {
	m := value("a", "x")
	if retained.HasStamp(m) || retained.StampOf(m).Time != 3000 {
		t.Errorf("the stamp is %v, want the timestamp", retained.StampOf(m))
	}
	m.Timestamp = message.Now() + time.Hour.Milliseconds()
	if got := retained.StampOf(m); got.Time > time.Now().UnixMicro() {
		t.Errorf("the stamp %v is in the future", got)
	}
}

func TestQueriesPickEachEntryOnceAcrossPages(t *testing.T) {
	f := newFixture(t)
	for _, path := range []string{"$SYS/x", "a", "a/1", "a/1/x", "a/2", "a/3", "ab", "b"} {
		f.put(value(path, "x"), path == "a/2" || path == "b")
	}
	for _, tc := range []struct {
		filter, from, to string
		want             []string
	}{
		{"#", "", "", []string{"a", "a/1", "a/1/x", "a/3", "ab"}},
		{"a/#", "", "", []string{"a", "a/1", "a/1/x", "a/3"}},
		{"a/+", "", "", []string{"a/1", "a/3"}},
		{"a", "", "", []string{"a"}},
		{"#", "a/1/x", "a/3", []string{"a/1/x", "a/3"}},
		{"c/#", "", "", nil},
	} {
		filter := name.OfTopic(tc.filter)
		query := retained.Query{Filter: filter, From: tc.from, To: tc.to, Bytes: 1, Wanted: func(e *retained.Entry) bool { return !e.IsCopy }}
		var got []string
		for more := true; more; more = query.From != "" {
			page := f.table.Page(query)
			if len(page.Entries) > 1 {
				t.Errorf("a page of one byte has %d entries", len(page.Entries))
			}
			for _, e := range page.Entries {
				got = append(got, e.Path)
			}
			query.From = page.Next
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s from %q to %q picks %q, want %q", tc.filter, tc.from, tc.to, got, tc.want)
		}
		if may, upTo := f.table.MayMatch(filter); may != (tc.want != nil) || upTo < f.get("b").Version {
			t.Errorf("MayMatch(%s) is %t, up to version %d", tc.filter, may, upTo)
		}
	}
	for filter, want := range map[string][]string{"": {"a/2", "b"}, "a/#": {"a/2"}, "b": {"b"}, "a": nil} {
		if got, next := f.table.Copies(name.OfTopic(filter), ""); !slices.Equal(got, want) || next != "" {
			t.Errorf("the copies under %q are %q, want %q", filter, got, want)
		}
	}
}
