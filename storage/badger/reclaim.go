package badger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/fsutil"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
)

// Badger does not free the space of deleted records by itself. A reclaim compacts the LSM tree, which
// shows which values are dead. It then moves the live values out of half-dead value logs, and deletes those logs.

const (
	// A reclaim is due at busyGarbage bytes under load, and at quietGarbage once none has been added for quietTime.
	busyGarbage  = 128 << 20
	quietGarbage = 4 << 20
	quietTime    = 2 * time.Second
	// maxMovedPerRound bounds the extra disk space and memory that a reclaim takes.
	maxMovedPerRound = 128 << 20
)

// flushKey is written only so that dropping it makes Badger flush its memtable.
var flushKey = storage.Key{ID: 2}.Append(nil)

var errNoRoomToMove = errors.New("the disk has no room to copy the values that are still in use; make room")

// reclaimLoop runs a reclaim whenever one is due. It sleeps while the amount of garbage is small and steady.
func (s *Store) reclaimLoop() {
	var previous int64
	for {
		select {
		case <-s.closing:
			return
		case <-time.After(quietTime):
		}
		garbage := s.garbage.Load()
		quiet := garbage == previous
		previous = garbage
		switch {
		case s.reclaimDue(garbage, quiet):
			s.tryReclaim(garbage)
		case quiet:
			select {
			case <-s.closing:
				return
			case <-s.checkpointed:
			}
		}
	}
}

// reclaimDue makes a large tree wait for more garbage, because a reclaim may rewrite the whole tree.
func (s *Store) reclaimDue(garbage int64, quiet bool) bool {
	if quiet {
		return garbage >= max(quietGarbage, s.treeSize()/8)
	}
	return garbage >= max(busyGarbage, s.treeSize()/2)
}

func (s *Store) tryReclaim(garbage int64) {
	if s.err() != nil || s.Free() < badgerHeadroom+valueLogSize {
		return
	}
	s.garbage.Add(-garbage)
	err := s.reclaim()
	if err != nil && !errors.Is(err, storage.ErrClosed) {
		s.garbage.Add(garbage / 2) // The reclaim is tried again, but not for ever.
		s.log.Warn().Err(err).Str("dir", s.dir).Msg("could not free the disk space of deleted records")
	}
}

func (s *Store) treeSize() (size int64) {
	for _, level := range s.db.Levels() {
		size += level.Size
	}
	return size
}

