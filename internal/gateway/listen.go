package gateway

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/admin/console"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/transport"
)

type listener struct {
	address config.Listener
	closer  io.Closer
	done    chan struct{}
}

type listeners []*listener

func (ls listeners) close() {
	for _, l := range ls {
		l.closer.Close()
		<-l.done
	}
}

func (ls listeners) addresses() (addresses []config.Listener) {
	for _, l := range ls {
		addresses = append(addresses, l.address)
	}
	return addresses
}

func (g *Gateway) listenOnWeb() error {
	for _, address := range g.settings.Load().Listen {
		if address.Scheme != protocols.HTTP.Name {
			continue
		}
		api := &admin.API{
			About: g.about, Active: g.serving, Operator: authority{g}.operator, Metrics: g.metrics, Log: rationed(g.log),
			Origins: func() transport.Origins { return g.origins(address) }, Console: console.Handler(),
			Profiling: func() bool { return g.settings.Load().Profiling },
		}
		if err := g.open(&g.web, address, g.serveHTTP(api.Handler(), true)); err != nil {
			g.web.close()
			return err
		}
	}
	return nil
}

func (t *term) listen() (err error) {
	g := t.gateway
	for _, address := range g.settings.Load().Listen {
		switch address.Scheme {
		case protocols.HTTP.Name: // these stay open between terms
		case protocols.Bridge.Name:
			err = g.open(&t.listeners, address, t.accept(t.network.Load().Serve))
		case protocols.WebSocket.Name:
			err = g.open(&t.listeners, address, g.serveHTTP(t.webSocketHandler(address), false))
		default:
			err = g.open(&t.listeners, address, t.accept(t.adapters[address.Scheme].serve))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Gateway) origins(address config.Listener) transport.Origins {
	s := g.settings.Load()
	return transport.Origins{Allowed: s.AllowedOrigins, Loopback: address.Loopback(), Anonymous: s.users.Open()}
}

// A service returns what serves a socket until the closer is closed.
type service func(net.Listener) (run func(), closer io.Closer)

func (g *Gateway) open(into *listeners, address config.Listener, serve service) error {
	socket, err := net.Listen("tcp", address.Address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the port is in use; stop what has it, or choose another with --listen", address)
	} else if err != nil {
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
		} else if err != nil {
			// Most likely there are no descriptors left, and some will be freed.
			pause = min(max(2*pause, 5*time.Millisecond), 500*time.Millisecond)
			t.gateway.clientLog.Error().Err(err).Dur("retry_in", pause).Msg("cannot accept a connection")
			time.Sleep(pause)
			continue
		}
		pause = 0
		t.start(transport.NewConn(nc), t.afterGreeting(nc, serve))
	}
}

func (g *Gateway) serveHTTP(handler http.Handler, keepAlive bool) service {
	return func(socket net.Listener) (func(), io.Closer) {
		server := &http.Server{
			Handler: handler, ReadTimeout: g.settings.Load().Limits.ConnectTimeout, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
			MaxHeaderBytes: 256 << 10, ErrorLog: log.New(serverFaults{g.clientLog}, "", 0),
		}
		server.SetKeepAlivesEnabled(keepAlive)
		return func() { _ = server.Serve(socket) }, server // it returns only when it is closed
	}
}

// serverFaults gives net/http's lines a level, without which they would not be rationed, and quotes what a client has put in them.
type serverFaults struct{ log zerolog.Logger }

func (s serverFaults) Write(line []byte) (int, error) {
	s.log.Warn().Str("error", strings.TrimSpace(string(line))).Msg("closed an HTTP connection")
	return len(line), nil
}

func (t *term) start(conn *transport.Conn, serve func(*transport.Conn)) {
	conn.SetBudget(&t.gateway.budget)
	t.conns.start(conn, serve)
}
