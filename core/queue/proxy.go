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
	// Leaf is the name of that gateway if it is one of this gateway's leaves, and Window the size of its consumers' windows.
	Leaf   string
	Window int
}

// FromLeaf returns the envelope that marks a message in a named queue as having come from a leaf. No other envelope begins with 0.
func FromLeaf(leaf string) []byte { return append([]byte{0}, leaf...) }

// leadsBack reports whether a proxy would take a message back to where it has come from: to the same leaf, or to the rest of the network.
func (p *ProxyOptions) leadsBack(envelope []byte) bool {
	if envelope[0] != 0 {
		return p.Leaf == ""
	}
	return p.Leaf == string(envelope[1:])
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
	if !hasCrossed || !proxy.options.Proxy.leadsBack(e.Envelope) {
		return Accepted
	}
	// A message that came over a bridge stays for the consumers here, and for those that this gateway stands for as a hub.
	wantsIt := func(c *Consumer) bool {
		return c.servesDemandTo(proxy.options.Proxy.Leaf) && c.selects(s, e, r.slot().Deliveries) && !c.foundTooLarge(r)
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

// servesDemandTo reports whether the consumer is part of this gateway's demand as a leaf sees it, or with "" as the rest of the network does.
func (c *Consumer) servesDemandTo(leaf string) bool {
	return c.isLocal() || c.isProxy() && c.options.Proxy.IsConsumer && c.options.Proxy.Leaf != leaf
}

// mayHaveKeptMessages reports whether a proxy may have passed over messages for the sake of a consumer that has left.
func (q *Queue) mayHaveKeptMessages(left *Consumer) bool {
	if left.isLocal() {
		return true
	}
	return left.isProxy() && slices.ContainsFunc(q.consumers, func(c *Consumer) bool { return c.isProxy() && left.servesDemandTo(c.options.Proxy.Leaf) })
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
	for _, c := range q.withOwnCursors() {
		if c.isProxy() {
			c.rewind(r.priority(), r.span())
			q.dispatchAgain = true
		}
	}
}

// vacate notes that a consumer has left, so that the proxies look again at what was kept for it.
func (q *Queue) vacate(now int64) {
	q.vacatedAt = now
	if q.rota != nil && q.rota.proxies == 0 {
		return
	}
	for _, c := range q.withOwnCursors() {
		if c.isProxy() {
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
// Criteria of 0 stand for all of them. At a hub, the proxies count too, but for those of the leaf that asks, or with "" of the other gateways.
func (q *Queue) Capacity(criteria uint64, leaf string) Capacity {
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
		if !c.servesDemandTo(leaf) || criteria != 0 && criteria != c.options.Criteria {
			continue
		}
		capacity.Consumed = true
		capacity.Delivered += c.delivered
		switch {
		case c.waiting || q.cache.loading || q.exclusive != nil && q.exclusive != c:
		case c.isLocal():
			capacity.Free += int64(c.window.free())
		default: // a proxy's credit is its link's, and it has taken all that it selects
			capacity.Free += int64(c.options.Proxy.Window)
		}
	}
	return capacity
}
