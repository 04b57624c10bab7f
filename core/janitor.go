package core

import (
	"errors"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/storage"
)

const (
	janitorPage = 256 << 10
	janitorRest = 100 * time.Millisecond
)

// The janitor deletes what takes reading to find: the records of deleted queues, and
// shared bodies that have lost their last user. Its work list is in the store, so a crash only delays it.
type janitor struct {
	broker *Broker
	client *Client
}

func (b *Broker) janitorLoop() {
	j := janitor{b, b.internalClient()}
	for {
		err := errors.Join(j.clear(storage.Key{Space: spaceGrave}, j.clearGraves), j.clear(storage.Key{Space: spaceRelease}, j.releaseBodies))
		if err != nil && !errors.Is(err, ErrStopped) {
			b.logStoreError(err).Msg("could not delete unused records")
		}
		select {
		case <-b.stopping:
			return
		case <-b.janitor:
		}
		select {
		case <-b.stopping:
			return
		case <-time.After(janitorRest):
		}
	}
}

// clear deletes the records of one id, or with none, of a whole space. Each page
// is deleted in one commit, together with what prepare returns for it.
func (j janitor) clear(of storage.Key, prepare func([]storage.Record) (func(*commit), error)) error {
	first, last := storage.IDRange(of.Space, of.ID)
	if of.ID == 0 {
		first, last = storage.SpaceRange(of.Space)
	}
	for !j.broker.isStopping() {
		records, err := j.broker.store.Read(first, last, janitorPage)
		if err != nil || len(records) == 0 {
			return err
		}
		var alongside func(*commit)
		if prepare != nil {
			if alongside, err = prepare(records); err != nil {
				return err
			}
		}
		j.client.stage(op{encode: func(c *commit) {
			for _, r := range records {
				c.batch.Delete(r.Key)
			}
			if alongside != nil {
				alongside(c)
			}
		}})
		if err := j.client.Sync(); err != nil {
			return err
		}
		first = records[len(records)-1].Key.Next()
	}
	return ErrStopped
}

// clearGraves keeps the grave of a queue that is still spilling or has a damaged record, and goes on to the next.
func (j janitor) clearGraves(graves []storage.Record) (func(*commit), error) {
	var kept []storage.Key
	for _, grave := range graves {
		if _, inUse := j.broker.spilling.Load(grave.Key.ID); inUse {
			kept = append(kept, grave.Key)
			continue
		}
		if err := errors.Join(
			j.clear(storage.Key{Space: spaceChunk, ID: grave.Key.ID}, bodiesOf),
			j.clear(storage.Key{Space: spaceBinding, ID: grave.Key.ID}, nil),
			j.clear(storage.Key{Space: spacePacket, ID: grave.Key.ID}, nil),
			j.clear(storage.Key{Space: spaceReplay, ID: grave.Key.ID}, nil),
		); errors.Is(err, storage.ErrDamaged) {
			j.broker.opts.Log.Error().Err(err).Msg("could not delete all records of a deleted queue")
			kept = append(kept, grave.Key)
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

// bodiesOf releases the shared bodies that chunk records use.
func bodiesOf(records []storage.Record) (func(*commit), error) {
	var ids []uint64
	for _, r := range records {
		if isChunkKey(r.Key) {
			ch, err := parseChunk(r.Key.Seq/2, r.Value)
			if err != nil {
				return nil, damaged(r.Key, err)
			}
			ids = append(ids, ch.shared...)
		}
	}
	return func(c *commit) { c.released = append(c.released, ids...) }, nil
}

// releaseBodies counts down the users of the bodies that notes name. Only the janitor changes those counts.
func (j janitor) releaseBodies(notes []storage.Record) (func(*commit), error) {
	type usage struct{ users, size int64 }
	bodies := map[uint64]usage{}
	for _, note := range notes {
		for ids := field.Read(note.Value); ids.More(); {
			key := storage.Key{Space: spaceBodyUsers, ID: ids.Uint()}
			u, known := bodies[key.ID]
			if !known {
				record, _, err := storage.Get(j.broker.store, key)
				if err != nil {
					return nil, err
				}
				r := field.Read(record)
				u = usage{r.Int(), r.Int()}
			}
			u.users--
			bodies[key.ID] = u
		}
	}
	return func(c *commit) {
		for id, u := range bodies {
			key := storage.Key{Space: spaceBodyUsers, ID: id}
			if u.users > 0 {
				c.batch.Put(key, c.fields().Int(u.users).Int(u.size))
				continue
			}
			c.batch.Delete(key)
			deleteLong(&c.batch, storage.Key{Space: spaceBody, ID: id}, int(u.size))
		}
	}, nil
}
