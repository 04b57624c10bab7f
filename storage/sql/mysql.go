package sql

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	stdsql "database/sql"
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
)

// Lock names are the whole server's, and short.
const mysqlLock = "CONCAT('trestle.', LEFT(SHA2(DATABASE(), 256), 40))"

var mysqlDialect = dialect{
	tryLock:    "SELECT GET_LOCK(" + mysqlLock + ", 0)",
	lockHolder: "SELECT COALESCE(IS_USED_LOCK(" + mysqlLock + "), 0)",
	evict:      "KILL CONNECTION %d",
	create: []string{
		// With size, a read finds the end of its page without fetching values.
		`CREATE TABLE IF NOT EXISTS trestle_records (k BINARY(18) PRIMARY KEY, size INT NOT NULL, v LONGBLOB NOT NULL)
			ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
		`CREATE TABLE IF NOT EXISTS trestle_lease (id INT PRIMARY KEY, version INT NOT NULL, name TEXT NOT NULL,
			epoch BIGINT NOT NULL, session_id BIGINT NOT NULL, holder TEXT NOT NULL, expires DATETIME(6) NOT NULL)
			ENGINE = InnoDB CHARACTER SET utf8mb4`,
	},
	enrol: "INSERT INTO trestle_lease VALUES (1, ?, ?, 0, 0, '', UTC_TIMESTAMP(6))",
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

// mysqlPassing has the numbers of the errors that may pass.
var mysqlPassing = []uint16{
	1040, 1129, 1135, 1203, 1226, // too many connections
	1021, 1030, 1037, 1038, 1041, 1114, 1180, 1181, // no disk space or memory
	1047, 1053, 1184, 1317, 1927, 3032, 3169, 4031, // a start, a shutdown or an ended session
	1042, 1043, 1152, 1154, 1156, 1157, 1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013, // the network
	1205, 1412, 1969, 3024, // a lock or a time limit
	1290, 1792, 1836, // a read-only server
}

func classifyMySQL(err error) fault {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return faultConnection
	}
	switch answer.Number {
	case 1045, 1130, 1698:
		return faultLogin
	case 1044, 1049: // a user without rights is not told whether the database exists
		return faultNoDatabase
	case 1142, 1143:
		return faultRights
	case 1146:
		return faultNoTable
	case 1231: // the fence's bad value
		return faultFenced
	case 1213:
		return faultDeadlock
	}
	if slices.Contains(mysqlPassing, answer.Number) {
		return faultOther
	}
	return faultPermanent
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
	config.MaxAllowedPacket = 0 // ask the server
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
		if config.TLSConfig = cmp.Or(mode, "preferred"); !slices.Contains([]string{"true", "false", "preferred", "skip-verify"}, config.TLSConfig) {
			return errors.New("has a bad tls parameter; choose true, false, preferred or skip-verify")
		}
		return nil
	}
	if cmp.Or(mode, "true") != "true" {
		return errors.New("has a ca, which needs tls=true")
	}
	pem, err := os.ReadFile(ca)
	if err != nil {
		return fmt.Errorf("has a ca that cannot be read: %w", err)
	}
	config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.TLS.RootCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("has a ca, %s, with no PEM certificate in it", ca)
	}
	return nil
}

type mysqlSession struct {
	pool      *stdsql.DB // only ever opens conn
	conn      *stdsql.Conn
	maxPacket int
	text      []byte // the statements being gathered
}

// The SQL mode decides how values are escaped, and that nothing is cut short in silence. Statements
// may wait for a year, since one that failed at a table lock would depose the member. MariaDB and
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
		_ = s.conn.Close() // it may be broken already
	}
	_ = s.pool.Close()
}
