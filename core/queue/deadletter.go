package queue

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
)

// A queue hands out nothing more while maxMarked of its messages are on their way to the dead-letter queue.
const maxMarked = 1024

// deadLetters is the state of a queue that has dead-lettered a message, or is to.
type deadLetters struct {
	marked     []Unacked // acquired, and waiting to be moved in the background
	unreported int64     // moved since the last line in the log
	discarded  int64     // deleted instead, since that line
	abandoned  bool
}

func (q *Queue) ensureDeadLetters() *deadLetters {
	if q.deadLetters == nil {
		q.deadLetters = new(deadLetters)
	}
	return q.deadLetters
}

func (q *Queue) awaitsDeadLettering() bool {
	return q.deadLetters != nil && len(q.deadLetters.marked) >= maxMarked
}

func (q *Queue) isAbandoned() bool { return q.deadLetters != nil && q.deadLetters.abandoned }

// SetAbandoned says whether the queue's group has ended everywhere. While it has, all that the queue holds is dead-lettered.
func (q *Queue) SetAbandoned(abandoned bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if abandoned != q.isAbandoned() {
		q.ensureDeadLetters().abandoned = abandoned
	}
	if abandoned {
		q.noteExpiry(longAgo) // the expiry scan finds the messages
	}
}

// Nack counts a negative acknowledgement against each delivery. A message is requeued after a delay, unless it has been nacked
// too often. Nack returns those that have, which the caller dead-letters, and whether a commit has to store any of this.
func Nack(s *Scratch, deliveries []Unacked) (dead []Unacked, durable bool) {
	byDelay := map[time.Duration][]Unacked{}
	for q, run := range byQueue(deliveries) {
		durable = durable || q.config.Durable
		for i := 0; i < len(run) && !q.deleted; i++ {
			r := run[i].ref
			increment(&r.slot().Nacks)
			q.markDirty(r.chunk)
			switch {
			case !q.config.Durable && int(r.slot().Nacks) > q.rules.MaxRedeliveries:
				q.settle(r, Dropped)
			case q.isNackedTooOften(r):
				dead = append(dead, run[i])
			default:
				delay := q.redeliveryDelay(r.slot().Nacks)
				byDelay[delay] = append(byDelay[delay], run[i])
			}
		}
	}
	for delay, later := range byDelay {
		if delay == 0 {
			Requeue(s, later)
		} else {
			requeueAfter(delay, later)
		}
	}
	return dead, durable
}

// Reject is for deliveries that their consumer has given up on. It returns those that the caller dead-letters at once, and
// whether a commit has to store any of this. A buffer drops its messages, and a queue that has no dead-letter queue treats them as nacked.
func Reject(s *Scratch, deliveries []Unacked) (dead []Unacked, durable bool) {
	var kept []Unacked
	for q, run := range byQueue(deliveries) {
		switch {
		case !q.config.Durable:
			q.settleAll(run, Dropped)
		case q.rules.DeadLetters:
			dead = append(dead, run...)
		default:
			kept = append(kept, run...)
		}
	}
	_, durable = Nack(s, kept)
	return dead, durable
}

// GiveUp is Reject, except at a queue whose policy sets a redelivery delay, where it is Nack.
func GiveUp(s *Scratch, deliveries []Unacked) (dead []Unacked, durable bool) {
	var nacked, rejected []Unacked
	for q, run := range byQueue(deliveries) {
		if q.rules.Backoff.SetsDelay() {
			nacked = append(nacked, run...)
		} else {
			rejected = append(rejected, run...)
		}
	}
	exhausted, nackIsDurable := Nack(s, nacked)
	dead, durable = Reject(s, rejected)
	return append(dead, exhausted...), durable || nackIsDurable
}

// Expire is for deliveries that have expired at their consumer. It returns those that
// the caller dead-letters because their queue's rules say so, and settles the others.
func Expire(deliveries []Unacked) (dead []Unacked) {
	for q, run := range byQueue(deliveries) {
		if q.rules.DeadLetterExpired && q.rules.DeadLetters {
			dead = append(dead, run...)
		} else {
			q.settleAll(run, Expired)
		}
	}
	return dead
}

func (q *Queue) settleAll(deliveries []Unacked, why Reason) {
	for i := range deliveries {
		q.settle(deliveries[i].ref, why)
	}
}

func requeueAfter(delay time.Duration, deliveries []Unacked) {
	time.AfterFunc(delay, func() {
		s := NewScratch()
		defer s.Release()
		Requeue(s, deliveries)
	})
}

func (q *Queue) redeliveryDelay(nacks uint16) time.Duration {
	limits := q.env.Limits.Load()
	return q.rules.Backoff.Delay(int(nacks), limits.RedeliveryDelay, limits.MaxRedeliveryDelay)
}

