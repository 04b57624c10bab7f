package core

import (
	"cmp"
	"iter"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A page of a replay is made in two steps, so that the committer never waits for a read. First the values
// that are only on disk are read, outside the log. Then an op picks the page again, in the order of the log,
// and sends it as far as its values are at hand. What has been replaced in between is not sent.

const longestPage = 1 << 20

// prefetched are the values that have been read for a page.
type prefetched struct {
	byVersion map[uint64][]byte // nil for one that could not be read
	failure   error
	size      int // of the whole page
}

// pageBytes returns the size of the queue's next page. The caller holds q.mu.
func (q *queue) pageBytes() int {
	if q.durable() {
		return longestPage
	}
	return int(min(longestPage, max(q.memoryShare()/2, 1)))
}

// isCrowded reports whether a new replay is to wait for the subscriber, so that one that
// keeps subscribing cannot pile pages up. The caller holds q.mu.
func (q *queue) isCrowded() bool {
	held, most := q.size, q.broker.limits().MaxSubscriberBytes
	if q.replays != nil {
		held += int64(q.replays.paged)
	}
	if !q.durable() {
		most = q.memoryShare()
	}
	return held > most/2
}

// prefetchFirstPage reads for a subscription that is about to be made, to q or with nil to a new queue. The caller holds no lock.
func (b *Broker) prefetchFirstPage(q *queue, filter name.Name) prefetched {
	if filter.Kind != name.Topic {
		return prefetched{}
	}
	start := now()
	query := tableQuery{filter: filter, bytes: longestPage, wanted: func(value *retained) bool { return value.isLive(start) }}
	if q != nil {
		q.mu.Lock()
		crowded := q.isCrowded()
		query.bytes = q.pageBytes()
		q.mu.Unlock()
		if crowded {
			return prefetched{}
		}
	}
	return b.prefetch(query, true)
}

// prefetch reads the values of a page that are only on disk. If that is optional it reads
// none while the log is full, since any number of clients may subscribe at once.
func (b *Broker) prefetch(query tableQuery, optional bool) prefetched {
	page := b.retained.page(query)
	values := prefetched{size: page.size}
	onDisk := slices.DeleteFunc(page.entries, func(e tableEntry) bool { return e.encoded != nil })
	if len(onDisk) == 0 {
		return values
	}
	b.loaders <- struct{}{}
	defer func() { <-b.loaders }()
	if optional && b.log.weight.Load() >= logWeight {
		return values
	}
	values.byVersion = make(map[uint64][]byte, len(onDisk))
	for i := range onDisk {
		encoded, err := onDisk[i].read(b.store)
		values.byVersion[onDisk[i].version], values.failure = encoded, cmp.Or(err, values.failure)
	}
	return values
}

// stageFirstPage keeps live messages behind the page until it is in the backlog. The caller holds q.mu.
func (r *replay) stageFirstPage(c *Client, values prefetched) {
	q := r.queue
	q.gates++
	q.direct.Store(nil)
	c.stage(r.page(values, func() { q.gates-- }))
	c.unit.weight += values.size
}

// stageHeldPage is for a first page that has waited for the other gateways' values.
func (r *replay) stageHeldPage(c *Client) {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.ended || q.gone {
		return
	}
	if q.isCrowded() {
		r.wait()
		q.continueReplay()
		return
	}
	query := r.query()
	q.mu.Unlock()
	values := q.broker.prefetch(query, true)
	q.mu.Lock()
	r.stageFirstPage(c, values)
}

// sendPage sends a page in the background.
func (r *replay) sendPage() {
	q, b := r.queue, r.queue.broker
	q.mu.Lock()
	demand := r.binding.retainedDemand()
	q.mu.Unlock()
	if fetch := b.awaited(demand); fetch != nil {
		<-fetch
	}
	select {
	case b.pagers <- struct{}{}:
	case <-b.stopping:
		return
	}
	q.mu.Lock()
	query := r.query()
	q.mu.Unlock()
	values := b.prefetch(query, false)
	q.mu.Lock()
	defer q.mu.Unlock()
	b.log.doWeighing(values.size, r.page(values, func() {
		<-b.pagers
		q.ensureReplays().paging = false
	}))
}

// page returns the op that sends the replay's next page, and then calls done under the queue's lock. The caller holds q.mu.
func (r *replay) page(values prefetched, done func()) op {
	q, t := r.queue, r.binding.target()
	t.replay = true
	q.ensureReplays().paged += values.size
	var picked [][]byte
	return op{
		encode: func(c *commit) {
			picked = r.pick(c, values)
			if !q.durable() {
				return
			}
			r.markStale(c)
			for m, encoded := range t.replayed(picked) {
				c.store(m.Message, encoded, []target{m.target}, History{})
			}
		},
		then: func(w *work) {
			q.mu.Lock()
			defer q.mu.Unlock()
			done()
			if q.gone {
				return
			}
			if !q.durable() {
				q.appendReplayed(w, t, picked)
			}
			q.ensureReplays().paged -= values.size
			q.markPageEnd()
			if !r.ended {
				r.wait()
			}
			q.pump(w)
		},
	}
}

// pick returns the encoded values of the next page that are at hand, and moves the replay past them.
func (r *replay) pick(c *commit, values prefetched) (picked [][]byte) {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.ended || q.gone {
		return nil
	}
	page := c.broker.retained.page(r.query())
	for _, e := range page.entries {
		encoded, atHand := e.encoded, true
		if !e.cleared && !e.isLive(now()) && !r.pass.isFirst() {
			encoded = clearingOf(e.path, &e.retained).Append(nil) // the subscriber may have been left with an older value
		} else if encoded == nil {
			encoded, atHand = values.byVersion[e.version]
		}
		if !atHand {
			page.next, page.more = e.path, true
			break
		}
		if encoded == nil {
			c.broker.logStoreError(values.failure).Stringer("topic", topicNamed(e.path)).Msg("a subscriber misses a retained value that cannot be read")
			continue
		}
		picked = append(picked, encoded)
	}
	if page.more {
		r.pass.from = page.next
		return picked
	}
	r.pass, r.next = r.next, replayPass{}
	if !r.pass.exists() {
		r.ended, r.binding.replay = true, nil
	}
	return picked
}

// A replayedMessage is a retained value or a clearing, with the target that marks it for its subscriber.
type replayedMessage struct {
	*message.Message
	target target
}

// replayed yields the picked values that the target's selector matches, each with its encoding. A message is valid until the next.
func (t target) replayed(picked [][]byte) iter.Seq2[replayedMessage, []byte] {
	return func(yield func(replayedMessage, []byte) bool) {
		var m message.Message
		for _, encoded := range picked {
			if decodeRetained(&m, encoded) != nil || !t.sieve.passes(t.queue, &fields{Message: &m}) {
				continue
			}
			marking := t
			if len(m.Body) > 0 {
				marking.keepRetain = true
			} else {
				encoded = m.Append(nil) // a clearing looks as it would have live
			}
			if !yield(replayedMessage{&m, marking}, encoded) {
				return
			}
		}
	}
}

// appendReplayed adds a page to a volatile queue. No limit drops its values, since the subscriber sets the pace. The caller holds q.mu.
func (q *queue) appendReplayed(w *work, t target, picked [][]byte) {
	q.measureLag(w.now)
	if q.lag.closing {
		return
	}
	for m := range t.replayed(picked) {
		var body *heldBody
		if len(m.Body) >= shortestHeldBody {
			body = &heldBody{bytes: m.Body} // a retained value never changes
		}
		q.appendVolatile(m.Message, m.target.marks(m.Message), body)
		q.spillIfCrowded(w)
	}
}
