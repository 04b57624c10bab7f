// Package field is the binary encoding of stored records and bridge frames:
// unsigned varints and length-prefixed bytes, one after another.
//
// A Reader never panics, whatever its input, and no length that it reads can exceed that input.
package field

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that the bytes ended inside a field, or that a field has a value that is not allowed.
var ErrMalformed = errors.New("a field is cut short or malformed")

// A Writer is the bytes written so far. Its methods chain.
type Writer []byte

// Uint appends a number.
func (w Writer) Uint(n uint64) Writer { return binary.AppendUvarint(w, n) }

// Int appends a signed number. A negative one takes ten bytes, so those should be rare.
func (w Writer) Int(n int64) Writer { return w.Uint(uint64(n)) }

// Bool appends a flag.
func (w Writer) Bool(b bool) Writer {
	if b {
		return append(w, 1)
	}
	return append(w, 0)
}

// Bytes appends the length of b, and then b.
func (w Writer) Bytes(b []byte) Writer { return append(w.Uint(uint64(len(b))), b...) }

// Text appends the length of s, and then s.
func (w Writer) Text(s string) Writer { return append(w.Uint(uint64(len(s))), s...) }

// A Reader reads fields in the order in which they were written. After a fault it
// returns zero values, so its caller needs to check Err only once, at the end.
type Reader struct {
	rest   []byte
	failed bool
}

// Read returns a Reader whose results alias b.
func Read(b []byte) Reader { return Reader{rest: b} }

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Int reads what Writer.Int wrote.
func (r *Reader) Int() int64 { return int64(r.Uint()) }

// Bool reads a flag.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Count reads the length of a list. That is never more than the number of bytes
// that are left, so a damaged length cannot make its caller allocate much memory.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return 0
	}
	return int(n)
}

// Bytes reads what Writer.Bytes wrote. The result aliases the input.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Text reads what Writer.Text wrote. The result is a copy.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Rest returns the bytes that have not been read.
func (r *Reader) Rest() []byte { return r.rest }

// More reports whether anything is left, such as a field that a later version added.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Err returns ErrMalformed if any field was cut short, or if Fail has been called.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Fail marks the input as malformed. It is for a field that was read whole, and has a value that is not allowed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Absorb makes r fail if inner has failed. It is for a Reader of the fields that are nested inside one of r's.
func (r *Reader) Absorb(inner *Reader) {
	if inner.failed {
		r.Fail()
	}
}
