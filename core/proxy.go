package core

import (
	"sync"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Proxy is a consumer of named queues that stands for another gateway. A message that it takes
// is moved to the queues of its next hops, in one commit. Its fields never change after Proxies.Add.
type Proxy struct {
	queue.ProxyOptions
	// Name is a queue's name or a filter. Exact says that it is the name of one queue, even if it has wildcards.
	Name     name.Name
	Exact    bool
	Selector *selector.Selector
	Priority int
	// Criteria is the demand.Demand.Criteria of the consumers behind it.
	Criteria uint64
	// Admits says which queues it takes from, among those that Name matches. It must not call the core.
	Admits func(queue name.Name) bool
	// Forward appends a delivery's next hops, and answers Accepted, Declined or Deferred. It is called with the queue's lock held.
	Forward func(hops []*queue.Hop, d *queue.Delivery) ([]*queue.Hop, queue.Outcome)

	subscription Subscription
}

// Proxies are a set of proxy consumers. They belong to the goroutine of the BridgeWriter that made them, and end when that is closed.
type Proxies struct {
	writer *BridgeWriter
	window *queue.Window
}

// NewProxies returns an empty set.
func (w *BridgeWriter) NewProxies() *Proxies {
	sink := &forwardingSink{writer: w.broker.newWriter()}
	sink.window = w.newWindow(sink, queue.AckNone, 0)
	return &Proxies{w, sink.window}
}

// Add attaches a proxy to its queues. It begins to take messages at the writer's next Flush.
func (all *Proxies) Add(p *Proxy) {
	b, sub := all.writer.broker, &p.subscription
	sub.ConsumerOptions = queue.ConsumerOptions{
		Name: p.Name, Label: p, MaxQoS: 2, Selector: p.Selector, Priority: p.Priority, Criteria: p.Criteria, Proxy: &p.ProxyOptions,
	}
	sub.admits = p.Admits
	b.mu.Lock()
	defer b.mu.Unlock()
	all.writer.subscriptions[sub] = struct{}{}
	sub.begin(all.window)
	if p.Exact {
		b.attachByName(sub, b.namedQueue(p.Name))
	} else {
		b.attachByWildcard(sub)
	}
}

// Remove detaches a proxy.
func (all *Proxies) Remove(p *Proxy) {
	w := all.writer
	w.broker.mu.Lock()
	defer w.broker.mu.Unlock()
	delete(w.subscriptions, &p.subscription)
	w.broker.detach(&w.Writer, &p.subscription)
}

// A forwardingSink is the queue.Sink of a set of proxies. It stages their moves in whichever goroutine dispatches a queue.
type forwardingSink struct {
	window *queue.Window

	mu       sync.Mutex
	writer   *Writer
	moved    []queue.Unacked // are in the writer's open batch
	inFlight int             // is the weight of its batches in the commit log
	hops     []*queue.Hop
	targets  []queue.Target
}

func (s *forwardingSink) Offer(d *queue.Delivery) (outcome queue.Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.writer
	if s.inFlight >= maxWriterWeight || w.batch != nil && w.batch.weight >= maxWriterWeight {
		return queue.Full
	}
	for reserved := false; !reserved; { // a queue of the hops may have just been deleted
		s.hops, outcome = d.Options.Label.(*Proxy).Forward(s.hops[:0], d)
		if outcome != queue.Accepted {
			return outcome
		}
		s.targets = queue.AppendHops(s.targets[:0], s.hops)
		reserved = queue.Reserve(s.targets, d.Message, nil) == nil
	}
	w.stageMessage(d.Message, w.openBatch().keepTargets(s.targets)).history = d.History()
	s.moved = append(s.moved, d.Keep())
	return queue.Accepted
}

func (s *forwardingSink) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.moved) == 0 {
		return
	}
	w := s.writer
	w.settleInCommit(s.moved, queue.Consumed)
	s.moved = make([]queue.Unacked, 0, min(len(s.moved), 256))
	weight := w.batch.weight
	s.inFlight += weight
	w.stage(op{committed: func(scratch *queue.Scratch) {
		s.mu.Lock()
		s.inFlight -= weight
		s.mu.Unlock()
		s.window.ResumeIn(scratch)
	}})
	w.submit()
}

// Lagging does nothing, since a named queue never drops a message for a slow consumer.
func (*forwardingSink) Lagging() {}
