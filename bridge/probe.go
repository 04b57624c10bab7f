package bridge

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
)

// A gateway learns that its new demand has taken effect by an echo. A Probe goes just ahead of the Update on each link, and each
// gateway sends one ahead of the Updates that it passes on. It answers Heard when it has stored the demand and
// those behind it have answered so, and Fetched when the retained values that they all sent for it have been passed back.

// probeTimeout bounds the wait for both answers.
const probeTimeout = time.Second

// A countdown calls done when all that it waits for has happened.
type countdown struct {
	left atomic.Int32
	done func()
}

func (c *countdown) add() { c.left.Add(1) }

func (c *countdown) tick() {
	if c.left.Add(-1) == 0 {
		c.done()
	}
}

// An echo gathers the answers to the probes of one update.
type echo struct {
	heard, fetched countdown
	hasValues      atomic.Bool // some gateway has sent retained values
}

// routeProbed is route for an event that changes a gateway's description. The echo waits for the peers that are told
// of that, for the backfills that it starts, and for the commit of all that the network has staged.
func (n *Network) routeProbed(gateway string, e *echo, event func(*routing.State) routing.Work) {
	e.heard.add()
	e.fetched.add()
	backfills := n.routeWith(event, func(c *conn, u *routing.Update) {
		if u.Gateway == gateway {
			c.sendProbe(e)
		}
	})
	for _, b := range backfills {
		if b.gateway == gateway {
			n.backfills.notify(b, e)
		}
	}
	n.client.After(func() {
		e.heard.tick()
		e.fetched.tick()
	})
}

// takeProbe is for a Probe, which asks about the next update. The first on a connection only asks for an answer.
func (c *conn) takeProbe(id uint64) {
	c.nextProbe = id
	if id == 0 {
		c.socket.Tell(wire.Append(nil, wire.TypeHeard, id), errNotReading)
	}
}

// answering returns an echo that answers a probe of a gateway's update.
func (c *conn) answering(id uint64, gateway string) *echo {
	e := new(echo)
	e.heard.done = func() { c.socket.Tell(wire.Append(nil, wire.TypeHeard, id), errNotReading) }
	e.fetched.done = func() {
		if !e.hasValues.Load() {
			c.socket.Tell(wire.Append(nil, wire.TypeFetched, id, 0), errNotReading)
			return
		}
		c.network.afterSent(gateway, func() { c.socket.Tell(wire.Append(nil, wire.TypeFetched, id, 1), errNotReading) })
	}
	return e
}

// probes are those of one connection that have not had both answers.
type probes struct {
	mu sync.Mutex
	// answers says that the peer answers in time. One that does not is sent no probe, so that
	// a link that has gone silent delays only the first subscriptions. Any late answer ends that.
	answers bool
	closed  bool
	lastID  uint64
	open    map[uint64]*openProbe
}

type openProbe struct {
	echo  *echo
	heard bool
	timer *time.Timer
}

// sendFirstProbe finds out whether the peer answers probes at all, which are optional in the protocol.
func (c *conn) sendFirstProbe() { c.send(wire.Append(nil, wire.TypeProbe, 0)) }

func (c *conn) sendProbe(e *echo) {
	p := &c.probes
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.answers {
		return
	}
	if p.open == nil {
		p.open = map[uint64]*openProbe{}
	}
	p.lastID++
	id := p.lastID
	e.heard.add()
	e.fetched.add()
	p.open[id] = &openProbe{echo: e, timer: time.AfterFunc(probeTimeout, func() { c.probeFetched(id, true) })}
	c.socket.Tell(wire.Append(nil, wire.TypeProbe, id), errNotReading)
}

// setAnswers needs c.probes.mu.
func (c *conn) setAnswers(answers bool) {
	p := &c.probes
	switch {
	case answers && !p.answers && !p.closed:
		p.answers = true
		c.network.answering.Add(1)
	case !answers && p.answers:
		p.answers = false
		c.network.answering.Add(-1)
	}
}

func (c *conn) probeHeard(id uint64) {
	p := &c.probes
	p.mu.Lock()
	c.setAnswers(true)
	probe := p.open[id]
	isNews := probe != nil && !probe.heard
	if isNews {
		probe.heard = true
	}
	p.mu.Unlock()
	if isNews {
		probe.echo.heard.tick()
	}
}

// probeFetched ends a probe, at its second answer or in place of that.
func (c *conn) probeFetched(id uint64, hasValues bool) {
	p := &c.probes
	p.mu.Lock()
	probe := p.open[id]
	delete(p.open, id)
	if probe != nil && !probe.heard {
		c.setAnswers(false)
	}
	p.mu.Unlock()
	if probe == nil {
		return
	}
	probe.timer.Stop()
	if !probe.heard {
		probe.echo.heard.tick()
	}
	if hasValues {
		probe.echo.hasValues.Store(true)
	}
	probe.echo.fetched.tick()
}

// giveUpProbes is for a connection that has ended.
func (c *conn) giveUpProbes() {
	p := &c.probes
	p.mu.Lock()
	c.setAnswers(false)
	p.closed = true
	ids := slices.Collect(maps.Keys(p.open))
	p.mu.Unlock()
	for _, id := range ids {
		c.probeFetched(id, false)
	}
}
