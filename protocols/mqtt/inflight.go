package mqtt

import (
	"math/rand/v2"
	"sync"

	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// A persistent session's message gets a packet id that is derived from its position in the
// backlog. So it has the same id after a reconnect or a crash, and nothing is stored
// before it is sent. The ids above maxDerivedID are handed out in turn to all other messages.
const (
	maxDerivedID = 48 << 10
	maxPacketID  = 0xffff
)

// DerivedID returns the packet id of the message at a position of a persistent session's backlog.
func DerivedID(position uint64) uint16 { return uint16((position-1)%maxDerivedID + 1) }

// PositionFor returns the first position, not before from, that has a packet id. It reports false if none has.
func PositionFor(id uint16, from uint64) (position uint64, ok bool) {
	return from + uint64((int(id)-int(DerivedID(from))+maxDerivedID)%maxDerivedID), id >= 1 && id <= maxDerivedID
}

// An inflightTable holds a connection's unfinished deliveries by their packet ids. Its methods may be called from any goroutine.
type inflightTable struct {
	reservedIDs int // is how many of the lowest ids are never handed out in turn

	mu      sync.Mutex
	byID    map[uint32]inflightEntry // has keys of 32 bits, since Go's maps are slower with fewer
	counter int                      // is the next id to hand out in turn, counted from the first that is not reserved
}

// An inflightEntry is one delivery of QoS 1 or 2 whose handshake is unfinished.
type inflightEntry struct {
	tag    uint64      // is the core's name for the delivery, or 0 if that began on an earlier connection
	awaits packet.Type // is the packet that the client must send next
}

// reserveDerivedIDs is called before the first delivery, if the session may have had another connection or may yet have one.
func (t *inflightTable) reserveDerivedIDs() {
	t.reservedIDs = maxDerivedID
	// A client may still acknowledge the last connection's deliveries from a queue, so this connection's ids start elsewhere.
	t.counter = rand.IntN(maxPacketID - maxDerivedID)
}

// begin adds a delivery and returns its packet id, or 0 if it must wait for one.
func (t *inflightTable) begin(d *queue.Delivery) uint16 {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := inflightEntry{tag: d.Tag, awaits: packet.TypePuback}
	if d.DeliveryQoS == 2 {
		entry.awaits = packet.TypePubrec
	}
	if d.Position != 0 {
		id := DerivedID(d.Position)
		if t.add(id, entry) {
			return id
		}
		// An earlier message that was never acknowledged still has the id. QoS 1 can do with another, but QoS 2 cannot.
		if d.DeliveryQoS == 2 {
			return 0
		}
	}
	count := maxPacketID - t.reservedIDs
	for range count {
		id := uint16(t.reservedIDs + 1 + t.counter)
		t.counter = (t.counter + 1) % count
		if t.add(id, entry) {
			return id
		}
	}
	return 0
}

// add returns false if the id is in use. The caller holds t.mu.
func (t *inflightTable) add(id uint16, entry inflightEntry) bool {
	if _, used := t.byID[uint32(id)]; used {
		return false
	}
	if t.byID == nil {
		t.byID = map[uint32]inflightEntry{}
	}
	t.byID[uint32(id)] = entry
	return true
}

// resume adds an id for which an earlier connection was sent a PUBREL.
func (t *inflightTable) resume(id uint16) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(id, inflightEntry{awaits: packet.TypePubcomp})
}

// advance moves a handshake on, if got is the packet that it awaits. It returns the entry as it was before.
// A PUBCOMP changes nothing: its id stays in use until the caller has stored the handshake's end and calls remove.
func (t *inflightTable) advance(id uint16, got packet.Type, refused bool) (entry inflightEntry, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry, known = t.byID[uint32(id)]
	switch {
	case got != entry.awaits || got == packet.TypePubcomp:
	case got == packet.TypePuback || refused:
		delete(t.byID, uint32(id))
	default:
		t.byID[uint32(id)] = inflightEntry{tag: entry.tag, awaits: packet.TypePubcomp}
	}
	return entry, known
}

// remove frees a packet id. It does nothing for 0, which is what a delivery of QoS 0 has.
func (t *inflightTable) remove(id uint16) {
	if id == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, uint32(id))
}

func (t *inflightTable) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// countAwaiting counts the deliveries that await a packet of that type.
func (t *inflightTable) countAwaiting(next packet.Type) (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, entry := range t.byID {
		if entry.awaits == next {
			count++
		}
	}
	return count
}

// awaitingPubrec returns the packet id of a QoS 2 delivery that the client has not answered, or 0.
func (t *inflightTable) awaitingPubrec(tag uint64) uint16 {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, entry := range t.byID {
		if entry.tag == tag && entry.awaits == packet.TypePubrec {
			return uint16(id)
		}
	}
	return 0
}
