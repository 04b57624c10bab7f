package badger

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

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

// withLogs returns a closed store with a value log for each count of records.
func withLogs(t *testing.T, counts ...int) (dir string, model storagetest.Model) {
	t.Helper()
	dir, model = t.TempDir(), storagetest.Model{}
	for _, count := range counts {
		s := mustOpen(t, dir)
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
	s := mustOpen(t, dir)
	discard(t, s, model, 0, 8)
	must(t, s.compact())
	must(t, s.Close())
	must(t, os.Remove(filepath.Join(s.badgerDir(), files.GarbageFile)))

	s = mustOpen(t, dir)
	must(t, s.reclaim())
	expectLogs(t, s, false, 1)
	expectLogs(t, s, true, 2)
	storagetest.Expect(t, s, model)
}

func TestALongLogIsCollectedOnlyForEnoughDeadOnesBehindIt(t *testing.T) {
	t.Parallel()
	dir, model := withLogs(t, 15, 3, 3)
	s := mustOpen(t, dir)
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
	s := mustOpen(t, dir)
	discard(t, s, model, 0, 13)
	must(t, s.compact())
	must(t, os.Remove(files.ValueLogPath(s.badgerDir(), 1)))
	candidates, err := files.Candidates(s.badgerDir())
	if must(t, err); len(candidates) != 1 || candidates[0].Path != files.ValueLogPath(s.badgerDir(), 2) {
		t.Errorf("got the candidates %v, want only the second log", candidates)
	}
}
