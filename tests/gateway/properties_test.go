package gateway_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const binaryCorrelation = "\x00\xff\n:\\\r\x80"

func TestHeadersBecomeProperties(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	live := g.MQTT(gatewaytest.MQTT5, "").Subscribe("a", 1)
	g.MQTTSession(gatewaytest.MQTT5, "absent").Subscribe("a", 1).Disconnect()
	g.STOMP().Send("/topic/a", "{}", "region:eu", "note:größe: 1\n2", "empty:", "content-type:application/json", "correlation-id:42",
		"reply-to:/queue/answers.eu", "retain:true", fmt.Sprint("expires:", time.Now().Add(time.Hour).UnixMilli()))

	messages := map[string]gatewaytest.Packet{"live": live.Take("{}")}
	g.Crash()
	messages["stored"] = g.MQTTSession(gatewaytest.MQTT5, "absent").Take("{}")
	messages["retained"] = g.MQTT(gatewaytest.MQTT5, "").Subscribe("a", 1).Take("{}")
	for how, m := range messages {
		want := gatewaytest.Properties{gatewaytest.User("region", "eu"), gatewaytest.User("note", "größe: 1\n2"), gatewaytest.User("empty", "")}
		if got := m.Properties.All(gatewaytest.UserProperty); !slices.Equal(got, want) {
			t.Errorf("%s: the user properties are %v, want %v", how, got, want)
		}
		equal(t, how+" content type", m.Properties.Text(gatewaytest.ContentType), "application/json")
		equal(t, how+" correlation data", m.Properties.Text(gatewaytest.CorrelationData), "42")
		equal(t, how+" response topic", m.Properties.Text(gatewaytest.ResponseTopic), "$queue/answers/eu")
		equal(t, how+" RETAIN", m.Retain, how == "retained")
		if left := m.Properties.Number(gatewaytest.MessageExpiry); left < 3000 || left > 3600 {
			t.Errorf("%s: the message expires in %d s, want nearly an hour", how, left)
		}
	}
}

func TestPropertiesBecomeHeaders(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	live := g.STOMP().Subscribe("1", "/topic/VirtualTopic.a")
	g.STOMP().Subscribe("1", "/queue/Consumer.A.VirtualTopic.a").Disconnect()
	earliest := time.Now().Add(time.Hour).UnixMilli()
	g.MQTT(gatewaytest.MQTT5, "").Retain("VirtualTopic/a", "{}", 1,
		gatewaytest.User("region", "eu"), gatewaytest.User("note", "größe: 1\n2"), gatewaytest.User("region", "us"),
		gatewaytest.ContentType.Text("application/json"), gatewaytest.CorrelationData.Text("42"),
		gatewaytest.ResponseTopic.Text("answers/v1.2"), gatewaytest.MessageExpiry.Number(3600))
	latest := time.Now().Add(time.Hour).UnixMilli()

	messages := map[string]gatewaytest.STOMPFrame{"live": live.Expect("{}")}
	g.Crash()
	messages["stored"] = g.STOMP().Subscribe("1", "/queue/Consumer.A.VirtualTopic.a", "selector:region = 'eu'").Expect("{}")
	messages["retained"] = g.STOMP().Subscribe("1", "/topic/VirtualTopic.a", "activemq.retroactive:true").Expect("{}")
	for how, m := range messages {
		for header, want := range map[string]string{
			"region": "eu", "note": "größe: 1\n2", "content-type": "application/json", "correlation-id": "42", "reply-to": "/topic/answers.v1/2",
		} {
			equal(t, how+" "+header, m.Get(header), want)
		}
		if expires, _ := strconv.ParseInt(m.Get("expires"), 10, 64); expires < earliest-1000 || expires > latest+1000 {
			t.Errorf("%s: expires is %d, want from %d to %d", how, expires, earliest, latest)
		}
	}
}

func TestPlainMessageGainsNothing(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	service, device := g.STOMP().Subscribe("1", "/topic/up"), g.MQTT(gatewaytest.MQTT5, "").Subscribe("down", 1)
	service.Send("/topic/down", "plain", "persistent:true", "expires:0")
	if m := device.Take("plain"); len(m.Properties) > 0 {
		t.Errorf("got %s, want no properties", m)
	}
	device.Publish("up", "plain", 1)
	if m := service.Expect("plain"); m.Has("content-type") || m.Has("correlation-id") || m.Has("reply-to") || m.Get("expires") != "0" {
		t.Errorf("got %s, want only the gateway's own headers", m)
	}
}

func TestExpiryHoldsAcrossProtocols(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	service, device := g.STOMP(), g.MQTT(gatewaytest.MQTT5, "")
	device.Publish("$queue/up", "stale", 1, gatewaytest.MessageExpiry.Number(1))
	device.Publish("$queue/up", "fresh", 1, gatewaytest.MessageExpiry.Number(3600))
	over := time.Now().Add(time.Second)
	service.Send("/queue/down", "stale", fmt.Sprint("expires:", over.UnixMilli()))
	service.Send("/queue/down", "fresh")
	gatewaytest.Until(t, "the messages' time to pass", func() bool { return time.Now().After(over) })
	service.Subscribe("1", "/queue/up").Expect("fresh")
	device.Subscribe("$queue/down", 1).Take("fresh")
}

