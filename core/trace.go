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
	"github.com/trestle-mq/trestle/core/selector"
)

// A trace finds a message's targets as a publish does, and asks package queue for the
// verdicts that a delivery would act on. This file only puts those into words.

// A Stop is one place that a message would reach, or would not.
type Stop struct {
	// Kind is "queue", "consumer", "consumer_queue", "share", "subscriber", "session", "durable_subscription", "forward", "gateway" or "bridge".
	Kind string
	Name string
	Gets bool
	// Reason is a word for programs: why the message would not get there, or what is special if it would. Detail is a sentence for people.
	Reason, Detail string
}

// A Trace is where a message would go at this gateway.
type Trace struct {
	Stops []Stop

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
	queue.DiskLow:           {Reason: "full", Detail: "the disk has less than limits.disk_reserve free, so the whole publish would fail"},
	queue.HeldUp:            {Gets: true, Reason: "waits", Detail: "it would keep the message behind others that cannot be read; the log says why"},
	queue.NoConsumer:        {Gets: true, Reason: "waits", Detail: "it would keep the message until a consumer comes"},
	queue.Suspended:         {Reason: "grant", Detail: "its grant has been withdrawn"},
	queue.Denied:            {Reason: "grant", Detail: "its ACL does not allow the topic"},
	queue.NotExclusive:      {Reason: "exclusive", Detail: "an exclusive consumer has the queue"},
	queue.GroupOfAnother:    {Reason: "exclusive", Detail: "another consumer has the message's group"},
	queue.WindowFull:        {Gets: true, Reason: "waits", Detail: "its window is full, so it gets nothing until it acknowledges"},
}

func newStop(kind, title string, verdict queue.Verdict, condition *selector.Selector) Stop {
	stop := verdictStops[verdict]
	stop.Kind, stop.Name = kind, title
	if verdict == queue.NotSelected {
		stop.Detail = fmt.Sprintf(stop.Detail, condition)
	}
	return stop
}

// A Leg is one destination on a message's way through the Forwards.
type Leg struct {
	// Stops say how the Forwards treat the destination. There are none for an ordinary one.
	Stops []Stop
	// Message is the destination's copy, or nil if it gets none.
	Message *message.Message
}

// TraceForwards returns a leg for m's own destination, and one for each that a Forward names on the way. It changes nothing.
func (a Admin) TraceForwards(m *message.Message) []Leg {
	return a.broker.appendLegs(nil, Leg{Message: m}, map[name.Name]bool{m.Dest: true})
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
		copied := *m
		copied.Dest = to.dest
		stop := Stop{Kind: "forward", Name: to.dest.String(), Gets: true, Detail: fmt.Sprintf("it gets a copy from %.200s", m.Dest)}
		legs = b.appendLegs(legs, Leg{Stops: []Stop{stop}, Message: &copied}, reached)
	}
	return legs
}

// Trace says what would become of m at its Dest now, which is a leg of TraceForwards. It changes nothing.
func (a Admin) Trace(m *message.Message) (Trace, error) {
	b, fields := a.broker, &selector.MessageFields{Message: m}
	t := Trace{Fields: fields}
	if b.isElsewhere(m.Dest) {
		return t, nil
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if m.Dest.Kind == name.Queue {
		t.traceQueue(b, fields)
	} else {
		t.traceTopic(b, fields)
	}
	return t, b.checkTemporary(m.Dest)
}

// traceTopic needs b.mu.
func (t *Trace) traceTopic(b *Broker, f *selector.MessageFields) {
	targets := b.matchTargets(nil, f.Dest, func(*binding) bool { return true })
	t.ConsumerQueues = consumerQueuesOf(targets)
	for _, target := range targets {
		d := destinationOf(target.Queue)
		kind := kindNames[d.kind]
		switch {
		case d.outbound != nil:
			continue // the bridge says itself what it would do with the message
		case d.Name().IsShare():
			kind = "share"
		case d.isNamed():
			kind = "consumer_queue"
		}
		var condition *selector.Selector
		if target.Filter != nil {
			condition = target.Filter.Selector
		}
		t.Stops = append(t.Stops, newStop(kind, d.String(), target.Trace(f), condition))
	}
	t.traceScreens(b, f.Dest)
	slices.SortFunc(t.Stops, func(a, b Stop) int { return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name)) })
}

// traceScreens adds the subscribers whose filters match a topic, and whose ACLs keep it from them. The caller holds b.mu.
func (t *Trace) traceScreens(b *Broker, topic name.Name) {
	seen := map[*destination]bool{}
	for _, bound := range b.bindings.Match(nil, topic.Path) {
		d := bound.dest
		if seen[d] || !d.screensOut(topic) {
			continue
		}
		seen[d] = true
		stop := newStop(kindNames[d.kind], d.String(), queue.Denied, nil)
		if decision := d.screen.Load().Decide(access.Subscribe, topic); decision.IsByDenyRule() {
			stop.Detail = decision.Explain(access.Subscribe, d.principal())
		}
		t.Stops = append(t.Stops, stop)
	}
}

// traceQueue needs b.mu.
func (t *Trace) traceQueue(b *Broker, f *selector.MessageFields) {
	var consumers []queue.ConsumerVerdict
	d, exists := b.named.Get(f.Dest.Path)
	waits := "no consumer here wants the message, so it would wait"
	if exists {
		consumers, t.Exclusive = d.TraceConsumers(f.Message)
	} else {
		d, consumers = b.traceNewQueue(f.Message)
		waits = "the queue does not exist yet, and would be made"
	}
	t.Stops = make([]Stop, 1, 1+len(consumers))
	for _, c := range consumers {
		t.Stops = append(t.Stops, newStop("consumer", c.Client.String(), c.Verdict, c.Selector))
	}
	verdict := new(d.target()).Trace(f)
	stop := newStop("queue", f.Dest.String(), verdict, nil)
	switch {
	case verdict != queue.Gets && verdict != queue.NoConsumer:
	case slices.ContainsFunc(t.Stops, func(s Stop) bool { return s.Gets }):
		stop.Reason, stop.Detail = "", "one of its consumers would get the message"
	default:
		stop.Reason, stop.Detail = "waits", waits
	}
	t.Stops[0] = stop
}

// traceNewQueue returns the queue that a message would make, outside the name space, and the verdicts of the wildcard consumers that it would get.
func (b *Broker) traceNewQueue(m *message.Message) (d *destination, consumers []queue.ConsumerVerdict) {
	d = &destination{broker: b, kind: record.KindNamed}
	d.Init(b.queues, queue.Config{Properties: propertiesOf[d.kind], Name: m.Dest, Owner: d})
	d.applyPolicy()
	for _, sub := range b.wildcardConsumers.Match(nil, m.Dest.Path) {
		if sub.Proxy == nil && sub.Name.Covers(m.Dest) {
			consumers = append(consumers, d.TraceAttached(sub.window, &sub.ConsumerOptions, m))
		}
	}
	return d, consumers
}
