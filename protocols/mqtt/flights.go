package mqtt

import (
	"math/rand/v2"
	"sync"

	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// A persistent session's message gets a packet id that follows from its position in the
// backlog. So it has the same id after a reconnect or a crash, and nothing is stored
// before it is sent. The ids above derivedIDs are handed out in turn to all other messages.
const (
	derivedIDs = 48 << 10
	allIDs     = 0xffff
)

// flights are the packet ids of a connection's unfinished deliveries.
type flights struct {
	persistent bool

	mu      sync.Mutex
	byID    map[uint16]flight
	counter int
}

type flight struct {
	tag    uint64 // 0 if it began on an earlier connection
	awaits packet.Type
}

// persist is for a connection whose session may have had another, or may yet.
func (fs *flights) persist() {
	// A client may still acknowledge the last connection's deliveries from a queue, so this one's start elsewhere.
	fs.persistent, fs.counter = true, rand.IntN(allIDs-derivedIDs)
}

func (fs *flights) count() int {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return len(fs.byID)
}

// awaiting counts the flights whose next packet is t.
func (fs *flights) awaiting(t packet.Type) (count int) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.byID {
		if f.awaits == t {
			count++
		}
	}
	return count
}

// awaitingPubrec returns the packet id of a QoS 2 delivery that the client has not answered, or 0.
func (fs *flights) awaitingPubrec(tag uint64) uint16 {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for id, f := range fs.byID {
		if f == (flight{tag, packet.TypePubrec}) {
			return id
		}
	}
	return 0
}

// begin returns the packet id for a delivery, or 0 if it must wait for one.
func (fs *flights) begin(d *queue.Delivery) uint16 {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := flight{d.Tag, packet.TypePuback}
	if d.DeliveryQoS == 2 {
		f.awaits = packet.TypePubrec
	}
	if d.Position != 0 {
		// A message that is never acknowledged keeps its id. QoS 1 can do with another; QoS 2 cannot.
		if id := uint16((d.Position-1)%derivedIDs + 1); fs.add(id, f) {
			return id
		} else if d.DeliveryQoS == 2 {
			return 0
		}
	}
	first := 1
	if fs.persistent {
		first = derivedIDs + 1
	}
	for range allIDs + 1 - first {
		id := uint16(first + fs.counter)
		if fs.counter = (fs.counter + 1) % (allIDs + 1 - first); fs.add(id, f) {
			return id
		}
	}
	return 0
}

func (fs *flights) add(id uint16, f flight) bool {
	if _, used := fs.byID[id]; used {
		return false
	}
	if fs.byID == nil {
		fs.byID = map[uint16]flight{}
	}
	fs.byID[id] = f
	return true
}

// resume takes over an id that an earlier connection was told to release.
func (fs *flights) resume(id uint16) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.add(id, flight{awaits: packet.TypePubcomp})
}

// advance returns a flight as it was, and moves it on if t is what it awaits.
func (fs *flights) advance(id uint16, t packet.Type, refused bool) (flight, bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f, known := fs.byID[id]
	switch {
	case t != f.awaits || t == packet.TypePubcomp:
	case t == packet.TypePuback || refused:
		delete(fs.byID, id)
	default:
		fs.byID[id] = flight{f.tag, packet.TypePubcomp}
	}
	return f, known
}

func (fs *flights) end(id uint16) {
	if id != 0 {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		delete(fs.byID, id)
	}
}
