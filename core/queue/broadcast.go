package queue

import (
	"slices"

	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// A broadcast is a message for thousands of absent sessions. To store all its copies at once would hold up every other
// producer, so its commit only lists them in part records, as that of a split commit does. That makes the message durable.
// Later commits, which other producers share, then store the copies one part at a time.
//
// Each queue keeps its order, because a commit that has another message for the queue stores the queue's parts first.

const (
	// A message is a broadcast if it has at least minBroadcastTargets, and if at most maxBroadcastBytes of it go into each part.
	minBroadcastTargets = 4096
	maxBroadcastBytes   = 4 << 10
	// broadcastPartWeight keeps the commit of a part to a few milliseconds.
	broadcastPartWeight = 512 << 10
	// maxBroadcasts bounds the memory that unfinished broadcasts take. Beyond it, a message's copies are all stored at once.
	maxBroadcasts = 16
)

// A Broadcast is the copies of one message that are listed in the store, and have yet to be added to their queues.
// It belongs to the goroutine that is writing a commit.
type Broadcast struct {
	parts []*broadcastPart
	left  int // counts the parts that are not done
	next  int // is an index before which all parts are done
}

type broadcastPart struct {
	of     *Broadcast
	id     uint64
	list   record.Part
	queues []*Queue // are in the order of the list
	// after lists the parts of earlier broadcasts that share a queue with this part. They are stored first, to keep that queue in order.
	after  []*broadcastPart
	weight int
	isDone bool
}

// mayBroadcast reports whether a message's copies for absent sessions are to be put off.
func (c *Commit) mayBroadcast(m *storedMessage, targets []Target) bool {
	hasRoom := len(c.env.broadcasts) < maxBroadcasts && !c.isSplit()
	return len(targets) >= minBroadcastTargets && len(m.encoded) <= maxBroadcastBytes && hasRoom
}

// isAbsent reports whether the queue is a subscriber's own, and nobody is waiting for its messages.
func (q *Queue) isAbsent() bool { return !q.config.Shared && !q.config.Verbatim && !q.HasConsumer() }

func (b *Broadcast) list(q *Queue, m *storedMessage, flags *record.Flags) {
	if len(b.parts) == 0 || b.parts[len(b.parts)-1].weight >= broadcastPartWeight {
		b.parts = append(b.parts, &broadcastPart{of: b})
	}
	p := b.parts[len(b.parts)-1]
	p.list.Add(m.encoded, m.external, q.ID(), flags)
	p.queues = append(p.queues, q)
	p.weight += len(m.encoded) + CopyWeight + queueWeight
	earlier := q.stored.awaited
	if earlier != nil && earlier != p && !slices.Contains(p.after, earlier) {
		p.after = append(p.after, earlier)
	}
	q.stored.awaited = p
}

// beginBroadcast writes the parts of a broadcast whose copies have all been listed.
func (c *Commit) beginBroadcast(b *Broadcast) {
	for _, p := range b.parts {
		p.id = c.env.ids.Next()
		p.list.EndMessage()
		record.InsertLong(&c.Batch, record.Key(record.SpacePart, p.id), p.list.Data)
		c.weight += len(p.list.Data)
	}
	// The marker names its last part, since a split commit may write others before this broadcast is done.
	c.Batch.Put(record.PartsCompleteKey, record.AppendLastPart(c.Fields(), b.parts[len(b.parts)-1].id))
	b.left = len(b.parts)
	c.env.broadcasts = append(c.env.broadcasts, b)
}

// AddPart stores the copies in a broadcast's next part, or in a part that must come before that one.
// It reports whether the broadcast is finished with this commit.
func (c *Commit) AddPart(b *Broadcast) (isFinished bool) {
	if !b.isFinished() {
		c.addBroadcastPart(b.parts[b.next].firstDue())
	}
	return b.isFinished()
}

func (b *Broadcast) isFinished() bool {
	for b.next < len(b.parts) && b.parts[b.next].isDone {
		b.next++
	}
	return b.next == len(b.parts)
}

// firstDue returns a part that can be stored now: p itself, or else an earlier part that must be stored before p.
func (p *broadcastPart) firstDue() *broadcastPart {
	for len(p.after) > 0 && p.after[0].isDone {
		p.after = p.after[1:]
	}
	if len(p.after) == 0 {
		return p
	}
	return p.after[0].firstDue()
}

// addAwaitedParts stores the copies that must come before a queue's next message.
// It stops when the commit is full, and the split then takes over the rest.
func (c *Commit) addAwaitedParts(q *Queue) {
	for q.stored.awaited != nil && !c.isSplit() {
		c.addBroadcastPart(q.stored.awaited.firstDue())
	}
}

func (c *Commit) addBroadcastPart(p *broadcastPart) {
	broadcast, queues := p.of, p.queues
	part := storage.Record{Key: record.Key(record.SpacePart, p.id), Value: p.list.Data}
	p.end()
	_ = c.addCopies(part, func(uint64) *Queue { // The part has never left memory, so it cannot be damaged.
		next := queues[0]
		queues = queues[1:]
		return next
	})
	broadcast.left--
	c.env.broadcasts = slices.DeleteFunc(c.env.broadcasts, func(b *Broadcast) bool { return b.left == 0 })
	if len(c.env.broadcasts) == 0 {
		c.Batch.Delete(record.PartsCompleteKey)
	}
}

func (p *broadcastPart) end() {
	for _, q := range p.queues {
		if q.stored.awaited == p {
			q.stored.awaited = nil
		}
	}
	*p = broadcastPart{isDone: true}
}

// adopt makes what is left of a broadcast the first parts of a split commit, which finishes all parts in their order.
func (s *split) adopt(b *Broadcast) {
	for _, p := range b.parts {
		if p.isDone {
			continue
		}
		s.parts = append(s.parts, p.id)
		for _, q := range p.queues {
			s.queues[q.ID()] = q
		}
		p.end()
	}
}
