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
	"github.com/trestle-mq/trestle/core/field"
)

// This file is the records that a Network keeps in the store. Everything here needs Network.changing, but for SaveProgress.

// Each record begins with its kind. The values never change.
const (
	stateEpoch    = 1 // the epoch of the last run
	stateLink     = 2
	stateProgress = 3 // how far the messages from a link's peer have been stored
	stateEdges    = 4 // the edges of another gateway
	stateDemand   = 5 // one durable demand of another gateway
)

// storedIDs has the ids of the records about other gateways. Its maps are nil until those have been restored.
type storedIDs struct {
	edges  map[string]uint64
	demand map[*routing.Interest]uint64
}

func (n *Network) saveLink(l *linkState) {
	w := field.Writer{stateLink}.Text(l.Peer).Bool(l.Dialled).Uint(l.Outbox.ID()).Uint(l.ProgressID).Uint(l.peerIdentity).Bool(l.retired)
	n.writer.SaveState(l.stateID, wire.AppendSettings(w, &l.settings))
}

// readLink reads what saveLink wrote. The link's Outbox is nil if the store lacks that.
func (n *Network) readLink(id uint64, r *field.Reader) *linkState {
	l := &linkState{
		Link:    &link.Link{Peer: r.Text(), Dialled: r.Bool(), Outbox: n.broker.Outbox(r.Uint()), ProgressID: r.Uint()},
		stateID: id, peerIdentity: r.Uint(), retired: r.Bool(), settings: wire.ReadSettings(r),
		downReason: "the peer has not connected since this gateway started",
	}
	l.ID = link.ID(l.Peer, l.settings.Name, l.Dialled)
	return l
}

func (host) SaveProgress(w *core.BridgeWriter, l *link.Link) {
	w.SaveState(l.ProgressID, l.Progress.Append(field.Writer{stateProgress}))
}

// saveWork stores what a restart must not forget of an event's work: the durable demand and the edges of other gateways.
func (n *Network) saveWork(work *routing.Work) {
	if n.stored.demand == nil { // the work comes from the records themselves
		return
	}
	for _, c := range work.Changed {
		n.saveDemand(c.Interest)
	}
	for _, gateway := range work.EdgesChanged {
		if gateway != n.opts.Name {
			n.saveEdges(gateway)
		}
	}
}

func (n *Network) saveDemand(i *routing.Interest) {
	id, isStored := n.stored.demand[i]
	if i.Durable && i.Consumers > 0 && !isStored {
		id = n.broker.NewStateID()
		n.stored.demand[i] = id
		n.writer.SaveState(id, wire.AppendChange(field.Writer{stateDemand}.Text(i.Gateway), &i.Change))
	} else if i.Consumers == 0 && isStored {
		delete(n.stored.demand, i)
		n.writer.SaveState(id, nil)
	}
}

func (n *Network) saveEdges(gateway string) {
	edges := n.state.Graph().Edges(gateway)
	id, isStored := n.stored.edges[gateway]
	if len(edges) == 0 {
		if isStored {
			delete(n.stored.edges, gateway)
			n.writer.SaveState(id, nil)
		}
		return
	}
	if !isStored {
		id = n.broker.NewStateID()
		n.stored.edges[gateway] = id
	}
	n.writer.SaveState(id, wire.AppendEdges(field.Writer{stateEdges}.Text(gateway), edges))
}

// A storedGateway is what the records say of one other gateway.
type storedGateway struct {
	edges     []routing.Edge
	edgesID   uint64 // is 0 if it has no such record
	demand    []routing.Change
	demandIDs []uint64
}

// readState restores the links, begins a new epoch, and returns what is stored about other gateways.
func (n *Network) readState() (map[string]*storedGateway, error) {
	gateways := map[string]*storedGateway{}
	gatewayNamed := func(gateway string) *storedGateway {
		if gateways[gateway] == nil {
			gateways[gateway] = new(storedGateway)
		}
		return gateways[gateway]
	}
	epochID, lastEpoch := n.broker.NewStateID(), uint64(0)
	byProgressID := map[uint64]*linkState{}
	err := n.broker.States(func(id uint64, value []byte) error {
		r := field.Read(value)
		kind := r.Uint()
		switch kind {
		case stateEpoch:
			epochID, lastEpoch = id, r.Uint()
		case stateLink:
			l := n.readLink(id, &r)
			if l.Outbox != nil {
				n.links[l.ID], byProgressID[l.ProgressID] = l, l
			} else if r.Err() == nil {
				n.discardLink(l)
			}
		case stateProgress: // its id is above that of its link, so the link has been read
			if l := byProgressID[id]; l != nil {
				l.Progress = link.ReadProgress(&r)
			}
		case stateEdges:
			g := gatewayNamed(r.Text())
			g.edges, g.edgesID = wire.ReadEdges(&r), id
		case stateDemand:
			g := gatewayNamed(r.Text())
			g.demand = append(g.demand, wire.ReadChange(&r))
			g.demandIDs = append(g.demandIDs, id)
		default:
			return fmt.Errorf("unknown kind of bridge record %d", kind)
		}
		return r.Err()
	})
	if err != nil {
		return nil, err
	}
	// The clock keeps a new store's epoch above that of the store that it replaces.
	n.env.Epoch = max(lastEpoch+1, uint64(time.Now().UnixMilli()))
	n.writer.SaveState(epochID, field.Writer{stateEpoch}.Uint(n.env.Epoch))
	return gateways, nil
}

// discardLink deletes the records of a link whose outbox a salvage could not save.
func (n *Network) discardLink(l *linkState) {
	n.opts.Log.Warn().Str("bridge", l.settings.Name).Str("peer", l.Peer).Msg("a link has lost its outbox, and starts afresh")
	n.writer.SaveState(l.stateID, nil)
	n.writer.SaveState(l.ProgressID, nil)
}

// restoreGateways tells the routing state what readState has found.
func (n *Network) restoreGateways(gateways map[string]*storedGateway) {
	ids := storedIDs{edges: map[string]uint64{}, demand: map[*routing.Interest]uint64{}}
	for _, gateway := range slices.Sorted(maps.Keys(gateways)) {
		if gateway == n.opts.Name { // this gateway has been given the name of one that it knew
			continue
		}
		g := gateways[gateway]
		if g.edgesID != 0 {
			ids.edges[gateway] = g.edgesID
		}
		n.route(func(s *routing.State) routing.Work {
			work := s.Restore(gateway, g.edges, g.demand)
			for i, c := range work.Changed {
				ids.demand[c.Interest] = g.demandIDs[i]
			}
			return work
		})
	}
	n.stored = ids
}
