package listeners_test

import (
	"fmt"
	"net/http"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// startLinked runs a hub, and an edge that dials it as a stored user. The edge's MQTT listener has the mount site/.
func startLinked(t *testing.T) (hub, edge *gt.Gateway) {
	t.Helper()
	t.Parallel()
	hub = gt.StartIn(t, t.TempDir(), "name = 'hub'\n"+listen("stomp", "http", "bridge")+root+
		"[[role]]\nname = 'site'\nbridge = true\ndeny = ['/topic/*.secret', '/queue/*.secret']\n"+allGrants)
	post(t, hub, "users", `{"items": [{"name": "edge", "password": "edge-secret", "roles": ["site"]}]}`)
	edge = gt.StartIn(t, t.TempDir(), "name = 'edge'\n"+listen("stomp", "mqtt?mount=site/", "http")+
		fmt.Sprintf("[[bridge]]\nname = 'b'\npeers = ['bridge://%s']\nuser = 'edge'\npassword = 'edge-secret'\n", hub.AddrOf("bridge")))
	awaitAnswer(t, edge, "/api/v1/bridges", `"state":"up"`)
	return hub, edge
}

func post(t *testing.T, g *gt.Gateway, route, body string) {
	t.Helper()
	status, answer := request(t, dial(t, g.AddrOf("http")), "/api/v1/"+route, asRoot, body)
	if status != http.StatusOK {
		t.Fatalf("%s answered %d with %s", route, status, answer)
	}
}

// awaitDemand waits until a gateway knows all of a remote reader's subscriptions, by adding one that comes after them.
func awaitDemand(t *testing.T, g *gt.Gateway, reader *gt.STOMP, queue string) {
	t.Helper()
	stomp(t, g, rootLogin...).Send(queue, "last")
	reader.Subscribe(queue, queue).Expect("last")
}

func TestDenyRulesBoundABridgeInBothDirections(t *testing.T) {
	hub, edge := startLinked(t)
	for way, ends := range map[string][2]*gt.Gateway{"up": {edge, hub}, "down": {hub, edge}} {
		sender, reader := stomp(t, ends[0], rootLogin...), stomp(t, ends[1], rootLogin...)
		topics, queues := "/topic/"+way, "/queue/"+way
		reader.Subscribe("1", topics+".>").Subscribe("2", queues+".>").Subscribe("3", "/queue/$share.g."+way+".>")
		awaitDemand(t, ends[0], reader, "/queue/ready-"+way)
		sender.Send(topics+".secret", "denied")
		sender.Send(queues+".secret", "kept")
		sender.Send(topics+".open", "open")
		sender.Send(queues+".open", "open")
		reader.ExpectAll("open", "open", "open")
		reader.Quiet()
		sender.Subscribe("1", queues+".secret").Expect("kept")
	}
}

func TestMountedNamesCrossABridgeWhole(t *testing.T) {
	hub, edge := startLinked(t)
	reader := stomp(t, hub, rootLogin...).Subscribe("1", "/topic/site.>")
	awaitDemand(t, edge, reader, "/queue/ready")
	edge.MQTT(gt.MQTT5, "device").Publish("a", "up", 1, gt.ResponseTopic.Text("answer"))
	m := reader.Expect("up")
	equal(t, "the topic", m.Get("destination"), "/topic/site.a")
	equal(t, "the reply address", m.Get("reply-to"), "/topic/site.answer")
}

func TestDeletingABridgesUserEndsItsLink(t *testing.T) {
	hub, edge := startLinked(t)
	post(t, hub, "users/delete", `{"name": "edge"}`)
	edge.AwaitLog("a link is down")
}

func TestConsumerQueueKeepsWhatMayNotCrossABridge(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"up", "down"} {
		t.Run(way, func(t *testing.T) {
			hub, edge := startLinked(t)
			ends := map[string][2]*gt.Gateway{"up": {edge, hub}, "down": {hub, edge}}[way]
			// Both gateways have subscribed to the first queue, so the sender's keeps its messages. Only the reader's has the others.
			both, wide, narrow := "/queue/Consumer.both-"+way+".VirtualTopic.>", "/queue/Consumer."+way+".VirtualTopic.>", "/queue/Consumer."+way+".VirtualTopic.open"
			sender, reader := stomp(t, ends[0], rootLogin...), stomp(t, ends[1], rootLogin...)
			sender.Subscribe("1", both).Unsubscribe("1")
			reader.Subscribe("1", both).Subscribe("2", wide).Subscribe("3", narrow)
			awaitDemand(t, ends[0], reader, "/queue/ready-"+way)
			sender.Send("/topic/VirtualTopic.secret", "kept "+way)
			sender.Send("/topic/VirtualTopic.open", "open")
			reader.ExpectAll("open", "open")
			reader.Quiet()
			reader.Disconnect()
			sender.Subscribe("1", both).ExpectAll("kept "+way, "open")
		})
	}
}
