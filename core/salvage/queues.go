package salvage

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// A queueState is what has been found of one queue.
type queueState struct {
	id      uint64
	kind    record.Kind // KindBuffer while no definition is known
	label   string
	head    record.Head // with the depth and size of what was saved
	held    int64       // the depth in its own head record, or -1
	deleted bool
	// accounts has the size of what was saved of each account's messages.
	accounts map[message.AccountID]int64
}

// A bodyState is what has been found of one external body.
type bodyState struct {
	record.BodyUsers
	whole bool
}

func (r *repair) queue(id uint64) *queueState {
	if r.queues[id] == nil {
		r.queues[id] = &queueState{id: id, held: -1, accounts: map[message.AccountID]int64{}}
	}
	return r.queues[id]
}

// band returns the queue's band for a priority, which is added if its head record had none.
func (q *queueState) band(priority uint8) *record.Band {
	at, found := slices.BinarySearchFunc(q.head.Bands, priority, func(b record.Band, p uint8) int { return cmp.Compare(p, b.Priority) })
	if !found {
		q.head.Bands = slices.Insert(q.head.Bands, at, record.Band{Priority: priority, Head: 1, Next: 1})
	}
	return &q.head.Bands[at]
}

func labelOf(def *record.QueueDef) string {
	switch def.Kind {
	case record.KindNamed:
		return name.Name{Kind: name.Queue, Path: def.Name}.String()
	case record.KindSession:
		return "session " + strconv.Quote(def.Name)
	case record.KindDurable:
		return "durable subscription " + strconv.Quote(def.Durable.Name) + " of " + strconv.Quote(def.Name)
	}
	return def.Name
}

func (r *repair) readQueues() error {
	byLabel := map[string]*queueState{}
	readDefinition := func(rec storage.Record) error {
		var def record.QueueDef
		err := def.Decode(rec.Value)
		q := r.queue(rec.Key.ID)
		q.kind, q.label = def.Kind, labelOf(&def)
		// Where the deletion of a queue is lost, it comes back beside the later queue of its name.
		if earlier := byLabel[q.label]; earlier != nil && q.kind != record.KindOutbox {
			earlier.kind = record.KindBuffer
		}
		byLabel[q.label] = q
		return record.Damaged(rec.Key, err)
	}
	readHead := func(rec storage.Record) error {
		q := r.queue(rec.Key.ID)
		err := q.head.Decode(rec.Value)
		q.held = q.head.Depth
		q.head.Depth, q.head.Size = 0, 0
		return record.Damaged(rec.Key, err)
	}
	readTombstone := func(rec storage.Record) error {
		r.queue(rec.Key.ID).deleted = true
		r.batch.Delete(rec.Key)
		return nil
	}
	return errors.Join(
		r.walk(record.SpaceQueue, readDefinition),
		r.walk(record.SpaceHead, readHead),
		r.walk(record.SpaceTombstone, readTombstone),
	)
}

// repairChunks counts what each queue still holds, and deletes the progress records that have lost their chunks.
func (r *repair) repairChunks() error {
	var progress storage.Record
	dropProgress := func() {
		if progress.Key.Space != 0 {
			r.batch.Delete(progress.Key)
		}
		progress = storage.Record{}
	}
	defer dropProgress()
	return r.walk(record.SpaceChunk, func(rec storage.Record) error {
		if progress.Key.Next() != rec.Key || !record.IsChunkKey(rec.Key) {
			dropProgress()
		}
		if !record.IsChunkKey(rec.Key) {
			progress = rec
			return nil
		}
		var ch record.Chunk
		if err := ch.Decode(rec, progress.Value); err != nil {
			return err
		}
		progress = storage.Record{}
		return r.repairChunk(rec.Key, &ch)
	})
}

// repairChunk settles the chunk's messages that have lost their bodies or their queue, and counts the rest.
func (r *repair) repairChunk(key storage.Key, ch *record.Chunk) error {
	q := r.queue(key.ID)
	band, before := q.band(key.Lane), ch.Unsettled()
	var e record.Entry
	for i := range ch.Slots {
		slot := &ch.Slots[i]
		_ = ch.ReadEntry(i, &e) // Decode has checked it
		// A chunk uses the bodies of its settled messages too, until it is deleted.
		whole, err := r.hasBody(e.External)
		if err != nil {
			return err
		}
		if !whole || q.deleted || ch.End() <= band.Head {
			slot.State = record.Settled
		}
		if slot.State == record.Settled {
			continue
		}
		q.head.Depth++
		q.head.Size += int64(slot.Size)
		if account := ch.Account(i); account != message.NoAccount {
			q.accounts[account] += int64(slot.Size)
		}
		if e.Message.Expires != 0 {
			q.head.EarliestExpiry = min(cmp.Or(q.head.EarliestExpiry, e.Message.Expires), e.Message.Expires)
		}
	}
	band.Next = max(band.Next, ch.End())
	progressKey, after := record.ProgressKey(key.ID, key.Lane, ch.End()-1), ch.Unsettled()
	if after == 0 {
		r.batch.Delete(progressKey)
		r.batch.Delete(key)
		return nil
	}
	if after < before {
		r.batch.Put(progressKey, ch.AppendProgress(nil))
	}
	r.countUsers(ch.BodyIDs)
	return nil
}

