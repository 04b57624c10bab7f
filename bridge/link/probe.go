package link

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A gateway learns that its new demand has taken effect by the echo algorithm. A Probe goes just ahead of the Update on
// each link, and each gateway sends its own ahead of the Updates that it passes on. It answers Heard when it has stored the
// demand and those behind it have answered so, and Fetched when the retained values that they all sent for it have arrived.
// Those may take another route than the Probe did, so a Barrier follows them, and is answered Fetched too.

// ProbeTimeout bounds the wait for both answers.
const ProbeTimeout = time.Second

// firstProbe is the id of the probe that only finds out whether the peer answers any, since the protocol leaves that open.
const firstProbe = 0

// A Countdown calls Then once all that it waits for has happened. It is a sync.WaitGroup that nobody blocks on.
type Countdown struct {
	Then func()
	left atomic.Int32
}

// Add counts one more thing to wait for.
func (c *Countdown) Add() { c.left.Add(1) }

// Done says that one of those has happened.
func (c *Countdown) Done() {
	if c.left.Add(-1) == 0 {
		c.Then()
	}
}

// An Echo gathers the answers to the probes of one update.
type Echo struct{ Heard, Fetched Countdown }

// NewEcho returns an Echo that calls a function after the last answer of each kind. Neither function may block.
func NewEcho(heard, fetched func()) *Echo {
	return &Echo{Heard: Countdown{Then: heard}, Fetched: Countdown{Then: fetched}}
}

// AnyPeerAnswers reports whether a probe would be sent to any peer just now.
func (env *Env) AnyPeerAnswers() bool { return env.answering.Load() > 0 }

// takeProbe handles the peer's Probe, which asks about its next update.
func (c *Conn) takeProbe(id uint64) {
	c.nextProbe = id
	if id == firstProbe {
		c.probes.takesBarriers.Store(true)
		c.Tell(wire.Append(nil, wire.TypeHeard, id))
	}
}

// echoTo returns an Echo that answers one of the peer's probes.
func (c *Conn) echoTo(id uint64) *Echo {
	return NewEcho(
		func() { c.Tell(wire.Append(nil, wire.TypeHeard, id)) },
		func() { c.Tell(wire.Append(nil, wire.TypeFetched, id)) },
	)
}

// passBarrier sends the peer's barrier on, behind the messages that it follows.
func (c *Conn) passBarrier(payload []byte) error {
	b, err := wire.ReadBarrier(payload)
	if err != nil {
		return err
	}
	b.Hops++
	b.Topic = c.in.name(b.Topic)
	c.env.Host.AfterArrival(b, c.echoTo(b.ID).Fetched.Then)
	return nil
}

// probes are the probes and barriers that one connection has sent, and that lack an answer. Any goroutine may use them.
type probes struct {
	socket        *transport.Conn
	answering     *atomic.Int32 // is the Env's
	takesBarriers atomic.Bool   // says that the peer has sent a probe, and so knows these frames

	mu sync.Mutex
	// answers says that the peer answers in time. One that does not is sent no probe, so that
	// a link that has gone silent delays only the first subscriptions. Any late answer ends that.
	answers bool
	closed  bool
	lastID  uint64
	open    map[uint64]*openProbe
}

type openProbe struct {
	echo  *Echo
	heard bool
	timer *time.Timer
}

// Probe has an echo wait for the peer's answers about the next update that the peer is told.
func (c *Conn) Probe(echo *Echo) {
	p := &c.probes
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.answers {
		return
	}
	echo.Heard.Add()
	echo.Fetched.Add()
	id := p.add(&openProbe{echo: echo})
	c.Tell(wire.Append(nil, wire.TypeProbe, id))
}

// sendBarrier calls task when the peer answers, or when it is clear that it will not.
func (p *probes) sendBarrier(b wire.Barrier, task func()) {
	echo := NewEcho(nil, task)
	echo.Fetched.Add()
	p.mu.Lock()
	waits := p.takesBarriers.Load() && !p.closed
	if waits {
		b.ID = p.add(&openProbe{echo: echo, heard: true})
	}
	p.mu.Unlock()
	if waits {
		p.socket.Tell(b.Append(nil), errNotReading)
	} else {
		task()
	}
}

// add gives a probe its id and its time limit. The caller holds p.mu.
func (p *probes) add(probe *openProbe) uint64 {
	if p.open == nil {
		p.open = map[uint64]*openProbe{}
	}
	p.lastID++
	id := p.lastID
	probe.timer = time.AfterFunc(ProbeTimeout, func() { p.finish(id) })
	p.open[id] = probe
	return id
}

// setAnswers needs p.mu.
func (p *probes) setAnswers(answers bool) {
	switch {
	case answers && !p.answers && !p.closed:
		p.answers = true
		p.answering.Add(1)
	case !answers && p.answers:
		p.answers = false
		p.answering.Add(-1)
	}
}

// heard takes a probe's first answer.
func (p *probes) heard(id uint64) {
	p.mu.Lock()
	p.setAnswers(true)
	probe := p.open[id]
	isNew := probe != nil && !probe.heard
	if isNew {
		probe.heard = true
	}
	p.mu.Unlock()
	if isNew {
		probe.echo.Heard.Done()
	}
}

// finish ends a probe, at its second answer or in place of that.
func (p *probes) finish(id uint64) {
	p.mu.Lock()
	probe := p.open[id]
	delete(p.open, id)
	if probe != nil && !probe.heard {
		p.setAnswers(false)
	}
	p.mu.Unlock()
	if probe == nil {
		return
	}
	probe.timer.Stop()
	if !probe.heard {
		probe.echo.Heard.Done()
	}
	probe.echo.Fetched.Done()
}

// close finishes every probe of a connection that has ended.
func (p *probes) close() {
	p.mu.Lock()
	p.setAnswers(false)
	p.closed = true
	ids := slices.Collect(maps.Keys(p.open))
	p.mu.Unlock()
	for _, id := range ids {
		p.finish(id)
	}
}
