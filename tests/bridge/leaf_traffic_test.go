package bridge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// This file has what clients do on the network that leaves starts.

// A place is a gateway, and what its clients write before a name of the leaf a, in STOMP's spelling.
type place struct {
	*node
	prefix string
}

func (p place) queue(name string) string { return "/queue/" + p.prefix + name }
func (p place) topic(name string) string { return "/topic/" + p.prefix + name }
func (p place) mqtt(name string) string  { return strings.ReplaceAll(p.prefix, ".", "/") + name }

// spreadTo is spread for gateways that differ in their names for a queue.
func (p place) spreadTo(t *testing.T, other place) {
	t.Helper()
	name := fmt.Sprint("probe.", probes.Add(1))
	probe := p.STOMP().Subscribe("probe", p.queue(name))
	awaitConsumers(t, other.node, other.queue(name), 1)
	other.Link("")
	probe.Disconnect()
}

// eachWay runs a test from the leaf a to its hub and to the gateway behind that, and from each of those to the leaf.
func eachWay(t *testing.T, test func(t *testing.T, n *network, from, to place)) {
	t.Parallel()
	for _, way := range []string{"ac", "ad", "ca", "da"} {
		t.Run(way, func(t *testing.T) {
			n := leaves(t)
			places := map[byte]place{'a': {n.a, ""}, 'c': {n.c, "fa."}, 'd': {n.d, "fa."}}
			test(t, n, places[way[0]], places[way[1]])
		})
	}
}

// expectSome requires these bodies, in any order.
func expectSome(t *testing.T, consumer *client, bodies ...string) {
	t.Helper()
	var got []string
	for range bodies {
		got = append(got, consumer.Message().Body)
	}
	slices.Sort(got)
	equal(t, "the bodies", fmt.Sprint(got), fmt.Sprint(slices.Sorted(slices.Values(bodies))))
}

func TestMQTTRequestAndResponseCrossALeafsPrefix(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *network, from, to place) {
		server := to.MQTTSession(mqtt5, "server").Subscribe(to.mqtt("ask/+"), 1)
		asker := from.MQTTSession(mqtt5, "asker").Subscribe(from.mqtt("answers/#"), 1)
		asker.Publish(from.mqtt("ask/7"), "question", 1, gatewaytest.ResponseTopic.Text(from.mqtt("answers/7")))
		request := server.Take("question")
		equal(t, "the topic", request.Topic, to.mqtt("ask/7"))
		equal(t, "the response topic", request.Properties.Text(gatewaytest.ResponseTopic), to.mqtt("answers/7"))
		server.Publish(to.mqtt("answers/7"), "answer", 0)
		equal(t, "the topic", asker.Take("answer").Topic, from.mqtt("answers/7"))
	})
}

func TestAReplyToANamedQueueCrossesALeafsPrefix(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *network, from, to place) {
		asker, server := from.STOMP().Subscribe("s", from.queue("answers")), to.STOMP().Subscribe("s", to.queue("ask.>"))
		asker.Send(from.queue("ask.7"), "question", "reply-to:"+from.queue("answers"))
		request := server.Expect("question")
		equal(t, "reply-to", request.Get("reply-to"), to.queue("answers"))
		server.Send(request.Get("reply-to"), "answer")
		asker.Expect("answer")
	})
}

func TestASharedSubscriptionCollectsAcrossALeafsPrefix(t *testing.T) {
	eachWay(t, func(t *testing.T, n *network, from, to place) {
		to.MQTTSession(mqtt5, "member").Subscribe("$share/g/"+to.mqtt("plant/#"), 1).Disconnect()
		n.cut(t, "ac")
		device := from.MQTT(mqtt5, "device")
		device.Publish(from.mqtt("plant/7"), "while cut", 1)
		n.restore(t, "ac")
		member := to.MQTTSession(mqtt5, "member")
		equal(t, "the topic", member.Take("while cut").Topic, to.mqtt("plant/7"))
		device.Publish(from.mqtt("plant/7"), marker, 1)
		member.Take(marker)
	})
}

