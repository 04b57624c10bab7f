//go:build databases

package sql_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/sql"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

const memberVariable = "TRESTLE_TEST_MEMBER"

// runMember is the other process. It commits numbered records and prints each
// confirmed number, until it loses its place or nobody reads its output.
func runMember(setting string) {
	leaseText, url, _ := strings.Cut(setting, " ")
	lease, _ := time.ParseDuration(leaseText)
	group, err := sql.Open(url, sql.Options{Name: "dc1", Lease: lease})
	if err != nil {
		panic(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	store, err := group.Acquire(ctx)
	if err != nil {
		panic(err)
	}
	for n := 1; put(store, n, storagetest.Noise(uint64(n), 2000)) == nil; n++ {
		fmt.Println(n)
	}
}

// deposeBy sends a busy member's process the signal, and checks what its successor finds.
func deposeBy(t *testing.T, db *databasetest.Database, lease time.Duration, signal syscall.Signal) {
	process := exec.CommandContext(t.Context(), os.Args[0])
	process.Env, process.Stderr = append(os.Environ(), fmt.Sprint(memberVariable, "=", lease, " ", db.URL)), os.Stderr
	out, err := process.StdoutPipe()
	must(t, err)
	must(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // The process may have been killed.
	confirmed, lines := 0, bufio.NewScanner(out)
	for confirmed < 20 && lines.Scan() {
		confirmed++
	}
	takeover := join(t, db.URL, lease).standBy()
	signalled := time.Now()
	must(t, process.Process.Signal(signal))
	active := takeover()
	t.Logf("the takeover took %s with a lease of %s", time.Since(signalled).Round(time.Millisecond), lease)

	found := storagetest.Model{}
	must(t, storage.Walk(active, seq(0), storagetest.LastKey, func(r storage.Record) error {
		found[r.Key] = storagetest.Noise(uint64(len(found)+1), 2000)
		return nil
	}))
	_ = process.Process.Signal(syscall.SIGCONT) // This fails for a process that was killed.
	for lines.Scan() {
		confirmed++
	}
	extra := len(found) - confirmed
	if confirmed < 20 || extra < 0 || extra > 1 {
		t.Fatalf("%d commits were confirmed, and the successor found %d", confirmed, len(found))
	}
	storagetest.Expect(t, active, found)
}

func TestTakeoverFromAKilledProcess(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) { deposeBy(t, db, longLease, syscall.SIGKILL) })
}

func TestTakeoverFromAFrozenProcess(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) { deposeBy(t, db, sql.DefaultLease, syscall.SIGSTOP) })
}
