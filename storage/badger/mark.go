package badger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/trestle-mq/trestle/storage"
)

// formatVersion is the version of the data folder: its files, the journal's framing and Badger's major version.
const formatVersion = 1

const (
	markMagic = "trestle\n"
	markSize  = len(markMagic) + 4 + 8 + 4
)

var errBadMark = errors.New("fails its checksum; it holds no messages, so delete it and start again")

// The mark is a small file that holds the folder's format and the number of a
// recent commit. A journal that is cut short by damage looks just like one that
// ends there, and only a number kept outside it tells them apart.
type mark struct {
	file   *os.File
	commit uint64
}

// readMark returns the commit number in the mark at path, or 0 if there is no mark.
func readMark(path string) (uint64, error) {
	file, err := os.Open(path)
	if os.IsNotExist(err) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	b, err := io.ReadAll(io.LimitReader(file, 4096))
	if err != nil || len(b) == 0 {
		return 0, err
	}
	rest, ours := bytes.CutPrefix(b, []byte(markMagic))
	end := len(b) - 4
	if !ours || len(b) < markSize || crc32.Checksum(b[:end], castagnoli) != binary.LittleEndian.Uint32(b[end:]) {
		return 0, fmt.Errorf("%w: %s %w", storage.ErrDamaged, path, errBadMark)
	}
	version := binary.LittleEndian.Uint32(rest)
	if version > formatVersion {
		return 0, errNewerFormat(version)
	}
	return binary.LittleEndian.Uint64(rest[4:]), nil
}

func errNewerFormat(version uint32) error {
	return fmt.Errorf("it has format %d, and this release reads up to %d; run the newer release that wrote it", version, formatVersion)
}

func createMark(path string, commit uint64) (*mark, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	m := &mark{file: file, commit: commit + 1} // The number differs, so that write does not skip the file.
	return m, m.write(commit)
}

// write overwrites the mark in place, which is atomic because it fits one sector.
func (m *mark) write(commit uint64) error {
	if commit == m.commit {
		return nil
	}
	b := binary.LittleEndian.AppendUint32([]byte(markMagic), formatVersion)
	b = binary.LittleEndian.AppendUint64(b, commit)
	b = binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
	if _, err := m.file.WriteAt(b, 0); err != nil {
		return err
	}
	m.commit = commit
	return syncData(m.file)
}

var metaKey = storage.Key{ID: 1}.Append(nil)

// meta is the one record that the store keeps in Badger for itself.
type meta struct {
	salt       uint32
	checkpoint uint64 // Badger holds every commit up to this number.
}

func (m meta) encode() []byte {
	b := binary.LittleEndian.AppendUint32(nil, formatVersion)
	b = binary.LittleEndian.AppendUint32(b, m.salt)
	return binary.LittleEndian.AppendUint64(b, m.checkpoint)
}

func (m *meta) decode(b []byte) error {
	if len(b) >= 4 && binary.LittleEndian.Uint32(b) > formatVersion {
		return errNewerFormat(binary.LittleEndian.Uint32(b))
	}
	if len(b) != 16 {
		return fmt.Errorf("%w: its checkpoint record is unreadable", storage.ErrDamaged)
	}
	m.salt, m.checkpoint = binary.LittleEndian.Uint32(b[4:]), binary.LittleEndian.Uint64(b[8:])
	return nil
}
