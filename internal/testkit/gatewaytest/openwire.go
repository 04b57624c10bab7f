package gatewaytest

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// An OpenWire is a raw OpenWire client, whose codec is independent of the gateway's.
// It reads only when asked, fails the test at anything unexpected, and is for one goroutine.
type OpenWire struct {
	Conn net.Conn
	// ID is the connection's id. A test may replace it before the login.
	ID string
	// Version is the negotiated version of OpenWire.
	Version int32

	t     testing.TB
	in    *bufio.Reader
	early []OpenWireFrame // are the frames that came while a response was awaited
	// count numbers the client's commands, consumers and messages.
	count int32
}

var openWireClients atomic.Int64

// DialOpenWire returns a client that has sent nothing yet. The connection is closed when the test ends.
func DialOpenWire(t testing.TB, address string) *OpenWire {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, Timeout)
	if err != nil {
		t.Fatal(err)
	}
	return NewOpenWire(t, conn)
}

// NewOpenWire is DialOpenWire for a connection that is open already.
func NewOpenWire(t testing.TB, conn net.Conn) *OpenWire {
	t.Cleanup(func() { _ = conn.Close() })
	return &OpenWire{Conn: conn, ID: fmt.Sprintf("ID:test-%d:1", openWireClients.Add(1)), t: t, in: bufio.NewReader(conn)}
}

// OpenWire returns a client of version 12 that has logged in without a name.
func (g *Gateway) OpenWire() *OpenWire {
	g.t.Helper()
	return DialOpenWire(g.t, g.Addr("openwire")).Negotiate(12, 0).Connect(JMSLogin{})
}

// Drop ends the connection without a logout, and waits until the gateway has closed its end.
func (c *OpenWire) Drop() {
	c.t.Helper()
	drop(c.t, c.Conn)
}

// Write sends bytes as they are.
func (c *OpenWire) Write(wire []byte) {
	c.t.Helper()
	_ = c.Conn.SetWriteDeadline(time.Now().Add(Timeout))
	if _, err := c.Conn.Write(wire); err != nil {
		c.t.Fatalf("writing %.100x: %v", wire, err)
	}
}

// Offer sends the client's WireFormatInfo, and reads the gateway's. With a maxInactivity of 0, there are no keep-alives.
func (c *OpenWire) Offer(version int32, maxInactivity time.Duration) {
	c.t.Helper()
	const key, tagLong = "MaxInactivityDuration", byte(6)
	options := Wire(int32(1), uint16(len(key)), []byte(key), tagLong, maxInactivity.Milliseconds())
	frame := Wire(WireFormatInfo, []byte("ActiveMQ"), version, wireBytes(string(options)))
	c.Version = min(version, 12)
	c.Write(Wire(int32(len(frame)), frame))
	c.Await(WireFormatInfo)
}

// Negotiate is Offer for a version that the gateway speaks, and returns c.
func (c *OpenWire) Negotiate(version int32, maxInactivity time.Duration) *OpenWire {
	c.t.Helper()
	c.Offer(version, maxInactivity)
	c.Await(BrokerInfo)
	return c
}

// Post sends a command that asks for no response.
func (c *OpenWire) Post(command OpenWireCommand) {
	c.t.Helper()
	c.Write(command.Encode(0, false))
}

// Ask sends a command that asks for a response, and returns its id for AwaitResponse.
func (c *OpenWire) Ask(command OpenWireCommand) int32 {
	c.t.Helper()
	c.count++
	c.Write(command.Encode(c.count, true))
	return c.count
}

// Request sends a command, and requires it to succeed.
func (c *OpenWire) Request(command OpenWireCommand) {
	c.t.Helper()
	c.AwaitResponse(c.Ask(command))
}

// AwaitResponse requires the next response to say that this command has succeeded.
func (c *OpenWire) AwaitResponse(id int32) {
	c.t.Helper()
	f := c.response()
	if f.Type != Response || f.Answers != id {
		c.t.Fatalf("got %+v, want the response to command %d", f, id)
	}
}

// Refused sends a command, and requires an exception of this class whose text has the cause.
func (c *OpenWire) Refused(command OpenWireCommand, class, cause string) {
	c.t.Helper()
	id := c.Ask(command)
	f := c.response()
	if f.Answers != id || f.Class != class || !strings.Contains(f.Text, cause) {
		c.t.Fatalf("got %q of class %q for command %d, want %q of class %s for %d", f.Text, f.Class, f.Answers, cause, class, id)
	}
}

func (c *OpenWire) response() OpenWireFrame {
	c.t.Helper()
	for {
		f, err := c.read()
		if err != nil {
			c.t.Fatalf("waiting for a response after %+v: %v", c.early, err)
		}
		if f.Type == Response || f.Type == ExceptionResponse {
			return f
		}
		c.early = append(c.early, f)
	}
}

// Unread counts the frames that came while a response was awaited, which Poll returns without waiting.
func (c *OpenWire) Unread() int { return len(c.early) }

