// Package routing is what a gateway knows of its network: who wants what, and how to get there.
// It is a pure state machine. Events go in, Work comes out, and it has no socket, store or clock.
//
// Each gateway owns a description of itself: its consumers' demand and the edges that leave it.
// Descriptions are versioned, and spread against the flow of messages. Every gateway works out its routes from them.
package routing

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// A Version orders one gateway's descriptions. Each run of the gateway has a higher Epoch.
type Version struct{ Epoch, Seq uint64 }

func (v Version) after(other Version) bool {
	return cmp.Or(cmp.Compare(v.Epoch, other.Epoch), cmp.Compare(v.Seq, other.Seq)) > 0
}

func (v Version) previous() Version { return Version{v.Epoch, v.Seq - 1} }

// An Amount is how much of one demand a gateway has. The zero Amount is none.
type Amount struct {
	Consumers int
	Window    int    // the sum of their windows, for a queue
	Since     uint64 // the Seq at which it began, which tells it from an earlier demand for the same
}

// A Change is the new amount of one demand.
type Change struct {
	demand.Demand
	Amount
}

// An Update is a gateway's whole description, or else the step to a Version from the one before.
type Update struct {
	Gateway  string
	Identity uint64
	Version  Version
	Whole    bool
	HasEdges bool
	Edges    []Edge
	Changes  []Change
}

// Work is what an event leaves its caller to do.
type Work struct {
	// Sends go out in this order.
	Sends []Send
	// Changed is the demand of other gateways that is new, different or gone.
	Changed []Changed
	// EdgesChanged lists the gateways whose edges differ. The Graph is a new one if there are any.
	EdgesChanged []string
	// Restarted lists the gateways that are heard from in a new run.
	Restarted []string
	// Clashes lists names that two stores have claimed: one has replaced the other, or two gateways share a name.
	Clashes []string
}

// A Send is an update for one neighbor.
type Send struct {
	Link   string
	Update *Update
}

// Changed is one demand of another gateway, with its amount before and now.
type Changed struct {
	*Interest
	Before Amount
}

// A description is what is known of one gateway.
type description struct {
	identity uint64
	disowned uint64  // the identity that the gateway itself has last replaced
	version  Version // zero while it is only remembered from an earlier run of ours
	edges    []Edge
	demand   map[demand.Demand]*Interest
}

// A neighbor is a peer that sends messages here, and so is told of demand.
type neighbor struct {
	link, peer string
	ttl        int
	told       map[string]Version
}

// State is one gateway's knowledge. It is not safe for concurrent change.
type State struct {
	self      string
	known     map[string]*description
	neighbors []*neighbor
	graph     *Graph
	index     index
	feedOf    func(queue name.Name) *policy.Feed
}

// New returns the state of a gateway that knows of no other. feedOf says which queues are consumer queues there, and may be nil.
func New(self string, identity, epoch uint64, feedOf func(queue name.Name) *policy.Feed) *State {
	s := &State{self: self, known: map[string]*description{}, feedOf: feedOf}
	own := s.describe(self)
	own.identity, own.version = identity, Version{epoch, 1}
	s.redraw()
	return s
}

func (s *State) describe(gateway string) *description {
	d := s.known[gateway]
	if d == nil {
		d = &description{demand: map[demand.Demand]*Interest{}}
		s.known[gateway] = d
	}
	return d
}

// Graph returns the current one.
func (s *State) Graph() *Graph { return s.graph }

func (s *State) redraw() {
	edges := make(map[string][]Edge, len(s.known))
	for gateway, d := range s.known {
		edges[gateway] = d.edges
	}
	s.graph = newGraph(s.self, edges)
	s.graph.feedOf = s.feedOf
}

// SetDemand sets amounts of this gateway's own demand.
func (s *State) SetDemand(changes []Change) (w Work) {
	own := s.known[s.self]
	u := s.step()
	for _, c := range changes {
		var before Amount
		if i := own.demand[c.Demand]; i != nil {
			before = i.Amount
		}
		if c.Since = cmp.Or(before.Since, u.Version.Seq); c.Consumers == 0 {
			c.Amount = Amount{}
		}
		if c.Amount != before {
			u.Changes = append(u.Changes, c)
		}
	}
	if len(u.Changes) > 0 {
		s.commit(u, &w)
	}
	return w
}

// SetEdges sets this gateway's own edges.
func (s *State) SetEdges(edges []Edge) (w Work) {
	edges = slices.SortedFunc(slices.Values(edges), func(a, b Edge) int { return strings.Compare(a.Link, b.Link) })
	if u := s.step(); !equalEdges(edges, s.known[s.self].edges) {
		u.HasEdges, u.Edges = true, edges
		s.commit(u, &w)
	}
	return w
}

func (s *State) step() *Update {
	own := s.known[s.self]
	return &Update{Gateway: s.self, Identity: own.identity, Version: Version{own.version.Epoch, own.version.Seq + 1}}
}

