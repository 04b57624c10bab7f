package link

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// Each end sends a heartbeat this many times in a bridge's timeout.
const beatsPerTimeout = 4

// These are reasons for which a connection ends.
var (
	ErrSelf       = errors.New("the bridge dials its own gateway; set peers to another gateway's bridge:// listener")
	ErrReplaced   = errors.New("the peer connected again")
	errNotReading = errors.New("the peer has stopped reading")
)

// A refusal is the reason that the peer has given for closing.
type refusal string

func (r refusal) Error() string { return "the peer says: " + string(r) }

// A Conn is one connection of a link. Its exported methods may be called from any goroutine, unless
// they say otherwise. The rest belongs to its reader, which is the goroutine that has accepted or dialled it.
type Conn struct {
	// Socket and Bridge never change. Bridge is nil if the peer has dialled.
	Socket *transport.Conn
	Bridge *Bridge

	env    *Env
	writer *core.BridgeWriter
	probes probes
	upAt   atomic.Pointer[time.Time] // is set once the first demand has been exchanged
	closed chan struct{}

	hasPreamble bool

	// Attach sets these.
	link     *Link
	settings wire.Settings
	grants   *Grants
	sender   *sender   // is nil unless messages leave
	receiver *receiver // is nil unless messages come
	// out and in are nil unless this gateway is a leaf, and the peer its hub.
	out, in *renaming

	update      routing.Update // is the one whose last frame has yet to come
	updateBytes int
	nextProbe   uint64 // is the id of the peer's probe of the next update, or 0
}

func (env *Env) newConn(socket *transport.Conn, bridge *Bridge) *Conn {
	return &Conn{
		Socket: socket, Bridge: bridge, env: env, writer: env.Broker.NewWriter(),
		probes: probes{socket: socket, answering: &env.answering}, closed: make(chan struct{}),
	}
}

// Accept serves a connection that a peer has opened, until it ends. It reports whether the peer was given a link.
func (env *Env) Accept(socket *transport.Conn, helloTimeout time.Duration) (joined bool, err error) {
	c := env.newConn(socket, nil)
	err = c.run(helloTimeout)
	return c.link != nil, err
}

// run serves the connection, closes it, and returns why it has ended.
func (c *Conn) run(helloTimeout time.Duration) error {
	c.Socket.AwaitLogin(helloTimeout, func(within time.Duration) error {
		return fmt.Errorf("the peer did not answer as a bridge within %s", within)
	})
	if c.Bridge != nil {
		c.send(c.hello().Append(wire.AppendPreamble(nil)))
	}
	err := c.Socket.Serve(c)
	if errors.Is(err, transport.ErrIdle) {
		err = fmt.Errorf("nothing came for %s, the bridge's timeout", c.settings.Timeout)
	}
	if c.link != nil {
		c.leave(err)
	}
	_, isPeers := errors.AsType[refusal](err)
	if !isPeers && !transport.IsOrderly(err) {
		if !c.hasPreamble && c.Bridge == nil {
			c.send(wire.AppendPreamble(nil))
		}
		c.send(wire.AppendRefusal(nil, err.Error()))
	}
	c.Socket.Close()
	return err
}

// send may be called from any goroutine.
func (c *Conn) send(frames []byte) {
	c.Socket.Reply(frames)
	c.Socket.Flush()
}

// Tell sends frames without ever blocking. If the peer has stopped reading, it ends the connection instead.
func (c *Conn) Tell(frames []byte) { c.Socket.Tell(frames, errNotReading) }

func (c *Conn) hello() *wire.Hello {
	env := c.env
	h := &wire.Hello{Gateway: env.Gateway, Identity: env.Broker.Identity(), Epoch: env.Epoch}
	if c.Bridge != nil {
		h.Settings, h.User, h.Password = settingsAtHub(c.Bridge.Settings), c.Bridge.User, c.Bridge.Password
		h.Bridges = env.Host.DialledBridges()
		return h
	}
	h.Settings.Leaf = c.settings.Leaf
	if c.grants != nil {
		h.Settings.Limited, h.Settings.Granted, h.Settings.Exclude = true, c.grants.Publish, c.grants.Deny
	}
	return h
}

