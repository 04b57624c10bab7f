// Package storage is the contract between the core and whatever keeps its state:
// an ordered set of records, changed by atomic, synced batches.
//
// A store knows nothing of messages. The core decides what records mean, so
// every backend holds the same ones and a copy of them is a whole gateway.
//
// This package owns the encoding of keys and batches, and the checksum of each record.
// Every Store promises that a commit is durable once it returns, and that a damaged
// record is reported as ErrDamaged and never returned as data.
package storage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// A Store keeps records in the order of their keys.
type Store interface {
	// Commit applies the batch's changes in order, all or none, whatever their
	// number, and returns once they are synced. It keeps no reference to
	// the batch. Calls must not overlap. After an error the outcome is unknown,
	// and every later Commit fails.
	Commit(*Batch) error

	// Read returns the first records with keys from first to last, both included.
	// It stops after the record that brings their size to limit and no sooner, so
	// a smaller answer is the whole range. It may run during a Commit, and sees whole
	// batches only. The values belong to the caller. Space 0 reads as empty.
	Read(first, last Key, limit int) ([]Record, error)

	// AwaitCatchUp waits while the store's own work is so far behind that more commits would soon
	// have to wait for it. Work that is in no hurry calls it, to leave the room to other commits.
	AwaitCatchUp()

	// Free returns the bytes left where the store lives, or Unlimited.
	Free() int64

	// Close waits for the store's own work and releases it. Every later Commit
	// and Read fails, and a second Close does nothing.
	Close() error
}

// MaxValueSize is the longest value that every store takes. Callers split longer ones.
const MaxValueSize = 4 << 20

// Unlimited is what Free returns when a store cannot tell.
const Unlimited = math.MaxInt64

// ErrDamaged marks stored data that is not what was written.
var ErrDamaged = errors.New("the store is damaged")

// ErrClosed is what a store answers after Close.
var ErrClosed = errors.New("the store is closed")

// A Loss is a part of a damaged store that cannot be read, and the range of the keys that it may have held.
type Loss struct {
	File, Fault string
	First, Last Key
}

// A Record is a key with its value.
type Record struct {
	Key   Key
	Value []byte
}

// Size is what a record counts toward Read's limit.
func (r Record) Size() int { return KeySize + len(r.Value) }

// A Key orders records by its fields, in turn. Keys hold integers only, because
// databases limit the length of a key and disagree on which names are equal.
type Key struct {
	Space uint8  // Space is the kind of record. Space 0 is reserved for the backend.
	ID    uint64 // ID names the owner of the record, such as a queue.
	Lane  uint8  // Lane divides the records of one owner into groups.
	Seq   uint64 // Seq orders the records of one group.
}

// KeySize is the length of an encoded key.
const KeySize = 18

// SpaceRange returns the first and last key of a space.
func SpaceRange(space uint8) (first, last Key) {
	return Key{Space: space}, Key{space, math.MaxUint64, math.MaxUint8, math.MaxUint64}
}

// IDRange returns the first and last key that one id has in a space.
func IDRange(space uint8, id uint64) (first, last Key) {
	return Key{Space: space, ID: id}, Key{space, id, math.MaxUint8, math.MaxUint64}
}

// Append appends the encoded key to dst. Encoded keys sort in the same order as keys.
func (k Key) Append(dst []byte) []byte {
	dst = slices.Grow(dst, KeySize)
	dst = binary.BigEndian.AppendUint64(append(dst, k.Space), k.ID)
	return binary.BigEndian.AppendUint64(append(dst, k.Lane), k.Seq)
}

// ParseKey reads the KeySize bytes that Append wrote.
func ParseKey(b []byte) Key {
	return Key{b[0], binary.BigEndian.Uint64(b[1:]), b[9], binary.BigEndian.Uint64(b[10:])}
}

// Compare orders keys as cmp.Compare orders numbers.
func (k Key) Compare(other Key) int {
	switch {
	case k.Space != other.Space:
		return cmp.Compare(k.Space, other.Space)
	case k.ID != other.ID:
		return cmp.Compare(k.ID, other.ID)
	case k.Lane != other.Lane:
		return cmp.Compare(k.Lane, other.Lane)
	}
	return cmp.Compare(k.Seq, other.Seq)
}

// Next returns the key that follows k. A field that overflows carries into the one before it.
func (k Key) Next() Key {
	k.Seq++
	if k.Seq != 0 {
		return k
	}
	k.Lane++
	if k.Lane != 0 {
		return k
	}
	k.ID++
	if k.ID == 0 {
		k.Space++
	}
	return k
}

func (k Key) String() string { return fmt.Sprintf("%d/%d/%d/%d", k.Space, k.ID, k.Lane, k.Seq) }

// Get returns the value at key, and whether there is one.
func Get(s Store, key Key) ([]byte, bool, error) {
	records, err := s.Read(key, key, 1)
	if len(records) == 0 {
		return nil, false, err
	}
	return records[0].Value, true, nil
}

// Walk visits every record from first to last, a page at a time, until visit fails.
func Walk(s Store, first, last Key, visit func(Record) error) error {
	const page = 1 << 20
	for {
		records, err := s.Read(first, last, page)
		if err != nil || len(records) == 0 {
			return err
		}
		for _, r := range records {
			if err := visit(r); err != nil {
				return err
			}
		}
		end := records[len(records)-1].Key
		if end == last {
			return nil
		}
		first = end.Next()
	}
}
