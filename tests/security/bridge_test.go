package security_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func startNamed(t *testing.T, dir, name, schemes, toml string) site {
	t.Helper()
	return startIn(t, dir, fmt.Sprintf("name = %q\n", name)+listen(plain+" "+schemes), toml)
}

func bridgeTo(hub site, scheme, name, more string) string {
	return fmt.Sprintf("[[bridge]]\nname = %q\npeers = ['%s://%s']\n%s\n", name, scheme, hub.AddrOf(scheme), more)
}

func as(name string) string { return fmt.Sprintf("user = %q\npassword = %q", name, password(name)) }

func (s site) awaitLink(bridge string) {
	s.t.Helper()
	gt.Until(s.t, "the link of "+bridge, func() bool {
		var page struct{ Items []gt.Link }
		get(s.t, s.AddrOf("http"), "/api/v1/bridges", &page)
		return slices.ContainsFunc(page.Items, func(l gt.Link) bool { return l.Name == bridge && l.State == "up" })
	})
}

func (s site) awaitConsumers(destination string, count int) {
	s.t.Helper()
	gt.Until(s.t, fmt.Sprint(count, " consumers of ", destination), func() bool { return s.destination(destination).Consumers == count })
}

func TestBridgeLogsIn(t *testing.T) {
	t.Parallel()
	hub := startNamed(t, t.TempDir(), "hub", "bridge", root+hashed+user("edge", "", "", "bridge = true")+user("far", "", "", "bridge = true"))
	edge := startNamed(t, t.TempDir(), "edge", "", bridgeTo(hub, "bridge", "none", "")+
		bridgeTo(hub, "bridge", "wrong", "user = 'edge'\npassword = 'wrong'")+bridgeTo(hub, "bridge", "client", as("root"))+
		bridgeTo(hub, "bridge", "posing", as("far"))+bridgeTo(hub, "bridge", "right", as("edge")))
	edge.AwaitLog(`"none"`, "give a user name")
	edge.AwaitLog(`"wrong"`, "password is wrong")
	edge.AwaitLog(`"client"`, "bridge = true")
	edge.AwaitLog(`"posing"`, "its gateway's name")
	edge.awaitLink("right")
	if count := hub.status().Refused["login"]; count < 4 {
		t.Errorf("%d logins are counted as refused, want at least 4", count)
	}
	hub.reload(root + hashed)
	edge.AwaitLog("a link is down", "no longer in the configuration")
}

func TestGrantsBoundABridgeInBothDirections(t *testing.T) {
	t.Parallel()
	grants := func(way string) string {
		return fmt.Sprintf("/topic/%s /queue/%[1]s /topic/VirtualTopic.%[1]s /queue/Consumer.%[1]s.>", way)
	}
	hub := startNamed(t, t.TempDir(), "hub", "bridge", root+user("edge", grants("up"), grants("down"), "bridge = true"))
	edge := startNamed(t, t.TempDir(), "edge", "", bridgeTo(hub, "bridge", "b", as("edge")+"\nstatic = ['/queue/secret-up', '/topic/secret']"))
	for _, tc := range []struct {
		way      string
		from, to site
	}{{"up", edge, hub}, {"down", hub, edge}} {
		group, secretQueue := "/queue/Consumer."+tc.way+".VirtualTopic.", "/queue/secret-"+tc.way
		sender, reader := tc.from.stomp("root"), tc.to.stomp("root")
		sender.Send("/topic/secret", "retained secret", "retain:true")
		reader.Subscribe("retained", "/topic/secret", "activemq.retroactive:true", "selector:way = '"+tc.way+"'")
		for _, destination := range []string{"/topic/secret", secretQueue, group + "secret", "/queue/$share.g.secret", "/topic/" + tc.way, group + tc.way, "/queue/" + tc.way} {
			reader.Subscribe(destination, destination)
		}
		tc.from.awaitConsumers("/queue/"+tc.way, 1)
		sender.Send("/topic/secret,/topic/VirtualTopic.secret,"+secretQueue+","+group+"secret", "secret", "retain:true", "way:"+tc.way)
		for _, destination := range []string{"/topic/" + tc.way, "/topic/VirtualTopic." + tc.way, "/queue/" + tc.way} {
			sender.Send(destination, destination)
			reader.Expect(destination)
		}
		reader.Disconnect()
		equal(t, "the depth of the queue that may not cross", tc.from.destination(secretQueue).Depth, 1)
	}

	reader := edge.stomp("root").Subscribe("1", "/topic/down").Subscribe("2", "/queue/later")
	hub.reload(root + user("edge", "", "/queue/later", "bridge = true"))
	hub.awaitConsumers("/queue/later", 1)
	sender := hub.stomp("root")
	sender.Send("/topic/down", "withdrawn")
	sender.Send("/queue/later", "granted")
	reader.Expect("granted")
}

