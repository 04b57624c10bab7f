package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

// An id is the number of the run that made it, then a counter, so none is used twice and none needs storing.
const idCounterBits = 40

// restore reads what the store holds, but for messages. It returns the part of a start that needs the log.
func (b *Broker) restore() (resume func() error, err error) {
	if err := b.beginRun(); err != nil {
		return nil, err
	}
	var wills []*will
	steps := []struct {
		space uint8
		visit func(storage.Record) error
	}{
		{spaceQueue, b.restoreQueue},
		{spaceHead, b.forQueue(func(q *queue, r storage.Record) error {
			err := q.restoreHead(r.Value)
			b.totals.backlogMessages.Add(q.depth)
			b.totals.backlogBytes.Add(q.size)
			return damaged(r.Key, err)
		})},
		{spaceBinding, b.forSession((*Session).restoreSubscription)},
		{spacePacket, b.forSession((*Session).restoreExchange)},
		{spaceRetained, joinPieces(b.store, b.restoreRetained)},
		{spaceReplay, b.restoreReplay},
		{spaceWill, joinPieces(b.store, func(r storage.Record) error {
			w, err := restoreWill(r)
			wills = append(wills, w)
			return err
		})},
	}
	for _, step := range steps {
		if err := walkSpace(b.store, step.space, step.visit); err != nil {
			return nil, err
		}
	}
	return func() error { return b.resume(wills) }, nil
}

// beginRun checks the store's format and counts this run.
func (b *Broker) beginRun() error {
	record, found, err := storage.Get(b.store, metaKey)
	if err != nil {
		return err
	}
	m := meta{identity: b.origin}
	if found {
		if m, err = decodeMeta(record); errors.As(err, new(newerRecordsError)) {
			return fmt.Errorf("cannot open the store: %w", err)
		} else if err != nil {
			return err
		}
	}
	m.format, m.runs = recordFormat, m.runs+1
	b.identity = m.identity
	b.lastID.Store(m.runs << idCounterBits)
	var batch storage.Batch
	batch.Put(metaKey, m.encode())
	return b.store.Commit(&batch)
}

// resume ends the connections that the last run did not get to end.
func (b *Broker) resume(wills []*will) error {
	c := b.internalClient()
	b.mu.Lock()
	for _, s := range b.sessions {
		if s.leftAt == 0 {
			s.leftAt = c.Now()
			s.doubtDeliveries()
			s.save(c)
		}
	}
	b.DropCopies(name.Name{})
	b.deleteTemporaries(c, name.TemporaryPrefix)
	for _, q := range b.queuesUnder(name.Name{Kind: name.Queue, Path: name.SharePrefix + name.AnyLevels}) {
		if q.owned && q.members == 0 {
			b.endShare(c, q)
		}
	}
	for _, q := range b.named.Values() {
		if q.reserved.Load() > 0 {
			b.collectForSender(q)
		}
	}
	wills = slices.DeleteFunc(wills, func(w *will) bool {
		s := b.sessions[w.session]
		if s == nil || s.will != nil || w.delay == 0 {
			return false
		}
		s.will = w
		s.delayWill(c)
		return true
	})
	c.submit() // ahead of any will whose timer has run out already
	b.mu.Unlock()
	for _, w := range wills {
		w.publish(c)
		if err := c.Flush(); err != nil {
			return err
		}
	}
	return c.Sync()
}

// define writes the record that says what the queue is.
func (q *queue) define(c *commit) {
	if q.stored.buried {
		return
	}
	w := c.fields().Uint(uint64(q.kind))
	switch q.kind {
	case namedQueue:
		w = w.Text(q.name.Path).Bool(q.stored.collects)
	case sessionQueue:
		w = w.Text(q.session.id).Int(q.stored.session.expiry.Milliseconds()).Int(q.stored.session.leftAt).Text(q.stored.session.user)
		if q.stored.session.doubtedTo > 0 {
			w = w.Uint(q.stored.session.doubtedTo)
		}
	case subscriberQueue:
		w = q.subscriber.append(w).Text(q.stored.session.user)
	case outboxQueue:
		w = w.Text(q.label)
	}
	c.batch.Put(storage.Key{Space: spaceQueue, ID: q.id}, w)
	q.stored.defined = true
}

func (b *Broker) restoreQueue(record storage.Record) error {
	var q *queue
	r := field.Read(record.Value)
	switch kind := queueKind(r.Uint()); kind {
	case namedQueue:
		q = b.newNamedQueue(record.Key.ID, name.Name{Kind: name.Queue, Path: r.Text()})
		if q.stored.collects = r.Bool(); q.stored.collects && !b.startCollecting(q) {
			b.opts.Log.Warn().Stringer("queue", q).Msg("a consumer queue no longer collects: no [[virtual_topic]] fits its name")
		}
	case sessionQueue:
		s := b.newSession(r.Text(), true, record.Key.ID)
		s.expiry, s.leftAt, s.user = time.Duration(r.Int())*time.Millisecond, r.Int(), r.Text()
		if r.More() {
			s.doubtedTo = r.Uint()
		}
		q = s.queue
	case subscriberQueue:
		s, err := readSubscriber(&r)
		if err != nil {
			return damaged(record.Key, err)
		}
		s.user = r.Text()
		q = b.newSubscriber(record.Key.ID, s)
	case outboxQueue:
		q = b.newOutbox(record.Key.ID, r.Text())
	default:
		return damaged(record.Key, errors.New("unknown kind of queue"))
	}
	q.stored.defined = true
	return damaged(record.Key, r.Err())
}

// forQueue skips the records of deleted queues, which the janitor has yet to reach.
func (b *Broker) forQueue(visit func(*queue, storage.Record) error) func(storage.Record) error {
	return func(r storage.Record) error {
		if q, ok := b.stored.Get(r.Key.ID); ok {
			return visit(q, r)
		}
		return nil
	}
}

func (b *Broker) forSession(visit func(*Session, storage.Record) error) func(storage.Record) error {
	return b.forQueue(func(q *queue, r storage.Record) error {
		if q.session == nil {
			return damaged(r.Key, errors.New("its queue is no session's"))
		}
		return visit(q.session, r)
	})
}
