package core

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// The errors of a client that is not let in, or not let do something.
var (
	ErrBadLogin = errors.New("login refused")
	ErrBusy     = errors.New("the gateway is busy")
	ErrDenied   = errors.New("not authorised")
)

// Credentials are what a client has brought to say who it is.
type Credentials struct {
	User string
	// Passwords are tried in turn.
	Passwords [][]byte
	// Certificate is the common name of a client certificate that has been verified.
	Certificate string
	From        netip.Addr
}

// An Authority knows the users. Its answers may change; see Broker.Reauthorise.
type Authority interface {
	// Authenticate returns the name of the user, or "" where anyone may come in. It may take a while.
	// Its error wraps ErrBadLogin or ErrBusy.
	Authenticate(Credentials) (user string, err error)
	// Access returns what a user's client may do, or nil for anything. It fails, with ErrBadLogin, if the user is no more.
	Access(user, clientID string) (*Access, error)
}

// Access is what one client may do. It never changes; another replaces it.
type Access struct {
	CanPublish func(name.Name) bool
	// CanSubscribe reports whether all that a filter matches is granted.
	CanSubscribe func(name.Name) bool
	// MayPublishNow, if there is a publish rate, takes a place in it or reports that there is none yet.
	MayPublishNow func() bool
}

var noAccess = &Access{CanPublish: func(name.Name) bool { return false }, CanSubscribe: func(name.Name) bool { return false }}

// mayUse is for sessions and durable subscriptions, which belong to the user who made them.
// One that was made with no login, or whose user has been removed, goes to whoever logs in for it first.
func (c *Client) mayUse(owner, clientID, what string) error {
	if owner == "" || owner == c.user() || c.access.Load() == nil {
		return nil
	}
	if _, err := c.broker.opts.Authority.Access(owner, clientID); errors.Is(err, ErrBadLogin) {
		return nil
	}
	return limit.Grant.Errorf("%w: %s belongs to another user; choose another client id", ErrDenied, what)
}

// Reauthorise asks the Authority again about every client. One whose user is gone is
// evicted. A subscription that is no longer granted stays, and gets nothing until it is again.
func (b *Broker) Reauthorise() {
	var changed []*Client
	b.clients.mu.Lock()
	b.clients.bySerial.Scan(func(_ uint64, c *Client) bool {
		access, err := b.opts.Authority.Access(c.login.user, c.login.ID)
		if err != nil {
			access = noAccess
			c.peer.Evict(err)
		}
		if c.access.Swap(access) != access {
			c.screened.Store(true) // until its subscriptions have been looked at
			changed = append(changed, c)
		}
		return true
	})
	b.clients.mu.Unlock()
	b.generation.Add(1)
	for _, c := range changed {
		c.screenSubscriptions()
	}
}

// screenSubscriptions applies a client's access to what it has subscribed to already.
// Its deliveries are checked one by one only where that finds something outside the grants.
func (c *Client) screenSubscriptions() {
	b, w := c.broker, newWork()
	defer w.finish()
	b.mu.Lock()
	defer b.mu.Unlock()
	withdrawn := 0
	for _, source := range c.sources.Items() {
		barred := source.Name.Path != "" && !c.mayReceive(source.Name)
		for q, consumer := range source.consumers {
			if q.kind == namedQueue {
				consumer.suspend(w, !c.mayReceive(q.name))
			} else if q.subscriber != nil {
				barred = slices.ContainsFunc(q.subscriber.filters, func(filter name.Name) bool { return !c.mayReceive(filter) })
			}
		}
		if barred {
			withdrawn++
		}
		if source.Name.Kind == name.Queue && barred != source.barred {
			b.wantQueue(source, -1)
			source.barred = barred
			b.wantQueue(source, 1)
		}
	}
	if s := c.session; s != nil && s.client == c {
		for filter := range s.subscriptions {
			if filter.Kind == name.Topic && !c.mayReceive(filter) {
				withdrawn++
			}
		}
		s.screenBacklog()
	}
	c.screened.Store(withdrawn > 0)
	if withdrawn > 0 {
		b.opts.Log.Warn().Stringer("client", c.peer).Int("subscriptions", withdrawn).
			Msg("a client has subscriptions that its grants no longer cover, and gets nothing outside the grants")
	}
}

