package openwire

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
	"github.com/trestle-mq/trestle/protocols/transport"
)

const (
	// These are the times that the gateway offers for keep-alives. Where a client offers a shorter one, that holds.
	maxInactivity = 30 * time.Second
	initialDelay  = 10 * time.Second
	// minKeepAlive keeps a client from making the gateway spin.
	minKeepAlive = 10 * time.Millisecond

	// After a refused login the socket stays open for refusalGrace, so that the client reads why before it sees the end.
	refusalGrace = 2 * time.Second
	// A client that has reconnected replays its state at once, and reads no response to that. So for replayRefusalTime,
	// or until its first message or acknowledgement, a refusal also goes to its ExceptionListener.
	replayRefusalTime = 2 * time.Second
	// maxUnused is how many connections may be without a login for longer than limits.connect_timeout.
	maxUnused = 1000
	// maxConnectionID bounds the text that every message of a connection bears.
	maxConnectionID = 1024
)

var keepAliveFrame = command.AppendKeepAlive(nil)

// A login is the state of a JMS connection. One socket may have several, one after another. connection.mu guards it.
type login struct {
	id   []byte // never changes
	user string // is its core.Client.Scope, and never changes
	conn *transport.Conn
	// ended is closed once all that the login has done is submitted, so that another may take its id.
	ended chan struct{}
	// firstTag is below the tag of each of its deliveries. It comes from the clock, so that the client's earlier logins have had other tags.
	firstTag uint64

	// audit is nil unless the client uses the failover transport, and so may send a message again.
	audit        *core.Audit
	consumers    map[memberID]*consumer
	windowed     map[memberID]struct{} // are the producers that have a window
	transactions map[int64]*transaction
	temporaries  map[name.Name]struct{}
	waiting      waitingSends
}

// A memberID tells a producer or a consumer from the others of its connection.
type memberID struct{ session, value int64 }

func memberOf(id *command.ID) memberID { return memberID{id.Session, id.Value} }

// checkOwns refuses an id that is null, or is that of another connection.
func (l *login) checkOwns(id *command.ID) error {
	if !bytes.Equal(id.Connection, l.id) {
		return fmt.Errorf("the command names connection %.100q, and this one is %.100q", id.Connection, l.id)
	}
	return nil
}

// negotiate answers the client's first frame.
func (c *connection) negotiate(frame []byte) error {
	theirs, err := command.DecodeWireFormat(frame)
	if err != nil {
		return err
	}
	ours := command.WireFormatInfo{Version: command.NewestVersion, MaxInactivity: maxInactivity.Milliseconds(), InitialDelay: initialDelay.Milliseconds()}
	c.conn.Reply(command.AppendWireFormat(nil, ours, "Trestle", c.server.Version))
	c.version = min(max(theirs.Version, 1), ours.Version)
	if c.version < command.OldestVersion {
		return fmt.Errorf("the client speaks OpenWire version %d, and the gateway %d to %d; use a newer ActiveMQ client, such as 5.17",
			theirs.Version, command.OldestVersion, command.NewestVersion)
	}
	c.decoder.SetVersion(c.version)
	c.conn.Reply(command.AppendBrokerInfo(nil, c.server.Gateway))
	if theirs.MaxInactivity > 0 {
		timeout := time.Duration(min(theirs.MaxInactivity, ours.MaxInactivity)) * time.Millisecond
		delay := time.Duration(min(max(theirs.InitialDelay, 0), ours.InitialDelay)) * time.Millisecond
		c.keepAlive = startKeepAlive(c.conn, timeout, delay)
	}
	return nil
}

// A keepAlive sends a frame three times in each timeout, and ends a connection that is silent for a whole one.
type keepAlive struct {
	mu    sync.Mutex
	timer *time.Timer // is nil once it has been stopped
}

// startKeepAlive begins to watch the client only after delay, since the client sends nothing before that.
func startKeepAlive(conn *transport.Conn, timeout, delay time.Duration) *keepAlive {
	interval := max(timeout/3, minKeepAlive)
	watchFrom := time.Now().Add(delay)
	isWatching := false
	k := new(keepAlive)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer = time.AfterFunc(interval, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.timer == nil {
			return
		}
		if !isWatching && !time.Now().Before(watchFrom) {
			isWatching = true
			conn.SetIdleTimeout(timeout)
		}
		conn.Beat(keepAliveFrame)
		k.timer.Reset(interval)
	})
	return k
}

// stop may be called on nil.
func (k *keepAlive) stop() {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.timer.Stop()
	k.timer = nil
}

// awaitLogin gives the connection the usual time to log in. A JMS connection sends its login only when a program first
// uses it, which a pool may put off for hours. So a limited number of those that have agreed on a version may stay.
func (c *connection) awaitLogin() {
	timeout := c.server.Limits.Load().ConnectTimeout
	var timer *time.Timer
	timer = time.AfterFunc(timeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.connectTimer != timer {
			return
		}
		c.isUnused = true
		if c.server.unused.Add(1) > maxUnused || c.version == 0 {
			c.conn.Interrupt(limit.ConnectTimeout.Errorf("no login came within limits.connect_timeout (%s); start a JMS connection when it is made", timeout))
		}
	})
	c.connectTimer = timer
}

// stopAwaitingLogin undoes awaitLogin.
func (c *connection) stopAwaitingLogin() {
	if c.connectTimer != nil {
		c.connectTimer.Stop()
		c.connectTimer = nil
	}
	if c.isUnused {
		c.isUnused = false
		c.server.unused.Add(-1)
	}
}

