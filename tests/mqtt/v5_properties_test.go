package mqtt_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// expectProperties requires a packet to have just these properties. Only user properties have an order.
func expectProperties(t *testing.T, p gt.Packet, want ...gt.Property) {
	t.Helper()
	sorted := func(ps []gt.Property) []gt.Property {
		return slices.SortedStableFunc(slices.Values(ps), func(a, b gt.Property) int {
			return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Number, b.Number))
		})
	}
	if !slices.Equal(sorted(p.Properties), sorted(want)) {
		t.Fatalf("got %s, want the properties %v", p, want)
	}
}

// awkwardProperties are sets that are easily changed on the way, by a gateway that also spells them as headers.
var awkwardProperties = []gt.Properties{
	nil,
	{
		gt.PayloadFormat.Number(1), gt.ContentType.Text("text/plain"), gt.ResponseTopic.Text("answers/v1.2/*"),
		gt.CorrelationData.Text("\x00\xff\n:"), gt.User("z", "1"), gt.User("a", "2"), gt.User("z", "3"), gt.User("z", "1"),
	},
	{gt.PayloadFormat.Number(0), gt.ContentType.Text(""), gt.CorrelationData.Text(""), gt.User("", ""), gt.User("a:b\n", "\\c\r")},
	{gt.ContentType.Text("not a MIME type"), gt.ResponseTopic.Text("$queue/answers"), gt.CorrelationData.Text("base64:AP8=")},
	{gt.ResponseTopic.Text("$share/g/a"), gt.CorrelationData.Text("%00")},
	{gt.ResponseTopic.Text("$queue/")},
	{
		gt.User("content-type", "a/b"), gt.User("correlation-id", "c"), gt.User("reply-to", "/queue/r"), gt.User("expires", "1"),
		gt.User("destination", "d"), gt.User("message-id", "m"), gt.User("priority", "high"), gt.User("persistent", "false"),
		gt.User("retain", "true"), gt.User("receipt", "r"), gt.ContentType.Text("c/d"),
	},
}

// 5: [MQTT-3.3.2-4], [MQTT-3.3.2-15], [MQTT-3.3.2-16], [MQTT-3.3.2-17], [MQTT-3.3.2-18], [MQTT-3.3.2-20], [MQTT-3.1.3-10].
func TestPropertiesArriveUnalteredByEveryPath(t *testing.T) {
	g := start(t, "")
	g.MQTTSession(gt.MQTT5, "absent").Subscribe("a/+", 2).Disconnect()
	live, old := g.MQTT(gt.MQTT5, "live").Subscribe("#", 1), g.MQTT(gt.MQTT311, "old").Subscribe("a/+", 0)
	publisher := g.MQTT(gt.MQTT5, "publisher")
	for n, properties := range awkwardProperties {
		publisher.Publish("b", "transient", 0, properties...)
		expectProperties(t, live.Take("transient"), properties...)
		publisher.Retain("a/"+strconv.Itoa(n), "stored", 2, properties...)
		expectProperties(t, live.Take("stored"), properties...)
		old.Take("stored")
		publisher.Publish("$queue/q", "queued", 1, properties...)
		g.DialMQTT(gt.MQTT5).Connect(gt.Hello{Will: &gt.Packet{Topic: "gone", Payload: "will", Properties: properties}}).Close()
		expectProperties(t, live.Take("will"), properties...)
	}
	g.Crash()
	for c, payload := range map[*gt.MQTT]string{
		g.MQTTSession(gt.MQTT5, "absent"):                   "stored",
		g.MQTT(gt.MQTT5, "late").Subscribe("a/+", 1):        "stored",
		g.MQTT(gt.MQTT5, "worker").Subscribe("$queue/q", 1): "queued",
	} {
		for _, properties := range awkwardProperties {
			expectProperties(t, c.Take(payload), properties...)
		}
	}
}

func TestPropertiesBecomeHeadersAndBack(t *testing.T) {
	g := start(t, "")
	service, device := g.STOMP().Subscribe("1", "/topic/up"), g.MQTT(gt.MQTT5, "device")
	before := time.Now()
	device.Publish("up", "reading", 1, gt.User("site", "north"), gt.ContentType.Text("text/csv"), gt.MessageExpiry.Number(600))
	up := service.Expect("reading")
	equal(t, "site", up.Get("site"), "north")
	equal(t, "content-type", up.Get("content-type"), "text/csv")
	expires, _ := strconv.ParseInt(up.Get("expires"), 10, 64)
	if published := expires - 600_000; published < before.UnixMilli() || published > time.Now().UnixMilli() {
		t.Errorf("got %s, want it to expire ten minutes after it was published", up)
	}

	service.Send("/topic/down", "setting", "site:south", "content-type:text/csv", "expires:"+up.Get("expires"), "retain:true")
	down := device.Subscribe("down", 2).Take("setting")
	left := down.Properties.Number(gt.MessageExpiry)
	expectProperties(t, down, gt.User("site", "south"), gt.ContentType.Text("text/csv"), gt.MessageExpiry.Number(left))
	if left > 600 || left < 599-int(time.Since(before).Seconds()) || !down.Retain || down.QoS != 1 {
		t.Errorf("got %s, want it retained at QoS 1 with about ten minutes left", down)
	}
}

