package admin_test

import (
	"fmt"
	"strings"
	"testing"
)

// inAnyPages requires the same column of a list, whatever the size of its pages.
func (o *operator) inAnyPages(key, path, parameters, want string) {
	o.t.Helper()
	for _, limit := range []string{"1", "2", "10"} {
		got := strings.Join(o.column(key, path, append(strings.Fields(parameters), "limit", limit)...), " ")
		same(o.t, parameters+" in pages of "+limit, strings.ReplaceAll(got, "/queue/", ""), want)
	}
}

func TestSearchTakesWildcardsAndPutsAnExactMatchFirst(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	for _, name := range strings.Fields("DLQ.orders orders orders.eu orders.eu.late orders.us /topic/orders /topic/plant.7.temp") {
		client.Subscribe(name, name)
	}
	for _, tc := range [][2]string{
		{"search Orders", "orders /topic/orders DLQ.orders orders.eu orders.eu.late orders.us"},
		{"search orders kind queue sort name reverse true", "orders orders.us orders.eu.late orders.eu DLQ.orders"},
		{"search orders.*", "orders.eu orders.us"},
		{"search /queue/orders.>", "orders orders.eu orders.eu.late orders.us"},
		{"search $queue/+/eu/#", "orders.eu orders.eu.late"},
		{"search plant/+/temp", "/topic/plant.7.temp"},
		{"search PLANT.>", "/topic/plant.7.temp"},
		{"search mqtt:orders", "/topic/orders"},
		{"search ord*e", "orders.eu.late"},
		{"search /queue/plant.>", ""},
	} {
		o.inAnyPages("name", "destinations", tc[0], tc[1])
	}
	o.refused(query("destinations", "search", "/topic/plant/#"), nil, 400, "mixes")

	device := g.MQTT(mqtt5, "")
	for _, topic := range []string{"a/b/c", "b/c", "b/d"} {
		device.Retain(topic, "value", 1)
	}
	o.inAnyPages("mqtt_topic", "retained", "search b/c", "b/c a/b/c")
	o.inAnyPages("mqtt_topic", "retained", "search b/+", "b/c b/d")
}

func TestQueuesAreSortedAcrossPages(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP().Subscribe("1", "/queue/a")
	sendAt(client, "/queue/b", 30, 31)
	sendAt(client, "/queue/c", 10)
	sendAt(client, "/queue/d", 20, 21, 22)
	sendAt(client, "/queue/e", 40, 41)
	g.Crash()
	client = g.STOMP().Subscribe("1", "/queue/a")
	o.inAnyPages("name", "destinations", "sort depth", "d b e c a")
	o.inAnyPages("name", "destinations", "sort depth reverse true", "a c e b d")
	o.inAnyPages("name", "destinations", "sort age", "c d b e a")
	until(t, "the busy queue to come first", func() bool {
		client.Send("/queue/e", "more")
		first := get[struct{ Items []object }](o, "destinations", "sort", "rate", "limit", "1").Items[0]
		return first["name"] == "/queue/e" && first["rate"] != nil
	})
	o.refused("destinations?sort=size", nil, 400, "name, depth, age or rate")
	o.refused("destinations?sort=age&after=/queue/a", nil, 400, "after")
}

func TestSessionsAreFoundByNameAndSorted(t *testing.T) {
	g, o := start(t, "")
	for i, name := range []string{"daily-eu", "weekly", "daily"} {
		g.STOMP(fmt.Sprint("client-id:", 9-i)).Subscribe("1", "/topic/"+name, "activemq.subscriptionName:"+name).Disconnect()
	}
	client := g.STOMP()
	sendAt(client, "/topic/weekly", 20, 21)
	sendAt(client, "/topic/daily", 10)
	o.inAnyPages("name", "sessions", "search daily", "daily daily-eu")
	o.inAnyPages("name", "sessions", "search *ly", "weekly daily")
	o.inAnyPages("name", "sessions", "sort name", "daily weekly daily-eu")
	o.inAnyPages("name", "sessions", "sort depth", "weekly daily daily-eu")
	o.inAnyPages("oldest", "sessions", "sort age", "10 20 <nil>")
}

func TestAClientsExactNameComesFirst(t *testing.T) {
	g, o := start(t, "")
	for _, id := range []string{"pump-70", "pump-7", "pump-8"} {
		g.MQTT(mqtt5, id)
	}
	o.inAnyPages("client_id", "clients", "search pump-7", "pump-7 pump-70")
}
