package gatewaytest

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// An MQTTVersion is a protocol level.
type MQTTVersion byte

// The versions of MQTT.
const (
	MQTT31  MQTTVersion = 3
	MQTT311 MQTTVersion = 4
	MQTT5   MQTTVersion = 5
)

func (v MQTTVersion) String() string {
	return map[MQTTVersion]string{MQTT31: "3.1", MQTT311: "3.1.1", MQTT5: "5"}[v]
}

// A PacketType is the kind of an MQTT packet.
type PacketType byte

// The packet types of MQTT.
const (
	Connect PacketType = iota + 1
	Connack
	Publish
	Puback
	Pubrec
	Pubrel
	Pubcomp
	Subscribe
	Suback
	Unsubscribe
	Unsuback
	Pingreq
	Pingresp
	Disconnect
	Auth
)

func (t PacketType) String() string {
	const names = "nothing CONNECT CONNACK PUBLISH PUBACK PUBREC PUBREL PUBCOMP SUBSCRIBE SUBACK UNSUBSCRIBE UNSUBACK PINGREQ PINGRESP DISCONNECT AUTH"
	return strings.Fields(names)[t]
}

func (t PacketType) flags() byte {
	if t == Pubrel || t == Subscribe || t == Unsubscribe {
		return 2
	}
	return 0
}

// A Packet is any MQTT packet but CONNECT. Each type uses only its own fields.
type Packet struct {
	Type           PacketType
	ID             uint16
	Topic, Payload string
	QoS            byte
	Retain, Dup    bool
	SessionPresent bool
	Reason         byte
	Filters        []Filter // of SUBSCRIBE and UNSUBSCRIBE
	Reasons        []byte   // of SUBACK and UNSUBACK
	Properties     Properties
	// Size is the length on the wire of a packet that was read.
	Size int
}

// A Filter is one entry of a SUBSCRIBE. Its Options are a QoS plus any of the constants below.
type Filter struct {
	Filter  string
	Options byte
}

// The subscription options of MQTT 5.
const (
	NoLocal           = 0x04
	RetainAsPublished = 0x08
	RetainedIfNew     = 0x10
	RetainedNever     = 0x20
)

func (p Packet) String() string {
	if p.Type == Publish {
		return fmt.Sprintf("PUBLISH %d of %.200q to %.200q (QoS %d, retain %t, dup %t) %v", p.ID, p.Payload, p.Topic, p.QoS, p.Retain, p.Dup, p.Properties)
	}
	return fmt.Sprintf("%s %d (reason %#x [% x]) %v", p.Type, p.ID, p.Reason, p.Reasons, p.Properties)
}

// Encode encodes a packet as a client would. It checks nothing, so that a test can send what is forbidden.
func (p Packet) Encode(version MQTTVersion) string {
	first, id, properties := byte(p.Type)<<4|p.Type.flags(), twoBytes(int(p.ID)), p.Properties.encode(version)
	var outcome string
	if version == MQTT5 && (p.Reason != 0 || len(p.Properties) > 0) {
		outcome = string([]byte{p.Reason}) + properties
	}
	switch p.Type {
	case Publish:
		if p.QoS == 0 {
			id = ""
		}
		return MQTTFrame(first|bit(p.Dup)<<3|p.QoS<<1|bit(p.Retain), MQTTString(p.Topic), id, properties, p.Payload)
	case Subscribe, Unsubscribe:
		parts := []string{id, properties}
		for _, f := range p.Filters {
			parts = append(parts, MQTTString(f.Filter))
			if p.Type == Subscribe {
				parts = append(parts, string([]byte{f.Options}))
			}
		}
		return MQTTFrame(first, parts...)
	case Pingreq, Pingresp, Disconnect, Auth:
		return MQTTFrame(first, outcome)
	}
	return MQTTFrame(first, id, outcome)
}

// MQTTFrame puts a first byte and the remaining length in front of the parts.
func MQTTFrame(first byte, parts ...string) string {
	body := strings.Join(parts, "")
	return string([]byte{first}) + varint(len(body)) + body
}

