package transport

import (
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// Each byte is written a little later after the last was read, so that some come just as the wait begins.
func TestNoEventIsMissedAsAWaitBegins(t *testing.T) {
	t.Parallel()
	const rounds = 20_000
	e, err := newEpoll()
	must(t, err)
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(ends[0])
	defer unix.Close(ends[1])
	must(t, e.add(int32(ends[0])))

	var received atomic.Int64
	progress, ended := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(ended)
		for {
			if _, err := e.wait(nil); err != nil {
				return
			}
			n, _ := unix.Read(ends[0], make([]byte, 8))
			received.Add(int64(max(n, 0)))
			select {
			case progress <- struct{}{}:
			default:
			}
		}
	}()
	defer await(t, ended)
	defer e.stop()
	for round := range int64(rounds) {
		for range round % 200 {
			received.Load()
		}
		_, err := unix.Write(ends[1], []byte{0})
		must(t, err)
		// To spin for a while keeps this goroutine on its own core, beside the one that waits.
		for spins := 0; received.Load() <= round; spins++ {
			if spins > 50_000 {
				await(t, progress)
			}
		}
	}
}
