package core

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
)

// One unsettled message keeps its whole chunk on disk, so chunks are small.
const (
	chunkMessages = 256
	chunkBytes    = 64 << 10
)

// A chunk is a run of one lane's messages that one commit wrote as one record.
// In memory it is the same bytes, and the state of each message.
type chunk struct {
	lane  *lane
	first uint64 // the position of slots[0]
	from  uint64 // the lane is known to hold nothing from here up to first
	slots []slot

	data   []byte      // the entries; nil while they are only on disk
	bodies [][]byte    // by slot, for entries whose body is a record of its own
	weight int         // of data and bodies
	shared []uint64    // the ids of those bodies
	held   []*heldBody // those of the bodies that other subscribers' chunks in memory share

	live      int  // slots that are not settled
	available int  // slots that a consumer may take
	dirty     bool // has progress that no commit has taken yet
	flushing  int  // commits under way that hold its progress
	tracked   bool // has a progress record
	stored    bool // has a record, as only a volatile queue's may not
}

type slotState uint8

const (
	available slotState = iota
	taken
	settled
)

type slot struct {
	offset uint32 // of its entry in data
	size   uint32 // what it counts toward a quota
	History
	state slotState
	// unsent says that Deliveries counts a delivery ahead of its time; see recordAhead.
	unsent bool
}

// A place is one message in one queue.
type place struct {
	chunk *chunk
	index int
}

func (p place) slot() *slot      { return &p.chunk.slots[p.index] }
func (p place) position() uint64 { return p.chunk.first + uint64(p.index) }

func (ch *chunk) end() uint64 { return ch.first + uint64(len(ch.slots)) }

func (ch *chunk) full() bool { return len(ch.slots) >= chunkMessages || ch.weight >= chunkBytes }

// marks are what a queue's bindings made of a message when it arrived.
type marks struct {
	qos             uint8
	retain          bool
	history         History
	subscriptionIDs []uint32
	envelope        []byte
}

// A sharedBody stands in an entry for a body that is kept apart from it.
type sharedBody struct {
	id   uint64 // of its record
	size int
	body []byte // nil if it is only on disk
}

// An entry is its length, these flags, the fields that they announce, and a message.
const (
	entryQoS             = 3
	entryRetain          = 1 << 2
	entrySubscriptionIDs = 1 << 3
	entrySharedBody      = 1 << 4
	entryEnvelope        = 1 << 5
	entryHistory         = 1 << 6
	entryLengthSize      = 4
)

// beginEntry opens an entry. The caller appends the message's encoding to data, then calls endEntry.
func (ch *chunk) beginEntry(m *marks, shared sharedBody) {
	ch.slots = append(ch.slots, slot{offset: uint32(len(ch.data)), History: m.history})
	flags := m.qos
	if m.retain {
		flags |= entryRetain
	}
	if len(m.subscriptionIDs) > 0 {
		flags |= entrySubscriptionIDs
	}
	if shared.id != 0 {
		flags |= entrySharedBody
	}
	if len(m.envelope) > 0 {
		flags |= entryEnvelope
	}
	if m.history.Deliveries > 0 {
		flags |= entryHistory
	}
	w := field.Writer(append(ch.data, 0, 0, 0, 0, flags))
	if len(m.envelope) > 0 {
		w = w.Bytes(m.envelope)
	}
	if m.history.Deliveries > 0 {
		w = m.history.Append(w)
	}
	if len(m.subscriptionIDs) > 0 {
		w = w.Uint(uint64(len(m.subscriptionIDs)))
		for _, id := range m.subscriptionIDs {
			w = w.Uint(uint64(id))
		}
	}
	if shared.id != 0 {
		w = w.Uint(shared.id).Uint(uint64(shared.size))
		ch.shared = append(ch.shared, shared.id)
		ch.setBody(len(ch.slots)-1, shared.body)
	}
	ch.data = w
}

func (ch *chunk) endEntry(size int) {
	s := &ch.slots[len(ch.slots)-1]
	length := len(ch.data) - int(s.offset)
	binary.LittleEndian.PutUint32(ch.data[s.offset:], uint32(length-entryLengthSize))
	s.size = uint32(size)
	ch.weight += length
	ch.live++
	ch.available++
}

