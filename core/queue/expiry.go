package queue

import "github.com/trestle-mq/trestle/core/record"

const (
	// After an expiry scan, a queue rests for scanRest times as long as that took.
	scanRest = 20
	// longAgo is an expiry that has always passed. To note it forces a scan.
	longAgo = 1
)

// expiry is what a queue knows of when its messages expire.
type expiry struct {
	earliest  int64 // no available message expires before this; it is 0 if none expires
	notBefore int64 // the earliest time for the next scan
	scan      *expiryScan
}

// An expiryScan is one pass over a queue that removes what has expired. It is for the messages that no consumer reaches.
type expiryScan struct {
	cursor  cursor
	started int64
}

// sooner returns the earlier of two times, where 0 means never.
func sooner(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// noteExpiry makes sure that the queue is scanned at a time, unless that is 0.
func (q *Queue) noteExpiry(at int64) {
	if at == 0 {
		return
	}
	if q.expiry == nil {
		q.expiry = new(expiry)
	}
	q.expiry.earliest = sooner(q.expiry.earliest, at)
}

// earliestExpiry returns what the head record is to say. A scan skips the messages that consumers
// have, so once one has run the record says longAgo, which forces a new scan after a restart.
func (q *Queue) earliestExpiry() int64 {
	switch {
	case q.expiry == nil:
		return 0
	case q.expiry.scan != nil || q.expiry.notBefore != 0:
		return longAgo
	}
	return q.expiry.earliest
}

func (q *Queue) scanIfDue(s *Scratch) {
	x := q.expiry
	switch {
	case x == nil, x.scan != nil:
	case q.depth == 0 && q.reserved.Load() == 0 && x.earliest <= s.Now:
		q.expiry = nil
	case x.earliest != 0 && max(x.earliest, x.notBefore) <= s.Now:
		x.scan, x.earliest = &expiryScan{started: s.Now}, 0
		q.dispatch(s)
	}
}

// continueExpiryScan goes on as far as the messages in memory reach.
func (q *Queue) continueExpiryScan(s *Scratch) {
	x := q.expiry
	for !q.awaitsDeadLettering() {
		r, result := q.seek(&x.scan.cursor)
		if result == exhausted {
			x.notBefore = s.Now + scanRest*(s.Now-x.scan.started)
			x.scan = nil
		}
		if result != found {
			return
		}
		x.scan.cursor.pass(r)
		e := &s.entry
		r.chunk.read(r.index, e)
		if !q.removeIfDead(s, r, e) {
			x.earliest = sooner(x.earliest, e.Message.Expires)
		}
	}
}

// removeIfDead takes an available message out of the queue if it has expired or was nacked too often, and reports whether it did.
func (q *Queue) removeIfDead(s *Scratch, r ref, e *record.Entry) bool {
	switch {
	case q.config.Verbatim:
		return false
	case q.isAbandoned(), q.config.Durable && q.isNackedTooOften(r):
		q.markForDeadLettering(r)
	case !e.Message.Expired(s.Now):
		return false
	case q.config.Resumable && e.QoS == 2 && timesSent(r.slot()) > 0:
		return false // the client may have noted its packet id, and only the handshake frees that
	case q.rules.DeadLetterExpired && q.rules.DeadLetters:
		q.markForDeadLettering(r)
	default:
		q.remove(r, Expired)
	}
	return true
}
