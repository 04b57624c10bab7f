package bridge_test

import "testing"

func TestExcludedTopicsDoNotLeaveThroughThePeersVirtualTopics(t *testing.T) {
	forDistances(t, settings{"ab": `exclude = ["/topic/>"]`, "b": "[[virtual_topic]]\ntopic = '>'", "c": "[[virtual_topic]]\ntopic = '>'"},
		func(t *testing.T, n *network, far *node) {
			reader := far.STOMP().Subscribe("group", "/queue/Consumer.X.payroll").Subscribe("share", "/queue/$share.g.payroll")
			reader.Subscribe("other", "/queue/other")
			spread(t, far, n.a)
			n.a.STOMP().Send("/topic/payroll", "private")
			expectOnly(reader, n.a, "/queue/other")
			awaitCrossed(t, n.a, "ab", 1)
		})
}

func TestExcludingEveryTopicCoversDollarTopics(t *testing.T) {
	n := wire(t, "ab", settings{"ab": `exclude = ["/topic/>"]`})
	for _, ends := range [][2]*node{{n.a, n.b}, {n.b, n.a}} {
		from, to := ends[0], ends[1]
		topic := "$private/" + from.Config.Name
		publisher := from.MQTT(mqtt5, "")
		publisher.Retain(topic, "retained", 1)
		reader := to.MQTT(mqtt5, "").Subscribe(topic, 1).Subscribe("$share/g/"+topic, 1).Subscribe("$queue/"+from.Config.Name, 1)
		spread(t, to, from)
		publisher.Publish(topic, "live", 1)
		publisher.Publish("$queue/"+from.Config.Name, marker, 1)
		reader.Take(marker)
		awaitCrossed(t, from, "ab", 1)
	}
}
