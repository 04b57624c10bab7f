package queue

import (
	"math"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

// browserRank puts browsers first, so that they see what the consumers are about to take.
const browserRank = math.MaxInt32

// ConsumerOptions say how a subscription takes messages. All its consumers share one value, which never changes.
type ConsumerOptions struct {
	// Name is what was subscribed to, and Label is the caller's own. A Delivery leads back to both.
	Name  name.Name
	Label any
	// MaxQoS caps the QoS of its deliveries.
	MaxQoS uint8
	// KeepRetain shows it the retain flag that a message of a shared queue was published with.
	KeepRetain bool

	// The rest counts only at a shared queue. Any other holds nothing but what its consumer wants.

	Selector *selector.Selector
	// Priority ranks a queue's consumers. A lower one gets only what the higher ones have no room for.
	Priority int
	// Exclusive takes all of a queue's messages, unless an earlier exclusive consumer does.
	Exclusive bool
	// Criteria is the demand.Demand.Criteria of the consumer, by which Capacity tells it from others.
	Criteria uint64
	// Proxy is set if the consumer stands for one at another gateway.
	Proxy *ProxyOptions
	// Browse is set if the consumer only looks at the messages. It works at any queue.
	Browse *BrowseOptions
}

// A consumerSet is the consumers of a queue.
type consumerSet struct {
	consumers      []*Consumer // in no order
	rota           *rota       // is nil unless there are several
	exclusive      *Consumer
	cursor         *cursor // is shared by all consumers that take every message; see sharedCursor
	groups         *groups
	afterDelivered *deliveredTask
	vacatedAt      int64 // when a local consumer last left
	// gates counts the pages of retained values in the commit log, which new messages must not overtake.
	gates         int32
	hadLocal      bool // it has had a local consumer
	selectorAware bool
	// dispatchAgain says that a consumer has gone back to messages that it had passed over.
	dispatchAgain bool
}

// A Consumer is one Window's place at one queue.
type Consumer struct {
	queue    *Queue
	window   *Window
	options  *ConsumerOptions // nil for the one consumer of a session's topics
	selector *selector.Selector
	serial   uint64 // orders the exclusive consumers by arrival; it is 0 for others
	rank     int32  // higher ranks are filled first

	// The rest is guarded by Queue.mu.
	waiting   bool // its window will wake it when it can take more
	detached  bool
	suspended bool    // its client's ACL does not cover the queue
	hasGroups bool    // it may own message groups
	seat      *seat   // is nil unless the queue has a rota
	cursor    *cursor // the queue's, or its own once it passes over a message
	// unwanted has, for each band, a run ahead of the cursor in which the consumer has found nothing for itself. Without it,
	// each redelivery near the head would send a selector through the whole backlog again, and it might never reach the tail.
	unwanted *spans
	// skipped covers the messages that it has passed over only because another consumer has their groups.
	skipped   *spans
	browser   *browser
	delivered int64
}

// spans has a span for each band.
type spans [len(cursor{})]span

// Attach adds a consumer that delivers into a window. If the queue may hold messages
// already, the consumer gets nothing until the window is resumed.
func (q *Queue) Attach(w *Window, options *ConsumerOptions) *Consumer {
	c := &Consumer{queue: q, window: w, options: options}
	c.suspended = q.config.Shared && !w.recipient.mayReceive(q.Name())
	q.mu.Lock()
	defer q.mu.Unlock()
	c.cursor = q.sharedCursor()
	switch {
	case options == nil:
	case options.Browse != nil:
		c.beginBrowsing()
	case q.config.Shared:
		c.selector, c.rank = options.Selector, int32(min(max(options.Priority, math.MinInt32), browserRank-1))
		if options.Exclusive {
			c.serial = q.env.ids.Next()
		}
	}
	q.addConsumer(c)
	if c.serial != 0 && q.exclusive == nil && !c.suspended {
		q.exclusive = c
	}
	q.hadLocal = q.hadLocal || c.isLocal()
	q.consumersChanged()
	q.direct.Store(nil)
	c.waiting = q.depth > 0 || !q.config.Shared || c.browser != nil || q.afterDelivered != nil
	if c.waiting {
		w.awaitRoom(c)
	}
	return c
}

// Detach removes the consumer. What it has not acknowledged stays in its window.
func (c *Consumer) Detach(s *Scratch) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	c.detached = true
	q.removeConsumer(c)
	// A dispatch may have to ask every consumer that has a selector, so it is left out if no other consumer can gain.
	isMissed := q.rota == nil || q.rota.proxies > 0 || c.hasGroups || c.serial != 0
	if q.exclusive == c {
		q.chooseExclusive()
	}
	q.releaseGroups(c)
	if q.mayHaveKeptMessages(c) {
		q.vacate(s.Now)
	}
	q.consumersChanged()
	q.activity.lastUsed = s.Now
	if isMissed {
		q.dispatch(s)
	}
	if len(q.consumers) == 0 && q.depth == 0 && q.config.Resumable {
		q.cursor, q.consumers = nil, nil // There may be a million absent sessions.
	}
}

