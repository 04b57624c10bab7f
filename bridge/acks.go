package bridge

import (
	"math"
	"sync"
)

// ackWaiters are the tasks that wait until a link's peer has stored what was in the outbox when they came.
type ackWaiters struct {
	mu      sync.Mutex
	isOpen  bool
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
	waits := a.isOpen && last > a.acked
	if waits {
		a.waiting = append(a.waiting, ackWaiter{last, task})
	}
	a.mu.Unlock()
	if !waits {
		task()
	}
}

// afterSent is afterAck on the first link toward a gateway.
func (n *Network) afterSent(gateway string, task func()) {
	var l *link
	n.mu.RLock()
	if route, ok := n.state.Graph().Unfiltered().Live[gateway]; ok {
		l = n.links[route.First.Link]
	}
	n.mu.RUnlock()
	if l == nil {
		task()
	} else {
		l.afterAck(task)
	}
}

func (a *ackWaiters) open(acked uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.isOpen, a.acked = true, acked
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
	a.isOpen = false
	a.mu.Unlock()
	a.advance(math.MaxUint64)
}
