package command

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// A writer is the bytes written so far. Its methods chain.
type writer []byte

func (w writer) byte(b byte) writer     { return append(w, b) }
func (w writer) uint16(n uint16) writer { return binary.BigEndian.AppendUint16(w, n) }
func (w writer) int32(n int32) writer   { return binary.BigEndian.AppendUint32(w, uint32(n)) }
func (w writer) int64(n int64) writer   { return binary.BigEndian.AppendUint64(w, uint64(n)) }
func (w writer) null() writer           { return append(w, 0) }
func (w writer) object(t Type) writer   { return append(w, 1, byte(t)) }

func (w writer) bool(b bool) writer {
	if b {
		return append(w, 1)
	}
	return append(w, 0)
}

// shortText appends text with a two-byte length. FitsString must be true of the text.
func (w writer) shortText(text []byte) writer {
	start := len(w)
	w = appendModified(w.uint16(0), text)
	binary.BigEndian.PutUint16(w[start:], uint16(len(w)-start-2))
	return w
}

// longText appends text with a four-byte length.
func (w writer) longText(text []byte) writer {
	return writer(appendModified(w.int32(0), text)).endLength(len(w))
}

// endLength fills in the four-byte length at start, with that of all that follows it.
func (w writer) endLength(start int) writer {
	binary.BigEndian.PutUint32(w[start:], uint32(len(w)-start-LengthSize))
	return w
}

// string appends null for text that is nil, or too long for the field.
func (w writer) string(text []byte) writer {
	if text == nil || !FitsString(text) {
		return w.null()
	}
	return w.bool(true).shortText(text)
}

func (w writer) bytes(b []byte) writer {
	if b == nil {
		return w.null()
	}
	return append(w.bool(true).int32(int32(len(b))), b...)
}

func (w writer) destination(d Destination) writer {
	if d.Type == 0 || !FitsString(d.Name) {
		return w.null()
	}
	return w.object(d.Type).string(d.Name)
}

func (w writer) id(id *ID) writer {
	w = w.object(id.Type).string(id.Connection)
	switch id.Type {
	case TypeConsumerID:
		return w.int64(id.Session).int64(id.Value)
	case TypeProducerID:
		return w.int64(id.Value).int64(id.Session)
	default:
		return w
	}
}

// header appends that of a command which asks for no response. Such a command needs no id.
func (w writer) header() writer { return w.int32(0).bool(false) }

// begin opens a frame. The caller ends it with endLength.
func begin(dst []byte, t Type) writer { return writer(dst).int32(0).byte(byte(t)).header() }

// AppendWireFormat appends the first frame of either side. It turns off every option that the codec lacks.
func AppendWireFormat(dst []byte, info WireFormatInfo, product, productVersion string) []byte {
	flag := func(w writer, key string, on bool) writer { return w.shortText([]byte(key)).byte(tagBoolean).bool(on) }
	number := func(w writer, key string, n int64) writer { return w.shortText([]byte(key)).byte(tagLong).int64(n) }
	text := func(w writer, key, value string) writer { return w.shortText([]byte(key)).taggedText([]byte(value)) }

	options := writer{}.int32(10)
	for _, key := range [...]string{"TightEncodingEnabled", "CacheEnabled", "StackTraceEnabled", "SizePrefixDisabled"} {
		options = flag(options, key, false)
	}
	options = flag(options, "TcpNoDelayEnabled", true)
	// A client applies this bound to what it receives too. A frame that is too long for the broker gets an exception instead.
	options = number(options, "MaxFrameSize", math.MaxInt32)
	options = number(options, "MaxInactivityDuration", info.MaxInactivity)
	options = number(options, "MaxInactivityDurationInitalDelay", info.InitialDelay)
	options = text(options, "ProviderName", product)
	options = text(options, "ProviderVersion", productVersion)

	w := append(writer(dst).int32(0).byte(byte(TypeWireFormatInfo)), magic...)
	return w.int32(info.Version).bytes(options).endLength(len(dst))
}

// AppendBrokerInfo appends the frame that tells a client a broker's name.
func AppendBrokerInfo(dst []byte, brokerName string) []byte {
	w := begin(dst, TypeBrokerInfo).id(&ID{Type: TypeBrokerID, Connection: []byte("ID:" + brokerName)})
	w = w.null().null().string([]byte(brokerName)) // it has no URL and no peers
	w = append(w, 0, 0, 0, 0, 0)                   // the five flags are about networks of brokers
	return w.int64(0).null().null().endLength(len(dst))
}

// AppendKeepAlive appends a frame that says nothing.
func AppendKeepAlive(dst []byte) []byte { return begin(dst, TypeKeepAlive).endLength(len(dst)) }

// AppendResponse appends the answer to a command that has succeeded.
func AppendResponse(dst []byte, commandID int32) []byte {
	return begin(dst, TypeResponse).int32(commandID).endLength(len(dst))
}

// An Exception is what a client throws. It makes an instance of the class, so that must be a constant.
type Exception struct {
	Class ExceptionClass
	Text  string
}

// An ExceptionClass is the name of a Java class.
type ExceptionClass string

