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

// Forget drops a gateway that is gone for good: its demand, its edges and the links to it. Queue messages that wait for it go
// back to their queues, topic messages that wait only for it are removed, and those in doubt are dead-lettered.
// The other gateways are asked to do the same. If it is cut short nothing is lost, and it can be called again.
func (n *Network) Forget(ctx context.Context, gateway string) (Effects, error) {
	if leaf := n.leaf(gateway); leaf != nil {
		return n.forgetLeaf(ctx, leaf)
	}
	return n.main.forget(ctx, gateway, n.main.retire)
}

// forget calls begin under a.changing once it has found that the gateway may be forgotten, and goes on unless that fails.
func (a *area) forget(ctx context.Context, gateway string, begin func(gateway string) error) (effects Effects, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unwatch := context.AfterFunc(a.stopped, cancel)
	defer unwatch()
	a.forgetting.Lock()
	defer a.forgetting.Unlock()

	a.change(func() {
		err = a.checkForgettable(gateway)
		if err == nil {
			err = begin(gateway)
		}
		if err == nil {
			a.forgotten = gateway // its links stay down from now on
			effects = a.effectsBeyondMessages(gateway)
		}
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
	a.opts.Log.Warn().Str("gateway", gateway).Int64("returned_to_queues", effects.Returned).Int64("topic_messages_removed", effects.Removed).
		Int64("dead_lettered", effects.InDoubt).Int("groups_ended", len(effects.Groups)).Err(err).Msg("forgot a gateway")
	return effects, err
}

// checkForgettable says why a gateway must not be forgotten, or returns nil. The caller holds a.changing.
func (a *area) checkForgettable(gateway string) error {
	graph := a.state.Graph()
	isConnected := slices.ContainsFunc(a.linksTo(gateway), func(l *linkState) bool { return l.conn != nil })
	if isConnected || graph.Unfiltered().Reaches(gateway) {
		return ErrGatewayIsUp
	}
	if a.hasRemains(gateway) {
		return nil
	}
	// Only the edges of other gateways may still name it.
	err := ErrUnknownGateway
	for _, e := range a.reportedEdges() {
		if e.To == gateway && e.State == Up {
			return ErrGatewayIsUp
		}
		if e.To == gateway {
			err = nil
		}
	}
	return err
}

// hasRemains reports whether this gateway holds anything for another. The caller holds a.changing.
func (a *area) hasRemains(gateway string) bool {
	return a.state.Describes(gateway) || len(a.linksTo(gateway)) > 0 || len(a.table.Waiting(forward.To, gateway)) > 0
}

func (a *area) dropGateway(ctx context.Context, gateway string, effects *Effects) error {
	var links []*linkState
	a.change(func() {
		links = a.linksTo(gateway)
		for _, l := range links {
			l.retired = true
			a.saveLink(l)
		}
		a.updateEdges()
		a.route(func(s *routing.State) routing.Work { return s.Forget(gateway) })
		a.gaps.forget(gateway)
	})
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

// awaitRerouting waits until no message waits via a gateway. With no edge to that, they move on by themselves to the gateways that they are for.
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
