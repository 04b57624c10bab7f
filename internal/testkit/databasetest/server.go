// Package databasetest runs throw-away database servers for tests, each in a
// temporary folder and on a free port of loopback, and puts faults between them and their clients.
package databasetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/porttest"
)

// Password is the password of every account.
const Password = "only-for-tests"

const admin = "admin"

// A Server is a running database server. Several tests may share one, each with a database of its own.
type Server struct {
	Kind *Kind

	dir, port string
	settings  []string
	process   *exec.Cmd
	exited    chan struct{}
	databases atomic.Int32
}

// New starts a server that is removed when the test ends. Settings are NAME=VALUE.
func New(t testing.TB, kind *Kind, settings ...string) *Server {
	t.Helper()
	s, err := Start(kind, settings...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start is New for TestMain. The caller closes the server.
func Start(kind *Kind, settings ...string) (*Server, error) {
	// The user that the server runs as cannot enter a test's own temporary folder.
	dir, err := os.MkdirTemp("", "trestle-db-")
	if err != nil {
		return nil, err
	}
	s := &Server{Kind: kind, dir: dir, settings: settings}
	if err := s.create(); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot start %s: %w", kind, err)
	}
	return s, nil
}

func (s *Server) create() error {
	if err := handOver(s.dir); err != nil {
		return err
	}
	args, err := s.Kind.install(s)
	if err != nil {
		return err
	}
	if out, err := s.command(args).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", args[0], err, out)
	}
	// Another process may take the port between our look and the server's start.
	for range 3 {
		s.port, err = porttest.Reserve()
		if err == nil {
			err = s.launch()
			if err == nil {
				break
			}
		}
	}
	return err
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) command(args []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.dir, processAttributes()
	return cmd
}

func (s *Server) launch() error {
	args, err := s.Kind.serve(s)
	if err != nil {
		return err
	}
	for _, setting := range s.settings {
		args = append(args, "--"+setting)
	}
	log, err := os.Create(s.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := s.command(args), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.process, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it only ever ends by a signal or with a log that says why
		close(exited)
	}()
	if err := s.awaitReady(); err != nil {
		s.Kill()
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w\n%s", err, said)
	}
	return nil
}

func (s *Server) awaitReady() error {
	db, err := s.Kind.open(s.Address(), admin, "")
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		err = db.PingContext(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		select {
		case <-s.exited:
			return errors.New("the server exited")
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Address returns the server's host and port.
func (s *Server) Address() string { return "127.0.0.1:" + s.port }

// Kill ends the server as a crash does. Its data stays, for Restart.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Signal(s.Kind.crash) // it may have ended by itself
		<-s.exited
		s.process = nil
	}
}

// Restart kills the server if it runs, and starts it on the same data and port.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	if err := s.launch(); err != nil {
		t.Fatalf("cannot restart %s: %v", s.Kind, err)
	}
}

// Close kills the server and removes its data.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.dir) // it is in the temporary folder anyway
}

// A Database is an empty database, with a user of the same name who has rights in it and no others.
type Database struct {
	Name string
	// URL is the value for a gateway's --store.
	URL string
	// Admin is connected with every privilege, and User with those of a gateway.
	Admin, User *sql.DB

	server *Server
}

// NewDatabase creates a database.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	d := &Database{Name: fmt.Sprint("test", s.databases.Add(1)), server: s}
	d.URL = d.URLAt(s.Address())
	d.Admin = s.connect(t, admin, "")
	for _, statement := range s.Kind.createDatabase {
		d.Exec(t, fmt.Sprintf(statement, d.Name))
	}
	d.Admin.Close()
	d.Admin, d.User = s.connect(t, admin, d.Name), s.connect(t, d.Name, d.Name)
	return d
}

func (s *Server) connect(t testing.TB, user, database string) *sql.DB {
	t.Helper()
	db, err := s.Kind.open(s.Address(), user, database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// URLAt returns the database's URL with another address, such as a proxy's.
func (d *Database) URLAt(address string) string {
	return fmt.Sprintf("%s://%s:%s@%s/%[2]s", d.server.Kind.scheme, d.Name, Password, address)
}

// Proxy returns a new proxy to the server, and the database's URL through it.
func (d *Database) Proxy(t testing.TB) (proxy *Proxy, url string) {
	t.Helper()
	proxy = NewProxy(t, d.server.Address())
	return proxy, d.URLAt(proxy.Address())
}

// Exec runs a statement as Admin.
func (d *Database) Exec(t testing.TB, statement string) {
	t.Helper()
	if _, err := d.Admin.Exec(statement); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}
