package queue

import (
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
)

// One unsettled message keeps its whole chunk on disk, so chunks are small.
const (
	chunkMessages = 256
	chunkBytes    = 64 << 10
)

// A band is the messages of one priority in one queue. They are numbered from 1, and such a number is a position.
// Only some of a band's chunks are in memory. Between them lie gaps that may hold more chunks, on disk.
type band struct {
	queue    *Queue
	priority uint8
	head     uint64 // every message before it is settled
	tail     uint64 // the position after the last visible message
	// emptyFrom is where the last gap ends: the band is known to hold nothing from there up to tail.
	emptyFrom uint64
	chunks    []*chunk // those in memory, in order
	requeued  span     // covers what was requeued since the cursors were last rewound
	oldest    oldestMessage

	next uint64 // the position that the next stored message gets; it belongs to the goroutine that is writing a commit
}

// A chunk is a record.Chunk that is in memory. Its Data is nil while the messages themselves are only on disk.
type chunk struct {
	record.Chunk
	band *band
	// emptyFrom is where the gap before the chunk ends: the band is known to hold nothing from there up to First.
	emptyFrom uint64

	bodies [][]byte    // by slot, for the entries whose bodies are external
	held   []*heldBody // those of the bodies that other buffers may share
	// excerpt, if it is not nil, has a copy of some consecutive messages in place of Data.
	excerpt *chunk
	weight  int // of Data and bodies, or of the excerpt

	unsettled   int
	available   int
	writes      int  // commits under way that hold the chunk or its progress
	stored      bool // it has a record, as only a buffer's chunk may not
	dirty       bool // it has progress that no commit has taken yet
	hasProgress bool // it has a progress record
}

func (ch *chunk) isFull() bool { return len(ch.Slots) >= chunkMessages || ch.weight >= chunkBytes }

// endEntry closes the entry that BeginEntry has opened. body is the entry's external body, if that is in memory.
func (ch *chunk) endEntry(size int, body []byte) {
	ch.weight += ch.EndEntry(size)
	ch.unsettled++
	ch.available++
	if body != nil {
		ch.setBody(len(ch.Slots)-1, body)
	}
}

func (ch *chunk) setBody(index int, body []byte) {
	for len(ch.bodies) <= index {
		ch.bodies = append(ch.bodies, nil)
	}
	ch.bodies[index] = body
	ch.weight += len(body)
}

// body returns the external body of the entry at an index, or nil if it has none in memory.
func (ch *chunk) body(index int) []byte {
	if index < len(ch.bodies) {
		return ch.bodies[index]
	}
	return nil
}

// isCached reports whether any of the chunk's messages is in memory.
func (ch *chunk) isCached() bool { return ch.Data != nil || ch.excerpt != nil }

// isReadable reports whether the message is in memory.
func (r ref) isReadable() bool {
	excerpt := r.chunk.excerpt
	return r.chunk.Data != nil || excerpt != nil && excerpt.First <= r.position() && r.position() < excerpt.End()
}

// read decodes the entry at an index, with its body. The message must be in memory.
func (ch *chunk) read(index int, e *record.Entry) {
	if ch.excerpt != nil {
		ch, index = ch.excerpt, index-int(ch.excerpt.First-ch.First)
	}
	_ = ch.ReadEntry(index, e) // entries are checked when they are loaded
	if e.External.ID != 0 {
		e.Message.Body = ch.body(index)
	}
}

// A ref is one message in one queue.
type ref struct {
	chunk *chunk
	index int
}

func (r ref) slot() *record.Slot { return &r.chunk.Slots[r.index] }
func (r ref) position() uint64   { return r.chunk.First + uint64(r.index) }
func (r ref) priority() uint8    { return r.chunk.band.priority }
func (r ref) span() span         { return span{r.position(), r.position() + 1} }

// increment adds one to a counter of a message's History, which stops at its highest value.
func increment(n *uint16) {
	if *n < math.MaxUint16 {
		*n++
	}
}

// A span is the positions from one up to, and without, another. The zero span is empty.
type span struct{ from, to uint64 }

func (s span) length() uint64 { return s.to - min(s.from, s.to) }

// including returns the shortest span that covers both.
func (s span) including(other span) span {
	if s.length() == 0 {
		return other
	}
	return span{min(s.from, other.from), max(s.to, other.to)}
}

func (s span) overlap(other span) span { return span{max(s.from, other.from), min(s.to, other.to)} }

// A cursor has a position for each band. It says how far a consumer has looked.
type cursor [message.MaxPriority + 1]uint64

