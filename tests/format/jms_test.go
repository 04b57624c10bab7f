package format_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// This file has what format 2 has added, all of which comes from JMS clients. An archive that has it has a store
// for it. The frames are written out here, so that a change in the product's codec cannot hide a change in the format.
const (
	jms           = "jms"
	jmsConnection = "ID:host-1-2-3:4"
	jmsQueue      = "kinds"
	jmsTopic      = "prices"
)

// These are OpenWire's numbers for commands, and for the objects inside them.
const (
	typeWireFormat, typeConnection, typeConsumer, typeDispatch      = 1, 3, 5, 21
	typePlain, typeBytes, typeMap, typeObject, typeStream, typeText = 23, 24, 25, 26, 27, 28
	typeResponse, typeException, typeQueue, typeTopic               = 30, 31, 100, 101
	typeMessageID, typeConnectionID, typeConsumerID, typeProducerID = 110, 120, 122, 123
)

// A wireBytes is a piece of a frame, in OpenWire's loose encoding.
type wireBytes []byte

func (w wireBytes) raw(b ...byte) wireBytes { return append(slices.Clip(w), b...) }
func (w wireBytes) int32(n int) wireBytes {
	return w.raw(binary.BigEndian.AppendUint32(nil, uint32(n))...)
}
func (w wireBytes) int64(n int64) wireBytes {
	return w.raw(binary.BigEndian.AppendUint64(nil, uint64(n))...)
}
func (w wireBytes) null() wireBytes            { return w.raw(0) }
func (w wireBytes) object(kind byte) wireBytes { return w.raw(1, kind) }
func (w wireBytes) key(s string) wireBytes     { return w.raw(0, byte(len(s))).raw([]byte(s)...) }

func (w wireBytes) text(s string) wireBytes {
	if s == "" {
		return w.null()
	}
	return w.raw(1).key(s)
}

func (w wireBytes) bytes(b []byte) wireBytes {
	if b == nil {
		return w.null()
	}
	return w.raw(1).int32(len(b)).raw(b...)
}

func (w wireBytes) producer() wireBytes {
	return w.object(typeProducerID).text(jmsConnection).int64(6).int64(5)
}

// typedValues has a value of each type behind its tag: null, boolean, byte, char, short, int, long, double, float, string and bytes.
var typedValues = []string{
	"\x00", "\x01\x01", "\x02\xff", "\x03\x00x", "\x04\x01\x00", "\x05\x00\x00\x00\x07", "\x06\x00\x00\x00\x01\x00\x00\x00\x00",
	"\x07\x3f\xf8\x00\x00\x00\x00\x00\x00", "\x08\x40\x20\x00\x00", "\x09\x00\x017", "\x0a\x00\x00\x00\x02\x00\xff",
}

// typedMap has typedValues under the keys a, b, c and so on, and then a list that holds a map.
func typedMap() wireBytes {
	w := wireBytes{}.int32(len(typedValues) + 1)
	for i, value := range typedValues {
		w = w.key(string(rune('a' + i))).raw([]byte(value)...)
	}
	return w.key("nested").raw(12).int32(1).raw(11).int32(1).key("n").raw(5).int32(1)
}

// A jmsMessage is a persistent message that has typedMap as its properties.
type jmsMessage struct {
	sequence int64
	kind     byte
	content  []byte
}

var (
	eachBodyKind = []jmsMessage{
		{1, typeText, wireBytes{}.int32(6).raw([]byte("größ")...)},
		{2, typeText, nil},
		{3, typeBytes, []byte("\x00\xff")},
		{4, typeMap, typedMap()},
		{5, typeStream, []byte(strings.Join(typedValues, ""))},
		{6, typeObject, []byte("\xac\xed\x00\x05\x74\x00\x01x")},
		{7, typePlain, nil},
	}
	keptPrice = jmsMessage{8, typeMap, typedMap()}
)

func (m jmsMessage) id() wireBytes {
	return wireBytes{}.object(typeMessageID).null().producer().int64(m.sequence)
}

// fields returns the part of the message from its group to its properties.
func (m jmsMessage) fields() wireBytes {
	w := wireBytes{}.text("group").int32(1).text("correlation").raw(1).int64(7258118400000).raw(7)
	return w.object(typeQueue).text("answers").int64(1700000000000).text("order").bytes(m.content).bytes(typedMap())
}

type jmsClient struct {
	t    *testing.T
	conn net.Conn
	// dispatches are those that have arrived, and that expect has not yet taken.
	dispatches [][]byte
}

