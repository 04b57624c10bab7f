//go:build torture && linux

// Package torture_test puts real gateways under load, strikes them with faults, and checks
// what their clients saw. docs/reliability.md has the method. The flags' defaults are the short run.
package torture_test

import (
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
	"github.com/trestle-mq/trestle/tests/torture/load"
	"github.com/trestle-mq/trestle/tests/torture/supervisor"
)

var (
	seed       = flag.Uint64("seed", 1, "where the faults and the load come from; 0 draws one")
	kills      = flag.Int("kills", 10, "how many times to kill -9")
	powerCuts  = flag.Int("power-cuts", 10, "how many times to cut the power")
	diskErrors = flag.Int("disk-errors", len(failures), "how many writes and syncs to fail")
	fullDisks  = flag.Int("full-disks", 2, "how many times to fill the disk")
	meshFaults = flag.Int("mesh-faults", meshFaultKinds, "how many faults to give the ring of the mesh; its leaf and its broker share as many again")
	soak       = flag.Duration("soak", 15*time.Second, "how long to soak")

	strictTables = flag.Bool("strict-tables", false, "let a power cut drop the name of a synced Badger table, which the store does not survive")
)

// everyListener is the value of `listen` for every gateway.
const everyListener = gatewaytest.FreePorts + ",openwire://127.0.0.1:0,bridge://127.0.0.1:0"

func TestMain(m *testing.M) {
	supervisor.Init()
	defer gatewaytest.RemoveBinary()
	flag.Parse()
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	fmt.Println("the seed is", *seed)
	m.Run()
}

// randomFor gives each test its own draws, which do not depend on the others that run.
func randomFor(t *testing.T) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(t.Name())))))
}

func upTo(random *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(longest)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// join starts a gateway that is not under the supervisor.
func join(t *testing.T, toml string, args ...string) *gatewaytest.Member {
	t.Helper()
	return gatewaytest.Join(t, toml, append(args, "--listen", everyListener)...)
}

// newLoad returns a load whose history is kept in a file if the test fails.
func newLoad(t *testing.T) *load.Load {
	l := load.New(t, *seed)
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		l.Stop()
		t.Logf("seed %d: %s", *seed, strings.Join(l.History.Check().Examples, "\n"))
		file, err := os.CreateTemp("", "trestle-history-*.txt")
		must(t, err)
		must(t, errors.Join(l.History.Dump(file), file.Close()))
		t.Log("the history is in", file.Name())
	})
	return l
}

// requirePromisesKept is the one verdict on every kind of fault.
func requirePromisesKept(t *testing.T, h *history.History) {
	t.Helper()
	report := h.Check()
	t.Log(report)
	if len(report.Violations) > 0 {
		t.Fatal("promises were broken")
	}
	if report.Confirmed == 0 || report.Deliveries == 0 {
		t.Fatal("the history is empty, and so proves nothing")
	}
}
