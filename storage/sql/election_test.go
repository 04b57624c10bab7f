//go:build databases

package sql_test

import (
	"context"
	"errors"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/sql"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func TestCloseHandsOver(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		first := joinAs(t, db.URL, sql.Options{Name: "dc1", Member: "first", Lease: longLease}).acquire()
		standby := join(t, db.URL, longLease)
		takeover := standby.standBy()
		standby.awaitLog(`"active":"first"`)
		must(t, errors.Join(put(first, 1, nil), first.Err(), first.Close()))
		second := takeover()
		<-first.Lost()
		if !errors.Is(first.Err(), storage.ErrClosed) || second.Epoch() != first.Epoch()+1 {
			t.Errorf("Err = %v, and epoch %d follows %d", first.Err(), second.Epoch(), first.Epoch())
		}
		storagetest.Expect(t, second, storagetest.Model{seq(1): nil})
	})
}

func TestStandbyStopsWithItsContext(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		join(t, db.URL, longLease).acquire()
		standby, outcome := join(t, db.URL, longLease), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, err := standby.Acquire(ctx)
			outcome <- err
		}()
		standby.awaitLog("standing by")
		cancel()
		if err := <-outcome; !errors.Is(err, context.Canceled) {
			t.Fatalf("Acquire = %v", err)
		}
	})
}

func TestIdleMemberKeepsItsPlace(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		active, standby := join(t, db.URL, shortLease).acquire(), join(t, db.URL, shortLease)
		standby.standBy()
		seen := map[string]bool{}
		eventually(t, "two leases' worth of renewals have passed", func() bool {
			var expires string
			must(t, errors.Join(db.Admin.QueryRow("SELECT expires FROM trestle_lease").Scan(&expires), active.Err()))
			seen[expires] = true
			return len(seen) > 12
		})
		must(t, put(active, 1, nil))
		storagetest.Expect(t, active, storagetest.Model{seq(1): nil})
		lines := standby.logged("\n")
		if !active.Held() || lines != 1 {
			t.Fatalf("Held = %t, and the standby logged %d lines", active.Held(), lines)
		}
	})
}

func TestPartitionEndsTheLease(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		proxy, url := db.Proxy(t)
		m := join(t, url, shortLease)
		old, takeover := m.acquire(), join(t, db.URL, shortLease).standBy()
		must(t, put(old, 1, nil))
		proxy.Blackhole()
		if put(old, 2, nil) == nil {
			t.Fatal("a commit succeeded across the partition")
		}
		expectLost(t, old)
		must(t, old.Close())
		active := takeover()
		proxy.Restore() // The commit arrives late.
		m.standBy()
		storagetest.Expect(t, active, storagetest.Model{seq(1): nil})
	})
}

// The writer's own timeouts are hours, so only the standby can end its session.
func TestStandbyEvictsAMemberFrozenInATransaction(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		proxy, url := db.Proxy(t)
		old := join(t, url, longLease).acquire()
		db.Exec(t, "UPDATE trestle_lease SET expires = '2000-01-01'")
		var batch storage.Batch
		for n := range 8 {
			batch.Put(seq(n), storagetest.Noise(1, 1<<20))
		}
		proxy.BlackholeAfter(4 << 20)
		outcome := make(chan error, 1)
		go func() { outcome <- old.Commit(&batch) }()
		eventually(t, "the commit is stuck", proxy.Holding)
		eventually(t, "it has locked the lease row", func() bool {
			_, err := db.Admin.Exec("SELECT 1 FROM trestle_lease FOR UPDATE NOWAIT")
			return err != nil
		})
		endLeaseSession(t, db)
		active := join(t, db.URL, longLease).acquire()
		proxy.Restore()
		if <-outcome == nil {
			t.Fatal("the deposed member committed")
		}
		expectLost(t, old)
		storagetest.Expect(t, active, storagetest.Model{})
	})
}