// connect logs the client in. After most refusals it may try again, as a program does that has chosen a client id which is in use.
func (c *connection) connect(info command.ConnectionInfo) error {
	if err := c.decoder.Err(); err != nil {
		return err
	}
	if c.login != nil { // the failover transport may send it twice
		return c.login.checkOwns(&info.ID)
	}
	// The replies to an earlier login go first.
	if err := c.client.Sync(); err != nil {
		return core.ErrStopped
	}
	c.client = c.server.Broker.Connect(c)
	if info.Reconnects {
		c.replaysUntil = time.Now().Add(replayRefusalTime)
	}
	err := c.logIn(&info)
	if err == nil {
		c.client.Welcome()
		c.stopAwaitingLogin()
		return nil
	}
	c.logout(false)
	if errors.Is(err, access.ErrBadLogin) || errors.Is(err, access.ErrBusy) || info.Reconnects {
		// Each guess of a password needs a new connection. A client that replays its state cannot try again.
		c.loginFailure = err
		c.stopAwaitingLogin()
		c.connectTimer = time.AfterFunc(refusalGrace, func() { c.conn.Interrupt(err) })
	}
	return err
}

func (c *connection) logIn(info *command.ConnectionInfo) (err error) {
	id := info.ID.Connection
	if len(id) == 0 || len(id) > maxConnectionID || !utf8.Valid(id) || bytes.ContainsFunc(id, unicode.IsControl) {
		return fmt.Errorf("connection id %.100q must be printable text of 1 to %d bytes", id, maxConnectionID)
	}
	who := core.Identity{
		Protocol: protocols.OpenWire.Name, Version: fmt.Sprint(c.version), ID: string(info.ClientID), Address: c.conn.RemoteAddr().String(),
	}
	credentials := c.conn.Credentials(string(info.User), info.Password)
	if err := c.client.Login(who, credentials); err != nil {
		return err
	}
	l := &login{
		id: bytes.Clone(id), user: c.client.Scope(), conn: c.conn, ended: make(chan struct{}),
		firstTag: uint64(time.Now().UnixMicro()) << 10,
	}
	if err := c.server.logins.claim(l); err != nil {
		return err
	}
	c.login = l
	c.client.ShareTags(l.firstTag)
	if who.ID != "" {
		err = c.client.ClaimID(who.ID)
	}
	if errors.Is(err, core.ErrInUse) {
		return as(command.InvalidClientIDException, err)
	}
	if err == nil && info.FaultTolerant {
		l.audit, err = c.client.OpenAudit(string(id), info.Reconnects)
	}
	return err
}

// logout ends all that the connection has in the core. saidGoodbye says that the client will not come back with the same id.
func (c *connection) logout(saidGoodbye bool) {
	l := c.login
	if l == nil {
		c.client.Close()
		return
	}
	c.dropWaitingSends()
	for _, s := range l.consumers {
		s.stop()
	}
	switch {
	case l.audit != nil && saidGoodbye:
		l.audit.Discard()
	case l.audit != nil:
		l.audit.Save()
	}
	c.server.temporaries.leave(c, l.audit != nil && !saidGoodbye)
	c.client.Close()
	c.login = nil
	c.server.logins.release(l)
}

// logins holds the login of every connection, by its id.
type logins struct {
	mu   sync.Mutex
	byID map[string]*login
}

// claim gives a login its id. A client that connects again replaces its old connection, whose socket may still look alive.
func (all *logins) claim(l *login) error {
	for {
		all.mu.Lock()
		holder := all.byID[string(l.id)]
		if holder == nil {
			if all.byID == nil {
				all.byID = map[string]*login{}
			}
			all.byID[string(l.id)] = l
		}
		all.mu.Unlock()
		if holder == nil {
			return nil
		}
		if holder.user != l.user {
			return limit.Grant.Errorf("%w: connection id %.100q belongs to another user", access.ErrDenied, l.id)
		}
		holder.conn.Interrupt(core.ErrTakenOver)
		<-holder.ended
	}
}

func (all *logins) release(l *login) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byID, string(l.id))
	close(l.ended)
}

// remove ends a connection, a session, a producer or a consumer.
func (c *connection) remove(info command.RemoveInfo) error {
	l, id := c.login, &info.ID
	if err := l.checkOwns(id); err != nil {
		return err
	}
	switch id.Type {
	case command.TypeProducerID:
		delete(l.windowed, memberOf(id))
	case command.TypeConsumerID:
		c.server.temporaries.unwatch(c, memberOf(id))
		if s := l.consumers[memberOf(id)]; s != nil {
			c.closeConsumers([]*consumer{s}, info.LastDelivered)
		}
	case command.TypeSessionID:
		c.closeSessions(func(session int64) bool { return session == id.Session }, info.LastDelivered)
	default:
		c.closeSessions(func(int64) bool { return true }, info.LastDelivered)
		// A program that sends and then closes expects its messages to arrive.
		if !l.waiting.isEmpty() {
			return limit.ErrWait
		}
		c.logout(true)
		c.awaitLogin()
		c.client.Barrier() // the response also stands for the acknowledgements
	}
	return nil
}

// closeSessions rolls back the transactions of some sessions, which the client leaves to its broker, and closes their producers and consumers.
func (c *connection) closeSessions(picks func(session int64) bool, lastDelivered int64) {
	l := c.login
	for id, t := range l.transactions {
		if t.isUsed && picks(t.session) {
			c.rollBack(id)
		}
	}
	for producer := range l.windowed {
		if picks(producer.session) {
			delete(l.windowed, producer)
		}
	}
	var consumers []*consumer
	for id, s := range l.consumers {
		if picks(id.session) {
			consumers = append(consumers, s)
		}
	}
	c.closeConsumers(consumers, lastDelivered)
}
