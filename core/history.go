package core

import "github.com/trestle-mq/trestle/core/field"

// A History is what has been tried with a queue's message. It travels with the message between gateways.
type History struct {
	Deliveries uint16
	Refusals   uint16 // NACKs
	Losses     uint16 // consumers that died on it
}

// History returns what was tried before this delivery.
func (d *Delivery) History() History { return d.place.slot().History }

// failures encodes both kinds as one number, with the refusals in its low 16 bits.
func (h History) failures() uint64 { return uint64(h.Losses)<<16 | uint64(h.Refusals) }

func newHistory(deliveries, failures uint64) History {
	return History{Deliveries: uint16(deliveries), Refusals: uint16(failures), Losses: uint16(failures >> 16)}
}

// Append appends the two fields in which a History is stored and sent.
func (h History) Append(w field.Writer) field.Writer {
	return w.Uint(uint64(h.Deliveries)).Uint(h.failures())
}

// ReadHistory takes what Append wrote.
func ReadHistory(r *field.Reader) History { return newHistory(r.Uint(), r.Uint()) }
