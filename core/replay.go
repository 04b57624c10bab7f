package core

import (
	"container/list"
	"sync"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/retained"
	"github.com/trestle-mq/trestle/storage"
)

// A replay sends a binding's subscriber retained values, a page at a time. The next page is read when the subscriber
// has taken the last. The replay of a durable destination has a record, so that it goes on after a restart.
// A binding has at most one. Its destination's replays.mu guards it, and the methods here need that unless they take it.
type replay struct {
	dest    *destination
	binding *binding
	id      uint64
	pass    replayPass
	next    replayPass    // gathers the topics that become due while pass is under way
	element *list.Element // is its place among the waiting replays, or nil while a page is on its way
	// outdated has the topics whose clearings a later pass sends.
	outdated outdatedTopics
	// returnedAt is an id from when its session's client last came back. The session has missed the values of QoS 0 before that.
	returnedAt uint64
	ended      bool

	// These belong to the goroutine that is writing a commit.
	hasRecord, isStale bool
}

// A replayPass is one walk through a range of topics. The zero replayPass is none.
type replayPass struct {
	from, to string // an empty to is no bound
	// A subscription's first pass sends the values whose versions are up to upTo, since newer ones reach it live.
	// A later pass sends the values and clearings that became due above after, and up to upTo.
	after, upTo uint64
	// allClearings is set in a later pass that a restart has interrupted, since no record says which clearings were due.
	allClearings bool
}

func (p *replayPass) exists() bool  { return p.upTo != 0 }
func (p *replayPass) isFirst() bool { return p.after == 0 }

// include widens a later pass to a topic that has become due.
func (p *replayPass) include(path string, due uint64) {
	if !p.exists() {
		*p = replayPass{from: path, to: path, after: due - 1}
	}
	p.from, p.to, p.upTo = min(p.from, path), max(p.to, path), due
}

// replays are the unfinished replays of one destination.
type replays struct {
	// mu comes after Broker.mu, and before the queue's lock.
	mu      sync.Mutex
	waiting *list.List // has the replays whose next page is due; it is nil until one is
	// inFlight is the bytes of the pages that are on their way to the queue.
	inFlight int32
	// busy says that a page is on its way in the background, or that the queue will ask for one.
	busy bool
}

// query returns what picks the replay's next page.
func (r *replay) query() retained.Query {
	p, returnedAt, maxQoS, now := r.pass, r.returnedAt, r.binding.maxQoS, message.Now()
	outdated := r.outdated
	wanted := func(e *retained.Entry) bool {
		if !p.isFirst() {
			isDue := p.after < e.Due && e.Due <= p.upTo
			return isDue && (e.IsLive(now) || outdated.has(e.Path)) || p.allClearings && !e.IsLive(now)
		}
		missed := e.Version <= returnedAt && e.Due == 0 && min(e.QoS, maxQoS) == 0
		return e.IsLive(now) && (e.Version <= p.upTo || missed)
	}
	pageBytes, _ := r.dest.pageRoom()
	return retained.Query{Filter: r.binding.topics, From: p.from, To: p.to, Bytes: pageBytes, Wanted: wanted}
}

// startReplay starts the replay of a binding that has just been bound, and takes replays.mu. The caller
// holds Broker.mu, so the first page is in the commit log ahead of any live message for that binding.
func (bound *binding) startReplay(w *Writer, firstPage prefetched) {
	b, d := w.broker, bound.dest
	mayMatch, upTo := b.retained.MayMatch(bound.topics)
	if !mayMatch {
		return
	}
	w.endRun()
	fetch := b.awaited(bound.retainedDemand())
	d.replays.mu.Lock()
	defer d.replays.mu.Unlock()
	r := &replay{dest: d, binding: bound, id: b.ids.Next(), pass: replayPass{upTo: upTo}}
	bound.replay = r
	_, crowded := d.pageRoom()
	switch {
	case fetch != nil: // another gateway may have newer values than these
		h := w.holdFor(fetch)
		h.replays = append(h.replays, r)
	case crowded:
		r.wait()
	default:
		r.stageFirstPage(w, firstPage)
		w.submit()
		return
	}
	if d.isDurable() {
		w.stage(op{write: r.markStale})
	}
}

// restartReplay sends a binding all of its retained values once more, behind what its queue holds. It takes replays.mu. The caller holds Broker.mu.
func (bound *binding) restartReplay(w *Writer) {
	d := bound.dest
	mayMatch, upTo := d.broker.retained.MayMatch(bound.topics)
	if !mayMatch {
		return
	}
	d.replays.mu.Lock()
	defer d.replays.mu.Unlock()
	r, isNew := bound.replay, bound.replay == nil
	if isNew {
		r = &replay{dest: d, binding: bound, id: d.broker.ids.Next()}
		bound.replay = r
	}
	r.pass = replayPass{upTo: upTo}
	r.outdated = outdatedTopics{all: true} // the subscriber may have had any value before
	if isNew {
		r.wait()
	}
	w.stage(op{write: r.markStale})
}

// replayAgain has each binding's replay send the topic's current entry. A clearing is sent only if mayHaveValue reports that
// the subscriber may hold another value of the topic. replayAgain takes each binding's replays.mu, and calls mayHaveValue under it.
func (c *commit) replayAgain(path string, bindings []*binding, mayHaveValue func(*binding) bool) {
	e := c.retained.MarkDue(path)
	for _, bound := range bindings {
		bound.replayEntry(c, &e, mayHaveValue)
	}
}

