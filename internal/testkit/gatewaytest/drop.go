package gatewaytest

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// Drop ends a TCP connection with no DISCONNECT, and waits until the gateway has closed its end.
func (c *STOMP) Drop() {
	c.t.Helper()
	drop(c.t, c.Conn)
}

// Drop ends a TCP connection with no DISCONNECT, and waits until the gateway has closed its end.
func (c *MQTT) Drop() {
	c.t.Helper()
	drop(c.t, c.Conn)
}

func drop(t testing.TB, conn net.Conn) {
	t.Helper()
	defer conn.Close()
	_ = conn.(*net.TCPConn).CloseWrite() // the gateway may have closed first
	_ = conn.SetReadDeadline(time.Now().Add(Timeout))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the gateway did not close the connection")
	}
}
