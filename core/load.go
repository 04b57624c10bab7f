package core

import (
	"errors"
	"math"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// A State is what another broker has stored for its MQTT clients. All its names are whole, and have been checked.
type State struct {
	Retained []*message.Message
	Sessions []*SessionState
	// Outbound has the messages that wait for each bridge to another maker's broker, by the bridge's name.
	Outbound map[string][]Queued
	// Unrouted has the messages that the broker has accepted, and has not given to their subscribers yet.
	Unrouted []Unrouted
}

// A SessionState is a persistent session whose client is offline.
type SessionState struct {
	// ID is the client's id, without the owner's mount. No two sessions have the same mount and id.
	ID    string
	Owner *access.Principal
	// Expiry is how much longer the session lasts.
	Expiry        time.Duration
	Subscriptions []SessionFilter
	Backlog       []Queued
	// Handshakes has, for each Direction, the packet ids of the unfinished handshakes, the oldest first.
	Handshakes [2][]uint16
}

// A Queued is a message of a backlog, with the QoS and the retain flag that it is to be delivered with.
type Queued struct {
	*message.Message
	SubscriptionIDs []uint32
	// Position is its place in a session's backlog, from which its packet id follows. Positions start at 1 and rise, with or without gaps.
	Position uint64
	// WasSent says that the client may have it already.
	WasSent bool
}

// An Unrouted is a message for the sessions that subscribe to its topic.
type Unrouted struct {
	*message.Message
	// From is the session of its publisher, or nil.
	From *SessionState
}

// Load writes a state into an empty store, which no broker may be using. No limit or policy applies to it.
// If Load fails, the store has a part of the state.
func Load(store storage.Store, state *State) error {
	const forever = math.MaxInt64
	b, err := Open(store, Options{Log: zerolog.Nop()}, Settings{SessionExpiry: forever, IdleQueueTimeout: forever})
	if err != nil {
		return err
	}
	l := &loader{Writer: b.newWriter(), sessions: map[*SessionState]*Session{}}
	return errors.Join(l.load(state), b.Close())
}

type loader struct {
	*Writer
	sessions map[*SessionState]*Session
}

func (l *loader) load(state *State) error {
	// The retained values come first, so that no subscription gets them as new messages.
	for _, m := range state.Retained {
		if err := errors.Join(l.publishOwn(m, nil), l.Pace()); err != nil {
			return err
		}
	}
	if err := l.Sync(); err != nil {
		return err
	}
	for _, s := range state.Sessions {
		if err := l.loadBacklog(l.loadSession(s), s.Backlog); err != nil {
			return err
		}
	}
	for bridge, backlog := range state.Outbound {
		l.broker.mu.Lock()
		d := l.broker.namedQueue(name.OfOutboundQueue(bridge))
		l.broker.mu.Unlock()
		if err := l.loadBacklog(d, backlog); err != nil {
			return err
		}
	}
	for _, u := range state.Unrouted {
		from := l.sessions[u.From].destinationOrNil()
		l.broker.mu.RLock()
		targets := l.broker.matchTargets(nil, u.Dest, func(bound *binding) bool { return bound.excludes == nil || bound.dest != from })
		l.broker.mu.RUnlock()
		if err := l.store(u.Message, targets); err != nil {
			return err
		}
	}
	return l.Sync()
}

// loadSession stores all of a session but its backlog, and returns the destination for that.
func (l *loader) loadSession(state *SessionState) *destination {
	b := l.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.newSession(string(state.Owner.Mount)+state.ID, true, b.ids.Next())
	b.sessions[s.id], l.sessions[state] = s, s
	s.expiry, s.leftAt = state.Expiry, message.Now()
	for _, queued := range state.Backlog {
		if queued.WasSent {
			s.doubtedTo = queued.Position + 1
		}
	}
	s.dest.setOwner(state.Owner)
	s.save(l.Writer)
	put := func(key storage.Key, value []byte) {
		key.ID = s.dest.ID()
		l.stagePut(key, value)
	}
	for _, f := range state.Subscriptions {
		sub := &sessionSubscription{recordID: b.ids.Next(), Subscription: record.Subscription{
			Name: f.Name, MaxQoS: f.MaxQoS, NoLocal: f.NoLocal, KeepRetain: f.KeepRetain, ID: f.ID, Retained: true,
		}}
		s.add(sub)
		put(sub.key(), sub.Append(nil))
	}
	for dir, ids := range state.Handshakes {
		for _, id := range ids {
			put(handshakeKey(Direction(dir), id), (&record.Handshake{Rank: b.ids.Next()}).Append(nil))
		}
	}
	return s.dest
}

func (l *loader) loadBacklog(d *destination, backlog []Queued) error {
	next := uint64(1)
	for _, queued := range backlog {
		if queued.Position > next {
			if err := l.Sync(); err != nil {
				return err
			}
			l.stage(op{write: func(c *commit) { c.queues.SkipTo(&d.Queue, queued.Position) }})
		}
		next = queued.Position + 1
		target := queue.Target{Queue: &d.Queue, MaxQoS: queued.QoS, KeepRetain: true, SubscriptionIDs: queued.SubscriptionIDs, AlwaysStores: true}
		if err := l.store(queued.Message, []queue.Target{target}); err != nil {
			return err
		}
	}
	return l.Flush()
}

// store adds a message to some backlogs, without claiming room in them.
func (l *loader) store(m *message.Message, targets []queue.Target) error {
	for i := range targets {
		targets[i].Reserves = false
	}
	m.ID, m.Timestamp = l.newMessageID(), l.Now()
	l.stageMessage(m, targets)
	return l.Pace()
}
