//go:build databases

package sql_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/sql"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

// longWait is the seconds that these tests hold a member up. It outlasts shortLease and the timeout of an idle writer.
const longWait = 7

// background runs work, and returns the channel that gets its outcome.
func background(work func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- work() }()
	return outcome
}

func await(t *testing.T, outcome <-chan error) error {
	t.Helper()
	select {
	case err := <-outcome:
		return err
	case <-time.After(patience):
		t.Fatal("gave up waiting for the outcome")
		return nil
	}
}

// awaitLongWait waits until a statement has been held up for longWait, and requires the store to last that long.
func awaitLongWait(t *testing.T, db *databasetest.Database, store *sql.Store) {
	t.Helper()
	eventually(t, "a statement has waited for several leases", func() bool {
		must(t, store.Err())
		return db.LockWaits(t, longWait) > 0
	})
}

// endLeaseSession does what the server does when the active member has been silent for a lease.
func endLeaseSession(t *testing.T, db *databasetest.Database) {
	t.Helper()
	query, end := "SELECT IS_USED_LOCK(CONCAT('trestle.lease.', session_id)) FROM trestle_lease", "KILL CONNECTION %d"
	if db.Kind() == databasetest.PostgreSQL {
		query = "SELECT pid FROM pg_locks, trestle_lease WHERE classid = 1953654132 AND objid = session_id::oid"
		end = "SELECT pg_terminate_backend(%d)"
	}
	var id int64
	must(t, db.Admin.QueryRow(query).Scan(&id))
	db.Exec(t, fmt.Sprintf(end, id))
}

func TestLongCommitKeepsTheLease(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		active := join(t, db.URL, shortLease).acquire()
		standby := join(t, db.URL, shortLease)
		standby.standBy()
		// A trigger makes the server as slow over one record as it is over a million.
		if db.Kind() == databasetest.PostgreSQL {
			db.Exec(t, fmt.Sprintf("CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(%d); RETURN NEW; END'", longWait))
			db.Exec(t, "CREATE TRIGGER slow BEFORE INSERT ON trestle_records FOR EACH ROW EXECUTE FUNCTION slow()")
		} else {
			db.Exec(t, fmt.Sprintf("CREATE TRIGGER slow BEFORE INSERT ON trestle_records FOR EACH ROW SET @slept = SLEEP(%d)", longWait))
		}
		must(t, put(active, 1, nil))
		storagetest.Expect(t, active, storagetest.Model{seq(1): nil})
		lines := standby.logged("\n")
		if lines != 1 {
			t.Fatalf("the standby logged %d lines, want only that it stands by", lines)
		}
	})
}

func TestTableLockStallsTheGroup(t *testing.T) {
	t.Parallel()
	// The global read lock stops a whole server, and the limits on statements are the whole server's too.
	limits := map[*databasetest.Kind][]string{
		databasetest.PostgreSQL: {"lock_timeout=1s", "statement_timeout=3s"},
		databasetest.MariaDB:    {"lock_wait_timeout=1", "innodb_lock_wait_timeout=1", "loose_max_statement_time=3"},
	}
	for _, tc := range []struct {
		name string
		kind *databasetest.Kind
		lock []string
	}{
		{"share mode", databasetest.PostgreSQL, []string{"BEGIN", "LOCK TABLE trestle_lease, trestle_records IN SHARE MODE"}},
		{"exclusive mode", databasetest.PostgreSQL, []string{"BEGIN", "LOCK TABLE trestle_lease, trestle_records"}},
		{"read lock", databasetest.MariaDB, []string{"LOCK TABLES trestle_lease READ, trestle_records READ"}},
		{"write lock", databasetest.MariaDB, []string{"LOCK TABLES trestle_lease WRITE, trestle_records WRITE"}},
		{"global read lock", databasetest.MariaDB, []string{"FLUSH TABLES WITH READ LOCK"}},
		{"row lock", databasetest.MariaDB, []string{"BEGIN", "SELECT * FROM trestle_lease FOR UPDATE"}},
	} {
		t.Run(tc.kind.String()+" "+tc.name, func(t *testing.T) {
			t.Parallel()
			db := databasetest.New(t, tc.kind, limits[tc.kind]...).NewDatabase(t)
			m, standby := join(t, db.URL, shortLease), join(t, db.URL, shortLease)
			active := m.acquire()
			standby.standBy()
			dump := db.Session(t)
			dump.Exec(tc.lock...)
			committed := background(func() error { return put(active, 1, nil) })
			read := background(func() error { _, _, err := storage.Get(active, seq(0)); return err })
			awaitLongWait(t, db, active)
			if len(committed) > 0 {
				t.Fatal("the commit returned under the lock")
			}
			dump.Close()
			must(t, errors.Join(await(t, committed), await(t, read)))
			storagetest.Expect(t, active, storagetest.Model{seq(1): nil})
			m.awaitLog("look for a table lock")
			m.awaitLog("has finished the transaction")
			lines := standby.logged("\n")
			if lines != 1 {
				t.Fatalf("the standby logged %d lines, want only that it stands by", lines)
			}
		})
	}
}

