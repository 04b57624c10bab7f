package command

import "encoding/binary"

// A reader takes fields from a frame. After a fault it returns zero values, so its caller checks failed once, at the end.
type reader struct {
	rest    []byte
	version int32
	failed  bool
}

func (r *reader) fail() { r.rest, r.failed = nil, true }

// take returns the next n bytes. The result is nil only after a fault.
func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) bool() bool { return r.byte() != 0 }

func (r *reader) uint16() uint16 {
	if b := r.take(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (r *reader) int32() int32 {
	if b := r.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *reader) int64() int64 {
	if b := r.take(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

// shortText reads text that has a two-byte length, and cannot be null.
func (r *reader) shortText() []byte { return fromModified(r.take(int(r.uint16()))) }

func (r *reader) string() []byte {
	if !r.bool() {
		return nil
	}
	return r.shortText()
}

func (r *reader) bytes() []byte {
	if !r.bool() {
		return nil
	}
	return r.take(int(r.int32()))
}

// object begins a nested object whose type must lie in a range. It returns the type, or 0 for null.
func (r *reader) object(first, last Type) Type {
	if !r.bool() {
		return 0
	}
	t := Type(r.byte())
	if t < first || t > last {
		r.fail()
		return 0
	}
	return t
}

func (r *reader) destination() Destination {
	t := r.object(TypeQueue, TypeTempTopic)
	if t == 0 {
		return Destination{}
	}
	return Destination{t, r.string()}
}

// idOf reads an ID whose type must lie in a range.
func (r *reader) idOf(first, last Type) ID {
	id := ID{Type: r.object(first, last)}
	if id.Type == 0 {
		return id
	}
	id.Connection = r.string()
	switch id.Type {
	case TypeSessionID:
		id.Session = r.int64()
	case TypeConsumerID:
		id.Session = r.int64()
		id.Value = r.int64()
	case TypeProducerID:
		id.Value = r.int64()
		id.Session = r.int64()
	}
	return id
}

func (r *reader) id(t Type) ID { return r.idOf(t, t) }

func (r *reader) messageID() (id MessageID) {
	if r.object(TypeMessageID, TypeMessageID) == 0 {
		return id
	}
	if r.version >= 10 {
		id.Text = r.string()
	}
	id.Producer = r.id(TypeProducerID)
	id.Sequence = r.int64()
	id.BrokerSequence = r.int64()
	return id
}

func (r *reader) transactionID() TransactionID {
	id := TransactionID{Type: r.object(TypeLocalTransaction, TypeXATransaction)}
	switch id.Type {
	case TypeLocalTransaction:
		id.Value = r.int64()
		r.id(TypeConnectionID)
	case TypeXATransaction:
		r.int32()
		r.bytes()
		r.bytes()
	}
	return id
}

// skipBrokerPath reads a list of the brokers that a command has passed.
func (r *reader) skipBrokerPath() {
	if !r.bool() {
		return
	}
	for count := r.uint16(); count > 0 && !r.failed; count-- {
		r.id(TypeBrokerID)
	}
}
