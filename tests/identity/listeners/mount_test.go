package listeners_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// startMounted runs a gateway whose MQTT and STOMP listeners have the mount site/, and whose WebSocket listener has none.
func startMounted(t *testing.T) *gt.Gateway {
	t.Helper()
	t.Parallel()
	return gt.StartIn(t, t.TempDir(), listen("mqtt?mount=site/", "stomp?mount=site/", "ws", "http"))
}

func unmounted(t *testing.T, g *gt.Gateway) *gt.STOMP {
	t.Helper()
	return stompOverWebSocket(t, dial(t, g.AddrOf("ws")), nil).Connect()
}

func TestMountHoldsForTopicsRetainedValuesAndWills(t *testing.T) {
	g := startMounted(t)
	outside := unmounted(t, g).Subscribe("1", "/topic/site.a.>")
	for _, version := range []gt.MQTTVersion{gt.MQTT311, gt.MQTT5} {
		inside := g.MQTT(version, "reader").Subscribe("#", 1)
		outside.Send("/topic/site", "the bare prefix", "persistent:true")
		outside.Send("/topic/a.b", "outside the mount")
		outside.Send("/topic/site.a.b", "shared")
		equal(t, "the mounted topic", inside.Take("shared").Topic, "a/b")
		equal(t, "the whole topic", outside.Expect("shared").Get("destination"), "/topic/site.a.b")
		inside.Disconnect()
	}
	outside.Send("/topic/site", "the bare prefix", "retain:true")
	mqtt(t, g, gt.Hello{ID: "device", Will: &gt.Packet{Topic: "a/will", Payload: "gone", Retain: true, QoS: 1}}).Drop()
	equal(t, "the will's topic", outside.Expect("gone").Get("destination"), "/topic/site.a.will")
	late := g.MQTT(gt.MQTT5, "late").Subscribe("#", 1)
	equal(t, "the retained topic", late.Take("gone").Topic, "a/will")
	late.Quiet()
}

func TestMountHoldsForQueuesAndGroups(t *testing.T) {
	g := startMounted(t)
	inside, outside := g.STOMP(), unmounted(t, g)
	inside.Request("BEGIN", "", "transaction:t")
	inside.Send("/queue/jobs", "committed", "transaction:t")
	inside.Request("COMMIT", "", "transaction:t")
	browser := g.STOMP().Subscribe("1", "/queue/jobs", "browser:true")
	equal(t, "the browsed queue", browser.Expect("committed").Get("destination"), "/queue/jobs")
	equal(t, "the end of browsing", browser.Message().Get("browser"), "end")
	outside.Subscribe("1", "/queue/site.jobs").Expect("committed")
	inside.Send("/queue/jobs", "delayed", "AMQ_SCHEDULED_DELAY:1")
	outside.Expect("delayed")

	inside.Subscribe("1", "/queue/work.*")
	outside.Send("/queue/work.a", "outside the mount")
	outside.Send("/queue/site.work.a", "wildcard")
	equal(t, "the queue", inside.Expect("wildcard").Get("destination"), "/queue/work.a")

	inside.Subscribe("2", "/queue/Consumer.A.VirtualTopic.orders")
	outside.Send("/topic/VirtualTopic.orders", "outside the mount")
	inside.Send("/topic/VirtualTopic.orders", "virtual")
	equal(t, "the consumer queue", inside.Expect("virtual").Get("destination"), "/queue/Consumer.A.VirtualTopic.orders")

	member := g.MQTT(gt.MQTT5, "member").Subscribe("$share/g/s/#", 1)
	outside.Send("/topic/s.1", "outside the mount")
	outside.Send("/topic/site.s.1", "shared")
	equal(t, "the group's topic", member.Take("shared").Topic, "s/1")
	member.Unsubscribe("$share/g/s/#")
	outside.Send("/topic/site.s.1", "too late")
	member.Quiet()
}

func TestMountHoldsForReplies(t *testing.T) {
	g := startMounted(t)
	server := unmounted(t, g).Subscribe("1", "/topic/site.ask")
	device := g.MQTT(gt.MQTT5, "device").Subscribe("answer", 1)
	device.Publish("ask", "question", 1, gt.ResponseTopic.Text("answer"))
	equal(t, "the reply address", server.Expect("question").Get("reply-to"), "/topic/site.answer")
	server.Send("/topic/site.answer", "reply", "reply-to:/topic/site.more")
	equal(t, "the response topic", device.Take("reply").Properties.Text(gt.ResponseTopic), "more")
	server.Send("/topic/site.answer", "reply", "reply-to:/topic/elsewhere")
	equal(t, "whether an address outside the mount shows", device.Take("reply").Properties.Has(gt.ResponseTopic), false)

	program := g.STOMP().Subscribe("1", "/temp-queue/r")
	program.Send("/topic/ask", "question", "reply-to:/temp-queue/r")
	server.Send(server.Expect("question").Get("reply-to"), "reply")
	equal(t, "the temporary queue", program.Expect("reply").Get("destination"), "/temp-queue/r")
}

func TestMountedSessionsSurviveARestartAndKeepTheirIDsApart(t *testing.T) {
	t.Parallel()
	g := gt.StartIn(t, t.TempDir(), listen("mqtt?mount=one/", "stomp?mount=one/", "ws?mount=two/", "http"))
	hello := gt.Hello{ID: "device", Resume: true, Properties: gt.Properties{gt.SessionExpiry.Number(3600)}}
	other := func() *gt.MQTT { return gt.NewMQTT(t, g.WebSocket("/", "mqtt").Stream(), gt.MQTT5).Connect(hello) }
	first := mqtt(t, g, hello).Subscribe("a/#", 1)
	other().Subscribe("a/#", 1).Disconnect()
	first.Disconnect()
	g.STOMP("client-id:program").Subscribe("1", "/topic/a.>", "activemq.subscriptionName:d").Disconnect()
	g.STOMP().Send("/topic/a.b", "before", "persistent:true")
	g.Stop()
	g.Start()
	g.STOMP().Send("/topic/a.b", "after", "persistent:true")
	first = mqtt(t, g, hello)
	equal(t, "the topic", first.Take("before", "after").Topic, "a/b")
	second := other()
	equal(t, "whether the other session is present", second.Connack.SessionPresent, true)
	second.Quiet()
	first.Subscribe("a/#", 1).Unsubscribe("a/#")
	g.STOMP().Send("/topic/a.b", "unsubscribed", "persistent:true")
	first.Quiet()
	durable := g.STOMP("client-id:program").Subscribe("1", "/topic/a.>", "activemq.subscriptionName:d")
	equal(t, "the durable topic", durable.ExpectAll("before", "after", "unsubscribed")[0].Get("destination"), "/topic/a.b")
}

func TestMountKeepsTheIDOfAJMSMessage(t *testing.T) {
	t.Parallel()
	g := gt.StartIn(t, t.TempDir(), listen("openwire?mount=site/"))
	c := g.OpenWire()
	c.Subscribe("queue://jobs", 10)
	for i, replyTo := range []string{"", "queue://answers"} {
		m := gt.Text("queue://jobs", "job")
		m.ReplyTo, m.ID = replyTo, gt.JMSID{Connection: c.ID, Session: 1, Producer: 1, Sequence: int64(7 + i)}
		c.Request(c.Message(m))
		got := c.Expect("job")[0].Message
		equal(t, "the id", got.ID, m.ID)
		equal(t, "the reply address", got.ReplyTo, replyTo)
	}
}
