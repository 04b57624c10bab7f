package transport

import (
	"math/bits"
	"sync"
)

// A buffer of size class n has a capacity of 1<<n bytes.
const (
	minSizeClass = 9  // is 512 bytes
	maxSizeClass = 22 // is 4 MiB; larger buffers are not pooled
)

// A buffer is bytes from a pool, whose capacity is a power of two.
type buffer struct {
	b []byte
	// body, if it is not nil, is output that belongs between b[:bodyAt] and the rest. Other connections share it.
	body   []byte
	bodyAt int
}

var pools [maxSizeClass + 1]sync.Pool

// newBuffer returns an empty buffer with at least that capacity.
func newBuffer(capacity int) *buffer {
	class := max(bits.Len(uint(max(capacity, 1)-1)), minSizeClass)
	if class > maxSizeClass {
		return &buffer{b: make([]byte, 0, capacity)}
	}
	if buf, ok := pools[class].Get().(*buffer); ok {
		return buf
	}
	return &buffer{b: make([]byte, 0, 1<<class)}
}

// free gives the buffer, which may be nil, back to its pool.
func (buf *buffer) free() {
	if buf == nil {
		return
	}
	if cap(buf.b) <= 1<<maxSizeClass {
		*buf = buffer{b: buf.b[:0]}
		pools[bits.Len(uint(cap(buf.b)))-1].Put(buf)
	}
}

// resized returns a buffer of the given capacity that holds buf's bytes from start on. It frees buf, which may be nil.
func (buf *buffer) resized(start, capacity int) *buffer {
	next := newBuffer(capacity)
	if buf != nil {
		next.b = append(next.b, buf.b[start:]...)
		next.body, next.bodyAt = buf.body, buf.bodyAt-start
		buf.free()
	}
	return next
}
