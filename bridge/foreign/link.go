package foreign

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/bridge/redial"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// goodbyeTime is how long a bridge that is stopping waits for its last confirmations, which would otherwise become duplicates.
const goodbyeTime = time.Second

// A link is one running bridge. It outlives its connections.
type link struct {
	opts   *Options
	bridge *Bridge
	log    zerolog.Logger
	loop   *redial.Loop
	counts *counts
	// limiter is nil unless the bridge has a PublishRate.
	limiter *rate.Limiter
	echoes  echoes
	// suspects belongs to the sender of the present connection.
	suspects  suspects
	crossings crossings
	// owesRetained says that the peer has begun a new session, and the retained values have not been queued for it yet.
	// It outlasts a connection that ends early, since the next one finds the session present. It belongs to the sender too.
	owesRetained bool
	current      atomic.Pointer[connection] // is nil while the bridge is down
}

// counts run from the gateway's start.
type counts struct{ out, in, refused atomic.Int64 }

func newLink(opts *Options, b *Bridge) *link {
	l := &link{opts: opts, bridge: b, counts: new(counts), crossings: crossings{}, log: opts.Log.With().Str("bridge", b.Name).Logger()}
	if b.PublishRate > 0 {
		// A burst of a hundredth makes up for late timers, and keeps any one second within the peer's limit but for that much.
		l.limiter = rate.NewLimiter(rate.Limit(b.PublishRate), max(b.PublishRate/100, 1))
	}
	l.loop = redial.New(context.Background(), redial.Options{
		Bridge: b.Name, Log: opts.Log, Peers: b.Peers, Serve: l.serve, IsDeposed: opts.Broker.HasLostStore,
	})
	return l
}

func (l *link) run() {
	l.publishState("0")
	l.loop.Run()
}

// serve runs one connection to its end.
func (l *link) serve(ctx context.Context, peer string) (upFor time.Duration, reason string) {
	dial := func(ctx context.Context) (net.Conn, error) { return l.opts.Dial(ctx, l.bridge.Name, peer) }
	loggingIn, cancel := context.WithTimeout(ctx, l.bridge.Timeout)
	conn, err := l.opts.Drivers[l.bridge.Protocol](loggingIn, l.bridge, dial)
	cancel()
	if err != nil {
		return 0, describe(err)
	}
	c := l.newConnection(conn, peer)
	err = c.run(ctx)
	if c.upAt.IsZero() {
		return 0, describe(err)
	}
	l.current.Store(nil)
	l.publishState("0")
	if ctx.Err() == nil {
		l.log.Warn().Str("peer", peer).Str("reason", describe(err)).Msg("a link is down")
	}
	return max(time.Since(c.upAt), 1), describe(err)
}

func describe(err error) string {
	if isHangup(err) {
		return "the peer closed the connection"
	}
	return redial.Describe(err)
}

// publishState sets the retained value of the bridge's StateTopic at this gateway.
func (l *link) publishState(state string) {
	if l.bridge.StateTopic.Path == "" || l.opts.Broker.HasLostStore() {
		return
	}
	c := l.newClient()
	defer c.Close()
	c.AllowBridgeState()
	m := message.Message{Dest: l.bridge.StateTopic, QoS: 1, Retain: true, Priority: message.DefaultPriority, Body: []byte(state)}
	if err := c.publish(&m); err != nil {
		l.log.Warn().Err(err).Msg("cannot publish a bridge's state")
	}
}

func (l *link) status() bridge.Status {
	b := l.bridge
	s := bridge.Status{
		Name: b.Name, Peer: b.Peers[0], Protocol: b.Protocol, Dialled: true, Reason: l.loop.Failure(),
		MessagesOut: l.counts.out.Load(), MessagesIn: l.counts.in.Load(), Refused: l.counts.refused.Load(),
	}
	var queues []name.Name
	for _, r := range b.Routes {
		s.Routes = append(s.Routes, bridge.Route{Local: r.Local(), Remote: r.Remote(), In: r.In, Out: r.Out})
		s.Sends, s.Receives = s.Sends || r.Out, s.Receives || r.In
		if r.Out && r.Match.Kind == name.Queue {
			queues = append(queues, r.Local())
		}
	}
	s.Duplex = s.Sends && s.Receives
	s.Backlog = l.opts.Broker.OutboundDepth(b.Name, queues)
	if c := l.current.Load(); c != nil {
		s.Up, s.Peer, s.Reason = true, c.peer, ""
		s.Stalled, s.InDoubt = c.receiver.stalledBy(), c.sender.unconfirmed()
	}
	return s
}

// subscriptions returns what the inward routes ask of the peer. A filter that another covers is left out, or its messages might come twice.
func (b *Bridge) subscriptions() (list []Subscription) {
	for _, r := range b.Routes {
		if !r.In {
			continue
		}
		added := Subscription{r.Remote(), r.QoS}
		at := slices.IndexFunc(list, func(s Subscription) bool { return s.Filter.Covers(added.Filter) })
		if at >= 0 {
			list[at].QoS = max(list[at].QoS, added.QoS)
			continue
		}
		list = slices.DeleteFunc(list, func(s Subscription) bool {
			isCovered := added.Filter.Covers(s.Filter)
			if isCovered {
				added.QoS = max(added.QoS, s.QoS)
			}
			return isCovered
		})
		list = append(list, added)
	}
	return list
}

