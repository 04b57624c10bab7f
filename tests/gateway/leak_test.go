package gateway_test

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// This test runs alone, since it looks at every goroutine of the process.
func TestStopLeavesNoGoroutine(t *testing.T) {
	// The clients' own goroutines end in their cleanups, which come first.
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })

	g := gatewaytest.Start(t, "")
	for _, end := range []func(){g.Stop, g.Kill} {
		g.DialSTOMP()
		g.DialMQTT(gatewaytest.MQTT311)
		g.WebSocket("/")
		g.STOMP("heart-beat:1000,1000").Subscribe("1", "/queue/a", "ack:client")
		g.MQTTSession(gatewaytest.MQTT311, "session").Subscribe("a", 1)
		g.DialMQTT(gatewaytest.MQTT311).Connect(gatewaytest.Hello{KeepAlive: 60, Will: &gatewaytest.Packet{Topic: "a", QoS: 1}})
		gatewaytest.NewSTOMP(t, g.WebSocket("/").Stream()).Connect().Subscribe("1", "/topic/a")
		sender := g.STOMP()
		for range 8 {
			sender.Send("/topic/a", strings.Repeat("unread", 200_000))
		}
		g.Destination("/queue/a")
		end()
		g.Start()
	}
}
