package sql

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// The lease is a session lock on a connection of its own, which the server ends when it has been
// silent for a lease. A renewal is a query on that connection. It touches no table, so neither a
// long commit nor a table lock can delay it.

// renewalsPerLease leaves most of a lease for a renewal that is late.
const renewalsPerLease = 6

// workTimeout is how long a connection that commits or reads may be silent. It is longer than
// the lease, because such a connection is also silent while a large commit is encoded and sent.
func (g *Group) workTimeout() time.Duration { return max(3*g.options.Lease, 5*time.Second) }

// Held reports whether this member still has the lease by its own monotonic clock. It costs one
// reading of that clock. A member that wakes from a freeze gets false before any timer has fired, so
// call Held before acting on what is in memory. Once it has returned false it always will, and Lost is closed.
func (s *Store) Held() bool { return s.check() == nil }

// check returns the reason why the store has ended, and ends it if the lease has expired.
func (s *Store) check() error {
	if s.alive.Err() != nil {
		return s.Err()
	}
	age := s.leaseAge()
	if age >= s.group.options.Lease {
		return s.lose(fmt.Errorf("its lease of %s was not renewed for %s: the database is unreachable or slow, or this process was paused",
			s.group.options.Lease, age.Round(time.Millisecond)))
	}
	return nil
}

// leaseAge returns the time since the last renewal. It counts from before
// that renewal was sent, so the lease ends here no later than in the database.
func (s *Store) leaseAge() time.Duration {
	return time.Since(s.leased) - time.Duration(s.renewed.Load())
}

func (s *Store) renewalInterval() time.Duration { return s.group.options.Lease / renewalsPerLease }

// sleep waits for d or until the store ends, and reports whether the store is still alive.
func (s *Store) sleep(d time.Duration) bool {
	select {
	case <-s.Lost():
		return false
	case <-time.After(d):
		return true
	}
}

// takeLease opens the lease's connection. The lock is named after the writer's session,
// so the lease of a deposed member can neither block its successor nor protect it.
func (s *Store) takeLease(ctx context.Context, writerID int64) (session, error) {
	conn, err := s.group.connect(ctx, sessionOptions{idleTimeout: s.group.options.Lease})
	if err != nil {
		return nil, err
	}
	s.leased = time.Now()
	var taken bool
	err = conn.row(ctx, s.group.dialect.tryLease, writerID).Scan(&taken)
	if err == nil && !taken {
		err = errors.New("another session has the lease's lock")
	}
	if err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// watchLease ends the store when its lease expires. It never waits
// for the database, so it works even while all other goroutines do.
func (s *Store) watchLease() {
	for s.Held() {
		s.sleep(s.group.options.Lease - s.leaseAge())
	}
}

// renewLease renews the lease for as long as the sessions with these ids work. Commits and reads have no
// deadline, so without that condition one broken connection would stall the group for ever.
func (s *Store) renewLease(conn session, ids []int64) {
	defer conn.close()
	query := s.group.dialect.sessions(ids)
	var lastActivity int64
	progressed := time.Now()
	for s.sleep(s.renewalInterval()-s.leaseAge()) && s.Held() {
		sent := time.Since(s.leased)
		var open int
		var activity int64
		err := conn.row(s.alive, query).Scan(&open, &activity)
		if activity == 0 || activity != lastActivity {
			lastActivity = activity
			progressed = time.Now()
		}
		switch {
		case err != nil:
			_ = s.lose(err)
		case open < len(ids):
			_ = s.lose(errors.New("the database has closed one of this member's connections"))
		case time.Since(progressed) > s.group.workTimeout():
			_ = s.lose(fmt.Errorf("one of this member's connections has made no progress for %s", s.group.workTimeout()))
		default:
			s.renewed.Store(int64(sent))
		}
	}
}

// extendLeaseRow extends the expiry in the lease row while no commit does. A standby
// of a release that knows nothing of the lease's lock goes by that row alone.
func (s *Store) extendLeaseRow() {
	for s.sleep(s.renewalInterval()) {
		s.writing.Lock()
		if s.extensionDue() {
			_ = s.write(new(write)) // A failure ends the store.
		}
		s.writing.Unlock()
	}
}

// extensionDue reports whether the next write should extend the lease row's expiry. The caller holds writing.
func (s *Store) extensionDue() bool { return time.Since(s.extended) >= s.renewalInterval() }

// watchSettings ends the store if somebody turns the database's syncing off. It uses the readers in
// turn, which also keeps the server's idle timeout from ending them.
func (s *Store) watchSettings() {
	for s.sleep(s.renewalInterval()) {
		_ = s.withReader(func(conn session) error { // A failure ends the store.
			_, err := s.group.checkSync(s.alive, conn)
			return err
		})
	}
}
