// Package mqtt is the foreign.Driver for a broker that speaks MQTT 5 or 3.1.1.
//
// It keeps to the limits that the peer announces, and asks for a session that never expires. It sends nothing at QoS 2.
// Its errors say why in words, and never hold the password. Eclipse Paho's packets packages are its codecs.
package mqtt

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// This file finds the version of MQTT that the peer speaks, and logs in with it.

// These are the protocol levels that a CONNECT may have.
const (
	level5   = 5
	level311 = 4
	// levelBridge has Mosquitto's bridge bit, which asks for no echo and for unchanged retain flags.
	levelBridge = 0x80 | level311
	// levelUndefined differs from levelBridge only in having a bit that means nothing to any broker.
	levelUndefined = 0x40 | level311
)

var errHungUp = errors.New("the peer hung up at the login; check that its port speaks MQTT, with the same use of TLS, " +
	"and that it accepts this bridge's user, certificate and client_id")

// A refusedLogin is a CONNACK with a failure.
type refusedLogin struct {
	reason packet.Reason
	text   string
}

func (e *refusedLogin) Error() string { return e.text }

// refusedFor reports whether err is a refusedLogin with one of the reasons.
func refusedFor(err error, reasons ...packet.Reason) bool {
	refusal, ok := errors.AsType[*refusedLogin](err)
	return ok && slices.Contains(reasons, refusal.reason)
}

// mayBeAboutVersion reports whether a login may have failed for its protocol level.
// Some brokers call a level that they do not know a fault in the packet.
func mayBeAboutVersion(err error) bool {
	return errors.Is(err, errHungUp) || refusedFor(err, packet.UnsupportedProtocolVersion, packet.MalformedPacket, packet.ProtocolError)
}

// mayBeAboutWill reports whether a login may have failed for its will.
func mayBeAboutWill(err error) bool {
	return errors.Is(err, errHungUp) || refusedFor(err, packet.NotAuthorized, packet.TopicNameInvalid, packet.RetainNotSupported,
		packet.QoSNotSupported, packet.UnspecifiedError, packet.ImplementationSpecificError)
}