// Handle implements transport.Handler.
func (c *Conn) Handle(input []byte) (consumed int, err error) {
	if !c.hasPreamble {
		consumed, err = wire.ReadPreamble(input)
		if consumed == 0 {
			return 0, err
		}
		c.hasPreamble = true
		if c.Bridge == nil {
			c.send(wire.AppendPreamble(nil))
		}
	}
	for {
		limit := wire.FrameLimit
		if c.link == nil {
			limit = wire.HelloLimit
		}
		t, payload, length, err := wire.Read(input[consumed:], limit)
		if length == 0 {
			return consumed, err
		}
		err = c.handleFrame(t, payload)
		if errors.Is(err, field.ErrMalformed) {
			err = fmt.Errorf("a frame of type %d cannot be read: %w", t, err)
		}
		if err != nil {
			return consumed, err
		}
		consumed += length
	}
}

func (c *Conn) handleFrame(t wire.Type, payload []byte) error {
	sends, receives := c.sender != nil, c.receiver != nil
	if receives && (t == wire.TypeNumbered || t == wire.TypeTransient) {
		return c.receiver.receive(t, payload)
	}
	r := field.Read(payload)
	switch {
	case t == wire.TypeRefusal:
		return refusal(fmt.Sprintf("%.500s", r.Text()))
	case t == wire.TypeHello && c.link == nil:
		return c.join(payload)

	case t == wire.TypeStart && receives && !c.receiver.started:
		c.receiver.start(ReadProgress(&r))
		c.markUp()
	case t == wire.TypeHeard && receives:
		c.probes.heard(r.Uint())
	case t == wire.TypeBarrier && receives:
		return c.passBarrier(payload)

	case t == wire.TypeResume && sends:
		c.sender.peerHas = ReadProgress(&r)
	case t == wire.TypeProbe && sends:
		c.takeProbe(r.Uint())
	case t == wire.TypeUpdate && sends:
		return c.takeUpdate(payload)
	case t == wire.TypeSynced && sends && !c.sender.isStarted():
		return c.sender.start()
	case t == wire.TypeAck && sends:
		return c.sender.acknowledged(r.Uint())
	case t == wire.TypeWindow && sends:
		return c.sender.setWindow(payload)
	case t == wire.TypePause && sends:
		c.link.credits.paused.Store(r.Bool())

	case t == wire.TypeFetched && c.link != nil:
		c.probes.finish(r.Uint())
	case t == wire.TypeRetire && c.link != nil:
		return c.takeRetirement(payload)
	case (t == wire.TypeBeat || t >= wire.Optional) && c.link != nil:
	default:
		return fmt.Errorf("a frame of type %d is not expected here", t)
	}
	return r.Err()
}

// ReadProgress reads the fields that Progress.Append writes.
func ReadProgress(r *field.Reader) Progress {
	return Progress{Identity: r.Uint(), Outbox: r.Uint(), Received: r.Uint()}
}

// Append appends the fields of a Progress.
func (p Progress) Append(w field.Writer) field.Writer {
	return w.Uint(p.Identity).Uint(p.Outbox).Uint(p.Received)
}

func (p Progress) frame(t wire.Type) []byte { return wire.End(p.Append(wire.Begin(nil, t)), 0) }

// EndBatch implements transport.Handler.
func (c *Conn) EndBatch() error {
	if c.receiver != nil {
		c.receiver.endBatch()
	}
	err := c.writer.Flush()
	if c.sender != nil {
		c.sender.endBatch()
	}
	return err
}

// join asks the host for a link, now that the peer has said who it is.
func (c *Conn) join(payload []byte) error {
	hello, err := wire.ReadHello(payload, c.Bridge == nil)
	if err != nil {
		return err
	}
	if hello.Identity == c.env.Broker.Identity() && hello.Epoch == c.env.Epoch {
		return ErrSelf
	}
	if c.Bridge != nil && c.Bridge.Leaf {
		if err := c.becomeLeaf(&hello); err != nil {
			return err
		}
	}
	if err := c.env.Host.Join(c, &hello); err != nil {
		return err
	}
	c.Socket.LoggedIn()
	c.Socket.SetIdleTimeout(c.settings.Timeout)
	return nil
}

// becomeLeaf begins the renaming of a leaf's frames, with the hub's Hello.
func (c *Conn) becomeLeaf(hub *wire.Hello) error {
	if !hub.Settings.Leaf {
		return errors.New("the peer's release knows no leaves; upgrade it, or remove leaf from the bridge")
	}
	prefix := c.Bridge.Prefix
	c.out, c.in = toHub(c.env.Gateway, hub.Gateway, prefix), fromHub(c.env.Gateway, hub.Gateway, prefix)
	hub.Settings.Granted, hub.Settings.Exclude = filtersAtLeaf(hub.Settings.Granted, prefix), filtersAtLeaf(hub.Settings.Exclude, prefix)
	return nil
}