func TestTakeoverWaitsForATableLock(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		old := join(t, db.URL, shortLease).acquire()
		takeover := join(t, db.URL, shortLease).standBy()
		dump := db.Session(t)
		dump.Exec("BEGIN", "SELECT * FROM trestle_lease FOR UPDATE")
		must(t, old.Close())
		eventually(t, "the claim has waited for several leases", func() bool { return db.LockWaits(t, longWait) > 0 })
		dump.Close()
		must(t, put(takeover(), 1, nil))
	})
}

func TestCommitIsRepeatedAfterADeadlock(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		active := join(t, db.URL, longLease).acquire()
		must(t, put(active, 1, nil))
		other := db.Session(t)
		// PostgreSQL rolls back the session that looks for a deadlock first, and InnoDB the one that has changed less.
		if db.Kind() == databasetest.PostgreSQL {
			db.Exec(t, "ALTER ROLE "+db.Name+" SET deadlock_timeout = '4s'")
			must(t, active.Close())
			active = join(t, db.URL, longLease).acquire()
			must(t, put(active, 1, nil))
			other.Exec("SET deadlock_timeout = '1h'")
		}
		other.Exec("CREATE TABLE ballast (n int)", "BEGIN", "INSERT INTO ballast VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9)")
		other.Exec("SELECT * FROM trestle_records FOR UPDATE")
		committed := background(func() error { return put(active, 1, []byte("new")) })
		eventually(t, "the commit waits for the record", func() bool { return db.LockWaits(t, 1) > 0 })
		other.Exec("SELECT * FROM trestle_lease FOR UPDATE", "ROLLBACK")
		must(t, await(t, committed))
		storagetest.Expect(t, active, storagetest.Model{seq(1): []byte("new")})
	})
}

func TestMemberThatIsCutOffUnderATableLockNeverCommits(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		proxy, url := db.Proxy(t)
		old := join(t, url, shortLease).acquire()
		takeover := join(t, db.URL, shortLease).standBy()
		dump := db.Session(t)
		dump.Exec("BEGIN", "SELECT * FROM trestle_lease FOR UPDATE")
		committed := background(func() error { return put(old, 1, nil) })
		eventually(t, "the writer waits for the lock", func() bool { return db.LockWaits(t, 1) > 0 })
		proxy.Blackhole()
		expectLost(t, old)
		eventually(t, "the standby has ended the writer's session and waits in its place", func() bool {
			query := "SELECT count(*) FROM information_schema.processlist WHERE id = (SELECT session_id FROM trestle_lease)"
			if db.Kind() == databasetest.PostgreSQL {
				query = "SELECT count(*) FROM pg_stat_activity WHERE pid = (SELECT session_id FROM trestle_lease)"
			}
			var writers int
			must(t, db.Admin.QueryRow(query).Scan(&writers))
			return writers == 0
		})
		dump.Close()
		proxy.Restore()
		expectLine(t, await(t, committed), "no longer active")
		storagetest.Expect(t, takeover(), storagetest.Model{})
	})
}

func TestOneSilentConnectionEndsTheLease(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		proxy, url := db.Proxy(t)
		old := join(t, url, shortLease).acquire()
		takeover := join(t, db.URL, shortLease).standBy()
		proxy.BlackholeConnectionAfter(1 << 20)
		committed := background(func() error { return put(old, 1, storagetest.Noise(1, 2<<20)) })
		expectLine(t, await(t, committed), "no longer active")
		storagetest.Expect(t, takeover(), storagetest.Model{})
	})
}

// A member that takes no lease's lock is of an older release, as during a rolling upgrade.
func TestStandbyHonoursTheExpiryInTheLeaseRow(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		must(t, join(t, db.URL, longLease).acquire().Close())
		older, err := db.User.Conn(t.Context())
		must(t, err)
		defer older.Close()
		lock, id := "SELECT GET_LOCK(CONCAT('trestle.', LEFT(SHA2(DATABASE(), 256), 40)), 30)", "CONNECTION_ID()"
		if db.Kind() == databasetest.PostgreSQL {
			lock, id = "SELECT pg_advisory_lock(1953654131, 'public'::regnamespace::oid::int)", "pg_backend_pid()"
		}
		for _, statement := range []string{lock, "UPDATE trestle_lease SET holder = 'older', session_id = " + id} {
			_, err = older.ExecContext(t.Context(), statement)
			must(t, err)
		}
		standby := join(t, db.URL, shortLease)
		takeover := standby.standBy()
		standby.awaitLog(`"active":"older"`)
		must(t, older.PingContext(t.Context()))
		db.Exec(t, "UPDATE trestle_lease SET expires = '2000-01-01'")
		must(t, put(takeover(), 1, nil))
	})
}
