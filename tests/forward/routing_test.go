package forward_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestEveryProtocolSendsAndGetsCopies(t *testing.T) {
	g := start(t, forward("in", "a b /topic/audit"))
	worker, watcher, jms := g.STOMP().Subscribe("1", "/queue/a"), g.MQTT(gt.MQTT5, "watcher").Subscribe("audit", 1), g.OpenWire()
	jms.Subscribe("queue://b", 100)
	expect := func(body string) {
		t.Helper()
		equal(t, "the STOMP destination", worker.Expect(body).Get("destination"), "/queue/a")
		equal(t, "the MQTT topic", watcher.Take(body).Topic, "audit")
		equal(t, "the JMS destination", jms.Await(gt.MessageDispatch).Message.Destination, "queue://b")
	}
	g.STOMP().Send("/queue/in", "stomp")
	expect("stomp")
	g.MQTT(gt.MQTT311, "device").Publish("$queue/in", "transient", 0)
	expect("transient")
	g.OpenWire().Send("queue://in", "jms")
	expect("jms")
	equal(t, "the API's status", post(t, g, "/queue/in", "api"), http.StatusOK)
	expect("api")
	wantDepths(t, g, map[string]int{"in": 0})
	gt.Until(t, "each publish to be counted once", func() bool { return g.Metrics()["trestle_messages_published_total"] == 4 })
}

func TestSelectorsAndKeep(t *testing.T) {
	const european = `selector = "region = 'eu'"`
	g := start(t, forward("in", "customs", european)+forward("kept", "customs", european, "keep = true"))
	c := g.STOMP()
	for _, from := range []string{"/queue/in", "/queue/kept"} {
		c.Send(from, "eu", "region:eu")
		c.Send(from, "us", "region:us")
	}
	g.MQTT(gt.MQTT5, "device").Publish("$queue/in", "eu", 1, gt.User("region", "eu"))
	wantDepths(t, g, map[string]int{"in": 0, "kept": 2, "customs": 3})
	gt.Until(t, "the count of dropped messages", func() bool { return g.Status().Dropped["forward"] == 1 })
	g.AwaitLog("matches no selector", "/queue/in")
}

func TestDestinationGetsOneCopyHoweverManyForwardsLeadThere(t *testing.T) {
	g := start(t, forward("plant/#", "left right", "keep = true")+forward("plant/+/temp", "left")+forward("left", "end")+forward("right", "end", "keep = true"))
	watcher := g.STOMP().Subscribe("1", "/topic/plant.>")
	g.MQTT(gt.MQTT5, "device").Publish("plant/7/temp", "21", 1)
	wantDepths(t, g, map[string]int{"left": 0, "right": 1, "end": 1})
	equal(t, "the copy's id", g.STOMP().Subscribe("1", "/queue/end").Expect("21").Get("message-id"), watcher.Expect("21").Get("message-id"))
}

func TestLongChainIsFollowedToItsEnd(t *testing.T) {
	var chain strings.Builder
	for i := range 40 {
		chain.WriteString(forward(fmt.Sprint("q", i), fmt.Sprint("q", i+1)))
	}
	g := start(t, chain.String())
	g.STOMP().Send("/queue/q0", "far")
	wantDepths(t, g, map[string]int{"q40": 1})
}

func TestCopiesThatShareAnIDAreAcknowledgedSeparately(t *testing.T) {
	g := start(t, forward("in", "out.a out.b"))
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		c := g.STOMP("accept-version:"+version).Subscribe("1", "/queue/out.>", "ack:client-individual")
		c.Send("/queue/in", version)
		for _, m := range c.ExpectAll(version, version) {
			c.Ack(m)
		}
		c.Disconnect()
		wantDepths(t, g, map[string]int{"out.a": 0, "out.b": 0})
	}
}

func TestVirtualTopicAsTarget(t *testing.T) {
	g := start(t, forward("in", "/topic/VirtualTopic.Orders")+"[[queue]]\nname = 'Consumer.A.VirtualTopic.Orders'\n[[queue]]\nname = 'Consumer.B.VirtualTopic.>'\n")
	g.STOMP().Send("/queue/in", "order")
	wantDepths(t, g, map[string]int{"Consumer.A.VirtualTopic.Orders": 1, "Consumer.B.VirtualTopic.>": 1})
}

func TestRetainedValuesAndClearingsFollowTheCopies(t *testing.T) {
	g := start(t, forward("old/a", "new/a log")+forward("old/b", "new/b", "keep = true"))
	device := g.MQTT(gt.MQTT5, "device")
	device.Retain("old/a", "a", 1)
	device.Retain("old/b", "b", 1)
	g.MQTT(gt.MQTT5, "old").Subscribe("old/#", 1).Take("b")
	g.MQTT(gt.MQTT5, "new").Subscribe("new/#", 1).Take("a", "b")
	device.Retain("old/a", "", 1)
	device.Retain("old/b", "", 1)
	late := g.MQTT(gt.MQTT5, "late").Subscribe("#", 1)
	device.Publish("end", marker, 1)
	late.Take(marker)
}

