package openwire

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// This file turns a JMS message into the core's, and back. The core's is in the form that STOMP and MQTT show, with the types beside it.

// These headers stand for fields of a JMS message, or have a meaning to the gateway.
const (
	headerType        = "type"
	headerPriority    = "priority"
	headerGroupID     = "JMSXGroupID"
	headerGroupSeq    = "JMSXGroupSeq"
	headerContentType = "content-type"
	headerRetain      = "ActiveMQ.Retain"
	headerRetained    = "ActiveMQ.Retained"
	// Without this property, a client gives up on a message unseen if its delivery count is past the client's own RedeliveryPolicy.
	headerRedeliveryDelay = "redeliveryDelay"
)

var (
	fieldType   = []message.Type{message.Field}
	stringType  = []message.Type{message.String}
	intType     = []message.Type{message.Int}
	longType    = []message.Type{message.Long}
	booleanType = []message.Type{message.Boolean}
)

func isNotText(b []byte) bool { return !command.IsText(b) }

func errBodyTooLong(limits *Limits) error {
	return limit.MessageSize.Errorf("the message's body has more than %d bytes; shorten it, or raise limits.max_message_size", limits.MaxBody)
}

func errHeadersTooLong(limits *Limits) error {
	return limit.HeaderSize.Errorf("the message's properties, with one byte for each value of a map or a stream, have more than %d bytes; "+
		"shorten them, or raise limits.max_header_size", limits.MaxHeaderBytes)
}

// appendSenderID appends a message's id as its sender's program is shown it.
func appendSenderID(text []byte, id *command.MessageID) []byte {
	text = append(text, id.Producer.Connection...)
	for _, number := range [...]int64{id.Producer.Session, id.Producer.Value, id.Sequence} {
		text = strconv.AppendInt(append(text, ':'), number, 10)
	}
	return text
}

// parseSenderID undoes appendSenderID.
func parseSenderID(text []byte) (id command.MessageID, ok bool) {
	id.Producer.Type = command.TypeProducerID
	for _, number := range [...]*int64{&id.Sequence, &id.Producer.Value, &id.Producer.Session} {
		colon := bytes.LastIndexByte(text, ':')
		n, err := strconv.ParseInt(message.View(text[colon+1:]), 10, 64)
		if colon <= 0 || err != nil {
			return id, false
		}
		*number, text = n, text[:colon]
	}
	id.Producer.Connection = text
	return id, true
}

// A client remembers the last few thousand numbers of each producer, and takes time for each one that is skipped.
// So the numbers of the gateway's own ids are shown as many producers, each with 1 << sequenceBits of them.
const sequenceBits = 10

// gatewaysID returns the JMS id of a message whose ID the gateway has chosen. Its texts are appended to scratch.
func gatewaysID(scratch []byte, id message.ID) (command.MessageID, []byte) {
	start := len(scratch)
	scratch = id.Append(append(scratch, message.JMSPrefix...))
	text := scratch[start:]
	producer := command.ID{Type: command.TypeProducerID, Connection: text[:bytes.IndexByte(text, '-')], Value: int64(id.Seq >> sequenceBits)}
	return command.MessageID{Producer: producer, Sequence: int64(id.Seq % (1 << sequenceBits)), Text: text}, scratch
}

// copyMark separates a producer's connection id from the number that tells a dead letter from its siblings. No connection id has a control character.
const copyMark = '\x01'

// distinguishDeadLetter gives a dead letter a producer of its own, and leaves the id that a program is shown as it is.
// Several consumer queues may put the same message into one dead-letter queue, and a client would take the second for a duplicate.
func (w *messageWriter) distinguishDeadLetter(id *command.MessageID, m *message.Message) {
	origin := m.Headers.Get(core.HeaderOriginalDestination)
	if origin == nil {
		return
	}
	if id.Text == nil {
		id.Text = m.SenderID()
	}
	sum := crc32.Update(crc32.ChecksumIEEE(origin), crc32.IEEETable, m.Headers.Role(message.FailedAt))
	start := len(w.scratch)
	w.scratch = append(append(w.scratch, id.Producer.Connection...), copyMark)
	w.scratch = strconv.AppendUint(w.scratch, uint64(sum), 16)
	id.Producer.Connection = w.scratch[start:]
}

