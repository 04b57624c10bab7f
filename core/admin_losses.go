package core

import (
	"context"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// This file works out what an operator's move could destroy, and what it has destroyed.

// A Preview is what an operator should know about a destination before sending or moving messages to it.
type Preview struct {
	// NewQueue says that it is a queue which does not exist yet.
	NewQueue bool
	// DropsPast is the size past which a queue drops its oldest messages, or 0. Bytes is what it holds.
	DropsPast, Bytes int64
}

// Preview describes a destination, which need not exist. isMove says that the messages are not new, so that no Forward acts on them.
// It changes nothing.
func (a Admin) Preview(to name.Name, isMove bool) (p Preview) {
	b := a.broker
	if to.Kind != name.Queue || b.isElsewhere(to) || !isMove && !b.compositeOf(to, nil).keeps() {
		return p
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	d, exists := b.named.Get(to.Path)
	if !exists {
		d = b.trialQueue(to)
		p.NewQueue = !to.IsTemporary() && !to.IsShare()
	}
	status := d.Status()
	if status.DropsOldest {
		p.DropsPast, p.Bytes = status.MaxBytes, status.Bytes
	}
	return p
}

// Moved is the result of a move.
type Moved struct {
	// Count is how many messages have left their queue, and Discarded how many of those reached no queue or subscriber.
	Count, Discarded int
	// Dropped is how many messages the receiving queues dropped at their limits while the move ran.
	Dropped int64
	// Undeliverable is for a retry.
	Undeliverable Undeliverable
}

// losses counts what one move destroys.
type losses struct {
	discarded int
	// droppedBefore is what each receiving queue had dropped before the move reached it.
	droppedBefore map[*queue.Queue]int64
}

// note takes the targets of a message that has been staged, and not yet committed.
func (l *losses) note(m *message.Message, targets []queue.Target) {
	isKept := false
	for i := range targets {
		t := &targets[i]
		isKept = isKept || m.QoS >= t.StoresFrom() || t.Queue.HasConsumer()
		if _, ok := l.droppedBefore[t.Queue]; !ok {
			l.droppedBefore[t.Queue] = t.Queue.Status().Dropped
		}
	}
	if !isKept {
		l.discarded++
	}
}

// maxDropWait bounds the wait for queues to shrink to their limits, which busy producers could otherwise prolong.
const maxDropWait = 5 * time.Second

// dropped returns how many messages the receiving queues have dropped. It waits for them, since a queue drops after the commit.
func (l *losses) dropped(ctx context.Context) (total int64) {
	ctx, cancel := context.WithTimeout(ctx, maxDropWait)
	defer cancel()
	for q, before := range l.droppedBefore {
		total += awaitDrops(ctx, q).Dropped - before
	}
	return total
}

func awaitDrops(ctx context.Context, q *queue.Queue) queue.Status {
	changed := make(chan struct{}, 1)
	defer q.StopNotifying(changed)
	for {
		q.Notify(changed)
		s := q.Status()
		mustDrop := s.DropsOldest && s.Bytes > s.MaxBytes && s.Depth > s.Unacked
		if !mustDrop || s.Deleted || ctx.Err() != nil {
			return s
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
