package gatewaytest

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// This file is OpenWire's loose encoding, as a client needs it. Strings are not converted, so they are in Java's modified UTF-8.

// An OpenWireType is the kind of a command, or of an object inside one.
type OpenWireType byte

// The values are those of the wire.
const (
	WireFormatInfo    OpenWireType = 1
	BrokerInfo        OpenWireType = 2
	ConnectionInfo    OpenWireType = 3
	SessionInfo       OpenWireType = 4
	ConsumerInfo      OpenWireType = 5
	ProducerInfo      OpenWireType = 6
	TransactionInfo   OpenWireType = 7
	DestinationInfo   OpenWireType = 8
	KeepAliveInfo     OpenWireType = 10
	RemoveInfo        OpenWireType = 12
	ConnectionError   OpenWireType = 16
	ProducerAck       OpenWireType = 19
	MessagePull       OpenWireType = 20
	MessageDispatch   OpenWireType = 21
	MessageAck        OpenWireType = 22
	PlainMessage      OpenWireType = 23
	BytesMessage      OpenWireType = 24
	MapMessage        OpenWireType = 25
	ObjectMessage     OpenWireType = 26
	StreamMessage     OpenWireType = 27
	TextMessage       OpenWireType = 28
	BlobMessage       OpenWireType = 29
	Response          OpenWireType = 30
	ExceptionResponse OpenWireType = 31

	typeMessageID        OpenWireType = 110
	typeLocalTransaction OpenWireType = 111
	typeConnectionID     OpenWireType = 120
	typeConsumerID       OpenWireType = 122
	typeProducerID       OpenWireType = 123
)

// destinationTypes are the types of destinations, by the schemes with which tests spell them, as in queue://a.b.
var destinationTypes = map[string]OpenWireType{"queue": 100, "topic": 101, "temp-queue": 102, "temp-topic": 103}

// Wire encodes fields one after another. A field is nil for null, a bool, a fixed-size integer, an
// OpenWireType, a string, which is null if it is empty, or a []byte, which is copied as it is.
func Wire(fields ...any) (wire []byte) {
	for _, field := range fields {
		switch f := field.(type) {
		case nil:
			wire = append(wire, 0)
		case string:
			wire = append(wire, Wire(f != "")...)
			if f != "" {
				wire = append(wire, Wire(uint16(len(f)), []byte(f))...)
			}
		case []byte:
			wire = append(wire, f...)
		default:
			var err error
			wire, err = binary.Append(wire, binary.BigEndian, f)
			if err != nil {
				panic(err)
			}
		}
	}
	return wire
}

// wireBytes encodes a field of bytes, which is null if it is empty.
func wireBytes(b string) []byte {
	if b == "" {
		return Wire(nil)
	}
	return Wire(true, int32(len(b)), []byte(b))
}

func wireDestination(destination string) []byte {
	if destination == "" {
		return Wire(nil)
	}
	scheme, name, _ := strings.Cut(destination, "://")
	return Wire(true, destinationTypes[scheme], name)
}

// An OpenWireCommand is a command without its header.
type OpenWireCommand struct {
	Type   OpenWireType
	Fields []byte
}

// Encode returns the command's frame.
func (c OpenWireCommand) Encode(id int32, responseRequired bool) []byte {
	frame := Wire(c.Type, id, responseRequired, c.Fields)
	return Wire(int32(len(frame)), frame)
}

// A JMSID is a message's id.
type JMSID struct {
	Connection                  string
	Session, Producer, Sequence int64
}

// A JMSMessage is a message that is sent or has been dispatched. Content and Properties are as the wire has them.
type JMSMessage struct {
	Type                            OpenWireType
	ID                              JMSID
	Destination, ReplyTo            string
	GroupID, CorrelationID, JMSType string
	GroupSequence                   int32
	Priority                        byte
	Persistent, Compressed          bool
	Expiration, Timestamp           int64
	Content, Properties             string
	// Transaction is the number of the local transaction in which it is sent, or 0.
	Transaction int64
}

// Text returns a persistent text message.
func Text(destination, text string) JMSMessage {
	content := Wire(int32(len(text)), []byte(text))
	return JMSMessage{Type: TextMessage, Destination: destination, Persistent: true, Priority: 4, Content: string(content)}
}

