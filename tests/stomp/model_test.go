package stomp_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

// A model is a client that does things at random to one queue, and knows what that must still deliver.
type model struct {
	t      *testing.T
	g      *gateway
	c      *client
	random *rand.Rand

	sent          int
	unsettled     map[string]bool // has the bodies that are confirmed and not yet settled
	unacked       []frame
	subscriptions []string
}

const modelQueue = "/queue/model"

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// receive checks a delivery, and leaves it unacknowledged.
func (m *model) receive(f frame) {
	if !m.unsettled[f.Body] || slices.ContainsFunc(m.unacked, func(h frame) bool { return h.Body == f.Body }) {
		m.t.Fatalf("got %s, which is settled, aborted, or with a consumer already", f)
	}
	m.unacked = append(m.unacked, f)
}

func (m *model) send(headers ...string) (bodies []string) {
	bodies = numbers(m.sent, m.sent+1+m.random.IntN(5))
	m.sent += len(bodies)
	sendAll(m.c, modelQueue, bodies, append(headers, "kind:"+pick(m.random, "a", "b"), "priority:"+pick(m.random, "1", "4", "9"),
		pick(m.random, "x:", "JMSXGroupID:g", "JMSXGroupID:h"), pick(m.random, "y:", "y:", "JMSXGroupSeq:-1"), pick(m.random, "z:", transient))...)
	return bodies
}

// answer acknowledges or refuses some deliveries, and returns what makes the model follow.
func (m *model) answer(headers ...string) (takeEffect func()) {
	answered := map[string]bool{}
	for _, f := range m.unacked {
		switch m.random.IntN(4) {
		case 0, 1:
			m.c.Post("ACK", "", append(m.c.AckHeaders(f), headers...)...)
			answered[f.Body] = true
		case 2:
			m.c.Post("NACK", "", append(m.c.AckHeaders(f), headers...)...)
			answered[f.Body] = false
		}
	}
	return func() {
		m.unacked = slices.DeleteFunc(m.unacked, func(f frame) bool {
			_, ok := answered[f.Body]
			return ok
		})
		for body, consumed := range answered {
			if consumed {
				delete(m.unsettled, body)
			}
		}
	}
}

func (m *model) expect(bodies []string) {
	for _, body := range bodies {
		m.unsettled[body] = true
	}
}

func (m *model) step(id string) {
	roll := m.random.IntN(100)
	switch {
	case roll < 25:
		m.expect(m.send())
	case roll < 50:
		m.answer()()
		m.c.Sync()
	case roll < 70:
		begin(m.c)
		bodies, takeEffect, ending := m.send(tx), m.answer(tx), pick(m.random, "COMMIT", "COMMIT", "ABORT")
		m.c.Request(ending, "", tx)
		if ending == "COMMIT" {
			m.expect(bodies)
			takeEffect()
		}
	case roll < 88:
		m.subscriptions = append(m.subscriptions, id)
		m.c.Subscribe(id, pick(m.random, modelQueue, "/queue/*"), individual, "activemq.prefetchSize:"+pick(m.random, "1", "3", "20"),
			pick(m.random, "x:", "x:", "selector:kind = 'a'", "selector:kind = 'b'", "activemq.priority:1", exclusive))
	case roll < 98 && len(m.subscriptions) > 0:
		gone := m.subscriptions[0]
		m.subscriptions = m.subscriptions[1:]
		m.c.Unsubscribe(gone)
		m.unacked = slices.DeleteFunc(m.unacked, func(f frame) bool { return f.Get("subscription") == gone })
	case roll >= 99:
		m.g.Crash()
		m.c, m.unacked, m.subscriptions = m.g.STOMP(), nil, nil
	}
	for _, f := range m.c.Early() {
		if slices.Contains(m.subscriptions, f.Get("subscription")) {
			m.receive(f)
		}
	}
}

func TestAnyMixOfFeaturesNeitherLosesNorRepeatsAMessage(t *testing.T) {
	for seed := range uint64(4) {
		t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) {
			g := start(t, "[delivery]", "max_redeliveries = 1000", "redelivery_delay = "+[]string{"0", `"1ms"`}[seed%2], `max_redelivery_delay = "2ms"`,
				policy(modelQueue, "prioritized = "+strconv.FormatBool(seed%4 < 2)))
			m := &model{t: t, g: g, c: g.STOMP(), random: rand.New(rand.NewPCG(seed, 0)), unsettled: map[string]bool{}}
			for _, id := range numbers(0, sized(75, 150)) {
				m.step(id)
			}
			m.c.Disconnect()
			c := g.STOMP().Subscribe("0", modelQueue)
			m.unacked = nil
			for len(m.unacked) < len(m.unsettled) {
				m.receive(c.Message())
			}
			c.Disconnect()
			g.Crash()
			drain(t, g, modelQueue)
		})
	}
}