// Connect is a foreign.Driver.
func Connect(ctx context.Context, b *foreign.Bridge, dial func(context.Context) (net.Conn, error)) (foreign.Conn, error) {
	l := &login{bridge: b, dial: dial}
	c, err := l.tryLevels(ctx)
	if err == nil && l.peerHungUp {
		// The peer may have hung up only because it was starting. It is up now, so a second round shows what it speaks.
		l.discard(c)
		l.isSecondRound = true
		c, err = l.tryLevels(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.terms.NewSession = c.terms.NewSession || l.beganSession
	return c, nil
}

// A login is the attempts of one call of Connect.
type login struct {
	bridge        *foreign.Bridge
	dial          func(context.Context) (net.Conn, error)
	peerHungUp    bool
	isSecondRound bool
	// beganSession says that an attempt which has been discarded found no session. The next one then finds the empty session that it left.
	beganSession bool
}

// discard closes the connection of an attempt that has succeeded, and is not to be used.
func (l *login) discard(c *conn) {
	l.beganSession = l.beganSession || c.terms.NewSession
	c.Close(true)
}

// tryLevels logs in with the best protocol level that the settings allow and the peer takes.
func (l *login) tryLevels(ctx context.Context) (*conn, error) {
	b := l.bridge
	if b.MQTTVersion != "3.1.1" {
		c, err := l.tryLevel(ctx, level5)
		if b.MQTTVersion == "5" || !mayBeAboutVersion(err) {
			return c, err
		}
	}
	if b.TryPrivate && (!mayEcho(b) || l.checksLevel(ctx)) {
		c, err := l.tryLevel(ctx, levelBridge)
		if !mayBeAboutVersion(err) {
			return c, err
		}
	}
	return l.tryLevel(ctx, level311)
}

// mayEcho reports whether the bridge subscribes to any topic to which it also publishes.
func mayEcho(b *foreign.Bridge) bool {
	for _, out := range b.Routes {
		for _, in := range b.Routes {
			if out.Out && in.In && out.Remote().Overlaps(in.Remote()) {
				return true
			}
		}
	}
	return false
}

// checksLevel reports whether the peer refuses a protocol level that does not exist. If it does not, then its taking
// of the bridge bit means nothing, and the bridge goes without. Every broker echoes then,
// so the bridge need not guess whether a message is its own.
func (l *login) checksLevel(ctx context.Context) bool {
	c, err := l.attempt(ctx, levelUndefined, false)
	if err == nil {
		l.discard(c)
	}
	return refusedFor(err, packet.UnsupportedProtocolVersion)
}

// tryLevel logs in with one protocol level. It does without the state topic if the peer will not have that.
func (l *login) tryLevel(ctx context.Context, level byte) (*conn, error) {
	// An attempt that is going to be discarded must not make the state go up and down.
	isKept := !l.peerHungUp || l.isSecondRound
	hasWill := isKept && l.bridge.StateTopic.Path != "" && !l.bridge.LocalStateOnly
	c, err := l.attempt(ctx, level, hasWill)
	if hasWill && mayBeAboutWill(err) {
		return l.attempt(ctx, level, false)
	}
	return c, err
}

// attempt dials, and sends one CONNECT.
func (l *login) attempt(ctx context.Context, level byte, hasWill bool) (*conn, error) {
	socket, err := l.dial(ctx)
	if err != nil {
		return nil, err
	}
	c := newConn(l.bridge, socket, level, hasWill)
	stop := context.AfterFunc(ctx, func() { c.Close(false) })
	err = c.logIn()
	if !stop() {
		err = fmt.Errorf("the peer did not answer the login in time; check that its port speaks MQTT, or raise timeout: %w", ctx.Err())
	}
	if err != nil {
		c.Close(false)
		l.peerHungUp = l.peerHungUp || errors.Is(err, errHungUp)
		return nil, err
	}
	return c, nil
}

func (c *conn) logIn() error {
	if err := c.buffer(c.connectPacket()); err != nil {
		return fmt.Errorf("MQTT cannot carry this client_id, user or state_topic: %w", err)
	}
	if err := c.Flush(); err != nil {
		return hungUp(err)
	}
	connack, err := c.readConnack()
	if err != nil {
		return err
	}
	reason := packet.Reason(connack.ReasonCode)
	if reason != packet.Success {
		return &refusedLogin{reason, "the peer refused the login: " + c.explain(reason, connack.Properties)}
	}
	c.adoptTerms(connack)
	if c.hasWill {
		return c.announceState()
	}
	return nil
}

// hungUp returns errHungUp, with the socket's error if that says more.
func hungUp(err error) error {
	if isEOF(err) {
		return errHungUp
	}
	return fmt.Errorf("%w (%w)", errHungUp, err)
}

func (c *conn) connectPacket() *packets.Connect {
	b := c.bridge
	p := &packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: c.level, ClientID: b.ClientID, CleanStart: b.CleanSession,
		KeepAlive:    uint16(min((b.KeepAlive+time.Second-1)/time.Second, math.MaxUint16)),
		UsernameFlag: b.User != "" || b.Password != "", Username: b.User,
		PasswordFlag: b.Password != "", Password: []byte(b.Password),
		// The bridge slows the peer down by not reading. A low Receive Maximum would be used up by messages that are left
		// at the peer. No Maximum Packet Size is named, since the peer would drop what is larger without a word.
		Properties: &packets.Properties{ReceiveMaximum: new(uint16(math.MaxUint16))},
	}
	if !b.CleanSession {
		p.Properties.SessionExpiryInterval = new(uint32(math.MaxUint32))
	}
	if c.hasWill {
		p.WillFlag, p.WillQOS, p.WillRetain = true, 1, true
		p.WillTopic, p.WillMessage = b.StateTopic.MQTT(), []byte(stateDown)
	}
	return p
}

// adoptTerms keeps what a CONNACK says.
func (c *conn) adoptTerms(connack *packets.Connack) {
	c.terms.NewSession = !connack.SessionPresent
	if c.level == level311 && mayEcho(c.bridge) {
		c.terms.Echo = foreign.EchoByContent
	}
	p := connack.Properties
	if p.ReceiveMaximum != nil {
		c.terms.MaxInFlight = int(*p.ReceiveMaximum)
	}
	if p.MaximumPacketSize != nil {
		c.maxPacketSize = int64(*p.MaximumPacketSize)
	}
	if p.MaximumQOS != nil {
		c.maxQoS = min(*p.MaximumQOS, 1)
	}
	if p.RetainAvailable != nil {
		c.canRetain = *p.RetainAvailable != 0
	}
	if p.ServerKeepAlive != nil && *p.ServerKeepAlive != 0 {
		c.pingInterval = min(c.pingInterval, time.Duration(*p.ServerKeepAlive)*time.Second/2)
	}
	c.takesSubscriptionIDs = c.level == level5 && (p.SubIDAvailable == nil || *p.SubIDAvailable != 0)
}

// These are the values of the state topic.
const (
	stateUp   = "1"
	stateDown = "0"
)

// bufferState buffers a value for the state topic. Nobody waits for its confirmation.
func (c *conn) bufferState(state string) error {
	return c.publish(0, &packets.Publish{Topic: c.bridge.StateTopic.MQTT(), QoS: 1, Retain: true, Payload: []byte(state)})
}

// announceState says on the state topic that the bridge is up, and waits until the peer has read that.
// Some peers take a will and then hang up on a publish to its topic, which must fail this attempt and not every connection.
func (c *conn) announceState() error {
	if err := c.bufferState(stateUp); err != nil {
		return &refusedLogin{packet.TopicNameInvalid, err.Error()}
	}
	c.bufferPing()
	if err := c.Flush(); err != nil {
		return hungUp(err)
	}
	// The packets are only looked at, since a resumed session's messages may come first, and those are for Serve.
	isAnswered := false
	for offset := 0; ; {
		header, err := c.peekHeader(offset)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return hungUp(err)
		}
		if header.Type == packet.TypeDisconnect {
			return errHungUp
		}
		if err != nil || header.Type == packet.TypePingresp {
			break
		}
		isAnswered = isAnswered || header.Type == packet.TypePuback
		offset += header.Len + header.Remaining
	}
	if !isAnswered && c.terms.MaxInFlight > 1 {
		c.terms.MaxInFlight--
	}
	return nil
}
