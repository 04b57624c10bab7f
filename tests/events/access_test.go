package events_test

import (
	"net/http"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const onlyTheGateway = "only the gateway publishes"

func TestAWildcardSubscriptionGetsNoEvents(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "[[virtual_topic]]\ntopic = \"/topic/>\"")
	wide := g.STOMP().Subscribe("1", "/topic/>,/topic/ActiveMQ.>,/topic/*.Advisory.>,/queue/Consumer.A.ActiveMQ.Advisory.>")
	c := g.STOMP().Subscribe("1", advisories+"Queue")
	g.STOMP().Send("/queue/new", "x")
	for !strings.Contains(c.Message().Body, `"new"`) {
		continue
	}
	g.STOMP().Send("/topic/marker", "marker")
	wide.Expect("marker")
}

func TestEventsNeedAGrantThatNamesThem(t *testing.T) {
	t.Parallel()
	wide := user("wide", "/topic/>", "/topic/ActiveMQ.>", "/queue/>")
	g := gt.Start(t, wide+user("ops", advisories+"Connection"))
	for _, topic := range []string{advisories + "Connection", advisories + ">", "/topic/$SYS.>"} {
		refused(t, g.STOMP(loginOf("wide")...), "and spell out", "SUBSCRIBE", "id:1", "destination:"+topic)
	}
	member := g.DialMQTT(gt.MQTT5).Connect(gt.Hello{ID: "m", User: "wide", Password: "wide"})
	answer := member.Request(gt.Packet{Type: gt.Subscribe, Filters: []gt.Filter{{Filter: "$share/g/ActiveMQ/Advisory/#"}}})
	equal(t, "the answer", answer.Reasons, []byte{notAuthorized})
	contains(t, g.STOMP(loginOf("ops")...).Subscribe("1", advisories+"Connection").Message().Body, "ConnectionInfo")
}

func TestAFilteredOrWithdrawnGrantLetsNoEventThrough(t *testing.T) {
	t.Parallel()
	const head = "listen = \"stomp://127.0.0.1:0\"\n[access]\nwide_subscriptions = \"filter\"\n"
	others := user("wide", "/topic/>") + user("ops", advisories+">", "/topic/marker")
	g := gt.StartIn(t, t.TempDir(), head+others+user("former", "/topic/>", advisories+">"))
	former := g.STOMP(loginOf("former")...).Subscribe("1", advisories+"Consumer.Topic.later,/topic/marker")
	wide := g.STOMP(loginOf("wide")...).Subscribe("1", advisories+">,/topic/marker")
	if err := g.Reload(head + others + user("former", "/topic/>")); err != nil {
		t.Fatal(err)
	}
	ops := g.STOMP(loginOf("ops")...).Subscribe("1", advisories+"Consumer.Topic.later")
	g.STOMP(loginOf("wide")...).Subscribe("1", "/topic/later").Disconnect()
	ops.Message()
	ops.Message()
	ops.Send("/topic/marker", "marker")
	former.Expect("marker")
	wide.Expect("marker")
}

func TestNobodyCanForgeAnEvent(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	for _, topic := range []string{"/topic/$SYS.broker.uptime", "/topic/$SYS", advisories + "Connection", "/queue/a," + advisories + "Queue"} {
		refused(t, g.STOMP(), onlyTheGateway, "SEND", "destination:"+topic)
		refused(t, g.STOMP(), onlyTheGateway, "SEND", "destination:"+topic, "AMQ_SCHEDULED_DELAY:1")
		c := g.STOMP()
		c.Post("BEGIN", "", "transaction:t")
		refused(t, c, onlyTheGateway, "SEND", "destination:"+topic, "transaction:t")
	}
	answer := g.MQTT(gt.MQTT5, "c").Request(gt.Packet{Type: gt.Publish, Topic: "$SYS/clients/a/connected", QoS: 1})
	equal(t, "the answer", answer.Reason, byte(notAuthorized))
	withWill := g.DialMQTT(gt.MQTT5)
	withWill.Write(gt.Hello{ID: "w", Will: &gt.Packet{Topic: "ActiveMQ/Advisory/Connection"}}.Encode(gt.MQTT5))
	withWill.AwaitConnack(notAuthorized)

	g.STOMP().Send("/queue/letters", "x", "original-destination:/topic/$SYS.x")
	for _, call := range [][2]string{
		{"messages", `{"destination": "$SYS/x", "body": "x"}`}, {"move", `{"queue": "letters", "to": "$SYS/x"}`}, {"move", `{"queue": "letters"}`},
	} {
		status, body := post(t, g, call[0], call[1])
		equal(t, "whether "+call[1]+" is accepted", status == http.StatusOK, false)
		contains(t, body, onlyTheGateway)
	}
	equal(t, "the depth", g.Destination("/queue/letters").Depth, 1)
}

