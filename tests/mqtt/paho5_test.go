package mqtt_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A paho5 is Paho's MQTT 5 client, with calls that fail the test.
type paho5 struct {
	t            *testing.T
	ctx          context.Context
	client       *paho.Client
	connack      *paho.Connack
	messages     chan *paho.Publish
	disconnected chan *paho.Disconnect
}

func connectPaho5(t *testing.T, g *gt.Gateway, request *paho.Connect) *paho5 {
	t.Helper()
	conn, err := net.Dial("tcp", g.Addr("mqtt"))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), gt.Timeout)
	c := &paho5{t: t, ctx: ctx, messages: make(chan *paho.Publish, 1000), disconnected: make(chan *paho.Disconnect, 1)}
	c.client = paho.NewClient(paho.ClientConfig{
		Conn:               conn,
		OnServerDisconnect: func(d *paho.Disconnect) { c.disconnected <- d },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			c.messages <- r.Packet
			return true, nil
		}},
	})
	t.Cleanup(func() {
		cancel()
		_ = conn.Close()
	})
	c.connack, err = c.client.Connect(ctx, request)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *paho5) subscribe(options paho.SubscribeOptions, id int) {
	c.t.Helper()
	request := paho.Subscribe{Subscriptions: []paho.SubscribeOptions{options}, Properties: &paho.SubscribeProperties{SubscriptionIdentifier: &id}}
	if _, err := c.client.Subscribe(c.ctx, &request); err != nil {
		c.t.Fatal(err)
	}
}

func (c *paho5) publish(p *paho.Publish) {
	c.t.Helper()
	if _, err := c.client.Publish(c.ctx, p); err != nil {
		c.t.Fatal(err)
	}
}

func TestPaho5AsksASTOMPServiceAtEveryQoS(t *testing.T) {
	g := start(t, "")
	service, c := g.STOMP().Subscribe("1", "/topic/ask"), connectPaho5(t, g, &paho.Connect{CleanStart: true, KeepAlive: 30})
	answers := "answers/" + c.connack.Properties.AssignedClientID
	c.subscribe(paho.SubscribeOptions{Topic: answers, QoS: 2}, 7)
	for qos := range byte(3) {
		c.publish(&paho.Publish{Topic: "ask", QoS: qos, Payload: []byte("time?"), Properties: &paho.PublishProperties{
			ResponseTopic: answers, CorrelationData: []byte{0, 0xff, qos}, User: paho.UserProperties{{Key: "zone", Value: "UTC"}},
		}})
		request := service.Expect("time?")
		service.Send(request.Get("reply-to"), "noon", "correlation-id:"+request.Get("correlation-id"), "in:"+request.Get("zone"), "content-type:text/plain")
		answer := receive(t, c.messages)
		p := answer.Properties
		equal(t, "answer", fmt.Sprintf("%s %x %s %s %d", answer.Payload, p.CorrelationData, p.User.Get("in"), p.ContentType, *p.SubscriptionIdentifier),
			fmt.Sprintf("noon 00ff%02x UTC text/plain 7", qos))
	}
}

func TestPaho5ResumesItsSessionAndItsGroupAfterACrash(t *testing.T) {
	g := start(t, "")
	expiry, window := uint32(600), uint16(3)
	session := &paho.Connect{ClientID: "logger", Properties: &paho.ConnectProperties{SessionExpiryInterval: &expiry, ReceiveMaximum: &window}}
	logger := connectPaho5(t, g, session)
	logger.subscribe(paho.SubscribeOptions{Topic: "plant/#", QoS: 2}, 1)
	logger.subscribe(paho.SubscribeOptions{Topic: "$share/loggers/plant/#", QoS: 1}, 2)
	g.Crash()
	device := connectPaho5(t, g, &paho.Connect{CleanStart: true})
	for _, payload := range numbers(0, 30) {
		device.publish(&paho.Publish{Topic: "plant/temp", QoS: 2, Payload: []byte(payload)})
	}
	g.Crash()

	logger = connectPaho5(t, g, session)
	equal(t, "session present", logger.connack.SessionPresent, true)
	got := map[int][]string{}
	for range 60 {
		p := receive(t, logger.messages)
		id := *p.Properties.SubscriptionIdentifier
		got[id] = append(got[id], string(p.Payload))
	}
	equal(t, "payloads by subscription", fmt.Sprint(got), fmt.Sprint(map[int][]string{1: numbers(0, 30), 2: numbers(0, 30)}))

	g.MQTT(gt.MQTT5, "logger")
	equal(t, "reason", receive(t, logger.disconnected).ReasonCode, sessionTakenOver)
}
