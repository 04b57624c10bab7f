package core

import (
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

// Replay says when a subscription is sent the retained values that it matches.
type Replay uint8

// The values are those of MQTT's Retain Handling.
const (
	ReplayAlways Replay = 0
	ReplayIfNew  Replay = 1
	ReplayNever  Replay = 2
)

// A Subscription is one of a Session's. Its Name tells it from the others.
type Subscription struct {
	Name       name.Name
	MaxQoS     uint8
	NoLocal    bool
	KeepRetain bool
	ID         uint32
}

// A subscription feeds the session's own queue through a binding, or else
// consumes from a queue that others share, while the session has a client.
type subscription struct {
	Subscription
	record  uint64
	replays bool
	binding *binding
	source  *Source
	share   *queue // that it keeps alive
}

func (sub *subscription) key() storage.Key { return storage.Key{Space: spaceBinding, Seq: sub.record} }

// Subscribe adds a subscription, or replaces the one that it cannot be told from.
func (s *Session) Subscribe(want Subscription, replay Replay) error {
	c, b := s.client, s.broker
	if err := c.CheckSubscribe(want.Name); err != nil {
		return err
	}
	var values prefetched
	if replay != ReplayNever {
		values = b.prefetchFirstPage(s.queue, want.Name)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	sub := &subscription{Subscription: want, record: b.newID(), replays: replay != ReplayNever}
	old := s.subscriptions[want.Name]
	if old == nil {
		if err := b.roomForSubscription(want.Name, s.subscribed+subscriptionWeight(want.Name, 0), true); err != nil {
			return err
		}
		if err := c.roomForAlike(want.Name); err != nil {
			return err
		}
	}
	c.screenIfBarred(want.Name)
	s.add(sub)
	s.consume(sub)
	replays := replay == ReplayAlways || replay == ReplayIfNew && old == nil
	if old != nil {
		sub.record = old.record
		if !replays && sub.binding != nil {
			sub.binding.inheritReplay(old.binding)
		}
		s.drop(c, old)
	}
	s.change(sub.key(), field.Writer{}.Uint(uint64(want.Name.Kind)).Text(want.Name.Path).
		Uint(uint64(want.MaxQoS)).Bool(want.NoLocal).Bool(want.KeepRetain).Uint(uint64(want.ID)).Bool(sub.replays))
	if sub.binding == nil {
		return nil
	}
	c.awaitDemand(sub.binding.topicDemand())
	if replays {
		b.replayRetained(c, sub.binding, values)
	}
	return nil
}

// Unsubscribe removes a subscription, and reports whether there was one.
func (s *Session) Unsubscribe(n name.Name) bool {
	s.client.endRun()
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	sub := s.subscriptions[n]
	if sub != nil {
		delete(s.subscriptions, n)
		s.governWithout(n)
		s.change(sub.key(), nil)
		s.drop(s.client, sub)
	}
	return sub != nil
}

// add, consume and drop need Broker.mu.
func (s *Session) add(sub *subscription) {
	if s.subscriptions == nil {
		s.subscriptions = map[name.Name]*subscription{}
	}
	s.subscriptions[sub.Name] = sub
	s.subscribed += subscriptionWeight(sub.Name, 0)
	if sub.Name.Kind == name.Topic {
		sub.binding = &binding{
			queue: s.queue, filter: sub.Name, maxQoS: sub.MaxQoS,
			keepRetain: sub.KeepRetain, subscriptionID: sub.ID, wantsRetained: sub.replays,
		}
		if sub.NoLocal {
			sub.binding.isLocal = func(from *Client) bool { return from.session == s }
		}
		s.governSubscription(sub.Name)
		s.broker.bind(sub.binding)
	} else if sub.Name.IsShare() {
		sub.share = s.broker.joinShare(sub.Name)
	}
}

func (s *Session) consume(sub *subscription) {
	if sub.binding == nil {
		sub.source = &Source{Name: sub.Name, MaxQoS: sub.MaxQoS, KeepRetain: sub.KeepRetain, Label: &sub.Subscription}
		s.receiver.subscribe(sub.source)
	}
}

func (s *Session) drop(c *Client, sub *subscription) {
	s.subscribed -= subscriptionWeight(sub.Name, 0)
	if sub.binding != nil {
		s.broker.unbind(c, sub.binding)
	} else if s.receiver != nil {
		s.receiver.unsubscribe(sub.source)
	}
	if sub.share != nil {
		s.broker.leaveShare(c, sub.share)
	}
}

func (s *Session) restoreSubscription(record storage.Record) error {
	r := field.Read(record.Value)
	sub := &subscription{record: record.Key.Seq, Subscription: Subscription{
		Name:   name.Name{Kind: name.Kind(r.Uint()), Path: r.Text()},
		MaxQoS: uint8(r.Uint()), NoLocal: r.Bool(), KeepRetain: r.Bool(), ID: uint32(r.Uint()),
	}, replays: r.Bool()}
	if r.Err() == nil {
		s.add(sub)
	}
	return damaged(record.Key, r.Err())
}
