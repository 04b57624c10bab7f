package workaround

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage/badger/internal/fsutil"
)

// Badger ignores the error when a compaction cannot create or sync a table, and goes on to delete
// the tables that it was made from. So each compaction runs behind a rollback point, which
// is released only when every table that the compaction built is in the LSM tree.

const (
	// rollbackFile is a manifest that the next Open puts in the place of Badger's.
	rollbackFile = "UNDO"
	// anyCompactor owns a rollback point that covers all compactions.
	anyCompactor = -1
	// readTimeout is how long a read waits for a compaction to be verified.
	readTimeout = time.Minute
)

var errReadTimeout = fmt.Errorf("a compaction has kept the read waiting for %s; check whether the disk is slow or failing", readTimeout)

// A monitor lets one compaction run at a time, and verifies each. The logger tells it of their steps.
type monitor struct {
	dir       string
	onFailure func(error)
	halted    chan struct{} // halted is closed once one of Badger's goroutines is blocked for good.

	mu      sync.Mutex   // mu guards the fields below.
	changed sync.Cond    // changed is signalled by unlock.
	db      *badgerdb.DB // db is nil while Badger opens.
	// snapshot is kept ready for the next rollback point. Starting a transaction
	// then could deadlock: it waits for commits, which may wait for the compaction.
	snapshot *badgerdb.Txn
	point    *rollbackPoint // point is nil while no compaction runs.
	paused   bool           // paused keeps compactions from starting.
	waiting  int            // waiting counts the compactions that wait for their turn.
	openErr  error
	failure  error // Once failure is set, the rollback point stays for the next Open.
}

func newMonitor(dir string, onFailure func(error)) *monitor {
	m := &monitor{dir: dir, onFailure: onFailure, halted: make(chan struct{})}
	m.changed.L = &m.mu
	return m
}

// unlock releases mu, and wakes the goroutines that wait for a change.
func (m *monitor) unlock() {
	m.changed.Broadcast()
	m.mu.Unlock()
}

// openFailed is called when Badger's Open has failed, before it waits for the compactors that it has started.
func (m *monitor) openFailed(err error) {
	m.mu.Lock()
	defer m.unlock()
	m.openErr = err
}

// renewSnapshot is called when Badger has opened and after each commit, because an old snapshot keeps tombstones alive.
func (m *monitor) renewSnapshot(db *badgerdb.DB) {
	snapshot := db.NewTransaction(false)
	m.mu.Lock()
	defer m.unlock()
	inUse := m.point != nil && m.point.snapshot == m.snapshot
	if m.snapshot != nil && !inUse {
		m.snapshot.Discard()
	}
	m.db = db
	m.snapshot = snapshot
}

// beforeTableWrite is called when a compaction has built a table in memory. It returns
// when a rollback point covers that compaction. Badger does not write an empty table.
func (m *monitor) beforeTableWrite(compactor int, isEmpty bool) {
	m.mu.Lock()
	defer m.unlock()
	m.waiting++
	for !m.mayProceed(compactor) {
		if m.db == nil && m.openErr != nil {
			m.failure = m.openErr // Open returns this error, so onFailure is not told.
			m.haltLocked()
		}
		m.changed.Wait()
	}
	m.waiting--
	if err := m.ensurePoint(compactor, true); err != nil {
		m.failLocked(err)
		m.haltLocked() // A compaction cannot be cancelled.
	}
	m.point.installing = false
	m.point.ledger.expect(m.db.Tables(), isEmpty)
}

func (m *monitor) mayProceed(compactor int) bool {
	if m.db == nil || m.paused {
		return false
	}
	return m.point == nil || m.point.owner == compactor || m.point.owner == anyCompactor
}

// ensurePoint takes a rollback point unless there is one, and writes it to the disk if save is set.
func (m *monitor) ensurePoint(owner int, save bool) error {
	if m.point == nil {
		point, err := newRollbackPoint(m.db, m.snapshot, owner)
		if err != nil {
			return err
		}
		m.point = point
	}
	if !save {
		return nil
	}
	return m.point.save(m.dir)
}

// rangeDone is called when a compaction has built all tables for one of its key ranges. That range may be its last.
func (m *monitor) rangeDone() {
	m.mu.Lock()
	defer m.unlock()
	if m.point != nil {
		m.point.installing = true
	}
}

