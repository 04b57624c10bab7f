package core

import (
	"slices"
)

// update changes the queue under its lock, then delivers whatever that made possible.
func (q *queue) update(change func()) {
	w := newWork()
	q.mu.Lock()
	change()
	q.pump(w)
	q.mu.Unlock()
	w.finish()
}

// pump hands out messages until they or the consumers' credit run out. The caller holds q.mu.
func (q *queue) pump(w *work) {
	if q.gone {
		return
	}
	q.rewind()
	if q.limit > 0 {
		q.dropOldest()
	}
	q.dealByRank(w)
	for q.redeal {
		q.redeal = false
		q.dealByRank(w)
	}
	if q.expiries != nil && q.expiries.reaping != nil {
		q.reap(w)
	}
	q.trim()

	var direct *consumer
	if q.kind != namedQueue && len(q.consumers) == 1 && q.caughtUp(q.consumers[0].cursor) {
		q.overflow = q.overflow && q.durable()
		if q.gates == 0 {
			direct = q.consumers[0]
		}
	}
	q.continueReplay()
	if q.direct.Load() != direct {
		q.direct.Store(direct)
	}
}

func (q *queue) caughtUp(c *cursor) bool {
	for _, l := range q.lanes {
		if max(c[l.priority], l.head) < l.tail {
			return false
		}
	}
	return true
}

// dealByRank fills the consumers of each rank before those of the next.
func (q *queue) dealByRank(w *work) {
	if q.exclusive != nil && !q.exclusive.waiting {
		for q.serve(w, q.exclusive) {
		}
	}
	for rest := q.consumers; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].rank == rest[0].rank {
			count++
		}
		equals := rest[:count]
		if rest = rest[count:]; equals[0].browsing == nil && q.exclusive == nil {
			q.deal(w, equals)
			continue
		}
		for _, c := range equals {
			if c.browsing != nil && !c.waiting {
				q.browse(w, c)
			}
		}
	}
}

// deal gives each of the consumers a message in turn, for as long as any takes one.
// It leaves them in the order of their next turns.
func (q *queue) deal(w *work, consumers []*consumer) {
	ready, wasLoading := w.ready[:0], q.loading
	var last *consumer
	for _, c := range consumers {
		if c.waiting || c.suspended {
			continue
		}
		if q.serve(w, c) {
			ready = append(ready, c)
		} else if q.loading && !wasLoading {
			// The queue has one load at a time, so the next is another consumer's.
			last, wasLoading = c, true
		}
	}
	for all := ready; len(ready) > 0; {
		last = ready[len(ready)-1]
		kept := 0
		for _, c := range ready {
			if q.serve(w, c) {
				ready[kept] = c
				kept++
			}
		}
		if ready = ready[:kept]; kept == 0 {
			clear(all)
		}
	}
	if w.ready = ready; last != nil && len(consumers) > 1 {
		next := slices.Index(consumers, last) + 1
		slices.Reverse(consumers[:next])
		slices.Reverse(consumers[next:])
		slices.Reverse(consumers)
	}
}

// serve gives c its next message, and reports whether there was one that it took.
func (q *queue) serve(w *work, c *consumer) bool {
	for len(q.condemned) < mostCondemned {
		if c.passed != nil {
			c.passed.skip(c.cursor)
		}
		p, result := q.seek(c.cursor, false)
		if result != found {
			return false
		}
		e := &w.entry
		_ = p.chunk.read(p.index, e)
		if (e.message.Expires != 0 || p.slot().Refusals > 0) && q.removeIfDead(w, p, e) {
			continue
		}
		if !c.selects(w, p, e) {
			c.passOver(p)
			continue
		}
		var group uint64
		if len(e.message.Headers) > 0 && q.kind == namedQueue {
			group = groupOf(&e.message)
		}
		if group != 0 && q.skipsForOwner(c, group, p) {
			continue
		}
		d := w.begin(&e.message)
		q.describe(d, c, p, e)
		switch q.offer(w, c, d, e) {
		case Done:
			q.take(p)
			q.settle(p, &q.counts.Dequeued)
		case Taken:
			if group != 0 {
				q.joinGroup(group, c, p, &e.message)
			}
			q.handOver(c, d)
			return true
		case Unfit:
			q.decline(c, p, e)
		default:
			c.waiting = true
			return false
		}
	}
	return false
}

// offer passes a delivery to the consumer's receiver, unless the queue has a reason not to.
func (q *queue) offer(w *work, c *consumer, d *Delivery, e *entry) Outcome {
	p := d.place
	if c.isRemote() && !q.name.IsBridge() {
		if outcome := q.mayMove(w, c, p, e); outcome != Taken {
			return outcome
		}
	}
	if q.barsFromBacklog(c, p, d.Message) {
		return Unfit
	}
	d.unrecorded = q.needsRecordAhead(p, e)
	outcome := c.receiver.offer(w, c, d, p)
	if outcome == Later && d.unrecorded {
		q.recordAhead(c, p)
	}
	return outcome
}

// handOver follows a delivery that the consumer has taken.
func (q *queue) handOver(c *consumer, d *Delivery) {
	p := d.place
	c.served++
	c.cursor.pass(p)
	q.take(p)
	switch {
	case d.moved, q.kind == outboxQueue:
	case d.Tag == 0:
		q.settle(p, &q.counts.Dequeued)
	default:
		q.countDelivery(p)
	}
}

// decline is for a message that the consumer can never take. In a named queue it waits for another.
func (q *queue) decline(c *consumer, p place, e *entry) {
	if q.kind != namedQueue {
		q.take(p)
		q.settle(p, &q.counts.Dropped)
		return
	}
	c.passOver(p)
	if len(e.envelope) > 0 && c.receiver.maxSize > 0 {
		q.offerToRemotesAgain(p)
	}
}

func (q *queue) describe(d *Delivery, c *consumer, p place, e *entry) {
	d.Source, d.Queue, d.Position, d.Count = c.source, q.name, 0, p.slot().sent()+1
	d.Level, d.Retained, d.SubscriptionIDs = c.level(e.qos), e.retain, e.subscriptionIDs
	d.Envelope, d.consumer, d.place, d.moved, d.unrecorded = e.envelope, c, p, false, false
	if q.kind == sessionQueue || q.kind == outboxQueue {
		d.Position = p.position()
	} else if e.retain && q.kind == namedQueue {
		d.Retained = c.source.KeepRetain
	}
	if q.kind == sessionQueue && d.Position < q.session.doubtedTo && d.Level > 0 {
		d.Count = max(d.Count, 2)
	}
}
