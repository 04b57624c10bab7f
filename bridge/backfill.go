package bridge

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// backfillWindow is how many bytes of retained values may be on their way to one gateway, until the first link has acknowledged them.
const backfillWindow = 2 << 20

// A backfill sends another gateway the retained values and clearings that were published here and that one demand
// of its matches. It goes a page at a time, in turn with the others, and ends early if the demand does.
type backfill struct {
	gateway string
	demand  core.Demand
	// routes has a topic for each route that its values have taken. It belongs to the goroutine that sends them.
	routes map[*routing.View]name.Name

	// The rest is guarded by backfills.mu.
	since     uint64 // the mark after which the values were written
	from      string // the Path at which its next page begins
	restarted bool   // it has been started again while a page was being sent
	finished  bool   // all its pages have arrived
	echoes    []*echo
}

// backfills are those that are under way.
type backfills struct {
	mu        sync.Mutex
	byGateway map[string]*gatewayBackfills
	topics    []name.Name // whose entries every gateway that needs them may have missed
	wake      chan struct{}
}

type gatewayBackfills struct {
	byDemand map[core.Demand]*backfill
	turns    []*backfill
	inFlight int // bytes
}

// start begins the backfill of a demand. One that is under way begins again, so that they never pile up.
func (all *backfills) start(i *routing.Interest, since uint64) *backfill {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byGateway == nil {
		all.byGateway = map[string]*gatewayBackfills{}
	}
	g := all.byGateway[i.Gateway]
	if g == nil {
		g = &gatewayBackfills{byDemand: map[core.Demand]*backfill{}}
		all.byGateway[i.Gateway] = g
	}
	b := g.byDemand[i.Demand]
	if b == nil {
		b = &backfill{gateway: i.Gateway, demand: i.Demand, routes: map[*routing.View]name.Name{}, since: since}
		g.byDemand[i.Demand], g.turns = b, append(g.turns, b)
	}
	b.since, b.from, b.restarted = min(b.since, since), "", true
	signal(all.wake)
	return b
}

// notify has an echo wait for a backfill.
func (all *backfills) notify(b *backfill, e *echo) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !b.finished {
		e.fetched.add()
		b.echoes = append(b.echoes, e)
	}
}

// A backfillTurn is the next page of a backfill.
type backfillTurn struct {
	*backfill
	since uint64
	from  string
}

// takeTurns returns the next turn of each gateway that has room in its window, and the topics that are due.
func (all *backfills) takeTurns() (turns []backfillTurn, topics []name.Name) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for gateway, g := range all.byGateway {
		if len(g.turns) > 0 && g.inFlight < backfillWindow {
			b := g.turns[0]
			g.turns, b.restarted = g.turns[1:], false
			turns = append(turns, backfillTurn{b, b.since, b.from})
		} else if len(g.byDemand) == 0 && g.inFlight == 0 {
			delete(all.byGateway, gateway)
		}
	}
	topics, all.topics = all.topics, nil
	return turns, topics
}

// endTurn notes a page of some bytes, and where the next begins. It reports whether the backfill has ended.
func (all *backfills) endTurn(b *backfill, size int, next string) (ended bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.byGateway[b.gateway]
	g.inFlight += size
	if !b.restarted {
		b.from, ended = next, next == ""
	}
	if ended {
		delete(g.byDemand, b.demand)
	} else {
		g.turns = append(g.turns, b)
	}
	return ended
}

func (all *backfills) acknowledged(gateway string, size int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byGateway[gateway].inFlight -= size
	signal(all.wake)
}

func (all *backfills) finish(b *backfill) {
	all.mu.Lock()
	echoes := b.echoes
	b.finished, b.echoes = true, nil
	all.mu.Unlock()
	for _, e := range echoes {
		e.fetched.tick()
	}
}

// Retained implements core.Network.
func (n *Network) Retained(topic name.Name) {
	all := &n.backfills
	all.mu.Lock()
	defer all.mu.Unlock()
	all.topics = append(all.topics, topic)
	signal(all.wake)
}

func (n *Network) sendBackfills() {
	client := n.broker.Connect(nil)
	for n.stopped.Err() == nil {
		turns, topics := n.backfills.takeTurns()
		for _, turn := range turns {
			n.sendPage(client, turn)
		}
		for _, topic := range topics {
			n.sendTopic(client, topic)
		}
		if client.Flush() != nil {
			return
		}
		if len(turns)+len(topics) == 0 {
			select {
			case <-n.stopped.Done():
			case <-n.backfills.wake:
			}
		}
	}
}

func (n *Network) sendPage(client *core.Client, turn backfillTurn) {
	b := turn.backfill
	n.mu.RLock()
	wanted := n.state.Amount(b.gateway, b.demand).Consumers > 0
	n.mu.RUnlock()
	var values []message.Message
	var next string
	if wanted {
		values, next = n.broker.OwnRetained(b.demand.Name, turn.since, turn.from)
	}
	size := 0
	var last name.Name
	var cutOff *routing.Graph // the first by which a value had lost its route
	for i := range values {
		m, graph := &values[i], n.graph.Load()
		if view := graph.For(m.Dest); view.Live[b.gateway].First != nil {
			n.sendRetained(client, m, []string{b.gateway})
			size += m.Size()
			last = name.Name{Kind: name.Topic, Path: strings.Clone(m.Dest.Path)}
			b.routes[view] = last
		} else if cutOff == nil && (view.Known[b.gateway].First != nil || graph.Unfiltered().Live[b.gateway].First == nil) {
			cutOff = graph
		}
	}
	ended := n.backfills.endTurn(b, size, next)
	if size > 0 {
		client.After(func() { n.afterSent(b.gateway, last, func() { n.backfills.acknowledged(b.gateway, size) }) })
	}
	if ended {
		client.After(func() { n.finishOnArrival(b) })
	}
	if cutOff != nil {
		n.change(func() { n.postpone(b, turn.since, cutOff) })
	}
}

// finishOnArrival is for a backfill whose last page is committed.
func (n *Network) finishOnArrival(b *backfill) {
	arrivals := &countdown{done: func() { n.backfills.finish(b) }}
	arrivals.add()
	for _, topic := range b.routes {
		arrivals.add()
		n.afterArrival(wire.Barrier{Gateway: b.gateway, Topic: topic}, arrivals.tick)
	}
	arrivals.tick()
}

// sendTopic sends a topic's value to the gateways that want it, or its clearing to all.
func (n *Network) sendTopic(client *core.Client, topic name.Name) {
	values, _ := n.broker.OwnRetained(topic, 0, "")
	if len(values) == 0 {
		return
	}
	n.mu.RLock()
	view, gateways := n.state.Graph().For(topic), n.state.WantRetained(topic)
	n.mu.RUnlock()
	if len(values[0].Body) == 0 {
		gateways = slices.Collect(maps.Keys(view.Known))
	} else { // those that are out of reach catch up when they are back
		gateways = slices.DeleteFunc(gateways, func(gateway string) bool { return view.Live[gateway].First == nil })
	}
	if len(gateways) > 0 {
		n.sendRetained(client, &values[0], gateways)
	}
}

func (n *Network) sendRetained(client *core.Client, m *message.Message, gateways []string) {
	envelope := wire.Envelope{Replay: true}
	for _, gateway := range slices.Sorted(slices.Values(gateways)) {
		envelope.Targets = append(envelope.Targets, wire.Target{Gateway: gateway})
	}
	s := n.newSplit(m.Dest, envelope)
	client.Arrive(&core.Arrival{Dest: s.dest, Onward: s}, m, core.History{})
	_ = client.Pace() // the next Flush fails too
}
