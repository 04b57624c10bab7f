package gatewaytest

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Connect opens the session, in STOMP 1.2 unless the headers have an accept-version, and returns c.
func (c *STOMP) Connect(headers ...string) *STOMP {
	c.t.Helper()
	if !slices.ContainsFunc(headers, func(h string) bool { return strings.HasPrefix(h, "accept-version:") }) {
		headers = slices.Concat(headers, []string{"accept-version:1.2"})
	}
	c.Post("CONNECT", "", headers...)
	c.AwaitConnected()
	return c
}

// AwaitConnected requires the next frame to be CONNECTED, and adopts its version.
func (c *STOMP) AwaitConnected() {
	c.t.Helper()
	c.Connected = c.Next()
	if c.Connected.Command != "CONNECTED" {
		c.t.Fatalf("got %s, want CONNECTED", c.Connected)
	}
	c.Version = cmp.Or(c.Connected.Get("version"), "1.0")
}

// Disconnect sends DISCONNECT, waits for the receipt, and closes the connection.
func (c *STOMP) Disconnect() {
	c.t.Helper()
	c.Request("DISCONNECT", "")
	c.Close()
}

// Send sends a message and waits for its receipt.
func (c *STOMP) Send(destination, body string, headers ...string) {
	c.t.Helper()
	c.Request("SEND", body, append([]string{"destination:" + destination}, headers...)...)
}

// Subscribe subscribes, waits for the receipt, and returns c.
func (c *STOMP) Subscribe(id, destination string, headers ...string) *STOMP {
	c.t.Helper()
	c.Request("SUBSCRIBE", "", append([]string{"id:" + id, "destination:" + destination}, headers...)...)
	return c
}

// Unsubscribe ends a subscription and waits for the receipt.
func (c *STOMP) Unsubscribe(id string, headers ...string) {
	c.t.Helper()
	c.Request("UNSUBSCRIBE", "", append([]string{"id:" + id}, headers...)...)
}

// Ack acknowledges a message and waits for the receipt.
func (c *STOMP) Ack(message STOMPFrame, headers ...string) {
	c.t.Helper()
	c.Request("ACK", "", append(c.AckHeaders(message), headers...)...)
}

// Nack sends a NACK for a message, and waits for the receipt.
func (c *STOMP) Nack(message STOMPFrame, headers ...string) {
	c.t.Helper()
	c.Request("NACK", "", append(c.AckHeaders(message), headers...)...)
}

// AckHeaders returns the headers that name a message in an ACK or NACK of the client's version.
func (c *STOMP) AckHeaders(message STOMPFrame) []string {
	switch c.Version {
	case "1.0":
		return []string{"message-id:" + message.Get("message-id")}
	case "1.1":
		return []string{"message-id:" + message.Get("message-id"), "subscription:" + message.Get("subscription")}
	}
	return []string{"id:" + message.Get("ack")}
}

// Message requires the next frame to be a MESSAGE, and returns it.
func (c *STOMP) Message() STOMPFrame {
	c.t.Helper()
	f := c.Next()
	if f.Command != "MESSAGE" {
		c.t.Fatalf("got %s, want a MESSAGE", f)
	}
	return f
}

// Expect requires the next frame to be a MESSAGE with this body, and returns it.
func (c *STOMP) Expect(body string) STOMPFrame {
	c.t.Helper()
	f, err := c.Poll(Timeout)
	if err != nil || f.Command != "MESSAGE" || f.Body != body {
		c.t.Fatalf("got %s and error %v, want a MESSAGE with body %.200q", f, err, body)
	}
	return f
}

// ExpectAll is Expect for each body in turn.
func (c *STOMP) ExpectAll(bodies ...string) []STOMPFrame {
	c.t.Helper()
	messages := make([]STOMPFrame, len(bodies))
	for i, body := range bodies {
		messages[i] = c.Expect(body)
	}
	return messages
}

// Sync makes a round trip without side effects, after which the gateway has handled all that was sent before.
func (c *STOMP) Sync() {
	c.t.Helper()
	c.Post("SUBSCRIBE", "", "id:gatewaytest-sync", "destination:/topic/gatewaytest-sync")
	c.Unsubscribe("gatewaytest-sync")
}

// Quiet requires that no unread message comes ahead of a Sync.
func (c *STOMP) Quiet() {
	c.t.Helper()
	c.Sync()
	if len(c.early) > 0 {
		c.t.Fatalf("got %s (%d messages in all), want nothing", c.early[0], len(c.early))
	}
}

// Numbers returns the numbers from first up to end, excluding end, as message bodies.
func Numbers(first, end int) (bodies []string) {
	for n := first; n < end; n++ {
		bodies = append(bodies, strconv.Itoa(n))
	}
	return bodies
}

// SendAll sends the bodies without a pause, and waits for the receipt of the last.
func (c *STOMP) SendAll(destination string, bodies []string, headers ...string) {
	c.t.Helper()
	for _, body := range bodies[:len(bodies)-1] {
		c.Post("SEND", body, append([]string{"destination:" + destination}, headers...)...)
	}
	c.Send(destination, bodies[len(bodies)-1], headers...)
}

// Flood sends so many messages of one size as fast as the gateway takes them, and waits for
// the receipt of the last. It returns its failure, so it may run beside the test's goroutine.
func (c *STOMP) Flood(destination string, count, size int) error {
	body := strings.Repeat("x", size)
	frame, out := c.Encode("SEND", body, "destination:"+destination), bufio.NewWriterSize(c.Conn, 64<<10)
	_ = c.Conn.SetDeadline(time.Now().Add(10 * Timeout))
	for range count - 1 {
		_, _ = out.WriteString(frame) // Flush returns the error
	}
	_, _ = out.WriteString(c.Encode("SEND", body, "destination:"+destination, "receipt:flood"))
	if err := out.Flush(); err != nil {
		return err
	}
	if f, err := c.read(Timeout); err != nil {
		return err
	} else if f.Command != "RECEIPT" {
		return fmt.Errorf("got %s, want a receipt", f)
	}
	return nil
}

// Swallow consumes a number of Flood's messages from an ack:client subscription, with little work for each.
func (c *STOMP) Swallow(count int) error {
	in := bufio.NewReaderSize(c.in, 64<<10)
	for left := count - 1; left >= 0; left-- {
		frame, err := in.ReadSlice(0)
		if err != nil {
			return fmt.Errorf("with %d messages to come: %w", left+1, err)
		}
		if left%100 != 0 {
			continue
		}
		_, rest, _ := bytes.Cut(frame, []byte("\nack:"))
		id, _, _ := bytes.Cut(rest, []byte("\n"))
		_ = c.Conn.SetDeadline(time.Now().Add(Timeout))
		if _, err := fmt.Fprintf(c.Conn, "ACK\nid:%s\n\n\x00", id); err != nil {
			return err
		}
	}
	return nil
}
