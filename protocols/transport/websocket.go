package transport

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"unicode/utf8"

	"github.com/coder/websocket"
)

// Framing says how a protocol's output is cut into WebSocket messages.
type Framing struct {
	// Split returns the length of the first frame or packet in out.
	Split func(out []byte) int
	// Text sends a frame that is valid UTF-8 as text. Without it, a text message from the peer ends the connection.
	Text bool
}

var errTextMessage = errors.New("a WebSocket message came as text, and this protocol needs binary ones")

// SetFraming is called before the first write. It means nothing on a plain socket.
func (c *Conn) SetFraming(f Framing) {
	if ws, ok := c.stream.(*webSocket); ok {
		ws.framing, ws.binaryOnly = f, !f.Text
	}
}

// IsWebSocket reports whether the connection is one.
func (c *Conn) IsWebSocket() bool {
	_, ok := c.stream.(*webSocket)
	return ok
}

// A webSocket is a stream of bytes whose input ignores the bounds of messages.
type webSocket struct {
	conn       *websocket.Conn
	wire       *corked
	buffered   *bufio.Reader
	framing    Framing
	binaryOnly bool

	message io.Reader // the one being read
	isHere  bool      // all of it, so that reading it cannot block
	err     error

	writing sync.Mutex // keeps a pong out of the middle of a message
	pongs   pongs
}

// Upgrade accepts a WebSocket whose origin the caller has checked, with the first
// of the subprotocols that the client offers. It returns that, or "" for none.
func Upgrade(w http.ResponseWriter, r *http.Request, subprotocols []string) (*Conn, string, error) {
	ws := new(webSocket)
	options := &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: true, OnPingReceived: ws.pinged}
	conn, err := websocket.Accept(hijacker{w, ws}, r, options)
	if err != nil {
		return nil, "", err
	}
	conn.SetReadLimit(-1) // messages are streamed, and each protocol limits its own frames
	ws.conn = conn
	return &Conn{socket: ws.wire.socket, stream: ws}, conn.Subprotocol(), nil
}

// A hijacker gives the WebSocket library our socket in place of the server's.
type hijacker struct {
	http.ResponseWriter
	ws *webSocket
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	nc, server, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	early, _ := server.Peek(server.Reader.Buffered())
	h.ws.wire = &corked{socket: newSocket(nc), early: bytes.Clone(early)}
	h.ws.buffered = bufio.NewReaderSize(h.ws.wire, 4096)
	return h.ws.wire, bufio.NewReadWriter(h.ws.buffered, bufio.NewWriterSize(h.ws.wire, 512)), nil
}

// Read goes on into further messages that are already here whole, so that they make one batch.
func (ws *webSocket) Read(p []byte) (n int, err error) {
	// The library waits until it has filled p, and until then a slow sender looks silent.
	p = p[:min(len(p), maxReadSize)]
	for ws.err == nil && n < len(p) {
		if ws.message == nil {
			if n == 0 {
				_, _ = ws.buffered.Peek(1) // the library will meet the same error
			}
			if ws.isHere = ws.messageIsHere(); n > 0 && !ws.isHere {
				break
			}
			ws.err = ws.nextMessage()
			continue
		}
		// Bytes that come with an error are still masked, so they are dropped.
		switch got, err := ws.message.Read(p[n:]); {
		case err == io.EOF: // a wrapped EOF is the connection's, not the message's
			ws.message = nil
		case err != nil:
			ws.err = err
		default:
			if n += got; !ws.isHere {
				return n, nil
			}
		}
	}
	return n, ws.err
}

func (ws *webSocket) nextMessage() (err error) {
	var kind websocket.MessageType
	kind, ws.message, err = ws.conn.Reader(context.Background())
	if kind == websocket.MessageText && ws.binaryOnly {
		return errTextMessage
	}
	return err
}

func (ws *webSocket) messageIsHere() bool {
	const final, text, binaryData, maskSize = 0x80, 1, 2, 4
	b, _ := ws.buffered.Peek(ws.buffered.Buffered())
	if len(b) < 2+maskSize || b[0] != final|text && b[0] != final|binaryData {
		return false
	}
	switch length := int(b[1] & 0x7f); length {
	case 127:
		return false
	case 126:
		return len(b) >= 4+maskSize+int(binary.BigEndian.Uint16(b[2:]))
	default:
		return len(b) >= 2+maskSize+length
	}
}

// Write sends each frame as a message of its own, and all of them in few writes.
func (ws *webSocket) Write(out []byte) (n int, err error) {
	ws.writing.Lock()
	defer ws.writing.Unlock()
	ws.wire.cork()
	for n < len(out) && err == nil {
		frame := out[n:][:ws.framing.Split(out[n:])]
		kind := websocket.MessageBinary
		if ws.framing.Text && utf8.Valid(frame) {
			kind = websocket.MessageText
		}
		err = ws.conn.Write(context.Background(), kind, frame)
		n += len(frame)
	}
	return n, errors.Join(err, ws.wire.uncork())
}

func (ws *webSocket) closeWrite() { _ = ws.conn.Close(websocket.StatusNormalClosure, "") }