// compactionEnded is called after a compaction, with the error that Badger noticed, if any.
func (m *monitor) compactionEnded(compactor int, cause error) {
	m.mu.Lock()
	defer m.unlock()
	if m.point == nil {
		return
	}
	m.point.ledger.observe(m.db.Tables())
	if m.point.owner == compactor {
		m.verifyAndRelease(cause)
	}
}

// verifyAndRelease releases the rollback point, or fails the database if a table is missing. The caller holds mu.
func (m *monitor) verifyAndRelease(cause error) {
	if m.failure != nil {
		return
	}
	if !m.point.ledger.complete() {
		err := ErrTableLost
		if cause != nil {
			err = fmt.Errorf("%w: %w", err, cause)
		}
		m.failLocked(err)
		return
	}
	if err := m.point.release(m.dir); err != nil {
		m.failLocked(err)
		return
	}
	if m.point.snapshot != m.snapshot {
		m.point.snapshot.Discard()
	}
	m.point = nil
}

// beginSharedPoint takes one rollback point for all compactions that run inside DropPrefix or Close,
// during which Badger cannot open the iterator that a point needs. Unless saveNow is set,
// the point is written to the disk only if a compaction starts.
func (m *monitor) beginSharedPoint(saveNow bool) (*rollbackPoint, error) {
	m.mu.Lock()
	defer m.unlock()
	if err := m.waitUntilIdle(); err != nil {
		return nil, err
	}
	if err := m.ensurePoint(anyCompactor, saveNow); err != nil {
		m.failLocked(err)
	}
	return m.point, m.failure
}

// endSharedPoint is called near the end of DropPrefix or Close, while no compactor runs.
func (m *monitor) endSharedPoint(tablesOpen bool) {
	m.mu.Lock()
	defer m.unlock()
	if m.point == nil {
		return
	}
	if tablesOpen {
		m.point.ledger.observe(m.db.Tables())
	}
	m.verifyAndRelease(nil)
}

// requireReleased fails the database if a shared point has outlived its DropPrefix. Nothing else would release it.
func (m *monitor) requireReleased(point *rollbackPoint) error {
	m.mu.Lock()
	defer m.unlock()
	if m.point == point && m.failure == nil {
		m.failLocked(errors.New("a compaction ended without being verified, and the next start will undo it"))
	}
	return m.failure
}

// withoutCompactions runs work while no compaction changes the tables or the discard statistics.
func (m *monitor) withoutCompactions(work func() error) error {
	m.mu.Lock()
	err := m.waitUntilIdle()
	m.paused = err == nil
	m.unlock()
	if err != nil {
		return err
	}
	defer func() {
		m.mu.Lock()
		defer m.unlock()
		m.paused = false
	}()
	return work()
}

// waitUntilIdle waits until no compaction is running or waiting to run. The caller holds mu.
func (m *monitor) waitUntilIdle() error {
	for (m.point != nil || m.waiting > 0) && m.failure == nil {
		m.changed.Wait()
	}
	return m.failure
}

// waitForVerification waits until the present rollback point, if there is one, is released.
func (m *monitor) waitForVerification() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	point := m.point
	for point != nil && point == m.point && m.failure == nil {
		m.changed.Wait()
	}
	return m.failure
}

// verifyRead fails if a read that has just ended may have missed the keys of a lost table.
// It waits for a compaction that may already have replaced its tables.
func (m *monitor) verifyRead() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	point := m.point
	inDoubt := func() bool {
		return point != nil && point == m.point && m.failure == nil && (point.installing || point.owner == anyCompactor)
	}
	if !inDoubt() {
		return m.failure
	}
	timedOut := false
	timer := time.AfterFunc(readTimeout, func() {
		m.mu.Lock()
		defer m.unlock()
		timedOut = true
	})
	defer timer.Stop()
	for inDoubt() {
		if timedOut {
			return errReadTimeout
		}
		m.changed.Wait()
	}
	return m.failure
}

// err returns the first failure, or nil.
func (m *monitor) err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

// fail ends all reading and writing, and returns the first failure.
func (m *monitor) fail(cause error) error {
	m.mu.Lock()
	defer m.unlock()
	m.failLocked(cause)
	return m.failure
}

func (m *monitor) failLocked(cause error) {
	if m.failure == nil {
		m.failure = cause
		m.onFailure(cause)
	}
	if m.point != nil {
		m.point.owner = anyCompactor // Later compactions may run, and are rolled back too.
	}
}

// halt fails the database, and blocks the calling goroutine, which is one of Badger's, for good.
func (m *monitor) halt(cause error) {
	m.mu.Lock()
	m.failLocked(cause)
	m.haltLocked()
}