// hasBody reports whether a message's body is in the store. One that is not external always is.
func (r *repair) hasBody(ref record.BodyRef) (bool, error) {
	if ref.ID == 0 {
		return true, nil
	}
	if r.bodies[ref.ID] == nil {
		_, err := record.ReadLong(r.store, record.Key(record.SpaceBody, ref.ID))
		if err != nil && !errors.Is(err, record.ErrMissing) {
			return false, err
		}
		r.bodies[ref.ID] = &bodyState{BodyUsers: record.BodyUsers{Size: int64(ref.Size)}, whole: err == nil}
	}
	return r.bodies[ref.ID].whole, nil
}

// countUsers adds a user to each of the bodies, which hasBody has seen.
func (r *repair) countUsers(bodyIDs []uint64) {
	for _, id := range bodyIDs {
		r.bodies[id].Users++
	}
}

// repairParts counts the users of the bodies that a split commit has yet to give to its queues.
// It deletes a part that has lost a piece or a body, and the marker if no part is left.
//
// It also deletes any part that the marker does not cover. Otherwise the next start would delete that part together
// with its bodies, and queues may already use those bodies if the marker was lost in the damage.
func (r *repair) repairParts() error {
	kept := 0
	var lastComplete uint64
	err := r.walkWhole(record.SpacePart, func(rec storage.Record) (err error) {
		if rec.Key == record.PartsCompleteKey {
			lastComplete, err = record.ReadLastPart(rec.Value)
			return err
		}
		if rec.Key.ID > lastComplete {
			record.DeleteLong(&r.batch, rec.Key, len(rec.Value))
			return nil
		}
		var bodyIDs []uint64
		for listed, err := range record.Copies(rec) {
			if err != nil {
				return err
			}
			whole, err := r.hasBody(listed.External)
			if !whole {
				record.DeleteLong(&r.batch, rec.Key, len(rec.Value))
				return err
			}
			if listed.External.ID != 0 {
				bodyIDs = append(bodyIDs, listed.External.ID)
			}
		}
		r.countUsers(bodyIDs)
		kept++
		return nil
	})
	if kept == 0 {
		r.batch.Delete(record.PartsCompleteKey)
	}
	return err
}

// repairBodies writes the reference count of each body that is whole and in use, and deletes the others.
func (r *repair) repairBodies() error {
	return r.walk(record.SpaceBody, func(rec storage.Record) error {
		body := r.bodies[rec.Key.ID]
		if body == nil || !body.whole || body.Users == 0 {
			r.batch.Delete(rec.Key)
		} else if rec.Key.Lane == 0 {
			r.batch.Put(record.Key(record.SpaceBodyUsers, rec.Key.ID), body.Append(nil))
		}
		return nil
	})
}

// repairQueues writes each queue's head record anew, and deletes the records of sessions that are gone.
func (r *repair) repairQueues() error {
	for _, id := range slices.Sorted(maps.Keys(r.queues)) {
		r.repairQueue(r.queues[id])
		if err := r.commitIfLarge(); err != nil {
			return err
		}
	}
	dropIfOrphaned := func(rec storage.Record) error {
		q := r.queues[rec.Key.ID]
		if q == nil || q.kind != record.KindSession || q.deleted {
			r.batch.Delete(rec.Key)
		}
		return nil
	}
	return errors.Join(r.walk(record.SpaceSubscription, dropIfOrphaned), r.walk(record.SpaceHandshake, dropIfOrphaned))
}

func (r *repair) putAccounts(q *queueState) {
	for account, size := range q.accounts {
		held := record.AccountBytes{Size: size}
		r.batch.Put(record.AccountBytesKey(q.id, account), held.Append(nil))
	}
}

func (r *repair) repairQueue(q *queueState) {
	defKey, headKey := record.Key(record.SpaceQueue, q.id), record.Key(record.SpaceHead, q.id)
	result := Queue{Name: q.label, Held: q.held, Saved: q.head.Depth}
	changed := result.Saved != max(q.held, 0)
	// A link's numbers must have no gap, and only the bridges' state says which link an outbox belongs to.
	orphaned := q.kind == record.KindBuffer || q.kind == record.KindOutbox && (r.bridgeStateLost || changed)
	if q.deleted || orphaned && result.Saved == 0 {
		r.batch.Delete(defKey)
		r.batch.Delete(headKey)
	} else {
		r.batch.Put(headKey, q.head.Append(nil))
		if q.kind == record.KindNamed || orphaned {
			r.putAccounts(q)
		}
		r.report.Messages += result.Saved
		r.report.Backlogs += min(result.Saved, 1)
		if orphaned {
			def := record.QueueDef{Kind: record.KindNamed, Name: "salvaged" + name.Separator + strconv.FormatUint(q.id, 10)}
			result.MovedTo = labelOf(&def)
			r.batch.Put(defKey, def.Append(nil))
		}
	}
	if !q.deleted && (result.MovedTo != "" || changed) {
		r.report.Queues = append(r.report.Queues, result)
	}
}