// isNackedTooOften is never true of a message that only waits here for a bridge. The rules of its destination's queue decide about that.
func (q *Queue) isNackedTooOften(r ref) bool {
	return int(r.slot().Nacks) > q.rules.MaxRedeliveries && q.rules.DeadLetters && !q.Name().IsBridge()
}

func (q *Queue) isLostTooOften(r ref) bool {
	most := q.env.Limits.Load().MaxLostDeliveries
	return most > 0 && int(r.slot().Losses) >= most && q.rules.DeadLetters
}

// CountLoss notes that a consumer's connection was lost on this message, and reports whether the caller is to dead-letter it now.
func (u *Unacked) CountLoss() bool {
	q := u.Queue()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deleted || !q.config.Durable || q.Name().IsTemporary() { // such a backlog ends with the connection anyway
		return false
	}
	increment(&u.ref.slot().Losses)
	q.markDirty(u.ref.chunk)
	return q.isLostTooOften(u.ref)
}

// markForDeadLettering acquires an available message, and has the Owner dead-letter it in the background.
func (q *Queue) markForDeadLettering(r ref) {
	q.acquire(r)
	state := q.ensureDeadLetters()
	state.marked = append(state.marked, Unacked{ref: r})
	if len(state.marked) == 1 {
		q.env.host.Go(q.deadLetterMarked)
	}
}

// deadLetterMarked runs until no message is marked. The caller does not hold q.mu.
func (q *Queue) deadLetterMarked() {
	var batch []Unacked
	for {
		q.update(func() {
			q.deadLetters.marked = slices.Clone(q.deadLetters.marked[len(batch):])
			batch = slices.Clone(q.deadLetters.marked)
		})
		if len(batch) == 0 || !q.config.Owner.DeadLetter(batch) {
			return
		}
	}
}

// A DeadLetter is an acquired message that has been read back for its move to a dead-letter queue.
type DeadLetter struct {
	Unacked
	Message message.Message
	// Cause says in words why it is dead-lettered, and Reason what it is to be settled for.
	Cause  string
	Reason Reason
	// Discard means that the queue's policy keeps no such dead letter, so the message is only to be settled.
	Discard bool
}

// ReadDeadLetters reads acquired messages from the store, and counts each that it yields as dead-lettered.
// It requeues one that cannot be read, after a while. The caller holds no lock.
func ReadDeadLetters(deliveries []Unacked, now int64) iter.Seq[*DeadLetter] {
	return func(yield func(*DeadLetter) bool) {
		var source, loaded *chunk
		for i, u := range deliveries {
			q, ch := u.Queue(), u.ref.chunk
			if ch != source {
				page, err := q.readWithBodies(ch.band.priority, span{ch.First, ch.End()}, loadSize, true)
				if err != nil {
					if !q.IsDeleted() {
						q.env.host.LogStoreError(err).Stringer("queue", q).Msg("cannot read a message to dead-letter it")
						requeueAfter(loadRetry, deliveries[i:i+1])
					}
					continue
				}
				source, loaded = ch, page.chunks[0]
			}
			var e record.Entry
			loaded.read(u.ref.index, &e)
			letter := &DeadLetter{Unacked: u, Message: e.Message}
			q.countDeadLetter(letter, now)
			if !yield(letter) {
				return
			}
		}
	}
}

// countDeadLetter also fills in the cause. The caller does not hold q.mu.
func (q *Queue) countDeadLetter(letter *DeadLetter, now int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	letter.Discard = !q.rules.DeadLetterMessages.Includes(letter.Message.Persistent())
	switch {
	case letter.Discard && letter.Message.Expired(now):
		letter.Reason = Expired
		return
	case letter.Discard:
		q.ensureDeadLetters().discarded++
		return
	}
	q.ensureDeadLetters().unreported++
	q.env.Totals.DeadLettered.Add(1)
	history := letter.ref.slot().History
	switch {
	case q.isLostTooOften(letter.ref):
		letter.Cause = fmt.Sprintf("its consumer's connection was lost %d times, and max_lost_deliveries is %d", history.Losses, q.env.Limits.Load().MaxLostDeliveries)
	case letter.Message.Expired(now):
		letter.Cause, letter.Reason = "expired", Expired
	case q.isAbandoned():
		letter.Cause = "its group ended at every gateway that had it"
	case history.Nacks == 1:
		letter.Cause = fmt.Sprintf("refused once, and max_redeliveries is %d", q.rules.MaxRedeliveries)
	default:
		letter.Cause = fmt.Sprintf("refused %d times, and max_redeliveries is %d", history.Nacks, q.rules.MaxRedeliveries)
	}
}
