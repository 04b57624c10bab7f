package core

import (
	"bytes"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
)

// mostGroups is how many open message groups a queue remembers. At that many it forgets the
// half that has been silent for longest, but for those of which a message is unacknowledged.
const mostGroups = 1 << 19

var groupSeed = maphash.MakeSeed()

// groups says which consumer of a queue has each message group. Everything here needs queue.mu.
type groups struct {
	byKey      map[uint64]group
	deliveries uint64 // of messages that have a group
	pruneAt    int
}

type group struct {
	owner *consumer
	// These are of its last message.
	delivery uint64
	position uint64
	priority uint8
	// skipped covers, in any lane, its messages that other consumers have passed over.
	skipped span
}

// waiting returns where the group may have messages that others have passed over, and that its owner has not taken.
func (g *group) waiting() span {
	c := g.owner
	if len(c.queue.lanes) > 1 || c.selector != nil || c.receiver.maxSize > 0 {
		return g.skipped // the owner does not take them in the order of their positions
	}
	return span{max(g.skipped.from, g.position+1), g.skipped.to}
}

// groupOf returns the key of a message's group, or 0 if it has none.
func groupOf(m *message.Message) uint64 {
	id := m.Headers.Get("JMSXGroupID")
	if len(id) == 0 {
		return 0
	}
	return maphash.Bytes(groupSeed, id) | 1
}

// skipsForOwner passes over a message whose group another consumer has, and reports whether it did.
func (q *queue) skipsForOwner(c *consumer, key uint64, p place) bool {
	if q.groups == nil || q.exclusive != nil {
		return false
	}
	g, open := q.groups.byKey[key]
	if !open || g.owner == c {
		return false
	}
	g.skipped = g.skipped.including(p.span())
	q.groups.byKey[key] = g
	if c.skipped == nil {
		c.skipped = new(passed)
	}
	priority := p.chunk.lane.priority
	c.skipped[priority] = c.skipped[priority].including(p.span())
	c.passOver(p)
	return true
}

// joinGroup notes that c has taken a message of a group, which may be the group's last.
func (q *queue) joinGroup(key uint64, c *consumer, p place, m *message.Message) {
	if q.groups == nil {
		q.groups = &groups{byKey: map[uint64]group{}, pruneAt: mostGroups}
	}
	all := q.groups
	g := group{owner: c, position: p.position(), priority: p.chunk.lane.priority, skipped: all.byKey[key].skipped}
	if string(bytes.TrimSpace(m.Headers.Get("JMSXGroupSeq"))) == "-1" {
		delete(all.byKey, key)
		q.revisitSkipped(g.waiting(), c)
		return
	}
	if len(all.byKey) >= all.pruneAt {
		q.pruneGroups()
	}
	all.deliveries++
	g.delivery = all.deliveries
	all.byKey[key] = g
	c.hasGroups = true
}

// revisitSkipped sends the consumers back to the part of a span in which they have passed over the groups of others.
// No other consumer moves, so that one whose selector has brought it far into a deep queue does not start again.
func (q *queue) revisitSkipped(freed span, serving *consumer) {
	if freed.length() == 0 {
		return
	}
	for _, c := range q.consumers {
		if c.skipped == nil || c == serving {
			continue
		}
		for _, l := range q.lanes {
			if again := freed.overlap(c.skipped[l.priority]); again.length() > 0 {
				c.rewind(l.priority, again)
				q.redeal = true
			}
		}
	}
}

// pruneGroups forgets the older half of the groups. The next message of one of those starts it anew, with any consumer.
func (q *queue) pruneGroups() {
	all := q.groups
	deliveries := make([]uint64, 0, len(all.byKey))
	for _, g := range all.byKey {
		deliveries = append(deliveries, g.delivery)
	}
	slices.Sort(deliveries)
	median := deliveries[len(deliveries)/2]
	// A group that has been skipped has messages waiting, and so is not silent.
	maps.DeleteFunc(all.byKey, func(_ uint64, g group) bool {
		return g.delivery < median && g.waiting().length() == 0 && !q.laneFor(g.priority).isTaken(g.position)
	})
	all.pruneAt = max(mostGroups, len(all.byKey)+mostGroups/2)
}

// isTaken reports whether a consumer has the message at a position. The chunk of such a message is always in memory.
func (l *lane) isTaken(position uint64) bool {
	at := l.search(position)
	return at < len(l.chunks) && l.chunks[at].first <= position && l.chunks[at].slots[position-l.chunks[at].first].state == taken
}

// releaseGroups frees the groups of a consumer that has left or is suspended.
func (q *queue) releaseGroups(c *consumer) {
	if q.groups == nil || !c.hasGroups && c.serial == 0 {
		return
	}
	c.hasGroups = false
	maps.DeleteFunc(q.groups.byKey, func(_ uint64, g group) bool { return g.owner == c })
	if len(q.groups.byKey) == 0 {
		q.groups = nil
	}
	q.revisitSkipped(span{0, math.MaxUint64}, nil)
	for _, other := range q.consumers {
		other.skipped = nil
	}
}
