package core

import (
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// restore rebuilds the name space from the store, without reading a message. Nothing else
// runs yet, so it takes no lock. It returns the stored wills, which finishLastRun deals with.
func (b *Broker) restore() (wills []*will, err error) {
	if err := b.beginRun(); err != nil {
		return nil, err
	}
	restoreWill := func(r storage.Record) error {
		w := &will{id: r.Key.ID, size: len(r.Value)}
		wills = append(wills, w)
		return record.Damaged(r.Key, w.Decode(r.Value))
	}
	// A gateway may have a million sessions, so another core reads their subscriptions meanwhile.
	subscriptions := readSubscriptions(b.store)
	err = b.restoreQueues()
	stored := <-subscriptions
	if err != nil {
		return nil, err
	}
	if err := b.restoreSessions(&stored); err != nil {
		return nil, err
	}
	if err := record.Walk(b.store, record.SpaceWill, record.JoinPieces(b.store, restoreWill)); err != nil {
		return nil, err
	}
	b.bindOutbound(b.newWriter()) // nothing is unbound yet, so nothing is staged
	if err := record.Walk(b.store, record.SpaceReplay, b.restoreReplay); err != nil {
		return nil, err
	}
	if err := b.retained.Load(); err != nil {
		return nil, err
	}
	return wills, b.queues.FinishSplitCommit(func(id uint64) *queue.Queue {
		if d, ok := b.stored.Get(id); ok {
			return &d.Queue
		}
		return nil
	})
}

// beginRun checks the store's format, and counts this run.
func (b *Broker) beginRun() error {
	value, found, err := storage.Get(b.store, record.MetaKey)
	meta := record.Meta{Identity: b.messageOrigin} // a new store takes any random number
	if err == nil && found {
		err = meta.Decode(value)
	}
	if errors.As(err, new(record.NewerFormatError)) {
		return fmt.Errorf("cannot open the store: %w", err)
	}
	if err != nil {
		return err
	}
	meta.Format = record.Format
	meta.Runs++
	b.identity = meta.Identity
	b.ids.BeginRun(meta.Runs)
	var batch storage.Batch
	batch.Put(record.MetaKey, meta.Append(nil))
	return b.store.Commit(&batch)
}

func (b *Broker) restoreQueues() error {
	if err := record.Walk(b.store, record.SpaceQueue, b.restoreDestination); err != nil {
		return err
	}
	if err := record.Walk(b.store, record.SpaceHead, b.forDestination((*destination).restoreHead)); err != nil {
		return err
	}
	return record.Walk(b.store, record.SpaceAccountBytes, b.forDestination((*destination).restoreAccount))
}

func (b *Broker) restoreDestination(r storage.Record) error {
	var def record.QueueDef
	if err := def.Decode(r.Value); err != nil {
		return record.Damaged(r.Key, err)
	}
	var d *destination
	switch def.Kind {
	case record.KindNamed:
		d = b.newNamedQueue(r.Key.ID, name.OfQueue(def.Name))
		if d.outbound != nil {
			d.outbound.storedFilters = def.Filters
		}
		d.ended = def.Ended
		if def.Collects && !b.own(d) {
			b.opts.Log.Warn().Stringer("queue", d).Msg("a consumer queue no longer collects: no [[virtual_topic]] fits its name")
		}
	case record.KindSession:
		s := b.newSession(def.Name, true, r.Key.ID)
		s.expiry, s.leftAt, s.doubtedTo = def.Session.Expiry, def.Session.LeftAt, def.Session.DoubtedTo
		d = s.dest
	case record.KindDurable:
		durable, err := durableOf(&def)
		if err != nil {
			return record.Damaged(r.Key, err)
		}
		d = b.newDurable(r.Key.ID, durable)
	default:
		d = b.add(&destination{kind: record.KindOutbox}, r.Key.ID, name.Name{}, queue.Text(def.Name))
	}
	d.MarkDefined()
	owner, err := access.Restore(def.User, def.UserDetails)
	d.setOwner(owner)
	d.screenForOwner()
	return record.Damaged(r.Key, err)
}

// forDestination skips the records of deleted queues, which the garbage collector has yet to reach.
func (b *Broker) forDestination(visit func(*destination, storage.Record) error) func(storage.Record) error {
	return func(r storage.Record) error {
		d, ok := b.stored.Get(r.Key.ID)
		if !ok {
			return nil
		}
		return record.Damaged(r.Key, visit(d, r))
	}
}

func (d *destination) restoreHead(r storage.Record) error {
	var head record.Head
	err := head.Decode(r.Value)
	d.Restore(&head)
	return err
}

func (d *destination) restoreAccount(r storage.Record) error {
	var held record.AccountBytes
	err := held.Decode(r.Value)
	d.RestoreAccount(message.AccountID(r.Key.Seq), held.Size)
	return err
}

// finishLastRun ends the connections that the last run did not get to end. It is the part of a start that needs the commit log.
func (b *Broker) finishLastRun(wills []*will) error {
	w := b.newWriter()
	for _, due := range b.endLastConnections(w, wills) {
		due.publish(w)
		if err := w.Flush(); err != nil {
			return err
		}
	}
	return w.Sync()
}

// endLastConnections returns the wills that are to be published at once.
func (b *Broker) endLastConnections(w *Writer, wills []*will) (due []*will) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.sessions {
		if s.leftAt == 0 { // its client was connected at a crash, and may have been sent anything that it holds
			s.leftAt, s.doubtedTo = w.Now(), s.dest.Tail()
			s.save(w)
		}
		if s.doubtedTo > 1 {
			s.dest.DoubtDeliveries(s.doubtedTo)
		}
	}
	b.dropCopies(name.Name{}, "")
	b.deleteTemporaries(w, name.TemporaryPrefix)
	b.replayNewOutbound(w)
	for _, d := range b.named.Values() {
		switch {
		case d.Name().IsShare() && d.owned && d.members == 0:
			b.endShare(w, d)
		case d.ended != record.NotEnded:
			d.setEnded(d.ended) // The last run may not have finished dead-lettering.
		case d.Bytes() > 0:
			b.collectForSender(d)
		}
	}
	for _, stored := range wills {
		s := b.sessions[stored.ClientID]
		if s == nil || s.will != nil || stored.Delay == 0 {
			due = append(due, stored)
			continue
		}
		s.will = stored
		s.beginWillDelay(w)
	}
	w.submit() // this goes ahead of any will whose timer has run out already
	return due
}
