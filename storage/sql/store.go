package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/storage"
)

// Reads have connections of their own, so that they never hold up a commit.
const readerCount = 2

// ErrLost marks every error of a Store that has stopped being the active member's.
var ErrLost = errors.New("this member is no longer active")

// Store is the active member's storage.Store. It lasts for one epoch: the first error ends it for good.
type Store struct {
	group *Group
	epoch int64

	alive context.Context // ends with the reason, and aborts whatever waits for the database
	end   context.CancelCauseFunc

	stopping chan struct{} // closed by StopWaiting
	stopOnce sync.Once

	leased  time.Time    // when the lease's lock was asked for
	renewed atomic.Int64 // time from leased until the last successful renewal was sent

	writing  sync.Mutex
	writer   session      // guarded by writing; has the group's lock
	extended time.Time    // guarded by writing; when the lease row's expiry was last extended
	readers  chan session // the idle ones
	opened   atomic.Int32 // how many readers there are
	deleted  atomic.Int64 // rows since the last vacuum

	workers sync.WaitGroup
}

var _ storage.Store = (*Store)(nil)

// newStore takes over the session that has the group's lock. The caller closes the store.
func newStore(g *Group, writer session) *Store {
	s := &Store{group: g, writer: writer, readers: make(chan session, readerCount), stopping: make(chan struct{})}
	s.alive, s.end = context.WithCancelCause(context.Background())
	s.workers.Go(func() {
		<-s.Lost()
		s.writing.Lock()
		defer s.writing.Unlock()
		s.writer.close()
	})
	return s
}

// connect opens the store's other connections, and starts its lease.
func (s *Store) connect(ctx context.Context, schema string) error {
	ids := make([]int64, 1+readerCount)
	if err := s.writer.row(ctx, s.group.dialect.register).Scan(&ids[0]); err != nil {
		return err
	}
	for i := range readerCount {
		conn, err := s.group.connect(ctx, sessionOptions{idleTimeout: s.group.workTimeout(), schema: schema})
		if err != nil {
			return err
		}
		err = conn.row(ctx, s.group.dialect.register).Scan(&ids[1+i])
		s.opened.Add(1)
		s.readers <- conn
		if err != nil {
			return err
		}
	}
	lease, err := s.takeLease(ctx, ids[0])
	if err != nil {
		return err
	}
	s.workers.Go(func() { s.renewLease(lease, ids) })
	s.workers.Go(s.watchLease)
	s.workers.Go(s.watchSettings)
	return nil
}

// claim raises the epoch. That waits for the lease row's lock, so
// every commit of the member before is decided by the time it returns.
func (s *Store) claim(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(s.alive, cancel)
	s.writing.Lock()
	defer s.writing.Unlock()
	g := s.group
	s.extended = time.Now()
	err := s.run(s.writer, func() error {
		if err := s.writer.exec(ctx, g.dialect.claim, g.options.Member, g.options.Lease.Microseconds()); err != nil {
			return err
		}
		if err := s.writer.row(ctx, selectEpoch).Scan(&s.epoch); err != nil {
			return err
		}
		return g.probe(ctx, s.writer, s.epoch)
	})
	if err := cmp.Or(s.check(), err); err != nil {
		return err
	}
	s.workers.Go(s.keepWriterAwake)
	if g.dialect.vacuum != "" {
		s.workers.Go(s.vacuumLoop)
	}
	return nil
}

// Epoch counts the group's takeovers, this member's included.
func (s *Store) Epoch() int64 { return s.epoch }

// Lost is closed when the lease is lost, the database fails in any way, or the store is closed.
// The lock is then given up, and every Commit and Read fails at once.
func (s *Store) Lost() <-chan struct{} { return s.alive.Done() }

// Err is nil until Lost is closed. Then it is storage.ErrClosed, or wraps ErrLost with the cause.
func (s *Store) Err() error { return context.Cause(s.alive) }

// lose ends the store, and returns the first reason given.
func (s *Store) lose(cause error) error {
	s.end(fmt.Errorf("%w on %s: %w", ErrLost, s.group, s.group.explain(cause)))
	return s.Err()
}

// Commit implements storage.Store.
func (s *Store) Commit(batch *storage.Batch) error {
	if err := batch.Check(s.writer.longestValue()); err != nil {
		return s.lose(err)
	}
	w := newWrite(batch)
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.write(w)
}

// write also extends the lease row's expiry when that is due. The caller holds writing.
func (s *Store) write(w *write) error {
	if err := s.check(); err != nil {
		return err
	}
	w.epoch = s.epoch
	if s.extensionDue() {
		w.renew = s.group.options.Lease
		s.extended = time.Now()
	}
	if err := s.run(s.writer, func() error { return s.writer.write(s.alive, w) }); err != nil {
		return s.lose(err)
	}
	s.deleted.Add(int64(len(w.deletes)))
	return nil
}

// Read implements storage.Store.
func (s *Store) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	if first.Space == 0 {
		first = storage.Key{Space: 1}
	}
	var p page
	err := s.withReader(func(conn session) error {
		return s.run(conn, func() error {
			p = page{limit: max(limit, 1)}
			epoch, err := conn.read(s.alive, first, last, &p)
			if err == nil && epoch != s.epoch {
				return errDeposed // and the records may be the successor's
			}
			return err
		})
	})
	if err := cmp.Or(err, p.damage); err != nil {
		return nil, err
	}
	return p.records, nil
}

// withReader lends a connection. An error from use ends the store.
func (s *Store) withReader(use func(session) error) error {
	if err := s.check(); err != nil {
		return err
	}
	select {
	case <-s.Lost():
		return s.Err()
	case conn := <-s.readers:
		defer func() { s.readers <- conn }()
		if err := use(conn); err != nil {
			return s.lose(err)
		}
		return nil
	}
}

// Free implements storage.Store. SQL has no way to ask.
func (s *Store) Free() int64 { return storage.Unlimited }

// Close lets a running commit finish, for a lease at most, and hands over to a standby at once.
// It must be called on a lost store too.
func (s *Store) Close() error {
	s.StopWaiting()
	s.writing.Lock()
	s.end(storage.ErrClosed)
	s.writing.Unlock()
	s.workers.Wait()
	for range s.opened.Swap(0) {
		(<-s.readers).close()
	}
	return nil
}
