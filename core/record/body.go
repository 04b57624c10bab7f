package record

import (
	"iter"
	"slices"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/storage"
)

// An external body is stored once, with a count of the chunk entries that use it. A commit that deletes such entries
// only lists their bodies in a release record, since to count down takes reads. The garbage collector does that later.

const bodiesPerRelease = 4096

// A BodyUsers is the reference count of an external body.
type BodyUsers struct {
	Users int64
	Size  int64
}

// Append appends the record.
func (u *BodyUsers) Append(w field.Writer) field.Writer { return w.Int(u.Users).Int(u.Size) }

// Decode reads the record.
func (u *BodyUsers) Decode(value []byte) error {
	r := field.Read(value)
	*u = BodyUsers{Users: r.Int(), Size: r.Int()}
	return r.Err()
}

// InsertBody adds an external body and its reference count to a batch.
func InsertBody(batch *storage.Batch, id uint64, body []byte, users int) {
	var buf [20]byte
	count := BodyUsers{int64(users), int64(len(body))}
	InsertLong(batch, Key(SpaceBody, id), body)
	batch.Insert(Key(SpaceBodyUsers, id), count.Append(buf[:0]))
}

// DeleteBody deletes an external body and its reference count.
func DeleteBody(batch *storage.Batch, body BodyRef) {
	batch.Delete(Key(SpaceBodyUsers, body.ID))
	DeleteLong(batch, Key(SpaceBody, body.ID), body.Size)
}

// InsertReleases adds the release records for some bodies to a batch. A body is listed once for each user that it has lost.
func InsertReleases(batch *storage.Batch, ids *IDs, bodies []uint64) {
	var w field.Writer
	for page := range slices.Chunk(bodies, bodiesPerRelease) {
		w = w[:0]
		for _, id := range page {
			w = w.Uint(id)
		}
		batch.Insert(Key(SpaceRelease, ids.Next()), w)
	}
}

// Released yields the ids of the bodies that a release record lists.
func Released(value []byte) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for r := field.Read(value); r.More(); {
			if !yield(r.Uint()) {
				return
			}
		}
	}
}
