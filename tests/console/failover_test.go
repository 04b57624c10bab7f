//go:build browser && databases && unix

package console_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestAFailoverGroupOnMySQL(t *testing.T) {
	t.Parallel()
	server := databasetest.New(t, databasetest.MariaDB)
	database := server.NewDatabase(t)
	const settings = "name = 'dc1'\nstorage.lease = '5s'\n"
	first := gatewaytest.Join(t, settings, "--store", database.URL)
	first.STOMP().Send("/topic/t", "hello")
	second := gatewaytest.Join(t, settings, "--store", database.URL)

	b := newTab(t).load("http://" + second.Addr("http") + "/#/queues")
	b.sees(".brand", "Standby")
	b.sees("main", "The active member is", fmt.Sprintf("(process %d)", first.PID()))
	b.counts(".troubles", 0)
	b.press("Open its console")
	b.sees(".brand", "Active")
	b.sees(".well", "All is well")

	first.Freeze()
	b.sees(".brand", "Unreachable")
	b.counts(".well", 0)
	gatewaytest.Until(t, "the takeover", second.Active)
	first.Thaw()
	b.sees(".brand", "Standby")
	b.sees("main", fmt.Sprintf("(process %d)", second.PID()))

	if err := os.WriteFile(filepath.Join(first.Dir, "trestle.toml"), []byte("no TOML"), 0o600); err != nil {
		t.Fatal(err)
	}
	first.Signal(syscall.SIGHUP)
	b.sees(".troubles li", "Reload failed")

	server.Kill()
	b.sees("main", "cannot reach the database")
	b.sees(".troubles li", "No database", "connection refused")
	b.counts("main a", 0)
}

func TestAStandbySaysThatNobodyIsActive(t *testing.T) {
	t.Parallel()
	database := databasetest.New(t, databasetest.MariaDB).NewDatabase(t)
	// This session stands for a member that has won the group's lock, and has stalled before taking the lease.
	stalled := database.Session(t)
	stalled.Exec("DO GET_LOCK(CONCAT('trestle.', LEFT(SHA2(DATABASE(), 256), 40)), 0)")
	member := gatewaytest.Join(t, "name = 'dc1'\nstorage.lease = '1m'\n", "--store", database.URL)

	b := newTab(t).load("http://" + member.Addr("http") + "/#/queues")
	b.sees("main", "No member is active, so the group takes no clients.")
	stalled.Close()
	b.sees(".brand", "Active")
}
