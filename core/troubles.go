package core

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// A TroubleKind is a kind of thing that an operator should look at.
type TroubleKind string

// The values are part of the HTTP API.
const (
	Unconsumed     TroubleKind = "unconsumed"   // a queue grows, and has no consumer
	DeadLetters    TroubleKind = "dead_letters" // a queue holds some
	FullQueue      TroubleKind = "full_queue"
	SlowSubscriber TroubleKind = "slow_subscriber"
	AbsentBacklog  TroubleKind = "absent_backlog" // a session or durable subscription has no client, and holds much
	Unreadable     TroubleKind = "unreadable"     // a backlog is held up by a record that cannot be read
)

// A Trouble is one thing that an operator should look at.
type Trouble struct {
	Kind     TroubleKind
	Subject  string // a queue as name.Parse reads it, or a subscriber
	Messages int64  // that it holds, or for a slow subscriber has lost
}

const (
	mostTroubles = 50 // of each kind
	// troubleLife is how long a trouble is shown after it was last seen.
	troubleLife = time.Minute
)

// A sighting is the last that was seen of a trouble.
type sighting struct {
	kind         TroubleKind
	queue        *queue
	at, messages int64
}

// troubles are noted by whoever comes across them, so that asking for them visits no other queue.
type troubles struct {
	mu     sync.Mutex
	byKind map[TroubleKind][]sighting // so that a flood of one kind hides no other
}

// note lets a trouble displace a lesser one of its kind. The caller holds q.mu.
func (t *troubles) note(kind TroubleKind, q *queue, now int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKind == nil {
		t.byKind = map[TroubleKind][]sighting{}
	}
	seen, list, least := sighting{kind, q, now, q.troubled(kind)}, t.byKind[kind], 0
	for i := range list {
		if list[i].queue == q {
			list[i] = seen
			return
		} else if list[i].messages < list[least].messages {
			least = i
		}
	}
	if len(list) < mostTroubles {
		t.byKind[kind] = append(list, seen)
	} else if list[least].messages < seen.messages {
		list[least] = seen
	}
}

// troubled returns a Trouble's Messages. The caller holds q.mu.
func (q *queue) troubled(kind TroubleKind) int64 {
	if kind == SlowSubscriber {
		return q.counts.Dropped
	}
	return q.depth
}

// sweep returns the troubles that are left. No sweep of the queues comes across a subscriber that stays behind, so it renews those itself.
func (t *troubles) sweep(now int64) (left []sighting) {
	t.mu.Lock()
	for kind, list := range t.byKind {
		t.byKind[kind] = slices.DeleteFunc(list, func(s sighting) bool { return now-s.at > troubleLife.Milliseconds() })
		left = append(left, t.byKind[kind]...)
	}
	t.mu.Unlock()
	for _, s := range left {
		q := s.queue
		q.mu.Lock()
		if !q.durable() && q.overflow && !q.gone {
			t.note(s.kind, q, now)
		}
		q.mu.Unlock()
	}
	return left
}

// lookForTrouble is part of a sweep. The caller holds q.mu.
func (q *queue) lookForTrouble(now int64) {
	for _, kind := range [...]TroubleKind{Unconsumed, DeadLetters, FullQueue} {
		if q.depth > 0 && q.has(kind) && (kind != Unconsumed || q.counts.Enqueued > q.reported.Enqueued) {
			q.broker.troubles.note(kind, q, now)
		}
	}
	if q.has(AbsentBacklog) {
		q.reportAbsentBacklog(now)
	} else if q.isPrivate() {
		q.reportedSize = 0
	}
	if q.has(Unreadable) {
		q.broker.troubles.note(Unreadable, q, now)
	}
	if q.counts.Dropped > q.reported.Dropped && q.kind != namedQueue {
		q.broker.troubles.note(SlowSubscriber, q, now)
	}
}

// largeBacklog returns the size from which an absent client's backlog is pointed out,
// which is well before it reaches its own bound or fills the disk. The caller holds q.mu.
func (q *queue) largeBacklog() int64 {
	const smallest, largest = 1 << 20, 64 << 20
	b := q.broker
	large := min(largest, max(smallest, (b.diskFree.Load()-b.limits().DiskReserve)/20))
	if bound := max(q.limit, q.quota.Load()); bound > 0 {
		large = min(large, max(bound/2, 1))
	}
	return large
}

// reportAbsentBacklog logs a line each time that the backlog has doubled. The caller holds q.mu.
func (q *queue) reportAbsentBacklog(now int64) {
	q.broker.troubles.note(AbsentBacklog, q, now)
	if q.size >= 2*q.reportedSize {
		q.reportedSize = q.size
		q.broker.opts.Log.Warn().Stringer("queue", q).Int64("messages", q.depth).Int64("bytes", q.size).
			Msg("an absent client has a large backlog; bring the client back, delete its session, or set limits.max_session_bytes")
	}
}

// has reports whether a trouble stands. The caller holds q.mu.
func (q *queue) has(kind TroubleKind) bool {
	if kind == Unreadable {
		return q.unreadable != nil && !q.gone
	}
	if kind == AbsentBacklog {
		return q.isPrivate() && !q.gone && len(q.consumers) == 0 && q.size >= q.largeBacklog()
	}
	if kind == SlowSubscriber || q.kind != namedQueue || q.gone || q.depth == 0 {
		return kind == SlowSubscriber
	}
	switch holdsLetters := q.broker.holdsDeadLetters(q.name); kind {
	case DeadLetters:
		return holdsLetters
	case FullQueue:
		return q.room() < q.size/q.depth
	default:
		return !holdsLetters && q.countConsumers(nil) == 0 && !q.name.IsBridge()
	}
}

// Troubles returns what has been seen lately and still stands: a bounded number of each kind, the worst first.
func (b *Broker) Troubles() (list []Trouble) {
	for _, s := range b.troubles.sweep(now()) {
		q := s.queue
		q.mu.Lock()
		if q.has(s.kind) {
			list = append(list, Trouble{s.kind, q.String(), q.troubled(s.kind)})
		}
		q.mu.Unlock()
	}
	slices.SortFunc(list, func(a, b Trouble) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Messages, a.Messages), strings.Compare(a.Subject, b.Subject))
	})
	return list
}
