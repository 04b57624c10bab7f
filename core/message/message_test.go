package message

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trestle-mq/trestle/core/name"
)

var (
	anyBytes   = rapid.SliceOf(rapid.Byte())
	anyMessage = rapid.Custom(func(t *rapid.T) Message {
		return Message{
			ID:        rapid.Make[ID]().Draw(t, "id"),
			Dest:      name.Name{Kind: rapid.SampledFrom([]name.Kind{name.Topic, name.Queue}).Draw(t, "kind"), Path: rapid.String().Draw(t, "path")},
			Timestamp: rapid.Int64().Draw(t, "timestamp"),
			Expires:   rapid.Int64Min(0).Draw(t, "expires"),
			Priority:  rapid.Uint8Max(MaxPriority).Draw(t, "priority"),
			QoS:       rapid.Uint8Max(2).Draw(t, "qos"),
			Retain:    rapid.Bool().Draw(t, "retain"),
			Headers:   encode(anyHeaders.Draw(t, "headers")),
			Body:      anyBytes.Draw(t, "body"),
		}
	})
)

func same(a, b Message) bool {
	equal := bytes.Equal(a.Headers, b.Headers) && bytes.Equal(a.Body, b.Body)
	a.Headers, a.Body, b.Headers, b.Body = nil, nil, nil, nil
	return equal && reflect.DeepEqual(a, b)
}

func TestStoredFormNeverChanges(t *testing.T) {
	t.Parallel()
	m := Message{
		ID: ID{1, 2}, Dest: name.Parse("/queue/a.b"), Timestamp: 3, Expires: 300, Priority: 9, QoS: 2, Retain: true,
		Headers: Headers(nil).AddText("k", "v").AddRole(ReplyTo, []byte("r")), Body: []byte("body"),
	}
	const zeros = "\x00\x00\x00\x00\x00\x00\x00"
	want := "\x9e\x01" + zeros + "\x02" + zeros + "\x03" + zeros + "\xac\x02\x03a/b\x08\x00\x01k\x01v\x03\x01rbody"
	if got := string(m.Append(nil)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMessageComesBack(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want, got := anyMessage.Draw(t, "message"), anyMessage.Draw(t, "overwritten")
		stored := want.Append([]byte("x"))[1:]
		err := got.Decode(stored)
		if err != nil || !same(got, want) {
			t.Fatalf("got %+v and error %v, want %+v", got, err, want)
		}
		short := len(stored) - want.Size()
		if short < 0 || short > 16 {
			t.Fatalf("Size is %d for an encoding of %d", want.Size(), len(stored))
		}
	})
}

func TestOnlyTheBodyMayBeCut(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := anyMessage.Draw(t, "message")
		stored := want.Append(nil)
		head := len(stored) - len(want.Body)
		var got Message
		for cut := range head {
			if got.Decode(stored[:cut]) == nil {
				t.Fatalf("a head of %d bytes was accepted cut to %d", head, cut)
			}
		}
		want.Body = nil
		err := got.Decode(stored[:head])
		if err != nil || !same(got, want) {
			t.Fatalf("got %+v and error %v, want %+v", got, err, want)
		}
	})
}

func TestDamageGivesAnErrorOrALegalMessage(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := anyMessage.Draw(t, "message")
		stored, flips := m.Append(nil), rapid.ByteMin(1).Draw(t, "flips")
		for at := range stored {
			damaged := slices.Clone(stored)
			damaged[at] ^= flips
			if m.Decode(damaged) != nil {
				continue
			}
			if m.QoS > 2 || m.Priority > MaxPriority || len(slices.Collect(m.Headers.All())) > len(m.Headers)/2 {
				t.Fatalf("damage at %d gave %+v", at, m)
			}
		}
	})
}

func TestIDIsHexadecimal(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.Make[ID]().Draw(t, "id")
		got, want := id.String(), fmt.Sprintf("%x-%x", id.Origin, id.Seq)
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestExpired(t *testing.T) {
	t.Parallel()
	for expires, want := range map[int64]bool{0: false, 99: true, 100: true, 101: false} {
		if got := (&Message{Expires: expires}).Expired(100); got != want {
			t.Errorf("Expires %d at 100: expired is %t", expires, got)
		}
	}
}
