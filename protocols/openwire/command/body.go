package command

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"

	"github.com/trestle-mq/trestle/core/message"
)

// These errors say which of the Limits a message is past.
var (
	ErrBodyTooLong       = errors.New("its body is too long")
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
		content, err = m.inflate(limits.MaxBody)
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
		v := valueReader{reader: &r, maxBytes: limits.MaxBody, maxValues: limits.MaxHeaderBytes}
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

// inflate stops as soon as the content is too long for a body of maxBody bytes.
func (m *Message) inflate(maxBody int) ([]byte, error) {
	content, maxBytes := m.Content, int64(maxBody)
	switch m.Type {
	case TypeBytesMessage: // it begins with its original length, which is not to be trusted
		content = content[min(LengthSize, len(content)):]
	case TypeObjectMessage:
	default: // Java's forms of text and numbers may be longer than the body's
		maxBytes = 2*maxBytes + LengthSize
	}
	var inflated bytes.Buffer
	stream, err := zlib.NewReader(bytes.NewReader(content))
	if err == nil {
		_, err = inflated.ReadFrom(io.LimitReader(stream, maxBytes+1))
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
	switch message.FirstType(types) {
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
