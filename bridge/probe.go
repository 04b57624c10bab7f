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
// those behind it have answered so, and Fetched when the retained values that they all sent for it have arrived.
// Those may take another route than the probe did, so a Barrier follows them, and is answered Fetched too.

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
		c.probes.takesBarriers.Store(true)
		c.socket.Tell(wire.Append(nil, wire.TypeHeard, id), errNotReading)
	}
}

// answering returns an echo that answers a probe.
func (c *conn) answering(id uint64) *echo {
	e := new(echo)
	e.heard.done = func() { c.socket.Tell(wire.Append(nil, wire.TypeHeard, id), errNotReading) }
	e.fetched.done = func() { c.socket.Tell(wire.Append(nil, wire.TypeFetched, id), errNotReading) }
	return e
}

// passBarrier sends a peer's barrier on, behind the messages that it follows.
func (c *conn) passBarrier(payload []byte) error {
	b, err := wire.ReadBarrier(payload)
	if err != nil {
		return err
	}
	b.Hops++
	c.network.afterArrival(b, c.answering(b.ID).fetched.done)
	return nil
}

// probes are those of one connection that have not had both answers.
type probes struct {
	takesBarriers atomic.Bool // the peer has sent a probe, and so knows these frames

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
	e.heard.add()
	e.fetched.add()
	c.socket.Tell(wire.Append(nil, wire.TypeProbe, c.await(&openProbe{echo: e})), errNotReading)
}

// sendBarrier calls task at the answer, or in place of that.
func (c *conn) sendBarrier(b wire.Barrier, task func()) {
	p, e := &c.probes, new(echo)
	e.fetched.done = task
	e.fetched.add()
	p.mu.Lock()
	waits := p.takesBarriers.Load() && !p.closed
	if waits {
		b.ID = c.await(&openProbe{echo: e, heard: true})
	}
	p.mu.Unlock()
	if waits {
		c.socket.Tell(b.Append(nil), errNotReading)
	} else {
		task()
	}
}

// await gives a probe its id, and a time limit. The caller holds c.probes.mu.
func (c *conn) await(probe *openProbe) uint64 {
	p := &c.probes
	if p.open == nil {
		p.open = map[uint64]*openProbe{}
	}
	p.lastID++
	id := p.lastID
	probe.timer = time.AfterFunc(probeTimeout, func() { c.probeFetched(id) })
	p.open[id] = probe
	return id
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
func (c *conn) probeFetched(id uint64) {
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
		c.probeFetched(id)
	}
}
