// Package queue is the engine that holds messages: one ordered backlog and its consumers, behind one lock.
//
// A message is available, acquired by a consumer, or settled. The package promises that a stored message is
// not visible before its commit, that it leaves only by being settled, that a requeued message keeps its
// position, and that a backlog costs disk and not memory. A record that cannot be read holds its queue up.
//
// It knows nothing of names' meanings, bindings or sessions. Its caller decides which queues a message goes
// to, as a list of Targets, and runs the commit log, in which a Commit is the queues' part of each commit.
//
// Lock order: Queue.mu, Window.mu, and then a Sink's own lock. No lock is held across a read or write of the store.
package queue

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

// Properties say how a queue behaves. They are fixed when it is made. A queue that has none is a buffer:
// the backlog of one subscriber, which ends with that subscriber's connection.
type Properties struct {
	// Durable says that messages reach the queue through the store, and outlive a restart.
	Durable bool
	// Shared says that any number of consumers compete for the messages, with selectors, priorities
	// and message groups. A message that one of them cannot take waits for another.
	Shared bool
	// Reserves says that a publisher always claims room in the queue first, and so learns if it has been deleted.
	// In other queues a publisher does that only while there is a quota.
	Reserves bool
	// Numbered says that each Delivery shows its message's position.
	Numbered bool
	// Resumable says that the consumer goes on with its unfinished deliveries after a reconnect,
	// as an MQTT session does. Messages of QoS 0 are kept only while it is connected.
	Resumable bool
	// Verbatim says that a message leaves only when it is acknowledged, and exactly as it came. It does not expire, and no delivery is counted.
	Verbatim bool
}

// An Owner is what a queue is to the broker. Its methods are for rare events.
type Owner interface {
	// DeadLetterQueue returns the name of the queue that this one's dead letters go to. It is called with the queue's lock held.
	DeadLetterQueue() name.Name
	// DeadLetter moves acquired messages there, and waits for the commit. It reports whether the broker still runs.
	DeadLetter([]Unacked) bool
	// Alert says that the queue has just run into a condition that an operator should see. It is called with the queue's lock held.
	Alert(Condition, *Status)
	// CountDropped says that the queue has dropped a message. It is called with the queue's lock held.
	CountDropped()
}

// A Condition is something that goes wrong in a queue by itself.
type Condition uint8

const (
	// Unreadable means that the queue is held up by a record that cannot be read.
	Unreadable Condition = iota
	// Losing means that a buffer has begun to drop messages.
	Losing
)

// Config is what a queue is made from.
type Config struct {
	Properties
	ID uint64
	// Name is set for a queue that clients know by name. Any other has a Label, which is for people.
	Name  name.Name
	Label fmt.Stringer
	Owner Owner
}

// Text is a Label that is a fixed string.
type Text string

func (t Text) String() string { return string(t) }

// Rules are the settings of a queue that a reload may change.
type Rules struct {
	// MaxBytes bounds a durable queue, unless it is 0. Overflow says what happens past it.
	MaxBytes int64
	Overflow policy.Overflow
	// MaxBytesKey names the setting that MaxBytes comes from, for errors.
	MaxBytesKey string
	Prioritized bool
	// DeadLetters is false for a queue that has nowhere to send them, as a dead-letter queue has not.
	DeadLetters       bool
	DeadLetterExpired bool
	MaxRedeliveries   int
	// Backoff is nil if the delays in Limits apply as they are.
	Backoff *policy.Backoff

	DeadLetterMessages policy.DeadLetterMessages
}

// noRules is the empty set of rules that a queue has until SetRules is called.
var noRules Rules

// shareRules returns a pointer to a read-only copy of rules. It reuses the last copy if that is equal,
// which saves memory because queues that are made one after another mostly have the same rules.
func (env *Env) shareRules(rules Rules) *Rules {
	last := env.lastRules.Load()
	if last == nil || *last != rules {
		last = new(rules)
		env.lastRules.Store(last)
	}
	return last
}

// Counts are what has happened to a queue's messages since the gateway started.
type Counts struct {
	Enqueued, Dequeued, Expired, Dropped int64
	// Overflowed is the part of Dropped that went at the queue's bound, and not because its consumer may not or cannot take it.
	Overflowed int64
}

// A Queue is an ordered backlog and the consumers that take from it.
// While it is idle it has no goroutine, timer or message in memory, since there may be a million.
//
// Its fields are in four groups, by who may touch them.
type Queue struct {
	// These never change.
	env    *Env
	config Config

	// These are atomic, for publishers, who do not take the lock. All but reserved change under mu.

	// reserved is the bytes that a durable queue holds or has admitted. It is far
	// below zero once the queue is deleted, so a publisher learns both from one atomic add.
	reserved atomic.Int64
	quota    atomic.Int64 // the bytes past which it admits no message, or 0
	line     atomic.Pointer[line]
	// direct is the only consumer while nothing waits ahead of a new message, which may then go straight to it.
	direct atomic.Pointer[Consumer]
	// selectors are those of its consumers, if the queue is selector-aware.
	selectors   atomic.Pointer[[]*selector.Selector]
	members     atomic.Int32 // see SetMembers
	consumed    atomic.Bool  // it has a consumer
	prioritized atomic.Bool

	// mu guards these. Methods that are not exported expect their caller to hold it, unless they say otherwise.
	mu      sync.Mutex
	deleted bool
	backlog
	consumerSet
	rules    *Rules // is replaced and never changed, since queues share it
	share    int64  // see SetShare
	counts   Counts
	activity activity
	// watchers are signalled at the next change; see Notify.
	watchers []chan<- struct{}

	// Only the goroutine that is writing a commit touches this.
	stored storedState
}

