// Package storagetest is the test suite that every storage.Store must pass, with a model
// to compare a store against. A backend that passes Run can stand in for any other.
package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/storage"
)

// Open opens a store. The first call finds it empty, and each later one follows a Close.
type Open func() storage.Store

// Scale returns quick, or thorough if the tests are built with the tag long.
func Scale(quick, thorough int) int {
	if long {
		return thorough
	}
	return quick
}

// Run tests a backend against the contract. Each call of create makes a place for a new store.
func Run(t *testing.T, create func(*testing.T) Open) {
	rules := map[string]func(*testing.T, Open){
		"keys sort by their fields":           keysSort,
		"changes apply in order":              changesApplyInOrder,
		"a read stops at its limit":           readStopsAtLimit,
		"deletions do not cut a read short":   deletionsDoNotCutReads,
		"values of any size and bytes fit":    valuesFit,
		"a batch has any number of changes":   manyChanges,
		"readers see whole batches":           readersSeeWholeBatches,
		"a failed commit ends all commits":    failureEndsCommits,
		"a closed store refuses all work":     closedStoreRefuses,
		"closing keeps every confirmed write": closeBesideCommits,
	}
	for seed := range uint64(Scale(1, 3)) {
		rules[fmt.Sprint("follows the model with seed ", seed)] = func(t *testing.T, open Open) { followsModel(t, open, seed) }
	}
	for name, rule := range rules {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := create(t)
			rule(t, func() storage.Store {
				store := open()
				t.Cleanup(func() { _ = store.Close() })
				return store
			})
		})
	}
}

func restart(t *testing.T, store storage.Store, open Open) storage.Store {
	t.Helper()
	if err := store.Close(); err != nil {
		t.Fatalf("Close: %v", err)
	}
	return open()
}

func seq(n int) storage.Key { return storage.Key{Space: 1, Seq: uint64(n)} }

func keysSort(t *testing.T, open Open) {
	store, model := open(), Model{}
	Expect(t, store, model)
	// The edges are where signed numbers, text and padding would sort otherwise.
	small, large := []uint8{0xff, 0x80, 'a', 'A', ' ', 1}, []uint64{math.MaxUint64, 1 << 63, 256, ' ', 0}
	model.Commit(t, store, func(b *storage.Batch) {
		for i := range len(small) * len(small) * len(large) * len(large) {
			key := storage.Key{Space: small[i%6], Lane: small[i/6%6], ID: large[i/36%5], Seq: large[i/180]}
			b.Insert(key, []byte(key.String()))
		}
	})
	Expect(t, store, model)
	first, last := storage.IDRange(0x80, 1<<63)
	expectRead(t, store, model, first, last, math.MaxInt)
	expectRead(t, store, model, last, first, math.MaxInt)
	expectRead(t, store, model, LastKey, LastKey, 1)
}

func changesApplyInOrder(t *testing.T, open Open) {
	store, model := open(), Model{}
	model.Commit(t, store, func(*storage.Batch) {})
	model.Commit(t, store, func(b *storage.Batch) {
		for n := range 3 {
			b.Insert(seq(n), []byte("old"))
		}
	})
	model.Commit(t, store, func(b *storage.Batch) {
		b.Delete(seq(0))
		b.Insert(seq(0), []byte("back"))
		b.Delete(seq(1))
		b.Insert(seq(1), []byte("brief"))
		b.Delete(seq(1))
		b.Put(seq(2), []byte("first"))
		b.Put(seq(2), []byte("sec"), []byte("ond"))
		b.Insert(seq(3), []byte("brief"))
		b.Delete(seq(3))
		b.Delete(seq(4))
	})
	want := Model{seq(0): []byte("back"), seq(2): []byte("second")}
	Expect(t, store, want)
	Expect(t, restart(t, store, open), want)
}

func readStopsAtLimit(t *testing.T, open Open) {
	store, model := open(), Model{}
	const size = storage.KeySize + 10
	count := Scale(300, 3000)
	model.Commit(t, store, func(b *storage.Batch) {
		for n := range count {
			b.Insert(seq(n), Noise(uint64(n), 10))
		}
	})
	for _, limit := range []int{-1, 0, 1, size - 1, size, size + 1, 64 * size, (count - 1) * size, (count-1)*size + 1, math.MaxInt} {
		expectRead(t, store, model, seq(0), seq(5000), limit)
	}
}

// deletionsDoNotCutReads matters because the core takes a short answer to mean that a queue holds nothing more.
func deletionsDoNotCutReads(t *testing.T, open Open) {
	count := Scale(1000, 6000)
	store, model := open(), Model{}
	model.Commit(t, store, func(b *storage.Batch) {
		for n := range count {
			b.Put(seq(n), []byte("value"))
		}
	})
	model.Commit(t, store, func(b *storage.Batch) {
		for n := 1; n < count-10; n++ {
			b.Delete(seq(n))
		}
	})
	expectRead(t, store, model, seq(0), seq(count), 1<<20)
	expectRead(t, store, model, seq(0), seq(count), 100)
	expectRead(t, store, model, seq(1), seq(count), 1)
}

