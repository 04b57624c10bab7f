package core

import (
	"slices"
	"sync/atomic"
	"time"
)

const (
	// cacheBudget is shared by all durable queues, for messages that wait near a consumer.
	cacheBudget = 32 << 20
	// widestWindow is the most of it that one queue gets.
	widestWindow = 2 << 20
	loadSize     = 512 << 10
	loadRetry    = 10 * time.Second
)

// memory counts the messages that are in memory, across all queues.
type memory struct {
	cached   atomic.Int64 // bytes, in durable queues
	caching  atomic.Int64 // durable queues that have any
	backlogs atomic.Int64 // bytes, in volatile queues
}

// addCached accounts for data that enters or leaves memory. The caller holds q.mu.
func (q *queue) addCached(weight int) {
	m := &q.broker.memory
	if !q.durable() {
		q.cached += weight
		m.backlogs.Add(int64(weight))
		return
	}
	if q.cached == 0 {
		m.caching.Add(1)
	}
	if q.cached += weight; q.cached == 0 {
		m.caching.Add(-1)
	}
	m.cached.Add(int64(weight))
}

func (q *queue) dropData(ch *chunk) {
	if ch.data == nil {
		return
	}
	q.addCached(-ch.weight)
	for _, body := range ch.held {
		q.broker.memory.release(body)
	}
	ch.data, ch.bodies, ch.held, ch.weight = nil, nil, nil, 0
}

// forgetIfIdle takes a chunk without data out of memory, once the disk knows all that it does.
func (q *queue) forgetIfIdle(ch *chunk) {
	if ch.data == nil && !ch.dirty && ch.flushing == 0 && ch.available == ch.live && ch != q.reloading {
		ch.lane.forget(ch)
	}
}

// trim keeps the queue within its share of the budget. The caller holds q.mu.
func (q *queue) trim() {
	m := &q.broker.memory
	switch {
	case q.cached == 0:
	case !q.durable():
		q.trimSpilled()
	case len(q.consumers) == 0 && !q.overflow, m.cached.Load() > 2*cacheBudget:
		q.evict(0, nil)
	default:
		if window := int(min(widestWindow, cacheBudget/max(m.caching.Load(), 1))); q.cached > window {
			q.evict(window, q.isNext)
		}
	}
}

// evict drops data down to a weight, starting with what would be delivered last.
func (q *queue) evict(weight int, keep func(*chunk) bool) {
	for _, l := range slices.Backward(q.lanes) {
		for i := len(l.chunks) - 1; i >= 0 && q.cached > weight; i-- {
			if ch := l.chunks[i]; ch.data != nil && ch.stored && (keep == nil || !keep(ch)) {
				q.dropData(ch)
				q.forgetIfIdle(ch)
			}
		}
	}
}

// isNext reports whether a consumer stands in the chunk.
func (q *queue) isNext(ch *chunk) bool {
	return slices.ContainsFunc(q.consumers, func(c *consumer) bool {
		position := c.cursor[ch.lane.priority]
		return ch.from <= position && position < ch.end()
	})
}

// load reads a lane's gap from start to end, or with again set, that one chunk's
// data. A queue has one load at a time, and only a load fills a gap, so nothing
// in the range can change meanwhile. The caller holds q.mu.
func (q *queue) load(l *lane, start, end uint64, again *chunk) {
	if q.loading {
		return
	}
	q.loading, q.reloading = true, again
	b, size := q.broker, loadSize
	if !q.durable() {
		size = int(min(loadSize, max(q.memoryShare(), smallestSpill)))
	}
	b.spawn(func() {
		b.loaders <- struct{}{}
		chunks, complete, err := b.readChunks(q.id, l.priority, start, end, size)
		<-b.loaders
		if err == nil && again != nil && len(chunks) == 0 {
			err = damaged(chunkKey(q.id, l.priority, end-1), errMissing)
		}

		w := newWork()
		defer w.finish()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.reloading = nil
		switch {
		case q.gone:
			return
		case again != nil && again.live == 0:
			q.forgetIfIdle(again)
		case err != nil:
			q.stall(err)
			return
		case again != nil:
			again.data, again.bodies, again.weight = chunks[0].data, chunks[0].bodies, chunks[0].weight
			q.addCached(again.weight)
		default:
			q.fillGap(l, start, end, chunks, complete)
		}
		q.loading, q.unreadable = false, nil
		q.pump(w)
	})
}

// stall holds the queue at a message that cannot be read: to skip it would lose it in silence.
func (q *queue) stall(err error) {
	q.broker.logStoreError(err).Stringer("queue", q).Msg("the queue is held up, because its next messages cannot be read")
	q.unreadable = err
	q.broker.troubles.note(Unreadable, q, now())
	time.AfterFunc(loadRetry, func() { q.update(func() { q.loading = false }) })
}

func (q *queue) isHeldUp() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.unreadable != nil
}

func (q *queue) fillGap(l *lane, start, end uint64, chunks []*chunk, complete bool) {
	// What every cursor has passed makes room for what is ahead.
	if q.cached > 0 {
		q.evict(widestWindow/2, q.isNext)
	}
	at, known := l.search(start), start
	for _, ch := range chunks {
		ch.lane, ch.from, known = l, min(known, ch.first), ch.end()
		q.addCached(ch.weight)
	}
	l.chunks = slices.Insert(l.chunks, at, chunks...)
	if after := l.knownFrom(at + len(chunks)); complete && *after <= end {
		*after = known
	}
}

// readChunks returns about size bytes of the first chunks between two positions, and whether those are all.
func (b *Broker) readChunks(queue uint64, lane uint8, start, end uint64, size int) (chunks []*chunk, complete bool, err error) {
	records, err := b.store.Read(progressKey(queue, lane, start), chunkKey(queue, lane, end-1), size)
	read, weight := 0, 0
	for i, r := range records {
		read += r.Size()
		if !isChunkKey(r.Key) {
			continue
		}
		if weight >= size {
			return chunks, false, nil
		}
		ch, err := parseChunk(r.Key.Seq/2, r.Value)
		if err == nil && i > 0 && records[i-1].Key.Next() == r.Key {
			err = ch.applyProgress(records[i-1].Value)
		}
		if err != nil {
			return nil, false, damaged(r.Key, err)
		}
		if err := b.readBodies(ch); err != nil {
			return nil, false, err
		}
		chunks, weight = append(chunks, ch), weight+ch.weight
	}
	return chunks, read < size, err
}

func (b *Broker) readBodies(ch *chunk) error {
	var e entry
	for i := 0; i < len(ch.slots) && len(ch.shared) > 0; i++ {
		if _ = ch.read(i, &e); e.bodyID != 0 && ch.slots[i].state != settled {
			body, err := b.bodies.read(b.store, e.bodyID, e.bodySize)
			if err != nil {
				return err
			}
			ch.setBody(i, body)
		}
	}
	return nil
}
