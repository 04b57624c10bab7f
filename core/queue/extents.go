package queue

import (
	"cmp"
	"slices"
	"sort"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/record"
)

// maxExtents keeps a set to a few kilobytes, since it travels in a URL.
const maxExtents = 2048

// Extents are a set of a queue's messages, as spans of their keys in ascending order.
type Extents struct{ spans []span }

// key puts the positions of all priorities on one line.
func (b Bookmark) key() uint64 { return uint64(b.Priority)<<56 | b.Position }

// Contains reports whether a message is in the set.
func (e Extents) Contains(b Bookmark) bool {
	i := sort.Search(len(e.spans), func(i int) bool { return e.spans[i].to > b.key() })
	return i < len(e.spans) && e.spans[i].from <= b.key()
}

// Append appends each span as its distance from the one before, and its length.
func (e Extents) Append(w field.Writer) field.Writer {
	var end uint64
	for _, s := range e.spans {
		w = w.Uint(s.from - end).Uint(s.length())
		end = s.to
	}
	return w
}

// ReadExtents reads what Append has written, up to the reader's end.
func ReadExtents(r *field.Reader) (e Extents) {
	for end := uint64(0); r.More() && r.Err() == nil; {
		from := end + r.Uint()
		end = from + r.Uint()
		e.spans = append(e.spans, span{from, end})
	}
	return e
}

// StatusAndAcquired returns a snapshot of the queue, and the messages that it counts as Unacked. If those are scattered
// over more than maxExtents, the last extent of a priority also covers the available messages between the rest of them.
func (q *Queue) StatusAndAcquired() (status Status, acquired Extents) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.acquired > 0 {
		for _, b := range q.bands {
			acquired.spans = append(acquired.spans, b.acquiredSpans(maxExtents-len(acquired.spans))...)
		}
		slices.SortFunc(acquired.spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	}
	return q.status(), acquired
}

// acquiredSpans looks only at memory, which the chunk of an acquired message never leaves. A span goes on across settled messages.
func (b *band) acquiredSpans(most int) (keys []span) {
	isOpen := false // No available message lies between the last span and here.
	add := func(positions span) {
		if !isOpen && len(keys) < max(most, 1) {
			keys = append(keys, span{from: Bookmark{b.priority, positions.from}.key()})
		}
		keys[len(keys)-1].to = Bookmark{b.priority, positions.to}.key()
		isOpen = true
	}
	for i, ch := range b.chunks {
		if i > 0 && ch.emptyFrom > b.chunks[i-1].End() {
			isOpen = false
		}
		switch ch.available {
		case ch.unsettled:
			isOpen = isOpen && ch.available == 0
		case 0:
			add(span{ch.First, ch.End()})
		default:
			for index, slot := range ch.Slots {
				if slot.State == record.Acquired {
					add(ref{ch, index}.span())
				} else if slot.State != record.Settled {
					isOpen = false
				}
			}
		}
	}
	return keys
}
