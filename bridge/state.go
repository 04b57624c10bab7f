package bridge

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/field"
)

// This file is the records that a Network keeps in the store. Everything here needs area.changing, but for SaveProgress.

// Each record begins with its kind. The values never change.
const (
	stateEpoch    = 1 // the epoch of the last run
	stateLink     = 2
	stateProgress = 3 // how far the messages from a link's peer have been stored
	stateEdges    = 4 // the edges of another gateway
	stateDemand   = 5 // one durable demand of another gateway, or one of this gateway's orphans
	stateHistory  = 6 // when another gateway was last in reach, and last retired
)

// storedIDs has the ids of the records about other gateways. Its maps are nil until those have been restored.
type storedIDs struct {
	edges  map[string]uint64
	demand map[*routing.Interest]uint64
}

func (a *area) saveLink(l *linkState) {
	w := field.Writer{stateLink}.Text(l.Peer).Bool(l.Dialled).Uint(l.Outbox.ID()).Uint(l.ProgressID).Uint(l.peerIdentity).Bool(l.retired)
	a.writer.SaveState(l.stateID, wire.AppendLeaf(wire.AppendSettings(w, &l.settings), &l.settings))
}

// readLink reads what saveLink wrote. The link's Outbox is nil if the store lacks that.
func (n *Network) readLink(id uint64, r *field.Reader) *linkState {
	l := &linkState{
		Link:    &link.Link{Peer: r.Text(), Dialled: r.Bool(), Outbox: n.broker.Outbox(r.Uint()), ProgressID: r.Uint()},
		stateID: id, peerIdentity: r.Uint(), retired: r.Bool(), settings: wire.ReadSettings(r),
		downReason: "the peer has not connected since this gateway started",
	}
	wire.ReadLeaf(r, &l.settings)
	l.ID = link.ID(l.Peer, l.settings.Name, l.Dialled)
	return l
}

func (host) SaveProgress(w *core.BridgeWriter, l *link.Link) {
	w.SaveState(l.ProgressID, l.Progress.Append(field.Writer{stateProgress}))
}

// saveWork stores what a restart must not forget of an event's work: the durable demand and the edges of other gateways.
func (a *area) saveWork(work *routing.Work) {
	if a.stored.demand == nil { // the work comes from the records themselves
		return
	}
	for _, c := range work.Changed {
		a.saveDemand(c.Interest)
	}
	for _, gateway := range work.EdgesChanged {
		if gateway != a.opts.Name {
			a.saveEdges(gateway)
		}
	}
}

func (a *area) saveDemand(i *routing.Interest) {
	id, isStored := a.stored.demand[i]
	if i.Durable && i.Consumers > 0 && !isStored {
		id = a.broker.NewStateID()
		a.stored.demand[i] = id
		a.writer.SaveState(id, wire.AppendChange(field.Writer{stateDemand}.Text(i.Gateway), &i.Change))
	} else if i.Consumers == 0 && isStored {
		delete(a.stored.demand, i)
		a.writer.SaveState(id, nil)
	}
}

func (a *area) saveEdges(gateway string) {
	edges := a.state.Graph().Edges(gateway)
	id, isStored := a.stored.edges[gateway]
	if len(edges) == 0 {
		if isStored {
			delete(a.stored.edges, gateway)
			a.writer.SaveState(id, nil)
		}
		return
	}
	if !isStored {
		id = a.broker.NewStateID()
		a.stored.edges[gateway] = id
	}
	a.writer.SaveState(id, wire.AppendEdges(field.Writer{stateEdges}.Text(gateway), edges))
}

func (a *area) saveHistory(gateway string, h *history) {
	a.writer.SaveState(h.stateID, field.Writer{stateHistory}.Text(gateway).Uint(h.epoch).Uint(uint64(h.seen)).Uint(uint64(h.retired)))
}

// A storedGateway is what the records say of one other gateway.
type storedGateway struct {
	edges     []routing.Edge
	edgesID   uint64 // is 0 if it has no such record
	demand    []routing.Change
	demandIDs []uint64
}

// A storedArea is what the records say of one area.
type storedArea struct {
	links     []*linkState
	gateways  map[string]*storedGateway
	histories map[string]*history
	orphans   []orphan
}

