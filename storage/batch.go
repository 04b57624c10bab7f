package storage

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
)

// Op is what a Change does.
type Op uint8

// These are the operations. Their values are stored, so they never change.
const (
	OpPut    Op = 1
	OpInsert Op = 2
	OpDelete Op = 3
)

// SealSize is the length of the checksum that follows each stored value. The two together are a sealed value.
const SealSize = 4

const changeHeaderSize = 1 + KeySize + 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Batch is a list of changes, held flat so that a backend can write it as it is.
// The zero Batch is empty.
type Batch struct{ encoded []byte }

// A Change is one entry of a Batch.
type Change struct {
	Op  Op
	Key Key
	// Sealed is the value and its checksum. A backend stores it whole, and reads it back through Unseal.
	Sealed []byte
	// Offset is where Sealed starts in the batch's Bytes.
	Offset int
}

// Put sets the value at key to the concatenation of the parts.
func (b *Batch) Put(key Key, parts ...[]byte) { b.add(OpPut, key, parts) }

// Insert is Put for a key that holds nothing. That promise lets a backend
// forget the record altogether if it is deleted soon after.
func (b *Batch) Insert(key Key, parts ...[]byte) { b.add(OpInsert, key, parts) }

// Delete removes the record at key, if there is one.
func (b *Batch) Delete(key Key) {
	b.encoded = append(key.Append(append(b.encoded, byte(OpDelete))), 0, 0, 0, 0)
}

func (b *Batch) add(op Op, key Key, parts [][]byte) {
	start, size := len(b.encoded), changeHeaderSize+SealSize
	for _, part := range parts {
		size += len(part)
	}
	if size > cap(b.encoded)-start {
		b.encoded = slices.Grow(b.encoded, max(size, start)) // Growing by append would copy a large batch five times over.
	}
	buf := append(key.Append(append(b.encoded, byte(op))), 0, 0, 0, 0)
	for _, part := range parts {
		buf = append(buf, part...)
	}
	change := buf[start:]
	binary.LittleEndian.PutUint32(change[1+KeySize:], uint32(len(change)-changeHeaderSize+SealSize))
	b.encoded = binary.LittleEndian.AppendUint32(buf, checksum(change[1:1+KeySize], change[changeHeaderSize:]))
}

// checksum covers the key as well as the value, so that a good value in the wrong place counts as damage too.
func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// Unseal checks a Change's Sealed bytes as they came back from a backend, and returns the value.
func Unseal(key Key, sealed []byte) ([]byte, error) {
	end := len(sealed) - SealSize
	if end >= 0 && checksum(key.Append(nil), sealed[:end]) == binary.LittleEndian.Uint32(sealed[end:]) {
		return sealed[:end:end], nil
	}
	return nil, fmt.Errorf("%w: record %s fails its checksum", ErrDamaged, key)
}

// Check refuses a change in space 0, and a value of more than maxValueSize bytes. Backends call it before a commit.
func (b *Batch) Check(maxValueSize int) error {
	for change := range Changes(b.encoded) {
		if change.Key.Space == 0 {
			return fmt.Errorf("record %s is in space 0, which is reserved for the store", change.Key)
		}
		size := len(change.Sealed) - SealSize
		if size > maxValueSize {
			return fmt.Errorf("record %s has %d bytes, and the store takes %d at most", change.Key, size, maxValueSize)
		}
	}
	return nil
}

// Size returns the batch's length in bytes, which is 0 if it has no change.
func (b *Batch) Size() int { return len(b.encoded) }

// Bytes returns the encoded batch, valid until the batch changes.
func (b *Batch) Bytes() []byte { return b.encoded }

// Reset empties the batch. It keeps the buffer for reuse, unless that is very large or was mostly unused.
func (b *Batch) Reset() {
	if cap(b.encoded) > min(max(4<<20, 16*len(b.encoded)), 32<<20) {
		b.encoded = nil
	}
	b.encoded = b.encoded[:0]
}

// Changes yields the changes in what Bytes returned, in order. It ends early
// at bytes that are not a valid change, so check them against a checksum first.
func Changes(encoded []byte) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for at := 0; len(encoded)-at >= changeHeaderSize; {
			header := encoded[at:]
			at += changeHeaderSize
			size := int(binary.LittleEndian.Uint32(header[1+KeySize:]))
			if size < 0 || size > len(encoded)-at {
				return
			}
			change := Change{Op: Op(header[0]), Key: ParseKey(header[1:]), Sealed: encoded[at : at+size], Offset: at}
			if !yield(change) {
				return
			}
			at += size
		}
	}
}
