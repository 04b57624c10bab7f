package core

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// chunkOf writes entries as a commit does.
func chunkOf(entries ...entry) *chunk {
	ch := new(chunk)
	for _, e := range entries {
		ch.beginEntry(&e.marks, sharedBody{id: e.bodyID, size: e.bodySize})
		ch.data = e.message.Append(ch.data)
		ch.endEntry(e.message.Size() + e.bodySize)
	}
	return ch
}

func entriesOf(t *testing.T, ch *chunk) []entry {
	entries := make([]entry, len(ch.slots))
	for i := range entries {
		must(t, ch.read(i, &entries[i]))
	}
	return entries
}

// sampleEntries have each optional field between them.
func sampleEntries() []entry {
	m := message.Message{Dest: name.Parse("/queue/a.b"), QoS: 1, Headers: message.Headers{}.AddText("k", "v")}
	withBody := m
	withBody.Body = []byte("body")
	return []entry{
		{marks: marks{qos: 1}, message: withBody},
		{marks: marks{qos: 2, retain: true, subscriptionIDs: []uint32{1, 300}}, message: withBody},
		{marks: marks{history: History{3, 2, 1}, envelope: []byte("envelope")}, message: withBody},
		{marks: marks{qos: 1}, message: m, bodyID: 1 << 40, bodySize: 600},
	}
}

// FuzzChunk wants an accepted record to hold legal entries, which can be stored again as they are, as when they move to another queue.
func FuzzChunk(f *testing.F) {
	f.Add(uint64(4), chunkOf(sampleEntries()...).data)
	for _, e := range sampleEntries() {
		f.Add(uint64(1), chunkOf(e).data)
	}
	f.Fuzz(func(t *testing.T, last uint64, record []byte) {
		ch, err := parseChunk(last, record)
		if err != nil {
			return
		}
		if ch.first == 0 || ch.end()-1 != last {
			t.Fatalf("a chunk that ends at %d has %d messages from %d", last, len(ch.slots), ch.first)
		}
		want := entriesOf(t, ch)
		for i := range want {
			e := &want[i]
			if e.qos > 2 || e.bodySize < 0 || int(ch.slots[i].size) < e.bodySize {
				t.Fatalf("%+v is accepted, with the size %d", *e, ch.slots[i].size)
			}
			// A writer leaves out the fields that say nothing, and this one has no room for a large body.
			if e.bodySize = min(e.bodySize, 1<<10); e.bodyID == 0 {
				e.bodySize = 0
			}
			if len(e.envelope) == 0 {
				e.envelope = nil
			}
			if e.history.Deliveries == 0 {
				e.history.Refusals = 0
			}
		}
		again, err := parseChunk(last, chunkOf(want...).data)
		must(t, err)
		if got := entriesOf(t, again); !reflect.DeepEqual(got, want) || !slices.Equal(again.shared, ch.shared) {
			t.Fatalf("got %+v with the bodies %v, want %+v with %v", got, again.shared, want, ch.shared)
		}
	})
}

// FuzzProgress wants an accepted record to leave the counts true, and to mean the same once it is written again.
func FuzzProgress(f *testing.F) {
	worked := chunkOf(sampleEntries()...)
	f.Add([]byte(worked.appendProgress(nil)))
	worked.slots[0].state, worked.slots[1].Deliveries, worked.slots[1].Refusals = settled, math.MaxUint16, 300
	f.Add([]byte(worked.appendProgress(nil)))
	f.Fuzz(func(t *testing.T, record []byte) {
		ch, again := chunkOf(sampleEntries()...), chunkOf(sampleEntries()...)
		if ch.applyProgress(record) != nil {
			return
		}
		live := len(slices.DeleteFunc(slices.Clone(ch.slots), func(s slot) bool { return s.state == settled }))
		if ch.live != live || ch.available != live {
			t.Fatalf("%d messages are left, and the chunk counts %d live and %d available", live, ch.live, ch.available)
		}
		written := ch.appendProgress(nil)
		must(t, again.applyProgress(written))
		if !slices.Equal(again.slots, ch.slots) || !bytes.Equal(again.appendProgress(nil), written) {
			t.Fatalf("got %+v, want %+v", again.slots, ch.slots)
		}
	})
}
