package backup

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

var (
	metaKey    = storage.Key{Space: 1}
	errOutside = errors.New("a fault outside the package")

	// keepMeta makes a restored store the same as its original.
	keepMeta = Hooks{Key: metaKey, Unfinished: []byte("unfinished"), Renew: func(value []byte) ([]byte, error) { return value, nil }}
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func numbered(i int) storage.Key { return storage.Key{Space: 2, Seq: uint64(i)} }

// fill commits a meta record and count others.
func fill(t testing.TB, store storage.Store, count, size int) storagetest.Model {
	t.Helper()
	model := storagetest.Model{}
	model.Commit(t, store, func(b *storage.Batch) {
		b.Put(metaKey, []byte("meta"))
		for i := range count {
			b.Insert(numbered(i), storagetest.Noise(uint64(i), size))
		}
	})
	return model
}

// smallPages returns a tap that reads a few short records at a time.
func smallPages(store storage.Store) *Tap {
	tap := NewTap(store)
	tap.pageSize = 64
	return tap
}

func take(t testing.TB, tap *Tap) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, tap.Write(t.Context(), &file))
	return file.Bytes()
}

// opener gives each file in turn, and then the last again.
func opener(files ...[]byte) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		file := files[0]
		if len(files) > 1 {
			files = files[1:]
		}
		return io.NopCloser(bytes.NewReader(file)), nil
	}
}

func restored(t *testing.T, file []byte) storage.Store {
	t.Helper()
	store := memory.New()
	must(t, Restore(opener(file), store, nil, keepMeta))
	return store
}

// A hookedStore lets a test act around its calls.
type hookedStore struct {
	storage.Store
	aroundRead func()       // aroundRead runs before and after each read.
	committed  func() error // committed runs when a commit is visible, and gives its result.
}

func (s hookedStore) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	if s.aroundRead != nil {
		s.aroundRead()
		defer s.aroundRead()
	}
	return s.Store.Read(first, last, limit)
}

func (s hookedStore) Commit(batch *storage.Batch) error {
	if err := s.Store.Commit(batch); err != nil || s.committed == nil {
		return err
	}
	return s.committed()
}

// A hookedFile calls before ahead of each write.
type hookedFile struct {
	bytes.Buffer
	before func() error
}

func (f *hookedFile) Write(b []byte) (int, error) {
	if err := f.before(); err != nil {
		return 0, err
	}
	return f.Buffer.Write(b)
}