// These are the classes that a broker has use for. Clients of Jakarta Messaging translate the names.
const (
	JMSException                ExceptionClass = "javax.jms.JMSException"
	SecurityException           ExceptionClass = "java.lang.SecurityException"
	InvalidClientIDException    ExceptionClass = "javax.jms.InvalidClientIDException"
	InvalidDestinationException ExceptionClass = "javax.jms.InvalidDestinationException"
	InvalidSelectorException    ExceptionClass = "javax.jms.InvalidSelectorException"
	MessageFormatException      ExceptionClass = "javax.jms.MessageFormatException"
	ResourceAllocationException ExceptionClass = "javax.jms.ResourceAllocationException"
	TransactionRolledBack       ExceptionClass = "javax.jms.TransactionRolledBackException"
	XAException                 ExceptionClass = "javax.transaction.xa.XAException"
)

func (w writer) exception(e Exception) writer {
	const maxTextBytes = 4 << 10
	text := strings.ToValidUTF8(e.Text[:min(len(e.Text), maxTextBytes)], "")
	return w.bool(true).string([]byte(e.Class)).string([]byte(text))
}

// AppendExceptionResponse appends the answer to a command that has failed.
func AppendExceptionResponse(dst []byte, commandID int32, e Exception) []byte {
	return begin(dst, TypeExceptionResponse).int32(commandID).exception(e).endLength(len(dst))
}

// AppendConnectionError appends a frame that gives an exception to the client's ExceptionListener.
func AppendConnectionError(dst []byte, e Exception) []byte {
	return begin(dst, TypeConnectionError).exception(e).null().endLength(len(dst))
}

// AppendProducerAck appends a frame that gives a producer some bytes of its window back.
func AppendProducerAck(dst []byte, producer *ID, size int32) []byte {
	return begin(dst, TypeProducerAck).id(producer).int32(size).endLength(len(dst))
}

// AppendNullDispatch appends a dispatch that has no message. That ends a pull or a browse.
func AppendNullDispatch(dst []byte, consumer *ID) []byte {
	return begin(dst, TypeMessageDispatch).id(consumer).null().null().int32(0).endLength(len(dst))
}

// A Dispatch is a message on its way to a consumer.
type Dispatch struct {
	Version  int32
	Consumer *ID
	// In Message, the Content of a text lacks its length, so that it can be sent from where it is. See TextContent.
	Message      Message
	Redeliveries int32
	// Advisory is nil unless the message is one.
	Advisory Advisory
}

// TextContent returns the Content of a Dispatch whose body is some text. isSame says that the result is text itself.
func TextContent(text []byte) (content []byte, isSame bool) {
	rest := text[plainPrefix(text):]
	if !slices.ContainsFunc(rest, func(b byte) bool { return b == 0 || b >= 0xF0 }) && utf8.Valid(rest) {
		return text, true
	}
	return appendModified(make([]byte, 0, len(text)+len(text)/8), text), false
}

// Append appends the frame.
func (d *Dispatch) Append(dst []byte) []byte {
	return d.appendTail(append(d.appendHead(dst), d.Message.Content...)).endLength(len(dst))
}

// AppendAround appends the frame up to its message's Content, and returns the rest of it, which follows the Content.
func (d *Dispatch) AppendAround(dst []byte) (head []byte, tail string) {
	head, tail = d.appendHead(dst), string(d.appendTail(nil))
	binary.BigEndian.PutUint32(head[len(dst):], uint32(len(head)-len(dst)-LengthSize+len(d.Message.Content)+len(tail)))
	return head, tail
}

func (d *Dispatch) appendHead(dst []byte) writer {
	m := &d.Message
	w := begin(dst, TypeMessageDispatch).id(d.Consumer).destination(m.Destination)
	return w.object(m.Type).header().id(&m.ID.Producer).messageHead(m, d.Version)
}

func (w writer) messageID(id *MessageID, version int32) writer {
	w = w.object(TypeMessageID)
	if version >= 10 {
		w = w.string(id.Text)
	}
	return w.id(&id.Producer).int64(id.Sequence).int64(id.BrokerSequence)
}

// messageHead appends the fields of a message that lie between its producer and its Content.
func (w writer) messageHead(m *Message, version int32) writer {
	w = w.destination(m.Destination).null().destination(m.OriginalDestination) // it has no transaction
	w = w.messageID(&m.ID, version)
	w = w.null().string(m.GroupID).int32(m.GroupSequence).string(m.CorrelationID) // it has no original transaction
	w = w.bool(m.Persistent).int64(m.Expiration).byte(byte(m.Priority)).destination(m.ReplyTo).int64(m.Timestamp).string(m.JMSType)
	size := int32(len(m.Content))
	switch {
	case m.Content == nil:
		return w.null()
	case m.Type == TypeTextMessage:
		return w.bool(true).int32(LengthSize + size).int32(size)
	default:
		return w.bool(true).int32(size)
	}
}

func (d *Dispatch) appendTail(w writer) writer { return d.appendMessageTail(w).int32(d.Redeliveries) }

// appendMessageTail appends the fields of the message that follow its Content.
func (d *Dispatch) appendMessageTail(w writer) writer {
	w = w.bytes(d.Message.Properties)
	if d.Advisory == nil {
		w = w.null()
	} else {
		w = d.Advisory.appendObject(w, d.Version)
	}
	w = w.null().bool(false).int32(d.Redeliveries) // it has no target consumer, and is not compressed
	// These are the path of brokers, the time of arrival, the user, two flags, the cluster and two more times, which only brokers use.
	var unused [1 + 8 + 1 + 2 + 1 + 8 + 8]byte
	w = append(w, unused[:]...)
	if d.Version >= 10 {
		w = w.bool(d.Message.FirstOfGroup)
	}
	return w
}
