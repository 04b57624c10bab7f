// Package simulation drives whole networks of real gateways from a seed.
//
// Each gateway is a core.Broker and a bridge.Network on a store in memory. They share a synctest
// bubble, and the simulator decides when bytes move, when time passes, and what breaks. An oracle
// that shares no code with package routing watches every frame and every delivery.
package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	seedCount   = flag.Uint64("seeds", 0, "how many seeds to run, or 0 for the usual number")
	firstSeed   = flag.Uint64("from", 1, "the first seed")
	keepGoing   = flag.Bool("all", false, "go on after a seed has failed")
	keepJournal = flag.Bool("journal", false, "print every step and frame of a seed that fails")
)

func TestRandomNetworks(t *testing.T) { playSeeds(t, randomPlan, sizeFactor*usualSeeds) }

func TestRandomLeaves(t *testing.T) { playSeeds(t, randomLeafPlan, usualSeeds) }

// In this seed a leaf fetches a value for a new subscriber, and then its clearing, before the subscriber has been sent either.
func TestANewSubscriberGetsNoClearingOfAValueThatItNeverHad(t *testing.T) {
	const seed = 1601
	if report := simulate(t, randomLeafPlan(seed), seed, (*world).playAtRandom); report != "" {
		t.Error(report)
	}
}

// In this seed a group begins at a second leaf while messages are on their way to the first, whose link does not carry the queue.
func TestALeafOfADividedGroupMissesNothing(t *testing.T) {
	const seed = 2006
	if report := simulate(t, randomLeafPlan(seed), seed, (*world).playAtRandom); report != "" {
		t.Error(report)
	}
}

func playSeeds(t *testing.T, planOf func(seed uint64) *plan, usualCount uint64) {
	count := cmp.Or(*seedCount, usualCount)
	usualPercent := debug.SetGCPercent(800) // a seed leaves only garbage
	defer debug.SetGCPercent(usualPercent)
	var taken, done atomic.Uint64
	start := time.Now()
	t.Run("workers", func(all *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			all.Run("", func(t *testing.T) {
				t.Parallel()
				for n := taken.Add(1); n <= count && (*keepGoing || !all.Failed()); n = taken.Add(1) {
					seed := *firstSeed + n - 1
					if report := simulate(t, planOf(seed), seed, (*world).playAtRandom); report != "" {
						t.Errorf("seed %d:\n%s\n%s", seed, report, replay(t, seed))
					}
					done.Add(1)
				}
			})
		}
	})
	t.Logf("%d seeds, %.0f a second", done.Load(), float64(done.Load())/time.Since(start).Seconds())
}

func TestSeedsThatOnceFailed(t *testing.T) {
	t.Parallel()
	seeds := slices.Concat(
		// A gateway comes into reach and goes out of it again before its retained values are sent.
		[]uint64{4630, 5290},
		// The repeat of the newest retained value expires in a slow subscriber's queue.
		[]uint64{14866, 29297, 36317, 49646, 58085, 78082},
		// A gateway holds a backlog for a group that it has no mirror of, because of a static route or after a kill.
		[]uint64{19395, 28057, 46059, 53764, 84301},
	)
	for _, seed := range seeds {
		if report := simulate(t, randomPlan(seed), seed, (*world).playAtRandom); report != "" {
			t.Errorf("seed %d:\n%s\n%s", seed, report, replay(t, seed))
		}
	}
}

// In these seeds a confirmation or a clearing passes a hub, a leaf's link carries only a group's queue, or a selector leaves messages at a hub.
// In the last two, a leaf starts a group for a consumer elsewhere, and a leaf's leaf has a link that carries no topics.
func TestLeafSeedsThatOnceFailed(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{101, 137, 173, 197, 299, 1812, 2653} {
		if report := simulate(t, randomLeafPlan(seed), seed, (*world).playAtRandom); report != "" {
			t.Errorf("seed %d:\n%s", seed, report)
		}
	}
}

// replay returns the command that runs a seed again.
// A seed fixes every step, but not the order of the goroutines within one, so a replay may need some tries.
func replay(t *testing.T, seed uint64) string {
	test, _, _ := strings.Cut(t.Name(), "/")
	return fmt.Sprintf("replay: go test ./bridge/simulation -run %s -count 50 -failfast -from %d -seeds 1 -journal", test, seed)
}

// simulate plays a script on a network, and returns what went wrong.
func simulate(t *testing.T, p *plan, seed uint64, script func(*world)) (report string) {
	// A bubble cannot tell a deadlock on a mutex from work.
	watchdog := time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d hangs\n%s", seed, replay(t, seed)))
	})
	defer watchdog.Stop()
	synctest.Test(t, func(*testing.T) {
		w := newWorld(p, seed)
		defer w.close()
		script(w)
		if len(w.faults) > 0 {
			firstFaults := w.faults[:min(len(w.faults), 5)]
			report = strings.Join(slices.Concat(w.journal, []string{p.String()}, firstFaults), "\n")
		}
	})
	return report
}
