package gatewaytest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// An MQTT is a raw MQTT client of any version, with a codec of its own. It reads and acknowledges
// only when asked, fails the test at anything unexpected, and is for one goroutine.
type MQTT struct {
	Conn    net.Conn
	Version MQTTVersion
	// Connack is the gateway's answer to Connect.
	Connack Packet

	t      testing.TB
	in     *bufio.Reader
	early  []Packet // messages that came while an answer was awaited
	lastID uint16
}

// NewMQTT makes a client that has sent nothing yet. The connection is closed when the test ends.
func NewMQTT(t testing.TB, conn net.Conn, version MQTTVersion) *MQTT {
	c := &MQTT{Conn: conn, Version: version, t: t, in: bufio.NewReader(conn)}
	t.Cleanup(c.Close)
	return c
}

// DialMQTT returns a client of the MQTT listener that has sent nothing yet.
func (g *Gateway) DialMQTT(version MQTTVersion) *MQTT {
	g.t.Helper()
	conn, err := net.DialTimeout("tcp", g.Addr("mqtt"), Timeout)
	if err != nil {
		g.t.Fatal(err)
	}
	return NewMQTT(g.t, conn, version)
}

// MQTT connects a client whose session is clean, unless an MQTT 5 property says more.
func (g *Gateway) MQTT(version MQTTVersion, id string, properties ...Property) *MQTT {
	g.t.Helper()
	return g.DialMQTT(version).Connect(Hello{ID: id, Properties: properties})
}

// MQTTSession connects a client that resumes or begins a persistent session, which in MQTT 5 lasts an hour.
func (g *Gateway) MQTTSession(version MQTTVersion, id string, properties ...Property) *MQTT {
	g.t.Helper()
	properties = append(Properties{SessionExpiry.Number(3600)}, properties...)
	return g.DialMQTT(version).Connect(Hello{ID: id, Resume: true, Properties: properties})
}

// Close drops the connection with no DISCONNECT.
func (c *MQTT) Close() { _ = c.Conn.Close() }

// Write sends bytes as they are.
func (c *MQTT) Write(wire string) {
	c.t.Helper()
	_ = c.Conn.SetWriteDeadline(time.Now().Add(Timeout))
	if _, err := io.WriteString(c.Conn, wire); err != nil {
		c.t.Fatalf("writing %.100q: %v", wire, err)
	}
}

// Post sends packets in one write, and waits for nothing.
func (c *MQTT) Post(packets ...Packet) {
	c.t.Helper()
	var wire []byte
	for _, p := range packets {
		wire = append(wire, p.Encode(c.Version)...)
	}
	c.Write(string(wire))
}

// NextID returns a packet id that the client has not used lately.
func (c *MQTT) NextID() uint16 {
	c.lastID = c.lastID%0xffff + 1
	return c.lastID
}

// Await requires the next packet other than a PUBLISH to have this type and id. Messages that come first are kept for Next.
func (c *MQTT) Await(t PacketType, id uint16) Packet {
	c.t.Helper()
	for {
		p, err := c.read(Timeout)
		if err == nil && p.Type == Publish {
			c.early = append(c.early, p)
			continue
		}
		if err != nil || p.Type != t || p.ID != id {
			c.t.Fatalf("got %s and error %v, want %s %d", p, err, t, id)
		}
		return p
	}
}

// AwaitClose requires the connection to end with no further packet.
func (c *MQTT) AwaitClose() {
	c.t.Helper()
	if p, err := c.read(Timeout); p.Size != 0 || p.Type != 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %s and error %v, want the connection closed", p, err)
	}
}

// AwaitDisconnect requires the connection to end, in MQTT 5 after a DISCONNECT with this reason, which it returns.
func (c *MQTT) AwaitDisconnect(reason byte) (p Packet) {
	c.t.Helper()
	if c.Version == MQTT5 {
		p = c.Await(Disconnect, 0)
		if p.Reason != reason {
			c.t.Fatalf("got %s, want the reason %#x", p, reason)
		}
	}
	c.AwaitClose()
	return p
}

// Next returns the next packet.
func (c *MQTT) Next() Packet {
	c.t.Helper()
	p, err := c.Poll(Timeout)
	if err != nil {
		c.t.Fatalf("waiting for a packet: %v", err)
	}
	return p
}

// Poll is Next with a limit of its own on the wait for a packet's first byte, and returns its failure.
func (c *MQTT) Poll(wait time.Duration) (Packet, error) {
	if len(c.early) == 0 {
		return c.read(wait)
	}
	p := c.early[0]
	c.early = c.early[1:]
	return p, nil
}

// Early removes and returns the messages that came ahead of an awaited answer.
func (c *MQTT) Early() []Packet {
	early := c.early
	c.early = nil
	return early
}

func (c *MQTT) read(wait time.Duration) (Packet, error) {
	_ = c.Conn.SetReadDeadline(time.Now().Add(wait))
	if _, err := c.in.Peek(1); err != nil {
		return Packet{}, err
	}
	_ = c.Conn.SetReadDeadline(time.Now().Add(Timeout))
	return readPacket(c.in, c.Version)
}
