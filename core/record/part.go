package record

import (
	"iter"
	"math"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

// PartsCompleteKey is the key of the marker that says that every part of a split commit is in the store.
// An empty marker covers all the parts that there are.
var PartsCompleteKey = storage.Key{Space: SpacePart}

// AppendLastPart appends a marker that covers only the parts up to an id.
func AppendLastPart(w field.Writer, id uint64) field.Writer { return w.Uint(id) }

// ReadLastPart returns the highest id of a part that a marker covers.
func ReadLastPart(marker []byte) (uint64, error) {
	if len(marker) == 0 {
		return math.MaxUint64, nil
	}
	r := field.Read(marker)
	id := r.Uint()
	return id, r.Err()
}

// A Part lists copies of messages that a split commit has yet to add to their queues. Each message
// is followed by the id and the Flags of each of its queues, and then by a 0. The zero Part is empty.
type Part struct {
	Data      field.Writer
	inMessage bool
}

// Add lists one copy. encoded is the message without its body, if that is external.
// It is written only for the first copy since EndMessage.
func (p *Part) Add(encoded []byte, external BodyRef, queue uint64, flags *Flags) {
	if !p.inMessage {
		p.Data = p.Data.Bytes(encoded).Uint(external.ID).Int(int64(external.Size))
		p.inMessage = true
	}
	w := p.Data.Uint(queue).Uint(uint64(flags.QoS)).Bool(flags.Retain).Bytes(flags.Envelope)
	p.Data = appendSubscriptionIDs(flags.History.Append(w), flags.SubscriptionIDs)
}

// InMessage reports whether Add has been called since EndMessage.
func (p *Part) InMessage() bool { return p.inMessage }

// EndMessage closes the list of a message's queues, if one is open.
func (p *Part) EndMessage() {
	if p.inMessage {
		p.Data, p.inMessage = p.Data.Uint(0), false
	}
}

// A Copy is one copy that a Part lists. It aliases the record.
type Copy struct {
	Entry
	Encoded []byte // of Message
	Queue   uint64
}

// Copies yields the copies that a part record lists, each valid until the next. A damaged record ends with an error.
func Copies(r storage.Record) iter.Seq2[*Copy, error] {
	return func(yield func(*Copy, error) bool) {
		fields := field.Read(r.Value)
		for fields.More() {
			c := Copy{Encoded: fields.Bytes()}
			c.External = BodyRef{ID: fields.Uint(), Size: int(fields.Int())}
			if c.Message.Decode(c.Encoded) != nil {
				fields.Fail()
			}
			for c.Queue = fields.Uint(); c.Queue != 0; c.Queue = fields.Uint() {
				c.Flags = Flags{QoS: uint8(min(fields.Uint(), 2)), Retain: fields.Bool(), Envelope: fields.Bytes(), History: message.ReadHistory(&fields)}
				c.SubscriptionIDs = readSubscriptionIDs(&fields, nil)
				if fields.Err() == nil && !yield(&c, nil) {
					return
				}
			}
		}
		if fields.Err() != nil {
			yield(nil, Damaged(r.Key, fields.Err()))
		}
	}
}
