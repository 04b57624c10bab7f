package simulation

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is the leaves of a plan. The script and the oracle have one name for each destination, which each gateway spells in its own way.

// joinLeaf adds a gateway that is a leaf of another, and returns its bridge.
func (p *plan) joinLeaf(hub int, prefix name.Mount) *plannedBridge {
	b := p.join(max(p.size, hub+1), hub)
	b.Leaf, b.Prefix, b.TTL = true, prefix, 1
	if p.uplinks == nil {
		p.uplinks = map[int]*plannedBridge{}
	}
	p.uplinks[b.from] = b
	return b
}

// randomLeafPlan hangs leaves on one gateway or on a random network, and on each other.
func randomLeafPlan(seed uint64) *plan {
	r, p := rand.New(rand.NewPCG(seed, 3)), &plan{size: 1}
	if r.IntN(4) > 0 {
		p = randomPlan(seed)
	}
	p.mount = pick(r, []name.Mount{"", "", "f/", "f/g/"})
	ordinary := len(p.bridges)
	for range 1 + r.IntN(4) {
		hub := pick(r, []int{0, p.size - 1, r.IntN(p.size)})
		rest := strings.TrimPrefix(string(p.mount), string(p.prefixOf(hub)))
		firstLevel := rest[:strings.Index(rest, name.Separator)+1]
		p.joinLeaf(hub, name.Mount(pick(r, []string{"", firstLevel, rest, rest})))
	}
	varyOptions(r, p.bridges[ordinary:])
	for _, b := range p.bridges[ordinary:] {
		b.Duplex, b.TTL, b.DynamicOnly = true, 1, false // the configuration allows a leaf nothing else
	}
	return p
}

// prefixOf returns what the gateways that are no leaves have before the names of a gateway.
func (p *plan) prefixOf(at int) name.Mount {
	if b := p.uplinks[at]; b != nil {
		return p.prefixOf(b.to) + b.Prefix
	}
	return ""
}

// localName returns a gateway's name for one of the oracle's.
func (p *plan) localName(at int, n name.Name) name.Name {
	local, _ := p.prefixOf(at).Strip(p.mount.Add(n))
	return local
}

// oracleName undoes localName. A name that the oracle has none for stays as it is.
func (p *plan) oracleName(at int, local name.Name) name.Name {
	if n, isInside := p.mount.Strip(p.prefixOf(at).Add(local)); isInside && !local.IsBridge() {
		return n
	}
	return local
}

// hasName reports whether a destination lies under a gateway's prefix.
func (p *plan) hasName(at int, n name.Name) bool {
	_, isInside := p.prefixOf(at).Strip(p.mount.Add(n))
	return isInside
}

// hasVirtualTopics reports whether a gateway spells the virtual topic and its consumer queues so that it sees them as such.
func (p *plan) hasVirtualTopics(at int) bool { return p.prefixOf(at) == p.mount }

// localSettings returns a bridge's settings in the names of the gateway that dials.
func (p *plan) localSettings(b *plannedBridge) wire.Settings {
	s := b.Settings
	for _, filters := range []*[]name.Name{&s.Include, &s.Exclude, &s.Static} {
		var local []name.Name
		for _, filter := range *filters {
			local = append(local, p.localName(b.from, filter))
		}
		*filters = local
	}
	return s
}

// renameEnvelope gives an envelope that has crossed a bridge the oracle's names. A leaf's link has those of the hub.
func (p *plan) renameEnvelope(b *plannedBridge, e *wire.Envelope) {
	if e.Queue != "" {
		e.Queue = p.oracleName(b.to, name.OfQueue(e.Queue)).Path
	}
	for _, target := range e.Targets {
		for i, path := range target.ConsumerQueues {
			target.ConsumerQueues[i] = p.oracleName(b.to, name.OfQueue(path)).Path
		}
	}
}

// isUnder reports whether a gateway is a hub itself, or a leaf of it, or a leaf of one of those.
func (p *plan) isUnder(at, hub int) bool {
	b := p.uplinks[at]
	return at == hub || b != nil && p.isUnder(b.to, hub)
}

// standsFor reports whether one gateway tells a sender the demand of another as its own.
func (p *plan) standsFor(sender, at, other int) bool {
	if b := p.uplinks[sender]; b != nil && b.to == at {
		return !p.isUnder(other, sender)
	}
	return p.isUnder(other, at)
}

// distance returns the fewest bridges by which dest can get from one gateway to another, or -1. A TTL counts no link of a leaf.
func (p *plan) distance(from, to int, dest name.Name, withDynamic bool) int {
	up, down := p.uplinks[from], p.uplinks[to]
	var b *plannedBridge
	var sender, rest int
	switch {
	case from == to:
		return 0
	case up != nil && !p.isUnder(to, from):
		b, sender, rest = up, from, p.distance(up.to, to, dest, withDynamic)
	case down != nil:
		b, sender, rest = down, down.to, p.distance(from, down.to, dest, withDynamic)
	default:
		return p.ordinaryDistance(from, to, dest, withDynamic)
	}
	if rest < 0 || !b.carries(sender, dest) || !p.hasName(b.from, dest) || b.DynamicOnly && !withDynamic {
		return -1
	}
	return rest + 1
}

// hidesGroup reports whether the way up from a publisher to a group's gateway has a link that does not carry the group's topic, and
// after that one which does. The second is told only the topic, so the leaf of the first never hears of the group. See docs/leaves.md.
func (p *plan) hidesGroup(from, owner int, dest name.Name) bool {
	needsGroup := false
	for b := p.uplinks[from]; b != nil && !p.isUnder(owner, b.from); b = p.uplinks[b.to] {
		if !b.carries(b.from, dest) {
			needsGroup = true
		} else if needsGroup {
			return true
		}
	}
	return false
}

// routeTo returns the links that a publication has crossed for a gateway, and for the hubs that stand for that one.
func (p *plan) routeTo(at int, pub *publication) string {
	route := pub.routes[gatewayName(at)]
	if b := p.uplinks[at]; b != nil && !p.isUnder(pub.from, at) {
		return p.routeTo(b.to, pub) + route
	}
	return route
}

// routesToHubs returns the links that a publication has crossed for any hub, where it may have entered a group's queue.
func (p *plan) routesToHubs(pub *publication) (routes string) {
	for _, b := range p.bridges {
		if b.Leaf {
			routes += pub.routes[gatewayName(b.to)]
		}
	}
	return routes
}

// maxCopies returns how often a queue may get one message. That is once, but a leaf's link that does not carry a group's queue divides the group in two.
func (p *plan) maxCopies(queue name.Name) int {
	copies := 1
	if queue != share && !slices.Contains(consumerQueues, queue) {
		return copies
	}
	for _, b := range p.uplinks {
		if !b.carries(b.to, queue) {
			copies++
		}
	}
	return copies
}
