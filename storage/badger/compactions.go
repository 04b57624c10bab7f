package badger

import (
	"errors"
	"fmt"
	"sync"

	badgerdb "github.com/dgraph-io/badger/v4"
)

// Badger 4.9.6 drops the error of a table that a compaction cannot create or sync, and goes on to delete
// the tables that it was made from. So each compaction runs behind an undo point, which is given up
// only once every table that it built is in the tree. Badger's log calls, which it waits for, tell of the steps.

var errTableLost = errors.New("a compaction could not write a table, and the next start will undo it; " +
	"check the disk and the limit of open files")

// anyCompactor owns an undo point that all compactions share.
const anyCompactor = -1

// compactions lets one compaction run at a time, and checks each.
type compactions struct {
	fail   func(error) error // ends all writing
	dir    string
	parked chan struct{} // closed once a compaction is held up for good

	mu      sync.Mutex
	changed sync.Cond
	db      *badgerdb.DB // nil while it opens
	// Starting a transaction waits for commits, and those may wait for a compaction. So one is kept ready.
	reader  *badgerdb.Txn
	point   *undoPoint
	held    bool // none may go on
	queued  int  // compactions that wait for their turn
	openErr error
	broken  error // the undo point stays for the next start
}

func newCompactions(dir string, fail func(error) error) *compactions {
	c := &compactions{dir: dir, fail: fail, parked: make(chan struct{})}
	c.changed.L = &c.mu
	return c
}

func (c *compactions) unlock() {
	c.changed.Broadcast()
	c.mu.Unlock()
}

// openFailed is called before Badger waits for the compactors that it has already started.
func (c *compactions) openFailed(err error) {
	c.mu.Lock()
	defer c.unlock()
	c.openErr = err
}

// follow is called when Badger has opened, and after each checkpoint, since an old reader keeps tombstones alive.
func (c *compactions) follow(db *badgerdb.DB) {
	reader := db.NewTransaction(false)
	c.mu.Lock()
	defer c.unlock()
	if c.reader != nil && (c.point == nil || c.point.reader != c.reader) {
		c.reader.Discard()
	}
	c.db, c.reader = db, reader
}

// building is called before a compaction writes a table of so many keys.
func (c *compactions) building(compactor int, keys uint64) {
	c.mu.Lock()
	defer c.unlock()
	c.queued++
	for c.db == nil || c.held || c.point != nil && c.point.owner != compactor && c.point.owner != anyCompactor {
		if c.db == nil && c.openErr != nil {
			c.park(c.openErr)
		}
		c.changed.Wait()
	}
	c.queued--
	if err := c.secure(compactor, true); err != nil {
		c.park(c.fail(err))
	}
	c.point.tickOff(c.db.Tables())
	if c.point.finishing = false; keys > 0 {
		c.point.owed = append(c.point.owed, keys)
	}
}

// secure takes an undo point unless there is one.
func (c *compactions) secure(owner int, save bool) (err error) {
	if c.point == nil {
		c.point, err = takeUndoPoint(c.db, c.reader, owner)
	}
	if err == nil && save {
		err = c.point.save(c.dir)
	}
	return err
}

// park never returns, as a compaction cannot be called off.
func (c *compactions) park(cause error) {
	c.breakDown(cause)
	select {
	case <-c.parked:
	default:
		close(c.parked)
	}
	c.unlock()
	select {}
}

// unlessParked does work that waits for compactions, and leaves it behind if one of them will never end.
func (c *compactions) unlessParked(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-c.parked:
		return c.broken
	}
}

// finishing is called when one of a compaction's threads has no more tables to build.
func (c *compactions) finishing() {
	c.mu.Lock()
	defer c.unlock()
	if c.point != nil {
		c.point.finishing = true
	}
}

// ended is called after a compaction, with the error that Badger did notice.
func (c *compactions) ended(compactor int, cause error) {
	c.mu.Lock()
	defer c.unlock()
	if c.point == nil {
		return
	}
	if c.point.tickOff(c.db.Tables()); c.point.owner == compactor {
		c.conclude(cause)
	}
}

// without does work while no compaction changes the tree or the counts of garbage.
func (c *compactions) without(work func() error) error {
	c.mu.Lock()
	defer c.unlock()
	if err := c.awaitNone(); err != nil {
		return err
	}
	c.held = true
	c.mu.Unlock()
	err := work()
	c.mu.Lock()
	c.held = false
	return err
}

func (c *compactions) awaitNone() error {
	for (c.point != nil || c.queued > 0) && c.broken == nil {
		c.changed.Wait()
	}
	return c.broken
}

// share takes an undo point for work during which Badger can give none.
func (c *compactions) share(saveNow bool) error {
	c.mu.Lock()
	defer c.unlock()
	if err := c.awaitNone(); err != nil {
		return err
	}
	if err := c.secure(anyCompactor, saveNow); err != nil {
		c.breakDown(c.fail(err))
	}
	return c.broken
}

// endSharing is called when that work is done, and no compactor is running.
func (c *compactions) endSharing(tablesOpen bool) {
	c.mu.Lock()
	defer c.unlock()
	if c.point == nil {
		return
	}
	if tablesOpen {
		c.point.tickOff(c.db.Tables())
	}
	c.conclude(nil)
}

func (c *compactions) conclude(cause error) {
	if c.broken != nil {
		return
	}
	err := errTableLost
	if len(c.point.owed) == 0 {
		err = c.point.release(c.dir)
	} else if cause != nil {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	if err != nil {
		c.breakDown(c.fail(err))
		return
	}
	if c.point.reader != c.reader {
		c.point.reader.Discard()
	}
	c.point = nil
}

// abandon leaves the undo point to the next start.
func (c *compactions) abandon(cause error) error {
	c.mu.Lock()
	defer c.unlock()
	c.breakDown(c.fail(cause))
	return c.broken
}

func (c *compactions) breakDown(err error) {
	if c.broken == nil {
		c.broken = err
	}
	if c.point != nil {
		c.point.owner = anyCompactor // whatever follows is undone too
	}
}

// awaitCheck returns once the compaction that is running, if any, has passed. Writes wait for that, or an undo would lose them.
func (c *compactions) awaitCheck() error {
	return c.await(func(*undoPoint) bool { return true })
}

// vouch fails if a read that has just ended may have missed a lost table.
func (c *compactions) vouch() error {
	return c.await(func(p *undoPoint) bool { return p.finishing || p.owner == anyCompactor })
}

func (c *compactions) await(holdsUp func(*undoPoint) bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := c.point; p != nil && p == c.point && c.broken == nil && holdsUp(p); {
		c.changed.Wait()
	}
	return c.broken
}
