package wire

import (
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
)

// This file encodes the frames that pace messages and follow them: windows and barriers.

// A Flow is the messages that share one window on a link. They are those of
// one topic, or those of one queue for the consumers at one gateway that have the same criteria.
type Flow struct {
	Dest name.Name
	// Gateway is empty for a topic, and for a queue that a static bridge pushes.
	Gateway string
	// Criteria are those of the consumers' demand. The window of a flow with
	// Criteria of 0 also holds for each flow that differs only in its criteria, until that gets its own.
	Criteria uint64
}

// NoWindow takes back the window that was set for a flow, so that the flow's first window holds again.
const NoWindow = -1

// AppendWindow appends a frame that says how many of a flow's messages may be unacknowledged.
func AppendWindow(dst []byte, f Flow, window int64) []byte {
	w := appendName(Begin(dst, TypeWindow), f.Dest).Text(f.Gateway)
	w = w.Int(window + 1) // NoWindow is sent as 0
	return End(appendOptional(w, f.Criteria), len(dst))
}

// ReadWindow decodes the payload of a TypeWindow frame.
func ReadWindow(payload []byte) (f Flow, window int64, err error) {
	r := field.Read(payload)
	f.Dest = readName(&r)
	f.Gateway = r.Text()
	window = int64(readInt(&r)) - 1
	f.Criteria = readOptional(&r)
	return f, window, r.Err()
}

// A Barrier follows a topic's route to a gateway, and is answered once that gateway has stored the messages that were sent ahead of it.
type Barrier struct {
	// ID is what the answer bears.
	ID      uint64
	Gateway string
	Topic   name.Name
	// Hops counts the links that the barrier has crossed before this one.
	Hops int
}

// Append appends the barrier's frame.
func (b *Barrier) Append(dst []byte) []byte {
	w := Begin(dst, TypeBarrier).Uint(b.ID).Text(b.Gateway).Text(b.Topic.Path).Int(int64(b.Hops))
	return End(w, len(dst))
}

// ReadBarrier decodes the payload of a TypeBarrier frame.
func ReadBarrier(payload []byte) (Barrier, error) {
	r := field.Read(payload)
	b := Barrier{ID: r.Uint(), Gateway: readGateway(&r), Topic: name.OfTopic(r.Text()), Hops: readInt(&r)}
	return b, r.Err()
}
