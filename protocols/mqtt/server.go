// Package mqtt is the server's side of MQTT 3.1, 3.1.1 and 5. It turns packets into calls of the core, and deliveries into packets.
// It owns what lasts no longer than a connection: packet ids, topic aliases and the limits that CONNECT negotiates.
// Sessions, routing and delivery belong to the core, the wire format to package packet, and the socket to package transport.
//
// The package promises that:
//
//   - An acknowledgement leaves only once all that the client did before is durable, because replies go through [core.Client.Reply].
//   - A QoS 2 delivery of a persistent session has the same packet id after a reconnect or a crash.
//   - While a PUBLISH waits for room in a queue, the client's acknowledgements behind it are still handled.
//   - A fault ends only its own connection, and an MQTT 5 client is told the reason.
//
// A message comes in by connection.Handle and connection.publish, and leaves by connection.Offer.
package mqtt

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/mqtt/properties"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// Between batches, a connection keeps no more working memory than this.
const (
	maxKeptScratchBytes = 512
	maxKeptHeaderBytes  = 1 << 10
)

// A Server holds the settings that all MQTT connections share.
type Server struct {
	Broker *core.Broker
	Log    zerolog.Logger
	// Limits may be replaced at any time. An MQTT 5 connection keeps those that it was told.
	Limits atomic.Pointer[Limits]
}

// Limits are described in docs/configuration.md.
type Limits struct {
	MaxConnectSize  int
	MaxMessageSize  int
	MaxHeaderSize   int
	MaxInflight     int
	MaxKeepalive    int
	ReceiveMaximum  int
	MaxTopicAliases int
	ConnectTimeout  time.Duration
	SessionExpiry   time.Duration
}

// A connection is one client. Its methods of core.Connection and queue.Sink may be
// called from any goroutine. The rest belongs to the reader of its transport.Conn.
type connection struct {
	server   *Server
	limits   *Limits
	conn     *transport.Conn
	client   *core.Client
	session  *core.Session // is nil until CONNECT is accepted
	channel  *core.Channel
	encoder  packet.Encoder
	clientID string
	isBridge bool      // says that the client is another broker's bridge
	resumed  bool      // says that the session was there before this connection
	v5       *version5 // is nil before MQTT 5

	inflight    inflightTable
	prefetch    int      // is how many deliveries may be unacknowledged
	stuckPings  int      // counts the pings that found the prefetch window full, since the last acknowledgement
	hasRetained bool     // says that the client has published a retained message since its last SUBSCRIBE
	deniedAt    int64    // is when a message that the ACL denied was last logged
	inbound     *inbound // is made by the first PUBLISH
	scratch     []byte   // is where replies are encoded

	// These are for the packets behind a PUBLISH that waits. See lookAhead.
	disconnectAhead bool // says that a DISCONNECT is among them
	lookedAhead     int  // is how many bytes of the unconsumed input lookAhead has been through
}

// version5 is the state that only an MQTT 5 connection needs.
type version5 struct {
	hasSessionExpiry bool                // says that CONNECT asked for a session that outlasts the connection
	connackSent      atomic.Bool         // says that a DISCONNECT may be sent now
	decoder          *properties.Decoder // is made by the first PUBLISH that has properties
	inboundAliases   inboundAliases
	awaitingPubrel   int // counts the QoS 2 publishes of this connection that are not released yet

	// The lock of the connection's output guards these.
	outboundAliases outboundAliases
	outbound        properties.Encoder
}

// Serve speaks MQTT on conn until that ends, and closes it. It may return sooner, as Conn.Run does.
func (s *Server) Serve(conn *transport.Conn) {
	c := &connection{server: s, limits: s.Limits.Load(), conn: conn}
	c.client = s.Broker.Connect(c)
	conn.SetFraming(transport.Framing{Split: firstPacketSize})
	conn.AwaitLogin(c.limits.ConnectTimeout, noConnectWithin)
	conn.Run(c, c.close)
}

func noConnectWithin(timeout time.Duration) error {
	return limit.ConnectTimeout.Errorf("no CONNECT packet came within %s; send it sooner, or raise limits.connect_timeout", timeout)
}

func firstPacketSize(out []byte) int {
	h, _ := packet.ReadHeader(out) // The gateway's own output is well formed.
	return h.Len + h.Remaining
}

// Handle implements transport.Handler.
func (c *connection) Handle(input []byte) (consumed int, err error) {
	if c.v5 == nil {
		c.limits = c.server.Limits.Load()
	}
	for consumed < len(input) {
		rest := input[consumed:]
		h, err := packet.ReadHeader(rest)
		if err != nil || h.Len == 0 {
			return consumed, err
		}
		if err := c.checkHeader(h, rest[h.Len:]); err != nil {
			return consumed, err
		}
		size := h.Len + h.Remaining
		if len(rest) < size {
			return consumed, nil
		}
		isHandled := c.lookedAhead > 0 && mayOvertake(h.Type)
		if !isHandled {
			err = c.handlePacket(h, rest[h.Len:size])
		}
		if err != nil {
			if errors.Is(err, limit.ErrWait) {
				err = c.wait(rest)
			}
			return consumed, err
		}
		consumed += size
		c.lookedAhead = max(c.lookedAhead-size, 0)
	}
	return consumed, nil
}