// sharedCursor returns the queue's cursor, which is made if need be. A queue that has a consumer has a cursor.
func (q *Queue) sharedCursor() *cursor {
	if q.cursor == nil {
		q.cursor = new(cursor)
	}
	return q.cursor
}

// Suspend stops the consumer's deliveries without holding up any other consumer, or lets them go on.
func (c *Consumer) Suspend(s *Scratch, suspended bool) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.hasOwnCursor() && c.browser == nil { // the new ACL may allow what it has passed over
		*c.cursor, c.unwanted = *q.sharedCursor(), nil
		defer q.dispatch(s)
	}
	if c.suspended == suspended {
		return
	}
	c.suspended = suspended
	c.awaitTurn()
	q.chooseExclusive()
	q.releaseGroups(c)
	q.consumersChanged()
	q.vacate(s.Now)
	q.dispatch(s)
}

// Wake has messages offered to a consumer again, after its Sink has answered Deferred. The caller holds no queue's lock.
func (c *Consumer) Wake(s *Scratch) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	c.waiting = false
	if !c.detached {
		c.awaitTurn()
		q.dispatch(s)
	}
}

// Wake wakes some consumers, and sends what that has delivered.
func Wake(consumers ...*Consumer) {
	s := NewScratch()
	defer s.Release()
	for _, c := range consumers {
		c.Wake(s)
	}
}

// SetSelectorAware says whether publishers need to know the selectors of the queue's consumers; see Filter.
func (q *Queue) SetSelectorAware(aware bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.selectorAware = aware
	q.consumersChanged()
}

// consumersChanged updates what publishers know of the consumers.
func (q *Queue) consumersChanged() {
	q.consumed.Store(len(q.consumers) > 0)
	if !q.selectorAware {
		return
	}
	var selectors []*selector.Selector
	for _, c := range q.consumers {
		if c.browser == nil && !c.suspended {
			selectors = append(selectors, c.selector)
		}
	}
	q.selectors.Store(&selectors)
}

// chooseExclusive gives the queue to the exclusive consumer that came first, if there is one.
func (q *Queue) chooseExclusive() {
	q.exclusive = nil
	for _, c := range q.consumers {
		if c.serial != 0 && !c.suspended && (q.exclusive == nil || c.serial < q.exclusive.serial) {
			q.exclusive = c
		}
	}
}

func (c *Consumer) isProxy() bool { return c.options != nil && c.options.Proxy != nil }

// isLocal reports whether the consumer takes messages for a client of this gateway.
func (c *Consumer) isLocal() bool { return c.browser == nil && !c.isProxy() && !c.suspended }

// qos returns the QoS at which the consumer gets a message that its queue holds at some QoS.
func (c *Consumer) qos(held uint8) uint8 {
	if c.options != nil {
		return min(held, c.options.MaxQoS)
	}
	return held
}

// selects reports whether the consumer's selector matches a message that has had some deliveries.
func (c *Consumer) selects(s *Scratch, e *record.Entry, deliveries uint16) bool {
	if c.selector == nil {
		return true
	}
	s.fields = selector.MessageFields{Message: &e.Message, Deliveries: int(deliveries)}
	return c.selector.Matches(&s.fields)
}

// passOver leaves a message for the other consumers.
func (c *Consumer) passOver(r ref) {
	if !c.hasOwnCursor() {
		c.cursor = new(*c.queue.cursor)
		if c.seat != nil {
			c.queue.rota.ownCursors.Add(c)
		}
	}
	c.cursor.pass(r)
}

func (c *Consumer) hasOwnCursor() bool { return c.cursor != c.queue.cursor }

// rewind moves the consumer's own cursor back to some positions that it must look at again.
// Of what it has passed, it keeps the longest run that those positions leave untouched.
func (c *Consumer) rewind(priority uint8, again span) {
	reached := c.cursor[priority]
	c.cursor[priority] = min(reached, again.from)
	if c.unwanted == nil {
		if reached <= again.to {
			return
		}
		c.unwanted = new(spans)
	}
	old := c.unwanted[priority]
	best := span{again.to, reached}
	for _, part := range [...]span{old.overlap(span{c.cursor[priority], again.from}), old.overlap(span{again.to, old.to})} {
		if part.length() > best.length() {
			best = part
		}
	}
	c.unwanted[priority] = best
}

// skipUnwanted moves the cursor to the end of an unwanted run that it stands in.
func (c *Consumer) skipUnwanted() {
	for priority, run := range c.unwanted {
		if run.from <= c.cursor[priority] && c.cursor[priority] < run.to {
			c.cursor[priority] = run.to
		}
	}
}
