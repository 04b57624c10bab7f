package stage

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"time"
)

// A Client speaks just enough STOMP to send and receive text. Any STOMP library would do the same job.
type Client struct {
	// At is the gateway that it is connected to.
	At *Gateway

	conn net.Conn
	in   *bufio.Reader
	// early has the messages that arrived while a receipt was awaited.
	early []string
}

// Connect tries the gateways in turn until one answers, which is all that it takes to find a failover group's active
// member.
func (s *Stage) Connect(gateways ...*Gateway) *Client {
	c := new(Client)
	await("a gateway to answer", func() bool {
		for _, g := range gateways {
			if conn, err := net.Dial("tcp", s.address("stomp", g.Host)); err == nil {
				c.At, c.conn, c.in = g, conn, bufio.NewReader(conn)
				return true
			}
		}
		return false
	})
	s.atEnd(func() { c.conn.Close() })
	c.exchange("CONNECT\naccept-version:1.2", "")
	return c
}

// Subscribe subscribes to a destination, and returns c.
func (c *Client) Subscribe(destination string) *Client {
	c.request(fmt.Sprintf("SUBSCRIBE\nid:%s\ndestination:%[1]s\nack:client-individual", destination), "")
	return c
}

// Send returns once the messages are confirmed.
func (c *Client) Send(destination string, bodies ...string) {
	for _, body := range bodies {
		c.request("SEND\npersistent:true\ndestination:"+destination, body)
	}
}

// Take receives and acknowledges count messages, and returns their bodies, separated by commas.
func (c *Client) Take(count int) string {
	var bodies []string
	for range count {
		if len(c.early) == 0 {
			c.early = append(c.early, c.read())
		}
		head, body, _ := strings.Cut(c.early[0], "\n\n")
		c.early, bodies = c.early[1:], append(bodies, body)
		_, rest, _ := strings.Cut(head, "\nack:")
		id, _, _ := strings.Cut(rest, "\n")
		c.request("ACK\nid:"+id, "")
	}
	return strings.Join(bodies, ", ")
}

func (c *Client) request(head, body string) { c.exchange(head+"\nreceipt:done", body) }

func (c *Client) exchange(head, body string) {
	_ = c.conn.SetDeadline(time.Now().Add(timeout))
	_, err := fmt.Fprintf(c.conn, "%s\n\n%s\x00", head, body)
	must(err)
	for frame := c.read(); strings.HasPrefix(frame, "MESSAGE\n"); frame = c.read() {
		c.early = append(c.early, frame)
	}
}

func (c *Client) read() string {
	frame, err := c.in.ReadString(0)
	frame = strings.Trim(frame, "\n\x00")
	if strings.HasPrefix(frame, "ERROR\n") {
		_, text, _ := strings.Cut(frame, "\n\n")
		err = fmt.Errorf("%s: %w", c.At.Host, refusal(text))
	}
	must(err)
	return frame
}