// MQTTString puts a string's length in front of it.
func MQTTString(s string) string { return twoBytes(len(s)) + s }

func twoBytes(n int) string { return string([]byte{byte(n >> 8), byte(n)}) }

func varint(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// readPacket reads what a server may send, and refuses any fault of form.
func readPacket(in *bufio.Reader, version MQTTVersion) (Packet, error) {
	first, err := in.ReadByte()
	if err != nil {
		return Packet{}, err
	}
	p := Packet{Type: PacketType(first >> 4)}
	length, err := binary.ReadUvarint(in)
	if err != nil || length >= 1<<28 {
		return p, fmt.Errorf("%s has no valid length", p.Type)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(in, body); err != nil {
		return p, err
	}
	p.Size = 1 + len(varint(len(body))) + len(body)
	f := fields{rest: string(body)}
	p.decode(&f, first&0xf, version)
	f.require(f.rest == "", "bytes are left over")
	if f.fault != "" {
		return p, fmt.Errorf("malformed %s %.200q: %s", p.Type, body, f.fault)
	}
	return p, nil
}

func (p *Packet) decode(f *fields, flags byte, version MQTTVersion) {
	f.require(p.Type == Publish || flags == p.Type.flags(), "wrong flags")
	switch p.Type {
	case Connack:
		present := f.number(1)
		p.SessionPresent, p.Reason = present == 1, byte(f.number(1))
		f.require(present == 0 || present == 1 && p.Reason == 0, "wrong acknowledge flags")
		p.Properties = f.properties(version)
	case Publish:
		p.Dup, p.QoS, p.Retain, p.Topic = flags&8 != 0, flags>>1&3, flags&1 != 0, f.text()
		if p.QoS > 0 {
			p.ID = uint16(f.number(2))
		}
		f.require(p.QoS == 0 && !p.Dup || p.QoS < 3 && p.ID != 0, "wrong QoS, DUP or packet id")
		f.require(!strings.ContainsAny(p.Topic, "+#"), "a wildcard in the topic")
		p.Properties = f.properties(version)
		p.Payload = f.take(len(f.rest))
	case Puback, Pubrec, Pubrel, Pubcomp:
		p.ID = uint16(f.number(2))
		p.decodeOutcome(f, version)
	case Suback, Unsuback:
		p.ID, p.Properties = uint16(f.number(2)), f.properties(version)
		if p.Type == Suback || version == MQTT5 {
			p.Reasons = []byte(f.take(len(f.rest)))
		}
	case Disconnect:
		f.require(version == MQTT5, "a server sends this only in MQTT 5")
		p.decodeOutcome(f, version)
	default:
		f.require(p.Type == Pingresp, "a server does not send this")
	}
}

func (p *Packet) decodeOutcome(f *fields, version MQTTVersion) {
	if version == MQTT5 && f.rest != "" {
		p.Reason = byte(f.number(1))
		if f.rest != "" {
			p.Properties = f.properties(version)
		}
	}
}

// fields is the unread part of a packet, and the first thing found wrong with it.
type fields struct{ rest, fault string }

func (f *fields) require(ok bool, fault string) {
	if !ok && f.fault == "" {
		f.fault = fault
	}
}

func (f *fields) take(n int) (taken string) {
	f.require(n <= len(f.rest), "cut short")
	n = min(n, len(f.rest))
	taken, f.rest = f.rest[:n], f.rest[n:]
	return taken
}

func (f *fields) number(width int) (n int) {
	for _, b := range []byte(f.take(width)) {
		n = n<<8 | int(b)
	}
	return n
}

func (f *fields) varint() int {
	n, size := binary.Uvarint([]byte(f.rest[:min(4, len(f.rest))]))
	f.require(size == len(varint(int(n))), "a variable-length number is cut short or padded")
	f.take(size)
	return int(n)
}

func (f *fields) text() string {
	s := f.take(f.number(2))
	f.require(utf8.ValidString(s) && !strings.Contains(s, "\x00"), "a string is not legal UTF-8")
	return s
}
