package queue

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
	"weak"

	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// cacheBudget is shared by all durable queues, for the messages that wait near a consumer. One queue gets at most maxQueueCache of it.
	cacheBudget   = 32 << 20
	maxQueueCache = 2 << 20
	// One read of the store fetches about loadSize bytes, or as few as minLoadSize if many queues share the budget.
	// One that has failed is tried again after loadRetry.
	minLoadSize = 4 << 10
	loadSize    = 512 << 10
	loadRetry   = 10 * time.Second
	// minTrackedBody is the length from which an external body is looked for in memory before it is read.
	minTrackedBody = 64 << 10
)

// memory counts the messages that are in memory, across all queues.
type memory struct {
	cached   atomic.Int64 // bytes in durable queues
	caching  atomic.Int64 // durable queues that have any
	buffered atomic.Int64 // bytes in buffers
}

// allowance returns one durable queue's part of the budget.
func (m *memory) allowance() int {
	return int(min(maxQueueCache, cacheBudget/max(m.caching.Load(), 1)))
}

// A cache is the state of the part of a backlog that is in memory.
type cache struct {
	weight    int    // of the chunks whose data is in memory
	reloading *chunk // the chunk whose data that read is for, if it is not for a gap
	err       error  // why the last read failed
	loading   bool   // a read is under way; a queue has one at a time
	retrying  bool   // the read that is under way follows one that failed
}

// addCached accounts for data that enters or leaves memory.
func (q *Queue) addCached(weight int) {
	m, before := &q.env.memory, q.cache.weight
	q.cache.weight += weight
	if !q.config.Durable {
		m.buffered.Add(int64(weight))
		return
	}
	m.cached.Add(int64(weight))
	if before == 0 {
		m.caching.Add(1)
	}
	if q.cache.weight == 0 {
		m.caching.Add(-1)
	}
}

// dropData frees a chunk's messages, and keeps the state of their slots.
func (q *Queue) dropData(ch *chunk) {
	if !ch.isCached() {
		return
	}
	q.addCached(-ch.weight)
	for _, body := range ch.held {
		q.env.memory.release(body)
	}
	ch.Data, ch.bodies, ch.held, ch.excerpt, ch.weight = nil, nil, nil, nil, 0
}

// forgetIfIdle takes a chunk without data out of memory, once the store knows all that it does.
func (q *Queue) forgetIfIdle(ch *chunk) {
	if !ch.isCached() && !ch.dirty && ch.writes == 0 && ch.available == ch.unsettled && ch != q.cache.reloading {
		ch.band.forget(ch)
	}
}

// trimCache keeps the queue within its part of the budget.
func (q *Queue) trimCache() {
	m := &q.env.memory
	switch {
	case q.cache.weight == 0:
	case !q.config.Durable:
		q.trimSpilled()
	case len(q.consumers) == 0 && !q.activity.dropping, m.cached.Load() > 2*cacheBudget:
		q.evict(0, nil)
	case q.cache.weight > m.allowance():
		q.evict(m.allowance(), q.hasCursorIn)
		if m.cached.Load() > cacheBudget*3/2 {
			q.keepExcerpts(m.allowance())
		}
	}
}

// evict drops the data of stored chunks until the cache is down to a weight. It starts with what would be delivered last.
func (q *Queue) evict(weight int, keep func(*chunk) bool) {
	for _, b := range slices.Backward(q.bands) {
		for i := len(b.chunks) - 1; i >= 0 && q.cache.weight > weight; i-- {
			ch := b.chunks[i]
			if ch.isCached() && ch.stored && (keep == nil || !keep(ch)) {
				q.dropData(ch)
				q.forgetIfIdle(ch)
			}
		}
	}
}

// hasCursorIn reports whether a consumer is about to take from the chunk. Its cursor may still stand in the empty range before that.
func (q *Queue) hasCursorIn(ch *chunk) bool {
	isInChunk := func(c *cursor) bool { return ch.emptyFrom <= c[ch.band.priority] && c[ch.band.priority] < ch.End() }
	own := q.withOwnCursors()
	if len(own) < len(q.consumers) && isInChunk(q.cursor) {
		return true
	}
	return slices.ContainsFunc(own, func(c *Consumer) bool { return isInChunk(c.cursor) })
}

// load reads a gap of a band in the background, or if reload is not nil, the data of that chunk.
// A queue has one load at a time, and only a load fills a gap, so nothing in the range can change meanwhile.
func (q *Queue) load(b *band, positions span, reload *chunk) {
	if q.cache.loading {
		return
	}
	q.cache.loading, q.cache.reloading = true, reload
	q.cache.retrying = q.cache.err != nil
	size := loadSize
	if !q.config.Durable {
		size = int(min(loadSize, max(q.memoryAllowance(), minSpill)))
	}
	q.env.host.Go(func() {
		var page chunkPage
		var err error
		q.env.LimitReads(func() {
			if q.config.Durable { // What is read beyond the queue's allowance would only be evicted, and read again.
				size = min(size, max(q.env.memory.allowance()/2, minLoadSize))
			}
			page, err = q.readWithBodies(b.priority, positions, size, reload != nil)
		})
		s := NewScratch()
		defer s.Release()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.cache.reloading, q.cache.retrying = nil, false
		switch {
		case q.deleted:
			return
		case reload != nil && reload.unsettled == 0:
			q.forgetIfIdle(reload)
		case err != nil:
			q.stall(err)
			return
		case reload != nil:
			loaded := page.chunks[0]
			q.dropData(reload)
			reload.Data, reload.bodies, reload.weight = loaded.Data, loaded.bodies, loaded.weight
			q.addCached(reload.weight)
		default:
			q.fillGap(b, positions, page)
		}
		q.cache.loading, q.cache.err = false, nil
		q.dispatch(s)
		q.changed()
	})
}

