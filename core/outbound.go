package core

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/retained"
)

// This file is the core's part of a bridge to another maker's broker. Such a bridge is a client, which never logs in.
// The topics that it sends out are bound to its outbound queue, which collects whether or not the bridge is connected.

// An OutboundBridge says which topics one bridge to another maker's broker sends out.
type OutboundBridge struct {
	Bridge string
	Topics []OutboundTopics
	// Retained says that the peer keeps retained values, so that it is also sent those that are older than a route.
	Retained bool
}

// OutboundTopics are the topics of one route.
type OutboundTopics struct {
	Filter name.Name
	QoS    uint8
}

// An outboundQueue is what a destination has if it is a bridge's outbound queue. Broker.mu guards it.
type outboundQueue struct {
	// storedFilters are the Paths of the filters that its record has. A filter that is not among them is new.
	storedFilters []string
	// replayed has the filters whose replays have begun since the bridge was last connected.
	replayed []name.Name
}

// outboundFilter keeps a peer's retained values right through an outage, without storing every message of QoS 0.
var outboundFilter = &queue.Filter{TransientIfConsumed: true, OrRetained: true}

// bindOutbound gives each bridge's outbound queue the bindings that the settings ask for, and no others.
// The queue of a bridge that is gone keeps its messages. The caller holds b.mu.
func (b *Broker) bindOutbound(w *Writer) {
	wanted := map[*destination]*OutboundBridge{}
	for _, d := range b.queuesWithPrefix(name.OutboundPrefix, true) {
		wanted[d] = new(OutboundBridge)
	}
	for _, out := range b.limits().Outbound {
		if len(out.Topics) > 0 {
			wanted[b.namedQueue(name.OfOutboundQueue(out.Bridge))] = &out
		}
	}
	for d, out := range wanted {
		d.rebindOutbound(w, out)
	}
}

func (d *destination) rebindOutbound(w *Writer, out *OutboundBridge) {
	b, old, bridge := d.broker, d.feeds, out.Bridge
	isBridgesOwn := func(from *Client) bool { return from.bridge == bridge }
	var feeds []*binding
	for _, topics := range out.Topics {
		if slices.ContainsFunc(feeds, func(bound *binding) bool { return bound.topics == topics.Filter }) {
			continue
		}
		before := d.bindingFor(topics.Filter)
		if before != nil && before.maxQoS == topics.QoS && before.wantsRetained == out.Retained {
			feeds = append(feeds, before)
			continue
		}
		bound := &binding{
			dest: d, topics: topics.Filter, filter: outboundFilter, maxQoS: topics.QoS,
			keepRetain: true, wantsRetained: out.Retained, excludes: isBridgesOwn,
		}
		b.bind(bound)
		if before != nil {
			bound.inheritReplay(before)
		}
		feeds = append(feeds, bound)
	}
	d.feeds = feeds
	for _, bound := range old {
		if !slices.Contains(feeds, bound) {
			b.unbind(w, bound)
		}
	}
}

// replayNewOutbound stores each outbound queue's filters, and sends it the retained values of those that are new. The caller holds b.mu.
func (b *Broker) replayNewOutbound(w *Writer) {
	for _, d := range b.queuesWithPrefix(name.OutboundPrefix, true) {
		before := d.outbound.storedFilters
		var filters []string
		for _, bound := range d.feeds {
			filters = append(filters, bound.topics.Path)
		}
		if slices.Equal(filters, before) {
			continue
		}
		d.outbound.storedFilters = filters
		w.stage(d.define(record.QueueDef{Name: d.Name().Path, Filters: filters}))
		for _, bound := range d.feeds {
			if !slices.Contains(before, bound.topics.Path) {
				bound.replayOutbound(w)
			}
		}
	}
	w.submit()
}

// replayOutbound sends an outbound queue the retained values of one binding. The caller holds Broker.mu.
func (bound *binding) replayOutbound(w *Writer) {
	if bound.wantsRetained {
		bound.dest.outbound.replayed = append(bound.dest.outbound.replayed, bound.topics)
		bound.restartReplay(w)
	}
}