// Apply takes an update that a peer sent.
func (s *State) Apply(peer string, u *Update) (w Work) {
	d := s.describe(u.Gateway)
	replaced := d.identity != u.Identity && d.identity != 0
	if replaced && u.Whole {
		w.Clashes = append(w.Clashes, u.Gateway)
	}
	// A peer knows best who it is, also if its store was replaced and its clock is behind.
	isNews := u.Version.after(d.version) && (!replaced || u.Identity != d.disowned)
	if replaced && u.Whole && u.Gateway == peer {
		isNews, d.disowned = true, d.identity
	}
	if u.Gateway != s.self && isNews && (u.Whole || !replaced && u.Version.previous() == d.version) {
		s.commit(u, &w)
	}
	return w
}

// Restore restores what an earlier run knew of another gateway. None of its edges is live until it is heard from.
func (s *State) Restore(gateway string, edges []Edge, demand []Change) (w Work) {
	edges = slices.DeleteFunc(slices.Clone(edges), func(e Edge) bool { return e.DynamicOnly })
	for i := range edges {
		edges[i].Live = false
	}
	s.commit(&Update{Gateway: gateway, Whole: true, HasEdges: true, Edges: edges, Changes: demand}, &w)
	return w
}

// Describes reports whether anything is known of another gateway.
func (s *State) Describes(gateway string) bool { return gateway != s.self && s.known[gateway] != nil }

// Forget drops all that is known of another gateway.
func (s *State) Forget(gateway string) (w Work) {
	if s.Describes(gateway) {
		s.commit(&Update{Gateway: gateway, Whole: true, HasEdges: true}, &w)
		delete(s.known, gateway)
	}
	return w
}

func (s *State) commit(u *Update, w *Work) {
	d := s.describe(u.Gateway)
	if u.Gateway != s.self && u.Version.Epoch != d.version.Epoch {
		w.Restarted = append(w.Restarted, u.Gateway)
	}
	d.identity, d.version = u.Identity, u.Version
	s.changeDemand(u, d, w)
	edgesChanged := u.HasEdges && !equalEdges(u.Edges, d.edges)
	if edgesChanged {
		d.edges, w.EdgesChanged = u.Edges, append(w.EdgesChanged, u.Gateway)
		s.redraw()
	}
	routes := s.graph.Unfiltered().Live
	for _, l := range s.neighbors {
		if edgesChanged { // a neighbor may forget a gateway while that is out of reach, so it is told again afterwards
			maps.DeleteFunc(l.told, func(gateway string, _ Version) bool { return gateway != s.self && routes[gateway].First == nil })
		}
		if !u.Whole && l.told[u.Gateway] == u.Version.previous() && s.concerns(l, u.Gateway, routes) {
			// Those that its new edges lead to go first, so that the neighbor never routes by what is out of date.
			if l.told[u.Gateway] = u.Version; edgesChanged {
				s.catchUp(l, w)
			}
			w.Sends = append(w.Sends, Send{l.link, u})
		} else if edgesChanged || s.concerns(l, u.Gateway, routes) {
			s.catchUp(l, w)
		}
	}
}

// AddNeighbor starts telling a peer that sends messages here. Its first Sends bring it up to date.
func (s *State) AddNeighbor(link, peer string, ttl int) (w Work) {
	l := &neighbor{link, peer, ttl, map[string]Version{}}
	s.neighbors = append(s.neighbors, l)
	s.catchUp(l, &w)
	return w
}

// RemoveNeighbor ends a AddNeighbor.
func (s *State) RemoveNeighbor(link string) {
	s.neighbors = slices.DeleteFunc(s.neighbors, func(l *neighbor) bool { return l.link == link })
}

// concerns reports whether a neighbor could send messages to a gateway through this one. Where edges
// have filters, it could even if the shortest way there leads back through the neighbor.
func (s *State) concerns(l *neighbor, gateway string, routes map[string]Route) bool {
	route, ok := routes[gateway]
	return gateway == s.self || ok && route.Hops < l.ttl && gateway != l.peer && (route.First.To != l.peer || s.graph.Filters())
}

// catchUp sends a neighbor the whole of each description that it lacks, the farthest first.
func (s *State) catchUp(l *neighbor, w *Work) {
	routes := s.graph.Unfiltered().Live
	var due []string
	for gateway, d := range s.known {
		if d.version.Epoch != 0 && l.told[gateway] != d.version && s.concerns(l, gateway, routes) {
			due = append(due, gateway)
		}
	}
	slices.SortFunc(due, func(a, b string) int { return cmp.Or(routes[b].Hops-routes[a].Hops, strings.Compare(a, b)) })
	for _, gateway := range due {
		d := s.known[gateway]
		u := &Update{Gateway: gateway, Identity: d.identity, Version: d.version, Whole: true, HasEdges: true, Edges: d.edges}
		for i := range maps.Values(d.demand) {
			u.Changes = append(u.Changes, i.Change)
		}
		l.told[gateway], w.Sends = d.version, append(w.Sends, Send{l.link, u})
	}
}
