package queue

import (
	"slices"
	"time"
)

// This file is for clients that keep prefetched messages in a buffer of their own, as those of JMS do. Such a client says which
// deliveries its program has seen, changes the size of its window, and with a size of 0 pulls one message at a time.

// ShareTags has all the recipient's windows draw their tags from one counter, which goes on above last.
// Tags then tell the order of all its deliveries. It is called before the first window is made.
func (r *Recipient) ShareTags(last uint64) { r.lastTag.Store(last) }

// LastTag returns a number that no tag so far is above, for a recipient whose windows share their tags.
func (r *Recipient) LastTag() uint64 { return r.lastTag.Load() }

// nextTag needs w.mu.
func (w *Window) nextTag() uint64 {
	if w.recipient.lastTag.Load() != 0 {
		return w.recipient.lastTag.Add(1)
	}
	return w.lastTag + 1
}

// Resize changes how many deliveries may be unacknowledged and unseen. It ends a pull.
// With a size of 0, other gateways are still told of a window of 1, or a pull would never find their messages.
func (w *Window) Resize(size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.credit, w.pulls, w.advertised = size, size == 0, min(max(size, 1), maxAdvertisedWindow)
	for i := range w.unacked {
		u := &w.unacked[i]
		u.placeless = u.placeless || w.pulls
		if !isHole(*u) && !u.placeless {
			w.credit--
		}
	}
	w.pull++
	w.ResumeLater()
}

// Pull lets a window that has been resized to 0 take one message, and returns a number for EndPull. For any other window it returns 0.
func (w *Window) Pull() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.pulls {
		return 0
	}
	w.credit = 1
	w.pull++
	w.ResumeLater()
	return w.pull
}

// IsPulling reports whether a pull still waits for its message. It may be called from anywhere.
func (w *Window) IsPulling(pull uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pull == pull && w.credit > 0
}

// EndPull ends a pull, and reports whether that has got no message. It may be called from anywhere.
func (w *Window) EndPull(pull uint64) (wasEmpty bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wasEmpty = w.pull == pull && w.credit > 0
	if wasEmpty {
		w.credit = 0
	}
	return wasEmpty
}

// AwaitRead delivers what the queue has in memory. If more has to be read from the store first, it waits for the next
// change of the queue. It reports false if there is nothing to wait for, or if timeout has come first.
func (q *Queue) AwaitRead(timeout <-chan time.Time) bool {
	changed, isReading := make(chan struct{}, 1), false
	s := NewScratch()
	q.mu.Lock()
	q.dispatch(s)
	isReading = q.cache.loading && q.cache.err == nil && !q.deleted
	if isReading {
		q.watch(changed)
	}
	q.mu.Unlock()
	s.Release()
	if !isReading {
		return false
	}
	select {
	case <-changed:
		return true
	case <-timeout:
		q.StopNotifying(changed)
		return false
	}
}

// Holds reports whether a delivery is unacknowledged.
func (w *Window) Holds(tag uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.indexOf(tag) >= 0
}

// Count returns the number of unacknowledged deliveries that have tags from first to last.
func (w *Window) Count(first, last uint64) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := w.searchHeld(first); i < len(w.unacked) && w.unacked[i].tag <= last; i++ {
		if !isHole(w.unacked[i]) {
			count++
		}
	}
	return count
}

// MarkSeen notes that the client's program has seen the deliveries up to a tag. They stay unacknowledged, but free their places.
func (w *Window) MarkSeen(last uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := w.searchHeld(w.seenTo + 1); i < len(w.unacked) && w.unacked[i].tag <= last; i++ {
		u := &w.unacked[i]
		if !isHole(*u) && !u.placeless {
			u.placeless = true
			w.credit++
			w.ResumeLater()
		}
	}
	w.seenTo = max(w.seenTo, last)
}

// UncountUnseen is for a window that is paused and about to be closed. It takes back the delivery counts of the
// messages that MarkSeen has not covered, so that a message which was only prefetched does not come back as redelivered.
func (w *Window) UncountUnseen() {
	w.mu.Lock()
	unseen := slices.DeleteFunc(slices.Clone(w.unacked[w.search(w.seenTo+1):]), isHole)
	w.mu.Unlock()
	for q, run := range byQueue(unseen) {
		for i := 0; i < len(run) && !q.deleted; i++ {
			slot := run[i].ref.slot()
			slot.Deliveries = max(slot.Deliveries, 1) - 1
			q.markDirty(run[i].ref.chunk)
		}
	}
}
