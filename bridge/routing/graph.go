package routing

import (
	"math"
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// maxViews bounds the answers that a Graph remembers. There is one for each way in which filters can sort a destination.
const maxViews = 1024

// A Graph is the edges of a network at one moment, as one gateway knows them.
// It never changes, and is safe for concurrent use.
type Graph struct {
	self      string
	edges     map[string][]Edge // by the gateway that they leave
	filtering []*Edge
	feedOf    func(queue name.Name) *policy.Feed

	mu    sync.Mutex
	views map[string]*View // by which of the filtering edges pass
}

// A Route is the start of a shortest path to a gateway.
type Route struct {
	First *Edge
	Hops  int
}

// A View is the routes for one destination, by gateway.
type View struct {
	Live map[string]Route
	// Known has the routes that there would be if every remembered edge were live.
	Known map[string]Route
}

// Reaches reports whether there is a live route to a gateway.
func (v *View) Reaches(gateway string) bool {
	_, ok := v.Live[gateway]
	return ok
}

func newGraph(self string, edges map[string][]Edge) *Graph {
	g := &Graph{self: self, edges: edges, views: map[string]*View{}}
	for _, list := range edges {
		for i := range list {
			if list[i].filters() {
				g.filtering = append(g.filtering, &list[i])
			}
		}
	}
	return g
}

// Edges returns those that leave a gateway.
func (g *Graph) Edges(gateway string) []Edge { return g.edges[gateway] }

// Filters reports whether routes differ by destination.
func (g *Graph) Filters() bool { return len(g.filtering) > 0 }

// AllLive reports whether no edge is only remembered.
func (g *Graph) AllLive() bool {
	for _, list := range g.edges {
		if slices.ContainsFunc(list, func(e Edge) bool { return !e.Live }) {
			return false
		}
	}
	return true
}

// For returns the routes along edges that pass a destination.
func (g *Graph) For(dest name.Name) *View {
	if dest.Kind == name.Queue && g.feedOf != nil && g.Filters() {
		if feed := g.feedOf(dest); feed != nil {
			return g.forFed(dest, feed.Filter)
		}
	}
	return g.view(func(e *Edge) bool { return e.Passes(dest) })
}

// forFed is For a consumer queue, which also needs the grant for its topics.
func (g *Graph) forFed(queue, topics name.Name) *View {
	return g.view(func(e *Edge) bool { return e.Passes(queue) && e.grants(topics) })
}

// forMirror returns the routes along which a copy of another gateway's consumer queue may be drained. If it is no consumer
// queue here, only that gateway's word would put the topics into it, so the links must carry those too.
func (g *Graph) forMirror(queue, topics name.Name) *View {
	if g.feedOf != nil && g.feedOf(queue) != nil {
		return g.For(queue)
	}
	return g.view(func(e *Edge) bool { return e.Passes(queue) && e.Passes(topics) })
}

// Unfiltered returns the routes along any edges.
func (g *Graph) Unfiltered() *View { return g.view(func(*Edge) bool { return true }) }

func (g *Graph) view(passes func(*Edge) bool) *View {
	key := make([]byte, len(g.filtering))
	for i, e := range g.filtering {
		if passes(e) {
			key[i] = 1
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	v := g.views[string(key)]
	if v == nil {
		v = &View{g.search(func(e *Edge) bool { return e.Live && passes(e) }), g.search(passes)}
		if len(g.views) >= maxViews {
			clear(g.views)
		}
		g.views[string(key)] = v
	}
	return v
}

// search finds the shortest paths that every edge's TTL allows: an edge is at most the
// TTL-th that a message crosses, and at most the TTL-th that its demand crossed the other way.
// The rest of such a path is one too, so each hop leaves less to go, and no message circles.
func (g *Graph) search(usable func(*Edge) bool) map[string]Route {
	type path struct {
		at      string
		first   *Edge
		longest int // that it may grow to
	}
	routes, longest := map[string]Route{}, map[string]int{g.self: math.MaxInt}
	frontier := []path{{at: g.self, longest: math.MaxInt}}
	for hops := 1; len(frontier) > 0; hops++ {
		var next []path
		for _, p := range frontier {
			for i := range g.edges[p.at] {
				e := &g.edges[p.at][i]
				longer := path{e.To, p.first, min(p.longest, e.TTL+hops-1)}
				// A gateway is entered again only by a path that may go further.
				if hops > e.TTL || hops > longer.longest || longer.longest <= longest[e.To] || !usable(e) {
					continue
				}
				if hops == 1 {
					longer.first = e
				}
				if _, found := routes[e.To]; !found {
					routes[e.To] = Route{longer.first, hops}
				}
				longest[e.To], next = longer.longest, append(next, longer)
			}
		}
		frontier = next
	}
	return routes
}
