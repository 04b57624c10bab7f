package bridge

import (
	"math"
	"sync"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

// ackWaiters are the tasks that wait until a link's peer has stored what was in the outbox when they came.
type ackWaiters struct {
	mu      sync.Mutex
	conn    *conn // that sends the outbox, or nil
	acked   uint64
	waiting []ackWaiter // in the order of their numbers
}

type ackWaiter struct {
	number uint64
	task   func()
}

// afterAck calls task once the peer has stored all that is in the outbox now, or the link is down. The task must not block.
func (l *link) afterAck(task func()) {
	depth, first := l.outbox.Depth()
	last, a := first+uint64(depth)-1, &l.acks
	a.mu.Lock()
	waits := a.conn != nil && last > a.acked
	if waits {
		a.waiting = append(a.waiting, ackWaiter{last, task})
	}
	a.mu.Unlock()
	if !waits {
		task()
	}
}

// firstLink returns the link by which a topic's messages leave for a gateway, or nil.
func (n *Network) firstLink(gateway string, topic name.Name) *link {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if route, ok := n.state.Graph().For(topic).Live[gateway]; ok {
		return n.links[route.First.Link]
	}
	return nil
}

// afterSent is afterAck on the first link of a topic's route to a gateway.
func (n *Network) afterSent(gateway string, topic name.Name, task func()) {
	if l := n.firstLink(gateway, topic); l != nil {
		l.afterAck(task)
	} else {
		task()
	}
}

// afterArrival calls task once the barrier's gateway has stored what is on its way there along the barrier's route,
// or there is no telling. Each gateway on the way passes the barrier on when the next has stored the messages.
func (n *Network) afterArrival(b wire.Barrier, task func()) {
	l := n.firstLink(b.Gateway, b.Topic)
	if l == nil || b.Hops >= mostHops {
		task()
		return
	}
	l.afterAck(func() {
		if c := l.acks.sending(); c != nil && l.peer != b.Gateway {
			c.sendBarrier(b, task)
		} else {
			task()
		}
	})
}

func (a *ackWaiters) sending() *conn {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.conn
}

func (a *ackWaiters) open(c *conn, acked uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.conn, a.acked = c, acked
}

func (a *ackWaiters) advance(acked uint64) {
	a.mu.Lock()
	count := 0
	for count < len(a.waiting) && a.waiting[count].number <= acked {
		count++
	}
	due := a.waiting[:count]
	a.acked, a.waiting = acked, a.waiting[count:]
	a.mu.Unlock()
	for _, w := range due {
		w.task()
	}
}

func (a *ackWaiters) close() {
	a.mu.Lock()
	a.conn = nil
	a.mu.Unlock()
	a.advance(math.MaxUint64)
}
