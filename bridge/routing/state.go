// Package routing is what a gateway knows of its network: which gateways want which messages, and which links lead to them.
//
// It is link-state routing. Each gateway owns a description of itself, which is its consumers' demand and the edges that leave it.
// Descriptions have versions, and spread against the flow of messages. Every gateway works out its own routes from them.
//
// The package is a pure state machine: an event goes in, and Work comes out. It has no socket, store or clock, and imports only values.
// It promises that a route is a shortest one that the filters and TTLs allow, so that no message loops once the gateways agree.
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

// A Version orders the descriptions of one gateway. Each run of the gateway has a higher Epoch, and each change within a run the next Seq.
type Version struct{ Epoch, Seq uint64 }

func (v Version) isAfter(other Version) bool {
	return cmp.Or(cmp.Compare(v.Epoch, other.Epoch), cmp.Compare(v.Seq, other.Seq)) > 0
}

func (v Version) previous() Version { return Version{v.Epoch, v.Seq - 1} }

func (v Version) next() Version { return Version{v.Epoch, v.Seq + 1} }

// An Amount is how much of one demand a gateway has. The zero Amount is none.
type Amount struct {
	Consumers int
	// Window is the sum of the consumers' prefetch windows, if the demand is for a queue.
	Window int
	// Since is the Seq at which the demand began, which tells it from an equal demand that has ended.
	Since uint64
}

// A Change is the new amount of one demand.
type Change struct {
	demand.Demand
	Amount
}

// An Update is a gateway's whole description, or the difference between one version of it and the one before.
type Update struct {
	Gateway string
	// Identity is that of the gateway's store.
	Identity uint64
	Version  Version
	// Whole says that the gateway has no demand but that in Changes.
	Whole bool
	// HasEdges says that Edges replace all of the gateway's edges.
	HasEdges bool
	Edges    []Edge
	Changes  []Change
}

// Work is what an event leaves for its caller to do.
type Work struct {
	// Sends must go out in this order.
	Sends []Send
	// Changed lists the demands of other gateways that are new, different or gone.
	Changed []Changed
	// EdgesChanged lists the gateways whose edges are different. If there are any, the State has a new Graph.
	EdgesChanged []string
	// Rerouted lists the gateways to which some route may be different.
	Rerouted []string
	// Restarted lists the gateways that have been heard from in a new run.
	Restarted []string
	// Clashes lists the names that two stores have claimed. Either one store has replaced the other, or two gateways share a name.
	Clashes []string
}

// A Send is an update that is to be sent over one link.
type Send struct {
	Link   string
	Update *Update
}

// Changed is one demand of another gateway. Its Interest has the new amount.
type Changed struct {
	*Interest
	Before Amount
}

// A description is what is known of one gateway.
type description struct {
	identity uint64
	// formerIdentity is that of the store which the gateway itself has said is replaced. Updates that bear it are stale.
	formerIdentity uint64
	// version is zero while the description is only restored from an earlier run of this gateway.
	version Version
	edges   []Edge
	demand  map[demand.Demand]*Interest
}

// A neighbor is a peer that sends messages to this gateway, and so is sent descriptions.
type neighbor struct {
	link, peer string
	ttl        int
	sent       map[string]Version // has the last version that it was sent of each gateway's description
}

// A State is all that one gateway knows of its network. Nobody may use it while it is being changed.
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
	own := s.descriptionOf(self)
	own.identity, own.version = identity, Version{Epoch: epoch, Seq: 1}
	s.rebuildGraph()
	return s
}

// descriptionOf returns the description of a gateway, which is made if need be.
func (s *State) descriptionOf(gateway string) *description {
	d := s.known[gateway]
	if d == nil {
		d = &description{demand: map[demand.Demand]*Interest{}}
		s.known[gateway] = d
	}
	return d
}

// Graph returns the current graph.
func (s *State) Graph() *Graph { return s.graph }

func (s *State) rebuildGraph() {
	edges := make(map[string][]Edge, len(s.known))
	for gateway, d := range s.known {
		edges[gateway] = d.edges
	}
	s.graph = newGraph(s.self, edges, s.feedOf)
}