func TestUserPropertiesCannotForgeSTOMPHeaders(t *testing.T) {
	g := start(t, "")
	service := g.STOMP().Subscribe("1", "/topic/up")
	g.MQTT(gt.MQTT5, "device").Publish("up", "reading", 1, gt.ContentType.Text("not a MIME type"),
		gt.User("content-length", "1"), gt.User("subscription", "2"), gt.User("destination", "/queue/x"), gt.User("content-type", "nor this"))
	up := service.Expect("reading")
	equal(t, "subscription", up.Get("subscription"), "1")
	equal(t, "destination", up.Get("destination"), "/topic/up")
	equal(t, "content-type", up.Get("content-type"), "")
	g.MQTT(gt.MQTT5, "device").Publish("up", "any", 1, gt.ContentType.Text("*/json"))
	equal(t, "content-type", service.Expect("any").Get("content-type"), "")
}

// The raw client refuses any string that MQTT forbids.
// 5: [MQTT-1.5.4-1], [MQTT-1.5.4-2], [MQTT-1.5.7-1], [MQTT-3.3.2-14].
func TestHeadersThatMQTTCannotSpellDoNotBreakThePacket(t *testing.T) {
	g := start(t, "")
	service, device := g.STOMP(), g.MQTT(gt.MQTT5, "device").Subscribe("down", 1)
	long := strings.Repeat("x", 70_000)
	for _, header := range []string{
		"latin:caf\xe9", "caf\xe9:name", "long:" + long, long + ":name", "content-type:\xff", "content-type:" + long,
		"correlation-id:" + long, "reply-to:/topic/a.*", "reply-to:/topic/", "reply-to:/topic/\xff", "reply-to:/queue/" + long, "reply-to:",
	} {
		service.Send("/topic/down", "command", header, "plain:yes")
		p := device.Take("command")
		equal(t, "the plain header", p.Properties.User("plain"), "yes")
		for _, topic := range p.Properties.All(gt.ResponseTopic) {
			device.Publish(topic.Text, "answer", 1)
		}
	}
}

func TestSTOMPServiceAnswersAnMQTTRequest(t *testing.T) {
	g := start(t, "")
	service, device := g.STOMP().Subscribe("1", "/queue/clock"), g.MQTT(gt.MQTT5, "device").Subscribe("answers/v1.2", 1)
	for _, correlation := range []string{"q1", "\x00\xff\r\n: ", " padded ", "base64:AP8=", "%00"} {
		device.Publish("$queue/clock", "time?", 1, gt.ResponseTopic.Text("answers/v1.2"), gt.CorrelationData.Text(correlation))
		request := service.Expect("time?")
		equal(t, "reply-to", request.Get("reply-to"), "/topic/answers.v1/2")
		service.Send(request.Get("reply-to"), "noon", "correlation-id:"+request.Get("correlation-id"))
		expectProperties(t, device.Take("noon"), gt.CorrelationData.Text(correlation))
	}
}

func TestMQTTDeviceAnswersASTOMPRequest(t *testing.T) {
	g := start(t, "")
	device := g.MQTT(gt.MQTT5, "device").Subscribe("ask", 1)
	for replyTo, correlation := range map[string]string{"/queue/answers": "q1", "/topic/answers": "ID:host-1:2", "/temp-queue/answers": "100%", "bare": "base64:AP8="} {
		service := g.STOMP().Subscribe("1", replyTo)
		service.Send("/topic/ask", "temperature?", "reply-to:"+replyTo, "correlation-id:"+correlation)
		request := device.Take("temperature?").Properties
		device.Publish(request.Text(gt.ResponseTopic), "21", 1, request.All(gt.CorrelationData)...)
		equal(t, "correlation-id", service.Expect("21").Get("correlation-id"), correlation)
	}
}

func TestUserPropertiesSetPriorityAndDelay(t *testing.T) {
	g := start(t, "[[policy]]\nmatch = '/queue/jobs'\nprioritized = true")
	c := g.MQTT(gt.MQTT5, "producer")
	c.Publish("$queue/jobs", "next year", 1, gt.User("priority", "9"), gt.User("AMQ_SCHEDULED_DELAY", "31536000000"))
	c.Publish("$queue/jobs", "routine", 1)
	c.Publish("$queue/jobs", "urgent", 1, gt.User("priority", "9"))
	c.Subscribe("$queue/jobs", 1).Take("urgent", "routine")
	c.Publish("$queue/jobs", "soon", 1, gt.User("AMQ_SCHEDULED_DELAY", "50"))
	c.Take("soon")

	refusal := c.Request(publishPacket(0, "$queue/jobs", "x", 1, gt.User("AMQ_SCHEDULED_CRON", "often")))
	if refusal.Reason < unspecifiedError || !strings.Contains(refusal.Properties.Text(gt.ReasonString), "AMQ_SCHEDULED_CRON") {
		t.Errorf("got %s, want a refusal that names the property", refusal)
	}
}
