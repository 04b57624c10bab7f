package stomp

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

func TestAckIDNamesADelivery(t *testing.T) {
	const serial, first, second, stale = minSerial + 0xab, "1000000ab_1", "1000000ab_2f", "1000000aa_1"
	s := &subscription{serial: serial}
	for _, tc := range []struct {
		rule          string
		version       frame.Version
		id, messageID string
		tag           uint64 // is 0 if the frame names no delivery
		fault         string
	}{
		{"1.2 goes by id", frame.V12, first, second, 1, ""},
		{"1.1 goes by message-id", frame.V11, first, second, 0x2f, ""},
		{"text that is not an id gives way to the other header", frame.V12, "sub-0", second, 0x2f, ""},
		{"so does an id of the client's own making", frame.V12, "1_2", second, 0x2f, ""},
		{"a stale ack id ends the search", frame.V12, stale, second, 0, ""},
		{"an unknown message id is ignored", frame.V12, "", "a-1", 0, ""},
		{"a number has at most 16 digits", frame.V12, "1000000ab_10000000000000001", "", 0, "not an id"},
		{"a number has at least one digit", frame.V12, "1000000ab_", "", 0, "not an id"},
		{"a number is in lower case", frame.V12, "1000000AB_1", "", 0, "not an id"},
		{"one of the headers is required", frame.V12, "", "", 0, "has no id"},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			f := &frame.Frame{Command: []byte("ACK")}
			for key, value := range map[string]string{"id": tc.id, "message-id": tc.messageID} {
				if value != "" {
					f.Headers = append(f.Headers, frame.Header{Key: []byte(key), Value: []byte(value)})
				}
			}
			c := &connection{speller: speller{version: tc.version}, bySerial: map[uint64]*subscription{serial: s}}
			found, tag, err := c.findDelivery(f)
			if found != s {
				tag = 0
			}
			if tag != tc.tag {
				t.Errorf("found the tag %#x, want %#x", tag, tc.tag)
			}
			if (err == nil) != (tc.fault == "") || err != nil && !strings.Contains(err.Error(), tc.fault) {
				t.Errorf("got the error %v, want %q", err, tc.fault)
			}
		})
	}
}
