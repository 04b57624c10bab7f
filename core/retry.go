package core

import (
	"fmt"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A subscriptionRef names a subscription whose dead letters bear a topic as their original
// destination. Each carries the ref too, so that a retry goes to nobody else on that topic.
type subscriptionRef struct {
	kind   queueKind
	client string
	name   string // of a durable subscription, or the Path of a shared one's queue
}

func (q *queue) subscriptionRef() (ref subscriptionRef, ok bool) {
	switch {
	case q.subscriber != nil:
		return subscriptionRef{subscriberQueue, q.subscriber.client, q.subscriber.name}, true
	case q.session != nil:
		return subscriptionRef{kind: sessionQueue, client: q.session.id}, true
	}
	return shareRef(q.name), q.name.IsShare()
}

func shareRef(queue name.Name) subscriptionRef {
	return subscriptionRef{kind: namedQueue, name: queue.Path}
}

func (ref subscriptionRef) addTo(headers message.Headers) message.Headers {
	return headers.AddRole(message.FailedAt, field.Writer{}.Uint(uint64(ref.kind)).Text(ref.client).Text(ref.name))
}

// failedAt returns the queue of the subscription at which a dead letter of a topic failed, or nil if it was none's.
// A dead letter that has no ref is taken for that of the one subscription whose dead letters go to the queue that it lies in.
func (b *Broker) failedAt(m *message.Message, topic, from name.Name) (*queue, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	encoded := m.Headers.Role(message.FailedAt)
	if encoded == nil {
		return b.soleSourceOf(from, topic), nil
	}
	r := field.Read(encoded)
	ref := subscriptionRef{queueKind(r.Uint()), r.Text(), r.Text()}
	var q *queue
	switch {
	case ref.kind == subscriberQueue:
		q = b.subscribers[ref.client][ref.name]
	case ref.kind == namedQueue:
		q, _ = b.named.Get(ref.name)
	case b.sessions[ref.client] != nil:
		q = b.sessions[ref.client].queue
	}
	if q == nil || !q.durable() {
		return nil, errSubscriptionEnded(topic)
	}
	return q, nil
}

// soleSourceOf needs b.mu.
func (b *Broker) soleSourceOf(deadLetters, topic name.Name) (sole *queue) {
	for _, bound := range b.bindings.Match(nil, topic.Path) {
		q := bound.queue
		if q.subscriber == nil && !q.name.IsShare() || q == sole || q.deadLetterQueue() != deadLetters {
			continue
		}
		if sole != nil {
			return nil
		}
		sole = q
	}
	return sole
}

func errSubscriptionEnded(topic name.Name) error {
	return fmt.Errorf("the subscription to %.200s at which the message failed has ended, or is at another gateway; name a destination to move it to", topic)
}

// findOnlyTarget is findTargets for the route of a retry.
func (r *route) findOnlyTarget(b *Broker) {
	r.targets, _, r.err = b.matchTargets(nil, r.dest, func(bound *binding) bool { return bound.queue == r.only })
	if len(r.targets) == 0 {
		r.err = errSubscriptionEnded(r.dest)
		return
	}
	t := &r.targets[0]
	t.sieve, t.maxQoS = nil, max(t.maxQoS, 1) // it has had the message once, and must not decline it now
}

// retryRoute returns the way back for a dead letter that lies in a queue, and takes the marks of its death off it.
func (c *Client) retryRoute(m *message.Message, from name.Name) (*route, error) {
	origin := m.Headers.Get(HeaderOriginalDestination)
	if origin == nil {
		return nil, fmt.Errorf("message %s is no dead letter, and does not say where it came from; name a destination", m.ID)
	}
	to := name.Parse(string(origin))
	if err := to.CheckPublish(); err != nil {
		return nil, err
	}
	r := c.ownRoute(to)
	if to.Kind == name.Topic {
		only, err := c.broker.failedAt(m, to, from)
		if err != nil {
			return nil, err
		}
		if only != nil {
			r = &route{dest: r.dest, only: only}
		}
	}
	m.Headers = m.Headers.Without(isDeadLetterHeader)
	return r, nil
}
