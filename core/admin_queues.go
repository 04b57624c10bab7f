package core

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// A scan gathers at most scanMessages messages, or about scanBytes of them, for one commit.
const (
	scanMessages = 4096
	scanBytes    = 4 << 20
)

// A Selection picks among the messages that a queue holds when an operator's request begins.
type Selection struct {
	Queue    name.Name
	Selector *selector.Selector
	// IDs picks the first copy of each of these messages, and Copies picks exactly these copies. Each is nil for any.
	IDs    map[message.ID]bool
	Copies map[Copy]bool
	// Counted, unless it is nil, leaves out the messages that have arrived since that Mark.
	Counted *Mark
	// After is where an earlier request stopped, or the zero Bookmark for the start.
	After queue.Bookmark
	Limit int // is 0 for none
}

// A BrowsedMessage is a copy of a message that a queue holds.
type BrowsedMessage struct {
	message.Message
	queue.Bookmark
	message.History
	// Acquired says that a consumer has it unacknowledged, or that it waits to be redelivered.
	Acquired bool
	// Envelope is set for a message that waits for a bridge, or has come over one.
	Envelope []byte

	unacked queue.Unacked
}

// Copy returns the name of this stored copy.
func (m *BrowsedMessage) Copy() Copy { return Copy{m.Bookmark, m.ID} }

// Browse visits the selected messages in the order of their delivery, for as long as visit returns nil.
func (a Admin) Browse(ctx context.Context, s Selection, visit func(*BrowsedMessage) error) error {
	_, err := a.scanNamed(ctx, s, false, func(_ *Writer, messages []BrowsedMessage) (int, error) {
		for i := range messages {
			if err := visit(&messages[i]); err != nil {
				return i, err
			}
		}
		return len(messages), nil
	})
	return err
}

// Purge removes the selected messages that no consumer has, and returns how many. It may be interrupted at any point.
func (a Admin) Purge(ctx context.Context, s Selection) (int, error) {
	count, err := a.scanNamed(ctx, s, true, func(_ *Writer, messages []BrowsedMessage) (int, error) { return len(messages), nil })
	a.broker.opts.Log.Info().Stringer("queue", s.Queue).Int("messages", count).Msg("an operator purged messages")
	return count, err
}

// Move is Purge, and publishes each message to another destination in the same commit. A message keeps its id.
// With the zero Name, each must be a dead letter, and goes back to where it came from.
func (a Admin) Move(ctx context.Context, s Selection, to name.Name) (Moved, error) {
	lost := losses{droppedBefore: map[*queue.Queue]int64{}}
	count, err := a.scanNamed(ctx, s, true, func(w *Writer, messages []BrowsedMessage) (int, error) {
		for i := range messages {
			if err := w.republish(messages[i].Message, s.Queue, to); err != nil {
				return i, err
			}
			lost.note(&messages[i].Message, w.batch.ops[len(w.batch.ops)-1].targets)
		}
		return len(messages), nil
	})
	moved := Moved{Count: count, Discarded: lost.discarded, Dropped: lost.dropped(ctx)}
	a.broker.opts.Log.Info().Stringer("queue", s.Queue).Int("messages", count).Int("discarded", moved.Discarded).Int64("dropped", moved.Dropped).
		Msg("an operator moved messages")
	return moved, err
}

func (w *Writer) republish(m message.Message, from, to name.Name) error {
	r, err := w.moveRoute(&m, from, to)
	if err != nil {
		return err
	}
	if r.err != nil {
		return r.err
	}
	m.Dest, m.Retain = r.dest, false
	if to.Path == "" { // a retry starts a new life, and not what is left of that in the dead-letter queue
		m.Expires = r.lifetime.Expiry(0, w.Now())
	}
	return w.admit(r, &m, new(queue.Turn))
}

func (w *Writer) moveRoute(m *message.Message, from, to name.Name) (*route, error) {
	if to.Path == "" {
		return w.retryRoute(m, from)
	}
	if err := to.CheckPublish(); err != nil {
		return nil, err
	}
	return w.routeTo(to), nil
}

// DeleteQueue removes a named queue that no client here is subscribed to, and returns how many messages that has destroyed.
// With a Mark, it fails if messages have arrived since.
func (a Admin) DeleteQueue(n name.Name, counted *Mark) (int64, error) {
	b, w := a.broker, a.broker.newWriter()
	d, err := b.deleteNamed(w, n, counted)
	if err != nil {
		return 0, err
	}
	err = w.Sync()
	changed := make(chan struct{}, 1)
	for {
		d.Notify(changed)
		count, final := d.Discarded()
		if final || err != nil {
			return count, err
		}
		select {
		case <-changed:
		case <-b.Failed():
			err = b.Err()
		case <-b.stopping:
			err = ErrStopped
		}
	}
}

func (b *Broker) deleteNamed(w *Writer, n name.Name, counted *Mark) (*destination, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	d, ok := b.named.Get(n.Path)
	if !ok || n.Kind != name.Queue {
		return nil, errNoSuchQueue(n)
	}
	if b.limits().declared[n] {
		return nil, fmt.Errorf("queue %.200s is %w: a [[queue]] in the configuration declares it; purge it, or remove that table and reload", n, ErrInUse)
	}
	if d.outbound != nil && len(d.feeds) > 0 {
		return nil, fmt.Errorf("queue %.200s is %w by its bridge; remove that bridge first, or purge the queue", n, ErrInUse)
	}
	usesIt := func(sub *Subscription) bool { return sub.Browse != nil || sub.Name == n && sub.Proxy == nil }
	if d.members > 0 || slices.ContainsFunc(d.subscriptions.Items(), usesIt) {
		return nil, fmt.Errorf("queue %.200s is %w by a consumer, a browser or a session; end those first, or purge it", n, ErrInUse)
	}
	if err := d.checkNothingSince(counted); err != nil {
		return nil, err
	}
	b.deleteKeepingProxies(w, d, "an operator deleted it")
	return d, nil
}

