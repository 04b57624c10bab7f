package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/pires/go-proxyproto"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// layer puts on a socket what its address asks for: the PROXY protocol, and TLS over that.
func (g *Gateway) layer(socket *net.TCPListener, address config.Listener) net.Listener {
	limited := &rationedListener{TCPListener: socket, open: &g.sockets, allowance: socketAllowance(), full: g.noteNoDescriptors}
	if address.Scheme == protocols.HTTP.Name {
		limited.allowance += webDescriptors
	}
	var l net.Listener = limited
	if address.Proxy {
		l = &proxyproto.Listener{
			Listener: l, ReadHeaderTimeout: g.settings.Load().Limits.ConnectTimeout,
			ConnPolicy: func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) { return proxyproto.REQUIRE, nil },
		}
	}
	if !address.TLS {
		return l
	}
	if address.Scheme != protocols.HTTP.Name {
		l = underTLS{l}
	}
	// Each handshake asks again, so that a reload needs no new listener.
	return tls.NewListener(l, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return g.settings.Load().serving, nil }})
}

type underTLS struct{ net.Listener }

func (l underTLS) Accept() (net.Conn, error) {
	nc, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return transport.UnderTLS(nc), nil
}

func (g *Gateway) noteNoDescriptors() {
	g.clientLog.Warn().Int64("connections", g.sockets.Load()).
		Msg("new connections wait, because the remaining file descriptors are kept for the store; raise the process's limit with ulimit -n")
	if t := g.active.Load(); t != nil {
		t.broker.Refusals[limit.Descriptors].Add(1)
	}
}

// afterGreeting has serve wait for a connection's PROXY header and TLS handshake, so that a fault in those is logged as such.
func (t *term) afterGreeting(nc net.Conn, serve func(*transport.Conn)) func(*transport.Conn) {
	if _, plain := nc.(*countedConn); plain {
		return serve
	}
	return func(conn *transport.Conn) {
		ctx, cancel := context.WithTimeout(t.ended, t.gateway.settings.Load().Limits.ConnectTimeout)
		stop := context.AfterFunc(ctx, func() { nc.Close() })
		var err error
		if secured, ok := nc.(*tls.Conn); ok {
			err = secured.HandshakeContext(ctx)
		} else {
			_, err = nc.Read(nil)
		}
		if stop(); err == nil {
			cancel()
			serve(conn)
			return
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = limit.ConnectTimeout.Errorf("it was not finished within limits.connect_timeout")
		}
		if !errors.Is(err, io.EOF) && t.ended.Err() == nil {
			t.broker.Refusals.Note(err)
			t.gateway.clientLog.Warn().Stringer("client", nc.RemoteAddr()).Err(err).Msg("closed a connection whose TLS handshake or PROXY header failed")
		}
		cancel()
		conn.Close()
	}
}