// An OpenWireFrame is a frame that the gateway sent. Its Type says which of the fields it has.
type OpenWireFrame struct {
	Type OpenWireType
	// Answers is the id of the command that a response is for.
	Answers int32
	// Class and Text are those of an exception.
	Class, Text string
	// Size is what a ProducerAck gives back.
	Size int32

	// The rest belongs to a dispatch. The Type of its Message is 0 if it has none.
	Consumer                    JMSConsumer
	Message                     JMSMessage
	IDText, OriginalDestination string
	BrokerSequence              int64
	Redeliveries                int32
	// Advised is the destination that an advisory is about, and Removed says that it has ended.
	Advised string
	Removed bool
}

// An openWireReader takes fields from a frame. It remembers whether that was too short.
type openWireReader struct {
	rest    []byte
	isShort bool
}

func (r *openWireReader) take(n int) []byte {
	if n > len(r.rest) {
		r.isShort = true
		return make([]byte, 8)
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *openWireReader) bool() bool   { return r.take(1)[0] != 0 }
func (r *openWireReader) int32() int32 { return int32(binary.BigEndian.Uint32(r.take(4))) }
func (r *openWireReader) int64() int64 { return int64(binary.BigEndian.Uint64(r.take(8))) }

// object returns the type of a nested object, or 0 for null.
func (r *openWireReader) object() OpenWireType {
	if !r.bool() {
		return 0
	}
	return OpenWireType(r.take(1)[0])
}

func (r *openWireReader) string() string {
	if !r.bool() {
		return ""
	}
	return string(r.take(int(binary.BigEndian.Uint16(r.take(2)))))
}

func (r *openWireReader) bytes() string {
	if !r.bool() {
		return ""
	}
	return string(r.take(int(uint32(r.int32()))))
}

func (r *openWireReader) destination() string {
	t := r.object()
	for scheme, schemesType := range destinationTypes {
		if t == schemesType {
			return scheme + "://" + r.string()
		}
	}
	return ""
}

func (r *openWireReader) producerID() JMSID {
	r.object()
	return JMSID{Connection: r.string(), Producer: r.int64(), Session: r.int64()}
}

// decodeOpenWire decodes a frame without its length, and requires the fields to fill it exactly.
func decodeOpenWire(frame []byte, version int32) (f OpenWireFrame, err error) {
	r := openWireReader{rest: frame}
	f.Type = OpenWireType(r.take(1)[0])
	r.take(5) // the command's id, and whether it asks for a response
	switch f.Type {
	case WireFormatInfo, BrokerInfo:
		return f, nil
	case Response:
		f.Answers = r.int32()
	case ExceptionResponse:
		f.Answers = r.int32()
		r.exception(&f)
	case ConnectionError:
		r.exception(&f)
		r.object()
	case ProducerAck:
		r.producerID()
		f.Size = r.int32()
	case MessageDispatch:
		r.object()
		f.Consumer = JMSConsumer{Connection: r.string(), Session: r.int64(), Number: r.int64(), Destination: r.destination()}
		f.Message.Type = r.object()
		if f.Message.Type != 0 {
			r.message(&f, version)
		}
		f.Redeliveries = r.int32()
	}
	if r.isShort || len(r.rest) > 0 {
		return f, fmt.Errorf("the fields do not fill the frame %.300x", frame)
	}
	return f, nil
}

func (r *openWireReader) exception(f *OpenWireFrame) {
	r.bool()
	f.Class, f.Text = r.string(), r.string()
}

func (r *openWireReader) message(f *OpenWireFrame, version int32) {
	m := &f.Message
	r.take(5) // the header
	r.producerID()
	m.Destination = r.destination()
	r.object() // the transaction
	f.OriginalDestination = r.destination()
	r.object() // the id begins
	if version >= 10 {
		f.IDText = r.string()
	}
	m.ID = r.producerID()
	m.ID.Sequence, f.BrokerSequence = r.int64(), r.int64()
	r.object() // the original transaction
	m.GroupID, m.GroupSequence, m.CorrelationID = r.string(), r.int32(), r.string()
	m.Persistent, m.Expiration, m.Priority = r.bool(), r.int64(), r.take(1)[0]
	m.ReplyTo, m.Timestamp, m.JMSType = r.destination(), r.int64(), r.string()
	m.Content, m.Properties = r.bytes(), r.bytes()
	if r.object() == DestinationInfo {
		r.take(6) // the header and the connection
		f.Advised, f.Removed = r.destination(), r.bool()
		r.take(9) // the timeout and the path of brokers
	}
	r.object() // the target consumer
	m.Compressed = r.bool()
	r.take(len(messageTail(version)))
}

// messageTail returns the last fields of a message, which only brokers use.
func messageTail(version int32) []byte {
	tail := Wire(int32(0), nil, int64(0), nil, false, false, nil, int64(0), int64(0))
	if version >= 10 {
		return Wire(tail, false)
	}
	return tail
}