// A backlog is the messages of a queue.
type backlog struct {
	bands    []*band // the most urgent first
	depth    int64
	size     int64
	acquired int64 // of depth
	cache    cache
	progress progress
	// These are nil until the queue first needs them.
	expiry      *expiry
	buffer      *buffer
	resend      *resend
	deadLetters *deadLetters
	accounts    *accounts
}

// progress is what has happened to stored messages since a commit last took it.
type progress struct {
	dirty                     []*chunk
	settledCount, settledSize int64
}

// activity is what the periodic Sweep needs to know.
type activity struct {
	reported reportedCounts
	lastUsed int64
	lastGrew int64
	arrivals *rateMeter // is nil while no messages arrive
	busy     bool       // a message has been acquired since the last sweep
	dropping bool       // a message has been dropped since the queue was last caught up, or swept
}

// reportedCounts are Counts as of the last line in the log.
type reportedCounts struct{ Enqueued, Expired, Dropped, Overflowed int64 }

// deletedReservation is what reserved comes to in a deleted queue, once nothing is on its way there.
const deletedReservation = math.MinInt64 / 2

// Init makes q an empty queue. It lets an Owner have the queue as a field.
func (q *Queue) Init(env *Env, config Config) {
	q.env, q.config, q.rules = env, config, &noRules
	q.activity.lastUsed = message.Now()
	q.vacatedAt = q.activity.lastUsed
}

// Restore gives a new queue the backlog that its head record describes.
func (q *Queue) Restore(head *record.Head) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.depth, q.size = head.Depth, head.Size
	q.stored.depth, q.stored.size = head.Depth, head.Size
	q.reserved.Store(head.Size)
	q.noteExpiry(head.EarliestExpiry)
	for _, stored := range head.Bands {
		b := q.bandFor(stored.Priority)
		b.head, b.next = stored.Head, stored.Next
		b.tail, b.emptyFrom = stored.Next, stored.Next
	}
	q.env.Totals.BacklogMessages.Add(head.Depth)
	q.env.Totals.BacklogBytes.Add(head.Size)
}

// MarkDefined is for a queue that was made from its definition in the store. It is called before the commit log starts.
func (q *Queue) MarkDefined() { q.stored.defined = true }

// ID returns the queue's id, which is unique in the store for ever.
func (q *Queue) ID() uint64 { return q.config.ID }

// Name returns the name by which clients know the queue, or the zero Name if it has none.
func (q *Queue) Name() name.Name { return q.config.Name }

// Owner returns the Owner that the queue was made with.
func (q *Queue) Owner() Owner { return q.config.Owner }

// Properties returns those that the queue was made with.
func (q *Queue) Properties() Properties { return q.config.Properties }

// HasConsumer reports whether any consumer or browser is attached.
func (q *Queue) HasConsumer() bool { return q.consumed.Load() }

func (q *Queue) String() string {
	if q.config.Name.Path != "" {
		return q.config.Name.String()
	}
	return q.config.Label.String()
}

// SetRules replaces the queue's rules. If they lower its bound, the next dispatch drops what is past that.
func (q *Queue) SetRules(rules Rules) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.rules = q.env.shareRules(rules)
	q.prioritized.Store(rules.Prioritized)
	if rules.Overflow == policy.DropOldest {
		q.quota.Store(0)
	} else {
		q.quota.Store(rules.MaxBytes)
	}
	q.wakeFirstInLine()
}

// Notify has a value sent to ch, without blocking, when the backlog next changes or the queue is held up or deleted.
// A caller that stops waiting before then calls StopNotifying.
func (q *Queue) Notify(ch chan<- struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.watch(ch)
}

// StopNotifying undoes Notify, so that channels do not pile up at a queue that never changes.
func (q *Queue) StopNotifying(ch chan<- struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if at := slices.Index(q.watchers, ch); at >= 0 {
		q.watchers = slices.Delete(q.watchers, at, at+1)
	}
}

func (q *Queue) watch(ch chan<- struct{}) {
	if !slices.Contains(q.watchers, ch) {
		q.watchers = append(q.watchers, ch)
	}
}

// changed wakes all who wait for a change of the backlog.
func (q *Queue) changed() {
	q.wakeFirstInLine()
	if q.watchers == nil {
		return
	}
	for _, ch := range q.watchers {
		signal(ch)
	}
	q.watchers = nil
}

