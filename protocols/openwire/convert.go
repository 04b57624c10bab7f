package openwire

import (
	"bytes"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// This file does for a client of another broker what the server does for its own clients: it turns messages into JMS messages, and back.

// NameOf returns the name of a destination of another broker. That of a temporary one is name.TemporaryPrefix and the broker's name for it.
func NameOf(d command.Destination) name.Name {
	n := plainNameOf(d)
	if d.IsTemporary() {
		n.Path = name.TemporaryPrefix + n.Path
	}
	return n
}

// DestinationOf undoes NameOf. isPlain is false if OpenWire has no spelling for the name, so that only a gateway would read the result as n.
func DestinationOf(n name.Name) (d command.Destination, isPlain bool) {
	d = new(speller).destination(n)
	return d, !needsEncoding(message.Unwrap(d.Name, needsEncoding))
}

// ReadMessage makes m the message that another broker has dispatched from a queue or a topic.
// The body may alias from, and m's old headers are overwritten. It returns an error if m would not be whole.
func ReadMessage(m *message.Message, from *command.Message, dispatchedFrom command.Destination, limits command.Limits) error {
	*m = message.Message{Dest: NameOf(dispatchedFrom), Headers: m.Headers[:0]}
	if from.Persistent {
		m.QoS = 1
	}
	// Programs are shown the text of an id that has one. If that names no producer, the core cannot keep it, and chooses an id.
	var few [128]byte
	id := from.ID.Text
	if id == nil {
		id = appendSenderID(few[:0], &from.ID)
	}
	if _, isSenders := parseSenderID(id); isSenders {
		m.ID, _ = message.IDOfSender(message.View(id))
		m.Headers = m.Headers.AddRole(message.SenderID, id)
	}
	members, _ := membersOf(from.ReplyTo) // A null reply address has none.
	var replyTo []name.Name
	for _, member := range members {
		replyTo = append(replyTo, NameOf(member))
	}
	if err := readMessage(m, from, appendReplyAddress(nil, replyTo), &Limits{Limits: limits}); err != nil {
		return err
	}
	addOriginalDestination(m, from)
	return nil
}

// addOriginalDestination notes where a dead letter, or a message of a consumer queue, was first sent. A composite is no such place.
func addOriginalDestination(m *message.Message, from *command.Message) {
	origin := from.OriginalDestination
	if origin.Type == 0 {
		origin = from.Destination
	}
	if origin.Type == 0 || bytes.IndexByte(origin.Name, ',') >= 0 {
		return
	}
	n := NameOf(origin)
	if n != m.Dest && m.Headers.Get(core.HeaderOriginalDestination) == nil {
		m.Headers = m.Headers.AddText(core.HeaderOriginalDestination, n.String())
	}
}

// A MessageWriter makes the JMS messages that are sent to another broker. The zero value is ready for use, by one goroutine at a time.
type MessageWriter struct {
	scratch, properties []byte
}

// Write makes to the JMS form of m, which is valid until the next call and while m is unchanged. Its ID is null unless m has a SenderID.
func (mw *MessageWriter) Write(to *command.Message, m *message.Message) {
	w := messageWriter{speller: speller{scratch: mw.scratch[:0]}, properties: command.Properties{Bytes: mw.properties[:0]}}
	if m.Retain {
		w.properties.Add([]byte(headerRetain), []byte("true"), booleanType)
	}
	w.write(to, &queue.Delivery{Message: m})
	if to.ID.Text != nil {
		to.ID = command.MessageID{}
	}
	mw.scratch, mw.properties = w.scratch, w.properties.Bytes
}