func TestDelayedMessagesAndWillsAreForwardedAndMakeNoQueueAtFrom(t *testing.T) {
	g := start(t, forward("in", "a b"))
	worker := g.STOMP().Subscribe("1", "/queue/a")
	g.STOMP().Send("/queue/in", "later", "AMQ_SCHEDULED_DELAY:1")
	worker.Expect("later")
	g.DialMQTT(gt.MQTT5).Connect(gt.Hello{ID: "device", Will: &gt.Packet{Topic: "$queue/in", Payload: "gone", QoS: 1}}).Drop()
	worker.Expect("gone")
	wantDepths(t, g, map[string]int{"b": 2})
	equal(t, "the queue at from", g.Destination("/queue/in").Name, "")
}

func TestCopyHasTheLifetimesOfBothDestinations(t *testing.T) {
	policy := func(queue, line string) string { return fmt.Sprintf("[[policy]]\nmatch = %q\n%s\n", queue, line) }
	g := start(t, forward("in", "short plain")+policy("in", "default_ttl = '10h'")+policy("short", "max_ttl = '1h'"))
	g.STOMP().Send("/queue/in", "m")
	for queue, want := range map[string]time.Duration{"/queue/short": time.Hour, "/queue/plain": 10 * time.Hour} {
		expires, _ := strconv.ParseInt(g.STOMP().Subscribe("1", queue).Expect("m").Get("expires"), 10, 64)
		equal(t, "the lifetime in "+queue, time.Until(time.UnixMilli(expires)).Round(time.Hour), want)
	}
}

func TestForwardsUseWholeNamesAndNeedOnlyTheGrantForFrom(t *testing.T) {
	t.Parallel()
	g := gt.StartIn(t, t.TempDir(), "listen = 'stomp://127.0.0.1:0 stomp://127.0.0.1:0?mount=site/'\n"+forward("site.in", "site.out central")+forward("in", "other")+
		"[[user]]\nname = 'u'\npassword = 'p'\npublish = ['site.in']\nsubscribe = ['/queue/>']\n")
	connect := func(mount string) *gt.STOMP {
		return gt.NewSTOMP(t, dial(t, g.AddrOfMount("stomp", mount))).Connect("login:u", "passcode:p")
	}
	inside, outside := connect("site/").Subscribe("1", "/queue/out"), connect("").Subscribe("1", "/queue/central")
	inside.Send("/queue/in", "m")
	equal(t, "the mounted destination", inside.Expect("m").Get("destination"), "/queue/out")
	outside.Expect("m")
	outside.Post("SEND", "denied", "destination:/queue/in")
	wantError(t, outside, "not authorised")
}

func TestReloadChangesForwardsForConnectedClientsAndMovesAreNotForwarded(t *testing.T) {
	g := start(t, "")
	c := g.STOMP()
	c.Send("/queue/in", "before")
	c.Send("/queue/spare", "moved")
	for _, toml := range []string{forward("in", "a"), "", forward("in", "b")} {
		if err := g.Reload(listen + toml); err != nil {
			t.Fatal(err)
		}
		c.Send("/queue/in", "after")
	}
	g.Operate("move", map[string]any{"queue": "/queue/spare", "to": "/queue/in"})
	wantDepths(t, g, map[string]int{"in": 3, "a": 1, "b": 1})
}

func TestForwardActsOnlyAtTheGatewayWhereAMessageIsPublished(t *testing.T) {
	t.Parallel()
	both := forward("/topic/in", "copies /topic/audit", "keep = true")
	far := gt.StartNode(t, "far", both+forward("/topic/only.far", "copies", "keep = true"))
	watcher := far.STOMP().Subscribe("1", "/topic/>")
	near := gt.StartNode(t, "near", both+gt.Bridge("up", "", gt.NewCable(t).Plug(far.BridgeAddr)))
	gt.Until(t, "the demand", func() bool { return strings.Contains(trace(t, near.Gateway, "/topic/only.far"), "gateway far true") })
	c := near.STOMP()
	c.Send("/topic/in", "m")
	watcher.ExpectAll("m", "m")
	c.Send("/topic/only.far", marker)
	watcher.Expect(marker)
	wantDepths(t, far.Gateway, map[string]int{"copies": 0})
	far.STOMP().Subscribe("1", "/queue/copies").Expect("m")
}

// trace returns the kind, the name, the verdict and the reason of each stop.
func trace(t *testing.T, g *gt.Gateway, query string) string {
	t.Helper()
	var answer struct {
		Items []struct {
			Kind, Name, Reason string
			Gets               bool
		}
	}
	equal(t, "the trace's status", g.Get("/api/v1/trace?destination="+query, &answer), http.StatusOK)
	var lines []string
	for _, stop := range answer.Items {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(stop.Kind, stop.Name, stop.Gets, stop.Reason)))
	}
	return strings.Join(lines, "\n")
}

func TestTraceShowsTheCopies(t *testing.T) {
	g := start(t, forward("in", "a /topic/audit")+forward("in", "customs", `selector = "region = 'eu'"`)+forward("/topic/audit", "a log", "keep = true"))
	const common = `forward /queue/in false forwarded
forward /queue/a true
queue /queue/a true waits
forward /topic/audit true
forward /queue/log true
queue /queue/log true waits
`
	equal(t, "the trace", trace(t, g, "/queue/in"), common+"forward /queue/customs false selector")
	equal(t, "the trace with a header", trace(t, g, "/queue/in&header=region:eu"), common+"forward /queue/customs true\nqueue /queue/customs true waits")
	equal(t, "the queue that a trace has made", g.Destination("/queue/a").Name, "")
}