// screenIfBarred is for a subscription that was granted before the caller took Broker.mu, or on an earlier connection.
func (c *Client) screenIfBarred(filter name.Name) {
	if filter.Kind == name.Topic && !c.mayReceive(filter) {
		c.screened.Store(true)
	}
}

// screenBacklog has the messages that the session holds now checked against its client's
// grants, since they may be from a subscription that has ended. The caller holds Broker.mu.
func (s *Session) screenBacklog() {
	q := s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lanes) > 0 {
		s.screenedTo = q.lanes[0].tail
	}
}

// barsFromBacklog reports whether a message that waits for a session lies outside its client's grants. The caller holds q.mu.
func (q *queue) barsFromBacklog(c *consumer, p place, m *message.Message) bool {
	return q.session != nil && p.position() < q.session.screenedTo && !c.receiver.client.mayReceive(m.Dest)
}

// bars reports whether a topic's message is to be kept from the client, though a subscription matches it.
func (c *Client) bars(topic name.Name) bool { return c.screened.Load() && !c.mayReceive(topic) }

// mayReceive reports whether the client's grants cover a filter or a queue, with the topics that fill it.
func (c *Client) mayReceive(n name.Name) bool {
	access := c.access.Load()
	if access == nil || n.IsTemporary() { // only its owner can have subscribed to that
		return true
	}
	if n.Kind == name.Queue {
		if feed := c.broker.FeedOf(n); feed != nil {
			return access.CanSubscribe(feed.Filter) && (n.IsShare() || access.CanSubscribe(n))
		}
	}
	return access.CanSubscribe(n)
}

// CheckSubscribe says why the client may not subscribe to n, or returns nil.
func (c *Client) CheckSubscribe(n name.Name) error {
	if err := errors.Join(n.CheckFilter(), c.broker.checkLength(n)); err != nil {
		return err
	}
	switch {
	case n.IsTemporary() && !c.ownsTemporary(n):
		return fmt.Errorf("%.200s is another connection's temporary destination, which can only be sent to", n)
	case n.IsBridge():
		return fmt.Errorf("%.200s waits for another gateway, and cannot be subscribed to", n)
	case n.IsShare():
		if group, filter := n.SplitShare(); group == "" || filter.Path == "" || strings.ContainsAny(group, name.AnyLevel+name.AnyLevels) {
			return errors.New("a shared subscription is $share/GROUP/FILTER, with no wildcard in GROUP")
		} else if filter.IsTemporary() {
			return errors.New("a temporary topic cannot be shared")
		}
	}
	if c.mayReceive(n) {
		return nil
	}
	if feed := c.broker.FeedOf(n); n.Kind == name.Queue && feed != nil && !c.mayReceive(feed.Filter) {
		n = feed.Filter
	}
	return limit.Grant.Errorf("%w to subscribe to %.200s; it must lie wholly inside one of the subscribe grants of user %.100q", ErrDenied, n, c.user())
}

// CheckPublish says why the client may not publish to n, or returns nil.
func (c *Client) CheckPublish(n name.Name) error {
	if err := cmp.Or(n.CheckPublish(), c.broker.checkLength(n)); err != nil {
		return err
	}
	// Whoever has been told a temporary destination's name may answer there.
	if access := c.access.Load(); access != nil && !access.CanPublish(n) && (!n.IsTemporary() || access == noAccess) {
		return limit.Grant.Errorf("%w to publish to %.200s; it must lie inside one of the publish grants of user %.100q", ErrDenied, n, c.user())
	}
	return nil
}

func (b *Broker) checkLength(n name.Name) error {
	limits := b.limits()
	if exceeds(len(n.Path), limits.MaxNameLength) {
		return limit.NameLength.Errorf("destination %.100q has %d bytes, and may have %d; shorten it, or raise limits.max_name_length",
			n, len(n.Path), limits.MaxNameLength)
	}
	if depth := strings.Count(n.Path, name.Separator) + 1; exceeds(depth, limits.MaxNameDepth) {
		return limit.NameDepth.Errorf("destination %.100q has %d levels, and may have %d; use fewer, or raise limits.max_name_depth",
			n, depth, limits.MaxNameDepth)
	}
	return nil
}
