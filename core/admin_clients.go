package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/scan"
)

// maxListedSubscriptions bounds the subscriptions that a snapshot names.
const maxListedSubscriptions = 100

// A SubscriptionList is a snapshot of the subscriptions of a client or a session.
type SubscriptionList struct {
	// Count includes those that are Denied.
	Count, Denied int
	// First has some of them, in the order of their names.
	First []SubscriptionInfo
}

// A SubscriptionInfo is a snapshot of one subscription.
type SubscriptionInfo struct {
	Name     name.Name
	Selector string
	// Denial says why its owner's grants do not cover it, or is empty.
	Denial string
}

func (l *SubscriptionList) add(n name.Name, selector, denial string) {
	l.Count++
	if denial != "" {
		l.Denied++
	}
	if len(l.First) < maxListedSubscriptions {
		l.First = append(l.First, SubscriptionInfo{n, selector, denial})
	}
}

func (l *SubscriptionList) sort() {
	slices.SortFunc(l.First, func(a, b SubscriptionInfo) int { return a.Name.Compare(b.Name) })
}

// A ClientInfo is a snapshot of a client that is logged in.
type ClientInfo struct {
	// Serial rises with each login, and is never used again.
	Serial uint64
	Identity
	User           string
	Since          int64
	Subscriptions  SubscriptionList
	Unacknowledged int
	// WindowFull says that it is sent nothing more until it acknowledges.
	WindowFull bool
	// Waiting counts the messages of topics that are for it alone, and have not been sent.
	Waiting int64
	Dropped int64
	// Slow says that some of Dropped went because it did not keep up.
	Slow bool
}

// Clients returns up to limit clients, in the order of their serials, from one on. If wanted is not nil, it picks among them.
func (a Admin) Clients(from uint64, limit int, wanted func(who Identity, user string) bool) (list []ClientInfo) {
	clients := &a.broker.clients
	for c := range scan.Unlocked(&clients.mu, &clients.bySerial, from) {
		if len(list) >= limit {
			break
		}
		if wanted == nil || wanted(c.login.Identity, c.User()) {
			list = append(list, c.snapshot())
		}
	}
	return list
}

func (c *Client) snapshot() ClientInfo {
	info := ClientInfo{Serial: c.login.serial, Identity: c.login.Identity, User: c.User(), Since: c.login.since}
	windows := map[*queue.Window]struct{}{}
	countBacklog := func(d *destination) {
		status := d.Status()
		info.Waiting += status.Depth - status.Unacked
		info.Dropped += status.Dropped
		info.Slow = info.Slow || status.Overflowed > 0
	}
	denial := func(n name.Name) string { return c.broker.explainDenial(c.acl.Load(), c.login.principal, n) }
	c.broker.mu.RLock()
	defer c.broker.mu.RUnlock()
	if s := c.session; s != nil && s.client == c {
		windows[s.channel.Window] = struct{}{}
		countBacklog(s.dest)
		for filter := range s.subscriptions.names {
			if filter.Kind == name.Topic { // those to queues are among the client's own
				info.Subscriptions.add(filter, "", denial(filter))
			}
		}
	}
	for _, sub := range c.subscriptions.Items() {
		windows[sub.window] = struct{}{}
		info.Subscriptions.add(sub.Name, sub.Selector.String(), denial(sub.Name))
		if sub.Name.Kind == name.Queue {
			continue
		}
		for d := range sub.consumers {
			countBacklog(d)
		}
	}
	for w := range windows {
		unacked, full := w.Load()
		info.Unacknowledged += unacked
		info.WindowFull = info.WindowFull || full
	}
	info.Subscriptions.sort()
	return info
}

// Kick evicts the clients that picks is true of, and returns how many those were.
func (a Admin) Kick(picks func(serial uint64, who Identity) bool) (count int) {
	clients, last := &a.broker.clients, a.broker.ids.Last()
	for c := range scan.Unlocked(&clients.mu, &clients.bySerial, 0) {
		if c.login.serial > last { // one that has been kicked may be back already
			break
		}
		if picks(c.login.serial, c.login.Identity) {
			c.Evict(ErrKicked)
			count++
		}
	}
	return count
}

