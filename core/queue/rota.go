package queue

import (
	"cmp"
	"slices"

	"github.com/trestle-mq/trestle/core/match"
)

// A rota says whose turn it is among a queue's consumers. It lets a dispatch visit only those that may take a message,
// so that thousands of busy or idle consumers cost no more than two. A queue that has one consumer has no rota.
type rota struct {
	ranks      []*rank // the highest first
	ownCursors match.Set[*Consumer]
	proxies    int
}

// A rank is the consumers of one priority.
type rank struct {
	value int32
	seats int
	// ring joins the two ends of a circular list, in the order of the next turns. A consumer that waits for
	// its window, or is suspended, is taken out when its turn comes, and is added at the back once it can go on.
	ring seat
}

// A seat is one consumer's place in a rota.
type seat struct {
	consumer   *Consumer
	index      int // in Queue.consumers
	rank       *rank
	prev, next *seat // are nil while it is out of the ring
}

func (st *seat) linkAfter(prev *seat) {
	st.prev, st.next = prev, prev.next
	st.prev.next, st.next.prev = st, st
}

func (st *seat) unlink() {
	if st.next != nil {
		st.prev.next, st.next.prev = st.next, st.prev
		st.prev, st.next = nil, nil
	}
}

// continueAfter gives the next turn to the consumer behind a seat of the ring.
func (r *rank) continueAfter(st *seat) {
	r.ring.unlink()
	r.ring.linkAfter(st)
}

// awaitTurn gives the consumer a turn again, if it has lost that.
func (c *Consumer) awaitTurn() {
	if c.seat != nil && c.seat.next == nil {
		c.seat.linkAfter(c.seat.rank.ring.prev)
	}
}

func (r *rota) searchRank(value int32) (at int, found bool) {
	return slices.BinarySearchFunc(r.ranks, value, func(other *rank, value int32) int { return cmp.Compare(value, other.value) })
}

// add seats the consumer that has an index in Queue.consumers.
func (r *rota) add(c *Consumer, index int) {
	at, found := r.searchRank(c.rank)
	if !found {
		added := &rank{value: c.rank}
		added.ring.prev, added.ring.next = &added.ring, &added.ring
		r.ranks = slices.Insert(r.ranks, at, added)
	}
	c.seat = &seat{consumer: c, index: index, rank: r.ranks[at]}
	c.seat.rank.seats++
	c.awaitTurn()
	if c.hasOwnCursor() {
		r.ownCursors.Add(c)
	}
	if c.isProxy() {
		r.proxies++
	}
}

func (r *rota) remove(c *Consumer) {
	c.seat.unlink()
	c.seat.rank.seats--
	if c.seat.rank.seats == 0 {
		at, _ := r.searchRank(c.rank)
		r.ranks = slices.Delete(r.ranks, at, at+1)
	}
	c.seat = nil
	r.ownCursors.Remove(c)
	if c.isProxy() {
		r.proxies--
	}
}

func (q *Queue) addConsumer(c *Consumer) {
	q.consumers = append(q.consumers, c)
	if len(q.consumers) == 1 {
		return
	}
	if len(q.consumers) == 2 {
		q.rota = new(rota)
		q.rota.add(q.consumers[0], 0)
	}
	q.rota.add(c, len(q.consumers)-1)
}

func (q *Queue) removeConsumer(c *Consumer) {
	if c.seat == nil || q.deleted {
		q.consumers = slices.DeleteFunc(q.consumers, func(other *Consumer) bool { return other == c })
		return
	}
	last := len(q.consumers) - 1
	moved := q.consumers[last]
	moved.seat.index = c.seat.index
	q.consumers[c.seat.index] = moved
	q.consumers = slices.Delete(q.consumers, last, last+1)
	q.rota.remove(c)
	if len(q.consumers) == 1 {
		q.rota, q.consumers[0].seat = nil, nil
	}
}

// withOwnCursors returns the consumers that do not share the queue's cursor, browsers included.
func (q *Queue) withOwnCursors() []*Consumer {
	switch {
	case q.rota != nil:
		return q.rota.ownCursors.Items()
	case len(q.consumers) == 1 && q.consumers[0].hasOwnCursor():
		return q.consumers
	}
	return nil
}
