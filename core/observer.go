package core

import (
	"iter"

	"github.com/trestle-mq/trestle/core/event"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/scan"
)

// An Observer is the broker as the publisher of its events sees it. It belongs to one goroutine, unless a method says otherwise.
type Observer struct {
	broker *Broker
	writer *Writer
}

// Observe returns the broker's Observer. It is called at most once.
func (b *Broker) Observe() *Observer {
	s := &b.events
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isObserved = true
	if s.watches > 0 { // these have come from the store, and have had their lists in an earlier run
		s.isWanted.Store(true)
		for _, root := range []string{name.SystemRoot, name.AdvisoryRoot} {
			all := name.OfTopic(root + name.Separator + name.AnyLevels)
			s.add(event.Event{Kind: event.Watched, Serial: b.ids.Next(), Name: all, Watch: event.Watch{Indirect: true}}, maxPendingEventBytes)
		}
	}
	return &Observer{b, b.newWriter()}
}

// Wake has a value when there may be an event, or IsWanted may have become false.
func (o *Observer) Wake() <-chan struct{} { return o.broker.events.wake }

// IsWanted reports whether anything subscribes to events. While nothing does, none are made.
func (o *Observer) IsWanted() bool { return o.broker.events.isWanted.Load() }

// Dropped counts the events that were left out because the Observer was too far behind.
func (o *Observer) Dropped() int64 { return o.broker.events.dropped.Load() }

// Push counts a filter that a bridge pushes without demand in, or with a change of -1 out. It may be called from anywhere.
func (o *Observer) Push(filter name.Name, change int) { o.broker.watchFromAfar(filter, change) }

// Next takes the oldest event, and reports whether there was one.
func (o *Observer) Next() (e event.Event, ok bool) {
	s := &o.broker.events
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) == 0 {
		s.pending = nil
		return e, false
	}
	e, s.pending[0] = s.pending[0], event.Event{}
	s.pending = s.pending[1:]
	s.bytes -= e.Size()
	return e, true
}

// Existing yields an event of one kind for each connection, consumer or queue that there was at the serial
// of the event that Next has just returned. The kind is the one that began them. No lock is held for long, or during a yield.
func (o *Observer) Existing(kind event.Kind, at uint64) iter.Seq[event.Event] {
	return func(yield func(event.Event) bool) {
		seen := map[uint64]struct{}{}
		visit := func(e event.Event) (goesOn bool) {
			_, isSeen := seen[e.Subject]
			if isSeen || e.Subject == 0 || e.Subject > at {
				return true
			}
			seen[e.Subject] = struct{}{}
			e.Kind, e.Serial, e.Reason = kind, e.Subject, nil
			return yield(e)
		}
		for e := range o.broker.present(kind) {
			if !visit(e) {
				return
			}
		}
		// Whatever the walk has missed has ended since, and its last event is still in the stream.
		for _, e := range o.broker.events.pendingOf(endings[kind], at) {
			if !visit(e) {
				return
			}
		}
	}
}

