package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/storage"
)

// readerCount is the number of connections for reads. Reads have their own, so that they never hold up a commit.
const readerCount = 2

// ErrLost marks every error of a Store that has stopped being the active member's.
var ErrLost = errors.New("this member is no longer active")

// Store is the active member's storage.Store. It lasts for one epoch: the first error ends it for good.
type Store struct {
	group *Group
	epoch int64

	alive context.Context // alive is cancelled when the store ends, which aborts every call to the database.
	end   context.CancelCauseFunc

	stopping chan struct{} // stopping is closed by StopWaiting.
	stopOnce sync.Once

	leased  time.Time    // leased is when the lease's lock was requested.
	renewed atomic.Int64 // renewed is the time from leased until the last successful renewal was sent.

	writing  sync.Mutex // writing guards writer and extended.
	writer   session    // writer is the connection that holds the group's lock.
	extended time.Time  // extended is when the lease row's expiry was last moved.

	readers chan session // readers holds the read connections that are idle.
	opened  atomic.Int32 // opened counts all read connections.

	deleted    atomic.Int64  // deleted counts the rows deleted since the last vacuum.
	wakeVacuum chan struct{} // wakeVacuum holds a token after a deletion.

	workers sync.WaitGroup
}

var _ storage.Store = (*Store)(nil)

// newStore takes over the session that has the group's lock. The caller closes the store.
func newStore(g *Group, writer session) *Store {
	s := &Store{group: g, writer: writer, readers: make(chan session, readerCount), stopping: make(chan struct{})}
	s.wakeVacuum = make(chan struct{}, 1)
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

// claim raises the epoch. That waits for the lease row's lock, so every commit
// of the previous active member has succeeded or failed by the time claim returns.
func (s *Store) claim(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(s.alive, cancel)
	s.writing.Lock()
	defer s.writing.Unlock()
	g := s.group
	s.extended = time.Now()
	err := s.run(s.writer, func() error {
		if err := s.writer.exec(ctx, g.dialect.claim, g.holderText(), g.options.Lease.Microseconds()); err != nil {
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
	s.workers.Go(s.extendLeaseRow)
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
	if err := batch.Check(s.writer.maxValueSize()); err != nil {
		return s.lose(err)
	}
	w := newWrite(batch)
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.write(w)
}

// write runs one transaction, which also extends the lease row's expiry when that is due. The caller holds writing.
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
	if len(w.deletes) > 0 {
		s.deleted.Add(int64(len(w.deletes)))
		select {
		case s.wakeVacuum <- struct{}{}:
		default:
		}
	}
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
				return errDeposed // The records may be those of the member that took over.
			}
			return err
		})
	})
	if err := cmp.Or(err, p.damage); err != nil {
		return nil, err
	}
	return p.records, nil
}

// withReader calls use with an idle read connection. An error from use ends the store.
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

// AwaitCatchUp implements storage.Store. No work of this store's holds up a commit.
func (*Store) AwaitCatchUp() {}

// Free implements storage.Store. SQL has no way to ask for the free space, so Free returns storage.Unlimited.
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

// StopWaiting sets a time limit: from now on, a commit or read that has taken longer than a lease ends the store.
// A member that is shutting down calls it, so that a table lock cannot keep its process alive.
func (s *Store) StopWaiting() {
	s.stopOnce.Do(func() { close(s.stopping) })
}

// run runs a transaction on conn for as long as the database needs, which may be the length of a dump.
// It repeats a transaction that the server has rolled back to break a deadlock, since that outcome is known.
func (s *Store) run(conn session, transaction func() error) error {
	done := make(chan struct{})
	defer close(done)
	overdue := time.AfterFunc(s.group.options.Lease, func() { s.watchOverdue(done) })
	defer overdue.Stop()
	for {
		err := transaction()
		if err == nil || s.group.dialect.classify(err) != kindDeadlock {
			return err
		}
		// MySQL would commit whatever is left of a transaction when the next one starts.
		if err := conn.exec(s.alive, "ROLLBACK"); err != nil {
			return err
		}
	}
}

// watchOverdue logs a transaction that has taken longer than a lease, and abandons it if the member shuts down.
func (s *Store) watchOverdue(done <-chan struct{}) {
	if !s.Held() {
		return
	}
	log := s.group.options.Log
	started := time.Now().Add(-s.group.options.Lease)
	log.Warn().Msg("a transaction is waiting for the database, and clients wait with it; look for a table lock, such as one that a database dump holds")
	select {
	case <-s.stopping:
		_ = s.lose(errAbandoned)
	case <-done:
		if s.Held() {
			log.Info().Stringer("waited", time.Since(started).Round(time.Millisecond)).Msg("the database has finished the transaction")
		}
	}
}

// A write is a batch cut down to one change for each key, so that their order no longer matters.
type write struct {
	epoch   int64
	renew   time.Duration // renew is how far to extend the lease, or 0.
	puts    []storage.Change
	deletes []storage.Change
}

func newWrite(batch *storage.Batch) *write {
	changes := slices.AppendSeq(make([]storage.Change, 0, 8), storage.Changes(batch.Bytes()))
	slices.SortFunc(changes, func(a, b storage.Change) int {
		return cmp.Or(a.Key.Compare(b.Key), cmp.Compare(a.Offset, b.Offset))
	})
	w := &write{puts: changes[:0]}
	for len(changes) > 0 {
		count := 1
		for count < len(changes) && changes[count].Key == changes[0].Key {
			count++
		}
		first, last := changes[0], changes[count-1]
		switch {
		case last.Op != storage.OpDelete:
			w.puts = append(w.puts, last)
		case first.Op != storage.OpInsert:
			w.deletes = append(w.deletes, last)
		}
		changes = changes[count:]
	}
	return w
}

// statementSize is about how many bytes of changes go into one statement.
const statementSize = 1 << 20

// nextStatement cuts off the changes for one statement: at least one, and at most rows.
func nextStatement(changes []storage.Change, rows int) (now, later []storage.Change) {
	count := 1
	size := len(changes[0].Sealed)
	for count < min(rows, len(changes)) {
		size += len(changes[count].Sealed)
		if size > statementSize {
			break
		}
		count++
	}
	return changes[:count], changes[count:]
}
