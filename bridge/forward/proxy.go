package forward

import (
	"slices"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

const (
	// remotePriority is below that of any client's consumer.
	remotePriority = -1 << 20
	// maxProxiesOfDemand bounds the proxy consumers of one demand, on a bridge that gives each remote consumer a proxy of its own.
	maxProxiesOfDemand = 1000
)

// Proxies are what stands for other gateways in the core: proxy consumers of queues, and mirrors of consumer queues.
// They belong to the goroutine of the writer that they were made with, and so does the routing.State that they follow.
type Proxies struct {
	table *Table
	state *routing.State
	set   *core.Proxies

	byDemand map[*routing.Interest]*proxyGroup
	static   map[string][]*core.Proxy // are those of the static queues, by the id of their link
	mirrors  map[name.Name]struct{}
}

// A proxyGroup is the proxy consumers of one queue demand. They are made anew when their shape changes.
type proxyGroup struct {
	shape   shape
	proxies []*core.Proxy
}

// The zero shape is that of a demand which needs no proxy.
type shape struct{ count, priority, window int }

// NewProxies returns a set that is empty. Its consumers begin and end with the writer's next Flush.
func (t *Table) NewProxies(w *core.BridgeWriter, state *routing.State) *Proxies {
	return &Proxies{
		table: t, state: state, set: w.NewProxies(),
		byDemand: map[*routing.Interest]*proxyGroup{}, static: map[string][]*core.Proxy{}, mirrors: map[name.Name]struct{}{},
	}
}

// Update follows a change of the routing state. groupEnd says what becomes of a mirror whose group has ended at its last gateway.
func (p *Proxies) Update(work *routing.Work, groupEnd func(*routing.Interest) core.MirrorEnd) {
	for _, c := range work.Changed {
		switch c.Kind {
		case demand.Topic:
			p.table.broker.ListTopic(c.Name, min(c.Consumers, 1)-min(c.Before.Consumers, 1))
		case demand.Queue:
			p.updateGroup(c.Interest, false)
		}
	}
	// The mirrors come after the consumers, which would keep the queue of a group that has ended.
	for _, c := range work.Changed {
		if c.Kind == demand.Group {
			p.updateMirror(c.Name, groupEnd(c.Interest))
		}
	}
	if len(work.EdgesChanged) == 0 {
		return
	}
	graph := p.state.Graph()
	var groups []*routing.Interest
	for _, gateway := range work.Rerouted {
		for i := range p.state.Interests(gateway) {
			switch i.Kind {
			case demand.Queue:
				p.updateGroup(i, graph.Filters() && !i.Exact)
			case demand.Group:
				groups = append(groups, i)
			}
		}
	}
	for _, group := range groups {
		p.updateMirror(group.Name, groupEnd(group))
	}
	p.updateStatic(graph)
}

// updateMirror starts or ends this gateway's copy of another's consumer queue.
func (p *Proxies) updateMirror(group name.Name, groupEnd core.MirrorEnd) {
	_, isMirrored := p.mirrors[group]
	feed, hasOwner := p.state.Mirror(group)
	switch {
	case feed != nil && !isMirrored:
		p.mirrors[group] = struct{}{}
		p.table.broker.Mirror(group, *feed)
	case feed == nil && !hasOwner:
		delete(p.mirrors, group)
		p.table.broker.Unmirror(group, groupEnd)
	case feed == nil && isMirrored:
		delete(p.mirrors, group)
		p.table.broker.Unmirror(group, core.OwnerOutOfReach)
	}
}

// shapeOf returns the proxies that a queue demand needs. That is none if no live route leads to its gateway.
func (p *Proxies) shapeOf(i *routing.Interest) shape {
	view := p.state.Graph().Unfiltered()
	if i.Exact {
		view = p.state.Graph().For(i.Name)
	}
	route, live := view.Live[i.Gateway]
	if !live || i.Consumers == 0 || i.Window == 0 {
		return shape{}
	}
	s := shape{count: 1, priority: priorityOn(route.First), window: i.Window}
	if !route.First.Conduit {
		s.count = min(i.Consumers, maxProxiesOfDemand)
	}
	return s
}

func priorityOn(e *routing.Edge) int {
	if e.PreferLocal {
		return remotePriority
	}
	return 0
}

// updateGroup brings the proxies of a queue demand up to date. With rematch, it matches their filter against the queues again.
func (p *Proxies) updateGroup(i *routing.Interest, rematch bool) {
	wanted, old := p.shapeOf(i), p.byDemand[i]
	if old == nil && wanted.count == 0 || old != nil && old.shape == wanted && !rematch {
		return
	}
	delete(p.byDemand, i)
	if wanted.count > 0 {
		p.byDemand[i] = p.newGroup(i, wanted)
	}
	if old != nil {
		p.remove(old.proxies)
	}
}

func (p *Proxies) newGroup(i *routing.Interest, s shape) *proxyGroup {
	table, gateway := p.table, i.Gateway
	forward := table.queueForwarder(wire.Envelope{Targets: []wire.Target{{Gateway: gateway}}, Window: s.window, Criteria: i.Criteria()})
	admits := func(n name.Name) bool { return table.Graph().For(n).Reaches(gateway) }
	group := &proxyGroup{shape: s}
	for range s.count {
		proxy := &core.Proxy{
			ProxyOptions: queue.ProxyOptions{MaxSize: i.MaxSize, IsConsumer: true, Leaf: table.broker.Leaf, Window: max(s.window/s.count, 1)},
			Name:         i.Name, Exact: i.Exact, Selector: i.Parsed, Priority: s.priority, Criteria: i.Criteria(), Admits: admits, Forward: forward,
		}
		p.set.Add(proxy)
		group.proxies = append(group.proxies, proxy)
	}
	return group
}

func (p *Proxies) remove(proxies []*core.Proxy) {
	for _, proxy := range proxies {
		p.set.Remove(proxy)
	}
}

// updateStatic gives each live edge a proxy for each of its static queues, whose messages cross without demand.
func (p *Proxies) updateStatic(graph *routing.Graph) {
	live := map[string]bool{}
	for _, e := range graph.Edges(p.table.gateway) {
		live[e.Link] = e.Live
		if !e.Live || p.static[e.Link] != nil {
			continue
		}
		forward := p.table.queueForwarder(wire.Envelope{Targets: []wire.Target{{Gateway: e.To}}, Static: true})
		for _, filter := range e.Static {
			if filter.Kind == name.Queue {
				proxy := &core.Proxy{Name: filter, Priority: priorityOn(&e), Admits: e.Pushes, Forward: forward}
				p.set.Add(proxy)
				p.static[e.Link] = append(p.static[e.Link], proxy)
			}
		}
	}
	for id, proxies := range p.static {
		if !live[id] {
			p.remove(proxies)
			delete(p.static, id)
		}
	}
}

// A forwardFunc is the Forward of a core.Proxy. The core calls those of one set one at a time, so their caches need no lock.
type forwardFunc = func([]*queue.Hop, *queue.Delivery) ([]*queue.Hop, queue.Outcome)

// queueForwarder returns what moves the messages of named queues to the one target of an envelope.
func (t *Table) queueForwarder(template wire.Envelope) forwardFunc {
	var plans wire.EnvelopeCache[*Plan]
	newPlan := func(from name.Name, lastEnvelope []byte) (*Plan, error) {
		e := template
		e.Queue = from.Path
		if last, err := wire.ReadEnvelope(lastEnvelope); err == nil {
			e.Pushed = last.Pushed
		}
		if e.Static && slices.Contains(e.Pushed, e.Targets[0].Gateway) {
			return nil, nil // a static bridge never sends a message back to a gateway that has pushed it
		}
		if e.Static && !slices.Contains(e.Pushed, t.gateway) {
			e.Pushed = append(e.Pushed, t.gateway)
		}
		return t.NewPlan(from, e), nil
	}
	return func(hops []*queue.Hop, d *queue.Delivery) ([]*queue.Hop, queue.Outcome) {
		plan, _ := plans.Get(d.Queue, d.Envelope, newPlan)
		if plan == nil {
			return hops, queue.Declined
		}
		return plan.forward(hops, queueKey{}, d.Consumer())
	}
}

// DrainBacklogs gives every store-and-forward queue, present or future, the proxy that sends its messages on.
func (p *Proxies) DrainBacklogs() {
	t := p.table
	var plans wire.EnvelopeCache[*Plan]
	newPlan := func(from name.Name, encoded []byte) (*Plan, error) {
		envelope, err := wire.ReadEnvelope(encoded)
		_, dest := splitName(from)
		return t.NewPlan(dest, envelope), err
	}
	forward := func(hops []*queue.Hop, d *queue.Delivery) ([]*queue.Hop, queue.Outcome) {
		plan, err := plans.Get(d.Queue, d.Envelope, newPlan)
		if err != nil {
			t.log.Error().Err(err).Stringer("queue", d.Queue).Stringer("message", d.ID).Msg("a waiting message does not say where it is going")
			return hops, queue.Declined
		}
		from, _ := splitName(d.Queue)
		return plan.forward(hops, from, d.Consumer())
	}
	p.set.Add(&core.Proxy{Name: t.queueFilter(), Admits: t.owns, Forward: forward})
}
