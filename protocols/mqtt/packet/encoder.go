package packet

import (
	"strings"
	"unicode/utf8"
)

// maxReasonString bounds, in bytes, text that may quote a client's input.
const maxReasonString = 512

// An Encoder appends the replies for one connection. A Version of 0 writes 3.1.1.
//
// Text is sent as a reason string, cut to 512 bytes and made into a valid
// MQTT string. It is left out when it is empty, before MQTT 5, when the packet
// would pass MaxSize, and under NoProblemInfo. What a packet cannot do without
// is written whatever MaxSize says.
//
// A reason code that the packet's type does not allow is sent as that type's
// most general success or failure.
type Encoder struct {
	Version       Version
	MaxSize       uint32 // is the client's Maximum Packet Size, or 0 for no limit
	NoProblemInfo bool   // says that only CONNACK and DISCONNECT may carry a reason string
}

// Ack appends a PUBACK, PUBREC, PUBREL or PUBCOMP. Success, and any reason
// before MQTT 5, takes the four-byte form, which has no room for text.
func (e Encoder) Ack(dst []byte, t Type, id uint16, r Reason, text string) []byte {
	if r == Success || e.Version != V5 {
		return append(dst, byte(t)<<4|t.fixedFlags(), 2, byte(id>>8), byte(id))
	}
	const idAndReason = 3
	code := byte(r.sentIn(t))
	text = e.reasonString(t, text, idAndReason, 0)
	if text == "" {
		return append(appendUint16(appendHeader(dst, t, idAndReason), id), code)
	}
	dst = appendHeader(dst, t, idAndReason+blockSize(textPropertySize(text)))
	return appendReasonBlock(append(appendUint16(dst, id), code), text)
}

// Suback appends a SUBACK with a reason for each filter, in order.
// Before MQTT 5 every failure is 0x80.
func (e Encoder) Suback(dst []byte, id uint16, reasons []Reason, text string) []byte {
	if e.Version == V5 {
		return e.reasonList(dst, TypeSuback, id, reasons, text)
	}
	dst = appendUint16(appendHeader(dst, TypeSuback, 2+len(reasons)), id)
	for _, r := range reasons {
		dst = append(dst, byte(min(r.sentIn(TypeSuback), UnspecifiedError)))
	}
	return dst
}

// Unsuback appends an UNSUBACK with a reason for each filter, in order.
// Before MQTT 5 the packet carries no reasons.
func (e Encoder) Unsuback(dst []byte, id uint16, reasons []Reason, text string) []byte {
	if e.Version == V5 {
		return e.reasonList(dst, TypeUnsuback, id, reasons, text)
	}
	return appendUint16(appendHeader(dst, TypeUnsuback, 2), id)
}

func (e Encoder) reasonList(dst []byte, t Type, id uint16, reasons []Reason, text string) []byte {
	fields := 2 + len(reasons)
	text = e.reasonString(t, text, fields, 0)
	dst = appendHeader(dst, t, fields+blockSize(textPropertySize(text)))
	dst = appendReasonBlock(appendUint16(dst, id), text)
	for _, r := range reasons {
		dst = append(dst, byte(r.sentIn(t)))
	}
	return dst
}

// Disconnect appends a DISCONNECT. Before MQTT 5 a server has no such packet,
// and nothing is appended.
func (e Encoder) Disconnect(dst []byte, r Reason, text string) []byte {
	if e.Version != V5 {
		return dst
	}
	text = e.reasonString(TypeDisconnect, text, 1, 0)
	dst = appendHeader(dst, TypeDisconnect, 1+blockSize(textPropertySize(text)))
	return appendReasonBlock(append(dst, byte(r.sentIn(TypeDisconnect))), text)
}

// AppendPingresp appends a PINGRESP, which is the same in every version.
func AppendPingresp(dst []byte) []byte {
	return appendHeader(dst, TypePingresp, 0)
}

// reasonString returns text as it is to be sent, or "" to leave it out. The
// packet's body has fields bytes outside its properties and props inside them.
func (e Encoder) reasonString(t Type, text string, fields, props int) string {
	if text == "" || e.NoProblemInfo && t != TypeConnack && t != TypeDisconnect {
		return ""
	}
	text = sanitizeText(text)
	if !e.fits(fields, props+textPropertySize(text)) {
		return ""
	}
	return text
}

func (e Encoder) fits(fields, props int) bool {
	return e.MaxSize == 0 || int64(packetSize(fields+blockSize(props))) <= int64(e.MaxSize)
}

// sanitizeText replaces NUL and ill-formed UTF-8 by U+FFFD, and cuts the result
// between characters. Control characters and noncharacters are replaced too:
// a client may treat them as a malformed packet, and some do.
func sanitizeText(text string) string {
	var b strings.Builder
	b.Grow(min(len(text), maxReasonString))
	for _, c := range text {
		isControl := c < 0x20 || 0x7f <= c && c <= 0x9f
		isNoncharacter := 0xfdd0 <= c && c <= 0xfdef || c&0xfffe == 0xfffe
		if isControl || isNoncharacter {
			c = utf8.RuneError
		}
		if b.Len()+utf8.RuneLen(c) > maxReasonString {
			break
		}
		b.WriteRune(c)
	}
	return b.String()
}

// blockSize returns the size of props bytes of properties with their length.
func blockSize(props int) int { return varintSize(props) + props }

func textPropertySize(text string) int {
	if text == "" {
		return 0
	}
	return 1 + 2 + len(text)
}

func appendTextProperty(dst []byte, id byte, text string) []byte {
	if text == "" {
		return dst
	}
	return appendPrefixed(append(dst, id), text)
}

// appendReasonBlock appends a property block that holds at most a reason string.
func appendReasonBlock(dst []byte, text string) []byte {
	return appendTextProperty(appendVarint(dst, textPropertySize(text)), propReasonString, text)
}
