package admin_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMoveAndPurgePick(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	for _, n := range numbers(0, 10) {
		client.Send("/queue/q", n, "n:"+n)
	}
	worker := g.STOMP().Subscribe("1", "/queue/q", individual, "activemq.prefetchSize:1")
	worker.Expect("0")
	ids := o.column("id", "messages", "queue", "q")
	client.Subscribe("1", "/topic/t")

	has(t, o.post("move", object{"queue": "q", "to": "r", "limit": 2}), object{"count": 2, "left": 8})
	has(t, o.post("move", object{"queue": "q", "to": "r", "selector": "n > 7"}), object{"count": 2, "left": 6})
	has(t, o.post("move", object{"queue": "q", "to": "/topic/t", "ids": []string{ids[0], ids[5]}}), object{"count": 1, "left": 5})
	same(t, "a moved message's id", client.Expect("5").Get("message-id"), ids[5])
	has(t, o.post("purge", object{"queue": "q", "ids": []string{}}), object{"count": 0, "left": 5})
	has(t, o.post("purge", object{"queue": "q", "selector": "n > 3", "limit": 1}), object{"count": 1, "left": 4})
	same(t, "what is left", o.bodies("q"), strings.Fields("0 3 6 7"))
	o.refused("move", object{"queue": "q", "to": "/queue/q"}, 400, "itself")
	o.refused("move", object{"queue": "q", "to": "/topic/>"}, 400, "wildcard")
	o.refused("move", object{"queue": "q"}, 400, "no dead letter")
	o.refused("move", object{"queue": "absent", "to": "r"}, 404, "absent")
	o.refused("purge", object{"queue": "q", "limit": -1}, 400, "limit")
	has(t, o.post("purge", object{"queue": "q"}), object{"count": 3, "left": 1})
	g.Crash()
	same(t, "the source", o.bodies("q"), []string{"0"})
	same(t, "the target", o.bodies("r"), strings.Fields("1 2 8 9"))
}

func TestRetrySendsEachDeadLetterBack(t *testing.T) {
	g, o := start(t, "delivery.max_redeliveries = 0\n[[policy]]\nmatch = '/queue/>'\ndead_letter = '/queue/dead'")
	const group = "/queue/Consumer.A.VirtualTopic.T"
	worker := g.STOMP().Subscribe("1", "/queue/q", individual).Subscribe("2", group, individual)
	other := g.STOMP().Subscribe("1", "/queue/Consumer.B.VirtualTopic.T")
	for _, destination := range []string{"/queue/q", "/topic/VirtualTopic.T"} {
		worker.Send(destination, "bad", "mine:1")
		worker.Nack(worker.Message())
	}
	other.Expect("bad")
	o.awaitDestination("dead", object{"depth": 2, "dead_letters": true})
	has(t, o.post("move", object{"queue": "dead"}), object{"count": 2, "left": 0})
	from := map[string]bool{}
	for _, again := range worker.ExpectAll("bad", "bad") {
		from[again.Get("destination")] = true
		if again.Has("original-destination") || again.Has("redelivered") || !again.Has("mine") {
			t.Errorf("a retried message is %v", again)
		}
	}
	same(t, "where they went", from, map[string]bool{"/queue/q": true, group: true})
	other.Quiet()
}

func TestMoveStopsAtAFullTarget(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/tight'\nmax_bytes = '64KiB'")
	g.STOMP().SendAll("/queue/q", padded(0, 100))
	o.refused("move", object{"queue": "q", "to": "tight"}, 507, "stopped after 32 messages")
	g.STOMP().Subscribe("1", "/queue/q", individual).ExpectAll(padded(32, 100)...)
	g.Crash()
	same(t, "both queues", append(o.bodies("tight"), o.bodies("q")...), padded(0, 100))
}

// manyCommits is more messages than a move takes in one commit.
const manyCommits = 5200

func expectEachOnce(t *testing.T, g *gatewaytest.Gateway) {
	t.Helper()
	moved := g.Destination("r").Depth
	same(t, "the messages in both queues", moved+g.Destination("q").Depth, manyCommits)
	g.STOMP().Subscribe("1", "/queue/r").ExpectAll(numbers(0, moved)...)
	g.STOMP().Subscribe("1", "/queue/q").ExpectAll(numbers(moved, manyCommits)...)
}

