package bridge

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// backfillWindow is how many bytes of retained values may be on their way to one gateway, until the first link has acknowledged them.
const backfillWindow = 2 << 20

// A backfill sends another gateway the retained values and clearings that were published here, and that one of
// that gateway's demands matches. It goes a page at a time, in turn with the others, and ends early if the demand does.
type backfill struct {
	gateway string
	demand  demand.Demand
	// routes has a topic for each route that its values have taken. It belongs to the goroutine that sends them.
	routes map[*routing.View]name.Name

	// backfills.mu guards the rest.
	since     uint64 // is the mark after which its values were written
	from      string // is the Path at which its next page begins
	restarted bool   // says that it has been started again while a page was being sent
	finished  bool   // says that all its pages have arrived
	echoes    []*link.Echo
}

// backfills are those that are under way.
type backfills struct {
	wake chan struct{}

	mu        sync.Mutex
	byGateway map[string]*gatewayBackfills
	topics    []name.Name // are those that SendRetained was given
}

type gatewayBackfills struct {
	byDemand map[demand.Demand]*backfill
	turns    []*backfill
	inFlight int // is the bytes that count toward backfillWindow
}

func (all *backfills) init() {
	all.wake, all.byGateway = make(chan struct{}, 1), map[string]*gatewayBackfills{}
}

// start begins the backfill of a gateway's demand. One that is under way begins again, so that they never pile up.
func (all *backfills) start(gateway string, d demand.Demand, since uint64) *backfill {
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.byGateway[gateway]
	if g == nil {
		g = &gatewayBackfills{byDemand: map[demand.Demand]*backfill{}}
		all.byGateway[gateway] = g
	}
	b := g.byDemand[d]
	if b == nil {
		b = &backfill{gateway: gateway, demand: d, routes: map[*routing.View]name.Name{}, since: since}
		g.byDemand[d] = b
		g.turns = append(g.turns, b)
	}
	b.since, b.from, b.restarted = min(b.since, since), "", true
	signal(all.wake)
	return b
}

// notify has an echo wait for a backfill.
func (all *backfills) notify(b *backfill, echo *link.Echo) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !b.finished {
		echo.Fetched.Add()
		b.echoes = append(b.echoes, echo)
	}
}

// A backfillPage says which page of a backfill is to be sent.
type backfillPage struct {
	backfill *backfill
	since    uint64
	from     string
}

// takeDue returns the next page for each gateway that has room in its window, and the topics that are to be sent.
func (all *backfills) takeDue() (pages []backfillPage, topics []name.Name) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for gateway, g := range all.byGateway {
		if len(g.turns) > 0 && g.inFlight < backfillWindow {
			b := g.turns[0]
			g.turns = g.turns[1:]
			b.restarted = false
			pages = append(pages, backfillPage{b, b.since, b.from})
		} else if len(g.byDemand) == 0 && g.inFlight == 0 {
			delete(all.byGateway, gateway)
		}
	}
	topics, all.topics = all.topics, nil
	return pages, topics
}

// pageSent notes a page of some bytes, and where the next begins. It reports whether that was the backfill's last page.
func (all *backfills) pageSent(b *backfill, size int, next string) (wasLast bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.byGateway[b.gateway]
	g.inFlight += size
	if !b.restarted {
		b.from, wasLast = next, next == ""
	}
	if wasLast {
		delete(g.byDemand, b.demand)
	} else {
		g.turns = append(g.turns, b)
	}
	return wasLast
}

func (all *backfills) pageAcknowledged(gateway string, size int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byGateway[gateway].inFlight -= size
	signal(all.wake)
}

// finish tells the echoes of a backfill that all of it has arrived.
func (all *backfills) finish(b *backfill) {
	all.mu.Lock()
	echoes := b.echoes
	b.finished, b.echoes = true, nil
	all.mu.Unlock()
	for _, echo := range echoes {
		echo.Fetched.Done()
	}
}

// SendRetained implements core.Network.
func (n *Network) SendRetained(topic name.Name) {
	all := &n.backfills
	all.mu.Lock()
	defer all.mu.Unlock()
	all.topics = append(all.topics, topic)
	signal(all.wake)
}