func valuesFit(t *testing.T, open Open) {
	store, model := open(), Model{}
	model.Commit(t, store, func(b *storage.Batch) {
		b.Put(seq(0))
		b.Put(seq(1), []byte("'\"\\\x00\r\n\x1a?;$1 \xbf\x27"))
		b.Put(seq(2), Noise(2, storage.MaxValueSize))
		// SQL escaping doubles these, and at their full size they together exceed any one packet or journal file.
		for n, c := range []byte{0, '\'', '\\', 0} {
			b.Insert(seq(3+n), bytes.Repeat([]byte{c}, Scale(1<<10, storage.MaxValueSize)))
		}
	})
	model.Commit(t, store, func(b *storage.Batch) { b.Put(seq(9), []byte("after")) })
	expectRead(t, store, model, seq(0), seq(9), math.MaxInt)
	Expect(t, restart(t, store, open), model)
}

func manyChanges(t *testing.T, open Open) {
	store, model := open(), Model{}
	count := Scale(2000, 16_000) // The full count is more than one SQL statement or Badger transaction takes.
	model.Commit(t, store, func(b *storage.Batch) {
		for n := range count {
			b.Insert(seq(n), []byte{byte(n)})
		}
	})
	Expect(t, store, model)
	model.Commit(t, store, func(b *storage.Batch) {
		for n := range count - 1 {
			b.Delete(seq(n))
		}
	})
	Expect(t, restart(t, store, open), model)
}

// readersSeeWholeBatches reads beside batches that each move all records
// to the other end of a range, and stamp them with the number of the round.
func readersSeeWholeBatches(t *testing.T, open Open) {
	const count = 150
	store, model := open(), Model{}
	move := func(round int) {
		model.Commit(t, store, func(b *storage.Batch) {
			for n := range count {
				b.Delete(seq((round+1)%2*count + n))
				b.Insert(seq(round%2*count+n), []byte{byte(round)})
			}
		})
	}
	move(0)
	var done atomic.Bool
	var confirmed atomic.Int32
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				oldest := byte(confirmed.Load())
				records, err := store.Read(seq(0), seq(2*count), 1<<20)
				if err != nil || len(records) != count {
					t.Errorf("Read gave %d records and error %v, want %d records", len(records), err, count)
					return
				}
				a, z := records[0].Value[0], records[count-1].Value[0]
				if a != z || a < oldest {
					t.Errorf("Read saw rounds %d and %d after round %d was confirmed", a, z, oldest)
					return
				}
			}
		})
	}
	for round := 1; round <= Scale(10, 40); round++ {
		move(round)
		confirmed.Store(int32(round))
	}
}

func failureEndsCommits(t *testing.T, open Open) {
	store := open()
	var batch storage.Batch
	batch.Put(seq(1))
	batch.Put(storage.Key{ID: 1})
	if store.Commit(&batch) == nil {
		t.Fatal("a commit to space 0 succeeded")
	}
	batch.Reset()
	batch.Put(seq(2))
	if store.Commit(&batch) == nil {
		t.Fatal("a commit after a failed one succeeded")
	}
	Expect(t, restart(t, store, open), Model{})
}

func closedStoreRefuses(t *testing.T, open Open) {
	store := open()
	free := store.Free()
	if free <= 0 {
		t.Errorf("Free = %d", free)
	}
	if err := errors.Join(store.Close(), store.Close()); err != nil {
		t.Fatalf("Close: %v", err)
	}
	if err := store.Commit(new(storage.Batch)); !errors.Is(err, storage.ErrClosed) {
		t.Errorf("Commit = %v, want ErrClosed", err)
	}
	if _, err := store.Read(seq(0), seq(1), 1); !errors.Is(err, storage.ErrClosed) {
		t.Errorf("Read = %v, want ErrClosed", err)
	}
}

func closeBesideCommits(t *testing.T, open Open) {
	store, started, confirmed := open(), make(chan struct{}), 0
	var writer sync.WaitGroup
	writer.Go(func() {
		start := sync.OnceFunc(func() { close(started) })
		defer start()
		for ; ; confirmed++ {
			var batch storage.Batch
			batch.Insert(seq(confirmed))
			if store.Commit(&batch) != nil {
				return
			}
			if confirmed == 10 {
				start()
			}
		}
	})
	<-started
	err := store.Close()
	writer.Wait()
	if err != nil {
		t.Fatalf("Close: %v", err)
	}
	records, err := open().Read(seq(0), LastKey, math.MaxInt)
	extra := len(records) - confirmed
	if err != nil || confirmed < 10 || extra < 0 || extra > 1 {
		t.Fatalf("%d commits were confirmed, and %d are stored (error %v)", confirmed, len(records), err)
	}
}
