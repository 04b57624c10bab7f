package stomp_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestQueueKeepsAProducersOrderWhateverThePersistence(t *testing.T) {
	g := start(t)
	c, wire := g.STOMP(), ""
	for i, body := range numbers(0, 300) {
		wire += c.Encode("SEND", body, "destination:/queue/a", []string{transient, "persistent:true", "priority:9"}[i%3])
	}
	c.Write(wire)
	c.Disconnect()
	drain(t, g, "/queue/A")
	drain(t, g, "/queue/a", numbers(0, 300)...)
}

func TestCompetingConsumersTakeTurns(t *testing.T) {
	g := start(t)
	consumers := []*client{g.STOMP().Subscribe("0", "/queue/a"), g.STOMP().Subscribe("0", "/queue/a"), g.STOMP().Subscribe("0", "/queue/a")}
	producer := g.STOMP()
	sendAll(producer, "/queue/a", numbers(10, 40))
	for _, body := range numbers(40, 46) {
		producer.Send("/queue/a", body)
	}
	var all []string
	for _, c := range consumers {
		var share []string
		for range 12 {
			share = append(share, c.Message().Body)
		}
		all = append(all, share...)
		if !slices.IsSorted(share) {
			t.Errorf("a consumer got %v, want its share in order", share)
		}
	}
	slices.Sort(all)
	if !slices.Equal(all, numbers(10, 46)) {
		t.Errorf("got %v, want each message once", all)
	}
}

func TestPrefetchBoundsWhatIsUnacknowledged(t *testing.T) {
	g := start(t)
	sendAll(g.STOMP(), "/queue/a", numbers(0, 8))
	g.STOMP().Subscribe("0", "/queue/a", individual, "activemq.prefetchSize:0")
	c := g.STOMP().Subscribe("0", "/queue/a", cumulative, "activemq.prefetchSize:2")
	c.Ack(c.ExpectAll("0", "1")[0])
	c.Ack(c.Expect("2"))
	c.ExpectAll("3", "4")
	g.STOMP().Subscribe("0", "/queue/a", "activemq.prefetchSize:1").ExpectAll("5", "6", "7")
}

func TestQueuePrefetchIsAThousandByDefault(t *testing.T) {
	g := start(t)
	sendAll(g.STOMP(), "/queue/a", numbers(0, 1002))
	g.STOMP().Subscribe("0", "/queue/a", individual).ExpectAll(numbers(0, 1000)...)
	g.STOMP().Subscribe("0", "/queue/a").ExpectAll("1000", "1001")
}

// Spring makes a queue for each browser session, and never deletes one.
func TestQueuesNeedNoDiskToCreateAndUnusedOnesAreRemoved(t *testing.T) {
	g := start(t, "[limits]", `idle_queue_timeout = "1s"`)
	c := g.STOMP().Subscribe("watched", "/queue/watched")
	c.Subscribe("0", "/queue/Consumer.A.VirtualTopic.x").Unsubscribe("0")
	c.Send("/queue/filled", "body")

	relay := g.STOMP()
	g.Disk.Hold()
	for _, session := range numbers(0, sized(20, 300)) {
		relay.Subscribe(session, "/queue/x-user"+session)
	}
	g.Disk.Release()
	relay.Disconnect()

	var page struct{ Items []gatewaytest.Destination }
	gatewaytest.Until(t, "the unused queues to go", func() bool {
		g.Get("/api/v1/destinations", &page)
		return !slices.ContainsFunc(page.Items, func(d gatewaytest.Destination) bool { return strings.Contains(d.Name, "x-user") })
	})
	for _, queue := range []string{"/queue/watched", "/queue/filled", "/queue/Consumer.A.VirtualTopic.x"} {
		if g.Destination(queue).Name == "" {
			t.Errorf("%s was removed, though it is in use", queue)
		}
	}
	c.Send("/queue/x-user7", "again")
	drain(t, g, "/queue/x-user7", "again")
}

func TestConfirmedStateSurvivesAStopAndACrash(t *testing.T) {
	for name, restart := range map[string]func(*gateway){"stop": func(g *gateway) {
		g.Stop()
		g.Start()
	}, "crash": (*gateway).Crash} {
		t.Run(name, func(t *testing.T) {
			g := start(t)
			large := strings.Repeat("\x00large", 200_000)
			c := g.STOMP()
			sendAll(c, "/queue/a", numbers(0, 6))
			c.Send("/queue/large", large)
			m := c.Subscribe("0", "/queue/a", individual, "activemq.prefetchSize:4").ExpectAll(numbers(0, 4)...)
			c.Ack(m[0])
			c.Ack(m[2])

			restart(g)
			g.STOMP().Send("/queue/a", "6")
			restart(g)
			again := drain(t, g, "/queue/a", "1", "3", "4", "5", "6")
			wantHeaders(t, again[0], "redelivered:true", "message-id:"+m[1].Get("message-id"), "timestamp:"+m[1].Get("timestamp"))
			wantNoHeaders(t, again[4], "redelivered")
			drain(t, g, "/queue/large", large)

			restart(g)
			drain(t, g, "/queue/a")
		})
	}
}

func TestStopKeepsAcknowledgementsThatAskedForNoReceipt(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	sendAll(c, "/queue/a", numbers(0, 2))
	c.Post("ACK", "", c.AckHeaders(c.Subscribe("0", "/queue/a", individual).ExpectAll("0", "1")[0])...)
	awaitDepth(t, g, "/queue/a", 1)
	g.Stop()
	wantError(t, c, "stop")
	g.Start()
	drain(t, g, "/queue/a", "1")
}
