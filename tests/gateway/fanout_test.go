package gateway_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestWideFanOutKeepsEachMessageAndItsOrder(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	var devices []*gatewaytest.MQTT
	var services []*gatewaytest.STOMP
	for i, version := range []string{"1.0", "1.1", "1.2"} {
		devices = append(devices,
			g.MQTT(gatewaytest.MQTT311, "").Subscribe("news/#", 0), g.MQTT(gatewaytest.MQTT311, "").Subscribe("news/+", 1),
			g.MQTT(gatewaytest.MQTT5, "").Subscribe("news/#", byte(i%2)))
		services = append(services, g.STOMP("accept-version:"+version).Subscribe("1", "/topic/news.>"))
	}

	// One write, so that runs form. Each is ended by another topic, a large body, a persistent message or a retained one.
	publisher := g.STOMP()
	var frames strings.Builder
	var bodies, topics []string
	for i := range 200 {
		body, topic, headers := strconv.Itoa(i), strconv.Itoa(i/30), []string{"n:" + strconv.Itoa(i), "persistent:" + strconv.FormatBool(i%47 == 46)}
		if i%41 == 40 {
			body += strings.Repeat("x", 20_000)
		}
		headers = append(headers, "destination:/topic/news."+topic, "retain:"+strconv.FormatBool(i == 190))
		frames.WriteString(publisher.Encode("SEND", body, headers...))
		bodies, topics = append(bodies, body), append(topics, topic)
	}
	publisher.Write(frames.String())

	for i, body := range bodies {
		for _, device := range devices {
			equal(t, "the topic", device.Take(body).Topic, "news/"+topics[i])
		}
		for _, service := range services {
			equal(t, "header n", service.Expect(body).Get("n"), strconv.Itoa(i))
		}
	}
}
