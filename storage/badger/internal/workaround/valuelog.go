package workaround

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	badgerdb "github.com/dgraph-io/badger/v4"
)

// Badger's garbage collector copies a value forward under its old version, even if a tombstone hides it.
// If a compaction then drops the tombstone before it meets the copy, the deleted record comes back.
// So the caller moves live values by ordinary writes, and the collector only gets logs that no key points into.

const (
	// discardFile is where Badger counts the dead bytes of each value log.
	// It holds pairs of a log's number and its count, and ends at a number of 0.
	discardFile      = "DISCARD"
	discardEntrySize = 16
	// discardPadding is the room that Badger leaves in that file for future logs.
	discardPadding = 1 << 20
)

func encodeDiscardStats(dead map[uint32]int64) []byte {
	var content []byte
	for _, number := range slices.Sorted(maps.Keys(dead)) {
		content = binary.BigEndian.AppendUint64(content, uint64(number))
		content = binary.BigEndian.AppendUint64(content, uint64(dead[number]))
	}
	return append(content, make([]byte, discardPadding)...)
}

// A Candidate is a value log that holds garbage.
type Candidate struct {
	Log        uint32 // Log is the number of the value log.
	Size, Dead int64
}

// Candidates returns the value logs that Badger's collector would take, in the order in which
// it would take them. The list stops before the log that is being written, as the collector does.
func (db *DB) Candidates() ([]Candidate, error) {
	stats, err := readWithoutPadding(filepath.Join(db.dir, discardFile))
	if err != nil {
		return nil, err
	}
	newest, err := db.NewestValueLog()
	if err != nil {
		return nil, err
	}
	stats = append(stats, make([]byte, discardEntrySize-len(stats)%discardEntrySize)...)
	var candidates []Candidate
	for pair := range slices.Chunk(stats, discardEntrySize) {
		c := Candidate{Log: uint32(binary.BigEndian.Uint64(pair)), Dead: int64(binary.BigEndian.Uint64(pair[8:]))}
		if c.Dead <= 0 {
			continue
		}
		info, err := os.Stat(valueLogPath(db.dir, c.Log))
		if err != nil {
			continue // The count of a log outlives its file.
		}
		c.Size = info.Size()
		candidates = append(candidates, c)
	}
	slices.SortStableFunc(candidates, func(a, b Candidate) int { return cmp.Compare(b.Dead, a.Dead) })
	open := slices.IndexFunc(candidates, func(c Candidate) bool { return c.Log == newest })
	if open >= 0 {
		candidates = candidates[:open]
	}
	return candidates, nil
}

// NewestValueLog returns the number of the value log that is being written.
func (db *DB) NewestValueLog() (uint32, error) {
	paths, err := listFiles(db.dir, valueLogSuffix)
	if len(paths) == 0 {
		return 0, err
	}
	return fileNumber(paths[len(paths)-1]), nil
}

// ScanValueLogKeys visits every version of a key that points into a value log, even one that
// a newer version hides. The key is valid only during the call.
func (db *DB) ScanValueLogKeys(visit func(key []byte, log uint32)) error {
	return db.monitor.withoutCompactions(func() error {
		return scanPointers(db.dir, func(e entry, to pointer) { visit(e.key, to.log) })
	})
}

// DeleteNextValueLog deletes the first of the Candidates if isUnused accepts it, and reports whether it did.
func (db *DB) DeleteNextValueLog(isUnused func(log uint32) bool) (deleted bool, err error) {
	// Badger's collector reads the memtable's highest version without a lock, while a commit may raise it.
	// Only compactions use the result, and they are paused, so the race is harmless. Holding up
	// commits and reads for a whole collection is worthwhile only to satisfy the race detector.
	if raceDetector {
		if err := db.lockCommits(); err != nil {
			return false, err
		}
		defer db.unlockCommits()
	}
	// A compaction could change the order of the candidates between this look at it and Badger's.
	err = db.monitor.withoutCompactions(func() error {
		candidates, err := db.Candidates()
		if err != nil {
			return err
		}
		if len(candidates) == 0 || !isUnused(candidates[0].Log) {
			return badgerdb.ErrNoRewrite
		}
		ratio := min(float64(candidates[0].Dead)/float64(candidates[0].Size+1), 0.999)
		return db.monitor.runUnlessHalted(func() error { return db.badger.RunValueLogGC(ratio) })
	})
	if errors.Is(err, badgerdb.ErrNoRewrite) {
		return false, nil
	}
	return err == nil, err
}

// Locate returns the path of the value log that holds an item's value, or of the folder if no log does.
// It is slow, because it reads all keys.
func (db *DB) Locate(item *badgerdb.Item) string {
	var log uint32
	_ = scanPointers(db.dir, func(e entry, to pointer) { // A failure only makes the answer less precise.
		if e.version == item.Version() && bytes.Equal(e.key, item.Key()) {
			log = max(log, to.log)
		}
	})
	if log == 0 {
		return db.dir
	}
	return valueLogPath(db.dir, log)
}

// scanPointers visits every entry that points into a value log. It can miss some only while a compaction runs.
func scanPointers(dir string, visit func(e entry, to pointer)) error {
	// A flush moves entries from a WAL to a table, so the WALs come first.
	for _, suffix := range []string{walSuffix, tableSuffix} {
		paths, err := listFiles(dir, suffix)
		if err != nil {
			return err
		}
		for _, path := range paths {
			_, err := scanFile(path, func(e entry, _ pointer) {
				if to, ok := e.valuePointer(); ok {
					visit(e, to)
				}
			})
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
