package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"github.com/trestle-mq/trestle/bridge/redial"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/transport"
)

func peerURLs(b config.Bridge) (urls []string) {
	for _, peer := range b.Peers {
		urls = append(urls, peer.String())
	}
	return urls
}

// dial connects to a peer of any kind of bridge. It reads the current settings, so that a reconnect uses the latest certificates.
func (g *Gateway) dial(ctx context.Context, bridge, url string) (net.Conn, error) {
	s := g.settings.Load()
	peer, found := s.peer(bridge, url)
	if !found { // a reload has removed it, and is about to stop its bridge
		return nil, core.ErrStopped
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", peer.Address)
	if err == nil && peer.TLS {
		socket, err = secure(ctx, socket, peer, s.bridgeTLS[bridge])
	}
	if err == nil && peer.Scheme == protocols.WebSocket.Name {
		socket, err = upgrade(ctx, socket, peer)
	}
	return socket, err
}

func (s *settings) peer(bridge, url string) (_ config.Listener, found bool) {
	for _, b := range s.Bridges {
		for _, peer := range b.Peers {
			if b.Name == bridge && peer.String() == url {
				return peer, true
			}
		}
	}
	return config.Listener{}, false
}

// secure runs a client's TLS handshake. If that fails, it closes the socket.
func secure(ctx context.Context, socket net.Conn, peer config.Listener, settings *tls.Config) (net.Conn, error) {
	settings = settings.Clone()
	host, _, _ := net.SplitHostPort(peer.Address)
	settings.ServerName = cmp.Or(settings.ServerName, host)
	secured := tls.Client(transport.Bottom(socket), settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, fmt.Errorf("the TLS handshake failed: %s; check the bridge's ca and server_name, and that the peer listens with TLS", redial.Describe(err))
	}
	return secured, nil
}

// upgrade turns a socket into a WebSocket that carries MQTT. If that fails, it closes the socket.
func upgrade(ctx context.Context, socket net.Conn, peer config.Listener) (net.Conn, error) {
	client := &http.Client{
		Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return socket, nil }},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	// The URL says ws in any case, since the socket has its TLS already.
	//nolint:bodyclose // the library closes it
	ws, _, err := websocket.Dial(ctx, "ws://"+peer.Address+peer.Path, &websocket.DialOptions{HTTPClient: client, Subprotocols: protocols.MQTT.Subprotocols[:1]})
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("the WebSocket handshake failed: %s; check the path and the port in peers", redial.Describe(err))
	}
	return webSocket{websocket.NetConn(context.WithoutCancel(ctx), ws, websocket.MessageBinary), ws}, nil
}

// A webSocket closes at once, since the closing handshake would wait for a peer that may have gone.
type webSocket struct {
	net.Conn
	ws *websocket.Conn
}

func (w webSocket) Close() error { return w.ws.CloseNow() }
