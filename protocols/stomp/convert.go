package stomp

import (
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// A Converter does for a client of another broker what the server does for its own clients: it turns messages into frames, and back.
// It may be used from any goroutine.
type Converter struct{ speller }

// NewConverter returns a Converter for a connection that has agreed on a version.
func NewConverter(version frame.Version) *Converter { return &Converter{speller{version: version}} }

// Read makes m the message of a MESSAGE frame, without its Dest. The body aliases the frame, and m's old headers are overwritten.
func (c *Converter) Read(m *message.Message, f *frame.Frame) error {
	*m = message.Message{Priority: message.DefaultPriority, Headers: m.Headers[:0], Body: f.Body}
	if isTrue(f.Get("persistent")) {
		m.QoS = 1
	}
	_, _, err := c.readHeaders(m, f, name.Parse)
	return err
}

// Append ends a SEND frame that has its destination and any receipt header, with the rest of m.
func (c *Converter) Append(out []byte, m *message.Message) []byte {
	if !m.Persistent() {
		out = append(out, "persistent:false\n"...)
	}
	out = c.appendMessageHeaders(out, m)
	return append(append(out, m.Body...), 0)
}