func TestStandbyEvictsAWinnerThatNeverClaimedTheLease(t *testing.T) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) {
		db := server.NewDatabase(t)
		frozen, err := db.User.Conn(t.Context())
		must(t, err)
		defer frozen.Close()
		lock := "SELECT GET_LOCK(CONCAT('trestle.', LEFT(SHA2(DATABASE(), 256), 40)), 0)"
		if server.Kind == databasetest.PostgreSQL {
			lock = "SELECT pg_advisory_lock(1953654131, 'public'::regnamespace::oid::int)"
		}
		_, err = frozen.ExecContext(t.Context(), lock)
		must(t, err)
		m := join(t, db.URL, shortLease)
		m.acquire()
		m.awaitLog("ending its session")
	})
}

// Here the member keeps its connection and its lock, so only the epoch stands in its way.
func TestEpochFencesCommitsAndReads(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		m := join(t, db.URL, longLease)
		for _, use := range []func(*sql.Store) error{
			func(s *sql.Store) error { return put(s, 1, nil) },
			func(s *sql.Store) error { _, err := s.Read(seq(0), seq(9), 1); return err },
			func(s *sql.Store) error { _, _, err := storage.Get(s, seq(0)); return err },
		} {
			store := m.acquire()
			db.Exec(t, "UPDATE trestle_lease SET epoch = epoch + 1")
			expectLine(t, use(store), "another member has taken over")
			expectLost(t, store)
		}
		storagetest.Expect(t, m.acquire(), storagetest.Model{})
	})
}

func TestCommitWaitsForATakeoverUnderWay(t *testing.T) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) {
		db := server.NewDatabase(t)
		store := join(t, db.URL, longLease).acquire()
		takeover, err := db.Admin.Begin()
		must(t, err)
		defer func() { _ = takeover.Rollback() }()
		_, err = takeover.Exec("UPDATE trestle_lease SET epoch = epoch + 1")
		must(t, err)
		outcome := make(chan error, 1)
		go func() { outcome <- put(store, 1, nil) }()
		query := "SELECT count(*) FROM information_schema.processlist WHERE user = DATABASE() AND info LIKE '%FOR UPDATE%'"
		if server.Kind == databasetest.PostgreSQL {
			query = "SELECT count(*) FROM pg_stat_activity WHERE usename = current_database() AND wait_event_type = 'Lock'"
		}
		eventually(t, "the commit waits for the row", func() bool {
			var waiting int
			must(t, db.Admin.QueryRow(query).Scan(&waiting))
			return waiting > 0 || len(outcome) > 0
		})
		must(t, takeover.Commit())
		expectLine(t, <-outcome, "another member has taken over")
	})
}

func TestCommitWithALostReplyIsNotConfirmed(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		proxy, url := db.Proxy(t)
		m := join(t, url, longLease)
		store, outcome := m.acquire(), make(chan error, 1)
		proxy.HoldReplies()
		go func() { outcome <- put(store, 1, nil) }()
		eventually(t, "the commit has landed", func() bool {
			var rows int
			must(t, db.Admin.QueryRow("SELECT count(*) FROM trestle_records").Scan(&rows))
			return rows == 1
		})
		proxy.Cut()
		if <-outcome == nil {
			t.Fatal("the commit was confirmed")
		}
		expectLost(t, store)
		proxy.Restore()
		storagetest.Expect(t, m.acquire(), storagetest.Model{seq(1): nil})
	})
}

func TestUnreachableDatabaseIsLoggedOncePerCause(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		proxy, url := db.Proxy(t)
		proxy.Cut()
		m := join(t, url, shortLease)
		outcome := m.start()
		eventually(t, "it has tried several times", func() bool { return proxy.Accepted() >= 8 })
		lines := m.logged("waiting for the database")
		if lines != 1 {
			t.Errorf("it logged %d lines, want 1", lines)
		}
		proxy.Restore()
		m.succeeds(outcome)
	})
}

func TestGroupComesBackAfterTheDatabaseCrashes(t *testing.T) {
	onEachServer(t, func(t *testing.T, shared *databasetest.Server) {
		server := databasetest.New(t, shared.Kind)
		db := server.NewDatabase(t)
		old, standby := join(t, db.URL, sql.DefaultLease).acquire(), join(t, db.URL, sql.DefaultLease)
		takeover := standby.standBy()
		must(t, put(old, 1, []byte("confirmed")))
		server.Kill()
		expectLost(t, old)
		standby.awaitLog("connection refused")
		server.Restart(t)
		storagetest.Expect(t, takeover(), storagetest.Model{seq(1): []byte("confirmed")})
	})
}
