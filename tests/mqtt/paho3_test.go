package mqtt_test

import (
	"fmt"
	"testing"
	"time"

	paho3 "github.com/eclipse/paho.mqtt.golang"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func receive[T any](t *testing.T, from <-chan T) (item T) {
	t.Helper()
	select {
	case item = <-from:
	case <-time.After(gt.Timeout):
		t.Fatalf("waited %s for a %T", gt.Timeout, item)
	}
	return item
}

func await(t *testing.T, token paho3.Token) {
	t.Helper()
	receive(t, token.Done())
	if token.Error() != nil {
		t.Fatal(token.Error())
	}
}

func connectPaho3(t *testing.T, url string, options *paho3.ClientOptions) (paho3.Client, <-chan paho3.Message) {
	t.Helper()
	messages := make(chan paho3.Message, 1000)
	options.AddBroker(url).SetAutoReconnect(false).SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) { messages <- m })
	c := paho3.NewClient(options)
	await(t, c.Connect())
	t.Cleanup(func() { c.Disconnect(0) })
	return c, messages
}

func TestPaho3TalksToSTOMPAtEveryQoS(t *testing.T) {
	forVersions(t, versions[:2], "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		service := g.STOMP().Subscribe("1", "/topic/up")
		for _, url := range []string{"tcp://" + g.Addr("mqtt"), "ws://" + g.Addr("ws") + "/mqtt"} {
			c, messages := connectPaho3(t, url, paho3.NewClientOptions().SetProtocolVersion(uint(v)))
			await(t, c.SubscribeMultiple(map[string]byte{"up": 2, "down/+": 2}, nil))
			for qos := range byte(3) {
				await(t, c.Publish("up", qos, false, "reading"))
				service.Expect("reading")
				equal(t, "QoS", receive(t, messages).Qos(), qos)
			}
			service.Send("/topic/down.7", "command")
			m := receive(t, messages)
			equal(t, "message", fmt.Sprintf("%s %s %d", m.Topic(), m.Payload(), m.Qos()), "down/7 command 1")
			await(t, c.Unsubscribe("up", "down/+"))
		}
	})
}

func TestPaho3ResumesItsSessionAfterACrash(t *testing.T) {
	g := start(t, "")
	connect := func(options *paho3.ClientOptions) (paho3.Client, <-chan paho3.Message) {
		return connectPaho3(t, "tcp://"+g.Addr("mqtt"), options)
	}
	session := func() *paho3.ClientOptions {
		return paho3.NewClientOptions().SetClientID("logger").SetCleanSession(false)
	}
	logger, _ := connect(session().SetAutoAckDisabled(true))
	await(t, logger.Subscribe("plant/#", 2, nil))

	device, _ := connect(paho3.NewClientOptions().SetWill("plant/state", "offline", 1, true))
	var tokens []paho3.Token
	for _, payload := range numbers(0, 200) {
		tokens = append(tokens, device.Publish("plant/temp", 2, false, payload))
	}
	for _, token := range tokens {
		await(t, token)
	}
	g.Crash()

	_, messages := connect(session())
	for _, payload := range append(numbers(0, 200), "offline") {
		equal(t, "payload", string(receive(t, messages).Payload()), payload)
	}
	late, messages := connect(paho3.NewClientOptions())
	await(t, late.Subscribe("plant/state", 0, nil))
	equal(t, "retain", receive(t, messages).Retained(), true)
}
