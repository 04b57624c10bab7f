package openwire_test

import (
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// typedValues have their tags. They are a null, a boolean, a byte, a char, a short, an int, a long, a double, a float, a string and bytes.
var typedValues = []string{
	"\x00", "\x01\x01", "\x02\xff", "\x03\x00\xe9", "\x04\xff\xfe", "\x05\x00\x00\x00\x07", "\x06\x7f\xff\xff\xff\xff\xff\xff\xff",
	"\x07\x7f\xf8\x00\x00\x00\x00\x00\x00", "\x08\x3d\xcc\xcc\xcd", "\x09\x00\x05\xc0\x80\xed\xa0\x80", "\x0a\x00\x00\x00\x01\xff",
}

// typedMap has typedValues under the keys a, b, c and so on.
func typedMap() string {
	entries := gt.Wire(int32(len(typedValues)))
	for i, value := range typedValues {
		entries = gt.Wire(entries, uint16(1), byte('a'+i), []byte(value))
	}
	return string(entries)
}

// sendEveryKind sends a message of every kind, with every field and every type of property, and returns them.
func sendEveryKind(c *gt.OpenWire) []gt.JMSMessage {
	messages := []gt.JMSMessage{
		{Type: gt.PlainMessage}, {Type: gt.TextMessage}, gt.Text("", ""), gt.Text("", "é\xc0\x80\xed\xa0\xbd\xed\xb8\x80\xed\xa0\x80"),
		gt.Text("", ballast), {Type: gt.BytesMessage, Content: "\x00\xff"}, {Type: gt.ObjectMessage, Content: "\xac\xed\x00\x05p"},
		{Type: gt.MapMessage, Content: typedMap()}, {Type: gt.StreamMessage, Content: strings.Join(typedValues, "")},
	}
	for i, m := range messages {
		messages[i] = gt.JMSMessage{
			Type: m.Type, Content: m.Content, Properties: typedMap(), ID: gt.JMSID{Connection: c.ID, Session: 2, Producer: 3, Sequence: int64(i + 1)},
			Destination: queue, ReplyTo: "topic://r.s", GroupID: "g", GroupSequence: 5, CorrelationID: "c\xc0\x80", JMSType: "order",
			Priority: 7, Persistent: true, Timestamp: 1234,
		}
		c.Request(c.Message(messages[i]))
	}
	return messages
}

func expectWhole(t *testing.T, c *gt.OpenWire, messages []gt.JMSMessage) (dispatches []gt.OpenWireFrame) {
	t.Helper()
	for _, want := range messages {
		f := c.Await(gt.MessageDispatch)
		equal(t, "the message", f.Message, want)
		dispatches = append(dispatches, f)
	}
	return dispatches
}

func TestMessagesAreWholeAfterACrash(t *testing.T) {
	g := start(t)
	sent := sendEveryKind(g.OpenWire())
	g.Crash()
	c := dial(t, g).Negotiate(9, 0).Connect(gt.JMSLogin{})
	c.Subscribe(queue, 100)
	expectWhole(t, c, sent)
}

func TestMessagesAreWholeBehindABridge(t *testing.T) {
	t.Parallel()
	far := gt.StartIn(t, t.TempDir(), "name = 'far'\nlisten = 'openwire://127.0.0.1:0 bridge://127.0.0.1:0'")
	near := gt.StartIn(t, t.TempDir(), listeners+"[[bridge]]\nname = 'up'\npeers = 'bridge://"+far.Addr("bridge")+"'")
	c := far.OpenWire()
	c.Subscribe(queue, 100)
	expectWhole(t, c, sendEveryKind(near.OpenWire()))
}

func TestMessagesAreWholeAsDeadLetters(t *testing.T) {
	c := start(t).OpenWire()
	sent := sendEveryKind(c)
	c.Subscribe(queue, 100)
	c.Request(c.MessageAck(gt.AckPoison, 0, expectWhole(t, c, sent)...))
	c.Subscribe("queue://DLQ.a", 100)
	for _, want := range sent {
		f := c.Await(gt.MessageDispatch)
		equal(t, "the original destination", f.OriginalDestination, queue)
		// A dead letter has more properties, so their count is left out.
		contains(t, f.Message.Properties, want.Properties[4:])
		contains(t, f.Message.Properties, "dlqDeliveryFailureCause")
		want.Destination, want.Properties = "queue://DLQ.a", f.Message.Properties
		equal(t, "the message", f.Message, want)
	}
}

func TestSTOMPAndMQTTSeeTextAndJSON(t *testing.T) {
	g := start(t)
	c, stomp, mqtt := g.OpenWire(), g.STOMP().Subscribe("0", "/topic/a.b"), g.MQTT(gt.MQTT5, "device").Subscribe("a/b", 0)
	const number = "\x00\x00\x00\x01\x00\x01n\x05\x00\x00\x00\x07"
	for want, m := range map[string]gt.JMSMessage{
		"\x00😀":   gt.Text("", "\xc0\x80\xed\xa0\xbd\xed\xb8\x80"),
		"\xff":    {Type: gt.BytesMessage, Content: "\xff"},
		`{"n":7}`: {Type: gt.MapMessage, Content: number},
		`[null,true,-1,"é",-2,7,9223372036854775807,"NaN",0.1,"\u0000\ud800","/w=="]`: {Type: gt.StreamMessage, Content: strings.Join(typedValues, "")},
	} {
		m.Destination, m.Properties = "topic://a.b", number
		c.Request(c.Message(m))
		equal(t, "the header", stomp.Expect(want).Get("n"), "7")
		mqtt.Expect(want)
	}
}

func TestMessagesOfSTOMPAndMQTTReachJMS(t *testing.T) {
	g := start(t)
	c := g.OpenWire()
	c.Subscribe("topic://a.b", 1)
	g.STOMP().Write("SEND\ndestination:/topic/a.b\ntype:order\nn:7\n\ntext\x00")
	g.MQTT(gt.MQTT5, "device").Publish("a/b", "\xff", 1)
	got := map[gt.OpenWireType]gt.JMSMessage{}
	for range 2 {
		f := c.Await(gt.MessageDispatch)
		contains(t, f.IDText, "ID:")
		got[f.Message.Type] = f.Message
		c.Post(c.MessageAck(gt.AckStandard, 0, f))
	}
	text := got[gt.TextMessage]
	equal(t, "the text", text.Content, gt.Text("", "text").Content)
	equal(t, "the type", text.JMSType, "order")
	equal(t, "the properties", text.Properties, "\x00\x00\x00\x01\x00\x01n\x09\x00\x017")
	equal(t, "the bytes", got[gt.BytesMessage].Content, "\xff")
}
