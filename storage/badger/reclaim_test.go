package badger

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/files"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // files come and go during the walk
	})
	return size
}

func TestSpaceIsGivenBack(t *testing.T) {
	t.Parallel()
	const count, size = 112, 1 << 20
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	fill(t, s, model, 0, count, size)
	s.settle()
	full := folderSize(dir)
	// The survivors keep every value log partly alive.
	model.Commit(t, s, func(b *storage.Batch) {
		for n := range count {
			if n%20 != 0 {
				b.Delete(seq(n))
			}
		}
	})
	eventually(t, "the folder shrinks", func() bool { return folderSize(dir) < full-count*size/2 })
	storagetest.Expect(t, s, model)
	must(t, s.Close())
	storagetest.Expect(t, mustOpen(t, dir), model)
}

const recordSize = 100 << 10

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
		s.settle()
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
	s.settle()
}

func expectLogs(t *testing.T, s *Store, want bool, numbers ...uint32) {
	t.Helper()
	for _, number := range numbers {
		if _, err := os.Stat(files.ValueLogPath(s.badgerDir(), number)); (err == nil) != want {
			t.Errorf("value log %d: want it there: %t, and got %v", number, want, err)
		}
	}
}

func TestGarbageThatACrashLeftUncountedIsReclaimed(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10, 10)
	s := openIdle(t, dir)
	discard(t, s, model, 0, 8)
	must(t, s.compact())
	must(t, s.Close())
	must(t, os.Remove(filepath.Join(s.badgerDir(), files.GarbageFile)))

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
	must(t, os.Remove(files.ValueLogPath(s.badgerDir(), 1)))
	candidates, err := files.Candidates(s.badgerDir())
	if must(t, err); len(candidates) != 1 || candidates[0].Log != 2 {
		t.Errorf("got the candidates %v, want only the second log", candidates)
	}
}

func TestDamageAmongDeadValuesCostsNoLiveOne(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10)
	s := openIdle(t, dir)
	discard(t, s, model, 0, 8)
	for n := range 8 {
		spoil(t, files.ValueLogPath(s.badgerDir(), 1), n, recordSize)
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
	spoil(t, files.ValueLogPath(s.badgerDir(), 1), 0, recordSize)
	expectDamage(t, s.reclaim())
	expectLogs(t, s, true, 1)
	expectLogs(t, s, false, 2)
}

func TestAFailedSyncOfMovedValuesEndsTheProcess(t *testing.T) {
	exits := 0
	zerolog.FatalExitFunc = func() { exits++ }
	defer func() { zerolog.FatalExitFunc = nil }()
	for want, moving := range []bool{false, true} {
		s := openIdle(t, t.TempDir())
		s.moving.Store(moving)
		if newBadgerLog(s).Errorf("Error while curlf sync: %v\n", syscall.EIO); exits != want || s.err() == nil {
			t.Errorf("while moving is %t: %d exits, and the failure %v", moving, exits, s.err())
		}
	}
}

// A copy that kept its version would outlive its tombstone, if a compaction met that first.
func TestNoValueIsCopiedFromBehindItsTombstone(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 10)
	s := openIdle(t, dir)
	discard(t, s, model, 0, 6)
	must(t, s.compact())
	reader := s.db.NewTransaction(false) // it keeps the next tombstones from meeting their values
	discard(t, s, model, 6, 8)
	must(t, s.reclaim())
	_, err := files.Scan(files.ValueLogPath(s.badgerDir(), 2), func(e files.Entry, _ files.Pointer) {
		if key := storage.ParseKey(e.Key); model[key] == nil {
			t.Errorf("the deleted record %v was copied", key)
		}
	})
	must(t, err)

	reader.Discard()
	must(t, s.reclaim())
	expectLogs(t, s, false, 1)
	storagetest.Expect(t, s, model)
}

func TestReclaimsBesideRandomChangesKeepEveryRecordAsItIs(t *testing.T) {
	t.Parallel()
	const keys, runs = 400, 5
	dir, model, random := t.TempDir(), storagetest.Model{}, rand.New(rand.NewPCG(1, 1))
	for range runs {
		s, reclaimed := openIdle(t, dir), make(chan error)
		go func() { reclaimed <- errors.Join(s.reclaim(), s.reclaim()) }()
		for range 10 {
			model.Commit(t, s, func(b *storage.Batch) {
				for range keys / 8 {
					if key := seq(random.IntN(keys)); random.IntN(2) == 0 {
						b.Delete(key)
					} else {
						b.Put(key, storagetest.Noise(random.Uint64(), random.IntN(2000)))
					}
				}
			})
			s.settle()
		}
		must(t, <-reclaimed)
		must(t, s.reclaim())
		storagetest.Expect(t, s, model)
		must(t, s.Close())
	}
	s := openIdle(t, dir)
	storagetest.Expect(t, s, model)
	expectLogs(t, s, false, 1, 2)
}

func TestARoundMovesNoMoreThanItHasRoomFor(t *testing.T) {
	t.Parallel()
	candidates := []files.Candidate{{Log: 1, Size: 10, Dead: 9}, {Log: 2, Size: 10, Dead: 6}, {Log: 3, Size: 10, Dead: 4}}
	for room, want := range map[int64]string{4: "map[1:true] true", 5: "map[1:true 2:true] false", 99: "map[1:true 2:true] false"} {
		if got := fmt.Sprint(choose(candidates, room)); got != want {
			t.Errorf("with room for %d: got %s, want %s", room, got, want)
		}
	}
}
