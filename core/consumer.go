package core

import (
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core/selector"
)

// browserRank puts browsers first, so that they see what the others are about to take.
const browserRank = math.MaxInt

// A consumer is one Receiver's place at one queue.
type consumer struct {
	queue    *queue
	receiver *Receiver
	source   *Source            // nil for a session's topics
	selector *selector.Selector // at a named queue; any other holds only what is wanted
	rank     int                // higher ones are filled first
	serial   uint64             // of an exclusive consumer, by arrival; otherwise 0

	// The rest is guarded by queue.mu.
	cursor    *cursor // the queue's, or its own if it passes over some messages
	passed    *passed // nil until a rewind takes its own cursor back
	skipped   *passed // covers what it has passed over only because another consumer has the message's group
	browsing  *browsing
	served    int64 // messages that it has taken
	hasGroups bool  // it may have some
	waiting   bool  // its receiver will say when it can take more
	removed   bool
	suspended bool // its client's grants do not cover the queue
}

// level returns the QoS at which the consumer gets a message that its queue marked so.
func (c *consumer) level(qos uint8) uint8 {
	if c.source != nil {
		return min(qos, c.source.MaxQoS)
	}
	return qos
}

func (c *consumer) selects(w *work, p place, e *entry) bool {
	if c.selector == nil {
		return true
	}
	w.fields = fields{&e.message, int(p.slot().Deliveries)}
	return c.selector.Matches(&w.fields)
}

// passOver leaves a message for the other consumers.
func (c *consumer) passOver(p place) {
	if c.cursor == &c.queue.cursor {
		c.cursor = new(c.queue.cursor)
	}
	c.cursor.pass(p)
}

// attach adds a consumer. At a queue that may hold messages already, it gets
// nothing until its receiver resumes it. The caller holds Broker.mu.
func (q *queue) attach(r *Receiver, source *Source) *consumer {
	c := &consumer{queue: q, receiver: r, source: source, cursor: &q.cursor}
	c.suspended = q.kind == namedQueue && !r.client.mayReceive(q.name)
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case source == nil:
	case source.Browse:
		c.selector, c.rank, c.cursor, c.browsing = source.Selector, browserRank, new(cursor), new(browsing)
		for _, l := range q.lanes {
			c.browsing.end[l.priority] = l.tail
		}
		if e := source.errand; e != nil {
			c.skipTo(e.selection.After)
		}
		r.browsing.Add(1)
	case q.kind == namedQueue:
		if c.selector, c.rank = source.Selector, source.Priority; source.Exclusive {
			c.serial = q.broker.newID()
		}
	}
	at := len(q.consumers)
	for at > 0 && q.consumers[at-1].rank < c.rank {
		at--
	}
	q.consumers = slices.Insert(q.consumers, at, c)
	if c.serial != 0 && q.exclusive == nil && !c.suspended {
		q.exclusive = c
	}
	q.wasConsumed = q.wasConsumed || c.isLocal()
	q.consumersChanged()
	q.direct.Store(nil)
	if c.waiting = q.depth > 0 || q.kind != namedQueue || c.browsing != nil; c.waiting {
		r.mu.Lock()
		r.needRoom = append(r.needRoom, c)
		r.mu.Unlock()
	}
	return c
}

// detach removes a consumer. What it has not acknowledged stays with its receiver. The caller holds Broker.mu, if it has a source.
func (c *consumer) detach(w *work) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	c.removed = true
	if at := slices.Index(q.consumers, c); at >= 0 {
		q.consumers = slices.Delete(q.consumers, at, at+1)
	}
	if q.exclusive == c {
		q.chooseExclusive()
	}
	q.releaseGroups(c)
	if c.isLocal() {
		q.vacate(w.now)
	}
	q.consumersChanged()
	q.lastUsed = w.now
	q.pump(w)
}

func (q *queue) chooseExclusive() {
	q.exclusive = nil
	for _, c := range q.consumers {
		if c.serial != 0 && !c.suspended && (q.exclusive == nil || c.serial < q.exclusive.serial) {
			q.exclusive = c
		}
	}
}

// suspend stops a consumer's deliveries, so that it holds no other up, or lets them go on.
func (c *consumer) suspend(w *work, suspended bool) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.suspended != suspended {
		c.suspended = suspended
		q.chooseExclusive()
		q.releaseGroups(c)
		q.consumersChanged()
		q.vacate(w.now)
		q.pump(w)
	}
}

// consumersChanged updates what publishers know of the consumers. The caller holds q.mu.
func (q *queue) consumersChanged() {
	q.consumed.Store(len(q.consumers) > 0)
	if !q.selectorAware {
		return
	}
	var wanted []*selector.Selector
	for _, c := range q.consumers {
		if c.browsing == nil && !c.suspended {
			wanted = append(wanted, c.selector)
		}
	}
	q.selectors.Store(&wanted)
}

func (c *consumer) wake(w *work) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.waiting = false; !c.removed {
		q.pump(w)
	}
}
