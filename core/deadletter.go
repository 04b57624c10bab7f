package core

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
)

// These are the headers of a dead letter, which are ActiveMQ's.
const (
	HeaderOriginalDestination = "original-destination"
	HeaderOriginalExpiration  = "originalExpiration"
	headerFailureCause        = "dlqDeliveryFailureCause"
)

func isDeadLetterHeader(h message.Header) bool {
	key := message.View(h.Key)
	return h.Role == message.FailedAt || key == HeaderOriginalDestination || key == HeaderOriginalExpiration || key == headerFailureCause
}

// nack counts a negative acknowledgement against each delivery, and dead-letters those that have had too many.
func (w *Writer) nack(deliveries []queue.Unacked) {
	dead, durable := queue.Nack(w.scratch().Scratch, deliveries)
	w.unsynced = w.unsynced || durable
	w.deadLetter(dead, "")
}

// DeadLetter implements queue.Owner.
func (d *destination) DeadLetter(deliveries []queue.Unacked) bool {
	w := d.broker.newWriter()
	w.deadLetter(deliveries, "")
	return w.Sync() == nil && !d.broker.isStopping()
}

// deadLetter moves acquired messages to their dead-letter queues. Each leaves its queue in the commit that adds it to the other.
// If cause is empty, each message's history says why.
func (w *Writer) deadLetter(deliveries []queue.Unacked, cause string) {
	if len(deliveries) == 0 {
		return
	}
	for dead := range queue.ReadDeadLetters(deliveries, w.Now()) {
		d := destinationOf(dead.Queue())
		failedAt := d.subscriptionRef()
		origin := d.Name()
		if failedAt != nil || origin.IsBridge() {
			origin = dead.Message.Dest
		}
		if !dead.Discard {
			w.stageDeadLetter(&dead.Message, origin, failedAt, d.DeadLetterQueue(), cmp.Or(cause, dead.Cause))
		}
		w.settleInCommit([]queue.Unacked{dead.Unacked}, dead.Reason)
		if w.Pace() != nil {
			return // a commit has failed
		}
	}
}

// deadLetterFor stages a dead letter of a destination that the message has never reached.
func (w *Writer) deadLetterFor(dest name.Name, m *message.Message, cause string) {
	to := cmp.Or(w.broker.limits().policies.For(dest).DeadLetter, policy.DefaultDeadLetterQueue(dest))
	w.broker.queues.Totals.DeadLettered.Add(1)
	if dest.IsShare() {
		w.stageDeadLetter(m, m.Dest, shareRef(dest), to, cause)
	} else {
		w.stageDeadLetter(m, dest, nil, to, cause)
	}
}

// stageDeadLetter turns m into a dead letter, and stages it for a queue. No quota refuses
// it, since the move takes no more space and there is nobody to tell.
func (w *Writer) stageDeadLetter(m *message.Message, origin name.Name, failedAt *subscriptionRef, to name.Name, cause string) {
	headers := m.Headers.Without(isDeadLetterHeader)
	headers = headers.AddText(HeaderOriginalDestination, origin.String())
	headers = headers.AddText(HeaderOriginalExpiration, strconv.FormatInt(m.Expires, 10))
	headers = headers.AddText(headerFailureCause, cause)
	if failedAt != nil {
		headers = headers.AddRole(message.FailedAt, field.Writer{}.Uint(uint64(failedAt.kind)).Text(failedAt.clientID).Text(failedAt.name))
	}
	m.Headers, m.Dest, m.Retain = headers, to, false
	m.Expires = w.broker.limits().policies.DeadLetterLifetime(to).Expiry(0, w.Now())
	w.admitAlways(w.routeTo(to), m, message.History{})
}

// A subscriptionRef names a subscription whose dead letters have a topic as their original
// destination. Each of them carries the ref too, so that a retry goes to nobody else on that topic.
type subscriptionRef struct {
	kind     record.Kind
	clientID string
	name     string // is that of a durable subscription, or the Path of a shared subscription's or a bridge's queue
}