// A SessionInfo is a snapshot of a persistent session, or of a durable subscription.
type SessionInfo struct {
	Serial   uint64
	ClientID string
	// Durable is the name of a durable subscription.
	Durable string
	// Protocol is that of a durable subscription's last subscriber. It is empty for a session, and for a subscription from format 1.
	Protocol  string
	User      string
	Connected bool
	// LeftAt and ExpiresAt are set for a session that is not connected.
	LeftAt, ExpiresAt int64
	Subscriptions     SubscriptionList

	Depth, Unacknowledged, Bytes, Dropped int64
	// Rate is the messages a second that have arrived lately.
	Rate float64
	// Mark stands for the messages that Depth counts.
	Mark Mark
}

// Sessions returns up to limit persistent sessions and durable subscriptions, in the order of their serials, from one on.
// The function wanted picks among them.
func (a Admin) Sessions(from uint64, limit int, wanted func(clientID, user, durable string) bool) (list []SessionInfo) {
	b := a.broker
	for _, d := range scan.Locked(b.mu.RLocker(), &b.stored, from) {
		if len(list) >= limit {
			break
		}
		if d.isPrivate() && wanted(d.sessionNames()) {
			list = append(list, d.sessionSnapshot())
		}
	}
	return list
}

// belongsTo is for a private destination. The caller holds Broker.mu.
func (d *destination) belongsTo() (clientID, user string) {
	if d.session != nil {
		return d.session.id, d.principal().User
	}
	return d.durable.clientID, d.principal().User
}

// sessionSnapshot needs Broker.mu.
func (d *destination) sessionSnapshot() SessionInfo {
	status := d.Status()
	info := SessionInfo{
		Serial: d.ID(), Connected: d.HasConsumer(), Mark: d.mark(status, queue.Extents{}), Rate: status.Rate,
		Depth: status.Depth, Unacknowledged: status.Unacked, Bytes: status.Bytes, Dropped: status.Dropped,
	}
	info.ClientID, info.User = d.belongsTo()
	acl, isKnown := d.ownersACL()
	denial := func(n name.Name) string {
		if !isKnown {
			return ""
		}
		return d.broker.explainDenial(acl, d.principal(), n)
	}
	if s := d.session; s != nil {
		if s.leftAt != 0 {
			info.LeftAt, info.ExpiresAt = s.leftAt, s.expiresAt()
		}
		for filter := range s.subscriptions.names {
			info.Subscriptions.add(filter, "", denial(filter))
		}
	} else {
		info.Durable, info.Protocol = d.durable.name, d.durable.protocol
		for _, filter := range d.durable.filters {
			info.Subscriptions.add(filter, d.durable.selector.String(), denial(filter))
		}
	}
	info.Subscriptions.sort()
	return info
}

// DeleteSession removes a persistent session or a durable subscription that has no client, with its backlog.
// With a Mark, it fails if messages have arrived since.
func (a Admin) DeleteSession(serial uint64, counted *Mark) error {
	w := a.broker.newWriter()
	err := a.broker.deleteSession(w, serial, counted)
	return errors.Join(err, w.Sync())
}

func (b *Broker) deleteSession(w *Writer, serial uint64, counted *Mark) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	d, ok := b.stored.Get(serial)
	switch {
	case !ok || !d.isPrivate():
		return fmt.Errorf("session %d: %w", serial, ErrNotFound)
	case d.HasConsumer() || d.session != nil && d.session.client != nil:
		return fmt.Errorf("%s is %w; kick its client first", d, ErrInUse)
	}
	if err := d.checkNothingSince(counted); err != nil {
		return err
	}
	if d.session != nil {
		d.session.end(w, "an operator deleted its session")
	} else {
		b.deleteDestination(w, d, "an operator deleted its durable subscription")
	}
	return nil
}
