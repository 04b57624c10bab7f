package packet

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/field"
)

// CheckTopic returns an error unless topic is a valid topic name. The reason is
// ProtocolError for an empty name, MalformedPacket for one that is not an MQTT
// string, and TopicNameInvalid for one with a wildcard.
func CheckTopic(topic []byte) error {
	// NUL and the wildcards come before the hyphen, so most topics need no other check.
	if len(topic) > 0 && len(topic) <= maxStringLength && field.IsASCIIFrom(topic, '-') {
		return nil
	}
	if fault := textFault(topic); fault != "" {
		return Errorf(MalformedPacket, "topic name %s", fault)
	}
	fault := topicFault(topic)
	switch {
	case fault == "":
		return nil
	case len(topic) == 0:
		return Errorf(ProtocolError, "topic name %s", fault)
	}
	return Errorf(TopicNameInvalid, "topic name %.64q %s", string(topic), fault)
}

// CheckFilter fails unless filter is a valid topic filter. It gives "$share" no special meaning.
// The reason is MalformedPacket, as Topic Filter Invalid is for a filter that is well formed.
func CheckFilter(filter string) error {
	if filter == "" {
		return Errorf(MalformedPacket, "topic filter %s", faultEmpty)
	}
	if fault := textFault([]byte(filter)); fault != "" {
		return Errorf(MalformedPacket, "topic filter %s", fault)
	}
	rest, more := filter, true
	for more {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if len(level) > 1 && strings.ContainsAny(level, "+#") {
			return Errorf(MalformedPacket, "topic filter %.64q has a wildcard inside a level; + and # must each fill a whole level", filter)
		}
		if level == "#" && more {
			return Errorf(MalformedPacket, "topic filter %.64q goes on after #, which must be the last level", filter)
		}
	}
	return nil
}

const faultEmpty = "is empty; it needs at least one character"

// textFault says why b is not an MQTT string, or returns "". Control characters
// and noncharacters, which the specifications only discourage, are let through.
func textFault(b []byte) string {
	switch {
	case len(b) > maxStringLength:
		return "is too long; the limit is 65535 bytes"
	case field.IsASCIIFrom(b, 1):
		return ""
	case !utf8.Valid(b):
		return "is not well-formed UTF-8"
	case bytes.IndexByte(b, 0) >= 0:
		return "contains U+0000, which MQTT forbids in a string"
	}
	return ""
}

// topicFault says why the string b is not a topic name, or returns "".
func topicFault(b []byte) string {
	switch {
	case len(b) == 0:
		return faultEmpty
	case bytes.IndexByte(b, '+') >= 0 || bytes.IndexByte(b, '#') >= 0:
		return "contains a wildcard; + and # are only for subscribing"
	}
	return ""
}
