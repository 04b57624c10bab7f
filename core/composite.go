package core

import (
	"iter"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// A composite destination sends a copy of each message to other destinations, in the commit of the publish itself.
// It acts only on new messages. One that is moved, is dead-lettered or comes from another gateway has been published already.

// A Forward makes the destinations that From matches composite.
type Forward struct {
	From name.Name
	To   []name.Name
	// Selector picks the messages that are copied. It may be nil.
	Selector *selector.Selector
	// Keep leaves every message at its own destination too, whether or not the Selector picks it.
	Keep bool
}

// A composite is the sum of the Forwards that match one route's destination.
type composite struct {
	copies []copyRoute
	keep   bool
}

// A copyRoute leads to one name in a Forward's To.
type copyRoute struct {
	route
	selector *selector.Selector
}

// compositeOf returns nil unless a Forward matches a destination. The routes of the copies have yet to be refreshed.
func (b *Broker) compositeOf(dest name.Name, sender *Client) (c *composite) {
	if dest.IsTemporary() {
		return nil
	}
	for _, f := range b.limits().Forwards {
		if !f.From.Covers(dest) {
			continue
		}
		if c == nil {
			c = new(composite)
		}
		c.keep = c.keep || f.Keep
		for _, to := range f.To {
			c.copies = append(c.copies, copyRoute{route{dest: to, sender: sender, isCopy: true}, f.Selector})
		}
	}
	return c
}

// keeps reports whether messages go to their own destination. It may be called on nil.
func (c *composite) keeps() bool { return c == nil || c.keep }

// copiesOf yields each destination's copy of a message, with the route there. That is the message itself if its destination keeps it.
// The copies share the message's id, so a destination gets only one, however many Forwards lead there.
func (w *Writer) copiesOf(r *route, m *message.Message) iter.Seq2[*route, *message.Message] {
	return func(yield func(*route, *message.Message) bool) {
		w.yieldCopies(r, m, map[name.Name]bool{r.dest: true}, yield)
	}
}

func (w *Writer) yieldCopies(r *route, m *message.Message, reached map[name.Name]bool, yield func(*route, *message.Message) bool) (goesOn bool) {
	c := r.composite // a yield may refresh the route
	if c.keeps() && !yield(r, m) {
		return false
	}
	if c == nil {
		return true
	}
	for i := range c.copies {
		to := &c.copies[i]
		if reached[to.dest] || !to.selector.Matches(w.scratch().Fields(m)) {
			continue
		}
		reached[to.dest] = true
		w.freshen(&to.route)
		if !w.yieldCopies(&to.route, to.copyOf(m, w.Now()), reached, yield) {
			return false
		}
	}
	return true
}

// copyOf returns a message as if it had been sent to the route's destination.
func (r *copyRoute) copyOf(m *message.Message, now int64) *message.Message {
	copied := *m
	copied.Dest = r.dest
	copied.Retain = m.Retain && r.dest.Kind == name.Topic
	if !isClearing(&copied) {
		copied.Expires = r.lifetime.Expiry(m.Expires, now)
	}
	return &copied
}

// admitCopies is admit for a new message, whose destination may be composite. The caller runs it inside atomically.
func (w *Writer) admitCopies(r *route, m *message.Message, turn *queue.Turn) error {
	if r.composite == nil {
		return w.admit(r, m, turn)
	}
	if !r.composite.keeps() {
		w.count(r)
	}
	copies := 0
	for to, copied := range w.copiesOf(r, m) {
		if to.err != nil {
			return to.err
		}
		copies++
		if copies > 1 && r.sender != nil {
			if err := w.roomForCopy(r.dest, copied); err != nil {
				return err
			}
		}
		if err := w.admit(to, copied, turn); err != nil {
			return err
		}
	}
	if copies == 0 {
		w.dropUnselected(r.dest)
	}
	return nil
}

// roomForCopy bounds the memory that Forwards add to one publish or transaction.
func (w *Writer) roomForCopy(from name.Name, m *message.Message) error {
	w.batch.copiedBytes += int64(m.Size())
	maxBytes := w.broker.limits().MaxTransactionBytes
	if !limit.Exceeds(w.batch.copiedBytes, maxBytes) {
		return nil
	}
	return limit.TransactionBytes.Errorf("the [[forward]] from %.200s would add more than %d bytes of copies to one commit; "+
		"send less at once, or raise limits.max_transaction_bytes", from, maxBytes)
}

// dropUnselected counts a message that no destination gets. It does so in the commit, since the publish may yet be taken back.
func (w *Writer) dropUnselected(from name.Name) {
	b := w.broker
	w.stage(op{committed: func(*queue.Scratch) {
		b.totals.droppedUnselected.Add(1)
		b.discardLog.Info().Stringer("destination", from).Msg("dropped a message that matches no selector of a [[forward]] without keep")
	}})
}

// admitNew is admitCopies for a caller that stages nothing else with the message. All of its copies are staged, or none.
func (w *Writer) admitNew(r *route, m *message.Message, turn *queue.Turn) error {
	if r.composite == nil {
		return w.admit(r, m, turn)
	}
	return w.atomically(func() error { return w.admitCopies(r, m, turn) })
}
