package admin_test

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestACopyIsNamedApartFromItsTwin(t *testing.T) {
	g, o := start(t, "delivery.max_redeliveries = 0\n[[policy]]\nmatch = '/queue/>'\ndead_letter = '/queue/dead'")
	worker := g.STOMP().Subscribe("1", "/queue/Consumer.A.VirtualTopic.T", individual).Subscribe("2", "/queue/Consumer.B.VirtualTopic.T", individual)
	g.STOMP().Send("/topic/VirtualTopic.T", "order")
	for _, m := range worker.ExpectAll("order", "order") {
		worker.Nack(m)
	}
	o.awaitDestination("dead", object{"depth": 2})
	copies := o.column("copy", "messages", "queue", "dead")
	g.Crash()
	same(t, "the second copy", o.column("copy", "messages", "queue", "dead", "copy", copies[1]), copies[1:])
	has(t, o.post("purge", object{"queue": "dead", "copies": []string{}}), object{"count": 0})
	has(t, o.post("purge", object{"queue": "dead", "copies": copies[1:]}), object{"count": 1})
	has(t, o.post("purge", object{"queue": "dead", "copies": copies[1:]}), object{"count": 0})
	same(t, "what is left", o.column("copy", "messages", "queue", "dead"), copies[:1])
	o.refused("purge", object{"queue": "dead", "copies": []string{"7"}}, 400, "does not name a copy")
}

func TestAMarkSparesLaterMessages(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	client.Send("/queue/q", "counted")
	mark := o.destination("q")["mark"]
	client.Send("/queue/q", "late")
	client.Send("/queue/q", "urgent", "priority:9")
	o.refused("delete", object{"queue": "q", "mark": mark}, 409, "now holds 3")
	o.refused("purge", object{"queue": "q", "mark": ""}, 400, "not a mark")
	has(t, o.post("purge", object{"queue": "q", "mark": mark}), object{"count": 1, "left": 2})
	has(t, o.post("delete", object{"queue": "q", "mark": o.destination("q")["mark"]}), object{"count": 2})
	client.Send("/queue/q", "in a new queue")
	o.refused("purge", object{"queue": "q", "mark": mark}, 409, "made again")

	g.MQTTSession(mqtt5, "away").Subscribe("t", 1).Disconnect()
	until(t, "the session to be offline", func() bool { return list[object](o, "sessions")[0]["connected"] == false })
	session := list[object](o, "sessions")[0]
	o.post("messages", object{"destination": "/topic/t"})
	o.refused("sessions/delete", object{"id": session["id"], "mark": session["mark"]}, 409, "now holds 1")
	o.post("sessions/delete", object{"id": session["id"], "mark": o.column("mark", "sessions")[0]})
}

func TestAMarkSparesMessagesThatComeBack(t *testing.T) {
	for title, c := range map[string]struct {
		selector           string
		sent, held, purged int
	}{
		"the first": {"n < 300", 600, 300, 300}, "some": {"n = 1 OR n = 5 OR n > 590", 600, 11, 589},
		"every other": {"odd = 1", 1000, 500, 500}, "too scattered to list": {"odd = 1", 4200, 2100, 2048},
	} {
		t.Run(title, func(t *testing.T) {
			g, o := start(t, "")
			producer := g.STOMP()
			for n := range c.sent {
				producer.Send("/queue/q", "", "n:"+strconv.Itoa(n), "odd:"+strconv.Itoa(n%2), "persistent:false")
			}
			worker := g.STOMP().Subscribe("1", "/queue/q", individual, "selector:"+c.selector, "activemq.prefetchSize:5000")
			o.awaitDestination("q", object{"unacknowledged": c.held})
			mark := o.destination("q")["mark"].(string)
			has(t, get[object](o, "messages/count", "queue", "q", "mark", mark), object{"count": c.purged})
			worker.Disconnect()
			o.awaitDestination("q", object{"unacknowledged": 0})

			has(t, o.post("purge", object{"queue": "q", "mark": mark}), object{"count": c.purged})
			has(t, get[object](o, "messages/count", "queue", "q", "selector", c.selector), object{"count": c.held})
		})
	}
}

func TestAMarkTellsPrioritiesApart(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/q'\nprioritized = true")
	producer := g.STOMP()
	for n, priority := range []string{"1", "1", "9", "9", "4"} {
		producer.Send("/queue/q", strconv.Itoa(n), "n:"+strconv.Itoa(n), "priority:"+priority)
	}
	worker := g.STOMP().Subscribe("1", "/queue/q", individual, "selector:n = 0 OR n = 3")
	worker.ExpectAll("3", "0")
	mark := o.destination("q")["mark"]
	worker.Disconnect()
	o.awaitDestination("q", object{"unacknowledged": 0})
	o.post("purge", object{"queue": "q", "mark": mark})
	same(t, "what is left", o.column("body", "messages", "queue", "q"), []string{"3", "0"})
}

func TestAMoveSaysWhatItDestroys(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/ring'\nmax_bytes = '64KiB'\noverflow = 'drop_oldest'")
	g.STOMP().Subscribe("1", "/topic/picky", "selector:n = 1").SendAll("/queue/q", padded(0, 105))
	for to, want := range map[string]string{"/topic/void": "has no subscriber", "/topic/picky": "if no subscriber takes it", "ring": "its oldest"} {
		warning, _ := get[object](o, "preview", "destination", to)["warning"].(string)
		if !strings.Contains(warning, want) {
			t.Errorf("the warning for %s is %q", to, warning)
		}
	}
	has(t, get[object](o, "preview", "destination", "q"), object{"new_queue": false, "warning": ""})
	has(t, get[object](o, "preview", "destination", "r"), object{"new_queue": true, "warning": ""})
	has(t, o.post("move", object{"queue": "q", "to": "/topic/void", "limit": 2}), object{"count": 2, "discarded": 2})
	has(t, o.post("move", object{"queue": "q", "to": "/topic/picky", "limit": 3}), object{"count": 3, "discarded": 3})
	moved := o.post("move", object{"queue": "q", "to": "ring"})
	has(t, moved, object{"count": 100, "dropped": 100 - g.Destination("ring").Depth, "new_queue": true})
}

func TestSendAppliesOrRefusesHeaders(t *testing.T) {
	_, o := start(t, "")
	future := time.Now().Add(time.Hour).UnixMilli()
	headers := object{"expires": strconv.FormatInt(future, 10), "persistent": "false"}
	has(t, o.post("messages", object{"destination": "q", "headers": headers}), object{"new_queue": true})
	has(t, list[object](o, "messages", "queue", "q")[0], object{"expires": future, "persistent": false})
	o.post("messages", object{"destination": "/topic/t", "body": "kept", "headers": object{"retain": "true"}})
	has(t, get[object](o, "retained/value", "topic", "/topic/t"), object{"body": "kept"})
	o.refused("messages", object{"destination": "q", "headers": headers, "persistent": true}, 400, "contradicts")
	o.refused("messages", object{"destination": "q", "headers": object{"expires": "60000"}}, 400, "future time")
	o.refused("messages", object{"destination": "q", "headers": object{"persistent": "yes"}}, 400, "true or false")
	o.refused("messages", object{"destination": "q", "headers": object{"retain": "true"}}, 400, "only a topic")
}
