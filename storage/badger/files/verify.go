package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/trestle-mq/trestle/storage"
)

func damaged(path, fault string) error {
	return fmt.Errorf("%w: %s %s", storage.ErrDamaged, path, fault)
}

// Verify finds the damage that opening the database would hide, spread or panic on. What a crash can leave passes.
// The barrier is a key that is only ever written alone, after all before it is synced, and is never deleted.
// It returns the key logs that have been flushed to a table.
func Verify(dir string, m Manifest, barrier []byte) (flushed []string, err error) {
	newestInTables, err := verifyTables(m)
	if err != nil {
		return nil, err
	}
	oldestInLogs, flushed, err := verifyKeyLogs(dir, barrier, newestInTables)
	if err == nil {
		err = verifyUnlisted(dir, m, barrier, newestInTables, oldestInLogs)
	}
	if err == nil {
		err = verifyLastValueLog(dir)
	}
	return flushed, err
}

// verifyTables returns the newest version in them.
func verifyTables(m Manifest) (newest uint64, err error) {
	for _, path := range slices.Sorted(maps.Keys(m.Tables)) {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return 0, damaged(path, "is missing, or else "+m.Path+" has lost its end")
		} else if err != nil {
			return 0, err
		}
		version, whole := checkTable(content)
		if !whole {
			return 0, damaged(path, "fails its checksum")
		}
		newest = max(newest, version)
	}
	return newest, nil
}

// verifyUnlisted takes a table that the manifest does not list for a crash's, if what it holds is also elsewhere.
func verifyUnlisted(dir string, m Manifest, barrier []byte, newestInTables, oldestInLogs uint64) error {
	tables, err := List(dir, Table)
	for _, path := range slices.DeleteFunc(tables, func(path string) bool { return m.Tables[path] }) {
		alone := false
		if _, err := Scan(path, func(e Entry, _ Pointer) {
			alone = alone || bytes.Equal(e.Key, barrier) && e.Version > newestInTables && e.Version < oldestInLogs
		}); err != nil {
			return err
		} else if alone {
			return damaged(m.Path, "has lost its entry for "+filepath.Base(path))
		}
	}
	return err
}

// verifyKeyLogs returns the version of the first transaction in them.
func verifyKeyLogs(dir string, barrier []byte, newestInTables uint64) (oldest uint64, flushed []string, err error) {
	paths, err := List(dir, KeyLog)
	oldest = math.MaxUint64
	var previous uint64
	var previousPath string
	for _, path := range paths {
		var first, last uint64
		lastBarrier := 0
		gaps, err := Scan(path, func(e Entry, at Pointer) {
			if e.endsTransaction() {
				if last = e.Version; first == 0 {
					first = last
				}
			} else if bytes.Equal(e.Key, barrier) {
				lastBarrier = int(at.Offset)
			}
		})
		switch {
		case err != nil:
			return 0, nil, err
		case len(gaps) > 0 && gaps[0].From < lastBarrier:
			return 0, nil, damaged(path, fmt.Sprintf("fails its checksum at byte %d", gaps[0].From))
		case previous != 0 && first > max(previous, newestInTables)+1:
			return 0, nil, damaged(previousPath, "has lost its end")
		case first != 0:
			oldest, previous, previousPath = min(oldest, first), last, path
		}
		if first != 0 && first <= newestInTables { // logs are flushed in order
			flushed = append(flushed, path)
		}
	}
	return oldest, flushed, err
}

func verifyLastValueLog(dir string) error {
	paths, err := List(dir, ValueLog)
	if len(paths) == 0 {
		return err
	}
	return verifyValueLog(dir, paths[len(paths)-1])
}

// verifyValueLog fails if a key points at or behind a bad entry, where Badger would take the log to end.
func verifyValueLog(dir, path string) error {
	gaps, err := Scan(path, func(Entry, Pointer) {})
	if len(gaps) == 0 {
		return err
	}
	used, number := false, numberOf(path)
	if err := ScanPointers(dir, func(_ Entry, to Pointer) {
		used = used || uint64(to.Log) == number && int(to.Offset) >= gaps[0].From
	}); err != nil || !used {
		return err
	}
	return damaged(path, fmt.Sprintf("fails its checksum at byte %d", gaps[0].From))
}

// ScanPointers visits every key that points into a value log. Beside a running Badger, it misses some only during a compaction.
func ScanPointers(dir string, visit func(Entry, Pointer)) error {
	for _, kind := range []string{KeyLog, Table} {
		paths, err := List(dir, kind)
		if err != nil {
			return err
		}
		for _, path := range paths {
			if _, err := Scan(path, func(e Entry, _ Pointer) {
				if to, ok := e.Pointer(); ok {
					visit(e, to)
				}
			}); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// Locate returns the value log that holds a version of a key, or dir if it is in none. It reads all the keys.
func Locate(dir string, key []byte, version uint64) string {
	var newest Pointer
	_ = ScanPointers(dir, func(e Entry, to Pointer) { // a failure only leaves the answer vague
		if e.Version == version && bytes.Equal(e.Key, key) && to.Log > newest.Log {
			newest = to
		}
	})
	if newest.Log == 0 {
		return dir
	}
	return ValueLogPath(dir, newest.Log)
}
