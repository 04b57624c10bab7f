//go:build 386 || arm

package badger

import (
	"os"
	"testing"
)

func Test32BitBuildRefusesTheFolderUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_ = expectRefusal(t, dir, "32-bit", "run a 64-bit build")
	entries, err := os.ReadDir(dir)
	must(t, err)
	if len(entries) > 0 {
		t.Errorf("the folder has %d entries, want none", len(entries))
	}
}