// checkHeader refuses a packet from its header and the start of its body, before the rest is read.
func (c *connection) checkHeader(h packet.Header, start []byte) error {
	maxSize := c.limits.MaxMessageSize
	if c.session == nil {
		if err := c.checkFirstHeader(h, start); err != nil {
			return err
		}
	} else if h.Len+h.Remaining > maxSize {
		if size := c.countedSize(h, start); size > maxSize {
			return limit.MessageSize.Mark(packet.Errorf(packet.PacketTooLarge,
				"%s has %d bytes or more; send at most %d, or raise limits.max_message_size", h.Type, size, maxSize))
		}
	}
	return h.Check(c.encoder.Version)
}

// checkFirstHeader requires a CONNECT that is not too large.
func (c *connection) checkFirstHeader(h packet.Header, start []byte) error {
	if h.Type != packet.TypeConnect {
		return packet.Errorf(packet.ProtocolError, "the first packet must be CONNECT; is this an MQTT client?")
	}
	maxSize := c.limits.MaxConnectSize
	if h.Remaining <= maxSize {
		return nil
	}
	err := packet.Errorf(packet.PacketTooLarge, "CONNECT has %d bytes; send at most %d, or raise limits.max_connect_size", h.Remaining, maxSize)
	// Only MQTT 5 has a CONNACK that says this.
	if bytes.HasPrefix(start, []byte("\x00\x04MQTT\x05")) {
		c.encoder.Version = packet.V5
		c.conn.Reply(c.encoder.Connack(nil, packet.Connack{Reason: packet.PacketTooLarge, Text: err.Error()}))
	}
	return limit.ConnectSize.Mark(err)
}

// countedSize returns how much of a packet is sure to count toward max_message_size, from its first bytes.
func (c *connection) countedSize(h packet.Header, start []byte) int {
	if c.v5 != nil {
		return h.Len + h.Remaining // The client was given the limit as the Maximum Packet Size, which covers all of a packet.
	}
	if h.Type != packet.TypePublish {
		return h.Remaining - c.limits.MaxHeaderSize
	}
	// Before MQTT 5 only the payload counts. It follows the topic, with its length, and a packet id above QoS 0.
	const qosFlags = 0b110
	overhead := 2 + math.MaxUint16
	if len(start) >= 2 {
		overhead = 2 + int(start[0])<<8 + int(start[1])
	}
	if h.Flags&qosFlags != 0 {
		overhead += 2
	}
	return h.Remaining - overhead
}

func (c *connection) handlePacket(h packet.Header, body []byte) error {
	switch h.Type {
	case packet.TypePublish:
		return c.publish(h.Flags, body)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubrel, packet.TypePubcomp:
		ack, err := packet.DecodeAck(c.encoder.Version, h.Type, body)
		if err != nil {
			return err
		}
		return c.handleAck(h.Type, ack)
	case packet.TypePingreq:
		c.ping()
		return nil
	case packet.TypeSubscribe:
		return c.subscribe(body)
	case packet.TypeUnsubscribe:
		return c.unsubscribe(body)
	case packet.TypeDisconnect:
		return c.disconnect(body)
	case packet.TypeConnect:
		if c.session == nil {
			return c.connect(h, body)
		}
	}
	return packet.Errorf(packet.ProtocolError, "%s is not allowed once the client is connected", h.Type)
}

// wait is called when the first packet of input has to wait. It returns transport.ErrRetry, unless a packet behind that fails.
func (c *connection) wait(input []byte) error {
	err := c.lookAhead(input)
	if c.conn.HasHungUp() && !c.disconnectAhead {
		c.client.Hangup()
	}
	return err
}

// lookAhead handles the packets in input that may overtake the one that waits. Handle skips them when their turn comes.
func (c *connection) lookAhead(input []byte) error {
	for {
		rest := input[c.lookedAhead:]
		h, err := packet.ReadHeader(rest)
		size := h.Len + h.Remaining
		if err != nil || h.Len == 0 || len(rest) < size || h.Check(c.encoder.Version) != nil {
			return transport.ErrRetry // A faulty header is reported in its turn.
		}
		c.lookedAhead += size
		if h.Type == packet.TypeDisconnect {
			c.disconnectAhead = true
		}
		if mayOvertake(h.Type) {
			if err := c.handlePacket(h, rest[h.Len:size]); err != nil {
				return err
			}
		}
	}
}

// mayOvertake reports whether a packet need not wait behind a PUBLISH that waits for room. An acknowledgement may be what makes that room.
func mayOvertake(t packet.Type) bool {
	return t == packet.TypePingreq || t == packet.TypePuback || t == packet.TypePubrec || t == packet.TypePubcomp
}

