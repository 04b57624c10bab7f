package queue

import (
	"slices"

	"github.com/trestle-mq/trestle/core/record"
)

// keepExcerpts cuts the chunks in memory down to the messages that the consumers take next, of about weight bytes in all.
// With more slow consumers than the budget has chunks for, each would otherwise read a whole chunk for every message.
func (q *Queue) keepExcerpts(weight int) {
	next := q.sharedCursor()
	if len(q.consumers) == 1 {
		next = q.consumers[0].cursor
	} else if len(q.withOwnCursors()) > 0 {
		return // No one excerpt would serve all the consumers.
	}
	for _, b := range q.bands {
		at := b.search(next[b.priority])
		if at == len(b.chunks) {
			continue
		}
		ch := b.chunks[at]
		if ch.Data != nil && ch.stored && ch.weight > weight {
			excerpt := ch.excerptFrom(next[b.priority], weight)
			if excerpt == nil {
				continue
			}
			q.dropData(ch)
			ch.excerpt, ch.weight = excerpt, excerpt.weight
			q.addCached(ch.weight)
		}
		weight -= ch.weight
	}
}

// excerptFrom copies the messages from a position on that fit into weight bytes. It returns nil if none does.
func (ch *chunk) excerptFrom(position uint64, weight int) *chunk {
	excerpt := new(chunk)
	excerpt.First = max(position, ch.First)
	from := int(excerpt.First - ch.First)
	start, end := ch.offsetOf(from), 0
	for i := from; i < len(ch.Slots); i++ {
		length, body := ch.offsetOf(i+1)-ch.offsetOf(i), ch.body(i)
		if excerpt.weight+length+len(body) > weight {
			break
		}
		excerpt.Slots = append(excerpt.Slots, record.Slot{Offset: uint32(ch.offsetOf(i) - start)})
		excerpt.weight += length
		if body != nil {
			excerpt.setBody(i-from, body)
		}
		end = ch.offsetOf(i + 1)
	}
	if len(excerpt.Slots) == 0 {
		return nil
	}
	excerpt.Data = slices.Clone(ch.Data[start:end])
	return excerpt
}

// offsetOf returns where the entry at an index begins in Data. Past the last entry, that is the end of Data.
func (ch *chunk) offsetOf(index int) int {
	if index == len(ch.Slots) {
		return len(ch.Data)
	}
	return int(ch.Slots[index].Offset)
}
