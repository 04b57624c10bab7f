package core

import (
	"cmp"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// This file is the part of a start that restores sessions. It makes each large map at its final size. A map that
// grows hashes its keys again, and with a million sessions those cache misses were a quarter of a start.

var errNoSession = errors.New("its queue is no session's")

// restoreSessions completes the sessions that restoreDestination has made.
func (b *Broker) restoreSessions(stored *storedSubscriptions) error {
	if stored.err != nil {
		return stored.err
	}
	b.indexSessions()
	if err := b.restoreSubscriptions(stored); err != nil {
		return err
	}
	return record.Walk(b.store, record.SpaceHandshake, b.forSession((*Session).restoreHandshake))
}

func (b *Broker) indexSessions() {
	b.sessions = make(map[string]*Session, b.privateCount)
	b.stored.Scan(func(_ uint64, d *destination) bool {
		if d.session != nil {
			b.sessions[d.session.id] = d.session
		}
		return true
	})
}

// storedSubscriptions are the subscriptions of all sessions, as they were read from the store.
type storedSubscriptions struct {
	list []storedSubscription
	// topics is the number of different topics that they name without a wildcard.
	topics int
	err    error
}

type storedSubscription struct {
	*sessionSubscription
	queueID uint64
	// damage is why the record cannot be decoded. It matters only if the session still exists.
	damage error
}

// readSubscriptions reads in the background, and sends one result.
func readSubscriptions(store storage.Store) <-chan storedSubscriptions {
	result := make(chan storedSubscriptions, 1)
	go func() {
		var list []storedSubscription
		var topicHashes []uint64
		seed := maphash.MakeSeed()
		err := record.Walk(store, record.SpaceSubscription, func(r storage.Record) error {
			sub := &sessionSubscription{recordID: r.Key.Seq}
			list = append(list, storedSubscription{sub, r.Key.ID, sub.Decode(r.Value)})
			if sub.Name.Kind == name.Topic && !sub.Name.IsFilter() {
				topicHashes = append(topicHashes, maphash.String(seed, sub.Name.Path))
			}
			return nil
		})
		slices.Sort(topicHashes)
		result <- storedSubscriptions{list, len(slices.Compact(topicHashes)), err}
	}()
	return result
}

// restoreSubscriptions skips those of deleted sessions, which the garbage collector has yet to reach.
func (b *Broker) restoreSubscriptions(stored *storedSubscriptions) error {
	b.bindings.Grow(stored.topics)
	b.topics.Grow(stored.topics)
	for _, sub := range stored.list {
		d, exists := b.stored.Get(sub.queueID)
		if !exists {
			continue
		}
		if d.session == nil || sub.damage != nil {
			key := sub.key()
			key.ID = sub.queueID
			return record.Damaged(key, cmp.Or(sub.damage, errNoSession))
		}
		d.session.add(sub.sessionSubscription)
	}
	return nil
}

func (b *Broker) forSession(visit func(*Session, storage.Record) error) func(storage.Record) error {
	return b.forDestination(func(d *destination, r storage.Record) error {
		if d.session == nil {
			return errNoSession
		}
		return visit(d.session, r)
	})
}

func (s *Session) restoreHandshake(r storage.Record) error {
	var h record.Handshake
	err := h.Decode(r.Value)
	s.rememberHandshake(Direction(r.Key.Lane&1), uint16(r.Key.Seq), h.Rank)
	return err
}
