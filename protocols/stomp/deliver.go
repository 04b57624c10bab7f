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

// Offer implements queue.Sink.
func (s *subscription) Offer(d *queue.Delivery) queue.Outcome {
	conn, version := s.conn.conn, s.conn.version
	if key := 1 + uint8(version); d.MemoKey != key || s.conn.tempPath.Load() != nil {
		if d.Memo = s.conn.appendSharedHeaders(d.Memo[:0], d.Message); s.conn.tempPath.Load() != nil {
			key = 0 // a reply-to may be in this connection's own spelling
		}
		d.MemoKey = key
	}
	size := len(s.head) + len(s.destination) + len(d.Dest.Path) + len(d.Memo) + transport.CopiedSize(d.Body) + 128
	out := conn.Begin(size)
	if out == nil {
		// The output may have drained before s was on the list, so it asks again.
		s.awaitRoom()
		if out = conn.Begin(size); out == nil {
			return queue.Full
		}
	}
	// Checked under the output's lock, so that no MESSAGE follows the receipt for its UNSUBSCRIBE.
	if s.closed.Load() {
		conn.End(out)
		return queue.Full
	}
	out = s.appendOwnHeaders(append(out, s.head...), d)
	out = append(out, d.Memo...)
	if len(d.Body) < transport.LongBody {
		conn.End(append(append(out, d.Body...), 0))
	} else {
		conn.EndWithBody(out, d.LastingBody(), "\x00")
	}
	return queue.Accepted
}

// appendOwnHeaders writes what differs between the subscribers of one message.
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
		out = append(message.AppendHex(append(out, s.ackHead...), d.Tag), '\n')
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
	out = append(m.ID.Append(append(out, "message-id:"...)), '\n')
	out = appendNumber(out, "timestamp:", m.Timestamp)
	out = appendNumber(out, "expires:", m.Expires)
	out = append(append(out, "priority:"...), '0'+m.Priority, '\n')
	if m.Persistent() {
		out = append(out, "persistent:true\n"...)
	}
	text := false
	for h := range m.Headers.All() {
		text = text || h.Role == message.TextBody
		out = c.appendHeader(out, m, h)
	}
	// Clients of the JMS family take a body with a length for bytes. Without one, a NUL would end the frame early.
	if !text || bytes.IndexByte(m.Body, 0) >= 0 {
		out = appendNumber(out, "content-length:", int64(len(m.Body)))
	}
	return append(out, '\n')
}

func (c *connection) appendHeader(out []byte, m *message.Message, h message.Header) []byte {
	var key string
	switch h.Role {
	case message.User:
		if string(h.Key) == "priority" && len(h.Value) == 1 && h.Value[0] == '0'+m.Priority {
			return out
		}
		key = message.View(message.Wrap(h.Key, unfitKey[c.version]))
	case message.ContentType:
		key = "content-type"
	case message.ContentLabel:
		key = contentLabelHeader
	case message.CorrelationID:
		key = "correlation-id"
	case message.ReplyTo:
		return frame.AppendHeader(out, c.version, "reply-to", c.replyHeader(h.Value))
	default:
		return out
	}
	return frame.AppendHeader(out, c.version, key, message.Wrap(h.Value, unfitValue[c.version]))
}

func appendNumber(out []byte, prefix string, n int64) []byte {
	return append(strconv.AppendInt(append(out, prefix...), n, 10), '\n')
}

func (c *connection) appendName(out []byte, key string, n name.Name) []byte {
	if own, ok := c.ownSpelling(n); ok {
		return frame.AppendHeader(out, c.version, key, own)
	}
	var text [128]byte
	return frame.AppendHeader(out, c.version, key, n.Append(text[:0]))
}

// Flush implements queue.Sink.
func (s *subscription) Flush() { s.conn.conn.Flush() }

// Lagging implements queue.Sink.
func (s *subscription) Lagging() { s.conn.conn.InterruptIfStalled(queue.ErrTooSlow) }
