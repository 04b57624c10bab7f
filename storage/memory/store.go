// Package memory is a store for tests and simulations. It keeps its records in
// memory, costs next to nothing to open, and starts no goroutine.
//
// It is stricter than the stores that a gateway runs on: it fails a commit that
// inserts over a record or exceeds storage.MaxValueSize, so such a bug shows early.
package memory

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/storage"
)

// Store is a storage.Store in memory.
type Store struct {
	mu      sync.Mutex
	records *btree.BTreeG[storage.Record]
	failure error
	closed  bool
}

var _ storage.Store = (*Store)(nil)

// New returns an empty store.
func New() *Store {
	less := func(a, b storage.Record) bool { return a.Key.Compare(b.Key) < 0 }
	return &Store{records: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 8})}
}

// Reopen returns a new store with the same records, as a restart does. If s is still
// open it is closed, as by a crash. Reopening s again gives the same records again.
func (s *Store) Reopen() *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return &Store{records: s.records.Copy()}
}

// Commit implements storage.Store.
func (s *Store) Commit(batch *storage.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return storage.ErrClosed
	}
	if s.failure == nil {
		s.failure = s.apply(batch)
	}
	return s.failure
}

func (s *Store) apply(batch *storage.Batch) error {
	if err := batch.Check(storage.MaxValueSize); err != nil {
		return err
	}
	next := s.records.Copy()
	for change := range storage.Changes(batch.Bytes()) {
		record := storage.Record{Key: change.Key}
		if change.Op == storage.OpDelete {
			next.Delete(record)
			continue
		}
		record.Value = bytes.Clone(change.Sealed[:len(change.Sealed)-storage.SealSize])
		_, existed := next.Set(record)
		if existed && change.Op == storage.OpInsert {
			return fmt.Errorf("record %s cannot be inserted, because it already exists", change.Key)
		}
	}
	s.records = next
	return nil
}

// Read implements storage.Store.
func (s *Store) Read(first, last storage.Key, limit int) (records []storage.Record, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, storage.ErrClosed
	}
	s.records.Ascend(storage.Record{Key: first}, func(r storage.Record) bool {
		if r.Key.Compare(last) > 0 {
			return false
		}
		records = append(records, storage.Record{Key: r.Key, Value: bytes.Clone(r.Value)})
		limit -= r.Size()
		return limit > 0
	})
	return records, nil
}

// AwaitCatchUp implements storage.Store. No work of this store's holds up a commit.
func (*Store) AwaitCatchUp() {}

// Free implements storage.Store.
func (s *Store) Free() int64 { return storage.Unlimited }

// Close implements storage.Store. The records stay, for Reopen.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return nil
}