// Poll returns the next frame, or why none came.
func (c *OpenWire) Poll() (OpenWireFrame, error) {
	if len(c.early) == 0 {
		return c.read()
	}
	f := c.early[0]
	c.early = c.early[1:]
	return f, nil
}

// Await requires the next frame to be of this type, and returns it.
func (c *OpenWire) Await(t OpenWireType) OpenWireFrame {
	c.t.Helper()
	f, err := c.Poll()
	if err != nil || f.Type != t {
		c.t.Fatalf("got %+v and error %v, want a frame of type %d", f, err, t)
	}
	return f
}

// Expect requires the next frames to be dispatches of these texts, and returns them.
func (c *OpenWire) Expect(texts ...string) (dispatches []OpenWireFrame) {
	c.t.Helper()
	for _, text := range texts {
		f := c.Await(MessageDispatch)
		if f.Message.Type != TextMessage || f.Message.Content != Text("", text).Content {
			c.t.Fatalf("got %.200q in a message of type %d, want the text %.200q", f.Message.Content, f.Message.Type, text)
		}
		dispatches = append(dispatches, f)
	}
	return dispatches
}

// ExpectNull requires the next frame to be a dispatch without a message.
func (c *OpenWire) ExpectNull() {
	c.t.Helper()
	f := c.Await(MessageDispatch)
	if f.Message.Type != 0 {
		c.t.Fatalf("got %+v, want no message", f)
	}
}

// Quiet makes a round trip without side effects, and requires that no unread frame comes ahead of its response.
func (c *OpenWire) Quiet() {
	c.t.Helper()
	c.Request(OpenWireCommand{Type: SessionInfo, Fields: Wire(nil)})
	if len(c.early) > 0 {
		c.t.Fatalf("got %+v (%d frames in all), want nothing", c.early[0], len(c.early))
	}
}

// AwaitClose reads until the connection ends, and returns the text of the last exception that came.
func (c *OpenWire) AwaitClose() (text string) {
	c.t.Helper()
	for {
		f, err := c.Poll()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			c.t.Fatal("the gateway did not close the connection")
		case err != nil:
			return text
		case f.Class != "":
			text = f.Text
		}
	}
}

func (c *OpenWire) read() (OpenWireFrame, error) {
	c.t.Helper()
	_ = c.Conn.SetReadDeadline(time.Now().Add(Timeout))
	var length uint32
	if err := binary.Read(c.in, binary.BigEndian, &length); err != nil {
		return OpenWireFrame{}, err
	}
	frame := make([]byte, length)
	if _, err := io.ReadFull(c.in, frame); err != nil {
		return OpenWireFrame{}, err
	}
	f, err := decodeOpenWire(frame, c.Version)
	if err != nil {
		c.t.Fatal(err)
	}
	return f, nil
}

// The methods below that are named like a command only build it, for Post, Request or Refused.

// A JMSLogin is what a ConnectionInfo says.
type JMSLogin struct {
	ClientID, User, Password  string
	FaultTolerant, Reconnects bool
}

func (c *OpenWire) connectionID() []byte { return Wire(true, typeConnectionID, c.ID) }

// ConnectionInfo builds a login.
func (c *OpenWire) ConnectionInfo(l JMSLogin) OpenWireCommand {
	fields := Wire(c.connectionID(), l.ClientID, l.Password, l.User, nil, false, true, true, l.FaultTolerant, l.Reconnects, nil)
	return OpenWireCommand{ConnectionInfo, fields}
}

// Connect logs in, and returns c.
func (c *OpenWire) Connect(l JMSLogin) *OpenWire {
	c.t.Helper()
	c.Request(c.ConnectionInfo(l))
	return c
}

// Logout ends the login, and leaves the socket open.
func (c *OpenWire) Logout() {
	c.t.Helper()
	c.Request(OpenWireCommand{RemoveInfo, Wire(c.connectionID(), int64(-1))})
}

// A JMSConsumer is what a ConsumerInfo says.
type JMSConsumer struct {
	Connection                     string
	Session, Number                int64
	Destination, Selector, Durable string
	Prefetch                       int32
	Browser, NoLocal               bool
}

func (s JMSConsumer) id() []byte {
	return Wire(true, typeConsumerID, s.Connection, s.Session, s.Number)
}

// Consumer returns a new consumer of session 1, which the gateway has not been told of.
func (c *OpenWire) Consumer(destination string, prefetch int32) JMSConsumer {
	c.count++
	return JMSConsumer{Connection: c.ID, Session: 1, Number: int64(c.count), Destination: destination, Prefetch: prefetch}
}

// ConsumerInfo builds the start of a consumer.
func (c *OpenWire) ConsumerInfo(s JMSConsumer) OpenWireCommand {
	fields := Wire(s.id(), s.Browser, wireDestination(s.Destination), s.Prefetch, int32(0), true, s.Selector)
	if c.Version >= 10 {
		fields = Wire(fields, nil)
	}
	return OpenWireCommand{ConsumerInfo, Wire(fields, s.Durable, s.NoLocal, false, false, byte(0), nil, nil, false, false, false, nil)}
}

