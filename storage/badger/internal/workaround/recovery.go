package workaround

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

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage/badger/internal/fsutil"
)

// Badger's Open truncates a log at its first bad byte, deletes the tables that a shortened manifest
// does not list, and panics on a bad table. So damage has to be found before Badger sees the files.

// keyRegistryEnd is how a complete key registry ends when there is no encryption.
const keyRegistryEnd = "Hello Badger"

// recoverFiles refuses damaged files, and repairs what a crash can leave. It reads each table once.
func recoverFiles(dir string, checkpointKey []byte) error {
	if err := rollBack(dir); err != nil {
		return err
	}
	if err := removeFailedEdits(dir); err != nil {
		return err
	}
	m, err := readManifest(dir, badgerdb.ManifestFilename)
	if err != nil {
		return err
	}
	r := recovery{
		dir: dir, checkpointKey: checkpointKey, manifest: m,
		oldestInWALs: math.MaxUint64, usage: valueLogUsage{}, valueLogSizes: map[uint32]int64{},
	}
	steps := []func() error{
		r.verifyTables, r.verifyWALs, r.verifyUnlistedTables, r.verifyValueLogs,
		r.removeObsoleteLogs, r.truncateTornManifest, r.rewriteDiscardStats, r.removeTornKeyRegistry,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// A recovery holds what the steps of recoverFiles have learned so far.
type recovery struct {
	dir           string
	checkpointKey []byte
	manifest      manifest

	newestInTables uint64 // newestInTables is the highest version in the manifest's tables.
	oldestInWALs   uint64 // oldestInWALs is the lowest version that Badger will replay.
	usage          valueLogUsage
	valueLogSizes  map[uint32]int64
	// obsolete holds the paths of logs that must go. Badger fails on an empty log.
	// And replaying a WAL that was already flushed would bring back records whose tombstones are gone.
	obsolete []string
}

// A valueLogUsage says, by the number of each value log, how much of that log the keys point to.
type valueLogUsage map[uint32]logUsage

type logUsage struct {
	liveBytes  int64
	lastOffset uint32
}

func (u valueLogUsage) count(e entry) {
	if to, ok := e.valuePointer(); ok {
		u.add(to.log, logUsage{liveBytes: int64(to.size), lastOffset: to.offset})
	}
}

func (u valueLogUsage) add(log uint32, more logUsage) {
	before := u[log]
	u[log] = logUsage{liveBytes: before.liveBytes + more.liveBytes, lastOffset: max(before.lastOffset, more.lastOffset)}
}

func (r *recovery) verifyTables() error {
	for _, path := range slices.Sorted(maps.Keys(r.manifest.tables)) {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return damaged(path, "is missing, or else "+r.manifest.path+" is truncated")
		}
		if err != nil {
			return err
		}
		newest, valid := verifyTable(content, r.usage.count)
		if !valid {
			return damaged(path, "fails its checksum")
		}
		r.newestInTables = max(r.newestInTables, newest)
	}
	return nil
}

func (r *recovery) verifyWALs() error {
	paths, err := r.listNonEmpty(walSuffix)
	if err != nil {
		return err
	}
	var previous walSummary
	for _, path := range paths {
		wal, err := r.readWAL(path)
		if err != nil {
			return err
		}
		if previous.last != 0 && wal.first > max(previous.last, r.newestInTables)+1 {
			return damaged(previous.path, "is truncated")
		}
		if wal.first == 0 {
			continue // The log holds no complete transaction, so Badger replays none of it.
		}
		previous = wal
		if wal.first <= r.newestInTables { // Badger flushes its memtables in order.
			r.obsolete = append(r.obsolete, path)
			continue
		}
		r.oldestInWALs = min(r.oldestInWALs, wal.first)
		for log, usage := range wal.usage {
			r.usage.add(log, usage)
		}
	}
	return nil
}

type walSummary struct {
	path        string
	first, last uint64 // These are the versions of the log's first and last transaction, or 0.
	usage       valueLogUsage
}

// readWAL fails if the log has bad bytes before a checkpoint. A crash can tear only what comes after the last one.
func (r *recovery) readWAL(path string) (walSummary, error) {
	wal := walSummary{path: path, usage: valueLogUsage{}}
	lastCheckpoint := 0
	gaps, err := scanFile(path, func(e entry, position pointer) {
		wal.usage.count(e)
		switch {
		case e.endsTransaction():
			wal.last = e.version
			if wal.first == 0 {
				wal.first = e.version
			}
		case bytes.Equal(e.key, r.checkpointKey):
			lastCheckpoint = int(position.offset)
		}
	})
	if len(gaps) > 0 && gaps[0].from < lastCheckpoint {
		return wal, damaged(path, fmt.Sprintf("fails its checksum at byte %d", gaps[0].from))
	}
	return wal, err
}

// verifyUnlistedTables fails if a table that the manifest does not list holds the only copy of a checkpoint.
// Any other unlisted table is left over from a crash, and Badger may delete it.
func (r *recovery) verifyUnlistedTables() error {
	paths, err := listFiles(r.dir, tableSuffix)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if r.manifest.tables[path] {
			continue
		}
		onlyCopy := false
		_, err := scanFile(path, func(e entry, _ pointer) {
			if bytes.Equal(e.key, r.checkpointKey) && e.version > r.newestInTables && e.version < r.oldestInWALs {
				onlyCopy = true
			}
		})
		if err != nil {
			return err
		}
		if onlyCopy {
			return damaged(r.manifest.path, "has lost its entry for "+filepath.Base(path))
		}
	}
	return nil
}

