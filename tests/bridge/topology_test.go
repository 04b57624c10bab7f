package bridge_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// everyoneHearsOnce has each gateway publish in turn, to a subscriber at every gateway.
func everyoneHearsOnce(t *testing.T, n *network) {
	t.Helper()
	all := slices.Collect(maps.Values(n.nodes))
	var subscribers []*client
	for _, g := range all {
		subscribers = append(subscribers, subscribe(t, g, "/topic/news", all...))
	}
	for _, g := range all {
		for _, kind := range []string{"persistent:true", transient} {
			bodies := []string{g.Config.Name + kind + "1", g.Config.Name + kind + "2"}
			g.STOMP().SendAll("/topic/news", bodies, kind)
			for _, s := range subscribers {
				s.ExpectAll(bodies...)
			}
		}
	}
	all[0].STOMP().Send("/topic/news", marker)
	for _, s := range subscribers {
		s.Expect(marker)
	}
}

func TestEachGatewayGetsOneCopy(t *testing.T) {
	t.Parallel()
	for shape, bridges := range map[string]string{
		"chain": "ab bc cd", "star": "ba ca da", "ring": "ab bc ca", "diamond": "ab ac bd cd", "mesh": "ab ac ad bc bd cd",
	} {
		t.Run(shape, func(t *testing.T) { everyoneHearsOnce(t, wire(t, bridges, nil)) })
	}
}

func TestGatewaysBehindOneLinkShareACopy(t *testing.T) {
	n := wire(t, "ab bc bd", nil)
	atC, atD := durable(n.c, "/topic/news"), durable(n.d, "/topic/news")
	spread(t, n.c, n.a)
	spread(t, n.d, n.a)
	n.cut(t, "ab")
	n.a.STOMP().SendAll("/topic/news", numbers(0, 50))
	n.restore(t, "ab")
	n.a.STOMP().SendAll("/topic/news", numbers(50, 100))
	atC.ExpectAll(numbers(0, 100)...)
	atD.ExpectAll(numbers(0, 100)...)
	awaitCrossed(t, n.a, "ab", 100)
}

func TestMessagesGoAroundADeadLink(t *testing.T) {
	n := wire(t, "ab ac bc", nil)
	news, jobs := subscribe(t, n.c, "/topic/news"), subscribe(t, n.c, "/queue/jobs", n.a, n.b)
	both := func() {
		expectOnly(news, n.a, "/topic/news")
		expectOnly(jobs, n.a, "/queue/jobs")
	}
	both()
	awaitCrossed(t, n.a, "ac", 2)
	n.cut(t, "ac")
	both()
	awaitCrossed(t, n.b, "bc", 2)
	n.restore(t, "ac")
	both()
	awaitCrossed(t, n.a, "ac", 4)
}

func TestMessageInDoubtTakesNoOtherRoute(t *testing.T) {
	n := wire(t, "ab ac bc", nil)
	jobs := subscribe(t, n.c, "/queue/jobs", n.a, n.b)
	n.cables["ac"].Mute(out)
	n.a.STOMP().Send("/queue/jobs", "in doubt")
	awaitLink(t, n.a, "ac", "one in doubt", func(l gatewaytest.Link) bool { return l.InDoubt == 1 })
	n.cut(t, "ac")
	expectOnly(jobs, n.a, "/queue/jobs")
	n.restore(t, "ac")
	expectOnly(jobs, n.a, "/queue/jobs", "in doubt")
}
