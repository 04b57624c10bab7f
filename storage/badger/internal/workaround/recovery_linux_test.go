package workaround

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// bytesRead returns how much the calling thread has read from files.
func bytesRead(t *testing.T) (count int64) {
	t.Helper()
	stats, err := os.ReadFile("/proc/thread-self/io")
	if err != nil {
		t.Skipf("this kernel does not count reads: %v", err)
	}
	_, err = fmt.Sscanf(string(stats), "rchar: %d", &count)
	must(t, err)
	return count
}

func TestAStartReadsEachTableOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db := mustOpen(t, dir)
	txn, err := db.NewTransaction()
	must(t, err)
	for n := range 500 {
		must(t, txn.Set(fmt.Append(nil, n), longValue[:100]))
	}
	must(t, db.Commit(txn))
	must(t, db.Close())
	must(t, os.WriteFile(filepath.Join(dir, "00009.mem"), nil, 0o600)) // Removing this must not cause a second pass.
	table, err := os.Stat(filepath.Join(dir, "000001.sst"))
	must(t, err)

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := bytesRead(t)
	must(t, recoverFiles(dir, nil))
	read := bytesRead(t) - before
	if read < table.Size() || read >= 2*table.Size() {
		t.Errorf("the start read %d bytes, and the table has %d", read, table.Size())
	}
}
