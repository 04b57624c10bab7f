package core

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// A producer's record is kept for auditLife after its last message, if its connection has not said goodbye.
	auditLife          = 24 * time.Hour
	auditSweepInterval = time.Hour
	// One Audit remembers maxAudited producers. At that many it forgets the half that has been silent for longest.
	maxAudited = 1024
	// A producer's last maxRefused refusals are remembered. Its messages before those are no longer recognised.
	maxRefused = 32
)

// An Audit recognises the messages that a client sends again because it has lost its connection, and with that their confirmations.
// It serves messages that have a message.SenderID, and stores each producer's last number in the same commit as the message.
// It belongs to its Client's goroutine.
type Audit struct {
	client    *Client
	key       uint64                      // stands for the client's user and connection
	producers map[uint64]*auditedProducer // by the Origin of their messages' ids
	uses      uint64
	resumedAt time.Time // is zero for a client's first connection
}

type auditedProducer struct {
	record.Audit
	lastUse uint64
	isDirty bool // says that the store has an older record, or none
}

// privateKey returns a number that stands for a text of the client's user at this store, and that nobody else can work out.
func (c *Client) privateKey(purpose, text string) [sha256.Size]byte {
	return sha256.Sum256(field.Writer{}.Uint(c.broker.identity).Text(purpose).Text(c.Scope()).Text(text))
}

// OpenAudit returns the Audit of a connection that has an id, which it keeps when it connects again. With resume, the Audit
// starts with what the earlier connections have stored. Those must have ended, and their work must have been submitted.
func (c *Client) OpenAudit(connectionID string, resume bool) (*Audit, error) {
	key := c.privateKey("audit", connectionID)
	a := &Audit{client: c, key: binary.LittleEndian.Uint64(key[:]), producers: map[uint64]*auditedProducer{}}
	if !resume {
		return a, nil
	}
	a.resumedAt = time.Now()
	c.Barrier()
	if err := c.Sync(); err != nil {
		return nil, err
	}
	err := storage.Walk(c.broker.store, a.keyOf(0), a.keyOf(1<<64-1), func(r storage.Record) error {
		if len(a.producers) >= maxAudited {
			a.forgetOlderHalf()
		}
		p := new(auditedProducer)
		a.producers[r.Key.Seq] = p
		return record.Damaged(r.Key, p.Decode(r.Value))
	})
	return a, err
}

// ResumedWithin reports whether the client has connected again, and has done so less than a time ago.
func (a *Audit) ResumedWithin(d time.Duration) bool {
	return !a.resumedAt.IsZero() && time.Since(a.resumedAt) < d
}

func (a *Audit) keyOf(producer uint64) storage.Key {
	return storage.Key{Space: record.SpaceAudit, ID: a.key, Seq: producer}
}

// IsDuplicate reports whether a message has been accepted before. If so, the client's next reply waits until that is durable.
func (a *Audit) IsDuplicate(id message.ID) bool {
	p := a.producers[id.Origin]
	if p == nil || id.Seq <= p.After || id.Seq > p.Last || slices.Contains(p.Refused, id.Seq) {
		return false
	}
	a.client.Barrier()
	return true
}

// Accepted must come right after the Publish of a message, so that both are in the same commit.
func (a *Audit) Accepted(id message.ID) {
	p := a.producer(id)
	p.Refused = slices.DeleteFunc(p.Refused, func(number uint64) bool { return number == id.Seq })
	p.Last, p.Time, p.isDirty = max(p.Last, id.Seq), a.client.Now(), true
	// A message that nothing stores must not wait for the disk on this account. Save catches up.
	if a.client.batch != nil {
		a.save(id.Origin, p)
	}
}

// Refused notes that a message has not been accepted, so that it is not taken for a duplicate if it comes again behind later ones.
func (a *Audit) Refused(id message.ID) {
	p := a.producer(id)
	at, isKnown := slices.BinarySearch(p.Refused, id.Seq)
	if isKnown || id.Seq <= p.After {
		return
	}
	p.Refused = slices.Insert(p.Refused, at, id.Seq)
	if len(p.Refused) > maxRefused {
		p.After = p.Refused[0]
		p.Refused = slices.Delete(p.Refused, 0, 1)
	}
}

// producer returns the state of a message's producer, which begins with that message if it is new.
func (a *Audit) producer(id message.ID) *auditedProducer {
	p := a.producers[id.Origin]
	if p == nil {
		if len(a.producers) >= maxAudited {
			a.forgetOlderHalf()
		}
		p = &auditedProducer{Audit: record.Audit{After: max(id.Seq, 1) - 1}}
		a.producers[id.Origin] = p
	}
	a.uses++
	p.lastUse = a.uses
	return p
}

func (a *Audit) forgetOlderHalf() {
	byAge := slices.SortedFunc(maps.Keys(a.producers), func(x, y uint64) int {
		return cmp.Or(cmp.Compare(a.producers[x].lastUse, a.producers[y].lastUse), cmp.Compare(a.producers[x].Time, a.producers[y].Time))
	})
	for _, producer := range byAge[:len(byAge)/2] {
		a.forget(producer)
	}
}

func (a *Audit) forget(producer uint64) {
	delete(a.producers, producer)
	a.client.stagePut(a.keyOf(producer), nil)
}

func (a *Audit) save(producer uint64, p *auditedProducer) {
	p.isDirty = false
	a.client.stagePut(a.keyOf(producer), p.Append(make(field.Writer, 0, 24)))
}

// Save stages what the store lacks. It is for a connection that has been lost, and may come back.
func (a *Audit) Save() {
	if a.client.broker.queues.DiskLow.Load() { // the store lacks only the numbers of messages that it has not kept
		return
	}
	for producer, p := range a.producers {
		if p.isDirty {
			a.save(producer, p)
		}
	}
}

// Discard stages the deletion of the records. It is for a connection that has said goodbye.
func (a *Audit) Discard() {
	for producer := range a.producers {
		a.forget(producer)
	}
}

// sweepAudits deletes, now and then, the records of the producers that have not come back.
func (b *Broker) sweepAudits() {
	tick := time.NewTicker(auditSweepInterval)
	defer tick.Stop()
	for {
		select {
		case <-b.stopping:
			return
		case <-tick.C:
		}
		w, oldest := b.newWriter(), message.Now()-auditLife.Milliseconds()
		err := record.Walk(b.store, record.SpaceAudit, func(r storage.Record) error {
			var audit record.Audit
			if audit.Decode(r.Value) != nil || audit.Time < oldest {
				w.stagePut(r.Key, nil)
			}
			if b.isStopping() {
				return ErrStopped
			}
			return w.Pace()
		})
		w.endBatch()
		if err != nil && !b.isStopping() {
			b.logStoreError(err).Msg("cannot remove the records of producers that have gone")
		}
	}
}
