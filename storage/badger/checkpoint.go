package badger

import (
	"errors"
	"fmt"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage"
)

const (
	// A quiet segment is sealed at this age, so that its deletions reach Badger and free their space.
	segmentAge = 5 * time.Second
	// Badger maps sparse files, so a write to a full disk kills the process with SIGBUS.
	// It is given no work unless this much room is left beyond the work's own size.
	badgerHeadroom = 32 << 20
	// transactionSize bounds the values that a checkpoint holds in memory.
	transactionSize = 2 << 20
)

// checkpointLoop moves each sealed segment into Badger, and keeps the mark up to date.
func (s *Store) checkpointLoop() {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for s.err() == nil {
		var err error
		select {
		case <-s.closing:
			return
		case <-tick.C:
			s.sealIfOld()
			err = s.mark.write(s.lastCommit.Load())
		case <-s.wake:
		}
		if err == nil {
			err = s.checkpoint()
		}
		if err != nil && !errors.Is(err, storage.ErrClosed) {
			_ = s.failAloud(err)
		}
	}
	s.setStarved(false) // so that a waiting Commit sees the failure
}

func (s *Store) sealIfOld() {
	s.committing.Lock()
	defer s.committing.Unlock()
	if s.active.end > 0 && time.Since(s.active.started) >= segmentAge {
		s.rotate()
	}
}

// setStarved wakes a waiting Commit, and reports whether the state changed.
func (s *Store) setStarved(starved bool) bool {
	s.committing.Lock()
	defer s.committing.Unlock()
	changed := s.starved != starved
	s.starved = starved
	s.rotatable.Broadcast()
	return changed
}

func (s *Store) checkpoint() error {
	s.indexing.Lock()
	sealed := s.sealed
	s.indexing.Unlock()
	if sealed == nil {
		return nil
	}
	need := int64(badgerHeadroom)
	sealed.index.Scan(func(at location) bool { need += int64(at.size); return true })
	if free := s.Free(); free < need {
		if s.setStarved(true) {
			s.log.Warn().Str("dir", s.dir).Int64("free", free).Int64("needed", need).
				Msg("the disk is nearly full: changes stay in the journal until there is room")
		}
		return nil
	}
	if err := s.moveToBadger(sealed); err != nil {
		return err
	}

	s.recycling.Lock()
	s.indexing.Lock()
	err := sealed.reset()
	s.sealed, s.spare = nil, sealed
	s.indexing.Unlock()
	s.recycling.Unlock()
	s.setStarved(false)
	return err
}

// moveToBadger needs no atomicity: until the final write of the checkpoint's
// number, a restart replays the whole segment over whatever part got through.
func (s *Store) moveToBadger(seg *segment) (err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	w := writer{store: s, txn: s.db.NewTransaction(true)}
	defer func() { w.txn.Discard() }()
	seg.index.Scan(func(at location) bool {
		err = s.moveOne(&w, seg, at)
		return err == nil
	})
	if err == nil {
		err = w.flush()
	}
	if err == nil {
		// The checkpoint must not reach the disk before the name of a new value log.
		err = syncDir(s.badgerDir())
	}
	if err == nil {
		err = s.compactions.awaitCheck()
	}
	if err == nil {
		err = s.err() // Badger only logs a failed sync of its value log
	}
	if err != nil {
		return err
	}
	return s.writeMeta(meta{salt: s.salt, checkpoint: seg.last})
}

func (s *Store) moveOne(w *writer, seg *segment, at location) error {
	key := at.key.Append(nil)
	if !at.isNew {
		old, err := w.txn.Get(key)
		switch {
		case err == nil:
			s.garbage.Add(old.ValueSize() + 2*storage.KeySize)
		case !errors.Is(err, badgerdb.ErrKeyNotFound):
			return err
		case at.deleted():
			return nil
		}
	}
	if at.deleted() {
		return w.write(0, func(txn *badgerdb.Txn) error { return txn.Delete(key) })
	}
	sealed, err := seg.sealedValue(at)
	if err != nil {
		return err
	}
	if _, err := storage.Unseal(at.key, sealed); err != nil {
		return fmt.Errorf("%s: %w", seg.file.Name(), err)
	}
	return w.write(len(sealed), func(txn *badgerdb.Txn) error { return txn.Set(key, sealed) })
}

// A writer spreads changes over as many Badger transactions as they need.
type writer struct {
	store *Store
	txn   *badgerdb.Txn
	size  int
}

func (w *writer) write(size int, change func(*badgerdb.Txn) error) error {
	err := change(w.txn)
	if errors.Is(err, badgerdb.ErrTxnTooBig) {
		if err = w.flush(); err == nil {
			err = change(w.txn)
		}
	}
	if w.size += size; err == nil && w.size >= transactionSize {
		return w.flush()
	}
	return err
}

func (w *writer) flush() error {
	if err := w.store.compactions.awaitCheck(); err != nil {
		return err
	}
	err := w.txn.Commit()
	w.txn, w.size = w.store.db.NewTransaction(true), 0
	return err
}

func (s *Store) writeMeta(m meta) error {
	if err := s.db.Update(func(txn *badgerdb.Txn) error { return txn.Set(metaKey, m.encode()) }); err != nil {
		return err
	}
	s.compactions.follow(s.db)
	// Badger does not sync the names of its new log files.
	return errors.Join(syncDir(s.badgerDir()), s.compactions.awaitCheck())
}
