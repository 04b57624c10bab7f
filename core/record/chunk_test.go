package record_test

import (
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

const (
	chunkHex = "2000000001" + sampleHex +
		"2c0000007e03656e76038280040207ac026302" + sampleHeadHex +
		"2000000000" + sampleHex
	progressHex = "000482800401"
	partHex     = "1f" + sampleHex + "0000" + "05010000000000" + "06020103656e76038280040207ac02" + "00" +
		"1d" + sampleHeadHex + "6302" + "05000000000000" + "00"
)

var (
	allFlags = record.Flags{
		QoS: 2, Retain: true, History: message.History{Deliveries: 3, Nacks: 2, Losses: 1}, SubscriptionIDs: []uint32{7, 300}, Envelope: []byte("env"),
	}
	external = record.BodyRef{ID: 99, Size: 2}
	chunkKey = record.ChunkKey(5, 4, 12)
)

func TestChunkKeysKeepTheirLayout(t *testing.T) {
	progress := record.ProgressKey(5, 4, 12)
	if progress != (storage.Key{Space: 6, ID: 5, Lane: 4, Seq: 24}) || chunkKey != progress.Next() {
		t.Errorf("the keys are %v and %v", progress, chunkKey)
	}
	if record.IsChunkKey(progress) || !record.IsChunkKey(chunkKey) {
		t.Error("IsChunkKey does not tell them apart")
	}
}

func TestChunkIsWrittenAsReleased(t *testing.T) {
	var ch record.Chunk
	add := func(flags record.Flags, body record.BodyRef, encoded string) {
		ch.BeginEntry(&flags, body)
		ch.Data = append(ch.Data, unhex(encoded)...)
		ch.EndEntry(sample.Size())
	}
	add(record.Flags{QoS: 1}, record.BodyRef{}, sampleHex)
	add(allFlags, external, sampleHeadHex)
	add(record.Flags{}, record.BodyRef{}, sampleHex)
	if got := hex.EncodeToString(ch.Data); got != chunkHex {
		t.Errorf("wrote\n%s, want\n%s", got, chunkHex)
	}
	ch.Slots[0].State, ch.Slots[1].State = record.Settled, record.Acquired
	if got := hex.EncodeToString(ch.AppendProgress(nil)); got != progressHex {
		t.Errorf("wrote the progress %s, want %s", got, progressHex)
	}
}

func TestReleasedChunkIsRead(t *testing.T) {
	var ch record.Chunk
	if err := ch.Decode(storage.Record{Key: chunkKey, Value: unhex(chunkHex)}, unhex(progressHex)); err != nil {
		t.Fatal(err)
	}
	size := uint32(sample.Size())
	want := []record.Slot{{Size: size, State: record.Settled}, {Offset: 36, Size: size, History: allFlags.History}, {Offset: 84, Size: size}}
	if !slices.Equal(ch.Slots, want) {
		t.Errorf("the slots are %+v, want %+v", ch.Slots, want)
	}
	if ch.First != 10 || ch.End() != 13 || ch.Unsettled() != 2 || !slices.Equal(ch.BodyIDs, []uint64{99}) {
		t.Errorf("the chunk runs from %d to %d, with %d unsettled and the bodies %v", ch.First, ch.End(), ch.Unsettled(), ch.BodyIDs)
	}
	var e record.Entry
	if err := ch.ReadEntry(1, &e); err != nil || !reflect.DeepEqual(e.Flags, allFlags) || e.External != external || len(e.Message.Body) > 0 {
		t.Errorf("the second entry is %+v: %v", e, err)
	}
	plain := record.Entry{Flags: record.Flags{SubscriptionIDs: []uint32{}}, Message: sample}
	if err := ch.ReadEntry(2, &e); err != nil || !reflect.DeepEqual(e, plain) {
		t.Errorf("the third entry, read over the second, is %+v: %v", e, err)
	}
}

func TestDamagedChunkIsRefused(t *testing.T) {
	for _, tc := range []struct {
		fault           string
		last            uint64
		chunk, progress string
	}{
		{"no message", 12, "", ""},
		{"a cut length", 12, chunkHex + "01", ""},
		{"a cut entry", 12, chunkHex[:len(chunkHex)-2], ""},
		{"an empty entry", 12, "00000000", ""},
		{"QoS 3", 12, "2000000003" + sampleHex, ""},
		{"a body with id 0", 12, "20000000100002" + sampleHeadHex, ""},
		{"more messages than positions", 2, chunkHex, ""},
		{"progress for too few messages", 12, chunkHex, "0101"},
		{"too many deliveries", 12, chunkHex, "0101ffff7f00"},
	} {
		var progress []byte
		if tc.progress != "" {
			progress = unhex(tc.progress)
		}
		err := new(record.Chunk).Decode(storage.Record{Key: record.ChunkKey(5, 4, tc.last), Value: unhex(tc.chunk)}, progress)
		if !errors.Is(err, storage.ErrDamaged) {
			t.Errorf("a chunk with %s gave %v", tc.fault, err)
		}
	}
}

func TestEveryEntryOfAnAcceptedChunkCanBeRead(t *testing.T) {
	for at := range len(chunkHex) / 2 {
		for bit := range 8 {
			value := unhex(chunkHex)
			value[at] ^= 1 << bit
			var ch record.Chunk
			if ch.Decode(storage.Record{Key: chunkKey, Value: value}, nil) != nil {
				continue
			}
			for i := range ch.Slots {
				if err := ch.ReadEntry(i, new(record.Entry)); err != nil {
					t.Errorf("with bit %d of byte %d flipped, entry %d gave %v", bit, at, i, err)
				}
			}
		}
	}
}

func TestPartIsWrittenAsReleased(t *testing.T) {
	var part record.Part
	part.Add(unhex(sampleHex), record.BodyRef{}, 5, &record.Flags{QoS: 1})
	part.Add(unhex(sampleHex), record.BodyRef{}, 6, &allFlags)
	part.EndMessage()
	part.Add(unhex(sampleHeadHex), external, 5, &record.Flags{})
	part.EndMessage()
	part.EndMessage()
	if got := hex.EncodeToString(part.Data); got != partHex {
		t.Errorf("wrote\n%s, want\n%s", got, partHex)
	}
}

func readPart(value []byte) (copies []record.Copy, err error) {
	for listed, err := range record.Copies(storage.Record{Key: record.Key(record.SpacePart, 1), Value: value}) {
		if err != nil {
			return copies, err
		}
		copies = append(copies, *listed)
	}
	return copies, nil
}

func TestReleasedPartIsRead(t *testing.T) {
	copies, err := readPart(unhex(partHex))
	if err != nil || len(copies) != 3 {
		t.Fatalf("read %d copies: %v", len(copies), err)
	}
	if c := copies[0]; c.Queue != 5 || c.QoS != 1 || !reflect.DeepEqual(c.Message, sample) {
		t.Errorf("the first copy is %+v", c)
	}
	if c := copies[1]; c.Queue != 6 || !reflect.DeepEqual(c.Flags, allFlags) || !reflect.DeepEqual(c.Message, sample) {
		t.Errorf("the second copy is %+v", c)
	}
	if c := copies[2]; c.Queue != 5 || c.External != external || hex.EncodeToString(c.Encoded) != sampleHeadHex {
		t.Errorf("the third copy is %+v", c)
	}
}

func TestPartThatIsCutInsideAMessageIsDamaged(t *testing.T) {
	const firstMessage = 57
	whole := unhex(partHex)
	for length := 1; length < len(whole); length++ {
		_, err := readPart(whole[:length])
		if errors.Is(err, storage.ErrDamaged) == (length == firstMessage) {
			t.Errorf("the first %d bytes gave %v", length, err)
		}
	}
}
