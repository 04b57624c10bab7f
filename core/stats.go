package core

import (
	"errors"
	"maps"
	"sync/atomic"
)

// totals count messages across the whole gateway. Those of the hot path are added once a batch.
type totals struct {
	published, delivered          atomic.Int64
	expired, deadLettered         atomic.Int64
	dropped                       [outboxQueue]atomic.Int64 // by queueKind
	droppedForEnded               atomic.Int64
	backlogMessages, backlogBytes atomic.Int64
}

// Stats are a snapshot of a gateway. Its counters run from the gateway's start.
type Stats struct {
	Connections map[string]int // by protocol
	Queues      int
	Sessions    int // persistent ones, and durable subscriptions
	Retained    int
	Scheduled   int64 // delayed and repeating messages

	Published, Delivered, Expired, DeadLettered int64
	// Dropped is by where: "queue", "session", "durable_subscription", "subscriber" or "ended_destination".
	Dropped map[string]int64

	BacklogMessages, BacklogBytes int64 // in the store
	DiskFree                      int64
	DiskLow                       bool
}

var kindNames = [...]string{volatileQueue: "subscriber", namedQueue: "queue", sessionQueue: "session", subscriberQueue: "durable_subscription"}

// Stats costs the same however much the gateway holds.
func (b *Broker) Stats() Stats {
	t := &b.totals
	s := Stats{
		Published: t.published.Load(), Delivered: t.delivered.Load(), Expired: t.expired.Load(), DeadLettered: t.deadLettered.Load(),
		BacklogMessages: t.backlogMessages.Load(), BacklogBytes: t.backlogBytes.Load(),
		DiskFree: b.store.Free(), DiskLow: b.diskLow.Load(), Dropped: map[string]int64{},
	}
	for kind, where := range kindNames {
		s.Dropped[where] = t.dropped[kind].Load()
	}
	s.Dropped["ended_destination"] = t.droppedForEnded.Load()
	s.Scheduled = b.scheduler.count.Load()
	b.clients.mu.Lock()
	s.Connections = maps.Clone(b.clients.byProtocol)
	b.clients.mu.Unlock()
	b.mu.RLock()
	s.Queues, s.Sessions = b.named.Len(), b.lasting
	b.mu.RUnlock()
	b.retained.mu.Lock()
	s.Retained = b.retained.values
	b.retained.mu.Unlock()
	return s
}

// count adds a message to one of the queue's counts, and a loss to the gateway's too. The caller holds q.mu.
func (q *queue) count(count *int64) {
	switch *count++; count {
	case &q.counts.Dropped:
		q.broker.totals.dropped[q.kind].Add(1)
	case &q.counts.Expired:
		q.broker.totals.expired.Add(1)
	}
}

// noteDropped counts a message of the gateway's own that an error has stopped.
func (b *Broker) noteDropped(err error) {
	b.Refusals.Note(err)
	if errors.Is(err, errGone) {
		b.totals.droppedForEnded.Add(1)
	}
}
