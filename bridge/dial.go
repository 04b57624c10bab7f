package bridge

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/protocols/transport"
)

const (
	shortestRedial = 50 * time.Millisecond
	longestRedial  = 5 * time.Second
	// A link that ends sooner than this is dialled as if it had never come up.
	steadyTime = time.Second
)

// A dialer keeps one bridge's link up.
type dialer struct {
	network *Network
	bridge  *Bridge
	reason  atomic.Pointer[string] // why the last round of its peers failed

	stopped context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}
}

func (n *Network) newDialer(b *Bridge) *dialer {
	d := &dialer{network: n, bridge: b, done: make(chan struct{})}
	d.stopped, d.stop = context.WithCancelCause(n.stopped)
	return d
}

func (d *dialer) run() {
	defer close(d.done)
	n, peers := d.network, d.bridge.Peers
	var delay time.Duration
	var logged string
	for next := 0; ; {
		var reasons []string
		var upFor time.Duration
		for wasUp := false; len(reasons) < len(peers) && !wasUp; next = (next + 1) % len(peers) {
			var reason string
			upFor, wasUp, reason = d.dial(peers[next])
			if reasons = append(reasons, peers[next]+": "+reason); wasUp {
				reasons, logged = reasons[len(reasons)-1:], ""
			}
		}
		if d.isOver() {
			return
		}
		reason := strings.Join(reasons, "; ")
		if d.reason.Store(&reason); upFor == 0 && reason != logged {
			logged = reason
			n.opts.Log.Warn().Str("bridge", d.bridge.Name).Str("reason", reason).Msg("cannot open a link, and will keep trying")
		}
		if upFor >= steadyTime {
			delay = 0
			continue
		}
		// A link that was up a moment ago is likely to be back soon.
		if delay = min(max(delay*3/2, shortestRedial), longestRedial); upFor > 0 {
			delay = min(delay, steadyTime/2)
		}
		select {
		case <-d.stopped.Done():
			return
		case <-time.After(delay - rand.N(delay/4)):
		}
	}
}

// isOver keeps a deposed member from dialling, since its Hello would end its successor's connection.
func (d *dialer) isOver() bool { return d.stopped.Err() != nil || d.network.broker.HasLostStore() }

// dial runs one connection to its end.
func (d *dialer) dial(peer string) (upFor time.Duration, wasUp bool, reason string) {
	if d.isOver() {
		return 0, false, core.ErrStopped.Error()
	}
	n := d.network
	ctx, cancel := context.WithTimeout(d.stopped, d.bridge.Timeout)
	nc, err := n.opts.Dial(ctx, d.bridge, peer)
	cancel()
	if err != nil {
		if detail, ok := errors.AsType[*net.OpError](err); ok {
			err = detail.Err
		}
		return 0, false, err.Error()
	}
	c := &conn{network: n, socket: transport.NewConn(nc), bridge: d.bridge}
	defer context.AfterFunc(d.stopped, func() {
		if n.stopped.Err() != nil {
			c.socket.Interrupt(core.ErrStopped)
		}
		c.socket.Interrupt(context.Cause(d.stopped))
	})()
	err = c.run(d.bridge.Timeout)
	if since := c.upAt.Load(); since != nil {
		return max(time.Since(*since), 1), true, describe(err)
	}
	if transport.IsOrderly(err) && !c.hasPreamble {
		return 0, false, "the connection was closed before the peer answered as a bridge; check that this is a gateway's bridge:// listener"
	}
	return 0, false, describe(err)
}
