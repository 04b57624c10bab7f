package sql

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The group's lock has "tres" as a number and the schema as its keys, so each schema can hold a group.
// The lease's lock has the next number and the writer's process id.
const (
	postgresLockClass  = "1953654131"
	postgresLeaseClass = "1953654132"
	postgresSchema     = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
)

var postgresDialect = dialect{
	tryLock: "SELECT pg_try_advisory_lock(" + postgresLockClass + ", " + postgresSchema + "::int)",
	lockHolder: `SELECT coalesce(max(pid), 0) FROM pg_locks
		WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = ` + postgresLockClass + ` AND objid = ` + postgresSchema + `
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
	evict: "SELECT pg_terminate_backend(%d)",
	create: []string{
		"CREATE TABLE IF NOT EXISTS trestle_records (k bytea PRIMARY KEY, v bytea NOT NULL)",
		"ALTER TABLE trestle_records ALTER v SET STORAGE EXTERNAL", // compressing costs more than it saves
		`CREATE TABLE IF NOT EXISTS trestle_lease (id int PRIMARY KEY, version int NOT NULL, name text NOT NULL,
			epoch bigint NOT NULL, session_id bigint NOT NULL, holder text NOT NULL, expires timestamptz NOT NULL)`,
	},
	enrol: "INSERT INTO trestle_lease VALUES (1, $1, $2, 0, 0, '', clock_timestamp())",
	claim: `UPDATE trestle_lease SET epoch = epoch + 1, session_id = pg_backend_pid(), holder = $1,
		expires = clock_timestamp() + $2::bigint * interval '1 microsecond' WHERE id = 1`,
	lease:    "SELECT session_id, holder, expires < clock_timestamp() FROM trestle_lease WHERE id = 1",
	tryLease: "SELECT pg_try_advisory_lock(" + postgresLeaseClass + ", $1::int)",
	leaseHeld: `SELECT count(*) > 0 FROM pg_locks
		WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid = ` + postgresLeaseClass + ` AND objid = $1::int::oid`,
	register:       "SELECT pg_backend_pid()",
	sessions:       postgresSessions,
	lockCreation:   "SELECT pg_advisory_lock(" + postgresLockClass + ", 0)",
	unlockCreation: "SELECT pg_advisory_unlock(" + postgresLockClass + ", 0)",
	vacuum:         "VACUUM (SKIP_LOCKED, TRUNCATE %t) trestle_records",
	classify:       classifyPostgres,
	describe:       describePostgres,
}

// postgresSessions also gives the oldest activity of a session that the server waits for,
// since no timeout of PostgreSQL's covers a client that falls silent within a pipeline.
func postgresSessions(ids []int64) string {
	var list []string
	for _, id := range ids {
		list = append(list, strconv.FormatInt(id, 10))
	}
	return `SELECT count(*), coalesce(extract(epoch FROM min(state_change) FILTER (WHERE wait_event_type = 'Client')) * 1e6, 0)::bigint
		FROM pg_stat_activity WHERE pid IN (` + strings.Join(list, ", ") + ")"
}

// postgresPassing has the classes of errors that may pass: of the connection, a read-only server,
// a rollback, a lack of resources, a busy object, a start or shutdown, the system and the server itself.
var postgresPassing = []string{"08", "25", "40", "53", "55", "57", "58", "XX"}

func classifyPostgres(err error) fault {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return faultConnection
	}
	switch answer.Code {
	case "28000", "28P01":
		return faultLogin
	case "3D000":
		return faultNoDatabase
	case "42501":
		return faultRights
	case "42P01":
		return faultNoTable
	case "22012": // the fence's division by zero
		return faultFenced
	case "40P01":
		return faultDeadlock
	case "08P01", "55P02": // a protocol violation, and a setting that a session cannot change
		return faultPermanent
	}
	if !slices.ContainsFunc(postgresPassing, func(class string) bool { return strings.HasPrefix(answer.Code, class) }) {
		return faultPermanent
	}
	if answer.SeverityUnlocalized != "ERROR" {
		return faultConnection
	}
	return faultOther
}

// describePostgres picks the cause out of pgx's list of attempts with and without TLS.
func describePostgres(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Message
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Error()
	}
	return err.Error()
}

func configurePostgres(u *url.URL) (connector, error) {
	config, err := pgx.ParseConfig(u.String())
	if err != nil {
		// pgx quotes the URL before the reason, and hides only some ways to spell a password.
		text := err.Error()
		if at := strings.LastIndex(text, "`: "); at >= 0 {
			return nil, errors.New("has a bad setting: " + text[at+3:] + "; correct it or remove it")
		}
		return nil, errors.New("has a bad setting")
	}
	// The other modes would not send a commit as one transaction in one round trip.
	config.DefaultQueryExecMode, config.StatementCacheCapacity = pgx.QueryExecModeCacheStatement, 64
	if err := applyParameters(&config.Config); err != nil {
		return nil, err
	}
	return func(ctx context.Context, options sessionOptions) (session, error) {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil && failedPostgresHandshake(err) {
			return nil, handshakeError{err}
		}
		if err != nil {
			return nil, err
		}
		s := postgresSession{conn: conn, pathInURL: setsSearchPath(config.RuntimeParams)}
		if err := s.configure(ctx, options); err != nil {
			s.close()
			return nil, err
		}
		return s, nil
	}, nil
}

