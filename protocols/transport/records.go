package transport

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"slices"
	"time"
)

// These describe a TLS record. RFC 5246, section 6.2, has the layout.
const (
	recordHeaderSize       = 5
	recordChangeCipherSpec = 20
	recordHandshake        = 22
	// maxRecordOverhead is what the costliest cipher suite adds: the header, and CBC's IV, MAC and padding.
	maxRecordOverhead = recordHeaderSize + 16 + 32 + 16
)

// A TLSConn is a *tls.Conn, or a connection from ServeSmallRecords.
type TLSConn interface {
	net.Conn
	NetConn() net.Conn
	HandshakeContext(context.Context) error
	ConnectionState() tls.ConnectionState
}

// ServeSmallRecords is tls.Server for a connection that sends no record of more than maxSize bytes, header included.
// The handshake of TLS 1.3 is the exception, since it is encrypted and crypto/tls cannot cut it, so settings should prefer TLS 1.2.
func ServeSmallRecords(nc net.Conn, settings *tls.Config, maxSize int, handshakeTimeout time.Duration) TLSConn {
	return &smallRecordConn{
		Conn:       tls.Server(&handshakeCutter{Conn: nc, maxFragment: maxSize - recordHeaderSize}, settings),
		maxPayload: maxSize - maxRecordOverhead, handshakeTimeout: handshakeTimeout,
	}
}

// A smallRecordConn gives TLS its data in pieces, each of which fits into one record.
type smallRecordConn struct {
	*tls.Conn
	maxPayload       int
	handshakeTimeout time.Duration
}

func (c *smallRecordConn) Write(b []byte) (written int, err error) {
	for piece := range slices.Chunk(b, c.maxPayload) {
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// NetConn returns the connection that ServeSmallRecords was given.
func (c *smallRecordConn) NetConn() net.Conn { return c.Conn.NetConn().(*handshakeCutter).Conn }

// ConnectionState finishes the handshake first, because net/http may leave that out for a type other than *tls.Conn.
func (c *smallRecordConn) ConnectionState() tls.ConnectionState {
	ctx, cancel := context.WithTimeout(context.Background(), c.handshakeTimeout)
	defer cancel()
	_ = c.HandshakeContext(ctx) // The next read returns the same error.
	return c.Conn.ConnectionState()
}

// A handshakeCutter lies beneath TLS, and cuts the handshake records that are in clear text into smaller ones.
// The peer cannot object, since the handshake's hash covers its messages and not their records.
type handshakeCutter struct {
	net.Conn
	maxFragment int
	isEncrypted bool
}

// Write relies on crypto/tls to write whole records, and from one goroutine at a time.
func (c *handshakeCutter) Write(records []byte) (int, error) {
	if c.isEncrypted {
		return c.Conn.Write(records)
	}
	var out []byte
	rest := records
	for len(rest) >= recordHeaderSize && !c.isEncrypted {
		end := recordHeaderSize + int(binary.BigEndian.Uint16(rest[3:]))
		if end > len(rest) {
			break
		}
		out = c.appendCut(out, rest[:end])
		c.isEncrypted = rest[0] == recordChangeCipherSpec
		rest = rest[end:]
	}
	if _, err := c.Conn.Write(append(out, rest...)); err != nil {
		return 0, err
	}
	return len(records), nil
}

func (c *handshakeCutter) appendCut(out, record []byte) []byte {
	if record[0] != recordHandshake {
		return append(out, record...)
	}
	typeAndVersion := record[:3]
	for fragment := range slices.Chunk(record[recordHeaderSize:], c.maxFragment) {
		out = append(out, typeAndVersion...)
		out = binary.BigEndian.AppendUint16(out, uint16(len(fragment)))
		out = append(out, fragment...)
	}
	return out
}
