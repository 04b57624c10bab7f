package routing

import (
	"maps"
	"slices"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// Gateways returns every other gateway that an edge leads to or from, in order.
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

// An Obstacle is why a destination's messages have no live route to a gateway.
type Obstacle struct {
	Kind ObstacleKind
	// From and Edge are where it lies, for Down and Filtered.
	From string
	Edge *Edge
}

// An ObstacleKind is a kind of Obstacle.
type ObstacleKind uint8

// NoPath means that no chain of edges leads there at all.
const (
	NoPath ObstacleKind = iota
	Down
	Filtered
	TooFar
)

// Obstacle explains a missing live route by the least that would have to change.
func (g *Graph) Obstacle(dest name.Name, gateway string) Obstacle {
	var feed *policy.Feed
	if dest.Kind == name.Queue && g.feedOf != nil {
		feed = g.feedOf(dest)
	}
	passes := func(e *Edge) bool { return e.Passes(dest) && (feed == nil || e.grants(feed.Filter)) }
	_, known := g.For(dest).Known[gateway]
	if o, ok := g.firstOnPath(gateway, passes, func(e *Edge) bool { return !e.Live }); ok && known && o.Edge != nil {
		o.Kind = Down
		return o
	} else if ok {
		return Obstacle{Kind: TooFar}
	}
	o, ok := g.firstOnPath(gateway, func(*Edge) bool { return true }, func(e *Edge) bool { return !passes(e) })
	if ok {
		o.Kind = Filtered
	}
	return o
}

// firstOnPath finds a shortest path along usable edges, whatever their TTLs, and the first edge on it that blocks.
func (g *Graph) firstOnPath(gateway string, usable, blocks func(*Edge) bool) (Obstacle, bool) {
	reached := map[string]Obstacle{g.self: {}}
	for queue := []string{g.self}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		for i := range g.edges[from] {
			e, o := &g.edges[from][i], reached[from]
			if _, seen := reached[e.To]; seen || !usable(e) {
				continue
			}
			if o.Edge == nil && blocks(e) {
				o = Obstacle{From: from, Edge: e}
			}
			reached[e.To], queue = o, append(queue, e.To)
		}
	}
	o, ok := reached[gateway]
	return o, ok
}
