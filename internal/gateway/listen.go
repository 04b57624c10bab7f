package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/admin/console"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A listener is an open socket, and the goroutine that accepts from it. That goroutine closes done when it ends.
// A listener that shares another's socket has only its address.
type listener struct {
	address config.Listener
	closer  io.Closer
	done    chan struct{}
}

type listeners []*listener

func (ls listeners) close() {
	for _, l := range ls {
		if l.closer != nil {
			l.closer.Close()
			<-l.done
		}
	}
}

func (ls listeners) addresses() (addresses []config.Listener) {
	for _, l := range ls {
		addresses = append(addresses, l.address)
	}
	return addresses
}

// listenHTTP opens the listeners of the HTTP API, which stay open between terms.
func (g *Gateway) listenHTTP() error {
	for _, address := range g.settings.Load().Listen {
		if address.Scheme != protocols.HTTP.Name {
			continue
		}
		logins := &operators{gateway: g, rules: address.Rules}
		api := &admin.API{
			About: g.about, Active: g.serving, Metrics: g.metrics, Log: rateLimited(g.log),
			Operator: logins.authenticate, Sessions: logins,
			Origins: func() transport.Origins { return g.origins(address) }, Console: console.Handler(),
			Profiling: func() bool { return g.settings.Load().Profiling },
			Reload:    g.Reread, Upkeep: g.upkeep,
			Group: g.group,
		}
		if err := g.open(&g.httpListeners, address, g.serveHTTP(api.Handler(), true)); err != nil {
			g.httpListeners.close()
			return err
		}
	}
	return nil
}