func TestASharedSubscriptionWithMembersAtBothEndsGetsEachMessageOnce(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *network, from, to place) {
		from.MQTTSession(mqtt5, "absent").Subscribe("$share/g/"+from.mqtt("plant/#"), 1).Disconnect()
		member := to.MQTTSession(mqtt5, "member").Subscribe("$share/g/"+to.mqtt("plant/#"), 1)
		for _, body := range []string{"once", marker} {
			for _, at := range []place{from, to} {
				at.MQTT(mqtt5, "device").Publish(at.mqtt("plant/7"), body+at.prefix, 1)
				equal(t, "the topic", member.Take(body+at.prefix).Topic, to.mqtt("plant/7"))
			}
		}
	})
}

func TestOneSharedSubscriptionCollectsFromEveryLeaf(t *testing.T) {
	n := leaves(t)
	member := n.d.MQTTSession(mqtt5, "member").Subscribe("$share/g/+/plant/#", 1)
	for _, body := range []string{"once", marker} {
		for _, leaf := range []*node{n.a, n.b} {
			leaf.MQTT(mqtt5, "device").Publish("plant/7", body, 1)
			equal(t, "the topic", member.Take(body).Topic, "f"+leaf.Config.Name+"/plant/7")
		}
	}
}

func TestAConsumerQueueCollectsAcrossALeafsPrefix(t *testing.T) {
	const group, topic = "Consumer.G.VirtualTopic.T", "VirtualTopic.T"
	eachWay(t, func(t *testing.T, _ *network, from, to place) {
		consumer := to.STOMP().Subscribe("s", to.queue(group))
		to.spreadTo(t, from)
		from.spreadTo(t, to)
		for _, body := range []string{"once", marker} {
			for _, at := range []place{from, to} {
				at.STOMP().Send(at.topic(topic), body+at.prefix)
				consumer.Expect(body + at.prefix)
			}
		}
	})
}

func TestRetainedValuesAndClearingsCrossALeafsPrefixThroughRestarts(t *testing.T) {
	t.Parallel()
	for _, crashed := range "ac" {
		t.Run(string(crashed), func(t *testing.T) {
			eachWay(t, func(t *testing.T, n *network, from, to place) {
				device := from.MQTT(mqtt5, "device")
				device.Retain(from.mqtt("state/1"), "old", 1)
				device.Retain(from.mqtt("state/2"), "old", 1)
				watcher := to.MQTT(mqtt5, "watcher").Subscribe(to.mqtt("state/#"), 1)
				watcher.Take("old", "old")
				n.cut(t, "ac")
				device.Retain(from.mqtt("state/1"), "", 1)
				device.Retain(from.mqtt("state/2"), "new", 1)
				n.nodes[crashed].Crash()
				n.restore(t, "ac")
				n.await(t, "dc", "up")
				to.spreadTo(t, from)
				eventually(t, "only the new value", func() string { return retainedAt(to, "state/#") }, func(got string) bool { return got == "new " })
			})
		})
	}
}

// retainedAt returns the values with which a new subscriber is greeted.
func retainedAt(p place, filter string) (values string) {
	c := p.MQTT(mqtt5, "newcomer").Subscribe(p.mqtt(filter), 1)
	defer c.Disconnect()
	c.Publish(p.mqtt(strings.Replace(filter, "#", marker, 1)), marker, 1)
	for m := c.Message(); m.Payload != marker; m = c.Message() {
		values += m.Payload + " "
	}
	return values
}

func TestAClearingReachesAValueThatNobodyWantsAcrossALeafsPrefix(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *network, from, to place) {
		to.MQTT(mqtt5, "device").Retain(to.mqtt("state/1"), "old", 1)
		from.spreadTo(t, to)
		to.spreadTo(t, from)
		from.MQTT(mqtt5, "operator").Retain(from.mqtt("state/1"), "", 1)
		gatewaytest.Until(t, "the clearing", func() bool { return to.Status().Retained == 0 })
	})
}

func TestSelectorsKeepMessagesOffALeafsLink(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *network, from, to place) {
		const red = "selector:colour = 'red'"
		jobs, news := to.STOMP().Subscribe("s", to.queue("jobs"), red), to.STOMP().Subscribe("s", to.topic("news"), red)
		to.spreadTo(t, from)
		for _, colour := range []string{"blue", "red"} {
			from.STOMP().Send(from.queue("jobs"), colour, "colour:"+colour)
			from.STOMP().Send(from.topic("news"), colour, "colour:"+colour)
		}
		jobs.Expect("red")
		news.Expect("red")
		awaitDepth(t, from.node, from.queue("jobs"), 1)
		bridge := map[string]string{"a": "ac", "c": "ac", "d": "dc"}[from.Config.Name]
		awaitCrossed(t, from.node, bridge, 2)
	})
}

func TestAStreamCrossesALeafsLinkOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"up", "down"} {
		t.Run(way, func(t *testing.T) {
			n := leaves(t)
			from, to, crashed := place{n.a, ""}, place{n.d, "fa."}, []*node{n.c, n.a}
			ways := []gatewaytest.Way{out, back}
			if way == "down" {
				from, to = to, from
			}
			durable(to.node, to.topic("news")).Disconnect()
			for round := range 4 {
				news, jobs := durable(to.node, to.topic("news")), to.STOMP().Subscribe("s", to.queue("jobs"), individual)
				news.Disconnect()
				to.spreadTo(t, from)
				n.cables["ac"].Mute(ways[round%2])
				bodies := numbers(20*round, 20*round+20)
				from.STOMP().SendAll(from.topic("news"), bodies)
				from.STOMP().SendAll(from.queue("jobs"), bodies)
				awaitInDoubt(t, map[string]*node{"up": n.a, "down": n.c}[way], "ac")
				jobs.Close()
				crashed[round/2].Crash()
				n.cables["ac"].Cut()
				n.restore(t, "ac")
				news, jobs = durable(to.node, to.topic("news")), to.STOMP().Subscribe("s", to.queue("jobs"))
				expectOnly(news, from.node, from.topic("news"), bodies...)
				expectSome(t, jobs, bodies...)
				expectOnly(jobs, from.node, from.queue("jobs"))
				news.Disconnect()
				jobs.Disconnect()
			}
		})
	}
}

func TestALeafServesAloneThroughARestartAndCatchesUp(t *testing.T) {
	n := leaves(t)
	far := durable(n.d, "/topic/fa.news")
	durable(n.a, "/topic/cmd").Disconnect()
	n.cut(t, "ac")
	n.a.Crash()
	n.c.Crash()
	near := n.a.MQTTSession(mqtt5, "near").Subscribe("news", 1)
	n.a.STOMP().SendAll("/topic/news", numbers(0, 50))
	near.Take(numbers(0, 50)...)
	n.d.STOMP().SendAll("/topic/fa.cmd", numbers(0, 50))
	n.restore(t, "ac")
	expectOnly(far, n.a, "/topic/news", numbers(0, 50)...)
	expectOnly(durable(n.a, "/topic/cmd"), n.d, "/topic/fa.cmd", numbers(0, 50)...)
}

// sharingLeaves is leaves with no prefixes, and no preference for local consumers.
func sharingLeaves(t *testing.T) *network {
	t.Helper()
	return wire(t, "ac bc dc", settings{"*": "prefer_local = false", "ac": "leaf = true", "bc": "leaf = true"})
}

func TestEveryGatewayGetsOneCopyAmongLeaves(t *testing.T) { everyoneHearsOnce(t, sharingLeaves(t)) }

func TestEveryGatewayGetsOneCopyAmongLeavesOfLeaves(t *testing.T) {
	everyoneHearsOnce(t, wire(t, "ab bc dc", settings{"ab": "leaf = true", "bc": "leaf = true"}))
}

func TestLeavesTheHubAndTheNetworkShareAQueue(t *testing.T) {
	t.Parallel()
	for _, source := range "acd" {
		t.Run(string(source), func(t *testing.T) {
			n := sharingLeaves(t)
			var consumers []*client
			for _, g := range []*node{n.a, n.b, n.c, n.d} {
				consumers = append(consumers, subscribe(t, g, "/queue/jobs", n.a, n.b, n.c, n.d))
			}
			const count = 400
			n.nodes[source].STOMP().SendAll("/queue/jobs", numbers(0, count))
			for _, c := range consumers {
				c.Message()
			}
			for _, g := range n.nodes {
				awaitDepth(t, g, "/queue/jobs", 0)
			}
			for bridge := range n.cables {
				if l := n.c.Link(bridge); l.MessagesIn > 0 && l.MessagesOut > 0 {
					t.Errorf("messages have crossed both ways: %+v", l)
				}
			}
		})
	}
}

