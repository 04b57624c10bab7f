package core

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// A Connection is the protocol adapter's end of a Client.
type Connection interface {
	// Resolve appends the names in a destination as the client spells it.
	Resolve(names []name.Name, text string) ([]name.Name, error)
	// Reply buffers bytes that were given to Client.Reply, and Flush sends them. Neither blocks.
	Reply(b []byte)
	Flush()
	// Evict makes the connection end, for a reason that the client may be told. It does not block.
	Evict(reason error)
	// Wake says that the call that returned limit.ErrWait is to be made again. It does not block or call the core.
	Wake()
	// String names the connection in logs.
	String() string
}

// A Client is one connection's handle on the broker. One goroutine calls its methods,
// and those of what it owns, and calls Flush whenever it has run out of input.
type Client struct {
	Writer

	conn  Connection
	login login
	acl   atomic.Pointer[access.ACL] // is nil if the client may do anything

	addresses addressCache
	flow      flowControl

	channels     match.Set[*Channel]
	transactions match.Set[*Transaction]
	// inTransactions is what all its open transactions hold together.
	inTransactions transactionUsage
	session        *Session
	durableID      string // is the client id that its durable subscriptions belong to
	bridge         string // is the name of the bridge that ConnectBridge has made it for
	reportsState   bool   // see AllowBridgeState
	tempToken      string // is in the names of its temporary destinations
	closed         bool

	listings *listings // is nil until it has asked for scheduled messages
	lostFor  error     // is why its connection has ended, unless it has said goodbye
	// welcomeSerial is 0 except between Welcome and Close. It changes under registry.mu.
	welcomeSerial uint64

	// Broker.mu guards these.
	subscriptions      match.Set[*Subscription]
	subscriptionWeight int
	// classCounts counts the subscriptions of each subscriptionClass. It is nil until there are many.
	classCounts map[name.Name]int
}

// Connect returns a Client for a new connection.
func (b *Broker) Connect(conn Connection) *Client {
	c := &Client{conn: conn, login: login{principal: access.Anyone}}
	c.broker = b
	c.client, c.recipient.Client = c, c
	return c
}

// String names the client's connection in logs.
func (c *Client) String() string { return c.conn.String() }

// Evict makes the client's connection end. It may be called from anywhere.
func (c *Client) Evict(reason error) { c.conn.Evict(reason) }

// An Identity says who a client is.
type Identity struct {
	Protocol string // such as "mqtt"
	Version  string
	ID       string // its client id, if it has one
	Address  string
}

// A login is what is known of a client that has logged in. It never changes after Login.
type login struct {
	Identity
	serial    uint64 // is 0 until then
	principal *access.Principal
	account   *account // is nil if the gateway asked for no login
	since     int64
	expiry    *time.Timer // ends the connection with its token, or is nil
}

// A registry is the clients that are logged in.
type registry struct {
	mu         sync.Mutex // comes before Broker.mu
	bySerial   btree.Map[uint64, *Client]
	byProtocol map[string]int
	// welcomed counts those between Welcome and Close, and mostWelcomed is its peak.
	welcomed, mostWelcomed int
}

// Login lets a client in, or says why not. Nothing else that the client does may come before it.
func (c *Client) Login(who Identity, credentials access.Credentials) (err error) {
	b, clients := c.broker, &c.broker.clients
	l := login{Identity: who, serial: b.ids.Next(), principal: access.Anyone, since: message.Now()}
	if b.opts.Authority != nil {
		l.principal, err = b.opts.Authority.Authenticate(credentials)
	}
	if err != nil {
		return limit.Login.Mark(err)
	}
	clients.mu.Lock()
	defer clients.mu.Unlock()
	most := b.limits().MaxConnections
	if limit.Exceeds(clients.bySerial.Len()+1, most) {
		return limit.Connections.Errorf("%w for another connection: there are %d; close some, or raise limits.max_connections", limit.ErrFull, most)
	}
	if b.opts.Authority != nil { // the lock keeps a reload from coming between this and the registration
		if err := c.authorise(&l); err != nil {
			return err
		}
	}
	if !l.principal.Expires.IsZero() {
		l.expiry = time.AfterFunc(time.Until(l.principal.Expires), func() { c.Evict(limit.Login.Mark(access.ErrExpired)) })
	}
	c.login = l
	c.recipient.Counter = &b.queues.Totals.Delivered
	clients.bySerial.Set(l.serial, c)
	clients.byProtocol[who.Protocol]++
	return nil
}

