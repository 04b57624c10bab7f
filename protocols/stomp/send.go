package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// This file is the way in: a SEND frame becomes a message, which is published at once or as part of a transaction.

// send handles SEND.
func (c *connection) send(f *frame.Frame) error {
	m := &c.message
	*m = message.Message{QoS: 1, Priority: message.DefaultPriority, Headers: m.Headers[:0], Body: f.Body}
	destination, transaction, err := c.readHeaders(m, f, c.nameOf)
	if err != nil {
		return err
	}
	if destination == nil {
		return errors.New("SEND has no destination header; add one, such as destination:/queue/orders")
	}
	address, err := c.client.Address(destination)
	if err != nil {
		return err
	}
	if transaction == nil {
		return c.client.Publish(address, m)
	}
	t, err := c.findTransaction(transaction)
	if err != nil {
		return err
	}
	return t.Publish(address, m)
}

// readHeaders gives m what the headers of a frame say about it. nameOf reads the name of a temporary destination.
func (s *speller) readHeaders(m *message.Message, f *frame.Frame, nameOf func(string) name.Name) (destination, transaction []byte, err error) {
	for i, h := range f.Headers {
		if isRepeat(f.Headers[:i], h.Key) {
			continue
		}
		switch string(h.Key) {
		case "destination":
			destination = h.Value
		case "transaction":
			transaction = h.Value
		case "content-length", "receipt":
			// These are about the frame, and are no part of the message.
		case "message-id", "subscription", "ack", "redelivered", "delivery-count", "JMSXUserID", "ActiveMQ.Retained":
			// Only the gateway sets these, but a client that forwards a message sends them along.
		case "persistent":
			if bytes.EqualFold(bytes.TrimSpace(h.Value), []byte("false")) {
				m.QoS = 0
			}
		case "retain", "ActiveMQ.Retain":
			m.Retain = m.Retain || isTrue(h.Value)
		case "timestamp":
			m.Timestamp, err = parseNumber(h, 0, 1<<62)
		case "expires":
			m.Expires, err = parseNumber(h, math.MinInt64, math.MaxInt64)
			m.Expires = max(m.Expires, 0) // As in ActiveMQ, a negative time means never.
		case "priority":
			var priority int64
			priority, err = parseNumber(h, -1<<31, 1<<31)
			m.Priority = uint8(min(max(priority, 0), message.MaxPriority))
			m.Headers = m.Headers.Add(h.Key, []byte{'0' + m.Priority}) // An MQTT subscriber can see the priority only as a header.
		case "JMSXGroupSeq":
			_, err = parseNumber(h, math.MinInt64, math.MaxInt64)
			m.Headers = m.Headers.Add(h.Key, h.Value)
		case "content-type":
			m.Headers = m.Headers.AddRole(message.ContentType, s.unwrap(h.Value))
		case contentLabelHeader:
			m.Headers = m.Headers.AddRole(message.ContentLabel, s.unwrap(h.Value))
		case "correlation-id":
			m.Headers = m.Headers.AddRole(message.CorrelationID, s.unwrap(h.Value))
		case "reply-to":
			var address []byte
			address, err = s.replyAddress(h.Value, nameOf)
			m.Headers = m.Headers.AddRole(message.ReplyTo, address)
		default:
			m.Headers = m.Headers.Add(message.Unwrap(h.Key, isIllegalKey[s.version]), s.unwrap(h.Value))
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if isText(f) {
		m.Headers = m.Headers.AddRole(message.TextBody, nil)
	}
	return destination, transaction, nil
}

// isText reports whether a body is text. As in ActiveMQ, it is if it has no content-length, unless amq-msg-type says which it is.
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

// isRepeat reports whether an earlier header has the same key. Only the first of a repeated header counts.
func isRepeat(earlier []frame.Header, key []byte) bool {
	return slices.ContainsFunc(earlier, func(h frame.Header) bool { return string(h.Key) == string(key) })
}

// handleTransaction handles BEGIN, COMMIT and ABORT.
func (c *connection) handleTransaction(f *frame.Frame) error {
	id := f.Get("transaction")
	if id == nil {
		return fmt.Errorf("%s has no transaction header; add one that names the transaction", f.Command)
	}
	if string(f.Command) == "BEGIN" {
		return c.begin(string(id))
	}
	t, err := c.findTransaction(id)
	if err != nil {
		return err
	}
	if string(f.Command) == "ABORT" {
		t.Abort()
	} else {
		err = t.Commit()
	}
	if err != nil {
		return err // The transaction stays open, because a COMMIT that has to wait is handled again.
	}
	delete(c.transactions, string(id))
	return nil
}

func (c *connection) begin(id string) error {
	if c.transactions[id] != nil {
		return fmt.Errorf("transaction %.100q is open already; commit or abort it, or choose another name", id)
	}
	t, err := c.client.Begin(len(id))
	if err != nil {
		return err
	}
	if c.transactions == nil {
		c.transactions = map[string]*core.Transaction{}
	}
	c.transactions[id] = t
	return nil
}

func (c *connection) findTransaction(id []byte) (*core.Transaction, error) {
	if t := c.transactions[string(id)]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("this connection has no open transaction %.100q; send BEGIN first", id)
}
