package core

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// settleTime is how long a queue must have been without a matching consumer of its own before a message that came over a bridge moves on.
const settleTime = time.Second

// A Remote makes a Source stand for another gateway. What it takes is moved to spools, in one commit.
type Remote struct {
	// Forward appends a delivery's next legs, and answers Taken, Unfit or Later. It is called with the queue's lock held.
	Forward func(legs []*Leg, d *Delivery) ([]*Leg, Outcome)
	// Admits says which queues it takes from, among those that the Source names. It must not call the core.
	Admits func(queue name.Name) bool
	// Exact says that the Source's Name is one queue's, though it may have wildcards.
	Exact bool
	// MaxSize is that of its Demand.
	MaxSize int
	// Consumer says that it is a consumer at that gateway, and counts as one here.
	Consumer bool
}

// A Waiter is a consumer whose delivery was put off with Later.
type Waiter struct{ consumer *consumer }

// Waiter returns what is to be woken when the delivery can go on.
func (d *Delivery) Waiter() Waiter { return Waiter{d.consumer} }

// Wake has messages offered to the waiters again. The caller holds none of the core's locks.
func Wake(waiters ...Waiter) {
	w := newWork()
	for _, waiter := range waiters {
		waiter.consumer.wake(w)
	}
	w.finish()
}

// A mover is the Sink of every Remote. It stages moves in whichever goroutine pumps the queue.
type mover struct {
	receiver *Receiver

	mu      sync.Mutex
	staging *Client
	moved   []held // in the open unit
	weight  int    // in the log
	legs    []*Leg
	targets []target
}

// NewMover returns a Receiver for sources that have a Remote.
func (c *Client) NewMover() *Receiver {
	m := &mover{staging: c.broker.internalClient()}
	m.receiver = c.NewReceiver(m, AckNone, 0)
	return m.receiver
}

func (m *mover) Offer(d *Delivery) (outcome Outcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u := m.staging.unit; m.weight >= clientWeight || u != nil && u.weight >= clientWeight {
		return Full
	}
	for {
		if m.legs, outcome = d.Source.Remote.Forward(m.legs[:0], d); outcome != Taken {
			return outcome
		}
		if m.targets = appendLegs(m.targets[:0], m.legs); reserve(m.targets, d.Message, nil) == nil {
			break
		}
	}
	m.staging.stageMessage(d.Message, m.staging.openUnit().keep(m.targets)).history = d.History()
	m.moved, d.moved = append(m.moved, held{place: d.place}), true
	return Taken
}

func (m *mover) Flush() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.moved) == 0 {
		return
	}
	c := m.staging
	c.settleInCommit(m.moved)
	weight := c.unit.weight
	m.moved, m.weight = make([]held, 0, min(len(m.moved), chunkMessages)), m.weight+weight
	c.stage(op{then: func(w *work) {
		m.mu.Lock()
		m.weight -= weight
		m.mu.Unlock()
		m.receiver.resume(w)
	}})
	c.submit()
}

func (*mover) Lagging() {}

func (c *consumer) isRemote() bool { return c.source != nil && c.source.Remote != nil }

func (c *consumer) isLocal() bool { return c.browsing == nil && !c.isRemote() && !c.suspended }

// mayMove decides whether a remote consumer takes a message. The caller holds q.mu.
func (q *queue) mayMove(w *work, c *consumer, p place, e *entry) Outcome {
	crossed := len(e.envelope) > 0
	if !c.source.Remote.mayFit(q.name, &e.message, crossed) {
		return Unfit
	}
	if !crossed {
		return Taken
	}
	// A message that came over a bridge stays for the consumers here.
	if slices.ContainsFunc(q.consumers, func(local *consumer) bool {
		return local.isLocal() && local.selects(w, p, e) && !local.foundTooLarge(p)
	}) {
		return Unfit
	}
	if wait := settleTime - time.Duration(w.now-q.vacated)*time.Millisecond; wait > 0 {
		time.AfterFunc(min(wait, settleTime), func() { Wake(Waiter{c}) })
		return Later
	}
	return Taken
}

// mayFit judges a message's packet, whose exact length only the far consumer knows. A doubtful
// message gets one try, so that it cannot go back and forth between consumers that all decline it.
func (r *Remote) mayFit(queue name.Name, m *message.Message, crossed bool) bool {
	const packetOverhead = 32
	switch {
	case r.MaxSize == 0:
		return true
	case crossed:
		return packetOverhead+len(queue.Path)+len(m.Dest.Path)+2*len(m.Headers)+len(m.Body) <= r.MaxSize
	}
	return len(m.Body) < r.MaxSize
}

// foundTooLarge reports whether a consumer that limits its packets has passed over a message that is still available.
func (c *consumer) foundTooLarge(p place) bool {
	priority, position := p.chunk.lane.priority, p.position()
	if c.receiver.maxSize == 0 {
		return false
	}
	return position < c.cursor[priority] || c.passed != nil && c.passed[priority].overlap(p.span()).length() > 0
}

// offerToRemotesAgain is for a message that the remote consumers may have left for one here, which has declined it. The caller holds q.mu.
func (q *queue) offerToRemotesAgain(p place) {
	for _, c := range q.consumers {
		if c.isRemote() && c.cursor != &q.cursor {
			c.rewind(p.chunk.lane.priority, p.span())
			q.redeal = true
		}
	}
}

// vacate notes that a local consumer has left, so that what was kept for it may move on. The caller holds q.mu.
func (q *queue) vacate(now int64) {
	q.vacated = now
	for _, c := range q.consumers {
		if c.isRemote() && c.cursor != &q.cursor {
			*c.cursor, c.passed = cursor{}, nil
		}
	}
}

// An Appetite is how many more messages a named queue has use for, of those that meet some Demand.Criteria.
type Appetite struct {
	// Consumed says that it has consumers of its own with those criteria, or had a consumer a moment ago.
	Consumed bool
	// Free is the places in the windows of those consumers that wait for a message.
	Free    int64
	Served  int64 // messages that those consumers have taken
	Waiting int64 // messages that no consumer has taken
	Room    int64 // bytes that its policy still admits
}

// Appetite hands out what the queue has, and says what it wants then. Criteria of 0 stand for all its consumers.
func (b *Broker) Appetite(n name.Name, criteria uint64) (a Appetite) {
	q := b.findQueue(n)
	if q == nil {
		return Appetite{Room: math.MaxInt64}
	}
	w := newWork()
	defer w.finish()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pump(w)
	a = Appetite{Waiting: q.depth - q.taken, Room: q.room()}
	a.Consumed = q.wasConsumed && w.now-q.vacated < settleTime.Milliseconds()
	for _, c := range q.consumers {
		if !c.isLocal() || criteria != 0 && criteria != c.source.criteria {
			continue
		}
		a.Consumed = true
		a.Served += c.served
		if !c.waiting && !q.loading && (q.exclusive == nil || q.exclusive == c) {
			a.Free += int64(c.receiver.free())
		}
	}
	return a
}

func (r *Receiver) free() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mode == AckNone {
		return r.window
	}
	return max(r.credit, 0)
}
