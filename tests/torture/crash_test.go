//go:build torture && linux

package torture_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/disk"
	"github.com/trestle-mq/trestle/tests/torture/history"
	"github.com/trestle-mq/trestle/tests/torture/supervisor"
)

// crash kills the gateway at each of the moments in turn, does what follows a kill, and checks the history.
func crash(m *machine, count int, afterKill func() (story string)) {
	m.begin()
	m.kill()
	hits := map[string]int{}
	for round := range count {
		hit, detail := m.killAt(moments[round%len(moments)])
		hits[hit.name]++
		m.load.History.Fault(fmt.Sprintf("%s, %s: %s", hit.name, detail, afterKill()))
	}
	m.t.Logf("%d crashes: %v", count, hits)
	defer m.t.Log(&m.upkeep)
	m.start()
	m.load.AwaitProgress()
	// The journal turns only under load, and space is reclaimed only without it.
	gatewaytest.Until(m.t, "the journal to have turned", m.upkeep.hasTurned)
	m.load.Drain(m.site)
	requirePromisesKept(m.t, &m.load.History)
	gatewaytest.Until(m.t, "the store to have compacted and reclaimed", m.upkeep.hasReclaimed)
}

func TestKills(t *testing.T) {
	t.Parallel()
	crash(newMachine(t), *kills, func() string { return "kill -9" })
}

func TestPowerCuts(t *testing.T) {
	t.Parallel()
	m := newMachine(t).followDisk()
	crash(m, *powerCuts, func() string {
		// What a killed process left unsynced is still at risk when the next one loses power.
		if m.random.IntN(4) == 0 {
			m.killAt([]moment{startUp, inTransaction}[m.random.IntN(2)])
		}
		return "a power cut " + m.cutPower(disk.LoseSome)
	})
	t.Logf("%d pages dropped, %d torn, and %d changes of names undone", m.damage.Dropped, m.damage.Torn, m.damage.Names)
}

func TestPowerCutAtEachCallOfTheFirstStart(t *testing.T) {
	t.Parallel()
	m := newMachine(t).followDisk()
	for passed := 0; ; passed++ {
		trap := m.setTrap(skipping(passed, on("*")), supervisor.Answer{Hold: true})
		m.launch()
		m.awaitReady(trap.sprung)
		m.kill()
		if !trap.sprung() {
			t.Logf("the store opened after a cut at each of %d calls", passed)
			return
		}
		m.load.History.Fault(fmt.Sprintf("a power cut at the %s %s", trap.caught.Load(), m.cutPower(disk.LoseSome)))
		m.start()
		m.kill()
		must(t, os.RemoveAll(filepath.Join(m.volume, "data")))
		must(t, m.disk.Sync(m.volume))
	}
}

func TestPowerCutsExposeABuildThatSkipsTheSync(t *testing.T) {
	t.Parallel()
	m := newMachine(t).followDisk()
	m.binary = buildWithoutSync(t)
	// Even this build syncs its journal as it starts, so the subscriptions survive and the load can go on.
	m.begin()
	m.kill()
	for range 2 {
		m.killAt(inTransaction)
		m.load.History.Fault("a power cut " + m.cutPower(disk.LoseAll))
	}
	m.drain()
	report := m.load.History.Check()
	t.Log(report)
	if report.Violations[history.Lost] == 0 {
		t.Error("the check found no message lost")
	}
}

// buildWithoutSync builds the gateway with the sync of each commit taken out, and leaves the source as it is.
func buildWithoutSync(t *testing.T) (binary string) {
	const theSync = "unix.Fdatasync(int(file.Fd()))"
	original, err := filepath.Abs("../../storage/badger/disk_linux.go")
	must(t, err)
	source, err := os.ReadFile(original)
	must(t, err)
	if !strings.Contains(string(source), theSync) {
		t.Fatalf("%s has no %s to take out", original, theSync)
	}
	dir := t.TempDir()
	changed, overlay, binary := filepath.Join(dir, "disk_linux.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "trestle")
	must(t, os.WriteFile(changed, []byte(strings.ReplaceAll(string(source), theSync, "error(nil)")), 0o600))
	replacement, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	must(t, err)
	must(t, os.WriteFile(overlay, replacement, 0o600))
	build := exec.Command("go", "build", "-trimpath", "-overlay", overlay, "-o", binary, "../../cmd/trestle")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return binary
}
