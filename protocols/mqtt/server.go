// Package mqtt translates between MQTT and the core. It owns packet ids and the
// order of the handshakes, and decides nothing about delivery.
package mqtt

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A Server is the settings that all MQTT connections share.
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

// A connection is one client. Only its reader touches it, but for the methods of core.Connection and queue.Sink.
type connection struct {
	server  *Server
	limits  *Limits
	conn    *transport.Conn
	client  *core.Client
	session *core.Session // nil until CONNECT is accepted
	channel *core.Channel
	encoder packet.Encoder
	id      string
	bridge  bool // it is another broker's bridge
	resumed bool
	v5      *version5 // nil before MQTT 5

	connectTimer *time.Timer
	flights      flights
	window       int      // of unacknowledged deliveries
	stuckPings   int      // that found the window full, since the last acknowledgement
	hasRetained  bool     // since the last SUBSCRIBE
	deniedAt     int64    // when a message that was dropped for want of a grant was last logged
	inbound      *inbound // made by the first PUBLISH
	scratch      []byte
	goodbyeAhead bool // a DISCONNECT is in the unconsumed input
	lookedAhead  int  // bytes of the unconsumed input whose overtaking packets have been handled
}

// Serve speaks MQTT on conn until that ends, and closes it. It may return sooner, as Conn.Run does.
func (s *Server) Serve(conn *transport.Conn) {
	c := &connection{server: s, limits: s.Limits.Load(), conn: conn}
	timeout := c.limits.ConnectTimeout
	c.client = s.Broker.Connect(c)
	conn.SetFraming(transport.Framing{Split: split})
	c.connectTimer = time.AfterFunc(timeout, func() {
		conn.Interrupt(limit.ConnectTimeout.Errorf("no CONNECT packet within limits.connect_timeout (%s)", timeout))
	})
	conn.Run(c, c.close)
}

func split(out []byte) int {
	h, _ := packet.ReadHeader(out) // we wrote it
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
		if err := c.admit(h, rest[h.Len:]); err != nil || len(rest) < h.Len+h.Remaining {
			return consumed, err
		}
		if c.lookedAhead == 0 || !overtakes(h.Type) {
			err = c.handle(h, rest[h.Len:][:h.Remaining])
		}
		if err != nil {
			if errors.Is(err, limit.ErrWait) {
				err = c.wait(rest)
			}
			return consumed, err
		}
		consumed, c.lookedAhead = consumed+h.Len+h.Remaining, max(c.lookedAhead-h.Len-h.Remaining, 0)
	}
	return consumed, nil
}

// overtakes says which packets need not wait behind a PUBLISH that waits for room. They may be what makes it.
func overtakes(t packet.Type) bool {
	return t == packet.TypePingreq || t == packet.TypePuback || t == packet.TypePubrec || t == packet.TypePubcomp
}

// wait is for input whose first packet has to wait.
func (c *connection) wait(input []byte) error {
	err := c.lookAhead(input)
	if c.conn.HasHungUp() && !c.goodbyeAhead {
		c.client.Hangup()
	}
	return err
}

func (c *connection) lookAhead(input []byte) error {
	for {
		rest := input[c.lookedAhead:]
		h, err := packet.ReadHeader(rest)
		if err != nil || h.Len == 0 || len(rest) < h.Len+h.Remaining || h.Check(c.encoder.Version) != nil {
			return transport.ErrRetry // a fault is reported in its turn
		}
		c.lookedAhead += h.Len + h.Remaining
		c.goodbyeAhead = c.goodbyeAhead || h.Type == packet.TypeDisconnect
		if overtakes(h.Type) {
			if err := c.handle(h, rest[h.Len:][:h.Remaining]); err != nil {
				return err
			}
		}
	}
}

