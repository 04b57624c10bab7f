// Package openwire translates between OpenWire, the protocol of ActiveMQ's JMS clients, and the core.
//
// It covers JMS 1.1 without XA, and decides nothing about delivery. A command that is refused gets an exception, and the
// connection stays. Only a frame that cannot be read, or a failed login, ends it. docs/jms.md describes what programs see.
package openwire

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A Server is what all OpenWire connections share.
type Server struct {
	Broker *core.Broker
	Log    zerolog.Logger
	// Gateway is the gateway's name, and Version that of its release. Clients are told both.
	Gateway, Version string
	// Limits may be replaced at any time.
	Limits atomic.Pointer[Limits]

	logins      logins
	temporaries directory
	// unused counts the connections that are past their time to log in.
	unused atomic.Int64
	// waitingBytes is the size of the sends that wait for room, across all connections.
	waitingBytes atomic.Int64
}

// Limits are described in docs/configuration.md.
type Limits struct {
	command.Limits
	MaxConnectSize int
	ConnectTimeout time.Duration
	// MaxWaitingBytes bounds the sends that wait for room while their connections are read on.
	MaxWaitingBytes int64
}

// A connection is one client's socket.
type connection struct {
	server  *Server
	conn    *transport.Conn
	senders transport.Senders
	// retryDue says that a goroutine is about to retry the sends that wait.
	retryDue atomic.Bool

	// mu is held by the reader while it is at work, and by the goroutines that retry sends. It guards the rest, and comes before the core's locks.
	mu      sync.Mutex
	client  *core.Client
	decoder command.Decoder
	version int32 // is 0 until the two sides have agreed on one
	// discarding is how much is left of a frame that is too long.
	discarding int

	connectTimer *time.Timer
	isUnused     bool // says that it counts in Server.unused
	keepAlive    *keepAlive
	// login is nil unless the client is logged in. loginFailure is set once it has been refused for good.
	login        *login
	loginFailure error

	// replaysUntil is set while the failover transport may be replaying the client's state. Nobody reads the responses to that.
	replaysUntil time.Time

	// knowsTemporaries says that the client has been sent its user's temporary destinations. That list can be long, and is sent once.
	knowsTemporaries bool

	sending send
	ack     command.MessageAck
	scratch []byte
}

// Serve speaks OpenWire on conn until that ends, and closes it. It may return sooner, as Conn.Run does.
func (s *Server) Serve(conn *transport.Conn) {
	c := &connection{server: s, conn: conn}
	c.client = s.Broker.Connect(c)
	c.mu.Lock()
	c.awaitLogin()
	c.mu.Unlock()
	conn.OnRoom(c.senders.Resume)
	conn.Run(c, c.close)
}

// Handle implements transport.Handler.
func (c *connection) Handle(input []byte) (consumed int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == 0 && !command.MayBegin(input) {
		return 0, fmt.Errorf("the client does not speak OpenWire: it began with %.20q; connect it to a listener of its own protocol", input)
	}
	limits := c.server.Limits.Load()
	for {
		length, err := c.handleNext(input[consumed:], limits)
		if errors.Is(err, limit.ErrWait) {
			if c.conn.HasHungUp() {
				c.client.Hangup()
			}
			return consumed, transport.ErrRetry
		}
		consumed += length
		if length == 0 || err != nil {
			return consumed, err
		}
	}
}

// handleNext acts on the frame that input begins with, and returns how much it has consumed. That is 0 if more has to come first.
func (c *connection) handleNext(input []byte, limits *Limits) (consumed int, err error) {
	if c.discarding > 0 {
		consumed = min(c.discarding, len(input))
		c.discarding -= consumed
		return consumed, nil
	}
	length := command.FrameLength(input)
	switch {
	case c.login == nil && c.loginFailure == nil && length > limits.MaxConnectSize:
		return 0, limit.ConnectSize.Errorf("a frame before the login has %d bytes, and may have %d; shorten it, or raise limits.max_connect_size",
			length, limits.MaxConnectSize)
	case c.login == nil && length > limits.MaxConnectSize:
		return 0, c.loginFailure
	case length > limits.maxFrame():
		return c.refuseLongFrame(input, length, limits)
	case length == 0 || length > len(input):
		return 0, nil
	case c.version == 0:
		return length, c.negotiate(input[:length])
	default:
		return length, c.handle(input[:length], limits)
	}
}

