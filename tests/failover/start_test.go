//go:build databases && unix

package failover_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func wantRefused(t *testing.T, m *member, texts ...string) {
	t.Helper()
	if code := m.Wait(); code != 1 {
		t.Errorf("the exit code is %d, want 1", code)
	}
	wantLog(t, m, texts...)
}

func TestWrongURLIsNamedAtTheStart(t *testing.T) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) {
		d := server.NewDatabase(t)
		wrongPassword := strings.Replace(d.URL, databasetest.Password, databasetest.Password+"-not", 1)
		wantRefused(t, gatewaytest.Join(t, "", "--store", wrongPassword), "check the user and password")

		// MariaDB says that a database is missing only to a user with rights in it.
		if server.Kind == databasetest.MariaDB {
			d.Exec(t, fmt.Sprintf("GRANT ALL ON %smissing.* TO %[1]s", d.Name))
		}
		wantRefused(t, gatewaytest.Join(t, "", "--store", d.URL+"missing"), d.Name+"missing", "create the database")

		d.Exec(t, fmt.Sprintf(map[*databasetest.Kind]string{
			databasetest.PostgreSQL: "REVOKE CREATE ON SCHEMA public FROM PUBLIC, pg_database_owner, %s",
			databasetest.MariaDB:    "REVOKE CREATE ON %s.* FROM %[1]s",
		}[server.Kind], d.Name))
		wantRefused(t, gatewaytest.Join(t, "", "--store", d.URL), "let the user create tables")
	})
}

func TestOtherNameAndNewerSchemaAreRefusedWithTheFix(t *testing.T) {
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		wantRefused(t, gatewaytest.Join(t, settings("other", longLease), "--store", p.database.URL), `set name = "dc"`)
		p.database.Exec(t, "UPDATE trestle_lease SET version = version + 1")
		p.standby.Crash()
		wantRefused(t, p.standby, "run the newer release")
		drain(p.active, "/queue/jobs")
	})
}

func TestDatabaseThatDoesNotSyncIsRefusedUnlessAllowed(t *testing.T) {
	onEachServer(t, func(t *testing.T, shared *databasetest.Server) {
		const warning = "can lose confirmed messages"
		setting := map[*databasetest.Kind][2]string{
			databasetest.PostgreSQL: {"fsync", "off"}, databasetest.MariaDB: {"innodb_flush_log_at_trx_commit", "2"},
		}[shared.Kind]
		careless, risk := databasetest.New(t, shared.Kind, setting[0]+"="+setting[1]), setting[0]+" is "+setting[1]
		wantRefused(t, gatewaytest.Join(t, "", "--store", careless.NewDatabase(t).URL), warning, risk, "allow_unsynced = true")
		wantLog(t, startPair(t, careless, "storage.allow_unsynced = true").active, warning, risk)
		if strings.Contains(startPair(t, shared, "").active.Log(), warning) {
			t.Error("a server with its defaults draws the warning")
		}
	})
}

func TestSecondProcessOnAFolderIsToldWhoHoldsIt(t *testing.T) {
	t.Parallel()
	first := gatewaytest.Join(t, "")
	wantRefused(t, gatewaytest.Join(t, "", "--data", filepath.Join(first.Dir, "data")), fmt.Sprint("locked by process ", first.PID()))
	drain(first, "/queue/jobs")
}
