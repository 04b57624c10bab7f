package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Stop is one place that a message would reach, or would not.
type Stop struct {
	// Kind is "queue", "consumer", "consumer_queue", "share", "subscriber", "session", "durable_subscription" or "gateway".
	Kind string
	Name string
	Gets bool
	// Reason is a word for programs: why it would not, or what is special if it would. Detail is a sentence for people.
	Reason, Detail string
}

// A Trace is where a message would go at this gateway.
type Trace struct {
	Stops []Stop

	// The rest is for the Network's part. Filled are the consumer queues whose filters match, and Fields is the message as a selector sees it.
	Filled []name.Name
	Fields selector.Fields
	// Exclusive says that a consumer here has the queue to itself.
	Exclusive bool
}

// Trace says what would become of m if it were published to its Dest now. It changes nothing.
func (b *Broker) Trace(m *message.Message) (Trace, error) {
	f := &fields{Message: m}
	t := Trace{Fields: f}
	if b.isElsewhere(m.Dest) {
		return t, nil
	}
	b.mu.RLock()
	err := b.checkTemporary(m.Dest)
	if m.Dest.Kind == name.Queue {
		t.traceQueue(b, f)
	} else {
		t.traceTopic(b, f)
	}
	b.mu.RUnlock()
	if m.Dest.Kind == name.Topic {
		slices.SortFunc(t.Stops, func(a, b Stop) int { return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name)) })
	}
	return t, err
}

// traceTopic needs b.mu. A queue with several matching filters is one stop, and gets the message if any of them lets it.
func (t *Trace) traceTopic(b *Broker, f *fields) {
	listed := map[*queue]int{}
	for _, bound := range b.bindings.Match(nil, f.Dest.Path) {
		q, stop := bound.queue, traceBinding(bound, f)
		if at, ok := listed[q]; !ok {
			listed[q], t.Stops = len(t.Stops), append(t.Stops, stop)
		} else if stop.Gets {
			t.Stops[at] = stop
		}
		if q.kind == namedQueue {
			t.Filled = append(t.Filled, q.name)
		}
	}
}

const (
	diskIsLow = "the disk has less than limits.disk_reserve free, so the whole publish would fail"
	heldUp    = "it would keep the message behind others that cannot be read; the log says why"
)

func traceBinding(bound *binding, f *fields) Stop {
	q := bound.queue
	s := Stop{Kind: kindNames[q.kind], Name: q.String()}
	if q.name.IsShare() {
		s.Kind = "share"
	} else if q.kind == namedQueue {
		s.Kind = "consumer_queue"
	}
	absent, passes := !q.consumed.Load(), bound.sieve.passes(q, f)
	switch {
	case !passes && bound.sieve.selector != nil:
		s.Reason, s.Detail = "selector", fmt.Sprintf("its selector %.200q does not match", bound.sieve.selector)
	case !passes && bound.sieve.consumersOnly:
		s.Reason, s.Detail = "selector", "it is selector_aware, and no connected consumer's selector matches"
	case !passes, absent && q.kind == sessionQueue && min(f.QoS, bound.maxQoS) == 0:
		s.Reason, s.Detail = "offline", "nobody is connected, and only persistent messages are kept for it"
	case q.room() < int64(f.Size()):
		s.Reason, s.Detail = "full", "it is at its policy's max_bytes, so the whole publish would wait or fail"
	case q.durable() && q.broker.diskLow.Load() && (q.kind != sessionQueue || f.Persistent() && bound.maxQoS > 0):
		s.Reason, s.Detail = "full", diskIsLow
	case q.isHeldUp():
		s.Gets, s.Reason, s.Detail = true, "waits", heldUp
	case absent:
		s.Gets, s.Reason, s.Detail = true, "waits", "it would keep the message until a consumer comes"
	default:
		s.Gets = true
	}
	return s
}

// traceQueue needs b.mu.
func (t *Trace) traceQueue(b *Broker, f *fields) {
	stop := Stop{Kind: "queue", Name: f.Dest.String(), Gets: true, Reason: "waits", Detail: "no consumer here wants the message, so it would wait"}
	var consumers []Stop
	q, exists := b.named.Get(f.Dest.Path)
	if exists {
		q.mu.Lock()
		for _, c := range q.consumers {
			if c.browsing == nil && !c.isRemote() {
				consumers = append(consumers, traceConsumer(c, q.exclusive, f))
			}
		}
		t.Exclusive = q.exclusive != nil
		q.mu.Unlock()
	} else {
		stop.Detail = "the queue does not exist yet, and would be made"
		for _, source := range b.roaming.Match(nil, f.Dest.Path) {
			if source.Remote == nil && source.Name.Covers(f.Dest) {
				c := &consumer{receiver: source.receiver, selector: source.Selector, suspended: !source.receiver.client.mayReceive(f.Dest)}
				consumers = append(consumers, traceConsumer(c, nil, f))
			}
		}
	}
	switch {
	case b.diskLow.Load():
		stop.Gets, stop.Reason, stop.Detail = false, "full", diskIsLow
	case exists && q.room() < int64(f.Size()):
		stop.Gets, stop.Reason, stop.Detail = false, "full", "it is at its policy's max_bytes, so the publish would wait or fail"
	case exists && q.isHeldUp():
		stop.Detail = heldUp
	case slices.ContainsFunc(consumers, func(s Stop) bool { return s.Gets }):
		stop.Reason, stop.Detail = "", "one of its consumers would get the message"
	}
	t.Stops = append([]Stop{stop}, consumers...)
}

func traceConsumer(c, exclusive *consumer, f *fields) Stop {
	s := Stop{Kind: "consumer", Name: c.receiver.client.peer.String()}
	switch {
	case c.suspended:
		s.Reason, s.Detail = "grant", "its grant has been withdrawn"
	case !c.selector.Matches(f):
		s.Reason, s.Detail = "selector", fmt.Sprintf("its selector %.200q does not match", c.selector)
	case exclusive != nil && exclusive != c:
		s.Reason, s.Detail = "exclusive", "an exclusive consumer has the queue"
	case c.receiver.free() == 0:
		s.Gets, s.Reason, s.Detail = true, "waits", "its window is full, so it gets nothing until it acknowledges"
	default:
		s.Gets = true
	}
	return s
}