// sendBackfills has a goroutine of its own, since it reads the store.
func (n *Network) sendBackfills() {
	w := n.broker.NewWriter()
	for n.stopped.Err() == nil {
		pages, topics := n.backfills.takeDue()
		for _, page := range pages {
			n.sendPage(w, page)
		}
		for _, topic := range topics {
			n.sendTopic(w, topic)
		}
		if w.Flush() != nil {
			return
		}
		if len(pages)+len(topics) == 0 {
			select {
			case <-n.stopped.Done():
			case <-n.backfills.wake:
			}
		}
	}
}

func (n *Network) sendPage(w *core.BridgeWriter, page backfillPage) {
	b := page.backfill
	n.mu.RLock()
	isWanted := n.state.Amount(b.gateway, b.demand).Consumers > 0
	n.mu.RUnlock()
	var values []message.Message
	var next string
	if isWanted {
		values, next = n.broker.OwnRetained(b.demand.Name, page.since, page.from)
	}
	size := 0
	var lastTopic name.Name
	var cutOff *routing.Graph // is the first in which a value has lost its route
	for i := range values {
		m, graph := &values[i], n.table.Graph()
		view := graph.For(m.Dest)
		if view.Reaches(b.gateway) {
			n.sendValue(w, m, []string{b.gateway})
			size += m.Size()
			lastTopic = name.OfTopic(strings.Clone(m.Dest.Path))
			b.routes[view] = lastTopic
			continue
		}
		_, hasRoute := view.Known[b.gateway]
		isFilteredOut := !hasRoute && graph.Unfiltered().Reaches(b.gateway)
		if cutOff == nil && !isFilteredOut {
			cutOff = graph
		}
	}
	wasLast := n.backfills.pageSent(b, size, next)
	if size > 0 {
		w.After(func() { n.awaitAcknowledgement(b.gateway, lastTopic, size) })
	}
	if wasLast {
		w.After(func() { n.awaitArrival(b) })
	}
	if cutOff != nil {
		n.change(func() { n.postpone(b, page.since, cutOff) })
	}
}

// awaitAcknowledgement frees a committed page's place in the window, once the first link of its route has carried it.
func (n *Network) awaitAcknowledgement(gateway string, topic name.Name, size int) {
	free := func() { n.backfills.pageAcknowledged(gateway, size) }
	if l := n.table.FirstLink(gateway, topic); l != nil {
		l.AfterAck(free)
	} else {
		free()
	}
}

// awaitArrival finishes a backfill whose last page is committed, once its values have arrived by every route.
func (n *Network) awaitArrival(b *backfill) {
	arrivals := &link.Countdown{Then: func() { n.backfills.finish(b) }}
	arrivals.Add()
	for _, topic := range b.routes {
		arrivals.Add()
		host{n}.AfterArrival(wire.Barrier{Gateway: b.gateway, Topic: topic}, arrivals.Done)
	}
	arrivals.Done()
}

// sendTopic sends a topic's value to the gateways that want it, or its clearing to all.
func (n *Network) sendTopic(w *core.BridgeWriter, topic name.Name) {
	values, _ := n.broker.OwnRetained(topic, 0, "")
	if len(values) == 0 {
		return
	}
	n.mu.RLock()
	view, gateways := n.state.Graph().For(topic), n.state.WantRetained(topic)
	n.mu.RUnlock()
	if len(values[0].Body) == 0 {
		gateways = slices.Collect(maps.Keys(view.Known))
	} else { // the gateways that are out of reach catch up when they are back
		gateways = slices.DeleteFunc(gateways, func(gateway string) bool { return !view.Reaches(gateway) })
	}
	if len(gateways) > 0 {
		n.sendValue(w, &values[0], gateways)
	}
}

// sendValue sends a value or a clearing into the tables of some gateways.
func (n *Network) sendValue(w *core.BridgeWriter, m *message.Message, gateways []string) {
	envelope := wire.Envelope{Replay: true}
	for _, gateway := range slices.Sorted(slices.Values(gateways)) {
		envelope.Targets = append(envelope.Targets, wire.Target{Gateway: gateway})
	}
	topic := name.OfTopic(strings.Clone(m.Dest.Path))
	w.Receive(&core.InboundRoute{Dest: topic, Forwarder: n.table.NewPlan(topic, envelope)}, m, message.History{})
	_ = w.Pace() // if this fails, so does the next Flush
}
