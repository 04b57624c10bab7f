package selector

import "github.com/trestle-mq/trestle/core/message"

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
		return optionalText(f.Headers.Get("type"))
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
		return Text(f.ID.String())
	case "JMSDestination":
		return Text(f.Dest.String())
	case "JMSDeliveryMode":
		if f.Persistent() {
			return Text("PERSISTENT")
		}
		return Text("NON_PERSISTENT")
	}
	if value := f.Headers.Get(key); value != nil {
		return optionalText(value)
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