// forward sends a message on with all of its headers, as a relay does.
func forward(relay *gatewaytest.STOMP, m gatewaytest.STOMPFrame, destination string) {
	var headers []string
	for _, h := range m.Headers {
		if h[0] != "destination" && h[0] != "content-length" {
			headers = append(headers, h[0]+":"+h[1])
		}
	}
	relay.Send(destination, m.Body, headers...)
}

func TestWhatSTOMPCannotSpellMakesTheRoundTrip(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	sent := gatewaytest.Properties{
		gatewaytest.CorrelationData.Text(binaryCorrelation), gatewaytest.ContentType.Text("not a MIME type"),
		gatewaytest.User("lines", "a\r\nb"), gatewaytest.User("", "no key"), gatewaytest.User("destination", "/queue/forged"),
		gatewaytest.User("content-length", "1"), gatewaytest.User("ack", "forged"), gatewaytest.User("looks-encoded", "~b64~AA"),
	}
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		device := g.MQTT(gatewaytest.MQTT5, "").Subscribe("back", 1)
		relay := g.STOMP("accept-version:"+version).Subscribe("1", "/topic/out")
		device.Publish("out", "body", 1, sent...)
		m := relay.Expect("body")
		if m.Has("content-type") || len(m.Values("destination")) != 1 || slices.Contains(m.Values("ack"), "forged") {
			t.Errorf("STOMP %s got %s", version, m)
		}
		forward(relay, m, "/topic/back")
		got := device.Take("body").Properties
		for _, p := range sent {
			if !slices.Contains(got, p) {
				t.Errorf("through STOMP %s, %v lacks %v", version, got, p)
			}
		}
	}
}

func TestHeaderThatMQTTCannotHoldSpoilsNothingElse(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	device := g.MQTT(gatewaytest.MQTT5, "").Subscribe("a", 1)
	g.STOMP().Send("/topic/a", "body", "latin1:caf\xe9", "huge:"+strings.Repeat("x", 70_000), "reply-to:/topic/any.*", "plain:kept")
	got := device.Take("body").Properties
	equal(t, "the value that is not UTF-8", got.User("latin1"), "~b64~Y2Fm6Q")
	equal(t, "the plain value", got.User("plain"), "kept")
	equal(t, "whether a wildcard became the response topic", got.Has(gatewaytest.ResponseTopic), false)
}

func TestSTOMPServiceAnswersMQTTRequest(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		service := g.STOMP("accept-version:"+version).Subscribe("1", "/queue/prices")
		for _, inbox := range []string{"answers/device 7/v1.2", "$queue/answers/7"} {
			device := g.MQTT(gatewaytest.MQTT5, "").Subscribe(inbox, 1)
			for _, correlation := range []string{"text", binaryCorrelation} {
				device.Publish("$queue/prices", "question", 1, gatewaytest.ResponseTopic.Text(inbox), gatewaytest.CorrelationData.Text(correlation))
				request := service.Expect("question")
				service.Send(request.Get("reply-to"), "answer", "correlation-id:"+request.Get("correlation-id"))
				equal(t, "the correlation data through STOMP "+version, device.Take("answer").Properties.Text(gatewaytest.CorrelationData), correlation)
			}
			device.Disconnect()
		}
		service.Disconnect()
	}
}

func TestMQTTDeviceAnswersSTOMPRequest(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	device := g.MQTT(gatewaytest.MQTT5, "").Subscribe("valve/7/ask", 1)
	for _, inbox := range []string{"/temp-queue/answers.1", "/temp-topic/answers", "/queue/answers", "/topic/answers.v1/2"} {
		service := g.STOMP().Subscribe("1", inbox)
		namesake := g.STOMP().Subscribe("1", "/temp-queue/answers.1").Subscribe("2", "/temp-topic/answers")
		service.Send("/topic/valve.7.ask", "question", "reply-to:"+inbox, "correlation-id:ID:7-1")
		request := device.Take("question").Properties
		device.Publish(request.Text(gatewaytest.ResponseTopic), "answer", 1, request.All(gatewaytest.CorrelationData)...)

		answer := service.Expect("answer")
		equal(t, "the destination", answer.Get("destination"), inbox)
		equal(t, "the correlation-id", answer.Get("correlation-id"), "ID:7-1")
		namesake.Quiet()
	}
}

func TestAnswerToServiceThatLeftIsDroppedAndCounted(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	device := g.MQTT(gatewaytest.MQTT5, "").Subscribe("ask", 1)
	service := g.STOMP().Subscribe("1", "/temp-queue/answers")
	service.Send("/topic/ask", "question", "reply-to:/temp-queue/answers")
	inbox := device.Take("question").Properties.Text(gatewaytest.ResponseTopic)
	service.Post("DISCONNECT", "")
	service.AwaitClose()

	const noMatchingSubscribers = 0x10
	old := g.MQTT(gatewaytest.MQTT311, "")
	for qos := byte(1); qos <= 2; qos++ {
		ack := device.Request(gatewaytest.Packet{Type: gatewaytest.Publish, QoS: qos, Topic: inbox, Payload: "late"})
		equal(t, "the reason", ack.Reason, noMatchingSubscribers)
		old.Publish(inbox, "late", qos)
	}
	device.Publish(inbox, "late", 0)
	device.Sync()
	equal(t, "the number of dropped answers", g.Status().Dropped["ended_destination"], 5)
}
