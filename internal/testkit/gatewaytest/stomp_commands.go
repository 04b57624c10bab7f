package gatewaytest

import (
	"cmp"
	"slices"
	"strings"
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
	if c.Connected = c.Next(); c.Connected.Command != "CONNECTED" {
		c.t.Fatalf("got %s, want CONNECTED", c.Connected)
	}
	c.Version = cmp.Or(c.Connected.Get("version"), "1.0")
}

// Disconnect says goodbye, waits for the receipt, and closes.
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

// Nack refuses a message and waits for the receipt.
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
	f, err := c.Poll(Patience)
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

// Sync makes a round trip that leaves nothing behind, so the gateway has handled all that was sent before.
func (c *STOMP) Sync() {
	c.t.Helper()
	c.Post("SUBSCRIBE", "", "id:gatewaytest-sync", "destination:/topic/gatewaytest-sync")
	c.Unsubscribe("gatewaytest-sync")
}

// Quiet requires that no unread message comes ahead of a Sync.
func (c *STOMP) Quiet() {
	c.t.Helper()
	if c.Sync(); len(c.early) > 0 {
		c.t.Fatalf("got %s (%d messages in all), want nothing", c.early[0], len(c.early))
	}
}
