package routing

import (
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// maxViews bounds the views that a Graph caches. It needs one for each set of edges that some destination passes.
const maxViews = 1024

// A Graph is the edges of a network at one moment, as one gateway knows them.
// It never changes, and is safe for concurrent use.
type Graph struct {
	self      string
	edges     map[string][]Edge // are keyed by the gateway that they leave
	filtering []*Edge           // are the edges that have filters
	feedOf    func(queue name.Name) *policy.Feed

	mu    sync.Mutex
	views map[string]*View // are keyed by a byte for each filtering edge, which is 1 if the edge may be used
}

// A Route is the first edge and the length of a shortest path to a gateway.
type Route struct {
	First *Edge
	Hops  int
}

// A View is the routes of one destination, keyed by the gateway that each leads to.
type View struct {
	// Live has the routes whose edges are all up.
	Live map[string]Route
	// Known has the routes that there would be if every edge were up.
	Known map[string]Route
}

// Reaches reports whether there is a live route to a gateway.
func (v *View) Reaches(gateway string) bool {
	_, ok := v.Live[gateway]
	return ok
}

// knows reports whether there is a route to a gateway, now or once some links are back.
func (v *View) knows(gateway string) bool {
	_, ok := v.Known[gateway]
	return ok
}

func newGraph(self string, edges map[string][]Edge, feedOf func(name.Name) *policy.Feed) *Graph {
	g := &Graph{self: self, edges: edges, feedOf: feedOf, views: map[string]*View{}}
	for _, list := range edges {
		for i := range list {
			if list[i].hasFilters() {
				g.filtering = append(g.filtering, &list[i])
			}
		}
	}
	return g
}

// Edges returns the edges that leave a gateway.
func (g *Graph) Edges(gateway string) []Edge { return g.edges[gateway] }

// Gateways returns the sorted names of all other gateways that an edge leads to or from.
func (g *Graph) Gateways() []string {
	all := map[string]bool{}
	for from, edges := range g.edges {
		for _, e := range edges {
			all[from], all[e.To] = true, true
		}
	}
	delete(all, g.self)
	return slices.Sorted(maps.Keys(all))
}

// Filters reports whether any edge has filters, so that routes may differ by destination.
func (g *Graph) Filters() bool { return len(g.filtering) > 0 }

// AllLive reports whether every edge is up.
func (g *Graph) AllLive() bool {
	for _, list := range g.edges {
		if slices.ContainsFunc(list, func(e Edge) bool { return !e.Live }) {
			return false
		}
	}
	return true
}

// For returns the routes along the edges that carry a destination.
func (g *Graph) For(dest name.Name) *View {
	var feed *policy.Feed
	if g.Filters() {
		feed = g.localFeed(dest)
	}
	return g.view(func(e *Edge) bool { return e.carries(dest, feed) })
}

// localFeed returns the feed of a destination that is a consumer queue at this gateway, and otherwise nil.
func (g *Graph) localFeed(dest name.Name) *policy.Feed {
	if dest.Kind != name.Queue || g.feedOf == nil {
		return nil
	}
	return g.feedOf(dest)
}

// carries is Passes for a destination that may have a feed. A consumer queue also needs the grant for the topics that feed it.
func (e *Edge) carries(dest name.Name, feed *policy.Feed) bool {
	return e.Passes(dest) && (feed == nil || e.grants(feed.Filter))
}

// forMirror returns the routes along which the mirror of another gateway's consumer queue may be drained. If this gateway does not
// see a consumer queue in that name, only the other's word puts the topics' messages into it. So the edges must then carry the topics too.
func (g *Graph) forMirror(queue, topics name.Name) *View {
	if g.localFeed(queue) != nil {
		return g.For(queue)
	}
	return g.view(func(e *Edge) bool { return e.Passes(queue) && e.Passes(topics) })
}

// Unfiltered returns the routes along all edges, whatever their filters.
func (g *Graph) Unfiltered() *View { return g.view(anyEdge) }

// plainEdge stands for every edge that has no filters.
var plainEdge Edge

func anyEdge(*Edge) bool { return true }

// view returns the routes along the usable edges. Of those that have no filters, either all or none are usable.
func (g *Graph) view(usable func(*Edge) bool) *View {
	key := make([]byte, len(g.filtering))
	for i, e := range g.filtering {
		if usable(e) {
			key[i] = 1
		}
	}
	if !usable(&plainEdge) {
		key = append(key, 0)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if v := g.views[string(key)]; v != nil {
		return v
	}
	v := &View{
		Live:  g.shortestPaths(func(e *Edge) bool { return e.Live && usable(e) }),
		Known: g.shortestPaths(usable),
	}
	if len(g.views) >= maxViews {
		clear(g.views)
	}
	g.views[string(key)] = v
	return v
}

// shortestPaths is a breadth-first search for the paths that every edge's TTL allows. An edge
// must be among the first TTL edges of a path, and also among the last TTL, since demand travels the other way.
// The rest of such a path is allowed too. So each hop leaves a message less far to go, and no message loops.
func (g *Graph) shortestPaths(usable func(*Edge) bool) map[string]Route {
	type path struct {
		end     string
		first   *Edge
		maxHops int // is the length that the TTLs of its edges let it grow to
	}
	routes := map[string]Route{}
	bestMaxHops := map[string]int{g.self: math.MaxInt}
	frontier := []path{{end: g.self, maxHops: math.MaxInt}}
	for hops := 1; len(frontier) > 0; hops++ {
		var next []path
		for _, p := range frontier {
			for i := range g.edges[p.end] {
				e := &g.edges[p.end][i]
				longer := path{end: e.To, first: p.first, maxHops: min(p.maxHops, e.TTL+hops-1)}
				isAllowed := hops <= e.TTL && hops <= longer.maxHops
				// A gateway is visited again only by a path that may go further than the earlier ones.
				goesFurther := longer.maxHops > bestMaxHops[e.To]
				if !isAllowed || !goesFurther || !usable(e) {
					continue
				}
				if hops == 1 {
					longer.first = e
				}
				if _, found := routes[e.To]; !found {
					routes[e.To] = Route{First: longer.first, Hops: hops}
				}
				bestMaxHops[e.To] = longer.maxHops
				next = append(next, longer)
			}
		}
		frontier = next
	}
	return routes
}

// An Obstacle is the reason why a destination's messages have no live route to a gateway.
type Obstacle struct {
	Kind ObstacleKind
	// For Down and Filtered, Edge is the first edge that is in the way, and From is the gateway that it leaves.
	From string
	Edge *Edge
}

// An ObstacleKind is a kind of Obstacle.
type ObstacleKind uint8

// These are the kinds of Obstacle.
const (
	NoPath   ObstacleKind = iota // no chain of edges leads to the gateway
	Down                         // a link on the route is down
	Filtered                     // an edge on every path does not carry the destination
	TooFar                       // every path is longer than a TTL allows
)

// Obstacle explains why a live route is missing. It names the least that would have to change.
func (g *Graph) Obstacle(dest name.Name, gateway string) Obstacle {
	feed := g.localFeed(dest)
	return g.obstacle(gateway, func(e *Edge) bool { return e.carries(dest, feed) })
}

// Outage is Obstacle for a gateway that no destination's messages can reach.
func (g *Graph) Outage(gateway string) Obstacle { return g.obstacle(gateway, anyEdge) }

func (g *Graph) obstacle(gateway string, carries func(*Edge) bool) Obstacle {
	isDown := func(e *Edge) bool { return !e.Live }
	obstacle, hasPath := g.firstBlockingEdge(gateway, carries, isDown)
	if hasPath {
		if obstacle.Edge == nil || !g.view(carries).knows(gateway) {
			return Obstacle{Kind: TooFar}
		}
		obstacle.Kind = Down
		return obstacle
	}
	obstacle, hasPath = g.firstBlockingEdge(gateway, anyEdge, func(e *Edge) bool { return !carries(e) })
	if hasPath {
		obstacle.Kind = Filtered
	}
	return obstacle
}

// firstBlockingEdge finds a shortest path to a gateway along usable edges, whatever their TTLs, and returns the first edge on it that blocks.
func (g *Graph) firstBlockingEdge(gateway string, usable, blocks func(*Edge) bool) (first Obstacle, hasPath bool) {
	reached := map[string]Obstacle{g.self: {}}
	for queue := []string{g.self}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		for i := range g.edges[from] {
			e := &g.edges[from][i]
			_, seen := reached[e.To]
			if seen || !usable(e) {
				continue
			}
			obstacle := reached[from]
			if obstacle.Edge == nil && blocks(e) {
				obstacle = Obstacle{From: from, Edge: e}
			}
			reached[e.To] = obstacle
			queue = append(queue, e.To)
		}
	}
	first, hasPath = reached[gateway]
	return first, hasPath
}