// coreID returns the core's ID of a message that a client names. The session of a producer that gatewaysID has made up is 0, and no client's is.
func (c *connection) coreID(named *command.MessageID) message.ID {
	id := *named
	id.Producer.Connection, _, _ = bytes.Cut(id.Producer.Connection, []byte{copyMark})
	digits, hasPrefix := bytes.CutPrefix(id.Producer.Connection, []byte(message.JMSPrefix))
	if id.Producer.Session == 0 && hasPrefix {
		if origin, err := strconv.ParseUint(message.View(digits), 16, 64); err == nil {
			return message.ID{Origin: origin, Seq: uint64(id.Producer.Value)<<sequenceBits | uint64(id.Sequence)}
		}
	}
	c.scratch = appendSenderID(c.scratch[:0], &id)
	own, _ := message.IDOfSender(message.View(c.scratch))
	return own
}

// readMessage fills in m, whose headers have its SenderID already. replyAddress stands for from.ReplyTo, if that is not null.
func readMessage(m *message.Message, from *command.Message, replyAddress []byte, limits *Limits) error {
	if from.Type == command.TypeBlobMessage {
		return errors.New("blob messages are not supported; send the bytes, or their URL")
	}
	if from.HasDataStructure {
		return errors.New("the message carries a command, as only a broker's advisory may; copy its properties into a new message")
	}
	m.Timestamp, m.Expires = max(from.Timestamp, 0), max(from.Expiration, 0)
	m.Priority = uint8(min(max(from.Priority, 0), message.MaxPriority))
	readFields(m, from, replyAddress)
	err := command.ReadProperties(from.Properties, limits.Limits, func(key, text []byte, types []message.Type) error {
		addProperty(m, key, text, types)
		if len(m.Headers) > limits.MaxHeaderBytes {
			return command.ErrPropertyTooLong
		}
		return nil
	})
	switch {
	case errors.Is(err, command.ErrTooManyProperties):
		return limit.Headers.Errorf("the message has more than %d properties; use fewer, or raise limits.max_headers", limits.MaxProperties)
	case errors.Is(err, command.ErrPropertyTooLong), errors.Is(err, command.ErrTooManyValues):
		return errHeadersTooLong(limits)
	case err != nil:
		return as(command.MessageFormatException, fmt.Errorf("the message's properties cannot be read: %w", err))
	}
	// These come after the properties, since STOMP shows only the first header of a name, and in ActiveMQ a property wins.
	if from.JMSType != nil {
		m.Headers = m.Headers.AddTyped([]byte(headerType), from.JMSType, fieldType)
	}
	if m.Priority != message.DefaultPriority { // MQTT has no other place for it
		m.Headers = m.Headers.AddTyped([]byte(headerPriority), []byte{'0' + m.Priority}, fieldType)
	}
	return readBody(m, from, limits)
}

func readFields(m *message.Message, from *command.Message, replyAddress []byte) {
	if from.CorrelationID != nil {
		m.Headers = m.Headers.AddRole(message.CorrelationID, message.Unwrap(from.CorrelationID, isNotText))
	}
	if from.ReplyTo.Type != 0 {
		m.Headers = m.Headers.AddRole(message.ReplyTo, replyAddress)
	}
	if from.GroupID != nil {
		m.Headers = m.Headers.AddTyped([]byte(headerGroupID), from.GroupID, stringType)
	}
	if from.GroupSequence != 0 {
		var digits [11]byte
		m.Headers = m.Headers.AddTyped([]byte(headerGroupSeq), strconv.AppendInt(digits[:0], int64(from.GroupSequence), 10), intType)
	}
}

func addProperty(m *message.Message, key, text []byte, types []message.Type) {
	switch {
	case string(key) == headerRetain:
		m.Retain = string(text) == "true"
	case string(key) == headerRetained, string(key) == "JMSXUserID":
		// Only the gateway says these, but a program that forwards a message sends them along.
	case string(key) == headerContentType && message.FirstType(types) == message.String:
		m.Headers = m.Headers.AddRole(message.ContentType, text)
	default:
		m.Headers = m.Headers.AddTyped(key, text, types)
	}
}

func readBody(m *message.Message, from *command.Message, limits *Limits) error {
	body, types, err := from.Body(limits.Limits)
	switch {
	case errors.Is(err, command.ErrBodyTooLong):
		return errBodyTooLong(limits)
	case errors.Is(err, command.ErrTooManyValues), len(m.Headers)+len(types) > limits.MaxHeaderBytes:
		return errHeadersTooLong(limits)
	case err != nil:
		return as(command.MessageFormatException, fmt.Errorf("the message's body cannot be read: %w", err))
	}
	m.Body = body
	if types != nil {
		m.Headers = m.Headers.AddRole(message.BodyType, types)
	}
	if from.Type == command.TypeTextMessage || from.Type == command.TypeMapMessage || from.Type == command.TypeStreamMessage {
		m.Headers = m.Headers.AddRole(message.TextBody, nil)
	}
	return nil
}

