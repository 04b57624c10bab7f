package queue

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/policy"
)

// ErrDeleted means that a target's queue has just been deleted, so that the caller must work out its targets again.
var ErrDeleted = errors.New("the queue has been deleted")

// A FullError says that a queue's quota has no room for a message, or for a transaction. It wraps limit.ErrFull.
type FullError struct {
	Queue       *Queue
	Size, Quota int64
}

// NoRoomFor returns the refusal of size bytes by the queue's quota.
func (q *Queue) NoRoomFor(size int64) error {
	return limit.QueueBytes.Mark(&FullError{q, size, cmp.Or(q.quota.Load(), math.MaxInt64)})
}

func (e *FullError) Unwrap() error { return limit.ErrFull }

func (e *FullError) Error() string {
	key := e.Queue.currentRules().MaxBytesKey
	if e.NeverFits() {
		return fmt.Sprintf("%v in %.200s: it is sent %d bytes at once, and %s is %d; send less, or raise that", limit.ErrFull, e.Queue, e.Size, key, e.Quota)
	}
	return fmt.Sprintf("%v in %.200s: it is full, at %s of %d; consume from it, or raise that", limit.ErrFull, e.Queue, key, e.Quota)
}

// NeverFits reports whether the queue would have no room even if it were empty.
func (e *FullError) NeverFits() bool { return e.Size > e.Quota }

// Blocks reports whether the queue's rules have a publisher wait for room, instead of being refused at once.
func (e *FullError) Blocks() bool { return e.Queue.currentRules().Overflow == policy.Block }

// currentRules is for a caller that does not hold q.mu.
func (q *Queue) currentRules() Rules {
	q.mu.Lock()
	defer q.mu.Unlock()
	return *q.rules
}

// Reserves reports whether a publisher has to claim room in the queue just now.
func (q *Queue) Reserves() bool { return q.config.Reserves || q.quota.Load() > 0 }

// Quota returns the bytes past which the queue admits no message, or 0 if there is no such bound.
func (q *Queue) Quota() int64 { return q.quota.Load() }

// Room returns the bytes that the queue's quota still admits.
func (q *Queue) Room() int64 {
	quota := q.quota.Load()
	if quota == 0 {
		return math.MaxInt64
	}
	return quota - q.Bytes()
}

// Bytes returns the size of what a durable queue holds or has admitted. A message counts until it is settled.
func (q *Queue) Bytes() int64 { return max(q.reserved.Load(), 0) }

// IsDeleted reports whether the queue has been deleted, or is about to be.
func (q *Queue) IsDeleted() bool { return q.reserved.Load() < 0 }

// ClaimsRoom reports whether the publisher of a message reserves room for it in the target.
// For the other durable targets the commit does that, so that a wide fan-out costs its publisher less.
func (t *Target) ClaimsRoom(m *message.Message) bool {
	return t.Reserves && !t.Replay && m.QoS >= t.StoresFrom()
}

// A Turn says how a publisher stands toward others that wait for room. The zero Turn is that of one who has just come.
type Turn struct {
	// Waiter is the publisher's place in a line, if it has had to wait.
	Waiter *Waiter
	// Overdue says that its time is up. It then takes what room there is, since it would otherwise be refused by a queue that is not full.
	Overdue bool
}

// Reserve claims room for a message in every target that counts it, or in none. It fails with a FullError or with ErrDeleted.
// With a nil turn no quota refuses the message, and the caller may hold a queue's lock.
func Reserve(targets []Target, m *message.Message, turn *Turn) error {
	size := int64(m.Size())
	for i := range targets {
		t, q := &targets[i], targets[i].Queue
		if !t.ClaimsRoom(m) {
			continue
		}
		t.meter(1)
		total, quota := q.reserved.Add(size), q.quota.Load()
		if total < 0 {
			unreserve(targets[:i+1], m)
			return ErrDeleted
		}
		if quota > 0 && turn != nil && (total > quota || q.hasEarlierWaiter(turn)) {
			Unreserve(targets[:i+1], m)
			return q.NoRoomFor(size)
		}
	}
	return nil
}

