package command

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/message"
)

// Properties, maps and streams hold tagged values. This file turns those into text and a list of their types, and typed_write.go turns them back.

// These are the tags of the wire.
const (
	tagNull       = 0
	tagBoolean    = 1
	tagByte       = 2
	tagChar       = 3
	tagShort      = 4
	tagInt        = 5
	tagLong       = 6
	tagDouble     = 7
	tagFloat      = 8
	tagString     = 9
	tagBytes      = 10
	tagMap        = 11
	tagList       = 12
	tagLongString = 13
)

var typeOfTag = [...]message.Type{
	tagNull: message.Null, tagBoolean: message.Boolean, tagByte: message.Byte, tagChar: message.Char, tagShort: message.Short,
	tagInt: message.Int, tagLong: message.Long, tagDouble: message.Double, tagFloat: message.Float, tagString: message.String,
	tagBytes: message.Bytes, tagMap: message.Map, tagList: message.List, tagLongString: message.String,
}

const (
	maxNesting = 32
	// One byte of the wire becomes at most maxEscapeGrowth bytes of JSON.
	maxEscapeGrowth = 6
)

// ReadProperties calls add for each of a message's properties, with the arguments of message.Headers.AddTyped.
// Those are valid during the call. It returns ErrPropertyTooLong if one property's text is past the limit.
func ReadProperties(properties []byte, limits Limits, add func(key, text []byte, types []message.Type) error) error {
	r := reader{rest: properties}
	count := r.mapSize()
	if count > limits.MaxProperties {
		return ErrTooManyProperties
	}
	if r.failed {
		return ErrMalformed
	}
	if count == 0 {
		return nil
	}
	v := propertyReaders.Get().(*valueReader)
	defer v.recycle()
	v.reader, v.maxBytes, v.maxValues = r, limits.MaxHeaderBytes, limits.MaxHeaderBytes
	for range count {
		key := v.shortText()
		if err := v.readAnew(); err != nil {
			return err
		}
		if err := add(key, v.text, v.types); err != nil {
			return err
		}
	}
	return nil
}

// propertyReaders keep their buffers, so that properties cost no allocation.
var propertyReaders = sync.Pool{New: func() any { return &valueReader{errTooLong: ErrPropertyTooLong} }}

// recycle returns v to propertyReaders without its frame, unless its buffers have grown large.
func (v *valueReader) recycle() {
	const maxKeptBytes = 64 << 10
	v.reader = reader{}
	if cap(v.text)+cap(v.types) <= maxKeptBytes {
		propertyReaders.Put(v)
	}
}

// mapSize reads the number of a map's entries. A map that is null or missing has none.
func (r *reader) mapSize() int {
	if len(r.rest) == 0 {
		return 0
	}
	return int(max(r.int32(), 0))
}

// A valueReader turns tagged values into text and types.
type valueReader struct {
	reader
	text                []byte
	types               []message.Type
	maxBytes, maxValues int
	// errTooLong is returned once the text is past maxBytes.
	errTooLong error
}

// readBody reads the content of a map or stream message.
func (v *valueReader) readBody(t Type) error {
	if t == TypeMapMessage {
		v.types = append(v.types, message.Map)
		return v.readMap(v.mapSize(), 0)
	}
	v.types = append(v.types, message.List)
	return v.readItems(func(int) bool { return len(v.rest) > 0 }, 0)
}

// readAnew reads a value that stands alone, in place of the last one.
func (v *valueReader) readAnew() error {
	v.text, v.types = v.text[:0], v.types[:0]
	return v.read(false, 0)
}

// read reads one value. With inJSON it appends that as JSON, and otherwise only a map or a list is JSON.
func (v *valueReader) read(inJSON bool, depth int) error {
	tag := v.byte()
	if int(tag) >= len(typeOfTag) {
		return ErrMalformed
	}
	v.types = append(v.types, typeOfTag[tag])
	if len(v.types) > v.maxValues {
		return ErrTooManyValues
	}
	if depth >= maxNesting {
		return fmt.Errorf("%w: its maps and lists are nested more than %d deep", ErrMalformed, maxNesting)
	}
	switch tag {
	case tagMap:
		return v.readMap(int(v.int32()), depth+1)
	case tagList:
		count := int(v.int32())
		return v.readItems(func(done int) bool { return done < count }, depth+1)
	}
	v.readScalar(tag, inJSON)
	return v.check()
}

func (v *valueReader) check() error {
	switch {
	case v.failed:
		return ErrMalformed
	case len(v.text) > v.maxBytes:
		return v.errTooLong
	default:
		return nil
	}
}

