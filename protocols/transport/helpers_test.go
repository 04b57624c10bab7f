package transport

import (
	"bytes"
	"net"
	"testing"
	"time"
)

const testTimeout = 30 * time.Second

// lines is a protocol whose frames end in LF.
type lines struct {
	handle   func(line string) error
	endBatch func()
}

func (l lines) Handle(input []byte) (consumed int, err error) {
	for {
		line, _, whole := bytes.Cut(input[consumed:], []byte("\n"))
		if !whole {
			return consumed, nil
		}
		if err := l.handle(string(line)); err != nil {
			return consumed, err
		}
		consumed += len(line) + 1
	}
}

func (l lines) EndBatch() error {
	if l.endBatch != nil {
		l.endBatch()
	}
	return nil
}

// serve runs a handler and then closes c, as an adapter does. The channel gives Serve's error after that.
func serve(t *testing.T, c *Conn, h Handler) <-chan error {
	ended := make(chan error, 1)
	go func() {
		defer close(ended)
		err := c.Serve(h)
		c.Close()
		ended <- err
	}()
	t.Cleanup(func() {
		c.Interrupt(ErrDone)
		_ = await(t, ended)
	})
	return ended
}

func await[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testTimeout):
		t.Fatalf("nothing came in %s", testTimeout)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, peer net.Conn, text string) {
	t.Helper()
	_, err := peer.Write([]byte(text))
	must(t, err)
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	peer, err := net.DialTimeout("tcp", address, testTimeout)
	must(t, err)
	must(t, peer.SetDeadline(time.Now().Add(testTimeout)))
	t.Cleanup(func() { peer.Close() })
	return peer
}

func overTCP(t *testing.T) (c *Conn, peer net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	peer = dial(t, listener.Addr().String())
	accepted, err := listener.Accept()
	must(t, err)
	return NewConn(accepted), peer
}

// overPipe is for a fake clock, which a real socket would hold still.
func overPipe(t *testing.T) (c *Conn, peer net.Conn) {
	near, peer := net.Pipe()
	t.Cleanup(func() { peer.Close() })
	return NewConn(near), peer
}

// offer writes one message, and reports whether there was room.
func offer(c *Conn, message string) bool {
	out := c.Begin(len(message))
	if out != nil {
		c.End(append(out, message...))
	}
	c.Flush()
	return out != nil
}