func TestAQueuesMessagesFollowItsOnlyConsumerAmongLeaves(t *testing.T) {
	n := sharingLeaves(t)
	n.a.STOMP().SendAll("/queue/jobs", numbers(0, 5))
	for _, g := range []*node{n.b, n.d, n.a} {
		leaver := g.STOMP().Subscribe("s", "/queue/jobs", individual)
		expectSome(t, leaver, numbers(0, 5)...)
		leaver.Close()
	}
	heir := n.c.STOMP().Subscribe("s", "/queue/jobs")
	expectSome(t, heir, numbers(0, 5)...)
	expectOnly(heir, n.a, "/queue/jobs")
}

func TestASlowConsumerBeyondAHubDrawsOnlyItsShare(t *testing.T) {
	eachWay(t, func(t *testing.T, _ *network, from, to place) {
		slow, other := to.STOMP().Subscribe("s", to.queue("jobs"), individual, prefetch1), to.STOMP().Subscribe("s", to.queue("other"))
		from.STOMP().SendAll(from.queue("jobs"), numbers(0, 500))
		slow.Ack(slow.Expect("0"))
		slow.Expect("1")
		for range 10 {
			expectOnly(other, from.node, from.queue("other"))
		}
		if left := from.Destination(from.queue("jobs")).Depth; left < 450 {
			t.Errorf("%d messages have left for a consumer that has taken 2", 500-left)
		}
	})
}

func TestALeafsFiltersAreInItsOwnNames(t *testing.T) {
	n := wire(t, "ac", settings{"ac": `leaf = true
remote_prefix = "fa/"
include = ["plant/#", "/queue/probe.>"]
exclude = ["plant/secret", "/queue/audit.private"]
static = ["/queue/audit.>", "/topic/alarms"]`})
	leaf, hub := place{n.a, ""}, place{n.c, "fa."}
	for _, ends := range [][2]place{{leaf, hub}, {hub, leaf}} {
		from, to := ends[0], ends[1]
		all := to.STOMP().Subscribe("s", "/topic/>")
		to.spreadTo(t, from)
		from.STOMP().Send(from.topic("office"), "barred")
		from.STOMP().Send(from.topic("plant.secret"), "barred")
		expectOnly(all, from.node, from.topic("plant.7"))
		awaitCrossed(t, from.node, "ac", 1)
		all.Disconnect()
		to.spreadTo(t, from)
	}
	for _, destination := range []string{"/queue/audit.private", "/topic/alarms", "/queue/audit.a"} {
		n.a.STOMP().Send(destination, "pushed")
	}
	awaitDepth(t, n.c, "/queue/fa.audit.a", 1)
	awaitCrossed(t, n.a, "ac", 3)
}

func TestAFullQueueAtTheHubHoldsALeafBack(t *testing.T) {
	n := wire(t, "ac", settings{
		"ac": "leaf = true\nremote_prefix = 'fa/'\nstatic = ['/queue/jobs']",
		"c":  "[[policy]]\nmatch = '/queue/fa.jobs'\nmax_bytes = '16KiB'\noverflow = 'reject'",
	})
	other, bodies := n.c.STOMP().Subscribe("s", "/queue/fa.other"), kibibytes(300)
	n.a.STOMP().SendAll("/queue/jobs", bodies)
	awaitDestination(t, n.c, "/queue/fa.jobs", "to be full", func(d gatewaytest.Destination) bool { return d.Bytes > 15<<10 })
	for range 10 {
		expectOnly(other, n.a, "/queue/other")
	}
	// A flow's first 32 messages need no credit.
	if depth := n.c.Destination("/queue/fa.jobs").Depth; depth > 16+32 {
		t.Errorf("a queue with room for 16 messages holds %d", depth)
	}
	expectOnly(n.c.STOMP().Subscribe("s", "/queue/fa.jobs"), n.a, "/queue/jobs", bodies...)
}

func TestAGatewaysOwnNamesStayOffALeafsLink(t *testing.T) {
	n := leaves(t)
	leaf, hub := place{n.a, ""}, place{n.c, "fa."}
	atHub := n.c.MQTT(mqtt5, "hub").Subscribe("fa/$SYS/#", 1).Subscribe("fa/ActiveMQ/Advisory/#", 1).Subscribe("fa/#", 1)
	atLeaf := n.a.MQTT(mqtt5, "leaf").Subscribe("$SYS/broker/made-up", 1).Subscribe("ActiveMQ/Advisory/MadeUp", 1).Subscribe("down", 1)
	hub.spreadTo(t, leaf)
	leaf.spreadTo(t, hub)
	n.a.MQTT(mqtt5, "device").Publish("up", marker, 1)
	atHub.Take(marker)
	publisher := n.c.MQTT(mqtt5, "publisher")
	publisher.Publish("fa/$SYS/broker/made-up", "not an event", 1)
	publisher.Publish("fa/ActiveMQ/Advisory/MadeUp", "not an advisory", 1)
	publisher.Publish("fa/down", marker, 1)
	atLeaf.Take(marker)
}

