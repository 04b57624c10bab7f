//go:build databases

package sql_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/sql"
)

const (
	// No test outlasts longLease, so a takeover under it did not wait for the lease.
	longLease  = time.Hour
	shortLease = 2 * time.Second
	patience   = 45 * time.Second
)

var servers []*databasetest.Server

func TestMain(m *testing.M) {
	url := os.Getenv(memberVariable)
	if url != "" {
		runMember(url)
		return
	}
	for _, kind := range databasetest.Kinds {
		server, err := databasetest.Start(kind)
		if err != nil {
			panic(err)
		}
		defer server.Close()
		servers = append(servers, server)
	}
	// Many tests only wait for leases, so more run at once than there are cores, unless the command line says.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

func sharedServer(kind *databasetest.Kind) *databasetest.Server {
	return servers[slices.Index(databasetest.Kinds, kind)]
}

// forUser puts the name of the database and its user in place of USERNAME.
func forUser(db *databasetest.Database, statement string) string {
	return strings.ReplaceAll(statement, "USERNAME", db.Name)
}

func onEachServer(t *testing.T, test func(*testing.T, *databasetest.Server)) {
	t.Parallel()
	for _, server := range servers {
		t.Run(server.Kind.String(), func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func onEachDatabase(t *testing.T, test func(*testing.T, *databasetest.Database)) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) { test(t, server.NewDatabase(t)) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	tick, deadline := time.NewTicker(10*time.Millisecond), time.After(patience)
	defer tick.Stop()
	for !done() {
		select {
		case <-tick.C:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A member is a Group with its log.
type member struct {
	*sql.Group
	t testing.TB

	mu  sync.Mutex
	log bytes.Buffer
}

func join(t testing.TB, url string, lease time.Duration) *member {
	return joinAs(t, url, sql.Options{Name: "dc1", Lease: lease})
}

func joinAs(t testing.TB, url string, options sql.Options) *member {
	t.Helper()
	m := &member{t: t}
	options.Log = zerolog.New(m)
	var err error
	m.Group, err = sql.Open(url, options)
	must(t, err)
	t.Cleanup(func() {
		if m.logged(databasetest.Password) > 0 {
			t.Error("the log shows the password")
		}
		if t.Failed() {
			t.Log(m.log.String())
		}
	})
	return m
}

func (m *member) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.Write(line)
}

func (m *member) logged(text string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Count(m.log.String(), text)
}

func (m *member) awaitLog(text string) {
	m.t.Helper()
	eventually(m.t, "the log says "+text, func() bool { return m.logged(text) > 0 })
}

// start runs Acquire, and returns a way to wait for its outcome.
func (m *member) start() func() (*sql.Store, error) {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	var store *sql.Store
	var err error
	var running sync.WaitGroup
	running.Go(func() {
		defer cancel()
		store, err = m.Acquire(ctx)
	})
	m.t.Cleanup(func() {
		running.Wait()
		if store != nil {
			store.Close()
		}
	})
	return func() (*sql.Store, error) {
		running.Wait()
		return store, err
	}
}

func (m *member) succeeds(outcome func() (*sql.Store, error)) *sql.Store {
	m.t.Helper()
	store, err := outcome()
	must(m.t, err)
	return store
}

func (m *member) acquire() *sql.Store {
	m.t.Helper()
	return m.succeeds(m.start())
}

// standBy returns once the member is a standby, with a way to wait for its takeover.
func (m *member) standBy() func() *sql.Store {
	m.t.Helper()
	outcome := m.start()
	m.awaitLog("standing by")
	return func() *sql.Store { return m.succeeds(outcome) }
}

func (m *member) expectRefusal(words ...string) {
	m.t.Helper()
	_, err := m.start()()
	expectLine(m.t, err, words...)
}

func expectLine(t testing.TB, err error, words ...string) {
	t.Helper()
	text := fmt.Sprint(err)
	for _, word := range words {
		if !strings.Contains(text, word) || strings.Contains(text, "\n") || strings.Contains(text, databasetest.Password) {
			t.Fatalf("got %q, want one line with %q and no password", text, word)
		}
	}
}

func seq(n int) storage.Key { return storage.Key{Space: 1, Seq: uint64(n)} }

func put(store storage.Store, n int, value []byte) error {
	var batch storage.Batch
	batch.Put(seq(n), value)
	return store.Commit(&batch)
}

// expectLost waits for the loss, and checks that the store then does nothing.
func expectLost(t *testing.T, store *sql.Store) {
	t.Helper()
	select {
	case <-store.Lost():
	case <-time.After(patience):
		t.Fatal("the store is not lost")
	}
	_, readErr := store.Read(seq(0), seq(9), 1)
	for _, err := range []error{store.Err(), put(store, 999, nil), readErr} {
		if !errors.Is(err, sql.ErrLost) {
			t.Fatalf("got %v, want ErrLost", err)
		}
		expectLine(t, err, "no longer active")
	}
	if store.Held() {
		t.Fatal("a lost store is still held")
	}
	t.Log(store.Err())
}
