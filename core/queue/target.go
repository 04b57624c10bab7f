package queue

import (
	"slices"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Target is one queue that a message goes to, and how the message is to be marked there.
type Target struct {
	Queue           *Queue
	Filter          *Filter // nil lets every message pass
	Hop             *Hop    // is set for a message that goes to, or comes from, another gateway
	SubscriptionIDs []uint32
	MaxQoS          uint8
	// KeepRetain says that the subscriber is to see the message's retain flag.
	KeepRetain bool
	// WantsRetained says that the subscriber is sent retained values.
	WantsRetained bool
	// Reserves says that the publisher claims room in the queue. It is what Queue.Reserves said when the target was made.
	Reserves bool
	// Replay says that the message is a retained value, which even an absent session stores whatever its QoS.
	Replay bool
	// AlwaysStores has an absent session store a message of any QoS, as another broker has done already.
	AlwaysStores bool
}

// A Hop is one step of a message toward other gateways. It never changes, so many messages may share one.
type Hop struct {
	// Queue is where the message waits for that step.
	Queue *Queue
	// Envelope stays with the message in the queue, and means nothing to this package. It is never empty.
	Envelope []byte
	// Meter, if it is not nil, counts the messages that are admitted along this hop.
	Meter *atomic.Int64
}

// AppendHops appends a Target for each hop.
func AppendHops(targets []Target, hops []*Hop) []Target {
	for _, hop := range hops {
		targets = append(targets, Target{Queue: hop.Queue, MaxQoS: 2, Hop: hop, Reserves: hop.Queue.config.Reserves})
	}
	return targets
}

// Equal reports whether two targets that have no Hop treat every message alike.
func (t Target) Equal(other Target) bool {
	return t.Queue == other.Queue && t.Filter == other.Filter && t.MaxQoS == other.MaxQoS && t.KeepRetain == other.KeepRetain &&
		t.Reserves == other.Reserves && slices.Equal(t.SubscriptionIDs, other.SubscriptionIDs)
}

// NeverStored is above every QoS.
const NeverStored = 3

// StoresFrom returns the lowest QoS at which a message reaches the target through the store, or NeverStored.
func (t *Target) StoresFrom() uint8 {
	switch properties := &t.Queue.config.Properties; {
	case !properties.Durable, properties.Resumable && t.MaxQoS == 0:
		return NeverStored
	case properties.Resumable:
		return 1
	}
	return 0
}

func (t *Target) flags(m *message.Message) record.Flags {
	flags := record.Flags{QoS: min(m.QoS, t.MaxQoS), Retain: m.Retain && t.KeepRetain, SubscriptionIDs: t.SubscriptionIDs}
	if t.Replay && len(m.Body) > 0 { // a clearing looks as it would have live
		flags.Retain = true
	}
	if t.Hop != nil {
		flags.Envelope = t.Hop.Envelope
	}
	return flags
}

// A Filter is a test of each message whose topic a binding has matched. One of its first three fields is set.
type Filter struct {
	// Selector passes the messages that it matches.
	Selector *selector.Selector
	// SelectorAware passes the messages that the selector of some connected consumer matches.
	SelectorAware bool
	// TransientIfConsumed passes every persistent message, and those of QoS 0 while the queue has a consumer.
	TransientIfConsumed bool
	// OrRetained has TransientIfConsumed pass every retained message too.
	OrRetained bool
}

// Judge returns Gets if a message passes the target's filter, and otherwise why it does not.
func (t *Target) Judge(f *selector.MessageFields) Verdict {
	switch filter := t.Filter; {
	case filter == nil:
	case filter.TransientIfConsumed:
		isKept := f.Persistent() || filter.OrRetained && f.Retain
		if !isKept && !t.Queue.HasConsumer() {
			return Offline
		}
	case filter.SelectorAware:
		selectors := t.Queue.selectors.Load()
		if selectors == nil || !slices.ContainsFunc(*selectors, func(s *selector.Selector) bool { return s.Matches(f) }) {
			return NoConsumerSelects
		}
	case !filter.Selector.Matches(f):
		return NotSelected
	}
	return Gets
}

// AppendPassing appends the targets whose filters a message passes.
func AppendPassing(passing, targets []Target, f *selector.MessageFields) []Target {
	for i := range targets {
		if targets[i].Judge(f) == Gets {
			passing = append(passing, targets[i])
		}
	}
	return passing
}
