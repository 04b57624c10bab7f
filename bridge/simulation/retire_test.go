package simulation

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/bridge"
)

func stateAt(g *gateway, other string) bridge.Gateway {
	gateways := g.network.Topology().Gateways
	at := slices.IndexFunc(gateways, func(known bridge.Gateway) bool { return known.Name == other })
	if at < 0 {
		return bridge.Gateway{}
	}
	return gateways[at]
}

func knows(g *gateway, other string) bool { return stateAt(g, other).Name != "" }

func edgesAt(g *gateway) (edges []string) {
	for _, e := range g.network.Topology().Edges {
		edges = append(edges, fmt.Sprint(e.From, e.To, " ", e.State))
	}
	slices.Sort(edges)
	return edges
}

// lose kills a gateway, and lets the others notice.
func (w *world) lose(g *gateway) {
	w.kill(g, true)
	w.pass()
}

// pass gives the gateways that run the time to dial, and to tell each other what they know.
func (w *world) pass() {
	w.drain()
	for range 6 {
		w.sleep(time.Second)
		w.drain()
	}
}

func TestTopologyOfAChainThatLosesItsGateways(t *testing.T) {
	scenario(t, []string{"AB", "BC"}, func(w *world, at []*gateway) {
		w.durable(at[1], plainTopics[1])
		w.durable(at[2], topic("t/#"))
		w.heal()
		w.lose(at[2])
		w.send(at[0], plainTopics[0], 100)
		w.expect("C", stateAt(at[0], "C"), bridge.Gateway{Name: "C", Reason: "the link from B to C is down", Waiting: 100, Missed: true, Forgettable: true})
		w.expect("the edges", edgesAt(at[0]), []string{"AB up", "BA up", "BC down", "CB down"})

		w.lose(at[1])
		w.send(at[0], plainTopics[1], 5)
		w.expect("C", stateAt(at[0], "C"), bridge.Gateway{Name: "C", Reason: "the link from A to B is down", Waiting: 105, Missed: true, Forgettable: true})
		w.expect("what waits for B", stateAt(at[0], "B").Waiting, 5)
		w.expect("the edges", edgesAt(at[0]), []string{"AB down", "BA down", "BC unknown", "CB unknown"})
	})
}

func TestTopologyOfAMeshAndAOneWayBridge(t *testing.T) {
	scenario(t, []string{"AB", "BC", "CA", "DA one way"}, func(w *world, at []*gateway) {
		w.partition(0)
		w.pass()
		for _, other := range []string{"B", "C", "D"} {
			w.expect(other, stateAt(at[0], other), bridge.Gateway{Name: other, Reachable: true})
		}
		w.expect("the edges", edgesAt(at[0]), []string{"AB down", "AC up", "BA down", "BC up", "CA up", "CB up", "DA up"})
	})
}

func TestRetirementReachesAGatewayThatWasDown(t *testing.T) {
	scenario(t, []string{"AB", "BC", "CD"}, func(w *world, at []*gateway) {
		w.durable(at[3], plainTopics[0])
		w.heal()
		w.lose(at[3])
		w.send(at[0], plainTopics[0], 3)
		w.lose(at[0])
		w.must(w.forget(at[2], at[3]))
		w.pass()
		w.expect("whether B knows D", knows(at[1], "D"), false)

		w.lose(at[1])
		w.start(at[1])
		w.start(at[0])
		w.pass()
		w.expect("whether A knows D", knows(at[0], "D"), false)
		w.expectLog(`"gateway":"D","returned_to_queues":0,"topic_messages_removed":3`)
	})
}

func TestRetirementSparesAGatewayThatHasRunSince(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(fmt.Sprint("restarts ", restarts), func(t *testing.T) {
			scenario(t, []string{"AB", "BC"}, func(w *world, at []*gateway) {
				w.durable(at[2], plainTopics[0])
				w.heal()
				w.partition(0)
				w.pass()
				_, err := at[0].network.Forget(context.Background(), "C")
				w.must(err)
				if restarts {
					w.lose(at[2])
					w.start(at[2])
				}
				w.pass()

				// B hears of the retirement only when C is away again, and after a restart of its own.
				w.partition(1)
				w.pass()
				w.send(at[1], plainTopics[0], 3)
				w.lose(at[1])
				w.start(at[1])
				w.block(w.plan.bridges[0], false)
				w.pass()
				w.expect("whether A reaches B", stateAt(at[0], "B").Reachable, true)
				w.expect("what waits at B", stateAt(at[1], "C").Waiting, 3)
			})
		})
	}
}

func TestAGatewayThatComesBackIsNotRetiredAgain(t *testing.T) {
	scenario(t, []string{"AB", "BC"}, func(w *world, at []*gateway) {
		w.durable(at[2], plainTopics[0])
		w.heal()
		w.partition(1)
		w.pass()
		w.must(w.forget(at[0], at[2]))
		w.pass()
		w.lose(at[0])
		w.block(w.plan.bridges[1], false)
		w.pass()
		w.partition(1)
		w.pass()
		w.send(at[1], plainTopics[0], 3)
		w.start(at[0])
		w.pass()
		w.expect("what waits at B", stateAt(at[1], "C").Waiting, 3)
	})
}
