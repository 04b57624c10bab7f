package format_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// check finds all that generate left in the stores. It must hold for every archive.
// bridged is what the subscriber at far is still to get.
func check(t *testing.T, store storeFlag, gateways, bridged []string) {
	p := startPair(t, store)
	awaitGarbageCollection(t, p.near)
	p.checkQueues()
	p.checkConsumerQueues()
	p.checkSubscriptions()
	p.checkRetained()
	p.checkExchanges()
	p.checkTimed()
	hasAdditions := slices.Contains(gateways, single)
	if hasAdditions {
		p.session("late", nil).Take("fetched late") // with the link still down
	}
	p.checkBridged(bridged)
	if hasAdditions {
		p.checkRivalValues()
		checkSingle(t, store)
	}
	if slices.Contains(gateways, jms) {
		checkJMS(t, store, slices.Equal(bridged, bridgedOnce))
	}
	if slices.Contains(gateways, identity) {
		checkIdentity(t, store)
	}
}

var (
	bridgedOnce = []string{"crossed", "unacknowledged", "lost on the way", "held"}
	// A restored store has a new identity, so what was in doubt is sent again.
	bridgedAfterRestore = []string{"crossed", "unacknowledged", "unacknowledged", "lost on the way", "held"}
)

// awaitGarbageCollection comes first, so that the other checks miss whatever the garbage collector takes in error.
func awaitGarbageCollection(t *testing.T, g *gatewaytest.Process) {
	file := filepath.Join(t.TempDir(), "backup")
	gatewaytest.Until(t, "the garbage collector to finish", func() bool {
		operate(t, g, "backup", file)
		held := kindsInBackup(t, file)
		return !held.has(t, "SpaceTombstone") && !held.has(t, "SpaceRelease") && !held.has(t, "SpacePart")
	})
}

// expectOnly requires a queue to hold these messages, and after them one that is sent now.
func expectOnly(g *gatewaytest.Process, queue string, bodies ...string) (*gatewaytest.STOMP, []gatewaytest.STOMPFrame) {
	c := g.STOMP().Subscribe("s", queue, individual)
	messages := c.ExpectAll(bodies...)
	c.Send(queue, marker)
	c.Expect(marker)
	return c, messages
}

func (p *pair) checkQueues() {
	t := p.t
	equal(t, "the depth of /queue/work", p.near.Depth("/queue/work"), 3)
	c, work := expectOnly(p.near, "/queue/work", "refused", "delivered", "untouched")
	equal(t, "the delivery-count of the refused message", work[0].Get("delivery-count"), "4")
	equal(t, "the delivery-count of the delivered message", work[1].Get("delivery-count"), "2")
	equal(t, "whether the untouched message is redelivered", work[2].Get("redelivered") == "true", false)
	c.Nack(work[0]) // its third refusal
	_, dead := expectOnly(p.near, "/queue/DLQ.work", "dead", "refused")
	equal(t, "original-destination", dead[0].Get("original-destination"), "/queue/work")

	expectOnly(p.near, "/queue/urgent", "priority 9", "priority 4", "priority 0")
	expectOnly(p.near, "/queue/large", largeBody)
	expectOnly(p.near, "/queue/last", "only in the journal")
	_, full := expectOnly(p.near, "/queue/headers", "\x00\xff")
	for header, want := range map[string]string{
		"content-type": "application/octet-stream", "correlation-id": "7", "reply-to": "/queue/answers",
		"colour": "red", "priority": "7", "expires": "7258118400000",
	} {
		equal(t, header, full[0].Get(header), want)
	}
}

func (p *pair) checkConsumerQueues() {
	p.near.STOMP().Send("/topic/VirtualTopic.Orders", "still collected")
	expectOnly(p.near, "/queue/Consumer.A.VirtualTopic.Orders", "order", "still collected")
	expectOnly(p.near, "/queue/Consumer.B.VirtualTopic.Orders", sharedBody, "order", "still collected")
	expectOnly(p.near, "/queue/Consumer.Deleted.VirtualTopic.Orders")
}

func (p *pair) checkSubscriptions() {
	c := p.near.STOMP()
	c.Send("/topic/news.3", "new and blue", "colour:blue")
	c.Send("/topic/news.4", "new and red", "colour:red")
	p.durableAtNear().ExpectAll("red news", "new and red")
	p.session("member", nil).Take("red news", "blue news", "new and blue", "new and red")

	absent := p.session("absent", nil)
	equal(p.t, "session present", absent.Connack.SessionPresent, true)
	first, last := absent.Take("red news"), absent.Take("blue news", "new and blue", "new and red")
	equal(p.t, "the retain flag as published", first.Retain, true)
	for _, m := range []gatewaytest.Packet{first, last} {
		ids := m.Properties.All(gatewaytest.SubscriptionID)
		equal(p.t, "whether "+m.Payload+" has its subscription identifier", len(ids) == 1 && ids[0].Number == 42, true)
	}
}

func (p *pair) checkRetained() {
	c := p.device().Subscribe("state/#", 1)
	equal(p.t, "whether the lasting value has its expiry", c.Take("lasting").Properties.Has(gatewaytest.MessageExpiry), true)
	equal(p.t, "the retain flag", c.Take(longValue, "new").Retain, true)
	c.Publish("state/marker", marker, 1)
	c.Take(marker)
	c.Subscribe("far/state", 1).Take("copied") // with the link still down
}

func (p *pair) checkExchanges() {
	c := p.session("exact", nil)
	release := c.Next()
	equal(p.t, "the first packet", release.Type, gatewaytest.Pubrel)
	equal(p.t, "its id", release.ID, 1)
	again := c.Expect("sent")
	equal(p.t, "the id of the message that was sent before", again.ID, 2)
	equal(p.t, "its DUP flag", again.Dup, true)

	c.Post(gatewaytest.Packet{Type: gatewaytest.Publish, ID: 7, QoS: 2, Dup: true, Topic: "$queue/once", Payload: "once"})
	c.Await(gatewaytest.Pubrec, 7)
	expectOnly(p.near, "/queue/once", "once")
}

func (p *pair) checkTimed() {
	expectOnly(p.near, "/queue/will.connected", "connected")
	expectOnly(p.near, "/queue/will.soon", "soon")
	distant, _ := expectOnly(p.near, "/queue/will.distant")
	p.near.MQTT(mqtt5, gatewaytest.Hello{ID: "distant"}) // the session's end makes its will due
	distant.Expect("distant")

	expectOnly(p.near, "/queue/delayed", "soon", "soon")
	gatewaytest.Until(p.t, "an expiry with no consumer", func() bool { return p.near.Depth("/queue/expiring") == 1 })
	expectOnly(p.near, "/queue/expiring", "never")
}

func (p *pair) checkBridged(bridged []string) {
	c := p.near.STOMP()
	c.Send("/topic/bridged", "for remembered demand")
	p.cable.Restore()
	remote := p.durableAtFar()
	remote.ExpectAll(bridged...)
	remote.Expect("for remembered demand")
	c.Send("/topic/bridged", marker)
	remote.Expect(marker)
	expectOnly(p.far, "/queue/static", "held")
}
