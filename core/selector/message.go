package selector

import (
	"math"
	"strconv"

	"github.com/trestle-mq/trestle/core/message"
)

// MessageFields is a message as a selector sees it.
type MessageFields struct {
	*message.Message
	// Deliveries counts the message's earlier deliveries.
	Deliveries int
}

// Field implements Fields. The names of JMS come first, then the sender's headers, and then the names of STOMP.
func (f *MessageFields) Field(key string) Value {
	switch key {
	case "JMSCorrelationID":
		return optionalText(f.Headers.Role(message.CorrelationID))
	case "JMSReplyTo":
		return optionalText(f.Headers.Role(message.ReplyTo))
	case "JMSType":
		return f.header("type", true)
	case "JMSPriority":
		return Int(int64(f.Priority))
	case "JMSTimestamp":
		return Int(f.Timestamp)
	case "JMSExpiration":
		return Int(f.Expires)
	case "JMSRedelivered":
		return Bool(f.Deliveries > 0)
	case "JMSXDeliveryCount":
		return Int(int64(f.Deliveries) + 1)
	case "JMSMessageID":
		if id := f.SenderID(); id != nil {
			return Text(message.View(id))
		}
		return Value{kind: kindText, text: f.ID.String(), isID: true}
	case "JMSDestination":
		return Text(f.Dest.String())
	case "JMSDeliveryMode":
		if f.Persistent() {
			return Text("PERSISTENT")
		}
		return Text("NON_PERSISTENT")
	}
	if value := f.header(key, false); value.kind != kindNull {
		return value
	}
	switch key {
	case "content-type":
		return optionalText(f.Headers.Role(message.ContentType))
	case "persistent":
		return Bool(f.Persistent())
	}
	if jmsName, ok := jmsNames[key]; ok {
		return f.Field(jmsName)
	}
	return Value{}
}

// header returns the first user's header that has a key. A JMS message may have both a property
// and one of its own fields under one key, and asField says which of those is wanted.
func (f *MessageFields) header(key string, asField bool) Value {
	for h, types := range f.Headers.Typed() {
		if h.Role != message.User || string(h.Key) != key {
			continue
		}
		t := message.FirstType(types)
		if t == message.Untyped || asField && t == message.Field {
			return Text(message.View(h.Value))
		}
		if !asField && t != message.Field {
			return typed(t, message.View(h.Value))
		}
	}
	return Value{}
}

// typed returns the Value of a property that has a type.
func typed(t message.Type, text string) (v Value) {
	switch t {
	case message.Null:
		return Value{}
	case message.String:
		v = Text(text)
	case message.Boolean:
		v = Bool(text == "true")
	case message.Byte, message.Short, message.Int, message.Long:
		n, _ := strconv.ParseInt(text, 10, 64)
		v = Int(n)
	case message.Float, message.Double:
		bits := 64
		if t == message.Float {
			bits = 32
		}
		n, _ := strconv.ParseFloat(text, bits)
		v = float(n)
		if math.IsNaN(n) {
			v = Value{kind: kindOpaque}
		}
	default:
		v = Value{kind: kindOpaque}
	}
	v.isStrict = true
	return v
}

// jmsNames maps the names of STOMP's headers to those of JMS.
var jmsNames = map[string]string{
	"correlation-id": "JMSCorrelationID", "reply-to": "JMSReplyTo", "priority": "JMSPriority", "timestamp": "JMSTimestamp",
	"expires": "JMSExpiration", "redelivered": "JMSRedelivered", "message-id": "JMSMessageID", "destination": "JMSDestination",
}

// optionalText returns the zero Value for a header that is missing.
func optionalText(value []byte) Value {
	if value == nil {
		return Value{}
	}
	return Text(message.View(value))
}