// acquire reserves an available message for a consumer or a commit.
func (q *Queue) acquire(r ref) {
	r.slot().State = record.Acquired
	q.activity.busy = true
	q.acquired++
	r.chunk.available--
	if r.chunk.available == 0 && r.chunk.stored {
		q.dropData(r.chunk) // a redelivery reads it again, so that a deep prefetch costs no memory
	}
}

// requeue makes an acquired message available again, at its old position. The caller dispatches afterwards.
func (q *Queue) requeue(r ref) {
	if q.deleted {
		return
	}
	r.slot().State = record.Available
	r.chunk.available++
	q.acquired--
	b := r.chunk.band
	b.requeued = b.requeued.including(r.span())
	q.forgetIfIdle(r.chunk)
	if q.expiry != nil {
		q.noteExpiry(longAgo) // an expiry scan may have passed the message by
	}
	q.changed()
}

// A Reason is why a message leaves its queue.
type Reason uint8

// Each reason has its own counter in Counts.
const (
	Consumed Reason = iota
	Expired
	Dropped
)

// settle removes an acquired message for good.
func (q *Queue) settle(r ref, why Reason) {
	if q.deleted {
		return
	}
	ch, size := r.chunk, int64(r.slot().Size)
	r.slot().State = record.Settled
	ch.unsettled--
	q.count(why)
	q.depth--
	q.acquired--
	q.size -= size
	if q.config.Durable {
		q.reserved.Add(-size)
		q.progress.settledCount++
		q.progress.settledSize += size
	}
	if account := ch.Account(r.index); account != message.NoAccount && q.config.Shared {
		q.charge(account, -size)
	}
	if ch.stored {
		q.markDirty(ch)
	} else if ch.unsettled == 0 {
		q.dropData(ch)
		q.forgetIfIdle(ch)
	}
	q.changed()
}

// remove acquires an available message, and settles it at once.
func (q *Queue) remove(r ref, why Reason) {
	q.acquire(r)
	q.settle(r, why)
}

// count notes that a message has left the queue, or has been kept out of it.
func (q *Queue) count(why Reason) {
	switch why {
	case Consumed:
		q.counts.Dequeued++
	case Expired:
		q.counts.Expired++
		q.env.Totals.Expired.Add(1)
	case Dropped:
		q.counts.Dropped++
		q.config.Owner.CountDropped()
	}
}

// markDirty has the next commit write a chunk's progress.
func (q *Queue) markDirty(ch *chunk) {
	if ch.dirty || !ch.stored {
		return
	}
	ch.dirty = true
	q.progress.dirty = append(q.progress.dirty, ch)
	if len(q.progress.dirty) == 1 {
		q.env.markDirty(q)
	}
}

// dropOldest keeps the queue within a bound, and takes from the least urgent band first.
func (q *Queue) dropOldest(maxBytes int64) {
	for i := len(q.bands) - 1; i >= 0 && q.size > maxBytes && q.depth > 1; {
		b := q.bands[i]
		r, result := b.seek(&q.sharedCursor()[b.priority], false)
		switch result {
		case found:
			q.remove(r, Dropped)
			q.counts.Overflowed++
			q.activity.dropping = true
		case exhausted:
			i--
		case onDisk:
			return
		}
	}
}

// Delete ends the queue, and returns how many messages it held. The records of a durable queue go by Commit.Delete.
func (q *Queue) Delete() (depth int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.releaseAccounts()
	q.deleted = true
	if q.reserved.Load() >= 0 {
		q.reserved.Add(deletedReservation - q.size) // what stays above deletedReservation is still on its way here
	}
	q.direct.Store(nil)
	q.logLosses()
	q.endSpill()
	for _, b := range q.bands {
		for _, ch := range b.chunks {
			q.dropData(ch)
		}
		b.chunks = nil
	}
	q.consumers, q.exclusive, q.afterDelivered, q.progress.dirty = nil, nil, nil, nil
	q.changed()
	return q.depth
}

// CloseIfEmpty stops a queue that Reserves from admitting messages, if it holds none and none is on its way.
// It reports whether it did. The caller then deletes the queue.
func (q *Queue) CloseIfEmpty() bool { return q.reserved.CompareAndSwap(0, deletedReservation) }

// CloseIfStill is CloseIfEmpty for a queue that may hold messages, provided that none
// of them is acquired, and that none has arrived since the last Sweep.
func (q *Queue) CloseIfStill() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	isStill := q.acquired == 0 && q.counts.Enqueued == q.activity.reported.Enqueued
	return isStill && q.reserved.CompareAndSwap(q.size, deletedReservation)
}

// discardLate counts messages that the queue had admitted when it was deleted, and that reach it only now.
func (q *Queue) discardLate(count, size int64) {
	q.depth += count
	q.reserved.Add(-size)
	q.changed()
}

// Discarded returns how many messages a deleted queue has destroyed, and whether that is all:
// those that it had admitted are still confirmed, and count when their commits reach it.
func (q *Queue) Discarded() (count int64, final bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.depth, q.reserved.Load() <= deletedReservation
}
