package link

import (
	"context"
	"net"
	"time"

	"github.com/trestle-mq/trestle/bridge/redial"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A Bridge is a link that this gateway dials.
type Bridge struct {
	wire.Settings
	// Peers are tried in turn. They are the addresses of one gateway, or of the members of one failover group.
	Peers          []string
	User, Password string
}

// A DialFunc connects to one of a bridge's Peers.
type DialFunc func(ctx context.Context, bridge *Bridge, peer string) (net.Conn, error)

// A Dialer keeps one bridge's link up.
type Dialer struct {
	*redial.Loop
	// Bridge never changes.
	Bridge *Bridge

	env     *Env
	connect DialFunc
}

// NewDialer returns a Dialer that ends when ctx does. Its connection then ends with the context's cause.
func (env *Env) NewDialer(ctx context.Context, bridge *Bridge, connect DialFunc) *Dialer {
	d := &Dialer{Bridge: bridge, env: env, connect: connect}
	d.Loop = redial.New(ctx, redial.Options{
		Bridge: bridge.Name, Log: env.Log, Peers: bridge.Peers, Serve: d.serve,
		IsDeposed: func() bool { return env.Broker.HasLostStore() },
	})
	return d
}

// serve runs one connection to its end.
func (d *Dialer) serve(ctx context.Context, peer string) (upFor time.Duration, reason string) {
	dialling, cancel := context.WithTimeout(ctx, d.Bridge.Timeout)
	socket, err := d.connect(dialling, d.Bridge, peer)
	cancel()
	if err != nil {
		return 0, redial.Describe(err)
	}
	c := d.env.newConn(transport.NewConn(socket), d.Bridge)
	unwatch := context.AfterFunc(ctx, func() { c.Socket.Interrupt(context.Cause(ctx)) })
	defer unwatch()
	err = c.run(d.Bridge.Timeout)
	switch {
	case c.IsUp():
		return max(time.Since(*c.upAt.Load()), 1), Describe(err)
	case transport.IsOrderly(err) && !c.hasPreamble:
		return 0, "the connection was closed before the peer answered as a bridge; check that this is a gateway's bridge:// listener"
	default:
		return 0, Describe(err)
	}
}
