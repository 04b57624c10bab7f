package core

import (
	"iter"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// A composite destination sends a copy of each message to other destinations, in the commit of the publish itself.
// It acts on what is published at this gateway. A message that is moved, dead-lettered or bridged here has been published already.

// maxForwardDepth ends a chain of Forwards. The configuration refuses loops, so this only keeps a mistake from taking all memory.
const maxForwardDepth = 16

// A Forward makes the destinations that From matches composite.
type Forward struct {
	From name.Name
	To   []name.Name
	// Selector picks the messages that are copied. It may be nil.
	Selector *selector.Selector
	// Keep leaves every message at its own destination too.
	Keep bool
}

// A composite is what the Forwards come to for one route.
type composite struct {
	copies []copyRoute
	keep   bool
}

type copyRoute struct {
	route
	selector *selector.Selector
}

// compositeOf returns nil unless a Forward matches a route's destination.
func (b *Broker) compositeOf(r *route) (c *composite) {
	if r.dest.IsTemporary() || r.depth == maxForwardDepth {
		return nil
	}
	for _, f := range b.limits().Forwards {
		if !f.From.Covers(r.dest) {
			continue
		}
		if c == nil {
			c = new(composite)
		}
		c.keep = c.keep || f.Keep
		for _, to := range f.To {
			c.copies = append(c.copies, copyRoute{route{dest: to, sender: r.sender, depth: r.depth + 1}, f.Selector})
		}
	}
	return c
}

// copiesOf yields a message as each of the destinations that keep it is to get it, with the route there. The copies share its id.
func (w *Writer) copiesOf(r *route, m *message.Message) iter.Seq2[*route, *message.Message] {
	return func(yield func(*route, *message.Message) bool) { w.yieldCopies(r, m, yield) }
}

func (w *Writer) yieldCopies(r *route, m *message.Message, yield func(*route, *message.Message) bool) (goesOn bool) {
	c := r.composite
	if c == nil {
		return yield(r, m)
	}
	if c.keep && !yield(r, m) {
		return false
	}
	for i := range c.copies {
		to := &c.copies[i]
		if !to.selector.Matches(w.scratch().Fields(m)) {
			continue
		}
		w.freshen(&to.route)
		forwarded := *m
		forwarded.Dest, forwarded.Retain = to.dest, m.Retain && to.dest.Kind == name.Topic
		if !w.yieldCopies(&to.route, &forwarded, yield) {
			return false
		}
	}
	return true
}

// admitCopies is admit for a new message, whose destination may be composite. If it fails, the caller takes back what it has staged.
func (w *Writer) admitCopies(r *route, m *message.Message, turn *queue.Turn) error {
	if r.composite == nil {
		return w.admit(r, m, turn)
	}
	for to, forwarded := range w.copiesOf(r, m) {
		if to.err != nil {
			return to.err
		}
		if err := w.admit(to, forwarded, turn); err != nil {
			return err
		}
	}
	return nil
}

// admitNew is admitCopies for a caller that stages nothing else with the message. All of its copies are staged, or none.
func (w *Writer) admitNew(r *route, m *message.Message, turn *queue.Turn) error {
	if r.composite == nil {
		return w.admit(r, m, turn)
	}
	return w.atomically(func() error { return w.admitCopies(r, m, turn) })
}
