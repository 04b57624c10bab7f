package backup

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
	"github.com/trestle-mq/trestle/storage/memory"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

// change returns commit number n of a seeded series. The meta record holds the last one's number.
func change(seed, n uint64) func(*storage.Batch) {
	return func(b *storage.Batch) {
		random := rand.New(rand.NewPCG(seed, n))
		b.Put(metaKey, binary.BigEndian.AppendUint64(nil, n))
		for range random.IntN(12) {
			key := numbered(random.IntN(40))
			if random.IntN(40) == 0 {
				key = lastKey
			}
			if random.IntN(3) == 0 {
				b.Delete(key)
			} else {
				b.Put(key, storagetest.Noise(random.Uint64(), random.IntN(30)))
			}
		}
	}
}

// wantOneCommit checks that file holds the series as of one commit, which is not before the oldest.
func wantOneCommit(t *testing.T, file []byte, seed, oldest uint64) {
	t.Helper()
	store := restored(t, file)
	meta, _, err := storage.Get(store, metaKey)
	must(t, err)
	last := binary.BigEndian.Uint64(meta)
	if last < oldest {
		t.Fatalf("seed %d: the backup is of commit %d, but began after commit %d", seed, last, oldest)
	}
	model, scratch := storagetest.Model{}, memory.New()
	for n := range last + 1 {
		model.Commit(t, scratch, change(seed, n))
	}
	storagetest.Expect(t, store, model)
}

func openBadger(t *testing.T) storage.Store {
	t.Helper()
	store, err := badger.Open(t.TempDir(), zerolog.Nop())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func TestTapIsAStore(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, func(*testing.T) storagetest.Open {
		store := memory.New()
		return func() storage.Store {
			store = store.Reopen()
			return NewTap(store)
		}
	})
}

func TestCommitsAtEveryStepOfABackup(t *testing.T) {
	t.Parallel()
	for seed := range uint64(storagetest.Scale(20, 200)) {
		random, next := rand.New(rand.NewPCG(seed, 0)), uint64(0)
		var tap *Tap
		commit := func(count int) {
			for range count {
				storagetest.Model{}.Commit(t, tap, change(seed, next))
				next++
			}
		}
		tap = smallPages(hookedStore{Store: memory.New(), aroundRead: func() { commit(random.IntN(3)) }})
		commit(10)
		file := &hookedFile{before: func() error { commit(random.IntN(3)); return nil }}
		must(t, tap.Write(t.Context(), file))
		wantOneCommit(t, file.Bytes(), seed, 9)
	}
}

func TestBackupsBesideAWriter(t *testing.T) {
	t.Parallel()
	for seed, store := range []storage.Store{memory.New(), openBadger(t)} {
		tap := smallPages(store)
		storagetest.Model{}.Commit(t, tap, change(uint64(seed), 0))
		starts := make(chan uint64)
		var writer sync.WaitGroup
		writer.Go(func() {
			defer close(starts)
			for n := uint64(1); n < uint64(storagetest.Scale(100, 300)); n++ {
				var batch storage.Batch
				change(uint64(seed), n)(&batch)
				if err := tap.Commit(&batch); err != nil {
					t.Error(err)
				}
				if n%20 == 1 {
					starts <- n
				}
			}
		})
		files := map[uint64][]byte{}
		for n := range starts {
			files[n] = take(t, tap)
		}
		writer.Wait()
		for n, file := range files {
			wantOneCommit(t, file, uint64(seed), n)
		}
	}
}

func TestACommitThatOnlyTheLastPageSawIsAwaited(t *testing.T) {
	t.Parallel()
	for _, outcome := range []error{nil, errOutside} {
		synctest.Test(t, func(t *testing.T) {
			store, synced := memory.New(), make(chan error)
			model := fill(t, store, 8, 20)
			tap := smallPages(hookedStore{Store: store, committed: func() error { return <-synced }})
			both := func(b *storage.Batch) {
				b.Delete(numbered(0))
				b.Delete(numbered(7))
			}
			proceed, result := make(chan struct{}), make(chan error, 1)
			file := &hookedFile{before: func() error { <-proceed; return nil }}
			go func() { result <- tap.Write(t.Context(), file) }()
			proceed <- struct{}{}
			synctest.Wait() // The header is written, and the first page is read.

			var batch storage.Batch
			both(&batch)
			go func() { _ = tap.Commit(&batch) }()
			synctest.Wait()
			close(proceed)
			synctest.Wait()
			synced <- outcome

			wantError(t, <-result, outcome)
			if outcome == nil {
				model.Commit(t, memory.New(), both)
				storagetest.Expect(t, restored(t, file.Bytes()), model)
			}
		})
	}
}

func TestASlowReaderFailsOnlyItsBackup(t *testing.T) {
	t.Parallel()
	tap := smallPages(memory.New())
	tap.maxPending = 100 << 10
	model := fill(t, tap, 100, 20)
	rewrite := func(key storage.Key, times int) *hookedFile {
		return &hookedFile{before: func() error {
			for range times {
				model.Commit(t, tap, func(b *storage.Batch) { b.Put(key, make([]byte, 10<<10)) })
			}
			return nil
		}}
	}
	slow := rewrite(metaKey, 12)
	wantError(t, tap.Write(t.Context(), slow), ErrTooSlow)
	_, err := Verify(slow)
	wantError(t, err, ErrDamaged)
	storagetest.Expect(t, restored(t, take(t, tap)), model)

	// What has been written no longer counts, and what lies ahead of the scan never does.
	must(t, tap.Write(t.Context(), rewrite(metaKey, 2)))
	must(t, tap.Write(t.Context(), rewrite(lastKey, 12)))
}

func TestOneBackupAtATime(t *testing.T) {
	t.Parallel()
	tap := NewTap(memory.New())
	must(t, tap.Write(t.Context(), &hookedFile{before: func() error {
		var second bytes.Buffer
		wantError(t, tap.Write(t.Context(), &second), ErrBusy)
		if second.Len() > 0 {
			t.Errorf("the refused backup wrote %d bytes", second.Len())
		}
		return nil
	}}))
}

func TestAFailedBackupIsNotSound(t *testing.T) {
	t.Parallel()
	for want, fault := range map[error]func(*Tap, context.CancelFunc) error{
		errOutside:        func(*Tap, context.CancelFunc) error { return errOutside },
		context.Canceled:  func(_ *Tap, cancel context.CancelFunc) error { cancel(); return nil },
		storage.ErrClosed: func(tap *Tap, _ context.CancelFunc) error { return tap.Close() },
	} {
		tap := smallPages(memory.New())
		fill(t, tap, 20, 20)
		ctx, cancel := context.WithCancel(t.Context())
		writes := 0
		file := &hookedFile{before: func() error {
			writes++
			if writes == 3 {
				return fault(tap, cancel)
			}
			return nil
		}}
		wantError(t, tap.Write(ctx, file), want)
		cancel()
		_, err := Verify(file)
		wantError(t, err, ErrDamaged)
	}
}

func TestBadgerToMemoryAndBack(t *testing.T) {
	t.Parallel()
	first := NewTap(openBadger(t))
	model := fill(t, first, storagetest.Scale(300, 3000), 1000)
	model.Commit(t, first, func(b *storage.Batch) {
		b.Put(numbered(1000), storagetest.Noise(1, storage.MaxValueSize))
		b.Put(lastKey)
	})
	between, last := restored(t, take(t, first)), openBadger(t)
	must(t, Restore(opener(take(t, NewTap(between))), last, nil, keepMeta))
	storagetest.Expect(t, last, model)
}
