//go:build long

package badger

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func folderSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // Files come and go during the walk.
	})
	return size
}

func TestSpaceIsGivenBack(t *testing.T) {
	t.Parallel()
	const count, size = 112, 1 << 20
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	fill(t, s, model, 0, count, size)
	s.checkpointAll()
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
