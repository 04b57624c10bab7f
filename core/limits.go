package core

import (
	"strings"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/retained"
)

// This file has the checks of the gateway's limits, with their errors.

// minPerClass is how many subscriptions of one class a client may have whatever the limits are.
const minPerClass = 100

func (b *Broker) checkLength(n name.Name) error {
	limits := b.limits()
	if limit.Exceeds(len(n.Path), limits.MaxNameLength) {
		return limit.NameLength.Errorf("destination %.100q has %d bytes, and may have %d; shorten it, or raise limits.max_name_length",
			n, len(n.Path), limits.MaxNameLength)
	}
	depth := strings.Count(n.Path, name.Separator) + 1
	if limit.Exceeds(depth, limits.MaxNameDepth) {
		return limit.NameDepth.Errorf("destination %.100q has %d levels, and may have %d; use fewer, or raise limits.max_name_depth",
			n, depth, limits.MaxNameDepth)
	}
	return nil
}

func (b *Broker) noRoomOnDisk(dest name.Name) error {
	return limit.DiskReserve.Errorf("%w for a message to %.200s: the disk has less than limits.disk_reserve (%d MiB) free; consume messages or free space",
		limit.ErrFull, dest, b.limits().DiskReserve>>20)
}

// roomForQueue refuses the making of a named queue, if there are too many. The caller holds b.mu.
func (b *Broker) roomForQueue(n name.Name) error {
	most := b.limits().MaxDestinations
	_, exists := b.named.Get(n.Path)
	if exists || !limit.Exceeds(b.named.Len()+1, most) {
		return nil
	}
	return limit.Destinations.Errorf("%w for queue %.200s: there are %d queues; delete some, or raise limits.max_destinations", limit.ErrFull, n, most)
}

// roomForSession refuses the making of a persistent session or a durable subscription, if there are too many.
// old is what the client would take over or replace, or nil. The caller holds Broker.mu.
func (c *Client) roomForSession(old *destination) error {
	most := c.broker.limits().MaxSessions
	if old != nil || !limit.Exceeds(c.broker.privateCount+1, most) {
		return c.roomInShareForSession(old)
	}
	return limit.Sessions.Errorf("%w for another persistent session or durable subscription: there are %d; delete some, or raise limits.max_sessions",
		limit.ErrFull, most)
}

// subscriptionWeight returns how many subscriptions one counts as, by the bytes that it keeps besides its name.
func subscriptionWeight(n name.Name, otherBytes int) int { return 1 + (len(n.Path)+otherBytes)>>10 }

// roomForSubscription refuses a subscription that would bring its client to too high a total weight,
// or that would make a queue too many. The caller holds b.mu.
func (b *Broker) roomForSubscription(n name.Name, totalWeight int, makesQueue bool) error {
	most := b.limits().MaxSubscriptions
	if limit.Exceeds(totalWeight, most) {
		return limit.Subscriptions.Errorf("%w for a subscription to %.200s: a client may have %d; unsubscribe, or raise limits.max_subscriptions",
			limit.ErrFull, n, most)
	}
	if makesQueue && n.Kind == name.Queue && b.namesOneQueue(n) {
		return b.roomForQueue(n)
	}
	return nil
}

// namesOneQueue reports whether a subscription to a queue's name is to that queue alone. The wildcards in a consumer queue's name are for its topics.
func (b *Broker) namesOneQueue(n name.Name) bool { return !n.IsFilter() || b.FeedOf(n) != nil }

// subscriptionClass is the same for subscriptions that multiply each other's cost: those to one name, and all those to queues by wildcard.
func (b *Broker) subscriptionClass(n name.Name) name.Name {
	if n.Kind == name.Queue && !b.namesOneQueue(n) {
		return name.Name{}
	}
	return n
}

