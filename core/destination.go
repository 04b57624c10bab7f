package core

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
)

// propertiesOf says how the queue of each kind of destination behaves.
var propertiesOf = [...]queue.Properties{
	record.KindBuffer:  {},
	record.KindNamed:   {Durable: true, Shared: true, Reserves: true},
	record.KindSession: {Durable: true, Numbered: true, Resumable: true},
	record.KindDurable: {Durable: true},
	record.KindOutbox:  {Durable: true, Numbered: true, Verbatim: true, Reserves: true},
}

// A destination is a queue together with its place in the name space: who it belongs to, what fills it and who reads it.
// It is a named queue, or else the backlog of a subscriber, a session, a durable subscription or a bridge's link.
type destination struct {
	queue.Queue

	// These never change.
	broker  *Broker
	session *Session // is set for the backlog of a session, persistent or not
	durable *durableSubscription
	// outbound is set for the outbound queue of a bridge to another maker's broker.
	outbound *outboundQueue
	kind     record.Kind
	// isWildcard says that its name has a wildcard, so that it serves the consumers of every name that it matches.
	isWildcard bool

	// Broker.mu guards these.
	owned         bool                     // it is a consumer queue whose group exists at this gateway
	ended         record.Ending            // says what it does while no mirror fills it, if its group is another gateway's
	members       int32                    // counts the subscriptions that keep the queue of a shared subscription alive
	owner         *access.Principal        // is who a session or durable subscription belongs to, or nil
	account       *account                 // is the owner's, or nil
	feeds         []*binding               // fill a consumer queue or a durable subscription
	subscriptions match.Set[*Subscription] // read a named queue
	// mirroredFor is not empty if it is a consumer queue whose group exists at another gateway. It has the Federation.Leaf of each such link.
	mirroredFor map[string]struct{}

	rules   atomic.Pointer[policy.Rules]
	screen  atomic.Pointer[access.ACL] // is nil unless it keeps some topics out, as acl.go describes
	replays replays
	alerts  alertState
}

func destinationOf(q *queue.Queue) *destination { return q.Owner().(*destination) }

// add completes a destination of which the caller has set the fields that never change, and applies the policies to it.
// It has a name if it is a named queue, and otherwise a label. The caller holds b.mu, unless the destination is a buffer.
func (b *Broker) add(d *destination, id uint64, n name.Name, label fmt.Stringer) *destination {
	d.broker = b
	d.Init(b.queues, queue.Config{
		Properties: propertiesOf[d.kind], ID: id, Name: n, Label: label, Owner: d,
	})
	d.applyPolicy()
	if d.isDurable() {
		b.stored.Set(id, d)
	}
	if d.isPrivate() {
		b.privateCount++
	}
	return d
}

func (b *Broker) newBuffer(label string) *destination {
	return b.add(&destination{kind: record.KindBuffer}, b.ids.Next(), name.Name{}, queue.Text(label))
}

func (d *destination) isNamed() bool   { return d.kind == record.KindNamed }
func (d *destination) isDurable() bool { return d.kind != record.KindBuffer }

// collectsForGroup reports whether the destination's bindings are a group's, which fill it only where a message enters the network.
func (d *destination) collectsForGroup() bool { return d.isNamed() && d.outbound == nil }

// isPrivate reports whether the destination is a persistent session or a durable subscription.
func (d *destination) isPrivate() bool {
	return d.kind == record.KindSession || d.kind == record.KindDurable
}

// deleteDestination removes a destination with whatever it holds, and logs why if that is anything. The caller holds b.mu.
func (b *Broker) deleteDestination(w *Writer, d *destination, why string) {
	if d.isNamed() {
		b.forgetNamed(d)
	} else if d.durable != nil {
		b.forgetDurable(d)
	}
	if d.account != nil {
		d.setOwner(access.Anyone)
	}
	depth := d.Delete()
	if d.isDurable() {
		// This comes first, since other gateways must hear of the rest only after its commit.
		w.stage(op{write: func(c *commit) { c.queues.Delete(&d.Queue) }})
	}
	b.disown(w, d)
	for _, bound := range d.feeds {
		b.unbind(w, bound)
	}
	b.generation.Add(1)
	if !d.isDurable() {
		return
	}
	if depth > 0 {
		b.opts.Log.Info().Stringer("queue", d).Int64("messages", depth).Msg("discarded a backlog: " + why)
	}
	b.stored.Delete(d.ID())
	b.alerts.markDeleted(d)
	if d.isPrivate() {
		b.privateCount--
	}
	w.submit()
}

// define returns the op that stores what the destination is. The caller holds Broker.mu.
func (d *destination) define(def record.QueueDef) op {
	def.Kind, def.User, def.UserDetails = d.kind, d.principal().User, d.principal().AppendDetails(nil)
	return op{write: func(c *commit) { c.queues.Define(&d.Queue, &def) }}
}

// applyPolicy gives the queue the rules that the present settings make for it. The caller holds Broker.mu.
func (d *destination) applyPolicy() {
	limits := d.broker.limits()
	rules := limits.policies.Defaults()
	switch d.kind {
	case record.KindNamed:
		rules = limits.policies.For(d.Name())
	case record.KindDurable:
		rules = limits.policies.For(d.durable.filters[0])
	case record.KindSession:
		for filter := range d.session.subscriptions.names {
			rules = limits.policies.ForSession(rules, filter, limits.MaxSessionBytes)
		}
	}
	d.setRules(rules)
}

func (d *destination) setRules(rules *policy.Rules) {
	applied := queue.Rules{
		MaxBytes: rules.MaxBytes, MaxBytesKey: "its policy's max_bytes", Overflow: rules.OverflowOr(policy.Block),
		Prioritized: rules.Prioritized, DeadLetterExpired: rules.DeadLetterExpired, MaxRedeliveries: rules.MaxRedeliveries,
		Backoff: rules.Backoff, DeadLetterMessages: rules.DeadLetterMessages,
	}
	if d.isPrivate() {
		applied.Overflow = rules.OverflowOr(policy.DropOldest)
		if rules.MaxBytes == 0 {
			applied.MaxBytes, applied.MaxBytesKey = d.broker.limits().MaxSessionBytes, "limits.max_session_bytes"
		}
	}
	// A dead-letter queue has none of its own, which would breed more of them.
	if rules.DeadLetter.Path != "" {
		applied.DeadLetters = rules.DeadLetter != d.Name()
	} else {
		applied.DeadLetters = d.isPrivate() || d.isNamed() && !policy.IsDefaultDeadLetterQueue(d.Name())
	}
	d.rules.Store(rules)
	d.SetRules(applied)
}

// CountDropped implements queue.Owner.
func (d *destination) CountDropped() { d.broker.totals.dropped[d.kind].Add(1) }

// DeadLetterQueue implements queue.Owner.
func (d *destination) DeadLetterQueue() name.Name {
	of := d.Name()
	switch {
	case d.durable != nil:
		of = privateName(d.durable.clientID, d.durable.name)
	case d.session != nil:
		of = privateName(d.session.id, "session")
	case of.IsForwardQueue():
		_, _, of = of.SplitForwardQueue()
	}
	if configured := d.rules.Load().DeadLetter; configured.Path != "" && configured != d.Name() {
		return configured
	}
	return policy.DefaultDeadLetterQueue(of)
}

// privateName makes a queue's name of texts that a client has chosen. It has no wildcard, since such a queue would serve the consumers of others.
func privateName(clientID, title string) name.Name {
	return name.OfQueue(name.PathOf(strings.NewReplacer("*", "_", ">", "_").Replace(clientID + "." + title)))
}
