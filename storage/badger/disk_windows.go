package badger

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/trestle-mq/trestle/storage"
)

func freeSpace(dir string) int64 {
	var free uint64
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil || windows.GetDiskFreeSpaceEx(path, &free, nil, nil) != nil {
		return storage.Unlimited
	}
	return int64(free)
}

// Windows cannot sync a folder; NTFS journals file names by itself.
func syncDir(string) error { return nil }

// checkUnlocked looks for Badger's lock file, which Windows deletes when its holder ends.
func checkUnlocked(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, badgerFolder, "LOCK")); err == nil {
		return errLocked(dir)
	}
	return nil
}

// whileStarting needs no lock, since Windows refuses to replace a file that is open.
func whileStarting(_ string, start func() error) error { return start() }