// failedPostgresHandshake goes by what an error of connecting is not, since pgx gives its own refusals no type.
func failedPostgresHandshake(err error) bool {
	if errors.As(err, new(*pgconn.PgError)) {
		return false
	}
	if failedTLS(err) {
		return true
	}
	for _, passing := range []error{context.Canceled, pgconn.ErrConnClosed, pgconn.ErrReadOnlyConnection, pgconn.ErrStandbyConnection} {
		if errors.Is(err, passing) {
			return false
		}
	}
	return !closedByPeer(err) && !errors.As(err, new(net.Error))
}

type postgresSession struct {
	conn      *pgx.Conn
	pathInURL bool // whether the operator has chosen the search path, so that no other schema counts
}

// A queue's table swings between empty and huge faster than its statistics
// follow, so the planner is left no choice but the index. Statements have
// no time limit, since one that failed at a table lock would depose the member.
const postgresSettings = `SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
	('idle_session_timeout', '%[1]d'), ('idle_in_transaction_session_timeout', '%[1]d'), ('tcp_user_timeout', '%[1]d'),
	('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
	('default_transaction_isolation', 'read committed'),
	('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),
	('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('jit', 'off'), ('plan_cache_mode', 'force_generic_plan')
	) AS ours (name, wanted) USING (name)`

func (s postgresSession) configure(ctx context.Context, options sessionOptions) error {
	if err := s.exec(ctx, fmt.Sprintf(postgresSettings, options.idleTimeout.Milliseconds())); err != nil {
		return err
	}
	// This frees the lock of a member that dies during a long statement. Not every server can do it.
	if err := s.exec(ctx, "SET client_connection_check_interval = 500"); err != nil && classifyPostgres(err) == faultConnection {
		return err
	}
	if options.schema == "" {
		return nil
	}
	return s.useSchema(ctx, options.schema)
}

func (s postgresSession) inspect(ctx context.Context) error {
	var hasIdleTimeout bool
	if err := s.row(ctx, "SELECT current_setting('idle_session_timeout', true) IS NOT NULL").Scan(&hasIdleTimeout); err != nil {
		return err
	}
	if !hasIdleTimeout {
		return refusal{errors.New("it has no idle_session_timeout, which ends a frozen member's lease; use PostgreSQL 14 or later")}
	}
	return nil
}

func (s postgresSession) syncRisks(ctx context.Context) ([]string, error) {
	rows, _ := s.conn.Query(ctx, `SELECT name || ' is off; turn it on'
			FROM unnest(ARRAY['fsync', 'full_page_writes', 'synchronous_commit']) AS name WHERE current_setting(name) = 'off'
		UNION ALL SELECT relname || ' is unlogged; run ALTER TABLE ' || relname || ' SET LOGGED' FROM pg_class
			WHERE oid IN (to_regclass('trestle_records'), to_regclass('trestle_lease')) AND relpersistence <> 'p'`)
	return pgx.CollectRows(rows, pgx.RowTo[string]) // it returns Query's error too
}

func (s postgresSession) exec(ctx context.Context, statement string, args ...any) error {
	_, err := s.conn.Exec(ctx, statement, args...)
	return err
}

func (s postgresSession) row(ctx context.Context, query string, args ...any) scanner {
	return s.conn.QueryRow(ctx, query, args...)
}

func (s postgresSession) close() {
	ctx, cancel := context.WithTimeout(context.Background(), pollInterval)
	defer cancel()
	_ = s.conn.Close(ctx) // the socket is closed whatever this says
	// After an aborted statement pgx takes its time over closing, and the lock would stay with it.
	_ = s.conn.PgConn().Conn().Close()
}
