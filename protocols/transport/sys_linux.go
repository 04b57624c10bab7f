package transport

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readFD and writeFD never block, so they use raw system calls. An ordinary
// one tells the scheduler, which would wake another thread to take over from each long call.

func readFD(fd uintptr, b []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
	return int(n), errno
}

func writeFD(fd uintptr, b []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
	return int(n), errno
}

// awaitHangup waits until the peer has closed its end, though there may be input left to read.
// It returns false if failReads ends the wait first, or if the connection is not a real socket.
func (s *socket) awaitHangup() bool {
	file, ok := s.bottom().Conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return false
	}
	// Go's poller calls the function again whenever something new arrives, and the peer's end counts as that.
	err = raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		return ready > 0
	})
	return err == nil
}
