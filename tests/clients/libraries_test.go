//go:build clients

package clients_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var bodies = []string{"größe", "", "\x00\xff\n\nbinary\x00", strings.Repeat("long", 50_000)}

func TestMQTTLibrariesAnswerSTOMP(t *testing.T) {
	t.Parallel()
	for _, library := range []struct{ file, transport, scheme string }{
		{"paho_device.py", "tcp", "mqtt"},
		{"paho_device.py", "websockets", "ws"},
		{"mqttjs_device.js", "ws", "ws"},
	} {
		for _, level := range []string{"3", "4", "5"} {
			t.Run(fmt.Sprint(library.file, " over ", library.transport, " at level ", level), func(t *testing.T) {
				t.Parallel()
				g := gatewaytest.Serve(t, "")
				start(t, library.file, port(g, library.scheme), level, library.transport)
				inbox, carried := "/topic/answer", []string(nil)
				if level == "5" {
					inbox, carried = "/temp-queue/answers", []string{"correlation-id:ID:7", "content-type:text/plain", "region:eu"}
				}
				service := g.STOMP().Subscribe("1", inbox)
				for _, body := range bodies {
					service.Send("/topic/ask", body, append(carried, "reply-to:"+inbox)...)
					answer := service.Expect(body)
					for _, header := range carried {
						name, want, _ := strings.Cut(header, ":")
						equal(t, name, answer.Get(name), want)
					}
				}
			})
		}
	}
}

func TestSTOMPLibrariesAnswerMQTT(t *testing.T) {
	t.Parallel()
	for file, scheme := range map[string]string{"stomp_service.py": "stomp", "stompjs_service.js": "ws"} {
		for _, version := range []string{"1.0", "1.1", "1.2"} {
			t.Run(file+" "+version, func(t *testing.T) {
				t.Parallel()
				g := gatewaytest.Serve(t, "")
				start(t, file, port(g, scheme), version, "/queue/ask")
				const correlation = "\x00\xff\n:binary"
				device := g.MQTT(gatewaytest.MQTT5, gatewaytest.Hello{}).Subscribe("answers/7", 1)
				for _, body := range bodies {
					device.Publish("$queue/ask", body, 1, gatewaytest.ResponseTopic.Text("answers/7"), gatewaytest.CorrelationData.Text(correlation),
						gatewaytest.ContentType.Text("text/plain"), gatewaytest.User("region", "eu"))
					answer := device.Take(body).Properties
					equal(t, "the correlation data", answer.Text(gatewaytest.CorrelationData), correlation)
					equal(t, "the content type", answer.Text(gatewaytest.ContentType), "text/plain")
					equal(t, "the user property", answer.User("region"), "eu")
				}
				equal(t, "the answer to mosquitto_rr", run(t, g, "mosquitto_rr", "-t", "$queue/ask", "-e", "answers/rr", "-m", "hello"), "hello")
				gatewaytest.Until(t, "the acknowledgements", func() bool { return g.Depth("/queue/ask") == 0 })
			})
		}
	}
}