func TestPeerThatIgnoresItsGrantsWritesNothingOutsideThem(t *testing.T) {
	t.Parallel()
	hub := startNamed(t, t.TempDir(), "hub", "bridge", root+user("edge", "/topic/open /queue/open", "/topic/open /queue/jobs", "bridge = true"))
	const group = "Consumer/A/VirtualTopic/secret"
	reader := hub.stomp("root").Subscribe("1", "/topic/secret,/queue/secret,/queue/jobs,/queue/open,/queue/$share.g.open,/queue/Consumer.A.VirtualTopic.secret")
	queues := hub.status().Queues

	hello := wire.Hello{Gateway: "edge", Identity: 1, Epoch: 1, User: "edge", Password: password("edge"),
		Settings: wire.Settings{Name: "b", Duplex: true, Timeout: time.Minute, Options: routing.Options{TTL: 8}}}
	frames := wire.AppendUpdate(hello.Append(wire.AppendPreamble(nil)), &routing.Update{
		Gateway: "edge", Identity: 1, Version: routing.Version{Epoch: 1, Seq: 1}, Whole: true, Changes: []routing.Change{{
			Demand: demand.Demand{Kind: demand.Group, Name: name.Parse("/queue/jobs"), Feed: policy.Feed{Filter: name.Parse("/topic/open")}},
			Amount: routing.Amount{Consumers: 1},
		}},
	})
	frames = wire.Append(wire.Append(frames, wire.TypeSynced), wire.TypeStart, 1, 1, 0)
	for i, m := range []struct{ published, queue, fill, body string }{
		{published: "/topic/secret"}, {published: "/queue/secret"}, {published: "/topic/open", queue: "secret"},
		{published: "/topic/open", fill: group}, {published: "/topic/secret", queue: "$share/g/open"},
		{published: "/topic/secret", queue: "open"}, {published: "/topic/open", queue: "$share/g/$temp/x"},
		{published: "/queue/open", body: "marker"},
	} {
		envelope := wire.Envelope{Targets: []wire.Target{{Gateway: "hub", ConsumerQueues: []string{m.fill}}}, Queue: m.queue}
		frames = (&wire.Carried{Number: uint64(i + 1), Envelope: envelope.Encode(), Message: &message.Message{
			Dest: name.Parse(m.published), QoS: 1, Body: []byte(m.body),
		}}).Append(frames)
	}
	_, err := dial(t, hub.AddrOf("bridge")).Write(frames)
	check(t, err)
	reader.Expect("marker")
	reader.Send("/topic/open", "only for the share")
	reader.Expect("only for the share")
	reader.Quiet()
	equal(t, "the number of queues", hub.status().Queues, queues)
	hub.counted("grant", 6)
}

func TestDialledBridgeVerifiesItsPeer(t *testing.T) {
	t.Parallel()
	ca, other := certtest.NewAuthority(), certtest.NewAuthority()
	hub := startNamed(t, certify(t, t.TempDir(), ca, ca.Issue("hub")), "hub", "bridge+tls",
		tlsTable+"require_client_cert = true\n"+root+"[[user]]\nname = 'edge'\nbridge = true\npublish = ['/queue/a']\n")
	dir := certify(t, t.TempDir(), ca, ca.Issue("edge"))
	write(t, dir, "other.pem", other.PEM)
	to := func(name, more string) string { return bridgeTo(hub, "bridge+tls", name, more) }
	edge := startNamed(t, dir, "edge", "", tlsTable+to("mutual", "server_name = 'hub'")+to("misnamed", "server_name = 'elsewhere'")+
		to("distrusting", "ca = 'other.pem'")+to("careless", "ca = 'other.pem'\nverify = false"))
	edge.awaitLink("mutual")
	edge.awaitLink("careless")
	edge.AwaitLog(`"misnamed"`, "not elsewhere")
	edge.AwaitLog(`"distrusting"`, "unknown authority")
	edge.stomp("root").Send("/queue/a", "secured")
	hub.stomp("root").Subscribe("1", "/queue/a").Expect("secured")

	edge.reload(to("default", "") + to("uncertified", "ca = 'ca.pem'"))
	edge.AwaitLog(`"default"`, "certificate")
	hub.AwaitLog("TLS handshake", "didn't provide a certificate")
}

func TestReloadAddsAndRemovesBridgesAndLeavesOthersUp(t *testing.T) {
	t.Parallel()
	hub := startNamed(t, t.TempDir(), "hub", "bridge", "")
	users := root + user("u", "", "/queue/a")
	edge := startNamed(t, t.TempDir(), "edge", "", users)
	reader := edge.stomp("root").Subscribe("1", "/topic/a").Subscribe("2", "/queue/Consumer.A.VirtualTopic.a")
	limited := edge.stomp("u").Subscribe("1", "/queue/a")
	first := bridgeTo(hub, "bridge", "first", "exclude = ['/queue/b']")
	edge.reload(users + first)
	hub.awaitConsumers("/queue/a", 1)
	sender := hub.stomp("root")
	for _, destination := range []string{"/topic/a", "/topic/VirtualTopic.a"} {
		sender.Send(destination, destination)
		reader.Expect(destination)
	}

	edge.reload(root + user("u", "", "") + first + bridgeTo(hub, "bridge", "second", ""))
	hub.awaitConsumers("/queue/a", 0) // a consumer that may take nothing draws nothing across
	reader.Subscribe("3", "/queue/b")
	sender.Send("/queue/b", "by the second")
	reader.Expect("by the second")
	edge.reload(users + first)
	hub.AwaitLog("a link is down", `"second"`)
	sender.Send("/queue/a", "by the first")
	limited.Expect("by the first")
	equal(t, "the number of links that went down", lines(edge.Log(), "a link is down"), 1)
}