// haltLocked releases mu and never returns. The caller has set failure.
func (m *monitor) haltLocked() {
	if !m.isHalted() {
		close(m.halted)
	}
	m.unlock()
	select {}
}

func (m *monitor) isHalted() bool {
	select {
	case <-m.halted:
		return true
	default:
		return false
	}
}

// runUnlessHalted runs a call that waits for Badger's goroutines. If one of those is halted, it abandons the call.
func (m *monitor) runUnlessHalted(call func() error) error {
	if m.isHalted() {
		return m.err()
	}
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-m.halted:
		return m.err()
	}
}

// A rollbackPoint is a state of the database that the next Open can go back to.
type rollbackPoint struct {
	tables   []badgerdb.TableInfo
	snapshot *badgerdb.Txn
	pin      *badgerdb.Iterator // While pin is open, Badger deletes none of this state's tables and logs.
	saved    bool               // saved is set while rollbackFile exists.

	owner      int  // owner is the id of the compactor that may run, or anyCompactor.
	installing bool // installing is set while the compaction may replace its tables at any moment.
	ledger     tableLedger
}

func newRollbackPoint(db *badgerdb.DB, snapshot *badgerdb.Txn, owner int) (*rollbackPoint, error) {
	for {
		tables := db.Tables()
		pin, err := NewIterator(snapshot, nil)
		if err != nil {
			return nil, err
		}
		if len(db.Tables()) == len(tables) {
			return &rollbackPoint{tables: tables, snapshot: snapshot, pin: pin, owner: owner, ledger: newTableLedger(tables)}, nil
		}
		pin.Close() // A flush has added a table meanwhile, so the list does not match the pin.
	}
}

func (p *rollbackPoint) save(dir string) error {
	if p.saved {
		return nil
	}
	content, err := encodeManifest(p.tables)
	if err != nil {
		return err
	}
	if err := fsutil.ReplaceFile(filepath.Join(dir, rollbackFile), content); err != nil {
		return err
	}
	p.saved = true
	return nil
}

// release deletes the saved point, and only then lets Badger delete the old files.
func (p *rollbackPoint) release(dir string) error {
	if p.saved {
		p.saved = false // If the removal fails, the next compaction must save the point again.
		if err := errors.Join(os.Remove(filepath.Join(dir, rollbackFile)), fsutil.SyncDir(dir)); err != nil {
			return err
		}
	}
	p.pin.Close()
	return nil
}

// rollBack goes back to the rollback point that the last run left, if it left one.
func rollBack(dir string) error {
	err := os.Rename(filepath.Join(dir, rollbackFile), filepath.Join(dir, badgerdb.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return fsutil.SyncDir(dir)
}

// A tableLedger checks, by table id, that each table that a compaction built has reached the LSM tree.
//
// Badger does not say which id it gives a table, so the ledger looks for ids that are new in the tree.
// A memtable flush adds one too, and must not pass for a lost table. Versions tell the two apart:
// a compaction holds nothing newer than its input tables, and a flush is newer than every table.
type tableLedger struct {
	seen        map[uint64]bool // seen holds the id of every table that has been in the tree.
	newestInput uint64          // newestInput is the highest version that a compaction can have read.
	built       int             // built counts the tables that compactions have begun to write.
	arrived     []uint64        // arrived holds the ids of those that have reached the tree.
}

func newTableLedger(tree []badgerdb.TableInfo) tableLedger {
	ledger := tableLedger{seen: map[uint64]bool{}}
	for _, table := range tree {
		ledger.seen[table.ID] = true
	}
	return ledger
}

// expect records that a compaction, whose input tables are in tree, has built a table.
func (l *tableLedger) expect(tree []badgerdb.TableInfo, isEmpty bool) {
	l.observe(tree) // This comes first, or a flush that is already in the tree would count as an arrival.
	for _, table := range tree {
		l.newestInput = max(l.newestInput, table.MaxVersion)
	}
	if !isEmpty {
		l.built++
	}
}

// observe records the tables that are new in the tree.
func (l *tableLedger) observe(tree []badgerdb.TableInfo) {
	for _, table := range tree {
		if !l.seen[table.ID] && table.MaxVersion <= l.newestInput {
			l.arrived = append(l.arrived, table.ID)
		}
		l.seen[table.ID] = true
	}
}

func (l *tableLedger) complete() bool { return len(l.arrived) == l.built }
