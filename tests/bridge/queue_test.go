package bridge_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestBusyLocalConsumerLeavesTheRestToARemoteOne(t *testing.T) {
	n := wire(t, "ab", nil)
	local, remote := n.a.STOMP().Subscribe("s", "/queue/jobs", individual, prefetch1), subscribe(t, n.b, "/queue/jobs", n.a)
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 5))
	local.Expect("0")
	remote.ExpectAll(numbers(1, 5)...)
}

func TestConsumerWithPrefetchOneTwoHopsAwayGetsOnlyItsShare(t *testing.T) {
	n := wire(t, "ab bc", nil)
	slow := n.c.STOMP().Subscribe("s", "/queue/jobs", individual, prefetch1)
	spread(t, n.c, n.a)
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 500))
	slow.Ack(slow.Expect("0"))
	slow.Expect("1")
	// Other traffic gives each link the round trips in which it could draw more.
	other := subscribe(t, n.c, "/queue/other", n.a)
	for range 10 {
		expectOnly(other, n.a, "/queue/other")
	}
	if left := n.a.Destination("/queue/jobs").Depth; left < 490 {
		t.Errorf("%d messages have left for a consumer that has taken 2", 500-left)
	}
}

func TestMessageMovesOnWhenItsConsumerHasGone(t *testing.T) {
	n := wire(t, "ab ac", nil)
	leaver := n.b.STOMP().Subscribe("s", "/queue/jobs", individual)
	expires := fmt.Sprint(time.Now().Add(time.Hour).UnixMilli())
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 3), "expires:"+expires)
	first := leaver.ExpectAll(numbers(0, 3)...)[0]
	leaver.Close()
	heir := n.c.STOMP().Subscribe("s", "/queue/jobs")
	again := heir.Expect("0")
	equal(t, "message-id", again.Get("message-id"), first.Get("message-id"))
	equal(t, "redelivered", again.Get("redelivered"), "true")
	equal(t, "expires", again.Get("expires"), expires)
	expectOnly(heir, n.a, "/queue/jobs", "1", "2")
}

func TestRequestAndReplyOverTemporaryDestinations(t *testing.T) {
	n := wire(t, "ab bc", settings{"*": `include = ["/queue/service"]`})
	service := n.c.STOMP().Subscribe("s", "/queue/service")
	for _, temporary := range []string{"/temp-queue/answers", "/temp-topic/answers"} {
		for _, kind := range []string{"persistent:true", transient} {
			asker := n.a.STOMP().Subscribe("s", temporary)
			asker.Send("/queue/service", "question", "reply-to:"+temporary, "correlation-id:7")
			request := service.Expect("question")
			service.Send(request.Get("reply-to"), "answer", kind, "correlation-id:"+request.Get("correlation-id"))
			equal(t, "correlation-id", asker.Expect("answer").Get("correlation-id"), "7")
		}
	}
}

func TestReplyToAnAskerThatHasLeftStopsNothing(t *testing.T) {
	n := wire(t, "ab", nil)
	service, asker := n.b.STOMP().Subscribe("s", "/queue/service"), n.a.STOMP().Subscribe("s", "/temp-queue/answers")
	asker.Send("/queue/service", "question", "reply-to:/temp-queue/answers")
	request := service.Expect("question")
	asker.Disconnect()
	service.Send(request.Get("reply-to"), "too late")
	expectOnly(n.a.STOMP().Subscribe("s", "/queue/next"), n.b, "/queue/next")
	awaitCrossed(t, n.b, "ab", 2)
}

const orders, groupA, groupB = "/topic/VirtualTopic.Orders", "/queue/Consumer.A.VirtualTopic.Orders", "/queue/Consumer.B.VirtualTopic.Orders"

func TestConsumerQueueIsFilledOnceWhereverAMessageEnters(t *testing.T) {
	t.Parallel()
	for links, options := range map[string]string{"carry the queue": "", "carry only the topic": `exclude = ["/queue/Consumer.>"]`} {
		t.Run(links, func(t *testing.T) {
			n := wire(t, "ab bc ca", settings{"*": options})
			n.a.STOMP().Send(orders, "before any group")
			subscribe(t, n.c, groupB, n.a, n.b).Disconnect()
			workerA := subscribe(t, n.a, groupA, n.b, n.c)
			subscribe(t, n.b, orders, n.a, n.c) // draws the topic itself across
			for _, g := range []*node{n.a, n.b, n.c} {
				g.STOMP().Send(orders, g.Config.Name)
				workerA.Expect(g.Config.Name)
			}
			workerB := n.c.STOMP().Subscribe("s", groupB)
			got := []string{workerB.Message().Body, workerB.Message().Body, workerB.Message().Body}
			slices.Sort(got)
			if !slices.Equal(got, []string{"a", "b", "c"}) {
				t.Errorf("the group that was away got %q, want one order from each gateway", got)
			}
			expectOnly(workerB, n.b, orders)
			workerA.Expect(marker)
		})
	}
}

func TestConsumerQueueIsVisibleAndCollectsEverywhere(t *testing.T) {
	n := wire(t, "ab", nil)
	subscribe(t, n.b, groupB, n.a).Disconnect()
	awaitConsumers(t, n.a, groupB, 0)
	equal(t, "the listed queue", n.a.Destination(groupB).Name, groupB)
	n.cut(t, "ab")
	n.a.Crash()
	n.a.STOMP().SendAll(orders, numbers(0, 5))
	expectOnly(n.a.STOMP().Subscribe("s", groupB), n.a, orders, numbers(0, 5)...)
}
