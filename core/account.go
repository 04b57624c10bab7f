package core

import (
	"cmp"
	"slices"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/message"
)

// maxComparedClients bounds the search for the connection that a new one replaces.
const maxComparedClients = 1000

// An account is what one user has at the gateway, so that it can be held to its access.Share, and found when the user changes.
// It exists while the user has a connection, a session or a durable subscription. Everything here needs Broker.mu.
type account struct {
	key     string
	id      message.AccountID // never changes, so it needs no lock
	clients match.Set[*Client]
	// owned has its sessions, persistent or not, and its durable subscriptions. privateCount counts those that outlast their connections.
	owned        match.Set[*destination]
	privateCount int
	// subscriptionWeight is that of all its clients and sessions.
	subscriptionWeight int
	// maxBacklogBytes is the max_stored_bytes of its backlogs. isDivided says that each of those has only a part of that just now.
	maxBacklogBytes int64
	isDivided       bool
}

// accountOf returns a principal's account, which is made if need be. It returns nil where nobody has logged in.
func (b *Broker) accountOf(p *access.Principal) *account {
	if !p.IsKnown() {
		return nil
	}
	key := p.AccountKey()
	a := b.accounts[key]
	if a == nil {
		a = &account{key: key, id: message.AccountIDOf(key)}
		b.accounts[key] = a
	}
	return a
}

func (b *Broker) closeIfUnused(a *account) {
	if a.clients.Len()+a.owned.Len() == 0 {
		delete(b.accounts, a.key)
	}
}

// countSubscriptions may be called on nil.
func (a *account) countSubscriptions(weight int) {
	if a != nil {
		a.subscriptionWeight += weight
	}
}

// joinAccount counts a connection against its user's share, or says why there is no room for it.
func (c *Client) joinAccount(l *login, share access.Share) error {
	a := c.broker.accountOf(l.principal)
	if limit.Exceeds(a.clients.Len()+1, share.MaxConnections) && !a.hasConnectionReplacedBy(l) {
		return limit.Connections.Errorf("%w for another connection of %s: it may have %d; close some, or raise its role's max_connections",
			limit.ErrFull, l.principal, share.MaxConnections)
	}
	a.clients.Add(c)
	l.account = a
	return nil
}

// hasConnectionReplacedBy reports whether a login has the client id of one of the account's connections. It then either ends
// that connection or is refused. So a device that is allowed one connection can come back while its old socket still looks alive.
func (a *account) hasConnectionReplacedBy(l *login) bool {
	clients := a.clients.Items()
	return l.ID != "" && slices.ContainsFunc(clients[:min(len(clients), maxComparedClients)], func(other *Client) bool {
		return other.login.ID == l.ID && other.login.Protocol == l.Protocol && other.login.principal.Mount == l.principal.Mount
	})
}

func (c *Client) leaveAccount() {
	c.login.account.clients.Remove(c)
	c.broker.closeIfUnused(c.login.account)
}

// share returns the limits of the client's user.
func (c *Client) share() access.Share {
	if acl := c.acl.Load(); acl != nil && c.login.account != nil {
		return acl.Share
	}
	return access.Share{}
}

// roomInShareForSubscription refuses a subscription that would take the client's user past its share.
func (c *Client) roomInShareForSubscription(weight int) error {
	maxCount := c.share().MaxSubscriptions
	if maxCount == 0 || c.login.account.subscriptionWeight+weight <= maxCount {
		return nil
	}
	return limit.Subscriptions.Errorf("%w for another subscription of %s: it may have %d, counting those of its sessions; unsubscribe, or raise its role's max_subscriptions",
		limit.ErrFull, c.login.principal, maxCount)
}

// roomInShareForSession refuses a persistent session or a durable subscription that would take the client's user past its share.
// old is what the client would take over or replace, or nil.
func (c *Client) roomInShareForSession(old *destination) error {
	maxCount, a := c.share().MaxSessions, c.login.account
	if maxCount == 0 || a.privateCount < maxCount || old != nil && old.isPrivate() && old.account == a {
		return nil
	}
	return limit.Sessions.Errorf("%w for another persistent session or durable subscription of %s: it may have %d; delete some, or raise its role's max_sessions",
		limit.ErrFull, c.login.principal, maxCount)
}

// setOwner gives a session or a durable subscription to a principal. With access.Anyone, it takes it from its owner.
func (d *destination) setOwner(p *access.Principal) {
	count := func(change int) {
		if d.isPrivate() {
			d.account.privateCount += change
		}
		if d.session != nil {
			d.account.subscriptionWeight += change * d.session.subscriptionWeight
		}
	}
	if d.account != nil {
		count(-1)
		d.SetShare(0)
		d.account.owned.Remove(d)
		d.broker.closeIfUnused(d.account)
	}
	d.owner, d.account = p, d.broker.accountOf(p)
	if d.account != nil {
		count(1)
		d.account.owned.Add(d)
	}
}

// principal returns who a session or a durable subscription belongs to.
func (d *destination) principal() *access.Principal { return cmp.Or(d.owner, access.Anyone) }

// takeOver makes a session or a durable subscription the client's. A client that needs no login leaves it with its user.
func (c *Client) takeOver(d *destination) {
	if c.login.principal.IsKnown() {
		d.setOwner(c.login.principal)
	}
	c.screen(d)
}
