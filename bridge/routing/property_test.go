package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
)

// A mesh is states joined by one-way links, along which updates travel backwards, in order.
type mesh struct {
	states map[string]*State
	links  []*meshLink
}

type meshLink struct {
	from string
	Edge
	inFlight []*Update
}

func randomMesh(r *rand.Rand) *mesh {
	m, size := &mesh{states: map[string]*State{}}, 2+r.IntN(6)
	for i := range size {
		m.states[fmt.Sprint(i)] = New(fmt.Sprint(i), uint64(i+1), 1, nil)
	}
	for i := range size + r.IntN(2*size) {
		from := r.IntN(size)
		l := &meshLink{from: fmt.Sprint(from), Edge: Edge{Link: fmt.Sprint("l", i), To: fmt.Sprint((from + 1 + r.IntN(size-1)) % size)}}
		l.TTL = []int{1, 2, 3, 8, 8, 8}[r.IntN(6)]
		if r.IntN(4) == 0 {
			l.Exclude = names(fmt.Sprint("/topic/", r.IntN(3)))
		}
		m.links = append(m.links, l)
	}
	return m
}

func (m *mesh) do(w Work) {
	for _, send := range w.Sends {
		l := m.links[slices.IndexFunc(m.links, func(l *meshLink) bool { return l.Link == send.Link })]
		l.inFlight = append(l.inFlight, send.Update)
	}
}

func (m *mesh) toggle(l *meshLink) {
	l.Live, l.inFlight = !l.Live, nil
	if l.Live {
		m.do(m.states[l.To].AddNeighbor(l.Link, l.from, l.TTL))
	} else {
		m.states[l.To].RemoveNeighbor(l.Link)
	}
	var edges []Edge
	for _, other := range m.links {
		if other.from == l.from {
			edges = append(edges, other.Edge)
		}
	}
	m.do(m.states[l.from].SetEdges(edges))
}

func (m *mesh) deliver(l *meshLink) bool {
	if len(l.inFlight) == 0 {
		return false
	}
	u := l.inFlight[0]
	l.inFlight = l.inFlight[1:]
	m.do(m.states[l.from].Apply(l.To, u))
	return true
}

// shortest tries every path, and notes the fewest hops to each gateway.
func (m *mesh) shortest(visited []string, ttls []int, dest name.Name, hops map[string]int) {
	for i, ttl := range ttls {
		if ttl < i+1 || ttl < len(ttls)-i {
			return
		}
	}
	at := visited[len(visited)-1]
	if best, ok := hops[at]; len(ttls) > 0 && (!ok || len(ttls) < best) {
		hops[at] = len(ttls)
	}
	for _, l := range m.links {
		if l.from == at && l.Live && !slices.Contains(l.Exclude, dest) && !slices.Contains(visited, l.To) {
			m.shortest(append(visited, l.To), append(ttls, l.TTL), dest, hops)
		}
	}
}

func TestStatesConvergeOnTheTruth(t *testing.T) {
	t.Parallel()
	for seed := range uint64(600) {
		r := rand.New(rand.NewPCG(seed, 0))
		m := randomMesh(r)
		for _, l := range m.links {
			m.toggle(l)
		}
		for range r.IntN(200) {
			l := m.links[r.IntN(len(m.links))]
			switch r.IntN(20) {
			case 0:
				m.toggle(l)
			case 1, 2, 3:
				m.do(m.states[l.To].SetDemand([]Change{wants(demand.Topic, fmt.Sprint("/topic/", r.IntN(3)), r.IntN(2))}))
			default:
				m.deliver(l)
			}
		}
		for slices.ContainsFunc(m.links, m.deliver) {
			continue
		}
		for from := range m.states {
			m.check(t, seed, from, name.Parse(fmt.Sprint("/topic/", seed%3)))
		}
	}
}

func (m *mesh) check(t *testing.T, seed uint64, from string, dest name.Name) {
	hops, routes := map[string]int{}, m.states[from].Graph().For(dest).Live
	m.shortest([]string{from}, nil, dest, hops)
	claims := m.states[from].Claims(dest, nil)
	for to, state := range m.states {
		route := routes[to]
		if route.Hops != hops[to] {
			t.Fatalf("seed %d: %s is %d hops from %s, which says %d", seed, to, hops[to], from, route.Hops)
		}
		if route.Hops > 1 {
			if rest := m.states[route.First.To].Graph().For(dest).Live[to].Hops; rest == 0 || rest >= route.Hops {
				t.Fatalf("seed %d: %s is %d hops from %s, and %d from the next gateway", seed, to, route.Hops, from, rest)
			}
		}
		wanted := route.Hops > 0 && state.known[to].demand[demand.Demand{Kind: demand.Topic, Name: dest}] != nil
		if slices.ContainsFunc(claims, func(c Claim) bool { return c.Gateway == to }) != wanted {
			t.Fatalf("seed %d: %s has the claims %+v, and that %s wants %s is %t", seed, from, claims, to, dest, wanted)
		}
	}
}
