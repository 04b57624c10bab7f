package core

import (
	"slices"
	"time"
)

// reapRest is how many times as long as a reaping took a queue waits for its next.
const reapRest = 20

// expiries is what a queue knows of when its messages expire. It is guarded by queue.mu.
type expiries struct {
	earliest  int64 // no available message expires before this; 0 if none does
	notBefore int64 // of the next reaping
	reaping   *reaping
}

// A reaping is one pass over a queue that removes what has expired, for messages that no consumer reaches.
type reaping struct {
	cursor  cursor
	started int64
}

// noteExpiry needs q.mu.
func (q *queue) noteExpiry(at int64) {
	if at == 0 {
		return
	}
	if q.expiries == nil {
		q.expiries = new(expiries)
	}
	q.expiries.earliest = sooner(q.expiries.earliest, at)
}

// sooner takes 0 for never.
func sooner(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// earliestExpiry is for the head record. Messages that are with a consumer are not in it, so it errs toward a reaping.
func (q *queue) earliestExpiry() int64 {
	if x := q.expiries; x == nil {
		return 0
	} else if x.reaping != nil || x.notBefore != 0 {
		return 1
	}
	return q.expiries.earliest
}

// reapIfDue starts a reaping. The caller holds q.mu.
func (q *queue) reapIfDue(w *work) {
	switch x := q.expiries; {
	case x == nil, x.reaping != nil:
	case q.depth == 0 && q.reserved.Load() == 0 && x.earliest <= w.now:
		q.expiries = nil
	case x.earliest != 0 && max(x.earliest, x.notBefore) <= w.now:
		x.reaping, x.earliest = &reaping{started: w.now}, 0
		q.pump(w)
	}
}

// reap goes on with the reaping as far as the messages in memory reach. The caller holds q.mu.
func (q *queue) reap(w *work) {
	x := q.expiries
	for len(q.condemned) < mostCondemned {
		p, result := q.seek(&x.reaping.cursor, false)
		if result == exhausted {
			x.reaping, x.notBefore = nil, w.now+reapRest*(w.now-x.reaping.started)
		}
		if result != found {
			return
		}
		x.reaping.cursor.pass(p)
		e := &w.entry
		if _ = p.chunk.read(p.index, e); !q.removeIfDead(w, p, e) {
			x.earliest = sooner(x.earliest, e.message.Expires)
		}
	}
}

// removeIfDead takes an available message out of the queue if it has expired, or was refused too often. The caller holds q.mu.
func (q *queue) removeIfDead(w *work, p place, e *entry) bool {
	switch {
	case q.kind == outboxQueue:
		return false // its number is spent, and the far end removes it
	case q.abandoned, p.slot().Refusals > 0 && q.durable() && q.refusedTooOften(p):
		q.condemn(p)
	case !e.message.Expired(w.now):
		return false
	case q.kind == sessionQueue && e.qos == 2 && p.slot().sent() > 0:
		return false // the client may have its packet id, and only the handshake frees that
	case q.rules.Load().deadLetterExpired && q.hasDeadLetterQueue():
		q.condemn(p)
	default:
		q.take(p)
		q.settle(p, &q.counts.Expired)
	}
	return true
}

// FreeExpired lets a delivery of QoS 1 that expires unacknowledged give up its place in a full window.
// It is for clients that may never acknowledge what is too large for them. Call it before any subscription.
func (r *Receiver) FreeExpired() { r.freesExpired = true }

// watchExpiries is called when the window is full. The caller holds r.mu.
func (r *Receiver) watchExpiries(now int64) {
	if r.expiryTimer != nil || r.earliestExpiry == 0 {
		return
	}
	r.expiryTimer = time.AfterFunc(time.Duration(min(r.earliestExpiry-now, 60_000))*time.Millisecond, r.freeExpired)
}

func (r *Receiver) freeExpired() {
	w := newWork()
	defer w.finish()
	var expired []held
	r.mu.Lock()
	r.expiryTimer, r.earliestExpiry, r.holes = nil, 0, 0
	r.held = slices.DeleteFunc(r.held, func(h held) bool {
		if h.chunk != nil && h.expires != 0 && h.expires <= w.now {
			expired = append(expired, h)
			return true
		} else if h.chunk != nil {
			r.earliestExpiry = sooner(r.earliestExpiry, h.expires)
		}
		return h.chunk == nil
	})
	if r.credit += len(expired); r.credit <= 0 {
		r.watchExpiries(w.now)
	}
	r.mu.Unlock()
	if c := r.client; len(expired) > 0 {
		c.broker.opts.Log.Warn().Stringer("client", c.peer).Int("messages", len(expired)).
			Msg("a client's window was full of messages that it did not acknowledge before they expired; they may be too large for it")
	}
	giveBack(w, expired)
	r.resume(w)
}
