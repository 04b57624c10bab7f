package queue

import (
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/name"
)

// A Client is the connection behind a Recipient. Its methods are called with a queue's lock held, and must not block.
type Client interface {
	// MayReceive reports whether the client's ACL covers a topic or a queue.
	MayReceive(name.Name) bool
	// Evict makes the connection end, for a reason that the client may be told.
	Evict(reason error)
	// String names the connection in logs.
	String() string
}

// A Recipient is what the windows of one connection have in common. It gathers their acknowledgements,
// so that a batch of those takes each queue's lock once. It belongs to one goroutine. The zero Recipient is ready for use.
type Recipient struct {
	// Client is nil for the gateway's own consumers. It is set before the first window is made.
	Client Client
	// Counter, if it is not nil, counts the messages that the recipient is sent. It is set before the first window is made.
	Counter *atomic.Int64
	// ChecksACL says that the client may have a subscription outside its ACL, so that each message of a topic is checked.
	ChecksACL atomic.Bool

	deliveries atomic.Uint32 // numbers those that wait for an acknowledgement
	lastTag    atomic.Uint64 // is 0 unless ShareTags has been called
	acked      []Unacked
	resumes    []*Window
}

// NewWindow returns a Window that has at most size deliveries unacknowledged.
func (r *Recipient) NewWindow(sink Sink, mode AckMode, size int) *Window {
	w := &Window{recipient: r, sink: sink, mode: mode, credit: size, advertised: min(size, maxAdvertisedWindow)}
	if mode == AckNone {
		w.advertised = maxAdvertisedWindow
	}
	return w
}

func (r *Recipient) mayReceive(n name.Name) bool { return r.Client == nil || r.Client.MayReceive(n) }

// denies reports whether a topic's message is to be kept from the recipient, though a subscription matches it.
func (r *Recipient) denies(topic name.Name) bool { return r.ChecksACL.Load() && !r.mayReceive(topic) }

// Ack adds deliveries that were taken from their windows to the batch of acknowledgements.
func (r *Recipient) Ack(deliveries []Unacked) { r.acked = append(r.acked, deliveries...) }

// SettleAcks settles the batch of acknowledgements, and reports whether a commit has to store any of them.
func (r *Recipient) SettleAcks() (durable bool) {
	if len(r.acked) == 0 {
		return false
	}
	return r.settleAcks()
}

func (r *Recipient) settleAcks() (durable bool) {
	for q, run := range byQueue(r.acked) {
		durable = durable || q.config.Durable
		for i := range run {
			q.settle(run[i].ref, Consumed)
		}
	}
	clear(r.acked)
	r.acked = r.acked[:0]
	return durable
}

// HasResumes reports whether ResumeWindows has anything to do.
func (r *Recipient) HasResumes() bool { return len(r.resumes) > 0 }

// ResumeWindows resumes the windows for which ResumeLater has been called.
func (r *Recipient) ResumeWindows(s *Scratch) {
	for i, w := range r.resumes {
		w.resumeDue, r.resumes[i] = false, nil
		w.ResumeIn(s)
	}
	r.resumes = r.resumes[:0]
}

// Oldest returns the window's oldest unacknowledged delivery, if it has one.
func (w *Window) Oldest() (oldest Unacked, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unacked) == 0 {
		return Unacked{}, false
	}
	return w.unacked[w.first], true
}

// Before reports whether u was delivered before another delivery to the same Recipient.
func (u *Unacked) Before(other *Unacked) bool { return int32(u.order-other.order) < 0 }
