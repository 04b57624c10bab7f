package core

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/trestle-mq/trestle/core/message"
)

// A stamp orders the writes to one topic across gateways. The gateway where a value is published gives it, from its
// own clock, and always above the stamp of the value that it replaces there. No sender has a say in it.
type stamp struct {
	time int64 // microseconds since 1970
	id   message.ID
}

const (
	writeTimeSize = 8
	// stampHeaderSize is what a stamp adds to a message.
	stampHeaderSize = 2 + writeTimeSize
)

func (s stamp) before(other stamp) bool {
	return cmp.Or(cmp.Compare(s.time, other.time), cmp.Compare(s.id.Origin, other.id.Origin), cmp.Compare(s.id.Seq, other.id.Seq)) < 0
}

// stampOf returns a retained message's stamp. A message that has none, as in version 1
// of the records and of the bridge protocol, counts from its timestamp, but never from the future.
func stampOf(m *message.Message) stamp {
	if written := m.Headers.Role(message.WriteTime); len(written) == writeTimeSize {
		return stamp{int64(binary.LittleEndian.Uint64(written)), m.ID}
	}
	return stamp{min(m.Timestamp, now()) * 1000, m.ID}
}

func addWriteTime(headers message.Headers, micros int64) message.Headers {
	var written [writeTimeSize]byte
	binary.LittleEndian.PutUint64(written[:], uint64(micros))
	return headers.AddRole(message.WriteTime, written[:])
}

// stampSize returns the bytes that a stamp adds to a message of this route, or 0 if it gets none here.
func (r *route) stampSize(m *message.Message) int {
	if r.arrival == nil && r.retains(m) {
		return stampHeaderSize
	}
	return 0
}

// withStamp returns m with a blank stamp, valid until the next call. The committer fills that in, so that stamps follow the order of the log.
func (w *work) withStamp(m *message.Message) *message.Message {
	headers := addWriteTime(append(w.stamped.Headers[:0], m.Headers...), 0)
	w.stamped = *m
	w.stamped.Headers = headers
	return &w.stamped
}

// fillStamp writes the time into the blank stamp at the end of m's headers, and so into the encoding that m aliases.
func (t *retainedTable) fillStamp(m *message.Message) {
	t.lastStamp = max(t.lastStamp+1, time.Now().UnixMicro())
	old, _ := t.get(m.Dest.Path)
	binary.LittleEndian.PutUint64(m.Headers[len(m.Headers)-writeTimeSize:], uint64(max(t.lastStamp, old.stamp.time+1)))
}
