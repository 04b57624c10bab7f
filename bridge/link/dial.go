package link

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/protocols/transport"
)

const (
	minRedialDelay = 50 * time.Millisecond
	maxRedialDelay = 5 * time.Second
	// A link that has been up for stableTime is dialled again at once when it ends.
	stableTime = time.Second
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
	// Bridge never changes.
	Bridge *Bridge

	env      *Env
	connect  DialFunc
	nextPeer int
	failure  atomic.Pointer[string]

	stopped context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}
}

// NewDialer returns a Dialer that ends when ctx does. Its connection then ends with the context's cause.
func (env *Env) NewDialer(ctx context.Context, bridge *Bridge, connect DialFunc) *Dialer {
	d := &Dialer{Bridge: bridge, env: env, connect: connect, done: make(chan struct{})}
	d.stopped, d.stop = context.WithCancelCause(ctx)
	return d
}

// Stop ends the bridge's connection for a reason, and waits until Run has returned.
func (d *Dialer) Stop(reason error) {
	d.stop(reason)
	<-d.done
}

// Failure returns why the last round of the bridge's peers has ended, or "" during the first.
func (d *Dialer) Failure() string {
	if reason := d.failure.Load(); reason != nil {
		return *reason
	}
	return ""
}

// Run dials the bridge again and again, with a growing delay, until the Dialer is stopped.
func (d *Dialer) Run() {
	defer close(d.done)
	var delay time.Duration
	var logged string
	for {
		upFor, reason := d.tryPeers()
		if d.isOver() {
			return
		}
		d.failure.Store(&reason)
		if upFor > 0 {
			logged = ""
		} else if reason != logged {
			logged = reason
			d.env.Log.Warn().Str("bridge", d.Bridge.Name).Str("reason", reason).Msg("cannot open a link, and will keep trying")
		}
		if upFor >= stableTime {
			delay = 0
			continue
		}
		delay = min(max(delay*3/2, minRedialDelay), maxRedialDelay)
		if upFor > 0 { // a link that was up a moment ago is likely to be back soon
			delay = min(delay, stableTime/2)
		}
		select {
		case <-d.stopped.Done():
			return
		case <-time.After(delay - rand.N(delay/4)):
		}
	}
}

// isOver keeps a deposed member from dialling, since its Hello would end its successor's connection.
func (d *Dialer) isOver() bool { return d.stopped.Err() != nil || d.env.Broker.HasLostStore() }

// tryPeers dials each peer in turn, until a link has come up and ended again. upFor is 0 if none has come up.
func (d *Dialer) tryPeers() (upFor time.Duration, reason string) {
	peers := d.Bridge.Peers
	var failures []string
	for range peers {
		peer := peers[d.nextPeer]
		d.nextPeer = (d.nextPeer + 1) % len(peers)
		upFor, reason = d.dial(peer)
		if upFor > 0 {
			return upFor, peer + ": " + reason
		}
		failures = append(failures, peer+": "+reason)
	}
	return 0, strings.Join(failures, "; ")
}

// dial runs one connection to its end.
func (d *Dialer) dial(peer string) (upFor time.Duration, reason string) {
	if d.isOver() {
		return 0, core.ErrStopped.Error()
	}
	ctx, cancel := context.WithTimeout(d.stopped, d.Bridge.Timeout)
	socket, err := d.connect(ctx, d.Bridge, peer)
	cancel()
	if detail, ok := errors.AsType[*net.OpError](err); ok {
		err = detail.Err
	}
	if err != nil {
		return 0, err.Error()
	}
	c := d.env.newConn(transport.NewConn(socket), d.Bridge)
	unwatch := context.AfterFunc(d.stopped, func() { c.Socket.Interrupt(context.Cause(d.stopped)) })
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
