package queue

import (
	"slices"

	"github.com/trestle-mq/trestle/core/record"
)

const (
	// maxBandExtents bounds the extents that a band reports, since they travel in a URL.
	maxBandExtents = 64
	// MaxExtents is the most that a queue reports.
	MaxExtents = maxBandExtents * len(Tails{})
)

// An Extent is consecutive positions of one priority.
type Extent struct {
	First  Bookmark
	Length uint64
}

// Extents are a set of a queue's messages.
type Extents []Extent

// Contains reports whether a message is in the set.
func (extents Extents) Contains(b Bookmark) bool {
	return slices.ContainsFunc(extents, func(e Extent) bool {
		return e.First.Priority == b.Priority && e.First.Position <= b.Position && b.Position-e.First.Position < e.Length
	})
}

// StatusAndAcquired returns a snapshot of the queue, and the messages that it counts as Unacked. If those are
// scattered over more extents than a band reports, its last extent also covers the available messages between the rest of them.
func (q *Queue) StatusAndAcquired() (status Status, acquired Extents) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.acquired > 0 {
		for _, b := range q.bands {
			acquired = append(acquired, b.acquiredExtents()...)
		}
	}
	return q.status(), acquired
}

// acquiredExtents looks only at memory, which the chunk of an acquired message never leaves. An extent goes on across settled messages.
func (b *band) acquiredExtents() (extents Extents) {
	isOpen := false // No available message lies between the last extent and here.
	add := func(s span) {
		if !isOpen && len(extents) < maxBandExtents {
			extents = append(extents, Extent{First: Bookmark{b.priority, s.from}})
		}
		last := &extents[len(extents)-1]
		last.Length, isOpen = s.to-last.First.Position, true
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
	return extents
}
