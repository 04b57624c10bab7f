package badger

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/dgraph-io/badger/v4/table"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

// blockTable makes the creation of a table fail.
func blockTable(t *testing.T, s *Store, id uint64) {
	t.Helper()
	must(t, os.WriteFile(table.NewFilename(id, s.badgerDir()), nil, 0o600))
}

// fillUntilFailure writes enough for Badger to flush twice, into tables 1 and 2, and so to compact.
func fillUntilFailure(t *testing.T, s *Store, model storagetest.Model) {
	t.Helper()
	perBatch := int(5000 * memtableSize / (8 << 20))
	for n := 0; n < 24*perBatch && s.err() == nil; n += perBatch {
		batch, added := new(storage.Batch), storagetest.Model{}
		for i := n; i < n+perBatch; i++ {
			added[seq(i)] = storagetest.Noise(uint64(i), 120)
			batch.Insert(seq(i), added[seq(i)])
		}
		if s.Commit(batch) == nil {
			maps.Copy(model, added)
		}
		s.checkpointAll()
	}
	eventually(t, "the store to fail", func() bool { return s.err() != nil })
}

// asIfKilled copies the folder of a store that has stopped changing it.
func asIfKilled(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func expectLostTable(t *testing.T, s *Store, model storagetest.Model) {
	t.Helper()
	_, readErr := s.Read(seq(0), seq(9), 1<<20)
	for _, err := range []error{readErr, s.Commit(new(storage.Batch))} {
		if !errors.Is(err, workaround.ErrTableLost) {
			t.Fatalf("got %v, want %v", err, workaround.ErrTableLost)
		}
	}
	s.checkpointAll()
	must(t, s.Close())
	storagetest.Expect(t, mustOpen(t, s.dir), model)
}

func TestACompactionThatLosesATableIsUndone(t *testing.T) {
	t.Parallel()
	s, model := mustOpen(t, t.TempDir()), storagetest.Model{}
	blockTable(t, s, 4) // This is the compaction's second table.
	fillUntilFailure(t, s, model)
	expectLostTable(t, s, model)
}

func TestAReclaimThatLosesATableIsUndone(t *testing.T) {
	t.Parallel()
	s, model := openIdle(t, t.TempDir()), storagetest.Model{}
	fill(t, s, model, 0, 10, 1000)
	s.checkpointAll()
	must(t, s.reclaim())
	fill(t, s, model, 10, 20, 50)
	model.Commit(t, s, func(b *storage.Batch) { b.Delete(seq(3)) })
	s.checkpointAll()
	blockTable(t, s, 4) // This table comes after a flush, a merge and a flush.
	if err := s.reclaim(); !errors.Is(err, workaround.ErrTableLost) {
		t.Fatalf("got %v, want %v", err, workaround.ErrTableLost)
	}
	storagetest.Expect(t, mustOpen(t, asIfKilled(t, s.dir)), model)

	corrupted := asIfKilled(t, s.dir)
	must(t, os.Remove(table.NewFilename(2, filepath.Join(corrupted, badgerFolder))))
	if losses, err := Salvage(corrupted, func(storage.Record) error { return nil }); len(losses) == 0 || err != nil {
		t.Errorf("a salvage reports %v and %v, though a table that the undo needs is gone", losses, err)
	}
	expectLostTable(t, s, model)
}

func TestACompactionWithNoRollbackPointGoesNoFurther(t *testing.T) {
	t.Parallel()
	s, model := mustOpen(t, t.TempDir()), storagetest.Model{}
	obstacle := filepath.Join(s.badgerDir(), "UNDO.new")
	must(t, os.Mkdir(obstacle, 0o700))
	blockTable(t, s, 3)
	fillUntilFailure(t, s, model)
	if _, err := s.Read(seq(0), seq(9), 1<<20); !errors.Is(err, syscall.EISDIR) {
		t.Errorf("Read = %v, want the reason why the rollback point was not saved", err)
	}
	if err := s.Close(); !errors.Is(err, syscall.EISDIR) {
		t.Fatalf("got %v, want the reason why the rollback point was not saved", err)
	}
	must(t, os.Remove(obstacle))
	storagetest.Expect(t, mustOpen(t, asIfKilled(t, s.dir)), model)
}

func TestACleanStopLeavesNothingToUndoOrReplay(t *testing.T) {
	t.Parallel()
	s := openIdle(t, t.TempDir())
	for round := range 2 {
		fill(t, s, storagetest.Model{}, round, round+1, 100)
		s.checkpointAll()
		if round == 0 {
			must(t, s.reclaim())
		}
	}
	must(t, s.Close())
	for pattern, want := range map[string]int{"UNDO": 0, "*.mem": 0, "*.sst": 2} {
		paths, err := filepath.Glob(filepath.Join(s.badgerDir(), pattern))
		if len(paths) != want || err != nil {
			t.Errorf("got %q and %v, want %d of %s", paths, err, want, pattern)
		}
	}
}

func TestAWALThatCannotBeCreatedFailsTheStoreWithNoPanic(t *testing.T) {
	t.Parallel()
	s, model := mustOpen(t, t.TempDir()), storagetest.Model{}
	obstacle := filepath.Join(s.badgerDir(), "00002.mem")
	must(t, os.Mkdir(obstacle, 0o700))
	fillUntilFailure(t, s, model)
	if _, err := s.Read(seq(0), seq(9), 1<<20); !errors.Is(err, workaround.ErrNoWAL) {
		t.Errorf("got %v, want %v", err, workaround.ErrNoWAL)
	}
	must(t, errors.Join(s.Close(), os.Remove(obstacle)))
	storagetest.Expect(t, mustOpen(t, s.dir), model)
}

func TestAFlushedWALBringsNothingBack(t *testing.T) {
	t.Parallel()
	s, model := openIdle(t, t.TempDir()), storagetest.Model{}
	fill(t, s, model, 0, 3, 50)
	s.checkpointAll()
	wal := filepath.Join(s.badgerDir(), "00001.mem")
	content, err := os.ReadFile(wal)
	must(t, err)
	must(t, s.reclaim())
	model.Commit(t, s, func(b *storage.Batch) { b.Delete(seq(1)) })
	s.checkpointAll()
	must(t, errors.Join(s.reclaim(), s.Close(), os.WriteFile(wal, content, 0o600)))
	storagetest.Expect(t, mustOpen(t, s.dir), model)
}
