// Package badger is the embedded store: a Badger database behind a short journal.
//
// A commit is one write and one sync of the journal, whatever its size. The
// journal is two files that take turns. While one fills, what is still alive in
// the other is moved into Badger, so a message that is consumed soon after it
// was sent never reaches Badger and leaves no tombstone there.
package badger

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
)

// longestValue keeps out of the journal what Badger would refuse at every checkpoint.
const longestValue = valueLogSize - 1<<20

// Store is a storage.Store in a folder.
type Store struct {
	dir  string
	log  zerolog.Logger
	db   *badgerdb.DB
	mark *mark
	salt uint32

	compactions *compactions

	// Lock order: committing, then recycling, then indexing. Only recycling is taken under writing.
	committing sync.Mutex   // guards appends to active, and rotation
	rotatable  *sync.Cond   // on committing: sealed is gone, or waiting for that is pointless
	recycling  sync.RWMutex // readers hold it, so that a journal file is not reused under them
	indexing   sync.Mutex   // guards the three segments and their indexes
	writing    sync.Mutex   // Badger fails a write that meets its DropPrefix

	active *segment // takes the commits
	sealed *segment // on its way into Badger, or nil
	spare  *segment // empty, or nil while there is a sealed one

	starved    bool          // guarded by committing: the disk has no room for a checkpoint
	lastCommit atomic.Uint64 // the number of the newest synced commit
	garbage    atomic.Int64  // bytes that died inside Badger since the last reclaim
	moving     atomic.Bool   // Badger is writing values that are in no journal
	failure    atomic.Pointer[error]
	located    sync.Map // the files of damaged records, by key

	wake    chan struct{}
	closing chan struct{}
	closed  sync.Once
	workers sync.WaitGroup
}

var _ storage.Store = (*Store)(nil)

// Commit implements storage.Store.
func (s *Store) Commit(batch *storage.Batch) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	for s.active.full() && s.err() == nil && !s.rotate() && !s.starved {
		s.rotatable.Wait()
	}
	if err := s.err(); err != nil {
		return err
	}
	if err := batch.Check(longestValue); err != nil {
		return s.fail(err)
	}
	number := s.lastCommit.Load() + 1
	offset, err := s.active.append(number, s.salt, batch.Bytes())
	if err != nil {
		return s.fail(err)
	}
	s.indexing.Lock()
	s.active.note(batch.Bytes(), offset)
	s.indexing.Unlock()
	s.lastCommit.Store(number)
	return nil
}

// rotate seals the active segment, unless the one before it is still on its way
// into Badger. The caller holds committing.
func (s *Store) rotate() bool {
	s.indexing.Lock()
	defer s.indexing.Unlock()
	if s.sealed != nil {
		return false
	}
	s.sealed, s.active, s.spare = s.active, s.spare, nil
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return true
}

// Free implements storage.Store.
func (s *Store) Free() int64 { return freeSpace(s.dir) }

// fail ends all writing, and returns the first reason given.
func (s *Store) fail(cause error) error {
	err := fmt.Errorf("cannot write to the store in %s: %w", s.dir, s.withWayOut(cause))
	s.failure.CompareAndSwap(nil, &err)
	return s.err()
}

// failAloud is fail for work in the background, whose error no caller would see.
func (s *Store) failAloud(cause error) error {
	s.log.Error().Err(s.withWayOut(cause)).Str("dir", s.dir).Msg("the store takes no more writes")
	return s.fail(cause)
}

func (s *Store) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Close implements storage.Store.
func (s *Store) Close() (err error) {
	s.closed.Do(func() {
		// A commit that is being written ends first. One that waits for a checkpoint gives up.
		s.committing.Lock()
		healthy := s.failure.CompareAndSwap(nil, &storage.ErrClosed)
		s.rotatable.Broadcast()
		s.committing.Unlock()
		close(s.closing)
		err = s.compactions.unlessParked(func() (err error) {
			s.workers.Wait()
			if healthy {
				err = s.mark.write(s.lastCommit.Load())
			}
			return errors.Join(err, s.release())
		})
	})
	return err
}

func (s *Store) release() error {
	s.recycling.Lock()
	defer s.recycling.Unlock()
	var errs []error
	for _, seg := range []*segment{s.active, s.sealed, s.spare} {
		if seg != nil {
			errs = append(errs, seg.file.Close())
		}
	}
	if s.mark != nil {
		errs = append(errs, s.mark.file.Close())
	}
	// A compaction may start while Badger closes. If that goes wrong, the next start undoes it.
	_ = s.compactions.share(false)
	return errors.Join(append(errs, s.db.Close())...)
}
