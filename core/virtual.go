package core

import (
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// A VirtualTopic says which queues collect the messages of which topics:
// those named by Prefix, followed by a topic or a filter that lies inside Topic.
type VirtualTopic struct {
	Topic  name.Name
	Prefix name.Name
	// SelectorAware has such a queue collect only what one of its connected consumers wants.
	SelectorAware bool
}

// collects returns the topic filter that a queue of this name would collect, if any.
func (v *VirtualTopic) collects(queue name.Name) (name.Name, bool) {
	levels := strings.SplitN(queue.Path, name.Separator, strings.Count(v.Prefix.Path, name.Separator)+2)
	filter := name.Name{Kind: name.Topic, Path: levels[len(levels)-1]}
	if len(filter.Path) == len(queue.Path) || filter.Path == "" {
		return name.Name{}, false
	}
	prefix := name.Name{Kind: name.Queue, Path: queue.Path[:len(queue.Path)-len(filter.Path)-1]}
	return filter, !prefix.IsFilter() && v.Prefix.Covers(prefix) && v.Topic.Covers(filter)
}

// A Feed is what fills a consumer queue, or the queue of a shared subscription.
type Feed struct {
	Filter        name.Name
	SelectorAware bool
}

// FeedOf returns what a queue of this name would collect, or nil.
func (b *Broker) FeedOf(queue name.Name) *Feed {
	if queue.IsShare() {
		_, filter := queue.SplitShare()
		return &Feed{Filter: filter}
	}
	for i := range b.opts.VirtualTopics {
		v := &b.opts.VirtualTopics[i]
		if filter, ok := v.collects(queue); ok {
			return &Feed{filter, v.SelectorAware}
		}
	}
	return nil
}

// ConcreteQueue returns the name of the consumer queue that a delivery comes from, with the message's topic in place of the queue's filter.
func (d *Delivery) ConcreteQueue() name.Name {
	n := d.Queue
	if feed := d.Source.receiver.client.broker.FeedOf(n); feed != nil {
		n.Path = strings.TrimSuffix(n.Path, feed.Filter.Path) + d.Dest.Path
	}
	return n
}

// Everything below needs b.mu.

// collect is for a queue that a client has subscribed to. If it is a consumer queue it collects
// from here on, and the client's next reply waits until that is stored, and known to the other gateways.
func (b *Broker) collect(c *Client, q *queue) {
	if q.owned {
		c.Barrier() // whoever started it may be waiting for the same commit
	} else if b.startCollecting(q) {
		c.stage(q.saveOwned())
		c.submit()
	}
	if q.owned {
		c.awaitDemand(q.groupDemand())
	}
}

// needsFeed reports whether q has a consumer queue's name, and nothing fills it yet.
func (q *queue) needsFeed() bool {
	b := q.broker
	return len(q.feeds) == 0 && !q.name.IsShare() && !q.name.IsBridge() && !q.name.IsTemporary() &&
		b.FeedOf(q.name) != nil && !b.holdsDeadLetters(q.name)
}

// collectForSender is for a queue that something is sent or moved to. A consumer queue
// that is listed and holds messages would be expected to collect, and must not leave a gap.
func (b *Broker) collectForSender(q *queue) {
	if q.needsFeed() && b.startCollecting(q) {
		b.log.do(q.saveOwned())
	}
}

// saveOwned returns the op that stores whether the queue collects for a group of this gateway's.
func (q *queue) saveOwned() op {
	owned := q.owned
	return op{encode: func(c *commit) {
		q.stored.collects = owned
		q.define(c)
	}}
}

func (b *Broker) startCollecting(q *queue) bool {
	if feed := b.FeedOf(q.name); feed != nil {
		q.owned = true
		b.feed(q, *feed)
		b.want(q.groupDemand(), 1, 0)
	}
	return q.owned
}

func (b *Broker) disown(c *Client, q *queue) {
	if q.owned {
		q.owned = false
		b.withdraw(c, q.groupDemand())
	}
}

func (b *Broker) feed(q *queue, feed Feed) {
	if len(q.feeds) > 0 {
		return
	}
	bound := &binding{queue: q, filter: feed.Filter, maxQoS: 2}
	q.mu.Lock()
	q.selectorAware, q.abandoned = feed.SelectorAware, false
	q.consumersChanged()
	q.mu.Unlock()
	if feed.SelectorAware {
		bound.sieve = &sieve{consumersOnly: true}
	} else if q.name.IsShare() {
		bound.sieve, bound.keepRetain = &sieve{transientIfConsumed: true}, true
	}
	q.feeds = []*binding{bound}
	b.bind(bound)
}

// joinShare keeps the queue of a shared subscription alive until the matching leaveShare.
func (b *Broker) joinShare(n name.Name) *queue {
	q := b.namedQueue(n)
	q.members++
	return q
}

func (b *Broker) leaveShare(c *Client, q *queue) {
	if q.members--; q.members == 0 {
		b.endShare(c, q)
	}
}

func (b *Broker) endShare(c *Client, q *queue) {
	if !q.mirrored {
		b.deleteQueue(c, q, "its shared subscription lost its last member")
		return
	}
	b.disown(c, q) // the group goes on at another gateway
	c.stage(q.saveOwned())
	c.submit()
}
