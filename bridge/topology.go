package bridge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/bridge/forward"
	"github.com/trestle-mq/trestle/bridge/routing"
)

// This file works out the one view of the network that operators are shown.

// A Topology is the network as this gateway knows it.
type Topology struct {
	// Gateways are the other gateways, in the order of their names.
	Gateways []Gateway
	Edges    []Edge
}

// A Gateway is the state of another gateway.
type Gateway struct {
	Name      string
	Reachable bool
	// Reason says why it is not reachable.
	Reason string
	// Waiting counts the messages that are stored here for it. One that is for several gateways counts for each.
	Waiting int64
	// NeedsAlert says that it is unreachable, and that either messages wait for it or a route would lead to it if every link were up.
	NeedsAlert bool
	// Forgettable says that Forget would not refuse.
	Forgettable bool
	IsLeaf      bool
}

// An Edge is one direction of a link, anywhere in the network.
type Edge struct {
	Bridge, From, To string
	State            LinkState
}

// A LinkState is what is known of a link.
type LinkState string

// These are the states of a link. It is Unknown while no gateway at either end can report it.
const (
	Up      LinkState = "up"
	Down    LinkState = "down"
	Unknown LinkState = "unknown"
)

// State returns Up or Down.
func (s *Status) State() LinkState { return stateOf(s.Up) }

func stateOf(isUp bool) LinkState {
	if isUp {
		return Up
	}
	return Down
}

// Edges returns the directions in which a link of the gateway self carries messages. A link that has never had a peer has none.
func (s *Status) Edges(self string) (edges []Edge) {
	if s.Peer != "" && s.Sends {
		edges = append(edges, Edge{s.Name, self, s.Peer, s.State()})
	}
	if s.Peer != "" && s.Receives {
		edges = append(edges, Edge{s.Name, s.Peer, self, s.State()})
	}
	return edges
}

// Topology returns the state of the gateways and links that this gateway knows of.
func (n *Network) Topology() (all Topology) {
	for a := range n.areas {
		part := a.topology()
		all.Gateways = append(all.Gateways, part.Gateways...)
		all.Edges = append(all.Edges, part.Edges...)
	}
	slices.SortFunc(all.Gateways, func(a, b Gateway) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(all.Edges, func(a, b Edge) int {
		return cmp.Or(strings.Compare(a.Bridge, b.Bridge), strings.Compare(a.From, b.From), strings.Compare(a.To, b.To), strings.Compare(string(b.State), string(a.State)))
	})
	// Two gateways may dial each other under one bridge name. The link that is up then stands for both.
	all.Edges = slices.CompactFunc(all.Edges, func(a, b Edge) bool { return a.Bridge == b.Bridge && a.From == b.From && a.To == b.To })
	return all
}

// Outages returns the gateways that need an alert, in the order of their names, except those that have one already.
// Unlike Topology, it passes over a leaf without taking the lock of its area.
func (n *Network) Outages(hasAlert map[string]bool) (list []Gateway) {
	for a := range n.areas {
		// A leaf whose link is down already has that link's alert.
		// A leaf whose link is up needs one only if messages wait for it that the link does not carry.
		leaf := a.broker.Leaf
		if leaf != "" && (hasAlert[leaf] || !a.table.WaitingByGateway()[leaf].IsStranded) {
			continue
		}
		for _, g := range a.topology().Gateways {
			if g.NeedsAlert && !hasAlert[g.Name] {
				list = append(list, g)
			}
		}
	}
	slices.SortFunc(list, func(a, b Gateway) int { return strings.Compare(a.Name, b.Name) })
	return list
}

func (a *area) topology() (t Topology) {
	links, waiting := a.linkStatuses(), a.table.WaitingByGateway()
	a.changing.Lock()
	defer a.changing.Unlock()
	for _, l := range links {
		t.Edges = append(t.Edges, l.Edges(a.opts.Name)...)
	}
	reported := a.reportedEdges()
	t.Edges = append(t.Edges, reported...)

	// A gateway may be up although no route leads there, as when its bridge only brings messages here.
	isLinked := map[string]bool{}
	for gateway := range waiting {
		isLinked[gateway] = false
	}
	for _, gateway := range a.state.Described() {
		isLinked[gateway] = false
	}
	for _, e := range t.Edges {
		isLinked[e.From] = isLinked[e.From] || e.State == Up
		isLinked[e.To] = isLinked[e.To] || e.State == Up
	}
	delete(isLinked, a.opts.Name)
	for _, gateway := range slices.Sorted(maps.Keys(isLinked)) {
		t.Gateways = append(t.Gateways, a.gatewayState(gateway, isLinked[gateway], waiting[gateway], reported))
	}
	return t
}

// Every method below needs a.changing.

// reportedEdges returns the edges between other gateways.
// It leaves out their reports of their links to this gateway, which knows the state of its own links best.
func (a *area) reportedEdges() (edges []Edge) {
	graph := a.state.Graph()
	for _, from := range graph.Gateways() {
		for _, e := range graph.Edges(from) {
			state := reportedState(graph, from, &e)
			isRetired := a.histories[from].isRetired() || a.histories[e.To].isRetired()
			if e.To != a.opts.Name && (state == Up || !isRetired) {
				edges = append(edges, Edge{bridgeOf(&e), from, e.To, state})
			}
		}
	}
	return edges
}

// reportedState returns the state that a reachable end of an edge's link reports. The report of an unreachable end is out of date.
func reportedState(graph *routing.Graph, from string, e *routing.Edge) LinkState {
	view := graph.Unfiltered()
	if view.Reaches(from) {
		return stateOf(e.Live)
	}
	if view.Reaches(e.To) {
		for _, back := range graph.Edges(e.To) {
			if back.To == from && bridgeOf(&back) == bridgeOf(e) {
				return stateOf(back.Live)
			}
		}
	}
	return Unknown
}

func (a *area) gatewayState(gateway string, isLinked bool, waiting forward.Waiting, reported []Edge) Gateway {
	graph := a.state.Graph()
	g := Gateway{Name: gateway, Waiting: waiting.Messages, IsLeaf: a.broker.Leaf != ""}
	for _, l := range a.linksTo(gateway) {
		inDoubt, _ := l.Outbox.Depth()
		g.Waiting += inDoubt
	}
	g.Reachable = (isLinked || graph.Unfiltered().Reaches(gateway)) && !waiting.IsStranded
	if g.Reachable {
		return g
	}
	for _, group := range a.groupsOnlyAt(gateway) {
		g.Waiting += group.Messages
	}
	obstacle := graph.Outage(gateway)
	if waiting.IsStranded {
		obstacle = graph.Obstacle(waiting.Stranded, gateway)
	}
	_, hasRoute := graph.Unfiltered().Known[gateway]
	g.Reason, g.NeedsAlert = describeObstacle(obstacle), hasRoute || g.Waiting > 0
	g.Forgettable = a.checkForgettable(gateway, reported) == nil
	return g
}

func describeObstacle(o routing.Obstacle) string {
	switch o.Kind {
	case routing.Down:
		return fmt.Sprintf("the link from %s to %s is down", o.From, o.Edge.To)
	case routing.Filtered:
		return fmt.Sprintf("the link from %s to %s does not carry the messages that wait for it", o.From, o.Edge.To)
	case routing.TooFar:
		return "every route to it is longer than network_ttl allows"
	default:
		return "no link leads to it"
	}
}
