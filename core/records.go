package core

import (
	"errors"
	"fmt"
	"math"

	"github.com/trestle-mq/trestle/storage"
)

// recordFormat is the version of what the records below mean, in any store.
// docs/storage.md has their layouts.
const recordFormat = 1

// The kinds of record. The values are stored, so they never change.
const (
	spaceMeta      = 1  // the format, the store's identity and the number of runs
	spaceQueue     = 2  // ID queue: what it is
	spaceHead      = 3  // ID queue: its depth, and where each lane starts and ends
	spaceBinding   = 4  // ID queue, Seq binding: a session's subscription
	spacePacket    = 5  // ID queue, Lane direction, Seq packet id: a QoS 2 exchange
	spaceChunk     = 6  // ID queue, Lane priority, Seq twice its last position: progress, then messages
	spaceBody      = 7  // ID body, Lane piece: a body that is large or shared
	spaceBodyUsers = 8  // ID body: its size, and how many chunk entries use it
	spaceRelease   = 9  // ID note: bodies that have each lost a user
	spaceGrave     = 10 // ID queue: it is deleted, or ends with its connection, and its records are still to go
	spaceRetained  = 11 // ID version, Lane piece, Seq 1 for a copy: a retained message
	spaceWill      = 12 // ID will, Lane piece
	spaceDelayed   = 13 // ID due time, Lane piece, Seq any: a message to publish then
	spaceNote      = 14 // ID note: a record of the Network's own
	spaceReplay    = 15 // ID queue, Seq replay: how far a subscription has been sent its retained values
	spacePart      = 16 // ID part, Lane piece: copies of messages that a split commit has yet to store; ID 0 says that all its parts are there
)

// A chunk is keyed by its last position, so that a seek to any position finds
// the chunk that holds it. Its progress record sorts just before it.
func progressKey(queue uint64, lane uint8, last uint64) storage.Key {
	return storage.Key{Space: spaceChunk, ID: queue, Lane: lane, Seq: last * 2}
}

func chunkKey(queue uint64, lane uint8, last uint64) storage.Key {
	return progressKey(queue, lane, last).Next()
}

func isChunkKey(key storage.Key) bool { return key.Seq&1 == 1 }

// A long record is cut into pieces, numbered by Lane. The first piece that is not full ends it.
const pieceSize = storage.MaxValueSize

func insertLong(batch *storage.Batch, key storage.Key, value []byte) {
	for ; len(value) >= pieceSize; key.Lane++ {
		batch.Insert(key, value[:pieceSize])
		value = value[pieceSize:]
	}
	batch.Insert(key, value)
}

func deleteLong(batch *storage.Batch, key storage.Key, size int) {
	for ; size >= 0; size -= pieceSize {
		batch.Delete(key)
		key.Lane++
	}
}

// readLong reads the long record at key, of which the pieces in value are read already.
func readLong(store storage.Store, key storage.Key, value []byte) ([]byte, error) {
	for key.Lane = uint8(len(value) / pieceSize); key.Lane < math.MaxUint8; key.Lane++ {
		piece, found, err := storage.Get(store, key)
		if err != nil {
			return nil, err
		} else if !found {
			break
		}
		if value == nil {
			value = piece
		} else {
			value = append(value, piece...)
		}
		if len(piece) < pieceSize {
			return value, nil
		}
	}
	return nil, damaged(key, errMissing)
}

// joinPieces makes visit see long records whole.
func joinPieces(store storage.Store, visit func(storage.Record) error) func(storage.Record) error {
	return func(r storage.Record) (err error) {
		if r.Key.Lane > 0 {
			return nil
		}
		if len(r.Value) == pieceSize {
			if r.Value, err = readLong(store, r.Key, r.Value); err != nil {
				return err
			}
		}
		return visit(r)
	}
}

func walkSpace(store storage.Store, space uint8, visit func(storage.Record) error) error {
	first, last := storage.SpaceRange(space)
	return storage.Walk(store, first, last, visit)
}

var errMissing = errors.New("it is missing")

// damaged gives a fault in decoding the record's key. It passes nil through.
func damaged(key storage.Key, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: record %s: %w", storage.ErrDamaged, key, err)
}
