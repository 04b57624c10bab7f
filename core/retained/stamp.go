package retained

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/trestle-mq/trestle/core/message"
)

// A Stamp orders the writes to one topic across gateways. The gateway where a value is published gives it, from its
// own clock, and always above the stamp of the value that it replaces there. No sender has a say in it.
type Stamp struct {
	Time int64 // microseconds since 1970
	ID   message.ID
}

const (
	writeTimeSize = 8
	// StampSize is the bytes that a stamp adds to a message.
	StampSize = 2 + writeTimeSize
)

// Before reports whether s belongs to an earlier write than other.
func (s Stamp) Before(other Stamp) bool {
	return cmp.Or(cmp.Compare(s.Time, other.Time), cmp.Compare(s.ID.Origin, other.ID.Origin), cmp.Compare(s.ID.Seq, other.ID.Seq)) < 0
}

// HasStamp reports whether a message carries a stamp. One that the first release has stored or sent does not.
func HasStamp(m *message.Message) bool {
	return len(m.Headers.Role(message.WriteTime)) == writeTimeSize
}

// StampOf returns a retained message's stamp. A message that carries none counts from its timestamp, but never from the future.
func StampOf(m *message.Message) Stamp {
	written := m.Headers.Role(message.WriteTime)
	if len(written) != writeTimeSize {
		return Stamp{min(m.Timestamp, message.Now()) * 1000, m.ID}
	}
	return Stamp{int64(binary.LittleEndian.Uint64(written)), m.ID}
}

// AddBlankStamp appends a stamp to a message's headers. Commit.Stamp fills it in, so that stamps follow the order of the commit log.
func AddBlankStamp(headers message.Headers) message.Headers { return addWriteTime(headers, 0) }

func addWriteTime(headers message.Headers, micros int64) message.Headers {
	var written [writeTimeSize]byte
	binary.LittleEndian.PutUint64(written[:], uint64(micros))
	return headers.AddRole(message.WriteTime, written[:])
}

// Stamp writes the time into the blank stamp at the end of m's headers, and so into the encoding that m aliases.
func (c *Commit) Stamp(m *message.Message) {
	t := c.table
	t.lastStamp = max(t.lastStamp+1, time.Now().UnixMicro())
	old, _ := t.Get(m.Dest.Path)
	binary.LittleEndian.PutUint64(m.Headers[len(m.Headers)-writeTimeSize:], uint64(max(t.lastStamp, old.Stamp.Time+1)))
}
