package core

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// The headers of a dead letter, which are ActiveMQ's.
const (
	HeaderOriginalDestination = "original-destination"
	headerOriginalExpiration  = "originalExpiration"
	headerFailureCause        = "dlqDeliveryFailureCause"
)

const (
	deadLetterPrefix = "DLQ/"
	// A queue hands out nothing more while this many of its messages are on their way to the dead-letter queue.
	mostCondemned = 1024
)

// refuse counts a NACK against each delivery. It comes again after a delay, or if it has come too often, is dead-lettered.
func (c *Client) refuse(deliveries []held) {
	var doomed []held
	byDelay := map[time.Duration][]held{}
	byQueue(deliveries, func(q *queue, p place) {
		if q.gone {
			return
		}
		s := p.slot()
		countUp(&s.Refusals)
		q.markDirty(p.chunk)
		switch {
		case !q.durable() && int(s.Refusals) > q.rules.Load().maxRedeliveries:
			q.settle(p, &q.counts.Dropped)
		case q.refusedTooOften(p):
			doomed = append(doomed, held{place: p})
		default:
			delay := c.broker.redeliveryDelay(s.Refusals)
			byDelay[delay] = append(byDelay[delay], held{place: p})
		}
	}, func(q *queue) { c.unsynced = c.unsynced || q.durable() })

	for delay, later := range byDelay {
		if delay == 0 {
			giveBack(c.scratch(), later)
		} else {
			giveBackAfter(delay, later)
		}
	}
	c.deadLetter(doomed)
}

func giveBackAfter(delay time.Duration, deliveries []held) {
	time.AfterFunc(delay, func() {
		w := newWork()
		giveBack(w, deliveries)
		w.finish()
	})
}

func (b *Broker) redeliveryDelay(refusals uint16) time.Duration {
	delay := b.limits().RedeliveryDelay
	for ; refusals > 1 && delay > 0 && delay < b.limits().MaxRedeliveryDelay; refusals-- {
		delay *= 2
	}
	return min(delay, b.limits().MaxRedeliveryDelay)
}

// refusedTooOften is never true in a dead-letter queue, which would otherwise breed more of them. The caller holds q.mu.
func (q *queue) refusedTooOften(p place) bool {
	return int(p.slot().Refusals) > q.rules.Load().maxRedeliveries && q.hasDeadLetterQueue() && !q.name.IsBridge()
}

func (q *queue) hasDeadLetterQueue() bool {
	if q.rules.Load().deadLetter.Path != "" {
		return q.rules.Load().deadLetter != q.name
	}
	return q.isPrivate() || q.kind == namedQueue && !strings.HasPrefix(q.name.Path, deadLetterPrefix)
}

func (q *queue) deadLetterQueue() name.Name {
	// A client chooses its id and its subscriptions' names, and a queue with wildcards would serve the consumers of others.
	ofClient := func(id, title string) name.Name {
		return defaultDeadLetterQueue(name.Name{Path: name.PathOf(strings.NewReplacer("*", "_", ">", "_").Replace(id + "." + title))})
	}
	switch {
	case q.rules.Load().deadLetter.Path != "":
		return q.rules.Load().deadLetter
	case q.subscriber != nil:
		return ofClient(q.subscriber.client, q.subscriber.name)
	case q.session != nil:
		return ofClient(q.session.id, "session")
	case q.name.IsBridge():
		_, _, dest := q.name.SplitHolding()
		return defaultDeadLetterQueue(dest)
	}
	return defaultDeadLetterQueue(q.name)
}

func defaultDeadLetterQueue(of name.Name) name.Name {
	path := deadLetterPrefix + of.Path
	if of.IsTemporary() { // all share one, since each would leave a lasting queue behind
		path = deadLetterPrefix + strings.TrimSuffix(name.TemporaryPrefix, name.Separator)
	}
	return name.Name{Kind: name.Queue, Path: strings.ToValidUTF8(path[:min(len(path), name.MaxLength)], "")}
}

func makeDeadLetter(m *message.Message, origin, to name.Name, cause string) {
	m.Headers = m.Headers.Without(isDeadLetterHeader).AddText(HeaderOriginalDestination, origin.String()).
		AddText(headerOriginalExpiration, strconv.FormatInt(m.Expires, 10)).AddText(headerFailureCause, cause)
	m.Dest, m.Expires, m.Retain = to, 0, false
}

