package bridge_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// This file has what operators do to leaves: logins, reloads and forgetting.

const underFA = "leaf = true\nremote_prefix = 'fa/'\n"

func reload(t *testing.T, g *node, toml string) {
	t.Helper()
	const listen = `listen = ["stomp://127.0.0.1:0", "mqtt://127.0.0.1:0", "http://127.0.0.1:0", "bridge://127.0.0.1:0"]`
	if err := g.Reload(fmt.Sprintf("name = %q\n%s\n%s", g.Config.Name, listen, toml)); err != nil {
		t.Fatal(err)
	}
}

// redial gives the bridge "ac" other settings.
func (n *network) redial(t *testing.T, options string) {
	t.Helper()
	reload(t, n.a, gatewaytest.Bridge("ac", options, n.cables["ac"]))
}

func awaitRefusal(t *testing.T, g *node, bridge, reason string) {
	t.Helper()
	awaitLink(t, g, bridge, reason, func(l gatewaytest.Link) bool { return l.State == "down" && strings.Contains(l.Reason, reason) })
}

// shown returns all that a gateway's API says of its network and its destinations.
func shown(g *node) (text string) {
	for _, route := range []string{"network", "bridges", "destinations", "retained", "trace?destination=/topic/news"} {
		var answer json.RawMessage
		g.Get("/api/v1/"+route, &answer)
		text += string(answer)
	}
	return text
}

func wantHidden(t *testing.T, g *node, words ...string) {
	t.Helper()
	text := shown(g)
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Errorf("%s shows %s in %s", g.Config.Name, word, text)
		}
	}
}

func TestALeafSeesNothingOfAnother(t *testing.T) {
	n := leaves(t)
	all := durable(n.a, "/topic/>")
	durable(n.b, "/topic/private.news")
	n.b.STOMP().Subscribe("s", "/queue/private.jobs").Subscribe("g", "/queue/Consumer.private.VirtualTopic.T")
	n.b.MQTT(mqtt5, "device").Subscribe("$share/private/#", 1).Retain("private/state", "on", 1)
	far := durable(n.d, "/topic/fb.private.>")
	expectOnly(far, n.b, "/topic/private.news")
	place{n.d, "fa."}.spreadTo(t, place{n.a, ""})
	expectOnly(all, n.d, "/topic/fa.news")
	wantHidden(t, n.a, "private", "fb", `"b"`, `"d"`, `"bc"`)
	wantHidden(t, n.d, `"a"`, `"b"`, `"ac"`)
}

const siteLogins = `
[[role]]
name = "site"
bridge = true
publish = ["sites/%u/up/#", "/queue/sites.%u.>"]
subscribe = ["sites/%u/down/#", "/queue/sites.%u.>"]
deny = ["sites/+/+/secret"]
[[user]]
name = "ops"
password = "ops-password"
publish = ["#", "/queue/>"]
subscribe = ["#", "/queue/>"]
`

const siteA = "[[user]]\nname = 'a'\npassword = 'a-password'\nroles = ['site']\n"

// startSite starts the hub c, which has logins, and the leaf a.
func startSite(t *testing.T, prefix string) *network {
	t.Helper()
	t.Parallel()
	n := &network{c: gatewaytest.StartNode(t, "c", siteLogins+siteA), cables: map[string]*cable{"ac": gatewaytest.NewCable(t)}}
	n.cables["ac"].Plug(n.c.BridgeAddr)
	n.a = gatewaytest.StartNode(t, "a", gatewaytest.Bridge("ac", siteOptions(prefix), n.cables["ac"]))
	return n
}

func siteOptions(prefix string) string {
	return fmt.Sprintf("leaf = true\nuser = 'a'\npassword = 'a-password'\nremote_prefix = %q", prefix)
}

func operator(hub *node, headers ...string) *client {
	return hub.STOMP(append(headers, "login:ops", "passcode:ops-password")...)
}

