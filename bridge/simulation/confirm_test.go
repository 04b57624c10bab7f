package simulation

import (
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

func TestSubscriptionsMadeAtOnceAreConfirmedWithoutDelay(t *testing.T) {
	scenario(t, []string{"AB", "BC", "CD", "EB"}, func(w *world, at []*gateway) {
		for range 10 {
			first, second := w.durable(at[0], plainTopics[0]), w.durable(at[4], plainTopics[1])
			w.drain()
			w.expect("confirmed", []bool{first.confirmed.Load(), second.confirmed.Load()}, []bool{true, true})
			w.unsubscribe(first)
			w.unsubscribe(second)
			w.drain()
		}
	})
}

func TestAnswerForAnEndedSubscriptionDoesNotConfirmTheNext(t *testing.T) {
	scenario(t, []string{"AB"}, func(w *world, at []*gateway) {
		w.unsubscribe(w.durable(at[0], plainTopics[0]))
		w.deliver(at[0], at[1])
		s := w.durable(at[0], plainTopics[0])
		w.deliver(at[1], at[0])
		w.expect("confirmed before the peer has it", s.confirmed.Load(), false)
		w.drain()
		w.expect("confirmed", s.confirmed.Load(), true)
	})
}

// B hears of the demand from A, but the value has to go by way of C, which has answered long before.
func TestNewSubscriberWaitsForAValueOnAnotherRoute(t *testing.T) {
	t.Parallel()
	p := new(plan)
	p.join(0, 1).Exclude = []name.Name{retainedTopics[0]}
	p.join(0, 2)
	p.join(2, 1)
	report := simulate(t, p, 0, func(w *world) {
		a, b, c := w.gateways[0], w.gateways[1], w.gateways[2]
		w.heal()
		for _, from := range []*gateway{a, b} {
			w.publish(from, &publication{dest: retainedTopics[0], retain: true, persistent: true}, 1)
		}
		b.commits.shut()
		s := w.subscribe(&subscriber{at: a, name: retainedTopics[0], retained: true, window: 10})
		for _, step := range [][2]*gateway{{a, c}, {a, b}, {c, b}, {b, c}, {c, b}, {b, c}, {c, a}} {
			w.deliver(step[0], step[1])
		}
		b.releaseDisk()
		w.wait()
		for _, step := range [][2]*gateway{{b, c}, {c, b}, {b, a}} {
			w.deliver(step[0], step[1])
		}
		w.drain()
		w.checkNewSubscriber(s)
	})
	if report != "" {
		t.Error(report)
	}
}
