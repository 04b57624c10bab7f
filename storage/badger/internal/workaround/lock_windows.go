package workaround

import (
	"os"
	"path/filepath"
)

// checkUnlocked looks for Badger's lock file, which Windows deletes when its holder ends.
func checkUnlocked(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, lockFile)); err == nil {
		return lockedError(dir)
	}
	return nil
}
