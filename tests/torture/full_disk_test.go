//go:build torture && linux

package torture_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	smallDisk    = 512 << 20
	diskReserve  = 128 << 20
	belowReserve = "below its reserve"
)

// mountSmallDisk mounts a tmpfs in a user namespace, and returns a path to it that works from outside.
func mountSmallDisk(t *testing.T) string {
	dir := t.TempDir()
	holder := gatewaytest.Child(t.Context(), "sh", "-c", `mount -t tmpfs -o size="$1" tmpfs "$2" && echo mounted && exec sleep infinity`,
		"sh", fmt.Sprint(smallDisk), dir)
	holder.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
	holder.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	holder.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	said, err := holder.StdoutPipe()
	must(t, err)
	holder.Stderr = holder.Stdout
	if err := holder.Start(); err != nil {
		t.Fatalf("this test needs user namespaces: %v", err)
	}
	t.Cleanup(func() { _ = holder.Wait() }) // the test's context has killed it
	if line, _ := bufio.NewReader(said).ReadString('\n'); line != "mounted\n" {
		t.Fatalf("cannot mount a tmpfs in a user namespace: %s", line)
	}
	return fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)
}

// fill grows a file, as another program might, until its disk has only so much left.
func fill(t *testing.T, file *os.File, left int64) {
	for {
		var stat unix.Statfs_t
		must(t, unix.Fstatfs(int(file.Fd()), &stat))
		excess := int64(stat.Bavail)*stat.Bsize - left
		if excess <= 0 {
			return
		}
		info, err := file.Stat()
		must(t, err)
		err = unix.Fallocate(int(file.Fd()), 0, info.Size(), min(excess, 8<<20))
		if !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EINTR) { // the gateway takes space too
			must(t, err)
		}
	}
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.volume = mountSmallDisk(t)
	m.configure(fmt.Sprintf("limits.disk_reserve = %d", diskReserve))
	filler, err := os.Create(filepath.Join(m.volume, "filler"))
	must(t, err)
	defer filler.Close()
	m.begin()
	outcomes := map[string]int{}
	for round := range *fullDisks {
		if round%2 == 0 {
			m.fillToReserve(filler)
			outcomes["refused below the reserve, and went on"]++
		} else {
			outcomes[m.fillToLastByte(filler)]++
		}
		m.load.AwaitProgress()
	}
	m.load.Drain(m.site)
	t.Logf("the disk filled %d times: %v", *fullDisks, outcomes)
	requirePromisesKept(t, &m.load.History)
}

// fillToReserve requires the gateway to refuse messages and say why, and then makes room.
func (m *machine) fillToReserve(filler *os.File) {
	m.load.History.Fault("the disk falls below the reserve")
	const refusals = `trestle_refusals_total{reason="disk_reserve"}`
	before := m.metric(refusals)
	gatewaytest.Until(m.t, "refusals, and their reason in the log", func() bool {
		fill(m.t, filler, diskReserve*3/4)
		return strings.Contains(m.logged(), belowReserve) && m.metric(refusals) > before+20
	})
	must(m.t, filler.Truncate(0))
	gatewaytest.Until(m.t, "the gateway to see the room", func() bool { return m.metric("trestle_disk_low") == 0 })
}

// fillToLastByte gives the gateway no warning. It may end, but must then say why it cannot start, and start once there is room.
func (m *machine) fillToLastByte(filler *os.File) (outcome string) {
	m.load.History.Fault("the disk fills to its last byte")
	m.listeners.Store(nil) // it may exit, and its ports be another's
	earlier := len(m.logged())
	says := func(text string) bool { return strings.Contains(m.logged()[earlier:], text) }
	gatewaytest.Until(m.t, "the gateway to notice", func() bool {
		fill(m.t, filler, 0)
		return says(belowReserve) || m.ended()
	})
	m.kill()
	switch {
	case says("SIGBUS"):
		outcome = "died of SIGBUS in Badger, with no byte left"
	case says(syscall.ENOSPC.Error()):
		outcome = "stopped and said why, with no byte left"
	case says(belowReserve):
		outcome = "refused, with no byte left"
	default:
		m.t.Fatal("the gateway ended, and did not say why")
	}
	fill(m.t, filler, 0)
	m.launch()
	gatewaytest.Until(m.t, "the gateway to refuse to start", m.ended)
	if !strings.Contains(m.logged(), "make room") {
		m.t.Fatal("the gateway did not say that its disk is full")
	}
	must(m.t, filler.Truncate(0))
	m.start()
	return outcome
}
