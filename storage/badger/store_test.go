package badger

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func mustOpen(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, zerolog.Nop())
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func seq(n int) storage.Key { return storage.Key{Space: 1, Seq: uint64(n)} }

// fill commits the records from one number up to another, one at a time.
func fill(t testing.TB, s *Store, model storagetest.Model, from, to, size int) {
	t.Helper()
	for n := from; n < to; n++ {
		model.Commit(t, s, func(b *storage.Batch) { b.Insert(seq(n), storagetest.Noise(uint64(n), size)) })
	}
}

// seal starts a checkpoint of all commits so far.
func (s *Store) seal() {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	for s.active.end > 0 && s.err() == nil && !s.rotate() {
		s.checkpointDue.notify()
		s.canRotate.Wait()
	}
	s.checkpointDue.notify()
}

// checkpointAll returns once Badger holds all commits so far, or the store has failed.
func (s *Store) checkpointAll() {
	s.seal()
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	for s.sealedSegment() != nil && s.err() == nil {
		s.canRotate.Wait()
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	tick, deadline := time.NewTicker(20*time.Millisecond), time.After(time.Minute)
	defer tick.Stop()
	for !done() {
		select {
		case <-tick.C:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// expectRefusal checks that the folder does not open, and that one line with all the words says why.
func expectRefusal(t *testing.T, dir string, words ...string) error {
	t.Helper()
	s, err := Open(dir, zerolog.Nop())
	if err == nil {
		s.Close()
		t.Fatal("the folder opened")
	}
	for _, word := range append(words, dir) {
		if !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %q, want one line with %q", err, word)
		}
	}
	return err
}

func TestContract(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, func(t *testing.T) storagetest.Open {
		dir := t.TempDir()
		return func() storage.Store { return mustOpen(t, dir) }
	})
}

// A checkpointingStore starts a checkpoint at every other commit, so that
// the contract's few records are spread over both segments and Badger.
type checkpointingStore struct{ *Store }

func (r checkpointingStore) Commit(batch *storage.Batch) error {
	err := r.Store.Commit(batch)
	if r.lastCommit.Load()%2 == 1 {
		r.seal()
	}
	return err
}

func TestContractAcrossCheckpoints(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, func(t *testing.T) storagetest.Open {
		dir := t.TempDir()
		return func() storage.Store { return checkpointingStore{mustOpen(t, dir)} }
	})
}

func TestFailedWriteEndsAllCommits(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	fill(t, s, model, 0, 3, 100)
	journal := s.active
	writable := journal.file
	readOnly, err := os.Open(writable.Name())
	must(t, err)
	defer readOnly.Close()

	var batch storage.Batch
	batch.Put(seq(3))
	journal.file = readOnly
	failure := s.Commit(&batch)
	journal.file = writable
	if failure == nil || !strings.Contains(failure.Error(), dir) {
		t.Fatalf("Commit = %v, want an error that names the folder", failure)
	}
	if err := s.Commit(&batch); !errors.Is(err, failure) {
		t.Fatalf("with the disk fixed, Commit = %v, want %v", err, failure)
	}
	must(t, s.Close())
	storagetest.Expect(t, mustOpen(t, dir), model)
}

func TestValueThatBadgerWouldRefuseStaysOutOfTheJournal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := mustOpen(t, dir)
	var batch storage.Batch
	batch.Put(seq(0), make([]byte, valueLogSize+1))
	if s.Commit(&batch) == nil {
		t.Fatal("Commit succeeded")
	}
	must(t, s.Close())
	storagetest.Expect(t, mustOpen(t, dir), storagetest.Model{})
}

func TestShortLivedRecordsNeverReachBadger(t *testing.T) {
	t.Parallel()
	s, model := mustOpen(t, t.TempDir()), storagetest.Model{}
	model.Commit(t, s, func(b *storage.Batch) {
		b.Insert(seq(1), []byte("brief"))
		b.Delete(seq(1))
	})
	version := func() (newest uint64) {
		must(t, s.db.View(func(txn *badgerdb.Txn) error {
			newest = txn.ReadTs()
			return nil
		}))
		return newest
	}
	before := version()
	s.checkpointAll()
	writes := version() - before
	if writes != 1 {
		t.Fatalf("Badger took %d writes, want only the checkpoint's number", writes)
	}
}

func TestACheckpointLeavesOutWhatHasBeenDeletedSince(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	fill(t, s, model, 0, 1, 100)
	s.checkpointAll()
	// The checkpoints are stopped, so that the test decides when the next one runs.
	close(s.closing)
	s.workers.Wait()
	s.closing = make(chan struct{})

	model.Commit(t, s, func(b *storage.Batch) { b.Put(seq(0), []byte("overwritten")) })
	fill(t, s, model, 1, 4, 100)
	s.seal()
	model.Commit(t, s, func(b *storage.Batch) {
		b.Delete(seq(0))
		b.Delete(seq(1))
		b.Put(seq(2), []byte("changed"))
	})
	must(t, s.checkpoint())
	err := s.db.View(func(txn *badgerdb.Txn) error {
		_, err := txn.Get(seq(1).Append(nil))
		return err
	})
	if !errors.Is(err, badgerdb.ErrKeyNotFound) {
		t.Errorf("Badger has been given a deleted record: %v", err)
	}
	marked, err := readMark(filepath.Join(dir, markFile))
	if err != nil || marked != s.lastCommit.Load() {
		t.Errorf("the mark names commit %d, with error %v, and does not cover the deletion", marked, err)
	}
	storagetest.Expect(t, s, model)
	must(t, s.Close())
	s = mustOpen(t, dir)
	storagetest.Expect(t, s, model)
	s.checkpointAll()
	storagetest.Expect(t, s, model)
}

func TestTheRoomForLargeRecordsIsGivenBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := mustOpen(t, dir)
	for n := range 3 * segmentSize >> 20 {
		var batch storage.Batch
		batch.Insert(seq(n), make([]byte, 1<<20))
		batch.Delete(seq(n))
		must(t, s.Commit(&batch))
	}
	s.checkpointAll()
	eventually(t, "the journal has shrunk", func() bool {
		info, err := os.Stat(filepath.Join(dir, journalFiles[0]))
		return err == nil && info.Size() <= 2*segmentSize
	})
}

func TestACommitWakesAnIdleStore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := mustOpen(t, dir)
		for commit := range 2 {
			time.Sleep(time.Minute) // The store's timers stop meanwhile.
			fill(t, s, storagetest.Model{}, commit, commit+1, 10)
			time.Sleep(markInterval)
			synctest.Wait()
			marked, err := readMark(filepath.Join(dir, markFile))
			if marked != s.lastCommit.Load() || err != nil {
				t.Errorf("the mark has commit %d and error %v, want commit %d", marked, err, s.lastCommit.Load())
			}
			time.Sleep(segmentAge)
			synctest.Wait()
			if !s.journalEmpty() {
				t.Error("an old commit is still in the journal")
			}
		}
	})
}

func BenchmarkCommit(b *testing.B) {
	storagetest.BenchmarkCommit(b, func(b *testing.B) storage.Store { return mustOpen(b, b.TempDir()) })
}
