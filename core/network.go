package core

import (
	"hash/fnv"
	"strings"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Network is the other gateways, as the core sees them.
type Network interface {
	// Open is called once the store is loaded, and before anything is published.
	Open(b *Broker) error
	// Want reports a change in the number of consumers that have a demand, and in the sum of their windows.
	// It may be called with the core's locks held, once Open has returned, and must not block or call the core.
	Want(d Demand, consumers, window int)
	// Onward returns what carries the messages that enter here for dest to other gateways, or nil.
	// filled are the consumer queues that get them here. The answer holds until Broker.Reroute.
	Onward(dest name.Name, filled []name.Name) Onward
	// Knows reports whether there is a gateway of this name that messages can reach, now or once a link is back.
	Knows(gateway string) bool
	// Subscribers counts a topic's subscribers at other gateways.
	Subscribers(topic name.Name) int
	// Awaited returns a channel that is closed once the gateways that can be reached have a demand that Want has
	// reported, or for a RetainedDemand, once their values are stored here. It is closed within about a second
	// in any case. Awaited returns nil if there is nothing to wait for, and is called as Want is.
	Awaited(d Demand) <-chan struct{}
	// Retained says that a topic's retained value or clearing has not reached all who need it by the usual way:
	// it was routed before the last Reroute, or it is the clearing that an expiry has left. It is called as Want is.
	Retained(topic name.Name)
	// Settled reports whether every known gateway has been in reach for a while, and no message waits for any.
	Settled() bool
}

// An Onward chooses the next steps of messages. It belongs to one client's goroutine.
type Onward interface {
	// Wanted reports whether it has legs for any message that is not to be retained.
	Wanted() bool
	// Legs appends m's. For a message of QoS 0 that is not to be retained, none may be stored.
	Legs(legs []*Leg, m *message.Message, fields selector.Fields) []*Leg
}

// A Leg is one step of a message toward other gateways. It never changes, so many messages may share one.
type Leg struct {
	Spool *Spool
	// Envelope stays with the message in the spool, and means nothing to the core. It is never empty.
	Envelope []byte
	// Meter, if there is one, counts the messages that are admitted along this leg.
	Meter *atomic.Int64
}

func appendLegs(targets []target, legs []*Leg) []target {
	for _, leg := range legs {
		targets = append(targets, target{queue: (*queue)(leg.Spool), maxQoS: 2, leg: leg})
	}
	return targets
}

// A DemandKind says what a Demand is for.
type DemandKind uint8

// The values are stored and sent to other gateways, so they never change.
const (
	TopicDemand    DemandKind = 1 // the messages of the topics that Name matches
	QueueDemand    DemandKind = 2 // the messages of the queues that Name matches
	GroupDemand    DemandKind = 3 // Name is a consumer queue that has been subscribed to here
	RetainedDemand DemandKind = 4 // the retained values of the topics that Name matches
)

// A Demand is something that a gateway's own consumers want.
type Demand struct {
	Kind     DemandKind
	Name     name.Name
	Selector string
	// MaxSize is the longest packet that a queue's consumer takes, or 0 for any.
	MaxSize int
	// Durable demand holds while its gateway cannot be reached.
	Durable bool
	// Exact says that Name is one queue's, though it may have wildcards.
	Exact bool
	Feed  Feed // of a GroupDemand
}

// Criteria returns a number, never 0, that is the same for queue demands that accept the same messages.
func (d *Demand) Criteria() uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(field.Writer{}.Text(d.Selector).Int(int64(d.MaxSize))) // a hash never fails
	return hash.Sum64() | 1
}

// Reroute makes every publisher ask the Network again. It takes no lock.
func (b *Broker) Reroute() { b.rerouted.Store(b.generation.Add(1)) }

// Identity tells this store from any other, and from one that replaces it.
func (b *Broker) Identity() uint64 { return b.identity }

// DiskLow reports whether publishes are being refused for lack of space.
func (b *Broker) DiskLow() bool { return b.diskLow.Load() }

func (b *Broker) want(d Demand, consumers, window int) {
	if b.network() != nil && !d.Name.IsTemporary() {
		b.network().Want(d, consumers, window)
	}
}

