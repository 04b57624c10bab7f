package message

import (
	"iter"

	"github.com/trestle-mq/trestle/core/field"
)

// A Role says what a header means. Headers that several protocols understand have
// a role instead of a key, so that a user's header of the same name is never mistaken for one of them.
type Role uint8

// The values are stored, so they never change.
const (
	User          Role = 0 // has a key, and means nothing to the protocols
	ContentType   Role = 1
	CorrelationID Role = 2 // is any bytes
	ReplyTo       Role = 3 // is a destination as name.Parse reads it, or any other text
	PayloadFormat Role = 4 // is one byte, which is 1 if the body is UTF-8
	ContentLabel  Role = 5 // is a content type that is no MIME type, which only MQTT may show as one
	TextBody      Role = 6 // has no value; the sender meant the body as text, and not as bytes
	WriteTime     Role = 7 // orders the retained values of one topic: microseconds since 1970, in 8 bytes
	FailedAt      Role = 8 // names the subscription at which a dead letter failed, in the core's own encoding
	// SenderID is the id that the sender has given the message; see IDOfSender. It counts only as the first header.
	SenderID Role = 9
	// HeaderType has the Type of the user's header that comes next; see AddTyped.
	HeaderType Role = 10
	// BodyType has the Type of a body that is neither text nor bytes, and for a Map or a List those of its values. A null text has Null.
	BodyType Role = 11
	// Account has an AccountID, in 8 bytes. Only the core sets or reads it. It counts only as the first header, or next after a SenderID.
	Account Role = 12
	// TakenFrom is a checksum of the broker and the destination from which a bridge has taken a message that has a SenderID.
	TakenFrom Role = 13
)

// A Header is one entry of Headers.
type Header struct {
	Role       Role
	Key, Value []byte
}

// Headers is an encoded list, in the sender's order. Keys may repeat.
type Headers []byte

// Add appends a user's header.
func (h Headers) Add(key, value []byte) Headers {
	return Headers(field.Writer(h).Uint(uint64(User)).Bytes(key).Bytes(value))
}

// AddText appends a user's header.
func (h Headers) AddText(key, value string) Headers {
	return Headers(field.Writer(h).Uint(uint64(User)).Text(key).Text(value))
}

// AddRole appends a header that has a role.
func (h Headers) AddRole(role Role, value []byte) Headers {
	return Headers(field.Writer(h).Uint(uint64(role)).Bytes(value))
}

// All yields each header. Keys and values alias h, and are never nil when present.
func (h Headers) All() iter.Seq[Header] {
	return func(yield func(Header) bool) {
		for r := field.Read(h); r.More(); {
			header := Header{Role: Role(r.Uint())}
			if header.Role == User {
				header.Key = r.Bytes()
			}
			header.Value = r.Bytes()
			if r.Err() != nil || !yield(header) {
				return
			}
		}
	}
}

// Get returns the value of the first user's header that has this key, or nil if there is none.
func (h Headers) Get(key string) []byte {
	for header := range h.All() {
		if header.Role == User && string(header.Key) == key {
			return header.Value
		}
	}
	return nil
}

// Role returns the value of the first header that has this role, or nil if there is none.
func (h Headers) Role(role Role) []byte {
	for header := range h.All() {
		if header.Role == role {
			return header.Value
		}
	}
	return nil
}

// Without returns a copy of h that lacks the headers for which drop is true.
func (h Headers) Without(drop func(Header) bool) Headers {
	kept := make(Headers, 0, len(h))
	for header, types := range h.Typed() {
		switch {
		case drop(header):
		case types != nil:
			kept = kept.AddTyped(header.Key, header.Value, types)
		case header.Role == User:
			kept = kept.Add(header.Key, header.Value)
		default:
			kept = kept.AddRole(header.Role, header.Value)
		}
	}
	return kept
}