// maxFrame is the longest frame that may hold a message within the limits. Java's text can be twice as long as its UTF-8.
func (l *Limits) maxFrame() int { return 2*(l.MaxBody+l.MaxHeaderBytes) + longFrameHead }

// longFrameHead is enough of a message's frame to have its destination, its transaction and its id.
const longFrameHead = 512 << 10

// refuseLongFrame answers a message that is too long to be kept in memory, and has the rest of it skipped.
func (c *connection) refuseLongFrame(input []byte, length int, limits *Limits) (consumed int, err error) {
	if len(input) < longFrameHead {
		return 0, nil
	}
	refusal := errBodyTooLong(limits)
	h := c.decoder.Begin(input[:longFrameHead])
	if c.login == nil || !h.Type.IsMessage() {
		return 0, refusal
	}
	var m command.Message
	c.decoder.MessageHead(&m)
	if err := c.decoder.Err(); err != nil {
		return 0, err
	}
	c.sending.begin(h, &m, int32(min(length, 1<<30)))
	c.finishSend(&c.sending, refusal)
	c.discarding = length - longFrameHead
	return longFrameHead, nil
}

// handle acts on one command. An error that it returns ends the connection, unless it is limit.ErrWait.
func (c *connection) handle(frame []byte, limits *Limits) error {
	d := &c.decoder
	h := d.Begin(frame)
	if c.login != nil && h.Type.IsMessage() {
		c.replaysUntil = time.Time{}
		return c.send(h, limits)
	}
	var refusal error
	switch {
	case h.Type == command.TypeShutdown:
		return transport.ErrDone
	case h.Type == command.TypeBrokerInfo:
		return errors.New("the peer is an ActiveMQ broker, and a network connector cannot join a gateway; use a [[bridge]] between gateways")
	case h.Type == command.TypeKeepAlive:
		if h.ResponseRequired {
			c.conn.Reply(keepAliveFrame)
		}
		return d.Err()
	case h.Type == command.TypeWireFormatInfo, h.Type == command.TypeConnectionControl:
		// These ask for nothing that the gateway has to do.
	case c.loginFailure != nil:
		c.respondQuietly(h, c.loginFailure)
		return d.Err()
	case h.Type == command.TypeConnectionInfo:
		refusal = c.connect(d.ConnectionInfo())
	case c.login == nil:
		// The failover transport replays a client's consumers even though its ConnectionInfo has been refused.
		c.respondQuietly(h, errors.New("the connection is not logged in"))
		return d.Err()
	default:
		return c.handleLoggedIn(h)
	}
	return c.finish(h, refusal)
}

// handleLoggedIn acts on a command that needs a login, and is no message. Each handler does nothing if its command cannot be read.
func (c *connection) handleLoggedIn(h command.Header) error {
	d := &c.decoder
	var refusal error
	switch h.Type {
	case command.TypeMessageAck:
		c.replaysUntil = time.Time{}
		d.MessageAck(&c.ack)
		refusal = ifRead(c, &c.ack, c.acknowledge)
	case command.TypeMessagePull:
		refusal = ifRead(c, d.MessagePull(), c.pull)
	case command.TypeTransactionInfo:
		return c.transact(h, d.TransactionInfo())
	case command.TypeConsumerInfo:
		return c.subscribe(h, d.ConsumerInfo())
	case command.TypeConsumerControl:
		refusal = ifRead(c, d.ConsumerControl(), c.setPrefetch)
	case command.TypeProducerInfo:
		refusal = ifRead(c, d.ProducerInfo(), c.addProducer)
	case command.TypeDestinationInfo:
		refusal = ifRead(c, d.DestinationInfo(), c.changeDestination)
	case command.TypeRemoveSubscription:
		refusal = ifRead(c, d.RemoveSubscription(), c.deleteDurable)
	case command.TypeRemoveInfo:
		refusal = ifRead(c, d.RemoveInfo(), c.remove)
	case command.TypeSessionInfo, command.TypeFlush, command.TypeControl, command.TypeResponse:
		// A session has no state here: its producers and consumers bear its number.
	default:
		refusal = fmt.Errorf("a command of type %d is not supported", h.Type)
	}
	return c.finish(h, refusal)
}

