package packet

import (
	"strings"
	"testing"
)

func TestValidTopicsAreValidFiltersToo(t *testing.T) {
	for _, topic := range []string{
		"a", "/", "a//b/", " ", "$SYS/uptime", "a.b/*/>", "größe/温度/🌡", "\ufeffa", "\ufffd", "a\tb",
		strings.Repeat("a", 65535),
	} {
		wantEqual(t, CheckTopic([]byte(topic)), nil)
		wantEqual(t, CheckFilter(topic), nil)
	}
}

func TestValidWildcards(t *testing.T) {
	for _, filter := range []string{"#", "+", "/#", "+/", "/+", "+/+/#", "a/+/b", "a//#", "$share/g/#"} {
		wantEqual(t, CheckFilter(filter), nil)
	}
}

func TestTopicRejected(t *testing.T) {
	for _, tc := range []struct {
		rule, topic string
		reason      Reason
		cause       string
	}{
		{"empty [MQTT-4.7.3-1]", "", ProtocolError, "empty"},
		{"plus [MQTT-3.3.2-2]", "a/+", TopicNameInvalid, "wildcard"},
		{"hash inside a level [MQTT-3.3.2-2]", "a#b", TopicNameInvalid, "wildcard"},
		{"NUL [MQTT-4.7.3-2]", "a\x00", MalformedPacket, "U+0000"},
		{"stray byte [MQTT-3.3.2-1]", "a\xff", MalformedPacket, "UTF-8"},
		{"surrogate [MQTT-1.5.4-1]", "\xed\xa0\x80", MalformedPacket, "UTF-8"},
		{"overlong NUL [MQTT-1.5.4-1]", "\xc0\x80", MalformedPacket, "UTF-8"},
		{"past U+10FFFF [MQTT-1.5.4-1]", "\xf4\x90\x80\x80", MalformedPacket, "UTF-8"},
		{"half a character [MQTT-1.5.4-1]", "\xe2\x82", MalformedPacket, "UTF-8"},
		{"too long to encode [MQTT-4.7.3-3]", strings.Repeat("a", 65536), MalformedPacket, "65535"},
	} {
		t.Run(tc.rule, func(t *testing.T) { wantError(t, CheckTopic([]byte(tc.topic)), tc.reason, tc.cause) })
	}
}

func TestFilterRejected(t *testing.T) {
	for _, tc := range []struct{ rule, filter, cause string }{
		{"empty [MQTT-4.7.3-1]", "", "empty"},
		{"hash before a level [MQTT-4.7.1-1]", "a/#/b", "last level"},
		{"hash before an empty level [MQTT-4.7.1-1]", "#/", "last level"},
		{"hash ending a level [MQTT-4.7.1-1]", "a/b#", "whole level"},
		{"two hashes [MQTT-4.7.1-1]", "##", "whole level"},
		{"plus ending a level [MQTT-4.7.1-2]", "a+/b", "whole level"},
		{"plus starting a level [MQTT-4.7.1-2]", "a/+b", "whole level"},
		{"NUL [MQTT-4.7.3-2]", "a/\x00", "U+0000"},
		{"not UTF-8 [MQTT-3.8.3-1]", "\xff/#", "UTF-8"},
		{"too long [MQTT-4.7.3-3]", strings.Repeat("a", 65536), "65535"},
	} {
		t.Run(tc.rule, func(t *testing.T) { wantError(t, CheckFilter(tc.filter), MalformedPacket, tc.cause) })
	}
}
