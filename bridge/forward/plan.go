package forward

import (
	"math"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// MaxHops is how many links a transient message may cross. It stops one that loops while gateways disagree about the routes.
const MaxHops = 128

// A Plan divides the targets of an envelope by their next links, so that each link carries one copy. It is worked out
// once for many messages of one destination, and belongs to one goroutine at a time. It implements link.Relay.
type Plan struct {
	table    *Table
	dest     name.Name
	envelope wire.Envelope

	routes     *routes // is the version of the Table's routes from which view and branches were worked out
	view       *routing.View
	branches   []*branch
	backlog    *backlog // is nil if there is none
	generation uint64   // is the Table's generation at the time when backlog was looked up
}

// A branch is the targets that share a link, or that lie behind one peer which cannot be reached, or else one target that has no route.
type branch struct {
	link    *link.Link // is nil unless there is a live route
	peer    string     // is "" for a target that waits on its own
	targets []wire.Target

	// The rest is kept from one message to the next, so that placing one allocates nothing.
	envelope                      []byte
	credit                        *link.Credit
	toOutbox, toBuffer, toBacklog *queue.Hop
}

// NewPlan returns a Plan for the messages that go to a destination in an envelope.
func (t *Table) NewPlan(dest name.Name, envelope wire.Envelope) *Plan {
	dest.Path = strings.Clone(dest.Path)
	return &Plan{table: t, dest: dest, envelope: envelope}
}

// refresh brings the plan up to date with its Table.
func (p *Plan) refresh() {
	generation := p.table.generation.Load()
	if generation != p.generation {
		p.backlog, p.generation = p.table.backlogOf(p.dest), generation
	}
	routes := p.table.routes.Load()
	if routes == p.routes {
		return
	}
	p.routes, p.view, p.branches = routes, routes.graph.For(p.dest), nil
	for _, target := range p.envelope.Targets {
		b := p.branchFor(target.Gateway)
		b.targets = append(b.targets, target)
	}
}

// branchFor returns the branch that leads to a gateway, which is added if need be.
func (p *Plan) branchFor(gateway string) *branch {
	b := new(branch)
	if route, ok := p.view.Live[gateway]; ok {
		b.link, b.peer = p.routes.links[route.First.Link], route.First.To
	} else if route, ok := p.view.Known[gateway]; ok && !p.view.Reaches(route.First.To) {
		b.peer = route.First.To
	}
	for _, other := range p.branches {
		if b.peer != "" && other.link == b.link && other.peer == b.peer {
			return other
		}
	}
	p.branches = append(p.branches, b)
	return b
}

// part returns a branch for some of b's targets.
func (b *branch) part(targets ...wire.Target) *branch {
	return &branch{link: b.link, peer: b.peer, targets: targets}
}

func (p *Plan) envelopeOf(b *branch) *wire.Envelope {
	e := p.envelope
	e.Targets = b.targets
	return &e
}

// hopTo returns a branch's hop to a queue. last is where the branch keeps its hop of that kind.
func (p *Plan) hopTo(q *queue.Queue, b *branch, last **queue.Hop) *queue.Hop {
	if *last != nil && (*last).Queue == q {
		return *last
	}
	if b.envelope == nil {
		b.envelope = p.envelopeOf(b).Encode()
	}
	*last = &queue.Hop{Queue: q, Envelope: b.envelope}
	if last == &b.toOutbox {
		b.toOutbox.Meter = &b.credit.InOutbox
	}
	return *last
}

// free returns how many more messages may enter the outbox of a branch's link.
func (p *Plan) free(b *branch) int64 {
	if b.link == nil {
		return 0
	}
	if b.credit == nil || b.credit.IsRetired() {
		b.credit, b.toOutbox = b.link.Credit(p.envelopeOf(b).Flow(p.dest)), nil
	}
	if !b.link.HasRoom() {
		return 0
	}
	return b.credit.Free(p.envelope.Window)
}

// Capacity implements link.Relay.
func (p *Plan) Capacity() (free, room int64) {
	p.refresh()
	free, room = p.free(p.branches[0]), math.MaxInt64
	if p.backlog == nil {
		return free, room
	}
	p.backlog.mu.Lock()
	defer p.backlog.mu.Unlock()
	for _, b := range p.branches {
		for _, target := range b.targets {
			key := p.backlog.ahead(target.Gateway, b.peer, true)
			if key != (queueKey{}) {
				free, room = 0, min(room, p.backlog.queues[key].Room())
			}
		}
	}
	return free, room
}

// HasDemand implements core.Forwarder.
func (*Plan) HasDemand() bool { return true }

// Hops implements core.Forwarder. A transient message goes only where a link is up.
func (p *Plan) Hops(hops []*queue.Hop, m *message.Message, _ selector.Fields) []*queue.Hop {
	if m.Persistent() || m.Retain {
		return p.durableHops(hops)
	}
	p.refresh()
	for _, b := range p.branches {
		if b.link == nil || p.envelope.Hops >= MaxHops {
			continue
		}
		if buffer := b.link.Buffer(); buffer != nil {
			hops = append(hops, p.hopTo(buffer, b, &b.toBuffer))
		}
	}
	return hops
}

// durableHops places a new message that must not be lost. The caller holds none of the core's locks.
func (p *Plan) durableHops(hops []*queue.Hop) []*queue.Hop {
	for {
		try := placement{Plan: p, hops: hops, isNew: true}
		try.place()
		if try.missing == (queueKey{}) {
			return try.hops
		}
		p.table.makeQueue(p.dest, try.missing)
	}
}

// forward places a message that is in a queue already, or defers it and has its consumer woken when that may succeed.
// from is that queue, if it is a store-and-forward queue. The caller holds the queue's lock.
func (p *Plan) forward(hops []*queue.Hop, from queueKey, consumer *queue.Consumer) ([]*queue.Hop, queue.Outcome) {
	for {
		try := placement{Plan: p, hops: hops, from: from}
		try.place()
		if try.blocked != nil {
			if p.await(try.blocked, consumer) {
				return hops, queue.Deferred
			}
			continue
		}
		if try.missing != (queueKey{}) {
			p.table.request(queueRequest{p.dest, try.missing, consumer})
			return hops, queue.Deferred
		}
		return try.hops, queue.Accepted
	}
}

// await has a consumer woken when a branch may take a message. It reports false if the branch may do so now.
func (p *Plan) await(b *branch, consumer *queue.Consumer) bool {
	var waits bool
	if b.link == nil {
		waits = p.table.awaitRoutes(p.routes, consumer)
	} else {
		waits = b.link.Await(b.credit, p.envelope.Window, consumer)
	}
	if waits && p.routes != p.table.routes.Load() {
		go queue.Wake(consumer) // it may have come too late for the wake-up that follows a change of the routes
	}
	return waits
}

// A placement is one attempt to find a queue for each target of a persistent message.
type placement struct {
	*Plan
	hops  []*queue.Hop
	isNew bool     // says that the message is in no queue yet, and so cannot wait where it is
	from  queueKey // is the store-and-forward queue that it is in, if any

	// The attempt has failed if either of these is set.
	missing queueKey // is a queue that has to be made first
	blocked *branch  // is what the message must wait for, where it is
}

func (p *placement) place() {
	p.refresh()
	if p.backlog != nil {
		p.backlog.mu.Lock()
		defer p.backlog.mu.Unlock()
	}
	// A message from a named queue, or from the head of a To queue, has nothing ahead of it.
	mayBeBehind := p.backlog != nil && (p.isNew || p.from.way == Via)
	for _, b := range p.branches {
		if mayBeBehind {
			p.keepOrder(b)
		} else {
			p.send(b)
		}
	}
}

// keepOrder puts each target of a branch behind its messages that wait already.
func (p *placement) keepOrder(b *branch) {
	ahead := func(target wire.Target) queueKey { return p.backlog.ahead(target.Gateway, b.peer, p.isNew) }
	first := ahead(b.targets[0])
	differ := slices.ContainsFunc(b.targets[1:], func(target wire.Target) bool { return ahead(target) != first })
	switch {
	case !differ:
		p.follow(b, first)
	case p.isNew && p.canWaitTogether(b):
		p.store(b, queueKey{Via, b.peer})
	default:
		parts := map[queueKey][]wire.Target{}
		for _, target := range b.targets {
			key := ahead(target)
			parts[key] = append(parts[key], target)
		}
		for key, targets := range parts {
			p.follow(b.part(targets...), key)
		}
	}
}

// follow places targets behind the messages of a queue, or with the zero queueKey behind none.
func (p *placement) follow(b *branch, ahead queueKey) {
	if ahead == (queueKey{}) {
		p.send(b)
	} else {
		p.store(b, ahead)
	}
}

// canWaitTogether reports whether some of a branch's targets wait via its peer, and none via another, so that all can wait there as one copy.
func (p *placement) canWaitTogether(b *branch) (some bool) {
	for _, target := range b.targets {
		key := p.backlog.ahead(target.Gateway, b.peer, true)
		if key.way != Via {
			continue
		}
		if key.gateway != b.peer {
			return false
		}
		some = true
	}
	return some
}

// send places targets that have nothing waiting ahead. With credit they go to the outbox. Without it:
//
//	the message is                       and it
//	new, with one target                 waits To that gateway
//	new, with several                    waits Via their peer
//	in a named queue or a To queue       stays there
//	in a Via queue, and mayStay is true  stays there
//	in a Via queue otherwise             moves to the To queue of each target
func (p *placement) send(b *branch) {
	switch {
	case p.free(b) > 0:
		p.hops = append(p.hops, p.hopTo(b.link.Outbox, b, &b.toOutbox))
	case p.isNew && len(b.targets) > 1:
		p.store(b, queueKey{Via, b.peer})
	case !p.isNew && (p.from.way != Via || p.mayStay(b)):
		p.blocked = b
	case len(b.targets) == 1:
		p.store(b, queueKey{To, b.targets[0].Gateway})
	default:
		for _, target := range b.targets {
			p.store(b.part(target), queueKey{To, target.Gateway})
		}
	}
}

// mayStay reports whether a message may go on waiting in its Via queue. It may if the queue's peer
// is still the branch's next hop, and the message holds up none for a gateway that can be reached.
func (p *placement) mayStay(b *branch) bool {
	if b.peer != p.from.gateway {
		return false
	}
	return b.link != nil || p.backlog != nil && !p.backlog.mayHoldUpOthers(b.peer, p.view)
}

// store places a branch's targets in a store-and-forward queue.
func (p *placement) store(b *branch, key queueKey) {
	var q *queue.Queue
	if p.backlog != nil {
		q = p.backlog.queues[key]
	}
	if q == nil || q.IsDeleted() {
		p.missing = key
		return
	}
	if key.way == Via {
		for _, target := range b.targets {
			p.backlog.lastVia[target.Gateway] = key.gateway
		}
	}
	p.hops = append(p.hops, p.hopTo(q, b, &b.toBacklog))
}
