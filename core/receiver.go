package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/message"
)

// AckMode says which of a Receiver's deliveries wait for an acknowledgement.
type AckMode uint8

// The rest are settled as they are sent.
const (
	AckNone       AckMode = iota
	AckAll                // every one
	AckPersistent         // those whose Level is above 0
)

const widestToldWindow = 1000

// A Receiver is a window of deliveries to one Sink, from any number of sources.
// Resume may be called from anywhere; the rest is for its Client's goroutine.
type Receiver struct {
	client  *Client
	sink    Sink
	mode    AckMode
	window  int // at most, as far as other gateways need to know
	maxSize int // see LimitSize
	sources map[*Source]struct{}

	unflushed atomic.Bool
	// When it was last flushed by a client, and that one's block of message ids. Whoever has set unflushed owns them.
	flushedAt, flushedBy uint32

	paused    atomic.Bool // written under mu
	resumeDue bool        // it is on its client's list
	closed    bool
	browsing  atomic.Int32 // its browsers that have more to show

	mu      sync.Mutex
	credit  int
	pauses  int
	lastTag uint64
	held    []held // in the order of their tags; a zero place is a hole
	holes   int
	// Consumers that have a message for it, each in the order in which they are to be tried.
	needRoom, needCredit []*consumer

	freesExpired   bool
	earliestExpiry int64 // among held
	expiryTimer    *time.Timer
}

// A held delivery is waiting for its acknowledgement.
type held struct {
	tag     uint64
	order   uint32 // among all its client's deliveries; it wraps around
	id      message.ID
	expires int64 // if its receiver freesExpired
	place
}

func (p place) queue() *queue { return p.chunk.lane.queue }

// NewReceiver returns a Receiver that has at most window deliveries unacknowledged.
func (c *Client) NewReceiver(sink Sink, mode AckMode, window int) *Receiver {
	r := &Receiver{client: c, sink: sink, mode: mode, credit: window, window: min(window, widestToldWindow)}
	if mode == AckNone {
		r.window = widestToldWindow
	}
	c.receivers.Add(r)
	return r
}

// LimitSize tells other gateways that the sink finds a message Unfit if its packet has more than
// size bytes, so that they keep such messages for other consumers. Call it before any subscription.
func (r *Receiver) LimitSize(size int) { r.maxSize = size }

func (r *Receiver) wantsAck(level uint8) bool {
	return r.mode == AckAll || r.mode == AckPersistent && level > 0
}

// offer passes a message on to the sink, or notes that c is waiting. The caller holds c's queue's lock.
func (r *Receiver) offer(w *work, c *consumer, d *Delivery, p place) Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome := Busy
	d.Tag = 0
	switch {
	case r.pauses > 0:
		outcome = Full
	case d.Queue.Path == "" && r.client.bars(d.Dest) && !d.EndOfBrowse:
		outcome = Unfit
	case !r.wantsAck(d.Level):
		outcome = r.sink.Offer(d)
	case r.credit > 0 && d.unrecorded:
		outcome = Later
	case r.credit > 0:
		d.Tag = r.lastTag + 1
		if outcome = r.sink.Offer(d); outcome == Taken {
			r.lastTag++
			r.credit--
			h := held{tag: d.Tag, order: r.client.deliveries.Add(1), id: d.ID, place: p}
			if d.Expires != 0 && d.Level == 1 && r.freesExpired {
				h.expires, r.earliestExpiry = d.Expires, sooner(r.earliestExpiry, d.Expires)
			}
			r.held = append(r.held, h)
		}
	default:
		r.watchExpiries(w.now)
	}
	switch outcome {
	case Taken:
		w.countDelivery(r)
		w.owesFlush(r)
	case Full:
		r.needRoom = append(r.needRoom, c)
	case Busy:
		r.needCredit = append(r.needCredit, c)
	}
	return outcome
}

// Pause holds deliveries back until the replies made before the matching Unpause have left.
func (r *Receiver) Pause() {
	r.client.endRun()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pauses++
	r.paused.Store(true)
}

// Unpause ends a Pause.
func (r *Receiver) Unpause() {
	r.ResumeAfter(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.pauses--
		r.paused.Store(r.pauses > 0)
	})
}

// ResumeAfter waits, without blocking, until all that the client has done is durable and
// its replies are queued. Then it calls task, perhaps in another goroutine, and resumes.
func (r *Receiver) ResumeAfter(task func()) {
	r.client.after(func(w *work) {
		task()
		r.resume(w)
	})
}

// Resume offers messages again, after the sink was full.
func (r *Receiver) Resume() {
	w := newWork()
	r.resume(w)
	w.finish()
}

// resume tries the waiting consumers in turn. One that fills the receiver goes to
// the back, and the rest keep their places, so that no queue starves another.
func (r *Receiver) resume(w *work) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for tries := len(r.needRoom) + len(r.needCredit); tries > 0 && r.pauses == 0; tries-- {
		list := &r.needRoom
		if len(*list) == 0 {
			if list = &r.needCredit; len(*list) == 0 || r.credit <= 0 {
				return
			}
		}
		c := (*list)[0]
		if (*list)[0] = nil; len(*list) == 1 {
			*list = (*list)[:0]
		} else {
			*list = (*list)[1:]
		}
		waitingForRoom := len(r.needRoom)
		r.mu.Unlock()
		c.wake(w)
		r.mu.Lock()
		if len(r.needRoom) > waitingForRoom {
			return
		}
	}
}

// Close ends the receiver's subscriptions, and gives back what it has not acknowledged.
// Its sink is offered nothing more, but for a transient message that is already on its way.
func (r *Receiver) Close() {
	c := r.client
	r.Pause()
	c.settleAcked()
	r.mu.Lock()
	unacked := slices.DeleteFunc(r.held, func(h held) bool { return h.chunk == nil })
	r.held, r.holes, r.needRoom, r.needCredit, r.closed = nil, 0, nil, nil, true
	if r.expiryTimer != nil {
		r.expiryTimer.Stop()
	}
	r.mu.Unlock()
	giveBack(c.scratch(), unacked)
	if len(r.sources) > 0 {
		c.broker.mu.Lock()
		for source := range r.sources {
			r.unsubscribe(source)
		}
		c.broker.mu.Unlock()
	}
	c.receivers.Remove(r)
}
