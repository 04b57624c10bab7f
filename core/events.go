package core

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/event"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// This file makes the stream of events, and observer.go hands it out. Events are made only while something subscribes to them.
//
// Each connection, consumer, queue and subscription to events takes a serial from Broker.ids, under the lock that guards it.
// A subscription is sent a list of what has a lower serial than its own, and then the events that have a higher one.

// maxPendingEventBytes bounds the events that wait for the Observer.
const maxPendingEventBytes = 32 << 20

// An eventStream is the events that the Observer has yet to take.
type eventStream struct {
	// isWanted says that there is an Observer, and a subscription to events.
	isWanted atomic.Bool
	dropped  atomic.Int64
	wake     chan struct{}

	mu         sync.Mutex // nothing else is locked while it is held
	isObserved bool
	watches    int
	pending    []event.Event
	bytes      int
}

// emit adds an event to the stream. One that has no Serial is given the next.
func (b *Broker) emit(e event.Event) {
	s := &b.events
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Serial == 0 {
		e.Serial = b.ids.Next()
	}
	s.add(e, maxPendingEventBytes)
}

// add needs s.mu.
func (s *eventStream) add(e event.Event, maxBytes int) {
	if s.bytes+e.Size() > maxBytes {
		s.dropped.Add(1)
		return
	}
	e.Time = message.Now()
	s.pending = append(s.pending, e)
	s.bytes += e.Size()
	signal(s.wake)
}

// beginWatch counts a subscription to events in, and returns its serial.
func (b *Broker) beginWatch(filter name.Name, watch event.Watch) (serial uint64) {
	s := &b.events
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches++
	// This comes before the serial is taken, so that whatever takes a later one sees it.
	s.isWanted.Store(s.isObserved)
	serial = b.ids.Next()
	if s.isObserved { // the higher bound keeps a flood of other events from leaving a subscriber without its list
		s.add(event.Event{Kind: event.Watched, Serial: serial, Name: filter, Watch: watch}, 2*maxPendingEventBytes)
	}
	return serial
}

func (b *Broker) endWatch() {
	s := &b.events
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches--
	if s.watches == 0 {
		s.isWanted.Store(false)
		signal(s.wake)
	}
}

// noteBound is for a new binding. As in ActiveMQ, events fill no consumer queue of a virtual topic. The caller holds b.mu.
func (b *Broker) noteBound(bound *binding) {
	d := bound.dest
	if !d.isNamed() {
		b.census.topicSubscriptions++
	}
	if !b.reservationOf(bound.topics).isEvent() || d.isNamed() && !d.Name().IsShare() && !d.Name().IsBridge() {
		return
	}
	// A STOMP or JMS subscriber cannot decline retained values here, or it would never hear of one that stays the same.
	takesRetained := bound.wantsRetained || d.session == nil && !d.Name().IsShare()
	bound.watchSerial = b.beginWatch(bound.topics, event.Watch{Retained: takesRetained})
}

// noteUnbound undoes noteBound.
func (b *Broker) noteUnbound(bound *binding) {
	if !bound.dest.isNamed() {
		b.census.topicSubscriptions--
	}
	if bound.watchSerial != 0 {
		b.endWatch()
	}
}

// watchFromAfar counts a demand for events that has no local binding, such as another gateway's.
// change is 1 when the demand begins, and -1 when it ends.
func (b *Broker) watchFromAfar(filter name.Name, change int) {
	switch {
	case !filter.IsEvent():
	case change > 0:
		b.beginWatch(filter, event.Watch{Indirect: true})
	case change < 0:
		b.endWatch()
	}
}

// Welcome says that the client's connection has been accepted, with its session or its client id. An adapter calls it once, after Login.
// By then a connection that this one has taken over has said that it is gone, so the last event of a client id tells its state.
func (c *Client) Welcome() {
	b := c.broker
	b.clients.mu.Lock()
	defer b.clients.mu.Unlock()
	c.welcomeSerial = b.ids.Next()
	b.clients.welcomed++
	b.clients.mostWelcomed = max(b.clients.mostWelcomed, b.clients.welcomed)
	if b.events.isWanted.Load() {
		b.emit(c.connectedEvent())
	}
	// A resumed session has brought its subscriptions along.
	if c.session != nil && c.session.subscriptions.len() > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, sub := range c.session.subscriptions.list {
			c.noteSessionConsumerAdded(sub)
		}
	}
}

// farewell undoes Welcome, for a client whose channels are closed.
func (c *Client) farewell() {
	b := c.broker
	if c.welcomeSerial == 0 {
		return
	}
	b.clients.mu.Lock()
	defer b.clients.mu.Unlock()
	if c.session != nil && c.session.subscriptions.len() > 0 {
		b.mu.Lock()
		for _, sub := range c.session.subscriptions.list {
			c.noteSessionConsumerRemoved(sub)
		}
		b.mu.Unlock()
	}
	if b.events.isWanted.Load() {
		e := ending(c.connectedEvent())
		e.Reason = c.lostFor
		b.emit(e)
	}
	c.welcomeSerial = 0
	b.clients.welcomed--
}

