//go:build torture && linux

// Package supervisor runs an unmodified program, and stops it at each system call that changes or syncs a file
// in one folder. The call then goes ahead, fails or never returns. It uses seccomp's notifications, which need no privilege.
package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Answer is what becomes of a call.
type Answer struct {
	// Hold leaves the calling thread waiting for good. The others go on.
	Hold bool
	// Fail, unless it is 0, is returned in place of making the call.
	Fail syscall.Errno
}

// A Process is a program under supervision.
type Process struct {
	cmd   *exec.Cmd
	ended chan struct{}
	err   error
}

// Start runs a program with its standard error in log. Decide is asked about one call at a time, before that has any effect.
func Start(args []string, log *os.File, folder string, decide func(Call) Answer) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(sockets[0])
	theirs := os.NewFile(uintptr(sockets[1]), "handover")
	cmd := exec.Command(self, append([]string{launcherFlag}, args...)...)
	cmd.Env, cmd.Stderr, cmd.ExtraFiles = []string{}, log, []*os.File{theirs}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return nil, err
	}
	listener, err := receiveListener(sockets[0])
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, ended: make(chan struct{})}
	go func() {
		var reaping sync.WaitGroup
		reaping.Go(func() { _ = cmd.Wait() }) // it mostly ends by a signal
		p.err = serve(listener, folder, decide)
		unix.Close(listener)
		reaping.Wait()
		close(p.ended)
	}()
	return p, nil
}

// Reload has the program read its configuration again.
func (p *Process) Reload() error { return p.cmd.Process.Signal(unix.SIGHUP) }

// Ended is closed once the process is gone and its last call has been decided.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Kill is kill -9, and waits for the end. Its error is a failure of the supervision.
func (p *Process) Kill() error {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.ended
	return p.err
}

// A notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// A response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

func serve(listener int, folder string, decide func(Call) Answer) error {
	for {
		watched := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		_, err := unix.Poll(watched, -1)
		if watched[0].Revents&unix.POLLHUP != 0 {
			return nil
		}
		if watched[0].Revents&unix.POLLIN != 0 {
			err = answerNext(listener, folder, decide)
		}
		// ENOENT is for a call that a signal has withdrawn.
		if err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
}

func answerNext(listener int, folder string, decide func(Call) Answer) error {
	var n notification
	if err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); err != nil {
		return err
	}
	var answer Answer
	if call, inside := n.call(folder); inside {
		answer = decide(call)
	}
	if answer.Hold {
		return nil
	}
	r := response{id: n.id, errno: -int32(answer.Fail)}
	if answer.Fail == 0 {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r))
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
		switch errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}
