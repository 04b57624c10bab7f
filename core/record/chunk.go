package record

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

// ChunkKey returns the key of a chunk. It has the chunk's last position, so that a seek to any position finds the chunk that holds it.
func ChunkKey(queue uint64, priority uint8, last uint64) storage.Key {
	return ProgressKey(queue, priority, last).Next()
}

// ProgressKey returns the key of a chunk's progress record, which sorts just before the chunk.
func ProgressKey(queue uint64, priority uint8, last uint64) storage.Key {
	return storage.Key{Space: SpaceChunk, ID: queue, Lane: priority, Seq: last * 2}
}

// IsChunkKey reports whether a key of SpaceChunk names a chunk, and not a progress record.
func IsChunkKey(key storage.Key) bool { return key.Seq&1 == 1 }

// A Chunk is consecutive messages of one queue and priority, which one commit wrote as one record.
// That record never changes. What has become of each message is in a small progress record beside it.
type Chunk struct {
	First   uint64 // the position of Slots[0]
	Slots   []Slot
	Data    []byte   // the record: one entry for each slot
	BodyIDs []uint64 // of the entries' external bodies
	// Accounts has the account of each slot, up to the last slot that has one.
	Accounts []message.AccountID
}

// A Slot is the state of one message in a Chunk.
type Slot struct {
	Offset uint32 // of its entry in Data
	Size   uint32 // what it counts toward a quota
	message.History
	State State
	// Unsent says that Deliveries includes a delivery that has not been made yet. It is not stored.
	Unsent bool
}

// A State says whether a message is still in its queue, and whether a consumer has it.
type State uint8

// Only Settled is stored, so an acquired message is available again after a restart.
const (
	Available State = iota
	Acquired
	Settled
)

// End returns the position after the chunk's last.
func (ch *Chunk) End() uint64 { return ch.First + uint64(len(ch.Slots)) }

// Account returns the account that the message at an index names.
func (ch *Chunk) Account(index int) message.AccountID {
	if index >= len(ch.Accounts) {
		return message.NoAccount
	}
	return ch.Accounts[index]
}

// NoteAccount notes the account that the message of the last slot names.
func (ch *Chunk) NoteAccount(account message.AccountID) {
	if account == message.NoAccount {
		return
	}
	for len(ch.Accounts) < len(ch.Slots)-1 {
		ch.Accounts = append(ch.Accounts, message.NoAccount)
	}
	ch.Accounts = append(ch.Accounts, account)
}

// Flags are what a queue's bindings made of a message when it arrived.
type Flags struct {
	QoS             uint8
	Retain          bool
	History         message.History
	SubscriptionIDs []uint32
	// Envelope is set for a message that waits for a bridge, or has come over one.
	Envelope []byte
}

// A BodyRef names an external body, which is one that has a record of its own. The zero BodyRef names none.
type BodyRef struct {
	ID   uint64
	Size int
}

// An Entry is one message of a Chunk, decoded. It aliases the chunk's Data.
type Entry struct {
	Flags
	// Message lacks its body if that is external.
	Message  message.Message
	External BodyRef
}

// An entry is encoded as its length, a byte of these bits, the fields that they announce, and the message.
const (
	bitsQoS            = 3
	bitRetain          = 1 << 2
	bitSubscriptionIDs = 1 << 3
	bitExternalBody    = 1 << 4
	bitEnvelope        = 1 << 5
	bitHistory         = 1 << 6

	entryLengthSize = 4
)

// BeginEntry opens an entry. The caller appends the message's encoding to Data, and then calls EndEntry.
func (ch *Chunk) BeginEntry(flags *Flags, external BodyRef) {
	ch.Slots = append(ch.Slots, Slot{Offset: uint32(len(ch.Data)), History: flags.History})
	bits := flags.QoS
	if flags.Retain {
		bits |= bitRetain
	}
	w := field.Writer(append(ch.Data, 0, 0, 0, 0, 0))
	bitsAt := len(w) - 1
	if len(flags.Envelope) > 0 {
		bits |= bitEnvelope
		w = w.Bytes(flags.Envelope)
	}
	if flags.History.Deliveries > 0 {
		bits |= bitHistory
		w = flags.History.Append(w)
	}
	if len(flags.SubscriptionIDs) > 0 {
		bits |= bitSubscriptionIDs
		w = appendSubscriptionIDs(w, flags.SubscriptionIDs)
	}
	if external.ID != 0 {
		bits |= bitExternalBody
		w = w.Uint(external.ID).Uint(uint64(external.Size))
		ch.BodyIDs = append(ch.BodyIDs, external.ID)
	}
	w[bitsAt] = bits
	ch.Data = w
}

