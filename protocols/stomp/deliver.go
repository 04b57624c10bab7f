package stomp

import (
	"bytes"
	"strconv"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// This file is the way out: a delivery from the core becomes a MESSAGE frame in the connection's output.

// Offer implements queue.Sink.
func (s *subscription) Offer(d *queue.Delivery) queue.Outcome {
	conn, version := s.conn.conn, s.conn.version
	// The headers that all subscribers of one version share are encoded once, and kept in d.Memo.
	key := 1 + uint8(version)
	if d.MemoKey != key || s.conn.tempPath.Load() != nil {
		d.Memo = s.conn.appendSharedHeaders(d.Memo[:0], d.Message)
		if s.conn.tempPath.Load() != nil {
			key = 0 // A reply-to may name a temporary destination as only this connection does, so the headers cannot be shared.
		}
		d.MemoKey = key
	}
	size := len(s.head) + len(s.destination) + len(d.Dest.Path) + len(d.Memo) + transport.CopiedSize(d.Body) + 128
	out := s.conn.senders.Begin(conn, &s.sender, size)
	if out == nil {
		return queue.Full
	}
	// This is checked under the output's lock, so that no MESSAGE follows the receipt for its UNSUBSCRIBE.
	if s.closed.Load() {
		conn.End(out)
		return queue.Full
	}
	out = append(out, s.head...)
	out = s.appendOwnHeaders(out, d)
	out = append(out, d.Memo...)
	if len(d.Body) < transport.LongBody {
		out = append(out, d.Body...)
		conn.End(append(out, 0))
	} else {
		conn.EndWithBody(out, d.LastingBody(), "\x00")
	}
	return queue.Accepted
}

// appendOwnHeaders writes the headers that differ between the subscribers of one message.
func (s *subscription) appendOwnHeaders(out []byte, d *queue.Delivery) []byte {
	c := s.conn
	fromQueue := d.Queue.Path != "" && !d.Queue.IsShare()
	if asSubscribed, ok := d.Options.Label.([]byte); ok {
		out = append(out, asSubscribed...)
	} else if fromQueue {
		out = c.appendName(out, "destination", d.Queue)
	} else {
		out = c.appendName(out, "destination", d.Dest)
	}
	if fromQueue && d.Dest != d.Queue {
		out = c.appendName(out, core.HeaderOriginalDestination, d.Dest)
	}
	if s.ackHead != nil {
		out = append(out, s.ackHead...)
		out = message.AppendHex(out, d.Tag)
		out = append(out, '\n')
	}
	if d.Count > 1 {
		out = appendNumber(out, "redelivered:true\ndelivery-count:", int64(d.Count))
	}
	if d.EndOfBrowse {
		out = append(out, "browser:end\n"...)
	}
	if d.Retained {
		out = append(out, "ActiveMQ.Retained:true\n"...)
	}
	return out
}

// appendSharedHeaders writes the rest of the headers, and the blank line.
func (c *connection) appendSharedHeaders(out []byte, m *message.Message) []byte {
	if id := m.SenderID(); id != nil { // A JMS program expects its own id back as the correlation-id of a reply.
		out = frame.AppendHeader(out, c.version, "message-id", id)
	} else {
		out = append(out, "message-id:"...)
		out = m.ID.Append(out)
		out = append(out, '\n')
	}
	return c.appendMessageHeaders(out, m)
}

// appendMessageHeaders writes the headers that a MESSAGE and a SEND have in common, and the blank line.
func (s *speller) appendMessageHeaders(out []byte, m *message.Message) []byte {
	out = appendNumber(out, "timestamp:", m.Timestamp)
	out = appendNumber(out, "expires:", m.Expires)
	out = append(out, "priority:"...)
	out = append(out, '0'+m.Priority, '\n')
	if m.Persistent() {
		out = append(out, "persistent:true\n"...)
	}
	text := false
	for h := range m.Headers.All() {
		text = text || h.Role == message.TextBody
		out = s.appendHeader(out, m, h)
	}
	// JMS clients treat a body that has a content-length as bytes, so text has none, unless a NUL in it would end the frame early.
	if !text || bytes.IndexByte(m.Body, 0) >= 0 {
		out = appendNumber(out, "content-length:", int64(len(m.Body)))
	}
	return append(out, '\n')
}

// appendHeader writes one of the message's own headers, if STOMP has a place for it.
func (s *speller) appendHeader(out []byte, m *message.Message, h message.Header) []byte {
	var key string
	switch h.Role {
	case message.User:
		if string(h.Key) == "priority" && len(h.Value) == 1 && h.Value[0] == '0'+m.Priority {
			return out // appendMessageHeaders has written it already.
		}
		key = message.View(message.Wrap(h.Key, isIllegalKey[s.version]))
	case message.ContentType:
		key = "content-type"
	case message.ContentLabel:
		key = contentLabelHeader
	case message.CorrelationID:
		key = "correlation-id"
	case message.ReplyTo:
		return frame.AppendHeader(out, s.version, "reply-to", s.replyHeader(h.Value))
	default:
		return out
	}
	return frame.AppendHeader(out, s.version, key, message.Wrap(h.Value, isIllegalValue[s.version]))
}

func appendNumber(out []byte, prefix string, n int64) []byte {
	return append(strconv.AppendInt(append(out, prefix...), n, 10), '\n')
}

func (c *connection) appendName(out []byte, key string, n name.Name) []byte {
	if own, ok := c.temporaryName(n); ok {
		return frame.AppendHeader(out, c.version, key, own)
	}
	var text [128]byte
	return frame.AppendHeader(out, c.version, key, n.Append(text[:0]))
}

// Flush implements queue.Sink.
func (s *subscription) Flush() { s.conn.conn.Flush() }

// Lagging implements queue.Sink.
func (s *subscription) Lagging() { s.conn.conn.InterruptIfStalled(queue.ErrTooSlow) }
