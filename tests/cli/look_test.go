package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestListsAndStatus(t *testing.T) {
	t.Parallel()
	g := start(t, "name = 'dc1'")
	for _, list := range []string{"destinations", "clients", "sessions", "retained", "bridges"} {
		equal(t, list, g.trestle(list, "--json").ok(), `{"items":[],"next":""}`+"\n")
	}
	equal(t, "an empty table", g.trestle("clients").ok(), "")

	c := g.STOMP("client-id:billing").Subscribe("0", "/queue/jobs", individual, "activemq.prefetchSize:1", "selector:region = 'eu'")
	c.SendAll("/queue/jobs", []string{"first", "second"}, "region:eu")
	c.Send("/queue/jobs", "\xff"+strings.Repeat("long", 30), "region:us")
	m := g.MQTTSession(gatewaytest.MQTT5, "sensor-7").Subscribe("commands/7", 1)
	m.Retain("plant/7", "21.5", 1)

	g.trestle("status").ok("name dc1 role active", "connections 2 (mqtt 1, stomp 1)", "backlog 3 messages")
	g.trestle("status", "--json").ok(`"role":"active"`)
	lacks(t, g.trestle("destinations", "--kind", "queue").ok("NAME DEPTH UNACKED", "/queue/jobs 3 1"), "/topic/")
	lacks(t, g.trestle("clients", "--search", "billing").ok("billing stomp/1.2 127.0.0.1:", "/queue/jobs"), "sensor-7")
	g.trestle("retained").ok("TOPIC SIZE", "/topic/plant.7 4B")
	g.trestle("browse", "jobs").ok("unacked 5B first", "ready 6B second", `\xfflong`, "…")
	lacks(t, g.trestle("browse", "$queue/jobs", "--full", "--selector", "region = 'us'").ok("header region:us", strings.Repeat("long", 30)), "first")
	g.trestle("browse", "absent").fails("not found", "trestle destinations")
	g.trestle("browse", "/topic/plant.7").fails("not a queue")
	g.trestle("trace", "jobs", "-H", "region:us").ok("yes queue /queue/jobs", "no consumer", "selector")
	g.trestle("trace", "commands/7").ok("yes session", "sensor-7")
	g.trestle("trace", "/topic/silent").ok("Nobody")

	g.trestle("kick", "sensor-7").ok("Closed 1 connection.")
	m.AwaitDisconnect(0x98)
	g.trestle("kick", "nobody").fails("not found", "trestle clients")
	id := strings.Fields(strings.Split(g.trestle("sessions").ok("sensor-7 mqtt", "/topic/commands.7"), "\n")[1])[0]
	g.trestle("sessions", "delete", id).fails("--yes")
	g.trestle("sessions", "delete", id, "--yes").ok("Deleted")
	equal(t, "the sessions", g.trestle("sessions").ok(), "")
}

func TestListsFollowThePages(t *testing.T) {
	t.Parallel()
	const count = 1200
	g := start(t, "")
	c := g.STOMP()
	for i := range count - 1 {
		c.Post("SEND", "x", fmt.Sprintf("destination:/queue/q.%04d", i))
	}
	c.SendAll("/queue/deep", gatewaytest.Numbers(0, count))
	equal(t, "the lines", strings.Count(g.trestle("destinations").ok("/queue/q.1198"), "\n"), 1+count)
	var page struct {
		Items []struct{ Body string }
		Next  string
	}
	g.trestle("browse", "deep", "--json").decode(&page)
	equal(t, "the messages", len(page.Items), count)
	for i, item := range page.Items {
		equal(t, "a body", item.Body, fmt.Sprint(i))
	}
	g.trestle("destinations", "--json", "--limit", "1001").decode(&page)
	equal(t, "the destinations", len(page.Items), 1001)
	equal(t, "next", page.Next, "/queue/q.0999")
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	queue := "/queue/a" + hostile
	c := g.STOMP("client-id:"+hostile).Subscribe("0", "/topic/t"+hostile, "activemq.subscriptionName:"+hostile)
	c.Send(queue, hostile+"\nforged\trow", hostile+":"+hostile)
	c.Send("/topic/t"+hostile, "x", "retain:true")
	for _, args := range [][]string{{"destinations"}, {"clients"}, {"sessions"}, {"retained"}, {"browse", queue}, {"browse", queue, "--full"}, {"trace", queue}} {
		table := g.trestle(args...).ok(spelled)
		inert(t, table+g.trestle(append(args, "--json")...).ok(`\u009b2J\u202e`))
		lacks(t, table, "\nforged")
	}
	inert(t, g.trestle("purge", queue).fails(spelled))
	inert(t, g.trestle("browse", queue+"x").fails(spelled))
	inert(t, g.trestle("__complete", "purge", "").ok())
	inert(t, g.trestle("move", queue, queue+"2").ok(spelled))
}

