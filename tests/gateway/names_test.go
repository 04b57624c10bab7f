package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestNamesCrossBothWays(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	for destination, topic := range map[string]string{
		"/topic/plant.7.temp":        "plant/7/temp",
		"/topic/firmware.v1/2":       "firmware/v1.2",
		"/topic/living room.a+b.c#":  "living room/a*b/c>",
		"/topic/.empty..levels.":     "/empty//levels/",
		"/topic/a;b.12:30.größe":     "a;b/12:30/größe",
		"/topic/.queue.not-a-queue":  "/queue/not-a-queue",
		"/topic/$private.a":          "$private/a",
		"/topic/VirtualTopic.Orders": "VirtualTopic/Orders",
		"/queue/jobs.eu":             "$queue/jobs/eu",
	} {
		service, device := g.STOMP(), g.MQTT(gatewaytest.MQTT311, "")
		const body = "any\x00bytes\xff\n\n"
		service.Subscribe("1", destination)
		device.Publish(topic, body, 1)
		equal(t, "the destination", service.Expect(body).Get("destination"), destination)
		service.Unsubscribe("1")

		device.Subscribe(topic, 1)
		service.Send(destination, body)
		equal(t, "the topic", device.Take(body).Topic, topic)
		service.Disconnect()
		device.Disconnect()
	}
}

func TestWildcardsCrossBothWays(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	service, device := g.STOMP(), g.MQTT(gatewaytest.MQTT311, "")
	watchingService, watchingDevice := g.STOMP().Subscribe("1", "/topic/*.temp.>"), g.MQTT(gatewaytest.MQTT311, "").Subscribe("+/temp/#", 0)
	for _, topic := range []string{"$hidden/temp", "a/b/temp", "a.temp", "a/temp", "/temp/x/y"} {
		device.Publish(topic, "from MQTT", 1)
	}
	for _, destination := range []string{"/topic/$hidden.temp", "/topic/a/temp", "/queue/a.temp", "/topic/b.temp.v1/2"} {
		service.Send(destination, "from STOMP")
	}
	for _, want := range [][2]string{{"/topic/a.temp", "a/temp"}, {"/topic/.temp.x.y", "/temp/x/y"}, {"/topic/b.temp.v1/2", "b/temp/v1.2"}} {
		equal(t, "the destination", watchingService.Message().Get("destination"), want[0])
		equal(t, "the topic", watchingDevice.Message().Topic, want[1])
	}
}

func TestTopicMustBeLegalInBothSpellings(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	device := g.MQTT(gatewaytest.MQTT311, "").Subscribe("#", 0)
	for _, destination := range []string{"/topic/a.*", "/topic/a>b", "/topic/$queue.a", "/topic/$share.g.a", "/topic/\xff"} {
		service := g.STOMP()
		service.Post("SEND", "refused", "destination:"+destination)
		service.AwaitError()
	}
	g.STOMP().Send("/topic/a", "legal")
	device.Expect("legal")
}

func TestPersistenceIsQoS(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	service, device := g.STOMP().Subscribe("1", "/topic/up"), g.MQTT(gatewaytest.MQTT311, "").Subscribe("down", 2)
	for qos := range byte(3) {
		device.Publish("up", "reading", qos)
		equal(t, fmt.Sprint("persistent at QoS ", qos), service.Expect("reading").Get("persistent") == "true", qos > 0)
	}
	for header, qos := range map[string]byte{"other:header": 1, "persistent:true": 1, "persistent:false": 0} {
		service.Send("/topic/down", "command", header)
		equal(t, "the QoS with "+header, device.Take("command").QoS, qos)
	}
}

func TestOrderHoldsAcrossProtocolsAndQoS(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	service, device := g.STOMP().Subscribe("1", "/topic/up"), g.MQTT(gatewaytest.MQTT311, "").Subscribe("down", 0)
	sendingService, sendingDevice := g.STOMP(), g.MQTT(gatewaytest.MQTT311, "")
	var bodies []string
	for n := range 300 {
		body, qos := fmt.Sprint(n), byte(n%3%2)
		bodies = append(bodies, body)
		sendingDevice.Post(gatewaytest.Packet{Type: gatewaytest.Publish, ID: uint16(n + 1), Topic: "up", Payload: body, QoS: qos})
		sendingService.Post("SEND", body, "destination:/topic/down", fmt.Sprint("persistent:", qos > 0))
	}
	service.ExpectAll(bodies...)
	device.Take(bodies...)
}

func TestRetainedValuesCrossBothWays(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.MQTT(gatewaytest.MQTT311, "").Retain("state/device", "online", 1)
	for _, header := range []string{"retain:true", "ActiveMQ.Retain:true"} {
		g.STOMP().Send("/topic/state.service", header, header)
		equal(t, "RETAIN", g.MQTT(gatewaytest.MQTT311, "").Subscribe("state/service", 1).Take(header).Retain, true)
	}
	g.STOMP().Subscribe("1", "/topic/state.device", "activemq.retroactive:true").Expect("online")

	g.STOMP().Send("/topic/state.device", "", "retain:true")
	g.MQTT(gatewaytest.MQTT311, "").Retain("state/service", "", 1)
	late := g.STOMP().Subscribe("1", "/topic/state.>", "activemq.retroactive:true")
	late.Send("/topic/state.marker", "both are cleared")
	late.Expect("both are cleared")
}

func TestDeviceReachesEachWorkerGroupOnce(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	workers := []*gatewaytest.STOMP{g.STOMP().Subscribe("1", groups[0]), g.STOMP().Subscribe("1", groups[0])}
	g.MQTT(gatewaytest.MQTT311, "").Subscribe("$queue/Consumer/B/VirtualTopic/Orders", 1).Disconnect()
	orders := strings.Fields("1 2 3 4 5 6")
	device := g.MQTT(gatewaytest.MQTT311, "")
	for _, order := range orders {
		device.Publish("VirtualTopic/Orders", order, 1)
	}

	taken := map[string]bool{}
	for _, worker := range workers {
		for range len(orders) / len(workers) {
			taken[worker.Message().Body] = true
		}
		worker.Quiet()
	}
	equal(t, "the number of orders that group A took", len(taken), len(orders))
	last := g.MQTT(gatewaytest.MQTT311, "").Subscribe("$queue/Consumer/B/VirtualTopic/Orders", 1).Take(orders...)
	equal(t, "the topic", last.Topic, "$queue/Consumer/B/VirtualTopic/Orders")
}

func TestWildcardConsumerQueueShowsEachTopic(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	worker := g.MQTT(gatewaytest.MQTT311, "").Subscribe("$queue/Consumer/A/VirtualTopic/#", 1)
	g.STOMP().Send("/topic/VirtualTopic.Orders.eu", "order")
	equal(t, "the topic", worker.Take("order").Topic, "$queue/Consumer/A/VirtualTopic/Orders/eu")
}
