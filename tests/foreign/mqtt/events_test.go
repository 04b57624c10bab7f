package mqtt_test

import (
	"strings"
	"testing"
)

func TestRouteThatNamesEventsSendsThemOut(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("out", "$SYS/clients/#", `remote_prefix = "named/"`) + route("out", "#", `remote_prefix = "all/"`))
		named, all := s.there().Subscribe("named/#", 1), s.there().Subscribe("all/#", 1)
		s.gateway.MQTT(v5, "pump").Publish("end", marker, 1)
		got := named.Message()
		equal(s, "whether "+got.Topic+" is the event", strings.HasPrefix(got.Topic, "named/$SYS/clients/") && strings.Contains(got.Payload, `"pump"`), true)
		all.Take(marker)
	}, v5)
}

func TestPeerCannotForgeEvents(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect("state_topic = '$SYS/cloud/state'\n" + route("in", "clients/#", `local_prefix = "$SYS/"`, `remote_prefix = "f1/"`))
		s.publish(s.there(), "f1/clients/pump/connected", "forged")
		refused := s.gateway.STOMP().Subscribe("1", "/queue/DLQ.$bridge.in.cloud").Expect("forged")
		equal(s, "whether the cause is given", strings.Contains(refused.Get("dlqDeliveryFailureCause"), "only the gateway publishes"), true)
		s.here().Subscribe("$SYS/cloud/state", 1).Take("1")
	}, v5)
}

func TestForwardActsOnWhatComesIn(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("in", "down/#") + route("out", "up/#") + "[[forward]]\nfrom = 'down/#'\nto = ['jobs', 'up/copy']\n")
		worker, watchThere := s.gateway.STOMP().Subscribe("1", "/queue/jobs"), s.there().Subscribe("up/#", 1)
		s.publish(s.there(), "down/7", "from the peer")
		worker.Expect("from the peer")
		s.publish(s.here(), "down/7", "from here")
		watchThere.Take("from here") // the copy of the peer's own message has not gone back
	}, v5)
}
