package stomp_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// sendText sends a body without a content-length, and waits for the receipt.
func sendText(c *client, destination, body string, headers ...string) {
	lines := append([]string{"SEND", "destination:" + destination, "receipt:text"}, headers...)
	c.Write(strings.Join(lines, "\n") + "\n\n" + body + "\x00")
	c.AwaitReceipt("text")
}

// Clients of the JMS family tell text from bytes by content-length alone.
func TestTextArrivesWithoutALength(t *testing.T) {
	eachVersion(t, start(t), func(t *testing.T, c *client, queue string) {
		c.Subscribe("queue", queue).Subscribe("topic", "/topic/v"+c.Version)
		for _, destination := range []string{queue, "/topic/v" + c.Version} {
			for _, body := range []string{"", " é\n", "\xff", strings.Repeat("x", 200_000)} {
				sendText(c, destination, body, transient)
				wantNoHeaders(t, c.Expect(body), "content-length")
			}
			c.Send(destination, "bytes")
			wantHeaders(t, c.Expect("bytes"), "content-length:5")
		}
	})
}

func TestMessageTypeHeaderOverridesTheLength(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/queue/a")
	c.Send("/queue/a", "text", "amq-msg-type:Text")
	wantNoHeaders(t, c.Expect("text"), "content-length")
	sendText(c, "/queue/a", "bytes", "amq-msg-type:bytes")
	wantHeaders(t, c.Expect("bytes"), "content-length:5")
	c.Send("/queue/a", "a\x00b", "amq-msg-type:text")
	wantHeaders(t, c.Expect("a\x00b"), "content-length:3")
}

func TestTextStaysTextInTheStore(t *testing.T) {
	g := start(t, "[delivery]", "max_redeliveries = 0")
	c := g.STOMP()
	sendText(c, "/topic/state", "retained", "retain:true")
	sendText(c, "/queue/later", "delayed", "AMQ_SCHEDULED_DELAY:50")
	c.Request("BEGIN", "", "transaction:t")
	sendText(c, "/queue/a", "refused", "transaction:t")
	c.Request("COMMIT", "", "transaction:t")
	g.Crash()

	c = g.STOMP()
	wantNoHeaders(t, c.Subscribe("0", "/topic/state", "activemq.retroactive:true").Expect("retained"), "content-length")
	wantNoHeaders(t, c.Subscribe("1", "/queue/later").Expect("delayed"), "content-length")
	c.Nack(c.Subscribe("2", "/queue/a", individual).Expect("refused"))
	wantNoHeaders(t, c.Subscribe("3", "/queue/DLQ.a").Expect("refused"), "content-length")
}

func TestTextStaysTextAcrossABridgeAndOverWebSocket(t *testing.T) {
	t.Parallel()
	far := gatewaytest.StartNode(t, "far", "")
	near := gatewaytest.Start(t, gatewaytest.Bridge("link", "", gatewaytest.NewCable(t).Plug(far.BridgeAddr)))
	producer := far.STOMP()
	sendText(producer, "/queue/a", "first")
	sendText(producer, "/queue/a", "second")
	page := gatewaytest.NewSTOMP(t, near.WebSocket("/").Stream()).Connect().Subscribe("0", "/queue/a")
	for _, m := range page.ExpectAll("first", "second") {
		wantNoHeaders(t, m, "content-length")
	}
}

// ActiveMQ makes bytes of every MQTT payload.
func TestMQTTSendsBytesAndSeesNoMarkOnText(t *testing.T) {
	g := start(t)
	service := g.STOMP().Subscribe("0", "/topic/up")
	device := g.MQTT(gatewaytest.MQTT5, "").Subscribe("down", 1)
	device.Publish("up", "21.5", 1, gatewaytest.PayloadFormat.Number(1))
	wantHeaders(t, service.Expect("21.5"), "content-length:4")
	sendText(service, "/topic/down", "on")
	if properties := device.Take("on").Properties; len(properties) > 0 {
		t.Errorf("got the properties %v, want none", properties)
	}
}
