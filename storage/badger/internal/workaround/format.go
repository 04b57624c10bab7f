package workaround

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/storage"
)

// This file reads Badger's entries, and the two kinds of log that hold them. A write-ahead log (WAL)
// backs one memtable. A value log holds the values that are too long for a table.

// The kinds of file are told apart by their suffixes.
const (
	tableSuffix    = ".sst"
	walSuffix      = ".mem"
	valueLogSuffix = ".vlog"
)

const (
	flagDeleted  = 1 << 0
	flagPointer  = 1 << 1
	flagEndOfTxn = 1 << 7

	logHeaderSize = 20
	versionSize   = 8
	pointerSize   = 12
	checksumSize  = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func damaged(path, fault string) error {
	return fmt.Errorf("%w: %s %s", storage.ErrDamaged, path, fault)
}

// An entry is one version of a key. It aliases the bytes that it was read from.
type entry struct {
	key     []byte
	version uint64
	value   []byte
	flags   byte
}

func newEntry(versionedKey, value []byte, flags byte) entry {
	end := len(versionedKey) - versionSize
	version := math.MaxUint64 - binary.BigEndian.Uint64(versionedKey[end:])
	return entry{key: versionedKey[:end], version: version, value: value, flags: flags}
}

func (e entry) isTombstone() bool { return e.flags&flagDeleted != 0 }

// endsTransaction reports whether the entry is the commit marker of the transaction that has its version.
func (e entry) endsTransaction() bool { return e.flags&flagEndOfTxn != 0 }

// A pointer is the position of an entry in a log.
type pointer struct{ log, size, offset uint32 }

// valuePointer returns the position of the entry's value, if that is in a value log.
func (e entry) valuePointer() (pointer, bool) {
	if e.flags&flagPointer == 0 || len(e.value) != pointerSize {
		return pointer{}, false
	}
	number := binary.NativeEndian.Uint32
	return pointer{log: number(e.value), size: number(e.value[4:]), offset: number(e.value[8:])}, true
}

// A gap is a range of a file's bytes that cannot be read, with the entries on either side.
// At the start or the end of the file, the missing neighbour has no key.
type gap struct {
	from, to      int
	before, after entry
}

// listFiles returns the paths of one kind of file, oldest first.
func listFiles(dir, suffix string) (paths []string, err error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if strings.HasSuffix(file.Name(), suffix) {
			paths = append(paths, filepath.Join(dir, file.Name()))
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return len(a) - len(b) })
	return paths, err
}

func valueLogPath(dir string, number uint32) string {
	return filepath.Join(dir, fmt.Sprintf("%06d%s", number, valueLogSuffix))
}

// fileNumber returns the number in a log's name, or 0 for a file that is not Badger's.
func fileNumber(path string) (number uint32) {
	_, _ = fmt.Sscanf(filepath.Base(path), "%d.", &number)
	return number
}

// scanFile visits the readable entries of a table or a log, and returns the gaps between them.
// For a log, visit also gets the entry's own position.
func scanFile(path string, visit func(e entry, position pointer)) ([]gap, error) {
	content, err := readWithoutPadding(path)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(path, tableSuffix) {
		return scanTable(content, func(e entry) { visit(e, pointer{}) }), nil
	}
	return scanLog(content, fileNumber(path), visit), nil
}

// readWithoutPadding reads a file without most of the zeros at its end, which are the larger part of a log that was open.
func readWithoutPadding(path string) ([]byte, error) {
	const pieceSize = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	piece, zeros := make([]byte, pieceSize), make([]byte, pieceSize)
	end := size
	for end > 0 {
		start := (end - 1) / pieceSize * pieceSize
		n, err := file.ReadAt(piece, start)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if !bytes.Equal(piece[:n], zeros[:n]) {
			break
		}
		end = start
	}
	content := make([]byte, min(end+checksumSize, size)) // The last entry's checksum may end in zeros.
	n, err := file.ReadAt(content, 0)
	if errors.Is(err, io.EOF) { // Badger has truncated the file meanwhile.
		err = nil
	}
	return content[:n], err
}

// parseLogEntry parses the entry at the start of b. The size is what its header claims, or 0 if that does not fit.
// An entry consists of its flags, a zero, the lengths of key and value, a zero, the key, the value and a checksum.
func parseLogEntry(b []byte) (e entry, size int, valid bool) {
	if len(b) < 4 || b[1] != 0 || b[2] <= versionSize || b[2] >= 0x80 {
		return e, 0, false
	}
	valueSize, n := binary.Uvarint(b[3:])
	keyStart := 3 + n + 1
	if n <= 0 || valueSize > uint64(len(b)) || keyStart > len(b) || b[keyStart-1] != 0 {
		return e, 0, false
	}
	valueStart := keyStart + int(b[2])
	end := valueStart + int(valueSize)
	if end+checksumSize > len(b) {
		return e, 0, false
	}
	valid = crc32.Checksum(b[:end], castagnoli) == binary.BigEndian.Uint32(b[end:])
	return newEntry(b[keyStart:valueStart], b[valueStart:end], b[0]), end + checksumSize, valid
}

func scanLog(content []byte, number uint32, visit func(e entry, position pointer)) (gaps []gap) {
	var last entry
	for offset := logHeaderSize; offset < len(content); {
		e, size, valid := parseLogEntry(content[offset:])
		if valid {
			visit(e, pointer{log: number, size: uint32(size), offset: uint32(offset)})
			last = e
			offset += size
			continue
		}
		if len(bytes.TrimLeft(content[offset:], "\x00")) == 0 {
			break
		}
		// The claimed size is trusted if an entry follows there, so that nothing inside a message passes for an entry.
		next := offset + size
		after, _, valid := parseLogEntry(content[next:])
		if !valid {
			after, next = findLogEntry(content, offset+1)
		}
		gaps = append(gaps, gap{from: offset, to: next, before: last, after: after})
		offset = next
	}
	return gaps
}

// findLogEntry returns the first valid entry from offset on, and where it starts. If there is none, it returns the end.
func findLogEntry(content []byte, offset int) (entry, int) {
	for ; offset < len(content); offset++ {
		e, _, valid := parseLogEntry(content[offset:])
		if valid {
			return e, offset
		}
	}
	return entry{}, offset
}

// readValue returns the value at a position in the value logs of dir.
func readValue(dir string, at pointer) ([]byte, error) {
	file, err := os.Open(valueLogPath(dir, at.log))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b := make([]byte, at.size)
	n, _ := file.ReadAt(b, int64(at.offset)) // A short read fails the checksum.
	e, _, valid := parseLogEntry(b[:n])
	if !valid {
		return nil, fmt.Errorf("%s fails its checksum at byte %d", file.Name(), at.offset)
	}
	return e.value, nil
}
