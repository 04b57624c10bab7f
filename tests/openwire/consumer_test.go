package openwire_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func redeliveries(dispatches []gt.OpenWireFrame) (counts []int32) {
	for _, d := range dispatches {
		counts = append(counts, d.Redeliveries)
	}
	return counts
}

func TestEveryKindOfAcknowledgement(t *testing.T) {
	for name, tc := range map[string]struct {
		kind       gt.AckKind
		left, dead []string
	}{
		"standard":    {gt.AckStandard, []string{"3"}, nil},
		"individual":  {gt.AckIndividual, []string{"1", "3"}, nil},
		"delivered":   {gt.AckDelivered, []string{"1", "2", "3"}, nil},
		"redelivered": {gt.AckRedelivered, []string{"1", "2", "3"}, nil},
		"poison":      {gt.AckPoison, []string{"3"}, []string{"1", "2"}},
		"expired":     {gt.AckExpired, []string{"3"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t)
			c := g.OpenWire()
			c.Send(queue, "1", "2", "3")
			c.Subscribe(queue, 10)
			c.Request(c.MessageAck(tc.kind, 0, c.Expect("1", "2", "3")[:2]...))
			c.Logout()
			drain(g, queue, tc.left...)
			gt.Until(t, "the dead letters", func() bool { return g.Destination("/queue/DLQ.a").Depth == len(tc.dead) })
			drain(g, "queue://DLQ.a", tc.dead...)
		})
	}
}

func TestPrefetchBoundsWhatTheProgramHasNotSeen(t *testing.T) {
	c := start(t).OpenWire()
	c.Send(queue, "1", "2", "3", "4", "5")
	c.Subscribe(queue, 2)
	got := c.Expect("1", "2")
	c.Quiet()
	c.Post(c.MessageAck(gt.AckStandard, 0, got[0]))
	c.Expect("3")
	c.Quiet()
	c.Post(c.MessageAck(gt.AckDelivered, 0, got[1]))
	c.Expect("4")
	c.Quiet()
}

func TestPrefetchOf0GetsOneMessageForEachPull(t *testing.T) {
	c := start(t).OpenWire()
	s := c.Subscribe(queue, 0)
	for _, timeout := range []int64{-1, 1} {
		c.Post(s.MessagePull(timeout))
		c.ExpectNull()
	}
	c.Send(queue, "1", "2")
	c.Quiet()
	for _, text := range []string{"1", "2"} {
		c.Post(s.MessagePull(-1))
		c.Expect(text)
		c.Quiet()
	}
	c.Post(s.MessagePull(0))
	c.Send(queue, "3", "4")
	c.Expect("3")
	c.Quiet()
}

func TestBrowserTakesNothing(t *testing.T) {
	g := start(t)
	c := g.OpenWire()
	c.Send(queue, "1", "2", "3")
	s := c.Consumer(queue, 2)
	s.Browser = true
	c.Request(c.ConsumerInfo(s))
	got := c.Expect("1", "2")
	c.Quiet()
	c.Post(c.MessageAck(gt.AckStandard, 0, got...))
	c.Expect("3")
	c.ExpectNull()
	equal(t, "redeliveries", redeliveries(drain(g, queue, "1", "2", "3")), []int32{0, 0, 0})
}

func TestMessageThatWasOnlyPrefetchedIsNotRedelivered(t *testing.T) {
	g := start(t)
	c := g.OpenWire()
	c.Send(queue, "1", "2", "3")
	s := c.Subscribe(queue, 10)
	c.Request(s.RemoveInfo(c.Expect("1", "2", "3")[0].BrokerSequence))
	c.Subscribe(queue, 10)
	equal(t, "redeliveries after a close", redeliveries(c.Expect("1", "2", "3")), []int32{1, 0, 0})
	// A lost connection does not say what its program has seen.
	c.Drop()
	equal(t, "redeliveries after a loss", redeliveries(drain(g, queue, "1", "2", "3")), []int32{2, 1, 1})
}

func TestDurableSubscriptionOutlastsARestart(t *testing.T) {
	g := start(t)
	subscribe := func() *gt.OpenWire {
		c := negotiate(t, g).Connect(gt.JMSLogin{ClientID: "app"})
		s := c.Consumer("topic://a.*", 10)
		s.Durable = "audit"
		c.Request(c.ConsumerInfo(s))
		return c
	}
	subscribe().Logout()
	g.OpenWire().Send("topic://a.b", "kept")
	g.Crash()
	equal(t, "the destination", subscribe().Expect("kept")[0].Message.Destination, "topic://a.b")
}

func TestNoLocalConsumerSkipsItsConnectionsMessages(t *testing.T) {
	g := start(t)
	c := g.OpenWire()
	s := c.Consumer("topic://a", 10)
	s.NoLocal = true
	c.Request(c.ConsumerInfo(s))
	c.Send("topic://a", "own")
	g.OpenWire().Send("topic://a", marker)
	c.Expect(marker)
}

func TestTemporaryQueueCarriesRepliesUntilItIsDeleted(t *testing.T) {
	g := start(t)
	asker, service := g.OpenWire(), g.OpenWire()
	advisories := service.Consumer("topic://ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic", 1000)
	advisories.Session = -1
	service.Request(service.ConsumerInfo(advisories))

	replies := "temp-queue://" + asker.ID + ":1"
	service.Refused(service.DestinationInfo(replies, false), invalidDestination, "not one of this connection's")
	asker.Request(asker.DestinationInfo(replies, false))
	equal(t, "the advised destination", service.Await(gt.MessageDispatch).Advised, replies)
	service.Refused(service.ConsumerInfo(service.Consumer(replies, 1)), invalidDestination, "another connection's")
	s := asker.Subscribe(replies, 10)

	request := gt.Text(queue, "question")
	request.ReplyTo = replies
	asker.Request(asker.Message(request))
	service.Send(drain(g, queue, "question")[0].Message.ReplyTo, "answer")
	equal(t, "the reply's destination", asker.Expect("answer")[0].Message.Destination, replies)

	asker.Request(asker.Message(request))
	stomp := g.STOMP().Subscribe("0", "/queue/a")
	stomp.Send(stomp.Expect("question").Get("reply-to"), "from STOMP")
	equal(t, "the reply from STOMP", asker.Await(gt.MessageDispatch).Message.Content, "from STOMP")

	asker.Request(s.RemoveInfo(-1))
	asker.Request(asker.DestinationInfo(replies, true))
	advisory := service.Await(gt.MessageDispatch)
	equal(t, "the advisory", []any{advisory.Advised, advisory.Removed}, []any{replies, true})
	asker.Refused(asker.ConsumerInfo(asker.Consumer(replies, 1)), invalidDestination, "deleted")
}
