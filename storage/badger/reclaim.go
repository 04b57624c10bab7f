package badger

import (
	"errors"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage"
)

const (
	// Garbage is collected at busyGarbage under load, and at quietGarbage once it has stopped growing.
	busyGarbage  = 128 << 20
	quietGarbage = 4 << 20
	quietTime    = 2 * time.Second
)

var flushKey = storage.Key{ID: 2}.Append(nil)

// reclaimLoop gives the space of deleted records back, which Badger does not do unasked.
func (s *Store) reclaimLoop() {
	tick := time.NewTicker(quietTime)
	defer tick.Stop()
	// What an earlier run left uncollected is unknown, so the first quiet moment looks.
	s.garbage.Add(min(s.treeSize(), 1) * quietGarbage)
	for before := int64(0); ; {
		select {
		case <-s.closing:
			return
		case <-tick.C:
		}
		// Collecting may rewrite the whole tree, so a large tree waits for more garbage.
		garbage, tree := s.garbage.Load(), s.treeSize()
		due := garbage >= max(busyGarbage, tree/2) || garbage == before && garbage >= max(quietGarbage, tree/8)
		before = garbage
		if !due || s.err() != nil || s.Free() < badgerHeadroom+valueLogSize {
			continue
		}
		s.garbage.Add(-garbage)
		if err := s.reclaim(); err != nil && !errors.Is(err, storage.ErrClosed) {
			s.garbage.Add(garbage / 2) // so it is tried again, but not for ever
			s.log.Warn().Err(err).Str("dir", s.dir).Msg("could not give disk space back")
		}
	}
}

func (s *Store) treeSize() (size int64) {
	for _, level := range s.db.Levels() {
		size += level.Size
	}
	return size
}

func (s *Store) reclaim() error {
	err := s.compact()
	for more := true; more && err == nil && s.err() == nil; {
		more, err = s.collect()
	}
	return err
}

func (s *Store) awaitReaders() {
	s.recycling.Lock()
	defer s.recycling.Unlock()
}

// compact merges the whole tree. Badger learns that a value is dead only when a compaction
// meets its tombstone, and dropping a prefix is the one way to flush tombstones from memory.
func (s *Store) compact() error {
	err := s.exclusively(func() error {
		if err := s.db.Update(func(txn *badgerdb.Txn) error { return txn.Set(flushKey, nil) }); err != nil {
			return err
		}
		// An older reader would keep the versions that it can see.
		s.compactions.follow(s.db)
		s.awaitReaders()
		if err := s.compactions.share(true); err != nil {
			return err
		}
		if err := s.db.DropPrefix(flushKey); err != nil {
			return s.compactions.abandon(err)
		}
		return s.compactions.vouch()
	})
	if err != nil {
		return err
	}
	return errors.Join(s.db.Flatten(1), s.compactions.vouch())
}

func (s *Store) exclusively(work func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return work()
}
