package stomp

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A subscription is one SUBSCRIBE, and the queue.Sink of its core.Channel.
type subscription struct {
	conn        *connection
	id          string
	destination string
	serial      uint64
	cumulative  bool // says that an acknowledgement covers the earlier deliveries too
	channel     *core.Channel

	head    []byte // is the start of each MESSAGE
	ackHead []byte // is the start of the ack header, or nil if its messages have none
	closed  atomic.Bool
	sender  transport.Sender
}

// subscribe handles SUBSCRIBE. It sends the receipt itself, ahead of the first MESSAGE.
func (c *connection) subscribe(f *frame.Frame) error {
	destination := f.Get("destination")
	if destination == nil {
		return errors.New("SUBSCRIBE has no destination header; add one, such as destination:/queue/orders")
	}
	s := &subscription{conn: c, id: string(destination), destination: string(destination), serial: serials.Add(1)}
	if id := f.Get("id"); id != nil {
		s.id = string(id)
	}
	if c.byID[s.id] != nil {
		return fmt.Errorf("this connection has a subscription with id %.100q already; give each subscription its own id", s.id)
	}
	names, err := c.Resolve(nil, s.destination)
	if err != nil {
		return err
	}
	o, err := readSubscribeOptions(f, names[0].Kind)
	if err != nil {
		return err
	}
	if err := c.checkBacklogIsKept(o.durable, s.destination); err != nil {
		return err
	}
	if len(names) == 1 && !names[0].IsFilter() {
		// Every MESSAGE has the same destination header, so it is encoded once, as the client has spelled it.
		o.subscription.Label = frame.AppendHeader(nil, c.version, "destination", appendMembers(nil, s.destination)[0])
	}
	o.subscription.LabelSize = (2*len(s.id) + len(s.destination)) / len(names)
	s.head = frame.AppendHeader([]byte("MESSAGE\n"), c.version, "subscription", s.id)
	if o.mode != queue.AckNone && c.version == frame.V12 {
		s.ackHead = append(strconv.AppendUint([]byte("ack:"), s.serial, 16), ackSeparator)
	}
	s.cumulative = o.cumulative
	if o.subscription.Browse != nil {
		o.mode = queue.AckNone // A browser's messages have an ack header, but its acknowledgements settle nothing.
	}

	s.channel = c.client.NewChannel(s, o.mode, int(o.prefetch))
	s.sender.Resume = s.channel.Resume
	s.channel.Pause() // No MESSAGE may come before the receipt.
	if c.byID == nil {
		c.byID, c.bySerial = map[string]*subscription{}, map[uint64]*subscription{}
	}
	c.byID[s.id], c.bySerial[s.serial] = s, s
	if c.holders != nil {
		c.holders.Include(s.channel.Window, s.serial)
	}
	if err := s.start(o, names); err != nil {
		return err
	}
	c.sendReceipt(f)
	s.channel.Unpause()
	return nil
}

// checkBacklogIsKept refuses a destination that spells a durable subscription's topic without the encoding that it needs.
// The core would take that for another topic, and discard the backlog of a client that meant no change.
func (c *connection) checkBacklogIsKept(durable, destination string) error {
	if durable == "" || isPlain(destination) {
		return nil
	}
	isOwn := func(clientID, _, _ string) bool { return clientID == c.clientID }
	for _, stored := range c.server.Broker.Admin().Sessions(0, math.MaxInt, isOwn) {
		if stored.Durable != durable || stored.Depth == 0 {
			continue
		}
		for _, filter := range stored.Subscriptions.First {
			spelled := filter.Name.String()
			if needsEncoding([]byte(spelled)) && strings.Contains(destination, spelled) {
				return fmt.Errorf("durable subscription %.100q holds messages of the topic %.100q, whose name STOMP must encode; "+
					"take them with destination:%s, or delete the subscription", durable, spelled, Destination(filter.Name))
			}
		}
	}
	return nil
}

// start subscribes the channel to each of the names.
func (s *subscription) start(o *subscribeOptions, names []name.Name) error {
	if o.durable != "" {
		o.subscription.Name = names[0]
		return s.channel.SubscribeDurably(&o.subscription, o.durable, names)
	}
	return s.channel.SubscribeToAll(o.subscription, names)
}

