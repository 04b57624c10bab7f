package bridge_test

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	bridgewire "github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

type otherGateway struct {
	Name, State, Reason string
	Waiting             int
}

// viewOf returns what a gateway says of another, or the zero otherGateway if it does not list that.
func viewOf(g *gatewaytest.Node, name string) otherGateway {
	var network struct{ Others []otherGateway }
	g.Get("/api/v1/network", &network)
	for _, other := range network.Others {
		if other.Name == name {
			return other
		}
	}
	return otherGateway{}
}

func awaitView(t *testing.T, g *gatewaytest.Node, name, state string) {
	t.Helper()
	eventually(t, name+" to be "+state+" at "+g.Config.Name, func() otherGateway { return viewOf(g, name) }, func(o otherGateway) bool { return o.State == state })
}

func TestOneForgetRetiresAGatewayOfAMesh(t *testing.T) {
	n := wire(t, "ab ac ad bc bd cd", nil)
	const group, topic = "/queue/Consumer.A.VirtualTopic.T", "/topic/VirtualTopic.T"
	rest := []*gatewaytest.Node{n.a, n.b, n.c}
	n.d.STOMP().Subscribe("g", group)
	n.d.MQTT(gatewaytest.MQTT5, "member").Subscribe("$share/g/VirtualTopic/T", 1)
	for _, g := range rest {
		spread(t, g, n.d)
	}
	n.cut(t, "ad")
	awaitView(t, n.a, "d", "reachable")
	n.cut(t, "bd")
	n.cut(t, "cd")
	for _, g := range rest {
		awaitView(t, g, "d", "unreachable")
		g.STOMP().Send(topic, "kept")
	}
	metrics := n.a.Metrics()
	if metrics[`trestle_gateways{state="unreachable"}`] != 1 || metrics[`trestle_gateway_waiting_messages{peer="d"}`] != 2 {
		t.Errorf("the metrics miss the unreachable gateway or its 2 messages: %v", metrics)
	}

	n.a.Operate("forget", map[string]any{"gateway": "d"})
	for _, g := range rest {
		awaitView(t, g, "d", "")
		awaitDepth(t, g, "/queue/DLQ.$share.g.VirtualTopic.T", 1)
		g.STOMP().Send(topic, "for nobody")
	}
	n.b.Crash()
	worker := n.c.STOMP().Subscribe("g", group)
	worker.ExpectAll("kept", "kept", "kept")
	worker.Quiet()
}

func TestWhoMayRetireAGateway(t *testing.T) {
	t.Parallel()
	const everything = `["/topic/>", "/queue/>"]`
	for name, peer := range map[string]struct {
		grants         string
		isLeaf, mayAsk bool
	}{
		"a peer with every grant": {grants: everything, mayAsk: true},
		"a peer with some":        {grants: `["/topic/plant.>"]`},
		"a leaf":                  {grants: everything, isLeaf: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gone := gatewaytest.StartNode(t, "gone", "")
			// The hub has users until the peer has asked, and so far the test reads its log instead of its API.
			asker := "\n[[user]]\nname = 'asker'\npassword = 'secret'\nbridge = true\nsubscribe = " + peer.grants
			hub := gatewaytest.StartNode(t, "hub", gatewaytest.Bridge("out", "", gatewaytest.NewCable(t).Plug(gone.BridgeAddr))+asker)
			hub.AwaitLog("a link is up")
			gone.Stop()
			hub.AwaitLog("a link is down")

			conn, err := net.DialTimeout("tcp", hub.BridgeAddr(), gatewaytest.Timeout)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			hello := bridgewire.Hello{
				Gateway: "asker", Identity: 1, Epoch: 1, User: "asker", Password: "secret", Bridges: []string{"in"},
				Settings: bridgewire.Settings{Name: "in", Duplex: true, Leaf: peer.isLeaf, Timeout: time.Minute, Options: routing.Options{TTL: 1}},
			}
			retirement := bridgewire.Retirement{Gateway: "gone", Time: time.Now().Add(time.Minute).UnixMicro()}
			frames := retirement.Append(hello.Append(bridgewire.AppendPreamble(nil)))
			if _, err := conn.Write(bridgewire.AppendRefusal(frames, "that was all")); err != nil {
				t.Fatal(err)
			}
			hub.AwaitLog("a link is down", "that was all")

			// An operator can forget only a gateway that is still known, also after a restart.
			hub.Stop()
			hub.Config.Users = nil
			hub.Start()
			if peer.mayAsk {
				awaitView(t, hub, "gone", "")
			} else {
				hub.Operate("forget", map[string]any{"gateway": "gone"})
			}
		})
	}
}

