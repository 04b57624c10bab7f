// Package command is the codec of OpenWire, the protocol of ActiveMQ's JMS clients, as a broker needs it, and as a bridge does that is
// the client of another broker.
//
// It speaks versions 9 to 12 in the loose encoding, without the marshalling cache or stack traces, all of which a broker may insist on.
// It decodes in place, checks each length against its frame before it allocates, and bounds nesting and inflation.
// Nothing that the wire names is ever looked up: a nested object must be of the one type that belongs there.
package command

import "errors"

// These are the versions of the protocol that the codec speaks.
const (
	OldestVersion = 9
	NewestVersion = 12
)

// A Type is the kind of a command, or of an object inside one.
type Type byte

// The values are those of the wire.
const (
	TypeWireFormatInfo     Type = 1
	TypeBrokerInfo         Type = 2
	TypeConnectionInfo     Type = 3
	TypeSessionInfo        Type = 4
	TypeConsumerInfo       Type = 5
	TypeProducerInfo       Type = 6
	TypeTransactionInfo    Type = 7
	TypeDestinationInfo    Type = 8
	TypeRemoveSubscription Type = 9
	TypeKeepAlive          Type = 10
	TypeShutdown           Type = 11
	TypeRemoveInfo         Type = 12
	TypeControl            Type = 14
	TypeFlush              Type = 15
	TypeConnectionError    Type = 16
	TypeConsumerControl    Type = 17
	TypeConnectionControl  Type = 18
	TypeProducerAck        Type = 19
	TypeMessagePull        Type = 20
	TypeMessageDispatch    Type = 21
	TypeMessageAck         Type = 22
	TypePlainMessage       Type = 23
	TypeBytesMessage       Type = 24
	TypeMapMessage         Type = 25
	TypeObjectMessage      Type = 26
	TypeStreamMessage      Type = 27
	TypeTextMessage        Type = 28
	TypeBlobMessage        Type = 29
	TypeResponse           Type = 30
	TypeExceptionResponse  Type = 31

	TypeQueue            Type = 100
	TypeTopic            Type = 101
	TypeTempQueue        Type = 102
	TypeTempTopic        Type = 103
	TypeMessageID        Type = 110
	TypeLocalTransaction Type = 111
	TypeXATransaction    Type = 112
	TypeConnectionID     Type = 120
	TypeSessionID        Type = 121
	TypeConsumerID       Type = 122
	TypeProducerID       Type = 123
	TypeBrokerID         Type = 124
)

// IsMessage reports whether a command of this type is a Message.
func (t Type) IsMessage() bool { return TypePlainMessage <= t && t <= TypeBlobMessage }

// ErrMalformed is wrapped by the error for bytes that are not what their type says.
var ErrMalformed = errors.New("it is cut short or malformed")

// In the types below, text is UTF-8 in which a lone surrogate of Java's has its three bytes. A nil slice is Java's null.
// What has been decoded aliases the frame.

// A Header begins every command but WireFormatInfo.
type Header struct {
	Type             Type
	ID               int32
	ResponseRequired bool
}

// A Destination is a queue or a topic, or with commas in its name a list of them. The zero Destination is null.
type Destination struct {
	Type Type
	Name []byte
}

// IsTemporary reports whether d is a temporary queue or topic.
func (d Destination) IsTemporary() bool { return d.Type == TypeTempQueue || d.Type == TypeTempTopic }

// An ID names a connection, one of its sessions, or one of a session's producers or consumers, as its Type says.
type ID struct {
	Type           Type
	Connection     []byte
	Session, Value int64
}

// A MessageID is a producer, and a number that the producer counts up.
type MessageID struct {
	Producer ID
	Sequence int64
	// BrokerSequence is a number that a broker gives a message that it dispatches, and that the client's acknowledgement repeats.
	BrokerSequence int64
	// Text, if it is not nil, is what programs are shown in place of the producer and the number. Version 9 lacks it.
	Text []byte
}

// IsNull reports whether the id is missing.
func (id *MessageID) IsNull() bool { return id.Producer.Type == 0 }

