package events

import (
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/event"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is ActiveMQ's advisories.

const (
	consumerPrefix = name.AdvisoryRoot + "/Consumer/"
	// maxAdvisedPath leaves room in a topic for a mount and the levels before a destination's name.
	maxAdvisedPath = 60_000
	// consumerNumbers keeps a consumer's number within what JSON's readers hold exactly. The rest of its serial is its session's number.
	consumerNumbers = 1 << 32
)

var (
	connectionTopic = name.OfTopic(name.AdvisoryRoot + "/Connection")
	queueTopic      = name.OfTopic(name.AdvisoryRoot + "/Queue")
	allConsumers    = name.OfTopic(consumerPrefix + name.AnyLevels)

	// withoutWildcards makes a filter fit for the name of a topic, with the codes of * and >.
	withoutWildcards = strings.NewReplacer(name.AnyLevel, "%2A", name.AnyLevels, "%3E")
)

// listAdvisories sends a new subscriber an advisory for each queue, connection and consumer that its filter is about.
func (p *Publisher) listAdvisories(mount name.Mount, filter name.Name, watched *event.Event) {
	to := core.Audience{Serial: watched.Serial, Alone: true}
	for _, list := range []struct {
		kind  event.Kind
		topic name.Name
	}{{event.QueueMade, queueTopic}, {event.Connected, connectionTopic}} {
		if watched.Watch.Indirect || !filter.Covers(list.topic) {
			continue
		}
		for e := range p.observer.Existing(list.kind, watched.Serial) {
			p.publishAdvisory(mount, &e, to)
			p.pace()
		}
	}
	if !filter.Overlaps(allConsumers) {
		return
	}
	// The counts have to be complete before the first of these advisories.
	p.consumers = map[name.Name]int{}
	var wanted []event.Event
	for e := range p.observer.Existing(event.ConsumerAdded, watched.Serial) {
		p.countConsumer(&e)
		topic, _, isSeen := p.advisoryTopic(mount, &e)
		if isSeen && !watched.Watch.Indirect && filter.Covers(topic) {
			wanted = append(wanted, e)
		}
	}
	for i := range wanted {
		p.publishAdvisory(mount, &wanted[i], to)
		p.pace()
	}
}

// consumed returns what a consumer is on. A member of a shared subscription is on its topics.
func consumed(n name.Name) name.Name {
	if n.IsShare() {
		_, n = n.SplitShare()
	}
	return n
}

func (p *Publisher) countConsumer(e *event.Event) {
	n := consumed(e.Name)
	switch {
	case p.consumers == nil:
	case e.Kind == event.ConsumerAdded:
		p.consumers[n]++
	case e.Kind == event.ConsumerRemoved && p.consumers[n] > 1:
		p.consumers[n]--
	case e.Kind == event.ConsumerRemoved:
		delete(p.consumers, n)
	}
}

// advisoryTopic returns the topic of an event's advisory and the destination that it is about, as a mount's clients know them.
// It reports false if they are not to hear of the event.
func (p *Publisher) advisoryTopic(mount name.Mount, e *event.Event) (topic, about name.Name, isSeen bool) {
	if e.Kind == event.Connected || e.Kind == event.Disconnected {
		return connectionTopic, about, isClientOf(mount, e)
	}
	about, isSeen = p.observer.Unmount(mount, consumed(e.Name))
	if e.Kind == event.QueueMade || e.Kind == event.QueueRemoved {
		return queueTopic, about, isSeen
	}
	kind := "Topic/"
	if about.Kind == name.Queue {
		kind = "Queue/"
	}
	path := withoutWildcards.Replace(about.Path)
	path = strings.ToValidUTF8(path[:min(len(path), maxAdvisedPath)], "")
	return name.OfTopic(consumerPrefix + kind + path), about, isSeen && isClientOf(mount, e)
}

func (p *Publisher) publishAdvisory(mount name.Mount, e *event.Event, to core.Audience) {
	isConsumers := e.Kind == event.ConsumerAdded || e.Kind == event.ConsumerRemoved
	if isConsumers && p.consumers == nil {
		return
	}
	topic, about, isSeen := p.advisoryTopic(mount, e)
	if !isSeen {
		return
	}
	p.observer.Publish(mount.Add(topic), to, func(m *message.Message) {
		m.Headers = m.Headers.AddTyped([]byte("type"), []byte("Advisory"), []message.Type{message.Field})
		m.Headers = m.Headers.AddText("originBrokerName", p.opts.Gateway).AddText("originBrokerId", "ID:"+p.opts.Gateway)
		if isConsumers {
			count := strconv.Itoa(p.consumers[consumed(e.Name)])
			m.Headers = m.Headers.AddTyped([]byte("consumerCount"), []byte(count), []message.Type{message.Int})
		}
		setJSON(m, p.advisoryOf(e, about))
	})
}

func (p *Publisher) advisoryOf(e *event.Event, about name.Name) (a event.Advisory) {
	who := &e.Client
	connection := "ID:" + p.opts.Gateway + "-" + strconv.FormatUint(who.Serial, 10)
	consumer := event.ObjectID{Connection: connection, Session: int64(e.Subject/consumerNumbers) + 1, Value: e.Subject % consumerNumbers}
	destination := event.Destination{Class: event.TopicClass, Name: string(name.AppendDotted(nil, about.Path))}
	if about.Kind == name.Queue {
		destination.Class = event.QueueClass
	}
	switch e.Kind {
	case event.Connected:
		a.Connection = &event.ConnectionInfo{ID: event.ObjectID{Value: connection}, ClientID: who.ID, User: who.User, Address: "tcp://" + who.Address}
	case event.Disconnected:
		a.Removal = &event.RemoveInfo{ID: event.ObjectID{Class: event.ConnectionIDClass, Value: connection}}
	case event.ConsumerAdded:
		a.Consumer = &event.ConsumerInfo{
			ID: consumer, Destination: destination, ClientID: who.ID, Selector: e.Consumer.Selector,
			SubscriptionName: e.Consumer.Durable, Browser: e.Consumer.Browser, Exclusive: e.Consumer.Exclusive,
		}
	case event.ConsumerRemoved:
		consumer.Class = event.ConsumerIDClass
		a.Removal = &event.RemoveInfo{ID: consumer}
	case event.QueueMade:
		a.Destination = &event.DestinationInfo{Destination: destination, Operation: event.AddOperation}
	default:
		a.Destination = &event.DestinationInfo{Destination: destination, Operation: event.RemoveOperation}
	}
	return a
}
