//go:build databases

package sql_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage/sql"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

var unsynced = sql.Options{Name: "dc1", Lease: longLease, AllowUnsynced: true}

func TestDatabaseThatDoesNotSyncIsRefusedUnlessAllowed(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		kind            *databasetest.Kind
		settings, risks []string
	}{
		{
			databasetest.PostgreSQL,
			[]string{"fsync=off", "full_page_writes=off"},
			[]string{"fsync is off", "full_page_writes is off"},
		},
		{
			databasetest.MariaDB,
			[]string{"innodb_flush_log_at_trx_commit=2", "log_bin=binlog", "sync_binlog=0", "innodb_flush_method=nosync"},
			[]string{"innodb_flush_log_at_trx_commit is 2", "sync_binlog is 0", "innodb_flush_method is nosync"},
		},
	} {
		t.Run(tc.kind.String(), func(t *testing.T) {
			t.Parallel()
			db := databasetest.New(t, tc.kind, tc.settings...).NewDatabase(t)
			join(t, db.URL, longLease).expectRefusal(append(tc.risks, "allow_unsynced = true")...)

			allowed := joinAs(t, db.URL, unsynced)
			must(t, put(allowed.acquire(), 1, nil))
			for _, risk := range tc.risks {
				allowed.awaitLog(risk)
			}
			// A standby is refused at its start, and not only when it is needed.
			join(t, db.URL, longLease).expectRefusal(tc.risks...)
		})
	}
}

func TestUnloggedTableIsRefused(t *testing.T) {
	db := newPostgreSQLDatabase(t)
	must(t, join(t, db.URL, longLease).acquire().Close())
	db.Exec(t, "ALTER TABLE trestle_records SET UNLOGGED")
	join(t, db.URL, longLease).expectRefusal("trestle_records is unlogged", "SET LOGGED")
}

func TestSynchronousCommitIsTurnedOn(t *testing.T) {
	db := newPostgreSQLDatabase(t)
	db.Exec(t, forUser(db, "ALTER DATABASE USERNAME SET synchronous_commit = off"))
	m := join(t, db.URL, longLease)
	must(t, m.acquire().Close())
	db.Exec(t, "ALTER TABLE trestle_records ADD CHECK (current_setting('synchronous_commit') = 'on')")
	must(t, put(m.acquire(), 1, nil))
}

func TestGroupWaitsWhileSyncingIsTurnedOff(t *testing.T) {
	onEachServer(t, func(t *testing.T, shared *databasetest.Server) {
		db := databasetest.New(t, shared.Kind).NewDatabase(t)
		off, on := []string{"SET GLOBAL innodb_flush_log_at_trx_commit = 0"}, []string{"SET GLOBAL innodb_flush_log_at_trx_commit = 1"}
		if db.Kind() == databasetest.PostgreSQL {
			off = []string{"ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()"}
			on = []string{"ALTER SYSTEM RESET fsync", "SELECT pg_reload_conf()"}
		}
		m, admin := join(t, db.URL, shortLease), db.Session(t)
		store := m.acquire()
		must(t, put(store, 1, nil))
		admin.Exec(off...)
		expectLost(t, store)
		outcome := m.start()
		m.awaitLog("can lose confirmed messages")
		admin.Exec(on...)
		storagetest.Expect(t, m.succeeds(outcome), storagetest.Model{seq(1): nil})
	})
}
