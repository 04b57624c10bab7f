package core

import (
	"bytes"
	"slices"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// A body gets a record of its own when it is too long for a chunk, or when
	// its extra copies would cost more than that record's upkeep.
	longestInlineBody  = 1 << 20
	shortestSharedBody = 512
	sharingSaves       = 16 << 10

	bodiesPerNote = 4096

	// A commit stores copies of messages until they weigh heaviestCommit, and is split there.
	// A copy weighs its bytes and copyWeight, and the first in each queue queueWeight more.
	heaviestCommit = 24 << 20
	copyWeight     = 32
	queueWeight    = 512
)

// A commit is one batch on its way through the store.
type commit struct {
	broker *Broker
	units  []*unit
	dirty  []*queue

	batch    storage.Batch
	touched  []*staging
	spare    []*staging
	released []uint64    // shared bodies that lost a user
	dug      bool        // the janitor has new work
	weight   int         // of the copies in the batch
	split    *split      // takes the copies past heaviestCommit, or is nil
	replays  []*replay   // whose records are out of date
	uncached []*retained // the values that are in memory only until they are on disk

	spilledBodies map[*byte]*spilledBody

	message message.Message
	scratch field.Writer
	written int // bytes since the disk's free space was last checked
}

// write encodes the units and everything that is dirty, and commits them.
func (c *commit) write() error {
	for _, u := range c.units {
		for i := range u.ops {
			switch o := &u.ops[i]; {
			case o.end > 0:
				c.publish(o, u.buf[o.start:o.end])
			case o.encode != nil:
				o.encode(c)
			}
		}
	}
	for _, q := range c.dirty {
		c.staging(q)
	}
	c.writeSpilledBodies()
	c.saveReplays()
	if c.split != nil {
		if err := c.split.finish(c); err != nil {
			return err
		}
	}
	return c.sync()
}

// sync completes the queues' parts, and commits the batch.
func (c *commit) sync() error {
	for _, s := range c.touched {
		s.finish(c)
	}
	c.noteReleases()
	c.weight = 0
	// A deposed gateway must not confirm even what needed no write, and the store refuses it here.
	if c.batch.Size() == 0 && !c.broker.deposed() {
		return nil
	}
	err := c.broker.store.Commit(&c.batch)
	c.written += c.batch.Size()
	if c.written > 4<<20 {
		c.written = 0
		c.broker.checkDisk()
	}
	c.batch.Reset()
	return err
}

func (c *commit) publish(o *op, encoded []byte) {
	m := &c.message
	_ = m.Decode(encoded) // the client has just encoded it
	if o.retention != nil {
		c.retain(o, m, encoded)
	}
	c.store(m, encoded, o.targets, o.history)
}

// A storedMessage is a message in the form in which each of its queues stores it.
type storedMessage struct {
	encoded  []byte // without the body, if that is shared
	shared   sharedBody
	size     int
	expires  int64
	priority uint8
}

func newStoredMessage(m *message.Message, encoded []byte, shared sharedBody) storedMessage {
	return storedMessage{encoded[:len(encoded)-shared.size], shared, m.Size(), m.Expires, m.Priority}
}

// store adds a message to the backlogs of the durable targets. A session may decline a live one of QoS 0.
func (c *commit) store(m *message.Message, encoded []byte, targets []target, history History) {
	var shared sharedBody
	if len(m.Body) >= shortestSharedBody {
		shared = c.share(m, targets)
	}
	stored, users, wasSplit := newStoredMessage(m, encoded, shared), 0, c.isSplit()
	for i := range targets {
		t, q := &targets[i], targets[i].queue
		if !q.durable() || !t.replay && q.kind == sessionQueue && min(m.QoS, t.maxQoS) == 0 && !q.takesTransient() {
			continue
		}
		if t.replay || !t.claimsRoom(m) {
			q.reserved.Add(int64(stored.size))
		}
		if q.stored.buried {
			q.update(func() { q.discardLate(1, int64(stored.size)) })
			continue
		}
		marks := t.marks(m)
		marks.history = history
		if c.isSplit() {
			c.splitOff(q, &stored, &marks)
		} else {
			c.staging(q).add(c, &stored, &marks)
		}
		users++
	}
	if c.split != nil {
		c.split.endMessage()
	}
	switch {
	case shared.id == 0 || users == 0:
	case wasSplit:
		c.split.insertBody(c, shared, users)
	default:
		c.insertBody(&c.batch, shared, users)
		c.weight += shared.size
	}
}

