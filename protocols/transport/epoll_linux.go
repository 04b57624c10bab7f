package transport

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canPark = true

// maxEvents bounds a round, and so the time for which its output is held back.
const maxEvents = 128

// An epoll reports the sockets at which something has arrived.
//
// It waits in Go's poller, so that a wait holds no thread. If that poller watched fd directly, each event would wake it even
// while the loop is busy. So it watches a second epoll instance, bell, which reports fd's events only while it is armed for a wait.
type epoll struct {
	fd     int
	bellFD int
	bell   *os.File // owns bellFD
	polled syscall.RawConn

	tryWait func(fd uintptr) bool // is made once, so that a wait allocates nothing
	events  [maxEvents]unix.EpollEvent
	count   int
	isArmed bool // says that bell reports fd's events
}

func newEpoll() (*epoll, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	bellFD, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	_ = unix.SetNonblock(bellFD, true) // This cannot fail for an open descriptor, and makes os.NewFile use Go's poller.
	e := &epoll{fd: fd, bellFD: bellFD, bell: os.NewFile(uintptr(bellFD), "epoll")}
	e.tryWait = e.takeOrArm
	e.polled, _ = e.bell.SyscallConn() // This fails only for a nil file.
	if err := unix.EpollCtl(bellFD, unix.EPOLL_CTL_ADD, fd, new(unix.EpollEvent)); err != nil {
		return nil, errors.Join(err, e.bell.Close(), unix.Close(fd))
	}
	return e, nil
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

// wait appends the next events. It fails once stop has been called, and then releases the epoll.
func (e *epoll) wait(events []event) ([]event, error) {
	if err := e.polled.Read(e.tryWait); err != nil {
		return events, errors.Join(err, unix.Close(e.fd))
	}
	for _, happened := range e.events[:e.count] {
		events = append(events, event{fd: happened.Fd, isOnlyInput: happened.Events == unix.EPOLLIN})
	}
	return events, nil
}

// takeOrArm collects the pending events. If there are none, it arms bell so that the next event wakes Go's poller.
func (e *epoll) takeOrArm(uintptr) (found bool) {
	found = e.take()
	if !found && !e.isArmed {
		// The kernel may not report an event that came just before bell was armed, so this polls once more.
		e.arm(true)
		found = e.take()
	}
	if found && e.isArmed {
		e.arm(false)
	}
	return found
}

// take does not block, so it uses a raw system call, as readFD does.
func (e *epoll) take() (found bool) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(e.fd), uintptr(unsafe.Pointer(&e.events[0])), maxEvents, 0, 0, 0)
	if errno != 0 {
		e.count = 0
		return true // The loop then asks again.
	}
	e.count = int(n)
	return n > 0
}

func (e *epoll) arm(armed bool) {
	var wanted unix.EpollEvent
	if armed {
		wanted.Events = unix.EPOLLIN
	}
	_ = unix.EpollCtl(e.bellFD, unix.EPOLL_CTL_MOD, e.fd, &wanted) // To change an entry cannot fail.
	e.isArmed = armed
}

func (e *epoll) stop() { e.bell.Close() }
