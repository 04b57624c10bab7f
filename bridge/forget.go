package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge/forward"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

// These are the reasons for which Forget refuses.
var (
	ErrUnknownGateway = errors.New("no other gateway of this name is known here")
	ErrGatewayIsUp    = errors.New("a link to it is up; stop that gateway or remove its bridge first")
)

// forgetCounts say what has become of the messages that waited for a forgotten gateway.
type forgetCounts struct{ returned, removed, inDoubt int }

// Forget drops a gateway that is gone for good: its demand, its edges and the links to it. Queue messages that wait for it go
// back to their queues, topic messages that wait only for it are removed, and those in doubt are dead-lettered.
// If it is cut short nothing is lost, and it can be called again.
func (n *Network) Forget(ctx context.Context, gateway string) error {
	if leaf := n.leaf(gateway); leaf != nil {
		return n.forgetLeaf(ctx, leaf)
	}
	return n.main.forget(ctx, gateway)
}

func (a *area) forget(ctx context.Context, gateway string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unwatch := context.AfterFunc(a.stopped, cancel)
	defer unwatch()
	a.forgetting.Lock()
	defer a.forgetting.Unlock()

	var err error
	a.change(func() { err = a.beginForgetting(gateway) })
	if err != nil {
		return fmt.Errorf("cannot forget %.100q: %w", gateway, err)
	}
	defer a.change(func() { a.forgotten = "" })

	// Queue messages go back first, so that those of a group that ends with the gateway are dead-lettered with the rest.
	var counts forgetCounts
	err = a.drainWaiting(ctx, gateway, &counts)
	if err == nil {
		err = a.dropGateway(ctx, gateway, &counts)
	}
	a.opts.Log.Warn().Str("gateway", gateway).Int("returned_to_queues", counts.returned).Int("topic_messages_removed", counts.removed).
		Int("dead_lettered", counts.inDoubt).Err(err).Msg("forgot a gateway")
	return err
}

// beginForgetting keeps a gateway's links down from now on, unless it must not be forgotten. The caller holds a.changing.
func (a *area) beginForgetting(gateway string) error {
	links := a.linksTo(gateway)
	isConnected := slices.ContainsFunc(links, func(l *linkState) bool { return l.conn != nil })
	if isConnected || a.state.Graph().Unfiltered().Reaches(gateway) {
		return ErrGatewayIsUp
	}
	if !a.state.Describes(gateway) && len(links) == 0 && len(a.table.Waiting(forward.To, gateway)) == 0 {
		return ErrUnknownGateway
	}
	a.forgotten = gateway
	return nil
}

func (a *area) dropGateway(ctx context.Context, gateway string, counts *forgetCounts) error {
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
	if err := a.drainWaiting(ctx, gateway, counts); err != nil {
		return err
	}
	for _, l := range links {
		if err := a.dropLink(ctx, l, counts); err != nil {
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

// destOf returns where a waiting message was going, and whether it has been taken from a queue, here or elsewhere.
func destOf(m *core.BrowsedMessage) (dest name.Name, fromQueue bool) {
	envelope, err := wire.ReadEnvelope(m.Envelope)
	if err != nil || envelope.Queue == "" {
		return m.Dest, false
	}
	return envelope.Dest(m.Dest), true
}

// drainWaiting empties the store-and-forward queues whose messages are only for a gateway.
func (a *area) drainWaiting(ctx context.Context, gateway string, counts *forgetCounts) error {
	decide := func(m *core.BrowsedMessage) core.Disposition {
		dest, fromQueue := destOf(m)
		if !fromQueue {
			counts.removed++
			return core.Disposition{}
		}
		counts.returned++
		return core.Disposition{Dest: dest}
	}
	for _, q := range a.table.Waiting(forward.To, gateway) {
		if err := a.broker.Drain(ctx, q, decide); err != nil {
			return err
		}
	}
	return nil
}

// dropLink dead-letters what a link's outbox holds, and deletes the link.
func (a *area) dropLink(ctx context.Context, l *linkState, counts *forgetCounts) error {
	cause := fmt.Sprintf("it was on its way to gateway %s, which has been forgotten; it may have arrived there", l.Peer)
	decide := func(m *core.BrowsedMessage) core.Disposition {
		dest, _ := destOf(m)
		counts.inDoubt++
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
