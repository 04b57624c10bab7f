package routing

import (
	"maps"
	"slices"
)

// maxChangedEnds bounds the searches for one change. Past it, every gateway counts as rerouted.
const maxChangedEnds = 4

// rerouted returns the gateways to which some route may differ between two graphs that differ in the edges of one gateway.
// They are those that lie beyond a changed edge, so that a link's change costs no work for the demand of any others.
func rerouted(before, after *Graph, from string) []string {
	both := graphPair{before, after}
	ends := changedEnds(before.Edges(from), after.Edges(from))
	delete(ends, after.self)
	beyond := map[string]bool{}
	if len(ends) > maxChangedEnds {
		beyond, ends = both.reach(after.self, after.self), nil
	}
	for end := range ends {
		// An edge is on no route if it leads back to a gateway that every route to it has passed.
		if both.reach(after.self, end)[from] {
			maps.Copy(beyond, both.reach(end, after.self, from))
		}
	}
	delete(beyond, after.self)
	return slices.Sorted(maps.Keys(beyond))
}

// changedEnds returns the gateways that the edges lead to which only one of two lists has.
func changedEnds(before, after []Edge) map[string]bool {
	ends, unmatched := map[string]bool{}, make(map[string]Edge, len(before))
	for _, e := range before {
		unmatched[e.Link] = e
	}
	for _, e := range after {
		if equalEdge(e, unmatched[e.Link]) {
			delete(unmatched, e.Link)
		} else {
			ends[e.To] = true
		}
	}
	for _, e := range unmatched {
		ends[e.To] = true
	}
	return ends
}

// A graphPair has the edges of two graphs.
type graphPair [2]*Graph

// reach returns a gateway, and those that edges of any kind lead to from it without entering some others.
func (p graphPair) reach(start string, avoided ...string) map[string]bool {
	reached := map[string]bool{start: true}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, g := range p {
			for _, e := range g.Edges(queue[0]) {
				if !reached[e.To] && !slices.Contains(avoided, e.To) {
					reached[e.To] = true
					queue = append(queue, e.To)
				}
			}
		}
	}
	return reached
}
