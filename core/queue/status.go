package queue

import (
	"slices"

	"github.com/trestle-mq/trestle/core/record"
)

// A Status is a snapshot of a queue.
type Status struct {
	Counts
	// Depth and Bytes include the messages that are Unacked.
	Depth, Unacked, Bytes int64
	// Rate is the messages a second that have arrived lately, as of the last Sweep.
	Rate float64
	// MaxBytes is the bound in its Rules, or its share if that is lower.
	MaxBytes int64
	// DropsOldest says that it keeps to MaxBytes by dropping messages.
	DropsOldest bool
	Tails       Tails
	// Consumers leaves browsers out, and includes the RemoteConsumers behind proxies.
	Consumers, RemoteConsumers int
	// Unreadable is why the queue is held up, or nil. Retrying says that another read is under way, which may end that.
	Unreadable error
	Retrying   bool
	// Dropping says that it has dropped a message since it last caught up.
	Dropping bool
	Deleted  bool
}

// Status returns a snapshot of the queue.
func (q *Queue) Status() Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.status()
}

func (q *Queue) status() Status {
	s := Status{
		Counts: q.counts, Depth: q.depth, Unacked: q.acquired, Bytes: q.size, MaxBytes: q.maxBytes(),
		Unreadable: q.cache.err, Retrying: q.cache.retrying, Dropping: q.activity.dropping, Deleted: q.deleted,
		DropsOldest: q.dropsOldest(), Tails: Tails(q.tails()), Rate: q.activity.arrivals.rate(),
	}
	for _, c := range q.consumers {
		if c.isLocal() {
			s.Consumers++
		} else if c.isProxy() && c.options.Proxy.IsConsumer {
			s.Consumers++
			s.RemoteConsumers++
		}
	}
	return s
}

// Depth returns the number of messages in a queue that is settled in order, as an outbox is, and the position of the first.
func (q *Queue) Depth() (depth int64, first uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.bands) == 0 {
		return 0, 1
	}
	return q.depth, q.bands[0].tail - uint64(q.depth)
}

// Memory is the part of a queue's backlog that is in memory.
type Memory struct {
	// Chunks includes those of which only the messages' states are in memory.
	Chunks int
	// Bytes is what the chunks hold, and Counted what the queue has charged to the budget. The two differ only by a bug.
	Bytes, Counted int64
}

// Memory visits each of the queue's chunks that is in memory.
func (q *Queue) Memory() Memory {
	q.mu.Lock()
	defer q.mu.Unlock()
	m := Memory{Counted: int64(q.cache.weight)}
	for _, b := range q.bands {
		m.Chunks += len(b.chunks)
		for _, ch := range b.chunks {
			m.Bytes += int64(ch.weight)
		}
	}
	return m
}

// A SweepReport is a queue's Status, and what has happened to the queue since the sweep before.
type SweepReport struct {
	Status
	// Lost says that it has dropped messages at its bound.
	Grew, Lost bool
	// LastUsed is about when a message was last taken from it, or a consumer left.
	LastUsed int64
	// LastGrew is about when a message last arrived, or 0.
	LastGrew int64
}

// Sweep does for a durable queue what would otherwise need a timer of its own. It logs the queue's
// losses, starts an expiry scan if one is due, and frees the memory of a queue that stands still.
func (q *Queue) Sweep(s *Scratch) SweepReport {
	q.mu.Lock()
	defer q.mu.Unlock()
	a := &q.activity
	report := SweepReport{Grew: q.counts.Enqueued > a.reported.Enqueued, Lost: q.counts.Overflowed > a.reported.Overflowed}
	a.measureArrivals(q.counts.Enqueued, s.Now)
	if q.isBoundByShare() && q.size > q.share {
		q.dispatch(s)
	}
	q.logLosses()
	q.scanIfDue(s)
	if a.busy {
		a.lastUsed = s.Now
	} else {
		a.dropping = false
		q.evict(0, nil)
	}
	a.busy = false
	if report.Grew {
		a.lastGrew = s.Now
	}
	report.Status, report.LastUsed, report.LastGrew = q.status(), a.lastUsed, a.lastGrew
	return report
}

