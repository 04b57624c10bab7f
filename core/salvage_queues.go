package core

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

// A SalvagedQueue is a backlog that a salvage could not leave as it was.
type SalvagedQueue struct {
	Name    string // empty if that is lost
	Held    int64  // by its own count, or -1 if that is lost
	Saved   int64
	MovedTo string // the queue that has its messages, if it is gone itself
}

type mendedQueue struct {
	queue         // its label, its kind and, from its head record, its lanes
	held    int64 // by that record
	defined bool
	buried  bool
}

type mendedBody struct {
	users, size int64
	whole       bool
}

func (m *mender) queue(id uint64) *mendedQueue {
	if m.queues[id] == nil {
		m.queues[id] = &mendedQueue{queue: queue{id: id}, held: -1}
	}
	return m.queues[id]
}

func (m *mender) readQueues() error {
	byLabel := map[string]*mendedQueue{}
	return errors.Join(
		m.walk(spaceQueue, func(record storage.Record) error {
			q, r := m.queue(record.Key.ID), field.Read(record.Value)
			switch q.defined, q.kind, q.label = true, queueKind(r.Uint()), r.Text(); q.kind {
			case namedQueue:
				q.label = name.Name{Kind: name.Queue, Path: q.label}.String()
			case sessionQueue:
				q.label = "session " + strconv.Quote(q.label)
			case subscriberQueue:
				q.label = "durable subscription " + strconv.Quote(r.Text()) + " of " + strconv.Quote(q.label)
			}
			// Where a deletion is lost, a queue comes back beside the later one of its name.
			if earlier := byLabel[q.label]; earlier != nil && q.kind != outboxQueue {
				earlier.defined, earlier.kind = false, volatileQueue
			}
			byLabel[q.label] = q
			return damaged(record.Key, r.Err())
		}),
		m.walk(spaceHead, func(r storage.Record) error {
			q := m.queue(r.Key.ID)
			err := q.restoreHead(r.Value)
			q.held, q.stored.depth, q.stored.size = q.depth, 0, 0
			return damaged(r.Key, err)
		}),
		m.walk(spaceGrave, func(r storage.Record) error {
			m.queue(r.Key.ID).buried = true
			m.batch.Delete(r.Key)
			return nil
		}),
	)
}

// mendChunks counts what each queue still holds.
func (m *mender) mendChunks() error {
	var progress storage.Record
	dropProgress := func() {
		if progress.Key.Space != 0 {
			m.batch.Delete(progress.Key)
		}
		progress = storage.Record{}
	}
	defer dropProgress()
	return m.walk(spaceChunk, func(r storage.Record) error {
		if progress.Key.Next() != r.Key || !isChunkKey(r.Key) {
			dropProgress() // it has lost its chunk
		}
		if !isChunkKey(r.Key) {
			progress = r
			return nil
		}
		ch, err := parseChunk(r.Key.Seq/2, r.Value)
		if err == nil && progress.Key.Space != 0 {
			err = ch.applyProgress(progress.Value)
		}
		if err != nil {
			return damaged(r.Key, err)
		}
		progress = storage.Record{}
		return m.mendChunk(r.Key, ch)
	})
}

func (m *mender) mendChunk(key storage.Key, ch *chunk) error {
	q := m.queue(key.ID)
	l, wasLive := q.laneFor(key.Lane), ch.live
	var e entry
	for i := range ch.slots {
		s := &ch.slots[i]
		_ = ch.read(i, &e) // parseChunk has checked it
		// A chunk uses the bodies of its settled messages too, until it is deleted.
		whole, err := m.hasBody(&e)
		if err != nil {
			return err
		} else if s.state == settled {
			continue
		}
		if !whole || q.buried || ch.end() <= l.head {
			s.state, ch.live = settled, ch.live-1
			continue
		}
		q.stored.depth, q.stored.size = q.stored.depth+1, q.stored.size+int64(s.size)
		q.noteExpiry(e.message.Expires)
	}
	l.next = max(l.next, ch.end())
	progress := progressKey(key.ID, key.Lane, ch.end()-1)
	if ch.live == 0 {
		m.batch.Delete(progress)
		m.batch.Delete(key)
		return nil
	}
	if ch.live < wasLive {
		m.batch.Put(progress, ch.appendProgress(nil))
	}
	for _, id := range ch.shared {
		if body := m.bodies[id]; body != nil {
			body.users++
		}
	}
	return nil
}

