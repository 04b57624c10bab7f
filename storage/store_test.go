package storage_test

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/storage"
)

func TestNextCarries(t *testing.T) {
	t.Parallel()
	const top = math.MaxUint64
	for key, want := range map[storage.Key]storage.Key{
		{1, 2, 3, 4}:       {1, 2, 3, 5},
		{1, 2, 3, top}:     {1, 2, 4, 0},
		{1, 2, 255, top}:   {1, 3, 0, 0},
		{1, top, 255, top}: {2, 0, 0, 0},
	} {
		got := key.Next()
		if got != want {
			t.Errorf("%s is followed by %s, want %s", key, got, want)
		}
		if key.Compare(want) >= 0 || bytes.Compare(key.Append(nil), want.Append(nil)) >= 0 {
			t.Errorf("%s does not sort before %s", key, want)
		}
	}
}

func TestUnsealFindsDamage(t *testing.T) {
	t.Parallel()
	key := storage.Key{Space: 1, Seq: 7}
	var batch storage.Batch
	batch.Put(key, []byte("val"), []byte("ue"))
	sealed := slices.Collect(storage.Changes(batch.Bytes()))[0].Sealed
	if value, err := storage.Unseal(key, sealed); err != nil || string(value) != "value" {
		t.Fatalf("Unseal = %q, %v", value, err)
	}
	expectDamage := func(key storage.Key, sealed []byte) {
		if _, err := storage.Unseal(key, sealed); !errors.Is(err, storage.ErrDamaged) {
			t.Errorf("Unseal(%s, %q) = %v, want ErrDamaged", key, sealed, err)
		}
	}
	expectDamage(key.Next(), sealed)
	for i := range sealed {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		expectDamage(key, flipped)
		expectDamage(key, sealed[:i])
	}
}

func TestChangesEndAtACut(t *testing.T) {
	t.Parallel()
	var batch storage.Batch
	batch.Delete(storage.Key{Space: 1})
	first := batch.Size()
	batch.Insert(storage.Key{Space: 2}, []byte("value"))
	for cut := range batch.Size() {
		got, want := len(slices.Collect(storage.Changes(batch.Bytes()[:cut]))), min(cut/first, 1)
		if got != want {
			t.Errorf("%d bytes give %d changes, want %d", cut, got, want)
		}
	}
}
