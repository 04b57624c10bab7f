package badger

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData syncs a file without its timestamps, which would cost a commit of the file system's own journal.
func syncData(file *os.File) error {
	for {
		err := unix.Fdatasync(int(file.Fd()))
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
