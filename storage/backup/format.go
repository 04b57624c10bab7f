// Package backup copies a running store into a stream, and a stream into an
// empty store. It uses only the storage contract, so any store will do at either end.
//
// A backup never holds up a commit, and a restore writes nothing until the whole stream has passed its checksums.
//
// A stream is a list of puts and deletes that, applied in order, gives the
// store as it was after one commit. docs/storage.md has its layout.
package backup

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"time"

	"github.com/trestle-mq/trestle/storage"
)

// The magic, the version and their checksum start every version, so that a newer version is not mistaken for damage.
const (
	magic   = "TRESTLE-BACKUP"
	version = 1
)

// These are the kinds of block and of entry. Their values are stored, so they never change.
const (
	blockEntries = 1
	blockTrailer = 2

	entryPut    = 1
	entryDelete = 2
)

const (
	blockHeaderSize = 1 + 4
	entryHeaderSize = 1 + storage.KeySize + 4
	trailerSize     = 8 + 8

	// fullBlockSize is the size at which a block ends, after the entry that fills it.
	fullBlockSize = 1 << 20
	maxBlockSize  = fullBlockSize + entryHeaderSize + storage.MaxValueSize
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	firstKey = storage.Key{Space: 1}
	lastKey  = storage.Key{Space: math.MaxUint8, ID: math.MaxUint64, Lane: math.MaxUint8, Seq: math.MaxUint64}
)

// An entry is a record as it was read, or a later change to one.
type entry struct {
	storage.Record
	deleted bool
}

// An encoder writes a stream. After an error it writes nothing more, and err says why.
type encoder struct {
	w       io.Writer
	sum     uint32 // sum covers all that has been written, apart from the checksums.
	block   []byte
	entries uint64
	err     error
}

func newEncoder(w io.Writer) *encoder {
	e := &encoder{w: w, block: make([]byte, blockHeaderSize)}
	e.writeChecked(binary.BigEndian.AppendUint16([]byte(magic), version))
	return e
}

func (e *encoder) add(en entry) {
	if e.err == nil && len(en.Value) > storage.MaxValueSize {
		e.err = fmt.Errorf("record %s has %d bytes, and a backup takes %d at most", en.Key, len(en.Value), storage.MaxValueSize)
	}
	kind := byte(entryPut)
	if en.deleted {
		kind = entryDelete
	}
	e.block = binary.BigEndian.AppendUint32(en.Key.Append(append(e.block, kind)), uint32(len(en.Value)))
	e.block = append(e.block, en.Value...)
	e.entries++
	if len(e.block)-blockHeaderSize >= fullBlockSize {
		e.endBlock(blockEntries)
	}
}

// flush writes the entries that do not yet fill a block.
func (e *encoder) flush() {
	if len(e.block) > blockHeaderSize {
		e.endBlock(blockEntries)
	}
}

func (e *encoder) finish(taken time.Time) error {
	e.flush()
	e.block = binary.BigEndian.AppendUint64(e.block, e.entries)
	e.block = binary.BigEndian.AppendUint64(e.block, uint64(taken.UnixMilli()))
	e.endBlock(blockTrailer)
	return e.err
}

func (e *encoder) endBlock(kind byte) {
	e.block[0] = kind
	binary.BigEndian.PutUint32(e.block[1:], uint32(len(e.block)-blockHeaderSize))
	e.writeChecked(e.block)
	e.block = e.block[:blockHeaderSize]
}

func (e *encoder) writeChecked(b []byte) {
	if e.err != nil {
		return
	}
	e.sum = crc32.Update(e.sum, castagnoli, b)
	if _, err := e.w.Write(binary.BigEndian.AppendUint32(b, e.sum)); err != nil {
		e.err = fmt.Errorf("cannot write the backup: %w", err)
	}
}
