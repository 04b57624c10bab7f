package gateway

import (
	"net/http"
	"time"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// webSocketHandler serves every protocol that has a subprotocol, on any path.
func (t *term) webSocketHandler(address config.Listener) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := t.gateway.origins(address).CheckOrigin(r); err != nil {
			t.gateway.clientLog.Warn().Str("client", r.RemoteAddr).Err(err).Msg("refused a WebSocket")
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		conn, subprotocol, err := transport.Upgrade(w, r, protocols.Subprotocols())
		if err != nil {
			t.gateway.clientLog.Warn().Str("client", r.RemoteAddr).Err(err).Msg("refused a WebSocket")
			return
		}
		if p := protocols.ForSubprotocol(subprotocol); p != nil {
			t.start(conn, t.adapters[p.Name].serve)
		} else {
			t.start(conn, t.serveByFirstByte)
		}
	}
}

// serveByFirstByte tells the protocols apart by the first byte, for a client that named no subprotocol.
func (t *term) serveByFirstByte(conn *transport.Conn) {
	timer := time.AfterFunc(t.gateway.settings.Load().Limits.ConnectTimeout, func() { conn.Interrupt(transport.ErrIdle) })
	first, err := conn.Peek()
	timer.Stop()
	if err != nil {
		conn.Close()
		return
	}
	t.adapters[protocols.ForFirstByte(first).Name].serve(conn)
}
