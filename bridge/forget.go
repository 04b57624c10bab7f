package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge/forward"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core"
)

// These are the reasons for which Forget refuses.
var (
	ErrUnknownGateway = errors.New("no other gateway of this name is known here")
	ErrGatewayIsUp    = errors.New("a link to it is up; stop that gateway or remove its bridge first")
)

var errCameBack = fmt.Errorf("it has come back, and %w", ErrGatewayIsUp)

// Forget drops a gateway that is gone for good: its demand, its edges and the links to it. Queue messages that wait for it go
// back to their queues, topic messages that wait only for it are removed, and those in doubt are dead-lettered.
// The other gateways are asked to do the same. If it is cut short nothing is lost, and it can be called again.
func (n *Network) Forget(ctx context.Context, gateway string) (Effects, error) {
	if leaf := n.leaf(gateway); leaf != nil {
		return n.forgetLeaf(ctx, leaf)
	}
	return n.main.forget(ctx, gateway, byOperator)
}

// A requester is who has asked for a gateway to be forgotten.
type requester uint8

const (
	// byOperator begins a retirement.
	byOperator requester = iota
	// byPeer carries out a retirement that is stored already.
	byPeer
)

func (a *area) forget(ctx context.Context, gateway string, who requester) (effects Effects, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unwatch := context.AfterFunc(a.stopped, cancel)
	defer unwatch()
	a.forgetting.Lock()
	defer a.forgetting.Unlock()

	a.change(func() {
		err = a.checkForgettable(gateway, a.reportedEdges())
		if err == nil && who == byPeer && !a.histories[gateway].isRetired() {
			err = errCameBack
		}
		if err != nil {
			return
		}
		if who == byOperator {
			a.retire(gateway)
		}
		a.forgotten = gateway // its links stay down from now on
		effects = a.effectsBeyondMessages(gateway)
	})
	if err != nil {
		return effects, fmt.Errorf("cannot forget %.100q: %w", gateway, err)
	}
	defer a.change(func() { a.forgotten = "" })

	// Queue messages go back first, so that those of a group that ends with the gateway share the fate of the rest.
	err = a.drainWaiting(ctx, gateway, &effects)
	if err == nil {
		err = a.dropGateway(ctx, gateway, &effects)
	}
	outcome := "forgot a gateway"
	if errors.Is(err, errCameBack) {
		outcome = "stopped forgetting a gateway"
		err = fmt.Errorf("stopped forgetting %.100q after deleting %d topic messages: %w", gateway, effects.Removed, err)
	}
	a.opts.Log.Warn().Str("gateway", gateway).Int64("returned_to_queues", effects.Returned).Int64("topic_messages_removed", effects.Removed).
		Int64("dead_lettered", effects.InDoubt).Int("groups_ended", len(effects.Groups)).Err(err).Msg(outcome)
	return effects, err
}

// checkForgettable says why a gateway must not be forgotten, or returns nil.
// reported is the result of reportedEdges. The caller holds a.changing.
func (a *area) checkForgettable(gateway string, reported []Edge) error {
	switch {
	case a.isUp(gateway, reported):
		return ErrGatewayIsUp
	case a.holdsAnythingFor(gateway), slices.ContainsFunc(reported, func(e Edge) bool { return e.To == gateway }):
		return nil
	default:
		return ErrUnknownGateway
	}
}

// isUp reports whether any link of a gateway is known to be up. reported is the result of reportedEdges. The caller holds a.changing.
func (a *area) isUp(gateway string, reported []Edge) bool {
	isConnected := slices.ContainsFunc(a.linksTo(gateway), func(l *linkState) bool { return l.conn != nil })
	isLinkedElsewhere := slices.ContainsFunc(reported, func(e Edge) bool { return e.State == Up && (e.From == gateway || e.To == gateway) })
	return isConnected || isLinkedElsewhere || a.state.Graph().Unfiltered().Reaches(gateway)
}

// holdsAnythingFor reports whether this gateway holds anything for another. The caller holds a.changing.
func (a *area) holdsAnythingFor(gateway string) bool {
	return a.state.Describes(gateway) || len(a.linksTo(gateway)) > 0 || len(a.table.Waiting(forward.To, gateway)) > 0
}

func (a *area) dropGateway(ctx context.Context, gateway string, effects *Effects) error {
	var links []*linkState
	isBack := false
	a.change(func() {
		// This gateway refuses direct links to the forgotten one, but that may have come back through a third gateway.
		isBack = a.isUp(gateway, a.reportedEdges())
		if isBack {
			return
		}
		links = a.linksTo(gateway)
		for _, l := range links {
			l.retired = true
			a.saveLink(l)
		}
		a.updateEdges()
		a.route(func(s *routing.State) routing.Work { return s.Forget(gateway) })
		a.gaps.forget(gateway)
	})
	if isBack {
		return errCameBack
	}
	if err := a.awaitRerouting(ctx, gateway); err != nil {
		return err
	}
	if err := a.drainWaiting(ctx, gateway, effects); err != nil {
		return err
	}
	for _, l := range links {
		if err := a.dropLink(ctx, l, effects); err != nil {
			return err
		}
	}
	w := a.broker.NewWriter()
	w.Barrier()
	return w.Sync()
}

// awaitRerouting waits until no message is queued to be relayed by a gateway.
// Once the edges to that gateway are gone, such messages are rerouted to their targets without help.
func (a *area) awaitRerouting(ctx context.Context, gateway string) error {
	for {
		queues := a.table.Waiting(forward.Via, gateway)
		if len(queues) == 0 {
			return nil
		}
		for _, q := range queues {
			if err := a.broker.AwaitEmpty(ctx, q); err != nil {
				return err
			}
		}
	}
}

// drainWaiting empties the store-and-forward queues whose messages are only for a gateway.
func (a *area) drainWaiting(ctx context.Context, gateway string, effects *Effects) error {
	for _, q := range a.table.Waiting(forward.To, gateway) {
		if err := a.broker.Drain(ctx, q, effects.dispose); err != nil {
			return err
		}
	}
	return nil
}

// dropLink dead-letters what a link's outbox holds, and deletes the link.
func (a *area) dropLink(ctx context.Context, l *linkState, effects *Effects) error {
	cause := fmt.Sprintf("it was on its way to gateway %s, which has been forgotten; it may have arrived there", l.Peer)
	decide := func(m *core.BrowsedMessage) core.Disposition {
		dest, _ := destOf(m)
		effects.InDoubt++
		return core.Disposition{Dest: dest, Cause: cause}
	}
	// One drain may not be enough, since a publisher may have chosen the outbox before the link went down.
	for deleted := false; !deleted; {
		if err := a.broker.Drain(ctx, l.Outbox, decide); err != nil {
			return err
		}
		a.change(func() {
			deleted = a.writer.DeleteOutbox(l.Outbox, l.stateID, l.ProgressID)
			if deleted {
				delete(a.links, l.ID)
			}
		})
	}
	return nil
}