// endings has the kind of event that ends what each other kind begins.
var endings = map[event.Kind]event.Kind{
	event.Connected: event.Disconnected, event.ConsumerAdded: event.ConsumerRemoved, event.QueueMade: event.QueueRemoved,
}

// ending returns the event that ends what another began.
func ending(beginning event.Event) event.Event {
	beginning.Kind, beginning.Serial = endings[beginning.Kind], 0
	return beginning
}

func (c *Client) connectedEvent() event.Event {
	return event.Event{Kind: event.Connected, Serial: c.welcomeSerial, Subject: c.welcomeSerial, Client: c.describe()}
}

func (c *Client) describe() event.Client {
	l := &c.login
	return event.Client{Serial: l.serial, ID: l.ID, User: c.User(), Protocol: l.Protocol, Version: l.Version, Address: l.Address, Mount: l.principal.Mount}
}

// Everything below needs Broker.mu.

// advises reports whether there are events about a consumer of the client. A temporary destination's name is a secret.
func (c *Client) advises(n name.Name) bool {
	if n.IsShare() {
		_, n = n.SplitShare()
	}
	return c.welcomeSerial != 0 && !n.IsTemporary() && !c.broker.reservationOf(n).isEvent()
}

func (c *Client) noteConsumerAdded(sub *Subscription) {
	if sub.Name.Kind == name.Queue {
		c.broker.census.queueSubscriptions++
	}
	c.announceConsumer(sub)
}

func (c *Client) announceConsumer(sub *Subscription) {
	b := c.broker
	if !c.advises(sub.Name) {
		return
	}
	sub.serial = b.ids.Next()
	if b.events.isWanted.Load() {
		b.emit(c.consumerEvent(sub))
	}
}

func (c *Client) noteConsumerRemoved(sub *Subscription) {
	if sub.Name.Kind == name.Queue {
		c.broker.census.queueSubscriptions--
	}
	if sub.serial != 0 && c.broker.events.isWanted.Load() {
		c.broker.emit(ending(c.consumerEvent(sub)))
	}
}

func (c *Client) consumerEvent(sub *Subscription) event.Event {
	return event.Event{
		Kind: event.ConsumerAdded, Serial: sub.serial, Subject: sub.serial, Client: c.describe(), Name: sub.Name,
		Consumer: event.Consumer{Selector: sub.Selector.String(), Durable: sub.durableName, Browser: sub.Browse != nil, Exclusive: sub.Exclusive},
	}
}

// noteSessionConsumerAdded is for a session's subscription, which counts as a consumer while the session has a client.
func (c *Client) noteSessionConsumerAdded(sub *sessionSubscription) {
	b := c.broker
	if sub.binding == nil { // the session has attached this one to its queues before the client was welcomed
		c.announceConsumer(sub.consumer)
		return
	}
	if !c.advises(sub.Name) {
		return
	}
	sub.serial = b.ids.Next()
	if b.events.isWanted.Load() {
		b.emit(c.sessionConsumerEvent(sub))
	}
}

func (c *Client) noteSessionConsumerRemoved(sub *sessionSubscription) {
	if sub.serial != 0 && c.broker.events.isWanted.Load() {
		c.broker.emit(ending(c.sessionConsumerEvent(sub)))
	}
	sub.serial = 0
}

func (c *Client) sessionConsumerEvent(sub *sessionSubscription) event.Event {
	return event.Event{Kind: event.ConsumerAdded, Serial: sub.serial, Subject: sub.serial, Client: c.describe(), Name: sub.Name}
}

// consumerEvents returns the events with which the client's consumers began.
func (c *Client) consumerEvents() (events []event.Event) {
	for _, sub := range c.subscriptions.Items() {
		events = append(events, c.consumerEvent(sub))
	}
	if c.session != nil && c.session.client == c {
		for _, sub := range c.session.subscriptions.list {
			events = append(events, c.sessionConsumerEvent(sub))
		}
	}
	return slices.DeleteFunc(events, func(e event.Event) bool { return e.Serial == 0 })
}

// isAdvised reports whether there are events about a named queue. The gateway's own queues have none.
func (d *destination) isAdvised() bool {
	n := d.Name()
	return !n.IsTemporary() && !n.IsShare() && !n.IsBridge()
}

func (d *destination) noteMade() {
	if d.broker.events.isWanted.Load() && d.isAdvised() {
		d.broker.emit(d.madeEvent())
	}
}

func (d *destination) noteRemoved() {
	if d.broker.events.isWanted.Load() && d.isAdvised() {
		d.broker.emit(ending(d.madeEvent()))
	}
}

func (d *destination) madeEvent() event.Event {
	return event.Event{Kind: event.QueueMade, Serial: d.ID(), Subject: d.ID(), Name: d.Name()}
}
