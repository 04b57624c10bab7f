package bridge

import (
	"errors"
	"fmt"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// Each end beats this many times in a bridge's timeout.
const beatsPerTimeout = 4

var errSelf = errors.New("the bridge dials its own gateway; set peers to another gateway's bridge:// listener")

// hello needs n.changing.
func (c *conn) hello() *wire.Hello {
	n := c.network
	h := &wire.Hello{Gateway: n.opts.Name, Identity: n.broker.Identity(), Epoch: n.epoch}
	if c.bridge != nil {
		h.Settings, h.User, h.Password = c.bridge.Settings, c.bridge.User, c.bridge.Password
		for _, d := range n.dialers {
			h.Bridges = append(h.Bridges, d.bridge.Name)
		}
	} else if c.grants != nil {
		h.Settings.Limited, h.Settings.Granted = true, c.grants.Publish
	}
	return h
}

// join makes the connection its link's, once the peer has said who it is.
func (c *conn) join(payload []byte) error {
	n := c.network
	hello, err := wire.ReadHello(payload, c.bridge == nil)
	switch {
	case err != nil:
		return err
	case hello.Identity == n.broker.Identity() && hello.Epoch == n.epoch:
		return errSelf
	}
	settings := hello.Settings
	if c.bridge != nil {
		settings = c.bridge.Settings
	} else if err := c.login(&hello); err != nil {
		return err
	}
	if hello.Gateway == n.opts.Name {
		return fmt.Errorf("both gateways are named %q; give each its own name", n.opts.Name)
	}
	for c.link == nil && err == nil {
		var earlier *conn
		n.change(func() { earlier, err = c.claim(&hello, settings) })
		if earlier != nil {
			earlier.socket.Interrupt(errReplaced)
			<-earlier.closed
		}
	}
	if err != nil {
		return err
	}
	c.helloTimer.Stop()
	c.socket.SetIdleTimeout(settings.Timeout)
	return nil
}

// claim takes the link, or returns the connection that has to end first. The caller holds n.changing.
func (c *conn) claim(hello *wire.Hello, settings wire.Settings) (earlier *conn, err error) {
	n := c.network
	// The link's progress may count messages that were never stored, which the peer would delete.
	if n.broker.HasLostStore() {
		return nil, core.ErrStopped
	}
	if err := c.grant(hello, &settings); err != nil {
		return nil, err
	}
	if hello.Gateway == n.condemned {
		return nil, fmt.Errorf("%q is being forgotten by %q just now", hello.Gateway, n.opts.Name)
	}
	for _, l := range n.links {
		if l.conn != nil && l.peer == hello.Gateway && l.peerIdentity != hello.Identity {
			return nil, fmt.Errorf("another gateway named %q is linked to %q already; give each its own name", l.peer, n.opts.Name)
		}
	}
	if l := n.links[linkID(hello.Gateway, settings.Name, c.bridge != nil)]; l != nil && l.conn != nil {
		return l.conn, nil
	}
	// The link's note is in the log before the connection reads on, and so ahead of all that needs it.
	l := n.linkFor(hello, settings, c.bridge != nil)
	c.link, l.conn = l, c
	if c.bridge == nil {
		c.send(c.hello().Append(nil))
	}
	if l.sends() {
		c.sender = &sender{conn: c}
	}
	if l.receives() {
		c.receiver = newReceiver(c)
		c.send(wire.Append(nil, wire.TypeResume, l.progress.identity, l.progress.outbox, l.progress.received))
		c.sendFirstProbe()
		n.advertise()
		n.route(func(s *routing.State) routing.Work { return s.Listen(l.id, l.peer, settings.TTL) })
		c.send(wire.Append(nil, wire.TypeSynced))
	}
	c.beat(settings.Timeout / beatsPerTimeout)
	n.rewire()
	return nil, nil
}

// beat goes by a timer of its own, so that it goes on while the reader is held up.
func (c *conn) beat(interval time.Duration) {
	frame := wire.Append(nil, wire.TypeBeat)
	go func() {
		tick := time.NewTicker(interval)
		defer tick.Stop()
		for {
			select {
			case <-c.closed:
				return
			case <-tick.C:
				c.socket.Beat(frame)
			}
		}
	}()
}

// markUp is called when either direction has started.
func (c *conn) markUp() {
	if c.sender != nil && c.sender.outbox == nil || c.receiver != nil && !c.receiver.started || c.upAt.Load() != nil {
		return
	}
	c.upAt.Store(new(time.Now()))
	c.network.opts.Log.Info().Str("bridge", c.link.settings.Name).Str("peer", c.link.peer).Stringer("address", c.socket.RemoteAddr()).Msg("a link is up")
}

// leave ends the connection's part in its link. What it has received is on disk before another can take the link.
func (c *conn) leave(why error) {
	n, l := c.network, c.link
	n.change(func() {
		l.transient.Store(nil)
		n.mu.Lock()
		n.state.Unlisten(l.id)
		n.mu.Unlock()
		n.rewire()
	})
	c.giveUpProbes()
	l.acks.close()
	if c.receiver != nil {
		c.receiver.endBatch()
	}
	c.client.Close()
	_ = c.client.Sync() // if that fails, no connection can claim the link
	if c.receiver != nil {
		c.receiver.stop()
	}
	reason := describe(why)
	if !errors.Is(why, core.ErrStopped) && !errors.Is(why, errReplaced) && (c.upAt.Load() != nil || c.bridge == nil && n.refusals.isNew(l.id+reason)) {
		n.opts.Log.Warn().Str("bridge", l.settings.Name).Str("peer", l.peer).Str("reason", reason).Msg("a link is down")
	}
	n.change(func() { l.conn, l.reason = nil, reason })
	close(c.closed)
}

// describe leaves out what differs between two tries that failed for one reason.
func describe(err error) string {
	if transport.IsOrderly(err) {
		return "the connection was closed"
	}
	return err.Error()
}