// EndEntry closes the entry of a message whose Size is size, and returns the entry's length.
func (ch *Chunk) EndEntry(size int) (length int) {
	slot := &ch.Slots[len(ch.Slots)-1]
	slot.Size = uint32(size)
	length = len(ch.Data) - int(slot.Offset)
	binary.LittleEndian.PutUint32(ch.Data[slot.Offset:], uint32(length-entryLengthSize))
	return length
}

func appendSubscriptionIDs(w field.Writer, ids []uint32) field.Writer {
	w = w.Uint(uint64(len(ids)))
	for _, id := range ids {
		w = w.Uint(uint64(id))
	}
	return w
}

func readSubscriptionIDs(r *field.Reader, ids []uint32) []uint32 {
	for range r.Count() {
		ids = append(ids, uint32(r.Uint()))
	}
	return ids
}

// ReadEntry decodes the entry at an index into e. Decode checks every entry, so this cannot fail afterwards.
func (ch *Chunk) ReadEntry(index int, e *Entry) error {
	b := ch.Data[ch.Slots[index].Offset:]
	b = b[entryLengthSize:][:binary.LittleEndian.Uint32(b)]
	bits := b[0]
	e.QoS, e.Retain = bits&bitsQoS, bits&bitRetain != 0
	e.SubscriptionIDs, e.Envelope = e.SubscriptionIDs[:0], nil
	e.History, e.External = message.History{}, BodyRef{}
	r := field.Read(b[1:])
	if bits&bitEnvelope != 0 {
		e.Envelope = r.Bytes()
	}
	if bits&bitHistory != 0 {
		e.History = message.ReadHistory(&r)
	}
	if bits&bitSubscriptionIDs != 0 {
		e.SubscriptionIDs = readSubscriptionIDs(&r, e.SubscriptionIDs)
	}
	if bits&bitExternalBody != 0 {
		id, size := r.Uint(), r.Uint()
		e.External = BodyRef{id, int(size)}
		if id == 0 || size > math.MaxUint8*PieceSize {
			r.Fail()
		}
	}
	return e.Message.Decode(r.Rest())
}

// Decode checks and indexes a chunk record, which the chunk then aliases. progress is its progress record, or nil.
func (ch *Chunk) Decode(r storage.Record, progress []byte) error {
	err := ch.index(r.Key.Seq/2, r.Value)
	if err == nil && progress != nil {
		err = ch.applyProgress(progress)
	}
	return Damaged(r.Key, err)
}

func (ch *Chunk) index(last uint64, data []byte) error {
	*ch = Chunk{Data: data}
	var e Entry
	for at := 0; at < len(data); {
		if len(data)-at < entryLengthSize {
			return field.ErrMalformed
		}
		length := int(binary.LittleEndian.Uint32(data[at:]))
		if length <= 0 || length > len(data)-at-entryLengthSize {
			return field.ErrMalformed
		}
		ch.Slots = append(ch.Slots, Slot{Offset: uint32(at)})
		if ch.ReadEntry(len(ch.Slots)-1, &e) != nil || e.QoS > 2 {
			return field.ErrMalformed
		}
		slot := &ch.Slots[len(ch.Slots)-1]
		slot.Size, slot.History = uint32(e.Message.Size()+e.External.Size), e.History
		ch.NoteAccount(e.Message.Account())
		if e.External.ID != 0 {
			ch.BodyIDs = append(ch.BodyIDs, e.External.ID)
		}
		at += entryLengthSize + length
	}
	if len(ch.Slots) == 0 || uint64(len(ch.Slots)) > last {
		return errors.New("its message count does not fit its key")
	}
	ch.First = last + 1 - uint64(len(ch.Slots))
	return nil
}

// AppendProgress appends the progress record. For each message it has 0 if that is settled.
// Otherwise it has one more than the message's deliveries and, if there were any, its failures.
func (ch *Chunk) AppendProgress(w field.Writer) field.Writer {
	for _, slot := range ch.Slots {
		switch {
		case slot.State == Settled:
			w = w.Uint(0)
		case slot.Deliveries == 0:
			w = w.Uint(1)
		default:
			w = w.Uint(uint64(slot.Deliveries) + 1).Uint(slot.Failures())
		}
	}
	return w
}

func (ch *Chunk) applyProgress(progress []byte) error {
	r := field.Read(progress)
	for i := range ch.Slots {
		n := r.Uint()
		switch {
		case n == 0:
			ch.Slots[i].State = Settled
		case n-1 > math.MaxUint16:
			r.Fail()
		case n > 1:
			ch.Slots[i].History = message.NewHistory(n-1, r.Uint())
		}
	}
	return r.Err()
}

// Unsettled counts the chunk's messages that are still in their queue.
func (ch *Chunk) Unsettled() (count int) {
	for i := range ch.Slots {
		if ch.Slots[i].State != Settled {
			count++
		}
	}
	return count
}
