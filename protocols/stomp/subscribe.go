package stomp

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// A subscription is one SUBSCRIBE, and the queue.Sink of its core.Channel.
type subscription struct {
	conn        *connection
	id          string
	destination string
	serial      uint64
	cumulative  bool
	channel     *core.Channel

	head    []byte // the start of each MESSAGE
	ackHead []byte // the start of its ack header, if it has one
	closed  atomic.Bool
	full    atomic.Bool // it is on its connection's list of those that wait for room
}

// waiters are the subscriptions that found the connection's output full, in the order to resume them.
type waiters struct {
	mu   sync.Mutex
	list []*subscription
}

func (c *connection) subscribe(f *frame.Frame) error {
	destination := f.Get("destination")
	if destination == nil {
		return errors.New("SUBSCRIBE has no destination header")
	}
	s := &subscription{conn: c, id: string(destination), destination: string(destination), serial: serials.Add(1)}
	if id := f.Get("id"); id != nil {
		s.id = string(id)
	}
	if c.byID[s.id] != nil {
		return fmt.Errorf("this connection has a subscription with id %.100q already; give each its own", s.id)
	}
	names, err := c.Resolve(nil, s.destination)
	if err != nil {
		return err
	}
	o, err := readOptions(f, names[0].Kind)
	if err != nil {
		return err
	}
	if err := c.checkBacklogIsKept(o.durable, s.destination); err != nil {
		return err
	}
	if len(names) == 1 && !names[0].IsFilter() {
		o.source.Label = frame.AppendHeader(nil, c.version, "destination", appendMembers(nil, s.destination)[0])
	}
	o.source.LabelSize = (2*len(s.id) + len(s.destination)) / len(names)
	s.head = frame.AppendHeader([]byte("MESSAGE\n"), c.version, "subscription", s.id)
	if o.mode != queue.AckNone && c.version == frame.V12 {
		s.ackHead = append(strconv.AppendUint([]byte("ack:"), s.serial, 16), ackSeparator)
	}
	s.cumulative = o.cumulative
	if o.source.Browse != nil {
		o.mode = queue.AckNone // a browser's acknowledgements name no delivery
	}

	s.channel = c.client.NewChannel(s, o.mode, int(o.window))
	s.channel.Pause() // the receipt goes first
	if c.byID == nil {
		c.byID, c.bySerial = map[string]*subscription{}, map[uint64]*subscription{}
	}
	c.byID[s.id], c.bySerial[s.serial] = s, s
	if err := s.start(o, names); err != nil {
		return err
	}
	c.receipt(f)
	s.channel.Unpause()
	return nil
}

// checkBacklogIsKept refuses a destination that spells a durable subscription's topic without the encoding that it needs.
// The core would take that for another topic, and discard the backlog of a client that meant no change.
func (c *connection) checkBacklogIsKept(durable, destination string) error {
	if durable == "" || isPlain(destination) {
		return nil
	}
	isOwn := func(clientID, _ string) bool { return clientID == c.clientID }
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

func (s *subscription) start(o *options, names []name.Name) error {
	if o.durable != "" {
		o.source.Name = names[0]
		return s.channel.SubscribeDurably(&o.source, o.durable, names)
	}
	// A list that is refused must not leave a consumer queue collecting.
	for _, n := range names {
		if err := s.conn.client.CheckSubscribe(n); err != nil {
			return err
		}
	}
	for _, n := range names {
		source := o.source
		source.Name = n
		if err := s.channel.Subscribe(&source); err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) unsubscribe(f *frame.Frame) error {
	if durable := durableName(f); durable != "" {
		return c.client.DeleteDurable(durable)
	}
	id, destination := f.Get("id"), f.Get("destination")
	if id == nil && destination == nil {
		return errors.New("UNSUBSCRIBE has no id header")
	}
	c.client.Barrier() // its receipt also stands for what was settled on sending
	// An unknown subscription is no fault: Spring's relay passes on whatever its browsers send.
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
	if w := &s.conn.waiters; s.full.Load() { // a client that never reads would never empty the list
		w.mu.Lock()
		w.list = slices.DeleteFunc(w.list, func(other *subscription) bool { return other == s })
		w.mu.Unlock()
	}
	delete(s.conn.byID, s.id)
	delete(s.conn.bySerial, s.serial)
}

// leave ends all that the connection has in the core.
func (c *connection) leave() {
	for _, s := range c.byID {
		s.closed.Store(true)
	}
	c.client.Close()
}

// awaitRoom notes that s is to be resumed. It comes before the attempt's answer, so that no wake-up is missed.
func (s *subscription) awaitRoom() {
	if w := &s.conn.waiters; s.full.CompareAndSwap(false, true) {
		w.mu.Lock()
		w.list = append(w.list, s)
		w.mu.Unlock()
	}
}

// resume is called when the output has room again. Whoever went first goes last the next time.
func (c *connection) resume() {
	c.waiters.mu.Lock()
	list := c.waiters.list
	c.waiters.list = nil
	c.waiters.mu.Unlock()
	for i := range list {
		s := list[(i+1)%len(list)]
		s.full.Store(false)
		s.channel.Resume()
	}
}
