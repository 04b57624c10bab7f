package command

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/core/message"
)

// LengthSize is the size of the length that begins each frame. The length does not count itself.
const LengthSize = 4

const magic = "ActiveMQ"

// FrameLength returns the length of the whole frame that input begins with, or 0 if too little of it has come to tell.
func FrameLength(input []byte) int {
	if len(input) < LengthSize {
		return 0
	}
	return LengthSize + int(binary.BigEndian.Uint32(input))
}

// MayBegin reports whether input may be the beginning of a connection that speaks OpenWire.
func MayBegin(input []byte) bool {
	want := "\x00\x00\x00\x00\x01" + magic
	for i := range min(len(input), len(want)) {
		if input[i] != want[i] && (i == 0 || i >= LengthSize) {
			return false
		}
	}
	return true
}

// DecodeWireFormat reads the first frame of a connection.
func DecodeWireFormat(frame []byte) (info WireFormatInfo, err error) {
	r := reader{rest: frame}
	r.take(LengthSize)
	if Type(r.byte()) != TypeWireFormatInfo || !bytes.Equal(r.take(len(magic)), []byte(magic)) {
		return info, errors.New("the first frame is no WireFormatInfo")
	}
	info.Version = r.int32()
	options := valueReader{reader: reader{rest: r.bytes()}, maxBytes: len(frame) * maxEscapeGrowth, maxValues: len(frame), errTooLong: ErrMalformed}
	for count := options.mapSize(); count > 0 && !options.failed; count-- {
		key := options.shortText()
		if err := options.readAnew(); err != nil {
			return info, fmt.Errorf("the options of the WireFormatInfo cannot be read: %w", err)
		}
		switch string(key) {
		case "MaxInactivityDuration":
			info.MaxInactivity = parseInt(message.View(options.text))
		case "MaxInactivityDurationInitalDelay": // the wire has this spelling
			info.InitialDelay = parseInt(message.View(options.text))
		case "MaxFrameSize":
			info.MaxFrameSize = parseInt(message.View(options.text))
		case "ProviderName":
			info.Provider = string(options.text)
		}
	}
	if r.failed || options.failed {
		return info, fmt.Errorf("the WireFormatInfo cannot be read: %w", ErrMalformed)
	}
	return info, nil
}

// A Decoder reads the commands that follow a WireFormatInfo. Begin starts each. The caller then calls
// the one method that fits the command's type, and Err. Those methods leave the fields unread that a broker has no use for.
type Decoder struct {
	reader
	current Type
}

// SetVersion tells the Decoder which version the two sides have agreed on.
func (d *Decoder) SetVersion(version int32) { d.version = version }

// Begin reads the Header of a frame.
func (d *Decoder) Begin(frame []byte) Header {
	d.rest, d.failed = frame, false
	d.take(LengthSize)
	d.current = Type(d.byte())
	if d.current == TypeWireFormatInfo {
		return Header{Type: d.current}
	}
	return Header{Type: d.current, ID: d.int32(), ResponseRequired: d.bool()}
}

// Release lets go of the last frame.
func (d *Decoder) Release() { d.rest = nil }

// Err says whether all that has been read of the command was well formed.
func (d *Decoder) Err() error {
	if d.failed {
		return fmt.Errorf("a command of type %d cannot be read: %w", d.current, ErrMalformed)
	}
	return nil
}

// ConnectionInfo reads that command.
func (d *Decoder) ConnectionInfo() ConnectionInfo {
	c := ConnectionInfo{ID: d.id(TypeConnectionID), ClientID: d.string(), Password: d.string(), User: d.string()}
	d.skipBrokerPath()
	d.take(3) // these three flags are about brokers and their management
	c.FaultTolerant = d.bool()
	c.Reconnects = d.bool()
	return c
}

// ConsumerInfo reads that command.
func (d *Decoder) ConsumerInfo() ConsumerInfo {
	c := ConsumerInfo{ID: d.id(TypeConsumerID), Browser: d.bool(), Destination: d.destination(), Prefetch: d.int32()}
	d.int32() // the limit of pending messages
	d.bool()  // whether the broker is to dispatch from another thread
	c.Selector = d.string()
	if d.version >= 10 {
		d.string() // the client id
	}
	c.SubscriptionName = d.string()
	c.NoLocal = d.bool()
	c.Exclusive = d.bool()
	c.Retroactive = d.bool()
	c.Priority = int8(d.byte())
	return c
}

// ProducerInfo reads that command.
func (d *Decoder) ProducerInfo() ProducerInfo {
	p := ProducerInfo{ID: d.id(TypeProducerID), Destination: d.destination()}
	d.skipBrokerPath()
	d.bool() // whether the broker is to dispatch from another thread
	p.Window = d.int32()
	return p
}

// TransactionInfo reads that command.
func (d *Decoder) TransactionInfo() TransactionInfo {
	d.id(TypeConnectionID)
	return TransactionInfo{Transaction: d.transactionID(), Step: d.byte()}
}

// DestinationInfo reads that command.
func (d *Decoder) DestinationInfo() DestinationInfo {
	d.id(TypeConnectionID)
	return DestinationInfo{Destination: d.destination(), Removes: d.bool()}
}

// RemoveSubscription reads that command, and returns the name of the durable subscription.
func (d *Decoder) RemoveSubscription() []byte {
	d.id(TypeConnectionID)
	return d.string()
}

// RemoveInfo reads that command.
func (d *Decoder) RemoveInfo() RemoveInfo {
	return RemoveInfo{ID: d.idOf(TypeConnectionID, TypeProducerID), LastDelivered: d.int64()}
}

// ConsumerControl reads that command.
func (d *Decoder) ConsumerControl() ConsumerControl {
	d.destination()
	return ConsumerControl{Closes: d.bool(), ID: d.id(TypeConsumerID), Prefetch: d.int32()}
}

// MessagePull reads that command.
func (d *Decoder) MessagePull() MessagePull {
	id := d.id(TypeConsumerID)
	d.destination()
	return MessagePull{ID: id, Timeout: d.int64()}
}

// MessageAck reads that command into a.
func (d *Decoder) MessageAck(a *MessageAck) {
	d.destination()
	*a = MessageAck{
		Transaction: d.transactionID(), Consumer: d.id(TypeConsumerID), Kind: AckKind(d.byte()),
		First: d.messageID(), Last: d.messageID(), Count: d.int32(),
	}
	if d.bool() {
		a.CauseClass = d.string()
		a.Cause = d.string()
	}
}

// MessageHead reads the first fields of a message into m, up to its ID. It is for a frame that is too long to be read whole.
func (d *Decoder) MessageHead(m *Message) {
	d.id(TypeProducerID)
	*m = Message{Type: d.current, Destination: d.destination(), Transaction: d.transactionID(), OriginalDestination: d.destination(), ID: d.messageID()}
}

// Message reads a message of any kind into m.
func (d *Decoder) Message(m *Message) {
	d.MessageHead(m)
	d.transactionID() // the one in which a dead letter was first sent
	m.GroupID = d.string()
	m.GroupSequence = d.int32()
	m.CorrelationID = d.string()
	m.Persistent = d.bool()
	m.Expiration = d.int64()
	m.Priority = int8(d.byte())
	m.ReplyTo = d.destination()
	m.Timestamp = d.int64()
	m.JMSType = d.string()
	m.Content = d.bytes()
	m.Properties = d.bytes()
	m.HasDataStructure = d.bool()
	if !m.HasDataStructure {
		d.id(TypeConsumerID)
		m.Compressed = d.bool()
	}
}
