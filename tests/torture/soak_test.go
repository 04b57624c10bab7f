//go:build torture && linux

package torture_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/load"
)

const (
	soakSamples      = 120
	samplesPerReload = 10
	mebibyte         = 1 << 20
)

// A gauge is a resource that must level off. Its slack is the swing of a healthy gateway.
type gauge struct {
	name    string
	slack   float64
	read    func() float64
	samples []float64
}

func mean(samples []float64) (mean float64) {
	for _, sample := range samples {
		mean += sample / float64(len(samples))
	}
	return mean
}

// levelsOff leaves the first third for warming up, and compares the means of the other two.
func levelsOff(samples []float64, slack float64) (middle, last float64, level bool) {
	third := len(samples) / 3
	middle, last = mean(samples[third:2*third]), mean(samples[2*third:])
	return middle, last, last <= 1.1*middle+slack
}

func TestLevellingOffTellsALeakFromASawtooth(t *testing.T) {
	var leak, sawtooth []float64
	for i := range soakSamples {
		leak, sawtooth = append(leak, float64(100+i)), append(sawtooth, float64(min(10*i, 200)+i%25*4))
	}
	if _, _, level := levelsOff(leak, 10); level {
		t.Error("a steady rise passes for level")
	}
	if _, _, level := levelsOff(sawtooth, 10); !level {
		t.Error("a sawtooth after a warm-up passes for a leak")
	}
}

func TestSoak(t *testing.T) {
	t.Parallel()
	const keys = `limits.idle_queue_timeout = "1s"`
	g, l := join(t, mixedConfig(keys, 0)), newLoad(t)
	site := load.Site(g.Listening)
	gatewaytest.Until(t, "the gateway to be ready", g.Active)
	metric := func(series string) func() float64 {
		return func() float64 {
			value, err := site.Metric(series)
			must(t, err)
			return value
		}
	}
	goroutines, descriptors := metric("trestle_go_goroutines"), func() float64 { return openDescriptors(t, g.PID()) }
	idleGoroutines := goroutines()
	gauges := []*gauge{
		{name: "MiB of memory", slack: 64, read: func() float64 { return anonymousMemory(t, g.PID()) / mebibyte }},
		{name: "goroutines", slack: 20, read: goroutines},
		{name: "descriptors", slack: 20, read: descriptors},
		{name: "MiB of disk", slack: 96, read: func() float64 { return diskUse(g.Dir) / mebibyte }},
	}

	addMixedClients(l, site)
	for i := range 2 {
		l.Churn(site, fmt.Sprint("visitor", i))
	}
	l.Subscribe()
	sessions, queues := metric("trestle_sessions"), metric("trestle_queues")
	lastingSessions, lastingQueues := sessions()+1, queues() // the QoS 2 publisher's session is yet to come
	l.Produce()
	tick := time.NewTicker(*soak / soakSamples)
	defer tick.Stop()
	for sample := range soakSamples {
		<-tick.C
		if sample%samplesPerReload == 0 {
			must(t, os.WriteFile(filepath.Join(g.Dir, "trestle.toml"), []byte(mixedConfig(keys, sample/samplesPerReload)), 0o600))
			g.Signal(syscall.SIGHUP)
		}
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}
	l.AwaitProgress()
	l.Drain(site)

	for _, g := range gauges {
		middle, last, level := levelsOff(g.samples, g.slack)
		t.Logf("%s: %.0f in the middle third of %s, and %.0f in the last", g.name, middle, *soak, last)
		if !level {
			t.Errorf("%s did not level off: %.0f", g.name, g.samples)
		}
	}
	if failures := l.Failures(); len(failures) > 0 {
		t.Errorf("clients failed, though there was no fault:\n%s", strings.Join(failures, "\n"))
	}
	requirePromisesKept(t, &l.History)
	gatewaytest.Until(t, "the visitors' sessions to go", func() bool { return sessions() <= lastingSessions })
	gatewaytest.Until(t, "the visitors' queues to go", func() bool { return queues() <= lastingQueues })
	gatewaytest.Until(t, "the clients' goroutines to end", func() bool { return goroutines() <= idleGoroutines+5 })
}

// anonymousMemory leaves out Badger's mapped files, which the kernel can take back.
func anonymousMemory(t *testing.T, pid int) (bytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(rest, &bytes)
	must(t, err)
	return bytes * 1024
}

func openDescriptors(t *testing.T, pid int) float64 {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	must(t, err)
	return float64(len(entries))
}

// diskUse counts blocks, since Badger's files are sparse. Files come and go while it looks.
func diskUse(dir string) (bytes float64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			bytes += float64(stat.Blocks) * 512
		}
		return nil
	})
	return bytes
}
