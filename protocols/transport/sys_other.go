//go:build !unix

package transport

import (
	"errors"
	"syscall"
)

// On this system a socket is used only through package net, so every Conn reads and writes its stream.
const hasRawSockets = false

func readFD(uintptr, []byte) (int, syscall.Errno)  { return 0, syscall.EINVAL }
func writeFD(uintptr, []byte) (int, syscall.Errno) { return 0, syscall.EINVAL }
func duplicateFD(int) (int, error)                 { return 0, errors.ErrUnsupported }
func shutDownWrites(int) error                     { return errors.ErrUnsupported }

// awaitHangup returns false at once. On this system, the peer's end shows only when a read reaches it.
func (*socket) awaitHangup() bool { return false }