// roomInClass refuses a subscription if the client has too many of its class. Their cost is
// that of other clients too, since it is paid under locks. The caller holds Broker.mu.
func (c *Client) roomInClass(n name.Name) error {
	all := c.broker.limits().MaxSubscriptions
	if all == 0 || c.subscriptions.Len() < minPerClass {
		return nil
	}
	if c.classCounts == nil {
		c.classCounts = map[name.Name]int{}
		for _, sub := range c.subscriptions.Items() {
			c.countInClass(sub, 1)
		}
	}
	class, most, what := c.broker.subscriptionClass(n), max(all/100, minPerClass), "to one name"
	if class.Path == "" {
		most, what = max(all/1000, minPerClass), "to queues by wildcard"
	}
	if c.classCounts[class] < most {
		return nil
	}
	return limit.Subscriptions.Errorf("%w for a subscription to %.200s: a client may have %d %s; unsubscribe, or raise limits.max_subscriptions",
		limit.ErrFull, n, most, what)
}

func (c *Client) countInClass(sub *Subscription, change int) {
	if c.classCounts == nil {
		return
	}
	class := c.broker.subscriptionClass(sub.Name)
	c.classCounts[class] += change
	if c.classCounts[class] == 0 {
		delete(c.classCounts, class)
	}
}

// roomForRetained refuses a new topic's value if there are too many. Those that are on their way to the disk are not counted yet.
func (b *Broker) roomForRetained(m *message.Message) error {
	limits, clears := b.limits(), len(m.Body) == 0
	old, exists := b.retained.Get(m.Dest.Path)
	// In a network a clearing is remembered, also for a topic that has no value here.
	if clears && (exists || b.network() == nil) || exists && !old.Cleared {
		return nil
	}
	usage, most := b.retained.Usage(), limits.MaxRetained
	switch {
	case clears && limit.Exceeds(usage.Clearings+1, most):
		return limit.Retained.Errorf("%w to note the clearing of %.200s: %d are remembered; raise limits.max_retained", limit.ErrFull, m.Dest, most)
	case !clears && limit.Exceeds(usage.Values+1, most):
		return limit.Retained.Errorf("%w to retain a value for %.200s: there are %d; clear some, or raise limits.max_retained", limit.ErrFull, m.Dest, most)
	case !exists && limit.Exceeds(usage.IndexBytes+retained.IndexWeight(m.Dest.Path), limits.MaxRetainedMemory):
		return limit.RetainedMemory.Errorf("%w to retain a value for %.200s: the topics that have one may take %d bytes of memory; clear some, or raise limits.max_retained_memory",
			limit.ErrFull, m.Dest, limits.MaxRetainedMemory)
	}
	return nil
}

func (b *Broker) roomForDelayed(m *message.Message) error {
	if b.queues.DiskLow.Load() {
		return b.noRoomOnDisk(m.Dest)
	}
	most := b.limits().MaxDelayedBytes
	if !limit.Exceeds(b.scheduler.Bytes()+int64(m.Size()), most) {
		return nil
	}
	return limit.DelayedBytes.Errorf("%w for a delayed message to %.200s: they may take %d bytes; wait for some, or raise limits.max_delayed_bytes",
		limit.ErrFull, m.Dest, most)
}

// roomForWill keeps a client that connects again and again from passing the limits with its wills. A will has nobody to
// wait or to be told, so it may fill a queue to twice its quota, and it is published even if there is no room to retain it.
func (w *Writer) roomForWill(m *message.Message) error {
	b := w.broker
	// This comes before the route, which would make the queue whatever the limit.
	if m.Dest.Kind == name.Queue && !b.isElsewhere(m.Dest) && b.compositeOf(m.Dest, nil).keeps() {
		if _, err := b.queueForSending(m.Dest, true); err != nil {
			return err
		}
	}
	for r, copied := range w.copiesOf(w.routeForNew(m.Dest), m) {
		if r.retains(copied) {
			if err := b.roomForRetained(copied); err != nil {
				b.Refusals.Note(err)
				b.opts.Log.Warn().Err(err).Msg("a will is published, but not retained")
				m.Retain = false
			}
		}
		for _, t := range r.targets {
			if limit.Exceeds(t.Queue.Bytes(), 2*t.Queue.Quota()) {
				return t.Queue.NoRoomFor(0)
			}
		}
	}
	return nil
}
