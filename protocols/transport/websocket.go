package transport

import (
	"bytes"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gobwas/ws"
)

// This file is a WebSocket's handshake and state. Its frames are taken off the input and put on the output one batch
// at a time, by websocket_read.go and websocket_write.go. So it holds no buffer, and is parked like any other connection.

// handshakeWriteTimeout is how long a client gets to take the answer to its handshake.
const handshakeWriteTimeout = 10 * time.Second

// Framing says how a protocol's output is cut into WebSocket messages.
type Framing struct {
	// Split returns the length of the first frame or packet in out.
	Split func(out []byte) int
	// Text sends a frame that is valid UTF-8 as text. Without it, a text message from the peer ends the connection.
	Text bool
}

// SetFraming must be called before the first write. It does nothing on a plain socket.
func (c *Conn) SetFraming(f Framing) {
	if c.webSocket != nil {
		c.webSocket.framing = f
	}
}

// IsWebSocket reports whether the connection is a WebSocket.
func (c *Conn) IsWebSocket() bool { return c.webSocket != nil }

// A webSocket is a stream of bytes whose input ignores the bounds of messages.
type webSocket struct {
	conn    *Conn
	framing Framing

	// These belong to whoever reads the connection.
	early []byte // is input that came with the handshake
	frame incomingFrame
	// isFragmented says that a message has begun, and that its last frame has not.
	isFragmented bool
	isText       bool // says that the present message is text
	text         textChecker
	err          error         // ends the input for good
	closeStatus  ws.StatusCode // is for the close frame that the gateway sends

	pongMu sync.Mutex
	pongs  []byte // are frames that leave ahead of the next batch
}

// Upgrade accepts a WebSocket whose origin the caller has checked. It chooses
// the first of the subprotocols that the client offers, and returns that, or "" for none.
func Upgrade(w http.ResponseWriter, r *http.Request, subprotocols []string) (*Conn, string, error) {
	chosen := chooseSubprotocol(r, subprotocols)
	upgrader := ws.HTTPUpgrader{Timeout: handshakeWriteTimeout}
	if chosen != "" {
		upgrader.Protocol = func(offered string) bool { return strings.EqualFold(offered, chosen) }
	}
	nc, buffered, _, err := upgrader.Upgrade(r, w)
	if err != nil {
		if nc != nil {
			nc.Close()
		}
		return nil, "", err
	}
	c := NewConn(nc)
	c.webSocket = &webSocket{conn: c, closeStatus: ws.StatusNormalClosure}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	if len(early) > 0 {
		c.webSocket.early = bytes.Clone(early)
	}
	return c, chosen, nil
}

// chooseSubprotocol goes by the gateway's order and not the client's, because old STOMP clients list their oldest version first.
func chooseSubprotocol(r *http.Request, subprotocols []string) string {
	offers := strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ",")
	for _, known := range subprotocols {
		for offered := range strings.SplitSeq(offers, ",") {
			if strings.EqualFold(strings.TrimSpace(offered), known) {
				return known
			}
		}
	}
	return ""
}
