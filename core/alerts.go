package core

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
)

// An AlertKind is a kind of thing that an operator should look at. The HTTP API calls alerts troubles.
type AlertKind string

// The values are part of the HTTP API.
const (
	Unconsumed     AlertKind = "unconsumed"   // a queue grows, and has no consumer
	DeadLetters    AlertKind = "dead_letters" // a queue holds dead letters
	FullQueue      AlertKind = "full_queue"
	SlowSubscriber AlertKind = "slow_subscriber"
	AbsentBacklog  AlertKind = "absent_backlog" // a session or durable subscription has no client, and holds much
	Unreadable     AlertKind = "unreadable"     // a backlog is held up by a record that cannot be read
)

const (
	maxAlertsOfKind = 50
	// alertLife is how long an alert is shown after its cause was last seen.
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
		return status.Dropped
	}
	return status.Depth
}

// An observation is the last that was seen of an alert's cause.
type observation struct {
	kind         AlertKind
	dest         *destination
	at, messages int64
}

// alerts are raised by whoever comes across their causes, so that to list them visits no other queue.
type alerts struct {
	mu     sync.Mutex                  // comes after every other lock
	byKind map[AlertKind][]observation // keeps a flood of one kind from hiding another
}

// raise notes an alert's cause. If there are too many of its kind, it displaces a lesser one.
func (a *alerts) raise(kind AlertKind, d *destination, status *queue.Status, now int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byKind == nil {
		a.byKind = map[AlertKind][]observation{}
	}
	seen, list, least := observation{kind, d, now, kind.messages(status)}, a.byKind[kind], 0
	for i := range list {
		if list[i].dest == d {
			list[i] = seen
			return
		}
		if list[i].messages < list[least].messages {
			least = i
		}
	}
	if len(list) < maxAlertsOfKind {
		a.byKind[kind] = append(list, seen)
	} else if list[least].messages < seen.messages {
		list[least] = seen
	}
}

// sweep forgets old observations, and returns those that are left.
func (a *alerts) sweep(now int64) (left []observation) {
	a.mu.Lock()
	for kind, list := range a.byKind {
		a.byKind[kind] = slices.DeleteFunc(list, func(o observation) bool { return now-o.at > alertLife.Milliseconds() })
		left = append(left, a.byKind[kind]...)
	}
	a.mu.Unlock()
	// The sweeper visits no buffer, so the alert for a subscriber that stays behind is renewed here.
	for _, o := range left {
		if o.dest.isDurable() {
			continue
		}
		status := o.dest.Status()
		if status.Dropping && !status.Deleted {
			a.raise(o.kind, o.dest, &status, now)
		}
	}
	return left
}

// Alert implements queue.Owner.
func (d *destination) Alert(condition queue.Condition, status *queue.Status) {
	kind := SlowSubscriber
	if condition == queue.Unreadable {
		kind = Unreadable
	}
	d.broker.alerts.raise(kind, d, status, message.Now())
}

// raiseAlerts is part of a sweep.
func (d *destination) raiseAlerts(report *queue.SweepReport, now int64) {
	status := &report.Status
	for _, kind := range [...]AlertKind{Unconsumed, DeadLetters, FullQueue, AbsentBacklog, Unreadable} {
		if d.hasCause(kind, status) && (kind != Unconsumed || report.Grew) {
			d.broker.alerts.raise(kind, d, status, now)
		}
	}
	if report.Lost && !d.isNamed() {
		d.broker.alerts.raise(SlowSubscriber, d, status, now)
	}
	if !d.hasCause(AbsentBacklog, status) {
		d.warnedBytes = 0
	} else if status.Bytes >= 2*d.warnedBytes { // the log gets a line each time that the backlog has doubled
		d.warnedBytes = status.Bytes
		d.broker.opts.Log.Warn().Stringer("queue", d).Int64("messages", status.Depth).Int64("bytes", status.Bytes).
			Msg("an absent client has a large backlog; bring the client back, delete its session, or set limits.max_session_bytes")
	}
}

// hasCause reports whether an alert of some kind is true of the destination.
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

// largeBacklog returns the size from which an absent client's backlog is pointed out,
// which is well before it fills the disk or reaches its own bound. That is 0 if it has none.
func (b *Broker) largeBacklog(bound int64) int64 {
	const smallest, largest = 1 << 20, 64 << 20
	large := min(largest, max(smallest, (b.disk.free.Load()-b.limits().DiskReserve)/20))
	if bound > 0 {
		large = min(large, max(bound/2, 1))
	}
	return large
}

// Alerts returns what has been seen lately and is still true. It has a bounded number of each kind, the worst first.
func (a Admin) Alerts() (list []Alert) {
	for _, o := range a.broker.alerts.sweep(message.Now()) {
		status := o.dest.Status()
		if o.dest.hasCause(o.kind, &status) {
			list = append(list, Alert{o.kind, o.dest.String(), o.kind.messages(&status)})
		}
	}
	slices.SortFunc(list, func(a, b Alert) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Messages, a.Messages), strings.Compare(a.Subject, b.Subject))
	})
	return list
}
