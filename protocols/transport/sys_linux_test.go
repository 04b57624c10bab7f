package transport

import (
	"io"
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