// SetDemand sets the amounts of some of this gateway's own demands. It fills in their Since.
func (s *State) SetDemand(changes []Change) (w Work) {
	u := s.nextOwnUpdate()
	for _, c := range changes {
		before := s.Amount(s.self, c.Demand)
		if c.Consumers == 0 {
			c.Amount = Amount{}
		} else {
			c.Since = cmp.Or(before.Since, u.Version.Seq)
		}
		if c.Amount != before {
			u.Changes = append(u.Changes, c)
		}
	}
	if len(u.Changes) > 0 {
		s.install(u, &w)
	}
	return w
}

// SetEdges sets all of this gateway's own edges.
func (s *State) SetEdges(edges []Edge) (w Work) {
	edges = slices.SortedFunc(slices.Values(edges), func(a, b Edge) int { return strings.Compare(a.Link, b.Link) })
	if equalEdges(edges, s.known[s.self].edges) {
		return w
	}
	u := s.nextOwnUpdate()
	u.HasEdges, u.Edges = true, edges
	s.install(u, &w)
	return w
}

// nextOwnUpdate returns an empty update to the next version of this gateway's description.
func (s *State) nextOwnUpdate() *Update {
	own := s.known[s.self]
	return &Update{Gateway: s.self, Identity: own.identity, Version: own.version.next()}
}

// Apply takes an update that a peer has sent. It ignores one that is stale, or that differs from a version which is not known here.
func (s *State) Apply(peer string, u *Update) (w Work) {
	d := s.descriptionOf(u.Gateway)
	var isNext bool
	switch {
	case d.identity == 0 || d.identity == u.Identity:
		isNext = u.Version.isAfter(d.version) && (u.Whole || u.Version.previous() == d.version)
	case !u.Whole: // a difference cannot be applied to the description of another store
	case u.Gateway == peer: // a peer knows best who it is, even if the clock of its new store is behind
		w.Clashes = append(w.Clashes, u.Gateway)
		d.formerIdentity = d.identity
		isNext = true
	default:
		w.Clashes = append(w.Clashes, u.Gateway)
		isNext = u.Version.isAfter(d.version) && u.Identity != d.formerIdentity
	}
	if isNext && u.Gateway != s.self {
		s.install(u, &w)
	}
	return w
}

// Restore takes what an earlier run knew of another gateway. None of that gateway's edges is live until it is heard from.
func (s *State) Restore(gateway string, edges []Edge, demand []Change) (w Work) {
	edges = slices.DeleteFunc(slices.Clone(edges), func(e Edge) bool { return e.DynamicOnly })
	for i := range edges {
		edges[i].Live = false
	}
	s.install(&Update{Gateway: gateway, Whole: true, HasEdges: true, Edges: edges, Changes: demand}, &w)
	return w
}

// DoubtVersions makes the descriptions of the gateways that are out of reach give way to any whole one, as restored ones do.
func (s *State) DoubtVersions() {
	for gateway, d := range s.known {
		if gateway != s.self && !s.graph.Unfiltered().Reaches(gateway) {
			d.version = Version{}
		}
	}
}

// Describes reports whether anything is known of another gateway.
func (s *State) Describes(gateway string) bool { return gateway != s.self && s.known[gateway] != nil }

// Described returns the other gateways that have demand or edges, in no order.
func (s *State) Described() (gateways []string) {
	for gateway, d := range s.known {
		if gateway != s.self && len(d.demand)+len(d.edges) > 0 {
			gateways = append(gateways, gateway)
		}
	}
	return gateways
}

// Epoch returns the run of a gateway that its description is from, or 0 if the gateway has not been heard from.
func (s *State) Epoch(gateway string) uint64 {
	if s.known[gateway] == nil {
		return 0
	}
	return s.known[gateway].version.Epoch
}

// Forget drops all that is known of another gateway.
func (s *State) Forget(gateway string) (w Work) {
	if s.Describes(gateway) {
		s.install(&Update{Gateway: gateway, Whole: true, HasEdges: true}, &w)
		delete(s.known, gateway)
	}
	return w
}

