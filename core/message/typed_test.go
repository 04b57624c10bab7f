package message

import (
	"fmt"
	"slices"
	"testing"
)

func TestTypesBelongOnlyToTheUsersHeaderThatFollows(t *testing.T) {
	h := Headers{}.AddTyped([]byte("n"), []byte("1"), []Type{Int}).AddText("plain", "2").
		AddRole(HeaderType, []Type{Long}).AddRole(CorrelationID, []byte("c")).AddText("later", "3").
		AddTyped([]byte("list"), []byte("[null]"), []Type{List, Null}).AddRole(HeaderType, []Type{Long})
	var got []string
	for header, types := range h.Typed() {
		got = append(got, fmt.Sprintf("%s %d", header.Value, types))
	}
	want := []string{"1 [5]", "2 []", "c []", "3 []", "[null] [13 1]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTypesKeepTheirStoredValues(t *testing.T) {
	for want, got := range []Type{Untyped, Null, Boolean, Byte, Short, Int, Long, Float, Double, Char, String, Bytes, Map, List, Object, NoBody, Field} {
		if int(got) != want {
			t.Errorf("type %d has become %d", want, got)
		}
	}
}

func TestSenderIDIsTheFirstHeader(t *testing.T) {
	id := []byte("ID:a:1:1:1")
	for _, tc := range []struct {
		headers Headers
		want    []byte
	}{{nil, nil}, {Headers{}.AddText("k", "v"), nil}, {Headers{}.AddRole(SenderID, id).AddText("k", "v"), id}} {
		m := Message{Headers: tc.headers}
		if !slices.Equal(m.SenderID(), tc.want) {
			t.Errorf("got %q, want %q", m.SenderID(), tc.want)
		}
	}
}

// IDs are stored, so the hash never changes. This origin is the published FNV-1a of "foobar".
func TestIDOfSender(t *testing.T) {
	id, ok := IDOfSender("foobar:42")
	if !ok || id != (ID{Origin: 0x85944171f73967e8, Seq: 42}) {
		t.Errorf("got %v and %t", id, ok)
	}
	for _, text := range []string{"", "42", ":42", "a:", "a:b", "a:9223372036854775808"} {
		if id, ok := IDOfSender(text); ok {
			t.Errorf("%q has ID %v, want none", text, id)
		}
	}
}
