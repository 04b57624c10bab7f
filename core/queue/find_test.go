package queue_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
)

// A windowModel is what one client's window should hold.
type windowModel struct {
	*client
	queue *queue.Queue
	held  map[uint64]message.ID // by tag
	taken [][]queue.Unacked     // as open transactions have them
	ids   []message.ID          // of every delivery, in the order of the tags
}

func (m *windowModel) oldest(matches func(message.ID) bool) uint64 {
	for _, tag := range slices.Sorted(maps.Keys(m.held)) {
		if matches(m.held[tag]) {
			return tag
		}
	}
	return 0
}

func (m *windowModel) receive(random *rand.Rand, ids uint64) {
	all, _ := numbered(1+random.IntN(30), 0)
	for _, sent := range all {
		sent.ID = message.ID{Origin: 1, Seq: 1 + random.Uint64N(ids)}
		m.ids = append(m.ids, sent.ID)
		m.held[uint64(len(m.ids))] = sent.ID
	}
	m.host.publish(m.queue, all...)
}

func (m *windowModel) take(r queue.Range) {
	var want, got []uint64
	_, isHeld := m.held[r.Last]
	for _, tag := range slices.Sorted(maps.Keys(m.held)) {
		if isHeld && r.First <= tag && tag <= r.Last {
			want = append(want, tag)
			delete(m.held, tag)
		}
	}
	taken := m.window.Take(r)
	for _, u := range taken {
		got = append(got, u.Tag())
	}
	if !slices.Equal(got, want) {
		m.host.Fatalf("taking %+v gave the tags %v, want %v", r, got, want)
	}
	m.taken = append(m.taken, taken)
}

func (m *windowModel) putBack(index int) {
	taken := m.taken[index]
	m.taken = slices.Delete(m.taken, index, index+1)
	for _, u := range taken {
		m.held[u.Tag()] = m.ids[u.Tag()-1]
	}
	m.host.inBatch(func(s *queue.Scratch) { m.window.PutBack(s, taken) })
}

func (m *windowModel) check(id message.ID) {
	if got, want := m.window.Find(id), m.oldest(func(held message.ID) bool { return held == id }); got != want {
		m.host.Fatalf("message %v has the tag %d, want %d", id, got, want)
	}
	oldest, _ := m.window.Oldest()
	count, _ := m.window.Load()
	if want := m.oldest(func(message.ID) bool { return true }); oldest.Tag() != want || count != len(m.held) {
		m.host.Fatalf("the window holds %d from the tag %d, want %d from %d", count, oldest.Tag(), len(m.held), want)
	}
}

func TestDeliveriesAreFoundByIDWhateverIsTakenAndPutBack(t *testing.T) {
	for seed := range uint64(6) {
		run(t, func(h *host) {
			random, ids := rand.New(rand.NewPCG(seed, 0)), 10+60*seed
			var windows [2]*windowModel
			for i := range windows {
				q := h.newQueue(named)
				windows[i] = &windowModel{client: h.consume(q, 1<<20, plain), queue: q, held: map[uint64]message.ID{}}
				windows[i].receive(random, ids)
			}
			var shared queue.SharedIndex
			for key, m := range windows {
				shared.Include(m.window, uint64(key))
			}
			for range 1000 {
				m := windows[random.IntN(len(windows))]
				tag := uint64(len(m.ids) - random.IntN(min(len(m.ids), 100)))
				step := random.IntN(20)
				switch {
				case step == 0:
					m.receive(random, ids)
				case step < 3:
					m.take(queue.Range{First: random.Uint64N(tag), Last: tag})
				case step < 10 && len(m.taken) > 0:
					m.putBack(random.IntN(len(m.taken)))
				default:
					m.take(queue.RangeTo(tag, false))
				}
				id := message.ID{Origin: 1, Seq: 1 + random.Uint64N(ids)}
				m.check(id)
				key, found := shared.Find(id)
				isHeld := windows[0].window.Find(id) != 0 || windows[1].window.Find(id) != 0
				if found != isHeld || found && windows[key].window.Find(id) == 0 {
					h.Fatalf("seed %d: for message %v, the shared index says window %d and %t", seed, id, key, found)
				}
			}
			for _, m := range windows {
				m.close()
			}
			for seq := range ids {
				key, found := shared.Find(message.ID{Origin: 1, Seq: 1 + seq})
				if found {
					h.Fatalf("seed %d: the shared index still has a message of the closed window %d", seed, key)
				}
			}
		})
	}
}
