package core

import (
	"github.com/trestle-mq/trestle/core/message"
)

// A span is the positions from one up to, and without, another. The zero span is empty.
type span struct{ from, to uint64 }

func (s span) length() uint64 { return s.to - min(s.from, s.to) }

// including returns the shortest span that covers both.
func (s span) including(other span) span {
	if s.length() == 0 {
		return other
	}
	return span{min(s.from, other.from), max(s.to, other.to)}
}

func (s span) overlap(other span) span { return span{max(s.from, other.from), min(s.to, other.to)} }

func (p place) span() span { return span{p.position(), p.position() + 1} }

// lookAgainAt has every consumer go back to some positions, at the next pump. Everything here needs q.mu.
func (l *lane) lookAgainAt(s span) { l.returned = l.returned.including(s) }

// rewind moves the cursors back to the messages that were given back.
func (q *queue) rewind() {
	for _, l := range q.lanes {
		if l.returned.to == 0 {
			continue
		}
		q.cursor[l.priority] = min(q.cursor[l.priority], l.returned.from)
		for _, c := range q.consumers {
			if c.browsing == nil && c.cursor != &q.cursor {
				c.rewind(l.priority, l.returned)
			}
		}
		l.returned = span{}
	}
}

// passed is, by lane, a run of messages that a consumer has looked at and has no use for. Without it, each
// redelivery near the head would send a selector through the whole backlog again, and it might never reach the tail.
type passed [message.MaxPriority + 1]span

// rewind moves the consumer's own cursor back, and keeps the longest run ahead of it that is unchanged.
func (c *consumer) rewind(lane uint8, returned span) {
	reached := c.cursor[lane]
	c.cursor[lane] = min(reached, returned.from)
	if c.passed == nil {
		if reached <= returned.to {
			return
		}
		c.passed = new(passed)
	}
	old, best := c.passed[lane], span{returned.to, reached}
	for _, s := range [...]span{{max(old.from, c.cursor[lane]), min(old.to, returned.from)}, {max(old.from, returned.to), old.to}} {
		if s.length() > best.length() {
			best = s
		}
	}
	c.passed[lane] = best
}

// skip moves a cursor that stands in a run to its end.
func (p *passed) skip(c *cursor) {
	for lane, s := range p {
		if s.from <= c[lane] && c[lane] < s.to {
			c[lane] = s.to
		}
	}
}
