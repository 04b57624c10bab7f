package queue

import (
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/message"
)

// This file finds unacknowledged deliveries by the ids of their messages. Most clients acknowledge by tag, or in order,
// so an index is built only once a search would be long.

// maxScanned is how many of a window's oldest deliveries Find looks through without an index.
const maxScanned = 32

// windowIndexes are the indexes that a window keeps up to date. Window.mu guards them.
type windowIndexes struct {
	// tags has each message's tags in ascending order, since a window may hold several copies. It may be nil.
	tags map[message.ID][]uint64
	// shared, if it is not nil, knows the window by key.
	shared *SharedIndex
	key    uint64
}

// A SharedIndex says which of many windows has a message unacknowledged. The zero SharedIndex is ready for use.
type SharedIndex struct {
	mu   sync.Mutex // is taken under Window.mu, and nothing is taken under it
	byID map[message.ID]*match.Set[heldCopy]
}

// A heldCopy is one delivery in a SharedIndex.
type heldCopy struct{ key, tag uint64 }

// Find returns the tag of the oldest unacknowledged delivery of a message, or 0.
func (w *Window) Find(id message.ID) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.indexes == nil || w.indexes.tags == nil {
		held := w.unacked[w.first:]
		for _, u := range held[:min(len(held), maxScanned)] {
			if !isHole(u) && u.id == id {
				return u.tag
			}
		}
		if len(held) <= maxScanned {
			return 0
		}
		w.indexTags()
	}
	tags := w.indexes.tags[id]
	if len(tags) == 0 {
		return 0
	}
	return tags[0]
}

// indexTags needs w.mu.
func (w *Window) indexTags() {
	if w.indexes == nil {
		w.indexes = new(windowIndexes)
	}
	tags := make(map[message.ID][]uint64, len(w.unacked)-w.holes)
	for _, u := range w.unacked {
		if !isHole(u) {
			tags[u.id] = append(tags[u.id], u.tag)
		}
	}
	w.indexes.tags = tags
}

// add notes a delivery that has entered the window.
func (x *windowIndexes) add(u *Unacked) {
	if x.tags != nil {
		tags := x.tags[u.id]
		at, _ := slices.BinarySearch(tags, u.tag)
		x.tags[u.id] = slices.Insert(tags, at, u.tag)
	}
	if x.shared != nil {
		x.shared.add(u.id, heldCopy{x.key, u.tag})
	}
}

// remove notes a delivery that has left the window.
func (x *windowIndexes) remove(u *Unacked) {
	if x.shared != nil {
		x.shared.remove(u.id, heldCopy{x.key, u.tag})
	}
	tags := x.tags[u.id]
	at, found := slices.BinarySearch(tags, u.tag)
	switch {
	case !found:
	case len(tags) > 1 && at == 0:
		x.tags[u.id] = tags[1:]
	case len(tags) > 1:
		x.tags[u.id] = slices.Delete(tags, at, at+1)
	case len(x.tags) > 1:
		delete(x.tags, u.id)
	default: // The window is empty, and may never need an index again.
		x.tags = nil
	}
}

// Include has the index know a window's deliveries by a key, until that window is closed. It is called once for a window.
func (x *SharedIndex) Include(w *Window, key uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.indexes == nil {
		w.indexes = new(windowIndexes)
	}
	w.indexes.shared, w.indexes.key = x, key
	for _, u := range w.unacked {
		if !isHole(u) {
			x.add(u.id, heldCopy{key, u.tag})
		}
	}
}

// Find returns the key of a window that has a message unacknowledged, if any has.
func (x *SharedIndex) Find(id message.ID) (key uint64, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	copies := x.byID[id]
	if copies == nil {
		return 0, false
	}
	return copies.Items()[0].key, true
}

func (x *SharedIndex) add(id message.ID, held heldCopy) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byID == nil {
		x.byID = map[message.ID]*match.Set[heldCopy]{}
	}
	copies := x.byID[id]
	if copies == nil {
		copies = new(match.Set[heldCopy])
		x.byID[id] = copies
	}
	copies.Add(held)
}

func (x *SharedIndex) remove(id message.ID, held heldCopy) {
	x.mu.Lock()
	defer x.mu.Unlock()
	copies := x.byID[id]
	copies.Remove(held)
	if copies.Len() == 0 {
		delete(x.byID, id)
	}
}
