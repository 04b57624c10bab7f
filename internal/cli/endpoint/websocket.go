package endpoint

import (
	"context"
	"io"
	"net"

	"github.com/coder/websocket"
)

// A webSocket is the library's stream, but reads messages of both types, since STOMP comes in both.
type webSocket struct {
	net.Conn
	socket  *websocket.Conn
	message io.Reader
}

func newWebSocket(socket *websocket.Conn) *webSocket {
	return &webSocket{Conn: websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket: socket}
}

func (w *webSocket) Read(b []byte) (n int, err error) {
	for n == 0 && err == nil && len(b) > 0 {
		if w.message == nil {
			if _, w.message, err = w.socket.Reader(context.Background()); err != nil {
				return 0, err
			}
		}
		if n, err = w.message.Read(b); err == io.EOF { //nolint:errorlint // a wrapped one is the connection's end, not the message's
			w.message, err = nil, nil
		}
	}
	return n, err
}

// Close waits for nothing: the protocol inside has said its own goodbye.
func (w *webSocket) Close() error { return w.socket.CloseNow() }
