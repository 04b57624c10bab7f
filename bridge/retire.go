package bridge

import (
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

const (
	// maxHistories bounds the gateways of which a history is kept, since a peer can name any number.
	maxHistories = 1024
	// seenInterval is how often the last-seen time of a reachable gateway is stored, since a crash leaves no chance to store it.
	seenInterval = time.Minute
	// startGrace is how long after this gateway's start the others get to reconnect, before a peer's retirement of them takes effect.
	startGrace = 2 * time.Minute
)

// A history is what decides whether another gateway is retired. Its times are in microseconds since 1970.
type history struct {
	stateID uint64
	// epoch is the gateway's last run that has been heard of.
	epoch uint64
	// seen is the last time at which the gateway is known to have been in reach.
	seen int64
	// retired is the time of its latest retirement, or 0.
	retired int64
	// The rest is not stored.
	inReach bool
	// deferred is a retirement that waits for the end of startGrace, or nil.
	deferred *wire.Retirement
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
		a.change(func() {
			a.refreshSeen()
			a.takeDeferred()
			due = a.retiredButKnown()
		})
		for _, gateway := range due {
			// A failure is logged, and the next round tries again.
			_, _ = a.forget(a.stopped, gateway, byPeer)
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

func (a *area) retiredButKnown() (gateways []string) {
	for gateway, h := range a.histories {
		if h.isRetired() && a.holdsAnythingFor(gateway) {
			gateways = append(gateways, gateway)
		}
	}
	slices.Sort(gateways)
	return gateways
}

// retire begins the retirement that an operator has asked for here.
func (a *area) retire(gateway string) {
	if a.spreadsRetirements() {
		h := a.historyOf(gateway)
		a.adopt(wire.Retirement{Gateway: gateway, Epoch: h.epoch, Time: max(time.Now().UnixMicro(), h.seen, h.retired+1)}, nil)
	}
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
		a.refuse(r, h)
	case h != nil && h.seen < a.started.UnixMicro() && time.Since(a.started) < startGrace:
		// The gateway may have run all the while that this one was stopped.
		if h.deferred == nil || h.deferred.Time < r.Time {
			h.deferred = &r
		}
	default:
		a.adopt(r, from)
		signal(a.retirements)
	}
}

// refuse makes sure that an outdated retirement stays refused when a peer repeats it, also after a crash.
func (a *area) refuse(r wire.Retirement, h *history) {
	if h.inReach && h.seen <= r.Time {
		h.seen = max(h.seen, r.Time+1)
		a.noteSeen(r.Gateway, h)
	}
	if a.logged.isNew("retirement of " + r.Gateway) {
		a.opts.Log.Info().Str("gateway", r.Gateway).Msg("did not forget a gateway, because it has run since a peer lost it")
	}
}

// takeDeferred decides on the retirements that have arrived during startGrace, once that is over.
func (a *area) takeDeferred() {
	if time.Since(a.started) < startGrace {
		return
	}
	for _, gateway := range slices.Sorted(maps.Keys(a.histories)) {
		h := a.histories[gateway]
		r := h.deferred
		h.deferred = nil
		switch {
		case r == nil || r.Time <= h.retired:
		case h.isOutdated(*r):
			a.refuse(*r, h)
		default:
			a.adopt(*r, nil)
		}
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
	for _, e := range a.reportedEdges() {
		if e.State == Up {
			inReach[e.From], inReach[e.To] = true, true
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

// refreshSeen stores that gateways are still in reach.
func (a *area) refreshSeen() {
	for gateway, h := range a.histories {
		if h.inReach && time.Since(time.UnixMicro(h.seen)) >= seenInterval {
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

// noteSeen records that a gateway is alive. That ends its retirement, even one that was timed by a clock ahead of this gateway's.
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

// dropOldestHistory makes room for another history. It spares the gateways that are still known here,
// and those whose history is yet to be filled in.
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
