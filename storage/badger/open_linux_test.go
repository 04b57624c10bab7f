package badger

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestUnwritableFolder(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	must(t, os.Mkdir(dir, 0o555))
	// Root may write anywhere, so this thread uses files as nobody for a while.
	if os.Geteuid() == 0 {
		runtime.LockOSThread()
		must(t, unix.Setfsuid(65534))
		defer func() { must(t, unix.Setfsuid(0)) }()
	}
	_ = expectRefusal(t, dir, "permission denied", "make it a writable folder")
}

func TestASecondStartChangesNothingWhileTheFirstIsUnderWay(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, withStartLock(dir, func() error {
		_ = expectRefusal(t, dir, "locked", "starting")
		return nil
	}))
	left, err := os.ReadDir(filepath.Join(dir, badgerFolder))
	if len(left) > 0 || err != nil {
		t.Errorf("the second start left %v, %v", left, err)
	}
	mustOpen(t, dir)
}
