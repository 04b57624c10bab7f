package admin_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// trace returns the stops by their names.
func (o *operator) trace(destination string, pairs ...string) map[string]object {
	o.t.Helper()
	stops := map[string]object{}
	for _, stop := range get[pageOf[object]](o, "trace", append(pairs, "destination", destination)...).Items {
		if stops[stop["name"].(string)] != nil {
			o.t.Errorf("the trace of %s has %s twice", destination, stop["name"])
		}
		stops[stop["name"].(string)] = stop
	}
	return stops
}

// traced requires the stop whose name holds some text to get the message or not, for a reason.
func traced(t *testing.T, stops map[string]object, text string, gets bool, reason string) {
	t.Helper()
	for name, stop := range stops {
		if name == text || len(text) > 1 && strings.Contains(name, text) {
			has(t, stop, object{"gets": gets, "reason": reason})
			return
		}
	}
	t.Errorf("no stop is %s, in %v", text, stops)
}

func TestTraceOfATopic(t *testing.T) {
	g, o := start(t, "")
	const topic, group = "/topic/VirtualTopic.T", "/queue/Consumer.A.VirtualTopic.T"
	picky := g.STOMP().Subscribe("1", topic, "selector:colour = 'red'")
	picky.Subscribe("2", group).Unsubscribe("2")
	g.MQTTSession(mqtt5, "away").Subscribe("VirtualTopic/T", 0).Subscribe("VirtualTopic/#", 1).Subscribe("+/T", 0).Disconnect()
	device := g.MQTT(mqtt5, "device").Subscribe("#", 0).Subscribe("+/T", 0)

	stops := o.trace(topic, "header", "colour:red")
	same(t, "the number of stops", len(stops), 4)
	traced(t, stops, picky.Conn.LocalAddr().String(), true, "")
	traced(t, stops, "device", true, "")
	traced(t, stops, "away", true, "waits")
	traced(t, stops, group, true, "waits")
	stops = o.trace(topic, "persistent", "false")
	traced(t, stops, picky.Conn.LocalAddr().String(), false, "selector")
	traced(t, stops, "away", false, "offline")
	traced(t, stops, group, true, "waits")

	picky.Send(topic, "plain", "persistent:false")
	picky.Send(topic, "red", "colour:red")
	picky.Expect("red")
	device.Take("plain", "red")
	g.MQTTSession(mqtt5, "away").Take("red")
	same(t, "the consumer queue", o.bodies(group), []string{"plain", "red"})
	o.refused("trace?destination=/topic/a.*", nil, 400, "wildcard")
	o.refused("trace?destination=q&header=x", nil, 400, "NAME:VALUE")
}

func TestTraceOfAQueue(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/tight'\nmax_bytes = '64KiB'")
	traced(t, o.trace("q"), "/queue/q", true, "waits")
	same(t, "the queue that was only traced", o.destination("q"), nil)
	address := func(c *gatewaytest.STOMP) string { return c.Conn.LocalAddr().String() }
	picky, plain := g.STOMP().Subscribe("1", "/queue/>", "selector:a = 1"), g.STOMP()
	traced(t, o.trace("q"), address(picky), false, "selector")
	traced(t, o.trace("q", "header", "a:1"), "/queue/q", true, "")

	plain.Subscribe("1", "/queue/q", "activemq.exclusive:true", individual, "activemq.prefetchSize:1")
	traced(t, o.trace("q", "header", "a:1"), address(picky), false, "exclusive")
	picky.Send("/queue/q", "one", "a:1")
	plain.Expect("one")
	traced(t, o.trace("q"), address(plain), true, "waits")

	plain.Send("/queue/tight", strings.Repeat("x", 63<<10))
	traced(t, o.trace("tight", "header", "a:"+strings.Repeat("x", 2<<10)), "/queue/tight", false, "full")
	o.refused("trace?destination=/queue/$temp.trestle.x.y", nil, 400, "is gone")
}

// A site is one gateway of a network.
type site struct {
	*gatewaytest.Node
	api   *operator
	cable *gatewaytest.Cable // that leads to it
}

// startSite starts one that dials others, with the same options for each.
func startSite(t *testing.T, name, options string, dials ...*site) *site {
	t.Helper()
	toml := ""
	for _, peer := range dials {
		toml += gatewaytest.Bridge(name+peer.Config.Name, options, peer.cable)
	}
	s := &site{Node: gatewaytest.StartNode(t, name, toml)}
	s.api, s.cable = operate(t, s.Gateway), gatewaytest.NewCable(t).Plug(s.BridgeAddr)
	for _, peer := range dials {
		until(t, "the link", func() bool { return s.Link(name+peer.Config.Name).State == "up" })
	}
	return s
}

