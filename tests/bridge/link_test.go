package bridge_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestBothEndsListALink(t *testing.T) {
	n := wire(t, "ab", nil)
	atB, atA := subscribe(t, n.b, "/queue/out", n.a), subscribe(t, n.a, "/queue/back", n.b)
	n.a.STOMP().SendAll("/queue/out", numbers(0, 3))
	n.b.STOMP().Send("/queue/back", "0")
	atB.ExpectAll(numbers(0, 3)...)
	atA.Expect("0")
	for g, want := range map[*node]gatewaytest.Link{
		n.a: {Name: "ab", Peer: "b", State: "up", Duplex: true, Dialled: true, MessagesOut: 3, MessagesIn: 1},
		n.b: {Name: "ab", Peer: "a", State: "up", Duplex: true, MessagesOut: 1, MessagesIn: 3},
	} {
		awaitLink(t, g, "ab", "its counts", func(l gatewaytest.Link) bool { return l == want })
	}
	awaitDestination(t, n.a, "/queue/out", "3 forwarded", func(d gatewaytest.Destination) bool { return d.Dequeued == 3 && d.Consumers == 1 })
}

func TestOneWayBridgeCarriesNothingBack(t *testing.T) {
	n := wire(t, "ab", settings{"ab": "duplex = false"})
	atA, atB := subscribe(t, n.a, "/topic/news"), subscribe(t, n.b, "/topic/news", n.a)
	n.b.STOMP().Send("/topic/news", "from b")
	expectOnly(atB, n.a, "/topic/news", "from b")
	atA.Expect(marker)
	awaitCrossed(t, n.b, "ab", 0)
}

func TestPeersAreTriedInTurnUntilOneHasStarted(t *testing.T) {
	t.Parallel()
	dead, late := gatewaytest.NewCable(t), gatewaytest.NewCable(t)
	a := gatewaytest.StartNode(t, "a", gatewaytest.Bridge("ab", "", dead, late))
	a.STOMP().Send("/queue/jobs", "early")
	gatewaytest.Until(t, "two rounds", func() bool { return dead.Accepted() >= 2 && late.Accepted() >= 2 })
	b := gatewaytest.StartNode(t, "b", "")
	late.Plug(b.BridgeAddr)
	b.STOMP().Subscribe("s", "/queue/jobs").Expect("early")
}

func TestGatewaysThatDialEachOtherDoubleNothing(t *testing.T) {
	n := wire(t, "ab ba ab2", nil)
	everyoneHearsOnce(t, n)
}

func TestDelayedLinkKeepsTheOrder(t *testing.T) {
	n := wire(t, "ab", nil)
	consumer := subscribe(t, n.b, "/queue/jobs", n.a)
	n.cables["ab"].Delay(100 * time.Millisecond)
	// One round trip for each would exceed the test's timeout.
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 2000))
	awaitCrossed(t, n.a, "ab", 2000)
	expectOnly(consumer, n.a, "/queue/jobs", numbers(0, 2000)...)
}

func TestHeartbeatsKeepAnIdleLinkUp(t *testing.T) {
	n := wire(t, "ab", settings{"ab": `timeout = "2s"`})
	c := n.cables["ab"]
	dials := c.Accepted()
	// Six beats take longer than the timeout.
	for range 6 {
		before := c.Carried(back)
		gatewaytest.Until(t, "a beat", func() bool { return c.Carried(back) > before })
	}
	equal(t, "the count of dials", c.Accepted(), dials)
}

func TestSilentLinkIsGivenUpAtBothEnds(t *testing.T) {
	n := wire(t, "ab", settings{"ab": `timeout = "1s"`})
	consumer := subscribe(t, n.b, "/queue/jobs", n.a)
	n.cables["ab"].Bar()
	n.cables["ab"].Mute(out, back)
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 10))
	n.await(t, "ab", "down")
	n.a.AwaitLog("a link is down", "nothing came for 1s")
	if reason := n.b.Link("ab").Reason; !strings.Contains(reason, "timeout") {
		t.Errorf("the reason is %q, want the timeout named", reason)
	}
	n.restore(t, "ab")
	expectOnly(consumer, n.a, "/queue/jobs", numbers(0, 10)...)
}

func TestHalfOpenLinkIsReplacedWithoutItsTimeout(t *testing.T) {
	n := wire(t, "ab", settings{"ab": `timeout = "1h"`})
	atA, atB := subscribe(t, n.a, "/queue/back", n.b), subscribe(t, n.b, "/queue/out", n.a)
	n.cables["ab"].Mute(back)
	n.a.STOMP().SendAll("/queue/out", numbers(0, 10))
	n.b.STOMP().SendAll("/queue/back", numbers(0, 10))
	atB.ExpectAll(numbers(0, 10)...)
	n.cables["ab"].HalfOpen()
	expectOnly(atB, n.a, "/queue/out")
	expectOnly(atA, n.b, "/queue/back", numbers(0, 10)...)
}
