package badger

import (
	"errors"
	"fmt"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage"
)

var errNoRoomToMove = errors.New("the disk has no room for the values that are still alive; make room")

// A move writes keys again as they are, present or deleted, so that a compaction drops their older versions.
type move struct {
	store  *Store
	keys   []storage.Key // that are left
	damage error         // of the first value that had to stay where it is
}

// step writes one transaction. The caller holds Store.writing.
func (m *move) step() error {
	s := m.store
	if err := s.err(); err != nil {
		return err
	} else if s.Free() < badgerHeadroom+transactionSize {
		return errNoRoomToMove
	}
	txn := s.db.NewTransaction(true)
	defer txn.Discard()
	for size := 0; len(m.keys) > 0 && size < transactionSize; m.keys = m.keys[1:] {
		written, err := m.rewrite(txn, m.keys[0])
		if errors.Is(err, badgerdb.ErrTxnTooBig) {
			break
		} else if err != nil {
			return err
		}
		size += written
	}
	if err := s.compactions.awaitCheck(); err != nil {
		return err
	}
	if err := m.commit(txn); err != nil {
		return s.failAloud(err)
	}
	s.compactions.follow(s.db)
	return nil
}

// commit has no journal behind it, to mend a key that points at what never reached the disk.
func (m *move) commit(txn *badgerdb.Txn) error {
	s := m.store
	if err := syncDir(s.badgerDir()); err != nil { // for the name of a new value log
		return err
	}
	s.moving.Store(true)
	defer s.moving.Store(false)
	return txn.Commit()
}

func (m *move) rewrite(txn *badgerdb.Txn, key storage.Key) (size int, err error) {
	raw := key.Append(nil)
	item, err := txn.Get(raw)
	if errors.Is(err, badgerdb.ErrKeyNotFound) {
		return 0, txn.Delete(raw)
	} else if err != nil {
		return 0, err
	}
	sealed, err := item.ValueCopy(nil)
	if err != nil {
		return 0, err
	}
	if _, err = storage.Unseal(key, sealed); err == nil {
		return len(sealed), txn.Set(raw, sealed)
	}
	if m.damage == nil {
		m.damage = m.store.withWayOut(fmt.Errorf("%s: %w", m.store.locate(item), err))
	}
	return 0, nil
}