func shareRef(queue name.Name) *subscriptionRef {
	return &subscriptionRef{kind: record.KindNamed, name: queue.Path}
}

// subscriptionRef returns nil for a queue that a retry can send to by its name.
func (d *destination) subscriptionRef() *subscriptionRef {
	switch {
	case d.durable != nil:
		return &subscriptionRef{record.KindDurable, d.durable.clientID, d.durable.name}
	case d.session != nil:
		return &subscriptionRef{kind: record.KindSession, clientID: d.session.id}
	case d.Name().IsShare(), d.outbound != nil:
		return shareRef(d.Name())
	}
	return nil
}

// retryTarget returns the destination to which a retry sends a dead letter from the queue liesIn.
// If the message failed at a subscription, only is that subscription, and no other subscriber gets it. Otherwise only is nil.
func (b *Broker) retryTarget(m *message.Message, liesIn name.Name) (to name.Name, only *destination, err error) {
	origin := m.Headers.Get(HeaderOriginalDestination)
	if origin == nil {
		return to, nil, errNoDeadLetter
	}
	to = name.Parse(string(origin))
	if err := to.CheckPublish(); err != nil {
		return to, nil, err
	}
	only, err = b.failedAt(m, to, liesIn)
	return to, only, err
}

// retryRoute returns the route to a dead letter's retryTarget, and removes the dead-letter headers from the message.
func (w *Writer) retryRoute(m *message.Message, liesIn name.Name) (*route, error) {
	to, only, err := w.broker.retryTarget(m, liesIn)
	if err != nil {
		return nil, err
	}
	m.Headers = m.Headers.Without(isDeadLetterHeader)
	if only == nil {
		return w.routeTo(to), nil
	}
	r := &route{dest: to, only: only}
	w.freshen(r)
	return r, nil
}

// failedAt returns the subscription at which a dead letter of a topic failed, or nil if it is no subscription's.
func (b *Broker) failedAt(m *message.Message, origin, liesIn name.Name) (*destination, error) {
	if origin.Kind != name.Topic {
		return nil, nil
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	encoded := m.Headers.Role(message.FailedAt)
	if encoded == nil {
		return b.soleSourceOf(liesIn, origin), nil
	}
	r := field.Read(encoded)
	ref := subscriptionRef{record.Kind(r.Uint()), r.Text(), r.Text()}
	var d *destination
	switch {
	case ref.kind == record.KindDurable:
		d = b.durables[ref.clientID][ref.name]
	case ref.kind == record.KindNamed:
		d, _ = b.named.Get(ref.name)
	case b.sessions[ref.clientID] != nil:
		d = b.sessions[ref.clientID].dest
	}
	if d == nil || !d.isDurable() {
		return nil, errSubscriptionEnded(origin)
	}
	return d, nil
}

// soleSourceOf is for a dead letter that names no subscription, as those of the first release do not.
// It returns the one subscription of a topic whose dead letters go to a queue, or nil. The caller holds b.mu.
func (b *Broker) soleSourceOf(deadLetterQueue, topic name.Name) (sole *destination) {
	for _, bound := range b.bindings.Match(nil, topic.Path) {
		d := bound.dest
		if d.durable == nil && !d.Name().IsShare() || d == sole || d.DeadLetterQueue() != deadLetterQueue {
			continue
		}
		if sole != nil {
			return nil
		}
		sole = d
	}
	return sole
}

func errSubscriptionEnded(topic name.Name) error {
	return fmt.Errorf("the subscription to %.200s at which the message failed has ended, or is at another gateway; name a destination to move it to", topic)
}

// findOnlyTarget is refresh for the route of a retry.
func (r *route) findOnlyTarget(b *Broker) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	r.targets = b.matchTargets(nil, r.dest, func(bound *binding) bool { return bound.dest == r.only })
	if len(r.targets) == 0 {
		r.err = errSubscriptionEnded(r.dest)
		return
	}
	t := &r.targets[0]
	t.Filter, t.MaxQoS = nil, max(t.MaxQoS, 1) // the subscription has had the message once, and must not decline it now
}
