package record

import (
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
)

// A Delayed is a message that is to be published at the time in its key.
type Delayed struct {
	// After that it is published Repeats more times, Period milliseconds apart. Repeats is -1 for ever.
	Period, Repeats int64
	Message         message.Message
}

// Append appends the record.
func (d *Delayed) Append(w field.Writer) field.Writer {
	return d.Message.Append(w.Int(d.Period).Int(d.Repeats))
}

// Decode reads the record, which the message then aliases.
func (d *Delayed) Decode(value []byte) error {
	r := field.Read(value)
	d.Period, d.Repeats = r.Int(), r.Int()
	return d.Message.Decode(r.Rest())
}
