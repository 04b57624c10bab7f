package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

// An errand gathers this many messages, or bytes of them, for one commit.
const (
	errandMessages = 4096
	errandBytes    = 4 << 20
	// errandPoll is how often one that is offered nothing looks for an obstacle.
	errandPoll = 200 * time.Millisecond
)

// A Selection picks among the messages that a queue holds when an operator's request begins.
type Selection struct {
	Queue    name.Name
	Selector *selector.Selector
	IDs      map[message.ID]bool // nil for any
	// After is where an earlier request stopped, or the zero Bookmark for the start.
	After Bookmark
	Limit int // 0 for none
}

// A Bookmark is a message's place in its queue.
type Bookmark struct {
	Priority uint8
	Position uint64
}

// A Held message is one that a queue holds.
type Held struct {
	message.Message
	Bookmark
	History
	// Taken says that a consumer has it unacknowledged, or that it waits to be redelivered.
	Taken bool

	place place
}

// An errand is the Sink of an operator's request. It walks a queue as a browser does, and may take what it finds.
type errand struct {
	selection Selection
	takes     bool
	wake      chan struct{}

	mu     sync.Mutex
	found  []Held
	weight int
	count  int
	ended  bool
}

func (e *errand) Offer(d *Delivery) Outcome {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := &e.selection
	switch {
	case e.ended || len(e.found) >= errandMessages || e.weight >= errandBytes:
		return Full
	case d.EndOfBrowse:
		e.ended = true
		return Taken
	case s.IDs != nil && !s.IDs[d.ID]:
		return Unfit
	}
	h := Held{Bookmark: Bookmark{d.place.chunk.lane.priority, d.place.position()}, History: d.History(), Taken: d.place.slot().state == taken, place: d.place}
	_ = h.Decode(d.Append(nil)) // a copy
	e.found, e.weight, e.count = append(e.found, h), e.weight+d.Size(), e.count+1
	e.ended = e.count == s.Limit || e.count == len(s.IDs)
	return Taken
}

func (e *errand) Flush() { signal(e.wake) }
func (*errand) Lagging() {}

// walk gives handle the selected messages, a batch at a time. What it takes and handle does not settle goes back.
func (b *Broker) walk(ctx context.Context, s Selection, takes bool, handle func(*Client, []Held) (settled int, err error)) (total int, err error) {
	c, e := b.internalClient(), &errand{selection: s, takes: takes, wake: make(chan struct{}, 1)}
	r := c.NewReceiver(e, AckNone, 0)
	b.mu.Lock()
	q, ok := b.named.Get(s.Queue.Path)
	if ok = ok && s.Queue.Kind == name.Queue; ok {
		source := &Source{Name: q.name, MaxQoS: 2, Selector: s.Selector, Browse: true, errand: e}
		r.adopt(source)
		source.consume(q)
	}
	b.mu.Unlock()
	if !ok {
		return 0, fmt.Errorf("queue %.200s: %w", s.Queue, ErrNotFound)
	}
	var left []Held
	for ended := false; !ended && err == nil; {
		r.Resume()
		select {
		case <-e.wake:
		case <-time.After(errandPoll):
			err = q.obstacle()
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-b.stopping:
			err = ErrStopped
		}
		e.mu.Lock()
		left, ended = e.found, e.ended
		e.found, e.weight = nil, 0
		e.mu.Unlock()
		if err = cmp.Or(err, context.Cause(ctx)); err == nil {
			var settled int
			settled, err = handle(c, left)
			total, left, err = total+settled, left[settled:], errors.Join(err, c.Sync())
		}
	}
	c.Close()
	if takes {
		w := newWork()
		giveBack(w, placesOf(append(left, e.found...)))
		w.finish()
	}
	return total, err
}