// A TransactionID is a connection's number for a local transaction. Its Type is 0 for none. Of an XA transaction, only the Type is kept.
type TransactionID struct {
	Type  Type
	Value int64
}

// WireFormatInfo is what each side sends first. Times are in milliseconds, and a MaxInactivity of 0 means no limit.
type WireFormatInfo struct {
	Version                     int32
	MaxInactivity, InitialDelay int64
	// Provider is the name of the sender's product, and MaxFrameSize the longest frame that it reads. Only DecodeWireFormat uses them.
	Provider     string
	MaxFrameSize int64
}

// ConnectionInfo is a client's login.
type ConnectionInfo struct {
	ID                       ID
	ClientID, Password, User []byte
	// FaultTolerant says that the client uses the failover transport, and Reconnects that it has had this connection before.
	FaultTolerant, Reconnects bool
}

// ConsumerInfo starts a consumer or a browser.
type ConsumerInfo struct {
	ID                                       ID
	Destination                              Destination
	Selector, SubscriptionName               []byte
	Prefetch                                 int32
	Priority                                 int8
	Browser, NoLocal, Exclusive, Retroactive bool
}

// ProducerInfo starts a producer. With a Window above 0, the producer waits for a ProducerAck of each send that gets no response.
type ProducerInfo struct {
	ID          ID
	Destination Destination
	Window      int32
}

// These are the steps of a local transaction. The others are XA's.
const (
	StepBegin    = 0
	StepCommit   = 2
	StepRollback = 4
)

// TransactionInfo is one step of a transaction.
type TransactionInfo struct {
	Transaction TransactionID
	Step        byte
}

// DestinationInfo creates or removes a destination.
type DestinationInfo struct {
	Destination Destination
	Removes     bool
}

// These values of RemoveInfo.LastDelivered name no message.
const (
	NoneDelivered    = -1
	UnknownDelivered = -2
)

// RemoveInfo ends a connection, a session, a producer or a consumer, with all that it owns.
type RemoveInfo struct {
	ID ID
	// LastDelivered is the BrokerSequence of the last message that the program has seen.
	LastDelivered int64
}

// ConsumerControl changes a consumer's prefetch.
type ConsumerControl struct {
	ID       ID
	Prefetch int32
	// Closes says that the consumer is to be closed, which only a broker asks.
	Closes bool
}

// MessagePull asks for one message. A Timeout of 0 waits for ever, one below 0 not at all, and any other is in milliseconds.
type MessagePull struct {
	ID      ID
	Timeout int64
}

// An AckKind says what a MessageAck means.
type AckKind byte

// The values are those of the wire.
const (
	AckDelivered   AckKind = 0 // the program has seen the messages, which settles nothing
	AckPoison      AckKind = 1 // the client has given up on them
	AckStandard    AckKind = 2
	AckRedelivered AckKind = 3 // the client is showing them to the program again
	AckIndividual  AckKind = 4 // only the last one is meant
	AckExpired     AckKind = 6
)

// MessageAck is about Count messages of one consumer, from First to Last in the order of their dispatch. A null First means from the oldest.
type MessageAck struct {
	Consumer    ID
	Transaction TransactionID
	Kind        AckKind
	First, Last MessageID
	Count       int32
	// These are the name of the class and the text of a poison acknowledgement's exception.
	CauseClass, Cause []byte
}

// A Message is a JMS message. Its Type says what kind of body it has.
type Message struct {
	Type                                      Type
	ID                                        MessageID
	Transaction                               TransactionID
	Destination, OriginalDestination, ReplyTo Destination
	GroupID, CorrelationID, JMSType           []byte
	GroupSequence                             int32
	Expiration, Timestamp                     int64
	Priority                                  int8
	Persistent, Compressed, FirstOfGroup      bool
	// Content is the body in the form of its Type. Body reads it.
	Content []byte
	// Properties are a typed map, which ReadProperties reads.
	Properties []byte
	// HasDataStructure says that the message carries a command, as only a broker's advisories may. Compressed is then not known.
	HasDataStructure bool
}

// WindowSize returns what the message counts in its producer's window, as the client reckons that.
func (m *Message) WindowSize() int32 { return int32(1024 + len(m.Properties) + len(m.Content)) }
