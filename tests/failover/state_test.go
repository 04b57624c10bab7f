//go:build databases && unix

package failover_test

import (
	"crypto/rand"
	"encoding/hex"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestQueuesAndSubscriptionsFailOver(t *testing.T) {
	const group, durably = "/queue/Consumer.A.VirtualTopic.Orders", "activemq.subscriptionName:kept"
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		c := p.active.STOMP("client-id:keeper").Subscribe("group", group).Subscribe("news", "/topic/news", durably)
		c.Disconnect()
		c = p.active.STOMP()
		c.SendAll("/queue/jobs", numbers(0, 4))
		c.Send("/topic/VirtualTopic.Orders", "before")
		c.Send("/topic/news", "before")
		taken := c.Subscribe("s", "/queue/jobs", individual).ExpectAll(numbers(0, 4)...)
		c.Ack(taken[0])
		c.Ack(taken[2])
		c.Request("BEGIN", "", "transaction:open")
		c.Send("/queue/jobs", "uncommitted", "transaction:open")

		p.failOver()
		c = p.active.STOMP("client-id:keeper")
		if again := c.Subscribe("s", "/queue/jobs").ExpectAll("1", "3")[0]; again.Get("message-id") != taken[1].Get("message-id") {
			t.Errorf("got %s, want the id of %s", again, taken[1])
		}
		c.Send("/topic/VirtualTopic.Orders", "after")
		c.Send("/topic/news", "after")
		c.Subscribe("news", "/topic/news", durably).ExpectAll("before", "after")
		drain(p.active, group, "before", "after")
	})
}

func session(id string) gatewaytest.Hello {
	return gatewaytest.Hello{ID: id, Resume: true, Properties: gatewaytest.Properties{gatewaytest.SessionExpiry.Number(3600)}}
}

func TestSessionsFailOverInTheMiddleOfQoS2(t *testing.T) {
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		reader, writer := p.active.MQTT(mqtt5, session("reader")).Subscribe("meter", 2), p.active.MQTT(mqtt5, session("writer"))
		writer.Retain("state", "on", 1)
		publish := gatewaytest.Packet{Type: gatewaytest.Publish, ID: 77, Topic: "meter", Payload: "once", QoS: 2}
		writer.Post(publish)
		writer.Await(gatewaytest.Pubrec, 77)
		id := reader.Expect("once").ID
		reader.Post(gatewaytest.Packet{Type: gatewaytest.Pubrec, ID: id})
		reader.Await(gatewaytest.Pubrel, id)

		p.failOver()
		writer, publish.Dup = p.active.MQTT(mqtt5, session("writer")), true
		writer.Post(publish, gatewaytest.Packet{Type: gatewaytest.Pubrel, ID: 77})
		writer.Await(gatewaytest.Pubrec, 77)
		writer.Await(gatewaytest.Pubcomp, 77)
		writer.Publish("meter", marker, 2)
		reader = p.active.MQTT(mqtt5, session("reader"))
		if !reader.Connack.SessionPresent {
			t.Error("the session is not present")
		}
		reader.Await(gatewaytest.Pubrel, id)
		reader.Post(gatewaytest.Packet{Type: gatewaytest.Pubcomp, ID: id})
		reader.Take(marker)
		reader.Subscribe("state", 1).Take("on")
	})
}

func TestDelayedMessagesAndWillsFailOver(t *testing.T) {
	onEachPair(t, longLease, func(_ *testing.T, p *pair) {
		withWill := func(id string, delay int) *gatewaytest.MQTT {
			hello := session(id)
			hello.Will = &gatewaytest.Packet{Topic: "$queue/" + id, Payload: "gone", QoS: 1, Properties: gatewaytest.Properties{gatewaytest.WillDelay.Number(delay)}}
			return p.active.MQTT(mqtt5, hello)
		}
		withWill("connected", 0)
		withWill("left", 2).Close()
		p.active.STOMP().Send("/queue/later", "due", "AMQ_SCHEDULED_DELAY:2000")
		p.failOver()
		for queue, body := range map[string]string{"/queue/later": "due", "/queue/connected": "gone", "/queue/left": "gone"} {
			c := p.active.STOMP().Subscribe("s", queue)
			c.Expect(body)
			c.Send(queue, marker)
			c.Expect(marker)
		}
	})
}

func TestLargestMessageFitsTheDefaultServer(t *testing.T) {
	onEachPair(t, longLease, func(_ *testing.T, p *pair) {
		noise := make([]byte, 8<<20)
		_, _ = rand.Read(noise)
		body := hex.EncodeToString(noise)
		p.active.STOMP().Send("/queue/large", body)
		p.failOver()
		drain(p.active, "/queue/large", body)
	})
}

func TestConsumedMessagesLeaveTheDatabase(t *testing.T) {
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		stored := func() (bytes int) {
			if err := p.database.User.QueryRow("SELECT sum(length(v)) FROM trestle_records").Scan(&bytes); err != nil {
				t.Fatal(err)
			}
			return bytes
		}
		if err := p.active.STOMP().Flood("/queue/jobs", 2000, 1024); err != nil || stored() < 2000<<10 {
			t.Fatalf("%d bytes are stored, with error %v", stored(), err)
		}
		if err := p.active.STOMP().Subscribe("s", "/queue/jobs", "ack:client").Swallow(2000); err != nil {
			t.Fatal(err)
		}
		gatewaytest.Until(t, "the rows to go", func() bool { return stored() < 10<<10 })
	})
}
