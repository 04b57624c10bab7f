// Package record owns every format in which the core stores something: the keys, and
// the encoding of each kind of record. docs/storage.md has the same layouts as a table.
//
// It holds no state and takes no lock. A released format never changes its meaning: a
// record may gain fields at its end, which older readers ignore and newer ones treat as optional.
package record

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/trestle-mq/trestle/storage"
)

// Format is the version of what the records mean, in any store.
// Format 2 has added SpaceAudit, SpaceUser, SpaceAccountBytes, DurableDef.Protocol, QueueDef.UserDetails, QueueDef.Ended,
// and the headers of JMS messages. It reads format 1 as it is.
const Format = 2

// A key's Space says what kind of record it names. The values are stored, so they never change.
const (
	SpaceMeta         = 1  // a Meta
	SpaceQueue        = 2  // ID queue: a QueueDef
	SpaceHead         = 3  // ID queue: a Head
	SpaceSubscription = 4  // ID queue, Seq any: a session's Subscription
	SpaceHandshake    = 5  // ID queue, Lane direction, Seq packet id: the rank of an unfinished QoS 2 handshake
	SpaceChunk        = 6  // ID queue, Lane priority, Seq twice its last position: a Chunk's progress, then the Chunk
	SpaceBody         = 7  // ID body, Lane piece: a body that is large or goes to many queues
	SpaceBodyUsers    = 8  // ID body: a BodyUsers
	SpaceRelease      = 9  // ID any: the ids of bodies that have each lost a user
	SpaceTombstone    = 10 // ID queue: the queue is deleted, or ends with its connection, and its records are still to go
	SpaceRetained     = 11 // ID version, Lane piece, Seq 1 for a copy: a retained message
	SpaceWill         = 12 // ID will, Lane piece: a Will
	SpaceDelayed      = 13 // ID due time, Lane piece, Seq any: a Delayed
	SpaceBridge       = 14 // ID any: a record of the bridges' state, which package bridge encodes
	SpaceReplay       = 15 // ID queue, Seq any: a Replay
	SpacePart         = 16 // ID part, Lane piece: a Part; ID 0 is the marker that says which parts are complete
	SpaceAudit        = 17 // ID a hash of a user and a connection, Seq a hash of a producer: an Audit
	SpaceUser         = 18 // ID and Seq a hash of the name: a User
	SpaceAccountBytes = 19 // ID queue, Seq account: an AccountBytes
	LastSpace         = SpaceAccountBytes
)

// Key returns the key of the first record that has an id in a space.
func Key(space uint8, id uint64) storage.Key { return storage.Key{Space: space, ID: id} }

// Walk visits the records of a space, in the order of their keys.
func Walk(store storage.Store, space uint8, visit func(storage.Record) error) error {
	first, last := storage.SpaceRange(space)
	return storage.Walk(store, first, last, visit)
}

// ErrMissing is wrapped by the error for a record that another one needs, and that is not in the store.
var ErrMissing = errors.New("it is missing")

// Damaged returns the error for a record that cannot be decoded. It returns nil if err is nil.
func Damaged(key storage.Key, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: record %s: %w", storage.ErrDamaged, key, err)
}

// An id is the number of the run that made it, followed by a counter. So no id is used twice, and no counter needs storing.
const idCounterBits = 40

// IDs hands out the ids of queues, bodies and other records. Each is higher than all before it, also across restarts.
type IDs struct{ last atomic.Uint64 }

// BeginRun starts the ids of a run, whose number must be higher than that of any earlier one.
func (ids *IDs) BeginRun(run uint64) { ids.last.Store(run << idCounterBits) }

// Next returns a new id.
func (ids *IDs) Next() uint64 { return ids.last.Add(1) }

// Last returns a number that no id so far is above, and that every later one is above.
func (ids *IDs) Last() uint64 { return ids.last.Load() }

// RunOf returns the number of the run that made an id.
func RunOf(id uint64) uint64 { return id >> idCounterBits }

// PieceSize is the length of the pieces into which a long record is cut. They are
// numbered by their keys' Lane, and the first piece that is not full is the last.
const PieceSize = storage.MaxValueSize

// InsertLong adds a record of any length to a batch.
func InsertLong(batch *storage.Batch, key storage.Key, value []byte) {
	for len(value) >= PieceSize {
		batch.Insert(key, value[:PieceSize])
		value = value[PieceSize:]
		key.Lane++
	}
	batch.Insert(key, value)
}

// DeleteLong deletes a record of size bytes that InsertLong wrote.
func DeleteLong(batch *storage.Batch, key storage.Key, size int) {
	for ; size >= 0; size -= PieceSize {
		batch.Delete(key)
		key.Lane++
	}
}

// ReadLong reads a record that InsertLong wrote.
func ReadLong(store storage.Store, key storage.Key) ([]byte, error) {
	return readPieces(store, key, nil)
}

// readPieces appends the rest of a long record to the pieces that have been read already.
func readPieces(store storage.Store, key storage.Key, value []byte) ([]byte, error) {
	for key.Lane = uint8(len(value) / PieceSize); key.Lane < math.MaxUint8; key.Lane++ {
		piece, found, err := storage.Get(store, key)
		if err != nil {
			return nil, err
		}
		if !found {
			break
		}
		if value == nil {
			value = piece
		} else {
			value = append(value, piece...)
		}
		if len(piece) < PieceSize {
			return value, nil
		}
	}
	return nil, Damaged(key, ErrMissing)
}

// JoinPieces wraps a visitor so that it sees each long record once, and whole.
func JoinPieces(store storage.Store, visit func(storage.Record) error) func(storage.Record) error {
	return func(r storage.Record) (err error) {
		if r.Key.Lane > 0 {
			return nil
		}
		if len(r.Value) == PieceSize {
			r.Value, err = readPieces(store, r.Key, r.Value)
		}
		if err != nil {
			return err
		}
		return visit(r)
	}
}
