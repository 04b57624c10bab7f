package bridge

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/trestle-mq/trestle/bridge/forward"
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
	for _, a := range append(n.exchange.leavesCovering(topic), n.main) {
		a.backfills.addTopic(topic)
	}
}

func (all *backfills) addTopic(topic name.Name) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.topics = append(all.topics, topic)
	signal(all.wake)
}

// sendBackfills has a goroutine of its own, since it reads the store.
func (a *area) sendBackfills() {
	w := a.broker.NewWriter()
	for a.stopped.Err() == nil {
		pages, topics := a.backfills.takeDue()
		for _, page := range pages {
			a.sendPage(w, page)
		}
		for _, topic := range topics {
			a.sendTopic(w, topic)
		}
		if w.Flush() != nil {
			return
		}
		if len(pages)+len(topics) == 0 {
			select {
			case <-a.stopped.Done():
			case <-a.backfills.wake:
			}
		}
	}
}

func (a *area) sendPage(w *core.BridgeWriter, page backfillPage) {
	b := page.backfill
	a.mu.RLock()
	isWanted := a.state.Amount(b.gateway, b.demand).Consumers > 0
	a.mu.RUnlock()
	var values []message.Message
	var next string
	if isWanted {
		values, next = a.broker.OwnRetained(b.demand.Name, page.since, page.from, a.network.isHub())
	}
	size := 0
	var lastTopic name.Name
	var cutOff *routing.Graph // is the first in which a value has lost its route
	for i := range values {
		m, graph := &values[i], a.table.Graph()
		view := graph.For(m.Dest)
		if view.Reaches(b.gateway) {
			a.sendValue(w, m, []string{b.gateway})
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
	wasLast := a.backfills.pageSent(b, size, next)
	if size > 0 {
		w.After(func() { a.awaitAcknowledgement(b.gateway, lastTopic, size) })
	}
	if wasLast {
		w.After(func() { a.awaitArrival(b) })
	}
	if cutOff != nil {
		a.change(func() { a.postpone(b, page.since, cutOff) })
	}
}

// awaitAcknowledgement frees a committed page's place in the window, once the first link of its route has carried it.
func (a *area) awaitAcknowledgement(gateway string, topic name.Name, size int) {
	free := func() { a.backfills.pageAcknowledged(gateway, size) }
	if l := a.table.FirstLink(gateway, topic); l != nil {
		l.AfterAck(free)
	} else {
		free()
	}
}

// awaitArrival finishes a backfill whose last page is committed, once its values have arrived by every route.
func (a *area) awaitArrival(b *backfill) {
	arrivals := &link.Countdown{Then: func() { a.backfills.finish(b) }}
	arrivals.Add()
	for _, topic := range b.routes {
		arrivals.Add()
		host{a}.AfterArrival(wire.Barrier{Gateway: b.gateway, Topic: topic}, arrivals.Done)
	}
	arrivals.Done()
}

// sendTopic sends a topic's value to the gateways that want it, or its clearing to all.
func (a *area) sendTopic(w *core.BridgeWriter, topic name.Name) {
	values, _ := a.broker.OwnRetained(topic, 0, "", a.network.isHub())
	if len(values) == 0 {
		return
	}
	gateways := a.wantRetained(topic)
	if len(values[0].Body) == 0 {
		gateways = slices.Collect(maps.Keys(a.table.Graph().For(topic).Known))
	}
	if len(gateways) > 0 {
		a.sendValue(w, &values[0], gateways)
	}
}

// wantRetained returns the gateways that want a topic's value, and can be reached. The others catch up when they are back.
func (a *area) wantRetained(topic name.Name) []string {
	a.mu.RLock()
	defer a.mu.RUnlock()
	view := a.state.Graph().For(topic)
	return slices.DeleteFunc(a.state.WantRetained(topic), func(gateway string) bool { return !view.Reaches(gateway) })
}

// valuePlan returns what carries a topic's value or clearing into the tables of some gateways.
func (a *area) valuePlan(topic name.Name, gateways []string) *forward.Plan {
	envelope := wire.Envelope{Replay: true}
	for _, gateway := range slices.Sorted(slices.Values(gateways)) {
		envelope.Targets = append(envelope.Targets, wire.Target{Gateway: gateway})
	}
	return a.table.NewPlan(topic, envelope)
}

func (a *area) sendValue(w *core.BridgeWriter, m *message.Message, gateways []string) {
	topic := name.OfTopic(strings.Clone(m.Dest.Path))
	w.Receive(&core.InboundRoute{Dest: topic, Forwarder: a.valuePlan(topic, gateways)}, m, message.History{})
	_ = w.Pace() // if this fails, so does the next Flush
}
