package badger

import (
	"golang.org/x/sys/windows"

	"github.com/trestle-mq/trestle/storage"
)

func freeSpace(dir string) int64 {
	var free uint64
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return storage.Unlimited
	}
	if err := windows.GetDiskFreeSpaceEx(path, &free, nil, nil); err != nil {
		return storage.Unlimited
	}
	return int64(free)
}

// withStartLock needs no lock, since Windows refuses to replace a file that is open.
func withStartLock(_ string, start func() error) error { return start() }
