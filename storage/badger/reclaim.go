package badger

import (
	"errors"
	"path/filepath"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/files"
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
		if err := s.reclaim(); err != nil {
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
	// Collecting copies a value forward even if a tombstone that no compaction has met hides it.
	// Should the tombstone be dropped before it meets the copy, the record would come back.
	// An open transaction keeps all newer tombstones, until the second compaction.
	s.writing.Lock()
	keep := s.db.NewTransaction(false)
	s.writing.Unlock()
	defer keep.Discard()
	s.awaitReaders() // an older reader would keep older tombstones from meeting their values

	if err := s.compact(); err != nil {
		return err
	}
	copied, err := s.collect()
	if copied {
		err = errors.Join(err, s.compact())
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

// recountGarbage comes before Badger opens. Its own counts miss what a crash cut off, and a power cut can undo them.
func (s *Store) recountGarbage(manifest files.Manifest) error {
	counts, err := files.CountGarbage(s.badgerDir(), manifest)
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(s.badgerDir(), files.GarbageFile), counts)
}

// collect replaces value logs for as long as that pays, and reports whether it touched any.
func (s *Store) collect() (copied bool, err error) {
	for ; s.err() == nil; copied = true {
		if err := s.exclusively(s.collectNext); errors.Is(err, badgerdb.ErrNoRewrite) {
			break
		} else if err != nil {
			return true, err
		}
	}
	return copied, nil
}

func (s *Store) collectNext() error {
	candidates, err := files.Candidates(s.badgerDir())
	if err != nil {
		return err
	}
	if !worthCollecting(candidates) {
		return badgerdb.ErrNoRewrite
	}
	next := candidates[0]
	// Badger would copy a log only as far as a bad entry, and then delete it.
	if err := files.VerifyValueLog(s.badgerDir(), next.Path); err != nil {
		return s.withWayOut(err)
	}
	return s.db.RunValueLogGC(min(float64(next.Dead)/float64(next.Size+1), 0.5))
}

// worthCollecting reports whether the first few logs together are at least half dead. Badger takes them only in
// this order, so a long log that is mostly alive must go too, if it stands before enough short ones that are dead.
func worthCollecting(candidates []files.Candidate) bool {
	var size, dead int64
	for _, c := range candidates {
		if size, dead = size+c.Size, dead+c.Dead; 2*dead >= size {
			return true
		}
	}
	return false
}

func (s *Store) exclusively(work func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return work()
}
