package transport

import (
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canPark = true

// maxEvents bounds a round, and so the time for which its output is held back.
const maxEvents = 128

// An epoll reports the sockets at which something has arrived. Go's own poller watches it, so a wait holds no thread.
type epoll struct {
	fd   int
	file *os.File
	raw  syscall.RawConn

	tryWait func(fd uintptr) bool // is made once, so that a wait allocates nothing
	events  [maxEvents]unix.EpollEvent
	count   int
}

func newEpoll() (*epoll, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot create an epoll instance: %w; raise the limit on open files", err)
	}
	_ = unix.SetNonblock(fd, true) // This cannot fail for an open descriptor, and makes os.NewFile use Go's poller.
	e := &epoll{fd: fd, file: os.NewFile(uintptr(fd), "epoll")}
	e.tryWait = e.takeEvents
	e.raw, err = e.file.SyscallConn()
	return e, err
}

// add watches a socket. It is edge-triggered, so that to park a connection again takes no system call.
// What has arrived before it is added is reported too.
func (e *epoll) add(fd int32) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLPRI | unix.EPOLLRDHUP | unix.EPOLLET, Fd: fd}
	return unix.EpollCtl(e.fd, unix.EPOLL_CTL_ADD, int(fd), &event)
}

func (e *epoll) remove(fd int32) {
	_ = unix.EpollCtl(e.fd, unix.EPOLL_CTL_DEL, int(fd), nil) // It fails only if the socket is not watched.
}

// wait appends the next events. It fails once the epoll is closed.
func (e *epoll) wait(events []event) ([]event, error) {
	if err := e.raw.Read(e.tryWait); err != nil {
		return events, err
	}
	for _, happened := range e.events[:e.count] {
		events = append(events, event{fd: happened.Fd, isOnlyInput: happened.Events == unix.EPOLLIN})
	}
	return events, nil
}

// takeEvents does not block, so it uses a raw system call, as readFD does.
func (e *epoll) takeEvents(fd uintptr) (found bool) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, fd, uintptr(unsafe.Pointer(&e.events[0])), maxEvents, 0, 0, 0)
	if errno != 0 {
		e.count = 0
		return true // The caller then asks again.
	}
	e.count = int(n)
	return n > 0
}

func (e *epoll) close() { e.file.Close() }