func errNoSuchQueue(n name.Name) error { return fmt.Errorf("queue %.200s: %w", n, ErrNotFound) }

// A scanHandler deals with the next messages of a scan, and returns how many of the first it is done with.
type scanHandler func(*Writer, []BrowsedMessage) (done int, err error)

func (a Admin) scanNamed(ctx context.Context, s Selection, removes bool, handle scanHandler) (int, error) {
	d := a.broker.findQueue(s.Queue)
	if d == nil {
		return 0, errNoSuchQueue(s.Queue)
	}
	return a.broker.scan(ctx, d, s, removes, handle)
}

// scan gives handle the selected messages of a destination, a batch at a time, and returns how many it was done with.
// If the scan removes, it sees only messages that no consumer has. Those that handle is done with then leave
// the queue in the same commit as whatever handle has staged, and the rest are requeued.
func (b *Broker) scan(ctx context.Context, d *destination, s Selection, removes bool, handle scanHandler) (total int, err error) {
	browse := &queue.BrowseOptions{After: s.After, Acquire: removes}
	if s.Counted != nil {
		if err := d.checkOwns(s.Counted); err != nil {
			return 0, err
		}
		browse.Before = &s.Counted.tails
	}
	w, sink := b.newWriter(), &scanSink{selection: s, removes: removes, taken: map[message.ID]bool{}, wake: make(chan struct{}, 1)}
	window := w.recipient.NewWindow(sink, queue.AckNone, 0)
	sub := &Subscription{ConsumerOptions: queue.ConsumerOptions{
		Name: d.Name(), MaxQoS: 2, Selector: s.Selector, Browse: browse,
	}}
	b.mu.Lock()
	sub.begin(window)
	sub.attach(d)
	b.mu.Unlock()

	var left []BrowsedMessage
	for ended := false; !ended && err == nil; {
		window.Resume()
		err = b.awaitScan(ctx, d, sink)
		left, ended = sink.take()
		if err != nil {
			break
		}
		var done int
		done, err = handle(w, left)
		if removes {
			w.settleInCommit(unackedOfBrowsed(left[:done]), queue.Consumed)
		}
		total, left = total+done, left[done:]
		err = errors.Join(err, w.Sync())
	}

	window.Close(w.scratch().Scratch)
	b.mu.Lock()
	b.detach(w, sub)
	b.mu.Unlock()
	if removes {
		late, _ := sink.take()
		queue.Requeue(w.scratch().Scratch, unackedOfBrowsed(append(left, late...)))
	}
	w.endBatch()
	return total, err
}

// awaitScan waits until a scan has something to hand over, or says why it never will.
func (b *Broker) awaitScan(ctx context.Context, d *destination, sink *scanSink) error {
	defer d.StopNotifying(sink.wake)
	for {
		d.Notify(sink.wake)
		status := d.Status()
		switch {
		case sink.isReady():
			return context.Cause(ctx)
		case status.Deleted:
			return fmt.Errorf("queue %.200s was deleted meanwhile: %w", d, ErrNotFound)
		case status.Unreadable != nil && !status.Retrying:
			return fmt.Errorf("queue %.200s is held up: %w", d, status.Unreadable)
		}
		select {
		case <-sink.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-b.stopping:
			return ErrStopped
		}
	}
}

func unackedOfBrowsed(messages []BrowsedMessage) []queue.Unacked {
	deliveries := make([]queue.Unacked, len(messages))
	for i := range messages {
		deliveries[i] = messages[i].unacked
	}
	return deliveries
}

// A scanSink is the queue.Sink of a scan. It copies messages until it has a batch.
type scanSink struct {
	selection Selection
	removes   bool
	wake      chan struct{}

	mu    sync.Mutex
	batch []BrowsedMessage
	bytes int                 // in batch
	count int                 // in all batches
	taken map[message.ID]bool // has those of the selection's IDs that it has found
	ended bool
}

func (s *scanSink) Offer(d *queue.Delivery) queue.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	ids, copies := s.selection.IDs, s.selection.Copies
	switch {
	case s.ended || len(s.batch) >= scanMessages || s.bytes >= scanBytes:
		return queue.Full
	case d.EndOfBrowse:
		s.ended = true
		return queue.Accepted
	case copies != nil && !copies[Copy{d.Bookmark(), d.ID}], ids != nil && (!ids[d.ID] || s.taken[d.ID]):
		return queue.Declined
	case ids != nil:
		s.taken[d.ID] = true
	}
	m := BrowsedMessage{Bookmark: d.Bookmark(), History: d.History(), Acquired: d.IsAcquired(), Envelope: bytes.Clone(d.Envelope)}
	_ = m.Decode(d.Append(nil)) // this makes a copy, which cannot fail
	if s.removes {
		m.unacked = d.Keep()
	}
	s.batch = append(s.batch, m)
	s.bytes += d.Size()
	s.count++
	s.ended = s.count == s.selection.Limit || s.count == len(ids) || s.count == len(copies)
	return queue.Accepted
}

func (s *scanSink) Flush() { signal(s.wake) }
func (*scanSink) Lagging() {}

func (s *scanSink) isReady() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.batch) > 0 || s.ended
}

// take returns the messages that have been gathered, and whether they are the last.
func (s *scanSink) take() (batch []BrowsedMessage, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch, s.batch, s.bytes = s.batch, nil, 0
	return batch, s.ended
}
