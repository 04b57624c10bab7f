package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// An orphanCase is a network in which the collector keeps the backlog of the owner's group, and a hub stands between the two.
type orphanCase struct {
	build func(*plan)
	// hub is the gateway at which the owner is forgotten.
	owner, hub, collector int
}

// joinQueueLeaf adds a leaf whose link carries no topics, so that it collects for the network's groups itself.
func (p *plan) joinQueueLeaf(hub int, prefix name.Mount) {
	p.joinLeaf(hub, prefix).Exclude = []name.Name{topic("#")}
}

var orphanCases = map[string]orphanCase{
	"a leaf's group, at a gateway of the network": {func(p *plan) {
		p.join(0, 1)
		p.join(1, 2)
		p.joinLeaf(0, "")
	}, 3, 0, 2},
	"a leaf's group, under a prefix": {func(p *plan) {
		p.mount = "f/"
		p.join(0, 1)
		p.joinLeaf(0, "f/")
	}, 2, 0, 1},
	"a leaf's group, at another leaf": {func(p *plan) {
		p.joinLeaf(0, "")
		p.joinQueueLeaf(0, "")
	}, 1, 0, 2},
	"a leaf's group, at a leaf with a prefix": {func(p *plan) {
		p.mount = "f/"
		p.joinLeaf(0, "f/")
		p.joinQueueLeaf(0, "f/")
	}, 1, 0, 2},
	"the group of a leaf's leaf": {func(p *plan) {
		p.join(0, 1)
		p.joinLeaf(0, "")
		p.joinLeaf(2, "")
	}, 3, 2, 1},
	"the network's group, at a leaf": {func(p *plan) {
		p.join(0, 1)
		p.join(1, 2)
		p.joinQueueLeaf(0, "")
	}, 2, 1, 3},
}

// playOrphanCases plays a script in each case, once the collector has a backlog of three messages for the owner's group.
func playOrphanCases(t *testing.T, script func(w *world, owner, hub, collector *gateway)) {
	t.Parallel()
	for title, tc := range orphanCases {
		t.Run(title, func(t *testing.T) {
			p := new(plan)
			tc.build(p)
			report := simulate(t, p, 0, func(w *world) {
				owner, collector := w.gateways[tc.owner], w.gateways[tc.collector]
				// The consumer has left before the links are up, since a leaf with a prefix would start the group for it too.
				w.start(owner)
				w.disconnect(w.durable(owner, consumerQueues[0]))
				w.heal()
				w.send(collector, virtualTopic, 3)
				w.pass()
				w.expectBacklog(collector, 3, 0)
				script(w, owner, w.gateways[tc.hub], collector)
			})
			if report != "" {
				t.Error(report)
			}
		})
	}
}

func (w *world) deleteGroup(g *gateway) {
	_, err := g.broker.Admin().DeleteQueue(w.plan.localName(g.index, consumerQueues[0]), nil)
	w.must(err)
	w.pass()
}

func (w *world) expectBacklog(g *gateway, kept, deadLettered int) {
	group := w.plan.localName(g.index, consumerQueues[0])
	w.expect("the backlog at "+g.name, depth(g, group), kept)
	w.expect("the dead letters at "+g.name, depth(g, name.OfQueue("DLQ/"+group.Path)), deadLettered)
}

func (w *world) retire(hub, owner *gateway) {
	w.lose(owner)
	w.must(w.forget(hub, owner))
	w.pass()
}

func TestForgetKeepsABacklogBeyondAHub(t *testing.T) {
	playOrphanCases(t, func(w *world, owner, hub, collector *gateway) {
		w.retire(hub, owner)
		w.send(collector, virtualTopic, 1)
		w.pass()
		w.expectBacklog(collector, 3, 0)

		next := w.durable(collector, consumerQueues[0])
		w.pass()
		w.expect("what the next consumer gets", len(next.got), 3)
	})
}

func TestARestartDoesNotStartAForgottenGroupAgain(t *testing.T) {
	playOrphanCases(t, func(w *world, owner, hub, collector *gateway) {
		w.retire(hub, owner)
		w.lose(collector)
		w.start(collector)
		w.pass()
		w.send(collector, virtualTopic, 1)
		w.pass()
		w.expectBacklog(collector, 3, 0)
	})
}

