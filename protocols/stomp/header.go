package stomp

import (
	"bytes"
	"fmt"
	"strconv"
	"sync/atomic"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// contentLabelHeader carries an MQTT content type that is not a MIME type. Some STOMP clients fail if they find that in content-type.
const contentLabelHeader = "mqtt-content-type"

// isIllegalValue reports, by version, whether a header cannot hold a value as it is, so that message.Wrap must encode it.
// STOMP 1.0 trims the blanks around a value.
var isIllegalValue = [...]func([]byte) bool{
	frame.V10: func(b []byte) bool { return isIllegalText(b, frame.V10) || len(bytes.Trim(b, " \t")) < len(b) },
	frame.V11: func(b []byte) bool { return isIllegalText(b, frame.V11) },
	frame.V12: func(b []byte) bool { return isIllegalText(b, frame.V12) },
}

// isIllegalKey reports the same for the key of a user's header.
var isIllegalKey = [...]func([]byte) bool{
	frame.V10: func(b []byte) bool {
		return isReserved(b) || isIllegalText(b, frame.V10) || bytes.IndexByte(b, ':') >= 0
	},
	frame.V11: func(b []byte) bool { return isReserved(b) || isIllegalText(b, frame.V11) },
	frame.V12: func(b []byte) bool { return isReserved(b) || isIllegalText(b, frame.V12) },
}

// isIllegalText reports whether b holds anything that version v has no escape for.
func isIllegalText(b []byte, v frame.Version) bool {
	for _, c := range b {
		if c-' ' > '~'-' ' { // The byte is not printable ASCII, so all of b needs a closer look.
			return !utf8.Valid(b) || bytes.IndexByte(b, 0) >= 0 ||
				v < frame.V11 && bytes.IndexByte(b, '\n') >= 0 ||
				v < frame.V12 && b[len(b)-1] == '\r' // A final CR would be read as half a line end.
		}
	}
	return false
}

// isReserved reports whether STOMP gives a key a meaning, which a user's header from MQTT must not take on.
func isReserved(key []byte) bool {
	switch string(key) {
	case "", "destination", "transaction", "content-length", "receipt", "message-id", "subscription", "ack", "redelivered",
		"delivery-count", "JMSXUserID", "persistent", "retain", "ActiveMQ.Retain", "ActiveMQ.Retained", "timestamp", "expires",
		"priority", "content-type", "correlation-id", "reply-to", contentLabelHeader:
		return true
	}
	return false
}

// A speller reads and writes the headers of messages as one connection spells them.
type speller struct {
	version  frame.Version
	tempPath atomic.Pointer[string] // begins the Path of each of the connection's temporary destinations, and is nil until it has one
}

// unwrap decodes a header value that message.Wrap has encoded for this version.
func (s *speller) unwrap(value []byte) []byte {
	return message.Unwrap(value, isIllegalValue[s.version])
}

func isTrue(value []byte) bool { return bytes.EqualFold(bytes.TrimSpace(value), []byte("true")) }

// parseNumber reads a header that must be a whole number within bounds.
func parseNumber(h frame.Header, lowest, highest int64) (int64, error) {
	n, err := strconv.ParseInt(message.View(bytes.TrimSpace(h.Value)), 10, 64)
	switch {
	case err != nil:
		return 0, fmt.Errorf("header %s is %.40q; it must be a whole number", h.Key, h.Value)
	case n < lowest || n > highest:
		return 0, fmt.Errorf("header %s is %d; it must be from %d to %d", h.Key, n, lowest, highest)
	}
	return n, nil
}

// parseOptionalNumber is parseNumber for a header that may be absent, in which case into keeps its value.
func parseOptionalNumber(f *frame.Frame, key string, lowest, highest int64, into *int64) (err error) {
	if value := f.Get(key); value != nil {
		*into, err = parseNumber(frame.Header{Key: []byte(key), Value: value}, lowest, highest)
	}
	return err
}
