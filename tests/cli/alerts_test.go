package cli_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestStatusCountsUnlistedAlertsAndLabelsItsTotals(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	producer := g.STOMP()
	for _, n := range gatewaytest.Numbers(0, 60) {
		producer.Post("SEND", n, "destination:/queue/idle."+n)
	}
	gatewaytest.Until(t, "all backlogs to be noticed", func() bool { return g.Metrics()[`trestle_troubles{kind="unconsumed"}`] == 60 })
	g.trestle("status").ok("unconsumed: the worst 50 of 60 are listed", "counted since")
	list := g.trestle("destinations")
	list.ok("ENQUEUED")
	contains(t, list.err.String(), "since the gateway's start")
}

func TestTraceNamesAGroupsConsumersAndTakesASender(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	client := g.STOMP("client-id:billing").Subscribe("1", "/queue/Consumer.A.VirtualTopic.T", "selector:region = 'eu'")
	client.Subscribe("2", "/topic/VirtualTopic.T", "activemq.noLocal:true")
	g.trestle("trace", "/topic/VirtualTopic.T").ok("no consumer stomp", "on /queue/Consumer.A.VirtualTopic.T selector", "yes subscriber")
	g.trestle("trace", "/topic/VirtualTopic.T", "--sender", "billing").ok("no subscriber", "no_local")
	g.trestle("trace", "/topic/VirtualTopic.T", "--sender", "nobody").fails("nobody", "not found")
}