// unsubscribe handles UNSUBSCRIBE, which names a durable subscription to delete, an id or a destination.
func (c *connection) unsubscribe(f *frame.Frame) error {
	if durable := durableName(f); durable != "" {
		return c.client.DeleteDurable(durable)
	}
	id, destination := f.Get("id"), f.Get("destination")
	if id == nil && destination == nil {
		return errors.New("UNSUBSCRIBE has no id header; give the id of the SUBSCRIBE")
	}
	c.client.Barrier() // The receipt also confirms the messages that were settled as they were sent.
	// An unknown subscription is not an error, because Spring's relay passes on whatever its browsers send.
	if id != nil {
		if s, ok := c.byID[string(id)]; ok {
			s.close()
		}
		return nil
	}
	members := appendMembers(nil, string(destination))
	for _, s := range c.byID {
		if slices.Equal(appendMembers(nil, s.destination), members) {
			s.close()
		}
	}
	return nil
}

func (s *subscription) close() {
	s.closed.Store(true)
	s.channel.Close()
	s.conn.senders.Remove(&s.sender)
	delete(s.conn.byID, s.id)
	delete(s.conn.bySerial, s.serial)
}

// A subscription may leave this many messages unacknowledged, unless it sets activemq.prefetchSize. The numbers are ActiveMQ's.
const (
	queuePrefetch   = 1000
	durablePrefetch = 100
	topicPrefetch   = 32767
)

// subscribeOptions are what a SUBSCRIBE asks for.
type subscribeOptions struct {
	subscription core.Subscription // has no Name yet
	durable      string            // is the name of a durable subscription, or ""
	mode         queue.AckMode
	cumulative   bool
	prefetch     int64
}

func readSubscribeOptions(f *frame.Frame, kind name.Kind) (*subscribeOptions, error) {
	o := &subscribeOptions{durable: durableName(f), prefetch: queuePrefetch, subscription: core.Subscription{
		ConsumerOptions: queue.ConsumerOptions{MaxQoS: 2, Exclusive: isTrue(f.Get("activemq.exclusive"))},
		Retained:        isTrue(f.Get("activemq.retroactive")), NoLocal: isTrue(f.Get("activemq.noLocal")),
	}}
	if isTrue(f.Get("browser")) {
		o.subscription.Browse = new(queue.BrowseOptions)
	}
	ack := f.Get("ack")
	switch string(ack) {
	case "", "auto":
	case "client", "client-individual":
		o.mode, o.cumulative = queue.AckAll, string(ack) == "client"
	default:
		return nil, fmt.Errorf("header ack is %.40q; it must be auto, client or client-individual", ack)
	}
	if o.durable != "" {
		o.prefetch = durablePrefetch
	} else if kind == name.Topic {
		o.prefetch = topicPrefetch
	}
	if o.durable != "" && o.subscription.Browse != nil {
		return nil, errors.New("a durable subscription cannot browse; leave out one of the two headers")
	}
	var priority int64
	err := errors.Join(
		parseOptionalNumber(f, "activemq.prefetchSize", 0, math.MaxInt32, &o.prefetch),
		parseOptionalNumber(f, "activemq.priority", math.MinInt16, math.MaxInt16, &priority),
	)
	if err != nil {
		return nil, err
	}
	o.subscription.Priority = int(priority)
	o.subscription.Selector, err = selector.Parse(string(f.Get("selector")))
	if err != nil {
		return nil, fmt.Errorf("header selector: %w", err)
	}
	return o, nil
}

// durableName returns the name of the durable subscription that a frame asks for, or "".
// It knows the headers of ActiveMQ, its old misspelling included, and those of Artemis.
func durableName(f *frame.Frame) string {
	for _, key := range [...]string{"activemq.subscriptionName", "activemq.subcriptionName", "durable-subscription-name", "durable-subscriber-name"} {
		if value := f.Get(key); len(value) > 0 {
			return string(value)
		}
	}
	return ""
}
