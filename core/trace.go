package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/scan"
	"github.com/trestle-mq/trestle/core/selector"
)

// A trace finds a message's targets as a publish does, and asks package queue for the
// verdicts that a delivery would act on. This file only puts those into words.

// A Stop is one place that a message would reach, or would not.
type Stop struct {
	// Kind is "queue", "consumer", "consumer_queue", "share", "subscriber", "session", "durable_subscription", "forward", "gateway" or "bridge".
	Kind string
	Name string
	// Queue is the queue that a consumer takes from.
	Queue string
	Gets  bool
	// Reason is a word for programs: why the message would not get there, or what is special if it would. Detail is a sentence for people.
	Reason, Detail string
}

// A Trace is where a message would go at this gateway.
type Trace struct {
	Stops []Stop
	// Refusal is why the whole publish would wait or fail, so that no stop of any leg would get the message. It may be nil.
	Refusal error

	// The rest is for the bridges' part of the trace.

	// ConsumerQueues are those whose filters match the message's topic.
	ConsumerQueues []name.Name
	// Fields is the message as a selector sees it.
	Fields selector.Fields
	// Exclusive says that a consumer here has the queue to itself.
	Exclusive bool
}

// verdictStops has the words for each verdict.
var verdictStops = map[queue.Verdict]Stop{
	queue.Gets:              {Gets: true},
	queue.NotSelected:       {Reason: "selector", Detail: "its selector %.200q does not match"},
	queue.NoConsumerSelects: {Reason: "selector", Detail: "it is selector_aware, and no connected consumer's selector matches"},
	queue.Offline:           {Reason: "offline", Detail: "nobody is connected, and only persistent messages are kept for it"},
	queue.NoRoom:            {Reason: "full", Detail: "it is at its policy's max_bytes, so the whole publish would wait or fail"},
	queue.HeldUp:            {Gets: true, Reason: "waits", Detail: "it would keep the message behind others that cannot be read; the log says why"},
	queue.NoConsumer:        {Gets: true, Reason: "waits", Detail: "it would keep the message until a consumer comes"},
	queue.Suspended:         {Reason: "grant", Detail: "denied: its grant has been withdrawn"},
	queue.Denied:            {Reason: "grant", Detail: "denied: its grants do not cover the topic"},
	queue.DeniedToAll:       {Reason: "grant", Detail: "denied: no member's grants cover the topic, so it would drop the message"},
	queue.Hidden:            {Reason: "mount", Detail: "the name lies outside its listener's mount"},
	queue.TooLarge:          {Reason: "packet_size", Detail: "the headers alone are larger than its Maximum Packet Size"},
	queue.NotExclusive:      {Reason: "exclusive", Detail: "an exclusive consumer has the queue"},
	queue.GroupOfAnother:    {Reason: "exclusive", Detail: "another consumer has the message's group"},
	queue.WindowFull:        {Gets: true, Reason: "waits", Detail: "its window is full, so it gets nothing until it acknowledges"},
	queue.Outranked:         {Reason: "priority", Detail: "a consumer with a higher priority has room for the message"},
	queue.PassedOver:        {Reason: "window_full", Detail: "its window is full, and another consumer has room for the message"},
}

func newStop(kind, title string, verdict queue.Verdict, condition *selector.Selector) Stop {
	stop := verdictStops[verdict]
	stop.Kind, stop.Name = kind, title
	if verdict == queue.NotSelected {
		stop.Detail = fmt.Sprintf(stop.Detail, condition)
	}
	return stop
}

// Qualify adds a condition to the Detail of a stop that gets the message. It sets Reason too, unless the stop already has one.
func (s *Stop) Qualify(reason, condition string) {
	if !s.Gets {
		return
	}
	s.Reason = cmp.Or(s.Reason, reason)
	if s.Detail != "" {
		s.Detail += "; "
	}
	s.Detail += condition
}

// noteMaxSize qualifies the stop of a client that limits its packets, since a trace is not given the message's body.
func (s *Stop) noteMaxSize(size int) {
	if size > 0 {
		s.Qualify("packet_size", fmt.Sprintf("it gets the message only if the packet, with the body, has at most %d bytes, which is its Maximum Packet Size", size))
	}
}

