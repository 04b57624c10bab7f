package storagetest

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/storage"
)

// LastKey is the highest key. The range from the zero key to LastKey is a whole store.
var LastKey = storage.Key{Space: math.MaxUint8, ID: math.MaxUint64, Lane: math.MaxUint8, Seq: math.MaxUint64}

// A Model is what a store should hold.
type Model map[storage.Key][]byte

// Commit commits the batch that fill makes, and applies it to the model.
func (m Model) Commit(t testing.TB, store storage.Store, fill func(*storage.Batch)) {
	t.Helper()
	var batch storage.Batch
	fill(&batch)
	if err := store.Commit(&batch); err != nil {
		t.Fatalf("Commit: %v", err)
	}
	for change := range storage.Changes(batch.Bytes()) {
		if change.Op == storage.OpDelete {
			delete(m, change.Key)
		} else {
			m[change.Key] = bytes.Clone(change.Sealed[:len(change.Sealed)-storage.SealSize])
		}
	}
	clear(batch.Bytes()) // A store that kept the batch now holds zeros.
}

func (m Model) read(first, last storage.Key, limit int) (records []storage.Record) {
	for _, key := range slices.SortedFunc(maps.Keys(m), storage.Key.Compare) {
		if key.Compare(first) >= 0 && key.Compare(last) <= 0 && (limit > 0 || len(records) == 0) {
			records = append(records, storage.Record{Key: key, Value: m[key]})
			limit -= storage.KeySize + len(m[key])
		}
	}
	return records
}

// Expect fails the test unless the store holds exactly what the model does.
func Expect(t testing.TB, store storage.Store, m Model) {
	t.Helper()
	var got []storage.Record
	err := storage.Walk(store, storage.Key{}, LastKey, func(r storage.Record) error {
		got = append(got, r)
		return nil
	})
	if err != nil {
		t.Fatalf("Walk: %v", err)
	}
	compare(t, got, m.read(storage.Key{}, LastKey, math.MaxInt))
}

func expectRead(t testing.TB, store storage.Store, m Model, first, last storage.Key, limit int) {
	t.Helper()
	got, err := store.Read(first, last, limit)
	if err != nil {
		t.Fatalf("Read(%s, %s, %d): %v", first, last, limit, err)
	}
	compare(t, got, m.read(first, last, limit))
	for _, r := range got {
		clear(r.Value) // The value belongs to the caller, so no later read may show this.
	}
}

func compare(t testing.TB, got, want []storage.Record) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		g, w := got[i], want[i]
		if g.Key != w.Key || !bytes.Equal(g.Value, w.Value) {
			t.Fatalf("record %d is %s with %d bytes %.16q, want %s with %d bytes %.16q",
				i, g.Key, len(g.Value), g.Value, w.Key, len(w.Value), w.Value)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
}

// Noise returns bytes that depend on seed alone and do not compress.
func Noise(seed uint64, size int) []byte {
	var key [32]byte
	copy(key[:], storage.Key{ID: seed}.Append(nil))
	value := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(value) // This read never fails.
	return value
}

// followsModel makes random commits, reads and restarts, on so few keys that they often meet.
func followsModel(t *testing.T, open Open, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	key := func() storage.Key {
		ids := []uint64{0, 1 << 63, math.MaxUint64}
		return storage.Key{Space: 1 + uint8(random.IntN(2)), ID: ids[random.IntN(3)], Lane: uint8(random.IntN(2)), Seq: random.Uint64N(8)}
	}
	sizes := []int{0, 1, 40, 40, 900, 1100, 20_000}
	store, model, held := open(), Model{}, map[storage.Key]bool{}
	fill := func(b *storage.Batch) {
		for range random.IntN(16) {
			k, value := key(), Noise(random.Uint64(), sizes[random.IntN(len(sizes))])
			choice := random.IntN(5)
			switch {
			case choice < 2:
				b.Delete(k)
			case choice < 4 && !held[k]:
				b.Insert(k, value)
			default:
				b.Put(k, value)
			}
			held[k] = choice >= 2
		}
	}
	steps := Scale(90, 240)
	for step := 1; step <= steps; step++ {
		model.Commit(t, store, fill)
		expectRead(t, store, model, key(), key(), random.IntN(1<<random.IntN(18)))
		one := key()
		expectRead(t, store, model, one, one, 1)
		if step%(steps/3) == 0 {
			store = restart(t, store, open)
			Expect(t, store, model)
		}
	}
}