func (ch *chunk) setBody(index int, body []byte) {
	for len(ch.bodies) <= index {
		ch.bodies = append(ch.bodies, nil)
	}
	ch.bodies[index] = body
	ch.weight += len(body)
}

// An entry is a decoded place in a chunk. It aliases the chunk's data.
type entry struct {
	marks
	message  message.Message
	bodyID   uint64
	bodySize int
}

// read decodes the entry at index. Entries are checked when they are loaded, so this cannot fail later.
func (ch *chunk) read(index int, e *entry) error {
	b := ch.data[ch.slots[index].offset:]
	b = b[entryLengthSize:][:binary.LittleEndian.Uint32(b)]
	flags := b[0]
	e.qos, e.retain, e.subscriptionIDs, e.bodyID = flags&entryQoS, flags&entryRetain != 0, e.subscriptionIDs[:0], 0
	e.envelope, e.history = nil, History{}
	r := field.Read(b[1:])
	if flags&entryEnvelope != 0 {
		e.envelope = r.Bytes()
	}
	if flags&entryHistory != 0 {
		e.history = ReadHistory(&r)
	}
	if flags&entrySubscriptionIDs != 0 {
		for range r.Count() {
			e.subscriptionIDs = append(e.subscriptionIDs, uint32(r.Uint()))
		}
	}
	if flags&entrySharedBody != 0 {
		id, size := r.Uint(), r.Uint()
		if e.bodyID, e.bodySize = id, int(size); id == 0 || size > math.MaxUint8*pieceSize {
			r.Fail()
		}
	}
	err := e.message.Decode(r.Rest())
	if e.bodyID != 0 && index < len(ch.bodies) {
		e.message.Body = ch.bodies[index]
	}
	return err
}

// parseChunk checks and indexes a chunk record whose last message is at position last.
func parseChunk(last uint64, data []byte) (*chunk, error) {
	ch := &chunk{data: data, weight: len(data), stored: true}
	var e entry
	for at := 0; at < len(data); {
		if len(data)-at < entryLengthSize {
			return nil, field.ErrMalformed
		}
		length := int(binary.LittleEndian.Uint32(data[at:]))
		if length <= 0 || length > len(data)-at-entryLengthSize {
			return nil, field.ErrMalformed
		}
		ch.slots = append(ch.slots, slot{offset: uint32(at)})
		if err := ch.read(len(ch.slots)-1, &e); err != nil {
			return nil, err
		} else if e.qos > 2 {
			return nil, field.ErrMalformed
		}
		size := e.message.Size()
		if e.bodyID != 0 {
			size += e.bodySize
			ch.shared = append(ch.shared, e.bodyID)
		}
		ch.slots[len(ch.slots)-1] = slot{offset: uint32(at), size: uint32(size), History: e.history}
		at += entryLengthSize + length
	}
	if len(ch.slots) == 0 || uint64(len(ch.slots)) > last {
		return nil, errors.New("its message count does not fit its key")
	}
	ch.first, ch.live, ch.available = last+1-uint64(len(ch.slots)), len(ch.slots), len(ch.slots)
	return ch, nil
}

// appendProgress encodes, for each message, 0 if it is settled, or else one more
// than its deliveries and, if there were any, its failures.
func (ch *chunk) appendProgress(w field.Writer) field.Writer {
	for _, s := range ch.slots {
		switch {
		case s.state == settled:
			w = w.Uint(0)
		case s.Deliveries == 0:
			w = w.Uint(1)
		default:
			w = w.Uint(uint64(s.Deliveries) + 1).Uint(s.failures())
		}
	}
	return w
}

func (ch *chunk) applyProgress(record []byte) error {
	r := field.Read(record)
	for i := range ch.slots {
		switch s, n := &ch.slots[i], r.Uint(); {
		case n == 0:
			s.state = settled
			ch.live--
			ch.available--
		case n-1 > math.MaxUint16:
			r.Fail()
		case n > 1:
			s.History = newHistory(n-1, r.Uint())
		}
	}
	ch.tracked = true
	return r.Err()
}

func countUp(n *uint16) {
	if *n < math.MaxUint16 {
		*n++
	}
}
