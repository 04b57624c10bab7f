package gateway

import (
	"errors"
	"net"
	"testing"
)

// fullListener returns a listener that is at its limit of one connection, that connection,
// and the result of an Accept that is waiting with a second client in the kernel's queue.
func fullListener(t *testing.T) (l *limitedListener, first net.Conn, second <-chan error) {
	t.Helper()
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	full := make(chan struct{})
	l = &limitedListener{TCPListener: socket, sockets: newSocketCounter(), maxSockets: 1, onFull: func() { close(full) }}
	t.Cleanup(func() { l.Close() })
	for range 2 {
		client, err := net.Dial("tcp", socket.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close() })
	}
	first, err = l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { first.Close() })
	result := make(chan error, 1)
	go func() {
		conn, err := l.Accept()
		if err == nil {
			err = conn.Close()
		}
		result <- err
	}()
	select {
	case <-full:
	case err := <-result:
		t.Fatalf("Accept returned %v at the limit, want it to wait", err)
	}
	return l, first, result
}

func TestClosingAConnectionLetsTheNextIn(t *testing.T) {
	t.Parallel()
	l, first, second := fullListener(t)
	first.Close()
	first.Close() // A second Close must not be counted.
	if err := <-second; err != nil {
		t.Fatal(err)
	}
	if open := l.sockets.count(); open != 0 {
		t.Errorf("%d sockets are counted after all were closed", open)
	}
}

func TestClosingAFullListenerEndsAccept(t *testing.T) {
	t.Parallel()
	l, _, second := fullListener(t)
	l.Close()
	if err := <-second; !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept returned %v, want net.ErrClosed", err)
	}
}
