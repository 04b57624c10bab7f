package admin_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestSearchAndKinds(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	for _, name := range []string{"/queue/Consumer.A.VirtualTopic.Orders", "/queue/orders.eu", "/queue/z", "/topic/VirtualTopic.Orders", "/topic/a"} {
		client.Subscribe(name, name)
	}
	g.MQTT(mqtt5, "m").Subscribe("$share/g/b/+", 1)
	for _, tc := range [][2]string{
		{"kind queue", "/queue/$share.g.b.* /queue/Consumer.A.VirtualTopic.Orders /queue/orders.eu /queue/z"},
		{"kind topic", "/topic/VirtualTopic.Orders /topic/a"},
		{"search ORDERS", "/queue/Consumer.A.VirtualTopic.Orders /queue/orders.eu /topic/VirtualTopic.Orders"},
		{"search orders kind topic", "/topic/VirtualTopic.Orders"},
		{"search s.eu", "/queue/orders.eu"},
		{"search s/eu", "/queue/orders.eu"},
		{"search absent", ""},
	} {
		for _, limit := range []string{"1", "2", "10"} {
			same(t, tc[0], strings.Join(o.column("name", "destinations", append(strings.Fields(tc[0]), "limit", limit)...), " "), tc[1])
		}
	}
	o.refused("destinations?kind=both", nil, 400, "queue or topic")
	has(t, o.destination("/topic/VirtualTopic.Orders"), object{"consumers": 1, "consumer_queues": []string{"/queue/Consumer.A.VirtualTopic.Orders"}})
	has(t, o.destination("/queue/Consumer.A.VirtualTopic.Orders"), object{"collects": "/topic/VirtualTopic.Orders"})
}

func TestSearchGoesOnPastThousandsOfNames(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	var want []string
	for i := range 2500 {
		name := fmt.Sprintf("/topic/t%04d", i)
		client.Post("SEND", "", "destination:"+name)
		if strings.Contains(name, "99") || strings.Contains(name, "00") {
			want = append(want, name)
		}
	}
	client.Sync()
	o.awaitDestination("/topic/t2499", object{"enqueued": 1})
	got := append(o.column("name", "destinations", "search", "99"), o.column("name", "destinations", "search", "00", "limit", "70")...)
	slices.Sort(got)
	same(t, "the names found", slices.Compact(got), want)
}

func sendAt(client *gatewaytest.STOMP, queue string, timestamps ...int) {
	for _, at := range timestamps {
		client.Send(queue, fmt.Sprint(at), fmt.Sprint("timestamp:", at), fmt.Sprint("n:", at))
	}
}

func TestOldestFollowsTheFirstUnsettledMessage(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/ranked'\nprioritized = true")
	client := g.STOMP()
	client.Request("BEGIN", "", "transaction:t") // so that they are stored together
	for _, at := range numbers(1, 4) {
		client.Send("/queue/q", at, "timestamp:"+at, "transaction:t")
	}
	client.Request("COMMIT", "", "transaction:t")
	sendAt(client, "/queue/q", 4, 5, 6)
	has(t, o.destination("/queue/q"), object{"oldest": 1})

	o.post("purge", object{"queue": "q", "selector": "n = 4"})
	worker := g.STOMP().Subscribe("1", "/queue/q", individual, "activemq.prefetchSize:1")
	for _, step := range [][2]int{{1, 2}, {2, 3}, {3, 5}, {5, 6}} {
		held := worker.Expect(fmt.Sprint(step[0]))
		has(t, o.destination("/queue/q"), object{"oldest": step[0], "unacknowledged": 1})
		worker.Ack(held)
		if step[0] == 1 {
			g.Crash()
			has(t, o.destination("/queue/q"), object{"oldest": 2})
			worker = g.STOMP().Subscribe("1", "/queue/q", individual, "activemq.prefetchSize:1")
		}
		has(t, o.destination("/queue/q"), object{"oldest": step[1]})
	}
	worker.Ack(worker.Expect("6"))
	has(t, o.destination("/queue/q"), object{"oldest": nil, "depth": 0})
	sendAt(worker, "/queue/q", 7)
	has(t, o.destination("/queue/q"), object{"oldest": 7})

	worker.Send("/queue/ranked", "", "timestamp:10", "priority:1")
	worker.Send("/queue/ranked", "", "timestamp:20", "priority:9")
	has(t, o.destination("/queue/ranked"), object{"oldest": 10})
}

