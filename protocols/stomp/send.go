package stomp

import (
	"bytes"
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

func (c *connection) send(f *frame.Frame) error {
	m := &c.message
	*m = message.Message{QoS: 1, Priority: message.DefaultPriority, Headers: m.Headers[:0], Body: f.Body}
	var destination, transaction []byte
	for i, h := range f.Headers {
		if isRepeat(f.Headers[:i], h.Key) {
			continue
		}
		var err error
		switch string(h.Key) {
		case "destination":
			destination = h.Value
		case "transaction":
			transaction = h.Value
		case "content-length", "receipt":
		case "message-id", "subscription", "ack", "redelivered", "delivery-count", "JMSXUserID", "ActiveMQ.Retained":
			// Only the gateway says these, but a client that forwards a message sends them along.
		case "persistent":
			if bytes.EqualFold(bytes.TrimSpace(h.Value), []byte("false")) {
				m.QoS = 0
			}
		case "retain", "ActiveMQ.Retain":
			m.Retain = m.Retain || isTrue(h.Value)
		case "timestamp":
			m.Timestamp, err = number(h, 0, 1<<62)
		case "expires":
			m.Expires, err = number(h, -1<<63, 1<<63-1)
			m.Expires = max(m.Expires, 0) // to ActiveMQ, a negative time is never too
		case "priority":
			var priority int64
			priority, err = number(h, -1<<31, 1<<31)
			m.Priority = uint8(min(max(priority, 0), message.MaxPriority))
			m.Headers = m.Headers.Add(h.Key, []byte{'0' + m.Priority}) // for MQTT, which has no other place for it
		case "JMSXGroupSeq":
			_, err = number(h, -1<<63, 1<<63-1)
			m.Headers = m.Headers.Add(h.Key, h.Value)
		case "content-type":
			m.Headers = m.Headers.AddRole(message.ContentType, c.unwrap(h.Value))
		case contentLabelHeader:
			m.Headers = m.Headers.AddRole(message.ContentLabel, c.unwrap(h.Value))
		case "correlation-id":
			m.Headers = m.Headers.AddRole(message.CorrelationID, c.unwrap(h.Value))
		case "reply-to":
			var address []byte
			address, err = c.replyAddress(h.Value)
			m.Headers = m.Headers.AddRole(message.ReplyTo, address)
		default:
			m.Headers = m.Headers.Add(message.Unwrap(h.Key, unfitKey[c.version]), c.unwrap(h.Value))
		}
		if err != nil {
			return err
		}
	}
	if isText(f) {
		m.Headers = m.Headers.AddRole(message.TextBody, nil)
	}
	if destination == nil {
		return errors.New("SEND has no destination header")
	}
	address, err := c.client.Address(destination)
	if err != nil {
		return err
	}
	if transaction == nil {
		return c.client.Publish(address, m)
	}
	t, err := c.transaction(transaction)
	if err != nil {
		return err
	}
	return t.Publish(address, m)
}

// isText follows ActiveMQ: a body without a content-length is text, unless amq-msg-type says which it is.
func isText(f *frame.Frame) bool {
	declared := f.Get("amq-msg-type")
	switch {
	case bytes.EqualFold(declared, []byte("text")):
		return true
	case bytes.EqualFold(declared, []byte("bytes")):
		return false
	}
	return !f.HasLength
}

// isRepeat is for the rule that only the first of a repeated header counts.
func isRepeat(earlier []frame.Header, key []byte) bool {
	return slices.ContainsFunc(earlier, func(h frame.Header) bool { return string(h.Key) == string(key) })
}
