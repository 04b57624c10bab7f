package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

// The reasons for which Forget refuses.
var (
	ErrUnknownGateway = errors.New("no other gateway of this name is known here")
	ErrGatewayIsUp    = errors.New("a link to it is up; stop that gateway or remove its bridge first")
)

// sortingPoll is how often Forget looks whether the messages that waited via a peer have moved on.
const sortingPoll = 20 * time.Millisecond

// forgotten counts what became of the messages that waited for a gateway.
type forgotten struct{ returned, removed, inDoubt int }

// Forget drops a gateway that is gone for good: its demand, its edges and the links to it. Queue messages that wait for it go
// back to their queues, topic messages that wait only for it are removed, and what is in doubt is dead-lettered.
// If it is cut short nothing is lost, and it can be called again.
func (n *Network) Forget(ctx context.Context, gateway string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.stopped, cancel)()
	n.forgetting.Lock()
	defer n.forgetting.Unlock()
	var err error
	if n.change(func() { err = n.condemn(gateway) }); err != nil {
		return fmt.Errorf("cannot forget %.100q: %w", gateway, err)
	}
	defer n.change(func() { n.condemned = "" })

	var count forgotten
	// Queue messages go back first, so that those of a group that ends with the gateway are dead-lettered with the rest.
	if err = n.emptyHoldings(ctx, gateway, &count); err == nil {
		err = n.dropGateway(ctx, gateway, &count)
	}
	n.opts.Log.Warn().Str("gateway", gateway).Int("returned_to_queues", count.returned).Int("topic_messages_removed", count.removed).
		Int("dead_lettered", count.inDoubt).Err(err).Msg("forgot a gateway")
	return err
}

// condemn keeps a gateway's links down while it is being forgotten. The caller holds n.changing.
func (n *Network) condemn(gateway string) error {
	_, isUp := n.state.Graph().Unfiltered().Live[gateway]
	links := n.linksTo(gateway)
	switch {
	case isUp || slices.ContainsFunc(links, func(l *link) bool { return l.conn != nil }):
		return ErrGatewayIsUp
	case !n.state.Describes(gateway) && len(links) == 0 && len(n.waiting(wayTo, gateway)) == 0:
		return ErrUnknownGateway
	}
	n.condemned = gateway
	return nil
}

func (n *Network) linksTo(gateway string) (links []*link) {
	for _, l := range n.links {
		if l.peer == gateway {
			links = append(links, l)
		}
	}
	return links
}

// waiting returns the holdings of one kind that are not empty.
func (n *Network) waiting(way, gateway string) []*core.Spool {
	return slices.DeleteFunc(n.holdings.spools(), func(s *core.Spool) bool {
		itsWay, itsGateway, _ := s.Name().SplitHolding()
		return itsWay != way || itsGateway != gateway || s.Bytes() == 0
	})
}

func (n *Network) dropGateway(ctx context.Context, gateway string, count *forgotten) error {
	var links []*link
	n.change(func() {
		links = n.linksTo(gateway)
		for _, l := range links {
			l.retired = true
			n.saveLink(l)
		}
		n.rewire()
		n.route(func(s *routing.State) routing.Work { return s.Forget(gateway) })
		delete(n.gaps.heard, gateway)
		delete(n.gaps.missedSince, gateway)
	})
	// With no edge to it, what waited via it is sorted by the gateways that it is for.
	for len(n.waiting(wayVia, gateway)) > 0 {
		select {
		case <-ctx.Done():
			return core.ErrStopped
		case <-n.broker.Failed():
			return n.broker.Err()
		case <-time.After(sortingPoll):
		}
	}
	if err := n.emptyHoldings(ctx, gateway, count); err != nil {
		return err
	}
	for _, l := range links {
		if err := n.dropLink(ctx, l, count); err != nil {
			return err
		}
	}
	confirmation := n.broker.Connect(nil)
	confirmation.Barrier()
	return confirmation.Sync()
}

// destOf returns where a waiting message was going, and whether it was taken from a queue here or elsewhere.
func destOf(d *core.Delivery) (dest name.Name, fromQueue bool) {
	envelope, err := wire.ReadEnvelope(d.Envelope)
	if err != nil || envelope.Queue == "" {
		return d.Dest, false
	}
	return envelope.Dest(d.Dest), true
}

func (n *Network) emptyHoldings(ctx context.Context, gateway string, count *forgotten) error {
	for _, spool := range n.waiting(wayTo, gateway) {
		if err := n.broker.Evacuate(ctx, spool, func(d *core.Delivery) core.Fate {
			if queue, ok := destOf(d); ok {
				count.returned++
				return core.Fate{Dest: queue}
			}
			count.removed++
			return core.Fate{}
		}); err != nil {
			return err
		}
	}
	return nil
}

func (n *Network) dropLink(ctx context.Context, l *link, count *forgotten) error {
	cause := fmt.Sprintf("it was on its way to gateway %s, which has been forgotten; it may have arrived there", l.peer)
	for dropped := false; !dropped; { // a publisher may have chosen the outbox before the link went down
		if err := n.broker.Evacuate(ctx, l.outbox, func(d *core.Delivery) core.Fate {
			dest, _ := destOf(d)
			count.inDoubt++
			return core.Fate{Dest: dest, Cause: cause}
		}); err != nil {
			return err
		}
		n.change(func() {
			if dropped = n.client.DropOutbox(l.outbox, l.note, l.progressNote); dropped {
				n.mu.Lock()
				defer n.mu.Unlock()
				delete(n.links, l.id)
			}
		})
	}
	return nil
}