// TraceScheduling returns why a message that has a schedule would be refused now, or nil.
func (a Admin) TraceScheduling(m *message.Message) error { return a.broker.roomForDelayed(m) }

// A Leg is one destination on a message's way through the Forwards.
type Leg struct {
	// Stops say how the Forwards treat the destination. There are none for an ordinary one.
	Stops []Stop
	// Message is the destination's copy, or nil if it gets none.
	Message *message.Message
}

// TraceForwards returns a leg for m's own destination, and one for each that a Forward names on the way. It changes nothing.
func (a Admin) TraceForwards(m *message.Message) []Leg {
	return a.broker.appendLegs(nil, Leg{Message: a.broker.traceCopy(m, m.Dest)}, map[name.Name]bool{m.Dest: true})
}

// traceCopy returns a message as it would arrive at a destination, with the expiry that the policies give it there.
func (b *Broker) traceCopy(m *message.Message, dest name.Name) *message.Message {
	to := copyRoute{route: route{dest: dest, lifetime: b.limits().policies.Lifetime(dest)}}
	return to.copyOf(m, m.Timestamp)
}

// appendLegs follows a leg's message as yieldCopies does.
func (b *Broker) appendLegs(legs []Leg, leg Leg, reached map[name.Name]bool) []Leg {
	m := leg.Message
	c := b.compositeOf(m.Dest, nil)
	if c == nil {
		return append(legs, leg)
	}
	if !c.keep {
		stop := Stop{Kind: "forward", Name: m.Dest.String(), Reason: "forwarded", Detail: "it is the from of a forward without keep, so it keeps no copy"}
		leg = Leg{Stops: []Stop{stop}}
	}
	legs = append(legs, leg)
	for i := range c.copies {
		to := &c.copies[i]
		if reached[to.dest] {
			continue
		}
		if !to.selector.Matches(&selector.MessageFields{Message: m}) {
			legs = append(legs, Leg{Stops: []Stop{newStop("forward", to.dest.String(), queue.NotSelected, to.selector)}})
			continue
		}
		reached[to.dest] = true
		stop := Stop{Kind: "forward", Name: to.dest.String(), Gets: true, Detail: fmt.Sprintf("it gets a copy from %.200s", m.Dest)}
		legs = b.appendLegs(legs, Leg{Stops: []Stop{stop}, Message: b.traceCopy(m, to.dest)}, reached)
	}
	return legs
}

// A Sender is a connected client, in whose name a message is traced.
type Sender struct{ client *Client }

// FindSender returns the one connected client that has a client id or an address.
func (a Admin) FindSender(text string) (*Sender, error) {
	var found *Sender
	clients := &a.broker.clients
	for c := range scan.Unlocked(&clients.mu, &clients.bySerial, 0) {
		if c.login.ID != text && c.login.Address != text {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("several connected clients go by %.100q; give a client id or an address that only one has", text)
		}
		found = &Sender{c}
	}
	if found == nil {
		return nil, fmt.Errorf("a connected client with the client id or address %.100q: %w", text, ErrNotFound)
	}
	return found, nil
}

// CheckPublish says why the sender may not publish to a whole name. It may be called on nil.
func (s *Sender) CheckPublish(n name.Name) error {
	if s == nil {
		return nil
	}
	c := s.client
	if _, isVisible := c.unmounted(n); !isVisible {
		return fmt.Errorf("%.200s lies outside the sender's mount %.200q", n, name.AppendDotted(nil, string(c.login.principal.Mount)))
	}
	return c.broker.checkPublisher(c.acl.Load(), c.login.principal, n)
}

