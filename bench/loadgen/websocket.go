//go:build linux

package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

func overWebSocket(_ *options, s *socket) (net.Conn, error) {
	under := newBatched(s)
	client := &http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return under, nil },
	}}
	//nolint:bodyclose // the WebSocket owns the response's body
	ws, _, err := websocket.Dial(context.Background(), "ws://"+s.RemoteAddr().String()+"/mqtt",
		&websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"mqtt"}})
	if err != nil {
		return nil, err
	}
	return layered{under, &webSocket{conn: ws, input: under.input}}, nil
}

// A webSocket is the byte stream of a WebSocket's binary messages. It parses the frames itself, because brokers send a
// frame for each packet, and the library's reader is slower than they are.
type webSocket struct {
	conn  *websocket.Conn
	input *bufio.Reader
	left  int // of the current frame
}

func (ws *webSocket) Write(b []byte) (int, error) {
	return len(b), ws.conn.Write(context.Background(), websocket.MessageBinary, b)
}

func (ws *webSocket) Read(b []byte) (int, error) {
	for ws.left == 0 {
		if err := ws.nextFrame(); err != nil {
			return 0, err
		}
	}
	n, err := ws.input.Read(b[:min(len(b), ws.left)])
	ws.left -= n
	return n, err
}

func (ws *webSocket) nextFrame() error {
	const opcodeBits, closeFrame, length16, length64 = 0x0f, 8, 126, 127
	head, err := ws.take(2)
	if err != nil {
		return err
	}
	opcode, length := head>>8&opcodeBits, head&0x7f
	switch length {
	case length16:
		length, err = ws.take(2)
	case length64:
		length, err = ws.take(8)
	}
	switch {
	case err != nil:
	case opcode == closeFrame || length < 0:
		err = io.EOF
	case opcode > closeFrame: // a ping or a pong
		_, err = ws.input.Discard(length)
	default:
		ws.left = length
	}
	return err
}

// take reads a big-endian number of so many bytes.
func (ws *webSocket) take(size int) (number int, err error) {
	for range size {
		b, err := ws.input.ReadByte()
		if err != nil {
			return 0, err
		}
		number = number<<8 | int(b)
	}
	return number, nil
}
