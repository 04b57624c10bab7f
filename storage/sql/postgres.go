package sql

import (
	"context"
	stdsql "database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/trestle-mq/trestle/storage"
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
	terminate: "SELECT pg_terminate_backend(%d)",
	create: []string{
		"CREATE TABLE IF NOT EXISTS trestle_records (k bytea PRIMARY KEY, v bytea NOT NULL)",
		"ALTER TABLE trestle_records ALTER v SET STORAGE EXTERNAL", // Compressing costs more than it saves.
		`CREATE TABLE IF NOT EXISTS trestle_lease (id int PRIMARY KEY, version int NOT NULL, name text NOT NULL,
			epoch bigint NOT NULL, session_id bigint NOT NULL, holder text NOT NULL, expires timestamptz NOT NULL)`,
	},
	insertLease: "INSERT INTO trestle_lease VALUES (1, $1, $2, 0, 0, '', clock_timestamp())",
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

// postgresSessions implements dialect.sessions. Its second number is the oldest activity of a session that the
// server waits for, since no timeout of PostgreSQL's covers a client that falls silent within a pipeline.
func postgresSessions(ids []int64) string {
	var list []string
	for _, id := range ids {
		list = append(list, strconv.FormatInt(id, 10))
	}
	return `SELECT count(*), coalesce(extract(epoch FROM min(state_change) FILTER (WHERE wait_event_type = 'Client')) * 1e6, 0)::bigint
		FROM pg_stat_activity WHERE pid IN (` + strings.Join(list, ", ") + ")"
}

// postgresTransient lists the classes of errors that may go away: the connection, a read-only server,
// a rollback, a lack of resources, a busy object, a start or shutdown, the system and the server itself.
var postgresTransient = []string{"08", "25", "40", "53", "55", "57", "58", "XX"}

func classifyPostgres(err error) errorKind {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return kindConnection
	}
	switch answer.Code {
	case "28000", "28P01":
		return kindLogin
	case "3D000":
		return kindNoDatabase
	case "42501":
		return kindRights
	case "42P01":
		return kindNoTable
	case "22012": // The epoch check fails with a division by zero.
		return kindFenced
	case "40P01":
		return kindDeadlock
	case "08P01", "55P02": // These are a protocol violation, and a setting that a session cannot change.
		return kindPermanent
	}
	if !slices.ContainsFunc(postgresTransient, func(class string) bool { return strings.HasPrefix(answer.Code, class) }) {
		return kindPermanent
	}
	if answer.SeverityUnlocalized != "ERROR" {
		return kindConnection
	}
	return kindTransient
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
		at := strings.LastIndex(text, "`: ")
		if at >= 0 {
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

// failedPostgresHandshake reports whether pgx has turned down what the server offers.
// It rules out every other cause, since pgx gives those errors no type.
func failedPostgresHandshake(err error) bool {
	if errors.As(err, new(*pgconn.PgError)) {
		return false
	}
	if failedTLS(err) {
		return true
	}
	for _, transient := range []error{context.Canceled, pgconn.ErrConnClosed, pgconn.ErrReadOnlyConnection, pgconn.ErrStandbyConnection} {
		if errors.Is(err, transient) {
			return false
		}
	}
	return !closedByPeer(err) && !errors.As(err, new(net.Error))
}

type postgresSession struct {
	conn      *pgx.Conn
	pathInURL bool // pathInURL is set if the operator has chosen the search path. No other schema counts then.
}

// postgresSettings sets up each session. A queue's table swings between empty and huge faster than its
// statistics follow, so the planner is left no choice but the index. Statements have no time limit,
// since one that failed at a table lock would cost the member its active role.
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
	err := s.exec(ctx, "SET client_connection_check_interval = 500")
	if err != nil && classifyPostgres(err) == kindConnection {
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
		return unusableError{errors.New("it has no idle_session_timeout, which ends a frozen member's lease; use PostgreSQL 14 or later")}
	}
	return nil
}

func (s postgresSession) syncRisks(ctx context.Context) ([]string, error) {
	rows, _ := s.conn.Query(ctx, `SELECT name || ' is off; turn it on'
			FROM unnest(ARRAY['fsync', 'full_page_writes', 'synchronous_commit']) AS name WHERE current_setting(name) = 'off'
		UNION ALL SELECT relname || ' is unlogged; run ALTER TABLE ' || relname || ' SET LOGGED' FROM pg_class
			WHERE oid IN (to_regclass('trestle_records'), to_regclass('trestle_lease')) AND relpersistence <> 'p'`)
	return pgx.CollectRows(rows, pgx.RowTo[string]) // CollectRows returns Query's error too.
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
	_ = s.conn.Close(ctx) // The socket is closed below, whatever this returns.
	// After an aborted statement pgx takes its time over closing, and the lock would stay with it.
	_ = s.conn.PgConn().Conn().Close()
}

// postgresSchemas lists the schemas in which the user has Trestle's tables, in the order of the search path.
const postgresSchemas = `SELECT nspname, nspname = ANY (current_schemas(false)) FROM pg_namespace
	WHERE oid IN (SELECT relnamespace FROM pg_class
		WHERE relname IN ('trestle_lease', 'trestle_records') AND relpersistence <> 't'
		AND (has_table_privilege(oid, 'UPDATE') OR pg_has_role(relowner, 'USAGE')))
	ORDER BY array_position(current_schemas(false), nspname), nspname`

// findSchema looks for the gateway's tables before it goes by the search path. The path's first schema
// changes when somebody creates one under the user's name, and members would then form two groups.
func (s postgresSession) findSchema(ctx context.Context, gateway string) (string, error) {
	if err := s.exec(ctx, "RESET search_path"); err != nil {
		return "", err
	}
	onPath, elsewhere, err := s.listSchemas(ctx)
	if err != nil {
		return "", err
	}
	found, err := s.schemasOf(ctx, gateway, onPath)
	if err == nil && len(found) == 0 && !s.pathInURL {
		found, err = s.schemasOf(ctx, gateway, elsewhere)
	}
	if err != nil {
		return "", err
	}
	var schema string
	switch {
	case len(found) > 1:
		err = unusableError{fmt.Errorf("the schemas %s each have tables of the gateway %q; add search_path=SCHEMA to the URL on every member to choose one",
			strings.Join(found, " and "), gateway)}
	case len(found) == 1:
		schema = found[0]
	case len(onPath) > 0:
		schema = onPath[0] // These tables are half made or another gateway's. checkSchema finds out which.
	default:
		schema, err = s.currentSchema(ctx)
	}
	if err != nil {
		return "", err
	}
	return schema, s.useSchema(ctx, schema)
}

func (s postgresSession) listSchemas(ctx context.Context) (onPath, elsewhere []string, err error) {
	var schema string
	var isOnPath bool
	rows, _ := s.conn.Query(ctx, postgresSchemas) // ForEachRow returns the error too.
	_, err = pgx.ForEachRow(rows, []any{&schema, &isOnPath}, func() error {
		if isOnPath {
			onPath = append(onPath, schema)
		} else {
			elsewhere = append(elsewhere, schema)
		}
		return nil
	})
	return onPath, elsewhere, err
}

// schemasOf returns those of the schemas whose lease row has the gateway's name. A row
// with no name counts too, since it is a newer release's and may well be this gateway's.
func (s postgresSession) schemasOf(ctx context.Context, gateway string, schemas []string) ([]string, error) {
	var found []string
	for _, schema := range schemas {
		table := pgx.Identifier{schema, "trestle_lease"}.Sanitize()
		var matches bool
		err := s.row(ctx, "SELECT coalesce(to_jsonb(lease) ->> 'name' = $1, true) FROM "+table+" AS lease WHERE id = 1", gateway).Scan(&matches)
		if err != nil && !errors.Is(err, stdsql.ErrNoRows) && classifyPostgres(err) != kindNoTable {
			return nil, err
		}
		if matches {
			found = append(found, schema)
		}
	}
	return found, nil
}

func (s postgresSession) currentSchema(ctx context.Context) (string, error) {
	var schema *string
	if err := s.row(ctx, "SELECT current_schema()").Scan(&schema); err != nil {
		return "", err
	}
	if schema == nil {
		return "", &pgconn.PgError{Code: "42501", Message: "the user may use no schema on its search_path"}
	}
	return *schema, nil
}

func (s postgresSession) useSchema(ctx context.Context, schema string) error {
	return s.exec(ctx, "SELECT set_config('search_path', quote_ident($1), false)", schema)
}

// setsSearchPath reports whether a connection's parameters name the schemas to use.
func setsSearchPath(parameters map[string]string) bool {
	options := strings.ReplaceAll(strings.ToLower(parameters["options"]), "-", "_")
	return parameters["search_path"] != "" || strings.Contains(options, "search_path=")
}

const (
	// postgresFence checks the epoch. If no row has it, the statement divides by zero, and the server skips the rest of the pipeline.
	postgresFence = "SELECT 1 / count(*) FROM (SELECT FROM trestle_lease WHERE id = 1 AND epoch = $1 FOR UPDATE) AS held"
	postgresRenew = "UPDATE trestle_lease SET expires = clock_timestamp() + $1::bigint * interval '1 microsecond' WHERE id = 1"

	postgresDelete = "DELETE FROM trestle_records WHERE k = ANY($1::bytea[])"
	postgresPut    = `INSERT INTO trestle_records SELECT * FROM unnest($1::bytea[], $2::bytea[])
		ON CONFLICT (k) DO UPDATE SET v = excluded.v`
	// postgresRead reads a page. LIMIT counts rows, so a limit in bytes takes a walk along the index.
	postgresRead = `WITH RECURSIVE page (k, v, total) AS (
			(SELECT k, v, length(v) + $4::bigint FROM trestle_records WHERE k >= $1 AND k <= $2 ORDER BY k LIMIT 1)
			UNION ALL
			SELECT next.k, next.v, total + length(next.v) + $4 FROM page,
				LATERAL (SELECT k, v FROM trestle_records WHERE k > page.k AND k <= $2 ORDER BY k LIMIT 1) AS next
			WHERE total < $3::bigint
		) SELECT k, v FROM page`

	postgresRows = 10_000
)

func (postgresSession) maxValueSize() int { return 256 << 20 }

// write takes one round trip: a pipeline is a transaction, and commits at its end.
func (s postgresSession) write(ctx context.Context, w *write) error {
	var pipeline pgx.Batch
	pipeline.Queue(postgresFence, w.epoch)
	if w.renew > 0 {
		pipeline.Queue(postgresRenew, w.renew.Microseconds())
	}
	var now []storage.Change
	for later := w.deletes; len(later) > 0; {
		now, later = nextStatement(later, postgresRows)
		pipeline.Queue(postgresDelete, keysOf(now))
	}
	for later := w.puts; len(later) > 0; {
		now, later = nextStatement(later, postgresRows)
		values := make([][]byte, len(now))
		for i, change := range now {
			values[i] = change.Sealed
		}
		pipeline.Queue(postgresPut, keysOf(now), values)
	}
	return s.conn.SendBatch(ctx, &pipeline).Close()
}

func keysOf(changes []storage.Change) [][]byte {
	keys, flat := make([][]byte, len(changes)), make([]byte, 0, len(changes)*storage.KeySize)
	for i, change := range changes {
		flat = change.Key.Append(flat)
		keys[i] = flat[i*storage.KeySize:]
	}
	return keys
}

func (s postgresSession) read(ctx context.Context, first, last storage.Key, p *page) (epoch int64, err error) {
	var pipeline pgx.Batch
	pipeline.Queue(postgresRead, first.Append(nil), last.Append(nil), p.limit, rowOverhead).Query(func(rows pgx.Rows) error {
		var key, sealed []byte
		_, err := pgx.ForEachRow(rows, []any{&key, &sealed}, func() error { return p.add(key, sealed) })
		return err
	})
	pipeline.Queue(selectEpoch).QueryRow(func(row pgx.Row) error { return row.Scan(&epoch) })
	err = s.conn.SendBatch(ctx, &pipeline).Close()
	return epoch, err
}
