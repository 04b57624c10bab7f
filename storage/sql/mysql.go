package sql

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	stdsql "database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/trestle-mq/trestle/storage"
)

// mysqlLock is the name of the group's lock. Lock names are short and server-wide, so it holds a hash of the database's name.
const mysqlLock = "CONCAT('trestle.', LEFT(SHA2(DATABASE(), 256), 40))"

var mysqlDialect = dialect{
	tryLock:    "SELECT GET_LOCK(" + mysqlLock + ", 0)",
	lockHolder: "SELECT COALESCE(IS_USED_LOCK(" + mysqlLock + "), 0)",
	terminate:  "KILL CONNECTION %d",
	create: []string{
		// With size, a read finds the end of its page without fetching values.
		`CREATE TABLE IF NOT EXISTS trestle_records (k BINARY(18) PRIMARY KEY, size INT NOT NULL, v LONGBLOB NOT NULL)
			ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
		`CREATE TABLE IF NOT EXISTS trestle_lease (id INT PRIMARY KEY, version INT NOT NULL, name TEXT NOT NULL,
			epoch BIGINT NOT NULL, session_id BIGINT NOT NULL, holder TEXT NOT NULL, expires DATETIME(6) NOT NULL)
			ENGINE = InnoDB CHARACTER SET utf8mb4`,
	},
	insertLease: "INSERT INTO trestle_lease VALUES (1, ?, ?, 0, 0, '', UTC_TIMESTAMP(6))",
	claim: `UPDATE trestle_lease SET epoch = epoch + 1, session_id = CONNECTION_ID(), holder = ?,
		expires = UTC_TIMESTAMP(6) + INTERVAL ? MICROSECOND WHERE id = 1`,
	lease:     "SELECT session_id, holder, expires < UTC_TIMESTAMP(6) FROM trestle_lease WHERE id = 1",
	tryLease:  "SELECT GET_LOCK(CONCAT('trestle.lease.', ?), 0)",
	leaseHeld: "SELECT IS_USED_LOCK(CONCAT('trestle.lease.', ?)) IS NOT NULL",
	register:  "SELECT IF(GET_LOCK(CONCAT('trestle.session.', CONNECTION_ID()), 0), CONNECTION_ID(), NULL)",
	sessions:  mysqlSessions,
	classify:  classifyMySQL,
	describe:  describeMySQL,
}

// mysqlSessions counts the locks that register took, which costs the server far less than its process list.
func mysqlSessions(ids []int64) string {
	var terms []string
	for _, id := range ids {
		terms = append(terms, fmt.Sprintf("(IS_USED_LOCK('trestle.session.%d') IS NOT NULL)", id))
	}
	return "SELECT " + strings.Join(terms, " + ") + ", 0"
}

// mysqlTransient lists the numbers of the errors that may go away by themselves.
var mysqlTransient = []uint16{
	1040, 1129, 1135, 1203, 1226, // The server has too many connections.
	1021, 1030, 1037, 1038, 1041, 1114, 1180, 1181, // The server has no disk space or memory.
	1047, 1053, 1184, 1317, 1927, 3032, 3169, 4031, // The server is starting or stopping, or has ended the session.
	1042, 1043, 1152, 1154, 1156, 1157, 1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013, // The network has failed.
	1205, 1412, 1969, 3024, // A lock wait or a statement has timed out.
	1290, 1792, 1836, // The server is read-only.
}

func classifyMySQL(err error) errorKind {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return kindConnection
	}
	switch answer.Number {
	case 1045, 1130, 1698:
		return kindLogin
	case 1044, 1049: // A user without rights is not told whether the database exists.
		return kindNoDatabase
	case 1142, 1143:
		return kindRights
	case 1146:
		return kindNoTable
	case 1231: // The epoch check fails with a bad value for a variable.
		return kindFenced
	case 1213:
		return kindDeadlock
	}
	if slices.Contains(mysqlTransient, answer.Number) {
		return kindTransient
	}
	return kindPermanent
}

// failedMySQLHandshake reports whether the driver has turned down what the server offers.
func failedMySQLHandshake(err error) bool {
	refusals := []error{
		mysql.ErrNoTLS, mysql.ErrCleartextPassword, mysql.ErrNativePassword, mysql.ErrOldPassword, mysql.ErrUnknownPlugin, mysql.ErrOldProtocol,
	}
	return failedTLS(err) || slices.ContainsFunc(refusals, func(refused error) bool { return errors.Is(err, refused) })
}

func describeMySQL(err error) string {
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		if answer.Number == 1044 {
			return answer.Message + ": it does not exist, or the user has no rights in it"
		}
		return answer.Message
	}
	if errors.Is(err, mysql.ErrInvalidConn) {
		return connectionClosed
	}
	return err.Error()
}

func configureMySQL(u *url.URL) (connector, error) {
	port := cmp.Or(u.Port(), "3306")
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, errors.New("has a port above 65535")
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", net.JoinHostPort(u.Hostname(), port), u.Path[1:]
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.MultiStatements, config.InterpolateParams = true, true
	config.MaxAllowedPacket = 0 // Zero makes the driver ask the server.
	config.Logger = &mysql.NopLogger{}
	if err := configureMySQLTLS(config, u.Query()); err != nil {
		return nil, err
	}
	driver, err := mysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("has a bad setting: %w", err)
	}
	return func(ctx context.Context, options sessionOptions) (session, error) {
		s := &mysqlSession{pool: stdsql.OpenDB(driver)}
		if err := s.open(ctx, options.idleTimeout); err != nil {
			s.close()
			return nil, err
		}
		return s, nil
	}, nil
}

func configureMySQLTLS(config *mysql.Config, query url.Values) error {
	mode, ca := query.Get("tls"), query.Get("ca")
	query.Del("tls")
	query.Del("ca")
	if len(query) > 0 {
		return fmt.Errorf("has %s; MySQL takes only tls and ca", describeParameters(slices.Sorted(maps.Keys(query))))
	}
	if ca == "" {
		config.TLSConfig = cmp.Or(mode, "preferred")
		if !slices.Contains([]string{"true", "false", "preferred", "skip-verify"}, config.TLSConfig) {
			return errors.New("has a bad tls parameter; choose true, false, preferred or skip-verify")
		}
		return nil
	}
	if cmp.Or(mode, "true") != "true" {
		return errors.New("has a ca parameter, which needs tls=true")
	}
	pem, err := os.ReadFile(ca)
	if err != nil {
		return fmt.Errorf("has a ca file that cannot be read: %w", err)
	}
	config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.TLS.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("has a ca file, %s, with no PEM certificate in it", ca)
	}
	return nil
}

type mysqlSession struct {
	pool      *stdsql.DB // pool is used only to open conn.
	conn      *stdsql.Conn
	maxPacket int
	text      []byte // text holds the statements that are not yet sent.
}

// mysqlSettings sets up each session.
// The SQL mode decides how values are escaped, and that nothing is cut short in silence. Statements
// may wait for a year, since one that failed at a table lock would end the store. MariaDB and
// MySQL have different names for a statement's time limit, and each skips the other's comment.
const mysqlSettings = `SET NAMES utf8mb4; SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;
	SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1, completion_type = 0,
	wait_timeout = %[1]d, net_read_timeout = %[1]d, net_write_timeout = %[1]d,
	lock_wait_timeout = 31536000, innodb_lock_wait_timeout = 31536000
	/*M! , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */`

func (s *mysqlSession) open(ctx context.Context, idleTimeout time.Duration) (err error) {
	s.conn, err = s.pool.Conn(ctx)
	if failedMySQLHandshake(err) {
		return handshakeError{err}
	}
	if err != nil {
		return err
	}
	seconds := int((idleTimeout + time.Second - 1) / time.Second)
	if err := s.exec(ctx, fmt.Sprintf(mysqlSettings, seconds)); err != nil {
		return err
	}
	return s.row(ctx, "SELECT @@max_allowed_packet").Scan(&s.maxPacket)
}

// findSchema has nothing to find, since MySQL's schema is the database in the URL.
func (*mysqlSession) findSchema(context.Context, string) (string, error) { return "", nil }

func (s *mysqlSession) exec(ctx context.Context, statement string, args ...any) error {
	_, err := s.conn.ExecContext(ctx, statement, args...)
	return err
}

func (s *mysqlSession) row(ctx context.Context, query string, args ...any) scanner {
	return s.conn.QueryRowContext(ctx, query, args...)
}

func (s *mysqlSession) close() {
	if s.conn != nil {
		_ = s.conn.Close() // The connection may be broken already.
	}
	_ = s.pool.Close()
}

func (s *mysqlSession) inspect(ctx context.Context) error {
	if s.maxValueSize() < storage.MaxValueSize {
		return unusableError{fmt.Errorf("its max_allowed_packet is %d bytes; raise it to 16M", s.maxPacket)}
	}
	settings, err := s.queryMap(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('wsrep_on', 'group_replication_single_primary_mode')")
	if err != nil {
		return err
	}
	if settings["wsrep_on"] == "ON" || settings["group_replication_single_primary_mode"] == "OFF" {
		return unusableError{errors.New("it is a cluster with several primaries, which do not share locks; use a server with one primary")}
	}
	engines, err := s.queryMap(ctx, `SELECT table_name, engine FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name IN ('trestle_records', 'trestle_lease') AND engine <> 'InnoDB'`)
	if err != nil {
		return err
	}
	for table, engine := range engines {
		return unusableError{fmt.Errorf("%s uses the engine %s; run ALTER TABLE %[1]s ENGINE = InnoDB", table, engine)}
	}
	return nil
}

func (s *mysqlSession) syncRisks(ctx context.Context) (risks []string, err error) {
	settings, err := s.queryMap(ctx, `SHOW GLOBAL VARIABLES WHERE Variable_name IN
		('innodb_flush_log_at_trx_commit', 'innodb_flush_method', 'log_bin', 'sync_binlog')`)
	if err != nil {
		return nil, err
	}
	// MariaDB's 3 syncs more often than 1.
	flush := settings["innodb_flush_log_at_trx_commit"]
	if flush != "1" && flush != "3" {
		risks = append(risks, "innodb_flush_log_at_trx_commit is "+flush+"; set it to 1")
	}
	method := settings["innodb_flush_method"]
	if method == "nosync" || method == "littlesync" {
		risks = append(risks, "innodb_flush_method is "+method+"; leave it at its default")
	}
	// After a crash the server rolls back what its binary log lacks.
	if settings["log_bin"] == "ON" && settings["sync_binlog"] != "1" {
		risks = append(risks, "sync_binlog is "+settings["sync_binlog"]+"; set it to 1")
	}
	return risks, nil
}

func (s *mysqlSession) queryMap(ctx context.Context, query string) (map[string]string, error) {
	rows, err := s.conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	pairs := map[string]string{}
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		pairs[name] = value
	}
	return pairs, rows.Err()
}

const (
	// mysqlFence checks the epoch. If no row has it, the statement sets a boolean variable to 2, which fails,
	// and the server skips the statements after it. Otherwise the variable gets its default, and nothing changes.
	mysqlFence = "START TRANSACTION;" +
		"SET foreign_key_checks = COALESCE((SELECT 1 FROM trestle_lease WHERE id = 1 AND epoch = %d FOR UPDATE), 2);"
	mysqlRenew = "UPDATE trestle_lease SET expires = UTC_TIMESTAMP(6) + INTERVAL %d MICROSECOND WHERE id = 1;"

	// mysqlRows bounds the rows of one statement. A longer list of keys may be planned as a scan of the table.
	mysqlRows = 500
	// mysqlPacketReserve is room in a packet for all but one value: a statement's keys and what was gathered before it.
	mysqlPacketReserve = 512 << 10
)

// maxValueSize allows for escaping, which can double a value. A packet that is too long ends the connection.
func (s *mysqlSession) maxValueSize() int { return (s.maxPacket - mysqlPacketReserve) / 2 }

// write takes one round trip, and about one more for each statementSize of changes.
func (s *mysqlSession) write(ctx context.Context, w *write) error {
	s.text = fmt.Appendf(s.text[:0], mysqlFence, w.epoch)
	if w.renew > 0 {
		s.text = fmt.Appendf(s.text, mysqlRenew, w.renew.Microseconds())
	}
	if err := s.addStatements(ctx, w.deletes, appendDelete); err != nil {
		return err
	}
	if err := s.addStatements(ctx, w.puts, appendPut); err != nil {
		return err
	}
	s.text = append(s.text, "COMMIT;"...)
	return s.send(ctx)
}

func (s *mysqlSession) addStatements(ctx context.Context, changes []storage.Change, statement func([]byte, []storage.Change) []byte) error {
	for len(changes) > 0 {
		if len(s.text) > mysqlPacketReserve/2 {
			if err := s.send(ctx); err != nil {
				return err
			}
		}
		var now []storage.Change
		now, changes = nextStatement(changes, mysqlRows)
		s.text = statement(s.text, now)
	}
	return nil
}

func (s *mysqlSession) send(ctx context.Context) error {
	statements := string(s.text[:len(s.text)-1]) // This leaves out the last semicolon.
	s.text = s.text[:0]
	if cap(s.text) > 4*statementSize {
		s.text = nil
	}
	return s.exec(ctx, statements)
}

func appendDelete(text []byte, changes []storage.Change) []byte {
	text = append(text, "DELETE FROM trestle_records WHERE k IN ("...)
	for _, change := range changes {
		text = append(appendKey(text, change.Key), ',')
	}
	return append(text[:len(text)-1], ");"...)
}

func appendPut(text []byte, changes []storage.Change) []byte {
	text = append(text, "INSERT INTO trestle_records VALUES "...)
	for _, change := range changes {
		text = append(appendKey(append(text, '('), change.Key), ',')
		text = strconv.AppendInt(text, int64(len(change.Sealed)), 10)
		text = append(appendEscaped(append(text, ",_binary'"...), change.Sealed), "'),"...)
	}
	return append(text[:len(text)-1], " ON DUPLICATE KEY UPDATE size = VALUES(size), v = VALUES(v);"...)
}

func appendKey(text []byte, key storage.Key) []byte {
	var raw [storage.KeySize]byte
	return append(hex.AppendEncode(append(text, "x'"...), key.Append(raw[:0])), '\'')
}

// appendEscaped appends the inside of a string literal. It is safe for the character set and SQL mode that open sets.
func appendEscaped(text, value []byte) []byte {
	start := 0
	for i, c := range value {
		if c == '\'' || c == '\\' {
			text = append(text, value[start:i]...)
			text = append(text, '\\')
			start = i
		}
	}
	return append(text, value[start:]...)
}

func (s *mysqlSession) read(ctx context.Context, first, last storage.Key, p *page) (epoch int64, err error) {
	end := ""
	if first != last {
		last, err = s.pageEnd(ctx, first, last, p.limit)
		if err != nil {
			return 0, err
		}
		end = "; COMMIT"
	}
	rows, err := s.conn.QueryContext(ctx, "SELECT k, v"+mysqlRange(first, last)+"; "+selectEpoch+end)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		var key, sealed []byte
		if err := rows.Scan(&key, &sealed); err != nil {
			return 0, err
		}
		if err := p.add(key, sealed); err != nil {
			return 0, err
		}
	}
	if !rows.NextResultSet() || !rows.Next() {
		if err := rows.Err(); err != nil {
			return 0, err
		}
		return 0, stdsql.ErrNoRows
	}
	if err := rows.Scan(&epoch); err != nil {
		return 0, err
	}
	return epoch, rows.Close()
}

func mysqlRange(first, last storage.Key) string {
	return fmt.Sprintf(" FROM trestle_records FORCE INDEX (PRIMARY) WHERE k BETWEEN x'%x' AND x'%x' ORDER BY k", first.Append(nil), last.Append(nil))
}

// pageEnd starts a snapshot, and finds in it the key at which the records reach room bytes.
func (s *mysqlSession) pageEnd(ctx context.Context, first, last storage.Key, room int) (storage.Key, error) {
	begin := "START TRANSACTION READ ONLY; "
	for count := min(64, room/storage.KeySize+1); ; count = min(4*count, 16<<10) {
		rows, err := s.conn.QueryContext(ctx, begin+"SELECT k, size"+mysqlRange(first, last)+" LIMIT "+strconv.Itoa(count))
		if err != nil {
			return last, err
		}
		var seen, size int
		var key []byte
		for err == nil && room > 0 && rows.Next() {
			err = rows.Scan(&key, &size)
			seen++
			room -= size + rowOverhead
		}
		err = errors.Join(err, rows.Err(), rows.Close())
		if err != nil || seen < count && room > 0 {
			return last, err
		}
		end := storage.ParseKey(key)
		if room <= 0 || end == last {
			return end, nil
		}
		first, begin = end.Next(), ""
	}
}
