package core

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// A fakeNetwork has no other gateway, and adds up the demand that it is told of.
type fakeNetwork struct {
	settled atomic.Bool

	mu        sync.Mutex
	consumers map[demand.Demand]int
}

func newFakeNetwork() *fakeNetwork { return &fakeNetwork{consumers: map[demand.Demand]int{}} }

func (*fakeNetwork) Open(Federation) error                            { return nil }
func (*fakeNetwork) Forwarder(name.Name, []name.Name) Forwarder       { return nil }
func (*fakeNetwork) Onward(in *InboundRoute, _ []name.Name) Forwarder { return in.Forwarder }
func (*fakeNetwork) KeepsCopy(name.Name) bool                         { return false }
func (*fakeNetwork) IsElsewhere(name.Name) bool                       { return false }
func (*fakeNetwork) Subscribers(name.Name) int                        { return 0 }
func (*fakeNetwork) Awaited(demand.Demand) <-chan struct{}            { return nil }
func (*fakeNetwork) SendRetained(name.Name)                           {}
func (n *fakeNetwork) IsSettled() bool                                { return n.settled.Load() }

func (n *fakeNetwork) Advertise(d demand.Demand, consumers, _ int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.consumers[d] += consumers
}

func (n *fakeNetwork) durableDemands() (count int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for d, consumers := range n.consumers {
		if d.Durable {
			count += consumers
		}
	}
	return count
}

func TestDurableDemandIsWithdrawnOnlyAfterItsCommit(t *testing.T) {
	inSession := func(r *rig, filter string) (*Client, *Session) {
		in, s := r.openSession("device", time.Hour, 1)
		must(r.t, s.Subscribe(atLeastOnce(filter), SendNoRetained))
		return in.client, s
	}
	// Each case makes a durable demand, and returns what ends it.
	for how, begin := range map[string]func(*rig) (end func()){
		"a session unsubscribes": func(r *rig) func() {
			c, s := inSession(r, "/topic/t")
			must(r.t, c.Sync())
			return func() {
				s.Unsubscribe(name.Parse("/topic/t"))
				_ = c.Flush()
			}
		},
		"a session subscribes again at QoS 0": func(r *rig) func() {
			c, s := inSession(r, "/topic/t")
			must(r.t, c.Sync())
			return func() {
				_ = s.Subscribe(SessionFilter{Name: name.Parse("/topic/t")}, SendNoRetained)
				_ = c.Flush()
			}
		},
		"the last member leaves a shared subscription": func(r *rig) func() {
			share := name.OfQueue("$share/g/t")
			in, s := r.openSession("device", time.Hour, 1)
			must(r.t, s.Subscribe(SessionFilter{Name: share, MaxQoS: 1}, SendNoRetained))
			must(r.t, in.client.Sync())
			return func() {
				s.Unsubscribe(share)
				_ = in.client.Flush()
			}
		},
		"a durable subscription is removed": func(r *rig) func() {
			c, topic := r.connect(), name.Parse("/topic/t")
			must(r.t, c.ClaimID("app"))
			ch := c.NewChannel(nil, queue.AckAll, 1)
			sub := &Subscription{ConsumerOptions: queue.ConsumerOptions{Name: topic, MaxQoS: 1}}
			must(r.t, ch.SubscribeDurably(sub, "orders", []name.Name{topic}))
			ch.Close()
			must(r.t, c.Sync())
			return func() {
				_ = c.DeleteDurable("orders")
				_ = c.Flush()
			}
		},
		"a session ends": func(r *rig) func() {
			c, s := inSession(r, "/topic/t")
			must(r.t, c.Sync())
			s.SetExpiry(0)
			return c.Close
		},
		"a consumer queue is deleted": func(r *rig) func() {
			const group = "/queue/Consumer.A.VirtualTopic.t"
			subscribe(r.t, r.connect(), group, "", 1).client.Close()
			return func() { _, _ = r.Admin().DeleteQueue(name.Parse(group), nil) }
		},
	} {
		t.Run(how, func(t *testing.T) {
			network, cfg := newFakeNetwork(), testConfig()
			cfg.Network = network
			inBubble(t, cfg, func(r *rig) {
				end := begin(r)
				pass(time.Second)
				synced := make(chan struct{})
				r.disk.onCommit(func() { <-synced })
				go end()
				pass(time.Second)
				before := network.durableDemands()
				close(synced)
				pass(time.Second)
				after := network.durableDemands()
				if before != 1 || after != 0 {
					r.t.Errorf("there are %d durable demands during the commit and %d after it, want 1 and 0", before, after)
				}
			})
		})
	}
}
