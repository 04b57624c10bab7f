package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

// claimTimeout lets a client that reconnects at once wait until its old connection has been cleared away.
const claimTimeout = 500 * time.Millisecond

var errNoClientID = errors.New("a durable subscription needs a client-id in CONNECT")

// A durableSubscription is a subscription in the sense of JMS that collects while its client
// is away. It is a private queue, with a binding for each of its filters.
type durableSubscription struct {
	clientID, name string
	filters        []name.Name
	selector       *selector.Selector
	noLocal        bool
	retained       bool
	// protocol is that of its last subscriber. Broker.mu guards it.
	protocol string
}

// collectsLike reports whether two durable subscriptions collect the same messages.
func (s *durableSubscription) collectsLike(other *durableSubscription) bool {
	return slices.Equal(s.filters, other.filters) && s.selector.String() == other.selector.String() && s.noLocal == other.noLocal
}

func (s *durableSubscription) definition() record.QueueDef {
	def := record.DurableDef{Name: s.name, Selector: s.selector.String(), NoLocal: s.noLocal, Retained: s.retained, Protocol: s.protocol}
	for _, filter := range s.filters {
		def.Filters = append(def.Filters, filter.Path)
	}
	return record.QueueDef{Name: s.clientID, Durable: def}
}

func durableOf(def *record.QueueDef) (s *durableSubscription, err error) {
	s = &durableSubscription{
		clientID: def.Name, name: def.Durable.Name, noLocal: def.Durable.NoLocal, retained: def.Durable.Retained,
		protocol: def.Durable.Protocol,
	}
	for _, path := range def.Durable.Filters {
		s.filters = append(s.filters, name.OfTopic(path))
	}
	s.selector, err = selector.Parse(def.Durable.Selector)
	return s, err
}

// ClaimID gives the client the id that its durable subscriptions belong to, unless another client has it.
// These ids and those of sessions are separate.
func (c *Client) ClaimID(id string) error {
	timeout := time.NewTimer(claimTimeout)
	defer timeout.Stop()
	for {
		released, err := c.tryClaimID(c.mountedID(id))
		if released == nil {
			return err
		}
		select {
		case <-released:
		case <-timeout.C:
			return fmt.Errorf("client-id %.100q is %w by another connection; close that one, or choose another id", id, ErrInUse)
		}
	}
}

// tryClaimID returns a channel if another client has the id. It is closed when that one lets go.
func (c *Client) tryClaimID(id string) (released <-chan struct{}, err error) {
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := c.checkOwnerOfID(id); err != nil {
		return nil, err
	}
	if released, taken := b.clientIDs[id]; taken {
		return released, nil
	}
	b.clientIDs[id], c.durableID = make(chan struct{}), id
	return nil, nil
}

// checkOwnerOfID keeps a user from locking another out of its durable subscriptions. The caller holds Broker.mu.
func (c *Client) checkOwnerOfID(id string) (refusal error) {
	for _, d := range c.broker.durables[id] {
		if d.principal().User == c.User() && c.checkOwner(d, "") == nil {
			return nil
		}
		refusal = cmp.Or(refusal, c.checkOwner(d, "this client-id has a durable subscription that"))
	}
	return refusal
}

func (c *Client) releaseDurableID() {
	if c.durableID == "" {
		return
	}
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.clientIDs[c.durableID])
	delete(b.clientIDs, c.durableID)
}