// Trace says what would become of m at its Dest now, which is a leg of TraceForwards. The sender may be nil. It changes nothing.
func (a Admin) Trace(m *message.Message, sender *Sender) (Trace, error) {
	b := a.broker
	t := tracer{broker: b, fields: &selector.MessageFields{Message: m}, route: route{dest: m.Dest}}
	t.Fields = t.fields
	if sender != nil {
		t.route.sender = sender.client
	}
	b.mu.RLock()
	err := b.checkTemporary(m.Dest)
	b.mu.RUnlock()
	switch {
	case b.isElsewhere(m.Dest):
		return t.Trace, nil
	case m.Dest.Kind == name.Queue:
		t.traceQueue()
	default:
		t.traceTopic()
	}
	t.route.summarise()
	if b.queues.DiskLow.Load() && t.route.usesDisk(m) {
		t.Refusal = b.noRoomOnDisk(m.Dest)
	}
	return t.Trace, err
}

// A tracer makes a Trace. It holds Broker.mu only to find the targets, since a topic may have a million.
type tracer struct {
	Trace
	broker *Broker
	fields *selector.MessageFields
	// route is as refresh would make it, except that it makes no queue.
	route route
}

func (t *tracer) traceTopic() {
	b, r := t.broker, &t.route
	noLocal := map[*destination]bool{}
	b.mu.RLock()
	r.targets = b.matchTargets(nil, r.dest, func(bound *binding) bool {
		if bound.excludes != nil {
			noLocal[bound.dest] = true
		}
		return bound.takesFrom(r.sender)
	})
	matches := b.bindings.Match(nil, r.dest.Path)
	b.mu.RUnlock()
	t.ConsumerQueues = consumerQueuesOf(r.targets)
	if b.network() != nil {
		r.forwarder = b.network().Forwarder(r.dest, t.ConsumerQueues)
	}

	var groups [][]Stop // each has a destination's stop, and then those of its consumers
	seen := map[*destination]bool{}
	for i := range r.targets {
		d := destinationOf(r.targets[i].Queue)
		seen[d] = true
		stops := t.traceTarget(&r.targets[i])
		if r.sender == nil && noLocal[d] && stops[0].Gets && stops[0].Detail == "" {
			stops[0].Detail = "it has a no-local subscription, which leaves out what it publishes itself"
		}
		if d.outbound == nil { // a bridge says itself what it would do with the message
			groups = append(groups, stops)
		}
	}
	for _, bound := range matches {
		d := bound.dest
		switch {
		case seen[d], d.outbound != nil:
		case d.screensOut(r.dest):
			groups = append(groups, []Stop{t.deniedStop(d, d.screen.Load())})
		case noLocal[d]:
			stop := Stop{Kind: d.stopKind(), Name: d.String(), Reason: "no_local", Detail: "it is the sender, and its subscription is no-local"}
			groups = append(groups, []Stop{stop})
		}
		seen[d] = true
	}
	slices.SortFunc(groups, func(a, b []Stop) int {
		return cmp.Or(strings.Compare(a[0].Kind, b[0].Kind), strings.Compare(a[0].Name, b[0].Name))
	})
	t.Stops = slices.Concat(groups...)
}

// stopKind is the Kind of a destination that a topic fills.
func (d *destination) stopKind() string {
	switch {
	case d.Name().IsShare():
		return "share"
	case d.isNamed():
		return "consumer_queue"
	}
	return kindNames[d.kind]
}

// traceTarget returns the stop of a target, followed by those of its consumers.
func (t *tracer) traceTarget(target *queue.Target) []Stop {
	d, found := destinationOf(target.Queue), target.Trace(t.fields)
	var condition *selector.Selector
	if target.Filter != nil {
		condition = target.Filter.Selector
	}
	stop := newStop(d.stopKind(), d.String(), found.Verdict, condition)
	if t.route.dest.Kind == name.Queue {
		stop.Kind, t.Exclusive = "queue", found.Exclusive
	}
	if found.Verdict == queue.NoRoom {
		t.Refusal = d.NoRoomFor(int64(t.fields.Size()))
	}
	if found.Verdict == queue.NoConsumer && d.isPrivate() {
		stop = t.absentStop(d)
	}
	consumers := consumerStops(d, found.Consumers)
	switch {
	case !d.isNamed(), found.Verdict != queue.Gets:
	case slices.ContainsFunc(consumers, func(s Stop) bool { return s.Gets }):
		stop.Detail = "one of its consumers would get the message"
		if takersLimitSize(found.Consumers) {
			stop.Detail += ", unless it is too large for them"
		}
	case d.Status().RemoteConsumers > 0:
		stop.Reason, stop.Detail = "waits", "no consumer here would take the message, so it would wait for one at another gateway"
	default:
		stop.Reason, stop.Detail = "waits", "no consumer here would take the message, so it would wait"
	}
	stop.noteMaxSize(found.MaxSize)
	return append([]Stop{stop}, consumers...)
}

