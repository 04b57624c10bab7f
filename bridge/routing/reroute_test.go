package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

func randomEdges(r *rand.Rand, from, size int) (edges []Edge) {
	for i := range r.IntN(4) {
		e := Edge{Link: fmt.Sprint("l", i), To: fmt.Sprint((from + 1 + r.IntN(size-1)) % size), Live: r.IntN(4) > 0}
		e.TTL = []int{1, 2, 3, 8, 8, 8}[r.IntN(6)]
		if r.IntN(4) == 0 {
			e.Exclude = names(fmt.Sprint("/topic/", r.IntN(2)))
		}
		edges = append(edges, e)
	}
	return edges
}

// changeEdges returns other edges for a gateway. Most often only one of them differs, as when a link comes or goes.
func changeEdges(r *rand.Rand, edges []Edge, from, size int) []Edge {
	if len(edges) == 0 || r.IntN(4) == 0 {
		return randomEdges(r, from, size)
	}
	edges, at := slices.Clone(edges), r.IntN(len(edges))
	switch r.IntN(4) {
	case 0:
		return slices.Delete(edges, at, at+1)
	case 1:
		edges[at].TTL = 1 + r.IntN(4)
	default:
		edges[at].Live = !edges[at].Live
	}
	return edges
}

func equalRoute(a, b Route) bool {
	return a.Hops == b.Hops && (a.Hops == 0 || equalEdge(*a.First, *b.First))
}

func TestReroutedMissesNoGatewayWhoseRouteHasChanged(t *testing.T) {
	t.Parallel()
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		s, size := New("0", 1, 1, nil), 2+r.IntN(9)
		for step := range uint64(60) {
			from, before := r.IntN(size), s.Graph()
			gateway := fmt.Sprint(from)
			edges := changeEdges(r, before.Edges(gateway), from, size)
			var w Work
			switch {
			case from == 0:
				w = s.SetEdges(edges)
			case r.IntN(20) == 0:
				w = s.Forget(gateway)
			default:
				w = s.Apply(gateway, &Update{Gateway: gateway, Identity: 2, Version: Version{1, step}, Whole: true, HasEdges: true, Edges: edges})
			}
			dest := name.Parse(fmt.Sprint("/topic/", r.IntN(3)))
			old, now := before.For(dest), s.Graph().For(dest)
			for i := range size {
				to := fmt.Sprint(i)
				isSame := equalRoute(old.Live[to], now.Live[to]) && equalRoute(old.Known[to], now.Known[to])
				if !isSame && !slices.Contains(w.Rerouted, to) {
					t.Fatalf("seed %d, step %d: new edges of %s change the route to %s, and Rerouted is %v", seed, step, gateway, to, w.Rerouted)
				}
			}
		}
	}
}
