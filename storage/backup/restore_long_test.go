//go:build long

package backup

import (
	"testing"

	"github.com/trestle-mq/trestle/storage/memory"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func TestAnInterruptedRestoreIsRedone(t *testing.T) {
	t.Parallel()
	large, small := NewTap(memory.New()), NewTap(memory.New())
	fill(t, large, 9, 1<<20)
	model := fill(t, small, 2, 10)
	file := take(t, large)
	for commits := 1; commits <= 3; commits++ {
		store, left := memory.New(), commits
		crashing := hookedStore{Store: store, committed: func() error {
			left--
			if left == 0 {
				return errOutside
			}
			return nil
		}}
		wantError(t, Restore(opener(file), crashing, nil, keepMeta), errOutside)
		store = store.Reopen()
		wantUnfinished(t, store)
		must(t, Restore(opener(take(t, small)), store, nil, keepMeta))
		storagetest.Expect(t, store, model)
	}
}
