package badger

import (
	"errors"
	"fmt"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/fsutil"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
)

const (
	// markInterval is how far the mark may lag behind the newest commit.
	markInterval = time.Second
	// segmentAge is the age at which a quiet segment is sealed, so that its deletions reach Badger and free their space.
	segmentAge = 5 * time.Second
	// A checkpoint begins once the next segment has used up one part in checkpointAtNth of its room, or at the next markInterval.
	checkpointAtNth = 3
	// badgerHeadroom is the disk space that must be left over after any work that Badger is given.
	// Badger maps sparse files, so a write to a full disk kills the process with SIGBUS.
	badgerHeadroom = 32 << 20
	// transactionSize bounds the values that one Badger transaction holds in memory.
	transactionSize = 2 << 20
)

// checkpointLoop moves each sealed segment into Badger, and keeps the mark up to date.
// Its timer runs only while the journal holds commits.
func (s *Store) checkpointLoop() {
	defer s.setDiskFull(false) // This wakes a waiting Commit, which then sees the failure.
	due := time.After(markInterval)
	var committed signal // It is nil while the timer runs, so that commits wake nobody.
	for s.err() == nil {
		var err error
		select {
		case <-s.closing:
			return
		case <-committed:
			committed = nil
			due = time.After(markInterval)
		case <-s.checkpointDue:
			err = s.checkpoint()
		case <-due:
			if s.journalEmpty() {
				committed = s.committed
			} else {
				due = time.After(markInterval)
			}
			err = s.maintainJournal()
		}
		if err != nil && !errors.Is(err, storage.ErrClosed) {
			s.failAndLog(err)
		}
	}
}

func (s *Store) journalEmpty() bool {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	return s.active.end == 0 && s.sealedSegment() == nil
}

func (s *Store) sealedSegment() *segment {
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	return s.sealed
}

// maintainJournal seals an old segment, updates the mark, and retries a checkpoint that had no room.
func (s *Store) maintainJournal() error {
	s.commitMu.Lock()
	if s.active.end > 0 && time.Since(s.active.started) >= segmentAge {
		s.rotate()
	}
	s.commitMu.Unlock()
	if err := s.mark.write(s.lastCommit.Load()); err != nil {
		return err
	}
	if err := s.checkpoint(); err != nil {
		return err
	}
	return s.shrinkIfEmpty()
}

// shrinkIfEmpty gives back the room that large messages have taken in a journal that is now empty.
func (s *Store) shrinkIfEmpty() error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.active.end > 0 || s.sealedSegment() != nil {
		return nil
	}
	return errors.Join(s.active.shrink(segmentSize), s.spare.shrink(segmentSize))
}

// setDiskFull wakes a waiting Commit, and reports whether the state changed.
func (s *Store) setDiskFull(full bool) (changed bool) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	changed = s.diskFull != full
	s.diskFull = full
	s.canRotate.Broadcast()
	return changed
}

// checkpoint moves the sealed segment, if there is one, into Badger, and makes it the spare.
func (s *Store) checkpoint() error {
	sealed := s.sealedSegment()
	if sealed == nil {
		return nil
	}
	needed, free := badgerHeadroom+sealed.liveBytes(), s.Free()
	if free < needed {
		changed := s.setDiskFull(true)
		if changed {
			s.log.Warn().Str("dir", s.dir).Int64("free", free).Int64("needed", needed).
				Msg("the disk is nearly full: changes stay in the journal until there is room")
		}
		return nil
	}
	if err := s.copyToBadger(sealed); err != nil {
		return err
	}

	s.readMu.Lock()
	s.indexMu.Lock()
	err := sealed.reset()
	s.sealed, s.spare = nil, sealed
	s.indexMu.Unlock()
	s.readMu.Unlock()
	s.setDiskFull(false)
	s.checkpointed.notify()
	return err
}