// takersLimitSize reports whether every consumer that would take the message at once limits its packets.
func takersLimitSize(consumers []queue.ConsumerVerdict) bool {
	return !slices.ContainsFunc(consumers, func(c queue.ConsumerVerdict) bool { return c.Verdict == queue.Gets && c.MaxSize == 0 })
}

func consumerStops(d *destination, consumers []queue.ConsumerVerdict) (stops []Stop) {
	takers, mayAllDecline := 0, takersLimitSize(consumers)
	for _, c := range consumers {
		if c.Verdict == queue.Gets {
			takers++
		}
	}
	for _, c := range consumers {
		stop := newStop("consumer", c.Client.String(), c.Verdict, c.Selector)
		stop.Queue = d.String()
		if c.Verdict == queue.Gets && takers > 1 {
			stop.Detail = fmt.Sprintf("it is one of %d consumers that take turns, and only one gets the message", takers)
		}
		if mayAllDecline && (c.Verdict == queue.Outranked || c.Verdict == queue.PassedOver) {
			stop.Detail += ", unless the message is too large for that consumer"
		}
		stop.noteMaxSize(c.MaxSize)
		stops = append(stops, stop)
	}
	return stops
}

// absentStop is for a session or a durable subscription that would keep the message. It applies what its client will meet on its return.
func (t *tracer) absentStop(d *destination) Stop {
	b, topic := t.broker, t.route.dest
	b.mu.RLock()
	acl, isKnown := d.ownersACL()
	_, isVisible := b.unmounted(d.principal().Mount, topic)
	b.mu.RUnlock()
	switch {
	case isKnown && !b.mayReceive(acl, topic):
		stop := t.deniedStop(d, acl)
		stop.Detail += "; it would keep the message, but deliver it only if that is granted again"
		return stop
	case !isVisible:
		return newStop(d.stopKind(), d.String(), queue.Hidden, nil)
	}
	return newStop(d.stopKind(), d.String(), queue.NoConsumer, nil)
}

// deniedStop is for a destination whose ACL, which may be nil by now, keeps the topic from it.
func (t *tracer) deniedStop(d *destination, acl *access.ACL) Stop {
	stop := newStop(d.stopKind(), d.String(), queue.Denied, nil)
	if acl == nil {
		return stop
	}
	decision := acl.Decide(access.Subscribe, t.route.dest)
	if decision.IsByDenyRule() {
		stop.Detail = decision.Explain(access.Subscribe, nil)
	}
	return stop
}

func (t *tracer) traceQueue() {
	b, r := t.broker, &t.route
	b.mu.RLock()
	d, exists := b.named.Get(r.dest.Path)
	if !exists {
		d, t.Refusal = b.trialQueue(r.dest), b.roomForQueue(r.dest)
	}
	b.mu.RUnlock()
	r.targets = []queue.Target{d.target()}
	t.Stops = t.traceTarget(&r.targets[0])
	if !exists && t.Stops[0].Reason == "waits" {
		t.Stops[0].Detail = "the queue does not exist yet, and would be made"
	}
}

// trialQueue returns the queue that a message would make, with the consumers that it would get by wildcard.
// It is outside the name space, and its consumers' windows know nothing of it. The caller holds b.mu.
func (b *Broker) trialQueue(n name.Name) *destination {
	d := &destination{broker: b, kind: record.KindNamed}
	d.Init(b.queues, queue.Config{Properties: propertiesOf[d.kind], Name: n, Owner: d})
	d.applyPolicy()
	for _, sub := range b.wildcardConsumers.Match(nil, n.Path) {
		if sub.Name.Covers(n) && (sub.admits == nil || sub.admits(n)) {
			d.Attach(sub.window, &sub.ConsumerOptions)
		}
	}
	return d
}
