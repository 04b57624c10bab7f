package queue

import (
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/record"
)

// Dispatch delivers whatever the queue can deliver now, and applies its bound.
func (q *Queue) Dispatch() { q.update(func() {}) }

// update takes the lock, changes the queue, and delivers whatever that has made possible.
func (q *Queue) update(change func()) {
	s := NewScratch()
	q.mu.Lock()
	change()
	q.dispatch(s)
	q.mu.Unlock()
	s.Release()
}

// dispatch hands out messages until they, or the consumers' windows, run out. Every change that may allow a delivery ends with it.
func (q *Queue) dispatch(s *Scratch) {
	if q.deleted {
		return
	}
	q.rewindToRequeued()
	if q.dropsOldest() {
		q.dropOldest(q.maxBytes())
	}
	for again := true; again; again = q.dispatchAgain {
		q.dispatchAgain = false
		q.dispatchByRank(s)
	}
	if q.expiry != nil && q.expiry.scan != nil {
		q.continueExpiryScan(s)
	}
	q.trimCache()
	q.updateDirect()
	q.runIfDelivered()
}

// rewindToRequeued moves the cursors back to the messages that have been requeued.
func (q *Queue) rewindToRequeued() {
	for _, b := range q.bands {
		if b.requeued.length() == 0 {
			continue
		}
		shared := q.sharedCursor()
		shared[b.priority] = min(shared[b.priority], b.requeued.from)
		for _, c := range q.withOwnCursors() {
			if c.browser == nil {
				c.rewind(b.priority, b.requeued)
			}
		}
		b.requeued = span{}
	}
}

// updateDirect lets new messages pass the queue by while its one consumer has caught up.
func (q *Queue) updateDirect() {
	var direct *Consumer
	if !q.config.Shared && len(q.consumers) == 1 && q.isCaughtUp(q.consumers[0].cursor) {
		q.activity.dropping = q.activity.dropping && q.config.Durable
		if q.gates == 0 {
			direct = q.consumers[0]
		}
	}
	if q.direct.Load() != direct {
		q.direct.Store(direct)
	}
}

func (q *Queue) isCaughtUp(c *cursor) bool {
	for _, b := range q.bands {
		if max(c[b.priority], b.head) < b.tail {
			return false
		}
	}
	return true
}

// dispatchByRank fills the consumers of each rank before those of the next.
func (q *Queue) dispatchByRank(s *Scratch) {
	if len(q.consumers) == 1 {
		q.fill(s, q.consumers[0])
	}
	if q.rota == nil {
		return
	}
	if q.exclusive != nil {
		q.fill(s, q.exclusive)
	}
	for _, r := range q.rota.ranks {
		switch {
		case r.value == browserRank:
			for st := r.ring.next; st != &r.ring; st = st.next {
				q.fill(s, st.consumer)
			}
		case q.exclusive == nil:
			q.roundRobin(s, r)
		}
	}
}

// fill gives one consumer or browser all that it takes.
func (q *Queue) fill(s *Scratch, c *Consumer) {
	switch {
	case c.waiting:
	case c.browser != nil:
		q.browse(s, c)
	case !c.suspended:
		for q.deliverOne(s, c) {
		}
	}
}

// roundRobin gives each consumer of a rank a message in turn, for as long as any takes one.
func (q *Queue) roundRobin(s *Scratch, r *rank) {
	ready, last := q.firstRound(s, r)
	s.ready = ready
	for len(ready) > 0 {
		last = ready[len(ready)-1]
		kept := 0
		for _, c := range ready {
			if q.deliverOne(s, c) {
				ready[kept] = c
				kept++
			}
		}
		ready = ready[:kept]
	}
	clear(s.ready)
	if last != nil {
		r.continueAfter(last.seat)
	}
}

// firstRound returns the consumers that have taken a message, and the one that has begun a load, if any has.
// The queue has one load at a time, so the next load should be for another consumer.
func (q *Queue) firstRound(s *Scratch, r *rank) (ready []*Consumer, loader *Consumer) {
	ready, wasLoading := s.ready[:0], q.cache.loading
	for next := r.ring.next; next != &r.ring; {
		c := next.consumer
		next = next.next
		if c.waiting || c.suspended {
			c.seat.unlink()
			continue
		}
		if q.deliverOne(s, c) {
			ready = append(ready, c)
			continue
		}
		if q.cache.loading && !wasLoading {
			loader, wasLoading = c, true
		}
		// The rest would find nothing either, if no message is available or if they all look in the same place.
		if !c.waiting && (q.depth == q.acquired || q.rota.ownCursors.Len() == 0) {
			break
		}
	}
	return ready, loader
}

// deliverOne gives a consumer its next message, and reports whether there was one that it took.
func (q *Queue) deliverOne(s *Scratch, c *Consumer) bool {
	for !q.awaitsDeadLettering() {
		if c.unwanted != nil {
			c.skipUnwanted()
		}
		r, result := q.seek(c.cursor)
		if result != found {
			return false
		}
		e := &s.entry
		r.chunk.read(r.index, e)
		if (e.Message.Expires != 0 || r.slot().Nacks > 0) && q.removeIfDead(s, r, e) {
			continue
		}
		verdict, group := q.judge(s, c, e, r.slot().Deliveries)
		if verdict == GroupOfAnother {
			q.noteSkipped(c, group, r)
		}
		if verdict == Denied && q.isDeniedToAllMembers(e.Message.Dest) {
			q.remove(r, Dropped)
			continue
		}
		if verdict != Gets {
			c.passOver(r)
			continue
		}
		d := s.begin(&e.Message)
		q.describe(d, c, r, e)
		d.FirstOfGroup = group != 0 && !q.isGroupOf(c, group)
		switch q.offer(s, c, d, e) {
		case Accepted:
			if group != 0 {
				q.joinGroup(group, c, r, &e.Message)
			}
			q.handOver(c, d)
			return true
		case Duplicate:
			q.remove(r, Consumed)
		case Declined:
			q.decline(c, r, e)
		default:
			c.waiting = true
			return false
		}
	}
	return false
}