// withdraw reports that a consumer no longer has a demand. A durable one goes only once all that the client has done is
// committed. Otherwise a crash could bring back a subscription for which the other gateways had stopped keeping messages.
func (b *Broker) withdraw(c *Client, d Demand) {
	if b.network() != nil && d.Durable {
		c.stage(op{then: func(*work) { b.want(d, -1, 0) }})
	} else {
		b.want(d, -1, 0)
	}
}

func (bound *binding) topicDemand() Demand {
	d := Demand{Kind: TopicDemand, Name: bound.filter, Durable: bound.queue.durable() && bound.maxQoS > 0}
	if bound.sieve != nil {
		d.Selector = bound.sieve.selector.String()
	}
	return d
}

func (bound *binding) retainedDemand() Demand {
	return Demand{Kind: RetainedDemand, Name: bound.filter}
}

func (q *queue) groupDemand() Demand {
	return Demand{Kind: GroupDemand, Name: q.name, Durable: true, Feed: *q.broker.FeedOf(q.name)}
}

// wantBinding reports a new binding. A consumer queue's has a GroupDemand instead.
func (b *Broker) wantBinding(bound *binding) {
	if b.network() == nil || bound.queue.kind == namedQueue {
		return
	}
	b.want(bound.topicDemand(), 1, 0)
	if bound.wantsRetained {
		b.want(bound.retainedDemand(), 1, 0)
	}
}

// withdrawBinding undoes wantBinding.
func (b *Broker) withdrawBinding(c *Client, bound *binding) {
	if b.network() == nil || bound.queue.kind == namedQueue {
		return
	}
	b.withdraw(c, bound.topicDemand())
	if bound.wantsRetained {
		b.withdraw(c, bound.retainedDemand())
	}
}

func (s *Source) queueDemand() Demand {
	return Demand{Kind: QueueDemand, Name: s.Name, Selector: s.Selector.String(), MaxSize: s.receiver.maxSize, Exact: !s.roams}
}

// wantQueue reports a source that starts or stops taking from queues.
func (b *Broker) wantQueue(source *Source, change int) {
	if source.Name.Kind == name.Queue && !source.Browse && source.Remote == nil && !source.barred {
		b.want(source.queueDemand(), change, change*source.receiver.window)
	}
}

// Mirror has a queue collect for a group that is subscribed to at another gateway.
// Whatever that gateway says, the queue collects only the topics that end its name.
func (b *Broker) Mirror(n name.Name, feed Feed) {
	if own := b.FeedOf(n); own != nil {
		feed.Filter = own.Filter
	} else if !strings.HasSuffix(n.Path, name.Separator+feed.Filter.Path) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.namedQueue(n)
	q.mirrored = true
	b.feed(q, feed)
}

// A MirrorEnd is why a Mirror ends.
type MirrorEnd uint8

// The reason decides what becomes of the messages that only the mirror collected.
const (
	// OwnerOutOfReach leaves them in the queue: the group goes on, but no link carries its queue.
	OwnerOutOfReach MirrorEnd = iota
	// GroupEnded deletes those of a shared subscription, as its last member's gateway does, and dead-letters those of a consumer queue.
	GroupEnded
	// OwnerForgotten dead-letters them.
	OwnerForgotten
)

// Unmirror ends a Mirror.
func (b *Broker) Unmirror(n name.Name, why MirrorEnd) {
	c := b.internalClient()
	defer c.endBatch()
	b.mu.Lock()
	defer b.mu.Unlock()
	q, ok := b.named.Get(n.Path)
	if !ok {
		return
	}
	q.mirrored = false
	if q.owned {
		return
	}
	if why == GroupEnded && n.IsShare() && q.members == 0 {
		b.deleteForLocals(c, q, "its shared subscription lost its last member")
		return
	}
	for _, bound := range q.feeds {
		b.unbind(c, bound)
	}
	q.feeds = nil
	if why != OwnerOutOfReach {
		q.update(func() {
			q.abandoned = true
			q.noteExpiry(1)
		})
	}
}
