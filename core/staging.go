package core

import (
	"slices"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

// storedState is a durable queue as the commit being written sees it, which is ahead of what consumers see.
type storedState struct {
	staging     *staging
	depth, size int64
	defined     bool // the store has its queue record
	collects    bool // it is a consumer queue
	session     sessionRecord
	buried      bool // it is deleted, and the janitor has its records
}

// A staging is one queue's part of one commit.
type staging struct {
	queue       *queue
	open        chunk    // its buffers are reused from commit to commit
	aside       []chunk  // the open chunks of other lanes
	sealed      []*chunk // written, to be made visible
	flushed     []*chunk // whose progress was written
	count, size int64
	expires     int64 // the earliest of its messages'
	lacksBodies bool  // some of its shared bodies are only on disk, so consumers must read its chunks from there
}

// staging returns q's part of the commit.
func (c *commit) staging(q *queue) *staging {
	if q.stored.staging == nil {
		var s *staging
		if last := len(c.spare) - 1; last >= 0 {
			s, c.spare = c.spare[last], c.spare[:last]
		} else {
			s = new(staging)
		}
		s.queue, q.stored.staging = q, s
		c.touched = append(c.touched, s)
		c.weight += queueWeight
	}
	return q.stored.staging
}

// add appends a message to the queue's open chunk.
func (s *staging) add(c *commit, m *storedMessage, marks *marks) {
	q, ch := s.queue, &s.open
	priority := uint8(message.DefaultPriority)
	if q.rules.Load().prioritized {
		priority = m.priority
	}
	if m.expires != 0 && q.kind != outboxQueue {
		s.expires = sooner(s.expires, m.expires)
	}
	if ch.lane != nil && ch.lane.priority != priority {
		s.turnTo(priority)
	}
	if ch.lane == nil || ch.full() {
		s.seal(c)
		q.mu.Lock()
		ch.lane = q.laneFor(priority)
		q.mu.Unlock()
	}
	ch.beginEntry(marks, m.shared)
	ch.data = append(ch.data, m.encoded...)
	ch.endEntry(m.size)
	s.count++
	s.size += int64(m.size)
	s.lacksBodies = s.lacksBodies || m.shared.id != 0 && m.shared.body == nil
	c.weight += len(m.encoded) + copyWeight
}

// turnTo sets the open chunk aside for another lane's, so that mixed priorities do not cost a record for each message.
func (s *staging) turnTo(priority uint8) {
	at := slices.IndexFunc(s.aside, func(ch chunk) bool { return ch.lane.priority == priority })
	if at < 0 {
		at, s.aside = len(s.aside), append(s.aside, chunk{})
	}
	s.open, s.aside[at] = s.aside[at], s.open
}

// seal writes the open chunk, if it holds anything.
func (s *staging) seal(c *commit) {
	q, open := s.queue, &s.open
	if len(open.slots) == 0 {
		return
	}
	l := open.lane
	ch := &chunk{lane: l, first: l.next, live: open.live, available: open.live, stored: true}
	l.next += uint64(len(open.slots))
	c.batch.Insert(chunkKey(q.id, l.priority, l.next-1), open.data)
	// Only a queue with a consumer has use for the chunk in memory.
	if q.consumed.Load() && !s.lacksBodies {
		ch.slots, ch.data, ch.weight = slices.Clone(open.slots), slices.Clone(open.data), open.weight
		ch.bodies, ch.shared = open.bodies, open.shared
	}
	s.sealed = append(s.sealed, ch)
	*open = chunk{slots: open.slots[:0], data: open.data[:0]}
}

// finish writes the rest of the queue's part: progress on older chunks, and the head record.
func (s *staging) finish(c *commit) {
	s.seal(c)
	for _, s.open = range s.aside {
		s.seal(c)
	}
	q := s.queue
	q.stored.staging = nil
	if q.stored.buried {
		return
	}
	if !q.stored.defined {
		q.define(c)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.gone {
		q.settledCount, q.settledSize = 0, 0 // its dirty chunks are discarded, and its burial is on the way
	}
	for _, ch := range q.dirty {
		s.writeProgress(c, ch)
	}
	clear(q.dirty)
	q.dirty = q.dirty[:0]
	if s.count == 0 && q.settledCount == 0 {
		return
	}
	q.noteExpiry(s.expires)
	q.broker.totals.backlogMessages.Add(s.count - q.settledCount)
	q.broker.totals.backlogBytes.Add(s.size - q.settledSize)
	q.stored.depth += s.count - q.settledCount
	q.stored.size += s.size - q.settledSize
	q.settledCount, q.settledSize = 0, 0
	c.batch.Put(storage.Key{Space: spaceHead, ID: q.id}, q.appendHead(c.fields()))
}

func (s *staging) writeProgress(c *commit, ch *chunk) {
	q, last := s.queue, ch.end()-1
	key := progressKey(q.id, ch.lane.priority, last)
	switch {
	case ch.live == 0:
		if ch.tracked {
			c.batch.Delete(key)
		}
		c.batch.Delete(key.Next())
		c.released = append(c.released, ch.shared...)
	case ch.tracked:
		c.batch.Put(key, ch.appendProgress(c.fields()))
	default:
		c.batch.Insert(key, ch.appendProgress(c.fields()))
	}
	ch.dirty, ch.tracked = false, true
	ch.flushing++
	s.flushed = append(s.flushed, ch)
}

// install shows the committed changes to the queue's consumers.
func (s *staging) install() {
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.gone {
		q.discardLate(s.count, s.size)
		return
	}
	for _, ch := range s.flushed {
		if ch.flushing--; ch.live == 0 {
			q.dropData(ch)
		}
		q.forgetIfIdle(ch)
	}
	for _, ch := range s.sealed {
		if l := ch.lane; ch.data != nil {
			l.push(ch)
			q.addCached(ch.weight)
		} else {
			l.tail = ch.first + uint64(ch.live)
			l.from = l.tail
		}
	}
	if s.count > 0 {
		q.noteExpiry(s.expires) // again, since a reaping may have ended meanwhile
		q.depth += s.count
		q.size += s.size
		q.counts.Enqueued += s.count
		q.direct.Store(nil)
	}
}

func (s *staging) reset() {
	clear(s.sealed)
	clear(s.flushed)
	*s = staging{open: chunk{slots: s.open.slots, data: s.open.data}, sealed: s.sealed[:0], flushed: s.flushed[:0]}
	if cap(s.open.data) > 2*chunkBytes {
		s.open.data = nil
	}
}

// appendHead encodes what a restart needs to resume the queue without reading a message.
func (q *queue) appendHead(w field.Writer) field.Writer {
	w = w.Int(q.stored.depth).Int(q.stored.size).Int(q.earliestExpiry()).Uint(uint64(len(q.lanes)))
	for _, l := range q.lanes {
		w = w.Uint(uint64(l.priority)).Uint(l.head).Uint(l.next)
	}
	return w
}

func (q *queue) restoreHead(record []byte) error {
	r := field.Read(record)
	q.depth, q.size = r.Int(), r.Int()
	q.noteExpiry(r.Int())
	q.stored.depth, q.stored.size = q.depth, q.size
	q.reserved.Store(q.size)
	for range r.Count() {
		l := q.laneFor(uint8(min(r.Uint(), message.MaxPriority)))
		l.head, l.next = r.Uint(), r.Uint()
		if l.tail, l.from = l.next, l.next; q.depth == 0 {
			l.head = l.next
		}
	}
	return r.Err()
}

// bury deletes the queue at once, and leaves its bulk to the janitor.
func (q *queue) bury(c *commit) {
	q.broker.totals.backlogMessages.Add(-q.stored.depth)
	q.broker.totals.backlogBytes.Add(-q.stored.size)
	if q.stored.buried = true; q.stored.defined || q.stored.staging != nil {
		c.batch.Delete(storage.Key{Space: spaceQueue, ID: q.id})
		c.batch.Delete(storage.Key{Space: spaceHead, ID: q.id})
		c.batch.Insert(storage.Key{Space: spaceGrave, ID: q.id})
		c.dug = true
	}
}
