package bridge_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/storage"
)

func kibibytes(count int) []string {
	bodies := numbers(0, count)
	for i := range bodies {
		bodies[i] += strings.Repeat(".", 1024)
	}
	return bodies
}

func TestFullQueueHoldsMessagesOnTheNearSideWhileOthersFlow(t *testing.T) {
	t.Parallel()
	const policy = "[[policy]]\nmatch = \"/queue/>\"\nmax_bytes = \"16KiB\"\n"
	for name, tc := range map[string]struct{ options, overflow, sendTo, queue string }{
		"static queue":   {`static = ["/queue/jobs"]`, "block", "/queue/jobs", "/queue/jobs"},
		"consumer queue": {`exclude = ["/queue/Consumer.>"]`, "reject", orders, groupA},
	} {
		t.Run(name, func(t *testing.T) {
			n := wire(t, "ab", settings{"ab": tc.options, "b": policy + "overflow = '" + tc.overflow + "'"})
			subscribe(t, n.b, tc.queue).Disconnect()
			other, bodies := subscribe(t, n.b, "/queue/other", n.a), kibibytes(300)
			n.a.STOMP().SendAll(tc.sendTo, bodies)
			awaitDestination(t, n.b, tc.queue, "to be full", func(d gatewaytest.Destination) bool { return d.Bytes > 15<<10 })
			for range 10 {
				expectOnly(other, n.a, "/queue/other")
			}
			// A flow's first 32 messages need no credit.
			if depth := n.b.Destination(tc.queue).Depth; depth > 16+32 {
				t.Errorf("a queue with room for 16 messages holds %d", depth)
			}
			expectOnly(n.b.STOMP().Subscribe("s", tc.queue), n.a, tc.sendTo, bodies...)
		})
	}
}

func TestFullDiskHoldsMessagesOnTheNearSideWhileOthersFlow(t *testing.T) {
	n := wire(t, "ab ac", settings{"ab": `timeout = "1h"`})
	elsewhere, echo := n.c.STOMP().Subscribe("s", "/queue/elsewhere"), subscribe(t, n.a, "/topic/echo", n.b)
	live, jobs := n.b.STOMP().Subscribe("s", "/topic/live"), n.b.STOMP().Subscribe("s", "/queue/jobs")
	awaitConsumers(t, n.a, "/queue/jobs", 1)
	// With no beats, the next bytes from the far side are the news of its disk.
	before, producer := n.cables["ab"].Carried(back), n.a.STOMP()
	n.b.Disk.SetFree(1 << 20)
	gatewaytest.Until(t, "word from the far side", func() bool { return n.cables["ab"].Carried(back) > before })
	n.b.STOMP().Send("/topic/echo", marker, transient)
	echo.Expect(marker)

	producer.SendAll("/queue/jobs", numbers(0, 100))
	expectOnly(elsewhere, n.a, "/queue/elsewhere")
	producer.Send("/topic/live", "needs no disk", transient)
	live.Expect("needs no disk")
	if depth := n.a.Destination("/queue/jobs").Depth; depth < 100 {
		t.Errorf("the near side holds %d messages, want all 100", depth)
	}
	n.b.Disk.SetFree(storage.Unlimited)
	expectOnly(jobs, n.a, "/queue/jobs", numbers(0, 100)...)
}

func TestPolicyBoundsWhatWaitsForACutLink(t *testing.T) {
	n := wire(t, "ab", settings{"a": "[[policy]]\nmatch = '/queue/$bridge.>'\nmax_bytes = '4KiB'\noverflow = 'reject'"})
	keeper := durable(n.b, "/topic/news")
	spread(t, n.b, n.a)
	n.cut(t, "ab")
	producer, bodies := n.a.STOMP(), kibibytes(4)
	producer.SendAll("/topic/news", bodies[:3])
	equal(t, "the depth", n.a.Destination("/queue/$bridge.to.b.topic.news").Depth, 3)
	producer.Post("SEND", bodies[3], "destination:/topic/news")
	if text := producer.AwaitError().Get("message"); !strings.Contains(text, "$bridge.to.b.topic.news") {
		t.Errorf("the error %q does not name the full queue", text)
	}
	n.restore(t, "ab")
	expectOnly(keeper, n.a, "/topic/news", bodies[:3]...)
}
