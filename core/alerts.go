package core

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
)

// An AlertKind is a kind of thing that an operator should look at. The HTTP API calls alerts troubles.
type AlertKind uint8

// These are the kinds of alert about queues and subscribers.
const (
	AbsentBacklog AlertKind = iota // a session or durable subscription has no client, and holds much
	DeadLetters                    // a queue holds dead letters
	FullQueue
	PilingUp // a backlog has consumers, and they are stuck or too slow
	SlowSubscriber
	Unconsumed // a queue holds messages, and has no consumer
	Unreadable // a backlog is held up by a record that cannot be read
	alertKinds
)

// alertNames are part of the HTTP API.
var alertNames = [alertKinds]string{
	AbsentBacklog: "absent_backlog", DeadLetters: "dead_letters", FullQueue: "full_queue", PilingUp: "piling_up",
	SlowSubscriber: "slow_subscriber", Unconsumed: "unconsumed", Unreadable: "unreadable",
}

func (kind AlertKind) String() string { return alertNames[kind] }

const (
	maxAlertsOfKind = 50
	// alertLife is how long a subscriber is shown as slow after its last loss.
	alertLife = time.Minute
)

// An Alert is one thing that an operator should look at.
type Alert struct {
	Kind AlertKind
	// Subject is a queue's name as name.Parse reads it, or else describes a subscriber.
	Subject string
	// Messages is how many it holds, or for a slow subscriber, how many that has lost.
	Messages int64
}

func (kind AlertKind) messages(status *queue.Status) int64 {
	if kind == SlowSubscriber {
		return status.Overflowed
	}
	return status.Depth
}

// A kindSet has one bit for each AlertKind.
type kindSet uint32

// deleted marks a destination that is gone, so that a sweep which is still visiting it cannot count it again.
const deleted = kindSet(1) << alertKinds

func (kind AlertKind) bit() kindSet { return 1 << kind }

func (s kindSet) has(kind AlertKind) bool { return s&kind.bit() != 0 }

// alertState is what the alerts keep in each destination.
type alertState struct {
	// raised is the kindSet under which the destination is counted. It changes under alerts.mu.
	raised atomic.Uint32

	// The other fields belong to the sweeper.

	// warnedBytes is roughly the size of an absent client's backlog when that was last logged.
	warnedBytes float32
	trend       *trend // is nil unless it has both messages and consumers
	// lostAt is roughly when the destination last dropped a message at its limit.
	lostAt int64
}

func (s *alertState) kinds() kindSet { return kindSet(s.raised.Load()) }

// A listedAlert is one of the worst of its kind.
type listedAlert struct {
	dest     *destination
	messages int64
}

// alerts are raised by whoever comes across their causes, so that to list them visits no other queue.
type alerts struct {
	mu     sync.Mutex // comes after every other lock
	counts [alertKinds]int
	worst  [alertKinds][]listedAlert // keeps a flood of one kind from hiding another
	// buffers has the buffers that have an alert, and when its cause was last seen. The sweeper finds them nowhere else.
	buffers map[*destination]int64
}

// set makes some kinds the only alerts of a destination. It takes no lock for one that stays healthy.
func (a *alerts) set(d *destination, kinds kindSet, status *queue.Status) {
	if kinds == 0 && d.alerts.kinds() == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.replace(d, kinds, status)
}

// markDeleted ends the alerts of a durable destination that has been deleted.
func (a *alerts) markDeleted(d *destination) { a.set(d, deleted, nil) }

// raise adds one alert to those of a destination.
func (a *alerts) raise(kind AlertKind, d *destination, status *queue.Status, now int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.replace(d, d.alerts.kinds()|kind.bit(), status)
	if d.isDurable() {
		return
	}
	if a.buffers == nil {
		a.buffers = map[*destination]int64{}
	}
	a.buffers[d] = now
}

// replace does the work of set. The caller holds a.mu.
func (a *alerts) replace(d *destination, kinds kindSet, status *queue.Status) {
	before := d.alerts.kinds()
	if before == deleted {
		return
	}
	d.alerts.raised.Store(uint32(kinds))
	for kind := range alertKinds {
		if before.has(kind) {
			a.counts[kind]--
		}
		if kinds.has(kind) {
			a.counts[kind]++
			a.list(kind, listedAlert{d, kind.messages(status)})
		} else if before.has(kind) {
			a.worst[kind] = slices.DeleteFunc(a.worst[kind], func(listed listedAlert) bool { return listed.dest == d })
		}
	}
}

// list puts an alert among the worst of its kind, if there is room or it can displace a lesser one. The caller holds a.mu.
func (a *alerts) list(kind AlertKind, seen listedAlert) {
	worst, least := a.worst[kind], 0
	for i := range worst {
		if worst[i].dest == seen.dest {
			worst[i] = seen
			return
		}
		if worst[i].messages < worst[least].messages {
			least = i
		}
	}
	if len(worst) < maxAlertsOfKind {
		a.worst[kind] = append(worst, seen)
	} else if worst[least].messages < seen.messages {
		worst[least] = seen
	}
}

