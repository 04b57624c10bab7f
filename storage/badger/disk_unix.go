//go:build unix

package badger

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
)

func freeSpace(dir string) int64 {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return storage.Unlimited
	}
	return int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // The types differ between systems.
}

// withStartLock runs start under a lock, which keeps a second process from changing Badger's files until
// Badger has taken its own lock.
func withStartLock(dir string, start func() error) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("%w by another process that is starting; stop that gateway", workaround.ErrLocked)
	}
	err = start()
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // Closing the file frees the lock too, unless a child process is being started.
	return err
}