// Subscribe starts a consumer.
func (c *OpenWire) Subscribe(destination string, prefetch int32) JMSConsumer {
	c.t.Helper()
	s := c.Consumer(destination, prefetch)
	c.Request(c.ConsumerInfo(s))
	return s
}

// RemoveInfo builds the end of a consumer whose program saw the message with this BrokerSequence last.
func (s JMSConsumer) RemoveInfo(lastDelivered int64) OpenWireCommand {
	return OpenWireCommand{RemoveInfo, Wire(s.id(), lastDelivered)}
}

// MessagePull builds a request for one message. Its timeout is in milliseconds, 0 for none, or -1 for no wait.
func (s JMSConsumer) MessagePull(timeout int64) OpenWireCommand {
	return OpenWireCommand{MessagePull, Wire(s.id(), wireDestination(s.Destination), timeout, nil, nil)}
}

// ProducerInfo builds the start of the producer that Message uses unless it is given another.
func (c *OpenWire) ProducerInfo(destination string, window int32) OpenWireCommand {
	return OpenWireCommand{ProducerInfo, Wire(JMSID{c.ID, 1, 1, 0}.producerID(), wireDestination(destination), nil, false, window)}
}

func (id JMSID) producerID() []byte {
	return Wire(true, typeProducerID, id.Connection, id.Producer, id.Session)
}

func (c *OpenWire) messageID(id JMSID, text string, brokerSequence int64) []byte {
	wire := Wire(true, typeMessageID)
	if c.Version >= 10 {
		wire = Wire(wire, text)
	}
	return Wire(wire, id.producerID(), id.Sequence, brokerSequence)
}

func (c *OpenWire) transactionID(number int64) []byte {
	if number == 0 {
		return Wire(nil)
	}
	return Wire(true, typeLocalTransaction, number, c.connectionID())
}

// Message builds a send. A message that has no ID gets the next one of producer 1 in session 1.
func (c *OpenWire) Message(m JMSMessage) OpenWireCommand {
	if m.ID == (JMSID{}) {
		c.count++
		m.ID = JMSID{c.ID, 1, 1, int64(c.count)}
	}
	return OpenWireCommand{m.Type, Wire(
		m.ID.producerID(), wireDestination(m.Destination), c.transactionID(m.Transaction), nil, c.messageID(m.ID, "", 0), nil,
		m.GroupID, m.GroupSequence, m.CorrelationID, m.Persistent, m.Expiration, m.Priority, wireDestination(m.ReplyTo), m.Timestamp, m.JMSType,
		wireBytes(m.Content), wireBytes(m.Properties), nil, nil, m.Compressed, messageTail(c.Version),
	)}
}

// Send sends each text as a persistent message, and waits for its response.
func (c *OpenWire) Send(destination string, texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		c.Request(c.Message(Text(destination, text)))
	}
}

// An AckKind says what an acknowledgement means.
type AckKind byte

// The values are those of the wire.
const (
	AckDelivered   AckKind = 0
	AckPoison      AckKind = 1
	AckStandard    AckKind = 2
	AckRedelivered AckKind = 3
	AckIndividual  AckKind = 4
	AckExpired     AckKind = 6
)

// MessageAck builds an acknowledgement of consecutive dispatches, in a transaction unless that is 0.
func (c *OpenWire) MessageAck(kind AckKind, transaction int64, dispatches ...OpenWireFrame) OpenWireCommand {
	first, last := dispatches[0], dispatches[len(dispatches)-1]
	return OpenWireCommand{MessageAck, slices.Concat(
		wireDestination(last.Message.Destination), c.transactionID(transaction), last.Consumer.id(), Wire(kind),
		c.messageID(first.Message.ID, first.IDText, first.BrokerSequence), c.messageID(last.Message.ID, last.IDText, last.BrokerSequence),
		Wire(int32(len(dispatches)), nil),
	)}
}

// A TransactionStep is what a TransactionInfo asks for.
type TransactionStep byte

// The values are those of the wire.
const (
	Begin    TransactionStep = 0
	Commit   TransactionStep = 2
	Rollback TransactionStep = 4
)

// TransactionInfo builds a step of a local transaction.
func (c *OpenWire) TransactionInfo(step TransactionStep, number int64) OpenWireCommand {
	return OpenWireCommand{TransactionInfo, Wire(c.connectionID(), c.transactionID(number), step)}
}

// DestinationInfo builds the creation or the removal of a destination.
func (c *OpenWire) DestinationInfo(destination string, removes bool) OpenWireCommand {
	return OpenWireCommand{DestinationInfo, Wire(c.connectionID(), wireDestination(destination), removes, int64(0), nil)}
}
