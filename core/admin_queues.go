package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// A BrowsedMessage is a copy of a message that a queue holds.
type BrowsedMessage struct {
	message.Message
	queue.Bookmark
	message.History
	// Acquired says that a consumer has it unacknowledged, or that it waits to be redelivered.
	Acquired bool
	// Envelope is set for a message that waits for a bridge, or has come over one.
	Envelope []byte
	// Scanned is how many messages the request has looked at, up to and with this one.
	Scanned int

	unacked queue.Unacked
	// stays is set by a scan's handler that passes the message over.
	stays bool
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

// Count returns how many messages Purge would remove. With a Mark, that is the most that it could remove.
func (a Admin) Count(ctx context.Context, s Selection) (int, error) {
	s.onlyWaiting = true
	return a.scanNamed(ctx, s, false, handleAll)
}

func handleAll(_ *Writer, messages []BrowsedMessage) (int, error) { return len(messages), nil }

// Purge removes the selected messages that no consumer has, and returns how many. It may be interrupted at any point.
func (a Admin) Purge(ctx context.Context, s Selection) (int, error) {
	count, err := a.scanNamed(ctx, s, true, handleAll)
	a.broker.opts.Log.Info().Stringer("queue", s.Queue).Int("messages", count).Msg("an operator purged messages")
	return count, err
}

// Move is Purge, and publishes each message to another destination in the same commit. A message keeps its id.
// The zero Name asks for a retry, in which each dead letter goes back to where it came from. A retry leaves ordinary
// messages and undeliverable dead letters where they are, and fails if the selection has nothing else.
func (a Admin) Move(ctx context.Context, s Selection, to name.Name) (Moved, error) {
	lost := losses{droppedBefore: map[*queue.Queue]int64{}}
	var undeliverable Undeliverable
	isRetry := to.Path == ""
	s.onlyDeadLetters = isRetry
	s.Progress = cmp.Or(s.Progress, new(Progress))
	count, err := a.scanNamed(ctx, s, true, func(w *Writer, messages []BrowsedMessage) (int, error) {
		for i := range messages {
			m := messages[i].Message
			r, err := w.moveRoute(&m, s.Queue, to)
			if err == nil {
				err = r.err
			}
			if err != nil && isRetry && !errors.Is(err, limit.ErrFull) {
				undeliverable.note(&messages[i], err)
				continue
			}
			if err == nil {
				err = w.republish(m, r, isRetry)
			}
			if err != nil {
				return i, err
			}
			lost.note(&messages[i].Message, w.batch.ops[len(w.batch.ops)-1].targets)
		}
		return len(messages), nil
	})
	isWholeQueue := s.After == queue.Bookmark{} && s.Progress.Next == queue.Bookmark{}
	if err == nil && count == 0 && isWholeQueue {
		err = undeliverable.Reason
		if err == nil && s.Progress.Ordinary > 0 {
			err = errNoDeadLetter
		}
	}
	moved := Moved{Count: count, Undeliverable: undeliverable, Discarded: lost.discarded, Dropped: lost.dropped(ctx)}
	a.broker.opts.Log.Info().Stringer("queue", s.Queue).Int("messages", count).Int("discarded", moved.Discarded).Int64("dropped", moved.Dropped).
		Msg("an operator moved messages")
	return moved, err
}

func (w *Writer) republish(m message.Message, r *route, isRetry bool) error {
	m.Dest, m.Retain = r.dest, false
	if isRetry { // a retry starts a new life, and not what is left of that in the dead-letter queue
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
// the queue in the same commit as whatever handle has staged. The rest are requeued, as are those that it has marked to stay.
func (b *Broker) scan(ctx context.Context, d *destination, s Selection, removes bool, handle scanHandler) (total int, err error) {
	browse := &queue.BrowseOptions{After: s.After, Acquire: removes}
	if s.Counted != nil {
		if err := d.checkOwns(s.Counted); err != nil {
			return 0, err
		}
		browse.Before = &s.Counted.tails
	}
	w, sink := b.newWriter(), newScanSink(s, removes)
	window := w.recipient.NewWindow(sink, queue.AckNone, 0)
	sub := &Subscription{ConsumerOptions: queue.ConsumerOptions{Name: d.Name(), MaxQoS: 2, Browse: browse}}
	b.mu.Lock()
	sub.begin(window)
	sub.attach(d)
	b.mu.Unlock()

	var left []BrowsedMessage
	for err == nil && !sink.isDrained() {
		window.Resume()
		err = b.awaitScan(ctx, d, sink)
		left = sink.take()
		if err != nil {
			break
		}
		var done int
		done, err = handle(w, left)
		handled, stayed := splitStaying(left[:done])
		if removes {
			w.settleInCommit(handled, queue.Consumed)
			queue.Requeue(w.scratch().Scratch, stayed)
		}
		sink.noteStayed(len(stayed))
		total, left = total+len(handled), left[done:]
		err = errors.Join(err, w.Sync())
	}

	window.Close(w.scratch().Scratch)
	b.mu.Lock()
	b.detach(w, sub)
	b.mu.Unlock()
	if removes {
		queue.Requeue(w.scratch().Scratch, unackedOfBrowsed(append(left, sink.take()...)))
	}
	sink.reportProgress()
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

func splitStaying(messages []BrowsedMessage) (handled, stayed []queue.Unacked) {
	for i := range messages {
		if messages[i].stays {
			stayed = append(stayed, messages[i].unacked)
		} else {
			handled = append(handled, messages[i].unacked)
		}
	}
	return handled, stayed
}

func unackedOfBrowsed(messages []BrowsedMessage) []queue.Unacked {
	deliveries := make([]queue.Unacked, len(messages))
	for i := range messages {
		deliveries[i] = messages[i].unacked
	}
	return deliveries
}
