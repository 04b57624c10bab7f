package command

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/trestle-mq/trestle/core/message"
)

// These errors say which of the Limits a message is past.
var (
	ErrBodyTooLong       = errors.New("its body is too long")
	ErrPropertyTooLong   = errors.New("one of its properties is too long")
	ErrTooManyValues     = errors.New("it has too many values")
	ErrTooManyProperties = errors.New("it has too many properties")
)

// Limits bound what a message may become when it is decoded.
type Limits struct {
	// MaxBody holds for the inflated body, and for its JSON.
	MaxBody int
	// MaxProperties is a number of properties. MaxHeaderBytes bounds their text, and the number of values in a body.
	MaxProperties, MaxHeaderBytes int
}

// Body returns the message's body as other protocols show it: text as UTF-8, a map or a stream as JSON, and anything else
// as its bytes. types is the value of a message.BodyType header, or nil for bytes and for a text that is not null.
func (m *Message) Body(limits Limits) (body []byte, types []message.Type, err error) {
	content := m.Content
	if m.Compressed && len(content) > 0 {
		content, err = m.inflate(limits)
		if err != nil {
			return nil, nil, err
		}
	}
	r := reader{rest: content}
	switch m.Type {
	case TypePlainMessage:
		return nil, []message.Type{message.NoBody}, nil
	case TypeObjectMessage:
		body, types = content, []message.Type{message.Object}
	case TypeTextMessage:
		body, types, err = r.textBody()
	case TypeMapMessage, TypeStreamMessage:
		v := valueReader{reader: r, maxBytes: limits.MaxBody, errTooLong: ErrBodyTooLong, maxValues: limits.MaxHeaderBytes}
		err = v.readBody(m.Type)
		body, types = v.text, v.types
	default:
		body = content
	}
	if err == nil && len(body) > limits.MaxBody {
		err = ErrBodyTooLong
	}
	return body, types, err
}

func (r *reader) textBody() (body []byte, types []message.Type, err error) {
	length := int32(-1)
	if len(r.rest) > 0 {
		length = r.int32()
	}
	if length < 0 {
		types = []message.Type{message.Null}
	} else {
		body = fromModified(r.take(int(length)))
	}
	if r.failed {
		return nil, nil, ErrMalformed
	}
	return body, types, nil
}

// maxValueOverhead is how much longer a value may be on the wire than twice its JSON. A long takes nine bytes for a digit and a comma.
const maxValueOverhead = 5

// inflate stops as soon as the content is too long for a body within the limits.
func (m *Message) inflate(limits Limits) ([]byte, error) {
	content, maxBytes := m.Content, int64(limits.MaxBody)
	stated := int64(math.MaxInt64)
	switch m.Type {
	case TypeBytesMessage:
		// The content begins with the body's length. The Java client compresses its whole buffer, so padding follows the body.
		r := reader{rest: content}
		stated = int64(r.int32())
		content = r.rest
		if stated < 0 {
			return nil, ErrMalformed
		}
	case TypeObjectMessage: // its content is its body
	case TypeTextMessage: // Java's form of a text is up to twice as long as its UTF-8
		maxBytes = 2*maxBytes + LengthSize
	default:
		maxBytes = 2*maxBytes + LengthSize + maxValueOverhead*int64(limits.MaxHeaderBytes)
	}
	var inflated bytes.Buffer
	stream, err := zlib.NewReader(bytes.NewReader(content))
	if err == nil {
		_, err = inflated.ReadFrom(io.LimitReader(stream, min(stated, maxBytes+1)))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: it cannot be inflated: %w", ErrMalformed, err)
	case int64(inflated.Len()) > maxBytes:
		return nil, ErrBodyTooLong
	default:
		return inflated.Bytes(), nil
	}
}

// ContentOf undoes Body for a message that has a message.BodyType header. If the body does not
// fit its types, which only a faulty peer can cause, the result is a message of bytes, so that nothing is lost.
func ContentOf(body []byte, types []message.Type) (t Type, content []byte) {
	first := message.FirstType(types)
	if len(body) > 0 && (first == message.NoBody || first == message.Null) {
		return TypeBytesMessage, body
	}
	switch first {
	case message.NoBody:
		return TypePlainMessage, nil
	case message.Null:
		return TypeTextMessage, nil
	case message.Object:
		if len(body) == 0 {
			return TypeObjectMessage, nil
		}
		return TypeObjectMessage, body
	case message.Map:
		t = TypeMapMessage
	case message.List:
		t = TypeStreamMessage
	default:
		return TypeBytesMessage, body
	}
	v := valueWriter{out: make(writer, 0, len(body)), text: body, types: types[1:]}
	if t == TypeMapMessage {
		v.writeMap(0)
	} else {
		v.writeItems(0)
	}
	if !v.isComplete() {
		return TypeBytesMessage, body
	}
	return t, v.out
}
