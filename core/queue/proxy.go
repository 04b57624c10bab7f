package queue

import (
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
)

// reconnectTime is how long a message that came over a bridge waits for a local consumer that has just left, before it is forwarded again.
const reconnectTime = time.Second

// ProxyOptions make a consumer a proxy, which takes messages in order to forward them to another gateway.
type ProxyOptions struct {
	// MaxSize is the longest packet that the far consumer takes, or 0 for any.
	MaxSize int
	// IsConsumer says that a consumer at that gateway is behind it, which counts as one of the queue's.
	IsConsumer bool
}

// mayForward decides whether a proxy takes a message. It answers Accepted, Declined or Deferred.
func (q *Queue) mayForward(s *Scratch, proxy *Consumer, r ref, e *record.Entry) Outcome {
	if q.Name().IsBridge() { // such a queue holds nothing but messages to be forwarded
		return Accepted
	}
	hasCrossed := len(e.Envelope) > 0
	if !proxy.options.Proxy.mayFit(q.Name(), &e.Message, hasCrossed) {
		return Declined
	}
	if !hasCrossed {
		return Accepted
	}
	// A message that came over a bridge stays for the consumers here.
	wantsIt := func(c *Consumer) bool {
		return c.isLocal() && c.selects(s, e, r.slot().Deliveries) && !c.foundTooLarge(r)
	}
	if slices.ContainsFunc(q.consumers, wantsIt) {
		return Declined
	}
	wait := reconnectTime - time.Duration(s.Now-q.vacatedAt)*time.Millisecond
	if wait > 0 {
		time.AfterFunc(min(wait, reconnectTime), func() { Wake(proxy) })
		return Deferred
	}
	return Accepted
}

// mayFit judges a message's packet, whose exact length only the far consumer knows. A doubtful
// message gets one try, so that it cannot go back and forth between consumers that all decline it.
func (p *ProxyOptions) mayFit(queue name.Name, m *message.Message, hasCrossed bool) bool {
	const packetOverhead = 32
	switch {
	case p.MaxSize == 0:
		return true
	case hasCrossed:
		return packetOverhead+len(queue.Path)+len(m.Dest.Path)+2*len(m.Headers)+len(m.Body) <= p.MaxSize
	}
	return len(m.Body) < p.MaxSize
}

// foundTooLarge reports whether a consumer that limits its packets has passed over a message that is still available.
func (c *Consumer) foundTooLarge(r ref) bool {
	if c.window.maxSize == 0 {
		return false
	}
	return r.position() < c.cursor[r.priority()] || c.unwanted != nil && c.unwanted[r.priority()].overlap(r.span()).length() > 0
}

// offerToProxiesAgain is for a message that the proxies may have left for a local consumer, which has now declined it.
func (q *Queue) offerToProxiesAgain(r ref) {
	for _, c := range q.consumers {
		if c.isProxy() && c.hasOwnCursor() {
			c.rewind(r.priority(), r.span())
			q.dispatchAgain = true
		}
	}
}

// vacate notes that a local consumer has left, so that the proxies look again at what was kept for it.
func (q *Queue) vacate(now int64) {
	q.vacatedAt = now
	for _, c := range q.consumers {
		if c.isProxy() && c.hasOwnCursor() {
			*c.cursor, c.unwanted = cursor{}, nil
		}
	}
}

// A Capacity says how many more messages some of a queue's local consumers have use for. A bridge sizes its receive window from it.
type Capacity struct {
	// Consumed says that there are such consumers, or that the queue had a local consumer a moment ago.
	Consumed bool
	// Free counts the places in the windows of those among them that wait for a message.
	Free int64
	// Delivered counts the messages that they have taken.
	Delivered int64
	// Waiting counts the queue's messages that no consumer has.
	Waiting int64
	// Room is the bytes that the queue's quota still admits.
	Room int64
}

// Capacity dispatches the waiting messages, and then reports on the local consumers that have some ConsumerOptions.Criteria.
// Criteria of 0 stand for all of them.
func (q *Queue) Capacity(criteria uint64) Capacity {
	s := NewScratch()
	defer s.Release()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dispatch(s)
	capacity := Capacity{
		Consumed: q.hadLocal && s.Now-q.vacatedAt < reconnectTime.Milliseconds(),
		Waiting:  q.depth - q.acquired,
		Room:     q.Room(),
	}
	for _, c := range q.consumers {
		if !c.isLocal() || criteria != 0 && criteria != c.options.Criteria {
			continue
		}
		capacity.Consumed = true
		capacity.Delivered += c.delivered
		if !c.waiting && !q.cache.loading && (q.exclusive == nil || q.exclusive == c) {
			capacity.Free += int64(c.window.free())
		}
	}
	return capacity
}
