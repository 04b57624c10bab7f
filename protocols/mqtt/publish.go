package mqtt

import (
	"errors"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/mqtt/properties"
)

// This file is the way in: a PUBLISH from the client, and the acknowledgements that answer it.

// inbound is the working memory for a PUBLISH, which only a client that publishes needs.
type inbound struct {
	packet  packet.Publish
	message message.Message
}

// release lets go of the read buffer, and of any memory that an unusually large message took.
func (in *inbound) release() {
	if in == nil {
		return
	}
	headers := in.message.Headers
	*in = inbound{}
	if cap(headers) <= maxKeptHeaderBytes {
		in.message.Headers = headers
	}
}

// Resolve implements core.Connection.
func (c *connection) Resolve(names []name.Name, topic string) ([]name.Name, error) {
	if err := packet.CheckTopic([]byte(topic)); err != nil {
		return nil, err
	}
	return append(names, name.ParseMQTT(topic)), nil
}

// publish handles PUBLISH. If it returns limit.ErrWait, it is called again with the same packet.
func (c *connection) publish(flags byte, body []byte) error {
	if c.inbound == nil {
		c.inbound = new(inbound)
	}
	p, m := &c.inbound.packet, &c.inbound.message
	if err := p.Decode(c.encoder.Version, flags, body); err != nil {
		return err
	}
	topic := p.Topic
	m.Timestamp, m.Expires, m.Headers = 0, 0, m.Headers[:0]
	m.Priority, m.QoS, m.Retain, m.Body = message.DefaultPriority, p.QoS, p.Retain, p.Payload
	if len(p.PropertyBlock) > 0 {
		var err error
		topic, err = c.readProperties(m, p)
		if err != nil {
			return err
		}
	}
	if p.QoS == 2 && c.session.HasHandshake(core.Inbound, p.ID) {
		// The client has sent this message before, so it is only acknowledged again.
		c.sendAck(packet.TypePubrec, p.ID, packet.Success, "")
		return nil
	}
	if p.QoS > 0 && c.v5 != nil {
		if err := c.checkReceiveMaximum(); err != nil {
			return err
		}
	}
	address, err := c.client.Address(topic)
	if err != nil {
		// A topic that MQTT forbids ends the connection. One that only the core refuses need not.
		if _, ok := errors.AsType[*packet.Error](err); ok {
			return err
		}
		return c.answerPublish(p, packet.Errorf(packet.TopicNameInvalid, "%v", err))
	}
	c.hasRetained = c.hasRetained || p.Retain
	err = c.client.Publish(address, m)
	switch {
	case err == nil, errors.Is(err, limit.ErrWait):
	case errors.Is(err, access.ErrDenied) && (p.QoS == 0 || c.v5 == nil && (c.client.DropsDenied() || isBridgeState(message.View(topic)))):
		// No acknowledgement can carry this refusal, so the message is dropped and the connection stays.
		c.logDenied(err)
		err = nil
	default:
		err = withDefaultReason(packet.TopicNameInvalid, err)
	}
	if p.QoS == 0 {
		return err
	}
	if err == nil && address.HasEnded() {
		c.acceptPublish(p, packet.NoMatchingSubscribers)
		return nil
	}
	return c.answerPublish(p, err)
}

// readProperties gives m the properties of a PUBLISH. It returns the topic, for which one of those may be an alias.
func (c *connection) readProperties(m *message.Message, p *packet.Publish) (topic []byte, err error) {
	// This check comes first, because decoded properties take ten times as much memory as they do on the wire.
	if len(p.PropertyBlock) > c.limits.MaxHeaderSize {
		return nil, limit.HeaderSize.Mark(packet.Errorf(packet.QuotaExceeded,
			"PUBLISH has %d bytes of properties; send at most %d, or raise limits.max_header_size", len(p.PropertyBlock), c.limits.MaxHeaderSize))
	}
	if c.v5.decoder == nil {
		c.v5.decoder = new(properties.Decoder)
	}
	alias, lifetime, err := c.v5.decoder.Decode(m, p.PropertyBlock)
	if err != nil {
		return nil, err
	}
	if lifetime != 0 {
		m.Expires = c.client.Now() + lifetime
	}
	return c.v5.inboundAliases.resolve(alias, p.Topic, c.limits)
}

// checkReceiveMaximum holds the client to the Receive Maximum that it was told. A publish that waits only
// for the gateway's disk is not counted, because many clients ignore the limit. They are slowed down instead.
func (c *connection) checkReceiveMaximum() error {
	if c.v5.awaitingPubrel >= c.limits.ReceiveMaximum {
		return limit.ReceiveMaximum.Mark(packet.Errorf(packet.ReceiveMaximumExceeded,
			"%d QoS 2 publishes await their PUBREL; finish them first, or raise limits.receive_maximum", c.limits.ReceiveMaximum))
	}
	return nil
}

// isBridgeState reports whether a topic is where a Mosquitto bridge says, unasked, whether it is connected.
// Few ACLs allow it, and to close the connection for that would keep the whole bridge out.
func isBridgeState(topic string) bool { return strings.HasPrefix(topic, "$SYS/broker/connection/") }

// logDenied counts a message that is dropped because the ACL denies it. It logs at most one a minute for each connection.
func (c *connection) logDenied(err error) {
	c.server.Broker.Refusals.Note(err)
	now := c.client.Now()
	if now-c.deniedAt >= time.Minute.Milliseconds() {
		c.deniedAt = now
		c.server.Log.Warn().Stringer("client", c).Err(err).Msg("dropped a message")
	}
}

// answerPublish acknowledges a PUBLISH, with its refusal if that is not nil.
// A refusal that no acknowledgement can carry is returned instead, to end the connection.
func (c *connection) answerPublish(p *packet.Publish, refusal error) error {
	if refusal == nil {
		c.acceptPublish(p, packet.Success)
		return nil
	}
	if c.v5 == nil || p.QoS == 0 || errors.Is(refusal, limit.ErrWait) {
		return refusal
	}
	c.server.Broker.Refusals.Note(refusal)
	c.server.Log.Warn().Stringer("client", c).Err(refusal).Msg("refused a message")
	reason, text := reasonFor(refusal)
	if p.QoS == 1 {
		c.sendAck(packet.TypePuback, p.ID, reason, text)
	} else {
		c.sendAck(packet.TypePubrec, p.ID, reason, text)
	}
	return nil
}

// acceptPublish acknowledges a PUBLISH of QoS 1, or begins the handshake of one of QoS 2.
func (c *connection) acceptPublish(p *packet.Publish, reason packet.Reason) {
	if p.QoS == 1 {
		c.sendAck(packet.TypePuback, p.ID, reason, "")
		return
	}
	c.session.BeginHandshake(core.Inbound, p.ID)
	if c.v5 != nil {
		c.v5.awaitingPubrel++
	}
	c.sendAck(packet.TypePubrec, p.ID, reason, "")
}

// handlePubrel ends the handshake of a QoS 2 publish.
func (c *connection) handlePubrel(id uint16) {
	reason := packet.Success
	known := c.session.EndHandshake(core.Inbound, id)
	if !known {
		reason = packet.PacketIdentifierNotFound
	} else if c.v5 != nil {
		c.v5.awaitingPubrel = max(c.v5.awaitingPubrel-1, 0) // A publish from an earlier connection was never counted.
	}
	c.sendAck(packet.TypePubcomp, id, reason, "")
}