func awaitUp(t *testing.T, g *node, bridge string) {
	t.Helper()
	awaitLink(t, g, bridge, "up", func(l gatewaytest.Link) bool { return l.State == "up" })
}

func TestAHubRefusesAPrefixUnderWhichTheLeafHasNoGrant(t *testing.T) {
	n := startSite(t, "sites/b/")
	awaitRefusal(t, n.a, "ac", `has no grant under "sites/b/"`)
	n.redial(t, siteOptions("sites/a/"))
	awaitUp(t, n.a, "ac")
	n.redial(t, siteOptions("sites/b/"))
	awaitRefusal(t, n.a, "ac", `has no grant under "sites/b/"`)
}

func TestGrantsAndDenyRulesBoundWhatCrossesALeafsLink(t *testing.T) {
	t.Parallel()
	for prefix, own := range map[string]string{"sites/a/": "", "sites/": "a."} {
		t.Run(prefix, func(t *testing.T) {
			n := startSite(t, prefix)
			awaitUp(t, n.a, "ac")
			operator(n.c).Subscribe("s", "/queue/sites.b.private")
			atHub := operator(n.c, "client-id:ops").Subscribe("s", "/topic/>", "activemq.subscriptionName:s")
			for _, topic := range []string{own + "down.1", own + "up.secret", "b.up.1"} {
				n.a.STOMP().Send("/topic/"+topic, "barred")
			}
			expectOnly(atHub, n.a, "/topic/"+own+"up.1")
			wantHidden(t, n.a, "private")

			atLeaf := durable(n.a, "/topic/>")
			for _, topic := range []string{"a.up.1", "a.down.secret", "b.down.1"} {
				operator(n.c).Send("/topic/sites."+topic, "barred")
			}
			operator(n.c).Send("/topic/sites.a.down.1", marker)
			atLeaf.Expect(marker)
		})
	}
}

func TestALeafWhoseUserIsRemovedIsCutOffAndLosesNothing(t *testing.T) {
	n := startSite(t, "sites/a/")
	awaitUp(t, n.a, "ac")
	atLeaf := durable(n.a, "/topic/down.>")
	reload(t, n.c, siteLogins)
	awaitLink(t, n.a, "ac", "down", func(l gatewaytest.Link) bool { return l.State == "down" })
	operator(n.c).Send("/topic/sites.a.down.1", "waits")
	reload(t, n.c, siteLogins+siteA)
	atLeaf.Expect("waits")
}

func TestAReloadChangesALeafsPrefix(t *testing.T) {
	n := leaves(t)
	far, near := durable(n.d, "/topic/*.up"), durable(n.a, "/topic/down.>")
	n.a.STOMP().Subscribe("s", "/queue/jobs")
	awaitConsumers(t, n.d, "/queue/fa.jobs", 1)
	n.redial(t, "leaf = true\nremote_prefix = 'fx/'")
	awaitConsumers(t, n.d, "/queue/fx.jobs", 1)
	awaitConsumers(t, n.d, "/queue/fa.jobs", 0)
	place{n.d, "fx."}.spreadTo(t, place{n.a, ""})
	n.a.STOMP().Send("/topic/up", "up")
	equal(t, "destination", far.Expect("up").Get("destination"), "/topic/fx.up")
	n.d.STOMP().Send("/topic/fa.down.1", "for nobody")
	expectOnly(near, n.d, "/topic/fx.down.1")
	awaitCrossed(t, n.d, "dc", 1)
}

func TestWhatWaitedUnderALeafsOldPrefixWaitsForItsReturn(t *testing.T) {
	n := leaves(t)
	near := durable(n.a, "/topic/down.>")
	n.cut(t, "ac")
	n.c.STOMP().Send("/topic/fa.down.1", "waited")
	n.redial(t, "leaf = true\nremote_prefix = 'fx/'")
	n.restore(t, "ac")
	place{n.a, ""}.spreadTo(t, place{n.c, "fx."})
	expectOnly(near, n.c, "/topic/fx.down.1")
	awaitDepth(t, n.c, "/queue/$bridge.to.a.topic.fa.down.1", 1)
	n.redial(t, underFA)
	near.Expect("waited")
}

