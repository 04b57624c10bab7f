package queue

import (
	"bytes"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
)

// maxGroups is how many open message groups a queue remembers. At that many it forgets the
// half that has been silent for longest, but for those that have a message waiting or unacknowledged.
const maxGroups = 1 << 19

var groupSeed = maphash.MakeSeed()

// groups says which consumer of a queue owns each message group. All messages of a group go to its owner.
type groups struct {
	byKey      map[uint64]group
	deliveries uint64 // counts the deliveries of messages that have a group
	pruneAt    int
}

type group struct {
	owner *Consumer
	// These three describe the last message that the owner took.
	delivery uint64
	position uint64
	priority uint8
	// skipped covers, in any band, the group's messages that other consumers have passed over.
	skipped span
}

// waiting returns where the group may have messages that others have passed over, and that its owner has not taken.
func (g *group) waiting() span {
	c := g.owner
	if len(c.queue.bands) > 1 || c.selector != nil || c.window.maxSize > 0 {
		return g.skipped // this owner does not take the messages in the order of their positions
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

func endsGroup(m *message.Message) bool {
	return string(bytes.TrimSpace(m.Headers.Get("JMSXGroupSeq"))) == "-1"
}

// isGroupOfAnother reports whether c must leave a group's messages to another consumer. An exclusive consumer takes them all.
func (q *Queue) isGroupOfAnother(c *Consumer, key uint64) bool {
	if q.groups == nil || q.exclusive != nil {
		return false
	}
	g, open := q.groups.byKey[key]
	return open && g.owner != c
}

// isGroupOf reports whether c owns a group already.
func (q *Queue) isGroupOf(c *Consumer, key uint64) bool {
	return q.groups != nil && q.groups.byKey[key].owner == c
}

// noteSkipped remembers that c passes over a message of another's group, so that it comes back if the group ends.
func (q *Queue) noteSkipped(c *Consumer, key uint64, r ref) {
	g := q.groups.byKey[key]
	g.skipped = g.skipped.including(r.span())
	q.groups.byKey[key] = g
	if c.skipped == nil {
		c.skipped = new(spans)
	}
	c.skipped[r.priority()] = c.skipped[r.priority()].including(r.span())
}

// joinGroup notes that c has taken a message of a group, which may be the group's last.
func (q *Queue) joinGroup(key uint64, c *Consumer, r ref, m *message.Message) {
	if q.groups == nil {
		q.groups = &groups{byKey: map[uint64]group{}, pruneAt: maxGroups}
	}
	all := q.groups
	g := group{owner: c, position: r.position(), priority: r.priority(), skipped: all.byKey[key].skipped}
	if endsGroup(m) {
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
func (q *Queue) revisitSkipped(freed span, except *Consumer) {
	if freed.length() == 0 {
		return
	}
	for _, c := range q.consumers {
		if c.skipped == nil || c == except {
			continue
		}
		for _, b := range q.bands {
			again := freed.overlap(c.skipped[b.priority])
			if again.length() > 0 {
				c.rewind(b.priority, again)
				q.dispatchAgain = true
			}
		}
	}
}

// pruneGroups forgets the older half of the groups. The next message of one of those starts it anew, with any consumer.
func (q *Queue) pruneGroups() {
	all := q.groups
	deliveries := make([]uint64, 0, len(all.byKey))
	for _, g := range all.byKey {
		deliveries = append(deliveries, g.delivery)
	}
	slices.Sort(deliveries)
	median := deliveries[len(deliveries)/2]
	maps.DeleteFunc(all.byKey, func(_ uint64, g group) bool {
		return g.delivery < median && g.waiting().length() == 0 && !q.bandFor(g.priority).isAcquired(g.position)
	})
	all.pruneAt = max(maxGroups, len(all.byKey)+maxGroups/2)
}

// releaseGroups frees the groups of a consumer that has left or is suspended.
func (q *Queue) releaseGroups(c *Consumer) {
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
