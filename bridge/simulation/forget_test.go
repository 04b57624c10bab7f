package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

// forget retires a gateway, and releases the oracle from all that was promised to that gateway's subscribers.
func (w *world) forget(at, gone *gateway) error {
	for _, s := range w.subscribers {
		if s.at == gone {
			s.expected, s.known = nil, false
		}
	}
	maps.DeleteFunc(w.numbered, func(c crossing, _ int) bool {
		return c.from != gone.index && (c.bridge.to == gone.index || c.bridge.from == gone.index)
	})
	_, err := at.network.Forget(context.Background(), gone.name)
	w.wait()
	return err
}

func (w *world) expectLog(text string) {
	if !slices.ContainsFunc(w.warnings, func(line string) bool { return strings.Contains(line, text) }) {
		w.fail("no line has %s: %q", text, w.warnings)
	}
}

func TestForgetRefusesWhatIsUpOrUnknown(t *testing.T) {
	scenario(t, []string{"AB", "BC", "DA one way"}, func(w *world, at []*gateway) {
		for gateway, want := range map[string]error{
			"A": bridge.ErrUnknownGateway, "Z": bridge.ErrUnknownGateway, "B": bridge.ErrGatewayIsUp, "C": bridge.ErrGatewayIsUp, "D": bridge.ErrGatewayIsUp,
		} {
			if _, err := at[0].network.Forget(context.Background(), gateway); !errors.Is(err, want) {
				w.fail("forgetting %s: got %v, want %v", gateway, err, want)
			}
		}
	})
}

// loseMiddle leaves A, of the chain D A B C, with messages of every kind for B, which is gone.
func (w *world) loseMiddle(at []*gateway) {
	w.durable(at[1], topic("t/#"))
	w.durable(at[2], plainTopics[1])
	w.subscribe(&subscriber{at: at[1], name: plainQueues[0], window: 5})
	w.heal()
	w.send(at[3], plainQueues[0], 3) // D's messages pass through A
	w.send(at[0], plainTopics[0], 2)
	w.kill(at[1], true)
	w.partition(0)
	w.deliver(at[3], at[0])
	w.send(at[0], plainTopics[0], 7)
	w.send(at[0], plainTopics[1], 4)
	w.drain()
}

func (w *world) expectForgotten(a *gateway) {
	w.expect("back in their queue", depth(a, plainQueues[0]), 3)
	w.expect("dead letters", depth(a, name.OfQueue("DLQ/t/a")), 2)
	for _, d := range a.destinations() {
		if d.Name.IsBridge() && d.Depth > 0 {
			_, gateway, _ := d.Name.SplitForwardQueue()
			w.expect(d.Name.String(), []any{gateway, d.Depth}, []any{"C", 4})
		}
	}
	w.expect("links to it", slices.ContainsFunc(a.network.Links(), func(s bridge.Status) bool { return s.Peer == "B" }), false)
	_, err := a.network.Forget(context.Background(), "B")
	w.expect("forgetting it again", errors.Is(err, bridge.ErrUnknownGateway), true)
}

var middle = []string{"AB", "BC", "DA"}

func TestForgetSettlesAllThatWaits(t *testing.T) {
	scenario(t, middle, func(w *world, at []*gateway) {
		w.loseMiddle(at)
		preview, err := at[0].network.PreviewForget(context.Background(), "B")
		w.must(err)
		w.expect("the preview", []int64{preview.Returned, preview.Removed, preview.InDoubt}, []int64{3, 11, 2})
		w.must(w.forget(at[0], at[1]))
		w.expectLog(`"gateway":"B","returned_to_queues":3,"topic_messages_removed":11,"dead_lettered":2`)
		w.expectForgotten(at[0])
		originalTopic, err := selector.Parse(`"original-destination" = '/topic/t.a'`)
		w.must(err)
		w.expect("dead letters with a header", len(w.browse(at[0], name.OfQueue("DLQ/t/a"), originalTopic)), 2)

		w.kill(at[0], true)
		w.start(at[0])
		w.send(at[0], plainTopics[0], 1)
		w.expectForgotten(at[0])
	})
}

func TestForgetSurvivesAKillAtEveryCommit(t *testing.T) {
	for commit := range int64(8) {
		t.Run("", func(t *testing.T) {
			scenario(t, middle, func(w *world, at []*gateway) {
				w.loseMiddle(at)
				at[0].commitsToLive.Store(commit + 1)
				if w.forget(at[0], at[1]) != nil {
					w.start(at[0])
					w.wait()
					if knows(at[0], "B") { // the kill came before the retirement was stored
						w.must(w.forget(at[0], at[1]))
					}
				}
				w.safely(at[0], func() { w.expectForgotten(at[0]) })
			})
		})
	}
}

func TestForgottenGatewayIsLearntAgain(t *testing.T) {
	scenario(t, []string{"AB", "BC one way"}, func(w *world, at []*gateway) {
		s := w.durable(at[2], plainTopics[0])
		w.heal()
		w.partition(1)
		w.drain()
		w.must(w.forget(at[0], at[2]))
		w.heal()
		w.send(at[0], plainTopics[0], 1)
		w.drain()
		w.expect("messages", len(s.got), 1)
	})
}