func (v *valueReader) readScalar(tag byte, inJSON bool) {
	switch tag {
	case tagNull:
		if inJSON {
			v.text = append(v.text, "null"...)
		}
	case tagBoolean:
		v.text = strconv.AppendBool(v.text, v.bool())
	case tagByte:
		v.text = strconv.AppendInt(v.text, int64(int8(v.byte())), 10)
	case tagShort:
		v.text = strconv.AppendInt(v.text, int64(int16(v.uint16())), 10)
	case tagInt:
		v.text = strconv.AppendInt(v.text, int64(v.int32()), 10)
	case tagLong:
		v.text = strconv.AppendInt(v.text, v.int64(), 10)
	case tagFloat:
		v.addFloat(float64(math.Float32frombits(uint32(v.int32()))), 32, inJSON)
	case tagDouble:
		v.addFloat(math.Float64frombits(uint64(v.int64())), 64, inJSON)
	case tagChar:
		var char [utf8.UTFMax]byte
		v.addText(appendRune(char[:0], rune(v.uint16())), inJSON)
	case tagString:
		v.addText(v.shortText(), inJSON)
	case tagLongString:
		v.addText(fromModified(v.take(int(v.int32()))), inJSON)
	case tagBytes:
		v.addBytes(v.take(int(v.int32())), inJSON)
	}
}

func (v *valueReader) readMap(count, depth int) error {
	v.text = append(v.text, '{')
	for i := range count {
		if i > 0 {
			v.text = append(v.text, ',')
		}
		v.addText(v.shortText(), true)
		v.text = append(v.text, ':')
		if err := v.read(true, depth); err != nil {
			return err
		}
	}
	v.text = append(v.text, '}')
	return v.check()
}

func (v *valueReader) readItems(hasMore func(done int) bool, depth int) error {
	v.text = append(v.text, '[')
	for i := 0; hasMore(i); i++ {
		if i > 0 {
			v.text = append(v.text, ',')
		}
		if err := v.read(true, depth); err != nil {
			return err
		}
	}
	v.text = append(v.text, ']')
	return v.check()
}

// addFloat spells a number as Java does, which is also JSON. JSON has the three values that are no numbers as strings.
func (v *valueReader) addFloat(f float64, bits int, inJSON bool) {
	switch {
	case math.IsNaN(f):
		v.addText([]byte("NaN"), inJSON)
		return
	case math.IsInf(f, 1):
		v.addText([]byte("Infinity"), inJSON)
		return
	case math.IsInf(f, -1):
		v.addText([]byte("-Infinity"), inJSON)
		return
	}
	format := byte('E')
	if f == 0 || 1e-3 <= math.Abs(f) && math.Abs(f) < 1e7 {
		format = 'f'
	}
	digits, exponent, hasExponent := bytes.Cut(strconv.AppendFloat(make([]byte, 0, 32), f, format, -1, bits), []byte("E"))
	v.text = append(v.text, digits...)
	if bytes.IndexByte(digits, '.') < 0 {
		v.text = append(v.text, ".0"...)
	}
	if hasExponent {
		v.text = strconv.AppendInt(append(v.text, 'E'), parseInt(message.View(exponent)), 10)
	}
}

// addBytes appends bytes as base64. It encodes no more of them than it takes to pass the limit.
func (v *valueReader) addBytes(b []byte, inJSON bool) {
	if inJSON {
		v.text = append(v.text, '"')
	}
	v.text = base64.StdEncoding.AppendEncode(v.text, b[:min(len(b), v.maxBytes+1)])
	if inJSON {
		v.text = append(v.text, '"')
	}
}

// addText stops early once the text is past its limit. It escapes by itself, since encoding/json would replace a lone surrogate.
func (v *valueReader) addText(text []byte, inJSON bool) {
	if !inJSON {
		v.text = append(v.text, text[:min(len(text), v.maxBytes+1)]...)
		return
	}
	v.text = append(v.text, '"')
	for len(text) > 0 && len(v.text) <= v.maxBytes {
		r, size := nextRune(text)
		text = text[size:]
		switch {
		case r == '"', r == '\\':
			v.text = append(v.text, '\\', byte(r))
		case r == '\n':
			v.text = append(v.text, `\n`...)
		case r < ' ', utf16.IsSurrogate(r):
			v.text = fmt.Appendf(v.text, `\u%04x`, r)
		default:
			v.text = utf8.AppendRune(v.text, r)
		}
	}
	v.text = append(v.text, '"')
}

// parseInt returns 0 for text that is no number.
func parseInt(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
