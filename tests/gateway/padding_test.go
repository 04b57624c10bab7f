package gateway_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestCorrelationDataKeepsItsSpaces(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		service, device := g.STOMP("accept-version:"+version).Subscribe("1", "/topic/ask"), g.MQTT(gatewaytest.MQTT5, "").Subscribe("answer", 1)
		device.Publish("ask", "question", 1, gatewaytest.CorrelationData.Text(" 7 "))
		service.Send("/topic/answer", "answer", "correlation-id:"+service.Expect("question").Get("correlation-id"))
		equal(t, "the correlation data through STOMP "+version, device.Take("answer").Properties.Text(gatewaytest.CorrelationData), " 7 ")
	}
}