// logLosses logs the messages that have been dropped, have expired or were dead-lettered since it last did.
func (q *Queue) logLosses() {
	log, reported := &q.env.log, &q.activity.reported
	if dropped := q.counts.Dropped - reported.Dropped; dropped > 0 {
		bound := q.maxBytes()
		if !q.config.Durable {
			bound = q.env.Limits.Load().MaxSubscriberBytes
		}
		log.Warn().Stringer("queue", q).Int64("messages", dropped).Int64("limit", bound).
			Msg("dropped messages at a backlog's limit (max_bytes, max_stored_bytes, limits.max_session_bytes or limits.max_subscriber_bytes), or that its only subscriber may not or cannot take")
	}
	if expired := q.counts.Expired - reported.Expired; expired > 0 {
		log.Info().Stringer("queue", q).Int64("messages", expired).Msg("messages expired")
	}
	if q.deadLetters != nil && q.deadLetters.unreported > 0 {
		log.Warn().Stringer("queue", q).Int64("messages", q.deadLetters.unreported).Stringer("to", q.config.Owner.DeadLetterQueue()).Msg("dead-lettered messages")
		q.deadLetters.unreported = 0
	}
	if q.deadLetters != nil && q.deadLetters.discarded > 0 {
		log.Warn().Stringer("queue", q).Int64("messages", q.deadLetters.discarded).Msg("deleted messages that dead_letter_messages keeps out of the dead-letter queue")
		q.deadLetters.discarded = 0
	}
	*reported = reportedCounts{q.counts.Enqueued, q.counts.Expired, q.counts.Dropped, q.counts.Overflowed}
}

// An oldestMessage is what Oldest last found in a band.
type oldestMessage struct {
	position  uint64 // every message before it is settled
	timestamp int64  // of the message there, or 0
	settled   int64  // how many messages had left the queue by then
}

// Oldest returns the earliest timestamp among the first messages of the queue's bands, unacknowledged ones included.
// It is 0 for an empty queue. It may read the store.
func (q *Queue) Oldest() (timestamp int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	settled := q.counts.Dequeued + q.counts.Expired + q.counts.Dropped
	for _, b := range slices.Clone(q.bands) {
		if b.oldest.timestamp == 0 || b.oldest.settled != settled {
			oldest := oldestMessage{position: b.oldest.position, settled: settled}
			b.findOldest(&oldest)
			b.oldest = oldest
		}
		timestamp = sooner(timestamp, b.oldest.timestamp)
	}
	return timestamp
}

// findOldest moves on to the first message that is not settled. It gives up the queue's lock for each read of the store.
func (b *band) findOldest(oldest *oldestMessage) {
	q := b.queue
	oldest.position = max(oldest.position, b.head)
	for oldest.position < b.tail && !q.deleted {
		at := b.search(oldest.position)
		readTo := *b.gapEnd(at)
		if oldest.position >= readTo {
			if at == len(b.chunks) {
				oldest.position = b.tail
				return
			}
			ch := b.chunks[at]
			if !oldest.seekIn(ch) {
				continue
			}
			if ch.Data != nil {
				return
			}
			readTo = ch.End()
		}
		q.mu.Unlock()
		page, err := q.readChunks(b.priority, span{oldest.position, readTo}, 1)
		q.mu.Lock()
		switch {
		case err != nil: // a consumer will report it
			return
		case len(page.chunks) == 0:
			oldest.position = readTo
		case oldest.seekIn(page.chunks[0]):
			return
		}
	}
}

// seekIn moves to the chunk's next unsettled message and reports true, or else moves to the chunk's end.
func (oldest *oldestMessage) seekIn(ch *chunk) bool {
	for oldest.position = max(oldest.position, ch.First); oldest.position < ch.End(); oldest.position++ {
		index := int(oldest.position - ch.First)
		if ch.Slots[index].State == record.Settled {
			continue
		}
		if ch.Data != nil {
			var e record.Entry
			ch.read(index, &e)
			oldest.timestamp = e.Message.Timestamp
		}
		return true
	}
	return false
}
