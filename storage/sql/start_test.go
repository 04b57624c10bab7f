//go:build databases

package sql_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage/sql"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func TestMembersThatStartTogetherTakeTurns(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var members sync.WaitGroup
		for range 4 {
			m := join(t, db.URL, longLease)
			members.Go(func() {
				store, err := m.Acquire(ctx)
				if err == nil {
					err = errors.Join(put(store, int(store.Epoch()), nil), store.Close())
				}
				if err != nil || m.logged(`"level":"warn"`) > 0 {
					t.Errorf("a member warned or failed: %v", err)
				}
			})
		}
		members.Wait()
		storagetest.Expect(t, join(t, db.URL, longLease).acquire(), storagetest.Model{seq(1): nil, seq(2): nil, seq(3): nil, seq(4): nil})
	})
}

func TestHalfMadeTablesAreFinished(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		m := join(t, db.URL, longLease)
		for _, undo := range []string{"DELETE FROM trestle_lease", "DROP TABLE trestle_lease"} {
			must(t, m.acquire().Close())
			db.Exec(t, undo)
		}
		must(t, put(m.acquire(), 1, nil))
	})
}

func TestWrongURLIsNamedAtTheStart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		wrongPassword := strings.Replace(db.URL, databasetest.Password, databasetest.Password+"x", 1)
		join(t, wrongPassword, 0).expectRefusal("check the user and password", db.Name)
		join(t, db.URL+"absent", 0).expectRefusal("create the database", db.Name+"absent")
	})
}

func TestMissingRightsAreNamedAtTheStart(t *testing.T) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) {
		empty, used := server.NewDatabase(t), server.NewDatabase(t)
		must(t, join(t, used.URL, longLease).acquire().Close())
		if server.Kind == databasetest.PostgreSQL {
			empty.Exec(t, "REVOKE CREATE ON SCHEMA public FROM pg_database_owner, public")
			used.Exec(t, "REVOKE DELETE ON trestle_records FROM "+used.Name)
		} else {
			empty.Exec(t, "REVOKE CREATE ON "+empty.Name+".* FROM "+empty.Name)
			used.Exec(t, "REVOKE DELETE ON "+used.Name+".* FROM "+used.Name)
		}
		join(t, empty.URL, 0).expectRefusal("denied", "let the user create tables")
		join(t, used.URL, 0).expectRefusal("denied", "trestle_records")
	})
}

func TestOtherNameIsRefusedEvenAsAStandby(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		active := join(t, db.URL, longLease).acquire()
		joinAs(t, db.URL, sql.Options{Name: "DC1"}).expectRefusal(`set name = "dc1"`)
		must(t, put(active, 1, nil))
	})
}

func TestStandbyRefusesTablesUpgradedWhileItWaited(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		active, standby := join(t, db.URL, longLease).acquire(), join(t, db.URL, longLease)
		outcome := standby.start()
		standby.awaitLog("standing by")
		db.Exec(t, "UPDATE trestle_lease SET version = 2")
		must(t, active.Close())
		_, err := outcome()
		expectLine(t, err, "version 2", "run the newer release")
	})
}

func TestMissingRecordsTableIsDamage(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		m := join(t, db.URL, longLease)
		must(t, m.acquire().Close())
		db.Exec(t, "DROP TABLE trestle_records")
		m.expectRefusal("damaged", "trestle_records is missing")
	})
}

func TestUnfitMariaDB(t *testing.T) {
	t.Parallel()
	db := databasetest.New(t, databasetest.MariaDB, "sql_mode=NO_BACKSLASH_ESCAPES,ANSI_QUOTES", "character_set_server=gbk").NewDatabase(t)
	m, awkward := join(t, db.URL, longLease), []byte("\xbf'\xbf\\ \\'")
	store := m.acquire()
	must(t, put(store, 1, awkward))
	storagetest.Expect(t, store, storagetest.Model{seq(1): awkward})
	must(t, store.Close())

	db.Exec(t, "ALTER TABLE trestle_records ENGINE = MyISAM")
	m.expectRefusal("MyISAM", "ENGINE = InnoDB")
	db.Exec(t, "SET GLOBAL max_allowed_packet = 4194304")
	m.expectRefusal("max_allowed_packet", "16M")
}

func TestLibpqParametersAreTaken(t *testing.T) {
	db := newPostgreSQLDatabase(t)
	const parameters = "?keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=9000" +
		"&connect_timeout=5&gssencmode=disable&sslcompression=0&ssl_min_protocol_version=TLSv1.2&fallback_application_name=dc1" +
		"&load_balance_hosts=disable&client_encoding=UTF8&statement_timeout=5000&options=-c%20work_mem%3D8MB"
	must(t, put(join(t, db.URL+parameters, longLease).acquire(), 1, nil))
}

func TestPermanentErrorEndsTheStart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		if db.Kind() == databasetest.MariaDB {
			// MariaDB offers no TLS here and MySQL a self-signed certificate, and the two errors differ in case.
			_, err := join(t, db.URL+"?tls=true", 0).start()()
			expectLine(t, errors.New(strings.ToLower(fmt.Sprint(err))), "tls", "check the url's parameters")
			db.Exec(t, forUser(db, "ALTER USER USERNAME ACCOUNT LOCK"))
			join(t, db.URL, 0).expectRefusal("locked", "check the URL's parameters")
			return
		}
		for parameters, cause := range map[string]string{
			"options=-c%20no_such_setting%3D1":  "no_such_setting",
			"options=-c%20shared_buffers%3D1GB": "shared_buffers",
			"options=nonsense":                  "nonsense",
			"timezone=Nowhere":                  "Nowhere",
			"sslmode=require":                   "refused TLS",
			"require_auth=md5":                  "require_auth",
		} {
			join(t, db.URL+"?"+parameters, 0).expectRefusal(cause, "check the URL's parameters")
		}
	})
}

func TestPassingErrorIsWaitedOutAtTheStart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		limit := "ALTER USER USERNAME WITH MAX_USER_CONNECTIONS "
		if db.Kind() == databasetest.PostgreSQL {
			limit = "ALTER USER USERNAME CONNECTION LIMIT "
		}
		db.Exec(t, forUser(db, limit+"1"))
		m := join(t, db.URL, longLease)
		outcome := m.start()
		m.awaitLog("waiting for the database")
		db.Exec(t, forUser(db, limit+"20"))
		m.succeeds(outcome)
	})
}
