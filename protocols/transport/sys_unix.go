//go:build unix && !linux

package transport

import (
	"errors"
	"syscall"
)

func readFD(fd uintptr, b []byte) (int, syscall.Errno)  { return withErrno(syscall.Read(int(fd), b)) }
func writeFD(fd uintptr, b []byte) (int, syscall.Errno) { return withErrno(syscall.Write(int(fd), b)) }

func withErrno(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

// awaitHangup returns false at once. On this system, the peer's end shows only when a read reaches it.
func (*socket) awaitHangup() bool { return false }
