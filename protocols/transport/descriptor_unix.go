//go:build unix

package transport

import "golang.org/x/sys/unix"

const hasRawSockets = true

func duplicateFD(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }
func shutDownWrites(fd int) error     { return unix.Shutdown(fd, unix.SHUT_WR) }