// judge decides whether a message is for a consumer, and returns the key of the message's group, or 0.
func (q *Queue) judge(s *Scratch, c *Consumer, e *record.Entry, deliveries uint16) (verdict Verdict, group uint64) {
	if !c.selects(s, e, deliveries) {
		return NotSelected, 0
	}
	if q.config.Shared && e.Message.Dest.Kind == name.Topic && c.window.recipient.denies(e.Message.Dest) {
		return Denied, 0
	}
	if len(e.Message.Headers) > 0 && q.config.Shared {
		group = groupOf(&e.Message)
	}
	if group != 0 && q.isGroupOfAnother(c, group) {
		return GroupOfAnother, group
	}
	return Gets, group
}

// SetMembers says how many members a shared subscription has, connected or not. Any other queue has none.
func (q *Queue) SetMembers(count int) {
	before := q.members.Swap(int32(count))
	if count >= int(before) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	// The next dispatch has to drop what the others have passed over for the sake of the member that has left.
	for _, c := range q.consumers {
		if c.isLocal() && c.hasOwnCursor() && c.window.recipient.ChecksACL.Load() {
			*c.cursor, c.unwanted = *q.cursor, nil
		}
	}
}

// isDeniedToAllMembers reports whether the queue is a shared subscription's, and no member may have a topic's messages.
// They were never meant for it then, and would otherwise pile up for as long as it exists.
func (q *Queue) isDeniedToAllMembers(topic name.Name) bool {
	denied := 0
	for _, c := range q.consumers {
		if c.isLocal() && c.window.recipient.denies(topic) {
			denied++
		}
	}
	return denied == int(q.members.Load())
}

// describe fills in what a delivery says besides its message.
func (q *Queue) describe(d *Delivery, c *Consumer, r ref, e *record.Entry) {
	d.Options, d.Queue, d.Envelope = c.options, q.config.Name, e.Envelope
	d.DeliveryQoS, d.Retained, d.SubscriptionIDs = c.qos(e.QoS), e.Retain, e.SubscriptionIDs
	d.Position, d.Count = 0, timesSent(r.slot())+1
	d.consumer, d.ref, d.kept, d.unrecorded = c, r, false, false
	if q.config.Numbered {
		d.Position = r.position()
	}
	if e.Retain && q.config.Shared {
		d.Retained = c.options.KeepRetain
	}
	if q.resend != nil && d.DeliveryQoS > 0 && r.position() < q.resend.doubtedTo {
		d.Count = max(d.Count, 2)
	}
}

// offer passes a delivery to the consumer's window, unless the queue has a reason not to.
func (q *Queue) offer(s *Scratch, c *Consumer, d *Delivery, e *record.Entry) Outcome {
	r := d.ref
	if c.isProxy() {
		outcome := q.mayForward(s, c, r, e)
		if outcome != Accepted {
			return outcome
		}
	}
	if q.resend != nil && r.position() < q.resend.checkedTo && !c.window.recipient.mayReceive(d.Dest) {
		return Declined
	}
	d.unrecorded = q.needsRecordAhead(r, e)
	outcome := c.window.offer(s, c, d)
	if outcome == Deferred && d.unrecorded {
		q.recordAhead(c, r)
	}
	return outcome
}

// handOver follows a delivery that the consumer has accepted.
func (q *Queue) handOver(c *Consumer, d *Delivery) {
	r := d.ref
	c.delivered++
	c.cursor.pass(r)
	q.acquire(r)
	switch {
	case d.kept, q.config.Verbatim:
	case d.Tag == 0:
		q.settle(r, Consumed)
	default:
		q.countDelivery(r)
	}
}

// decline is for a message that the consumer can never take. In a shared queue it waits for another.
func (q *Queue) decline(c *Consumer, r ref, e *record.Entry) {
	if !q.config.Shared {
		q.remove(r, Dropped)
		return
	}
	c.passOver(r)
	if len(e.Envelope) > 0 && c.window.maxSize > 0 {
		q.offerToProxiesAgain(r)
	}
}

// A deliveredTask waits until a queue's one consumer has reached a cursor.
type deliveredTask struct {
	goal cursor
	run  func()
}

// AfterDelivered runs a task in the background once the queue's one consumer has been sent
// everything that the queue holds now. It replaces an earlier task that has not run.
func (q *Queue) AfterDelivered(task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.afterDelivered = &deliveredTask{q.tails(), task}
	q.runIfDelivered()
}

func (q *Queue) runIfDelivered() {
	task := q.afterDelivered
	if task == nil || len(q.consumers) != 1 {
		return
	}
	for _, b := range q.bands {
		if max(q.consumers[0].cursor[b.priority], b.head) < task.goal[b.priority] {
			return
		}
	}
	q.afterDelivered = nil
	q.env.host.Go(task.run)
}

// dropsOldest reports whether the queue keeps to maxBytes by dropping messages.
func (q *Queue) dropsOldest() bool {
	return q.isBoundByShare() || q.rules.MaxBytes > 0 && q.rules.Overflow == policy.DropOldest
}