// verifyValueLogs measures the value logs. It fails if a key points at or past
// a bad entry in the newest one, because Badger would truncate that log there.
func (r *recovery) verifyValueLogs() error {
	paths, err := r.listNonEmpty(valueLogSuffix)
	if err != nil || len(paths) == 0 {
		return err
	}
	for _, path := range paths[:len(paths)-1] {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		r.valueLogSizes[fileNumber(path)] = info.Size()
	}
	newest := paths[len(paths)-1]
	number := fileNumber(newest)
	content, err := readWithoutPadding(newest)
	if err != nil {
		return err
	}
	r.valueLogSizes[number] = int64(len(content)) // Badger is about to cut the padding off.
	gaps := scanLog(content, number, func(entry, pointer) {})
	if len(gaps) > 0 && int(r.usage[number].lastOffset) >= gaps[0].from {
		return damaged(newest, fmt.Sprintf("fails its checksum at byte %d", gaps[0].from))
	}
	return nil
}

// listNonEmpty returns the paths of one kind of log, and marks the empty logs as obsolete.
func (r *recovery) listNonEmpty(suffix string) (nonEmpty []string, err error) {
	paths, err := listFiles(r.dir, suffix)
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if info.Size() == 0 {
			r.obsolete = append(r.obsolete, path)
		} else {
			nonEmpty = append(nonEmpty, path)
		}
	}
	return nonEmpty, err
}

func (r *recovery) removeObsoleteLogs() error {
	if len(r.obsolete) == 0 {
		return nil
	}
	// A killed process may have left a flush's manifest edit unsynced. Until it is synced, the WAL is still needed.
	if err := errors.Join(syncIfExists(r.manifest.path), fsutil.SyncDir(r.dir)); err != nil {
		return err
	}
	for _, path := range r.obsolete {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

func syncIfExists(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// truncateTornManifest removes an edit that a power cut has torn, which Badger would refuse.
func (r *recovery) truncateTornManifest() error {
	if r.manifest.tornAt == 0 {
		return nil
	}
	return os.Truncate(r.manifest.path, r.manifest.tornAt)
}

// rewriteDiscardStats replaces Badger's counts of dead bytes, which miss what a crash cut off and are never synced.
func (r *recovery) rewriteDiscardStats() error {
	dead := map[uint32]int64{}
	for number, size := range r.valueLogSizes {
		live := r.usage[number].liveBytes
		if number > 0 && size > live {
			dead[number] = size - live
		}
	}
	return fsutil.ReplaceFile(filepath.Join(r.dir, discardFile), encodeDiscardStats(dead))
}

// removeTornKeyRegistry deletes a registry that Badger would refuse. Without encryption it holds nothing, and Badger writes a new one.
func (r *recovery) removeTornKeyRegistry() error {
	path := filepath.Join(r.dir, badgerdb.KeyRegistryFileName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || bytes.HasSuffix(content, []byte(keyRegistryEnd)) {
		return err
	}
	return os.Remove(path)
}
