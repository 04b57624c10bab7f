package openwire

import (
	"slices"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/openwire"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// In ActiveMQ, a consumer queue whose name has a wildcard, such as Consumer.A.VirtualTopic.>, hands its messages only to
// a consumer of that very name. A route for /queue/> would leave its backlog behind, so this file finds such queues.
//
// ActiveMQ lists one among its queues only once it has loaded that from its store. Until then, only the queue's consumers give it away.

// watched are the topics on which ActiveMQ tells of its queues and of their consumers, beginning with those that it has already.
var watched = [...]name.Name{name.Parse("/topic/ActiveMQ.Advisory.Queue"), name.Parse("/topic/ActiveMQ.Advisory.Consumer.Queue.>")}

// isWatcher reports whether the consumer is on one of the watched topics.
func (s *consumer) isWatcher() bool { return s.isExtra && client.IsAdvisory(s.Filter) }

// watchQueues begins the search, if a route has a filter over queues.
func (c *conn) watchQueues() error {
	hasFilter := slices.ContainsFunc(c.consumers, func(s *consumer) bool { return s.Filter.Kind == name.Queue && s.Filter.IsFilter() })
	if !hasFilter || c.isGateway() {
		return nil
	}
	for _, topic := range watched {
		if err := c.subscribe(&consumer{Subscription: foreign.Subscription{Filter: topic}, isExtra: true}); err != nil {
			return err
		}
	}
	// A route that another covers has no subscription of its own, and may name such a queue.
	for _, r := range c.bridge.Routes {
		if !r.In || r.Match.Kind != name.Queue {
			continue
		}
		if err := c.consumeIfMissed(r.Remote()); err != nil {
			return err
		}
	}
	return nil
}

// noteQueue reads the rest of an advisory.
func (c *conn) noteQueue() error {
	d := c.decoder.Advised()
	if d.Type != command.TypeQueue || slices.Contains(d.Name, ',') {
		return nil
	}
	return c.consumeIfMissed(openwire.NameOf(d))
}

// consumeIfMissed consumes from a queue that a route covers, if the route's own consumer might miss it.
func (c *conn) consumeIfMissed(queue name.Name) error {
	if !queue.IsFilter() {
		return nil
	}
	isRouted := slices.ContainsFunc(c.consumers, func(s *consumer) bool { return s.Filter.Covers(queue) })
	isConsumed := slices.ContainsFunc(c.consumers, func(s *consumer) bool { return s.Filter == queue })
	if !isRouted || isConsumed {
		return nil
	}
	return c.subscribe(&consumer{Subscription: foreign.Subscription{Filter: queue}, isExtra: true})
}