// obstacle says why an errand would wait for ever, or returns nil.
func (q *queue) obstacle() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.gone:
		return fmt.Errorf("queue %.200s was deleted meanwhile: %w", q.name, ErrNotFound)
	case q.unreadable != nil:
		return fmt.Errorf("queue %.200s is held up: %w", q.name, q.unreadable)
	}
	return nil
}

func placesOf(messages []Held) []held {
	places := make([]held, len(messages))
	for i := range messages {
		places[i].place = messages[i].place
	}
	return places
}

// Browse visits the selected messages in the order of their delivery, for as long as visit returns nil.
func (b *Broker) Browse(ctx context.Context, s Selection, visit func(*Held) error) error {
	_, err := b.walk(ctx, s, false, func(_ *Client, batch []Held) (int, error) {
		for i := range batch {
			if err := visit(&batch[i]); err != nil {
				return i, err
			}
		}
		return len(batch), nil
	})
	return err
}

// Purge removes the selected messages that no consumer has, and returns how many. It may be interrupted at any point.
func (b *Broker) Purge(ctx context.Context, s Selection) (int, error) {
	count, err := b.walk(ctx, s, true, func(c *Client, batch []Held) (int, error) {
		c.settleInCommit(placesOf(batch))
		return len(batch), nil
	})
	b.opts.Log.Info().Stringer("queue", s.Queue).Int("messages", count).Msg("an operator purged messages")
	return count, err
}

// Move is Purge, and publishes each message to another destination in the same commit. It keeps its id.
// With the zero Name, each is a dead letter that goes back to where it came from.
func (b *Broker) Move(ctx context.Context, s Selection, to name.Name) (int, error) {
	count, err := b.walk(ctx, s, true, func(c *Client, batch []Held) (moved int, err error) {
		for moved < len(batch) && err == nil {
			if err = c.republish(batch[moved].Message, s.Queue, to); err == nil {
				moved++
			}
		}
		c.settleInCommit(placesOf(batch[:moved]))
		return moved, err
	})
	b.opts.Log.Info().Stringer("queue", s.Queue).Int("messages", count).Msg("an operator moved messages")
	return count, err
}

func (c *Client) republish(m message.Message, from, to name.Name) (err error) {
	var r *route
	if to.Path == "" {
		r, err = c.retryRoute(&m, from)
	} else {
		r, err = c.ownRoute(to), to.CheckPublish()
	}
	if err != nil {
		return err
	}
	c.freshen(r)
	if r.err != nil {
		return r.err
	}
	m.Dest, m.Retain = r.dest, false
	return c.admit(r, &m, true)
}

// DeleteQueue removes a named queue that no client here is subscribed to, and returns how many messages that has destroyed.
func (b *Broker) DeleteQueue(n name.Name) (int64, error) {
	c := b.internalClient()
	b.mu.Lock()
	q, err := b.deleteNamed(c, n)
	b.mu.Unlock()
	if err != nil {
		return 0, err
	}
	// Messages that the queue had admitted are still confirmed, so the count waits for their commits.
	err = c.Sync()
	for err == nil && q.reserved.Load() > deletedReservation && !b.isStopping() {
		time.Sleep(time.Millisecond)
		c.Barrier()
		err = c.Sync()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.depth, err
}

func (b *Broker) deleteNamed(c *Client, n name.Name) (*queue, error) {
	q, ok := b.named.Get(n.Path)
	if !ok || n.Kind != name.Queue {
		return nil, fmt.Errorf("queue %.200s: %w", n, ErrNotFound)
	}
	q.mu.Lock()
	inUse := q.members > 0 || slices.ContainsFunc(q.consumers, func(other *consumer) bool {
		return other.browsing != nil || other.source.Name == n && other.source.Remote == nil
	})
	q.mu.Unlock()
	if inUse {
		return nil, fmt.Errorf("queue %.200s is %w by a consumer, a browser or a session; end those first, or purge it", n, ErrInUse)
	}
	b.deleteForLocals(c, q, "an operator deleted it")
	return q, nil
}
