package message

import (
	"iter"
	"strconv"
	"strings"
)

// This file is what a message from a JMS program has besides text and bytes. Its headers and its body are in the form
// that every other protocol shows, and headers with roles say how to turn them back. A gateway that lacks those roles passes them on.

// A Type is the Java type of a property, or of a value in a body.
type Type = byte

// The values are stored, so they never change.
const (
	Untyped Type = 0 // is the type of a header whose sender gave it none
	Null    Type = 1
	Boolean Type = 2
	Byte    Type = 3
	Short   Type = 4
	Int     Type = 5
	Long    Type = 6
	Float   Type = 7
	Double  Type = 8
	Char    Type = 9
	String  Type = 10
	Bytes   Type = 11
	// A Map or a List is JSON. In a list of types, it is followed by those of its values.
	Map  Type = 12
	List Type = 13
	// Object is a serialized Java object, which only a body can be.
	Object Type = 14
	// NoBody is the type of the body of a message that has only headers.
	NoBody Type = 15
	// Field is the type of a header that shows one of a JMS message's own fields, such as its JMSType, and is no property.
	Field Type = 16
)

// AddTyped appends a user's header that has a type. For a Map or a List, types goes on with those of its values.
func (h Headers) AddTyped(key, value []byte, types []Type) Headers {
	return h.AddRole(HeaderType, types).Add(key, value)
}

// Typed is All, and yields with each user's header the types that AddTyped was given. Those are nil for any other header.
func (h Headers) Typed() iter.Seq2[Header, []Type] {
	return func(yield func(Header, []Type) bool) {
		var types []Type
		for header := range h.All() {
			if header.Role == HeaderType {
				types = header.Value
				continue
			}
			if header.Role != User {
				types = nil
			}
			if !yield(header, types) {
				return
			}
			types = nil
		}
	}
}

// FirstType returns the first of some types, or Untyped if there are none.
func FirstType(types []Type) Type {
	if len(types) == 0 {
		return Untyped
	}
	return types[0]
}

// SenderID returns the id that the message's sender has given it, or nil if the gateway has chosen its ID.
func (m *Message) SenderID() []byte {
	if len(m.Headers) == 0 || Role(m.Headers[0]) != SenderID {
		return nil
	}
	return m.Headers.Role(SenderID)
}

// JMSPrefix begins every message id that a JMS program sees. For an id that the gateway has chosen, the text of the ID follows.
const JMSPrefix = "ID:"

// IDOfSender returns the ID of a message that has a SenderID. That is a producer's name, a colon, and a number that the producer counts up.
// The ID follows from it, so that a client may name the message by either.
func IDOfSender(text string) (id ID, ok bool) {
	colon := strings.LastIndexByte(text, ':')
	seq, err := strconv.ParseInt(text[colon+1:], 10, 64)
	if colon <= 0 || err != nil {
		return ID{}, false
	}
	// This is FNV-1a, which the standard library offers only with an allocation.
	origin := uint64(14695981039346656037)
	for i := range colon {
		origin = (origin ^ uint64(text[i])) * 1099511628211
	}
	return ID{origin, uint64(seq)}, true
}
