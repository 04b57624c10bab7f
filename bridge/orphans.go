package bridge

import (
	"container/list"
	"sync"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/field"
)

// A hub advertises the consumer groups of its other areas as its own, and retirements do not cross a leaf's link. So an area
// cannot tell whether such a group ended because its queue was deleted, which gives up the backlog, or because its gateway was
// forgotten, which does not. This file has the hub mark the second case with a demand.Orphaned. The hub stores that mark,
// since a gateway that needs it may be away for any length of time.

// maxOrphans bounds the orphaned groups that a hub remembers, since a peer can name any number. The oldest go first.
const maxOrphans = 10_000

// orphans are the groups that this hub last withdrew because their gateway was forgotten or unreachable.
type orphans struct {
	// mu comes after the core's locks and an area's, and before the exchange's.
	mu       sync.Mutex
	byDemand map[demand.Demand]*list.Element
	byAge    list.List // has an orphan for each, the oldest first
	// obsolete has the ids of the records that are yet to be deleted.
	obsolete []uint64
}

type orphan struct {
	demand.Demand
	stateID uint64
}

// orphaned returns the demand that marks a group as having lost its gateway.
// It is not durable, since a peer looks at it only at the moment that the group ends.
func orphaned(group demand.Demand) demand.Demand {
	group.Kind, group.Durable = demand.Orphaned, false
	return group
}

// addOrphan tells all areas of an orphaned group.
func (n *Network) addOrphan(o orphan) {
	all := &n.orphans
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byDemand == nil {
		all.byDemand = map[demand.Demand]*list.Element{}
	}
	// The demand is added before an equal one is removed, so that it never lapses.
	n.addDemand(nil, o.Demand, 1, 0)
	n.removeOrphan(o.Demand)
	all.byDemand[o.Demand] = all.byAge.PushBack(o)
	if all.byAge.Len() > maxOrphans {
		n.removeOrphan(all.byAge.Front().Value.(orphan).Demand)
	}
}

// noteOrdinaryEnd removes a group's orphan mark, because a gateway that had the group has ended it in the usual way.
// It may be called with the core's locks held.
func (n *Network) noteOrdinaryEnd(group demand.Demand) {
	n.orphans.mu.Lock()
	defer n.orphans.mu.Unlock()
	n.removeOrphan(orphaned(group))
}

// removeOrphan withdraws an orphan's demand, and lists its record for deletion. The caller holds orphans.mu.
func (n *Network) removeOrphan(d demand.Demand) {
	all := &n.orphans
	element := all.byDemand[d]
	if element == nil {
		return
	}
	delete(all.byDemand, d)
	all.obsolete = append(all.obsolete, all.byAge.Remove(element).(orphan).stateID)
	n.addDemand(nil, d, -1, 0)
}

func (all *orphans) takeObsolete() (stateIDs []uint64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	stateIDs, all.obsolete = all.obsolete, nil
	return stateIDs
}

// Everything below needs a.changing.

// groupEnd returns why another gateway no longer has a group. While a gateway is being forgotten, every end counts
// as that of a forgotten owner, since the gateways behind it go too. A wrong guess only keeps messages that could have been given up.
func (a *area) groupEnd(group *routing.Interest) core.MirrorEnd {
	if a.forgotten != "" || a.state.Amount(group.Gateway, orphaned(group.Demand)).Consumers > 0 {
		return core.OwnerForgotten
	}
	return core.GroupEnded
}

// exportGroupEnd is called before a group is withdrawn from the other areas. It marks the group as orphaned unless that ended normally.
// If the group's gateway still advertises it, it is withdrawn only because no route leads there.
func (a *area) exportGroupEnd(group *routing.Interest) {
	if group.Consumers == 0 && a.groupEnd(group) == core.GroupEnded {
		a.network.noteOrdinaryEnd(group.Demand)
		return
	}
	o := orphan{Demand: orphaned(group.Demand), stateID: a.broker.NewStateID()}
	// The orphan is stored as a demand under this gateway's own name, because earlier releases skip such a record.
	a.writer.SaveState(o.stateID, wire.AppendChange(field.Writer{stateDemand}.Text(a.opts.Name), &routing.Change{Demand: o.Demand}))
	a.network.addOrphan(o)
}

func (a *area) deleteObsoleteOrphans() {
	for _, id := range a.network.orphans.takeObsolete() {
		a.writer.SaveState(id, nil)
	}
}
