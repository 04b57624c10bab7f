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
	"github.com/trestle-mq/trestle/core/scan"
)

// A client's ACL is checked when it subscribes, and when the route of a destination that it publishes to is worked out.
// Single deliveries are checked only while the client has a subscription that its ACL does not wholly allow.
//
// An ACL with exceptions accepts such subscriptions as a matter of course. It is therefore also the screen of
// its client's backlogs: routes leave those out for the topics that it denies, so that nothing is stored only to be dropped.

// CheckPublish says why the client may not publish to n, or returns nil.
func (c *Client) CheckPublish(n name.Name) error {
	if err := n.CheckPublish(); err != nil {
		return err
	}
	return c.checkPublish(c.mounted(n))
}

// checkPublish is CheckPublish for a whole name.
func (c *Client) checkPublish(n name.Name) error {
	if err := cmp.Or(n.CheckPublish(), c.broker.checkLength(n)); err != nil {
		return err
	}
	if c.isBridgeState(n) {
		return nil
	}
	return c.broker.checkPublisher(c.acl.Load(), c.login.principal, n)
}

// checkPublisher says why an ACL, which may be nil, does not let a principal publish to n.
func (b *Broker) checkPublisher(acl *access.ACL, who *access.Principal, n name.Name) error {
	if err := b.checkNotEvent(n); err != nil {
		return err
	}
	// Whoever has been told a temporary destination's name may answer there.
	if acl == nil || n.IsTemporary() && !acl.NoTemporaries {
		return nil
	}
	decision := b.decide(acl, access.Publish, n)
	if decision.Verdict == access.Granted && n.Kind == name.Queue && acl.HasExceptions() {
		// A topic that is denied must not be reached through its consumer queues.
		if feed := b.FeedOf(n); feed != nil && acl.Decide(access.Publish, feed.Filter).IsByDenyRule() {
			decision = acl.Decide(access.Publish, feed.Filter)
		}
	}
	if decision.Verdict == access.Granted {
		return nil
	}
	return limit.Grant.Errorf("%w to publish to %.200s; %s", access.ErrDenied, n, decision.Explain(access.Publish, who))
}

// DropsDenied reports whether a publish that the ACL denies is to be acknowledged and dropped, where it could only be refused by closing the connection.
func (c *Client) DropsDenied() bool {
	acl := c.acl.Load()
	return acl != nil && acl.DropsDenied
}

// checkSubscribe says why the client may not subscribe to a whole name, or returns nil.
func (c *Client) checkSubscribe(n name.Name) error {
	if err := errors.Join(n.CheckFilter(), c.broker.checkLength(n)); err != nil {
		return err
	}
	if err := c.checkReservedName(n); err != nil {
		return err
	}
	return c.broker.checkSubscriber(c.acl.Load(), c.login.principal, n)
}

// checkSubscriber says why an ACL, which may be nil, does not let a principal subscribe to n.
func (b *Broker) checkSubscriber(acl *access.ACL, who *access.Principal, n name.Name) error {
	if acl == nil || n.IsTemporary() && !acl.NoTemporaries {
		return nil
	}
	decision, about := b.decideSubscription(acl, n)
	isAccepted := decision.Verdict == access.Granted
	switch {
	case n.Kind == name.Topic: // As in Mosquitto, a client is not told that its subscription will bring nothing.
		isAccepted = decision.Verdict != access.Denied || acl.FiltersWide && acl != access.DenyAll
	case about.Kind == name.Topic, !b.namesOneQueue(n):
		isAccepted = decision.Verdict != access.Denied
	}
	if isAccepted {
		return nil
	}
	return limit.Grant.Errorf("%w to subscribe to %.200s; %s", access.ErrDenied, about, decision.Explain(access.Subscribe, who))
}

// decideSubscription judges a topic filter, or a queue together with the topics that fill it. It also returns the name that has decided.
func (b *Broker) decideSubscription(acl *access.ACL, n name.Name) (_ access.Decision, about name.Name) {
	if n.Kind == name.Topic {
		return b.decide(acl, access.Subscribe, n), n
	}
	feed := b.FeedOf(n)
	if feed == nil {
		return acl.Decide(access.Subscribe, n), n
	}
	ofTopics := b.decide(acl, access.Subscribe, feed.Filter)
	if ofTopics.Verdict == access.Denied || n.IsShare() || acl.Allows(access.Subscribe, n) {
		return ofTopics, feed.Filter
	}
	return acl.Decide(access.Subscribe, n), n
}

