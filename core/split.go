package core

import (
	"errors"
	"iter"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

// One publish to very many sessions, or one transaction, can make more copies than a commit should carry. Such a
// commit is split, and stays atomic by the steps of a redo log:
//
//  1. The copies that do not fit are listed in part records, each message once with the ids of its queues.
//     These are committed as they fill up, and mean nothing yet.
//  2. The commit itself adds a marker, which says that its parts are complete.
//  3. A commit for each part stores that part's copies and deletes it. The last deletes the marker.
//
// Replies leave after the last. A start that finds parts finishes them if the marker is there, and deletes them if not.

// longestPart bounds the bytes of a part record and the bodies that are committed with it.
const longestPart = 4 << 20

var splitMarkerKey = storage.Key{Space: spacePart}

// A split is the first two steps of a commit that has been split.
type split struct {
	parts  []uint64
	queues map[uint64]*queue
	err    error

	// These are of the part that is being filled.
	batch     storage.Batch
	record    field.Writer
	weight    int
	inMessage bool // the record ends in a list of queues that is still open
}

func (s *split) queue(id uint64) *queue { return s.queues[id] }

// isSplit reports whether further copies go into parts. Once one has, all do, which keeps each queue in order.
func (c *commit) isSplit() bool { return c.weight >= heaviestCommit }

// splitOff lists a copy in the open part.
func (c *commit) splitOff(q *queue, m *storedMessage, marks *marks) {
	if c.split == nil {
		c.split = &split{queues: map[uint64]*queue{}}
	}
	s := c.split
	if !q.stored.defined {
		q.define(c) // a start must find the queue
	}
	if s.weight >= heaviestCommit || !s.inMessage && len(s.record) >= longestPart {
		s.seal(c)
	}
	if !s.inMessage {
		s.record = s.record.Bytes(m.encoded).Uint(m.shared.id).Int(int64(m.shared.size))
		s.inMessage = true
	}
	s.queues[q.id] = q
	s.record = marks.append(s.record.Uint(q.id))
	s.weight += len(m.encoded) + copyWeight + queueWeight
}

// endMessage closes the list of a message's queues.
func (s *split) endMessage() {
	if s.inMessage {
		s.record, s.inMessage = s.record.Uint(0), false
	}
}

// insertBody stores a body that only parts use. It is never committed ahead of a part that names it, so it cannot be left behind.
func (s *split) insertBody(c *commit, shared sharedBody, users int) {
	c.insertBody(&s.batch, shared, users)
	if s.batch.Size() >= longestPart {
		s.seal(c)
	}
}

// seal commits the open part.
func (s *split) seal(c *commit) {
	s.endMessage()
	if len(s.record) > 0 && s.err == nil {
		id := c.broker.newID()
		s.parts = append(s.parts, id)
		insertLong(&s.batch, storage.Key{Space: spacePart, ID: id}, s.record)
		s.err = c.broker.store.Commit(&s.batch)
	}
	s.batch.Reset()
	s.record, s.weight = s.record[:0], 0
}

// finish commits the last part, and adds the marker to the commit.
func (s *split) finish(c *commit) error {
	s.seal(c)
	if s.err == nil {
		c.batch.Put(splitMarkerKey)
	}
	return s.err
}

func (m *marks) append(w field.Writer) field.Writer {
	w = m.history.Append(w.Uint(uint64(m.qos)).Bool(m.retain).Bytes(m.envelope))
	w = w.Uint(uint64(len(m.subscriptionIDs)))
	for _, id := range m.subscriptionIDs {
		w = w.Uint(uint64(id))
	}
	return w
}

func readMarks(r *field.Reader) marks {
	m := marks{qos: uint8(min(r.Uint(), 2)), retain: r.Bool(), envelope: r.Bytes(), history: ReadHistory(r)}
	for range r.Count() {
		m.subscriptionIDs = append(m.subscriptionIDs, uint32(r.Uint()))
	}
	return m
}

// A partCopy is one copy that a part lists.
type partCopy struct {
	message *storedMessage
	queue   uint64
	marks   marks
}

// partCopies yields those of the part that r reads. A fault is left in r.
func partCopies(r *field.Reader) iter.Seq[*partCopy] {
	return func(yield func(*partCopy) bool) {
		for r.More() {
			encoded, shared := r.Bytes(), sharedBody{id: r.Uint(), size: int(r.Int())}
			var m message.Message
			if m.Decode(encoded) != nil {
				r.Fail()
			}
			listed := partCopy{message: &storedMessage{encoded, shared, m.Size() + shared.size, m.Expires, m.Priority}}
			for listed.queue = r.Uint(); listed.queue != 0; listed.queue = r.Uint() {
				listed.marks = readMarks(r)
				if r.Err() != nil || !yield(&listed) {
					return
				}
			}
		}
	}
}

// writePart is the third step, for one part. find returns the queue that has an id, or nil.
func (c *commit) writePart(id, last uint64, find func(id uint64) *queue) error {
	key := storage.Key{Space: spacePart, ID: id}
	record, err := readLong(c.broker.store, key, nil)
	if err != nil {
		return err
	}
	r := field.Read(record)
	for listed := range partCopies(&r) {
		q, m := find(listed.queue), listed.message
		if q != nil && !q.stored.buried {
			c.staging(q).add(c, m, &listed.marks)
			continue
		}
		if q != nil {
			q.update(func() { q.discardLate(1, int64(m.size)) })
		}
		if m.shared.id != 0 {
			c.released = append(c.released, m.shared.id)
		}
	}
	if r.Err() != nil {
		return damaged(key, r.Err())
	}
	deleteLong(&c.batch, key, len(record))
	if id == last {
		c.batch.Delete(splitMarkerKey)
	}
	return c.sync()
}

// dropPart deletes a part of a commit that was never made, with the bodies that it names.
func (c *commit) dropPart(id uint64) error {
	key := storage.Key{Space: spacePart, ID: id}
	record, err := readLong(c.broker.store, key, nil)
	r := field.Read(record)
	var dropped uint64
	for listed := range partCopies(&r) {
		if shared := listed.message.shared; shared.id != 0 && shared.id != dropped {
			dropped = shared.id
			deleteLong(&c.batch, storage.Key{Space: spaceBody, ID: shared.id}, shared.size)
			c.batch.Delete(storage.Key{Space: spaceBodyUsers, ID: shared.id})
		}
	}
	if err := errors.Join(err, damaged(key, r.Err())); err != nil {
		return err
	}
	deleteLong(&c.batch, key, len(record))
	return c.sync()
}

// finishSplitCommit completes or undoes a split commit that the last run left. It is called before the log starts.
func (b *Broker) finishSplitCommit() error {
	var parts []uint64
	complete := false
	err := walkSpace(b.store, spacePart, func(r storage.Record) error {
		if r.Key == splitMarkerKey {
			complete = true
		} else if r.Key.Lane == 0 {
			parts = append(parts, r.Key.ID)
		}
		return nil
	})
	find := func(id uint64) *queue {
		q, _ := b.stored.Get(id)
		return q
	}
	c, w := &commit{broker: b}, newWork()
	defer w.finish()
	for i := 0; i < len(parts) && err == nil; i++ {
		if !complete {
			err = c.dropPart(parts[i])
			continue
		}
		err = c.writePart(parts[i], parts[len(parts)-1], find)
		for _, s := range c.touched {
			s.queue.reserved.Add(s.size) // their publisher did that in the last run
		}
		c.install()
		c.pumpTouched(w)
	}
	return err
}
