package admin_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestAlertsAreCountedBeyondTheList(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	for _, n := range numbers(0, 120) {
		client.Post("SEND", n, "destination:/queue/idle."+n)
	}
	client.Sync()
	g.Crash()
	until(t, "all backlogs to be counted", func() bool {
		return mismatch(get[object](o, "status"), object{"trouble_counts": object{"unconsumed": 120}}) == ""
	})
	same(t, "the listed alerts", len(o.alerts()["unconsumed"]), 50)
	same(t, "the metric", g.Metrics()[`trestle_troubles{kind="unconsumed"}`], 120)
}

func TestALowDiskRefusesWholePublishesUntilThereIsRoom(t *testing.T) {
	g, o := start(t, "")
	live := g.STOMP().Subscribe("1", "/topic/>")
	g.STOMP("client-id:away").Subscribe("1", "/topic/kept", "activemq.subscriptionName:s", "selector:a = 1").Disconnect()
	live.Send("/queue/jobs", "before")
	g.Disk.SetFree(1)
	until(t, "the alert", func() bool { return len(o.alerts()["disk"]) == 1 })
	same(t, "the metric", g.Metrics()["trestle_disk_low"], 1)

	address := live.Conn.LocalAddr().String()
	traced(t, o.trace("/topic/kept"), address, false, "full")
	o.refused("messages", object{"destination": "/topic/kept"}, 507, "disk_reserve")
	traced(t, o.trace("/topic/passing"), address, true, "")
	o.post("messages", object{"destination": "/topic/passing", "body": "passes"})
	live.Expect("passes")
	has(t, o.post("purge", object{"queue": "jobs"}), object{"count": 1})

	g.Disk.SetFree(1 << 40)
	until(t, "no alert to be left", func() bool { return len(o.alerts()) == 0 })
	traced(t, o.trace("/topic/kept"), address, true, "")
	o.post("messages", object{"destination": "/topic/kept", "body": "after"})
	live.Expect("after")
}

func TestAnAuthorityNearItsEndIsAnAlertUntilItIsRenewed(t *testing.T) {
	t.Parallel()
	dir, old, other := t.TempDir(), certtest.NewAuthority(), certtest.NewAuthority()
	write := func(file string, parts ...[]byte) {
		if err := os.WriteFile(filepath.Join(dir, file), slices.Concat(parts...), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	pair := other.Issue("gateway")
	write("cert.pem", pair.Cert)
	write("key.pem", pair.Key)
	write("ca.pem", other.PEM, old.Expiring())
	const toml = "listen = ['http://127.0.0.1:0']\nauto_reload = 'none'\ntls = {cert = 'cert.pem', key = 'key.pem', ca = 'ca.pem'}"
	g := gatewaytest.StartIn(t, dir, toml)
	o := operate(t, g)
	same(t, "the expiring certificates", o.alerts()["certificate_expiring"], []string{"tls.ca"})
	same(t, "the metric", g.Metrics()[`trestle_certificate_expiring{certificate="tls.ca"}`], 1)

	write("ca.pem", other.PEM, old.Expiring(), old.PEM)
	if err := g.Reload(toml); err != nil {
		t.Fatal(err)
	}
	same(t, "the alerts after the renewal", len(o.alerts()), 0)
}

func TestASubscriberWithoutItsGrantIsDeniedAndNotSlow(t *testing.T) {
	t.Parallel()
	const toml = "listen = ['http://127.0.0.1:0', 'stomp://127.0.0.1:0']\n" + users + "[[user]]\nname = 'reader'\npassword = 'r'\nsubscribe = ['/topic/news']"
	g := gatewaytest.StartIn(t, t.TempDir(), toml)
	o := operate(t, g).as("boss:b")
	g.STOMP("login:reader", "passcode:r", "client-id:r").Subscribe("1", "/topic/news", "activemq.subscriptionName:s")
	if err := g.Reload(strings.Replace(toml, "/topic/news", "/topic/other", 1)); err != nil {
		t.Fatal(err)
	}
	traced(t, o.trace("/topic/news"), "durable subscription", false, "grant")
	o.post("messages", object{"destination": "/topic/news"})
	until(t, "the message to be dropped", func() bool { return o.column("dropped", "clients")[0] == "1" })
	has(t, list[object](o, "clients")[0], object{"slow": false, "denied_subscriptions": 1})
	has(t, list[object](o, "sessions")[0], object{"denied_subscriptions": 1})
	g.AwaitLog("dropped messages")
	o.post("messages", object{"destination": "/queue/idle"})
	until(t, "a later sweep", func() bool { return len(o.alerts()["unconsumed"]) == 1 })
	same(t, "the slow subscribers", o.alerts()["slow_subscriber"], nil)
}

func TestPreviewFollowsAForwardOnlyForASend(t *testing.T) {
	_, o := start(t, "[[forward]]\nfrom = '/queue/in'\nto = ['/queue/out']\n[[forward]]\nfrom = '/queue/kept'\nto = ['/queue/out']\nkeep = true")
	has(t, get[object](o, "preview", "destination", "in"), object{"new_queue": false})
	has(t, get[object](o, "preview", "destination", "kept"), object{"new_queue": true})
	o.post("messages", object{"destination": "in"})
	same(t, "the queue that was sent to", o.destination("in"), nil)
	has(t, get[object](o, "preview", "destination", "in", "action", "move"), object{"new_queue": true})
	has(t, o.post("move", object{"queue": "out", "to": "in"}), object{"new_queue": true})
	o.refused("preview?destination=in&action=copy", nil, 400, "send or move")
}

func TestTraceSeesTheSelectorOfAGroupsConsumerAtAnotherGateway(t *testing.T) {
	t.Parallel()
	b := startSite(t, "b", "")
	a := startSite(t, "a", "", b)
	worker := b.STOMP().Subscribe("1", "/queue/Consumer.A.VirtualTopic.T", "selector:colour = 'red'")
	a.awaitTrace(t, "/topic/VirtualTopic.T", "b", true, "queue", "header", "colour:red")
	a.awaitTrace(t, "/topic/VirtualTopic.T", "b", false, "selector")
	sender := a.STOMP()
	sender.Send("/topic/VirtualTopic.T", "plain")
	sender.Send("/topic/VirtualTopic.T", "red", "colour:red")
	worker.Expect("red")
}
