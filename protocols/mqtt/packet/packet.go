// Package packet is the server's side of the MQTT 3.1, 3.1.1 and 5 wire
// formats: it decodes what clients send and encodes what servers send.
//
// It enforces the rules that can be judged from one packet alone. Rules that
// need a connection's state or configuration (packet order, size limits, topic
// alias ranges, authentication) are the caller's.
//
// Decoders take a packet's body, which is everything after the fixed header.
// They accept any bytes without panicking, use time and memory in proportion to
// the body, and fail with an [*Error]. Only [Publish.Decode] keeps references to
// the body. Encoders append to a slice and cannot fail.
package packet

import (
	"fmt"
	"strconv"
)

// A Version is a protocol level, as sent in CONNECT.
type Version uint8

// These are the supported protocol versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// String returns the version as its specification names it, such as "3.1.1".
func (v Version) String() string {
	switch v {
	case V31:
		return "3.1"
	case V311:
		return "3.1.1"
	case V5:
		return "5"
	}
	return "level " + strconv.Itoa(int(v))
}

// A Type is a control packet type.
type Type uint8

// These are the control packet types.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

var typeNames = [...]string{
	"", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP", "SUBSCRIBE",
	"SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

// String returns the type's name in capitals, such as "PUBLISH".
func (t Type) String() string {
	if t < TypeConnect || t > TypeAuth {
		return "packet type " + strconv.Itoa(int(t))
	}
	return typeNames[t]
}

// These flags are the low four bits of a packet's first byte.
const (
	flagRetain = 0x01
	flagQoS1   = 0x02
	flagsQoS   = 0x06
	flagDup    = 0x08
)

// fixedFlags returns the flags that every type but PUBLISH must carry.
func (t Type) fixedFlags() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return flagQoS1
	}
	return 0
}

// A Header is the fixed header that starts every packet.
type Header struct {
	Type      Type
	Flags     byte
	Len       int // is the length of the fixed header itself
	Remaining int // is the length of the body that follows
}

// ReadHeader reads the fixed header at the start of b. If b ends before the
// header does, it returns a Header with Len 0 and no error.
func ReadHeader(b []byte) (Header, error) {
	if len(b) == 0 {
		return Header{}, nil
	}
	t, flags := Type(b[0]>>4), b[0]&0x0f
	if t == 0 {
		return Header{}, Errorf(MalformedPacket, "packet type 0 is reserved; check that the client speaks MQTT")
	}
	if len(b) > 1 && b[1] < 0x80 {
		return Header{Type: t, Flags: flags, Len: 2, Remaining: int(b[1])}, nil
	}
	remaining, size := parseVarint(b[1:])
	switch size {
	case varintIncomplete:
		return Header{}, nil
	case varintOverlong:
		return Header{}, Errorf(MalformedPacket, "%s remaining length must end within 4 bytes", t)
	}
	return Header{Type: t, Flags: flags, Len: 1 + size, Remaining: remaining}, nil
}

// Check returns an error unless a client that speaks v may send this header.
// Before CONNECT is decoded v may be 0, which applies the rules of 3.1.1.
// The flags of a PUBLISH are left to [Publish.Decode].
func (h Header) Check(v Version) error {
	if h.Len > 2 && v == V5 && h.Len-1 != varintSize(h.Remaining) {
		return Errorf(MalformedPacket, "%s remaining length %d must be encoded in the fewest bytes", h.Type, h.Remaining)
	}
	switch h.Type {
	case TypePublish:
		return nil
	case TypeConnack, TypeSuback, TypeUnsuback, TypePingresp:
		return Errorf(ProtocolError, "only a server may send %s", h.Type)
	case TypeAuth:
		if v != V5 {
			return Errorf(MalformedPacket, "AUTH needs an MQTT 5 connection")
		}
	case TypePingreq:
		if h.Remaining != 0 {
			return Errorf(MalformedPacket, "PINGREQ has a body of %d bytes; it must be empty", h.Remaining)
		}
	}
	want := h.Type.fixedFlags()
	// MQTT 3.1 sends these packets at QoS 1, and marks a retry as it does a PUBLISH.
	isRetry := v == V31 && want == flagQoS1 && h.Flags == flagQoS1|flagDup
	if h.Flags != want && !isRetry {
		return Errorf(MalformedPacket, "%s has header flags %04b; they must be %04b", h.Type, h.Flags, want)
	}
	return nil
}

func appendHeader(dst []byte, t Type, remaining int) []byte {
	return appendVarint(append(dst, byte(t)<<4|t.fixedFlags()), remaining)
}

// packetSize returns the size of a whole packet with a body of remaining bytes.
func packetSize(remaining int) int {
	return 1 + varintSize(remaining) + remaining
}

// An Error is a fault in what a client sent, with the reason code that answers it.
type Error struct {
	Reason Reason
	Text   string // is the cause, and may be sent as a reason string
}

// Errorf returns an Error whose text is formatted as by [fmt.Sprintf].
func Errorf(r Reason, format string, args ...any) *Error {
	return &Error{Reason: r, Text: fmt.Sprintf(format, args...)}
}

// Error returns the reason in words, then the text.
func (e *Error) Error() string { return e.Reason.String() + ": " + e.Text }
