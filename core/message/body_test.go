package message_test

import (
	"bytes"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

func TestEncodingWithoutBodyLacksOnlyTheBody(t *testing.T) {
	m := message.Message{Dest: name.OfQueue("a"), Headers: message.Headers{}.AddText("k", "v"), Body: []byte("body")}
	head := m.AppendWithoutBody([]byte("before"))
	if whole := m.Append([]byte("before")); !bytes.Equal(append(head, "body"...), whole) {
		t.Errorf("wrote %q, and the whole message is %q", head, whole)
	}
}
