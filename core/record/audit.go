package record

import "github.com/trestle-mq/trestle/core/field"

// An Audit says which of one producer's messages are stored, so that those which it sends again can be recognised.
type Audit struct {
	// The producer's persistent messages with numbers above After, and up to Last, have all been accepted.
	After, Last uint64
	// Time is when the last of them was, in milliseconds since 1970.
	Time int64
	// Refused has the numbers above After that are exceptions to that, the lowest first. It is optional.
	Refused []uint64
}

// Append appends the record.
func (a *Audit) Append(w field.Writer) field.Writer {
	w = w.Uint(a.After).Uint(a.Last).Int(a.Time).Uint(uint64(len(a.Refused)))
	for _, number := range a.Refused {
		w = w.Uint(number)
	}
	return w
}

// Decode reads the record.
func (a *Audit) Decode(value []byte) error {
	r := field.Read(value)
	*a = Audit{After: r.Uint(), Last: r.Uint(), Time: r.Int()}
	if r.More() {
		for range r.Count() {
			a.Refused = append(a.Refused, r.Uint())
		}
	}
	return r.Err()
}