func TestNamesCrossTwoPrefixesToALeafOfALeaf(t *testing.T) {
	n := wire(t, "ab bc dc", settings{"ab": "leaf = true\nremote_prefix = 'line/'", "bc": "leaf = true\nremote_prefix = 'site/'"})
	inner, outer := place{n.a, ""}, place{n.d, "site.line."}
	for _, ends := range [][2]place{{inner, outer}, {outer, inner}} {
		from, to := ends[0], ends[1]
		server, asker := to.STOMP().Subscribe("s", to.queue("ask")), from.STOMP().Subscribe("r", "/temp-queue/r")
		asker.Send(from.queue("ask"), "question", "reply-to:/temp-queue/r")
		server.Send(server.Expect("question").Get("reply-to"), "answer")
		asker.Expect("answer")
		server.Disconnect()
		to.spreadTo(t, from)

		topic := "state/" + from.Config.Name
		from.MQTT(mqtt5, "device").Retain(from.mqtt(topic), "on", 1)
		to.MQTT(mqtt5, "watcher").Subscribe(to.mqtt(topic), 1).Take("on")
	}
}

func TestARequestBetweenLeavesGetsItsReply(t *testing.T) {
	n := sharingLeaves(t)
	server, asker := n.b.STOMP().Subscribe("s", "/queue/ask"), n.a.STOMP().Subscribe("r", "/temp-queue/r")
	asker.Send("/queue/ask", "question", "reply-to:/temp-queue/r")
	server.Send(server.Expect("question").Get("reply-to"), "answer")
	asker.Expect("answer")
}

func TestAConsumerAtTheHubCannotTakeALeafsBacklog(t *testing.T) {
	n := leaves(t)
	far := durable(n.d, "/topic/fa.news")
	n.c.STOMP().Subscribe("s", "/queue/fa.$bridge.>").Subscribe("t", "/queue/fa.$bridge.to.c.topic.news")
	place{n.c, "fa."}.spreadTo(t, place{n.a, ""})
	n.cut(t, "ac")
	n.a.STOMP().SendAll("/topic/news", numbers(0, 200))
	n.restore(t, "ac")
	expectOnly(far, n.a, "/topic/news", numbers(0, 200)...)
}

func TestANameThatIsReservedAtALeafDoesNotBreakItsLink(t *testing.T) {
	n := leaves(t)
	near := n.a.MQTTSession(mqtt5, "near").Subscribe("#", 1)
	publisher := n.c.MQTT(mqtt5, "publisher")
	for _, topic := range []string{"fa", "fa/", "fa/$queue/jobs", "fa/$share/g/x", "fa/$temp/a/1/r", "fa/$SYS/x"} {
		publisher.Publish(topic, "odd", 1)
		publisher.Retain(topic, "", 1)
	}
	publisher.Publish("fa/down", marker, 1)
	near.Take(marker)
}

func TestALeafsTopicThatThePrefixMakesTooLongDoesNotBreakItsLink(t *testing.T) {
	n := leaves(t)
	far, device := n.d.MQTTSession(mqtt5, "far").Subscribe("fa/#", 1), n.a.MQTT(mqtt5, "device")
	device.Publish(strings.Repeat("x", 65535), "too long", 1)
	device.Publish("up", marker, 1)
	far.Take(marker)
	awaitCrossed(t, n.a, "ac", 1)
}

func TestLeavesThatShareNamesShareRetainedValues(t *testing.T) {
	n := sharingLeaves(t)
	device := n.a.MQTT(mqtt5, "device")
	device.Retain("state/door", "open", 1)
	wantRetained(t, n.b, n.a, "state/door", "open")
	watcher := watch(n.b)
	watcher.Take("open")
	n.cut(t, "bc")
	device.Retain("state/door", "", 1)
	n.restore(t, "bc")
	watcher.Take("")
	for _, g := range n.nodes {
		gatewaytest.Until(t, "the clearing at "+g.Config.Name, func() bool { return g.Status().Retained == 0 })
	}
}