func TestABridgesStateIsAnOrdinaryTopic(t *testing.T) {
	t.Parallel()
	const state = "$SYS/broker/connection/edge/state"
	g := gt.Start(t, user("edge", state))
	c := g.DialMQTT(gt.MQTT311).Connect(gt.Hello{ID: "edge", User: "edge", Password: "edge"})
	c.Retain(state, "1", 1)
	c.Subscribe(state, 0).Expect("1")
}

func TestATenantHearsOnlyOfItsOwn(t *testing.T) {
	t.Parallel()
	g := startTenants(t, "")
	g.stomp("b/", "client-id:early").Subscribe("1", "/queue/b.early")
	wide := g.stomp("").Subscribe("1", "/topic/a.>")
	all := g.stomp("").Subscribe("1", "/topic/$SYS.clients.>")
	a := g.stomp("a/", "client-id:watcher").Subscribe("1", advisories+">")
	next(t, a, "ConnectionInfo.clientId", "watcher")
	a.Subscribe("2", "/topic/$SYS.>")
	contains(t, a.Message().Body, "trestle version")
	contains(t, a.Message().Body, "seconds")

	g.stomp("b/").Subscribe("1", "/queue/jobs")
	g.stomp("").Subscribe("1", "/topic/a.news")
	g.stomp("a/", "client-id:own").Subscribe("1", "/queue/jobs")
	equal(t, "the topic", next(t, a, "client", "own").Get("destination"), "/topic/$SYS.clients.own.connected")
	next(t, a, "ConnectionInfo.clientId", "own")
	equal(t, "the topic", next(t, a, consumed, "jobs").Get("destination"), advisories+"Consumer.Queue.jobs")
	next(t, a, "DestinationInfo.destination.string", "jobs")

	next(t, all, "mount", "a/")
	next(t, all, "mount", "b/")
	a.Send("/topic/marker", "marker")
	wide.Expect("marker")
	refused(t, g.stomp("a/"), onlyTheGateway, "SEND", "destination:/topic/$SYS.x")
	refused(t, g.stomp(""), onlyTheGateway, "SEND", "destination:/topic/a.ActiveMQ.Advisory.Queue")
}

func TestATenantsEventsNeedAGrantToo(t *testing.T) {
	t.Parallel()
	g := startTenants(t, user("app", "a/#")+user("ops", "a/$SYS/#"))
	refused(t, g.stomp("a/", loginOf("app")...), "spell out $SYS", "SUBSCRIBE", "id:1", "destination:/topic/$SYS.>")
	contains(t, g.stomp("a/", loginOf("ops")...).Subscribe("1", "/topic/$SYS.>").Message().Body, "trestle version")
}

func TestClientIDCannotTurnAGrantIntoOneForEvents(t *testing.T) {
	t.Parallel()
	g := startTenants(t, user("device", "a/%c/#", "b/$SYS/clients/%c/#"))
	c := g.stomp("a/", append(loginOf("device"), "client-id:$SYS")...)
	refused(t, c, "spell out $SYS", "SUBSCRIBE", "id:1", "destination:/topic/$SYS.clients.>")
	g.stomp("b/", append(loginOf("device"), "client-id:pump")...).Subscribe("1", "/topic/$SYS.clients.pump.>")
}
