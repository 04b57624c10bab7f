package badger

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
)

var _, lastKey = storage.SpaceRange(math.MaxUint8)

// Salvage visits the readable records of a data folder in order, and returns what it could not read.
// It changes nothing. If it cannot tell whether a record had been deleted, it visits that record.
func Salvage(dir string, visit func(storage.Record) error) ([]storage.Loss, error) {
	marked, err := readMark(filepath.Join(dir, markFile))
	if err != nil && !errors.Is(err, errBadMark) {
		return nil, err
	}
	records, err := workaround.NewSalvage(filepath.Join(dir, badgerFolder), metaKey)
	if err != nil {
		return nil, err
	}
	if err := salvageJournal(dir, marked, records); err != nil {
		return nil, err
	}
	if records.Len() == 0 {
		return nil, errors.New("it holds no records; name a gateway's data folder")
	}
	err = records.Walk(storage.Key{Space: 1}, visit)
	return records.Losses, err
}

// A foundCommit is a commit that a salvage has found in a journal file.
type foundCommit struct {
	file   string
	number uint64
	batch  []byte
	valid  bool // If valid is false, the commit fails its checksum, and each record must be checked by its own.
}

// salvageJournal applies the commits that follow the checkpoint on top of the records from Badger.
func salvageJournal(dir string, marked uint64, records *workaround.Salvage) error {
	var m meta
	err := m.decode(records.ShortValue(storage.ParseKey(metaKey)))
	metaLost := errors.Is(err, storage.ErrDamaged)
	if err != nil && !metaLost {
		return err
	}
	var commits []foundCommit
	for _, name := range journalFiles {
		path := filepath.Join(dir, name)
		content, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if metaLost {
			m.salt = recoverSalt(content)
		}
		commits = append(commits, findCommits(path, content, m)...)
	}
	slices.SortFunc(commits, func(a, b foundCommit) int { return cmp.Compare(a.number, b.number) })
	if len(commits) > 0 {
		newest := commits[len(commits)-1]
		if !newest.valid && newest.number > marked {
			commits = commits[:len(commits)-1] // A crash tore this commit, so it was never confirmed.
		}
	}

	last := m.checkpoint
	if metaLost && len(commits) > 0 {
		last = commits[0].number - 1
	}
	for _, c := range commits {
		reportMissing(records, dir, last+1, c.number-1)
		c.applyTo(records)
		last = c.number
	}
	reportMissing(records, dir, last+1, marked)
	return nil
}

func reportMissing(records *workaround.Salvage, dir string, first, last uint64) {
	if first <= last {
		fault := fmt.Sprintf("has no trace of commits %d to %d", first, last)
		records.Losses = append(records.Losses, storage.Loss{File: dir, Fault: fault, Last: lastKey})
	}
}

func (c foundCommit) applyTo(records *workaround.Salvage) {
	if !c.valid {
		fault := fmt.Sprintf("has only part of commit %d", c.number)
		records.Losses = append(records.Losses, storage.Loss{File: c.file, Fault: fault, Last: lastKey})
	}
	for change := range storage.Changes(c.batch) {
		var sealed []byte
		if change.Op != storage.OpDelete {
			sealed = change.Sealed
		}
		// A deletion has no checksum of its own, so a broken commit deletes nothing.
		// One record too many does less harm than one too few.
		_, err := storage.Unseal(change.Key, sealed)
		if c.valid || err == nil {
			records.Override(change.Key, sealed)
		}
	}
}

// parseCommit returns what the header at the start of b claims. It cuts the batch short where b ends.
func parseCommit(b []byte) (number uint64, batch []byte, sum uint32) {
	if len(b) < commitHeaderSize {
		return 0, nil, 0
	}
	length := min(binary.LittleEndian.Uint64(b[8:]), uint64(len(b)-commitHeaderSize))
	return binary.LittleEndian.Uint64(b), b[commitHeaderSize:][:length], binary.LittleEndian.Uint32(b[16:])
}

// findCommits searches a journal file for the commits after the checkpoint.
// It skips what is left of the file's earlier turns, whose numbers are lower.
func findCommits(file string, content []byte, m meta) (commits []foundCommit) {
	const maxJump = 1 << 22 // The journal cannot hold this many commits.
	last := m.checkpoint
	expectedOffset := 0
	for offset := 0; offset < len(content); offset++ {
		number, batch, sum := parseCommit(content[offset:])
		if number <= last || last > 0 && number-last > maxJump {
			continue
		}
		if len(batch) > 0 && (batch[0] == 0 || batch[0] > byte(storage.OpDelete)) {
			continue
		}
		valid := commitChecksum(m.salt, content[offset:], batch) == sum
		expected := offset == expectedOffset && (offset == 0 || number == last+1)
		if valid || expected {
			commits = append(commits, foundCommit{file: file, number: number, batch: batch, valid: valid})
		}
		if valid {
			last = number
			expectedOffset = offset + commitHeaderSize + len(batch)
			offset = expectedOffset - 1
		}
	}
	if len(commits) > 1 && !commits[0].valid {
		commits[0].number = commits[1].number - 1 // The first commit's own number may be what is damaged.
	}
	return commits
}

// recoverSalt finds the salt of a journal file when the meta record, which has the only copy, is lost.
// The salt is the start value of each commit's CRC, and a CRC can be run backward from its result: the
// top byte of the state identifies the table entry that the last step used. The file's first commit must be intact.
func recoverSalt(content []byte) uint32 {
	_, batch, sum := parseCommit(content)
	var indexByTopByte [256]byte
	for index, entry := range castagnoli {
		indexByTopByte[entry>>24] = byte(index)
	}
	covered := slices.Concat(content[:min(16, len(content))], batch)
	state := ^sum
	for _, b := range slices.Backward(covered) {
		index := indexByTopByte[state>>24]
		state = (state^castagnoli[index])<<8 | uint32(index^b)
	}
	return ^state
}
