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
	"strings"
	"sync"
	"syscall"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/files"
)

const (
	badgerFolder = "badger"
	markFile     = "mark"
	valueLogSize = 32 << 20
)

var journalFiles = [2]string{"journal-0", "journal-1"}

// Open opens the store in dir, creating it if need be, and locks the folder.
func Open(dir string, log zerolog.Logger) (*Store, error) {
	// Badger maps every file into memory, so a backlog would exhaust a 32-bit address space and then block each start.
	if bits.UintSize < 64 {
		return nil, fmt.Errorf("cannot open the data folder %s with a 32-bit build, which would run out of address space; "+
			"run a 64-bit build on this folder, or use a database with --store", dir)
	}
	s := &Store{dir: dir, log: log, wake: make(chan struct{}, 1), closing: make(chan struct{})}
	s.rotatable = sync.NewCond(&s.committing)
	s.compactions = newCompactions(s.badgerDir(), s.failAloud)
	if err := s.open(); err != nil {
		if s.db != nil {
			_ = s.compactions.unlessParked(s.release) // the first error is the one to tell
		}
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOTDIR) {
			err = fmt.Errorf("%w; make it a writable folder, or choose another with --data", err)
		} else if errors.Is(err, errIsLocked) {
			err = fmt.Errorf("%w, or choose another folder with --data", err)
		}
		return nil, fmt.Errorf("cannot open the data folder %s: %w", dir, s.withWayOut(err))
	}
	s.workers.Go(s.checkpointLoop)
	s.workers.Go(s.reclaimLoop)
	return s, nil
}

func (s *Store) open() error {
	// The mark comes first, so that a folder of a newer format is left as it is.
	marked, err := readMark(filepath.Join(s.dir, markFile))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.badgerDir(), 0o700); err != nil {
		return err
	}
	if free := s.Free(); free < badgerHeadroom {
		return fmt.Errorf("its disk has %d KiB free; make room for at least %d MiB", free>>10, badgerHeadroom>>20)
	}
	if err := whileStarting(s.dir, s.startBadger); err != nil {
		return err
	}
	m, err := s.loadMeta()
	if err != nil {
		return err
	}
	s.salt = m.salt
	last, newest, err := s.replay(m.checkpoint)
	if err != nil {
		return err
	}
	if newest = max(newest, marked); last < newest {
		return fmt.Errorf("%w: it had reached commit %d, but %s/, %s and %s are whole only up to %d",
			storage.ErrDamaged, newest, badgerFolder, journalFiles[0], journalFiles[1], last)
	}
	s.lastCommit.Store(last)
	if s.mark, err = createMark(filepath.Join(s.dir, markFile), last); err != nil {
		return err
	}
	if err := syncDir(s.dir); err != nil {
		return err
	}
	_ = syncDir(filepath.Dir(s.dir)) // the parent may be closed to us, and then we did not create dir
	return nil
}

func (s *Store) badgerDir() string { return filepath.Join(s.dir, badgerFolder) }

func (s *Store) startBadger() error {
	if err := checkUnlocked(s.dir); err != nil {
		return err
	}
	if err := s.prepareBadger(); err != nil {
		return err
	}
	return s.openBadger()
}

func (s *Store) openBadger() error {
	settings := badgerdb.DefaultOptions(s.badgerDir()).
		WithSyncWrites(true).WithDetectConflicts(false).WithMetricsEnabled(false).
		WithValueThreshold(128).WithValueLogFileSize(valueLogSize).
		WithMemTableSize(8 << 20).WithNumMemtables(2).
		WithNumLevelZeroTables(2).WithNumLevelZeroTablesStall(8).WithNumCompactors(2).
		WithCompression(options.None).WithBlockCacheSize(0).
		// prepareBadger has checked the tables. A check at each read would make iterators skip a bad
		// block in silence; without it, the record's own checksum reports the damage.
		WithChecksumVerificationMode(options.NoVerification).
		WithLogger(newBadgerLog(s))
	// A compaction builds its tables in memory. So they stay small, and hold only the smallest values.
	settings.TableSizeMultiplier = 1
	// Open waits for room to queue each key log for its flush, and a flush may wait for a compaction, which waits for Open.
	keyLogs, err := files.List(s.badgerDir(), files.KeyLog)
	if err != nil {
		return err
	}
	settings.NumMemtables = max(settings.NumMemtables, len(keyLogs))
	var db *badgerdb.DB
	err = s.compactions.unlessParked(func() (err error) {
		db, err = badgerdb.Open(settings)
		return err
	})
	switch {
	case err == nil:
		s.db = db
		s.compactions.follow(db)
		return nil
	case strings.Contains(err.Error(), "Another process is using"):
		return errLocked(s.dir)
	case strings.Contains(err.Error(), "permission denied"):
		return fs.ErrPermission
	}
	return errors.New(firstLine(err.Error()))
}

var errIsLocked = errors.New("it is locked")

func errLocked(dir string) error {
	holder := "another process"
	if pid, _ := os.ReadFile(filepath.Join(dir, badgerFolder, "LOCK")); len(pid) > 0 {
		holder = "process " + strings.TrimSpace(string(pid))
	}
	return fmt.Errorf("%w by %s; stop that gateway", errIsLocked, holder)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

func (s *Store) loadMeta() (m meta, err error) {
	err = s.db.View(func(txn *badgerdb.Txn) error {
		item, err := txn.Get(metaKey)
		if err != nil {
			return err
		}
		return item.Value(m.decode)
	})
	if !errors.Is(err, badgerdb.ErrKeyNotFound) {
		return m, err
	}
	if info, err := os.Stat(filepath.Join(s.dir, journalFiles[0])); err == nil && info.Size() > 0 {
		return m, fmt.Errorf("%w: it has a journal, but %s/ is empty", storage.ErrDamaged, badgerFolder)
	}
	var salt [4]byte
	rand.Read(salt[:])
	m.salt = binary.LittleEndian.Uint32(salt[:])
	return m, s.writeMeta(m)
}

// replay indexes the journal's commits since the checkpoint. It returns the number
// of the last one that follows without a gap, and the highest that it saw.
func (s *Store) replay(checkpoint uint64) (last, newest uint64, err error) {
	var firsts [2]uint64
	for i, seg := range []**segment{&s.active, &s.spare} {
		if *seg, err = openSegment(filepath.Join(s.dir, journalFiles[i])); err != nil {
			return 0, 0, err
		}
		if firsts[i], _, err = (*seg).commitAt(0, s.salt); err != nil {
			return 0, 0, err
		}
	}
	if firsts[1] == checkpoint+1 {
		s.active, s.spare = s.spare, s.active
	}
	if last, err = s.active.replay(checkpoint, s.salt); err == nil {
		last, err = s.spare.replay(last, s.salt)
	}
	if err != nil {
		return 0, 0, err
	}
	if s.spare.end > 0 {
		s.rotate()
	}
	newest = max(firsts[0], firsts[1])
	for _, seg := range []*segment{s.active, s.sealed, s.spare} {
		if seg != nil {
			number, err := seg.afterBroken(s.salt)
			if err != nil {
				return 0, 0, err
			}
			newest = max(newest, number)
		}
	}
	return last, newest, nil
}