// MoveTo hands a connection that has no link yet to another part of the gateway's network. It is called from Host.Join.
func (c *Conn) MoveTo(env *Env) { c.env, c.probes.answering = env, &env.answering }

// Outgoing returns an update as the peer is to be told it.
func (c *Conn) Outgoing(u *routing.Update) *routing.Update { return c.out.update(u) }

// Attach makes the connection a link's. It is called from Host.Join. grants is nil if the peer may send anything.
// If messages come by the link, Attach calls sendDemand, which must Tell the peer what this side of the network wants.
func (c *Conn) Attach(l *Link, settings wire.Settings, grants *Grants, sendDemand func()) {
	c.link, c.settings, c.grants = l, settings, grants
	if c.Bridge == nil {
		c.send(c.hello().Append(nil))
	}
	if l.Sends(&settings) {
		c.sender = &sender{conn: c}
	}
	if l.Receives(&settings) {
		c.receiver = newReceiver(c)
		c.send(l.Progress.frame(wire.TypeResume))
		c.send(wire.Append(nil, wire.TypeProbe, firstProbe))
		sendDemand()
		c.send(wire.Append(nil, wire.TypeSynced))
	}
	// The heartbeats begin here, since the host may wait for its disk before it returns from Join.
	go c.beat(settings.Timeout / beatsPerTimeout)
}

// Link returns the link that the connection has been attached to.
func (c *Conn) Link() *Link { return c.link }

// beat has a goroutine of its own, so that heartbeats go on while the reader is held up.
func (c *Conn) beat(interval time.Duration) {
	frame := wire.Append(nil, wire.TypeBeat)
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-c.closed:
			return
		case <-tick.C:
			c.Socket.Beat(frame)
		}
	}
}

// IsUp reports whether every direction of the connection has started.
func (c *Conn) IsUp() bool { return c.upAt.Load() != nil }

// markUp is called when either direction has started.
func (c *Conn) markUp() {
	isStarting := c.sender != nil && !c.sender.isStarted() || c.receiver != nil && !c.receiver.started
	if isStarting || c.IsUp() {
		return
	}
	c.upAt.Store(new(time.Now()))
	c.env.Log.Info().Str("bridge", c.settings.Name).Str("peer", c.link.Peer).Stringer("address", c.Socket.RemoteAddr()).Msg("a link is up")
}

// takeUpdate adds a frame to the peer's next update, and hands a complete update to the host.
func (c *Conn) takeUpdate(payload []byte) error {
	c.updateBytes += len(payload)
	if c.updateBytes > wire.FrameLimit {
		return fmt.Errorf("the peer describes a gateway's demand in more than %d bytes", wire.FrameLimit)
	}
	more, err := wire.ReadUpdate(&c.update, payload)
	if more || err != nil {
		return err
	}
	var echo *Echo
	if c.nextProbe != 0 {
		echo = c.echoTo(c.nextProbe)
	}
	update := c.update
	c.update, c.updateBytes, c.nextProbe = routing.Update{}, 0, 0
	c.env.Host.Apply(c.link, c.in.update(&update), echo)
	return nil
}

func (c *Conn) takeRetirement(payload []byte) error {
	r, err := wire.ReadRetirement(payload)
	if err == nil {
		c.env.Host.Retire(c.link, r)
	}
	return err
}

// Replace ends an attached connection, and waits until another can take its link.
func (c *Conn) Replace() {
	c.Socket.Interrupt(ErrReplaced)
	<-c.closed
}

// leave ends the connection's part in its link. What it has received is on disk before another can take the link.
func (c *Conn) leave(why error) {
	l := c.link
	l.buffer.Store(nil)
	c.env.Host.Down(l)
	c.probes.close()
	l.acks.close()
	if c.receiver != nil {
		c.receiver.endBatch()
	}
	c.writer.Close()
	_ = c.writer.Sync() // if that fails, the host gives the link to no other connection
	if c.receiver != nil {
		c.receiver.control.stop()
	}
	c.env.Host.Release(c, why)
	close(c.closed)
}

// Describe says why a connection has ended. It leaves out what differs between two tries that failed for one reason.
func Describe(why error) string {
	if transport.IsOrderly(why) {
		return "the connection was closed"
	}
	return why.Error()
}
