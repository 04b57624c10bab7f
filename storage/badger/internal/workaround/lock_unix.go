//go:build unix

package workaround

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// checkUnlocked tries the lock that Badger takes on its folder, so that the files of a running database are left alone.
func checkUnlocked(dir string) error {
	file, err := os.Open(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	err = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return lockedError(dir)
	}
	// Closing the file is not enough, because a child process that is being started shares the lock.
	return unix.Flock(int(file.Fd()), unix.LOCK_UN)
}
