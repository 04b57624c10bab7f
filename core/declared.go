package core

import "github.com/trestle-mq/trestle/core/name"

// This file is the queues that the configuration declares. The sweeper leaves those alone, and an operator cannot delete one.
// When a reload takes a declaration away, the queue keeps its messages, and is from then on like one that a client has made.

func setOf(names []name.Name) map[name.Name]bool {
	set := map[name.Name]bool{}
	for _, n := range names {
		set[n] = true
	}
	return set
}

// declareQueues makes the declared queues that do not exist, and waits until it is stored that the consumer queues among them collect.
func (b *Broker) declareQueues() error {
	w := b.newWriter()
	for _, n := range b.limits().Queues {
		b.declare(w, n)
	}
	return w.Sync()
}

func (b *Broker) declare(w *Writer, n name.Name) {
	// The file was checked against its own virtual topics, which a reload does not apply.
	if !b.namesOneQueue(n) {
		b.opts.Log.Warn().Stringer("queue", n).Msg("cannot declare a queue that has a wildcard and fits no running [[virtual_topic]]; restart the gateway")
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.namedQueue(n)
	if !d.owned && !b.limits().policies.IsDeadLetterQueue(n) && b.own(d) {
		w.stage(d.saveGroup())
		w.submit()
	}
}
