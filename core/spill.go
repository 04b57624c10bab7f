package core

import (
	"slices"

	"github.com/trestle-mq/trestle/storage"
)

// A volatile queue that outgrows its share of memory writes its newest chunks to the store, where they are
// read and deleted as any queue's are. It has a grave from the first, so that a crash leaves nothing behind.

// smallestSpill keeps a queue from writing a record for each small message.
const smallestSpill = 16 << 10

// A spilledBody is a body that the chunks which one commit spills have in common.
type spilledBody struct {
	sharedBody
	users int
}

// spillIfCrowded hands the newest chunk to the log, if the queue has too much in memory. The caller holds q.mu.
func (q *queue) spillIfCrowded(w *work) {
	staying := q.cached - q.lag.spilling
	if staying <= smallestSpill || int64(staying) <= q.memoryShare() {
		return
	}
	ch := q.lanes[0].openChunk()
	if ch == nil || ch.weight == q.cached || ch.weight < smallestSpill && !ch.full() {
		return
	}
	// The copy keeps the data, which the chunk lets go of if its last message is settled meanwhile.
	source := &chunk{slots: slices.Clone(ch.slots), data: ch.data, bodies: ch.bodies}
	inMemory, weight := ch.weight, len(ch.data)
	for _, body := range ch.held {
		if len(body.bytes) < sharingSaves {
			weight += len(body.bytes)
		} else {
			weight += len(body.bytes) / int(body.users.Load())
		}
	}
	ch.flushing++
	q.lag.spilling += inMemory
	q.lag.spilled = true
	w.spilled += weight
	var written *chunk
	q.broker.log.doWeighing(weight, op{
		encode: func(c *commit) { written = c.spill(ch, source) },
		then: func(*work) {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.lag.spilling -= inMemory
			q.finishSpill(ch, written)
		},
	})
}

// spill writes a volatile queue's chunk from a copy of it, and returns it as written. It returns nil if there is no need any more.
func (c *commit) spill(ch, source *chunk) *chunk {
	q := ch.lane.queue
	q.mu.Lock()
	needed := ch.live > 0 && !q.gone
	q.mu.Unlock()
	if !needed {
		return nil
	}
	if !q.stored.defined {
		q.stored.defined = true // by its grave alone
		c.broker.spilling.Store(q.id, nil)
		c.batch.Insert(storage.Key{Space: spaceGrave, ID: q.id})
	}
	written := new(chunk)
	var e entry
	for i := range source.slots {
		_ = source.read(i, &e) // appendVolatile encoded it
		if len(e.message.Body) < sharingSaves {
			written.beginEntry(&e.marks, sharedBody{})
			written.data = e.message.Append(written.data)
		} else {
			written.beginEntry(&e.marks, c.spillBody(e.message.Body))
			written.data = appendWithoutBody(written.data, e.message)
		}
		written.endEntry(e.message.Size())
	}
	c.batch.Insert(chunkKey(q.id, ch.lane.priority, ch.first+uint64(len(source.slots))-1), written.data)
	return written
}

// spillBody counts one more user of a held body, which is known by its address.
func (c *commit) spillBody(body []byte) sharedBody {
	if c.spilledBodies == nil {
		c.spilledBodies = map[*byte]*spilledBody{}
	}
	spilled := c.spilledBodies[&body[0]]
	if spilled == nil {
		spilled = &spilledBody{sharedBody: sharedBody{c.broker.newID(), len(body), body}}
		c.spilledBodies[&body[0]] = spilled
	}
	spilled.users++
	return spilled.sharedBody
}

func (c *commit) writeSpilledBodies() {
	for _, spilled := range c.spilledBodies {
		c.insertBody(&c.batch, spilled.sharedBody, spilled.users)
	}
	c.spilledBodies = nil
}

// finishSpill lets go of a chunk's memory once it is on disk. The caller holds q.mu.
func (q *queue) finishSpill(ch, written *chunk) {
	if q.gone {
		return
	}
	ch.flushing--
	q.dropData(ch)
	if written != nil {
		ch.stored, ch.shared = true, written.shared
		for i := range ch.slots {
			s := &ch.slots[i]
			s.offset = written.slots[i].offset
			if s.state == settled || s.Deliveries > 0 {
				q.markDirty(ch)
			}
		}
	}
	q.forgetIfIdle(ch)
}

// trimSpilled lets go of what a volatile queue has read back far past its share. Each subscriber
// reads its own copy of a large body, and a stalled crowd would keep them all. The caller holds q.mu.
func (q *queue) trimSpilled() {
	if q.lag != nil && q.lag.spilled {
		// This leaves room for one read beside a full share, so that small messages are read only once.
		q.evict(2*int(min(q.memoryShare(), backlogBudget)+chunkBytes), nil)
	}
}

// endSpill leaves the records of a queue that has ended to the janitor. The caller holds q.mu.
func (q *queue) endSpill() {
	if q.lag == nil || !q.lag.spilled {
		return
	}
	q.broker.log.do(op{
		encode: func(c *commit) { q.stored.buried, c.dug = true, true },
		then:   func(*work) { q.broker.spilling.Delete(q.id) },
	})
}
