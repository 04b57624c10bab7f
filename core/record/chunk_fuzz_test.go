package record

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// chunkOfEntries writes entries as a commit does.
func chunkOfEntries(entries ...Entry) *Chunk {
	ch := new(Chunk)
	for _, e := range entries {
		ch.BeginEntry(&e.Flags, e.External)
		ch.Data = e.Message.Append(ch.Data)
		ch.EndEntry(e.Message.Size() + e.External.Size)
	}
	return ch
}

func entriesOfChunk(t *testing.T, ch *Chunk) []Entry {
	entries := make([]Entry, len(ch.Slots))
	for i := range entries {
		if err := ch.ReadEntry(i, &entries[i]); err != nil {
			t.Fatal(err)
		}
	}
	return entries
}

// seedEntries have each optional field between them.
func seedEntries() []Entry {
	m := message.Message{Dest: name.Parse("/queue/a.b"), QoS: 1, Headers: message.Headers{}.AddText("k", "v")}
	withBody := m
	withBody.Body = []byte("body")
	return []Entry{
		{Flags: Flags{QoS: 1}, Message: withBody},
		{Flags: Flags{QoS: 2, Retain: true, SubscriptionIDs: []uint32{1, 300}}, Message: withBody},
		{Flags: Flags{History: message.History{Deliveries: 3, Nacks: 2, Losses: 1}, Envelope: []byte("envelope")}, Message: withBody},
		{Flags: Flags{QoS: 1}, Message: m, External: BodyRef{ID: 1 << 40, Size: 600}},
	}
}

// FuzzChunk wants an accepted record to hold legal entries, which can be stored again as they are, as when they move to another queue.
func FuzzChunk(f *testing.F) {
	f.Add(uint64(4), chunkOfEntries(seedEntries()...).Data)
	for _, e := range seedEntries() {
		f.Add(uint64(1), chunkOfEntries(e).Data)
	}
	f.Fuzz(func(t *testing.T, last uint64, data []byte) {
		var ch, again Chunk
		if ch.index(last, data) != nil {
			return
		}
		if ch.First == 0 || ch.End()-1 != last {
			t.Fatalf("a chunk that ends at %d has %d messages from %d", last, len(ch.Slots), ch.First)
		}
		want := entriesOfChunk(t, &ch)
		for i := range want {
			e := &want[i]
			if e.QoS > 2 || e.External.Size < 0 || int(ch.Slots[i].Size) < e.External.Size {
				t.Fatalf("%+v is accepted, with the size %d", *e, ch.Slots[i].Size)
			}
			// A writer leaves out the fields that say nothing, and this one has no room for a large body.
			e.External.Size = min(e.External.Size, 1<<10)
			if e.External.ID == 0 {
				e.External.Size = 0
			}
			if len(e.Envelope) == 0 {
				e.Envelope = nil
			}
			if e.History.Deliveries == 0 {
				e.History.Nacks = 0
			}
		}
		if err := again.index(last, chunkOfEntries(want...).Data); err != nil {
			t.Fatal(err)
		}
		got := entriesOfChunk(t, &again)
		if !reflect.DeepEqual(got, want) || !slices.Equal(again.BodyIDs, ch.BodyIDs) {
			t.Fatalf("got %+v with the bodies %v, want %+v with %v", got, again.BodyIDs, want, ch.BodyIDs)
		}
	})
}

// FuzzProgress wants an accepted record to leave the counts true, and to mean the same once it is written again.
func FuzzProgress(f *testing.F) {
	worked := chunkOfEntries(seedEntries()...)
	f.Add([]byte(worked.AppendProgress(nil)))
	worked.Slots[0].State = Settled
	worked.Slots[1].History = message.History{Deliveries: math.MaxUint16, Nacks: 300}
	f.Add([]byte(worked.AppendProgress(nil)))
	f.Fuzz(func(t *testing.T, progress []byte) {
		ch, again := chunkOfEntries(seedEntries()...), chunkOfEntries(seedEntries()...)
		if ch.applyProgress(progress) != nil {
			return
		}
		available := len(slices.DeleteFunc(slices.Clone(ch.Slots), func(s Slot) bool { return s.State != Available }))
		if ch.Unsettled() != available {
			t.Fatalf("%d messages are available, and the chunk counts %d unsettled", available, ch.Unsettled())
		}
		written := ch.AppendProgress(nil)
		if err := again.applyProgress(written); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(again.Slots, ch.Slots) || !bytes.Equal(again.AppendProgress(nil), written) {
			t.Fatalf("got %+v, want %+v", again.Slots, ch.Slots)
		}
	})
}
