package wire

import (
	"math"

	"github.com/trestle-mq/trestle/core/field"
)

// A Retirement says that an operator has had a gateway forgotten.
type Retirement struct {
	Gateway string
	// Epoch is the gateway's last run that had been heard of, or 0 if none had.
	Epoch uint64
	// Time is when the operator asked, in microseconds since 1970.
	Time int64
}

// Append appends the retirement's frame.
func (r *Retirement) Append(dst []byte) []byte {
	return End(Begin(dst, TypeRetire).Text(r.Gateway).Uint(r.Epoch).Uint(uint64(r.Time)), len(dst))
}

// ReadRetirement decodes the payload of a TypeRetire frame. It caps the time, so that there is always a later one.
func ReadRetirement(payload []byte) (Retirement, error) {
	r := field.Read(payload)
	retirement := Retirement{Gateway: readGateway(&r), Epoch: r.Uint(), Time: int64(min(r.Uint(), math.MaxInt64>>1))}
	return retirement, r.Err()
}