func TestAReloadRemovesAndAddsALeafsBridge(t *testing.T) {
	n := leaves(t)
	near := durable(n.a, "/topic/down")
	reload(t, n.a, "")
	awaitLink(t, n.c, "ac", "down", func(l gatewaytest.Link) bool { return l.State == "down" })
	n.d.STOMP().Send("/topic/fa.down", "waits")
	n.redial(t, underFA)
	expectOnly(near, n.d, "/topic/fa.down", "waits")
}

func TestAForgottenLeafLeavesNothingAndCanReturn(t *testing.T) {
	n := leaves(t)
	near, far := durable(n.a, "/topic/down"), durable(n.d, "/topic/fa.up")
	expectOnly(near, n.d, "/topic/fa.down")
	expectOnly(far, n.a, "/topic/up")
	awaitCrossed(t, n.a, "ac", 1)
	awaitCrossed(t, n.c, "ac", 1)
	n.cut(t, "ac")
	n.c.STOMP().Send("/topic/fa.down", "removed")
	n.a.STOMP().Send("/topic/up", "waited")
	n.c.Operate("forget", map[string]any{"gateway": "a"})
	awaitConsumers(t, n.d, "/topic/fa.down", 0)
	wantHidden(t, n.c, `"a"`, `"ac"`)
	n.restore(t, "ac")
	expectOnly(far, n.a, "/topic/up", "waited")
	place{n.a, ""}.spreadTo(t, place{n.d, "fa."})
	place{n.d, "fa."}.spreadTo(t, place{n.a, ""})
	expectOnly(near, n.d, "/topic/fa.down")
	n.c.Crash()
	expectOnly(near, n.d, "/topic/fa.down")
}

func TestASpokeBecomesALeafAndASpokeAgain(t *testing.T) {
	n := wire(t, "ac dc", nil)
	near, far := durable(n.a, "/topic/down"), durable(n.d, "/topic/up")
	for _, step := range []struct{ options, refusal string }{{"leaf = true", "is no leaf"}, {"", "as a leaf"}} {
		n.redial(t, step.options)
		awaitRefusal(t, n.a, "ac", step.refusal)
		n.c.Operate("forget", map[string]any{"gateway": "a"})
		n.await(t, "ac", "up")
		spread(t, n.a, n.d)
		spread(t, n.d, n.a)
		expectOnly(far, n.a, "/topic/up")
		expectOnly(near, n.d, "/topic/down")
		for _, g := range n.nodes {
			eventually(t, "no backlog at "+g.Config.Name, g.Status, func(s gatewaytest.Status) bool { return s.Backlog == 0 })
		}
	}
}

func TestAGatewayThatBecomesALeafEndsTheLinksThatOthersHaveDialled(t *testing.T) {
	t.Parallel()
	hub, gateway, up, in := gatewaytest.StartNode(t, "c", ""), gatewaytest.StartNode(t, "a", ""), gatewaytest.NewCable(t), gatewaytest.NewCable(t)
	up.Plug(hub.BridgeAddr)
	spoke := gatewaytest.StartNode(t, "b", gatewaytest.Bridge("in", "", in.Plug(gateway.BridgeAddr)))
	awaitUp(t, gateway, "in")
	reload(t, gateway, gatewaytest.Bridge("up", "leaf = true", up))
	awaitRefusal(t, spoke, "in", `"a" is a leaf`)

	server, asker := gateway.STOMP().Subscribe("s", "/queue/ask"), hub.STOMP().Subscribe("r", "/temp-queue/r")
	asker.Send("/queue/ask", "question", "reply-to:/temp-queue/r")
	server.Send(server.Expect("question").Get("reply-to"), "answer")
	asker.Expect("answer")
}
