package badger

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/fsutil"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
)

const (
	badgerFolder = "badger"
	markFile     = "mark"
	valueLogSize = 32 << 20
)

var journalFiles = [2]string{"journal-0", "journal-1"}

// Open opens the store in dir, creating it if necessary, and locks the folder.
func Open(dir string, log zerolog.Logger) (*Store, error) {
	// Badger maps every file into memory, so a backlog would exhaust a 32-bit address space and then block each start.
	if bits.UintSize < 64 {
		return nil, fmt.Errorf("cannot open the data folder %s with a 32-bit build, which would run out of address space; "+
			"run a 64-bit build on this folder, or use a database with --store", dir)
	}
	s := &Store{
		dir: dir, log: log, closing: make(chan struct{}),
		committed: newSignal(), checkpointDue: newSignal(), checkpointed: newSignal(),
	}
	s.canRotate = sync.NewCond(&s.commitMu)
	if err := s.open(); err != nil {
		if s.db != nil {
			_ = s.closeFiles() // The first error is the one to report.
		}
		return nil, s.explainOpenError(err)
	}
	s.workers.Go(s.checkpointLoop)
	s.workers.Go(s.reclaimLoop)
	return s, nil
}

func (s *Store) explainOpenError(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		err = fmt.Errorf("%w; make it a writable folder, or choose another with --data", err)
	case errors.Is(err, workaround.ErrLocked):
		err = fmt.Errorf("%w, or choose another folder with --data", err)
	}
	return fmt.Errorf("cannot open the data folder %s: %w", s.dir, s.withAdvice(err))
}

func (s *Store) open() error {
	// The mark is read first, so that a folder of a newer format is left as it is.
	marked, err := readMark(filepath.Join(s.dir, markFile))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.badgerDir(), 0o700); err != nil {
		return err
	}
	free := s.Free()
	if free < badgerHeadroom {
		return fmt.Errorf("its disk has %d KiB free; make room for at least %d MiB", free>>10, badgerHeadroom>>20)
	}
	if err := withStartLock(s.dir, s.openBadger); err != nil {
		return err
	}
	m, existed, err := s.loadMeta()
	if err != nil {
		return err
	}
	if existed {
		// An earlier run may have left garbage, so the first quiet moment looks for it. The size of the tree
		// cannot tell, because after a kill Badger writes its recovered memtables to tables in the background.
		s.garbage.Add(quietGarbage)
	}
	s.salt = m.salt
	last, newest, err := s.replay(m.checkpoint)
	if err != nil {
		return err
	}
	newest = max(newest, marked)
	if last < newest {
		return fmt.Errorf("%w: it had reached commit %d, but %s/, %s and %s are complete only up to commit %d",
			storage.ErrDamaged, newest, badgerFolder, journalFiles[0], journalFiles[1], last)
	}
	s.lastCommit.Store(last)
	s.mark, err = createMark(filepath.Join(s.dir, markFile), last)
	if err != nil {
		return err
	}
	if err := fsutil.SyncDir(s.dir); err != nil {
		return err
	}
	_ = fsutil.SyncDir(filepath.Dir(s.dir)) // If this process may not open the parent, it did not create dir either.
	return nil
}

func (s *Store) badgerDir() string { return filepath.Join(s.dir, badgerFolder) }

// valueThreshold is the size from which Badger keeps a value in a value log, and not in the tree.
const valueThreshold = 128

// memtableSize is a variable so that tests can reach a flush and a compaction with little data.
var memtableSize int64 = 8 << 20

func (s *Store) openBadger() (err error) {
	settings := badgerdb.DefaultOptions(s.badgerDir()).
		WithDetectConflicts(false).WithMetricsEnabled(false).WithBlockCacheSize(0).
		WithValueThreshold(valueThreshold).WithValueLogFileSize(valueLogSize).
		WithMemTableSize(memtableSize).WithBaseTableSize(memtableSize / 4).WithNumMemtables(2).
		WithNumLevelZeroTables(2).WithNumLevelZeroTablesStall(8).WithNumCompactors(2)
	// A compaction builds its tables in memory, so tables stay small at every level.
	settings.TableSizeMultiplier = 1
	s.db, err = workaround.Open(settings, workaround.Config{CheckpointKey: metaKey, OnFailure: s.failAndLog, Log: s.log})
	return err
}

// loadMeta reads the meta record, or writes the first one if the store is new.
func (s *Store) loadMeta() (m meta, existed bool, err error) {
	err = s.db.View(func(txn *badgerdb.Txn) error {
		item, err := txn.Get(metaKey)
		if err != nil {
			return err
		}
		return item.Value(m.decode)
	})
	if !errors.Is(err, badgerdb.ErrKeyNotFound) {
		return m, true, err
	}
	journal, err := os.Stat(filepath.Join(s.dir, journalFiles[0]))
	if err == nil && journal.Size() > 0 {
		return m, false, fmt.Errorf("%w: it has a journal, but %s/ is empty", storage.ErrDamaged, badgerFolder)
	}
	var salt [4]byte
	rand.Read(salt[:])
	m.salt = binary.LittleEndian.Uint32(salt[:])
	return m, false, s.writeMeta(m)
}

// replay opens the journal, and indexes its commits since the checkpoint. It returns the number
// of the last commit that follows without a gap, and the highest number that it saw.
func (s *Store) replay(checkpoint uint64) (last, newest uint64, err error) {
	var firstCommits [2]uint64
	s.active, firstCommits[0], err = openSegment(filepath.Join(s.dir, journalFiles[0]), s.salt)
	if err != nil {
		return 0, 0, err
	}
	s.spare, firstCommits[1], err = openSegment(filepath.Join(s.dir, journalFiles[1]), s.salt)
	if err != nil {
		return 0, 0, err
	}
	if firstCommits[1] == checkpoint+1 {
		s.active, s.spare = s.spare, s.active
	}
	last = checkpoint
	for _, seg := range s.segments() {
		last, err = seg.replay(last, s.salt)
		if err != nil {
			return 0, 0, err
		}
	}
	if s.spare.end > 0 {
		s.rotate()
	}
	newest = max(firstCommits[0], firstCommits[1])
	for _, seg := range s.segments() {
		number, err := seg.commitAfterBroken(s.salt)
		if err != nil {
			return 0, 0, err
		}
		newest = max(newest, number)
	}
	return last, newest, nil
}
