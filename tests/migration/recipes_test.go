package migration_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var passwordVariable = regexp.MustCompile(`\$\{\w+\}`)

// recipe returns the gateway's configuration in a recipe.
func recipe(t *testing.T, title string) string {
	return passwordVariable.ReplaceAllString(blocksUnder(t, "recipes.md", title)[0].text, password)
}

func logIn(g *gatewaytest.Gateway, user string, will *gatewaytest.Packet) *gatewaytest.MQTT {
	return g.DialMQTT(gatewaytest.MQTT311).Connect(gatewaytest.Hello{ID: user, User: user, Password: password, Will: will})
}

func TestTheSpringRecipeRemovesOnlyAbandonedReplyQueues(t *testing.T) {
	t.Parallel()
	const replies = "/queue/replies-user4hq2mz0x"
	g := gatewaytest.Start(t, strings.Replace(recipe(t, "Spring's STOMP relay"), `"1h"`, `"1s"`, 1))
	login := []string{"login:spring", "passcode:" + password}
	application := g.STOMP(login...)
	application.Send("/queue/new-users", "kept")
	browser := g.STOMP(login...).Subscribe("sub-0", replies)
	application.Send(replies, "in time", "content-type:application/json")
	browser.Expect("in time")
	browser.Disconnect()
	application.Send(replies, "too late")

	g.AwaitLog("idle", replies)
	application.Subscribe("replies", replies).Subscribe("users", "/queue/new-users").Expect("kept")
	application.Quiet()
}

func TestTheHomeAssistantRecipeCarriesDiscoveryCommandsAndTheWill(t *testing.T) {
	t.Parallel()
	const entities = 1500
	g := gatewaytest.Start(t, recipe(t, "Home Assistant with zigbee2mqtt"))
	zigbee := logIn(g, "zigbee2mqtt", nil)
	for _, n := range gatewaytest.Numbers(0, entities) {
		zigbee.Retain("homeassistant/light/"+n+"/light/config", "{}", 0)
	}
	zigbee.Retain("zigbee2mqtt/bridge/state", "online", 1)
	g.Stop()
	g.Start()

	home := logIn(g, "homeassistant", nil).Subscribe("homeassistant/+/+/+/config", 0)
	for range entities {
		home.Expect("{}")
	}
	home.Subscribe("zigbee2mqtt/bridge/state", 0).Expect("online")
	zigbee = logIn(g, "zigbee2mqtt", &gatewaytest.Packet{Topic: "zigbee2mqtt/bridge/state", Payload: "offline", QoS: 1, Retain: true})
	zigbee.Subscribe("zigbee2mqtt/+/set", 0)
	home.Publish("zigbee2mqtt/Hall lamp/set", "ON", 0)
	zigbee.Expect("ON")
	zigbee.Close()
	home.Expect("offline")
}

func TestTheSparkplugRecipeLetsANodeSpeakOnlyForItself(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, recipe(t, "Sparkplug"))
	host := logIn(g, "scada", nil).Subscribe("spBv1.0/plant/+/+/#", 0)
	host.Retain("spBv1.0/STATE/scada", "online", 1)
	node := logIn(g, "line1", &gatewaytest.Packet{Topic: "spBv1.0/plant/NDEATH/line1", Payload: "death", QoS: 1})
	node.Subscribe("spBv1.0/STATE/scada", 1).Take("online")
	node.Subscribe("spBv1.0/plant/NCMD/line1", 1)
	node.Publish("spBv1.0/plant/NBIRTH/line1", "birth", 0)
	host.Expect("birth")
	node.Publish("spBv1.0/plant/DDATA/line1/pump", "data", 0)
	host.Expect("data")
	host.Publish("spBv1.0/plant/NCMD/line1", "rebirth", 0)
	node.Expect("rebirth")
	host.Expect("rebirth")

	node.Publish("spBv1.0/plant/NDATA/line2", "forged", 0)
	node.Close()
	host.Expect("death")
}
