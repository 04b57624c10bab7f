//go:build torture && linux

package torture_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/supervisor"
)

// A moment is when to kill a gateway. The call that it aims at is held, and so never takes effect.
type moment struct {
	name     string
	aim      func(*rand.Rand) matcher // nil for any time at all
	starting bool
	quiet    bool
}

// maxAim allows for a reclaim, which comes at the second or third of its 2 s ticks.
const maxAim = 7 * time.Second

var (
	anyTime = moment{name: "under load"}
	startUp = moment{name: "in a start-up", starting: true, aim: func(r *rand.Rand) matcher { return skipping(r.IntN(16), on("*")) }}

	inTransaction = moment{name: "in a transaction's commit", aim: func(r *rand.Rand) matcher {
		return from(commitOf(transactor), skipping(r.IntN(2), onJournal))
	}}
	inFanOut = moment{name: "in a fan-out's commit", aim: func(r *rand.Rand) matcher {
		return from(commitOf(broadcaster), skipping(r.IntN(2), onJournal))
	}}
	inCheckpoint = moment{name: "in a checkpoint", aim: func(r *rand.Rand) matcher {
		return from(on("*.vlog", supervisor.SyncMapped), skipping(r.IntN(1+r.IntN(20)), inBadger))
	}}
	inCompaction = moment{name: "in a flush or compaction", quiet: true, aim: func(r *rand.Rand) matcher {
		return skipping(r.IntN(14), onTables)
	}}
	inReclaim = moment{name: "in a reclaim", quiet: true, aim: func(r *rand.Rand) matcher {
		return from(emptiesValueLog, skipping(r.IntN(12), inBadger))
	}}

	// moments come in turn, in an order that gives the store something to compact and reclaim by the time that those come.
	moments = []moment{inCheckpoint, inTransaction, startUp, inCheckpoint, inFanOut, anyTime, startUp, inCompaction, anyTime, inReclaim}
)

// killAt starts the gateway, and kills it at the moment. If that does not come, it returns another.
func (m *machine) killAt(at moment) (hit moment, detail string) {
	m.t.Helper()
	defer m.kill()
	delay, linger := upTo(m.random, time.Second), upTo(m.random, 20*time.Millisecond)
	m.load.Lull.Store(at.quiet)
	defer m.load.Lull.Store(false)
	if !at.starting {
		m.start()
		m.load.AwaitProgress()
		m.reload()
	}
	if at.aim == nil {
		time.Sleep(delay)
		return at, fmt.Sprint("after ", delay)
	}
	trap := m.setTrap(at.aim(m.random), supervisor.Answer{Hold: true})
	if at.starting {
		m.launch()
		m.awaitReady(trap.sprung)
	} else {
		deadline := time.Now().Add(maxAim)
		gatewaytest.Until(m.t, "the moment", func() bool { return trap.sprung() || time.Now().After(deadline) })
	}
	if m.ended() {
		m.t.Fatal("the gateway ended by itself")
	}
	if !trap.sprung() {
		return moment{name: "after a missed aim"}, "which was " + at.name
	}
	// The other threads go on meanwhile, so a confirmation that does not wait for the held call gets out.
	time.Sleep(linger)
	return at, fmt.Sprint("at the ", trap.caught.Load())
}