// SubscribeDurably is Subscribe for a subscription that has a name, and collects the topics of some filters
// while its client is away. One that was made with other filters or another selector starts afresh.
func (ch *Channel) SubscribeDurably(sub *Subscription, title string, filters []name.Name) error {
	c, b, w := ch.client, ch.client.broker, &ch.client.Writer
	sub.Name, filters = c.mounted(sub.Name), slices.Clone(filters)
	for i, filter := range filters {
		filters[i] = c.mounted(filter)
	}
	if err := c.checkDurableFilters(filters); err != nil {
		return err
	}
	firstPages := make([]prefetched, len(filters))
	for i := 0; sub.Retained && i < len(filters); i++ {
		firstPages[i] = b.prefetchFirstPage(nil, filters[i])
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.roomForSubscription(sub.Name, c.subscriptionWeight+len(filters)*sub.weight(), false); err != nil {
		return err
	}
	if err := c.roomInShareForSubscription(sub.weight()); err != nil {
		return err
	}
	d, isNew, err := c.openDurable(&durableSubscription{
		clientID: c.durableID, name: title, filters: filters, selector: sub.Selector, noLocal: sub.NoLocal, retained: sub.Retained,
	})
	if err != nil {
		return err
	}
	sub.durableName = title
	ch.adopt(sub)
	sub.attach(d)
	for i, bound := range d.feeds {
		c.recheckACL(bound.topics)
		w.awaitDemand(bound.topicDemand())
		if isNew && sub.Retained {
			bound.startReplay(w, firstPages[i])
		}
	}
	w.submit()
	return nil
}

func (c *Client) checkDurableFilters(filters []name.Name) error {
	if c.durableID == "" {
		return errNoClientID
	}
	for _, filter := range filters {
		if err := c.checkSubscribe(filter); err != nil {
			return err
		}
		if filter.Kind != name.Topic || filter.IsTemporary() {
			return fmt.Errorf("a durable subscription needs a lasting topic, which %.200s is not; leave its name out", filter)
		}
	}
	return nil
}

// openDurable returns the destination of a durable subscription, which is made or replaced if need be. The caller holds Broker.mu.
func (c *Client) openDurable(wanted *durableSubscription) (d *destination, isNew bool, err error) {
	b := c.broker
	d = b.durables[wanted.clientID][wanted.name]
	if d != nil {
		err = c.checkOwner(d, "this durable subscription")
	}
	if err == nil {
		err = c.roomForSession(d)
	}
	if err != nil {
		return nil, false, err
	}
	if d != nil && d.HasConsumer() {
		return nil, false, fmt.Errorf("durable subscription %.100q is %w on this connection; unsubscribe first", wanted.name, ErrInUse)
	}
	if d != nil && !d.durable.collectsLike(wanted) {
		b.deleteDestination(&c.Writer, d, "it was subscribed again with another topic or selector")
		d = nil
	}
	isNew = d == nil
	if isNew {
		d = b.newDurable(b.ids.Next(), wanted)
	}
	before := d.principal()
	c.takeOver(d)
	if isNew || !before.IsStoredLike(d.principal()) || c.login.Protocol != d.durable.protocol {
		d.durable.protocol = c.login.Protocol
		c.stage(d.define(d.durable.definition()))
	} else {
		c.Barrier() // the connection that made it may not have waited for its commit
	}
	return d, isNew, nil
}

// DeleteDurable removes one of the client's durable subscriptions, with its backlog.
func (c *Client) DeleteDurable(title string) error {
	if c.durableID == "" {
		return errNoClientID
	}
	b := c.broker
	c.endRun()
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.durables[c.durableID][title]
	if d == nil {
		return fmt.Errorf("client-id %.100q has no durable subscription named %.100q", c.durableID, title)
	}
	if err := c.checkOwner(d, "this durable subscription"); err != nil {
		return err
	}
	if d.HasConsumer() {
		return fmt.Errorf("durable subscription %.100q is %w; close its consumer first, which in STOMP is an UNSUBSCRIBE with the id alone", title, ErrInUse)
	}
	b.deleteDestination(&c.Writer, d, "its durable subscription was removed")
	return nil
}

// String names the subscription in logs.
func (s *durableSubscription) String() string {
	return fmt.Sprintf("durable subscription %.100q of %.100q", s.name, s.clientID)
}

// newDurable makes the destination of a durable subscription, and binds it. The caller holds b.mu.
func (b *Broker) newDurable(id uint64, s *durableSubscription) *destination {
	d := b.add(&destination{kind: record.KindDurable, durable: s}, id, name.Name{}, s)
	if b.durables[s.clientID] == nil {
		b.durables[s.clientID] = map[string]*destination{}
	}
	b.durables[s.clientID][s.name] = d
	for _, filter := range s.filters {
		bound := &binding{dest: d, topics: filter, filter: selectorFilter(s.selector), maxQoS: 2, wantsRetained: s.retained}
		if s.noLocal {
			bound.excludes = func(from *Client) bool { return from.durableID == s.clientID }
		}
		d.feeds = append(d.feeds, bound)
		b.bind(bound)
	}
	return d
}

// forgetDurable takes a durable subscription that is being deleted out of the name space. The caller holds b.mu.
func (b *Broker) forgetDurable(d *destination) {
	ofClient := b.durables[d.durable.clientID]
	delete(ofClient, d.durable.name)
	if len(ofClient) == 0 {
		delete(b.durables, d.durable.clientID)
	}
}
