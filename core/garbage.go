package core

import (
	"errors"
	"time"

	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

const (
	garbagePageBytes = 256 << 10
	// The garbage collector waits for garbageDelay after it is woken, so that it does much at a time.
	garbageDelay = 100 * time.Millisecond
)

// A garbageCollector deletes the records that take reading to find: those of deleted queues, and the
// external bodies that have lost their last user. Its list of work is in the store, so a crash only delays it.
type garbageCollector struct {
	broker *Broker
	writer *Writer
}

// A pageHandler reads whatever it needs for a page of records that is about to be deleted. It returns what is to be done in the same commit.
type pageHandler func([]storage.Record) (alongside func(*commit), err error)

func (b *Broker) collectGarbage() {
	gc := garbageCollector{b, b.newWriter()}
	for {
		err := errors.Join(gc.clearSpace(record.SpaceTombstone, gc.clearQueues), gc.clearSpace(record.SpaceRelease, gc.releaseBodies))
		if err != nil && !errors.Is(err, ErrStopped) {
			b.logStoreError(err).Msg("could not delete unused records")
		}
		select {
		case <-b.stopping:
			return
		case <-b.garbage:
		}
		select {
		case <-b.stopping:
			return
		case <-time.After(garbageDelay):
		}
	}
}

func (gc garbageCollector) clearSpace(space uint8, handle pageHandler) error {
	first, last := storage.SpaceRange(space)
	return gc.clear(first, last, handle)
}

func (gc garbageCollector) clearID(space uint8, id uint64, handle pageHandler) error {
	first, last := storage.IDRange(space, id)
	return gc.clear(first, last, handle)
}

// clear deletes a range of records, a page in each commit. handle may be nil.
func (gc garbageCollector) clear(first, last storage.Key, handle pageHandler) error {
	for !gc.broker.isStopping() {
		records, err := gc.broker.store.Read(first, last, garbagePageBytes)
		if err != nil || len(records) == 0 {
			return err
		}
		var alongside func(*commit)
		if handle != nil {
			alongside, err = handle(records)
		}
		if err != nil {
			return err
		}
		gc.writer.stage(op{write: func(c *commit) {
			for _, r := range records {
				c.batch.Delete(r.Key)
			}
			if alongside != nil {
				alongside(c)
			}
		}})
		if err := gc.writer.Sync(); err != nil {
			return err
		}
		first = records[len(records)-1].Key.Next()
	}
	return ErrStopped
}

// clearQueues deletes the records of the queues that have tombstones. It keeps the tombstone
// of a buffer that is still in use, and that of a queue with a damaged record.
func (gc garbageCollector) clearQueues(tombstones []storage.Record) (func(*commit), error) {
	var kept []storage.Key
	for _, tombstone := range tombstones {
		id := tombstone.Key.ID
		if gc.broker.queues.IsSpilling(id) {
			kept = append(kept, tombstone.Key)
			continue
		}
		err := errors.Join(
			gc.clearID(record.SpaceChunk, id, releaseBodiesOfChunks),
			gc.clearID(record.SpaceSubscription, id, nil),
			gc.clearID(record.SpaceHandshake, id, nil),
			gc.clearID(record.SpaceReplay, id, nil),
			gc.clearID(record.SpaceAccountBytes, id, nil),
		)
		if errors.Is(err, storage.ErrDamaged) {
			gc.broker.opts.Log.Error().Err(err).Msg("could not delete all records of a deleted queue")
			kept = append(kept, tombstone.Key)
		} else if err != nil {
			return nil, err
		}
	}
	return func(c *commit) {
		for _, key := range kept {
			c.batch.Put(key)
		}
	}, nil
}

func releaseBodiesOfChunks(records []storage.Record) (func(*commit), error) {
	var ids []uint64
	for _, r := range records {
		if !record.IsChunkKey(r.Key) {
			continue
		}
		var ch record.Chunk
		if err := ch.Decode(r, nil); err != nil {
			return nil, err
		}
		ids = append(ids, ch.BodyIDs...)
	}
	return func(c *commit) { c.queues.ReleaseBodies(ids) }, nil
}

// releaseBodies counts down the users of the bodies that release records list. Nothing else changes those counts.
func (gc garbageCollector) releaseBodies(releases []storage.Record) (func(*commit), error) {
	counts := map[uint64]*record.BodyUsers{}
	for _, release := range releases {
		for id := range record.Released(release.Value) {
			if counts[id] == nil {
				value, _, err := storage.Get(gc.broker.store, record.Key(record.SpaceBodyUsers, id))
				if err != nil {
					return nil, err
				}
				counts[id] = new(record.BodyUsers)
				_ = counts[id].Decode(value) // a count that is missing is 0, so that what is left of the body is deleted
			}
			counts[id].Users--
		}
	}
	return func(c *commit) {
		for id, count := range counts {
			if count.Users > 0 {
				c.batch.Put(record.Key(record.SpaceBodyUsers, id), count.Append(c.queues.Fields()))
			} else {
				record.DeleteBody(c.batch, record.BodyRef{ID: id, Size: int(count.Size)})
			}
		}
	}, nil
}
