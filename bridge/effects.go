package bridge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/bridge/forward"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

// This file decides and counts what forgetting a gateway does, for Forget and for its preview alike.

// Effects are what forgetting a gateway does at this gateway.
type Effects struct {
	// Returned counts the queue messages that go back to their queues, and Removed the topic messages that are deleted.
	Returned, Removed int64
	// InDoubt counts the messages that are dead-lettered because the gateway may have received them.
	InDoubt int64
	// Groups are the consumer groups that no other gateway has, in the order of their names.
	Groups []EndedGroup
	// Bridges are those that go on dialling the gateway until they are removed from the configuration.
	Bridges []string
	// Spreads says that the other gateways are asked to forget it too. IsLeaf says that it is a leaf of this gateway.
	Spreads, IsLeaf bool
	// Others are the gateways that the request spreads to, as far as they are known here, in the order of their names.
	Others []string
}

// An EndedGroup is a consumer group that stops collecting messages.
type EndedGroup struct {
	Queue name.Name
	// Messages is its backlog here, which stays in the queue unless DeadLettered is set.
	Messages     int64
	DeadLettered bool
}

// PreviewForget returns what Forget would do now, or why it would refuse.
func (n *Network) PreviewForget(ctx context.Context, gateway string) (Effects, error) {
	a := n.leaf(gateway)
	if a == nil {
		a = n.main
	}
	var effects Effects
	var err error
	a.change(func() {
		err = a.checkForgettable(gateway, a.reportedEdges())
		effects = a.effectsBeyondMessages(gateway)
		for _, l := range a.linksTo(gateway) {
			inDoubt, _ := l.Outbox.Depth()
			effects.InDoubt += inDoubt
		}
	})
	if err != nil {
		return Effects{}, fmt.Errorf("cannot forget %.100q: %w", gateway, err)
	}
	count := func(m *core.BrowsedMessage) {
		if isFor(m, gateway) {
			effects.dispose(m)
		}
	}
	for _, q := range slices.Concat(a.table.Waiting(forward.To, gateway), a.table.Waiting(forward.Via, gateway)) {
		if err := a.broker.Browse(ctx, q, count); err != nil {
			return Effects{}, err
		}
	}
	return effects, nil
}

// effectsBeyondMessages returns the Effects with no waiting message counted yet. The caller holds a.changing.
func (a *area) effectsBeyondMessages(gateway string) Effects {
	effects := Effects{Groups: a.groupsOnlyAt(gateway), Spreads: a.spreadsRetirements(), IsLeaf: a.broker.Leaf != ""}
	for _, l := range a.linksTo(gateway) {
		if l.Dialled && !l.retired {
			effects.Bridges = append(effects.Bridges, l.settings.Name)
		}
	}
	slices.Sort(effects.Bridges)
	if effects.Spreads {
		effects.Others = a.gatewaysBesides(gateway)
	}
	return effects
}

// gatewaysBesides returns the other gateways that are known here, except one. The caller holds a.changing.
func (a *area) gatewaysBesides(gateway string) []string {
	known := a.state.Described()
	for _, l := range a.links {
		if !l.retired {
			known = append(known, l.Peer)
		}
	}
	for _, e := range a.reportedEdges() {
		known = append(known, e.To)
	}
	slices.Sort(known)
	return slices.DeleteFunc(slices.Compact(known), func(other string) bool { return other == gateway })
}

// groupsOnlyAt returns the groups that would end with a gateway. The caller holds a.changing.
func (a *area) groupsOnlyAt(gateway string) (groups []EndedGroup) {
	for _, group := range a.state.SoleGroups(gateway) {
		backlog, goesOn := a.broker.MirrorBacklog(group)
		if !goesOn {
			groups = append(groups, EndedGroup{Queue: group, Messages: backlog, DeadLettered: core.OwnerForgotten.DeadLetters(group)})
		}
	}
	slices.SortFunc(groups, func(a, b EndedGroup) int { return strings.Compare(a.Queue.Path, b.Queue.Path) })
	return groups
}

// dispose decides what becomes of a message that waits for the gateway, and counts that.
func (e *Effects) dispose(m *core.BrowsedMessage) core.Disposition {
	dest, fromQueue := destOf(m)
	if !fromQueue {
		e.Removed++
		return core.Disposition{}
	}
	e.Returned++
	at := slices.IndexFunc(e.Groups, func(g EndedGroup) bool { return g.Queue == dest })
	if at >= 0 {
		e.Groups[at].Messages++
	}
	return core.Disposition{Dest: dest}
}

// destOf returns where a waiting message was going, and whether it has been taken from a queue, here or elsewhere.
func destOf(m *core.BrowsedMessage) (dest name.Name, fromQueue bool) {
	envelope, err := wire.ReadEnvelope(m.Envelope)
	if err != nil || envelope.Queue == "" {
		return m.Dest, false
	}
	return envelope.Dest(m.Dest), true
}

// isFor reports whether a message that waits to a gateway, or via it, has that gateway as a target.
func isFor(m *core.BrowsedMessage, gateway string) bool {
	envelope, err := wire.ReadEnvelope(m.Envelope)
	return err != nil || slices.ContainsFunc(envelope.Targets, func(t wire.Target) bool { return t.Gateway == gateway })
}
