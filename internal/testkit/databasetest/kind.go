package databasetest

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
)

// A Kind is a database product, such as PostgreSQL.
type Kind struct {
	name, scheme   string
	install, serve func(*Server) (command []string, err error)
	open           func(address, user, database string) (*sql.DB, error)
	createDatabase []string
	crash          os.Signal
}

func (k *Kind) String() string { return k.name }

// Kinds are the servers that the shared store is tested on.
var Kinds = []*Kind{PostgreSQL, MariaDB}

// PostgreSQL needs initdb and postgres, on the PATH or where Debian puts them.
var PostgreSQL = &Kind{
	name: "PostgreSQL", scheme: "postgres",
	crash: syscall.SIGQUIT, // Unlike SIGKILL, this also ends the server's child processes.
	install: func(s *Server) ([]string, error) {
		if err := writeFile(s.path("password"), Password); err != nil {
			return nil, err
		}
		return find("postgresql", "initdb", "-D", s.path("data"), "--no-sync", "--no-locale", "--encoding=UTF8",
			"--auth=scram-sha-256", "--username="+admin, "--pwfile="+s.path("password"))
	},
	serve: func(s *Server) ([]string, error) {
		return find("postgresql", "postgres", "-D", s.path("data"), "-h", "127.0.0.1", "-p", s.port, "--unix_socket_directories=")
	},
	open: func(address, user, database string) (*sql.DB, error) {
		return sql.Open("pgx", fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", user, Password, address, cmp.Or(database, "postgres")))
	},
	createDatabase: []string{"CREATE USER %s PASSWORD '" + Password + "'", "CREATE DATABASE %s OWNER %[1]s"},
}

// mysqlVariable is an environment variable that may name MySQL's mysqld, which then runs instead of MariaDB.
const mysqlVariable = "TRESTLE_TEST_MYSQLD"

// MariaDB needs mariadb-install-db and mariadbd.
var MariaDB = &Kind{
	name: "MariaDB", scheme: "mysql", crash: os.Kill,
	install: func(s *Server) ([]string, error) {
		err := writeFile(s.path("init.sql"), fmt.Sprintf(
			"CREATE USER IF NOT EXISTS %s IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO %[1]s WITH GRANT OPTION;\n", admin, Password))
		if err != nil {
			return nil, err
		}
		common := []string{"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.dir}
		if mysqld := os.Getenv(mysqlVariable); mysqld != "" {
			return slices.Concat([]string{mysqld}, common, []string{"--initialize-insecure"}), nil
		}
		return find("mariadb-server", "mariadb-install-db", append(common, "--skip-test-db", "--skip-name-resolve")...)
	},
	serve: func(s *Server) ([]string, error) {
		common := []string{
			"--no-defaults", "--datadir=" + s.path("data"), "--tmpdir=" + s.dir, "--socket=" + s.path("socket"),
			"--bind-address=127.0.0.1", "--port=" + s.port, "--skip-name-resolve", "--init-file=" + s.path("init.sql"),
		}
		if mysqld := os.Getenv(mysqlVariable); mysqld != "" {
			return slices.Concat([]string{mysqld}, common, []string{"--mysqlx=OFF"}), nil
		}
		return find("mariadb-server", "mariadbd", common...)
	},
	open: func(address, user, database string) (*sql.DB, error) {
		config := mysql.NewConfig()
		config.Net, config.Addr, config.User, config.Passwd, config.DBName = "tcp", address, user, Password, database
		config.Logger = &mysql.NopLogger{}
		connector, err := mysql.NewConnector(config)
		if err != nil {
			return nil, err
		}
		return sql.OpenDB(connector), nil
	},
	createDatabase: []string{"CREATE USER %s IDENTIFIED BY '" + Password + "'", "CREATE DATABASE %s", "GRANT ALL ON %s.* TO %[1]s"},
}

func writeFile(path, content string) error {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return err
	}
	return handOver(path)
}

// find returns the command line with the program's full path.
func find(debianPackage, program string, args ...string) ([]string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program) // The pattern is valid.
	slices.Reverse(debian)
	for _, candidate := range slices.Concat([]string{program, "/usr/sbin/" + program}, debian) {
		if path, err := exec.LookPath(candidate); err == nil {
			return append([]string{path}, args...), nil
		}
	}
	return nil, fmt.Errorf("%s is not on the PATH; install it, on Debian with apt-get install %s", program, debianPackage)
}