func TestAKillDoesNotSaveTheBacklogOfAForgottenSharedSubscription(t *testing.T) {
	scenario(t, []string{"AB"}, func(w *world, at []*gateway) {
		w.durable(at[1], share)
		w.heal()
		w.lose(at[1])
		w.send(at[0], sharedTopics[0], 3)
		w.pass()
		w.expect("the backlog", depth(at[0], share), 3)
		_, err := at[0].network.Forget(context.Background(), "B")
		w.must(err)
		w.releaseShare()
		w.kill(at[0], true)
		w.start(at[0])
		w.pass()
		w.expect("the backlog after the restart", depth(at[0], share), 0)
		w.expect("the dead letters", depth(at[0], name.OfQueue("DLQ/"+share.Path)), 3)
	})
}

func TestForgetKeepsTheBacklogOfAGatewayThatIsAwayWhileItsHubRestarts(t *testing.T) {
	playOrphanCases(t, func(w *world, owner, hub, collector *gateway) {
		w.lose(collector)
		w.retire(hub, owner)
		for _, g := range w.gateways {
			if g.run != nil {
				w.lose(g)
				w.start(g)
			}
		}
		w.start(collector)
		w.pass()
		w.send(collector, virtualTopic, 1)
		w.pass()
		w.expectBacklog(collector, 3, 0)
	})
}

func TestDeletingAGroupDeadLettersItsBacklogBeyondAHub(t *testing.T) {
	playOrphanCases(t, func(w *world, owner, _, collector *gateway) {
		w.deleteGroup(owner)
		w.expectBacklog(collector, 0, 3)
	})
}

func TestAGroupThatWasOrphanedCanEndAsUsual(t *testing.T) {
	playOrphanCases(t, func(w *world, owner, hub, collector *gateway) {
		w.retire(hub, owner)
		w.start(owner)
		w.pass()
		w.lose(collector)
		w.deleteGroup(owner)
		w.lose(w.gateways[0])
		w.start(w.gateways[0])
		w.start(collector)
		w.pass()
		w.expectBacklog(collector, 0, 3)
	})
}

// deleteGroupUnderWay deletes a group while three messages from the first gateway are on their way to it.
func (w *world) deleteGroupUnderWay(owner *gateway) {
	consumer := w.durable(owner, consumerQueues[0])
	w.pass()
	w.send(w.gateways[0], virtualTopic, 3)
	w.wait()
	w.disconnect(consumer)
	_, err := owner.broker.Admin().DeleteQueue(consumerQueues[0], nil)
	w.must(err)
	w.wait()
}

// playOnAChain is scenario for a script whose messages no consumer is to get.
func playOnAChain(t *testing.T, length int, script func(w *world, at []*gateway)) {
	t.Parallel()
	p := new(plan)
	for i := 1; i < length; i++ {
		p.join(i-1, i)
	}
	report := simulate(t, p, 0, func(w *world) {
		w.heal()
		script(w, w.gateways)
	})
	if report != "" {
		t.Error(report)
	}
}

func TestMessagesOnTheirWayDoNotStartADeletedGroupAgain(t *testing.T) {
	playOnAChain(t, 2, func(w *world, at []*gateway) {
		w.deleteGroupUnderWay(at[1])
		w.pass()
		w.lose(at[1])
		w.start(at[1])
		w.pass()
		w.send(at[0], virtualTopic, 1)
		w.send(at[1], virtualTopic, 1)
		w.pass()
		w.expectBacklog(at[0], 0, 0)
		w.expectBacklog(at[1], 3, 0)
	})
}

func TestMessagesThatForgetReturnsDoNotStartADeletedGroupAgain(t *testing.T) {
	playOnAChain(t, 3, func(w *world, at []*gateway) {
		w.deleteGroupUnderWay(at[2])
		w.deliver(at[2], at[1])
		w.sleep(200 * time.Millisecond)
		w.deliver(at[2], at[1])
		w.kill(at[2], true)
		w.wait()
		// The relay must notice the kill before the messages reach it, so that they wait there.
		for _, s := range w.sockets {
			if s.peer.run == at[1].run && s.run != at[0].run {
				s.move(1)
			}
		}
		w.wait()
		w.pass()
		w.must(w.forget(at[1], at[2]))
		w.pass()
		w.send(at[0], virtualTopic, 2)
		w.pass()
		w.expectBacklog(at[0], 0, 0)
		w.expectBacklog(at[1], 3, 0)
	})
}
