package queue

import (
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// One publish to very many sessions, or one transaction, can make more copies than a commit should carry. Such a
// commit is split, and stays atomic by the steps of a redo log:
//
//  1. The copies that do not fit are listed in part records, each message once with the ids of its queues.
//     These are committed as they fill up, and mean nothing yet.
//  2. The commit itself adds a marker, which says that its parts are complete.
//  3. A commit for each part stores that part's copies and deletes the part. The last one deletes the marker.
//
// Replies leave after the last step. A start that finds parts finishes them if the marker is there, and deletes them if not.

// maxPartBytes bounds a part record together with the bodies that are committed with it.
const maxPartBytes = 4 << 20

// A split is the first step of a commit that has been split.
type split struct {
	parts  []uint64 // the ids of those that are committed
	queues map[uint64]*Queue
	err    error

	// These are of the part that is being filled.
	batch  storage.Batch
	part   record.Part
	weight int
}

// isSplit reports whether further copies go into parts. Once one has, all do, which keeps each queue in order.
func (c *Commit) isSplit() bool { return c.weight >= maxCommitWeight }

// SplitAfter leaves the commit room for at most so many more bytes of copies. It lets a test split a small commit at any point.
func (c *Commit) SplitAfter(room int) { c.weight = max(c.weight, maxCommitWeight-room) }

// splitOff lists a copy in the open part.
func (c *Commit) splitOff(q *Queue, m *storedMessage, flags *record.Flags) {
	if c.split == nil {
		c.split = &split{queues: map[uint64]*Queue{}}
		for _, b := range c.env.broadcasts {
			c.split.adopt(b)
		}
		c.env.broadcasts = nil
	}
	s := c.split
	c.ensureDefined(q) // a start must find the queue
	if s.weight >= maxCommitWeight || !s.part.InMessage() && len(s.part.Data) >= maxPartBytes {
		s.seal(c)
	}
	s.queues[q.ID()] = q
	s.part.Add(m.encoded, m.external, q.ID(), flags)
	s.weight += len(m.encoded) + CopyWeight + queueWeight
}

// insertBody stores a body that only parts use. It is never committed ahead of a part that names it, so it cannot be left behind.
func (s *split) insertBody(c *Commit, id uint64, body []byte, users int) {
	record.InsertBody(&s.batch, id, body, users)
	if s.batch.Size() >= maxPartBytes {
		s.seal(c)
	}
}

// seal commits the open part.
func (s *split) seal(c *Commit) {
	s.part.EndMessage()
	if len(s.part.Data) > 0 && s.err == nil {
		id := c.env.ids.Next()
		s.parts = append(s.parts, id)
		record.InsertLong(&s.batch, record.Key(record.SpacePart, id), s.part.Data)
		s.err = c.env.host.Commit(&s.batch)
	}
	s.batch.Reset()
	s.part.Data, s.weight = s.part.Data[:0], 0
}

// writeSplit is the rest of Write for a commit that has been split.
func (c *Commit) writeSplit(inInstallOrder func(install func())) error {
	s := c.split
	c.split = nil
	s.seal(c)
	if s.err != nil {
		return s.err
	}
	c.Batch.Put(record.PartsCompleteKey)
	err := c.sync()
	for i := 0; i < len(s.parts) && err == nil; i++ {
		inInstallOrder(c.Install)
		c.dispatchNow()
		err = c.writePart(s.parts[i:], func(id uint64) *Queue { return s.queues[id] })
	}
	return err
}

func (c *Commit) dispatchNow() {
	s := NewScratch()
	defer s.Release()
	c.dispatch(s)
}

func (c *Commit) readPart(id uint64) (part storage.Record, err error) {
	part.Key = record.Key(record.SpacePart, id)
	part.Value, err = record.ReadLong(c.env.store, part.Key)
	return part, err
}

// writePart is the third step, for the first of the parts that are left. find returns the queue that has an id, or nil.
func (c *Commit) writePart(left []uint64, find func(id uint64) *Queue) error {
	part, err := c.readPart(left[0])
	if err != nil {
		return err
	}
	if err := c.addCopies(part, find); err != nil {
		return err
	}
	if len(left) == 1 {
		c.Batch.Delete(record.PartsCompleteKey)
	}
	return c.sync()
}

// addCopies stores the copies that a part lists, and deletes the part.
func (c *Commit) addCopies(part storage.Record, find func(id uint64) *Queue) error {
	for listed, err := range record.Copies(part) {
		if err != nil {
			return err
		}
		m := storedMessage{
			encoded: listed.Encoded, external: listed.External, size: listed.Message.Size() + listed.External.Size,
			expires: listed.Message.Expires, priority: listed.Message.Priority, account: listed.Message.Account(),
		}
		q := find(listed.Queue)
		if q != nil && !q.stored.deleted {
			c.appendTo(q).add(c, &m, &listed.Flags)
			continue
		}
		if q != nil {
			q.update(func() { q.discardLate(1, int64(m.size)) })
		}
		if m.external.ID != 0 {
			c.released = append(c.released, m.external.ID)
		}
	}
	record.DeleteLong(&c.Batch, part.Key, len(part.Value))
	return nil
}

// dropPart deletes a part of a commit that was never made, with the bodies that it names.
func (c *Commit) dropPart(id uint64) error {
	part, err := c.readPart(id)
	if err != nil {
		return err
	}
	var dropped record.BodyRef
	for listed, err := range record.Copies(part) {
		if err != nil {
			return err
		}
		if listed.External.ID != 0 && listed.External != dropped {
			dropped = listed.External
			record.DeleteBody(&c.Batch, dropped)
		}
	}
	record.DeleteLong(&c.Batch, part.Key, len(part.Value))
	return c.sync()
}

// FinishSplitCommit completes or undoes the split commit, and completes the broadcasts, that the last run has left.
// It is called once the queues are restored, and before the commit log starts. find returns the queue that has an id, or nil.
func (env *Env) FinishSplitCommit(find func(id uint64) *Queue) error {
	var complete, incomplete []uint64
	var lastComplete uint64
	err := record.Walk(env.store, record.SpacePart, func(r storage.Record) (err error) {
		switch {
		case r.Key == record.PartsCompleteKey: // The marker comes first.
			lastComplete, err = record.ReadLastPart(r.Value)
		case r.Key.Lane != 0:
		case r.Key.ID <= lastComplete:
			complete = append(complete, r.Key.ID)
		default:
			incomplete = append(incomplete, r.Key.ID)
		}
		return record.Damaged(r.Key, err)
	})
	c := env.NewCommit()
	for i := 0; i < len(incomplete) && err == nil; i++ {
		err = c.dropPart(incomplete[i])
	}
	for i := 0; i < len(complete) && err == nil; i++ {
		err = c.writePart(complete[i:], find)
		for _, a := range c.appends {
			a.queue.reserved.Add(a.size) // their publisher did that in the last run
		}
		c.Install()
		c.dispatchNow()
	}
	return err
}
