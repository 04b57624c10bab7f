package core

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

type queueKind uint8

// The values are stored, so they never change.
const (
	volatileQueue   queueKind = 0 // a non-durable subscriber's backlog, in memory only
	namedQueue      queueKind = 1
	sessionQueue    queueKind = 2 // a persistent session's
	subscriberQueue queueKind = 3 // a durable subscription's
	outboxQueue     queueKind = 4 // a link's numbered messages
)

// A queue is an ordered backlog and the consumers that take from it.
// While idle it has no goroutine, timer or buffer: there may be a million.
type queue struct {
	broker *Broker
	id     uint64
	kind   queueKind
	name   name.Name    // of a named queue
	label  string       // of any other, for people
	quota  atomic.Int64 // bytes past which it admits no message, or 0
	rules  atomic.Pointer[rules]
	wild   bool // it serves the consumers of the names that its own matches

	session    *Session // whose backlog it is, if any
	subscriber *subscriber

	// These are guarded by Broker.mu.
	feeds    []*binding // what fills a consumer queue or a durable subscription
	owned    bool       // it is a consumer queue that a client has subscribed to here
	mirrored bool       // it is a consumer queue that a client has subscribed to at another gateway
	members  int        // of a shared subscription

	// reserved is the bytes that a durable queue holds or has admitted, or far below
	// zero once it is deleted. A publisher learns both from one atomic add.
	reserved atomic.Int64
	// line is the publishers that wait for room, or nil. It changes under mu.
	line atomic.Pointer[line]
	// direct is the only consumer while nothing waits ahead of a new message,
	// which may then go straight to it, without the lock.
	direct atomic.Pointer[consumer]
	// consumed is whether it has a consumer.
	consumed atomic.Bool
	// selectors are its consumers', if it is selectorAware.
	selectors atomic.Pointer[[]*selector.Selector]

	mu           sync.Mutex
	lanes        []*lane     // the most urgent first
	consumers    []*consumer // by rank, then by whose turn it is
	exclusive    *consumer
	groups       *groups
	expiries     *expiries // nil if no message expires
	condemned    []held    // on their way to the dead-letter queue
	cursor       cursor    // of all consumers that take any message
	replays      *replays  // nil unless a subscription is being sent its retained values
	gates        int       // first pages of replays in the log, which new messages must not overtake
	recording    int       // commits under way that count deliveries ahead
	lag          *lag      // of a volatile queue, once it has held a message
	depth        int64
	size         int64
	limit        int64 // bytes past which a durable queue drops its oldest messages, or 0
	taken        int64 // of depth
	counts       Counts
	reported     Counts // as of the last line in the log
	deadLettered int64  // since then
	reportedSize int64  // of an absent client's backlog, when that was last logged
	cached       int    // the weight of the chunks whose data is in memory
	reloading    *chunk // the one whose data is being read again
	unreadable   error  // why its last load failed
	lastUsed     int64
	vacated      int64 // when a consumer of its own last left

	dirty        []*chunk
	settledCount int64 // since a commit last took the dirty chunks
	settledSize  int64

	selectorAware bool
	wasConsumed   bool // by a consumer of its own
	abandoned     bool // its group is over, so all that it holds is to be dead-lettered
	gone          bool
	loading       bool
	redeal        bool // a consumer has gone back to messages that it had passed over
	busy          bool // has moved a message since the last sweep
	overflow      bool // has dropped a message since it was last empty, or swept

	stored storedState // the committer owns it
}

// Counts are what has happened to a destination's messages since the gateway started.
type Counts struct {
	Enqueued, Dequeued, Expired, Dropped int64
}

const deletedReservation = math.MinInt64 / 2

func (q *queue) String() string {
	if q.kind == namedQueue {
		return q.name.String()
	}
	return q.label
}

func (q *queue) durable() bool { return q.kind != volatileQueue }

// isPrivate reports whether the queue is a persistent session's or a durable subscription's.
func (q *queue) isPrivate() bool { return q.kind == sessionQueue || q.kind == subscriberQueue }