// admit refuses a packet from its first bytes, before the rest is read.
func (c *connection) admit(h packet.Header, start []byte) error {
	if c.session == nil {
		if h.Type != packet.TypeConnect {
			return packet.Errorf(packet.ProtocolError, "the first packet must be CONNECT; is this an MQTT client?")
		}
		if most := c.limits.MaxConnectSize; h.Remaining > most {
			err := packet.Errorf(packet.PacketTooLarge, "CONNECT has %d bytes; send at most %d, or raise limits.max_connect_size", h.Remaining, most)
			if bytes.HasPrefix(start, []byte("\x00\x04MQTT\x05")) { // only MQTT 5 can be told
				c.encoder.Version = packet.V5
				c.conn.Reply(c.encoder.Connack(nil, packet.Connack{Reason: packet.PacketTooLarge, Text: err.Error()}))
			}
			return limit.ConnectSize.Mark(err)
		}
	} else if most := c.limits.MaxMessageSize; h.Len+h.Remaining > most {
		if size := c.countedSize(h, start); size > most {
			return limit.MessageSize.Mark(packet.Errorf(packet.PacketTooLarge,
				"%s has %d bytes or more; send at most %d, or raise limits.max_message_size", h.Type, size, most))
		}
	}
	return h.Check(c.encoder.Version)
}

// countedSize returns how much of a packet is sure to count toward max_message_size, from its first bytes.
func (c *connection) countedSize(h packet.Header, start []byte) int {
	if c.v5 != nil {
		return h.Len + h.Remaining // it was told so, as Maximum Packet Size
	}
	if h.Type != packet.TypePublish {
		return h.Remaining - c.limits.MaxHeaderSize
	}
	overhead := 2 + 0xffff
	if len(start) >= 2 {
		overhead = 2 + int(start[0])<<8 + int(start[1])
	}
	if h.Flags&0b110 != 0 {
		overhead += 2
	}
	return h.Remaining - overhead
}

func (c *connection) handle(h packet.Header, body []byte) error {
	switch h.Type {
	case packet.TypePublish:
		return c.publish(h.Flags, body)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubrel, packet.TypePubcomp:
		ack, err := packet.DecodeAck(c.encoder.Version, h.Type, body)
		if err != nil {
			return err
		}
		return c.acknowledged(h.Type, ack)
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
	return packet.Errorf(packet.ProtocolError, "%s is not expected on a connection that is open", h.Type)
}

// EndBatch implements transport.Handler.
func (c *connection) EndBatch() error {
	c.inbound.release()
	if cap(c.scratch) > 512 {
		c.scratch = nil
	}
	return c.client.Flush()
}

// ack answers one step of a handshake, once all before it is durable.
func (c *connection) ack(t packet.Type, id uint16, reason packet.Reason, text string) {
	c.scratch = c.encoder.Ack(c.scratch[:0], t, id, reason, text)
	c.client.Reply(c.scratch)
}

// close lets the acknowledgements that are due leave, then says what went wrong.
func (c *connection) close(reason error) {
	if c.connectTimer != nil {
		c.connectTimer.Stop()
	}
	if !errors.Is(reason, transport.ErrDone) {
		c.client.Lost(reason, c.abandon)
	}
	c.client.Close()
	if err := c.client.Sync(); err != nil {
		reason = core.ErrStopped
	}
	if errors.Is(reason, transport.ErrIdle) {
		reason = packet.Errorf(packet.KeepAliveTimeout, "nothing came for one and a half times the keep-alive")
	}
	c.server.Broker.Refusals.Note(reason)
	if c.v5 != nil && c.v5.greeted.Load() && !transport.IsOrderly(reason) {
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

// Reply implements core.Connection.
func (c *connection) Reply(b []byte) {
	c.conn.Reply(b)
	if c.v5 != nil && !c.v5.greeted.Load() {
		c.v5.greeted.Store(true)
	}
}

// Flush implements core.Connection and queue.Sink.
func (c *connection) Flush() { c.conn.Flush() }

// Wake implements core.Connection.
func (c *connection) Wake() { c.conn.Wake() }

// Evict implements core.Connection.
func (c *connection) Evict(reason error) { c.conn.Interrupt(reason) }

func (c *connection) String() string {
	if c.id == "" {
		return "mqtt " + c.conn.RemoteAddr().String()
	}
	return fmt.Sprintf("mqtt %s %.200s", c.conn.RemoteAddr(), strconv.Quote(c.id))
}
