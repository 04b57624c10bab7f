// Package message defines the message that travels through the gateway, in no protocol's terms,
// and the one encoding in which it is stored and bridged. That encoding never changes its meaning.
package message

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
)

// Priorities run from 0 to MaxPriority, and the highest is the most urgent.
const (
	DefaultPriority = 4
	MaxPriority     = 9
)

// A Message is never changed once it is published. Its slices and its
// destination usually alias a buffer, so whoever wants to keep a message encodes it.
type Message struct {
	ID        ID
	Dest      name.Name // is where it was published
	Timestamp int64     // is in milliseconds since 1970
	Expires   int64     // is in the same unit, and 0 means never
	Priority  uint8
	// QoS is 0 for a transient message, 1 for a persistent one, and 2 where an MQTT publisher asked for that.
	QoS     uint8
	Retain  bool
	Headers Headers
	Body    []byte
}

// Persistent reports whether the message must outlive a crash once it is confirmed.
func (m *Message) Persistent() bool { return m.QoS > 0 }

// Expired reports whether the message has expired by the time now.
func (m *Message) Expired(now int64) bool { return m.Expires != 0 && m.Expires <= now }

// An ID is unique across gateways and restarts. The gateway chooses it, unless the message has a SenderID.
type ID struct {
	Origin uint64 // is drawn at random by each run of a gateway, or stands for the sender
	Seq    uint64
}

// Append appends the id as text that needs no escaping in any protocol.
func (id ID) Append(dst []byte) []byte {
	return AppendHex(append(AppendHex(dst, id.Origin), '-'), id.Seq)
}

func (id ID) String() string { return string(id.Append(nil)) }

// ParseID reads an id as any protocol shows it: what ID.Append wrote, with or without JMSPrefix, or a message's SenderID.
func ParseID(text string) (id ID, ok bool) {
	origin, seq, _ := strings.Cut(strings.TrimPrefix(text, JMSPrefix), "-")
	var originErr, seqErr error
	id.Origin, originErr = strconv.ParseUint(origin, 16, 64)
	id.Seq, seqErr = strconv.ParseUint(seq, 16, 64)
	if originErr != nil || seqErr != nil {
		return IDOfSender(text)
	}
	return id, true
}

// AppendHex is strconv.AppendUint in base 16, at a third of the cost.
func AppendHex(dst []byte, n uint64) []byte {
	var digits [16]byte
	count := (bits.Len64(n|1) + 3) / 4
	for i := count - 1; i >= 0; i-- {
		digits[i&15] = "0123456789abcdef"[n&15] // the mask on i saves a bounds check
		n >>= 4
	}
	return append(dst, digits[:count]...)
}

// An encoding begins with a byte of these flags, the two halves of the id, and the timestamp.
const (
	qosMask       = 3
	retainFlag    = 1 << 2
	queueFlag     = 1 << 3
	priorityShift = 4
	fixedSize     = 1 + 8 + 8 + 8
)

// Append appends the message's encoding. The body comes last and has no
// length, so that an encoding cut before it is the message without a body.
func (m *Message) Append(dst []byte) []byte {
	flags := m.QoS | m.Priority<<priorityShift
	if m.Retain {
		flags |= retainFlag
	}
	if m.Dest.Kind == name.Queue {
		flags |= queueFlag
	}
	dst = append(dst, flags)
	dst = binary.LittleEndian.AppendUint64(dst, m.ID.Origin)
	dst = binary.LittleEndian.AppendUint64(dst, m.ID.Seq)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(m.Timestamp))
	dst = field.Writer(dst).Int(m.Expires).Text(m.Dest.Path).Bytes(m.Headers)
	return append(dst, m.Body...)
}

// AppendWithoutBody appends the message's encoding up to its body.
func (m *Message) AppendWithoutBody(dst []byte) []byte {
	head := *m
	head.Body = nil
	return head.Append(dst)
}

// Size returns what the message counts toward a quota, which is close to the length of its encoding.
func (m *Message) Size() int { return fixedSize + 3 + len(m.Dest.Path) + len(m.Headers) + len(m.Body) }

// Decode reads what Append wrote. The message aliases b, Dest.Path included,
// so b must not change while it is in use.
func (m *Message) Decode(b []byte) error {
	if len(b) < fixedSize || b[0]&qosMask > 2 || b[0]>>priorityShift > MaxPriority {
		return field.ErrMalformed
	}
	m.QoS, m.Retain, m.Priority = b[0]&qosMask, b[0]&retainFlag != 0, b[0]>>priorityShift
	m.ID = ID{binary.LittleEndian.Uint64(b[1:]), binary.LittleEndian.Uint64(b[9:])}
	m.Timestamp = int64(binary.LittleEndian.Uint64(b[17:]))
	r := field.Read(b[fixedSize:])
	m.Expires = r.Int()
	m.Dest = name.Name{Kind: name.Topic, Path: View(r.Bytes())}
	if b[0]&queueFlag != 0 {
		m.Dest.Kind = name.Queue
	}
	m.Headers, m.Body = r.Bytes(), r.Rest()
	return r.Err()
}

// View returns b as a string without copying it. It is valid for as long as b is unchanged.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Now returns the time in the unit of a message's Timestamp and Expires.
func Now() int64 { return time.Now().UnixMilli() }