// take reserves an available message for a consumer or a commit. The caller holds q.mu.
func (q *queue) take(p place) {
	p.slot().state = taken
	q.busy = true
	q.taken++
	p.chunk.available--
	if p.chunk.available == 0 && p.chunk.stored {
		q.dropData(p.chunk) // a redelivery reads it again, so that a deep prefetch costs no memory
	}
}

// giveBack makes a taken message available again, in its old position. The caller holds q.mu, and pumps.
func (q *queue) giveBack(p place) {
	if q.gone {
		return
	}
	p.slot().state = available
	p.chunk.available++
	q.taken--
	p.chunk.lane.lookAgainAt(p.span())
	q.forgetIfIdle(p.chunk)
	if q.expiries != nil {
		q.noteExpiry(1) // a reaping may have passed it by
	}
}

// settle removes a taken message for good, and adds it to count. The caller holds q.mu.
func (q *queue) settle(p place, count *int64) {
	if q.gone {
		return
	}
	ch, size := p.chunk, int64(p.slot().size)
	p.slot().state = settled
	ch.live--
	q.count(count)
	q.depth--
	q.taken--
	q.size -= size
	if !q.durable() {
		q.settleVolatile(ch)
		return
	}
	q.reserved.Add(-size)
	q.wakeFirstInLine()
	q.settledCount++
	q.settledSize += size
	q.markDirty(ch)
}

// markDirty has the chunk's progress ride on the next commit. The caller holds q.mu.
func (q *queue) markDirty(ch *chunk) {
	if ch.dirty || !ch.stored {
		return
	}
	ch.dirty = true
	if q.dirty = append(q.dirty, ch); len(q.dirty) == 1 {
		q.broker.log.markDirty(q)
	}
}

// dropOldest keeps a durable queue within its limit, the least urgent lane first. The caller holds q.mu.
func (q *queue) dropOldest() {
	for i := len(q.lanes) - 1; i >= 0 && q.size > q.limit && q.depth > 1; {
		l := q.lanes[i]
		switch p, result := l.seek(&q.cursor[l.priority], false); result {
		case found:
			q.take(p)
			q.settle(p, &q.counts.Dropped)
			q.overflow = true
		case exhausted:
			i--
		case onDisk:
			return
		}
	}
}

// discard ends the queue, and returns how many messages it held.
func (q *queue) discard() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.gone = true
	if q.reserved.Load() >= 0 {
		q.reserved.Add(deletedReservation - q.size) // what is left above that is still on its way to the store
	}
	q.wakeFirstInLine()
	q.direct.Store(nil)
	q.reportDrops()
	q.endSpill()
	for _, l := range q.lanes {
		for _, ch := range l.chunks {
			q.dropData(ch)
		}
		l.chunks = nil
	}
	q.consumers, q.exclusive, q.replays, q.dirty = nil, nil, nil, nil
	return q.depth
}

// reportDrops logs the losses since it last did. The caller holds q.mu.
func (q *queue) reportDrops() {
	log := &q.broker.opts.Log
	if lost := q.counts.Dropped - q.reported.Dropped; lost > 0 {
		bound := q.limit
		if !q.durable() {
			bound = q.broker.limits().MaxSubscriberBytes
		}
		log.Warn().Stringer("queue", q).Int64("messages", lost).Int64("limit", bound).
			Msg("dropped messages at a backlog's limit (max_bytes, limits.max_session_bytes or limits.max_subscriber_bytes), or that its only subscriber may not or cannot take")
	}
	if expired := q.counts.Expired - q.reported.Expired; expired > 0 {
		log.Info().Stringer("queue", q).Int64("messages", expired).Msg("messages expired")
	}
	if q.deadLettered > 0 {
		log.Warn().Stringer("queue", q).Int64("messages", q.deadLettered).Stringer("to", q.deadLetterQueue()).Msg("dead-lettered messages")
	}
	q.reported, q.deadLettered = q.counts, 0
}

// discardLate counts messages that the queue had admitted when it was deleted, and that reach it only now. The caller holds q.mu.
func (q *queue) discardLate(count, size int64) {
	q.depth += count
	q.reserved.Add(-size)
}
