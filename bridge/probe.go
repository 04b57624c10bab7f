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

// A gateway learns that its new demand has taken effect by an echo. A Probe follows the Update on each link, and each
// gateway sends one after the Updates that it has passed on. It answers Heard when it has stored the demand and
// those behind it have answered so, and Fetched when the retained values that they all sent for it have been passed back.

// probeTimeout bounds the wait for both answers.
const probeTimeout = time.Second

// effects are what one event has set off.
type effects struct {
	gateway   string // whose update it was
	sends     []routing.Send
	backfills []*backfill
}

// about keeps the effects that concern one gateway's description.
func (e effects) about(gateway string) effects {
	e.gateway = gateway
	e.sends = slices.DeleteFunc(e.sends, func(s routing.Send) bool { return s.Update.Gateway != gateway })
	e.backfills = slices.DeleteFunc(e.backfills, func(b *backfill) bool { return b.gateway != gateway })
	return e
}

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

// An echo gathers the answers to the probes that follow one update.
type echo struct {
	heard, fetched countdown
	hasValues      atomic.Bool // some gateway has sent retained values
}

// probe has an echo wait for some effects, and for the commit of all that the network has staged. The caller holds n.changing.
func (n *Network) probe(of effects, e *echo) {
	e.heard.add()
	e.fetched.add()
	for _, send := range of.sends {
		if l := n.links[send.Link]; l != nil && l.conn != nil {
			l.conn.sendProbe(e)
		}
	}
	for _, b := range of.backfills {
		n.backfills.notify(b, e)
	}
	n.client.After(func() {
		e.heard.tick()
		e.fetched.tick()
	})
}

// answerProbe is for a Probe that asks about the last update on this connection.
func (c *conn) answerProbe(id uint64) {
	n, update, e := c.network, c.lastUpdate, new(echo)
	c.lastUpdate = effects{}
	e.heard.done = func() { c.socket.Tell(wire.Append(nil, wire.TypeHeard, id), errNotReading) }
	e.fetched.done = func() {
		if !e.hasValues.Load() {
			c.socket.Tell(wire.Append(nil, wire.TypeFetched, id, 0), errNotReading)
			return
		}
		n.afterSent(update.gateway, func() { c.socket.Tell(wire.Append(nil, wire.TypeFetched, id, 1), errNotReading) })
	}
	if update.gateway == "" { // the first probe comes before any update
		e.heard.done()
		return
	}
	n.change(func() { n.probe(update, e) })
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
