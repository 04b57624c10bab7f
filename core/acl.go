package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// A client's ACL is checked when it subscribes, and when the route of a destination that it publishes to is worked out.
// Single deliveries are checked only while a subscription is left over that the ACL no longer covers.

// CheckPublish says why the client may not publish to n, or returns nil.
func (c *Client) CheckPublish(n name.Name) error {
	if err := cmp.Or(n.CheckPublish(), c.broker.checkLength(n)); err != nil {
		return err
	}
	acl := c.acl.Load()
	// Whoever has been told a temporary destination's name may answer there.
	if acl == nil || acl.CanPublish(n) || n.IsTemporary() && acl != access.DenyAll {
		return nil
	}
	return limit.Grant.Errorf("%w to publish to %.200s; it must lie inside one of the publish grants of user %.100q", access.ErrDenied, n, c.login.user)
}

// CheckSubscribe says why the client may not subscribe to n, or returns nil.
func (c *Client) CheckSubscribe(n name.Name) error {
	if err := errors.Join(n.CheckFilter(), c.broker.checkLength(n)); err != nil {
		return err
	}
	if err := c.checkReservedName(n); err != nil {
		return err
	}
	if c.MayReceive(n) {
		return nil
	}
	feed := c.broker.FeedOf(n)
	if n.Kind == name.Queue && feed != nil && !c.MayReceive(feed.Filter) {
		n = feed.Filter // the error names the grant that is missing
	}
	return limit.Grant.Errorf("%w to subscribe to %.200s; it must lie wholly inside one of the subscribe grants of user %.100q", access.ErrDenied, n, c.login.user)
}

// checkReservedName has the rules for subscriptions to temporary destinations, bridges' queues and shared subscriptions.
func (c *Client) checkReservedName(n name.Name) error {
	switch {
	case n.IsTemporary() && !c.ownsTemporary(n):
		return fmt.Errorf("%.200s is another connection's temporary destination, which can only be sent to", n)
	case n.IsBridge():
		return fmt.Errorf("%.200s waits for another gateway, and cannot be subscribed to", n)
	case !n.IsShare():
		return nil
	}
	group, filter := n.SplitShare()
	if group == "" || filter.Path == "" || strings.ContainsAny(group, name.AnyLevel+name.AnyLevels) {
		return errors.New("a shared subscription is $share/GROUP/FILTER, with no wildcard in GROUP")
	}
	if filter.IsTemporary() {
		return errors.New("a temporary topic cannot be shared")
	}
	return nil
}

// MayReceive reports whether the client's ACL covers a topic filter, or a queue together with the topics that fill it.
// It may be called from anywhere.
func (c *Client) MayReceive(n name.Name) bool {
	acl := c.acl.Load()
	if acl == nil || n.IsTemporary() { // only its owner can have subscribed to a temporary destination
		return true
	}
	if n.Kind == name.Queue {
		if feed := c.broker.FeedOf(n); feed != nil {
			return acl.CanSubscribe(feed.Filter) && (n.IsShare() || acl.CanSubscribe(n))
		}
	}
	return acl.CanSubscribe(n)
}

// checkOwner is for sessions and durable subscriptions, which belong to the user who made them.
// One that was made with no login, or whose user has been removed, goes to whoever logs in for it first.
// what begins the sentence that says that it belongs to another user.
func (c *Client) checkOwner(owner, clientID, what string) error {
	if owner == "" || owner == c.login.user || c.acl.Load() == nil {
		return nil
	}
	_, err := c.broker.opts.Authority.ACL(owner, clientID)
	if errors.Is(err, access.ErrBadLogin) {
		return nil
	}
	return limit.Grant.Errorf("%w: %s belongs to another user; choose another client id", access.ErrDenied, what)
}

// Reauthorise asks the Authority again about every client. One whose user is gone is evicted.
// A subscription that is no longer granted stays, and gets nothing until it is granted again.
func (b *Broker) Reauthorise() {
	var changed []*Client
	b.clients.mu.Lock()
	for _, c := range b.clients.bySerial.Values() {
		acl, err := b.opts.Authority.ACL(c.login.user, c.login.ID)
		if err != nil {
			acl = access.DenyAll
			c.Evict(err)
		}
		if c.acl.Swap(acl) != acl {
			c.recipient.ChecksACL.Store(true) // this holds until applyACL has looked at its subscriptions
			changed = append(changed, c)
		}
	}
	b.clients.mu.Unlock()
	b.generation.Add(1)
	for _, c := range changed {
		c.applyACL()
	}
}

// applyACL applies a client's new ACL to what it has subscribed to already. It may be called from anywhere.
func (c *Client) applyACL() {
	b, s := c.broker, queue.NewScratch()
	defer s.Release()
	b.mu.Lock()
	defer b.mu.Unlock()
	denied := 0
	for _, sub := range c.subscriptions.Items() {
		if !c.applyACLTo(s, sub) {
			denied++
		}
	}
	if c.session != nil && c.session.client == c {
		for filter := range c.session.subscriptions {
			if c.deniesTopics(filter) {
				denied++
			}
		}
		c.session.dest.CheckBacklogAgainstACL()
	}
	c.recipient.ChecksACL.Store(denied > 0)
	if denied > 0 {
		b.opts.Log.Warn().Stringer("client", c).Int("subscriptions", denied).
			Msg("a client has subscriptions that its grants no longer cover, and gets nothing outside the grants")
	}
}

// applyACLTo suspends or resumes a subscription's consumers, and reports whether the ACL covers the subscription. The caller holds Broker.mu.
func (c *Client) applyACLTo(s *queue.Scratch, sub *Subscription) (covered bool) {
	covered = sub.Name.Path == "" || c.MayReceive(sub.Name)
	for d, consumer := range sub.consumers {
		if d.isNamed() {
			consumer.Suspend(s, !c.MayReceive(d.Name()))
		} else if d.durable != nil {
			covered = !slices.ContainsFunc(d.durable.filters, c.deniesTopics)
		}
	}
	if sub.Name.Kind == name.Queue && sub.denied == covered {
		c.broker.advertiseConsumer(sub, -1)
		sub.denied = !covered
		c.broker.advertiseConsumer(sub, 1)
	}
	return covered
}

func (c *Client) deniesTopics(filter name.Name) bool {
	return filter.Kind == name.Topic && !c.MayReceive(filter)
}

// recheckACL is for a subscription that was granted before the caller took Broker.mu, or on an earlier connection.
func (c *Client) recheckACL(filter name.Name) {
	if c.deniesTopics(filter) {
		c.recipient.ChecksACL.Store(true)
	}
}
