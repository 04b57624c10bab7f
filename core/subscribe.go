package core

import (
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Source is one thing that a Receiver subscribes to. Its exported fields
// are set before Subscribe, and never change after.
type Source struct {
	Name     name.Name // a topic, a queue, or a filter of either
	MaxQoS   uint8
	Selector *selector.Selector
	// Label is the adapter's own, for a Delivery to find again.
	Label any
	// LabelSize is the bytes that the adapter keeps for the subscription.
	LabelSize int

	// Retained asks for the retained values of a topic filter, ahead of its live messages.
	Retained bool
	// NoLocal leaves out what the same client publishes to a topic.
	NoLocal bool
	// KeepRetain shows a member of a shared subscription the retain flag that a message was published with.
	KeepRetain bool

	// Exclusive takes all of a queue's messages, unless an earlier exclusive consumer does.
	Exclusive bool
	// Priority ranks a queue's consumers. A lower one gets only what the higher have no room for.
	Priority int
	// Browse shows what a queue holds and takes nothing. Its receiver must be one of AckNone.
	Browse bool
	// Remote is set if the consumer is at another gateway. Its receiver must be a mover.
	Remote *Remote

	// The rest is guarded by Broker.mu.
	receiver  *Receiver
	consumers map[*queue]*consumer
	binding   *binding // of a topic filter, to a volatile queue of its own
	errand    *errand  // if it is an operator's
	criteria  uint64   // of its Demand, if it takes from queues; it never changes
	roams     bool     // it takes from every queue that its filter matches
	barred    bool     // its client's grants no longer cover its queues, so it draws nothing from other gateways
	share     *queue   // the shared subscription that it is a member of
}

// Subscribe starts deliveries from a source. If that made durable state, the client's next reply waits for it.
func (r *Receiver) Subscribe(source *Source) error {
	if err := r.client.CheckSubscribe(source.Name); err != nil && source.Remote == nil {
		return err
	}
	if source.Browse && source.Name.Kind != name.Queue {
		return fmt.Errorf("%.200s is a topic, and only a queue can be browsed", source.Name)
	}
	var values prefetched
	if source.Retained {
		values = r.client.broker.prefetchFirstPage(nil, source.Name)
	}
	r.client.broker.mu.Lock()
	defer r.client.broker.mu.Unlock()
	if c := r.client; source.Remote == nil {
		if err := c.broker.roomForSubscription(source.Name, c.subscribed+source.weight(), !source.Browse); err != nil {
			return err
		}
		if err := c.roomForAlike(source.Name); err != nil {
			return err
		}
	}
	r.subscribe(source)
	if source.binding != nil && source.Retained {
		r.client.broker.replayRetained(r.client, source.binding, values)
	}
	return nil
}

// subscribe and unsubscribe need Broker.mu.
func (r *Receiver) subscribe(source *Source) {
	c, b := r.client, r.client.broker
	r.adopt(source)
	if source.Name.Kind == name.Queue {
		source.criteria = new(source.queueDemand()).Criteria()
		b.consumeQueues(c, source)
		b.wantQueue(source, 1)
		return
	}
	c.screenIfBarred(source.Name)
	q := b.newVolatileQueue(c.peer.String() + " on " + source.Name.String())
	source.consume(q)
	source.binding = &binding{queue: q, filter: source.Name, maxQoS: source.MaxQoS, sieve: sieveOf(source.Selector), wantsRetained: source.Retained}
	if source.NoLocal {
		source.binding.isLocal = func(from *Client) bool { return from == c }
	}
	b.bind(source.binding)
}

func (r *Receiver) adopt(source *Source) {
	source.receiver, source.consumers = r, map[*queue]*consumer{}
	if r.sources == nil {
		r.sources = map[*Source]struct{}{}
	}
	r.sources[source] = struct{}{}
	r.client.sources.Add(source)
	r.client.countAlike(source, 1)
	source.barred = source.Name.Kind == name.Queue && !r.client.mayReceive(source.Name)
	r.client.subscribed += source.weight()
	r.resumeLater()
}

func (s *Source) consume(q *queue) {
	if s.consumers[q] == nil && (s.Remote == nil || s.Remote.Admits(q.name)) {
		s.consumers[q] = q.attach(s.receiver, s)
	}
}

func (b *Broker) newVolatileQueue(label string) *queue {
	q := &queue{broker: b, id: b.newID(), kind: volatileQueue, label: label}
	q.govern()
	return q
}

// Unsubscribe stops deliveries from a source. Those already made can still be acknowledged.
func (r *Receiver) Unsubscribe(source *Source) {
	r.client.broker.mu.Lock()
	defer r.client.broker.mu.Unlock()
	r.unsubscribe(source)
}

func (r *Receiver) unsubscribe(source *Source) {
	c, b := r.client, r.client.broker
	delete(r.sources, source)
	c.sources.Remove(source)
	c.countAlike(source, -1)
	c.subscribed -= source.weight()
	b.wantQueue(source, -1)
	if source.binding != nil {
		b.unbind(c, source.binding)
	}
	if source.roams {
		b.roaming.Remove(source.Name.Path, source)
	}
	for q, consumer := range source.consumers {
		if !q.durable() {
			q.discard()
		}
		consumer.detach(c.scratch())
	}
	r.mu.Lock()
	r.needCredit = slices.DeleteFunc(r.needCredit, func(c *consumer) bool { return c.source == source })
	r.mu.Unlock()
	if source.consumers = nil; source.share != nil {
		b.leaveShare(c, source.share)
	}
}