// listen opens the listeners for clients and bridges.
func (t *term) listen() (err error) {
	g := t.gateway
	t.poller, err = transport.NewPoller()
	if err != nil {
		return err
	}
	addresses := g.settings.Load().Listen
	for i, address := range addresses {
		first := slices.IndexFunc(addresses, address.SharesSocketWith)
		switch {
		case address.Scheme == protocols.HTTP.Name: // These stay open between terms.
		case first >= 0 && first < i: // The socket is open already.
			t.listeners = append(t.listeners, &listener{address: address})
		case first >= 0:
			err = g.open(&t.listeners, address, t.accept(t.openWireOrBridge(address, addresses[first])))
		case address.Scheme == protocols.WebSocket.Name:
			err = g.open(&t.listeners, address, g.serveHTTP(t.webSocketHandler(address), false))
		default:
			err = g.open(&t.listeners, address, t.accept(t.server(address)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// server returns what serves the connections of a listener that has one protocol.
func (t *term) server(address config.Listener) func(*transport.Conn) {
	entry, serve := &transport.Entry{Listener: address.Rules}, t.adapters[address.Scheme].serve
	if address.Scheme == protocols.Bridge.Name {
		serve = t.network.Load().Serve
	}
	return func(conn *transport.Conn) {
		conn.SetEntry(entry)
		serve(conn)
	}
}

// openWireOrBridge tells apart two listeners that share a socket, given in either order. OpenWire begins with a short length, and a bridge with text.
func (t *term) openWireOrBridge(one, other config.Listener) func(*transport.Conn) {
	servers := map[string]func(*transport.Conn){one.Scheme: t.server(one), other.Scheme: t.server(other)}
	return t.serveByFirstByte(func(first byte) func(*transport.Conn) {
		if first == 0 {
			return servers[protocols.OpenWire.Name]
		}
		return servers[protocols.Bridge.Name]
	})
}

func (g *Gateway) origins(address config.Listener) transport.Origins {
	s := g.settings.Load()
	return transport.Origins{Allowed: s.AllowedOrigins, Loopback: address.Loopback(), Anonymous: s.users.Open() || address.Rules.AnonymousRole != ""}
}

// A service prepares to serve a socket. Its run function then serves until the closer is closed.
type service func(net.Listener) (run func(), closer io.Closer)

func (g *Gateway) open(into *listeners, address config.Listener, serve service) error {
	socket, err := net.Listen("tcp", address.Address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the port is in use; stop the program that uses it, or choose another port with --listen", address)
	}
	if err != nil {
		if detail, ok := errors.AsType[*net.OpError](err); ok {
			err = detail.Err
		}
		return fmt.Errorf("cannot listen on %s: %w; choose another address with --listen", address, err)
	}
	host, _, _ := net.SplitHostPort(address.Address)
	address.Address = net.JoinHostPort(host, strconv.Itoa(socket.Addr().(*net.TCPAddr).Port))
	run, closer := serve(g.layer(socket.(*net.TCPListener), address))
	l := &listener{address, closer, make(chan struct{})}
	*into = append(*into, l)
	go func() {
		defer close(l.done)
		run()
	}()
	return nil
}

func (t *term) accept(serve func(*transport.Conn)) service {
	return func(socket net.Listener) (func(), io.Closer) {
		return func() { t.acceptAll(socket, serve) }, socket
	}
}

func (t *term) acceptAll(socket net.Listener, serve func(*transport.Conn)) {
	var pause time.Duration
	for {
		nc, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// The likeliest cause is that the system is out of file descriptors. It gives no signal when some are free
			// again.
			pause = min(max(2*pause, 5*time.Millisecond), 500*time.Millisecond)
			t.gateway.clientLog.Error().Err(err).Dur("retry_in", pause).Msg("cannot accept a connection")
			time.Sleep(pause)
			continue
		}
		pause = 0
		t.start(transport.NewConn(nc), t.afterHandshake(nc, serve))
	}
}

func (g *Gateway) serveHTTP(handler http.Handler, keepAlive bool) service {
	return func(socket net.Listener) (func(), io.Closer) {
		server := &http.Server{
			Handler: handler, ReadTimeout: g.settings.Load().Limits.ConnectTimeout, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
			MaxHeaderBytes: 256 << 10, ErrorLog: log.New(httpErrorLog{g.clientLog}, "", 0),
		}
		server.SetKeepAlivesEnabled(keepAlive)
		// Serve returns only when the server is closed.
		return func() { _ = server.Serve(socket) }, server
	}
}

// An httpErrorLog passes the log lines of net/http to the gateway's log. It gives them a level, without which they
// would not be rate-limited, and quotes them, since they may contain a client's text.
type httpErrorLog struct{ log zerolog.Logger }

func (s httpErrorLog) Write(line []byte) (int, error) {
	s.log.Warn().Str("error", strings.TrimSpace(string(line))).Msg("closed an HTTP connection")
	return len(line), nil
}

func (t *term) start(conn *transport.Conn, serve func(*transport.Conn)) {
	conn.SetBudget(&t.gateway.budget)
	conn.SetPoller(t.poller)
	t.conns.start(conn, serve)
}

// layer wraps a socket in the limit on file descriptors, and then in the PROXY protocol and TLS if its address asks
// for them.
func (g *Gateway) layer(socket *net.TCPListener, address config.Listener) net.Listener {
	limited := &limitedListener{TCPListener: socket, sockets: g.sockets, maxSockets: maxSockets(), onFull: g.reportNoDescriptors}
	if address.Scheme == protocols.HTTP.Name {
		limited.maxSockets += httpReserve
	}
	var l net.Listener = limited
	if (address.Proxy || address.TLS) && address.Scheme != protocols.HTTP.Name {
		l = bottomListener{l}
	}
	if address.Proxy {
		l = &proxyproto.Listener{
			Listener: l, ReadHeaderTimeout: g.settings.Load().Limits.ConnectTimeout,
			ConnPolicy: func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) { return proxyproto.REQUIRE, nil },
		}
	}
	if !address.TLS {
		return l
	}
	// Each handshake reads the current settings, so that a reload needs no new listener.
	secure := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		server := g.settings.Load().serverTLS[address.SocketOptions]
		if address.MaxRecordSize != 0 && slices.Contains(hello.SupportedVersions, tls.VersionTLS12) {
			server = server.Clone()
			server.MaxVersion = tls.VersionTLS12 // Only this version's handshake can be cut into small records.
		}
		return server, nil
	}}
	if address.MaxRecordSize != 0 {
		return smallRecordListener{Listener: l, gateway: g, secure: secure, maxSize: address.MaxRecordSize}
	}
	return tls.NewListener(l, secure)
}

// A smallRecordListener is a TLS listener that has a max_record_size.
type smallRecordListener struct {
	net.Listener
	gateway *Gateway
	secure  *tls.Config
	maxSize int
}

func (l smallRecordListener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return transport.ServeSmallRecords(nc, l.secure, l.maxSize, l.gateway.settings.Load().Limits.ConnectTimeout), nil
}

// A bottomListener prepares each connection that it accepts for carrying TLS or the PROXY protocol. See transport.Bottom.
type bottomListener struct{ net.Listener }

func (l bottomListener) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return transport.Bottom(nc), nil
}