// readState reads the last run's epoch, and returns the areas by the names of their leaves. The main area's name is "".
func (n *Network) readState() (map[string]*storedArea, error) {
	gateways := map[string]*storedGateway{}
	gatewayNamed := func(gateway string) *storedGateway {
		if gateways[gateway] == nil {
			gateways[gateway] = new(storedGateway)
		}
		return gateways[gateway]
	}
	n.epochID = n.broker.NewStateID()
	byProgressID, histories := map[uint64]*linkState{}, map[string]*history{}
	var orphans []orphan
	err := n.broker.States(func(id uint64, value []byte) error {
		r := field.Read(value)
		kind := r.Uint()
		switch kind {
		case stateEpoch:
			n.epochID, n.epoch = id, r.Uint()
		case stateLink:
			l := n.readLink(id, &r)
			byProgressID[l.ProgressID] = l
		case stateProgress: // its id is above that of its link, so the link has been read
			if l := byProgressID[id]; l != nil {
				l.Progress = link.ReadProgress(&r)
			}
		case stateEdges:
			g := gatewayNamed(r.Text())
			g.edges, g.edgesID = wire.ReadEdges(&r), id
		case stateDemand:
			gateway := r.Text()
			change := wire.ReadChange(&r)
			if change.Kind == demand.Orphaned && !change.Durable {
				orphans = append(orphans, orphan{Demand: change.Demand, stateID: id})
				break
			}
			g := gatewayNamed(gateway)
			g.demand = append(g.demand, change)
			g.demandIDs = append(g.demandIDs, id)
		case stateHistory:
			gateway := r.Text()
			histories[gateway] = &history{stateID: id, epoch: r.Uint(), seen: int64(r.Uint()), retired: int64(r.Uint())}
		default:
			return fmt.Errorf("unknown kind of bridge record %d", kind)
		}
		return r.Err()
	})
	areas := divideIntoAreas(byProgressID, gateways)
	areas[""].histories, areas[""].orphans = histories, orphans
	return areas, err
}

func divideIntoAreas(links map[uint64]*linkState, gateways map[string]*storedGateway) map[string]*storedArea {
	areas := map[string]*storedArea{"": {gateways: gateways}}
	for _, l := range links {
		leaf := ""
		if l.settings.Leaf && !l.Dialled {
			leaf = l.Peer
		}
		if areas[leaf] == nil {
			areas[leaf] = &storedArea{gateways: map[string]*storedGateway{}}
		}
		areas[leaf].links = append(areas[leaf].links, l)
		if g, isKnown := gateways[leaf]; isKnown {
			areas[leaf].gateways[leaf] = g
			delete(gateways, leaf)
		}
	}
	return areas
}

// beginEpoch returns once a new epoch is on disk, as it must be before any peer hears it. The caller holds n.adding, or is Open.
func (n *Network) beginEpoch() error {
	// The clock keeps a new store's epoch above that of the store that it replaces.
	n.epoch = max(n.epoch+1, uint64(time.Now().UnixMilli()))
	w := n.broker.NewWriter()
	w.SaveState(n.epochID, field.Writer{stateEpoch}.Uint(n.epoch))
	return w.Sync()
}

func (a *area) restoreLinks(links []*linkState) {
	for _, l := range links {
		if l.Outbox != nil {
			a.links[l.ID] = l
		} else {
			a.discardLink(l)
		}
	}
}

// discardLink deletes the records of a link whose outbox a salvage could not save.
func (a *area) discardLink(l *linkState) {
	a.opts.Log.Warn().Str("bridge", l.settings.Name).Str("peer", l.Peer).Msg("a link has lost its outbox, and starts afresh")
	a.writer.SaveState(l.stateID, nil)
	a.writer.SaveState(l.ProgressID, nil)
}

// restoreGateways tells the routing state what readState has found.
func (a *area) restoreGateways(gateways map[string]*storedGateway) {
	ids := storedIDs{edges: map[string]uint64{}, demand: map[*routing.Interest]uint64{}}
	for _, gateway := range slices.Sorted(maps.Keys(gateways)) {
		if gateway == a.opts.Name { // this gateway has been given the name of one that it knew
			continue
		}
		g := gateways[gateway]
		if g.edgesID != 0 {
			ids.edges[gateway] = g.edgesID
		}
		a.route(func(s *routing.State) routing.Work {
			work := s.Restore(gateway, g.edges, g.demand)
			for i, c := range work.Changed {
				ids.demand[c.Interest] = g.demandIDs[i]
			}
			return work
		})
	}
	a.stored = ids
}
