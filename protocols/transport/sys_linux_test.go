package transport

import (
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

func TestHangupIsNoticedBehindUnreadInput(t *testing.T) {
	t.Parallel()
	c, peer := overTCP(t)
	defer c.socket.Close()
	write(t, peer, "unread")

	// A watch that is stopped while it waits reports nothing, and leaves the socket readable.
	watch := c.socket.watchForHangup()
	watch.start.Stop()
	go func() {
		defer close(watch.done)
		if c.socket.awaitHangup() {
			t.Error("a peer that is still there was taken to have hung up")
		}
	}()
	watch.stop()

	watch = c.socket.watchForHangup()
	watch.start.Reset(0)
	must(t, peer.Close())
	await(t, watch.hungUp)
	watch.stop()
	got, err := io.ReadAll(c.socket)
	if string(got) != "unread" || err != nil {
		t.Errorf("got %q and error %v, want the input from before the hangup", got, err)
	}
}

func TestWaitingFrameLearnsOfAHangupPastTheReadAhead(t *testing.T) {
	t.Parallel()
	c, peer := overTCP(t)
	full := make(chan struct{})
	signalFull := sync.OnceFunc(func() { close(full) })
	ended := serve(t, c, lines{handle: func(string) error {
		if c.HasHungUp() {
			return ErrDone
		}
		if c.in.readAhead >= maxReadAhead {
			signalFull()
		}
		return ErrRetry
	}})
	write(t, peer, "waits\n"+strings.Repeat("x", maxReadAhead+32<<10))
	await(t, full)
	// The peer resets the connection, because an orderly end would wait in its kernel behind the bytes that are not read.
	must(t, peer.(*net.TCPConn).SetLinger(0))
	must(t, peer.Close())
	if err := await(t, ended); !errors.Is(err, ErrDone) {
		t.Errorf("ended with %v, want the handler to see the hangup", err)
	}
}
