//go:build !unix

package transport

import "errors"

// A rawSocket does not exist on this system, so every Conn reads and writes its stream.
type rawSocket struct {
	readingFD  int32
	foundEmpty bool
}

func newRawSocket(*Conn) *rawSocket { return nil }

func (*rawSocket) read(bool) error              { return errors.ErrUnsupported }
func (*rawSocket) readOnce([]byte) (int, error) { return 0, errors.ErrUnsupported }
func (*rawSocket) write([]byte) int             { return 0 }

// awaitHangup returns false at once. On this system, the peer's end shows only when a read reaches it.
func (*socket) awaitHangup() bool { return false }
