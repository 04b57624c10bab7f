package simulation

import (
	"context"
	"errors"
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

// passMinutes lets a longer time go by, in steps that are short enough to keep the links up.
func (w *world) passMinutes(minutes int) {
	for range 10 * minutes {
		w.pass()
	}
}

func TestTopologyOfAChainThatLosesItsGateways(t *testing.T) {
	scenario(t, []string{"AB", "BC"}, func(w *world, at []*gateway) {
		w.durable(at[1], plainTopics[1])
		w.durable(at[2], topic("t/#"))
		w.heal()
		w.lose(at[2])
		w.send(at[0], plainTopics[0], 100)
		w.expect("C", stateAt(at[0], "C"), bridge.Gateway{Name: "C", Reason: "the link from B to C is down", Waiting: 100, NeedsAlert: true, Forgettable: true})
		w.expect("the edges", edgesAt(at[0]), []string{"AB up", "BA up", "BC down", "CB down"})

		w.lose(at[1])
		w.send(at[0], plainTopics[1], 5)
		w.expect("C", stateAt(at[0], "C"), bridge.Gateway{Name: "C", Reason: "the link from A to B is down", Waiting: 105, NeedsAlert: true, Forgettable: true})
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
		w.expect("whether A knows D just after its start", knows(at[0], "D"), true)
		w.passMinutes(3)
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

// In each case A is cut off and retires C, which runs on. B crashes, and then hears from A before it hears from C.
func TestACrashDoesNotRetireAGatewayThatRuns(t *testing.T) {
	cases := map[string]struct {
		beforeCrash func(*world)
		// minutesApart is how long B and C stay apart after the crash.
		minutesApart int
	}{
		"B has refused the retirement": {func(w *world) {
			w.block(w.plan.bridges[0], false)
			// B dials, and gets the retirement with the answer. A does not hear that C runs, so it will ask again.
			a, b := w.gateways[0], w.gateways[1]
			for range 60 {
				w.sleep(500 * time.Millisecond)
				w.deliver(b, a)
				w.deliver(a, b)
				if !stateAt(b, "A").Forgettable { // B has the answer.
					break
				}
			}
			w.partition(0)
			w.pass()
		}, 3},
		"B has reached C for a while":    {func(w *world) { w.passMinutes(2) }, 3},
		"C returns soon after the start": {func(*world) {}, 1},
	}
	for title, tc := range cases {
		t.Run(title, func(t *testing.T) {
			scenario(t, []string{"BA", "BC"}, func(w *world, at []*gateway) {
				w.durable(at[2], plainTopics[0])
				w.heal()
				w.partition(0)
				w.pass()
				_, err := at[0].network.Forget(context.Background(), "C")
				w.must(err)
				tc.beforeCrash(w)

				w.lose(at[1])
				w.partition(1)
				w.block(w.plan.bridges[0], false)
				w.start(at[1])
				w.send(at[1], plainTopics[0], 3)
				w.passMinutes(tc.minutesApart)
				w.expect("whether A reaches B", stateAt(at[0], "B").Reachable, true)
				w.expect("what waits at B", stateAt(at[1], "C").Waiting, 3)

				w.block(w.plan.bridges[1], false)
				w.passMinutes(2)
				w.expect("whether B reaches C", stateAt(at[1], "C").Reachable, true)
			})
		})
	}
}

func TestAGatewayBeyondTheTTLIsNotForgottenWhileItIsUp(t *testing.T) {
	t.Parallel()
	p := new(plan)
	for from := range 3 {
		b := p.join(from, (from+1)%3)
		b.Duplex, b.TTL = true, 1
	}
	report := simulate(t, p, 0, func(w *world) {
		w.heal()
		w.partition(2)
		w.pass()
		_, err := w.gateways[0].network.PreviewForget(context.Background(), "C")
		w.expect("whether A refuses because C is up", errors.Is(err, bridge.ErrGatewayIsUp), true)
		w.heal()
	})
	if report != "" {
		t.Error(report)
	}
}