func (s *site) awaitTrace(t *testing.T, destination, gateway string, gets bool, reason string, pairs ...string) object {
	t.Helper()
	var stop object
	defer func() { has(t, stop, object{"kind": "gateway", "gets": gets, "reason": reason}) }()
	until(t, "the trace of "+destination, func() bool {
		stop = s.api.trace(destination, pairs...)[gateway]
		return stop["reason"] == reason && stop["gets"] == gets
	})
	return stop
}

func TestTraceAlongAChain(t *testing.T) {
	t.Parallel()
	d := startSite(t, "d", "")
	c := startSite(t, "c", "", d)
	b := startSite(t, "b", "exclude = ['/topic/t.secret']", c)
	a := startSite(t, "a", "network_ttl = 2", b)
	atC, atD := c.STOMP("client-id:c"), d.STOMP().Subscribe("1", "/topic/t.>")
	atC.Subscribe("1", "/topic/t.>", "selector:skip IS NULL", "activemq.subscriptionName:s")

	a.awaitTrace(t, "/topic/t.open", "c", true, "")
	a.awaitTrace(t, "/topic/t.open", "b", false, "no_demand")
	a.awaitTrace(t, "/topic/t.open", "c", false, "selector", "header", "skip:1")
	a.awaitTrace(t, "/topic/t.open", "d", false, "out_of_hops")
	same(t, "the bridge is named", strings.Contains(a.awaitTrace(t, "/topic/t.secret", "c", false, "excluded")["detail"].(string), "bridge bc"), true)
	b.awaitTrace(t, "/topic/t.open", "d", true, "")
	sender := a.STOMP()
	sender.Send("/topic/t.secret", "excluded")
	sender.Send("/topic/t.open", "skipped", "skip:1")
	sender.Send("/topic/t.open", "for c")
	atC.Expect("for c")
	b.STOMP().Send("/topic/t.open", marker)
	atC.Expect(marker)
	atD.Expect(marker)
	until(t, "one message to have left a", func() bool { return a.Link("ab").MessagesOut == 1 })

	c.cable.Cut()
	same(t, "it would wait", strings.Contains(a.awaitTrace(t, "/topic/t.open", "c", false, "link_down")["detail"].(string), "would wait"), true)
	same(t, "a transient one would", strings.Contains(a.api.trace("/topic/t.open", "persistent", "false")["c"]["detail"].(string), "would wait"), false)
	until(t, "b to point the link out", func() bool { return slices.Equal(b.api.alerts()["link_down"], []string{"bc"}) })
	network := get[struct{ Edges []object }](a.api, "network")
	for _, e := range network.Edges {
		if e["from"] == "a" || e["from"] == "b" {
			same(t, "whether an edge is down", e["state"] == "down", e["bridge"] == "bc")
		}
	}
	sender.Send("/topic/t.open", "waited")
	c.cable.Restore()
	atC.Expect("waited")
}

func TestTraceOfQueuesAcrossBridges(t *testing.T) {
	t.Parallel()
	b, c := startSite(t, "b", ""), startSite(t, "c", "")
	a := startSite(t, "a", "duplex = false\nexclude = ['/queue/Consumer.X.>']\nstatic = ['/queue/pushed']", b, c)
	b.awaitTrace(t, "q", "a", false, "one_way")
	a.awaitTrace(t, "pushed", "b", true, "queue")
	atA, atB, atC := a.STOMP(), b.STOMP().Subscribe("q", "/queue/q", "selector:skip IS NULL"), c.STOMP()
	a.awaitTrace(t, "q", "b", true, "queue")
	a.awaitTrace(t, "q", "b", false, "selector", "header", "skip:1")
	a.awaitTrace(t, "q", "c", false, "no_demand")
	atA.Send("/queue/q", "remote")
	atB.Expect("remote")
	atA.Subscribe("q", "/queue/q", "activemq.exclusive:true")
	a.awaitTrace(t, "q", "b", false, "exclusive")

	atB.Subscribe("a", "/queue/Consumer.A.VirtualTopic.A")
	a.awaitTrace(t, "/topic/VirtualTopic.A", "b", true, "queue")
	atA.Send("/topic/VirtualTopic.A", "through the queue")
	atB.Expect("through the queue")

	// No link carries group X's queue, so just one of its owners is sent the topic.
	atC.Subscribe("x", "/queue/Consumer.X.VirtualTopic.X")
	a.awaitTrace(t, "/topic/VirtualTopic.X", "c", true, "")
	atB.Subscribe("x", "/queue/Consumer.X.VirtualTopic.X")
	a.awaitTrace(t, "/topic/VirtualTopic.X", "b", true, "")
	traced(t, a.api.trace("/topic/VirtualTopic.X"), "c", false, "no_demand")
	atA.Send("/topic/VirtualTopic.X", "once")
	atB.Expect("once")

	atB.Subscribe("r", "/temp-queue/r").Send("/queue/service", "request", "reply-to:/temp-queue/r")
	reply := b.STOMP().Subscribe("s", "/queue/service").Expect("request").Get("reply-to")
	same(t, "the stops of a reply", len(a.api.trace(reply)), 2)
	traced(t, a.api.trace(reply), "b", true, "")
	atA.Send(reply, "reply")
	atB.Expect("reply")
}

