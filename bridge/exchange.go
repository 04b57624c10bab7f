package bridge

import (
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/name"
)

// leafWindow is the window that a leaf is told for each demand for queues. The hub's flow control corrects it with the first message.
const leafWindow = 10

// An exchange tells each of a hub's areas the demand of the hub's own consumers and of all its other areas.
//
// The main area is told the sums. A leaf is told only whether anybody else has a demand, and only the part that it can serve.
// So a change reaches leaves only when a demand's first or second holder comes or goes, and then only those under whose prefixes it lies.
type exchange struct {
	// active is set once the gateway has had a leaf. Until then, the exchange holds nothing.
	active atomic.Bool

	// mu comes after the core's locks and an area's, and before that of an area's demand.
	mu       sync.Mutex
	byDemand map[demand.Demand]*sharedDemand
	byPrefix prefixIndex[*sharedDemand]
	byTopic  match.Table[*sharedDemand] // has the demands for topics and retained values
	leaves   prefixIndex[*area]         // has those that have a scope
}

// A sharedDemand is one demand, as leaves are told it.
type sharedDemand struct {
	demand.Demand
	// holders counts the consumers in each area that has any. The hub's own are under nil.
	holders map[*area]int
	// awaited is what the leaves await of it, and is nil if that is nothing. It is current only if isAwaitedKnown.
	// It is kept so that the coming of many holders does not cost each a walk through all leaves.
	awaited        <-chan struct{}
	isAwaitedKnown bool
}

func (n *Network) isHub() bool { return n.exchange.active.Load() }

// becomeHub fills the exchange with the demand that there is already. The caller holds n.adding, or is Open.
func (n *Network) becomeHub() {
	if n.isHub() {
		return
	}
	x, main := &n.exchange, n.main
	main.change(func() {
		x.mu.Lock()
		x.byDemand = map[demand.Demand]*sharedDemand{}
		for d, amount := range main.demand.snapshot() {
			x.hold(nil, d, amount.Consumers)
		}
		x.active.Store(true)
		x.mu.Unlock()
		main.exportGateways(main.state.Graph().Gateways())
	})
	n.broker.Reroute()
}

// Advertise implements core.Network.
func (n *Network) Advertise(d demand.Demand, consumers, window int) {
	if d.Kind == demand.Group && consumers < 0 {
		n.noteOrdinaryEnd(d)
	}
	n.addDemand(nil, d, consumers, window)
}

// addDemand adds to a demand's count of consumers, or subtracts from it. They are in the given area, or at this gateway if that is nil.
func (n *Network) addDemand(from *area, d demand.Demand, consumers, window int) {
	x := &n.exchange
	x.mu.Lock()
	defer x.mu.Unlock()
	if from != n.main {
		n.main.addDemand(d, consumers, window)
	}
	if x.active.Load() {
		x.hold(from, d, consumers)
	}
}

// forLeaves returns a demand as leaves are told it. The hub fills a group's queue with what its leaves publish, so they send it the topics.
func forLeaves(d demand.Demand) demand.Demand {
	if d.Kind == demand.Group {
		return demand.Demand{Kind: demand.Topic, Name: d.Feed.Filter, Durable: true}
	}
	return d
}

// formsOf returns the forms in which leaves may be told a demand. Only a leaf whose link does not carry a group's topics is told the group itself.
func formsOf(d demand.Demand) []demand.Demand {
	if d.Kind == demand.Group {
		return []demand.Demand{forLeaves(d), d}
	}
	return []demand.Demand{d}
}

// hold changes the count of a demand's consumers in one area, and tells the leaves that this concerns. The caller holds x.mu.
func (x *exchange) hold(holder *area, d demand.Demand, consumers int) {
	for _, form := range formsOf(d) {
		x.holdShared(holder, x.shared(form), consumers)
	}
}

func (x *exchange) holdShared(holder *area, shared *sharedDemand, consumers int) {
	before := shared.holders[holder]
	delete(shared.holders, holder)
	change := min(max(before+consumers, 0), 1) - min(before, 1)
	if change != 0 {
		for leaf := range x.dependents(shared) {
			if leaf != holder {
				leaf.tell(shared.Demand, change)
				shared.isAwaitedKnown = false
			}
		}
	}
	if before+consumers > 0 {
		shared.holders[holder] = before + consumers
	} else if len(shared.holders) == 0 {
		x.remove(shared)
	}
}

