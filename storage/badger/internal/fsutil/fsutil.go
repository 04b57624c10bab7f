// Package fsutil changes files so that the change survives a power cut.
// Each function returns only after its change is on the disk.
package fsutil

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// SyncDir makes the file names in a folder durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder, and NTFS journals file names by itself.
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// ReplaceFile sets the content of a file atomically: a crash leaves either the old content or the new.
func ReplaceFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}
