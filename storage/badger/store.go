// Package badger is the embedded store: a Badger database behind a short journal. It owns a data
// folder, and keeps it locked while it is open. docs/storage.md describes the folder.
//
// A commit is one write and one sync of the journal, whatever its size, and survives a crash
// or a power cut once it has returned. The journal is two files, called segments, that take turns.
// While one fills, a checkpoint moves the live records of the other into Badger. So a message that
// is consumed soon after it was sent never reaches Badger, and leaves no tombstone there.
//
// This package uses only Badger's public API. All that depends on its internals is in internal/workaround.
package badger

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
)

// maxValueSize keeps out of the journal a value that Badger would refuse at every checkpoint.
const maxValueSize = valueLogSize - 1<<20

// Store is a storage.Store in a folder.
type Store struct {
	dir  string
	log  zerolog.Logger
	db   *workaround.DB
	mark *mark
	salt uint32 // salt is the random start value of the journal's checksums.

	// The lock order is commitMu, then readMu, then indexMu. Only readMu is taken under writeMu.
	commitMu  sync.Mutex   // commitMu guards appends to the active segment, and rotation.
	canRotate *sync.Cond   // canRotate, on commitMu, is signalled when a checkpoint ends or cannot go on.
	readMu    sync.RWMutex // Readers hold readMu, so that no segment is reused or closed under them.
	indexMu   sync.Mutex   // indexMu guards the three segment fields and the segments' indexes.
	writeMu   sync.Mutex   // writeMu orders the writers to Badger, which fails a write during DropPrefix.

	active *segment // active takes the commits.
	sealed *segment // sealed is being checkpointed, or is nil.
	spare  *segment // spare is empty. It is nil while there is a sealed segment.

	diskFull   bool          // diskFull is set while a checkpoint has no room. It is guarded by commitMu.
	released   bool          // released is set once the files are closed. It is guarded by readMu.
	lastCommit atomic.Uint64 // lastCommit is the number of the newest synced commit.
	garbage    atomic.Int64  // garbage counts the bytes deleted or overwritten in Badger since the last reclaim.
	failure    atomic.Pointer[error]
	located    sync.Map // located maps the key of each damaged record to the file that holds it.

	committed     signal // committed wakes an idle checkpointLoop.
	checkpointDue signal // checkpointDue has checkpointLoop move the sealed segment, without waiting for its timer.
	checkpointed  signal // checkpointed wakes an idle reclaimLoop.
	closing       chan struct{}
	closeOnce     sync.Once
	workers       sync.WaitGroup
}

var _ storage.Store = (*Store)(nil)

// A signal wakes one goroutine. Notifications that it has not yet received count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Commit implements storage.Store.
func (s *Store) Commit(batch *storage.Batch) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.waitForRoom()
	if err := s.err(); err != nil {
		return err
	}
	if err := batch.Check(maxValueSize); err != nil {
		return s.fail(err)
	}
	number := s.lastCommit.Load() + 1
	offset, err := s.active.append(number, s.salt, batch.Bytes())
	if err != nil {
		return s.fail(err)
	}
	s.indexMu.Lock()
	s.active.addToIndex(batch.Bytes(), offset)
	// The checkpoint is put off for a while, since it can leave out the messages that are consumed meanwhile.
	isDue := s.sealed != nil && s.active.hasFilled(checkpointAtNth) && !s.diskFull
	s.lastCommit.Store(number)
	s.indexMu.Unlock()
	if isDue {
		s.checkpointDue.notify()
	}
	s.committed.notify()
	return nil
}

// waitForRoom rotates a full segment, and waits for the last checkpoint if it must. While the disk
// has no room for that checkpoint, the segment grows past its size instead. The caller holds commitMu.
func (s *Store) waitForRoom() {
	for s.active.full() && s.err() == nil {
		rotated := s.rotate()
		if rotated || s.diskFull {
			return
		}
		s.checkpointDue.notify()
		s.canRotate.Wait()
	}
}

// rotate seals the active segment, unless the one before it is still being checkpointed. The caller holds commitMu.
func (s *Store) rotate() bool {
	s.indexMu.Lock()
	defer s.indexMu.Unlock()
	if s.sealed != nil {
		return false
	}
	s.sealed, s.active, s.spare = s.active, s.spare, nil
	return true
}

// AwaitCatchUp implements storage.Store. It keeps half of the active segment free until the checkpoint of the other has ended.
func (s *Store) AwaitCatchUp() {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	for s.active.hasFilled(2) && s.sealedSegment() != nil && !s.diskFull && s.err() == nil {
		s.canRotate.Wait()
	}
}

// Free implements storage.Store.
func (s *Store) Free() int64 { return freeSpace(s.dir) }

// fail ends all writing, and returns the first failure.
func (s *Store) fail(cause error) error {
	err := fmt.Errorf("cannot write to the store in %s: %w", s.dir, s.withAdvice(cause))
	s.failure.CompareAndSwap(nil, &err)
	return s.err()
}

// failAndLog ends all writing after a failure in the background, which no caller may see for a while.
func (s *Store) failAndLog(cause error) {
	s.log.Error().Err(s.withAdvice(cause)).Str("dir", s.dir).Msg("the store takes no more writes")
	_ = s.fail(cause) // The next Commit returns the error.
}

func (s *Store) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// withAdvice adds to a report of damage what the operator can do about it.
func (s *Store) withAdvice(err error) error {
	if !errors.Is(err, storage.ErrDamaged) || errors.Is(err, errBadMark) {
		return err
	}
	return fmt.Errorf("%w; restore a backup, or save what is readable with: trestle salvage %s NEW-FOLDER", err, s.dir)
}

// Close implements storage.Store.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		// A commit that is being written ends first. One that waits for a checkpoint gives up.
		s.commitMu.Lock()
		healthy := s.failure.CompareAndSwap(nil, &storage.ErrClosed)
		s.canRotate.Broadcast()
		s.commitMu.Unlock()

		close(s.closing)
		s.workers.Wait()
		if healthy {
			err = s.mark.write(s.lastCommit.Load())
		}
		err = errors.Join(err, s.closeFiles())
	})
	return err
}

func (s *Store) closeFiles() error {
	s.readMu.Lock()
	defer s.readMu.Unlock()
	s.released = true
	var errs []error
	for _, seg := range s.segments() {
		errs = append(errs, seg.file.Close())
	}
	if s.mark != nil {
		errs = append(errs, s.mark.file.Close())
	}
	errs = append(errs, s.db.Close())
	return errors.Join(errs...)
}

// segments returns the segments that are open.
func (s *Store) segments() (open []*segment) {
	for _, seg := range []*segment{s.active, s.sealed, s.spare} {
		if seg != nil {
			open = append(open, seg)
		}
	}
	return open
}
