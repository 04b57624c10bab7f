package backup

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func wantUnfinished(t *testing.T, store storage.Store) {
	t.Helper()
	if meta, _, err := storage.Get(store, metaKey); err != nil || !bytes.Equal(meta, keepMeta.Unfinished) {
		t.Fatalf("the meta record is %q, %v; want the mark of an unfinished restore", meta, err)
	}
}

func TestAStoreWithRecordsIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, key := range []storage.Key{metaKey, numbered(1), lastKey} {
		store, model := memory.New(), storagetest.Model{}
		model.Commit(t, store, func(b *storage.Batch) { b.Put(key) })
		wantError(t, Restore(opener(fixture(t)), store, nil, keepMeta), ErrNotEmpty)
		storagetest.Expect(t, store, model)
	}
}

func TestOtherRefusalsChangeNothing(t *testing.T) {
	t.Parallel()
	store, refusing := memory.New(), keepMeta
	refusing.Renew = func([]byte) ([]byte, error) { return nil, errOutside }
	wantError(t, Restore(opener(fixture(t)), store, nil, refusing), errOutside)
	wantError(t, Restore(func() (io.ReadCloser, error) { return nil, errOutside }, store, nil, keepMeta), errOutside)
	storagetest.Expect(t, store, nil)
}

func TestAFileThatChangesBetweenReadings(t *testing.T) {
	t.Parallel()
	file := fixture(t)
	for _, second := range [][]byte{file[:len(file)-1], sealed(1, trailer(0))} {
		store := memory.New()
		if err := Restore(opener(file, second), store, nil, keepMeta); err == nil {
			t.Fatal("the restore passed")
		}
		wantUnfinished(t, store)
	}
}

func TestProgressRisesToTheSize(t *testing.T) {
	t.Parallel()
	file := fixture(t)
	var steps []int64
	must(t, Restore(opener(file), memory.New(), func(bytes int64) { steps = append(steps, bytes) }, keepMeta))
	if len(steps) < 4 || !slices.IsSorted(steps) || steps[len(steps)-1] != int64(len(file)) {
		t.Errorf("progress over %d bytes was %v", len(file), steps)
	}
}
