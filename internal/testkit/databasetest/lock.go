package databasetest

import (
	"context"
	"database/sql"
	"testing"
)

// A Session is one connection as the administrator, which keeps its locks between statements.
type Session struct {
	t    testing.TB
	pool *sql.DB
	conn *sql.Conn
}

// Session opens a connection that lasts until Close or the end of the test.
func (d *Database) Session(t testing.TB) *Session {
	t.Helper()
	s := &Session{t: t, pool: d.server.connect(t, admin, d.Name)}
	var err error
	s.conn, err = s.pool.Conn(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Exec runs statements in turn.
func (s *Session) Exec(statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		if _, err := s.conn.ExecContext(s.t.Context(), statement); err != nil {
			s.t.Fatalf("%s: %v", statement, err)
		}
	}
}

// Close ends the connection, which frees its locks.
func (s *Session) Close() {
	_ = s.conn.Close() // it may be closed already
	_ = s.pool.Close()
}

// LockTables keeps everyone else from reading or writing Trestle's tables, until the session is closed.
func (d *Database) LockTables(t testing.TB) *Session {
	t.Helper()
	s := d.Session(t)
	if d.Kind() == PostgreSQL {
		s.Exec("BEGIN", "LOCK TABLE trestle_lease, trestle_records")
	} else {
		s.Exec("LOCK TABLES trestle_lease WRITE, trestle_records WRITE")
	}
	return s
}

// LockWaits returns how many of the database user's statements have waited for a lock for that many seconds.
func (d *Database) LockWaits(t testing.TB, seconds int) (count int) {
	t.Helper()
	query := "SELECT count(*) FROM information_schema.processlist WHERE user = DATABASE() AND info IS NOT NULL AND time >= ?"
	if d.Kind() == PostgreSQL {
		query = `SELECT count(*) FROM pg_stat_activity WHERE usename = current_database() AND wait_event_type = 'Lock'
			AND state_change < clock_timestamp() - $1::int * interval '1 second'`
	}
	if err := d.Admin.QueryRow(query, seconds).Scan(&count); err != nil {
		t.Fatal(err)
	}
	return count
}

// Kind returns the kind of server that the database is on.
func (d *Database) Kind() *Kind { return d.server.Kind }
