package mqtt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/eclipse/paho.golang/packets"
	packets3 "github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// This file hides the two codecs behind one: the rest of the package has MQTT 5's packets, whichever version is spoken.

// maxOverhead bounds a packet that is no PUBLISH, and what a PUBLISH has besides its payload.
const maxOverhead = 4 * math.MaxUint16

// encode appends a packet in the connection's version. It appends nothing if it fails.
func (c *conn) encode(out *bytes.Buffer, p packets.Packet) error {
	if c.level == level5 {
		_, err := p.WriteTo(out)
		return err
	}
	return toVersion3(p).Write(out)
}

// toVersion3 returns a client's packet without what only MQTT 5 has.
func toVersion3(p packets.Packet) packets3.ControlPacket {
	header := func(t byte) packets3.FixedHeader { return packets3.FixedHeader{MessageType: t} }
	switch p := p.(type) {
	case *packets.Connect:
		return &packets3.ConnectPacket{
			FixedHeader: header(packets3.Connect), ProtocolName: p.ProtocolName, ProtocolVersion: p.ProtocolVersion,
			ClientIdentifier: p.ClientID, CleanSession: p.CleanStart, Keepalive: p.KeepAlive,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
			WillFlag: p.WillFlag, WillQos: p.WillQOS, WillRetain: p.WillRetain, WillTopic: p.WillTopic, WillMessage: p.WillMessage,
		}
	case *packets.Publish:
		return &packets3.PublishPacket{
			FixedHeader: packets3.FixedHeader{MessageType: packets3.Publish, Qos: p.QoS, Retain: p.Retain},
			TopicName:   p.Topic, MessageID: p.PacketID, Payload: p.Payload,
		}
	case *packets.Subscribe:
		subscribe := &packets3.SubscribePacket{FixedHeader: packets3.FixedHeader{MessageType: packets3.Subscribe, Qos: 1}, MessageID: p.PacketID}
		for _, s := range p.Subscriptions {
			subscribe.Topics = append(subscribe.Topics, s.Topic)
			subscribe.Qoss = append(subscribe.Qoss, s.QoS)
		}
		return subscribe
	case *packets.Puback:
		return &packets3.PubackPacket{FixedHeader: header(packets3.Puback), MessageID: p.PacketID}
	case *packets.Pubrec:
		return &packets3.PubrecPacket{FixedHeader: header(packets3.Pubrec), MessageID: p.PacketID}
	case *packets.Pubcomp:
		return &packets3.PubcompPacket{FixedHeader: header(packets3.Pubcomp), MessageID: p.PacketID}
	case *packets.Pingreq:
		return packets3.NewControlPacket(packets3.Pingreq)
	case *packets.Disconnect:
		return packets3.NewControlPacket(packets3.Disconnect)
	}
	panic(fmt.Sprintf("a bridge never sends a %T", p))
}

// fromVersion3 returns a server's packet as MQTT 5 would have it, or nil if a bridge does not expect its type.
func fromVersion3(p packets3.ControlPacket) packets.Packet {
	switch p := p.(type) {
	case *packets3.PublishPacket:
		return &packets.Publish{Topic: p.TopicName, PacketID: p.MessageID, QoS: p.Qos, Retain: p.Retain, Payload: p.Payload}
	case *packets3.PubackPacket:
		return &packets.Puback{PacketID: p.MessageID}
	case *packets3.PubrelPacket:
		return &packets.Pubrel{PacketID: p.MessageID}
	case *packets3.SubackPacket:
		return &packets.Suback{PacketID: p.MessageID, Reasons: p.ReturnCodes}
	case *packets3.PingrespPacket:
		return &packets.Pingresp{}
	}
	return nil
}

// peekHeader returns the fixed header that begins offset bytes into the input, and consumes nothing.
func (c *conn) peekHeader(offset int) (packet.Header, error) {
	for length := 2; ; length++ {
		input, err := c.in.Peek(offset + length)
		if err != nil {
			return packet.Header{}, err
		}
		header, err := packet.ReadHeader(input[offset:])
		if err != nil {
			return header, errNotMQTT
		}
		if header.Len != 0 {
			return header, nil
		}
	}
}

var errNotMQTT = errors.New("the peer sent something that is not MQTT; check its port, and whether that needs TLS or WebSocket")

