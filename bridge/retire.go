package bridge

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

// This file spreads the forgetting of a gateway across the network. Each gateway stores the retirements that it has
// taken, and tells them to every peer that connects, until the retired gateway is heard from again.
// A leaf's link carries none, since its two ends know only each other.

// maxHistories bounds the gateways of which a history is kept, since a peer can name any number.
const maxHistories = 1024

// A history is what decides whether another gateway is retired. Its times are in microseconds since 1970.
type history struct {
	stateID uint64
	// epoch is the gateway's last run that has been heard of.
	epoch uint64
	// seen is the last time at which the gateway came into reach or left it.
	seen int64
	// retired is the time of its latest retirement, or 0.
	retired int64
	// inReach is not stored.
	inReach bool
}

// isRetired reports whether the gateway has been retired, and has not come back since. The history may be nil.
func (h *history) isRetired() bool { return h != nil && h.retired != 0 && h.retired >= h.seen }

// isOutdated reports whether the gateway is known to have run after a retirement.
func (h *history) isOutdated(r wire.Retirement) bool {
	return h.inReach || h.seen > r.Time || r.Epoch != 0 && h.epoch > r.Epoch
}

// Retire implements link.Host.
func (h host) Retire(from *link.Link, r wire.Retirement) {
	h.change(func() { h.takeRetirement(h.links[from.ID], r) })
}

// forgetRetired forgets the gateways that peers have retired. It also finishes what a stop has cut short, and
// clears the messages that were still on their way here when their gateway was forgotten.
func (a *area) forgetRetired() {
	tidy := time.NewTicker(tidyInterval)
	defer tidy.Stop()
	for {
		var due []string
		a.change(func() { due = a.retiredWithRemains() })
		for _, gateway := range due {
			// A failure is logged, and the next round tries again.
			_, _ = a.forget(a.stopped, gateway, a.checkStillRetired)
		}
		select {
		case <-a.stopped.Done():
			return
		case <-a.retirements:
		case <-tidy.C:
		}
	}
}

// Everything below needs a.changing.

func (a *area) retiredWithRemains() (gateways []string) {
	for gateway, h := range a.histories {
		if h.isRetired() && a.hasRemains(gateway) {
			gateways = append(gateways, gateway)
		}
	}
	slices.Sort(gateways)
	return gateways
}

func (a *area) checkStillRetired(gateway string) error {
	if !a.histories[gateway].isRetired() {
		return errors.New("it has come back")
	}
	return nil
}

// retire begins the retirement that an operator has asked for here.
func (a *area) retire(gateway string) error {
	if a.spreadsRetirements() {
		h := a.historyOf(gateway)
		a.adopt(wire.Retirement{Gateway: gateway, Epoch: h.epoch, Time: max(time.Now().UnixMicro(), h.seen, h.retired+1)}, nil)
	}
	return nil
}

func (a *area) spreadsRetirements() bool { return a.broker.Leaf == "" && !a.network.isLeaf.Load() }

func (a *area) takeRetirement(from *linkState, r wire.Retirement) {
	if from.settings.Leaf || r.Gateway == a.opts.Name {
		return
	}
	h := a.histories[r.Gateway]
	switch {
	case h != nil && r.Time <= h.retired:
	case !mayRetire(from.login.grants):
		if a.logged.isNew("retirement from " + from.Peer) {
			a.opts.Log.Warn().Str("gateway", r.Gateway).Str("peer", from.Peer).
				Msg("did not forget a gateway, because the peer that asks may not subscribe to everything; run trestle forget here too")
		}
	case h != nil && h.isOutdated(r):
		if a.logged.isNew("retirement of " + r.Gateway) {
			a.opts.Log.Info().Str("gateway", r.Gateway).Str("peer", from.Peer).Msg("did not forget a gateway, because it has run since the peer lost it")
		}
	default:
		a.adopt(r, from)
		signal(a.retirements)
	}
}

// mayRetire reports whether a peer with these grants may have the messages for a third gateway removed.
func mayRetire(grants *link.Grants) bool {
	if grants == nil {
		return true
	}
	mayRead := func(all name.Name) bool {
		return slices.ContainsFunc(grants.Subscribe, func(grant name.Name) bool { return grant.Covers(all) })
	}
	return len(grants.Deny) == 0 && mayRead(name.OfTopic(name.AnyLevels)) && mayRead(name.OfQueue(name.AnyLevels))
}

// adopt stores a retirement, and tells it to every peer but the one that it has come from, which may be nil.
func (a *area) adopt(r wire.Retirement, from *linkState) {
	h := a.historyOf(r.Gateway)
	h.epoch, h.retired = max(h.epoch, r.Epoch), r.Time
	a.saveHistory(r.Gateway, h)
	frame := r.Append(nil)
	for _, l := range a.links {
		if l != from && l.conn != nil && !l.settings.Leaf {
			l.conn.Tell(frame)
		}
	}
}

// tellRetirements brings a peer that has just connected up to date.
func (a *area) tellRetirements(l *linkState) {
	if l.settings.Leaf {
		return
	}
	for _, gateway := range slices.Sorted(maps.Keys(a.histories)) {
		h := a.histories[gateway]
		if h.isRetired() {
			r := wire.Retirement{Gateway: gateway, Epoch: h.epoch, Time: h.retired}
			l.conn.Tell(r.Append(nil))
		}
	}
}

// noteReach records which gateways have come into reach, or left it.
func (a *area) noteReach() {
	if a.broker.Leaf != "" {
		return
	}
	inReach := map[string]bool{}
	for gateway := range a.state.Graph().Unfiltered().Live {
		inReach[gateway] = true
	}
	for _, l := range a.links {
		if l.conn != nil {
			inReach[l.Peer] = true
		}
	}
	for gateway := range inReach {
		a.historyOf(gateway)
	}
	for gateway, h := range a.histories {
		if h.inReach != inReach[gateway] {
			h.inReach = inReach[gateway]
			a.noteSeen(gateway, h)
		}
	}
}

// noteRuns records the gateways that have been heard from for the first time, or in a new run.
func (a *area) noteRuns(work *routing.Work) {
	for _, gateway := range work.Restarted {
		epoch := a.state.Epoch(gateway)
		if epoch != 0 && a.broker.Leaf == "" {
			h := a.historyOf(gateway)
			h.epoch = epoch
			a.noteSeen(gateway, h)
		}
	}
}

// noteSeen ends a gateway's retirement, even if the clock that timed that is ahead of this one.
func (a *area) noteSeen(gateway string, h *history) {
	h.seen = max(time.Now().UnixMicro(), h.seen, h.retired+1)
	a.saveHistory(gateway, h)
}

// historyOf returns a gateway's history, which is made if need be.
func (a *area) historyOf(gateway string) *history {
	if a.histories[gateway] == nil {
		if len(a.histories) >= maxHistories {
			a.dropOldestHistory()
		}
		a.histories[gateway] = &history{stateID: a.broker.NewStateID()}
	}
	return a.histories[gateway]
}

// dropOldestHistory spares the gateways that are still known here, and those whose history is yet to be filled in.
func (a *area) dropOldestHistory() {
	oldest, oldestTime := "", int64(0)
	for gateway, h := range a.histories {
		last := max(h.seen, h.retired)
		isSpared := last == 0 || h.inReach || a.state.Describes(gateway)
		if !isSpared && (oldest == "" || last < oldestTime) {
			oldest, oldestTime = gateway, last
		}
	}
	if oldest != "" {
		a.writer.SaveState(a.histories[oldest].stateID, nil)
		delete(a.histories, oldest)
	}
}