func (m *mender) hasBody(e *entry) (bool, error) {
	if e.bodyID != 0 && m.bodies[e.bodyID] == nil {
		_, err := readLong(m.store, storage.Key{Space: spaceBody, ID: e.bodyID}, nil)
		if err != nil && !errors.Is(err, errMissing) {
			return false, err
		}
		m.bodies[e.bodyID] = &mendedBody{size: int64(e.bodySize), whole: err == nil}
	}
	return e.bodyID == 0 || m.bodies[e.bodyID].whole, nil
}

func (m *mender) mendBodies() error {
	return m.walk(spaceBody, func(r storage.Record) error {
		if body := m.bodies[r.Key.ID]; body == nil || !body.whole || body.users == 0 {
			m.batch.Delete(r.Key)
		} else if r.Key.Lane == 0 {
			m.batch.Put(storage.Key{Space: spaceBodyUsers, ID: r.Key.ID}, field.Writer{}.Int(body.users).Int(body.size))
		}
		return nil
	})
}

func (m *mender) mendQueues() error {
	for _, id := range slices.Sorted(maps.Keys(m.queues)) {
		m.mendQueue(m.queues[id])
		if err := m.commitIfLarge(); err != nil {
			return err
		}
	}
	dropIfOrphaned := func(r storage.Record) error {
		if q := m.queues[r.Key.ID]; q == nil || q.kind != sessionQueue || q.buried {
			m.batch.Delete(r.Key)
		}
		return nil
	}
	return errors.Join(m.walk(spaceBinding, dropIfOrphaned), m.walk(spacePacket, dropIfOrphaned))
}

// checkParts counts the users of the bodies that a split commit has yet to give to its queues.
// It deletes a part that has lost a piece or a body, and the marker if no part is left.
func (m *mender) checkParts() error {
	whole := map[uint64]bool{}
	err := m.walk(spacePart, func(r storage.Record) (err error) {
		if r.Key == splitMarkerKey {
			return nil
		}
		if r.Key.Lane == 0 {
			whole[r.Key.ID], err = m.countPart(r.Key)
		}
		if !whole[r.Key.ID] {
			m.batch.Delete(r.Key)
		}
		return err
	})
	if !slices.Contains(slices.Collect(maps.Values(whole)), true) {
		m.batch.Delete(splitMarkerKey)
	}
	return err
}

func (m *mender) countPart(key storage.Key) (whole bool, err error) {
	record, err := readLong(m.store, key, nil)
	if errors.Is(err, errMissing) {
		return false, nil
	}
	var used []uint64
	r := field.Read(record)
	for listed := range partCopies(&r) {
		shared := listed.message.shared
		if found, err := m.hasBody(&entry{bodyID: shared.id, bodySize: shared.size}); !found {
			return false, err
		}
		if shared.id != 0 {
			used = append(used, shared.id)
		}
	}
	for _, id := range used {
		m.bodies[id].users++
	}
	return true, errors.Join(err, damaged(key, r.Err()))
}

func (m *mender) mendQueue(q *mendedQueue) {
	own, head := storage.Key{Space: spaceQueue, ID: q.id}, storage.Key{Space: spaceHead, ID: q.id}
	result := SalvagedQueue{Name: q.label, Held: q.held, Saved: q.stored.depth}
	// A link's numbers must have no gap, and only its notes say whose an outbox is.
	homeless := !q.defined || q.kind == outboxQueue && (m.notesLost || result.Saved != max(q.held, 0))
	switch {
	case q.buried || homeless && result.Saved == 0:
		m.batch.Delete(own)
		m.batch.Delete(head)
	case homeless:
		home := name.Name{Kind: name.Queue, Path: "salvaged" + name.Separator + strconv.FormatUint(q.id, 10)}
		result.MovedTo = home.String()
		m.batch.Put(own, field.Writer{}.Uint(uint64(namedQueue)).Text(home.Path).Bool(false))
		fallthrough
	default:
		m.batch.Put(head, q.appendHead(nil))
		m.report.Messages += result.Saved
		m.report.Backlogs += min(result.Saved, 1)
	}
	if !q.buried && (result.MovedTo != "" || result.Saved != max(q.held, 0)) {
		m.report.Queues = append(m.report.Queues, result)
	}
}
