package retained

import (
	"bytes"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// ClearingLife is how long a clearing is remembered at least.
const ClearingLife = 7 * 24 * time.Hour

// A Commit changes the table, and adds the same changes to one commit's batch. It can be used again after Committed.
type Commit struct {
	table    *Table
	batch    *storage.Batch
	uncached []*Entry // are in memory only until they are on disk
}

// NewCommit returns a Commit that writes into a batch.
func (t *Table) NewCommit(batch *storage.Batch) *Commit { return &Commit{table: t, batch: batch} }

// Put makes a message its topic's value. encoded is the message's encoding, which Put copies.
func (c *Commit) Put(m *message.Message, encoded []byte, isCopy bool) {
	e := newEntry(c.table.ids.Next(), m, bytes.Clone(encoded), isCopy)
	c.insert(e)
	c.table.charge(e, m.Account())
}

// PutClearing gives a topic the clearing that a message with an empty body asks for.
func (c *Commit) PutClearing(m *message.Message, isCopy bool) { c.Clear(newEntry(0, m, nil, isCopy)) }

// Clear gives an entry's topic a clearing that has that entry's stamp.
func (c *Commit) Clear(of *Entry) {
	m := of.clearing()
	e := newEntry(c.table.ids.Next(), m, m.Append(nil), of.IsCopy)
	e.Due = of.Due // a replay that has yet to send an expired value sends this in its place
	c.insert(e)
}

// AsClearing returns the encoded clearing that an expired value turns into.
func (e *Entry) AsClearing() []byte { return e.clearing().Append(nil) }

func (e *Entry) clearing() *message.Message {
	return &message.Message{
		ID: e.Stamp.ID, Dest: name.OfTopic(e.Path), Timestamp: e.Timestamp, Expires: message.Now() + ClearingLife.Milliseconds(),
		QoS: e.QoS, Priority: message.DefaultPriority, Headers: addWriteTime(nil, e.Stamp.Time),
	}
}

// Delete leaves a topic without an entry.
func (c *Commit) Delete(path string) { c.replace(path, nil) }

func (c *Commit) insert(e *Entry) {
	record.InsertLong(c.batch, e.key(), e.encoded)
	c.replace(e.Path, e)
}

func (c *Commit) replace(path string, e *Entry) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	if old := c.table.set(path, e); old != nil {
		record.DeleteLong(c.batch, old.key(), old.Size)
	}
	if e != nil && !e.cached {
		c.uncached = append(c.uncached, e)
	}
}

// MarkDue gives the entry of a topic, which must have one, a new Due, and returns the entry.
func (c *Commit) MarkDue(path string) Entry {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	e, _ := c.table.byPath.Get(path)
	e.Due = c.table.ids.Next()
	return *e
}

// MarkRepeated notes that subscribers are sent an entry once more, behind an older value. The note ends with the entry.
func (c *Commit) MarkRepeated(e *Entry) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.table.repeated[e.Version] = struct{}{}
}

// WasRepeated reports whether MarkRepeated was called for an entry that is still in the table.
func (c *Commit) WasRepeated(e *Entry) bool {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	_, was := c.table.repeated[e.Version]
	return was
}

// Committed is called once the batch is in the store. It lets go of the messages that need not stay in memory.
func (c *Commit) Committed() {
	if len(c.uncached) == 0 {
		return
	}
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	for _, e := range c.uncached {
		e.encoded = nil
	}
	c.uncached = nil
}
