package bridge

import (
	"testing"
	"testing/synctest"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/storage/memory"
)

var wanted = name.Parse("/topic/t")

// linked returns a network with a live link, but no connection, to a peer that wants a topic.
func linked(t *testing.T) (*area, *linkState) {
	t.Helper()
	network := New(Options{Name: "a"})
	a := network.main
	b, err := core.Open(memory.New(), core.Options{Name: "a", Network: network}, core.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		network.Close()
		b.Close()
	})
	var l *linkState
	a.change(func() {
		l = a.linkFor(&wire.Hello{Gateway: "b"}, wire.Settings{Name: "ab", Options: routing.Options{TTL: 1}}, true)
	})
	l.Open(a.broker.NewBuffer(""))
	host{a}.Up(l.Link)
	change := routing.Change{Demand: demand.Demand{Kind: demand.Topic, Name: wanted}, Amount: routing.Amount{Consumers: 1}}
	host{a}.Apply(l.Link, &routing.Update{Gateway: "b", Version: routing.Version{Epoch: 1}, Whole: true, Changes: []routing.Change{change}}, nil)
	return a, l
}

func TestRoutingAMessageAllocatesNothing(t *testing.T) {
	a, l := linked(t)
	forwarder, hops := a.network.Forwarder(wanted, nil), make([]*queue.Hop, 0, 1)
	for qos, want := range []*queue.Queue{l.Buffer(), l.Outbox} {
		m := &message.Message{QoS: uint8(qos)}
		allocations := testing.AllocsPerRun(100, func() { hops = forwarder.Hops(hops[:0], m, nil) })
		if allocations > 0 || len(hops) != 1 || hops[0].Queue != want {
			t.Errorf("QoS %d: %v allocations, and the hops %v", qos, allocations, hops)
		}
	}
}

func TestTidyingLetsGoOfProxiesThatHaveBeenRemoved(t *testing.T) {
	t.Parallel()
	// waiters returns how many consumers wait for credit, after proxies have come and gone at a queue that has none.
	waiters := func(tidy bool) (count int) {
		synctest.Test(t, func(t *testing.T) {
			a, l := linked(t)
			jobs := name.Parse("/queue/jobs")
			l.Credit(wire.Flow{Dest: jobs, Gateway: "b", Criteria: new(demand.Demand).Criteria()}).InOutbox.Add(100)
			w := a.broker.NewWriter()
			w.Receive(&core.InboundRoute{Dest: jobs, Here: true}, &message.Message{Dest: jobs, QoS: 1}, message.History{})
			if err := w.Sync(); err != nil {
				t.Fatal(err)
			}
			for step, consumers := range []int{1, 2, 3, 0} { // each amount has proxies of its own, and the last has none
				change := routing.Change{
					Demand: demand.Demand{Kind: demand.Queue, Name: jobs, Exact: true},
					Amount: routing.Amount{Consumers: consumers, Window: consumers},
				}
				version := routing.Version{Epoch: 1, Seq: uint64(1 + step)}
				host{a}.Apply(l.Link, &routing.Update{Gateway: "b", Version: version, Changes: []routing.Change{change}}, nil)
				synctest.Wait()
			}
			if tidy {
				a.change(a.tidyLinks)
			}
			count = len(l.TakeWaiters(nil))
		})
		return count
	}
	before, after := waiters(false), waiters(true)
	if before != 1+2+3 || after != 0 {
		t.Errorf("%d consumers wait without the tidying, and %d after it", before, after)
	}
}
