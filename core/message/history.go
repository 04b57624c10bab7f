package message

import "github.com/trestle-mq/trestle/core/field"

// A History counts what has been tried with a queue's message. It is stored
// beside the message, and travels with it between gateways.
type History struct {
	Deliveries uint16
	Nacks      uint16
	Losses     uint16 // counts the consumers whose connection was lost on this message
}

// NewHistory returns the History that has a delivery count and a number from Failures.
func NewHistory(deliveries, failures uint64) History {
	return History{Deliveries: uint16(deliveries), Nacks: uint16(failures), Losses: uint16(failures >> 16)}
}

// Failures encodes the nacks and the losses as one number, with the nacks in its low 16 bits.
func (h History) Failures() uint64 { return uint64(h.Losses)<<16 | uint64(h.Nacks) }

// Append appends the two fields in which a History is stored and sent.
func (h History) Append(w field.Writer) field.Writer {
	return w.Uint(uint64(h.Deliveries)).Uint(h.Failures())
}

// ReadHistory reads what Append wrote.
func ReadHistory(r *field.Reader) History { return NewHistory(r.Uint(), r.Uint()) }
