package command

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/trestle-mq/trestle/core/message"
)

// This file turns text and types back into tagged values. It reads only the JSON that typed_read.go writes.

// Properties is the typed map of a message's properties, as it is being written. The zero Properties has none.
type Properties struct {
	// Bytes is nil or empty until the first Add. Its memory is used again.
	Bytes []byte
}

// Add appends a property. One that has no types, or whose text does not fit them, becomes a string. One whose key is too long is left out.
func (p *Properties) Add(key, text []byte, types []message.Type) {
	if !FitsString(key) {
		return
	}
	w := writer(p.Bytes)
	if len(w) == 0 {
		w = w.int32(0)
	}
	binary.BigEndian.PutUint32(w, binary.BigEndian.Uint32(w)+1)
	w = w.shortText(key)
	v := valueWriter{out: w, text: text, types: types}
	v.write(false, 0)
	if v.isComplete() {
		p.Bytes = v.out
	} else {
		p.Bytes = w.taggedText(text)
	}
}

func (w writer) taggedText(text []byte) writer {
	const maxShortText = math.MaxInt16 / 3 // some clients read the two bytes of the length as signed
	if len(text) <= maxShortText {
		return w.byte(tagString).shortText(text)
	}
	return w.byte(tagLongString).longText(text)
}

// A valueWriter consumes text and types, and appends the values that they stand for.
type valueWriter struct {
	out    writer
	text   []byte
	types  []message.Type
	failed bool
}

// isComplete reports whether the text and the types have agreed, and are both used up.
func (v *valueWriter) isComplete() bool { return !v.failed && len(v.text) == 0 && len(v.types) == 0 }

// require marks the text as not fitting its types unless a condition holds.
func (v *valueWriter) require(holds bool) { v.failed = v.failed || !holds }

// write appends one value with its tag. Without inJSON, a value that is no map or list is all of the text.
func (v *valueWriter) write(inJSON bool, depth int) {
	if len(v.types) == 0 || depth >= maxNesting {
		v.failed = true
		return
	}
	t := v.types[0]
	v.types = v.types[1:]
	switch {
	case t == message.Map:
		v.out = v.out.byte(tagMap)
		v.writeMap(depth + 1)
	case t == message.List:
		v.out = v.out.byte(tagList).int32(0)
		start := len(v.out) - LengthSize
		count := v.writeItems(depth + 1)
		binary.BigEndian.PutUint32(v.out[start:], count)
	case inJSON:
		v.writeScalar(t, v.token())
	default:
		v.writeScalar(t, v.text)
		v.text = nil
	}
}

func (v *valueWriter) writeScalar(t message.Type, text []byte) {
	w := v.out
	switch t {
	case message.Null:
		v.require(len(text) == 0 || string(text) == "null")
		w = w.byte(tagNull)
	case message.Boolean:
		v.require(string(text) == "true" || string(text) == "false")
		w = w.byte(tagBoolean).bool(string(text) == "true")
	case message.Byte:
		w = w.byte(tagByte).byte(byte(v.integer(text, 8)))
	case message.Short:
		w = w.byte(tagShort).uint16(uint16(v.integer(text, 16)))
	case message.Int:
		w = w.byte(tagInt).int32(int32(v.integer(text, 32)))
	case message.Long:
		w = w.byte(tagLong).int64(v.integer(text, 64))
	case message.Float:
		w = w.byte(tagFloat).int32(floatBits(v.float(text, 32)))
	case message.Double:
		w = w.byte(tagDouble).int64(doubleBits(v.float(text, 64)))
	case message.Char:
		r, size := nextRune(text)
		v.require(size > 0 && size == len(text) && r <= math.MaxUint16)
		w = w.byte(tagChar).uint16(uint16(r))
	case message.String:
		w = w.taggedText(text)
	case message.Bytes:
		decoded, err := base64.StdEncoding.AppendDecode(w.byte(tagBytes).int32(0), text)
		v.require(err == nil)
		w = writer(decoded).endLength(len(w) + 1)
	default:
		v.failed = true
	}
	v.out = w
}

// floatBits is Java's Float.floatToIntBits, whose NaN is not Go's.
func floatBits(f float64) int32 {
	if math.IsNaN(f) {
		return 0x7FC0 << 16
	}
	return int32(math.Float32bits(float32(f)))
}

// doubleBits is Java's Double.doubleToLongBits, whose NaN is not Go's.
func doubleBits(f float64) int64 {
	if math.IsNaN(f) {
		return 0x7FF8 << 48
	}
	return int64(math.Float64bits(f))
}

func (v *valueWriter) integer(text []byte, bits int) int64 {
	n, err := strconv.ParseInt(message.View(text), 10, bits)
	v.require(err == nil)
	return n
}

func (v *valueWriter) float(text []byte, bits int) float64 {
	f, err := strconv.ParseFloat(message.View(text), bits)
	v.require(err == nil)
	return f
}

// writeMap appends the count and the entries of a JSON object.
func (v *valueWriter) writeMap(depth int) {
	start := len(v.out)
	v.out = v.out.int32(0)
	count := v.writeSequence('{', '}', func() {
		key := v.token()
		v.require(FitsString(key) && v.skip(':'))
		v.out = v.out.shortText(key)
		v.write(true, depth)
	})
	binary.BigEndian.PutUint32(v.out[start:], count)
}

// writeItems appends the values of a JSON array, and returns their number.
func (v *valueWriter) writeItems(depth int) uint32 {
	return v.writeSequence('[', ']', func() { v.write(true, depth) })
}

func (v *valueWriter) writeSequence(open, end byte, writeOne func()) (count uint32) {
	v.require(v.skip(open))
	for !v.failed && !v.skip(end) {
		v.require(count == 0 || v.skip(','))
		writeOne()
		count++
	}
	return count
}

// skip consumes a byte of the text, and reports whether the text began with that.
func (v *valueWriter) skip(b byte) bool {
	if len(v.text) == 0 || v.text[0] != b {
		return false
	}
	v.text = v.text[1:]
	return true
}

// token consumes a JSON string and returns its text, or else consumes a number or a word.
func (v *valueWriter) token() (text []byte) {
	if !v.skip('"') {
		end := max(bytes.IndexAny(v.text, ",]}"), 0)
		text, v.text = v.text[:end], v.text[end:]
		return text
	}
	for !v.failed {
		end := bytes.IndexAny(v.text, `"\`)
		if end < 0 {
			v.failed = true
			break
		}
		plain, isLast := v.text[:end], v.text[end] == '"'
		v.text = v.text[end+1:]
		if isLast && text == nil {
			return plain
		}
		text = append(text, plain...)
		if isLast {
			break
		}
		text = appendRune(text, v.escape())
	}
	return text
}

// escape consumes what follows a backslash.
func (v *valueWriter) escape() rune {
	const digits = 4
	switch {
	case v.skip('"'):
		return '"'
	case v.skip('\\'):
		return '\\'
	case v.skip('n'):
		return '\n'
	case v.skip('u') && len(v.text) >= digits:
		r, err := strconv.ParseUint(message.View(v.text[:digits]), 16, 16)
		v.require(err == nil)
		v.text = v.text[digits:]
		return rune(r)
	default:
		v.failed = true
		return 0
	}
}
