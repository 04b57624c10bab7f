package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

// claimPatience lets a client that reconnects at once find its old connection cleared away.
const claimPatience = 500 * time.Millisecond

// A subscriberKey names a durable subscription.
type subscriberKey struct{ client, name string }

// A subscriber is a durable subscription: a private queue with a binding for each of its filters.
type subscriber struct {
	subscriberKey
	filters  []name.Name
	selector *selector.Selector
	noLocal  bool
	retained bool
	user     string // who it belongs to; guarded by Broker.mu
}

// ClaimID gives the client the id that its durable subscriptions belong to, unless another client has it.
// These ids and those of sessions are separate.
func (c *Client) ClaimID(id string) error {
	b := c.broker
	patience := time.NewTimer(claimPatience)
	defer patience.Stop()
	for {
		b.mu.Lock()
		if err := c.mayUseID(id); err != nil {
			b.mu.Unlock()
			return err
		}
		released, taken := b.clientIDs[id]
		if !taken {
			b.clientIDs[id], c.id = make(chan struct{}), id
		}
		b.mu.Unlock()
		if !taken {
			return nil
		}
		select {
		case <-released:
		case <-patience.C:
			return fmt.Errorf("client-id %.100q is in use by another connection; close that one, or choose another id", id)
		}
	}
}

// mayUseID keeps a user from locking another out of its durable subscriptions. The caller holds Broker.mu.
func (c *Client) mayUseID(id string) error {
	var refusal error
	for _, q := range c.broker.subscribers[id] {
		if q.subscriber.user == c.user() {
			return nil
		}
		refusal = cmp.Or(refusal, c.mayUse(q.subscriber.user, id, "this client-id has a durable subscription that"))
	}
	return refusal
}

func (c *Client) releaseID() {
	if b := c.broker; c.id != "" && !c.closed {
		b.mu.Lock()
		defer b.mu.Unlock()
		close(b.clientIDs[c.id])
		delete(b.clientIDs, c.id)
	}
}

var errNoClientID = errors.New("a durable subscription needs a client-id in CONNECT")

// SubscribeDurably is Subscribe for a subscription that collects the topics of some filters
// while its client is away. One that was made with other filters or another selector starts afresh.
func (r *Receiver) SubscribeDurably(source *Source, title string, filters []name.Name) error {
	c, b := r.client, r.client.broker
	if c.id == "" {
		return errNoClientID
	}
	for _, filter := range filters {
		if err := c.CheckSubscribe(filter); err != nil {
			return err
		} else if filter.Kind != name.Topic || filter.IsTemporary() {
			return fmt.Errorf("a durable subscription needs a lasting topic, which %.200s is not; leave its name out", filter)
		}
	}
	want := &subscriber{subscriberKey{c.id, title}, filters, source.Selector, source.NoLocal, source.Retained, ""}
	values := make([]prefetched, len(filters))
	for i := 0; source.Retained && i < len(filters); i++ {
		values[i] = b.prefetchFirstPage(nil, filters[i])
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.subscribers[c.id][title]
	err := b.roomForSubscription(source.Name, c.subscribed+len(filters)*source.weight(), false)
	if err == nil && q == nil {
		err = b.roomForSession()
	} else if err == nil {
		err = c.mayUse(q.subscriber.user, c.id, "this durable subscription")
	}
	if err != nil {
		return err
	}
	if q != nil && q.consumed.Load() {
		return fmt.Errorf("durable subscription %.100q is in use on this connection; unsubscribe first", title)
	}
	if q != nil && !q.subscriber.sameAs(want) {
		b.deleteQueue(c, q, "it was subscribed again with another topic or selector")
		q = nil
	}
	isNew := q == nil
	if isNew {
		q = b.newSubscriber(b.newID(), want)
	}
	if user := c.user(); isNew || user != "" && user != q.subscriber.user {
		q.subscriber.user = user
		c.stage(op{encode: func(c *commit) {
			q.stored.session.user = user
			q.define(c)
		}})
	} else {
		c.Barrier() // the connection that made it may not have waited for its commit
	}
	r.adopt(source)
	source.consume(q)
	for i, bound := range q.feeds {
		c.screenIfBarred(bound.filter)
		c.awaitDemand(bound.topicDemand())
		if isNew && source.Retained {
			b.replayRetained(c, bound, values[i])
		}
	}
	c.submit()
	return nil
}

// DeleteDurable removes one of the client's durable subscriptions, with its backlog.
func (c *Client) DeleteDurable(title string) error {
	if c.id == "" {
		return errNoClientID
	}
	b := c.broker
	c.endRun()
	b.mu.Lock()
	defer b.mu.Unlock()
	q := b.subscribers[c.id][title]
	if q == nil {
		return fmt.Errorf("client-id %.100q has no durable subscription named %.100q", c.id, title)
	}
	if err := c.mayUse(q.subscriber.user, c.id, "this durable subscription"); err != nil {
		return err
	}
	if q.consumed.Load() {
		return fmt.Errorf("durable subscription %.100q is in use; unsubscribe by its id alone first", title)
	}
	b.deleteQueue(c, q, "its durable subscription was removed")
	return nil
}

// forgetSubscriber takes a durable subscription that is being deleted out of the name space. The caller holds b.mu.
func (b *Broker) forgetSubscriber(q *queue) {
	ofClient := b.subscribers[q.subscriber.client]
	delete(ofClient, q.subscriber.name)
	if len(ofClient) == 0 {
		delete(b.subscribers, q.subscriber.client)
	}
}

func (s *subscriber) sameAs(other *subscriber) bool {
	return slices.Equal(s.filters, other.filters) && s.selector.String() == other.selector.String() && s.noLocal == other.noLocal
}

// newSubscriber needs b.mu.
func (b *Broker) newSubscriber(id uint64, s *subscriber) *queue {
	q := b.newQueue(id, subscriberQueue, name.Name{})
	q.subscriber, q.label = s, fmt.Sprintf("durable subscription %.100q of %.100q", s.name, s.client)
	q.govern()
	if b.subscribers[s.client] == nil {
		b.subscribers[s.client] = map[string]*queue{}
	}
	b.subscribers[s.client][s.name] = q
	for _, filter := range s.filters {
		bound := &binding{queue: q, filter: filter, maxQoS: 2, sieve: sieveOf(s.selector), wantsRetained: s.retained}
		if s.noLocal {
			bound.isLocal = func(from *Client) bool { return from.id == s.client }
		}
		q.feeds = append(q.feeds, bound)
		b.bind(bound)
	}
	return q
}

func (s *subscriber) append(w field.Writer) field.Writer {
	w = w.Text(s.client).Text(s.name).Text(s.selector.String()).Bool(s.noLocal).Bool(s.retained).Uint(uint64(len(s.filters)))
	for _, filter := range s.filters {
		w = w.Text(filter.Path)
	}
	return w
}

func readSubscriber(r *field.Reader) (s *subscriber, err error) {
	s = &subscriber{subscriberKey: subscriberKey{r.Text(), r.Text()}}
	s.selector, err = selector.Parse(r.Text())
	s.noLocal, s.retained = r.Bool(), r.Bool()
	for range r.Count() {
		s.filters = append(s.filters, name.Name{Kind: name.Topic, Path: r.Text()})
	}
	if len(s.filters) == 0 {
		return nil, field.ErrMalformed
	}
	return s, err
}
