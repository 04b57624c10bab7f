package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

const linkTimeout = 4 * time.Second

func topic(path string) name.Name { return name.Name{Kind: name.Topic, Path: path} }

// There are few names, so that clients and filters meet.
var (
	plainTopics     = []name.Name{topic("t/a"), topic("t/b")}
	retainedTopics  = []name.Name{topic("r/a"), topic("r/b")}
	retainedFilters = append([]name.Name{topic("r/#")}, retainedTopics...)
	sharedTopics    = []name.Name{topic("s/a"), topic("s/b")}
	virtualTopic    = topic("VirtualTopic/x")
	plainQueues     = []name.Name{name.OfQueue("q/a"), name.OfQueue("q/b")}
	consumerQueues  = []name.Name{name.OfQueue("Consumer/A/VirtualTopic/x"), name.OfQueue("Consumer/B/VirtualTopic/x")}
	share           = name.OfQueue("$share/g/s/#")

	linkFilters = []name.Name{
		topic("t/a"), topic("t/#"), topic("r/a"), topic("r/#"), topic("s/a"), topic("s/#"), topic("VirtualTopic/#"), topic("#"),
		name.OfQueue("q/a"), name.OfQueue("q/#"), name.OfQueue("Consumer/A/#"), name.OfQueue("Consumer/#"),
	}
)

// A plan is a network's configuration.
type plan struct {
	size    int
	bridges []*plannedBridge
	uplinks map[int]*plannedBridge // has the bridge of each leaf to its hub
	// mount is what the gateways that are no leaves have before the oracle's names.
	mount name.Mount
}

type plannedBridge struct {
	from, to int
	wire.Settings
}

func gatewayName(i int) string {
	if i < 26 {
		return string(rune('A' + i))
	}
	return fmt.Sprint("G", i)
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// join adds a bridge with the default settings.
func (p *plan) join(from, to int) *plannedBridge {
	b := &plannedBridge{from, to, wire.Settings{
		Name: fmt.Sprint("b", len(p.bridges)), Duplex: true, Timeout: linkTimeout,
		Options: routing.Options{TTL: 8, Conduit: true, PreferLocal: true},
	}}
	p.size = max(p.size, from+1, to+1)
	p.bridges = append(p.bridges, b)
	return b
}

func randomPlan(seed uint64) *plan {
	r, p := rand.New(rand.NewPCG(seed, 0)), new(plan)
	// Most faults need only a few gateways, and small networks are cheap.
	size := 2 + r.IntN(pick(r, []int{2, 2, 3, 3, 3, 4, 4, 5, 6, 11}))
	for i := 1; i < size; i++ {
		other := pick(r, []int{0, i - 1, r.IntN(i)})
		if r.IntN(2) == 0 {
			p.join(i, other)
		} else {
			p.join(other, i)
		}
	}
	for range r.IntN(size + 1) { // these make rings, and parallel and mutual bridges
		from := r.IntN(size)
		p.join(from, (from+1+r.IntN(size-1))%size)
	}
	varyOptions(r, p.bridges)
	return p
}

// varyOptions leaves each option alone in most networks, so that the others are not hidden behind it.
func varyOptions(r *rand.Rand, bridges []*plannedBridge) {
	vary := func(change func(*plannedBridge)) {
		if r.IntN(3) != 0 {
			return
		}
		for _, b := range bridges {
			if r.IntN(3) == 0 {
				change(b)
			}
		}
	}
	filters := func() []name.Name {
		return []name.Name{pick(r, linkFilters), pick(r, linkFilters), pick(r, linkFilters)}[r.IntN(3):]
	}
	vary(func(b *plannedBridge) { b.Duplex = false })
	vary(func(b *plannedBridge) { b.TTL = 1 + r.IntN(4) })
	vary(func(b *plannedBridge) { b.Conduit = false })
	vary(func(b *plannedBridge) { b.DynamicOnly = true })
	vary(func(b *plannedBridge) { b.PreferLocal = false })
	vary(func(b *plannedBridge) { b.Include = filters() })
	vary(func(b *plannedBridge) { b.Exclude = filters() })
	vary(func(b *plannedBridge) { b.Static = filters() })
}

func (p *plan) String() string {
	lines := []string{fmt.Sprintf("the names lie under %q", p.mount)}
	for _, b := range p.bridges {
		lines = append(lines, fmt.Sprintf("%s dials %s: %+v", gatewayName(b.from), gatewayName(b.to), b.Settings))
	}
	return strings.Join(lines, "\n")
}

func anyCovers(filters []name.Name, n name.Name) bool {
	return slices.ContainsFunc(filters, func(filter name.Name) bool { return filter.Covers(n) })
}

// carries reports whether dest may cross the bridge from one of its ends.
func (b *plannedBridge) carries(from int, dest name.Name) bool {
	if dest == share {
		dest = topic("s/#")
	}
	switch {
	case from != b.from && !b.Duplex, slices.ContainsFunc(b.Exclude, dest.Overlaps):
		return false
	case from == b.from && anyCovers(b.Static, dest):
		return true
	}
	return len(b.Include) == 0 || anyCovers(b.Include, dest)
}

func (p *plan) pushes(from, to int, dest name.Name) bool {
	return slices.ContainsFunc(p.bridges, func(b *plannedBridge) bool {
		return b.from == from && b.to == to && anyCovers(b.Static, dest) && b.carries(from, dest)
	})
}

// ordinaryDistance is distance between two gateways that are no leaves. It tries
// each length in turn, with the bridges whose TTL allows their place counted from either end.
func (p *plan) ordinaryDistance(from, to int, dest name.Name, withDynamic bool) int {
	for length := range p.size - len(p.uplinks) {
		at := 1 << from
		for place := 1; place <= length; place++ {
			next := 0
			for _, b := range p.bridges {
				if b.Leaf || b.TTL < max(place, length+1-place) || b.DynamicOnly && !withDynamic {
					continue
				}
				if at&(1<<b.from) != 0 && b.carries(b.from, dest) {
					next |= 1 << b.to
				}
				if at&(1<<b.to) != 0 && b.carries(b.to, dest) {
					next |= 1 << b.from
				}
			}
			at = next
		}
		if at&(1<<to) != 0 {
			return length
		}
	}
	return -1
}

// hasOneTTL reports whether all bridges have the same TTL. Otherwise two gateways may need different paths to a third that both lie behind.
func (p *plan) hasOneTTL() bool {
	return !slices.ContainsFunc(p.bridges, func(b *plannedBridge) bool { return !b.Leaf && b.TTL != p.bridges[0].TTL })
}
