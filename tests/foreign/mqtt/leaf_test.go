package mqtt_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestAHubsBridgeCarriesItsLeafsMessages(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("both", "f1/plant/#"))
		cable := gatewaytest.NewCable(s.T).Plug(s.gateway.BridgeAddr)
		leaf := gatewaytest.StartNode(s.T, "f1", gatewaytest.Bridge("up", "leaf = true\nremote_prefix = 'f1/'", cable))
		gatewaytest.Until(s.T, "the leaf's link", func() bool { return leaf.Link("up").State == "up" })
		atLeaf, atPeer := leaf.MQTTSession(v5, "watcher").Subscribe("plant/#", 1), s.there().Subscribe("f1/#", 1)
		for _, body := range []string{"once", marker} {
			leaf.MQTT(v5, "device").Publish("plant/7", body+" up", 1)
			equal(s, "the topic at the peer", atPeer.Take(body+" up").Topic, "f1/plant/7")
			atLeaf.Take(body + " up")
			s.publish(s.there(), "f1/plant/8", body+" down")
			equal(s, "the topic at the leaf", atLeaf.Take(body+" down").Topic, "plant/8")
			atPeer.Take(body + " down")
		}
	}, v3, v5)
}