// ConnectBridge is Connect for a bridge to another maker's broker. The client may do anything, and is not listed.
// What it publishes does not enter its own outbound queue, and is never delayed, since the peer has done that already.
func (b *Broker) ConnectBridge(bridge string, conn Connection) *Client {
	c := b.Connect(conn)
	c.bridge = bridge
	return c
}

// DrainOutbound is for a bridge's client. It subscribes to the bridge's outbound queue, if there is one.
// peerIsNew says that the peer has no memory of the bridge, so that it is sent the retained values again.
func (ch *Channel) DrainOutbound(peerIsNew bool) {
	c, b := ch.client, ch.client.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	d, ok := b.named.Get(name.OfOutboundQueue(c.bridge).Path)
	if !ok {
		return
	}
	for _, bound := range d.feeds {
		if peerIsNew && !slices.Contains(d.outbound.replayed, bound.topics) {
			bound.replayOutbound(&c.Writer)
		}
	}
	d.outbound.replayed = nil
	c.submit()
	sub := &Subscription{ConsumerOptions: queue.ConsumerOptions{Name: d.Name(), MaxQoS: 2}}
	ch.adopt(sub)
	sub.attach(d)
}

// DrainQueues is Subscribe for a bridge's client and a filter of queues. Dead letters stay at this gateway unless
// the filter names their queues, and those that the peer has refused then stay too, or they would go round for ever.
func (ch *Channel) DrainQueues(filter name.Name, priority int) error {
	policies := ch.client.broker.limits().policies
	namesDeadLetters := !filter.IsFilter() || policy.IsDefaultDeadLetterQueue(filter)
	admits := func(n name.Name) bool {
		if !policies.IsDeadLetterQueue(n) {
			return true
		}
		isRefused := strings.HasPrefix(n.Path, policy.DefaultDeadLetterQueue(policy.DefaultDeadLetterQueue(name.Name{})).Path)
		return namesDeadLetters && !isRefused
	}
	return ch.Subscribe(&Subscription{ConsumerOptions: queue.ConsumerOptions{Name: filter, MaxQoS: 2, Priority: priority}, admits: admits})
}

// DeadLetterRefused is Reject for a delivery that a bridge's peer has refused. It leaves even a dead-letter queue, which it would otherwise block.
func (ch *Channel) DeadLetterRefused(tag uint64, cause string) {
	ch.client.deadLetter(ch.Take(queue.RangeTo(tag, false)), cause)
}

// DeadLetterReceived is for a bridge's client. It keeps a message that has come from the peer, and that Publish has refused for good.
func (c *Client) DeadLetterReceived(m *message.Message, cause string) {
	if m.SenderID() == nil {
		m.ID = c.newMessageID()
	}
	c.broker.queues.Totals.DeadLettered.Add(1)
	c.stageDeadLetter(m, m.Dest, nil, policy.DefaultDeadLetterQueue(name.OfInbound(c.bridge)), cause)
}

// RetainedBody returns the body of a topic's retained value. It returns nil if there is none, or if that cannot be read.
func (b *Broker) RetainedBody(topic name.Name) []byte {
	e, ok := b.retained.Get(topic.Path)
	if !ok || topic.Kind != name.Topic || !e.IsLive(message.Now()) {
		return nil
	}
	var m message.Message
	encoded, err := b.retained.Read(&e)
	if err != nil || retained.Decode(&m, encoded) != nil {
		return nil
	}
	return m.Body
}

// OutboundDepth counts the messages that wait for a bridge to another maker's broker, in its outbound queue and in the queues under some filters.
func (b *Broker) OutboundDepth(bridge string, filters []name.Name) (depth int64) {
	queues := map[*destination]struct{}{}
	b.mu.RLock()
	for _, filter := range append(filters, name.OfOutboundQueue(bridge)) {
		for _, d := range b.queuesUnder(filter) {
			queues[d] = struct{}{}
		}
	}
	b.mu.RUnlock()
	for d := range queues {
		if !b.limits().policies.IsDeadLetterQueue(d.Name()) {
			depth += d.Status().Depth
		}
	}
	return depth
}
