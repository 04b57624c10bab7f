package core

import (
	"container/list"
	"strings"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

// A replay sends a subscription retained values, a page at a time. The next page is read when the subscriber
// has taken the last. A durable queue's replay has a record, so that it goes on after a restart.
// A binding has at most one. It is guarded by queue.mu.
type replay struct {
	queue   *queue
	binding *binding
	id      uint64
	pass    replayPass
	next    replayPass    // gathers the topics that become due while pass is under way
	element *list.Element // its place among the queue's waiting replays, or nil while a page is on its way
	// resumedAt is an id from when its session's client last came back. The session has missed the values of QoS 0 before that.
	resumedAt uint64
	ended     bool

	saved, stale bool // the committer owns these: it has a record, and is in commit.replays
}

// A replayPass is one walk through a range of topics. The zero pass is none.
type replayPass struct {
	from, to string // an empty to is no bound
	// A subscription's first pass sends the values whose versions are up to upTo, since newer ones reach it live.
	// A later pass sends the values and clearings that became due above after, and up to upTo.
	after, upTo uint64
	// allClearings is set in a later pass that a restart has interrupted, since no record says which were due.
	allClearings bool
}

func (p *replayPass) exists() bool  { return p.upTo != 0 }
func (p *replayPass) isFirst() bool { return p.after == 0 }

// include widens a later pass to a topic that has just become due.
func (p *replayPass) include(path string, due uint64) {
	if !p.exists() {
		*p = replayPass{from: path, to: path, after: due - 1}
	}
	p.from, p.to, p.upTo = min(p.from, path), max(p.to, path), due
}

// replays are those of one queue. They are guarded by queue.mu.
type replays struct {
	waiting list.List // of *replay
	paged   int       // bytes that are on their way to the backlog
	paging  bool      // a page is on its way in the background
	after   cursor    // where the last page ended
}

func (q *queue) ensureReplays() *replays {
	if q.replays == nil {
		q.replays = new(replays)
	}
	return q.replays
}

// query returns what picks the replay's next page. The caller holds q.mu.
func (r *replay) query() tableQuery {
	p, resumedAt, maxQoS, start := r.pass, r.resumedAt, r.binding.maxQoS, now()
	return tableQuery{filter: r.binding.filter, from: p.from, to: p.to, bytes: r.queue.pageBytes(), wanted: func(value *retained) bool {
		if !p.isFirst() {
			return p.after < value.due && value.due <= p.upTo || p.allClearings && !value.isLive(start)
		}
		missed := value.version <= resumedAt && value.due == 0 && min(value.qos, maxQoS) == 0
		return value.isLive(start) && (value.version <= p.upTo || missed)
	}}
}

// replayRetained starts the replay of a binding that was just bound. The caller holds b.mu,
// so the first page is in the log ahead of any live message for that binding.
func (b *Broker) replayRetained(c *Client, bound *binding, values prefetched) {
	b.retained.mu.Lock()
	upTo, exists := b.lastID.Load(), b.retained.hasAny(bound.filter)
	b.retained.mu.Unlock()
	if !exists {
		return
	}
	c.endRun()
	q, fetch := bound.queue, b.awaited(bound.retainedDemand())
	q.mu.Lock()
	defer q.mu.Unlock()
	r := &replay{queue: q, binding: bound, id: b.newID(), pass: replayPass{upTo: upTo}}
	bound.replay = r
	switch {
	case fetch != nil: // another gateway may have newer values than these
		h := c.holdFor(fetch)
		h.replays = append(h.replays, r)
	case q.isCrowded():
		r.wait()
		q.continueReplay() // all that the queue holds may be sent already, and then nothing pumps it
	default:
		r.stageFirstPage(c, values)
		c.submit()
		return
	}
	if q.durable() {
		c.stage(op{encode: r.markStale})
	}
}

// replayAgain has a topic's present entry sent to some bindings, by their replays.
func (c *commit) replayAgain(path string, bindings []*binding) {
	b := c.broker
	b.retained.mu.Lock()
	due := b.newID()
	value, _ := b.retained.byPath.Get(path)
	value.due = due
	b.retained.mu.Unlock()
	path = strings.Clone(path)
	for _, bound := range bindings {
		q := bound.queue
		q.mu.Lock()
		switch {
		case bound.removed:
		case bound.replay == nil:
			bound.replay = &replay{queue: q, binding: bound, id: b.newID()}
			bound.replay.pass.include(path, due)
			bound.replay.wait()
			q.continueReplay()
		default:
			bound.replay.next.include(path, due)
		}
		if r := bound.replay; r != nil && q.durable() {
			r.markStale(c)
		}
		q.mu.Unlock()
	}
}

// hasYetToReplay reports whether the binding's first pass has not reached a value, so that its subscriber has never seen that.
func (bound *binding) hasYetToReplay(path string, value *retained) bool {
	bound.queue.mu.Lock()
	defer bound.queue.mu.Unlock()
	r := bound.replay
	return r != nil && r.pass.isFirst() && r.pass.from <= path && value.version <= r.pass.upTo
}

// wait has the replay go on once the subscriber has taken what the queue holds now. The caller holds q.mu.
func (r *replay) wait() {
	r.element = r.queue.ensureReplays().waiting.PushBack(r)
	r.queue.markPageEnd()
}

// markPageEnd puts the next page of any replay behind what the queue holds now. The caller holds q.mu.
func (q *queue) markPageEnd() {
	for _, l := range q.lanes {
		q.replays.after[l.priority] = l.tail
	}
}

// continueReplay asks for another page, if one is due. The caller holds q.mu.
func (q *queue) continueReplay() {
	all := q.replays
	switch {
	case all == nil || all.paging:
	case all.waiting.Len() == 0 && all.paged == 0:
		q.replays = nil
	case all.waiting.Len() > 0 && len(q.consumers) == 1 && q.hasReached(q.consumers[0].cursor, &all.after):
		r := all.waiting.Remove(all.waiting.Front()).(*replay)
		r.element, all.paging = nil, true
		q.broker.spawn(r.sendPage)
	}
}

func (q *queue) hasReached(c, goal *cursor) bool {
	for _, l := range q.lanes {
		if max(c[l.priority], l.head) < goal[l.priority] {
			return false
		}
	}
	return true
}

// endReplay is for a binding that is being removed.
func (bound *binding) endReplay(c *Client) {
	q := bound.queue
	q.mu.Lock()
	r := bound.replay
	bound.removed, bound.replay = true, nil
	if r != nil {
		r.ended = true
		if r.element != nil && q.replays != nil {
			q.replays.waiting.Remove(r.element)
		}
	}
	q.mu.Unlock()
	if r != nil && q.durable() {
		c.stage(op{encode: r.markStale})
	}
}

// inheritReplay takes over the unfinished replay of the binding that this one replaces.
func (bound *binding) inheritReplay(old *binding) {
	bound.queue.mu.Lock()
	defer bound.queue.mu.Unlock()
	if old.replay != nil && bound.replay == nil {
		bound.replay, old.replay = old.replay, nil
		bound.replay.binding = bound
	}
}

// resumeReplays is for the queue of a session whose client has come back.
func (q *queue) resumeReplays() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.replays == nil {
		return
	}
	for e := q.replays.waiting.Front(); e != nil; e = e.Next() {
		e.Value.(*replay).resumedAt = q.broker.lastID.Load()
	}
}