func (c *commit) insertBody(batch *storage.Batch, shared sharedBody, users int) {
	insertLong(batch, storage.Key{Space: spaceBody, ID: shared.id}, shared.body)
	batch.Insert(storage.Key{Space: spaceBodyUsers, ID: shared.id}, c.fields().Int(int64(users)).Int(int64(shared.size)))
}

// share returns a sharedBody for the message's, if it is worth one.
func (c *commit) share(m *message.Message, targets []target) sharedBody {
	copies := 0
	for i := range targets {
		if targets[i].queue.durable() {
			copies++
		}
	}
	if copies == 0 || len(m.Body) <= longestInlineBody && len(m.Body)*(copies-1) < sharingSaves {
		return sharedBody{}
	}
	if c.isSplit() { // no chunk in memory will have it
		return sharedBody{c.broker.newID(), len(m.Body), m.Body}
	}
	return sharedBody{c.broker.newID(), len(m.Body), bytes.Clone(m.Body)}
}

// noteReleases leaves the janitor to count down, which takes reads that a commit should not wait for.
func (c *commit) noteReleases() {
	for ids := range slices.Chunk(c.released, bodiesPerNote) {
		note := c.fields()
		for _, id := range ids {
			note = note.Uint(id)
		}
		c.batch.Insert(storage.Key{Space: spaceRelease, ID: c.broker.newID()}, note)
		c.dug = true
	}
	c.released = c.released[:0]
}

// fields returns an empty writer for a record that is put into the batch at once.
func (c *commit) fields() field.Writer {
	if c.scratch == nil {
		c.scratch = make(field.Writer, 0, 4096)
	}
	return c.scratch[:0]
}

func (c *commit) install() {
	for _, s := range c.touched {
		s.install()
	}
}

// release makes the commit visible and confirms it. Commits are released one at a time, in order.
func (c *commit) release(w *work) {
	c.install()
	c.dropUncached()
	for _, u := range c.units {
		postponed := u.client != nil && u.client.postpone(u)
		if len(u.replies) > 0 && !postponed {
			u.client.peer.Reply(u.replies)
		}
		for i := range u.ops {
			o := &u.ops[i]
			if o.end > 0 {
				w.deliverVolatile(o.targets, u.buf[o.start:o.end])
			}
			if o.then != nil && (!postponed || !o.afterReplies) {
				o.then(w)
			}
		}
		c.broker.log.weight.Add(-int64(u.weight))
		if u.client != nil {
			u.client.released(u.weight)
		}
	}
}

// deliver does the part of a release that need not keep its turn.
// Producers hear first, so that they refill the log while consumers are served.
func (c *commit) deliver(w *work) {
	for _, u := range c.units {
		if len(u.replies) > 0 {
			u.client.peer.Flush()
		}
		u.recycle()
	}
	c.pumpTouched(w)
	if c.dug {
		c.dug = false
		signal(c.broker.janitor)
	}
	clear(c.units)
	clear(c.dirty)
	c.units, c.dirty = c.units[:0], c.dirty[:0]
	c.message = message.Message{}
}

// pumpTouched offers consumers what has been installed, and is the end of the queues' parts.
func (c *commit) pumpTouched(w *work) {
	for _, s := range c.touched {
		if s.count > 0 {
			s.queue.mu.Lock()
			s.queue.pump(w)
			s.queue.mu.Unlock()
		}
		s.reset()
		if len(c.spare) < 64 {
			c.spare = append(c.spare, s)
		}
	}
	clear(c.touched)
	c.touched = c.touched[:0]
}
