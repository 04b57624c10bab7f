package core

import (
	"cmp"
	"iter"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/retained"
	"github.com/trestle-mq/trestle/core/selector"
)

// A page of a replay is made in two steps, so that no commit waits for a read. First the values that are only
// on disk are read, outside the commit log. Then an op picks the page again, in the order of the log,
// and sends it as far as its values are at hand. What has been replaced in between is not sent.

const (
	maxPageBytes = 1 << 20
	// At most maxReplayPages pages are on their way in the background, across all replays.
	maxReplayPages = 16
)

// prefetched is the values that have been read for a page.
type prefetched struct {
	byVersion map[uint64][]byte // has nil for a value that could not be read
	failure   error
	size      int // of the whole page
}

// pageRoom returns the size of the destination's next page, and whether it is crowded. A new replay then waits
// for the subscriber, so that one which keeps subscribing cannot pile pages up. The caller holds replays.mu.
func (d *destination) pageRoom() (pageBytes int, crowded bool) {
	room, pageLimit := d.ReplayRoom()
	return int(min(maxPageBytes, pageLimit)), room < int64(d.replays.inFlight)
}

// prefetchFirstPage reads for a subscription that is about to be made, to a destination or with nil to a new one. The caller holds no lock.
func (b *Broker) prefetchFirstPage(d *destination, filter name.Name) prefetched {
	pageBytes, crowded := maxPageBytes, false
	if d != nil {
		d.replays.mu.Lock()
		pageBytes, crowded = d.pageRoom()
		d.replays.mu.Unlock()
	}
	if filter.Kind != name.Topic || crowded {
		return prefetched{}
	}
	now := message.Now()
	return b.prefetch(retained.Query{Filter: filter, Bytes: pageBytes, Wanted: func(e *retained.Entry) bool { return e.IsLive(now) }}, true)
}

// prefetch reads the values of a page that are only on disk. If that is optional it reads
// none while the commit log is full, since any number of clients may subscribe at once.
func (b *Broker) prefetch(query retained.Query, optional bool) prefetched {
	page := b.retained.Page(query)
	values := prefetched{size: page.Size}
	onDisk := slices.DeleteFunc(page.Entries, func(e retained.Entry) bool { return e.InMemory() != nil })
	if len(onDisk) == 0 {
		return values
	}
	b.queues.LimitReads(func() {
		if optional && b.log.Weight() >= maxLogWeight {
			return
		}
		values.byVersion = make(map[uint64][]byte, len(onDisk))
		for i := range onDisk {
			encoded, err := b.retained.Read(&onDisk[i])
			values.byVersion[onDisk[i].Version] = encoded
			values.failure = cmp.Or(err, values.failure)
		}
	})
	return values
}

// prefetchUnlocked reads the replay's next page. The caller holds replays.mu, which is given up meanwhile.
func (r *replay) prefetchUnlocked(optional bool) prefetched {
	query := r.query()
	r.dest.replays.mu.Unlock()
	defer r.dest.replays.mu.Lock()
	return r.dest.broker.prefetch(query, optional)
}

// stageFirstPage keeps live messages behind the page until that is in the queue. The caller holds replays.mu.
func (r *replay) stageFirstPage(w *Writer, values prefetched) {
	r.dest.CloseGate()
	w.stageWeighing(values.size, r.page(values, r.dest.OpenGate))
}

// stageHeldPage is stageFirstPage for a replay that has waited for the other gateways' values. It takes replays.mu.
func (r *replay) stageHeldPage(w *Writer) {
	r.dest.replays.mu.Lock()
	defer r.dest.replays.mu.Unlock()
	if r.ended {
		return
	}
	_, crowded := r.dest.pageRoom()
	if crowded {
		r.wait()
		return
	}
	r.stageFirstPage(w, r.prefetchUnlocked(true))
}

// sendNextPage runs in the background. It sends a page of the replay that has waited longest.
func (d *destination) sendNextPage() {
	b, all := d.broker, &d.replays
	all.mu.Lock()
	if all.waiting.Len() == 0 { // they have ended meanwhile
		all.busy = false
		all.mu.Unlock()
		return
	}
	r := all.waiting.Remove(all.waiting.Front()).(*replay)
	r.element = nil
	wanted := r.binding.retainedDemand()
	all.mu.Unlock()

	if fetch := b.awaited(wanted); fetch != nil {
		<-fetch
	}
	select {
	case b.replayPages <- struct{}{}:
	case <-b.stopping:
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	values := r.prefetchUnlocked(false)
	b.submitOp(values.size, r.page(values, func(*queue.Scratch) {
		<-b.replayPages
		all.busy = false
	}))
}

// page returns the op that sends the replay's next page, and then calls done with replays.mu held. The caller holds that too.
func (r *replay) page(values prefetched, done func(*queue.Scratch)) op {
	d, target := r.dest, r.binding.target()
	target.Replay = true
	d.replays.inFlight += int32(values.size)
	var picked [][]byte
	write := func(c *commit) {
		picked = r.pick(values)
		if !d.isDurable() {
			return
		}
		r.markStale(c)
		var encoded []byte
		for m := range replayed(&target, picked) {
			encoded = m.Append(encoded[:0])
			c.queues.Store(m, encoded, []queue.Target{target}, message.History{})
		}
	}
	committed := func(s *queue.Scratch) {
		if !d.isDurable() {
			target.AppendRetained(s, replayed(&target, picked))
		}
		d.replays.mu.Lock()
		defer d.replays.mu.Unlock()
		d.replays.inFlight -= int32(values.size)
		done(s)
		if !r.ended {
			r.wait()
		}
		d.requestPage()
	}
	return op{write: write, committed: committed}
}

// pick returns the encoded entries of the next page that are at hand, and moves the replay past them. It takes replays.mu.
func (r *replay) pick(values prefetched) (picked [][]byte) {
	b, now := r.dest.broker, message.Now()
	r.dest.replays.mu.Lock()
	defer r.dest.replays.mu.Unlock()
	if r.ended {
		return nil
	}
	page := b.retained.Page(r.query())
	for i := range page.Entries {
		e := &page.Entries[i]
		if r.dest.screensOut(name.OfTopic(e.Path)) {
			continue
		}
		encoded, atHand := e.InMemory(), true
		if !e.Cleared && !e.IsLive(now) && !r.pass.isFirst() {
			encoded = e.AsClearing() // the subscriber may have been left with an older value
		} else if encoded == nil {
			encoded, atHand = values.byVersion[e.Version]
		}
		if !atHand {
			page.Next = e.Path
			break
		}
		if encoded == nil {
			b.logStoreError(values.failure).Stringer("topic", name.OfTopic(e.Path)).Msg("a subscriber misses a retained value that cannot be read")
			continue
		}
		picked = append(picked, encoded)
	}
	if page.Next != "" {
		r.pass.from = page.Next
		return picked
	}
	r.pass, r.next = r.next, replayPass{}
	if !r.pass.exists() {
		r.ended, r.binding.replay = true, nil
	}
	return picked
}

// replayed yields the messages of the picked entries that pass a target's filter. Each is valid until the next.
func replayed(target *queue.Target, picked [][]byte) iter.Seq[*message.Message] {
	return func(yield func(*message.Message) bool) {
		var m message.Message
		fields := &selector.MessageFields{Message: &m}
		for _, encoded := range picked {
			passes := retained.Decode(&m, encoded) == nil && target.Judge(fields) == queue.Gets
			if passes && !yield(&m) {
				return
			}
		}
	}
}
