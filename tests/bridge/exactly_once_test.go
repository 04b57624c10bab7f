package bridge_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func awaitInDoubt(t *testing.T, g *node, bridge string) {
	t.Helper()
	awaitLink(t, g, bridge, "messages in doubt", func(l gatewaytest.Link) bool { return l.InDoubt > 0 })
}

// Each round loses the messages on their way, or their acknowledgements, and then has a fault.
func TestStreamCrossesOnceAndInOrderThroughFaults(t *testing.T) {
	t.Parallel()
	for fault, strike := range map[string]func(*network){
		"cut":            func(n *network) { n.cables["ab"].Cut(); n.cables["ab"].Restore() },
		"half-open":      func(n *network) { n.cables["ab"].HalfOpen() },
		"sender crashes": func(n *network) { n.a.Crash() },
		"relay crashes":  func(n *network) { n.b.Crash(); n.cables["ab"].HalfOpen() },
	} {
		t.Run(fault, func(t *testing.T) {
			n := wire(t, "ab bc", nil)
			news, jobs := durable(n.c, "/topic/news"), n.c.STOMP().Subscribe("s", "/queue/jobs")
			for round, lost := range []gatewaytest.Way{out, back} {
				spread(t, n.c, n.a)
				n.cables["ab"].Mute(lost)
				bodies, producer := numbers(100*round, 100*round+100), n.a.STOMP()
				producer.SendAll("/topic/news", bodies)
				producer.SendAll("/queue/jobs", bodies)
				awaitInDoubt(t, n.a, "ab")
				strike(n)
				expectOnly(news, n.a, "/topic/news", bodies...)
				expectOnly(jobs, n.a, "/queue/jobs", bodies...)
			}
		})
	}
}

func TestReceiverAcknowledgesOnlyWhatIsOnItsDisk(t *testing.T) {
	n := wire(t, "ab", settings{"ab": `static = ["/queue/jobs"]`})
	spread(t, n.b, n.a)
	n.b.Disk.Hold()
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 20))
	awaitLink(t, n.b, "ab", "20 messages in", func(l gatewaytest.Link) bool { return l.MessagesIn == 20 })
	n.b.Crash()
	expectOnly(n.b.STOMP().Subscribe("s", "/queue/jobs"), n.a, "/queue/jobs", numbers(0, 20)...)
}

func wipe(t *testing.T, g *node) {
	t.Helper()
	g.Stop()
	g.Wipe()
	g.Start()
}

func TestWipedReceiverIsSentWhatWasInDoubt(t *testing.T) {
	n := wire(t, "ab", nil)
	expectOnly(subscribe(t, n.b, "/queue/jobs", n.a), n.a, "/queue/jobs")
	awaitCrossed(t, n.a, "ab", 1)
	n.cables["ab"].Mute(out)
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 10))
	awaitInDoubt(t, n.a, "ab")
	wipe(t, n.b)
	expectOnly(n.b.STOMP().Subscribe("s", "/queue/jobs"), n.a, "/queue/jobs", numbers(0, 10)...)
	n.a.AwaitLog(`"warn"`, "wiped")
}

func TestWipedSenderIsNotTakenForARepeat(t *testing.T) {
	n := wire(t, "ab", nil)
	consumer := subscribe(t, n.b, "/queue/jobs", n.a)
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 10))
	consumer.ExpectAll(numbers(0, 10)...)
	wipe(t, n.a)
	n.a.STOMP().SendAll("/queue/jobs", numbers(10, 15))
	expectOnly(consumer, n.a, "/queue/jobs", numbers(10, 15)...)
	n.b.AwaitLog(`"warn"`, "wiped")
}