// dependents yields the leaves that see no other holder of a demand, and so must be told when one comes or goes. Those are
// all leaves under the demand's prefix if it has no holder, or else its only holder. The caller holds x.mu.
func (x *exchange) dependents(shared *sharedDemand) iter.Seq[*area] {
	if len(shared.holders) == 0 {
		return x.leaves.related(prefixOf(shared.Name))
	}
	return func(yield func(*area) bool) {
		for sole := range shared.holders {
			if len(shared.holders) == 1 && sole != nil && sole.scope != nil {
				yield(sole)
			}
			return
		}
	}
}

// shared returns the entry of a demand, which is made if need be. The caller holds x.mu.
func (x *exchange) shared(d demand.Demand) *sharedDemand {
	shared := x.byDemand[d]
	if shared != nil {
		return shared
	}
	shared = &sharedDemand{Demand: d, holders: map[*area]int{}}
	x.byDemand[d] = shared
	x.byPrefix.add(prefixOf(d.Name), shared)
	if d.Name.Kind == name.Topic {
		x.byTopic.Add(d.Name.Path, shared)
	}
	return shared
}

// remove needs x.mu.
func (x *exchange) remove(shared *sharedDemand) {
	delete(x.byDemand, shared.Demand)
	x.byPrefix.remove(prefixOf(shared.Name), shared)
	if shared.Name.Kind == name.Topic {
		x.byTopic.Remove(shared.Name.Path, shared)
	}
}

// tell adds change to the demand that a leaf is told, for the part of d that the leaf can serve. The caller holds exchange.mu.
func (a *area) tell(d demand.Demand, change int) {
	window := 0
	if d.Kind == demand.Queue {
		window = change * leafWindow
	}
	for _, part := range narrow(d, a.scope) {
		a.addDemand(part, change, window)
	}
}

// narrow returns the parts of a demand whose messages an edge with some options carries.
func narrow(d demand.Demand, edge *routing.Options) (parts []demand.Demand) {
	if d.Kind == demand.Group || d.Kind == demand.Orphaned { // the leaf fills a mirror of the group's queue if only that may cross
		if edge.Passes(d.Name) && !edge.Passes(d.Feed.Filter) {
			return []demand.Demand{d}
		}
		return nil
	}
	if d.Exact {
		if edge.Passes(d.Name) {
			return []demand.Demand{d}
		}
		return nil
	}
	for _, filter := range edge.Narrow(d.Name) {
		d.Name = filter
		parts = append(parts, d)
	}
	return parts
}

// setScope says which demand a leaf is told from now on. With nil, that is none.
func (x *exchange) setScope(leaf *area, scope *routing.Options) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if reflect.DeepEqual(leaf.scope, scope) {
		return
	}
	if leaf.scope != nil {
		x.tellAll(leaf, -1)
		x.leaves.remove(string(leaf.scope.Within), leaf)
	}
	leaf.scope = scope
	if scope != nil {
		x.leaves.add(string(scope.Within), leaf)
		x.tellAll(leaf, 1)
	}
}

// tellAll needs x.mu.
func (x *exchange) tellAll(leaf *area, change int) {
	for shared := range x.byPrefix.related(string(leaf.scope.Within)) {
		if len(shared.holders) > 1 || shared.holders[leaf] == 0 {
			leaf.tell(shared.Demand, change)
		}
	}
}

// Awaited implements core.Network.
func (n *Network) Awaited(d demand.Demand) <-chan struct{} { return allOf(n.awaitedFrom(nil, d)) }

// awaitedFrom returns what the other areas await of a demand that has begun in one, or with nil at this gateway.
func (n *Network) awaitedFrom(from *area, d demand.Demand) (channels []<-chan struct{}) {
	add := func(ch <-chan struct{}) {
		if ch != nil {
			channels = append(channels, ch)
		}
	}
	if from != n.main {
		add(n.main.awaited(d))
	}
	if !n.isHub() {
		return channels
	}
	for _, form := range formsOf(d) {
		add(n.exchange.awaited(form))
	}
	return channels
}

