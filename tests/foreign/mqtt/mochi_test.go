package mqtt_test

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/coder/websocket"
	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
)

// alpn is the protocol that a bridge must name to mochi's TLS listener.
const alpn = "x-amzn-mqtt-ca"

// A guard is mochi's hook for logins and rights.
type guard struct {
	mochi.HookBase
	options peerOptions
}

func (*guard) Provides(event byte) bool {
	return event == mochi.OnConnectAuthenticate || event == mochi.OnACLCheck
}

func (g *guard) OnConnectAuthenticate(_ *mochi.Client, p packets.Packet) bool {
	return string(p.Connect.Password) == g.options.password
}

func (g *guard) OnACLCheck(_ *mochi.Client, topic string, writes bool) bool {
	return !g.options.deniesSecret || !writes || topic != "secret"
}

// startMochi is a broker. The sockets are the test's own, so that they can end with no goodbye.
func startMochi(t *testing.T, o peerOptions) (forClients, forBridge string, kill func()) {
	limits := mochi.NewDefaultServerCapabilities()
	limits.MaximumPacketSize = uint32(o.maxPacketSize)
	if o.maxInFlight != 0 {
		limits.ReceiveMaximum = uint16(o.maxInFlight)
	}
	if o.onlyQoS0 {
		limits.MaximumQos = 0
	}
	server := mochi.New(&mochi.Options{Capabilities: limits, Logger: slog.New(slog.DiscardHandler)})
	if err := server.AddHook(&guard{options: o}, nil); err != nil {
		t.Fatal(err)
	}
	running, cancel := context.WithCancel(context.Background())
	serve := func(conn net.Conn) {
		defer context.AfterFunc(running, func() { conn.Close() })()
		_ = server.EstablishConnection("test", conn) // Every connection ends with an error.
	}
	var workers sync.WaitGroup
	listen := func(settings *tls.Config) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		context.AfterFunc(running, func() { listener.Close() })
		workers.Go(func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				if settings != nil {
					conn = tls.Server(conn, settings)
				}
				workers.Go(func() { serve(conn) })
			}
		})
		return listener.Addr().String()
	}

	forClients = listen(nil)
	forBridge = forClients
	if o.authority != nil {
		forBridge = listen(serverTLS(o.authority))
	}
	if o.webSocket {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}})
			if err == nil && ws.Subprotocol() == "mqtt" {
				serve(websocket.NetConn(running, ws, websocket.MessageBinary))
			}
		}))
		t.Cleanup(web.Close)
		forBridge = web.Listener.Addr().String()
	}
	return forClients, forBridge, func() {
		cancel()
		workers.Wait()
	}
}

// serverTLS requires a client certificate and alpn.
func serverTLS(authority *certtest.Authority) *tls.Config {
	settings := authority.Client(authority.Issue("peer"))
	settings.ClientAuth, settings.ClientCAs, settings.NextProtos = tls.RequireAndVerifyClientCert, settings.RootCAs, []string{alpn}
	settings.VerifyConnection = func(state tls.ConnectionState) error {
		if state.NegotiatedProtocol != alpn {
			return errors.New("the client named no protocol")
		}
		return nil
	}
	return settings
}