// checkReservedName has the rules for subscriptions to temporary destinations, bridges' queues and shared subscriptions.
func (c *Client) checkReservedName(n name.Name) error {
	switch {
	case n.IsTemporary() && !c.ownsTemporary(n):
		return fmt.Errorf("%.200s is another connection's temporary destination, which can only be sent to", n)
	case n.IsBridge():
		return fmt.Errorf("%.200s waits for a bridge, and cannot be subscribed to", n)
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

// MayReceive reports whether the client's ACL allows all that a topic filter matches, or lets it take from a queue.
// It may take from a queue that topics fill even if it is allowed only some of those. It may be called from anywhere.
func (c *Client) MayReceive(n name.Name) bool { return c.broker.mayReceive(c.acl.Load(), n) }

func (b *Broker) mayReceive(acl *access.ACL, n name.Name) bool {
	if acl == nil || n.IsTemporary() { // only its owner can have subscribed to a temporary destination
		return true
	}
	decision, about := b.decideSubscription(acl, n)
	return decision.Verdict == access.Granted || decision.Verdict == access.Partial && about.Kind != n.Kind
}

// explainDenial says why an ACL, which may be nil, does not cover a subscription that exists. It returns "" if it does.
func (b *Broker) explainDenial(acl *access.ACL, who *access.Principal, n name.Name) string {
	if acl == nil || n.IsTemporary() {
		return ""
	}
	decision, _ := b.decideSubscription(acl, n)
	if decision.Verdict != access.Denied {
		return ""
	}
	return decision.Explain(access.Subscribe, who)
}

// needsChecks reports whether the messages of a subscription have to be checked one by one.
func (c *Client) needsChecks(n name.Name) bool {
	acl := c.acl.Load()
	if acl == nil || n.Kind == name.Topic {
		return !c.MayReceive(n)
	}
	return acl.HasExceptions() && (n.IsFilter() || c.broker.FeedOf(n) != nil)
}

// recheckACL is for a subscription that was accepted before the caller took Broker.mu, or on an earlier connection.
func (c *Client) recheckACL(n name.Name) {
	if c.needsChecks(n) {
		c.recipient.ChecksACL.Store(true)
	}
}

// screen makes the client's ACL the screen of one of its backlogs. The caller holds Broker.mu.
func (c *Client) screen(d *destination) { d.setScreen(c.acl.Load()) }

// setScreen applies its owner's ACL to a backlog. The caller holds Broker.mu.
func (d *destination) setScreen(acl *access.ACL) {
	if acl == access.DenyAll { // the backlog is kept for its next owner, and must not grow faster meanwhile
		return
	}
	d.limitBacklog(acl)
	if acl != nil && !acl.HasExceptions() {
		acl = nil
	}
	if d.screen.Swap(acl) != acl && (len(d.feeds) > 0 || d.session != nil && d.session.subscriptions.len() > 0) {
		d.broker.generation.Add(1)
	}
}

// screenForOwner is screen for a session or a durable subscription that has no client. The caller holds Broker.mu.
func (d *destination) screenForOwner() {
	acl, isKnown := d.ownersACL()
	if isKnown {
		d.setScreen(acl)
	}
}

// ownersACL returns the ACL that the owner of a session or a durable subscription would get if it logged in now. The caller holds Broker.mu.
func (d *destination) ownersACL() (_ *access.ACL, isKnown bool) {
	authority := d.broker.opts.Authority
	if authority == nil || !d.principal().IsKnown() {
		return nil, false
	}
	clientID, _ := d.belongsTo()
	acl, err := authority.ACL(d.owner, strings.TrimPrefix(clientID, string(d.owner.Mount)))
	return acl, err == nil
}

// screensOut reports whether the messages of a topic are to be kept out of the destination. It may be called from anywhere.
func (d *destination) screensOut(topic name.Name) bool {
	acl := d.screen.Load()
	return acl != nil && !topic.IsTemporary() && d.broker.decide(acl, access.Subscribe, topic).Verdict != access.Granted
}

// checkOwner is for sessions and durable subscriptions, which belong to the user who made them.
// One that was made with no user's name, or whose user has been removed, goes to whoever logs in for it first.
// what begins the sentence that says that it belongs to another user. The caller holds Broker.mu.
func (c *Client) checkOwner(d *destination, what string) error {
	owner := d.principal()
	// A certificate that only bears a listed user's name is not that user, who has a password.
	isNamesake := c.login.principal.Source == access.CertificateOnly && owner.IsListed()
	if owner.User == "" || owner.User == c.User() && !isNamesake || c.acl.Load() == nil || c.broker.opts.Authority.HasGone(owner) {
		return nil
	}
	return limit.Grant.Errorf("%w: %s belongs to another user; choose another client id", access.ErrDenied, what)
}

// Reauthorise asks the Authority again about every client. One whose login is no longer valid is evicted.
// A subscription that is no longer granted stays, and gets nothing until it is granted again.
func (b *Broker) Reauthorise() {
	b.clients.mu.Lock()
	changed := b.renewACLs(b.clients.bySerial.Values())
	b.clients.mu.Unlock()
	b.applyACLs(changed)
	for _, d := range scan.Locked(&b.mu, &b.stored, 0) {
		if d.isPrivate() && !d.HasConsumer() {
			d.screenForOwner()
		}
	}
}

// ReauthoriseUsers is Reauthorise for the clients of some users alone.
func (b *Broker) ReauthoriseUsers(users []string) {
	// Each step holds the locks briefly, however many users there are.
	for some := range slices.Chunk(users, sweepBatch) {
		var clients []*Client
		b.clients.mu.Lock()
		b.mu.Lock()
		for _, user := range some {
			a := b.accounts[user]
			if a == nil {
				continue
			}
			clients = append(clients, a.clients.Items()...)
			for _, d := range a.owned.Items() {
				d.screenForOwner()
			}
		}
		b.mu.Unlock()
		changed := b.renewACLs(clients)
		b.clients.mu.Unlock()
		b.applyACLs(changed)
	}
}

// renewACLs gives clients their present ACLs, and returns those to which one applies or has applied. The caller holds registry.mu.
func (b *Broker) renewACLs(clients []*Client) (changed []*Client) {
	for _, c := range clients {
		acl, err := b.opts.Authority.ACL(c.login.principal, c.login.ID)
		if err != nil {
			acl = access.DenyAll
			c.Evict(err)
		}
		if c.acl.Swap(acl) != acl {
			c.recipient.ChecksACL.Store(true) // this holds until applyACL has looked at its subscriptions
			changed = append(changed, c)
		}
	}
	return changed
}

func (b *Broker) applyACLs(clients []*Client) {
	if len(clients) == 0 {
		return
	}
	b.generation.Add(1)
	for _, c := range clients {
		c.applyACL()
	}
	b.generation.Add(1) // the screens of buffers have changed
}

// applyACL applies a client's new ACL to what it has subscribed to already. It may be called from anywhere.
func (c *Client) applyACL() {
	b, s := c.broker, queue.NewScratch()
	defer s.Release()
	b.mu.Lock()
	defer b.mu.Unlock()
	var names []name.Name
	for _, sub := range c.subscriptions.Items() {
		names = append(names, c.applyACLTo(s, sub)...)
	}
	if c.session != nil && c.session.client == c {
		for filter := range c.session.subscriptions.names {
			if filter.Kind == name.Topic { // those to queues are among the client's own
				names = append(names, filter)
			}
		}
		c.screen(c.session.dest)
		c.session.dest.CheckBacklogAgainstACL()
	}
	denied := 0
	for _, n := range names {
		if b.checkSubscriber(c.acl.Load(), c.login.principal, n) != nil {
			denied++
		}
	}
	c.recipient.ChecksACL.Store(denied > 0 || slices.ContainsFunc(names, c.needsChecks))
	if denied > 0 && c.acl.Load() != access.DenyAll {
		b.opts.Log.Warn().Stringer("client", c).Int("subscriptions", denied).
			Msg("a client has subscriptions that its grants no longer cover, and gets nothing outside the grants")
	}
}

// applyACLTo suspends or resumes a subscription's consumers, and returns the names that it is to. The caller holds Broker.mu.
func (c *Client) applyACLTo(s *queue.Scratch, sub *Subscription) []name.Name {
	names := []name.Name{sub.Name}
	for d, consumer := range sub.consumers {
		if d.isNamed() {
			consumer.Suspend(s, !c.MayReceive(d.Name()))
			continue
		}
		c.screen(d)
		if d.durable != nil {
			names = d.durable.filters
		}
	}
	if sub.Name.Kind == name.Queue && sub.denied == c.mayDrawFrom(sub.Name) {
		c.broker.advertiseConsumer(sub, -1)
		sub.denied = !sub.denied
		c.broker.advertiseConsumer(sub, 1)
	}
	return names
}

// mayDrawFrom reports whether a subscription to queues may draw their messages from other gateways.
func (c *Client) mayDrawFrom(n name.Name) bool {
	return c.broker.checkSubscriber(c.acl.Load(), c.login.principal, n) == nil
}