func TestBridgesAndForget(t *testing.T) {
	t.Parallel()
	far := gatewaytest.StartNode(t, "dc2", "")
	near := gatewaytest.StartNode(t, "dc1", gatewaytest.Bridge("wan", "", gatewaytest.NewCable(t).Plug(far.BridgeAddr)))
	g := gateway{near.Gateway, t}
	far.STOMP("client-id:c").Subscribe("0", "/topic/news", "activemq.subscriptionName:n")
	gatewaytest.Until(t, "the far demand", func() bool {
		var trace struct{ Items []struct{ Gets bool } }
		near.Get("/api/v1/trace?destination=/topic/news", &trace)
		return len(trace.Items) > 0 && trace.Items[0].Gets && near.Link("wan").State == "up"
	})
	g.trestle("bridges").ok("wan dc2 up here duplex")
	g.trestle("trace", "/topic/news").ok("yes gateway dc2")
	g.trestle("forget", "dc2", "--yes").fails("cannot forget")

	far.Stop()
	gatewaytest.Until(t, "the link's end", func() bool { return near.Link("wan").State == "down" })
	g.STOMP().Send("/topic/news", "x")
	g.trestle("status").ok("alert wan: The link to dc2 is down")
	g.trestle("network").ok("dc2 unreachable 1", "the link from dc1 to dc2 is down")
	g.trestle("forget", "dc2", "--dry-run").ok("Topic messages deleted: 1", "At dc1 only:", "The bridge wan goes on dialling")
	g.trestle("forget", "dc2").fails("Topic messages deleted: 1", "--yes")
	equal(t, "the backlog", near.Link("wan").Backlog, 1)
	g.trestle("forget", "dc2", "--yes").ok("Forgot dc2.", "Topic messages deleted: 1")
	equal(t, "the backlog", near.Link("wan").Backlog, 0)
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	g.STOMP("client-id:billing").Send("/queue/jobs.eu,/queue/mail,/topic/jobs,/queue/jobs$(x)", "x")
	for _, tc := range [][]string{
		{"purge", "jo", "jobs.eu\n"},
		{"browse", "/queue/", "/queue/jobs.eu\n/queue/mail\n"},
		{"move", "mail", "/topic/", "/topic/jobs\n"},
		{"kick", "", "billing\n"},
		{"purge", "mail", "", ""},
		{"purge", "--api", "http://" + vacantAddress(t), "", ""},
	} {
		args, want := tc[:len(tc)-1], tc[len(tc)-1]
		equal(t, fmt.Sprint(args), g.trestle(append([]string{"__complete"}, args...)...).ok(), want+":4\n")
	}
}

func TestBridgeToABroker(t *testing.T) {
	t.Parallel()
	far := gatewaytest.Start(t, "")
	peer := "stomp://" + far.Addr("stomp")
	near := gatewaytest.Start(t, `
		limits.max_message_size = "1KiB"
		[[bridge]]
		name = "old"
		peers = ["`+peer+`"]
		user = "mover"
		password = "hush-hush"
		[[bridge.route]]
		direction = "in"
		match = "/queue/jobs"`)
	g := gateway{near, t}
	far.STOMP().Send("/queue/jobs", strings.Repeat("x", 2000))
	gatewaytest.Until(t, "the bridge to stall", func() bool {
		var links struct{ Items []struct{ Stalled string } }
		near.Get("/api/v1/bridges", &links)
		return links.Items[0].Stalled != ""
	})
	shown := g.trestle("bridges").ok("old "+peer+" stalled here in", "broker", "stays at the peer") +
		g.trestle("status").ok("alert old: The link to "+peer+" is up, but not all") +
		g.trestle("bridges", "--json").ok()
	equal(t, "whether the password shows", strings.Contains(shown, "hush-hush"), false)
	equal(t, "whether forget offers the broker", strings.Contains(g.trestle("__complete", "forget", "").ok(), "stomp"), false)
	g.trestle("forget", peer, "--yes").fails("remove its [[bridge]]")
}
