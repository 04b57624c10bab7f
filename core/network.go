package core

import (
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Network is the other gateways, as the core sees them. Package bridge implements it, and calls the core through a Federation.
// Advertise, Awaited, KeepsCopy and SendRetained may be called with the core's locks held, so they must not block or call the core.
type Network interface {
	// Open is called once the store is loaded, and before anything is published.
	Open(Federation) error
	// Advertise reports a change in the number of consumers that have a demand, and in the sum of their prefetch windows.
	Advertise(d demand.Demand, consumers, window int)
	// Awaited returns a channel that is closed once the gateways that can be reached know of a demand that has been
	// advertised, or for a demand.Retained, once their values are stored here. It is closed within about a second
	// in any case. Awaited returns nil if there is nothing to wait for.
	Awaited(d demand.Demand) <-chan struct{}
	// Forwarder returns what carries the messages that are published here for dest to other gateways, or nil.
	// consumerQueues are those that get the messages here. The answer holds until Federation.Reroute.
	Forwarder(dest name.Name, consumerQueues []name.Name) Forwarder
	// SendRetained says that a topic's retained value or clearing has not reached all who need it by the usual way:
	// it was routed before the last Reroute, or it is the clearing that an expiry has left.
	SendRetained(topic name.Name)
	// Onward is Forwarder for messages that have come from another gateway, and are for this one. It returns in.Forwarder,
	// unless this gateway is a hub: that also passes them on between its leaves and the rest of its network.
	Onward(in *InboundRoute, consumerQueues []name.Name) Forwarder
	// KeepsCopy reports whether this gateway is a hub that needs a topic's retained value for other gateways.
	KeepsCopy(topic name.Name) bool
	// IsElsewhere reports whether a temporary destination is at another gateway that messages can reach, now or once a link is back.
	IsElsewhere(temporary name.Name) bool
	// Subscribers counts a topic's subscribers at other gateways.
	Subscribers(topic name.Name) int
	// IsSettled reports whether every known gateway has been in reach for a while, and no message waits for any.
	IsSettled() bool
}

// A Forwarder chooses the next hops of the messages of one route. It belongs to one Writer's goroutine.
type Forwarder interface {
	// HasDemand reports whether it has hops for any message that is not to be retained.
	HasDemand() bool
	// Hops appends a message's hops. For a message of QoS 0 that is not to be retained, none of them may be durable.
	Hops(hops []*queue.Hop, m *message.Message, fields selector.Fields) []*queue.Hop
}

// network returns nil while the gateway stands alone.
func (b *Broker) network() Network {
	if n := b.joined.Load(); n != nil {
		return *n
	}
	return nil
}

// Join makes a gateway that has stood alone part of a network, which is told of all the demand that there is.
func (b *Broker) Join(n Network) error {
	if err := n.Open(b.Federation()); err != nil {
		return err
	}
	b.clients.mu.Lock()
	defer b.clients.mu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.joined.Store(&n)
	for bound := range b.bindings.All() {
		if bound.dest.owned {
			b.advertise(bound.dest.groupDemand(), 1, 0)
		} else {
			b.advertiseBinding(bound)
		}
	}
	for _, c := range b.clients.bySerial.Values() {
		for _, sub := range c.subscriptions.Items() {
			b.advertiseConsumer(sub, 1)
		}
	}
	b.generation.Add(1)
	return nil
}

// advertise is Network.Advertise. A temporary destination needs no demand, since its name says where it is.
func (b *Broker) advertise(d demand.Demand, consumers, window int) {
	if b.network() != nil && !d.Name.IsTemporary() && !d.Name.IsOutbound() {
		b.network().Advertise(d, consumers, window)
	}
}

// withdraw reports that a consumer no longer has a demand. A durable one goes only once all that the writer has done is
// committed. Otherwise a crash could bring back a subscription for which the other gateways had stopped keeping messages.
func (b *Broker) withdraw(w *Writer, d demand.Demand) {
	if b.network() != nil && d.Durable {
		w.stage(op{committed: func(*queue.Scratch) { b.advertise(d, -1, 0) }})
	} else {
		b.advertise(d, -1, 0)
	}
}

// awaited is Network.Awaited, and returns nil for a gateway that stands alone.
func (b *Broker) awaited(d demand.Demand) <-chan struct{} {
	if b.network() == nil {
		return nil
	}
	return b.network().Awaited(d)
}

func (bound *binding) topicDemand() demand.Demand {
	d := demand.Demand{Kind: demand.Topic, Name: bound.topics, Durable: bound.dest.isDurable() && bound.maxQoS > 0}
	if bound.filter != nil {
		d.Selector = bound.filter.Selector.String()
	}
	return d
}

func (bound *binding) retainedDemand() demand.Demand {
	return demand.Demand{Kind: demand.Retained, Name: bound.topics}
}

func (sub *Subscription) queueDemand() demand.Demand {
	return demand.Demand{Kind: demand.Queue, Name: sub.Name, Selector: sub.Selector.String(), MaxSize: sub.window.MaxSize(), Exact: !sub.isWildcard}
}

// advertiseBinding reports a new binding. That of a consumer queue has a demand.Group instead.
func (b *Broker) advertiseBinding(bound *binding) {
	if b.network() == nil || bound.dest.collectsForGroup() {
		return
	}
	b.advertise(bound.topicDemand(), 1, 0)
	if bound.wantsRetained {
		b.advertise(bound.retainedDemand(), 1, 0)
	}
}

// withdrawBinding undoes advertiseBinding.
func (b *Broker) withdrawBinding(w *Writer, bound *binding) {
	if b.network() == nil || bound.dest.collectsForGroup() {
		return
	}
	b.withdraw(w, bound.topicDemand())
	if bound.wantsRetained {
		b.withdraw(w, bound.retainedDemand())
	}
}

// advertiseConsumer reports a client's subscription that starts to take from queues, or with a change of -1 stops.
func (b *Broker) advertiseConsumer(sub *Subscription, change int) {
	if sub.Name.Kind == name.Queue && sub.Browse == nil && !sub.denied {
		b.advertise(sub.queueDemand(), change, change*sub.window.Advertised())
	}
}