// awaited is core.Network.Awaited for all leaves.
func (x *exchange) awaited(d demand.Demand) <-chan struct{} {
	x.mu.Lock()
	defer x.mu.Unlock()
	shared := x.byDemand[d]
	if shared == nil {
		return nil
	}
	if shared.isAwaitedKnown {
		return shared.awaited
	}
	var channels []<-chan struct{}
	for leaf := range x.leaves.related(prefixOf(d.Name)) {
		for _, part := range narrow(d, leaf.scope) {
			if ch := leaf.awaited(part); ch != nil {
				channels = append(channels, ch)
			}
		}
	}
	shared.awaited, shared.isAwaitedKnown = allOf(channels), true
	return shared.awaited
}

// allOf returns a channel that is closed once some others are, or nil if there are none.
func allOf(channels []<-chan struct{}) <-chan struct{} {
	switch len(channels) {
	case 0:
		return nil
	case 1:
		return channels[0]
	}
	all := make(chan struct{})
	go func() {
		defer close(all)
		for _, ch := range channels {
			<-ch
		}
	}()
	return all
}

// KeepsCopy implements core.Network.
func (n *Network) KeepsCopy(topic name.Name) bool {
	x := &n.exchange
	if !x.active.Load() {
		return false
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.ContainsFunc(x.byTopic.Match(nil, topic.Path), func(shared *sharedDemand) bool {
		return shared.Kind == demand.Retained && (len(shared.holders) > 1 || shared.holders[nil] == 0)
	})
}

// leavesWanting returns the leaves that have some demand for a topic.
func (x *exchange) leavesWanting(topic name.Name) (leaves []*area) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, shared := range x.byTopic.Match(nil, topic.Path) {
		for holder := range shared.holders {
			if holder != nil && holder.broker.Leaf != "" {
				leaves = append(leaves, holder)
			}
		}
	}
	return distinct(leaves)
}

// leavesCovering returns the leaves under whose prefixes a topic lies.
func (x *exchange) leavesCovering(topic name.Name) (leaves []*area) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for leaf := range x.leaves.related(prefixOf(topic)) {
		if leaf.scope.Passes(topic) {
			leaves = append(leaves, leaf)
		}
	}
	return leaves
}

// distinct sorts some leaves by their names, and leaves out repeats.
func distinct(leaves []*area) []*area {
	slices.SortFunc(leaves, func(a, b *area) int { return strings.Compare(a.broker.Leaf, b.broker.Leaf) })
	return slices.Compact(leaves)
}

// prefixOf returns the levels that begin every name which n matches, each with a separator after it.
func prefixOf(n name.Name) string {
	if n.IsShare() {
		_, n = n.SplitShare()
	}
	prefix := ""
	for level := range strings.SplitSeq(n.Path, name.Separator) {
		if level == name.AnyLevel || level == name.AnyLevels {
			break
		}
		prefix += level + name.Separator
	}
	return prefix
}

// A prefixIndex has values under keys that are empty, or end with a separator.
type prefixIndex[V comparable] struct {
	byKey btree.Map[string, *match.Set[V]]
}

func (x *prefixIndex[V]) add(key string, value V) {
	set, ok := x.byKey.Get(key)
	if !ok {
		set = new(match.Set[V])
		x.byKey.Set(key, set)
	}
	set.Add(value)
}

func (x *prefixIndex[V]) remove(key string, value V) {
	set, _ := x.byKey.Get(key)
	set.Remove(value)
	if set.Len() == 0 {
		x.byKey.Delete(key)
	}
}

// related yields the values whose keys begin with a key, or with which that begins.
func (x *prefixIndex[V]) related(key string) iter.Seq[V] {
	var values []V
	for end := 0; end < len(key); end += strings.Index(key[end:], name.Separator) + 1 {
		if set, ok := x.byKey.Get(key[:end]); ok {
			values = append(values, set.Items()...)
		}
	}
	x.byKey.Ascend(key, func(longer string, set *match.Set[V]) bool {
		if !strings.HasPrefix(longer, key) {
			return false
		}
		values = append(values, set.Items()...)
		return true
	})
	return slices.Values(values)
}
