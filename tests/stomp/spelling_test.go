package stomp_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// encoded spells one destination whose name would otherwise be read as a list, or be cut short.
func encoded(destination string) string {
	return "~b64~" + base64.RawURLEncoding.EncodeToString([]byte(destination))
}

// spellings maps a destination header to the destinations that it means. The tests of protocols/stomp have the whole syntax.
var spellings = map[string][]string{
	"a, b ,,a,":     {"/queue/a", "/queue/b"},
	"/queue/ a b\t": {"/queue/a b"},
	"/topic/a ?consumer.selector=k IN ('x','y'), /queue/b": {"/topic/a", "/queue/b"},
}

// wantOneFromEach requires one message from each destination, and no more.
func wantOneFromEach(t *testing.T, c *client, destinations []string, body string) {
	t.Helper()
	want := map[string]string{}
	for _, destination := range destinations {
		want[destination] = body
	}
	wantByDestination(t, c, want)
	c.Quiet()
}

func TestSendReadsADestinationAsActiveMQDoes(t *testing.T) {
	eachVersion(t, start(t), func(t *testing.T, c *client, _ string) {
		c.Subscribe("0", "/queue/>,/topic/>")
		for header, destinations := range spellings {
			c.Send(header, header)
			wantOneFromEach(t, c, destinations, header)

			c.Request("BEGIN", "", "transaction:t")
			c.Send(header, header, "transaction:t")
			c.Request("COMMIT", "", "transaction:t")
			wantOneFromEach(t, c, destinations, header)
		}
		c.Disconnect()
	})
}

func TestSubscribeReadsADestinationAsActiveMQDoes(t *testing.T) {
	eachVersion(t, start(t), func(t *testing.T, c *client, _ string) {
		for header, destinations := range spellings {
			c.Subscribe("0", header)
			c.Send(strings.Join(destinations, ","), header)
			wantOneFromEach(t, c, destinations, header)
			c.Unsubscribe("0")
		}
	})
}

func TestUnsubscribeByDestinationIgnoresSpacesAndOptions(t *testing.T) {
	g := start(t)
	c := g.STOMP("accept-version:1.0").Subscribe("0", "/queue/a?consumer.exclusive=true")
	c.Request("UNSUBSCRIBE", "", "destination:/queue/ a")
	c.Send("/queue/a", "kept")
	drain(t, g, "/queue/a", "kept")
}

func TestDestinationWithNoNameIsRefused(t *testing.T) {
	g := start(t)
	for _, header := range []string{",", " ", "?consumer.priority=1", "/queue/ ", "/queue/a,/topic/?x"} {
		refused(t, g.STOMP(), "empty", "SEND", "destination:"+header)
		refused(t, g.STOMP(), "empty", "SUBSCRIBE", "id:0", "destination:"+header)
	}
}

func TestReplyToIsReadLikeADestination(t *testing.T) {
	g := start(t)
	service := g.STOMP().Subscribe("0", "/queue/requests")
	for _, replyTo := range []string{" /temp-queue/r ", "/temp-topic/r?consumer.priority=1", "/queue/x,r", "/queue/y, /temp-queue/r"} {
		asker := g.STOMP().Subscribe("0", "/temp-queue/r,/temp-topic/r,/queue/r")
		asker.Send("/queue/requests", "request", "reply-to:"+replyTo)
		service.Send(service.Expect("request").Get("reply-to"), replyTo)
		asker.Expect(replyTo)
		asker.Disconnect()
	}
	for sent, want := range map[string]string{
		" /topic/r?consumer.priority=1": "/topic/r",
		"/queue/a, b":                   "/queue/a,/queue/b",
		" Doe, Jane?":                   " Doe, Jane?",
		encoded("/topic/a,b"):           encoded("/topic/a,b"),
	} {
		service.Send("/queue/requests", "request", "reply-to:"+sent)
		wantHeaders(t, service.Expect("request"), "reply-to:"+want)
	}
	refused(t, service, "reply-to", "SEND", "destination:/queue/a", "reply-to:/queue/"+strings.Join(numbers(0, 1001), ","))
}

func TestMQTTNamesAreLiteralAndSTOMPEncodesThem(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, service *client, queue string) {
		service.Subscribe("0", queue)
		device := g.MQTT(gatewaytest.MQTT5, "")
		for _, topic := range []string{"a,b", "what?", " a", "a "} {
			device.Subscribe(topic, 1)
			device.Publish("$queue/v"+strings.ReplaceAll(service.Version, ".", "/"), "request", 1, gatewaytest.ResponseTopic.Text(topic))
			service.Send(service.Expect("request").Get("reply-to"), topic)
			device.Take(topic)

			device.Publish("$queue/"+topic, "stored", 1)
			drain(t, g, encoded("/queue/"+topic), "stored")
		}
		device.Disconnect()
	})
}

func TestDurableBacklogOutlivesAnUnencodedName(t *testing.T) {
	g := start(t)
	const topic, durable = "/topic/a?consumer.priority=1", "activemq.subscriptionName:s"
	g.STOMP("client-id:c").Subscribe("0", encoded(topic), durable).Disconnect()
	g.STOMP().Send(encoded(topic), "kept")
	g.Crash()
	refused(t, g.STOMP("client-id:c"), encoded(topic), "SUBSCRIBE", "id:0", "destination:"+topic, durable)

	c := g.STOMP("client-id:c").Subscribe("0", encoded(topic), durable, individual)
	c.Ack(c.Expect("kept"))
	c.Unsubscribe("0")
	isEmpty := func() bool {
		var page struct{ Items []struct{ Depth int } }
		g.Get("/api/v1/sessions", &page)
		return page.Items[0].Depth == 0
	}
	gatewaytest.Until(t, "an empty backlog", isEmpty)
	c.Subscribe("0", topic, durable).Send("/topic/a", "new")
	c.Expect("new")
}
