package gatewaytest

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Numbers returns the bodies from first up to, but without, end.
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
	_ = c.Conn.SetDeadline(time.Now().Add(10 * Patience))
	for range count - 1 {
		_, _ = out.WriteString(frame) // Flush returns the error
	}
	_, _ = out.WriteString(c.Encode("SEND", body, "destination:"+destination, "receipt:flood"))
	if err := out.Flush(); err != nil {
		return err
	}
	if f, err := c.read(Patience); err != nil {
		return err
	} else if f.Command != "RECEIPT" {
		return fmt.Errorf("got %s, want a receipt", f)
	}
	return nil
}

// Swallow takes so many of Flood's messages from an ack:client subscription, with little work for each.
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
		_ = c.Conn.SetDeadline(time.Now().Add(Patience))
		if _, err := fmt.Fprintf(c.Conn, "ACK\nid:%s\n\n\x00", id); err != nil {
			return err
		}
	}
	return nil
}