// present yields the events with which the present connections, consumers or queues began.
func (b *Broker) present(kind event.Kind) iter.Seq[event.Event] {
	return func(yield func(event.Event) bool) {
		if kind == event.QueueMade {
			for d := range scan.Unlocked(b.mu.RLocker(), &b.named, "") {
				if d.isAdvised() && !yield(d.madeEvent()) {
					return
				}
			}
			return
		}
		for c := range scan.Unlocked(&b.clients.mu, &b.clients.bySerial, 0) {
			for _, e := range c.beginnings(kind) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// beginnings returns the events with which the client's connection or its consumers began. It may be called from anywhere.
func (c *Client) beginnings(kind event.Kind) []event.Event {
	b := c.broker
	if kind == event.Connected {
		b.clients.mu.Lock()
		defer b.clients.mu.Unlock()
		return []event.Event{c.connectedEvent()}
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	return c.consumerEvents()
}

// pendingOf returns the events of one kind behind a serial.
func (s *eventStream) pendingOf(kind event.Kind, after uint64) (events []event.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.pending {
		if s.pending[i].Kind == kind && s.pending[i].Serial > after {
			events = append(events, s.pending[i])
		}
	}
	return events
}

// Mounts returns those of the listeners.
func (o *Observer) Mounts() []name.Mount { return o.broker.opts.Mounts }

// MountOf returns the mount whose events a filter is on, which may be the empty one.
func (o *Observer) MountOf(filter name.Name) name.Mount { return o.broker.reservationOf(filter).mount }

// Unmount returns a whole name as the clients of a mount see it, and reports whether they do.
func (o *Observer) Unmount(m name.Mount, whole name.Name) (name.Name, bool) {
	if m == "" {
		return whole, true
	}
	return o.broker.unmounted(m, whole)
}

// An Audience picks among the subscriptions to an event's topic.
type Audience struct {
	// Serial leaves out those that began after it.
	Serial uint64
	// Alone leaves out the earlier ones too, so that only the one whose event.Watched has the Serial remains.
	Alone bool
	// Retained shows the message to that one as a retained value.
	Retained bool
}

// findWatchers is refresh for the route of an event. The copies for a mount stay at this gateway.
func (r *route) findWatchers(b *Broker) {
	to := r.audience
	b.mu.RLock()
	r.targets = b.matchTargets(nil, r.dest, func(bound *binding) bool {
		return bound.watchSerial == to.Serial || bound.watchSerial < to.Serial && !to.Alone
	})
	b.mu.RUnlock()
	for i := range r.targets {
		r.targets[i].KeepRetain = to.Retained
	}
	if b.network() != nil && !to.Alone && r.dest.IsEvent() {
		r.forwarder = b.network().Forwarder(r.dest, consumerQueuesOf(r.targets))
	}
}

// Publish sends a message to a topic of the gateway's events. It calls fill for the message only if somebody is to get that.
// The message never becomes its topic's retained value, and a queue that is full goes without it.
func (o *Observer) Publish(topic name.Name, to Audience, fill func(*message.Message)) {
	w, r := o.writer, &route{dest: topic, audience: &to}
	m := &message.Message{Priority: message.DefaultPriority, Timestamp: w.Now(), Retain: to.Retained}
	r.refresh(w)
	if len(r.targets) == 0 && !r.varies {
		return
	}
	fill(m)
	m.Dest, m.ID = topic, w.newMessageID()
	if m.QoS < r.storesFrom && !w.isBehind() {
		w.deliverTransient(r, m)
		w.forgetCounts() // the operator's list of topics would otherwise have one for each client
		return
	}
	var admitted []queue.Target
	for _, t := range w.targetsFor(r, m) {
		isStored := m.QoS >= t.StoresFrom()
		if isStored && o.broker.queues.DiskLow.Load() || queue.Reserve([]queue.Target{t}, m, &queue.Turn{Overdue: true}) != nil {
			o.broker.totals.droppedEvents.Add(1)
			continue
		}
		admitted = append(admitted, t)
	}
	w.stageMessage(m, admitted)
}

// Flush is Writer.Flush.
func (o *Observer) Flush() error { return o.writer.Flush() }

// A census has the counts that only Observer.Census needs. Broker.mu guards it.
type census struct {
	topicSubscriptions, queueSubscriptions, connectedSessions int
}

// A Census is what the values under $SYS need besides Stats.
type Census struct {
	// Connected counts the clients, and MostConnected is its peak since the start.
	Connected, MostConnected int
	// Absent counts the persistent sessions that have no client.
	Absent        int
	Subscriptions int
	// DroppedEvents counts the events that were lost, to all subscribers or to one.
	DroppedEvents int64
}

// Census costs the same however much the gateway holds.
func (o *Observer) Census() Census {
	b := o.broker
	b.clients.mu.Lock()
	defer b.clients.mu.Unlock()
	b.mu.RLock()
	defer b.mu.RUnlock()
	return Census{
		Connected: b.clients.welcomed, MostConnected: b.clients.mostWelcomed, Absent: len(b.sessions) - b.census.connectedSessions,
		Subscriptions: b.census.topicSubscriptions + b.census.queueSubscriptions, DroppedEvents: o.Dropped() + b.totals.droppedEvents.Load(),
	}
}
