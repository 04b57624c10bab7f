package mqtt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/transport"
)

func (c *connection) connect(h packet.Header, body []byte) error {
	request, err := packet.DecodeConnect(body)
	c.encoder.Version, c.id, c.bridge = request.Version, request.ClientID, request.Bridge
	c.encoder.MaxSize, c.encoder.NoProblemInfo = request.MaximumPacketSize, !request.RequestProblemInfo
	if err == nil {
		err = h.Check(request.Version)
	}
	if err == nil {
		err = c.accept(&request)
	}
	if err == nil {
		return nil
	}
	reason, text := reasonFor(err)
	if errors.Is(err, access.ErrBadLogin) && request.HasUsername {
		reason = packet.BadUserNameOrPassword
	}
	if c.mayRefuseWith(reason) {
		c.conn.Reply(c.encoder.Connack(nil, packet.Connack{Reason: reason, Text: text}))
	}
	return err
}

// mayRefuseWith is for the rule that a malformed CONNECT gets no CONNACK before MQTT 5.
func (c *connection) mayRefuseWith(reason packet.Reason) bool {
	switch reason {
	case packet.UnsupportedProtocolVersion, packet.ClientIdentifierNotValid,
		packet.BadUserNameOrPassword, packet.NotAuthorized, packet.ServerBusy, packet.QuotaExceeded:
		return true
	}
	return c.encoder.Version == packet.V5
}

func (c *connection) accept(request *packet.Connect) error {
	if request.HasAuthMethod {
		return packet.Errorf(packet.BadAuthenticationMethod, "authentication method %.100q is not offered; connect without one", request.AuthMethod)
	}
	answer := c.negotiate(request)
	if err := c.checkFits(packet.TypeConnack, c.encoder.Connack(nil, answer)); err != nil {
		return err
	}
	if err := c.client.Login(
		core.Identity{Protocol: protocols.MQTT.Name, Version: request.Version.String(), ID: c.id, Address: c.conn.RemoteAddr().String()},
		access.Credentials{User: request.Username, Passwords: [][]byte{request.Password}, Certificate: c.conn.Certificate(), From: c.conn.RemoteIP()},
	); err != nil {
		return err
	}
	will, err := c.willOf(request.Will)
	if err != nil {
		return err
	}
	c.connectTimer.Stop()
	c.connectTimer = nil
	options := core.SessionOptions{ID: c.id, Fresh: request.CleanStart, Expiry: time.Duration(request.SessionExpiry) * time.Second}
	if c.v5 == nil && !request.CleanStart {
		options.Expiry = c.limits.SessionExpiry
	}

	c.window = min(c.limits.MaxInflight, int(request.ReceiveMaximum))
	c.channel = c.client.NewChannel(c, queue.AckPersistent, c.window)
	c.channel.LimitSize(int(min(request.MaximumPacketSize, math.MaxInt32)))
	if c.v5 == nil {
		c.channel.FreeExpired() // MQTT 5 has Maximum Packet Size instead, and a Receive Maximum that must hold
	}
	c.channel.Pause()
	c.conn.OnRoom(c.channel.Resume)
	if c.session, c.resumed, err = c.client.OpenSession(c.channel, options); err != nil {
		return err
	}
	if will != nil {
		c.session.SetWill(*will)
	}
	if c.resumed || options.Expiry > 0 {
		c.flights.persist()
	}
	answer.SessionPresent = c.resumed
	out := c.encoder.Connack(nil, answer)
	for _, id := range c.session.Handshakes(core.Outbound) {
		c.flights.resume(id)
		c.channel.Occupy()
		out = c.encoder.Ack(out, packet.TypePubrel, id, packet.Success, "")
	}
	c.client.Reply(out)
	c.channel.Unpause()
	if request.KeepAlive > 0 {
		c.conn.SetIdleTimeout(time.Duration(request.KeepAlive) * time.Second * 3 / 2)
	}
	return nil
}

// negotiate settles the client's id, keep-alive and limits, and returns what MQTT 5 tells it of those.
func (c *connection) negotiate(request *packet.Connect) (answer packet.Connack) {
	if c.id == "" {
		c.id = "trestle" + rand.Text()[:16]
		answer.AssignedClientID = c.id
	}
	if request.Version != packet.V5 {
		return answer
	}
	s := c.limits
	c.v5 = &version5{mayKeepSession: request.SessionExpiry > 0, mostAliases: min(int(request.TopicAliasMaximum), s.MaxTopicAliases)}
	if c.v5.mostAliases > 0 {
		c.v5.aliasesOut = map[string]uint16{}
	}
	answer.TopicAliasMaximum, answer.MaximumPacketSize = uint16(s.MaxTopicAliases), uint32(s.MaxMessageSize)
	if s.ReceiveMaximum < math.MaxUint16 {
		answer.ReceiveMaximum = uint16(s.ReceiveMaximum)
	}
	if time.Duration(request.SessionExpiry)*time.Second > s.SessionExpiry {
		answer.SessionExpiry, answer.HasSessionExpiry = uint32(s.SessionExpiry/time.Second), true
	}
	if s.MaxKeepalive > 0 && (request.KeepAlive == 0 || int(request.KeepAlive) > s.MaxKeepalive) {
		request.KeepAlive = uint16(s.MaxKeepalive)
		answer.ServerKeepAlive, answer.HasServerKeepAlive = request.KeepAlive, true
	}
	return answer
}

func (c *connection) willOf(will *packet.Will) (*core.Will, error) {
	if will == nil {
		return nil, nil
	}
	if most := c.limits.MaxMessageSize; len(will.Payload) > most {
		return nil, limit.MessageSize.Mark(packet.Errorf(packet.PacketTooLarge,
			"the will has %d bytes; send at most %d, or raise limits.max_message_size", len(will.Payload), most))
	}
	m := &message.Message{
		Dest: name.ParseMQTT(will.Topic), Priority: message.DefaultPriority,
		QoS: will.QoS, Retain: will.Retain, Body: will.Payload,
	}
	if err := c.client.CheckPublish(m.Dest); err != nil {
		if errors.Is(err, access.ErrDenied) && isBridgeState(m.Dest.Path) {
			c.noteDenied(err)
			return nil, nil
		}
		return nil, orInvalid(packet.TopicNameInvalid, fmt.Errorf("the will cannot be published: %w", err))
	}
	lifetime := c.readProperties(m, &will.Properties)
	return &core.Will{Message: m, Delay: time.Duration(will.Delay) * time.Second, Lifetime: time.Duration(lifetime) * time.Millisecond}, nil
}

func (c *connection) disconnect(body []byte) error {
	request, err := packet.DecodeDisconnect(c.encoder.Version, body)
	if err != nil {
		return err
	}
	if request.HasSessionExpiry {
		if request.SessionExpiry > 0 && !c.v5.mayKeepSession {
			return packet.Errorf(packet.ProtocolError, "DISCONNECT sets a Session Expiry Interval, and CONNECT had none; set it there")
		}
		c.session.SetExpiry(time.Duration(request.SessionExpiry) * time.Second)
	}
	if request.Reason == packet.NormalDisconnection {
		c.session.DropWill()
	}
	return transport.ErrDone
}
