package bridge

import (
	"maps"
	"slices"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

const (
	// remoteRank is below that of any client's consumer.
	remoteRank = -1 << 20
	// mostStandIns bounds the consumers that stand in for one demand, without a conduit.
	mostStandIns = 1000
)

// standIns are what stands for other gateways in the core: consumers of queues, and copies of consumer queues.
// Network.changing guards them.
type standIns struct {
	mover     *core.Receiver
	consumers map[*routing.Interest]*standIn
	pushers   map[string][]*core.Source // for the static queues, by link
	mirrors   map[name.Name]struct{}
	// splits is guarded by the mover, which forwards one message at a time.
	splits envelopeCache[*split]
}

// A standIn is the consumers for one queue demand. They are made anew when its shape changes.
type standIn struct {
	shape   shape
	sources []*core.Source
}

type shape struct{ count, rank, window int }

// Everything here needs n.changing, but for what the core calls.

func (n *Network) updateStandIns(work *routing.Work) {
	s := &n.standIns
	if s.consumers == nil {
		s.consumers, s.pushers, s.mirrors = map[*routing.Interest]*standIn{}, map[string][]*core.Source{}, map[name.Name]struct{}{}
	}
	for _, c := range work.Changed {
		switch c.Kind {
		case core.TopicDemand:
			n.broker.ListTopic(c.Name, min(c.Consumers, 1)-min(c.Before.Consumers, 1))
		case core.QueueDemand:
			n.standInFor(c.Interest, false)
		}
	}
	for _, c := range work.Changed { // after the consumers, which would keep the queue of a group that has ended
		if c.Kind == core.GroupDemand {
			n.mirror(c.Name)
		}
	}
	if len(work.Rewired) == 0 {
		return
	}
	graph := n.state.Graph()
	for _, i := range slices.Collect(maps.Keys(s.consumers)) {
		n.standInFor(i, graph.Filters() && !i.Exact)
	}
	for _, gateway := range slices.Sorted(maps.Keys(graph.Unfiltered().Live)) {
		for i := range n.state.Interests(gateway) {
			if i.Kind == core.QueueDemand && s.consumers[i] == nil {
				n.standInFor(i, false)
			}
		}
	}
	for group := range n.state.Groups() {
		n.mirror(group)
	}
	n.updatePushers(graph)
}

func (n *Network) mirror(group name.Name) {
	_, mirrored := n.standIns.mirrors[group]
	switch feed, owned := n.state.Mirror(group); {
	case feed != nil && !mirrored:
		n.standIns.mirrors[group] = struct{}{}
		n.broker.Mirror(group, *feed)
	case feed == nil && (mirrored || !owned):
		delete(n.standIns.mirrors, group)
		why := core.GroupEnded
		if owned {
			why = core.OwnerOutOfReach
		} else if n.condemned != "" {
			why = core.OwnerForgotten
		}
		n.broker.Unmirror(group, why)
	}
}

// shapeOf returns the zero shape for demand that no live route leads to.
func (n *Network) shapeOf(i *routing.Interest) shape {
	view := n.state.Graph().Unfiltered()
	if i.Exact {
		view = n.state.Graph().For(i.Name)
	}
	route, live := view.Live[i.Gateway]
	if !live || i.Consumers == 0 || i.Window == 0 {
		return shape{}
	}
	s := shape{count: 1, window: i.Window}
	if !route.First.Conduit {
		s.count = min(i.Consumers, mostStandIns)
	}
	if route.First.PreferLocal {
		s.rank = remoteRank
	}
	return s
}

// standInFor brings the consumers for a demand up to date. With afresh, it matches its filter against the queues again.
func (n *Network) standInFor(i *routing.Interest, afresh bool) {
	s := &n.standIns
	want, old := n.shapeOf(i), s.consumers[i]
	if old == nil && want.count == 0 || old != nil && old.shape == want && !afresh {
		return
	}
	delete(s.consumers, i)
	if want.count > 0 {
		gateway := i.Gateway
		remote := &core.Remote{
			Exact: i.Exact, MaxSize: i.MaxSize, Consumer: true,
			Forward: n.forwarder(wire.Envelope{Targets: []wire.Target{{Gateway: gateway}}, Window: want.window, Criteria: i.Criteria()}),
			Admits: func(queue name.Name) bool {
				_, live := n.graph.Load().For(queue).Live[gateway]
				return live
			},
		}
		fresh := &standIn{shape: want}
		for range want.count {
			fresh.sources = append(fresh.sources, n.subscribe(&core.Source{Name: i.Name, Selector: i.Parsed, Priority: want.rank, Remote: remote}))
		}
		s.consumers[i] = fresh
	}
	if old != nil {
		n.unsubscribe(old.sources)
	}
}

func (n *Network) subscribe(source *core.Source) *core.Source {
	source.MaxQoS = 2
	_ = n.standIns.mover.Subscribe(source) // it refuses no remote consumer
	return source
}

func (n *Network) unsubscribe(sources []*core.Source) {
	for _, source := range sources {
		n.standIns.mover.Unsubscribe(source)
	}
}

// updatePushers gives each live edge a consumer for each of its static queues.
func (n *Network) updatePushers(graph *routing.Graph) {
	s, live := &n.standIns, map[string]bool{}
	for _, e := range graph.Edges(n.opts.Name) {
		if live[e.Link] = e.Live; !e.Live || s.pushers[e.Link] != nil {
			continue
		}
		remote := &core.Remote{Admits: e.Pushes, Forward: n.forwarder(wire.Envelope{Targets: []wire.Target{{Gateway: e.To}}, Static: true})}
		for _, filter := range e.Static {
			source := &core.Source{Name: filter, Remote: remote}
			if e.PreferLocal {
				source.Priority = remoteRank
			}
			if filter.Kind == name.Queue {
				s.pushers[e.Link] = append(s.pushers[e.Link], n.subscribe(source))
			}
		}
	}
	for id, sources := range s.pushers {
		if !live[id] {
			n.unsubscribe(sources)
			delete(s.pushers, id)
		}
	}
}

// forwarder returns what moves a named queue's messages to one gateway.
func (n *Network) forwarder(envelope wire.Envelope) func([]*core.Leg, *core.Delivery) ([]*core.Leg, core.Outcome) {
	var splits envelopeCache[*split]
	build := func(queue name.Name, cameIn []byte) (*split, error) {
		e := envelope
		e.Queue = queue.Path
		if before, err := wire.ReadEnvelope(cameIn); err == nil {
			e.Pushed = before.Pushed
		}
		if e.Static && slices.Contains(e.Pushed, e.Targets[0].Gateway) {
			return nil, nil // static never sends a message back to where it has pushed it from
		} else if e.Static && !slices.Contains(e.Pushed, n.opts.Name) {
			e.Pushed = append(e.Pushed, n.opts.Name)
		}
		return n.newSplit(queue, e), nil
	}
	return func(legs []*core.Leg, d *core.Delivery) ([]*core.Leg, core.Outcome) {
		s, _ := splits.get(d.Queue, d.Envelope, build)
		if s == nil {
			return legs, core.Unfit
		}
		return s.forward(legs, holdingKey{}, d.Waiter())
	}
}

// drainHoldings gives every holding, present or future, the consumer that sends its messages on.
func (n *Network) drainHoldings() {
	build := func(holding name.Name, encoded []byte) (*split, error) {
		envelope, err := wire.ReadEnvelope(encoded)
		_, _, dest := holding.SplitHolding()
		return n.newSplit(dest, envelope), err
	}
	forward := func(legs []*core.Leg, d *core.Delivery) ([]*core.Leg, core.Outcome) {
		s, err := n.standIns.splits.get(d.Queue, d.Envelope, build)
		if err != nil {
			n.opts.Log.Error().Err(err).Stringer("queue", d.Queue).Stringer("message", d.ID).Msg("a waiting message does not say where it is going")
			return legs, core.Unfit
		}
		way, gateway, _ := d.Queue.SplitHolding()
		return s.forward(legs, holdingKey{way, gateway}, d.Waiter())
	}
	all := name.Name{Kind: name.Queue, Path: name.BridgePrefix + name.AnyLevels}
	n.subscribe(&core.Source{Name: all, Remote: &core.Remote{Forward: forward, Admits: func(name.Name) bool { return true }}})
}
