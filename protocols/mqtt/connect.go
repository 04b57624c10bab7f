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
	"github.com/trestle-mq/trestle/protocols/mqtt/properties"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// connect handles CONNECT. If it refuses the client, it sends the CONNACK that says so, and returns the reason.
func (c *connection) connect(h packet.Header, body []byte) error {
	request, err := packet.DecodeConnect(body)
	c.encoder.Version, c.clientID, c.isBridge = request.Version, request.ClientID, request.Bridge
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

// mayRefuseWith reports whether a refusal gets a CONNACK. Before MQTT 5, a malformed CONNECT gets none.
func (c *connection) mayRefuseWith(reason packet.Reason) bool {
	switch reason {
	case packet.UnsupportedProtocolVersion, packet.ClientIdentifierNotValid,
		packet.BadUserNameOrPassword, packet.NotAuthorized, packet.ServerBusy, packet.QuotaExceeded:
		return true
	}
	return c.encoder.Version == packet.V5
}

// accept logs the client in, opens its session and sends CONNACK.
func (c *connection) accept(request *packet.Connect) error {
	if request.HasAuthMethod {
		return packet.Errorf(packet.BadAuthenticationMethod, "authentication method %.100q is not supported; connect without one", request.AuthMethod)
	}
	connack := c.negotiate(request)
	if err := c.checkFits(packet.TypeConnack, c.encoder.Connack(nil, connack)); err != nil {
		return err
	}
	who := core.Identity{Protocol: protocols.MQTT.Name, Version: request.Version.String(), ID: c.clientID, Address: c.conn.RemoteAddr().String()}
	credentials := c.conn.Credentials(request.Username, request.Password)
	if err := c.client.Login(who, credentials); err != nil {
		return err
	}
	will, err := c.willOf(request.Will)
	if err != nil {
		return err
	}
	c.conn.LoggedIn()
	options := core.SessionOptions{ID: c.clientID, Fresh: request.CleanStart, Expiry: time.Duration(request.SessionExpiry) * time.Second}
	if c.v5 == nil && !request.CleanStart {
		options.Expiry = c.limits.SessionExpiry
	}

	c.prefetch = min(c.limits.MaxInflight, int(request.ReceiveMaximum))
	c.channel = c.client.NewChannel(c, queue.AckPersistent, c.prefetch)
	c.channel.LimitSize(int(min(request.MaximumPacketSize, math.MaxInt32)))
	if c.v5 == nil {
		// A small device may never acknowledge a message that is too large for it. An MQTT 5
		// client states a Maximum Packet Size instead, and its Receive Maximum must not be exceeded.
		c.channel.FreeExpired()
	}
	c.channel.Pause() // No delivery may come before the CONNACK.
	c.conn.OnRoom(c.channel.Resume)
	c.session, c.resumed, err = c.client.OpenSession(c.channel, options)
	if err != nil {
		return err
	}
	c.client.Welcome()
	if will != nil {
		c.session.SetWill(*will)
	}
	if c.resumed || options.Expiry > 0 {
		c.inflight.reserveDerivedIDs()
	}
	connack.SessionPresent = c.resumed
	out := c.encoder.Connack(nil, connack)
	// Each QoS 2 delivery that an earlier connection left after its PUBREC gets its PUBREL again.
	for _, id := range c.session.Handshakes(core.Outbound) {
		c.inflight.resume(id)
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

// negotiate settles the client's id, keep-alive and limits, and returns the CONNACK that tells an MQTT 5 client of them.
func (c *connection) negotiate(request *packet.Connect) (connack packet.Connack) {
	if c.clientID == "" {
		c.clientID = "trestle" + rand.Text()[:16]
		connack.AssignedClientID = c.clientID
	}
	if request.Version != packet.V5 {
		return connack
	}
	limits := c.limits
	c.v5 = &version5{hasSessionExpiry: request.SessionExpiry > 0}
	c.v5.outboundAliases.maxCount = min(int(request.TopicAliasMaximum), limits.MaxTopicAliases)
	connack.TopicAliasMaximum, connack.MaximumPacketSize = uint16(limits.MaxTopicAliases), uint32(limits.MaxMessageSize)
	if limits.ReceiveMaximum < math.MaxUint16 {
		connack.ReceiveMaximum = uint16(limits.ReceiveMaximum)
	}
	if time.Duration(request.SessionExpiry)*time.Second > limits.SessionExpiry {
		connack.SessionExpiry, connack.HasSessionExpiry = uint32(limits.SessionExpiry/time.Second), true
	}
	if limits.MaxKeepalive > 0 && (request.KeepAlive == 0 || int(request.KeepAlive) > limits.MaxKeepalive) {
		request.KeepAlive = uint16(limits.MaxKeepalive)
		connack.ServerKeepAlive, connack.HasServerKeepAlive = request.KeepAlive, true
	}
	return connack
}

// willOf checks the will of a CONNECT, and returns it in the core's form. It returns nil if there is none to keep.
func (c *connection) willOf(will *packet.Will) (*core.Will, error) {
	if will == nil {
		return nil, nil
	}
	maxSize := c.limits.MaxMessageSize
	if len(will.Payload) > maxSize {
		return nil, limit.MessageSize.Mark(packet.Errorf(packet.PacketTooLarge,
			"the will has %d bytes; send at most %d, or raise limits.max_message_size", len(will.Payload), maxSize))
	}
	m := &message.Message{
		Dest: name.ParseMQTT(will.Topic), Priority: message.DefaultPriority,
		QoS: will.QoS, Retain: will.Retain, Body: will.Payload,
	}
	if err := c.client.CheckPublish(m.Dest); err != nil {
		if errors.Is(err, access.ErrDenied) && (c.client.DropsDenied() || isBridgeState(m.Dest.Path)) {
			c.logDenied(err)
			return nil, nil
		}
		return nil, withDefaultReason(packet.TopicNameInvalid, fmt.Errorf("the will cannot be published: %w", err))
	}
	lifetime := new(properties.Reader).Read(m, &will.Properties)
	return &core.Will{Message: m, Delay: time.Duration(will.Delay) * time.Second, Lifetime: time.Duration(lifetime) * time.Millisecond}, nil
}

// disconnect handles DISCONNECT, and returns transport.ErrDone if that is valid.
func (c *connection) disconnect(body []byte) error {
	request, err := packet.DecodeDisconnect(c.encoder.Version, body)
	if err != nil {
		return err
	}
	if request.HasSessionExpiry {
		if request.SessionExpiry > 0 && !c.v5.hasSessionExpiry {
			return packet.Errorf(packet.ProtocolError, "DISCONNECT sets a Session Expiry Interval, but CONNECT had none; set one in CONNECT")
		}
		c.session.SetExpiry(time.Duration(request.SessionExpiry) * time.Second)
	}
	if request.Reason == packet.NormalDisconnection {
		c.session.DropWill()
	}
	return transport.ErrDone
}
