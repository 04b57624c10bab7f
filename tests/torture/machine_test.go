//go:build torture && linux

package torture_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/disk"
	"github.com/trestle-mq/trestle/tests/torture/load"
	"github.com/trestle-mq/trestle/tests/torture/supervisor"
)

// A machine runs one gateway again and again under the supervisor, on one data folder.
type machine struct {
	t       *testing.T
	random  *rand.Rand
	load    *load.Load
	binary  string
	config  string // the path of its TOML
	keys    string // in that, beside those of the mixed load
	reloads int
	volume  string     // holds the data folder
	disk    *disk.Disk // follows the volume, if the power is to be cut

	process   *supervisor.Process
	log       *os.File
	logStart  int64 // of the latest run
	listeners atomic.Pointer[map[string]string]
	trap      atomic.Pointer[trap]
	upkeep    upkeep
	damage    disk.Damage // of all cuts
}

// newMachine starts nothing yet. If the test fails, the data and the log are kept.
func newMachine(t *testing.T) *machine {
	t.Helper()
	binary, err := gatewaytest.Binary()
	must(t, err)
	dir, err := os.MkdirTemp("", "trestle-torture-")
	must(t, err)
	dir, err = filepath.EvalSymlinks(dir) // as the kernel spells it
	must(t, err)
	m := &machine{t: t, random: randomFor(t), load: newLoad(t), binary: binary}
	m.config, m.volume = filepath.Join(dir, "trestle.toml"), filepath.Join(dir, "volume")
	m.configure("")
	must(t, os.Mkdir(m.volume, 0o700))
	m.log, err = os.Create(filepath.Join(dir, "log"))
	must(t, err)
	t.Cleanup(func() {
		defer m.log.Close()
		m.kill()
		if t.Failed() {
			t.Logf("the data and the whole log are in %s; the last run logged:\n%.4000s", dir, m.logged())
		} else {
			must(t, os.RemoveAll(dir))
		}
	})
	return m
}

// configure gives the gateway the mixed load's settings, and further keys.
func (m *machine) configure(keys string) {
	m.keys = keys
	must(m.t, os.WriteFile(m.config, []byte(mixedConfig(keys, m.reloads)), 0o600))
}

// reload has the running gateway take other settings, and does not wait for that.
func (m *machine) reload() {
	m.reloads++
	m.configure(m.keys)
	must(m.t, m.process.Reload())
}

// followDisk makes power cuts possible.
func (m *machine) followDisk() *machine {
	var err error
	m.disk, err = disk.Open(m.volume)
	must(m.t, err)
	m.t.Cleanup(func() { m.kill(); m.disk.Close() })
	return m
}

// site is a load.Site.
func (m *machine) site(scheme string) string {
	if listeners := m.listeners.Load(); listeners != nil {
		return (*listeners)[scheme]
	}
	return ""
}

// begin starts the gateway and its mixed load.
func (m *machine) begin() {
	m.t.Helper()
	addMixedClients(m.load, m.site)
	m.start()
	m.load.Subscribe()
	m.load.Produce()
	m.load.AwaitProgress()
}

// drain starts the gateway for the last time, and has the consumers take all that it has.
func (m *machine) drain() {
	m.t.Helper()
	m.start()
	m.load.AwaitProgress()
	m.load.Drain(m.site)
}

func (m *machine) launch() {
	m.t.Helper()
	info, err := m.log.Stat()
	must(m.t, err)
	m.logStart = info.Size()
	args := []string{m.binary, "serve", "--config", m.config, "--data", filepath.Join(m.volume, "data"), "--listen", everyListener}
	process, err := supervisor.Start(args, m.log, m.volume, m.decide)
	must(m.t, err)
	m.process = process
}

var listening = regexp.MustCompile(`"address":"(\w+)://([^"]+)"`)

// start requires the store to open.
func (m *machine) start() {
	m.t.Helper()
	m.launch()
	m.awaitReady(func() bool { return false })
	listeners := map[string]string{}
	for _, found := range listening.FindAllStringSubmatch(m.logged(), -1) {
		listeners[found[1]] = found[2]
	}
	m.listeners.Store(&listeners)
}

func (m *machine) awaitReady(orElse func() bool) {
	m.t.Helper()
	gatewaytest.Until(m.t, "the gateway to be ready", func() bool { return m.ready() || m.ended() || orElse() })
	if m.ended() && !m.ready() {
		m.load.History.FailToOpen(fmt.Sprintf("%.1000s", m.logged()))
		requirePromisesKept(m.t, &m.load.History)
	}
}

func (m *machine) ready() bool { return strings.Contains(m.logged(), `"message":"ready"`) }

func (m *machine) ended() bool {
	select {
	case <-m.process.Ended():
		return true
	default:
		return false
	}
}

// logged returns what the latest run has written to standard error.
func (m *machine) logged() string {
	info, err := m.log.Stat()
	must(m.t, err)
	text := make([]byte, info.Size()-m.logStart)
	_, err = m.log.ReadAt(text, m.logStart)
	must(m.t, err)
	return string(text)
}

func (m *machine) kill() {
	m.t.Helper()
	m.listeners.Store(nil)
	if m.process != nil {
		must(m.t, m.process.Kill())
	}
	m.trap.Store(nil)
}

// cutPower follows kill.
func (m *machine) cutPower(odds disk.Odds) (story string) {
	m.t.Helper()
	// How many draws a cut takes depends on timing, so it has its own.
	damage, err := m.disk.Cut(rand.New(rand.NewPCG(m.random.Uint64(), 0)), odds)
	must(m.t, err)
	m.damage.Dropped += damage.Dropped
	m.damage.Torn += damage.Torn
	m.damage.Names += damage.Names
	return fmt.Sprintf("%q", damage.Story)
}

// decide runs in the supervisor's goroutine.
func (m *machine) decide(call supervisor.Call) (answer supervisor.Answer) {
	if trap := m.trap.Load(); trap != nil && trap.matches(call) {
		m.trap.Store(nil)
		answer = trap.answer
		trap.caught.Store(&call)
	}
	if answer == (supervisor.Answer{}) {
		m.upkeep.note(call, m.listeners.Load() != nil)
	}
	if m.disk != nil && !answer.Hold {
		if err := follow(m.disk, call, answer.Fail != 0); err != nil {
			m.t.Errorf("cannot follow the %s: %v", call, err)
		}
	}
	return answer
}

func follow(d *disk.Disk, call supervisor.Call, fails bool) error {
	switch {
	case fails && call.Op == supervisor.Sync:
		return d.FailSync(call.Path)
	case fails:
	case call.Op == supervisor.WriteAt:
		return d.WriteAt(call.Path, call.Offset, call.Length)
	case call.Op == supervisor.WriteThrough:
		return d.WriteThrough(call.Path)
	case call.Op == supervisor.Sync:
		return d.Sync(call.Path)
	case on("*.sst", supervisor.SyncMapped)(call) && !*strictTables:
		// Badger counts on the file system for this when it flushes a table. See docs/reliability.md.
		return errors.Join(d.SyncRange(call.Path, call.Offset, call.Length), d.SyncName(call.Path))
	case call.Op == supervisor.SyncMapped:
		return d.SyncRange(call.Path, call.Offset, call.Length)
	}
	return nil
}

func (m *machine) metric(series string) float64 {
	m.t.Helper()
	value, err := load.Site(m.site).Metric(series)
	must(m.t, err)
	return value
}