// connectJMS logs in as a client of the failover transport, whose messages the gateway audits.
func connectJMS(t *testing.T, g *gatewaytest.Process, reconnects bool) *jmsClient {
	conn, err := net.DialTimeout("tcp", g.Addr("openwire"), gatewaytest.Timeout)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	c := &jmsClient{t: t, conn: conn}
	c.write(wireBytes{typeWireFormat}.raw([]byte("ActiveMQ")...).int32(12).null())
	flags := []byte{0, 0, 0, 1, 0}
	if reconnects {
		flags[4] = 1
	}
	c.request(typeConnection, wireBytes{}.object(typeConnectionID).text(jmsConnection).text("java").null().null().null().raw(flags...).null())
	return c
}

func (c *jmsClient) write(frame wireBytes) {
	_, err := c.conn.Write(wireBytes{}.int32(len(frame)).raw(frame...))
	must(c.t, err)
}

// read takes one frame, and returns its type.
func (c *jmsClient) read() byte {
	c.t.Helper()
	must(c.t, c.conn.SetReadDeadline(time.Now().Add(gatewaytest.Timeout)))
	var length uint32
	must(c.t, binary.Read(c.conn, binary.BigEndian, &length))
	frame := make([]byte, length)
	_, err := io.ReadFull(c.conn, frame)
	must(c.t, err)
	switch frame[0] {
	case typeException:
		c.t.Fatalf("the gateway has refused a command: %q", frame)
	case typeDispatch:
		c.dispatches = append(c.dispatches, frame)
	}
	return frame[0]
}

func (c *jmsClient) request(kind byte, fields wireBytes) {
	c.t.Helper()
	c.write(wireBytes{kind}.int32(1).raw(1).raw(fields...))
	for answered := false; !answered; {
		answered = c.read() == typeResponse
	}
}

func (c *jmsClient) send(kind byte, destination string, m jmsMessage) {
	c.t.Helper()
	head := wireBytes{}.producer().object(kind).text(destination).null().null().raw(m.id()...).int64(0).null()
	c.request(m.kind, head.raw(m.fields()...).raw(make([]byte, 37)...)) // the fields after the properties are all null or zero
}

func (c *jmsClient) consume(kind byte, destination, selector, subscription string) {
	c.t.Helper()
	w := wireBytes{}.object(typeConsumerID).text(jmsConnection).int64(1).int64(int64(kind)).raw(0).object(kind).text(destination)
	w = w.int32(100).int32(0).raw(0).text(selector).null().text(subscription)
	c.request(typeConsumer, w.raw(make([]byte, 10)...)) // the fields after the subscription's name are all null or zero
}

// expect requires the next dispatch to have the message's kind, id, fields, body and properties, byte for byte.
func (c *jmsClient) expect(m jmsMessage) {
	c.t.Helper()
	for len(c.dispatches) == 0 {
		c.read()
	}
	frame := c.dispatches[0]
	c.dispatches = c.dispatches[1:]
	kind := wireBytes{}.object(m.kind).int32(0).raw(0).producer()
	for what, want := range map[string]wireBytes{"kind": kind, "id": m.id(), "fields": m.fields()} {
		if !bytes.Contains(frame, want) {
			c.t.Errorf("message %d lacks its %s %q: %q", m.sequence, what, want, frame)
		}
	}
}

// subscribeDurably has a selector that tells the int 7 from the string "7".
func (c *jmsClient) subscribeDurably() { c.consume(typeTopic, jmsTopic, "f = 7 AND j = '7'", "sevens") }

func generateJMS(t *testing.T, dir string) {
	g := serve(t, foldersIn(dir), jms, "")
	c := connectJMS(t, g, false)
	c.subscribeDurably()
	for _, m := range eachBodyKind {
		c.send(typeQueue, jmsQueue, m)
	}
	c.send(typeTopic, jmsTopic, keptPrice)
	g.Kill()
}

// checkJMS finds all that generateJMS left. Only a store that has kept its identity recognises a message that is sent again.
func checkJMS(t *testing.T, store storeFlag, hasKeptIdentity bool) {
	g := serve(t, store, jms, "")
	listing, err := gatewaytest.Command(t, "sessions", "--json", "--api", "http://"+g.Addr("http")).Output()
	must(t, err)
	var sessions struct {
		Items []struct{ Protocol, Name string }
	}
	must(t, json.Unmarshal(listing, &sessions))
	equal(t, "the list of durable subscriptions", fmt.Sprint(sessions.Items), "[{openwire sevens}]")

	c := connectJMS(t, g, true)
	if hasKeptIdentity {
		c.send(typeQueue, jmsQueue, eachBodyKind[0])
	}
	equal(t, "the depth of the queue", g.Depth("/queue/"+jmsQueue), len(eachBodyKind))
	c.consume(typeQueue, jmsQueue, "", "")
	for _, m := range eachBodyKind {
		c.expect(m)
	}

	g.STOMP().Send("/topic/"+jmsTopic, "not selected")
	newPrice := jmsMessage{9, typePlain, nil}
	c.send(typeTopic, jmsTopic, newPrice)
	c.subscribeDurably()
	c.expect(keptPrice)
	c.expect(newPrice)
}