// stall holds the queue up at a message that cannot be read, since to skip that would lose it in silence.
func (q *Queue) stall(err error) {
	q.env.host.LogStoreError(err).Stringer("queue", q).Msg("the queue is held up, because its next messages cannot be read")
	q.cache.err = err
	q.config.Owner.Alert(Unreadable, new(q.status()))
	q.changed()
	time.AfterFunc(loadRetry, func() { q.update(func() { q.cache.loading = false }) })
}

func (q *Queue) fillGap(b *band, gap span, page chunkPage) {
	if q.cache.weight > 0 {
		q.evict(maxQueueCache/2, q.hasCursorIn) // what every cursor has passed makes room for what is ahead
	}
	at, emptyFrom := b.search(gap.from), gap.from
	for _, ch := range page.chunks {
		ch.band, ch.emptyFrom = b, min(emptyFrom, ch.First)
		emptyFrom = ch.End()
		q.addCached(ch.weight)
	}
	b.chunks = slices.Insert(b.chunks, at, page.chunks...)
	nextGapEnd := b.gapEnd(at + len(page.chunks))
	if page.complete && *nextGapEnd <= gap.to {
		*nextGapEnd = emptyFrom
	}
}

// A chunkPage is the first stored chunks in a range of positions.
type chunkPage struct {
	chunks   []*chunk
	complete bool // the range has no more
}

// readChunks reads about size bytes of chunks, and at least one if there is any. The caller does not hold q.mu.
func (q *Queue) readChunks(priority uint8, positions span, size int) (page chunkPage, err error) {
	first, last := record.ProgressKey(q.ID(), priority, positions.from), record.ChunkKey(q.ID(), priority, positions.to-1)
	var progress storage.Record
	for len(page.chunks) == 0 && !page.complete { // a short read may end on a progress record
		records, err := q.env.store.Read(first, last, size)
		if err != nil {
			return page, err
		}
		read := 0
		for _, r := range records {
			read += r.Size()
			first = r.Key.Next()
			if !record.IsChunkKey(r.Key) {
				progress = r
				continue
			}
			ch := &chunk{weight: len(r.Value), stored: true, hasProgress: progress.Key.Next() == r.Key}
			if !ch.hasProgress {
				progress.Value = nil
			}
			if err := ch.Decode(r, progress.Value); err != nil {
				return page, err
			}
			ch.unsettled = ch.Unsettled()
			ch.available = ch.unsettled
			page.chunks = append(page.chunks, ch)
		}
		page.complete = read < size
	}
	return page, nil
}

// readWithBodies is readChunks, and also reads the external bodies, which count toward size.
// With required, it is an error if the range has no chunk. The caller does not hold q.mu.
func (q *Queue) readWithBodies(priority uint8, positions span, size int, required bool) (chunkPage, error) {
	page, err := q.readChunks(priority, positions, size)
	if err != nil {
		return page, err
	}
	if required && len(page.chunks) == 0 {
		return page, record.Damaged(record.ChunkKey(q.ID(), priority, positions.to-1), record.ErrMissing)
	}
	weight := 0
	for i, ch := range page.chunks {
		if weight >= size {
			return chunkPage{chunks: page.chunks[:i]}, nil
		}
		if err := q.env.readBodies(ch); err != nil {
			return page, err
		}
		weight += ch.weight
	}
	return page, nil
}

func (env *Env) readBodies(ch *chunk) error {
	if len(ch.BodyIDs) == 0 {
		return nil
	}
	var e record.Entry
	for i := range ch.Slots {
		ch.read(i, &e)
		if e.External.ID == 0 || ch.Slots[i].State == record.Settled {
			continue
		}
		body, err := env.bodies.read(env.store, e.External)
		if err != nil {
			return err
		}
		ch.setBody(i, body)
	}
	return nil
}

// loadedBodies finds the long external bodies that have been read from the store and are still in use,
// so that a thousand sessions which come back for one message hold it once. It keeps none of them alive.
type loadedBodies struct {
	byID sync.Map // has a weak.Pointer[byte] to each body's first byte
}

// read returns an external body. Its bytes must never change.
func (l *loadedBodies) read(store storage.Store, ref record.BodyRef) ([]byte, error) {
	if known, ok := l.byID.Load(ref.ID); ok {
		first := known.(weak.Pointer[byte]).Value()
		if first != nil {
			return unsafe.Slice(first, ref.Size), nil
		}
	}
	body, err := record.ReadLong(store, record.Key(record.SpaceBody, ref.ID))
	if err == nil && len(body) == ref.Size && ref.Size >= minTrackedBody {
		pointer := weak.Make(&body[0])
		l.byID.Store(ref.ID, pointer)
		runtime.AddCleanup(&body[0], func(id uint64) { l.byID.CompareAndDelete(id, pointer) }, ref.ID)
	}
	return body, err
}
