package transport

import (
	"math/bits"
	"sync"
)

const (
	smallestBuffer = 9  // 512 bytes
	largestBuffer  = 22 // 4 MiB; longer ones are left to the collector
)

// A buffer is bytes from a pool, whose capacity is a power of two.
type buffer struct {
	b []byte
	// body, if it is not nil, is output that belongs between b[:bodyAt] and the rest. Other connections share it.
	body   []byte
	bodyAt int
}

var pools [largestBuffer + 1]sync.Pool

func newBuffer(capacity int) *buffer {
	class := max(bits.Len(uint(max(capacity, 1)-1)), smallestBuffer)
	if class > largestBuffer {
		return &buffer{b: make([]byte, 0, capacity)}
	}
	if buf, ok := pools[class].Get().(*buffer); ok {
		return buf
	}
	return &buffer{b: make([]byte, 0, 1<<class)}
}

func (buf *buffer) free() {
	if buf == nil {
		return
	}
	if cap(buf.b) <= 1<<largestBuffer {
		*buf = buffer{b: buf.b[:0]}
		pools[bits.Len(uint(cap(buf.b)))-1].Put(buf)
	}
}

// resized returns a buffer of the given capacity that holds buf's bytes from start on, and frees buf.
func (buf *buffer) resized(start, capacity int) *buffer {
	next := newBuffer(capacity)
	if buf != nil {
		next.b = append(next.b, buf.b[start:]...)
		next.body, next.bodyAt = buf.body, buf.bodyAt-start
		buf.free()
	}
	return next
}