// markStale has the commit bring the replay's record up to date.
func (r *replay) markStale(c *commit) {
	if !r.stale {
		r.stale = true
		c.replays = append(c.replays, r)
	}
}

// saveReplays writes the records of the stale replays. Two passes are stored as one first pass over both
// ranges, since no record says which values are due. So after a restart a value may come once more.
// The range of the later passes follows, in which the clearings are to be sent too.
func (c *commit) saveReplays() {
	for _, r := range c.replays {
		q := r.queue
		q.mu.Lock()
		ended, filter, p, next := r.ended, r.binding.filter, r.pass, r.next
		q.mu.Unlock()
		later := next
		if p.exists() && !p.isFirst() {
			later.include(p.from, p.upTo)
			later.include(p.to, p.upTo)
		}
		if next.exists() {
			p.from, p.upTo = min(p.from, next.from), next.upTo
			if p.to != "" {
				p.to = max(p.to, next.to)
			}
		}
		key, needed := storage.Key{Space: spaceReplay, ID: q.id, Seq: r.id}, !ended && !q.stored.buried
		if needed {
			record := c.fields().Text(filter.Path).Text(p.from).Text(p.to).Uint(p.upTo)
			if later.exists() {
				record = record.Text(later.from).Text(later.to)
			}
			c.batch.Put(key, record)
		} else if r.saved {
			c.batch.Delete(key)
		}
		r.saved, r.stale = needed, false
	}
	c.replays = nil
}

// restoreReplay deletes the record of a replay whose subscription is gone, as a salvage may leave one.
func (b *Broker) restoreReplay(record storage.Record) error {
	fields := field.Read(record.Value)
	filter := topicNamed(fields.Text())
	r := &replay{id: record.Key.Seq, saved: true, pass: replayPass{from: fields.Text(), to: fields.Text(), upTo: fields.Uint()}}
	if fields.More() {
		r.next = replayPass{from: fields.Text(), to: fields.Text(), after: r.pass.upTo, upTo: r.pass.upTo, allClearings: true}
	}
	if q, ok := b.stored.Get(record.Key.ID); ok {
		r.queue, r.binding = q, q.bindingFor(filter)
	}
	if r.binding == nil {
		b.log.do(op{encode: func(c *commit) { c.batch.Delete(record.Key) }})
	} else if fields.Err() == nil {
		r.binding.replay = r
		r.wait()
	}
	return damaged(record.Key, fields.Err())
}

// bindingFor returns the queue's binding for a filter, if that has no replay yet.
func (q *queue) bindingFor(filter name.Name) *binding {
	bindings := q.feeds
	if q.session != nil && q.session.subscriptions[filter] != nil {
		bindings = []*binding{q.session.subscriptions[filter].binding}
	}
	for _, bound := range bindings {
		if bound.filter == filter && bound.replay == nil {
			return bound
		}
	}
	return nil
}
