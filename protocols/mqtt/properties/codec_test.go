package properties

import (
	"bytes"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

func TestWhatCameBeforeNeverChangesAMessagesProperties(t *testing.T) {
	t.Parallel()
	user := func(key, value string) []packet.UserProperty {
		return []packet.UserProperty{{Key: []byte(key), Value: []byte(value)}}
	}
	var blocks [][]byte
	for _, p := range []packet.PublishProperties{
		{User: user("priority", "9"), TopicAlias: 3},
		{User: user("priority", "8"), CorrelationData: []byte{}},
		{MessageExpiry: 5, HasMessageExpiry: true},
		{User: user("long", strings.Repeat("x", maxRemembered)), ResponseTopic: []byte("a/b")},
		{User: user("not UTF-8", "\xff")},
	} {
		blocks = append(blocks, p.Append(nil))
	}
	type result struct {
		alias, priority uint16
		sent            string
		failed          bool
	}
	pass := func(d *Decoder, e *Encoder, block []byte) result {
		m, input := message.Message{Priority: message.DefaultPriority}, bytes.Clone(block)
		alias, lifetime, err := d.Decode(&m, input)
		clear(input)
		m.Expires = lifetime
		e.Encode(&m, 0)
		defer e.Release()
		return result{alias, uint16(m.Priority), string(e.Append(nil)), err != nil}
	}
	var d Decoder
	var e Encoder
	for _, first := range blocks {
		for _, second := range blocks {
			for _, block := range [][]byte{first, second, first} {
				got, want := pass(&d, &e, block), pass(new(Decoder), new(Encoder), block)
				if got != want || got.sent == "" && !got.failed {
					t.Fatalf("%q gave %+v among others, and %+v alone", block, got, want)
				}
			}
		}
	}
}
