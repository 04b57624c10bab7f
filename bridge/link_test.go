package bridge

import (
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage/memory"
)

var wanted = name.Parse("/topic/t")

// linked returns a network with a live link, but no connection, to a peer that wants a topic.
func linked(t *testing.T) (*Network, *link) {
	t.Helper()
	n := New(Options{Name: "a"})
	b, err := core.Open(memory.New(), core.Options{Name: "a", Network: n})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		n.Close()
		b.Close()
	})
	var l *link
	n.change(func() {
		l = n.linkFor(&wire.Hello{Gateway: "b"}, wire.Settings{Name: "ab", Options: routing.Options{TTL: 1}}, true)
		l.transient.Store(b.NewBacklog(""))
		n.rewire()
		n.route(func(s *routing.State) routing.Work {
			demand := routing.Change{Demand: core.Demand{Kind: core.TopicDemand, Name: wanted}, Amount: routing.Amount{Consumers: 1}}
			return s.Hear("b", &routing.Update{Gateway: "b", Version: routing.Version{Epoch: 1}, Whole: true, Changes: []routing.Change{demand}})
		})
	})
	return n, l
}

func TestRoutingAMessageAllocatesNothing(t *testing.T) {
	n, l := linked(t)
	onward, legs := n.Onward(wanted, nil), make([]*core.Leg, 0, 1)
	for qos, want := range []*core.Spool{l.transient.Load(), l.outbox} {
		m := &message.Message{QoS: uint8(qos)}
		allocations := testing.AllocsPerRun(100, func() { legs = onward.Legs(legs[:0], m, nil) })
		if allocations > 0 || len(legs) != 1 || legs[0].Spool != want {
			t.Errorf("QoS %d: %v allocations, and the legs %v", qos, allocations, legs)
		}
	}
}

func TestPeerCannotMakeEndlessFlows(t *testing.T) {
	t.Parallel()
	var c credit
	for i := range mostFlows + 10 {
		c.setWindow(wire.Flow{Gateway: strconv.Itoa(i)}, 0)
	}
	if own := c.flow(wire.Flow{Dest: wanted}); len(c.flows) != mostFlows+1 || c.setWindow(own.key, 7) != own || own.free(0) != 7 {
		t.Errorf("%d flows, and one that has been sent on has room for %d", len(c.flows), own.free(0))
	}
	c.reset()
	if c.tidy(); len(c.flows) > 0 {
		t.Errorf("%d flows outlive the connection", len(c.flows))
	}
}

func TestWaitersThatLeftAreLetGo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, waitersThatLeftAreLetGo)
}

func waitersThatLeftAreLetGo(t *testing.T) {
	n, l := linked(t)
	jobs := name.Parse("/queue/jobs")
	f := l.credit.setWindow(wire.Flow{Dest: jobs, Gateway: "b", Criteria: new(core.Demand).Criteria()}, 0)
	c := n.broker.Connect(nil)
	defer c.Close()
	c.Arrive(&core.Arrival{Dest: jobs, Here: true}, &message.Message{Dest: jobs, QoS: 1}, core.History{})
	if err := c.Sync(); err != nil {
		t.Fatal(err)
	}
	waiters := func() int {
		l.credit.mu.Lock()
		defer l.credit.mu.Unlock()
		return len(f.waiters)
	}
	for step, window := range []int{1, 2, 3, 0} { // each has stand-ins of its own, and the last has none
		n.change(func() {
			n.route(func(s *routing.State) routing.Work {
				demand := routing.Change{Demand: core.Demand{Kind: core.QueueDemand, Name: jobs, Exact: true}, Amount: routing.Amount{Consumers: window, Window: window}}
				return s.Hear("b", &routing.Update{Gateway: "b", Version: routing.Version{Epoch: 1, Seq: uint64(1 + step)}, Changes: []routing.Change{demand}})
			})
		})
		synctest.Wait()
	}
	before := waiters()
	if n.change(n.tidyLinks); before != 1+2+3 || waiters() != 0 {
		t.Errorf("%d waiters before the tidying, and %d after", before, waiters())
	}
}

func TestEndlessUpdateIsRefused(t *testing.T) {
	t.Parallel()
	var c conn
	page := make([]byte, 1<<20)
	page[0] = 1 // more is to come
	pages := 0
	for pages <= 2*wire.FrameLimit/len(page) && c.hear(page) == nil {
		pages++
	}
	if want := wire.FrameLimit / len(page); pages != want {
		t.Errorf("%d pages are taken, want %d", pages, want)
	}
}
