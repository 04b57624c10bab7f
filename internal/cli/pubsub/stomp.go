package pubsub

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/cli/endpoint"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// stompLimits are generous, since the gateway's own limits already bound what arrives.
var stompLimits = frame.Limits{MaxBody: 1 << 30, MaxHeaders: 1 << 20, MaxHeaderBytes: 1 << 28}

type stompFrame struct {
	command string
	Message
}

func (f *stompFrame) get(key string) string {
	for _, h := range f.Headers {
		if h[0] == key {
			return h[1]
		}
	}
	return ""
}

type stompClient struct {
	endpoint  *endpoint.Endpoint
	conn      net.Conn
	frames    chan stompFrame
	readErr   error // readErr is set before frames is closed.
	connected bool
}

func dialSTOMP(ctx context.Context, e *endpoint.Endpoint) (*stompClient, error) {
	ctx, cancel := e.WithTimeout(ctx)
	defer cancel()
	conn, err := e.Dial(ctx, "v12.stomp")
	if err != nil {
		return nil, e.Unreachable(ctx, err)
	}
	c := &stompClient{endpoint: e, conn: conn, frames: make(chan stompFrame)}
	go c.read()
	host, _, _ := net.SplitHostPort(e.Address)
	headers := []Header{{"accept-version", "1.2"}, {"host", host}}
	if e.User != "" {
		headers = append(headers, Header{"login", e.User}, Header{"passcode", e.Password})
	}
	c.write(ctx, encode("CONNECT", nil, headers...))
	if err := c.await(ctx, "CONNECTED"); err != nil {
		c.close()
		return nil, err
	}
	c.connected = true
	return c, nil
}

func encode(command string, body []byte, headers ...Header) []byte {
	version := frame.V12
	if command == "CONNECT" {
		// CONNECT has no escapes in any version.
		version = frame.V10
	}
	wire := []byte(command + "\n")
	for _, h := range headers {
		wire = frame.AppendHeader(wire, version, h[0], h[1])
	}
	return slices.Concat(wire, []byte{'\n'}, body, []byte{0})
}

// write sends bytes. It leaves a failure for the next read to report, since the gateway may have sent the reason.
func (c *stompClient) write(ctx context.Context, wire []byte) {
	ctx, cancel := c.endpoint.WithTimeout(ctx)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = c.conn.Close() })
	defer stop()
	_, _ = c.conn.Write(wire)
}

func (c *stompClient) read() {
	defer close(c.frames)
	parser := frame.Parser{Version: frame.V12, Limits: stompLimits}
	var pending []byte
	chunk := make([]byte, 64<<10)
	for {
		f, used, err := parser.Parse(pending)
		pending = pending[used:]
		if err != nil {
			c.readErr = errors.New("the answer is not STOMP")
			return
		}
		if f != nil {
			got := stompFrame{string(f.Command), Message{Destination: string(f.Get("destination")), Body: bytes.Clone(f.Body)}}
			for _, h := range f.Headers {
				got.Headers = append(got.Headers, Header{string(h.Key), string(h.Value)})
			}
			c.frames <- got
			continue
		}
		if c.readErr != nil {
			return
		}
		var n int
		n, c.readErr = c.conn.Read(chunk)
		pending = append(pending, chunk[:n]...)
	}
}

func (c *stompClient) next(ctx context.Context) (f stompFrame, err error) {
	open := false
	select {
	case <-ctx.Done():
	case f, open = <-c.frames:
	}
	reason := f.get("message")
	switch {
	case !open && ctx.Err() != nil:
		err = context.Cause(ctx)
	case !open && !c.connected:
		err = c.endpoint.Unreachable(ctx, c.readErr)
	case !open:
		err = lost(c.endpoint, c.readErr)
	case f.command == "ERROR" && !c.connected && strings.Contains(reason, "password"):
		err = refusedLogin(c.endpoint, reason)
	case f.command == "ERROR":
		err = refused(c.endpoint, reason)
	}
	return f, err
}

// await waits for a frame with this command. It skips messages, which the gateway requeues since they are not
// acknowledged.
func (c *stompClient) await(ctx context.Context, command string) error {
	for {
		if f, err := c.next(ctx); err != nil || f.command == command {
			return err
		}
	}
}

func (c *stompClient) close() {
	// An error is ignored, since the outcome has already been confirmed or reported.
	_ = c.conn.Close()
	for reading := true; reading; {
		_, reading = <-c.frames
	}
}

func publishSTOMP(ctx context.Context, e *endpoint.Endpoint, m Message) error {
	c, err := dialSTOMP(ctx, e)
	if err != nil {
		return err
	}
	defer c.close()
	headers := []Header{
		{"destination", m.Destination}, {"receipt", "sent"},
		{"content-length", strconv.Itoa(len(m.Body))}, {"persistent", strconv.FormatBool(m.Persistent)},
	}
	if m.Retain {
		headers = append(headers, Header{"retain", "true"})
	}
	ctx, cancel := e.WithTimeout(ctx)
	defer cancel()
	c.write(ctx, encode("SEND", m.Body, append(headers, m.Headers...)...))
	if err := c.await(ctx, "RECEIPT"); err != nil {
		return unconfirmed(err)
	}
	c.write(ctx, encode("DISCONNECT", nil))
	return nil
}

func subscribeSTOMP(ctx context.Context, e *endpoint.Endpoint, s Subscription) error {
	c, err := dialSTOMP(ctx, e)
	if err != nil {
		return err
	}
	defer c.close()
	headers := []Header{{"id", "sub"}, {"destination", s.Destination}, {"ack", "client-individual"}, {"receipt", "subscribed"}}
	// On a topic, a small window would only lose messages.
	if !strings.HasPrefix(s.Destination, "/topic/") {
		headers = append(headers, Header{"activemq.prefetchSize", strconv.Itoa(s.window())})
	}
	if s.Selector != "" {
		headers = append(headers, Header{"selector", s.Selector})
	}
	if s.Retained != nil && *s.Retained {
		headers = append(headers, Header{"activemq.retroactive", "true"})
	}
	uncancelled := context.WithoutCancel(ctx)
	c.write(uncancelled, encode("SUBSCRIBE", nil, headers...))
	var outcome error
	var lastAck []byte
	taken, subscribed := 0, false
	for outcome == nil && lastAck == nil {
		f, err := c.next(ctx)
		switch {
		case err != nil && (ctx.Err() == nil || !subscribed && taken == 0):
			return err
		case err != nil:
			outcome = err
		case f.command == "RECEIPT":
			subscribed = true
			s.Ready()
		case f.command == "MESSAGE":
			outcome = s.Handle(f.Message)
			if outcome != nil {
				break
			}
			ack := encode("ACK", nil, Header{"id", f.get("ack")})
			taken++
			if taken == s.Count {
				// The last ACK is sent with the DISCONNECT, so that the gateway hardly ever delivers another message
				// in vain.
				lastAck = ack
			} else {
				c.write(uncancelled, ack)
			}
		}
	}
	return finish(ctx, e, outcome, func(ctx context.Context) error {
		c.write(ctx, append(lastAck, encode("DISCONNECT", nil, Header{"receipt", "bye"})...))
		for {
			if f, err := c.next(ctx); err != nil || f.command == "RECEIPT" && f.get("receipt-id") == "bye" {
				return err
			}
		}
	})
}