func TestClientsAndKick(t *testing.T) {
	g, o := start(t, "")
	worker := g.STOMP("client-id:worker").Subscribe("1", "/queue/q", individual, "activemq.prefetchSize:1", "selector:a IS NULL")
	device := g.MQTT(mqtt5, "<b>Device</b>").Subscribe("plant/#", 1).Subscribe("$queue/orders", 1)
	sender := g.STOMP()
	sender.SendAll("/queue/q", numbers(0, 2))
	sender.Send("/topic/plant.7", "warm")
	worker.Expect("0")
	device.Expect("warm")

	all := list[object](o, "clients", "limit", "1")
	if len(all) != 3 {
		t.Fatalf("the clients are %v", all)
	}
	has(t, all[0], object{
		"client_id": "worker", "protocol": "stomp", "version": "1.2", "address": worker.Conn.LocalAddr().String(), "unacknowledged": 1, "window_full": true,
		"subscriptions": []object{{"destination": "/queue/q", "selector": "a IS NULL"}},
	})
	has(t, all[1], object{
		"protocol": "mqtt", "unacknowledged": 1, "window_full": false, "subscription_count": 2,
		"subscriptions": []object{{"destination": "/queue/orders"}, {"destination": "/topic/plant.>", "mqtt_topic": "plant/#"}},
	})
	same(t, "a search", o.column("client_id", "clients", "search", "DEVICE"), []string{"<b>Device</b>"})
	has(t, get[object](o, "status"), object{"connections": object{"stomp": 2, "mqtt": 1, "openwire": 0}, "published": 3, "delivered": 2})

	namesake := g.MQTT(mqtt5, all[0]["id"].(string))
	o.refused("kick", object{"client": all[0]["id"]}, 409, "address")
	o.refused("kick", object{"client": "nobody"}, 404, "nobody")
	o.refused("clients?after=x", nil, 400, "after")
	has(t, o.post("kick", object{"id": all[0]["id"]}), object{"count": 1})
	same(t, "the reason", strings.Contains(worker.AwaitError().Get("message"), "operator"), true)
	o.awaitDestination("/queue/q", object{"depth": 2, "unacknowledged": 0, "consumers": 0})
	has(t, o.post("kick", object{"client": "<b>Device</b>"}), object{"count": 1})
	device.AwaitDisconnect(0x98)
	has(t, o.post("kick", object{"client": sender.Conn.LocalAddr().String()}), object{"count": 1})
	sender.AwaitError()
	namesake.Ping()
}

func TestSessions(t *testing.T) {
	g, o := start(t, "")
	device := g.MQTTSession(mqtt5, "device").Subscribe("news", 1).Subscribe("$share/g/news", 1)
	reader := g.STOMP("client-id:reader").Subscribe("1", "/topic/news", "activemq.subscriptionName:daily", "selector:a IS NULL")
	ids := o.column("id", "sessions", "limit", "1")
	same(t, "connected", o.column("connected", "sessions"), []string{"true", "true"})
	for _, id := range ids {
		o.refused("sessions/delete", object{"id": id}, 409, "kick")
	}
	device.Disconnect()
	reader.Disconnect()
	g.STOMP().Send("/topic/news", "kept")
	g.Crash()

	all := list[object](o, "sessions")
	has(t, all[0], object{"client_id": "device", "protocol": "mqtt", "connected": false, "depth": 1, "subscription_count": 2})
	same(t, "how long it is kept", all[0]["expires"].(float64)-all[0]["left"].(float64), 3600_000)
	has(t, all[1], object{"protocol": "stomp", "name": "daily", "depth": 1, "subscriptions": []object{{"destination": "/topic/news", "mqtt_topic": "news", "selector": "a IS NULL"}}})
	same(t, "a search", o.column("client_id", "sessions", "search", "READ"), []string{"reader"})
	for _, id := range ids {
		o.post("sessions/delete", object{"id": id})
		o.refused("sessions/delete", object{"id": id}, 404, "not found")
	}
	g.Crash()
	has(t, get[object](o, "status"), object{"sessions": 0, "queues": 0, "backlog_messages": 0, "backlog_bytes": 0})
}

