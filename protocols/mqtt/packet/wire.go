package packet

import "encoding/binary"

const (
	maxStringLength = 65535
	maxVarintSize   = 4
)

// parseVarint returns one of these in place of a size if it cannot read a number.
const (
	varintIncomplete = 0
	varintOverlong   = -1
)

// parseVarint returns the Variable Byte Integer at the start of b and its size.
func parseVarint(b []byte) (n, size int) {
	for i, c := range b {
		n |= int(c&0x7f) << (7 * uint(i))
		if c < 0x80 {
			return n, i + 1
		}
		if i+1 == maxVarintSize {
			return 0, varintOverlong
		}
	}
	return 0, varintIncomplete
}

func varintSize(n int) int {
	switch {
	case n < 1<<7:
		return 1
	case n < 1<<14:
		return 2
	case n < 1<<21:
		return 3
	}
	return maxVarintSize
}

func appendVarint(dst []byte, n int) []byte {
	for ; n >= 0x80; n >>= 7 {
		dst = append(dst, byte(n)|0x80)
	}
	return append(dst, byte(n))
}

func appendUint16(dst []byte, n uint16) []byte {
	return append(dst, byte(n>>8), byte(n))
}

func appendUint32(dst []byte, n uint32) []byte {
	return append(dst, byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
}

// appendPrefixed appends a string or binary data after its two-byte length.
func appendPrefixed[T string | []byte](dst []byte, s T) []byte {
	return append(append(dst, byte(len(s)>>8), byte(len(s))), s...)
}

// A reader takes fields from the front of a packet's body. It keeps the first
// error and reads only zero values after it, so a decoder checks once, at its
// end. Each method is given the field's name, for the error's text.
type reader struct {
	packet Type
	rest   []byte
	err    error
}

// fail records an error whose text starts with the packet's name.
func (r *reader) fail(reason Reason, format string, args ...any) {
	if r.err == nil {
		r.setError(Errorf(reason, r.packet.String()+" "+format, args...))
	}
}

// setError records err, unless it is nil or there is an earlier error.
func (r *reader) setError(err error) {
	if r.err == nil && err != nil {
		r.err, r.rest = err, nil
	}
}

func (r *reader) more() bool { return len(r.rest) > 0 }

// finish returns the first error, counting unread bytes as one.
func (r *reader) finish() error {
	if r.more() {
		r.fail(MalformedPacket, "has %d bytes after its last field; check its remaining length", len(r.rest))
	}
	return r.err
}

// take returns the next n bytes, with no spare capacity through which an append
// could overwrite the field after them.
func (r *reader) take(n int, field string) []byte {
	if n > len(r.rest) {
		r.fail(MalformedPacket, "%s is cut short: it needs %d bytes and has %d", field, n, len(r.rest))
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) uint8(field string) uint8 {
	if b := r.take(1, field); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) uint16(field string) uint16 {
	if b := r.take(2, field); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (r *reader) uint32(field string) uint32 {
	if b := r.take(4, field); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// varint requires the shortest encoding. That rule is from MQTT 5, the only version with such numbers in a body.
func (r *reader) varint(field string) int {
	n, size := parseVarint(r.rest)
	switch size {
	case varintSize(n):
		r.rest = r.rest[size:]
		return n
	case varintIncomplete:
		r.fail(MalformedPacket, "%s is cut short", field)
	case varintOverlong:
		r.fail(MalformedPacket, "%s must end within 4 bytes", field)
	default:
		r.fail(MalformedPacket, "%s %d must be encoded in the fewest bytes", field, n)
	}
	return 0
}

func (r *reader) binary(field string) []byte {
	return r.take(int(r.uint16(field)), field)
}

func (r *reader) text(field string) []byte {
	b := r.binary(field)
	if fault := textFault(b); fault != "" {
		r.fail(MalformedPacket, "%s %s", field, fault)
		return nil
	}
	return b
}

func (r *reader) packetID() uint16 {
	id := r.uint16("packet identifier")
	if id == 0 {
		r.fail(ProtocolError, "packet identifier is 0; it must be 1 to 65535")
	}
	return id
}

// reason reads a reason code that the packet's type allows.
func (r *reader) reason() Reason {
	code := Reason(r.uint8("reason code"))
	if !code.allowedIn(r.packet) {
		r.fail(ProtocolError, "may not carry reason code 0x%02X", uint8(code))
	}
	return code
}
