//go:build long

package simulation

import (
	"flag"
	"fmt"
	"maps"
	"testing"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

var leafCount = flag.Int("leaves", usualLeaves, "how many leaves the larger hub has")

// A leafCost is what a hub's restart costs one leaf.
type leafCost struct {
	framesIn, framesOut int
	// demands counts those that it is told, which are all that it then knows.
	demands int
}

func TestALeafsCostIsTheSameAmongAnyNumber(t *testing.T) {
	few, many := restartHub(t, 20), restartHub(t, *leafCount)
	t.Logf("a restart costs each leaf %+v", many)
	if len(few) != 1 || !maps.Equal(few, many) || few[leafCost{}] {
		t.Errorf("a restart costs each of 20 leaves one of %+v, and each of %d one of %+v", few, *leafCount, many)
	}
}

// restartHub has the gateway B talk with each leaf of the hub A while that is killed. It returns the costs of one more restart.
func restartHub(t *testing.T, leaves int) (costs map[leafCost]bool) {
	t.Helper()
	p := new(plan)
	p.join(1, 0)
	for i := range leaves {
		p.joinLeaf(0, name.Mount(fmt.Sprintf("site/%d/", i)))
	}
	report := simulate(t, p, 0, func(w *world) {
		hub, far, sites := w.gateways[0], w.gateways[1], w.gateways[2:]
		at := func(site *gateway, n name.Name) name.Name { return p.prefixOf(site.index).Add(n) }
		w.heal()
		up := []*subscriber{w.durable(far, topic("site/+/t/b")), w.durable(far, name.OfQueue("site/+/q/b"))}
		for _, site := range sites {
			w.durable(site, at(site, plainTopics[0]))
			w.durable(site, at(site, plainQueues[0]))
		}
		w.heal()
		for _, site := range sites {
			w.send(far, at(site, plainTopics[0]), 2)
			w.send(far, at(site, plainQueues[0]), 2)
			w.send(site, at(site, plainTopics[1]), 2)
			w.send(site, at(site, plainQueues[1]), 2)
		}
		for range 3 { // the kill finds messages at every stage of their way
			w.moveSome()
		}
		w.kill(hub, true)
		w.heal()
		for _, s := range up {
			w.expect(fmt.Sprint("messages of ", s), len(s.got), 2*leaves)
		}
		costs = w.costsOfRestart(hub)
	})
	if report != "" {
		t.Fatalf("with %d leaves: %s", leaves, report[max(len(report)-2000, 0):])
	}
	return costs
}

// costsOfRestart restarts a hub at rest, and returns the different costs that its leaves have had.
func (w *world) costsOfRestart(hub *gateway) map[leafCost]bool {
	byLeaf := map[int]*leafCost{}
	// The hub hears from the rest of its network first, so that the counts do not depend on who dials when.
	for leaf, b := range w.plan.uplinks {
		byLeaf[leaf] = new(leafCost)
		w.block(b, true)
	}
	w.kill(hub, true)
	w.start(hub)
	w.rest(func() bool { return len(w.sockets) == 2 })
	w.onFrame = func(s *socket, t wire.Type, payload []byte) {
		cost := byLeaf[s.bridge.from]
		switch {
		case cost == nil || t == wire.TypeBeat:
		case s.run.at != hub.index:
			cost.framesOut++
		case t == wire.TypeUpdate:
			var u routing.Update
			_, err := wire.ReadUpdate(&u, payload)
			w.must(err)
			cost.demands += len(u.Changes)
			cost.framesIn++
		default:
			cost.framesIn++
		}
	}
	w.heal()
	w.onFrame = nil
	costs := map[leafCost]bool{}
	for _, cost := range byLeaf {
		costs[*cost] = true
	}
	return costs
}
