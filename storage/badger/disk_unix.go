//go:build unix

package badger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/trestle-mq/trestle/storage"
)

func freeSpace(dir string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return storage.Unlimited
	}
	return int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert // the types differ between systems
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// checkUnlocked tries the lock that Badger takes.
func checkUnlocked(dir string) error {
	file, err := os.Open(filepath.Join(dir, badgerFolder))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return errLocked(dir)
	}
	return unix.Flock(int(file.Fd()), unix.LOCK_UN) // a child that is being started would otherwise hold it
}

// whileStarting keeps a second start from changing Badger's files, until Badger has its own lock.
func whileStarting(dir string, start func() error) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	if errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return fmt.Errorf("%w by another process that is starting; stop that gateway", errIsLocked)
	}
	err = start()
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // closing the file frees it too, unless a child is being started
	return err
}