// A connection is one Conn, with what sends and receives on it. It implements Handler.
type connection struct {
	link     *link
	conn     Conn
	peer     string
	terms    Terms
	sender   *sender
	receiver *receiver
	upAt     time.Time // belongs to the goroutine of Conn.Serve, until that has returned

	subscribed chan struct{}
	// failed ends with the first error of any of the connection's goroutines.
	failed context.Context
	fail   context.CancelCauseFunc
}

func (l *link) newConnection(conn Conn, peer string) *connection {
	c := &connection{link: l, conn: conn, peer: peer, terms: conn.Terms(), subscribed: make(chan struct{})}
	l.echoes.resume(c.terms.NewSession)
	l.owesRetained = l.owesRetained || c.terms.NewSession
	c.failed, c.fail = context.WithCancelCause(context.Background())
	c.sender, c.receiver = newSender(c), newReceiver(c)
	return c
}

// run serves the connection until it fails or ctx ends, and returns why.
func (c *connection) run(ctx context.Context) error {
	var reading, working sync.WaitGroup
	var readErr error
	reading.Go(func() {
		readErr = c.conn.Serve(c.link.bridge.subscriptions(), c)
		c.fail(readErr)
	})
	stopping, stop := context.WithCancel(ctx)
	defer stop()
	working.Go(func() { c.sender.run(stopping) })
	working.Go(func() { c.receiver.run(stopping) })

	var closing sync.Once
	abort := func() { closing.Do(func() { c.conn.Close(false) }) }
	select {
	case <-c.failed.Done():
		stop()
		abort()
	case <-ctx.Done():
	}
	deadline := time.AfterFunc(goodbyeTime, abort)
	working.Wait()
	deadline.Stop()
	closing.Do(func() { c.conn.Close(true) })
	reading.Wait()

	why := context.Cause(c.failed)
	if _, isRefusal := errors.AsType[*Refusal](readErr); isRefusal { // a failed write may have come first, and says less
		why = readErr
	}
	if ctx.Err() != nil {
		why = context.Cause(ctx)
	}
	c.sender.close(why)
	return why
}

// Subscribed implements Handler.
func (c *connection) Subscribed() {
	c.upAt = time.Now()
	close(c.subscribed)
	c.link.current.Store(c)
	c.link.publishState("1")
	c.link.log.Info().Str("peer", c.peer).Bool("new_session", c.terms.NewSession).Msg("a link is up")
}

// Received implements Handler.
func (c *connection) Received(m *message.Message, token any) { c.receiver.add(m, token) }

// Left implements Handler.
func (c *connection) Left(dest name.Name, reason string) { c.receiver.noteLeft(dest, reason) }

// Confirmed implements Handler.
func (c *connection) Confirmed(tag uint64) {
	value := c.sender.settle(tag)
	if value != nil {
		c.receiver.add(value, confirmedValue{})
	}
}

// Refused implements Handler.
func (c *connection) Refused(tag uint64, reason string) {
	if tag != 0 {
		c.sender.refuse(tag, reason)
		return
	}
	c.link.counts.refused.Add(1)
	c.link.log.Warn().Str("peer", c.peer).Str("reason", reason).Msg("a bridge's peer has dropped a message of QoS 0")
}

// EndBatch implements Handler.
func (c *connection) EndBatch() {
	c.sender.endBatch()
	c.receiver.wake()
}

// A client is a bridge's handle on the broker.
type client struct {
	*core.Client
	name string
	// woken is signalled when a publish that has had to wait is to be tried again.
	woken chan struct{}
	text  []byte
}

func (l *link) newClient() *client {
	c := &client{name: l.bridge.Name, woken: make(chan struct{}, 1)}
	c.Client = l.opts.Broker.ConnectBridge(l.bridge.Name, clientConnection{c})
	return c
}

// publish is core.Client.Publish to m.Dest.
func (c *client) publish(m *message.Message) error {
	c.text = append(append(c.text[:0], byte(m.Dest.Kind)), m.Dest.Path...)
	address, err := c.Address(c.text)
	if err != nil {
		return err
	}
	return c.Publish(address, m)
}

// A clientConnection is the core.Connection of a client. It spells a name as its Kind and then its Path, so that every name has a spelling.
type clientConnection struct{ *client }

func (clientConnection) Resolve(names []name.Name, text string) ([]name.Name, error) {
	return append(names, name.Name{Kind: name.Kind(text[0]), Path: text[1:]}), nil
}

func (clientConnection) Reply([]byte)     {}
func (clientConnection) Flush()           {}
func (clientConnection) Evict(error)      {}
func (c clientConnection) Wake()          { signal(c.woken) }
func (c clientConnection) String() string { return "bridge " + c.name }

// signal wakes whoever waits on a channel that has room for one value.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