func TestARetiredGatewayReturnsAsALeafOrAsItsHub(t *testing.T) {
	n := wire(t, "ac", nil)
	near, far := durable(n.a, "/topic/down"), durable(n.c, "/topic/up")
	spread(t, n.a, n.c)
	spread(t, n.c, n.a)
	n.cut(t, "ac")
	n.c.STOMP().Send("/topic/down", "removed")
	n.c.Operate("forget", map[string]any{"gateway": "a"})
	n.a.Operate("forget", map[string]any{"gateway": "c"})
	n.redial(t, "leaf = true")
	n.restore(t, "ac")
	spread(t, n.a, n.c)
	spread(t, n.c, n.a)

	n.cut(t, "ac")
	n.c.STOMP().Send("/topic/down", "waited")
	var network struct{ Others []otherGateway }
	n.c.Get("/api/v1/network", &network)
	equal(t, "how often the hub lists its leaf", len(network.Others), 1)
	n.restore(t, "ac")
	expectOnly(near, n.c, "/topic/down", "waited")

	n.cut(t, "ac")
	n.a.STOMP().Send("/topic/up", "waited")
	n.a.Crash()
	n.restore(t, "ac")
	expectOnly(far, n.a, "/topic/up", "waited")
}

func TestAGatewayThatReturnsDuringAForgetIsKept(t *testing.T) {
	n := wire(t, "ab bd", nil)
	durable(n.d, "/topic/news")
	spread(t, n.a, n.d)
	n.cut(t, "bd")
	awaitView(t, n.a, "d", "unreachable")
	n.a.STOMP().Send("/topic/news", "deleted")

	n.a.Disk.Hold()
	defer n.a.Disk.Release()
	status := make(chan int, 1)
	go func() {
		defer close(status)
		response, err := http.Post("http://"+n.a.Addr("http")+"/api/v1/forget", "application/json", strings.NewReader(`{"gateway": "d"}`))
		if err == nil {
			defer response.Body.Close()
			status <- response.StatusCode
		}
	}()
	n.b.AwaitLog("forgot a gateway")
	n.restore(t, "bd")
	awaitView(t, n.a, "d", "reachable")
	n.a.Disk.Release()
	got := <-status
	if got != http.StatusConflict {
		t.Fatalf("the forget was answered with %d, want a conflict", got)
	}
	awaitConsumers(t, n.a, "/topic/news", 1)
}

func TestTheQueueOfAnEndedGroupCanBeUsedAsAnOrdinaryOne(t *testing.T) {
	n := wire(t, "ab", settings{"a": "virtual_topic = []"})
	const group = "/queue/Consumer.A.VirtualTopic.T"
	n.b.STOMP().Subscribe("g", group).Disconnect()
	spread(t, n.a, n.b)
	n.a.STOMP().Send("/topic/VirtualTopic.T", "of the group")
	awaitDepth(t, n.a, group, 1)
	n.b.Operate("delete", map[string]any{"queue": group})
	awaitDepth(t, n.a, "/queue/DLQ.Consumer.A.VirtualTopic.T", 1)

	n.a.STOMP().Send(group, "before")
	n.a.Crash()
	n.a.STOMP().Send(group, "after")
	n.a.STOMP().Subscribe("1", group).ExpectAll("before", "after")
}
