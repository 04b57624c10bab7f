package gatewaytest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
)

// A STOMP is a raw STOMP client. It reads only when asked, fails the test at anything unexpected,
// and is for one goroutine. Headers are written "name:value", and are escaped as its version requires.
type STOMP struct {
	Conn net.Conn
	// Version is the negotiated version of STOMP. It is empty before Connect.
	Version string
	// Connected is the gateway's answer to Connect.
	Connected STOMPFrame
	// Beats counts the line ends that came between frames.
	Beats int

	t        testing.TB
	in       *bufio.Reader
	early    []STOMPFrame // messages that came while a receipt was awaited
	receipts int
}

// NewSTOMP makes a client that has sent nothing yet. The connection is closed when the test ends.
func NewSTOMP(t testing.TB, conn net.Conn) *STOMP {
	c := &STOMP{Conn: conn, t: t, in: bufio.NewReader(conn)}
	t.Cleanup(c.Close)
	return c
}

// DialSTOMP returns a client of the STOMP listener that has sent nothing yet.
func (g *Gateway) DialSTOMP() *STOMP {
	g.t.Helper()
	conn, err := net.DialTimeout("tcp", g.Addr("stomp"), Timeout)
	if err != nil {
		g.t.Fatal(err)
	}
	return NewSTOMP(g.t, conn)
}

// STOMP is DialSTOMP, then Connect.
func (g *Gateway) STOMP(headers ...string) *STOMP {
	g.t.Helper()
	return g.DialSTOMP().Connect(headers...)
}

// Close drops the connection with no DISCONNECT.
func (c *STOMP) Close() { _ = c.Conn.Close() }

// Write sends bytes as they are.
func (c *STOMP) Write(wire string) {
	c.t.Helper()
	_ = c.Conn.SetWriteDeadline(time.Now().Add(Timeout))
	if _, err := io.WriteString(c.Conn, wire); err != nil {
		c.t.Fatalf("writing %.100q: %v", wire, err)
	}
}

// Encode encodes a frame in the client's version, with a content-length if it has a body.
func (c *STOMP) Encode(command, body string, headers ...string) string {
	return encodeSTOMP(c.Version, command, body, headers)
}

// Post sends a frame and waits for nothing.
func (c *STOMP) Post(command, body string, headers ...string) {
	c.t.Helper()
	c.Write(c.Encode(command, body, headers...))
}

// Request sends a frame and waits for its receipt. Messages that come first are kept for Next.
func (c *STOMP) Request(command, body string, headers ...string) {
	c.t.Helper()
	c.receipts++
	id := "r" + strconv.Itoa(c.receipts)
	c.Post(command, body, slices.Concat(headers, []string{"receipt:" + id})...)
	c.AwaitReceipt(id)
}

// AwaitReceipt requires the next frame other than a MESSAGE to be this receipt.
func (c *STOMP) AwaitReceipt(id string) {
	c.t.Helper()
	if f := c.answer(); f.Command != "RECEIPT" || f.Get("receipt-id") != id || f.Body != "" {
		c.t.Fatalf("got %s, want the receipt %q", f, id)
	}
}

// AwaitError requires the next frame other than a MESSAGE to be an ERROR, and then the connection's end.
func (c *STOMP) AwaitError() STOMPFrame {
	c.t.Helper()
	f := c.answer()
	if f.Command != "ERROR" {
		c.t.Fatalf("got %s, want an ERROR", f)
	}
	c.AwaitClose()
	return f
}

// AwaitClose requires the connection to end with no further frame.
func (c *STOMP) AwaitClose() {
	c.t.Helper()
	f, err := c.read(Timeout)
	if f.Head != "" || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %s and error %v, want the connection closed", f, err)
	}
}

// Next returns the next frame.
func (c *STOMP) Next() STOMPFrame {
	c.t.Helper()
	f, err := c.Poll(Timeout)
	if err != nil {
		c.t.Fatalf("waiting for a frame: %v", err)
	}
	return f
}

// Poll is Next with a limit of its own on the wait for a frame's first byte, and returns its failure.
func (c *STOMP) Poll(wait time.Duration) (STOMPFrame, error) {
	if len(c.early) == 0 {
		return c.read(wait)
	}
	f := c.early[0]
	c.early = c.early[1:]
	return f, nil
}

// Early removes and returns the messages that came ahead of an awaited receipt or error.
func (c *STOMP) Early() []STOMPFrame {
	early := c.early
	c.early = nil
	return early
}

func (c *STOMP) answer() STOMPFrame {
	c.t.Helper()
	for {
		f, err := c.read(Timeout)
		if err != nil {
			c.t.Fatalf("waiting for an answer: %v", err)
		}
		if f.Command != "MESSAGE" {
			return f
		}
		c.early = append(c.early, f)
	}
}

func (c *STOMP) read(wait time.Duration) (STOMPFrame, error) {
	_ = c.Conn.SetReadDeadline(time.Now().Add(wait))
	for {
		next, err := c.in.Peek(1)
		if err != nil {
			return STOMPFrame{}, err
		}
		if next[0] != '\n' {
			_ = c.Conn.SetReadDeadline(time.Now().Add(Timeout))
			return readSTOMP(c.in, c.Version)
		}
		c.Beats++
		_, _ = c.in.Discard(1)
	}
}
