package queue

import (
	"slices"

	"github.com/trestle-mq/trestle/core/record"
)

// A buffer that outgrows its allowance of memory writes its newest chunks to the store, where they are read and
// deleted as any queue's are. It has a tombstone from its first record on, so that a crash leaves nothing behind.

// minSpill keeps a buffer from writing a record for each small message.
const minSpill = 16 << 10

// A spilledBody is a body that the chunks which one commit spills have in common.
type spilledBody struct {
	id    uint64
	bytes []byte
	users int
}

// spillIfCrowded hands the newest chunk to the commit log, if the buffer has too much in memory.
func (q *Queue) spillIfCrowded(s *Scratch) {
	staying := q.cache.weight - q.buffer.spilling
	if staying <= minSpill || int64(staying) <= q.memoryAllowance() {
		return
	}
	ch := q.bands[0].openChunk()
	if ch == nil || ch.weight == q.cache.weight || ch.weight < minSpill && !ch.isFull() {
		return
	}
	// The copy keeps the data, which the chunk lets go of if its last message is settled meanwhile.
	source := &chunk{Chunk: record.Chunk{First: ch.First, Slots: slices.Clone(ch.Slots), Data: ch.Data}, bodies: ch.bodies}
	inMemory, weight := ch.weight, spillWeight(ch)
	ch.writes++
	q.buffer.spilling += inMemory
	q.buffer.hasSpilled = true
	s.spilled += weight
	var written *record.Chunk
	q.env.host.Submit(Task{
		Weight: weight,
		Write:  func(c *Commit) { written = c.spill(ch, source) },
		Committed: func(*Scratch) {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.buffer.spilling -= inMemory
			q.finishSpill(ch, written)
		},
	})
}

// spillWeight estimates what a chunk adds to a commit, in which a long body is written once for all its users.
func spillWeight(ch *chunk) int {
	weight := len(ch.Data)
	for _, body := range ch.held {
		if len(body.bytes) < externalSaving {
			weight += len(body.bytes)
		} else {
			weight += len(body.bytes) / int(body.users.Load())
		}
	}
	return weight
}

// spill writes a buffer's chunk from a copy of it, and returns it as written. It returns nil if there is no need any more.
func (c *Commit) spill(ch, source *chunk) *record.Chunk {
	q := ch.band.queue
	q.mu.Lock()
	needed := ch.unsettled > 0 && !q.deleted
	q.mu.Unlock()
	if !needed {
		return nil
	}
	if !q.stored.defined {
		q.stored.defined = true
		c.env.spilling.Store(q.ID(), nil)
		c.Batch.Insert(record.Key(record.SpaceTombstone, q.ID()))
	}
	written := new(record.Chunk)
	var e record.Entry
	for i := range source.Slots {
		source.read(i, &e)
		if len(e.Message.Body) < externalSaving {
			written.BeginEntry(&e.Flags, record.BodyRef{})
			written.Data = e.Message.Append(written.Data)
		} else {
			written.BeginEntry(&e.Flags, c.spillBody(e.Message.Body))
			written.Data = e.Message.AppendWithoutBody(written.Data)
		}
		written.EndEntry(e.Message.Size())
	}
	c.Batch.Insert(record.ChunkKey(q.ID(), ch.band.priority, source.End()-1), written.Data)
	return written
}

// spillBody counts one more user of a held body, which it knows by its address.
func (c *Commit) spillBody(body []byte) record.BodyRef {
	if c.spilledBodies == nil {
		c.spilledBodies = map[*byte]*spilledBody{}
	}
	spilled := c.spilledBodies[&body[0]]
	if spilled == nil {
		spilled = &spilledBody{id: c.env.ids.Next(), bytes: body}
		c.spilledBodies[&body[0]] = spilled
	}
	spilled.users++
	return record.BodyRef{ID: spilled.id, Size: len(body)}
}

func (c *Commit) writeSpilledBodies() {
	for _, spilled := range c.spilledBodies {
		record.InsertBody(&c.Batch, spilled.id, spilled.bytes, spilled.users)
	}
	c.spilledBodies = nil
}

// finishSpill lets go of a chunk's memory once it is on disk.
func (q *Queue) finishSpill(ch *chunk, written *record.Chunk) {
	if q.deleted {
		return
	}
	ch.writes--
	q.dropData(ch)
	if written != nil {
		ch.stored, ch.BodyIDs = true, written.BodyIDs
		for i := range ch.Slots {
			slot := &ch.Slots[i]
			slot.Offset = written.Slots[i].Offset
			if slot.State == record.Settled || slot.Deliveries > 0 {
				q.markDirty(ch)
			}
		}
	}
	q.forgetIfIdle(ch)
}

// trimSpilled lets go of what a buffer has read back far past its allowance, so that a stalled crowd does not keep large bodies.
func (q *Queue) trimSpilled() {
	if q.buffer != nil && q.buffer.hasSpilled {
		// This leaves room for one read beside a full allowance, so that small messages are read only once.
		q.evict(2*int(min(q.memoryAllowance(), bufferBudget)+chunkBytes), nil)
	}
}

// endSpill leaves the records of a buffer that has been deleted to the garbage collector.
func (q *Queue) endSpill() {
	if q.buffer == nil || !q.buffer.hasSpilled {
		return
	}
	q.env.host.Submit(Task{
		Write:     func(c *Commit) { q.stored.deleted, c.madeGarbage = true, true },
		Committed: func(*Scratch) { q.env.spilling.Delete(q.ID()) },
	})
}