// sweepBuffers renews the alerts of the subscribers that stay behind, and ends those whose causes are old.
func (a *alerts) sweepBuffers(now int64) {
	a.mu.Lock()
	buffers := slices.Collect(maps.Keys(a.buffers))
	a.mu.Unlock()
	for _, d := range buffers {
		a.sweepBuffer(d, new(d.Status()), now)
	}
}

func (a *alerts) sweepBuffer(d *destination, status *queue.Status, now int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !status.Deleted && (status.Dropping || status.Unreadable != nil) {
		a.buffers[d] = now
	}
	kinds := d.alerts.kinds()
	if now-a.buffers[d] > alertLife.Milliseconds() {
		kinds = 0
		delete(a.buffers, d)
	}
	a.replace(d, kinds, status)
}

// Alert implements queue.Owner.
func (d *destination) Alert(condition queue.Condition, status *queue.Status) {
	kind := SlowSubscriber
	if condition == queue.Unreadable {
		kind = Unreadable
	}
	d.broker.alerts.raise(kind, d, status, message.Now())
}

// updateAlerts is part of a sweep.
func (d *destination) updateAlerts(report *queue.SweepReport, now int64) {
	state, status := &d.alerts, &report.Status
	var kinds kindSet
	for _, kind := range [...]AlertKind{Unconsumed, DeadLetters, FullQueue, AbsentBacklog, Unreadable} {
		if d.hasCause(kind, status) {
			kinds |= kind.bit()
		}
	}
	if report.Lost && !d.isNamed() {
		state.lostAt = now
	}
	if now-state.lostAt <= alertLife.Milliseconds() {
		kinds |= SlowSubscriber.bit()
	}
	switch {
	case !d.hasCause(PilingUp, status):
		state.trend = nil
	case state.trend == nil:
		state.trend = newTrend(status, now)
	case state.trend.isPilingUp(status, now):
		kinds |= PilingUp.bit()
	}
	d.broker.alerts.set(d, kinds, status)

	if !kinds.has(AbsentBacklog) {
		state.warnedBytes = 0
	} else if float32(status.Bytes) >= 2*state.warnedBytes { // the log gets a line each time that the backlog has doubled
		state.warnedBytes = float32(status.Bytes)
		d.broker.opts.Log.Warn().Stringer("queue", d).Int64("messages", status.Depth).Int64("bytes", status.Bytes).
			Msg("an absent client has a large backlog; bring the client back, delete its session, or set limits.max_session_bytes")
	}
}

// hasCause reports whether an alert of some kind is true of the destination, as far as one snapshot can tell.
func (d *destination) hasCause(kind AlertKind, status *queue.Status) bool {
	switch {
	case kind == SlowSubscriber: // what it has lost stays lost
		return true
	case status.Deleted:
		return false
	case kind == Unreadable:
		return status.Unreadable != nil
	case status.Depth == 0:
		return false
	case kind == AbsentBacklog:
		return d.isPrivate() && !d.HasConsumer() && status.Bytes >= d.broker.largeBacklog(status.MaxBytes)
	case kind == PilingUp: // the consumers of an unreadable queue are not at fault
		return status.Consumers > 0 && status.Unreadable == nil && (d.isNamed() || d.isPrivate())
	case !d.isNamed():
		return false
	case kind == FullQueue:
		return d.Room() < status.Bytes/status.Depth
	}
	holdsDeadLetters := d.broker.limits().policies.IsDeadLetterQueue(d.Name())
	if kind == DeadLetters {
		return holdsDeadLetters
	}
	return !holdsDeadLetters && status.Consumers == 0 && !d.Name().IsBridge()
}

// largeBacklog returns the size from which an absent client's backlog is pointed out. That is well before the
// backlog fills the disk or reaches its own bound. A bound of 0 means that it has none.
func (b *Broker) largeBacklog(bound int64) int64 {
	const smallest, largest = 1 << 20, 64 << 20
	large := min(largest, max(smallest, (b.disk.free.Load()-b.limits().DiskReserve)/20))
	if bound > 0 {
		large = min(large, max(bound/2, 1))
	}
	return large
}

// Alerts returns a bounded number of each kind of alert, the worst first, and how many there are of each in all.
// Those that it lists are true now. The others were true when the sweeper last came by.
func (a Admin) Alerts() (list []Alert, counts map[AlertKind]int) {
	counts = map[AlertKind]int{}
	for kind := range alertKinds {
		worst, count := a.broker.alerts.snapshot(kind)
		for _, listed := range worst {
			status := listed.dest.Status()
			if listed.dest.hasCause(kind, &status) {
				list = append(list, Alert{kind, listed.dest.String(), kind.messages(&status)})
			} else {
				count--
			}
		}
		counts[kind] = count
	}
	slices.SortFunc(list, func(a, b Alert) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Messages, a.Messages), strings.Compare(a.Subject, b.Subject))
	})
	return list, counts
}

func (a *alerts) snapshot(kind AlertKind) (worst []listedAlert, count int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.worst[kind]), a.counts[kind]
}