func (s *Store) reclaim() error {
	if err := s.compact(); err != nil {
		return err
	}
	for s.err() == nil {
		more, err := s.collectValueLogs()
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// compact merges the whole tree. Badger learns that a value is dead only when a compaction meets its tombstone.
func (s *Store) compact() error {
	if err := s.flushMemtable(); err != nil {
		return err
	}
	return s.db.Flatten()
}

// flushMemtable drops a prefix, which is the only way to make Badger write its tombstones to a table.
func (s *Store) flushMemtable() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.setInBadger(flushKey, nil); err != nil {
		s.failAndLog(err)
		return err
	}
	s.waitForReaders() // A compaction keeps every version that an open reader can see.
	return s.db.DropPrefix(flushKey)
}

// waitForReaders returns once every Read that had started has ended.
func (s *Store) waitForReaders() {
	s.readMu.Lock()
	defer s.readMu.Unlock()
}

// collectValueLogs empties and deletes some value logs, and reports whether another round is worthwhile.
func (s *Store) collectValueLogs() (more bool, err error) {
	candidates, err := s.db.Candidates()
	if err != nil {
		return false, err
	}
	chosen, more := chooseLogs(candidates, min(maxMovedPerRound, s.Free()-badgerHeadroom))
	if len(chosen) == 0 {
		return false, nil
	}
	keys, deleted, err := s.deleteUnusedLogs(chosen)
	if err != nil || len(keys) == 0 {
		return more && deleted, err
	}
	m := valueMover{store: s, keys: keys}
	for len(m.keys) > 0 {
		if err := m.moveSome(); err != nil {
			return false, err
		}
	}
	if err := s.compact(); err != nil {
		return false, err
	}
	_, deleted, err = s.deleteUnusedLogs(nil)
	return more && deleted, cmp.Or(err, m.damage)
}

// chooseLogs takes runs of logs that together are at least half dead, until their live values would exceed room.
// Badger deletes logs only in the order given. So a long log that is mostly alive
// must go too, if it stands before enough short ones that are dead.
func chooseLogs(candidates []workaround.Candidate, room int64) (chosen map[uint32]bool, more bool) {
	chosen = map[uint32]bool{}
	var runSize, runDead int64
	for i, candidate := range candidates {
		runSize += candidate.Size
		runDead += candidate.Dead
		if 2*runDead < runSize {
			continue
		}
		for _, c := range candidates[len(chosen) : i+1] {
			room -= max(c.Size-c.Dead, 0)
			if room < 0 {
				return chosen, true
			}
			chosen[c.Log] = true
		}
		runSize, runDead = 0, 0
	}
	return chosen, false
}

// deleteUnusedLogs deletes value logs in Badger's order, up to the first that a key points into.
// It returns the keys that point into the chosen logs.
func (s *Store) deleteUnusedLogs(chosen map[uint32]bool) (keys []storage.Key, deletedAny bool, err error) {
	// While no write is in progress, every log before the newest has all the keys that it will ever have.
	s.writeMu.Lock()
	newest, err := s.db.NewestValueLog()
	s.writeMu.Unlock()
	if err != nil {
		return nil, false, err
	}
	s.waitForReaders() // Readers keep replaced tables on the disk, where the scan would find them.
	used := map[uint32]bool{}
	err = s.db.ScanValueLogKeys(func(key []byte, log uint32) {
		used[log] = true
		if chosen[log] && len(key) == storage.KeySize {
			keys = append(keys, storage.ParseKey(key))
		}
	})
	if err != nil {
		return nil, false, err
	}
	isUnused := func(log uint32) bool { return !used[log] && log < newest }
	for s.err() == nil {
		deleted, err := s.db.DeleteNextValueLog(isUnused)
		if err != nil {
			return nil, deletedAny, err
		}
		if !deleted {
			break
		}
		deletedAny = true
	}
	slices.SortFunc(keys, storage.Key.Compare)
	return slices.Compact(keys), deletedAny, nil
}

// A valueMover writes keys again as they are, present or deleted, so that a compaction drops their older versions.
type valueMover struct {
	store  *Store
	keys   []storage.Key // keys holds those that are still to be written.
	damage error         // damage describes the first value that was unreadable, and so stays where it is.
}

// moveSome writes as many of the keys as fit one transaction.
func (m *valueMover) moveSome() error {
	s := m.store
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.err(); err != nil {
		return err
	}
	if s.Free() < badgerHeadroom+transactionSize {
		return errNoRoomToMove
	}
	txn, err := s.db.NewTransaction()
	if err != nil {
		return err
	}
	defer txn.Discard()
	for size := 0; len(m.keys) > 0 && size < transactionSize; {
		written, err := m.rewrite(txn, m.keys[0])
		if errors.Is(err, badgerdb.ErrTxnTooBig) {
			break
		}
		if err != nil {
			return err
		}
		size += written
		m.keys = m.keys[1:]
	}
	// No journal holds these values. So the name of a new value log must be durable before a key points into it.
	err = fsutil.SyncDir(s.badgerDir())
	if err == nil {
		err = s.db.Commit(txn)
	}
	if err != nil {
		s.failAndLog(err)
	}
	return err
}

func (m *valueMover) rewrite(txn *badgerdb.Txn, key storage.Key) (size int, err error) {
	raw := key.Append(nil)
	item, err := txn.Get(raw)
	if errors.Is(err, badgerdb.ErrKeyNotFound) {
		return 0, txn.Delete(raw)
	}
	if err != nil {
		return 0, err
	}
	sealed, err := item.ValueCopy(nil)
	if err != nil {
		return 0, err
	}
	_, err = storage.Unseal(key, sealed)
	if err == nil {
		return len(sealed), txn.Set(raw, sealed)
	}
	if m.damage == nil {
		m.damage = m.store.withAdvice(fmt.Errorf("%s: %w", m.store.locate(item), err))
	}
	return 0, nil
}
