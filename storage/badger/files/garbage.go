package files

import (
	"cmp"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// GarbageFile is where Badger counts each value log's dead bytes: pairs of a log's number and its count, up to a number of 0.
const GarbageFile = "DISCARD"

const (
	garbageEntrySize = 16
	// garbageRoom is what Badger gives a new file, for the logs to come.
	garbageRoom = 1 << 20
)

// CountGarbage returns the true content of the GarbageFile: the bytes of each value log that no key points at.
func CountGarbage(dir string, m Manifest) ([]byte, error) {
	keyLogs, err := List(dir, KeyLog)
	if err != nil {
		return nil, err
	}
	used := map[uint64]int64{}
	for _, path := range slices.AppendSeq(keyLogs, maps.Keys(m.Tables)) {
		if _, err := Scan(path, func(e Entry, _ Pointer) {
			if to, ok := e.Pointer(); ok {
				used[uint64(to.Log)] += int64(to.Size)
			}
		}); err != nil {
			return nil, err
		}
	}
	logs, err := List(dir, ValueLog)
	var counts []byte
	for i, path := range logs {
		size, err := writtenSize(path, i == len(logs)-1)
		if err != nil {
			return nil, err
		}
		if number := numberOf(path); number > 0 && size > used[number] {
			counts = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(counts, number), uint64(size-used[number]))
		}
	}
	return append(counts, make([]byte, garbageRoom)...), err
}

// writtenSize leaves out the zeros of a log that may have been open, which Badger is about to cut off.
func writtenSize(path string, last bool) (int64, error) {
	if last {
		content, err := load(path)
		return int64(len(content)), err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// A Candidate is a value log that holds garbage.
type Candidate struct {
	Log        uint32
	Size, Dead int64
}

// Candidates returns the logs that Badger's collector would take, in its order. It stops at the one that is being written.
func Candidates(dir string) (candidates []Candidate, err error) {
	counts, err := load(filepath.Join(dir, GarbageFile))
	if err != nil {
		return nil, err
	}
	newest, err := NewestValueLog(dir)
	if err != nil {
		return nil, err
	}
	for entry := range slices.Chunk(append(counts, make([]byte, garbageEntrySize-len(counts)%garbageEntrySize)...), garbageEntrySize) {
		c := Candidate{Log: uint32(binary.BigEndian.Uint64(entry)), Dead: int64(binary.BigEndian.Uint64(entry[8:]))}
		if c.Dead <= 0 {
			continue
		}
		if info, err := os.Stat(ValueLogPath(dir, c.Log)); err == nil { // the counts outlive the logs
			c.Size = info.Size()
			candidates = append(candidates, c)
		}
	}
	slices.SortStableFunc(candidates, func(a, b Candidate) int { return cmp.Compare(b.Dead, a.Dead) })
	if open := slices.IndexFunc(candidates, func(c Candidate) bool { return c.Log == newest }); open >= 0 {
		candidates = candidates[:open]
	}
	return candidates, nil
}

// NewestValueLog returns the number of the log that is being written.
func NewestValueLog(dir string) (uint32, error) {
	logs, err := List(dir, ValueLog)
	if len(logs) == 0 {
		return 0, err
	}
	return uint32(numberOf(logs[len(logs)-1])), nil
}
