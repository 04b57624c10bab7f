package mqtt

import (
	"bytes"
	"math"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// This file turns the MQTT 5 properties of a message into the core's headers, and back.

const maxStringLength = math.MaxUint16

// isIllegalString reports whether an MQTT string cannot hold b as it is, so that message.Wrap must encode it.
func isIllegalString(b []byte) bool { return !utf8.Valid(b) || bytes.IndexByte(b, 0) >= 0 }

// readProperties appends a publisher's properties to m's headers, and sets its priority.
// It returns the message's lifetime in milliseconds, or 0 for no limit.
func (c *connection) readProperties(m *message.Message, p *packet.PublishProperties) (lifetime int64) {
	h := m.Headers
	if p.HasPayloadFormat {
		h = h.AddRole(message.PayloadFormat, []byte{p.PayloadFormat})
	}
	if p.ContentType != nil {
		h = h.AddRole(c.v5.roleOf(p.ContentType), message.Unwrap(p.ContentType, isIllegalString))
	}
	if p.ResponseTopic != nil {
		var text [128]byte
		h = h.AddRole(message.ReplyTo, name.ParseMQTT(message.View(p.ResponseTopic)).Append(text[:0]))
	}
	if p.CorrelationData != nil {
		h = h.AddRole(message.CorrelationID, p.CorrelationData)
	}
	for _, u := range p.User {
		h = h.Add(message.Unwrap(u.Key, isIllegalString), message.Unwrap(u.Value, isIllegalString))
		if string(u.Key) == "priority" && len(u.Value) == 1 && u.Value[0]-'0' <= message.MaxPriority {
			m.Priority = u.Value[0] - '0'
		}
	}
	m.Headers = h
	if !p.HasMessageExpiry {
		return 0
	}
	// An interval of 0 leaves just the time to reach the subscribers that are connected.
	return max(int64(p.MessageExpiry)*1000, 499)
}

// roleOf tells a MIME type from other text. It remembers its last answer, since a client mostly repeats one content type.
func (v5 *version5) roleOf(contentType []byte) message.Role {
	if string(contentType) != v5.contentType || v5.contentRole == message.User {
		v5.contentType, v5.contentRole = string(contentType), message.ContentType
		parsed, _, err := mime.ParseMediaType(v5.contentType)
		if err != nil || !strings.Contains(parsed, "/") || strings.Contains(parsed, "*") {
			v5.contentRole = message.ContentLabel
		}
	}
	return v5.contentRole
}

// outboundProperties are the properties of one delivery, in memory that the next one uses again.
type outboundProperties struct {
	packet.PublishProperties

	replyTo       string // is the last reply address, as messages hold it
	responseTopic []byte // is that address as a topic, or nil if MQTT has none for it
}

func (p *outboundProperties) reset() {
	p.Reset()
	if cap(p.User) > maxKeptUserProperties {
		p.User = nil
	}
}

// setFrom sets the properties that stand for m's headers. One that is too long for MQTT is left out.
func (p *outboundProperties) setFrom(m *message.Message, now int64) {
	if m.Expires != 0 {
		p.MessageExpiry, p.HasMessageExpiry = uint32(min(max(m.Expires-now+500, 0)/1000, math.MaxUint32)), true
	}
	for h := range m.Headers.All() {
		switch h.Role {
		case message.User:
			p.addUser(h.Key, h.Value)
		case message.PayloadFormat:
			if len(h.Value) == 1 {
				p.PayloadFormat, p.HasPayloadFormat = h.Value[0], true
			}
		case message.ContentType, message.ContentLabel:
			text := message.Wrap(h.Value, isIllegalString)
			if len(text) <= maxStringLength {
				p.ContentType = text
			}
		case message.CorrelationID:
			if len(h.Value) <= maxStringLength {
				p.CorrelationData = h.Value
			}
		case message.ReplyTo:
			p.ResponseTopic = p.responseTopicFor(h.Value)
			if p.ResponseTopic == nil {
				p.addUser([]byte("reply-to"), h.Value)
			}
		}
	}
}

func (p *outboundProperties) addUser(key, value []byte) {
	key, value = message.Wrap(key, isIllegalString), message.Wrap(value, isIllegalString)
	if len(key) <= maxStringLength && len(value) <= maxStringLength {
		p.User = append(p.User, packet.UserProperty{Key: key, Value: value})
	}
}

// responseTopicFor returns the Response Topic for a reply address, or nil.
func (p *outboundProperties) responseTopicFor(replyTo []byte) []byte {
	if string(replyTo) != p.replyTo {
		p.replyTo, p.responseTopic = string(replyTo), nil
		topic := []byte(name.Parse(p.replyTo).MQTT())
		if len(replyTo) > 0 && packet.CheckTopic(topic) == nil {
			p.responseTopic = topic
		}
	}
	return p.responseTopic
}
