package badger

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

const recordSize = 10 << 10

// openIdle opens a store that reclaims only when the test says.
func openIdle(t *testing.T, dir string) *Store {
	t.Helper()
	s := mustOpen(t, dir)
	s.garbage.Add(-1 << 50)
	return s
}

// withLogs returns a closed store with a value log for each count of records.
func withLogs(t *testing.T, counts ...int) (dir string, model storagetest.Model) {
	t.Helper()
	dir, model = t.TempDir(), storagetest.Model{}
	for _, count := range counts {
		s := openIdle(t, dir)
		fill(t, s, model, len(model), len(model)+count, recordSize)
		s.checkpointAll()
		must(t, s.Close())
	}
	return dir, model
}

func discard(t *testing.T, s *Store, model storagetest.Model, from, to int) {
	t.Helper()
	model.Commit(t, s, func(b *storage.Batch) {
		for n := from; n < to; n++ {
			b.Delete(seq(n))
		}
	})
	s.checkpointAll()
}

func valueLogPath(s *Store, number uint32) string {
	return filepath.Join(s.badgerDir(), fmt.Sprintf("%06d.vlog", number))
}

func expectLogs(t *testing.T, s *Store, want bool, numbers ...uint32) {
	t.Helper()
	for _, number := range numbers {
		_, err := os.Stat(valueLogPath(s, number))
		if (err == nil) != want {
			t.Errorf("value log %d: want it there: %t, and got %v", number, want, err)
		}
	}
}

func TestDeletionsWakeAnIdleStoreToReclaim(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10)
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, dir)
		time.Sleep(time.Minute) // The store reclaims once, finds nothing, and goes to sleep.
		expectLogs(t, s, true, 1)
		s.garbage.Add(quietGarbage)
		discard(t, s, model, 0, 10)
		time.Sleep(3 * quietTime)
		expectLogs(t, s, false, 1)
	})
}

// After a kill Badger writes its recovered memtable to a table in the background, so the tree looks empty at first.
func TestGarbageFromBeforeTheFirstTableIsReclaimedAfterAKill(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), storagetest.Model{}
	killed := openIdle(t, dir)
	fill(t, killed, model, 0, 10, recordSize)
	killed.checkpointAll()
	discard(t, killed, model, 0, 8)
	dir = asIfKilled(t, dir)
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, dir)
		time.Sleep(3 * quietTime)
		expectLogs(t, s, false, 1)
		storagetest.Expect(t, s, model)
	})
}

func TestGarbageThatACrashLeftUncountedIsReclaimed(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10, 10)
	s := openIdle(t, dir)
	discard(t, s, model, 0, 8)
	must(t, s.compact())
	must(t, s.Close())
	must(t, os.Remove(filepath.Join(s.badgerDir(), "DISCARD")))

	s = openIdle(t, dir)
	must(t, s.reclaim())
	expectLogs(t, s, false, 1)
	expectLogs(t, s, true, 2)
	storagetest.Expect(t, s, model)
}

func TestALongLogIsCollectedOnlyForEnoughDeadOnesBehindIt(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 15, 3, 3)
	s := openIdle(t, dir)
	discard(t, s, model, 10, 18)
	must(t, s.reclaim())
	expectLogs(t, s, true, 1, 2, 3)

	discard(t, s, model, 18, 21)
	must(t, s.reclaim())
	expectLogs(t, s, false, 1, 2, 3)
	storagetest.Expect(t, s, model)
}

func TestALogThatIsGoneIsNoCandidate(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10, 5)
	s := openIdle(t, dir)
	discard(t, s, model, 0, 13)
	must(t, s.compact())
	must(t, os.Remove(valueLogPath(s, 1)))
	candidates, err := s.db.Candidates()
	must(t, err)
	if len(candidates) != 1 || candidates[0].Log != 2 {
		t.Errorf("got the candidates %v, want only the second log", candidates)
	}
}

func TestDamageAmongDeadValuesCostsNoLiveOne(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10)
	s := openIdle(t, dir)
	discard(t, s, model, 0, 8)
	for n := range 8 {
		corrupt(t, valueLogPath(s, 1), n, recordSize)
	}
	must(t, s.reclaim())
	expectLogs(t, s, false, 1)
	storagetest.Expect(t, s, model)
}

func TestALogWithADamagedLiveValueIsKept(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10, 20)
	s := openIdle(t, dir)
	discard(t, s, model, 2, 29)
	corrupt(t, valueLogPath(s, 1), 0, recordSize)
	expectDamage(t, s.reclaim())
	expectLogs(t, s, true, 1)
	expectLogs(t, s, false, 2)
}

// A copy that kept its version would outlive its tombstone, if a compaction met that first.
func TestNoValueIsCopiedFromBehindItsTombstone(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10)
	s := openIdle(t, dir)
	discard(t, s, model, 0, 6)
	must(t, s.compact())
	reader, err := s.db.NewTransaction() // It keeps the next tombstones from meeting their values.
	must(t, err)
	discard(t, s, model, 6, 8)
	must(t, s.reclaim())
	newLog, err := os.Open(valueLogPath(s, 2))
	must(t, err)
	defer newLog.Close()
	copies, err := io.ReadAll(io.LimitReader(newLog, 20*recordSize))
	must(t, err)
	for n := range 10 {
		copied, live := bytes.Contains(copies, storagetest.Noise(uint64(n), recordSize)), model[seq(n)] != nil
		if copied != live {
			t.Errorf("record %d: copied is %t, and live is %t", n, copied, live)
		}
	}

	reader.Discard()
	must(t, s.reclaim())
	expectLogs(t, s, false, 1)
	storagetest.Expect(t, s, model)
}

func TestReclaimsBesideRandomChangesKeepEveryRecordAsItIs(t *testing.T) {
	t.Parallel()
	const keys = 400
	runs := storagetest.Scale(2, 5)
	dir, model, random := t.TempDir(), storagetest.Model{}, rand.New(rand.NewPCG(1, 1))
	for range runs {
		s, reclaimed := openIdle(t, dir), make(chan error)
		go func() { reclaimed <- errors.Join(s.reclaim(), s.reclaim()) }()
		for range 10 {
			model.Commit(t, s, func(b *storage.Batch) {
				for range keys / 8 {
					key := seq(random.IntN(keys))
					if random.IntN(2) == 0 {
						b.Delete(key)
					} else {
						b.Put(key, storagetest.Noise(random.Uint64(), random.IntN(2000)))
					}
				}
			})
			s.checkpointAll()
		}
		must(t, <-reclaimed)
		must(t, s.reclaim())
		storagetest.Expect(t, s, model)
		must(t, s.Close())
	}
	s := openIdle(t, dir)
	storagetest.Expect(t, s, model)
	expectLogs(t, s, false, 1, uint32(storagetest.Scale(1, 2)))
}

func TestARoundMovesNoMoreThanItHasRoomFor(t *testing.T) {
	t.Parallel()
	candidates := []workaround.Candidate{{Log: 1, Size: 10, Dead: 9}, {Log: 2, Size: 10, Dead: 6}, {Log: 3, Size: 10, Dead: 4}}
	for room, want := range map[int64]string{4: "map[1:true] true", 5: "map[1:true 2:true] false", 99: "map[1:true 2:true] false"} {
		got := fmt.Sprint(chooseLogs(candidates, room))
		if got != want {
			t.Errorf("with room for %d: got %s, want %s", room, got, want)
		}
	}
}