func TestRetainedValues(t *testing.T) {
	g, o := start(t, "")
	device := g.MQTT(mqtt5, "")
	for _, topic := range []string{"a", "a/b", "c"} {
		device.Retain(topic, "at "+topic, 1)
	}
	same(t, "the topics", o.column("topic", "retained", "limit", "1"), []string{"/topic/a", "/topic/a.b", "/topic/c"})
	same(t, "a search", o.column("topic", "retained", "search", "A.B"), []string{"/topic/a.b"})
	has(t, get[object](o, "retained/value", "topic", "/topic/a.b", "body_bytes", "4"), object{"body": "at a", "size": 6, "truncated": true, "retain": true})
	o.post("retained/clear", object{"topic": "/topic/a"})
	has(t, list[object](o, "retained")[0], object{"topic": "/topic/a.b", "size": 6})
	g.Crash()
	restored := list[object](o, "retained")[0]
	has(t, restored, object{"topic": "/topic/a.b", "size": 6})
	same(t, "whether the stored size counts the topic too", restored["bytes"].(float64) > float64(len("a/b")+len("at a/b")), true)
	for _, topic := range []string{"/topic/a", "/topic/>", "/topic/b", "/queue/c"} {
		o.refused(query("retained/value", "topic", topic), nil, 404, "not found")
	}
	o.refused("retained/clear", object{"topic": "/topic/>"}, 400, "wildcard")
	same(t, "the topics left", o.column("topic", "retained"), []string{"/topic/a.b", "/topic/c"})
	has(t, get[object](o, "status"), object{"retained": 2})
}

func (o *operator) alerts() map[string][]string {
	o.t.Helper()
	byKind := map[string][]string{}
	for _, alert := range get[struct{ Troubles []map[string]string }](o, "status").Troubles {
		byKind[alert["kind"]] = append(byKind[alert["kind"]], alert["subject"])
	}
	return byKind
}

func TestAlertsComeAndGo(t *testing.T) {
	g, o := start(t, "delivery.max_redeliveries = 0\nlimits.max_session_bytes = '64KiB'\n[[policy]]\nmatch = '/queue/tight'\nmax_bytes = '64KiB'")
	client, body := g.STOMP(), strings.Repeat("x", 40<<10)
	for _, n := range numbers(0, 120) {
		client.Post("SEND", n, "destination:/queue/idle."+n)
	}
	until(t, "the idle queues to be noticed", func() bool { return len(o.alerts()["unconsumed"]) == 50 })
	g.MQTTSession(mqtt5, "away").Subscribe("news", 1).Disconnect()
	client.SendAll("/topic/news", []string{body, body})
	client.SendAll("/queue/idle.deep", numbers(0, 3))
	client.Send("/queue/tight", body)
	client.Subscribe("1", "/queue/q", individual).Send("/queue/q", "bad")
	client.Nack(client.Message())
	g.Disk.SetFree(1)
	until(t, "an alert of each kind", func() bool {
		return len(o.alerts()) == 6 && slices.Contains(o.alerts()["unconsumed"], "/queue/idle.deep")
	})
	alerts := o.alerts()
	same(t, "the worst of the idle queues", alerts["unconsumed"][0], "/queue/idle.deep")
	same(t, "dead letters", alerts["dead_letters"], []string{"/queue/DLQ.q"})
	same(t, "full queues", alerts["full_queue"], []string{"/queue/tight"})
	same(t, "the slow subscriber", strings.Contains(alerts["slow_subscriber"][0], "away"), true)
	same(t, "the absent client", strings.Contains(alerts["absent_backlog"][0], "away"), true)
	o.refused("messages", object{"destination": "q"}, 507, "disk_reserve")
	has(t, o.trace("/queue/q")["/queue/q"], object{"gets": false, "reason": "full"})

	o.post("purge", object{"queue": "DLQ.q"})
	o.post("delete", object{"queue": "tight"})
	client.Subscribe("2", "/queue/idle.>", individual)
	g.MQTTSession(mqtt5, "away").Take(body)
	g.Disk.SetFree(1 << 40)
	until(t, "only the losses to be left", func() bool { return len(o.alerts()) == 1 })
	has(t, get[object](o, "status"), object{"dead_lettered": 1, "disk_free": 1 << 40})
}

func TestListsWhileClientsComeAndGo(t *testing.T) {
	g, o := start(t, "")
	sender := g.STOMP()
	for _, n := range numbers(0, 15) {
		var answers []<-chan string
		for _, path := range []string{"clients", "sessions", "retained", "destinations", "status", "trace?destination=q", "trace?destination=/topic/t", "/metrics"} {
			answers = append(answers, o.begin(t.Context(), http.MethodGet, path, nil))
		}
		device := g.MQTTSession(mqtt5, "device").Subscribe("t", 1).Subscribe("$queue/q", 1)
		worker := g.STOMP("client-id:"+n).Subscribe("1", "/queue/>").Subscribe("2", "/topic/t", "activemq.subscriptionName:s")
		sender.Send("/topic/t", n, "retain:true")
		sender.Send("/queue/q", n)
		device.Close()
		worker.Close()
		for _, answer := range answers {
			if text := <-answer; !strings.HasPrefix(text, "200") {
				t.Errorf("a list answered %s", text)
			}
		}
	}
	until(t, "only the sender to be listed", func() bool { return len(list[object](o, "clients")) == 1 })
}
