package salvage_test

import (
	"maps"
	"math"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

func TestBytesOfAccountsAreCountedAfresh(t *testing.T) {
	sender := message.AccountIDOf("sender")
	m := sample.WithAccount(sender)
	var ch record.Chunk
	ch.BeginEntry(&record.Flags{QoS: 1}, inline)
	ch.Data = m.Append(ch.Data)
	ch.EndEntry(m.Size())
	damaged := healthy()
	damaged[record.ChunkKey(jobsID, priority, 3)] = ch.Data
	want := maps.Clone(damaged)
	damaged[record.AccountBytesKey(jobsID, message.AccountIDOf("whose messages are lost"))] = (&record.AccountBytes{Size: 99}).Append(nil)

	want[record.AccountBytesKey(jobsID, sender)] = (&record.AccountBytes{Size: int64(m.Size())}).Append(nil)
	head := record.Head{Depth: 3, Size: int64(2*sample.Size() + m.Size()), Bands: []record.Band{{Priority: priority, Head: 1, Next: 4}}}
	want[record.Key(record.SpaceHead, jobsID)] = head.Append(nil)
	into := memory.New()
	_, err := damaged.salvage(into)
	check(t, err)
	expectStore(t, into, want)
}

func TestKeyOfAStoredUserIsNotTakenForAnID(t *testing.T) {
	r, into := healthy(), memory.New()
	r[storage.Key{Space: record.SpaceUser, ID: math.MaxUint64}] = []byte("a user")
	_, err := r.salvage(into)
	check(t, err)
	if got := expectStore(t, into, r); got != meta {
		t.Errorf("the meta record is %+v, want %+v", got, meta)
	}
}
