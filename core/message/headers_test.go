package message

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var (
	keys       = []string{"", "a", "content-type"}
	roles      = []Role{ContentType, CorrelationID, ReplyTo, PayloadFormat, ContentLabel}
	anyHeaders = rapid.SliceOf(rapid.Custom(func(t *rapid.T) Header {
		value := anyBytes.Draw(t, "value")
		if rapid.Bool().Draw(t, "has a role") {
			return Header{Role: rapid.SampledFrom(roles).Draw(t, "role"), Value: value}
		}
		return Header{Key: []byte(rapid.SampledFrom(keys).Draw(t, "key")), Value: value}
	}))
)

func encode(list []Header) (h Headers) {
	for i, header := range list {
		switch {
		case header.Role != User:
			h = h.AddRole(header.Role, header.Value)
		case i%2 == 0:
			h = h.Add(header.Key, header.Value)
		default:
			h = h.AddText(string(header.Key), string(header.Value))
		}
	}
	return h
}

func sameHeader(a, b Header) bool {
	return a.Role == b.Role && bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
}

func TestHeadersKeepOrderAndRepeats(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := anyHeaders.Draw(t, "headers")
		whole := encode(want)
		got := slices.Collect(whole.All())
		if !slices.EqualFunc(got, want, sameHeader) {
			t.Fatalf("got %v, want %v", got, want)
		}
		for cut := range whole {
			got := slices.Collect(whole[:cut].All())
			if len(got) >= len(want) || !slices.EqualFunc(got, want[:len(got)], sameHeader) {
				t.Fatalf("cut at %d: got %v, want the whole ones of %v", cut, got, want)
			}
		}
	})
}

func TestLookupFindsTheFirstAndTellsEmptyFromAbsent(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		list := anyHeaders.Draw(t, "headers")
		check := func(role Role, key string, got []byte) {
			at := slices.IndexFunc(list, func(h Header) bool { return h.Role == role && string(h.Key) == key })
			if (got != nil) != (at >= 0) || at >= 0 && !bytes.Equal(got, list[at].Value) {
				t.Fatalf("role %d, key %q: got %#v from %v", role, key, got, list)
			}
		}
		for _, key := range keys {
			check(User, key, encode(list).Get(key))
		}
		for _, role := range roles {
			check(role, "", encode(list).Role(role))
		}
	})
}

func TestWithoutLeavesTheOriginal(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		list := anyHeaders.Draw(t, "headers")
		drop := func(h Header) bool { return h.Role == ReplyTo || string(h.Key) == "a" }
		original := encode(list)
		got := original.Without(drop)
		if !bytes.Equal(original, encode(list)) {
			t.Fatal("the original changed")
		}
		want := encode(slices.DeleteFunc(slices.Clone(list), drop))
		if !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