func (bound *binding) replayEntry(c *commit, e *retained.Entry, mayHaveValue func(*binding) bool) {
	d := bound.dest
	d.replays.mu.Lock()
	defer d.replays.mu.Unlock()
	isOutdated := mayHaveValue(bound)
	if bound.removed || !isOutdated && !e.IsLive(message.Now()) {
		return
	}
	if bound.replay == nil {
		bound.replay = &replay{dest: d, binding: bound, id: c.broker.ids.Next()}
		bound.replay.pass.include(e.Path, e.Due)
		bound.replay.wait()
	} else {
		bound.replay.next.include(e.Path, e.Due)
	}
	if isOutdated {
		bound.replay.outdated.add(e.Path)
	}
	if d.isDurable() {
		bound.replay.markStale(c)
	}
}

// wait puts the replay behind the destination's others that have a page due.
func (r *replay) wait() {
	all := &r.dest.replays
	if all.waiting == nil {
		all.waiting = list.New()
	}
	r.element = all.waiting.PushBack(r)
	r.dest.requestPage()
}

// requestPage has the next waiting replay send a page, once the subscriber has been sent what the queue holds now.
func (d *destination) requestPage() {
	all := &d.replays
	if !all.busy && all.waiting != nil && all.waiting.Len() > 0 {
		all.busy = true
		d.AfterDelivered(d.sendNextPage)
	}
}

// endReplay is for a binding that is being removed. It takes replays.mu.
func (bound *binding) endReplay(w *Writer) {
	d := bound.dest
	d.replays.mu.Lock()
	r := bound.replay
	bound.removed, bound.replay = true, nil
	if r != nil {
		r.ended = true
		if r.element != nil {
			d.replays.waiting.Remove(r.element)
		}
	}
	d.replays.mu.Unlock()
	if r != nil && d.isDurable() {
		w.stage(op{write: r.markStale})
	}
}

// inheritReplay takes over the unfinished replay of the binding that this one replaces. It takes replays.mu.
func (bound *binding) inheritReplay(old *binding) {
	bound.dest.replays.mu.Lock()
	defer bound.dest.replays.mu.Unlock()
	if old.replay != nil && bound.replay == nil {
		bound.replay, old.replay = old.replay, nil
		bound.replay.binding = bound
	}
}

// noteReturn tells the replays of a session that its client has come back. It takes replays.mu.
func (d *destination) noteReturn() {
	d.replays.mu.Lock()
	defer d.replays.mu.Unlock()
	if d.replays.waiting == nil {
		return
	}
	for e := d.replays.waiting.Front(); e != nil; e = e.Next() {
		e.Value.(*replay).returnedAt = d.broker.ids.Last()
	}
}

// markStale has the commit bring the replay's record up to date. It needs no lock.
func (r *replay) markStale(c *commit) {
	if !r.isStale {
		r.isStale = true
		c.replays = append(c.replays, r)
	}
}

// saveReplays writes or deletes the records of the stale replays.
func (c *commit) saveReplays() {
	for _, r := range c.replays {
		d := r.dest
		d.replays.mu.Lock()
		needed, remaining := !r.ended && !c.queues.HasDeleted(&d.Queue), r.remaining()
		d.replays.mu.Unlock()
		key := storage.Key{Space: record.SpaceReplay, ID: d.ID(), Seq: r.id}
		if needed {
			c.batch.Put(key, remaining.Append(c.queues.Fields()))
		} else if r.hasRecord {
			c.batch.Delete(key)
		}
		r.hasRecord, r.isStale = needed, false
	}
	c.replays = nil
}

// remaining returns the replay's record. The record cannot say which entries are due, so it merges both passes into one first pass
// over both ranges, and keeps the later passes' range for their clearings. After a restart a value may therefore be sent twice.
func (r *replay) remaining() record.Replay {
	both, later := r.pass, r.next
	if both.exists() && !both.isFirst() {
		later.include(both.from, both.upTo)
		later.include(both.to, both.upTo)
	}
	if r.next.exists() {
		both.from, both.upTo = min(both.from, r.next.from), r.next.upTo
		if both.to != "" {
			both.to = max(both.to, r.next.to)
		}
	}
	return record.Replay{
		Filter: r.binding.topics.Path, From: both.from, To: both.to, UpTo: both.upTo,
		ClearingsFrom: later.from, ClearingsTo: later.to,
	}
}

// restoreReplay resumes the replay that a record describes. It deletes the record if its subscription is gone, as it may be after a salvage.
func (b *Broker) restoreReplay(rec storage.Record) error {
	var stored record.Replay
	if err := stored.Decode(rec.Value); err != nil {
		return record.Damaged(rec.Key, err)
	}
	var bound *binding
	if d, ok := b.stored.Get(rec.Key.ID); ok {
		bound = d.bindingFor(name.OfTopic(stored.Filter))
	}
	if bound == nil || bound.replay != nil {
		b.submitOp(0, op{write: func(c *commit) { c.batch.Delete(rec.Key) }})
		return nil
	}
	r := &replay{dest: bound.dest, binding: bound, id: rec.Key.Seq, hasRecord: true, outdated: outdatedTopics{all: true}}
	r.pass = replayPass{from: stored.From, to: stored.To, upTo: stored.UpTo}
	if stored.ClearingsTo != "" {
		r.next = replayPass{from: stored.ClearingsFrom, to: stored.ClearingsTo, after: stored.UpTo, upTo: stored.UpTo, allClearings: true}
	}
	bound.replay = r
	r.wait()
	return nil
}

// bindingFor returns the destination's binding for a topic filter, or nil. The caller holds Broker.mu.
func (d *destination) bindingFor(topics name.Name) *binding {
	if d.session != nil && d.session.subscriptions.get(topics) != nil {
		return d.session.subscriptions.get(topics).binding
	}
	for _, bound := range d.feeds {
		if bound.topics == topics {
			return bound
		}
	}
	return nil
}
