//go:build torture && linux

package torture_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/trestle-mq/trestle/tests/torture/supervisor"
)

// A matcher picks a call. It sees each call once, in order, and may count them.
type matcher func(supervisor.Call) bool

// A trap gives its answer to the first call that it matches.
type trap struct {
	matches matcher
	answer  supervisor.Answer
	caught  atomic.Pointer[supervisor.Call]
}

func (m *machine) setTrap(matches matcher, answer supervisor.Answer) *trap {
	t := &trap{matches: matches, answer: answer}
	m.trap.Store(t)
	return t
}

func (t *trap) sprung() bool { return t.caught.Load() != nil }

// on matches calls on a file whose name fits the pattern: those listed, or else all.
func on(pattern string, ops ...supervisor.Op) matcher {
	return func(call supervisor.Call) bool {
		fits, _ := filepath.Match(pattern, filepath.Base(call.Path))
		return fits && (len(ops) == 0 || slices.Contains(ops, call.Op))
	}
}

func either(a, b matcher) matcher {
	return func(call supervisor.Call) bool { return a(call) || b(call) }
}

// skipping lets so many matches pass first.
func skipping(count int, matches matcher) matcher {
	return func(call supervisor.Call) bool {
		if matches(call) {
			count--
		}
		return count < 0
	}
}

// from matches nothing before the first match of begin, which may itself be a match.
func from(begin, matches matcher) matcher {
	begun := false
	return func(call supervisor.Call) bool {
		begun = begun || begin(call)
		return begun && matches(call)
	}
}

// commitOf matches the write of a commit that holds a message of the producer.
func commitOf(producer string) matcher {
	return func(call supervisor.Call) bool { return onJournal(call) && call.Writes(producer+" ") }
}

var (
	onJournal = on("journal-?")
	onTables  = either(on("*.sst"), either(on("MANIFEST*"), on("UNDO*")))
)

func inBadger(call supervisor.Call) bool {
	return filepath.Base(call.Path) == "badger" || filepath.Base(filepath.Dir(call.Path)) == "badger"
}

// emptiesValueLog matches the first step of deleting one.
func emptiesValueLog(call supervisor.Call) bool {
	return on("*.vlog", supervisor.Truncate)(call) && call.Length == 0
}

// upkeep counts a store's background work, as its calls show it.
type upkeep struct{ journalTurns, tablesMerged, valueLogsFreed atomic.Int64 }

// note leaves out what a start clears away.
func (u *upkeep) note(call supervisor.Call, serving bool) {
	switch {
	case !serving:
	case onJournal(call) && call.Op == supervisor.WriteAt && call.Offset == 0:
		u.journalTurns.Add(1)
	case on("*.sst", supervisor.Remove)(call):
		u.tablesMerged.Add(1)
	case emptiesValueLog(call):
		u.valueLogsFreed.Add(1)
	}
}

// hasTurned leaves out a new journal's first write.
func (u *upkeep) hasTurned() bool { return u.journalTurns.Load() > 1 }

func (u *upkeep) hasReclaimed() bool { return u.tablesMerged.Load() > 0 && u.valueLogsFreed.Load() > 0 }

func (u *upkeep) String() string {
	return fmt.Sprintf("%d turns of the journal, %d tables compacted away, %d value logs reclaimed",
		u.journalTurns.Load(), u.tablesMerged.Load(), u.valueLogsFreed.Load())
}
