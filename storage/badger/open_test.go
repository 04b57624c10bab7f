package badger

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/trestle-mq/trestle/storage/storagetest"
)

func TestLockedFolderNamesItsHolder(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), storagetest.Model{}
	holder := mustOpen(t, dir)
	for range 2 {
		_ = expectRefusal(t, dir, "locked by process "+strconv.Itoa(os.Getpid()), "--data")
	}
	fill(t, holder, model, 0, 1, 10)
	must(t, holder.Close())
	storagetest.Expect(t, mustOpen(t, dir), model)
}

func TestFileInPlaceOfTheFolder(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "data")
	must(t, os.WriteFile(path, nil, 0o600))
	_ = expectRefusal(t, path, "make it a writable folder")
}

func TestNewerFormatInTheMarkIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	newer := append(binary.LittleEndian.AppendUint32([]byte(markMagic), formatVersion+1), "whatever comes later"...)
	newer = binary.LittleEndian.AppendUint32(newer, crc32.Checksum(newer, castagnoli))
	must(t, os.WriteFile(filepath.Join(dir, markFile), newer, 0o600))
	_ = expectRefusal(t, dir, "format 2", "run the newer release")
	entries, _ := os.ReadDir(dir)
	if len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestNewerFormatInBadgerIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := mustOpen(t, dir)
	must(t, s.setInBadger(metaKey, binary.LittleEndian.AppendUint32(nil, formatVersion+1)))
	must(t, s.Close())
	_ = expectRefusal(t, dir, "format 2", "run the newer release")
}

func TestEmptyLogFilesFromACrashAreRemoved(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	fill(t, s, model, 0, 3, 2000)
	s.checkpointAll()
	must(t, s.Close())
	for _, name := range []string{"00009.mem", "000009.vlog"} {
		must(t, os.WriteFile(filepath.Join(dir, badgerFolder, name), nil, 0o600))
	}
	storagetest.Expect(t, mustOpen(t, dir), model)
}
