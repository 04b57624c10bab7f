package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
)

// scenario plays a script on gateways with default bridges between pairs, such as "AB", once they are at rest. Then it heals them.
func scenario(t *testing.T, pairs []string, script func(w *world, at []*gateway)) {
	t.Helper()
	t.Parallel()
	p := new(plan)
	for _, pair := range pairs {
		p.join(int(pair[0]-'A'), int(pair[1]-'A')).Duplex = pair[2:] != " one way"
	}
	if report := simulate(t, p, 0, func(w *world) {
		w.heal()
		script(w, w.gateways)
		w.heal()
	}); report != "" {
		t.Error(report)
	}
}

func (w *world) durable(at *gateway, n name.Name) *subscriber {
	return w.subscribe(&subscriber{at: at, name: n, durable: true, window: 100})
}

func (w *world) send(from *gateway, dest name.Name, count int) {
	w.publish(from, &publication{dest: dest, persistent: true}, count)
}

// partition cuts a bridge until the network is healed.
func (w *world) partition(bridge int) {
	w.block(w.plan.bridges[bridge], true)
	w.cut(w.plan.bridges[bridge], true, true)
}

// deliver moves the bytes that one gateway has written to another.
func (w *world) deliver(from, to *gateway) {
	for _, s := range w.sockets {
		if s.run == from.run && s.peer.run == to.run {
			s.move(1)
		}
	}
	w.wait()
}

func (w *world) expect(what string, got, want any) {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.fail("%s: got %v, want %v", what, got, want)
	}
}

func depth(g *gateway, n name.Name) int64 {
	for _, d := range g.destinations() {
		if d.Name == n {
			return d.Depth
		}
	}
	return 0
}

func TestBacklogFlowsWhenThePeerHadAllThatWasInDoubt(t *testing.T) {
	scenario(t, []string{"AB"}, func(w *world, at []*gateway) {
		w.durable(at[1], plainTopics[0])
		w.heal()
		w.send(at[0], plainTopics[0], 40)
		w.deliver(at[0], at[1])
		at[0].reads.shut() // the link is up again before its outbox has been read
		w.partition(0)
		w.block(w.plan.bridges[0], false)
		w.sleep(100 * time.Millisecond)
		w.drain()
	})
}

func TestBacklogBehindOneLinkCrossesItOnce(t *testing.T) {
	scenario(t, []string{"AB", "BC", "BD"}, func(w *world, at []*gateway) {
		w.durable(at[2], plainTopics[0])
		w.durable(at[3], plainTopics[0])
		w.subscribe(&subscriber{at: at[1], name: plainTopics[0], durable: true, window: 100, colour: "blue"})
		w.heal()
		w.partition(0)
		w.send(at[0], plainTopics[0], 45)
		w.publish(at[0], &publication{dest: plainTopics[0], persistent: true, colour: "blue"}, 5)
		w.kill(at[0], true)
		w.heal()
		w.expect("messages sent", at[0].network.Links()[0].MessagesOut, 50)
	})
}

func TestBacklogForOneGatewayDoesNotHoldUpAnother(t *testing.T) {
	scenario(t, []string{"AB", "BC", "BD one way", "AE", "ED"}, func(w *world, at []*gateway) {
		w.durable(at[1], plainTopics[0])
		w.durable(at[2], plainTopics[0])
		blue := w.subscribe(&subscriber{at: at[3], name: plainTopics[0], durable: true, window: 100, colour: "blue"})
		w.heal()
		w.partition(0)
		w.partition(3)
		w.publish(at[0], &publication{dest: plainTopics[0], persistent: true, colour: "red"}, 1)
		w.publish(at[0], &publication{dest: plainTopics[0], persistent: true, colour: "blue"}, 1)
		w.block(w.plan.bridges[3], false)
		w.rest(func() bool { return true })
		w.expect("messages that went round the cut", len(blue.got), 1)
	})
}

func TestBacklogFromBeforeARestartStaysAheadForAGatewayWithNoRoute(t *testing.T) {
	scenario(t, []string{"AB", "BC"}, func(w *world, at []*gateway) {
		w.durable(at[1], plainTopics[0])
		w.durable(at[2], plainTopics[0])
		w.heal()
		w.partition(0)
		w.send(at[0], plainTopics[0], 100)
		w.kill(at[0], true)
		w.partition(1)
		w.start(at[0])
		at[0].reads.shut() // the backlog is still whole when the next message comes
		w.block(w.plan.bridges[0], false)
		w.sleep(time.Second)
		w.drain()
		w.send(at[0], plainTopics[0], 1)
	})
}

