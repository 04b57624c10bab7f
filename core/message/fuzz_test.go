package message

import (
	"bytes"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

// FuzzDecode wants an accepted message to be legal, and to be the same once it is stored again, with its headers rewritten.
func FuzzDecode(f *testing.F) {
	headers := Headers(nil).AddText("k", "v").AddRole(ReplyTo, []byte("r")).AddText("", "")
	f.Add((&Message{ID: ID{1, 2}, Dest: name.Parse("/queue/a.b"), Expires: 300, Priority: 9, QoS: 2, Retain: true, Headers: headers, Body: []byte("b")}).Append(nil))
	f.Add(new(Message).Append(nil))
	f.Fuzz(func(t *testing.T, stored []byte) {
		var m, again Message
		if m.Decode(stored) != nil {
			return
		}
		if m.QoS > 2 || m.Priority > MaxPriority || m.Size() > len(stored) {
			t.Fatalf("%+v is accepted, with the size %d", m, m.Size())
		}
		err := again.Decode(m.Append(nil))
		if err != nil || !same(again, m) {
			t.Fatalf("got %+v and error %v, want %+v", again, err, m)
		}
		rewritten := m.Headers.Without(func(Header) bool { return false })
		got, want := slices.Collect(rewritten.All()), slices.Collect(m.Headers.All())
		if !slices.EqualFunc(got, want, sameHeader) {
			t.Fatalf("got the headers %q, want %q", got, want)
		}
	})
}

// FuzzWrap wants every value to cross a protocol that takes only text, and every such text to cross back.
func FuzzWrap(f *testing.F) {
	for _, value := range []string{"plain", "\xff", marker, marker + "_w", marker + "fmI2NH5fdw"} {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		text := Wrap(value, notText)
		if notText(text) || !bytes.Equal(Unwrap(text, notText), value) {
			t.Fatalf("%q is wrapped as %q, and unwrapped as %q", value, text, Unwrap(text, notText))
		}
		back := Wrap(Unwrap(value, notText), notText)
		if !notText(value) && !bytes.Equal(back, value) {
			t.Fatalf("%q comes back as %q", value, back)
		}
	})
}