// pass moves the cursor past a message.
func (c *cursor) pass(r ref) { c[r.priority()] = r.position() + 1 }

// tails returns the cursor that is past every message.
func (q *Queue) tails() (c cursor) {
	for _, b := range q.bands {
		c[b.priority] = b.tail
	}
	return c
}

// bandFor returns the queue's band for a priority, which is made if need be.
func (q *Queue) bandFor(priority uint8) *band {
	at := 0
	for ; at < len(q.bands) && q.bands[at].priority >= priority; at++ {
		if q.bands[at].priority == priority {
			return q.bands[at]
		}
	}
	b := &band{queue: q, priority: priority, head: 1, tail: 1, emptyFrom: 1, next: 1}
	q.bands = slices.Insert(q.bands, at, b)
	return b
}

// search returns the index of the first chunk in memory that ends after a position.
func (b *band) search(position uint64) int {
	low, high := 0, len(b.chunks)
	for low < high {
		mid := int(uint(low+high) >> 1)
		if b.chunks[mid].End() > position {
			high = mid
		} else {
			low = mid + 1
		}
	}
	return low
}

// gapEnd returns where the gap before the chunk at an index ends. Past the last chunk, that is the gap before the tail.
func (b *band) gapEnd(index int) *uint64 {
	if index < len(b.chunks) {
		return &b.chunks[index].emptyFrom
	}
	return &b.emptyFrom
}

// push makes a new chunk the band's last.
func (b *band) push(ch *chunk) {
	ch.band, ch.emptyFrom = b, b.emptyFrom
	b.chunks = append(b.chunks, ch)
	b.tail, b.emptyFrom = ch.End(), ch.End()
}

// forget takes a chunk out of memory. If all of it is settled, its range is known to be empty from now on.
func (b *band) forget(ch *chunk) {
	at := b.search(ch.First)
	if ch.unsettled == 0 {
		nextGapEnd := b.gapEnd(at + 1)
		if *nextGapEnd <= ch.End() {
			*nextGapEnd = ch.emptyFrom
		}
		if ch.emptyFrom <= b.head {
			b.head = ch.End()
		}
	}
	switch {
	case len(b.chunks) == 1 && cap(b.chunks) > 4: // an idle queue keeps no long slice
		b.chunks = nil
	case at == 0 && len(b.chunks) > 1:
		b.chunks[0] = nil
		b.chunks = b.chunks[1:]
	default:
		b.chunks = slices.Delete(b.chunks, at, at+1)
	}
}

// isAcquired reports whether a consumer has the message at a position. The chunk of such a message is always in memory.
func (b *band) isAcquired(position uint64) bool {
	at := b.search(position)
	if at == len(b.chunks) || position < b.chunks[at].First {
		return false
	}
	ch := b.chunks[at]
	return ch.Slots[position-ch.First].State == record.Acquired
}

// A seekResult says why a seek stopped.
type seekResult uint8

const (
	found seekResult = iota
	exhausted
	onDisk // a load has been asked for, and the queue dispatches again when that is done
)

// seek moves *position to the next message that is available, or with acquiredToo, to the next that is not settled.
func (b *band) seek(position *uint64, acquiredToo bool) (ref, seekResult) {
	*position = max(*position, b.head)
	if *position >= b.tail {
		return ref{}, exhausted
	}
	for at := b.search(*position); ; at++ {
		gapEnd := *b.gapEnd(at)
		if *position < gapEnd {
			b.queue.load(b, span{*position, gapEnd}, nil)
			return ref{}, onDisk
		}
		if at == len(b.chunks) {
			*position = b.tail
			return ref{}, exhausted
		}
		ch := b.chunks[at]
		*position = max(*position, ch.First)
		for ; *position < ch.End() && (ch.available > 0 || acquiredToo); *position++ {
			r := ref{ch, int(*position - ch.First)}
			state := r.slot().State
			if state == record.Settled || state == record.Acquired && !acquiredToo {
				continue
			}
			if !r.isReadable() {
				b.queue.load(b, span{ch.First, ch.End()}, ch)
				return ref{}, onDisk
			}
			return r, found
		}
		*position = ch.End()
	}
}

// seek finds the next available message for a cursor, in the most urgent band that has one.
func (q *Queue) seek(c *cursor) (ref, seekResult) {
	for _, b := range q.bands {
		r, result := b.seek(&c[b.priority], false)
		if result != exhausted {
			return r, result
		}
	}
	return ref{}, exhausted
}