// authorise gives the client its ACL, and its place in its user's account. The caller holds registry.mu.
func (c *Client) authorise(l *login) error {
	b := c.broker
	acl, err := b.opts.Authority.ACL(l.principal, l.ID)
	if err != nil {
		return limit.Login.Mark(err)
	}
	c.acl.Store(acl)
	if acl == nil || !l.principal.IsKnown() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return c.joinAccount(l, acl.Share)
}

func (c *Client) logout() {
	if c.login.serial == 0 {
		return
	}
	clients := &c.broker.clients
	clients.mu.Lock()
	defer clients.mu.Unlock()
	clients.bySerial.Delete(c.login.serial)
	clients.byProtocol[c.login.Protocol]--
	if c.login.expiry != nil {
		c.login.expiry.Stop()
	}
	if c.login.account != nil {
		c.broker.mu.Lock()
		defer c.broker.mu.Unlock()
		c.leaveAccount()
	}
}

// User returns the name of the user that the client has logged in as, which is empty for an anonymous client.
func (c *Client) User() string { return c.login.principal.User }

// Scope returns a text that only the clients of one user and one mount have in common.
// An adapter keeps under it what those may share, and others must not see.
func (c *Client) Scope() string {
	p := c.login.principal
	if p.Mount == "" {
		return p.AccountKey()
	}
	return p.AccountKey() + "\x00" + string(p.Mount)
}

// ShareTags is queue.Recipient.ShareTags.
func (c *Client) ShareTags(last uint64) { c.recipient.ShareTags(last) }

// LastTag is queue.Recipient.LastTag.
func (c *Client) LastTag() uint64 { return c.recipient.LastTag() }

// Reply sends bytes to the client once everything that it did before is durable. Replies keep their order.
func (c *Client) Reply(b []byte) {
	if !c.mustWait() {
		c.conn.Reply(b)
		return
	}
	batch := c.openBatch()
	batch.replies = append(batch.replies, b...)
	batch.weight += len(b)
}

// Flush is Writer.Flush, for when the client has run out of input.
func (c *Client) Flush() error {
	c.flow.timedOut = c.flow.timedOut && c.flow.hungUp
	return c.Writer.Flush()
}

// gatewaysReasons end a connection without saying anything about the message that its client was working on.
var gatewaysReasons = []error{ErrStopped, ErrKicked, access.ErrBadLogin, queue.ErrTooSlow, queue.ErrFarBehind, limit.ErrFull}

// Lost is called ahead of Close for a connection that has ended without a goodbye. It counts that against the oldest delivery
// that is not acknowledged, since the others were only prefetched, and dead-letters a message that has killed too many consumers.
// If abandon is not nil, it is first given that delivery's tag. What it does is in the same commit.
func (c *Client) Lost(reason error, abandon func(tag uint64)) {
	c.lostFor = reason
	isGateways := slices.ContainsFunc(gatewaysReasons, func(err error) bool { return errors.Is(reason, err) })
	if c.closed || isGateways || c.broker.HasLostStore() {
		return
	}
	c.halt()
	var holder *Channel
	var suspect queue.Unacked
	for _, channel := range c.channels.Items() {
		oldest, ok := channel.Oldest()
		if ok && (holder == nil || oldest.Before(&suspect)) {
			holder, suspect = channel, oldest
		}
	}
	if holder == nil || !suspect.CountLoss() {
		return
	}
	dead := holder.TakeKeepingPlace(suspect.Tag())
	if abandon != nil && len(dead) > 0 {
		abandon(suspect.Tag())
	}
	c.deadLetter(dead, "")
}

// halt stops the deliveries of a client that is about to close, and aborts its transactions.
func (c *Client) halt() {
	for _, channel := range c.channels.Items() {
		channel.Pause() // none of them must be handed what another one requeues
	}
	for c.transactions.Len() > 0 {
		c.transactions.Items()[0].Abort()
	}
}

// Close requeues what the client has not acknowledged, ends its subscriptions, and publishes its will if
// it still has one. Replies that are due still reach the connection. Close may be called more than once.
func (c *Client) Close() {
	c.stopWaiting()
	c.halt()
	for c.channels.Len() > 0 {
		c.channels.Items()[0].Close()
	}
	if !c.closed {
		c.closed = true
		c.farewell()
		c.endListings()
		if c.session != nil {
			c.session.leave()
		}
		c.endTemporaries()
		c.releaseDurableID()
		c.logout()
	}
	c.endBatch()
}