func TestSelectorDoesNotLeaveARetainedCopyStale(t *testing.T) {
	scenario(t, []string{"AB"}, func(w *world, at []*gateway) {
		w.subscribe(&subscriber{at: at[1], name: retainedTopics[0], retained: true, colour: "red", window: 1})
		for _, colour := range colours {
			w.heal()
			w.publish(at[0], &publication{dest: retainedTopics[0], retain: true, persistent: true, colour: colour}, 1)
		}
	})
}

func TestOvertakenRetainedValueDoesNotWin(t *testing.T) {
	scenario(t, []string{"AB", "AC", "CB"}, func(w *world, at []*gateway) {
		w.subscribe(&subscriber{at: at[1], name: retainedTopics[0], retained: true, window: 10})
		w.heal()
		w.publish(at[0], &publication{dest: retainedTopics[0], retain: true, persistent: true}, 1)
		w.partition(0)
		w.drain()
		w.publish(at[0], &publication{dest: retainedTopics[0], retain: true, persistent: true}, 1)
		w.drain()
	})
}

func TestRetainedValueIsFetchedAgainAfterALapse(t *testing.T) {
	scenario(t, []string{"AB"}, func(w *world, at []*gateway) {
		w.subscribe(&subscriber{at: at[1], name: retainedTopics[0], retained: true, window: 10})
		w.heal()
		w.publish(at[0], &publication{dest: retainedTopics[0], retain: true, persistent: true}, 1)
		w.drain()
		for round := range 20 { // the network may or may not look between the two
			before := len(w.numbered)
			demand := demand.Demand{Kind: demand.Retained, Name: retainedTopics[0]}
			at[1].network.Advertise(demand, -1, 0)
			at[1].network.Advertise(demand, 1, 0)
			w.wait()
			w.drain()
			w.expect(fmt.Sprint("values sent after lapse ", round), len(w.numbered)-before, 1)
		}
	})
}

func TestLinkDoesNotResumeFromWhatAFailedCommitHeld(t *testing.T) {
	scenario(t, []string{"AB"}, func(w *world, at []*gateway) {
		w.durable(at[1], plainTopics[0])
		w.heal()
		at[1].commits.shut()
		w.send(at[0], plainTopics[0], 3)
		w.deliver(at[0], at[1])
		w.cut(w.plan.bridges[0], true, true)
		w.loseStore(at[1], &at[1].failed)
		w.sleep(time.Second)
		w.drain()
	})
}

// At its peer, a deposed member's Hello would end the connection of the member that has taken over.
func TestDeposedGatewayDialsNoOne(t *testing.T) {
	scenario(t, []string{"AB"}, func(w *world, at []*gateway) {
		w.loseStore(at[0], &at[0].deposed)
		w.cut(w.plan.bridges[0], true, true)
		w.sleep(time.Second)
		w.expect("open sockets", len(w.sockets), 0)
	})
}

// overtake has a write reach B by way of C, while the value before it is in doubt on the direct link.
func (w *world) overtake(at []*gateway, later *publication) {
	w.publish(at[0], &publication{dest: later.dest, retain: true, persistent: true}, 1)
	w.partition(0)
	w.drain()
	w.publish(at[0], later, 1)
	w.drain()
}

func TestOvertakenValueIsClearedIfTheNewestHasExpired(t *testing.T) {
	scenario(t, []string{"AB", "AC", "CB"}, func(w *world, at []*gateway) {
		s := w.subscribe(&subscriber{at: at[1], name: retainedTopics[0], retained: true, durable: true, window: 10})
		w.heal()
		w.overtake(at, &publication{dest: retainedTopics[0], retain: true, persistent: true, lifetime: time.Minute})
		w.disconnect(s)
		w.heal()
		for !w.publications[1].hasExpired() {
			w.sleep(restStep)
			w.drain()
		}
		w.connect(s)
	})
}

func TestOvertakenValueIsClearedAfterARestart(t *testing.T) {
	scenario(t, []string{"AB", "AC", "CB"}, func(w *world, at []*gateway) {
		s := w.subscribe(&subscriber{at: at[1], name: retainedTopics[0], retained: true, durable: true, window: 10})
		w.heal()
		w.disconnect(s)
		w.overtake(at, &publication{dest: retainedTopics[0], retain: true, persistent: true, clears: true})
		w.heal()
		w.kill(at[1], true)
		w.start(at[1])
		w.connect(s)
	})
}