// Unreserve undoes a Reserve. The caller holds no queue's lock.
func Unreserve(targets []Target, m *message.Message) {
	for i := range targets {
		t := &targets[i]
		if t.ClaimsRoom(m) {
			t.meter(-1)
			t.Queue.giveRoomBack(int64(m.Size()))
		}
	}
}

// unreserve is Unreserve for a caller that may hold a queue's lock. Those who wait for the room are woken in the background.
func unreserve(targets []Target, m *message.Message) {
	for i := range targets {
		t := &targets[i]
		if t.ClaimsRoom(m) {
			t.meter(-1)
			t.Queue.reserved.Add(-int64(m.Size()))
			go t.Queue.giveRoomBack(0)
		}
	}
}

// giveRoomBack is for a caller that does not hold q.mu.
func (q *Queue) giveRoomBack(size int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reserved.Add(-size)
	q.changed()
}

func (t *Target) meter(change int64) {
	if t.Hop != nil && t.Hop.Meter != nil {
		t.Hop.Meter.Add(change)
	}
}

// A line is the publishers that wait for room in one queue, the longest waiting first. It is guarded by Queue.mu.
// Only the first is woken, and no publisher passes it, so that small messages cannot starve a large one.
type line struct{ waiters []*Waiter }

// A Waiter is a publisher's place in a line. It belongs to that publisher's goroutine.
type Waiter struct {
	// Ticket is its rank, which it keeps if it has to change lines. It may be changed only while the waiter is in none.
	Ticket uint64
	// Wake says that another try can end the wait. It must not block or call the core.
	Wake func()
	// Patient says that it also waits at a queue that refuses other publishers at once.
	Patient bool

	queue *Queue // in whose line it stands, or nil
	// That queue's lock guards these.
	size  int64
	woken bool
}

func compareTickets(a, b *Waiter) int { return cmp.Compare(a.Ticket, b.Ticket) }

// Join puts the waiter into the line of the queue that has refused it, where it may stand already.
func (w *Waiter) Join(full *FullError) {
	q := full.Queue
	if w.queue != q {
		w.Leave()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.queue == nil {
		q.line.CompareAndSwap(nil, new(line))
		l := q.line.Load()
		at, _ := slices.BinarySearchFunc(l.waiters, w, compareTickets)
		l.waiters = slices.Insert(l.waiters, at, w)
	}
	w.queue, w.size, w.woken = q, full.Size, false
	q.wakeFirstInLine() // room may have come since the refusal
}

// Leave takes the waiter out of its line, if it is in one, and lets the next one try.
func (w *Waiter) Leave() {
	q := w.queue
	if q == nil {
		return
	}
	w.queue = nil
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line.Load()
	at, _ := slices.BinarySearchFunc(l.waiters, w, compareTickets)
	switch {
	case len(l.waiters) == 1:
		q.line.Store(nil)
	case at == 0:
		l.waiters[0] = nil
		l.waiters = l.waiters[1:]
	default:
		l.waiters = slices.Delete(l.waiters, at, at+1)
	}
	q.wakeFirstInLine()
}

// IsDue reports whether another try can end the wait of a waiter that is in a line.
func (w *Waiter) IsDue() bool {
	q := w.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.line.Load().waiters[0] == w && q.canAnswer(w)
}

// canAnswer reports whether the queue would now take a waiter's messages, or refuse them for good.
func (q *Queue) canAnswer(w *Waiter) bool {
	return q.Room() >= w.size || q.deleted || w.size > q.quota.Load() || q.rules.Overflow != policy.Block && !w.Patient
}

// wakeFirstInLine is called whenever room may have come.
func (q *Queue) wakeFirstInLine() {
	l := q.line.Load()
	if l == nil {
		return
	}
	first := l.waiters[0]
	if !first.woken && q.canAnswer(first) {
		first.woken = true
		first.Wake()
	}
}

// hasEarlierWaiter reports whether the queue's room is for a publisher that has waited longer. The caller does not hold q.mu.
func (q *Queue) hasEarlierWaiter(turn *Turn) bool {
	if q.line.Load() == nil || turn.Overdue {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.line.Load()
	return l != nil && q.rules.Overflow == policy.Block && (turn.Waiter == nil || l.waiters[0].Ticket < turn.Waiter.Ticket)
}
