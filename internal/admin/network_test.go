package admin_test

import "testing"

func TestDeleteAcrossABridge(t *testing.T) {
	t.Parallel()
	b := startSite(t, "b", "")
	a := startSite(t, "a", "", b)
	const group, topic = "/queue/Consumer.A.VirtualTopic.T", "/topic/VirtualTopic.T"
	sender, worker := a.STOMP(), b.STOMP().Subscribe("q", "/queue/q", "selector:skip IS NULL").Subscribe("g", group, "selector:skip IS NULL")
	for queue, destination := range map[string]string{"/queue/q": "/queue/q", group: topic} {
		a.api.awaitDestination(queue, object{"consumers": 1, "remote_consumers": 1})
		sender.Send(destination, "stuck", "skip:1")
		has(t, a.api.post("delete", object{"queue": queue}), object{"count": 1})
		has(t, a.api.destination(queue), object{"depth": 0, "consumers": 1, "remote_consumers": 1})
		sender.Send(destination, "still served")
		worker.Expect("still served")
	}

	// Deleting a consumer queue at its last owner ends its copies too.
	worker.Unsubscribe("g")
	a.api.awaitDestination(group, object{"consumers": 0})
	sender.Send(topic, "orphan")
	b.api.post("delete", object{"queue": group})
	a.api.awaitDestination("/queue/DLQ.Consumer.A.VirtualTopic.T", object{"depth": 1})
	traced(t, a.api.trace(topic), "b", false, "no_demand")
}

func TestBacklogOfAGatewayThatIsGone(t *testing.T) {
	t.Parallel()
	b := startSite(t, "b", "")
	a := startSite(t, "a", "", b)
	const holding = "/queue/$bridge.to.b.topic.t"
	b.STOMP("client-id:c").Subscribe("1", "/topic/t", "activemq.subscriptionName:s")
	a.awaitTrace(t, "/topic/t", "b", true, "")
	has(t, get[object](a.api, "network"), object{"self": "a", "gateways": []string{"a", "b"}, "edges": []object{
		{"bridge": "ab", "from": "a", "to": "b", "state": "up"}, {"bridge": "ab", "from": "b", "to": "a", "state": "up"},
	}})
	a.api.refused("forget", object{"gateway": "b"}, 409, "is up")
	a.api.refused("forget", object{"gateway": "z"}, 404, "known")
	a.api.refused("forget/preview?gateway=b", nil, 409, "is up")
	a.api.refused("forget/preview", nil, 400, "gateway is missing")
	b.Stop()
	a.awaitTrace(t, "/topic/t", "b", false, "link_down")

	sender := a.STOMP()
	sender.SendAll("/topic/t", numbers(0, 4))
	has(t, list[object](a.api, "bridges", "name", "ab")[0], object{"peer": "b", "state": "down", "backlog": 4})
	has(t, a.api.post("move", object{"queue": holding, "to": "saved", "limit": 1}), object{"count": 1})
	has(t, a.api.post("purge", object{"queue": holding, "limit": 1}), object{"count": 1})
	same(t, "what waits", a.api.bodies(holding), numbers(2, 4))
	has(t, a.api.post("delete", object{"queue": holding}), object{"count": 2})
	sender.Send("/topic/t", "waits anew")
	same(t, "what waits after a deletion", a.api.bodies(holding), []string{"waits anew"})

	effects := object{"gateway": "b", "returned": 0, "removed": 1, "dead_lettered": 0, "spreads": true}
	has(t, get[object](a.api, "forget/preview", "gateway", "b"), effects)
	has(t, a.api.post("forget", object{"gateway": "b"}), effects)
	sender.Send("/topic/t", "for nobody")
	has(t, get[object](a.api, "status"), object{"backlog_messages": 1})
	has(t, get[object](a.api, "network"), object{"gateways": []string{"a"}})
}