// EndBatch implements transport.Handler.
func (c *connection) EndBatch() error {
	c.inbound.release()
	if cap(c.scratch) > maxKeptScratchBytes {
		c.scratch = nil
	}
	return c.client.Flush()
}

// sendAck sends a PUBACK, PUBREC, PUBREL or PUBCOMP, once all that the client did before is durable.
func (c *connection) sendAck(t packet.Type, id uint16, reason packet.Reason, text string) {
	c.scratch = c.encoder.Ack(c.scratch[:0], t, id, reason, text)
	c.client.Reply(c.scratch)
}

// checkFits fails for a reply that is larger than the client accepts. Unlike a message, a reply cannot be left out.
func (c *connection) checkFits(t packet.Type, reply []byte) error {
	maxSize := c.encoder.MaxSize
	if maxSize != 0 && uint64(len(reply)) > uint64(maxSize) {
		return packet.Errorf(packet.PacketTooLarge, "%s needs %d bytes, and the client's Maximum Packet Size is %d; raise that in CONNECT", t, len(reply), maxSize)
	}
	return nil
}

// close ends the connection. The acknowledgements that are due leave first, and then the reason.
func (c *connection) close(reason error) {
	if !errors.Is(reason, transport.ErrDone) {
		c.client.Lost(reason, c.abandon)
	}
	c.client.Close()
	if err := c.client.Sync(); err != nil {
		reason = core.ErrStopped
	}
	if errors.Is(reason, transport.ErrIdle) {
		reason = packet.Errorf(packet.KeepAliveTimeout, "nothing came for one and a half times the keep-alive; send PINGREQ in time, or ask for a longer keep-alive")
	}
	c.server.Broker.Refusals.Note(reason)
	if c.v5 != nil && c.v5.connackSent.Load() && !transport.IsOrderly(reason) {
		code, text := reasonFor(reason)
		c.conn.Reply(c.encoder.Disconnect(nil, code, text))
	}
	switch {
	case transport.IsOrderly(reason), errors.Is(reason, core.ErrStopped):
	case errors.Is(reason, core.ErrTakenOver):
		c.server.Log.Info().Stringer("client", c).Err(reason).Msg("closed a connection")
	default:
		c.server.Log.Warn().Stringer("client", c).Err(reason).Msg("closed a connection")
	}
	c.conn.Close()
}

// Reply implements core.Connection. The first reply is always the CONNACK.
func (c *connection) Reply(b []byte) {
	c.conn.Reply(b)
	if c.v5 != nil && !c.v5.connackSent.Load() {
		c.v5.connackSent.Store(true)
	}
}

// Flush implements core.Connection and queue.Sink.
func (c *connection) Flush() { c.conn.Flush() }

// FlushLater implements queue.FlushDeferrer.
func (c *connection) FlushLater(f transport.Flusher) bool { return c.conn.FlushLater(f) }

// Wake implements core.Connection.
func (c *connection) Wake() { c.conn.Wake() }

// Evict implements core.Connection.
func (c *connection) Evict(reason error) { c.conn.Interrupt(reason) }

// String implements core.Connection.
func (c *connection) String() string {
	if c.clientID == "" {
		return "mqtt " + c.conn.RemoteAddr().String()
	}
	return fmt.Sprintf("mqtt %s %.200s", c.conn.RemoteAddr(), strconv.Quote(c.clientID))
}

// reasonFor returns the reason code and the reason string of an error.
func reasonFor(err error) (packet.Reason, string) {
	if fault, ok := errors.AsType[*packet.Error](err); ok {
		return fault.Reason, fault.Text
	}
	switch {
	case errors.Is(err, core.ErrStopped):
		return packet.ServerShuttingDown, err.Error()
	case errors.Is(err, core.ErrTakenOver):
		return packet.SessionTakenOver, err.Error()
	case errors.Is(err, core.ErrKicked):
		return packet.AdministrativeAction, err.Error()
	case errors.Is(err, access.ErrDenied), errors.Is(err, access.ErrBadLogin):
		return packet.NotAuthorized, err.Error()
	case errors.Is(err, access.ErrBusy):
		return packet.ServerBusy, err.Error()
	case errors.Is(err, limit.ErrFull), errors.Is(err, queue.ErrTooSlow), errors.Is(err, queue.ErrFarBehind):
		return packet.QuotaExceeded, err.Error()
	}
	return packet.ImplementationSpecificError, err.Error()
}

// withDefaultReason gives err a reason code, unless reasonFor knows a specific one for it.
func withDefaultReason(reason packet.Reason, err error) error {
	own, text := reasonFor(err)
	if own != packet.ImplementationSpecificError {
		return err
	}
	withReason := packet.Errorf(reason, "%s", text)
	if key, ok := limit.Of(err); ok {
		return key.Mark(withReason)
	}
	return withReason
}
