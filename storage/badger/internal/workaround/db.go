// Package workaround owns all that depends on Badger's internals: the texts that it logs, the
// formats of its files, and its manifest. docs/badger-workarounds.md says which fault of Badger's
// each part answers, and what would let us delete that part.
//
// A DB promises what plain Badger does not. Opening it reports damaged files and does not discard
// their data. A compaction that loses a table is rolled back. A failed sync is an error for the
// caller. The package never exits the process, and a failure leaves no caller waiting.
//
// Some failures can only be contained by blocking one of Badger's goroutines for good. The DB is
// then halted: its methods return the cause, and its folder stays locked until the process ends.
package workaround

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/rs/zerolog"
)

var (
	// ErrLocked means that another process has the folder open.
	ErrLocked = errors.New("it is locked")
	// ErrTableLost means that a compaction dropped data, which the next Open brings back.
	ErrTableLost = errors.New("a compaction could not write a table, and the next start will undo it; " +
		"check the disk and the limit on open files")
	// ErrNoWAL means that Badger has no memtable, because it could not create the file for one.
	ErrNoWAL = errors.New("a write-ahead log could not be created; check the disk and the limit on open files")
)

// Badger gives these errors of Open no type, so they are recognised by their text.
const (
	lockedText = "Another process is using"
	deniedText = "permission denied"
)

// lockFile holds the id of the process that has the folder open.
const lockFile = "LOCK"

// Config holds what a DB needs besides Badger's own options.
type Config struct {
	// CheckpointKey is a key that the caller never deletes, and writes only in a transaction of its
	// own, after all earlier writes are synced. Bad bytes before that write are damage, not a torn write.
	CheckpointKey []byte
	// OnFailure is called, possibly more than once, when the caller must stop writing.
	// It runs on Badger's goroutines, so it must neither block nor call the DB.
	OnFailure func(error)
	Log       zerolog.Logger
}

// A DB is a Badger database with the workarounds applied. Its transactions are Badger's own,
// but they must be started, iterated and committed through the DB.
type DB struct {
	dir     string
	badger  *badgerdb.DB
	monitor *monitor

	// commitLock is held during a commit and while a transaction starts. Badger makes a new transaction wait
	// for the commits in progress, with no way out. This lock is a channel so that a halt ends the wait.
	// It is taken before monitor.mu.
	commitLock chan struct{}
	commitErr  error // commitErr is the first failure of a commit. It is guarded by commitLock.

	closeOnce sync.Once
}

// Open checks the files in settings.Dir, repairs what a crash has left, and opens the database.
// It overrides the settings that the workarounds depend on. The caller must keep
// other processes from calling Open on the same folder until this call returns.
func Open(settings badgerdb.Options, config Config) (*DB, error) {
	dir := settings.Dir
	if err := checkUnlocked(dir); err != nil {
		return nil, err
	}
	if err := recoverFiles(dir, config.CheckpointKey); err != nil {
		return nil, err
	}
	wals, err := listFiles(dir, walSuffix)
	if err != nil {
		return nil, err
	}
	db := &DB{dir: dir, monitor: newMonitor(dir, config.OnFailure), commitLock: make(chan struct{}, 1)}
	settings.Logger = newLogger(db.monitor, config.Log)
	settings.SyncWrites = true
	settings.Compression = options.None // This package parses only uncompressed tables.
	// recoverFiles has checked the tables. With a check at each read, iterators would silently skip a bad block.
	settings.ChecksumVerificationMode = options.NoVerification
	// Badger's Open waits for room to queue each WAL for its flush. A flush may wait for a compaction,
	// and the monitor makes compactions wait for Open. So the queue needs room for every WAL.
	settings.NumMemtables = max(settings.NumMemtables, len(wals))

	var opened *badgerdb.DB
	err = db.monitor.runUnlessHalted(func() (err error) {
		opened, err = badgerdb.Open(settings)
		return err
	})
	if err != nil {
		return nil, translateOpenError(dir, err)
	}
	db.badger = opened
	db.monitor.renewSnapshot(opened)
	return db, nil
}

func translateOpenError(dir string, err error) error {
	switch {
	case strings.Contains(err.Error(), lockedText):
		return lockedError(dir)
	case strings.Contains(err.Error(), deniedText):
		return fs.ErrPermission
	}
	return errors.New(firstLine(err.Error()))
}