func TestMoveIsAtomicAcrossACrash(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().SendAll("/queue/q", numbers(0, manyCommits))
	o.post("move", object{"queue": "q", "to": "r", "limit": 1000})
	g.Crash()
	g.Disk.Hold()
	done := o.begin(t.Context(), http.MethodPost, "move", object{"queue": "q", "to": "r"})
	until(t, "the move to commit", g.Disk.Holding)
	g.Crash()
	if answer := <-done; strings.HasPrefix(answer, "200") || strings.HasPrefix(answer, "400") {
		t.Errorf("a move that was never stored answered %s", answer)
	}
	same(t, "the messages moved", g.Destination("r").Depth, 1000)
	expectEachOnce(t, g)
}

func TestInterruptedMoveLeavesTheRestInOrder(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().SendAll("/queue/q", numbers(0, manyCommits))
	g.Disk.Hold()
	ctx, interrupt := context.WithCancel(t.Context())
	done := o.begin(ctx, http.MethodPost, "move", object{"queue": "q", "to": "r"})
	until(t, "the move to commit", g.Disk.Holding)
	o.refused("delete", object{"queue": "q"}, 409, "browser")
	interrupt()
	<-done
	g.Disk.Release()
	g.AwaitLog("POST /api/v1/move", "asked for a change")
	has(t, o.destination("q"), object{"unacknowledged": 0})
	expectEachOnce(t, g)
}

func TestMoveEndsWhenItsQueueDoes(t *testing.T) {
	g, o := start(t, "")
	member := g.MQTTSession(mqtt5, "member").Subscribe("$share/g/t", 1)
	member.Disconnect()
	g.STOMP().SendAll("/topic/t", numbers(0, 2*manyCommits)) // it takes the second commit's while the first is written
	session := object{"id": o.column("id", "sessions")[0]}
	g.Disk.Hold()
	moved := o.begin(t.Context(), http.MethodPost, "move", object{"queue": "$share.g.t", "to": "r"})
	until(t, "the move to commit", func() bool { return g.Disk.Holding() && o.destination("r") != nil })
	deleted := o.begin(t.Context(), http.MethodPost, "sessions/delete", session)
	until(t, "the queue to go", func() bool { return o.destination("$share.g.t") == nil })
	g.Disk.Release()
	<-deleted
	if !strings.Contains(<-moved, "was deleted meanwhile") {
		t.Error("the move does not say that its queue was deleted")
	}
}

func TestDelete(t *testing.T) {
	g, o := start(t, "")
	const group = "/queue/Consumer.A.VirtualTopic.T"
	client := g.STOMP().Subscribe("1", group)
	g.MQTTSession(mqtt5, "member").Subscribe("$share/g/t", 1).Disconnect()
	o.refused("delete", object{"queue": group}, 409, "in use")
	o.refused("delete", object{"queue": "$share.g.t"}, 409, "in use")
	o.refused("delete", object{"queue": "/topic/t"}, 404, "not found")
	client.Unsubscribe("1")
	client.SendAll("/topic/VirtualTopic.T", numbers(0, 3))
	has(t, o.post("delete", object{"queue": group}), object{"count": 3})
	client.Send("/topic/VirtualTopic.T", "not collected")

	roamer := g.STOMP().Subscribe("1", "/queue/jobs.>", individual)
	client.Send("/queue/jobs.a", "held")
	held := roamer.Expect("held")
	has(t, o.post("delete", object{"queue": "jobs.a"}), object{"count": 1})
	roamer.Ack(held)
	client.Send("/queue/jobs.a", "again")
	roamer.Expect("again")

	g.Crash()
	g.STOMP().Send("/topic/VirtualTopic.T", "not collected")
	same(t, "the queues", o.column("name", "destinations", "kind", "queue"), []string{"/queue/$share.g.t", "/queue/jobs.a"})
	has(t, get[object](o, "status"), object{"backlog_messages": 1})
}
