package gatewaytest

import (
	"context"
	"net"
	"testing"

	"github.com/coder/websocket"
)

// A WebSocket is a client that shows the bounds and types of messages.
type WebSocket struct {
	*websocket.Conn
	t testing.TB
}

// WebSocket connects to the ws listener. The connection is closed when the test ends.
func (g *Gateway) WebSocket(path string, subprotocols ...string) *WebSocket {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), Timeout)
	defer cancel()
	//nolint:bodyclose // the connection owns the body
	conn, _, err := websocket.Dial(ctx, "ws://"+g.Addr("ws")+path, &websocket.DialOptions{Subprotocols: subprotocols})
	if err != nil {
		g.t.Fatal(err)
	}
	conn.SetReadLimit(-1)
	g.t.Cleanup(func() { _ = conn.CloseNow() })
	return &WebSocket{conn, g.t}
}

// Send writes each piece as a message of its own.
func (ws *WebSocket) Send(kind websocket.MessageType, pieces ...string) {
	ws.t.Helper()
	ctx, cancel := context.WithTimeout(ws.t.Context(), Timeout)
	defer cancel()
	for _, piece := range pieces {
		if err := ws.Write(ctx, kind, []byte(piece)); err != nil {
			ws.t.Fatalf("writing %.100q: %v", piece, err)
		}
	}
}

// Next requires the next message to be of this kind, and returns it.
func (ws *WebSocket) Next(want websocket.MessageType) string {
	ws.t.Helper()
	ctx, cancel := context.WithTimeout(ws.t.Context(), Timeout)
	defer cancel()
	kind, data, err := ws.Read(ctx)
	if err != nil || kind != want {
		ws.t.Fatalf("got %s %.200q and error %v, want %s", kind, data, err, want)
	}
	return string(data)
}

// Stream turns the WebSocket into a connection for NewSTOMP or NewMQTT.
func (ws *WebSocket) Stream() net.Conn {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		for {
			_, data, err := ws.Read(context.Background())
			if err == nil {
				_, err = far.Write(data)
			}
			if err != nil {
				return
			}
		}
	}()
	return webSocketStream{near, ws.Conn}
}

// A webSocketStream reads through a pipe, because the library closes a connection whose read times out.
type webSocketStream struct {
	net.Conn
	ws *websocket.Conn
}

func (s webSocketStream) Write(b []byte) (int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	if err := s.ws.Write(ctx, websocket.MessageBinary, b); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (s webSocketStream) Close() error {
	s.Conn.Close()
	return s.ws.CloseNow()
}
