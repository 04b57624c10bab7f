// Package properties turns the MQTT 5 properties of a message into the core's headers, and back.
// The adapter and the bridge to other MQTT brokers share it, so a message looks the same by either way.
package properties

import (
	"bytes"
	"math"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

const maxStringLength = math.MaxUint16

// maxKeptUser is the most user properties whose memory is kept for the next message.
const maxKeptUser = 16

// isIllegalString reports whether an MQTT string cannot hold b as it is, so that message.Wrap must encode it.
func isIllegalString(b []byte) bool {
	return !field.IsASCIIFrom(b, 1) && (!utf8.Valid(b) || bytes.IndexByte(b, 0) >= 0)
}

// A Reader reads the properties of one publisher's messages. Its zero value is ready for use.
type Reader struct {
	contentType string // is the last one that was read
	contentRole message.Role
}

// Read appends a publisher's properties to m's headers, and sets its priority.
// It returns the message's lifetime in milliseconds, or 0 for no limit.
func (r *Reader) Read(m *message.Message, p *packet.PublishProperties) (lifetime int64) {
	h := m.Headers
	if p.HasPayloadFormat {
		h = h.AddRole(message.PayloadFormat, []byte{p.PayloadFormat})
	}
	if p.ContentType != nil {
		h = h.AddRole(r.roleOf(p.ContentType), message.Unwrap(p.ContentType, isIllegalString))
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
func (r *Reader) roleOf(contentType []byte) message.Role {
	if string(contentType) != r.contentType || r.contentRole == message.User {
		r.contentType, r.contentRole = string(contentType), message.ContentType
		parsed, _, err := mime.ParseMediaType(r.contentType)
		if err != nil || !strings.Contains(parsed, "/") || strings.Contains(parsed, "*") {
			r.contentRole = message.ContentLabel
		}
	}
	return r.contentRole
}

// Outbound are the properties of one delivery, in memory that the next one uses again.
type Outbound struct {
	packet.PublishProperties

	replyTo       string // is the last reply address, as messages hold it
	responseTopic []byte // is that address as a topic, or nil if MQTT has none for it
}

// Release removes every property, and lets go of the memory that an unusually large message took.
func (p *Outbound) Release() { release(&p.PublishProperties) }

func release(p *packet.PublishProperties) {
	p.Reset()
	if cap(p.User) > maxKeptUser {
		p.User = nil
	}
}

// SetFrom sets the properties that stand for m's headers. One that is too long for MQTT is left out.
func (p *Outbound) SetFrom(m *message.Message, now int64) {
	p.setHeaders(m.Headers)
	p.setExpiry(m, now)
}

func (p *Outbound) setExpiry(m *message.Message, now int64) {
	if m.Expires != 0 {
		p.MessageExpiry, p.HasMessageExpiry = uint32(min(max(m.Expires-now+500, 0)/1000, math.MaxUint32)), true
	}
}

func (p *Outbound) setHeaders(headers message.Headers) {
	for h := range headers.All() {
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

func (p *Outbound) addUser(key, value []byte) {
	key, value = message.Wrap(key, isIllegalString), message.Wrap(value, isIllegalString)
	if len(key) <= maxStringLength && len(value) <= maxStringLength {
		p.User = append(p.User, packet.UserProperty{Key: key, Value: value})
	}
}

// responseTopicFor returns the Response Topic for a reply address, or nil.
func (p *Outbound) responseTopicFor(replyTo []byte) []byte {
	if string(replyTo) != p.replyTo {
		p.replyTo, p.responseTopic = string(replyTo), nil
		topic := []byte(name.Parse(p.replyTo).MQTT())
		if len(replyTo) > 0 && packet.CheckTopic(topic) == nil {
			p.responseTopic = topic
		}
	}
	return p.responseTopic
}