func lockedError(dir string) error {
	holder := "another process"
	pid, _ := os.ReadFile(filepath.Join(dir, lockFile)) // The error is clear enough without the id.
	if len(pid) > 0 {
		holder = "process " + strings.TrimSpace(string(pid))
	}
	return fmt.Errorf("%w by %s; stop that gateway", ErrLocked, holder)
}

func (db *DB) lockCommits() error {
	select {
	case db.commitLock <- struct{}{}:
		return nil
	case <-db.monitor.halted:
		return db.monitor.err()
	}
}

func (db *DB) unlockCommits() { <-db.commitLock }

// NewTransaction starts a transaction for Commit. The caller must discard it.
func (db *DB) NewTransaction() (*badgerdb.Txn, error) {
	if err := db.lockCommits(); err != nil {
		return nil, err
	}
	defer db.unlockCommits()
	if db.commitErr != nil {
		return nil, db.commitErr
	}
	return db.badger.NewTransaction(true), nil
}

// Commit returns once the transaction is synced. It first waits for a running compaction to be
// verified, because a rollback would lose the write. After one failure every Commit fails,
// since Badger may have no memtable left, and would end the process at the next write.
func (db *DB) Commit(txn *badgerdb.Txn) error {
	if err := db.WaitForCompaction(); err != nil {
		return err
	}
	if err := db.lockCommits(); err != nil {
		return err
	}
	if db.commitErr == nil {
		done := make(chan error, 1)
		txn.CommitWith(func(err error) { done <- err })
		select {
		case db.commitErr = <-done:
		case <-db.monitor.halted:
			return db.monitor.err() // The lock stays taken, because the commit may never end.
		}
	}
	defer db.unlockCommits()
	db.monitor.renewSnapshot(db.badger)
	return db.commitErr
}

// View calls read with a read-only transaction. It fails if read may have missed the keys of a lost table.
func (db *DB) View(read func(*badgerdb.Txn) error) error {
	if err := db.lockCommits(); err != nil {
		return err
	}
	txn := db.badger.NewTransaction(false)
	db.unlockCommits()

	err := read(txn)
	if !errors.Is(err, ErrNoWAL) {
		txn.Discard()
	}
	return errors.Join(err, db.monitor.verifyRead())
}

// NewIterator returns an iterator over the keys with a prefix. It returns ErrNoWAL where Badger
// would panic. Badger then counts the iterator as open, so discarding txn would panic too.
func NewIterator(txn *badgerdb.Txn, prefix []byte) (iterator *badgerdb.Iterator, err error) {
	defer func() {
		if recover() != nil {
			err = ErrNoWAL
		}
	}()
	return txn.NewIterator(badgerdb.IteratorOptions{Prefix: prefix}), nil
}

// WaitForCompaction returns once the compaction that is running, if there is one, has been verified.
// From then on, no rollback can lose what was committed before the call.
func (db *DB) WaitForCompaction() error { return db.monitor.waitForVerification() }

// DropPrefix is Badger's DropPrefix, with its compactions verified. Some key must have the prefix.
// It must not overlap Commit or Flatten.
func (db *DB) DropPrefix(prefix []byte) error {
	point, err := db.monitor.beginSharedPoint(true)
	if err != nil {
		return err
	}
	err = db.monitor.runUnlessHalted(func() error { return db.badger.DropPrefix(prefix) })
	if err != nil {
		return db.monitor.fail(err)
	}
	return db.monitor.requireReleased(point)
}

// Flatten merges all tables into one level, and verifies the compactions that do so.
func (db *DB) Flatten() error {
	err := db.monitor.runUnlessHalted(func() error { return db.badger.Flatten(1) })
	return errors.Join(err, db.monitor.verifyRead())
}

// Levels describes the levels of the LSM tree.
func (db *DB) Levels() []badgerdb.LevelInfo { return db.badger.Levels() }

// Close closes the database, and does nothing the second time.
// A halted database cannot be closed, and Close returns the cause of the halt.
func (db *DB) Close() (err error) {
	db.closeOnce.Do(func() {
		// A compaction may start while Badger closes. If it loses a table, the next Open rolls it back.
		_, _ = db.monitor.beginSharedPoint(false) // A failure has already gone to OnFailure.
		err = db.monitor.runUnlessHalted(db.badger.Close)
	})
	return err
}
