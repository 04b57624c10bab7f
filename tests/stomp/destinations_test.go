package stomp_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// wantByDestination requires the next messages to be these, one from each destination, in any order.
func wantByDestination(t *testing.T, c *client, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for range want {
		m := c.Message()
		got[m.Get("destination")] = m.Body
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWildcardConsumerTakesFromEveryMatchingQueue(t *testing.T) {
	g := start(t)
	producer := g.STOMP()
	producer.Send("/queue/jobs.eu", "old")
	producer.Send("/queue/other.eu", "unrelated")
	g.Crash()
	c := g.STOMP().Subscribe("0", "/queue/jobs.>", individual)
	producer = g.STOMP()
	producer.Send("/queue/jobs.us.west", "new")
	producer.Send("/queue/jobs", "parent")
	wantByDestination(t, c, map[string]string{"/queue/jobs.eu": "old", "/queue/jobs.us.west": "new", "/queue/jobs": "parent"})
	c.Unsubscribe("0")
	drain(t, g, "/queue/jobs.us.west", "new")
	drain(t, g, "/queue/jobs.later")
	drain(t, g, "/queue/other.eu", "unrelated")
	c.Quiet()
}

func TestQueueNamedWithAWildcardServesConsumersOfMatchingNames(t *testing.T) {
	g := start(t)
	g.STOMP().Send("/queue/jobs.>", "for anyone")
	wantHeaders(t, g.STOMP().Subscribe("0", "/queue/jobs.>").Expect("for anyone"), "destination:/queue/jobs.>")
	c := g.STOMP().Subscribe("0", "/queue/tasks.eu")
	c.Send("/queue/tasks.*", "for any region")
	wantHeaders(t, c.Expect("for any region"), "destination:/queue/tasks.eu")
}

func TestPrefetchSpansAllQueuesOfASubscription(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	for _, n := range numbers(0, 3) {
		c.Send("/queue/jobs."+n, "job")
	}
	c.Subscribe("0", "/queue/jobs.*", individual, "activemq.prefetchSize:1")
	for range 3 {
		m := c.Expect("job")
		c.Quiet()
		c.Ack(m)
	}
}

func TestCompositeSendPutsACopyInEachMember(t *testing.T) {
	g := start(t)
	watcher := g.STOMP().Subscribe("0", "/topic/c")
	g.STOMP().Send("/queue/a,/queue/b, /topic/c,/queue/d,e", "body")
	wantHeaders(t, watcher.Expect("body"), "destination:/topic/c")
	g.Crash()
	for _, queue := range []string{"/queue/a", "/queue/b", "/queue/d", "/queue/e"} {
		m := drain(t, g, queue, "body")[0]
		wantHeaders(t, m, "destination:"+queue)
		wantNoHeaders(t, m, "original-destination")
	}
}

func TestCompositeWithABadMemberIsRefusedWhole(t *testing.T) {
	g := start(t)
	refused(t, g.STOMP(), "wildcard", "SEND", "destination:/queue/a,/topic/b.*")
	g.STOMP().Send("/queue/a", "kept")
	refused(t, g.STOMP(), "last", "SUBSCRIBE", "id:0", "destination:/queue/a,"+groupA+",/topic/>.b")
	g.STOMP().Send(orders, "nobody's")
	drain(t, g, groupA)
	drain(t, g, "/queue/a", "kept")
}

func TestCopiesForAListCountAsOneTransaction(t *testing.T) {
	g := start(t)
	list := "/queue/" + strings.Join(numbers(0, 1000), ",/queue/")
	refused(t, g.STOMP(), "max_transaction_bytes", "SEND", "destination:"+list, "filler:"+strings.Repeat("x", 200<<10))
	drain(t, g, "/queue/0")
}

func TestListHasAtMostAThousandMembers(t *testing.T) {
	g := start(t)
	list := "/queue/" + strings.Join(numbers(0, 1000), ",/queue/")
	g.STOMP().Send(list, "body")
	refused(t, g.STOMP(), "1000", "SEND", "destination:"+list+",/queue/more")
	drain(t, g, "/queue/999", "body")
}

func TestCompositeSubscriptionTakesFromEachMember(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("0", "/queue/a,/queue/b.*,/topic/c", individual)
	sent := map[string]string{"/queue/a": "a", "/queue/b.1": "b", "/topic/c": "c"}
	for destination, body := range sent {
		c.Send(destination, body)
	}
	wantByDestination(t, c, sent)
	c.Unsubscribe("0")
	drain(t, g, "/queue/a", "a")
	drain(t, g, "/queue/b.1", "b")
	c.Send("/topic/c", "too late")
	c.Quiet()
}

func TestReplyComesBackOnATemporaryDestination(t *testing.T) {
	g := start(t)
	service := g.STOMP().Subscribe("0", "/queue/prices")
	for _, kind := range []string{"temp-queue", "temp-topic"} {
		own := "/" + kind + "/answers"
		askers := map[string]*client{"a": g.STOMP().Subscribe("0", own), "b": g.STOMP().Subscribe("0", own)}
		for name, asker := range askers {
			asker.Send("/queue/prices", name, "reply-to:"+own, "correlation-id:"+name)
			replyTo := service.Expect(name).Get("reply-to")
			if !strings.HasPrefix(replyTo, "/remote-"+kind+"/") {
				t.Errorf("the service was told to reply to %q", replyTo)
			}
			service.Send(replyTo, "for "+name, "reply-to:"+replyTo)
		}
		for name, asker := range askers {
			wantHeaders(t, asker.Expect("for "+name), "destination:"+own, "reply-to:"+own)
			asker.Send(own, marker)
			asker.Expect(marker)
		}
	}
}

// replyAddress returns what others call one of the owner's temporary destinations.
func replyAddress(g *gateway, owner *client, own string) string {
	other := g.STOMP().Subscribe("0", "/topic/requests")
	owner.Send("/topic/requests", "request", "reply-to:"+own)
	return other.Expect("request").Get("reply-to")
}

func TestTemporaryQueueKeepsRepliesUntilItsOwnerSubscribes(t *testing.T) {
	g := start(t)
	owner := g.STOMP()
	remote := replyAddress(g, owner, "/temp-queue/x")
	g.STOMP().Send(remote, "early")
	owner.Subscribe("0", "/temp-queue/x", individual).Expect("early")
	owner.Unsubscribe("0")
	wantHeaders(t, owner.Subscribe("0", "/temp-queue/x").Expect("early"), "redelivered:true")
}

func TestTemporaryDestinationIsPrivate(t *testing.T) {
	g := start(t)
	snoop := g.STOMP().Subscribe("q", "/queue/>").Subscribe("t", "/topic/*.>", "selector:secret = TRUE")
	for _, own := range []string{"/temp-queue/x", "/temp-topic/x"} {
		owner := g.STOMP()
		remote := replyAddress(g, owner, own)
		refused(t, g.STOMP(), "temporary", "SUBSCRIBE", "id:0", "destination:"+remote)
		owner.Subscribe("0", own)
		g.STOMP().Send(remote, "secret", "secret:true")
		owner.Expect("secret")
	}
	snoop.Send("/queue/a", marker)
	snoop.Expect(marker)
}

func TestTemporaryDestinationGoesWithItsConnection(t *testing.T) {
	g := start(t)
	for _, own := range []string{"/temp-queue/x", "/temp-topic/x"} {
		owner, sender := g.STOMP(), g.STOMP()
		remote := replyAddress(g, owner, own)
		sender.Send(remote, "unread")
		owner.Request("DISCONNECT", "")
		owner.AwaitClose()
		sender.Send(remote, "late")
	}
	wantDropped(t, g, "ended_destination", 2)

	remote := replyAddress(g, g.STOMP(), "/temp-queue/x")
	g.STOMP().Send(remote, "unread")
	g.Crash()
	g.STOMP().Send(remote, "late")
	wantDropped(t, g, "ended_destination", 1)
	var page struct{ Items []gatewaytest.Destination }
	g.Get("/api/v1/destinations", &page)
	if len(page.Items) > 0 {
		t.Errorf("%v outlived the crash", page.Items)
	}
}