// ifRead calls a command's handler, unless the command was malformed.
func ifRead[Command any](c *connection, cmd Command, handle func(Command) error) error {
	if err := c.decoder.Err(); err != nil {
		return err
	}
	return handle(cmd)
}

// finish answers a command, unless that was malformed or has to be handled again.
func (c *connection) finish(h command.Header, refusal error) error {
	if err := c.decoder.Err(); err != nil {
		return err
	}
	if refusal != nil && errors.Is(refusal, limit.ErrWait) {
		return refusal
	}
	c.respond(h, refusal)
	return nil
}

// respond answers a command once all that it has done is durable. A client that waits for no answer hears of a refusal through its ExceptionListener.
func (c *connection) respond(h command.Header, refusal error) {
	if refusal != nil {
		c.report(refusal)
	}
	if refusal != nil && (!h.ResponseRequired || time.Now().Before(c.replaysUntil)) {
		c.reply(command.AppendConnectionError(c.scratch[:0], exceptionFor(refusal)))
	}
	c.respondQuietly(h, refusal)
}

// respondQuietly answers a command only if that has asked for an answer.
func (c *connection) respondQuietly(h command.Header, refusal error) {
	switch {
	case !h.ResponseRequired:
	case refusal == nil:
		c.reply(command.AppendResponse(c.scratch[:0], h.ID))
	default:
		c.reply(command.AppendExceptionResponse(c.scratch[:0], h.ID, exceptionFor(refusal)))
	}
}

// reply sends a frame that has been appended to c.scratch.
func (c *connection) reply(frame []byte) {
	c.scratch = frame
	c.client.Reply(frame)
}

// report counts and logs a refusal.
func (c *connection) report(refusal error) {
	c.server.Broker.Refusals.Note(refusal)
	c.server.Log.Warn().Stringer("client", c).Err(refusal).Msg("refused a command")
}

// EndBatch implements transport.Handler.
func (c *connection) EndBatch() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Nothing may keep the read buffer alive.
	c.decoder.Release()
	c.ack = command.MessageAck{}
	c.sending.release()
	return c.client.Flush()
}

// close lets the responses that are due leave, and then says what went wrong.
func (c *connection) close(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopAwaitingLogin()
	if c.login != nil && !errors.Is(reason, transport.ErrDone) {
		c.client.Lost(reason, nil)
	}
	c.logout(false)
	if err := c.client.Sync(); err != nil {
		reason = core.ErrStopped
	}
	c.keepAlive.stop()
	if errors.Is(reason, transport.ErrIdle) {
		reason = errors.New("nothing came within the client's wireFormat.maxInactivityDuration")
	}
	// A stop or a takeover is no fault. A client of the failover transport connects again, and its program need not know.
	isExpected := transport.IsOrderly(reason) || errors.Is(reason, core.ErrStopped) || errors.Is(reason, core.ErrTakenOver)
	if !isExpected && c.loginFailure == nil {
		c.server.Broker.Refusals.Note(reason)
		c.server.Log.Warn().Stringer("client", c).Err(reason).Msg("closed a connection")
		if c.version != 0 {
			c.conn.Reply(command.AppendConnectionError(nil, exceptionFor(reason)))
		}
	}
	c.conn.Close()
}

// Reply implements core.Connection.
func (c *connection) Reply(b []byte) { c.conn.Reply(b) }

// Flush implements core.Connection.
func (c *connection) Flush() { c.conn.Flush() }

// Evict implements core.Connection.
func (c *connection) Evict(reason error) { c.conn.Interrupt(reason) }

func (c *connection) String() string { return "openwire " + c.conn.RemoteAddr().String() }
