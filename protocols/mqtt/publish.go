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
)

// inbound is what only a client that publishes needs.
type inbound struct {
	packet  packet.Publish
	message message.Message
}

// release lets go of the read buffer, and of any room that an unusual message took.
func (in *inbound) release() {
	if in == nil {
		return
	}
	in.packet.Properties.Reset()
	user, headers := in.packet.Properties.User, in.message.Headers
	if *in = (inbound{}); cap(user) <= keptUserProperties && cap(headers) <= keptHeaderBytes {
		in.packet.Properties.User, in.message.Headers = user, headers
	}
}

// Resolve implements core.Connection.
func (c *connection) Resolve(names []name.Name, topic string) ([]name.Name, error) {
	if err := packet.CheckTopic([]byte(topic)); err != nil {
		return nil, err
	}
	return append(names, name.ParseMQTT(topic)), nil
}

func (c *connection) publish(flags byte, body []byte) error {
	if c.inbound == nil {
		c.inbound = new(inbound)
	}
	p, m := &c.inbound.packet, &c.inbound.message
	p.MostPropertyBytes = c.limits.MaxHeaderSize
	if err := p.Decode(c.encoder.Version, flags, body); err != nil {
		if reason, _ := reasonFor(err); reason == packet.QuotaExceeded {
			return limit.HeaderSize.Mark(err)
		}
		return err
	}
	topic := p.Topic
	m.Timestamp, m.Expires, m.Headers = 0, 0, m.Headers[:0]
	m.Priority, m.QoS, m.Retain, m.Body = message.DefaultPriority, p.QoS, p.Retain, p.Payload
	if p.HasProperties {
		var err error
		if topic, err = c.topicOf(p); err != nil {
			return err
		}
		if lifetime := c.readProperties(m, &p.Properties); lifetime != 0 {
			m.Expires = c.client.Now() + lifetime
		}
	}
	if p.QoS == 2 && c.session.HasHandshake(core.Inbound, p.ID) {
		c.ack(packet.TypePubrec, p.ID, packet.Success, "")
		return nil
	}
	if p.QoS > 0 && c.v5 != nil {
		if err := c.checkReceiveMaximum(); err != nil {
			return err
		}
	}
	address, err := c.client.Address(topic)
	if err != nil {
		if _, illegal := errors.AsType[*packet.Error](err); illegal {
			return err
		}
		return c.answer(p, packet.Errorf(packet.TopicNameInvalid, "%v", err))
	}
	c.hasRetained = c.hasRetained || p.Retain
	err = c.client.Publish(address, m)
	switch {
	case err == nil, errors.Is(err, limit.ErrWait):
	case errors.Is(err, access.ErrDenied) && (p.QoS == 0 || c.v5 == nil && isBridgeState(message.View(topic))):
		c.noteDenied(err)
		err = nil
	default:
		err = orInvalid(packet.TopicNameInvalid, err)
	}
	if p.QoS == 0 {
		return err
	}
	if err == nil && address.HasEnded() {
		c.accepted(p, packet.NoMatchingSubscribers)
		return nil
	}
	return c.answer(p, err)
}

// isBridgeState reports whether a topic is where a Mosquitto bridge says, unasked, whether it is connected.
// Few operators grant it, and to close the connection for that would keep the whole bridge out.
func isBridgeState(topic string) bool { return strings.HasPrefix(topic, "$SYS/broker/connection/") }

// noteDenied counts a message that is dropped for want of a grant, and logs one a minute for each connection.
func (c *connection) noteDenied(err error) {
	c.server.Broker.Refusals.Note(err)
	if now := c.client.Now(); now-c.deniedAt >= time.Minute.Milliseconds() {
		c.deniedAt = now
		c.server.Log.Warn().Stringer("client", c).Err(err).Msg("dropped a message")
	}
}

// answer acknowledges a PUBLISH. A refusal that no acknowledgement can carry is returned instead, to end the connection.
func (c *connection) answer(p *packet.Publish, refusal error) error {
	if refusal == nil {
		c.accepted(p, packet.Success)
		return nil
	}
	if c.v5 == nil || p.QoS == 0 || errors.Is(refusal, limit.ErrWait) {
		return refusal
	}
	c.server.Broker.Refusals.Note(refusal)
	c.server.Log.Warn().Stringer("client", c).Err(refusal).Msg("refused a message")
	reason, text := reasonFor(refusal)
	if p.QoS == 1 {
		c.ack(packet.TypePuback, p.ID, reason, text)
	} else {
		c.ack(packet.TypePubrec, p.ID, reason, text)
	}
	return nil
}

// accepted acknowledges a PUBLISH of QoS 1, or begins the exchange of one of QoS 2.
func (c *connection) accepted(p *packet.Publish, reason packet.Reason) {
	if p.QoS == 1 {
		c.ack(packet.TypePuback, p.ID, reason, "")
		return
	}
	c.session.BeginHandshake(core.Inbound, p.ID)
	if c.v5 != nil {
		c.v5.unreleased++
	}
	c.ack(packet.TypePubrec, p.ID, reason, "")
}

// released ends the exchange of a QoS 2 publish.
func (c *connection) released(id uint16) {
	reason := packet.Success
	if !c.session.EndHandshake(core.Inbound, id) {
		reason = packet.PacketIdentifierNotFound
	} else if c.v5 != nil {
		c.v5.unreleased = max(c.v5.unreleased-1, 0) // one from an earlier connection was never counted
	}
	c.ack(packet.TypePubcomp, id, reason, "")
}
