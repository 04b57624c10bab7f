package queue

import (
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
)

// BrowseOptions make a consumer a browser. It is shown the messages that the queue holds when it is attached,
// and then a Delivery that has EndOfBrowse. Its window must be one of AckNone.
type BrowseOptions struct {
	// After is where an earlier browser stopped, or the zero Bookmark for the start.
	After Bookmark
	// Before, unless it is nil, leaves out the messages that have arrived since the queue had these tails.
	Before *Tails
	// Acquire has it acquire each message that its Sink accepts, and see none that a consumer has.
	// The Sink must Keep those deliveries.
	Acquire bool
}

// A Bookmark is a message's place in its queue.
type Bookmark struct {
	Priority uint8
	Position uint64
}

// Tails are the positions that a queue's next messages will get, by priority.
type Tails cursor

// A browser is the progress of a consumer that browses.
type browser struct {
	end      cursor // the queue's tails when it began
	finished bool
	owesEnd  bool // it was the last of its window's browsers to finish, and has yet to say so
}

func (c *Consumer) beginBrowsing() {
	c.selector, c.rank = c.options.Selector, browserRank
	c.cursor, c.browser = new(cursor), &browser{end: c.queue.tails()}
	c.window.browsers.Add(1)
	if c.options.Browse.Before != nil {
		for priority, tail := range c.options.Browse.Before {
			c.browser.end[priority] = min(c.browser.end[priority], tail)
		}
	}
	after := c.options.Browse.After
	if after.Position == 0 {
		return
	}
	for priority := range c.cursor {
		if priority == int(after.Priority) {
			c.cursor[priority] = after.Position + 1
		} else if priority > int(after.Priority) {
			c.cursor[priority] = c.browser.end[priority]
		}
	}
}

// browse shows a browser its next messages, for as long as its window has room.
func (q *Queue) browse(s *Scratch, c *Consumer) {
	progress := c.browser
	if !progress.finished {
		for _, b := range q.bands {
			if !q.browseBand(s, c, b) {
				return
			}
		}
		progress.finished = true
		progress.owesEnd = c.window.browsers.Add(-1) == 0
	}
	if progress.owesEnd {
		s.message = message.Message{Dest: c.options.Name, Timestamp: s.Now, Priority: message.DefaultPriority}
		d := s.begin(&s.message)
		*d = Delivery{Message: d.Message, Memo: d.Memo, Options: c.options, Count: 1, EndOfBrowse: true}
		progress.owesEnd = c.window.offer(s, c, d) != Accepted
		c.waiting = progress.owesEnd
	}
}

// browseBand reports whether the browser is through with a band.
func (q *Queue) browseBand(s *Scratch, c *Consumer, b *band) bool {
	position, end, acquires := &c.cursor[b.priority], c.browser.end[b.priority], c.options.Browse.Acquire
	for !c.suspended && *position < end {
		r, result := b.seek(position, !acquires)
		if result == onDisk {
			return false
		}
		if result == exhausted || *position >= end {
			break
		}
		e := &s.entry
		r.chunk.read(r.index, e)
		if (acquires || !e.Message.Expired(s.Now)) && c.selects(s, e, r.slot().Deliveries) && !q.show(s, c, r, e) {
			c.waiting = true
			return false
		}
		c.cursor.pass(r)
	}
	return true
}

// show offers a browser one message, and reports whether it may go on to the next.
func (q *Queue) show(s *Scratch, c *Consumer, r ref, e *record.Entry) bool {
	d := s.begin(&e.Message)
	q.describe(d, c, r, e)
	outcome := c.window.offer(s, c, d)
	if outcome == Accepted && c.options.Browse.Acquire {
		q.acquire(r)
	}
	return outcome == Accepted || outcome == Declined
}