// copyToBadger applies a segment's changes to Badger. That need not be atomic: until the checkpoint's
// number is written at the end, a restart replays the whole segment over whatever part got through.
// It leaves out a record that the active segment has deleted since.
func (s *Store) copyToBadger(seg *segment) error {
	newer, err := s.markNewerChanges()
	if err != nil {
		return err
	}
	values, err := seg.values()
	if err != nil {
		return err
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	txn, err := s.db.NewTransaction()
	if err != nil {
		return err
	}
	w := writer{db: s.db, txn: txn}
	var hint btree.PathHint
	defer func() { w.txn.Discard() }()
	seg.index.Scan(func(at location) bool {
		next, hasChanged := newer.GetHint(at, &hint)
		if !hasChanged || !next.deleted() {
			err = s.copyChange(&w, values, at)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	if err := w.flush(); err != nil {
		return err
	}
	if err := s.makeDurable(); err != nil {
		return err
	}
	if err := s.err(); err != nil { // Badger may have failed in the background meanwhile.
		return err
	}
	return s.writeMeta(meta{salt: s.salt, checkpoint: seg.last})
}

// markNewerChanges returns a copy of the active segment's index. It first has the mark cover those
// changes, so that a start notices if the journal loses a deletion on which a checkpoint has relied.
func (s *Store) markNewerChanges() (*btree.BTreeG[location], error) {
	s.indexMu.Lock()
	index := s.active.index.Copy()
	last := s.lastCommit.Load()
	s.indexMu.Unlock()
	return index, s.mark.write(last)
}

func (s *Store) copyChange(w *writer, values segmentValues, at location) error {
	key := at.key.Append(nil)
	// What a small value replaces is not counted as garbage, because to look it up would cost as much as the write.
	// It is usually small too, and Badger's own compactions free those. Messages are deleted, never replaced.
	isSmallValue := !at.deleted() && at.size < valueThreshold
	if !at.isNew && !isSmallValue {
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
	sealed, err := values.sealed(at)
	if err != nil {
		return err
	}
	if _, err := storage.Unseal(at.key, sealed); err != nil {
		return fmt.Errorf("%s: %w", values.in.file.Name(), err)
	}
	return w.write(len(sealed), func(txn *badgerdb.Txn) error { return txn.Set(key, sealed) })
}

// A writer spreads changes over as many Badger transactions as they need.
type writer struct {
	db   *workaround.DB
	txn  *badgerdb.Txn
	size int
}

func (w *writer) write(size int, change func(*badgerdb.Txn) error) error {
	err := change(w.txn)
	if errors.Is(err, badgerdb.ErrTxnTooBig) {
		if err := w.flush(); err != nil {
			return err
		}
		err = change(w.txn)
	}
	if err != nil {
		return err
	}
	w.size += size
	if w.size >= transactionSize {
		return w.flush()
	}
	return nil
}

func (w *writer) flush() error {
	if err := w.db.Commit(w.txn); err != nil {
		return err
	}
	w.txn.Discard()
	next, err := w.db.NewTransaction()
	if err != nil {
		return err
	}
	w.txn = next
	w.size = 0
	return nil
}

func (s *Store) writeMeta(m meta) error {
	if err := s.setInBadger(metaKey, m.encode()); err != nil {
		return err
	}
	return s.makeDurable()
}

// setInBadger writes one key in a transaction of its own.
func (s *Store) setInBadger(key, value []byte) error {
	txn, err := s.db.NewTransaction()
	if err != nil {
		return err
	}
	defer txn.Discard()
	if err := txn.Set(key, value); err != nil {
		return err
	}
	return s.db.Commit(txn)
}

// makeDurable returns once nothing can undo the commits to Badger so far. Badger does not
// sync the names of its new log files, and a running compaction may yet be rolled back.
func (s *Store) makeDurable() error {
	return errors.Join(fsutil.SyncDir(s.badgerDir()), s.db.WaitForCompaction())
}
