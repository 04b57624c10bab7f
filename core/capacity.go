package core

import (
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// Everything below needs b.mu, unless it says otherwise.

// roomForQueue refuses a client the making of a named queue, if there are too many.
func (b *Broker) roomForQueue(n name.Name) error {
	most := b.limits().MaxDestinations
	if _, exists := b.named.Get(n.Path); exists || !exceeds(b.named.Len()+1, most) {
		return nil
	}
	return limit.Destinations.Errorf("%w for queue %.200s: there are %d queues; delete some, or raise limits.max_destinations", ErrFull, n, most)
}

func (b *Broker) roomForSession() error {
	if most := b.limits().MaxSessions; exceeds(b.lasting+1, most) {
		return limit.Sessions.Errorf("%w for another persistent session or durable subscription: there are %d; delete some, or raise limits.max_sessions",
			ErrFull, most)
	}
	return nil
}

// subscriptionWeight is how many subscriptions one counts as, by the text that it keeps.
func subscriptionWeight(n name.Name, text int) int { return 1 + (len(n.Path)+text)>>10 }

func (s *Source) weight() int {
	return subscriptionWeight(s.Name, len(s.Selector.String())+s.LabelSize)
}

// roomForSubscription refuses one that would give its owner too many, or make too many queues.
func (b *Broker) roomForSubscription(n name.Name, total int, makesQueue bool) error {
	if most := b.limits().MaxSubscriptions; exceeds(total, most) {
		return limit.Subscriptions.Errorf("%w for a subscription to %.200s: a client may have %d; unsubscribe, or raise limits.max_subscriptions",
			ErrFull, n, most)
	}
	if makesQueue && n.Kind == name.Queue && (!n.IsFilter() || b.FeedOf(n) != nil) {
		return b.roomForQueue(n)
	}
	return nil
}

// roomForRetained refuses a new topic's value if there are too many. It needs no lock. Those that are on their way to the disk are not yet counted.
func (b *Broker) roomForRetained(m *message.Message) error {
	limits, table, clears := b.limits(), &b.retained, len(m.Body) == 0
	table.mu.Lock()
	defer table.mu.Unlock()
	old, exists := table.byPath.Get(m.Dest.Path)
	// In a network a clearing is remembered, also for a topic that has no value here.
	switch most := limits.MaxRetained; {
	case clears && (exists || b.network() == nil), exists && !old.cleared:
		return nil
	case clears && exceeds(table.byPath.Len()-table.values+1, most):
		return limit.Retained.Errorf("%w to note the clearing of %.200s: %d are remembered; raise limits.max_retained", ErrFull, m.Dest, most)
	case !clears && exceeds(table.values+1, most):
		return limit.Retained.Errorf("%w to retain a value for %.200s: there are %d; clear some, or raise limits.max_retained", ErrFull, m.Dest, most)
	}
	if most := limits.MaxRetainedMemory; most > 0 && !exists && table.indexBytes+indexWeight(m.Dest.Path) > most {
		return limit.RetainedMemory.Errorf("%w to retain a value for %.200s: the topics that have one may take %d bytes of memory; clear some, or raise limits.max_retained_memory",
			ErrFull, m.Dest, most)
	}
	return nil
}

// roomForWill keeps a client that connects again and again from passing the limits with its wills. It takes b.mu itself.
// A will has nobody to wait or to be told, so it may fill a queue to twice its quota, and needs no room to be retained.
func (c *Client) roomForWill(m *message.Message) error {
	b := c.broker
	if m.Dest.Kind == name.Queue && !b.isElsewhere(m.Dest) {
		if _, err := b.lookUpQueue(m.Dest, true); err != nil {
			return err
		}
	} else if m.Retain {
		if err := b.roomForRetained(m); err != nil {
			b.Refusals.Note(err)
			b.opts.Log.Warn().Err(err).Msg("a will is published, but not retained")
			m.Retain = false
		}
	}
	r := c.ownRoute(m.Dest)
	c.freshen(r)
	for _, t := range r.targets {
		if quota := t.queue.quota.Load(); quota > 0 && t.queue.reserved.Load() > 2*quota {
			return limit.QueueBytes.Mark(&fullQueue{t.queue, 0, quota})
		}
	}
	return nil
}

// fewAlike subscriptions are always let be alike.
const fewAlike = 100

// likeness is the same for subscriptions that multiply each other's cost: those to one name, and all that name queues by wildcard.
func (b *Broker) likeness(n name.Name) name.Name {
	if n.Kind == name.Queue && n.IsFilter() && b.FeedOf(n) == nil {
		return name.Name{}
	}
	return n
}

// roomForAlike refuses a subscription that too many of the client's are like. Their cost is others' too, since it is paid under locks.
func (c *Client) roomForAlike(n name.Name) error {
	b := c.broker
	all := b.limits().MaxSubscriptions
	if all == 0 || c.sources.Len() < fewAlike {
		return nil
	}
	if c.alike == nil {
		c.alike = map[name.Name]int{}
		for _, source := range c.sources.Items() {
			c.countAlike(source, 1)
		}
	}
	key, most, what := b.likeness(n), max(all/100, fewAlike), "to one name"
	if key.Path == "" {
		most, what = max(all/1000, fewAlike), "to queues by wildcard"
	}
	if c.alike[key] < most {
		return nil
	}
	return limit.Subscriptions.Errorf("%w for a subscription to %.200s: a client may have %d %s; unsubscribe, or raise limits.max_subscriptions",
		ErrFull, n, most, what)
}

func (c *Client) countAlike(source *Source, change int) {
	if c.alike != nil {
		key := c.broker.likeness(source.Name)
		if c.alike[key] += change; c.alike[key] == 0 {
			delete(c.alike, key)
		}
	}
}
