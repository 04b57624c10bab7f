package forward

import (
	"maps"
	"slices"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// A topicForwarder works out which gateways want each message that one client publishes here to one topic.
type topicForwarder struct {
	table  *Table
	topic  name.Name
	filled []string // is the Filled of its envelopes
	claims []routing.Claim
	met    []bool // says which claims the message under way meets

	// plan is that of the last message, which met the claims that planMet says.
	plan    *Plan
	planMet []bool
}

// ForTopic returns the Forwarder of a topic on which other gateways have some claims, in the order of their gateways.
// filled is for a leaf's link, and has the consumer queues that the other end must not fill again.
func (t *Table) ForTopic(topic name.Name, filled []name.Name, claims []routing.Claim) core.Forwarder {
	f := &topicForwarder{table: t, topic: topic, claims: claims}
	for _, n := range filled {
		f.filled = append(f.filled, n.Path)
	}
	return f
}

// HasDemand implements core.Forwarder.
func (f *topicForwarder) HasDemand() bool { return len(f.claims) > 0 }

// Hops implements core.Forwarder.
func (f *topicForwarder) Hops(hops []*queue.Hop, m *message.Message, fields selector.Fields) []*queue.Hop {
	f.met = f.met[:0]
	for i := range f.claims {
		claim := &f.claims[i]
		f.met = append(f.met, (claim.Live || m.Persistent()) && claim.Wants(m.Retain, fields))
	}
	if m.Retain && len(m.Body) == 0 {
		return f.table.NewPlan(f.topic, wire.Envelope{Targets: f.allGateways(), Filled: f.filled}).durableHops(hops)
	}
	if f.plan == nil || !slices.Equal(f.met, f.planMet) {
		f.plan = f.table.NewPlan(f.topic, wire.Envelope{Targets: f.targets(), Filled: f.filled})
		f.planMet = append(f.planMet[:0], f.met...)
	}
	return f.plan.Hops(hops, m, fields)
}

// targets returns the gateways whose claims the message under way meets.
func (f *topicForwarder) targets() (targets []wire.Target) {
	for i, claim := range f.claims {
		if !f.met[i] {
			continue
		}
		if len(targets) == 0 || targets[len(targets)-1].Gateway != claim.Gateway {
			targets = append(targets, wire.Target{Gateway: claim.Gateway})
		}
		if claim.ConsumerQueue.Path != "" {
			last := &targets[len(targets)-1]
			last.ConsumerQueues = append(last.ConsumerQueues, claim.ConsumerQueue.Path)
		}
	}
	return targets
}

// allGateways returns the targets of a clearing. Any gateway may have the value, whether or not it wants the topic.
func (f *topicForwarder) allGateways() (targets []wire.Target) {
	wanting := f.targets()
	for _, gateway := range slices.Sorted(maps.Keys(f.table.Graph().For(f.topic).Known)) {
		at := slices.IndexFunc(wanting, func(t wire.Target) bool { return t.Gateway == gateway })
		if at >= 0 {
			targets = append(targets, wanting[at])
		} else {
			targets = append(targets, wire.Target{Gateway: gateway})
		}
	}
	return targets
}
