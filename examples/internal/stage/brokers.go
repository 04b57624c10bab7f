package stage

import (
	"bufio"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/trestle-mq/trestle/internal/testkit/brokertest"
)

// ActiveMQ starts a real ActiveMQ that plays a host. It returns a STOMP client of it, and the
// password of its user admin as a variable for a gateway's environment.
func (s *Stage) ActiveMQ(host string) (c *Client, variable string) {
	broker, err := brokertest.StartActiveMQ()
	must(err)
	s.atEnd(broker.Close)
	s.addresses["openwire://"+host] = broker.Addr("openwire")
	conn, err := net.Dial("tcp", broker.Addr("stomp"))
	must(err)
	s.atEnd(func() { conn.Close() })
	c = &Client{At: &Gateway{Host: host}, conn: conn, in: bufio.NewReader(conn)}
	c.exchange(fmt.Sprintf("CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%s", brokertest.Admin, brokertest.Password), "")
	return c, "ACTIVEMQ_PASSWORD=" + brokertest.Password
}

// An MQTTBroker is another maker's broker, mochi, which runs in this process.
type MQTTBroker struct {
	server   *mochi.Server
	received chan string
}

// openAccess is the hook that has mochi let every client do anything.
type openAccess struct{ mochi.HookBase }

func (*openAccess) Provides(event byte) bool {
	return event == mochi.OnConnectAuthenticate || event == mochi.OnACLCheck
}
func (*openAccess) OnConnectAuthenticate(*mochi.Client, packets.Packet) bool { return true }
func (*openAccess) OnACLCheck(*mochi.Client, string, bool) bool              { return true }

// MQTTBroker starts a broker that plays a host, and subscribes to a filter there.
func (s *Stage) MQTTBroker(host, filter string) *MQTTBroker {
	const mostReceived = 100
	b := &MQTTBroker{
		server:   mochi.New(&mochi.Options{InlineClient: true, Logger: slog.New(slog.DiscardHandler)}),
		received: make(chan string, mostReceived),
	}
	must(b.server.AddHook(new(openAccess), nil))
	must(b.server.Subscribe(filter, 1, func(_ *mochi.Client, _ packets.Subscription, p packets.Packet) {
		b.received <- fmt.Sprintf("%s on %s", p.Payload, p.TopicName)
	}))
	must(b.server.AddListener(listeners.NewTCP(listeners.Config{ID: host, Address: s.address("mqtt", host)})))
	must(b.server.Serve())
	s.atEnd(func() { b.server.Close() })
	return b
}

// Publish publishes at QoS 1.
func (b *MQTTBroker) Publish(topic, body string) {
	must(b.server.Publish(topic, []byte(body), false, 1))
}

// Take waits for count messages of the broker's subscription, and returns their bodies and topics, separated by commas.
func (b *MQTTBroker) Take(count int) string {
	var taken []string
	for range count {
		select {
		case m := <-b.received:
			taken = append(taken, m)
		case <-time.After(timeout):
			must(fmt.Errorf("waited %s for a message at the MQTT broker", timeout))
		}
	}
	return strings.Join(taken, ", ")
}