func (g *Gateway) reportNoDescriptors() {
	g.clientLog.Warn().Int64("connections", g.sockets.count()).
		Msg("new connections must wait, because the remaining file descriptors are reserved for the store; raise the process's limit with ulimit -n")
	if t := g.active.Load(); t != nil {
		t.broker.Refusals[limit.Descriptors].Add(1)
	}
}

// afterHandshake wraps serve so that it first waits for a connection's PROXY header and TLS handshake. A failure of
// those is then logged as what it is, and not as an error of the protocol.
func (t *term) afterHandshake(nc net.Conn, serve func(*transport.Conn)) func(*transport.Conn) {
	if _, plain := nc.(*transport.TCPConn); plain {
		return serve
	}
	return func(conn *transport.Conn) {
		ctx, cancel := context.WithTimeout(t.ended, t.gateway.settings.Load().Limits.ConnectTimeout)
		stop := context.AfterFunc(ctx, func() { nc.Close() })
		var err error
		if secured, ok := nc.(transport.TLSConn); ok {
			err = secured.HandshakeContext(ctx)
		} else {
			_, err = nc.Read(nil)
		}
		wasClosed := !stop()
		if err == nil && wasClosed {
			err = net.ErrClosed
		}
		if err == nil {
			cancel()
			serve(conn)
			return
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = limit.ConnectTimeout.Errorf("the handshake was not finished within limits.connect_timeout")
		}
		if !errors.Is(err, io.EOF) && t.ended.Err() == nil {
			t.broker.Refusals.Note(err)
			t.gateway.clientLog.Warn().Stringer("client", nc.RemoteAddr()).Err(err).Msg("closed a connection whose TLS handshake or PROXY header failed")
		}
		cancel()
		conn.Close()
	}
}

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
		conn.SetEntry(&transport.Entry{Listener: address.Rules, Token: transport.BearerToken(r.Header.Get("Authorization"))})
		if p := protocols.ForSubprotocol(subprotocol); p != nil {
			t.start(conn, t.adapters[p.Name].serve)
		} else {
			t.start(conn, t.serveByFirstByte(func(first byte) func(*transport.Conn) {
				return t.adapters[protocols.ForFirstByte(first).Name].serve
			}))
		}
	}
}

// serveByFirstByte returns what serves a connection whose protocol shows only in the first byte that it sends.
func (t *term) serveByFirstByte(choose func(first byte) func(*transport.Conn)) func(*transport.Conn) {
	return func(conn *transport.Conn) {
		timer := time.AfterFunc(t.gateway.settings.Load().Limits.ConnectTimeout, func() { conn.Interrupt(transport.ErrIdle) })
		first, err := conn.Peek()
		timer.Stop()
		if err != nil {
			conn.Close()
			return
		}
		choose(first)(conn)
	}
}