// install makes an update part of its gateway's description, and passes it on to the neighbors.
func (s *State) install(u *Update, w *Work) {
	d := s.descriptionOf(u.Gateway)
	if u.Gateway != s.self && u.Version.Epoch != d.version.Epoch {
		w.Restarted = append(w.Restarted, u.Gateway)
	}
	d.identity, d.version = u.Identity, u.Version
	s.installDemand(u, d, w)
	edgesChanged := u.HasEdges && !equalEdges(u.Edges, d.edges)
	if edgesChanged {
		d.edges = u.Edges
		w.EdgesChanged = append(w.EdgesChanged, u.Gateway)
		before := s.graph
		s.rebuildGraph()
		w.Rerouted = rerouted(before, s.graph, u.Gateway)
	}
	view := s.graph.Unfiltered()
	for _, n := range s.neighbors {
		s.passOn(n, u, edgesChanged, view, w)
	}
}

// passOn sends a neighbor an update if it has the version before, and otherwise the whole descriptions that it lacks.
func (s *State) passOn(n *neighbor, u *Update, edgesChanged bool, view *View, w *Work) {
	if edgesChanged {
		// The neighbor may forget a gateway that is out of reach, so it is sent the whole description when that gateway is back.
		maps.DeleteFunc(n.sent, func(gateway string, _ Version) bool { return gateway != s.self && !view.Reaches(gateway) })
	}
	isNeeded := s.needs(n, u.Gateway, view)
	takesDifference := isNeeded && !u.Whole && n.sent[u.Gateway] == u.Version.previous()
	if !takesDifference {
		if isNeeded || edgesChanged {
			s.catchUp(n, w)
		}
		return
	}
	n.sent[u.Gateway] = u.Version
	if edgesChanged {
		// The gateways that the new edges lead to go first, so that the neighbor never routes by a description that is out of date.
		s.catchUp(n, w)
	}
	w.Sends = append(w.Sends, Send{Link: n.link, Update: u})
}

// AddNeighbor starts sending descriptions to a peer that sends messages here. The Sends that it returns bring the peer up to date.
func (s *State) AddNeighbor(link, peer string, ttl int) (w Work) {
	n := &neighbor{link: link, peer: peer, ttl: ttl, sent: map[string]Version{}}
	s.neighbors = append(s.neighbors, n)
	s.catchUp(n, &w)
	return w
}

// RemoveNeighbor stops sending descriptions over a link.
func (s *State) RemoveNeighbor(link string) {
	s.neighbors = slices.DeleteFunc(s.neighbors, func(n *neighbor) bool { return n.link == link })
}

// needs reports whether a neighbor needs a gateway's description, because it could send messages there through this gateway.
func (s *State) needs(n *neighbor, gateway string, unfiltered *View) bool {
	if gateway == s.self {
		return true
	}
	route, ok := unfiltered.Live[gateway]
	if !ok || route.Hops >= n.ttl || gateway == n.peer {
		return false
	}
	// This is split horizon. It does not hold where edges have filters, since the neighbor's own way may then be closed to a destination.
	return route.First.To != n.peer || s.graph.Filters()
}

// catchUp sends a neighbor the whole of each description that it lacks, that of the farthest gateway first.
func (s *State) catchUp(n *neighbor, w *Work) {
	view := s.graph.Unfiltered()
	var due []string
	for gateway, d := range s.known {
		isHeard := d.version.Epoch != 0
		if isHeard && n.sent[gateway] != d.version && s.needs(n, gateway, view) {
			due = append(due, gateway)
		}
	}
	slices.SortFunc(due, func(a, b string) int {
		return cmp.Or(view.Live[b].Hops-view.Live[a].Hops, strings.Compare(a, b))
	})
	for _, gateway := range due {
		d := s.known[gateway]
		u := &Update{Gateway: gateway, Identity: d.identity, Version: d.version, Whole: true, HasEdges: true, Edges: d.edges}
		for _, i := range d.demand {
			u.Changes = append(u.Changes, i.Change)
		}
		n.sent[gateway] = d.version
		w.Sends = append(w.Sends, Send{Link: n.link, Update: u})
	}
}
