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

// This file is WebSocket. The library does the handshake, checks and unmasks frames, and closes. Its interface is whole
// messages, which leaves three things to be done here at the level of frames:
//
//   - nextMessageIsBuffered looks at a frame's header, so that messages that have arrived together make one batch.
//   - queuePong answers pings, so that the reader goes on while the output is blocked.
//   - corkedSocket joins the library's writes, so that a batch of messages takes few system calls.

// Framing says how a protocol's output is cut into WebSocket messages.
type Framing struct {
	// Split returns the length of the first frame or packet in out.
	Split func(out []byte) int
	// Text sends a frame that is valid UTF-8 as text. Without it, a text message from the peer ends the connection.
	Text bool
}

var errTextMessage = errors.New("a WebSocket message came as text, which this protocol does not allow; send binary messages")

// SetFraming must be called before the first write. It does nothing on a plain socket.
func (c *Conn) SetFraming(f Framing) {
	if ws, ok := c.stream.(*webSocket); ok {
		ws.framing, ws.binaryOnly = f, !f.Text
	}
}

// IsWebSocket reports whether the connection is a WebSocket.
func (c *Conn) IsWebSocket() bool {
	_, ok := c.stream.(*webSocket)
	return ok
}

// A webSocket is a stream of bytes whose input ignores the bounds of messages.
type webSocket struct {
	conn       *websocket.Conn
	wire       *corkedSocket
	buffered   *bufio.Reader
	framing    Framing
	binaryOnly bool

	message    io.Reader // is the one that is being read, or nil
	isBuffered bool      // says that all of it has arrived, so that to read it cannot block
	err        error

	writing sync.Mutex // keeps a pong out of the middle of a message
	pongs   pongs
}

// Upgrade accepts a WebSocket whose origin the caller has checked. It chooses
// the first of the subprotocols that the client offers, and returns that, or "" for none.
func Upgrade(w http.ResponseWriter, r *http.Request, subprotocols []string) (*Conn, string, error) {
	ws := new(webSocket)
	options := &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: true, OnPingReceived: ws.queuePong}
	conn, err := websocket.Accept(hijacker{w, ws}, r, options)
	if err != nil {
		return nil, "", err
	}
	conn.SetReadLimit(-1) // Messages are streamed, and each protocol limits its own frames.
	ws.conn = conn
	return &Conn{socket: ws.wire.socket, stream: ws}, conn.Subprotocol(), nil
}

// A hijacker gives the WebSocket library a corkedSocket in place of the HTTP server's connection.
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
	h.ws.wire = &corkedSocket{socket: newSocket(nc), early: bytes.Clone(early)}
	h.ws.buffered = bufio.NewReaderSize(h.ws.wire, 4096)
	return h.ws.wire, bufio.NewReadWriter(h.ws.buffered, bufio.NewWriterSize(h.ws.wire, 512)), nil
}

// Read waits for input, and then goes on through the messages that have arrived whole, so that they make one batch.
func (ws *webSocket) Read(p []byte) (n int, err error) {
	// The library waits until it has filled p, and until then a slow sender looks silent.
	p = p[:min(len(p), maxReadSize)]
	for ws.err == nil && n < len(p) {
		if ws.message == nil {
			if n == 0 {
				_, _ = ws.buffered.Peek(1) // If this fails, the library will meet the same error.
			}
			ws.isBuffered = ws.nextMessageIsBuffered()
			if n > 0 && !ws.isBuffered {
				break
			}
			ws.err = ws.nextMessage()
			continue
		}
		// Bytes that come with an error are still masked, so they are dropped.
		got, err := ws.message.Read(p[n:])
		switch {
		case err == io.EOF: // A wrapped EOF is the end of the connection, not of the message.
			ws.message = nil
		case err != nil:
			ws.err = err
		default:
			n += got
			if !ws.isBuffered {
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

// nextMessageIsBuffered reports whether the next frame is a whole message, and has arrived. RFC 6455, section 5.2, has the layout.
func (ws *webSocket) nextMessageIsBuffered() bool {
	const final, text, binaryData, maskSize = 0x80, 1, 2, 4
	b, _ := ws.buffered.Peek(ws.buffered.Buffered())
	if len(b) < 2+maskSize || b[0] != final|text && b[0] != final|binaryData {
		return false
	}
	length := int(b[1] & 0x7f)
	switch length {
	case 127: // The length takes eight more bytes, so the message is larger than the buffer.
		return false
	case 126: // The length takes two more bytes.
		return len(b) >= 4+maskSize+int(binary.BigEndian.Uint16(b[2:]))
	default:
		return len(b) >= 2+maskSize+length
	}
}

// Write sends each of the protocol's frames as a message of its own, and all of them in few system calls.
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

// maxPongBytes bounds the pongs that wait to be sent. RFC 6455 lets the answer to the latest ping stand for the earlier ones.
const maxPongBytes = 1 << 10

// pongs are the answers to pings that wait for their turn at the socket.
type pongs struct {
	mu      sync.Mutex
	frames  []byte
	sending bool
}

// queuePong answers a ping in the library's place. The library would stop reading while the
// output is blocked, and drop a peer that is only slow after five seconds.
func (ws *webSocket) queuePong(_ context.Context, payload []byte) (libraryAnswers bool) {
	const finalPong = 0x8A
	p := &ws.pongs
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.frames) > maxPongBytes {
		p.frames = p.frames[:0]
	}
	p.frames = append(p.frames, finalPong, byte(len(payload)))
	p.frames = append(p.frames, payload...)
	if !p.sending {
		p.sending = true
		go ws.sendPongs()
	}
	return false
}

func (ws *webSocket) sendPongs() {
	for {
		frames := ws.pongs.take()
		if frames == nil {
			return
		}
		ws.writing.Lock()
		_, _ = ws.wire.Write(frames) // The reader notices a broken connection too.
		ws.writing.Unlock()
	}
}

// take returns the pongs that wait. If there are none, the next ping starts a new sendPongs.
func (p *pongs) take() (frames []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	frames, p.frames = p.frames, nil
	p.sending = frames != nil
	return frames
}

// A corkedSocket joins the writes between cork and uncork. The library makes one for each message.
type corkedSocket struct {
	*socket
	early []byte // is input that came with the handshake

	mu      sync.Mutex
	pending *buffer // is nil unless the socket is corked
}

func (c *corkedSocket) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.socket.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

func (c *corkedSocket) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = newBuffer(maxReadSize)
}

func (c *corkedSocket) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if buf := c.pending; buf != nil {
		if len(buf.b)+len(p) > cap(buf.b) {
			if err := c.sendPending(); err != nil {
				return 0, err
			}
		}
		if len(p) <= cap(buf.b) {
			buf.b = append(buf.b, p...)
			return len(p), nil
		}
	}
	return c.socket.Write(p)
}

func (c *corkedSocket) sendPending() error {
	_, err := c.socket.Write(c.pending.b)
	c.pending.b = c.pending.b[:0]
	return err
}

func (c *corkedSocket) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.sendPending()
	c.pending.free()
	c.pending = nil
	return err
}
