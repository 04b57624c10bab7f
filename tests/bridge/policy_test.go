package bridge_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	billingQueue = "/queue/Consumer.Billing.VirtualTopic.Orders"
	ordersTopic  = "/topic/VirtualTopic.Orders"
)

func TestOnlyTheFirstGatewaySetsALifetime(t *testing.T) {
	n := wire(t, "ab", settings{
		"a": "[[policy]]\nmatch = '/queue/limited'\ndefault_ttl = '1h'",
		"b": "[[policy]]\nmatch = '/queue/>'\nmax_ttl = '1ms'",
	})
	for queue, expires := range map[string]bool{"/queue/limited": true, "/queue/lasting": false} {
		consumer := subscribe(t, n.b, queue, n.a)
		n.a.STOMP().Send(queue, "job")
		equal(t, "whether the message in "+queue+" expires", consumer.Expect("job").Get("expires") != "0", expires)
	}
}

func TestADeclaredConsumerQueueCollectsFromOtherGateways(t *testing.T) {
	n := wire(t, "ab", settings{"b": "[[queue]]\nname = '" + billingQueue + "'"})
	spread(t, n.b, n.a)
	n.a.STOMP().Send(ordersTopic, "order")
	n.b.STOMP().Subscribe("billing", billingQueue).Expect("order")
}

func TestAnIdleConsumerQueueEndsAtEveryGateway(t *testing.T) {
	const idle = "[[policy]]\nmatch = '/queue/Consumer.>'\nidle_timeout = '1ms'"
	n := wire(t, "ab", settings{"a": idle, "b": idle})
	atA, atB := subscribe(t, n.a, billingQueue, n.b), subscribe(t, n.b, billingQueue, n.a)
	atA.Disconnect()
	atB.Disconnect()
	for _, g := range []*node{n.a, n.b} {
		awaitDestination(t, g, billingQueue, "its removal", func(d gatewaytest.Destination) bool { return d.Name == "" })
	}
}