func TestTraceOfSubscribersWithAMaximumPacketSize(t *testing.T) {
	g, o := start(t, "")
	long, sender := strings.Repeat("x", 200), g.STOMP()
	small := g.MQTT(mqtt5, "small", gatewaytest.MaximumPacketSize.Number(100)).Subscribe("t", 1).Subscribe("$queue/q", 1)
	g.MQTT(mqtt5, "roomy").Subscribe("t", 1)
	for _, destination := range []string{"/topic/t", "/queue/q"} {
		stops := o.trace(destination)
		traced(t, stops, "small", true, "packet_size")
		explains(t, stops, "small", "at most 100 bytes")
		traced(t, o.trace(destination, "header", "a:"+long), "small", false, "packet_size")
	}
	traced(t, o.trace("/topic/t", "header", "a:"+long), "roomy", true, "")
	explains(t, o.trace("/queue/q"), "/queue/q", "too large")
	traced(t, o.trace("/queue/q", "header", "a:"+long), "/queue/q", true, "waits")

	for _, destination := range []string{"/topic/t", "/queue/q"} {
		sender.Send(destination, "long header", "a:"+long)
		sender.Send(destination, long)
		sender.Send(destination, "fits")
		small.Take("fits")
	}
}

func TestTraceOfAMessageThatExpires(t *testing.T) {
	g, o := start(t, `
		[[policy]]
		match = "/queue/brief"
		default_ttl = "90s"
		[[forward]]
		from = "/queue/in"
		to = ["/queue/brief"]`)
	explains(t, o.trace("brief"), "/queue/brief", "expire after 1m30s")
	forwarded := get[pageOf[object]](o, "trace", "destination", "in").Items
	explains(t, map[string]object{"the copy": forwarded[len(forwarded)-1]}, "the copy", "expire after 1m30s")
	inAnHour := strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10)
	explains(t, o.trace("q", "header", "expires:"+inAnHour), "/queue/q", "expire after")
	has(t, o.trace("q")["/queue/q"], object{"detail": "the queue does not exist yet, and would be made"})

	picky := g.STOMP().Subscribe("1", "/queue/brief", "selector:JMSExpiration > 0")
	traced(t, o.trace("brief"), picky.Conn.LocalAddr().String(), true, "")
	picky.Send("/queue/brief", "mortal")
	picky.Expect("mortal")
}

func TestTraceOfAScheduledMessage(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/tight'\nmax_bytes = '64KiB'")
	const noLocal, delay = 4, "AMQ_SCHEDULED_DELAY:60000"
	device := g.MQTT(mqtt5, "device").Subscribe("t", 1|noLocal)
	for _, header := range []string{delay, "AMQ_SCHEDULED_CRON:0 0 * * *"} {
		stops := o.trace("/topic/t", "header", header, "sender", "device")
		traced(t, stops, "device", true, "waits")
		explains(t, stops, "device", "scheduled")
	}
	device.Publish("t", "its own", 1, gatewaytest.User("AMQ_SCHEDULED_DELAY", "1"))
	device.Take("its own")
	traced(t, o.trace("/topic/t", "header", "AMQ_SCHEDULED_DELAY:0"), "device", true, "")
	o.refused("trace?destination=q&header=AMQ_SCHEDULED_DELAY:soon", nil, 400, "whole number")

	sender, padding := g.STOMP(), "a:"+strings.Repeat("x", 2<<10)
	sender.Send("/queue/tight", strings.Repeat("x", 63<<10))
	traced(t, o.trace("tight", "header", padding, "header", delay), "/queue/tight", true, "waits")
	sender.Send("/queue/tight", "accepted", padding, delay)
}

// explains requires that the stop whose name holds some text has a phrase in its detail.
func explains(t *testing.T, stops map[string]object, text, phrase string) {
	t.Helper()
	for name, stop := range stops {
		if strings.Contains(name, text) && strings.Contains(stop["detail"].(string), phrase) {
			return
		}
	}
	t.Errorf("no stop of %s says %q, in %v", text, phrase, stops)
}