// readPacket consumes the packet that has this header. The caller has bounded its length, since the codecs allocate that much.
func (c *conn) readPacket(header packet.Header) (packets.Packet, error) {
	if header.Type == packet.TypeDisconnect && (header.Remaining == 0 || c.level != level5) {
		// Paho cannot read the shortest form of this packet.
		return &packets.Disconnect{}, nil
	}
	var p packets.Packet
	var err error
	if c.level == level5 {
		var read *packets.ControlPacket
		read, err = packets.ReadPacket(c.in)
		if err == nil {
			p = read.Content
		}
	} else {
		var read packets3.ControlPacket
		read, err = packets3.ReadPacket(c.in)
		p = fromVersion3(read)
	}
	switch {
	case err == nil:
		return p, nil
	case c.readErr != nil:
		return nil, c.readErr
	}
	// The cause is not wrapped, since it may be an io.EOF that is not the socket's.
	return nil, fmt.Errorf("the peer sent a malformed %s: %s", header.Type, err.Error())
}

// version3Reasons has MQTT 5's reason for each return code of a CONNACK in 3.1.1.
var version3Reasons = [...]packet.Reason{
	packet.Success, packet.UnsupportedProtocolVersion, packet.ClientIdentifierNotValid,
	packet.ServerUnavailable, packet.BadUserNameOrPassword, packet.NotAuthorized,
}

// readConnack reads the answer to a CONNECT. A peer that refuses a version answers in its own, so either form is taken.
func (c *conn) readConnack() (*packets.Connack, error) {
	header, err := c.peekHeader(0)
	switch {
	case errors.Is(err, errNotMQTT):
		return nil, err
	case err != nil:
		return nil, hungUp(err)
	case header.Type == packet.TypeDisconnect:
		return nil, errHungUp
	case header.Type != packet.TypeConnack || header.Remaining < 2 || header.Remaining > maxOverhead:
		return nil, errNotMQTT
	}
	whole := make([]byte, header.Len+header.Remaining)
	if _, err := io.ReadFull(c.in, whole); err != nil {
		return nil, hungUp(err)
	}
	body := whole[header.Len:]
	isVersion3 := len(body) == 2
	if isVersion3 {
		body = append(body, 0) // An empty list of properties makes it MQTT 5's form.
	}
	connack := &packets.Connack{Properties: &packets.Properties{}}
	if err := connack.Unpack(bytes.NewBuffer(body)); err != nil {
		return nil, fmt.Errorf("the peer sent a malformed CONNACK: %w", err)
	}
	if int(connack.ReasonCode) < len(version3Reasons) {
		connack.ReasonCode = byte(version3Reasons[connack.ReasonCode])
	}
	if isVersion3 && c.level == level5 && connack.ReasonCode != byte(packet.ServerUnavailable) {
		// Such a peer has misread the CONNECT, so even its consent or its refusal of the user means nothing.
		connack.ReasonCode = byte(packet.UnsupportedProtocolVersion)
	}
	return connack, nil
}

// advice says what an operator can do about a reason.
var advice = map[packet.Reason]string{
	packet.UnsupportedProtocolVersion: "check mqtt_version",
	packet.ClientIdentifierNotValid:   "set another client_id",
	packet.BadUserNameOrPassword:      "check user and password",
	packet.NotAuthorized:              "check the bridge's user and password or certificate, and its rights at the peer",
	packet.SessionTakenOver:           "another client has the same client_id, so give each its own",
	packet.MessageRateTooHigh:         "set a lower publish_rate",
	packet.ReceiveMaximumExceeded:     "set a lower max_in_flight",
	packet.PacketTooLarge:             "set max_message_bytes to what the peer takes",
}

// explain puts a reason into words, with what the peer has said about it in p, which may be nil.
func (c *conn) explain(reason packet.Reason, p *packets.Properties) string {
	text := reason.String()
	if p != nil {
		said := strings.TrimSpace(p.ReasonString + " " + p.ServerReference)
		if c.bridge.Password != "" {
			said = strings.ReplaceAll(said, c.bridge.Password, "***")
		}
		if said != "" && !strings.EqualFold(said, text) {
			text += fmt.Sprintf(" (%.200q)", said)
		}
	}
	if fix, ok := advice[reason]; ok {
		text += "; " + fix
	}
	return text
}

func isEOF(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
