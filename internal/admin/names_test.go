package admin_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestRoutesTakeBothSpellings(t *testing.T) {
	g, o := start(t, "")
	device := g.MQTT(gatewaytest.MQTT311, "d").Subscribe("spBv1.0/+", 0)
	o.post("messages", object{"destination": " spBv1.0/x ", "body": "up", "retain": true})
	device.Expect("up")
	same(t, "retained topics", o.column("mqtt_topic", "retained"), []string{"spBv1.0/x"})
	for _, topic := range []string{"spBv1.0/x", "mqtt:spBv1.0/x", "/topic/spBv1/0.x"} {
		has(t, get[object](o, "retained/value", "topic", topic), object{"destination": "/topic/spBv1/0.x", "mqtt_topic": "spBv1.0/x"})
		has(t, get[object](o, "trace", "destination", topic), object{"destination": "/topic/spBv1/0.x"})
	}
	type client struct{ Subscriptions []map[string]string }
	same(t, "subscriptions", list[client](o, "clients")[0].Subscriptions, []map[string]string{{"destination": "/topic/spBv1/0.*", "mqtt_topic": "spBv1.0/+"}})
	o.post("retained/clear", object{"topic": "spBv1.0/x"})
	same(t, "retained topics that are left", len(o.column("topic", "retained")), 0)

	o.post("messages", object{"destination": "$queue/a/b", "body": "job"})
	has(t, o.post("move", object{"queue": " a.b", "to": "$queue/c/d"}), object{"count": 1})
	same(t, "the target", o.bodies("mqtt:$queue/c/d"), []string{"job"})
	has(t, o.destination("$queue/c/d"), object{"name": "/queue/c.d"})
	o.refused("messages", object{"destination": "/topic/plant/#"}, 400, "plant/#")
	o.refused("purge", object{"queue": "/queue/c/#"}, 400, "$queue/c/#")
	o.refused("move", object{"queue": "c.d", "to": "plant/*"}, 400, "mixes")
	o.refused("scheduled/cancel", object{"destination": "/queue/#"}, 400, "mixes")
}

func TestEveryListedNameLeadsBackToItsDestination(t *testing.T) {
	g, o := start(t, "")
	device := g.MQTT(gatewaytest.MQTT311, "d")
	paths := []string{"a", "a ", " a", "a.b", "a/b", "a.>", "a/*", "*", "/topic/a", "mqtt:a"}
	for _, path := range paths {
		device.Retain(path, path, 1)
		device.Publish("$queue/"+path, path, 1)
	}
	topics := list[object](o, "retained", "limit", "1")
	same(t, "the number of topics", len(topics), len(paths))
	for _, item := range topics {
		topic, _ := item["topic"].(string)
		has(t, get[object](o, "retained/value", "topic", topic), object{"body": item["mqtt_topic"]})
	}
	queues := o.column("name", "destinations", "kind", "queue", "limit", "1")
	same(t, "the number of queues", len(queues), len(paths))
	for _, queue := range queues {
		same(t, "the messages' queue", o.column("destination", "messages", "queue", queue), []string{queue})
		has(t, o.post("delete", object{"queue": queue}), object{"count": 1})
	}
}
