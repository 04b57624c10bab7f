package properties

import (
	"bytes"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// This file converts properties to and from their form on the wire. That costs several times as much as the rest of a
// message's way through the gateway, and a device tends to send the same ones each time. So the last result is used again.

// maxRemembered bounds what a connection keeps of its last message.
const maxRemembered = 512

// A Decoder reads the property blocks of one publisher. Its zero value is ready for use.
type Decoder struct {
	reader  Reader
	decoded packet.PublishProperties

	// These are the last block, and what it came to.
	block    []byte
	headers  message.Headers
	priority uint8
	alias    uint16
	lifetime int64
}

// Decode checks a block that is not empty, and reads it as Reader.Read does. m must have no headers yet, and the default priority.
func (d *Decoder) Decode(m *message.Message, block []byte) (topicAlias uint16, lifetime int64, err error) {
	if bytes.Equal(block, d.block) {
		m.Headers, m.Priority = append(m.Headers, d.headers...), d.priority
		return d.alias, d.lifetime, nil
	}
	defer release(&d.decoded)
	if err := d.decoded.Decode(block); err != nil {
		return 0, 0, err
	}
	topicAlias, lifetime = d.decoded.TopicAlias, d.reader.Read(m, &d.decoded)
	if len(block) <= maxRemembered {
		d.block, d.headers = append(d.block[:0], block...), append(d.headers[:0], m.Headers...)
		d.priority, d.alias, d.lifetime = m.Priority, topicAlias, lifetime
	}
	return topicAlias, lifetime, nil
}

// An Encoder makes the properties of one subscriber's deliveries. Its zero value is ready for use.
type Encoder struct {
	Outbound

	// These are the last headers, and the properties that they came to.
	headers message.Headers
	encoded []byte
}

// Encode is SetFrom, except that it may leave the properties in Encoded. It comes before any other property is set.
func (e *Encoder) Encode(m *message.Message, now int64) {
	if len(m.Headers) > maxRemembered {
		e.SetFrom(m, now)
		return
	}
	if !bytes.Equal(m.Headers, e.headers) {
		e.setHeaders(m.Headers)
		e.headers, e.encoded = append(e.headers[:0], m.Headers...), e.Append(e.encoded[:0])
		e.Release()
	}
	e.Encoded = e.encoded
	e.setExpiry(m, now)
}