// condemn has an available message dead-lettered in the background. The caller holds q.mu.
func (q *queue) condemn(p place) {
	q.take(p)
	if q.condemned = append(q.condemned, held{place: p}); len(q.condemned) == 1 {
		q.broker.spawn(q.deadLetterCondemned)
	}
}

func (q *queue) deadLetterCondemned() {
	c := q.broker.internalClient()
	for done, more := 0, true; more && !q.broker.isStopping(); {
		var batch []held
		q.update(func() {
			q.condemned = slices.Clone(q.condemned[done:])
			batch = slices.Clone(q.condemned)
		})
		c.deadLetter(batch)
		done, more = len(batch), c.Sync() == nil && len(batch) > 0
	}
}

// deadLetter moves taken messages to their dead-letter queues, each in one commit.
// No quota refuses them, since the move takes no more space and there is nobody to tell.
func (c *Client) deadLetter(deliveries []held) {
	var loaded *chunk
	var of *chunk
	for i, h := range deliveries {
		q := h.queue()
		if h.chunk != of {
			var err error
			if loaded, err = q.readAgain(h.chunk); err != nil {
				if !q.isGone() {
					c.broker.logStoreError(err).Stringer("queue", q).Msg("cannot read a message to dead-letter it")
					giveBackAfter(loadRetry, deliveries[i:i+1])
				}
				of = nil
				continue
			}
			of = h.chunk
		}
		var e entry
		_ = loaded.read(h.index, &e)
		m, count := e.message, &q.counts.Dequeued
		cause, expired := q.causeOfDeath(h.place, &m, c.Now())
		if expired {
			count = &q.counts.Expired
		}
		origin := m.Dest
		if q.kind == namedQueue && !q.name.IsShare() && !q.name.IsBridge() {
			origin = q.name
		}
		makeDeadLetter(&m, origin, q.deadLetterQueue(), cause)
		if ref, ok := q.subscriptionRef(); ok {
			m.Headers = ref.addTo(m.Headers)
		}
		r := c.ownRoute(m.Dest)
		c.freshen(r)
		_ = c.admit(r, &m, false) // a named queue always has a route
		c.stageSettling(deliveries[i:i+1], func(*queue) *int64 { return count })
		if c.Pace() != nil {
			return // the log has failed
		}
	}
}

// deadLetterFor stages a dead letter of a destination that the message has never reached.
func (c *Client) deadLetterFor(dest name.Name, m *message.Message, cause string) {
	origin, to := dest, cmp.Or(c.broker.rulesFor(dest).deadLetter, defaultDeadLetterQueue(dest))
	if dest.IsShare() {
		origin = m.Dest
	}
	makeDeadLetter(m, origin, to, cause)
	if dest.IsShare() {
		m.Headers = shareRef(dest).addTo(m.Headers)
	}
	c.broker.totals.deadLettered.Add(1)
	r := c.ownRoute(to)
	c.freshen(r)
	_ = c.admit(r, m, false) // a named queue always has a route
}

func isDeadLetterHeader(h message.Header) bool {
	key := message.View(h.Key)
	return h.Role == message.FailedAt || key == HeaderOriginalDestination || key == headerOriginalExpiration || key == headerFailureCause
}

func (q *queue) causeOfDeath(p place, m *message.Message, now int64) (cause string, expired bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.deadLettered++
	q.broker.totals.deadLettered.Add(1)
	if q.lostTooOften(p) {
		return fmt.Sprintf("its consumer's connection was lost %d times, and max_lost_deliveries is %d", p.slot().Losses, q.broker.limits().MaxLostDeliveries), false
	}
	if m.Expired(now) {
		return "expired", true
	}
	if q.abandoned {
		return "its group ended at every gateway that had it", false
	}
	return fmt.Sprintf("refused %d times, and max_redeliveries is %d", p.slot().Refusals, q.rules.Load().maxRedeliveries), false
}

func (q *queue) isGone() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.gone
}

// readAgain returns a copy of a chunk with its data, straight from the store.
func (q *queue) readAgain(ch *chunk) (*chunk, error) {
	lane := ch.lane.priority
	chunks, _, err := q.broker.readChunks(q.id, lane, ch.first, ch.end(), loadSize)
	if err == nil && len(chunks) == 0 {
		err = damaged(chunkKey(q.id, lane, ch.end()-1), errMissing)
	}
	if err != nil {
		return nil, err
	}
	return chunks[0], nil
}
