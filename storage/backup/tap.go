package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/storage"
)

const (
	pageSize = 1 << 20
	// maxPending bounds the changes that wait for a backup's reader. One commit may go over it.
	maxPending = 128 << 20
	// entryCost is the memory of a waiting change, apart from its value.
	entryCost = 64
)

// These errors say why a backup fails although its store is healthy.
var (
	ErrBusy    = errors.New("another backup is running; wait until it ends")
	ErrTooSlow = errors.New("the backup is read more slowly than the store changes")
)

// A Tap is a store that can be copied while it is in use. Every commit must go through it.
type Tap struct {
	storage.Store
	pageSize, maxPending int

	// mu guards what follows, and the capture's fields. It is never held across a call to the store or a write.
	mu         sync.Mutex
	committing bool
	capture    *capture // capture is nil while no backup runs.
}

// A capture keeps, for one backup, the changes that its scan will not see.
type capture struct {
	// horizon is the last key that the scan may have read. The scan will find changes to later keys by itself.
	horizon     storage.Key
	pending     []entry
	pendingCost int // pendingCost is the memory of pending, and of what is taken from it but not yet written.

	ending bool          // ending means that the commit in progress is the last one to record.
	ended  chan struct{} // ended is closed once nothing more is recorded.
	err    error
}

// NewTap wraps store.
func NewTap(store storage.Store) *Tap {
	return &Tap{Store: store, pageSize: pageSize, maxPending: maxPending}
}

// Commit implements storage.Store. A backup never makes it wait or fail.
func (t *Tap) Commit(batch *storage.Batch) error {
	t.mu.Lock()
	t.committing = true
	t.mu.Unlock()

	err := t.Store.Commit(batch)

	// A commit is kept after it is visible. So it is either in a page, or
	// kept under the horizon that was set for that page's read, or both.
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committing = false
	c := t.capture
	switch {
	case c == nil || c.hasEnded():
	case err != nil:
		c.end(fmt.Errorf("the store failed during the backup: %w", err))
	case c.pendingCost > t.maxPending:
		c.end(fmt.Errorf("%w, and is over %d MiB behind; write it to a faster disk or network, or at a quieter time", ErrTooSlow, t.maxPending>>20))
	default:
		c.record(batch)
	}
	return err
}

func (c *capture) record(batch *storage.Batch) {
	for change := range storage.Changes(batch.Bytes()) {
		if change.Key.Compare(c.horizon) > 0 {
			continue
		}
		e := entry{storage.Record{Key: change.Key}, change.Op == storage.OpDelete}
		if !e.deleted {
			e.Value = bytes.Clone(change.Sealed[:len(change.Sealed)-storage.SealSize])
		}
		c.pending = append(c.pending, e)
		c.pendingCost += entryCost + len(e.Value)
	}
	if c.ending {
		c.end(nil)
	}
}

func (c *capture) end(err error) {
	c.err = err
	if err != nil {
		c.pending = nil
	}
	close(c.ended)
}

func (c *capture) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// Write streams a backup to w. After an error, what w got does not pass Verify.
// ErrBusy comes before anything is written. A blocked w blocks Write whatever
// ctx says, and with it the next backup, so give a socket a deadline.
func (t *Tap) Write(ctx context.Context, w io.Writer) error {
	c, err := t.attach()
	if err != nil {
		return err
	}
	defer t.detach()

	out := newEncoder(w)
	from := firstKey
	for {
		if err := errors.Join(ctx.Err(), out.err); err != nil {
			return err
		}
		page, end, err := t.readPage(c, from)
		if err != nil {
			return err
		}
		if end == lastKey {
			if err := t.endCapture(ctx, c); err != nil {
				return err
			}
		}
		taken := time.Now()
		if err := t.writePage(c, out, page, end); err != nil {
			return err
		}
		if end == lastKey {
			return out.finish(taken)
		}
		from = end.Next()
	}
}

func (t *Tap) attach() (*capture, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.capture != nil {
		return nil, ErrBusy
	}
	t.capture = &capture{ended: make(chan struct{})}
	return t.capture, nil
}

func (t *Tap) detach() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.capture = nil
}

// readPage returns the records from one key to end, which is lastKey for the last page.
func (t *Tap) readPage(c *capture, from storage.Key) (page []storage.Record, end storage.Key, err error) {
	// Where the page will end is not known yet, so every change is kept meanwhile.
	t.mu.Lock()
	c.horizon = lastKey
	t.mu.Unlock()
	page, err = t.Read(from, lastKey, t.pageSize)
	if err != nil {
		return nil, end, fmt.Errorf("cannot read the store for the backup: %w", err)
	}
	size := 0
	for _, r := range page {
		size += r.Size()
	}
	if size < t.pageSize {
		return page, lastKey, nil
	}
	return page, page[len(page)-1].Key, nil
}

// endCapture waits for a commit that is under way, since a page may already show part of it.
func (t *Tap) endCapture(ctx context.Context, c *capture) error {
	t.mu.Lock()
	c.ending = true
	if !t.committing && !c.hasEnded() {
		c.end(nil)
	}
	t.mu.Unlock()
	select {
	case <-c.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// writePage writes a page and then the pending changes, which are as new as the page or newer.
func (t *Tap) writePage(c *capture, out *encoder, page []storage.Record, end storage.Key) error {
	t.mu.Lock()
	changes, cost, err := c.pending, c.pendingCost, c.err
	c.pending, c.horizon = nil, end
	t.mu.Unlock()
	if err != nil {
		return err
	}
	for _, r := range page {
		out.add(entry{Record: r})
	}
	for _, e := range changes {
		// A put beyond the page would outlive its record, whose deletion is no longer kept.
		if e.Key.Compare(end) <= 0 {
			out.add(e)
		}
	}
	out.flush()
	t.mu.Lock()
	c.pendingCost -= cost
	t.mu.Unlock()
	return nil
}
