//go:build torture && linux

package torture_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/disk"
	"github.com/trestle-mq/trestle/tests/torture/supervisor"
)

// failures come in turn. Each fails one call only, so a gateway that tries again and carries on is not stopped by luck.
var failures = []struct {
	call  matcher
	errno syscall.Errno
	quiet bool
}{
	{call: commitOf(transactor), errno: syscall.EIO},
	{call: on("journal-?", supervisor.Sync), errno: syscall.EIO},
	{call: commitOf(broadcaster), errno: syscall.ENOSPC},
	{call: on("mark", supervisor.Sync), errno: syscall.EIO},
	{call: on("*.vlog", supervisor.SyncMapped), errno: syscall.EIO},
	{call: on("*.mem", supervisor.SyncMapped), errno: syscall.EIO},
	{call: on("badger", supervisor.Sync), errno: syscall.EIO},
	{call: on("*.sst", supervisor.SyncMapped), errno: syscall.EIO, quiet: true},
	{call: on("MANIFEST", supervisor.Sync), errno: syscall.EIO, quiet: true},
	{call: on("UNDO.new", supervisor.Sync), errno: syscall.ENOSPC, quiet: true},
}

// lostTable is all that the gateway can say of a compaction's table, since Badger drops that error.
const lostTable = "a compaction could not write a table"

// failOnce starts the gateway, fails a call, requires the log to give the reason, and kills what is left.
func (m *machine) failOnce(call matcher, errno syscall.Errno) {
	m.t.Helper()
	m.start()
	m.load.AwaitProgress()
	trap := m.setTrap(call, supervisor.Answer{Fail: errno})
	gatewaytest.Until(m.t, "the call that is to fail", trap.sprung)
	m.listeners.Store(nil) // it may exit, and its ports be another's
	failure := fmt.Sprintf("%q from the %s", errno, trap.caught.Load())
	m.load.History.Fault(failure)
	gatewaytest.Until(m.t, "the log to tell of "+failure, func() bool {
		return strings.Contains(m.logged(), errno.Error()) || strings.Contains(m.logged(), lostTable)
	})
	select { // a gateway that goes on has time to confirm what it should not
	case <-m.process.Ended():
	case <-time.After(upTo(m.random, 500*time.Millisecond)):
	}
	m.kill()
}

func TestFailedWritesAndSyncs(t *testing.T) {
	t.Parallel()
	m := newMachine(t).followDisk()
	m.begin()
	m.kill()
	for round := range *diskErrors {
		failure := failures[round%len(failures)]
		m.load.Lull.Store(failure.quiet)
		m.failOnce(failure.call, failure.errno)
		m.load.History.Fault("a power cut " + m.cutPower(disk.LoseAll))
	}
	m.drain()
	t.Logf("%d calls failed, and each was logged", *diskErrors)
	requirePromisesKept(t, &m.load.History)
}

// The commit whose sync failed can be read back from the page cache, though it is not on the disk and never will be.
func TestPowerCutAfterAFailedSyncAndARestart(t *testing.T) {
	t.Parallel()
	m := newMachine(t).followDisk()
	m.begin()
	m.kill()
	m.failOnce(from(commitOf("backlog"), on("journal-?", supervisor.Sync)), syscall.EIO)
	m.killAt(inTransaction)
	m.load.History.Fault("a power cut " + m.cutPower(disk.LoseAll))
	m.drain()
	requirePromisesKept(t, &m.load.History)
}

// Badger deletes the tables of an edit that it could not sync, and the page cache keeps the edit.
func TestRestartAfterAFailedSyncOfTheManifest(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.begin()
	m.kill()
	m.load.Lull.Store(true)
	for passed := range 2 { // a flush's, and then a compaction's
		m.failOnce(skipping(passed, on("MANIFEST", supervisor.Sync)), syscall.EIO)
	}
	m.drain()
	requirePromisesKept(t, &m.load.History)
}

func TestRestartAfterAFailedSyncOfACompactionsTable(t *testing.T) {
	t.Parallel()
	m := newMachine(t).followDisk()
	m.begin()
	m.kill()
	m.load.Lull.Store(true)
	for passed := 0; !strings.Contains(m.logged(), lostTable); passed++ { // a flush's table may come first
		if passed == 6 {
			t.Fatal("no failure fell on a compaction")
		}
		m.failOnce(from(on("UNDO.new"), skipping(1-passed%2, on("*.sst", supervisor.SyncMapped))), syscall.EIO)
	}
	m.load.History.Fault("a power cut " + m.cutPower(disk.LoseAll))
	m.drain()
	requirePromisesKept(t, &m.load.History)
}