// A messageWriter turns one delivery into a JMS message.
type messageWriter struct {
	speller
	properties command.Properties
	isText     bool
	bodyTypes  []message.Type
}

// write fills in m. It reports whether the message's Content is the delivery's own Body.
func (w *messageWriter) write(m *command.Message, d *queue.Delivery) (sharesBody bool) {
	*m = command.Message{
		Persistent: d.Persistent(), Priority: int8(d.Priority), Timestamp: d.Timestamp, Expiration: d.Expires, FirstOfGroup: d.FirstOfGroup,
	}
	id, isSenders := parseSenderID(d.SenderID())
	if !isSenders {
		id, w.scratch = gatewaysID(w.scratch, d.ID)
	}
	m.ID = id

	if d.Queue.Path == "" || d.Queue.IsShare() {
		m.Destination = w.destination(d.Dest)
	} else {
		m.Destination = w.destination(d.Queue)
		if d.Dest != d.Queue {
			m.OriginalDestination = w.destination(d.Dest)
		}
	}
	for h, types := range d.Headers.Typed() {
		w.writeHeader(m, h, types)
	}
	if d.Retained {
		w.properties.Add([]byte(headerRetained), []byte("true"), booleanType)
	}
	if delay, ok := d.PolicyDelay(); ok {
		w.properties.Add([]byte(headerRedeliveryDelay), strconv.AppendInt(nil, delay.Milliseconds(), 10), longType)
	}
	if len(w.properties.Bytes) > 0 {
		m.Properties = w.properties.Bytes
	}
	return w.writeBody(m, d.Body)
}

func (w *messageWriter) writeHeader(m *command.Message, h message.Header, types []message.Type) {
	switch h.Role {
	case message.User:
		w.writeUsersHeader(m, h, types)
	case message.CorrelationID:
		m.CorrelationID = message.Wrap(h.Value, isNotText)
	case message.ReplyTo:
		m.ReplyTo = w.replyTo(h.Value)
	case message.ContentType, message.ContentLabel:
		w.properties.Add([]byte(headerContentType), message.Wrap(h.Value, isNotText), stringType)
	case message.TextBody:
		w.isText = true
	case message.PayloadFormat: // MQTT 5 marks a payload of UTF-8 with a 1.
		w.isText = w.isText || string(h.Value) == "\x01"
	case message.BodyType:
		w.bodyTypes = h.Value
	}
}

func (w *messageWriter) writeUsersHeader(m *command.Message, h message.Header, types []message.Type) {
	key, t := message.View(h.Key), message.FirstType(types)
	isProperty := t != message.Untyped && t != message.Field
	switch {
	case key == headerGroupID:
		m.GroupID = h.Value
	case key == headerGroupSeq:
		sequence, _ := strconv.ParseInt(message.View(bytes.TrimSpace(h.Value)), 10, 32)
		m.GroupSequence = int32(sequence)
	case isProperty:
		w.properties.Add(h.Key, h.Value, types)
	case key == headerType:
		m.JMSType = h.Value
	case key == headerPriority && len(h.Value) == 1 && h.Value[0] == '0'+byte(m.Priority):
		// The header only repeats the message's JMSPriority.
	case key == core.HeaderOriginalDestination && len(h.Value) > 0:
		m.OriginalDestination = w.destination(name.Parse(message.View(h.Value)))
	case key == core.HeaderOriginalExpiration:
		w.properties.Add(h.Key, h.Value, longType)
	default:
		w.properties.Add(message.Wrap(h.Key, isNotText), message.Wrap(h.Value, isNotText), stringType)
	}
}

func (w *messageWriter) writeBody(m *command.Message, body []byte) (sharesBody bool) {
	if body == nil {
		body = []byte{} // nil would be a null text
	}
	switch {
	case w.bodyTypes != nil:
		m.Type, m.Content = command.ContentOf(body, w.bodyTypes)
		return m.Type == command.TypeObjectMessage
	case w.isText:
		m.Type = command.TypeTextMessage
		m.Content, sharesBody = command.TextContent(body)
		return sharesBody
	default:
		m.Type, m.Content = command.TypeBytesMessage, body
		return true
	}
}
