// Package mqtt_test checks a whole gateway from outside, as an MQTT client sees it.
//
// The comment on a test names the normative statements that it checks, after the version
// whose specification numbers them so. "Both" means that 3.1.1 and 5 agree on the number.
package mqtt_test

import (
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// TestMain runs more tests at once than there are cores, because many only wait for a timer of the gateway's.
func TestMain(m *testing.M) {
	gt.UseMemoryStoreUnlessLong()
	testing.Init()
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	m.Run()
}

// The reason codes of MQTT 5.
const (
	disconnectWithWill       = 0x04
	noSubscriptionExisted    = 0x11
	unspecifiedError         = 0x80
	malformedPacket          = 0x81
	protocolError            = 0x82
	serverShuttingDown       = 0x8B
	badAuthenticationMethod  = 0x8C
	keepAliveTimeout         = 0x8D
	sessionTakenOver         = 0x8E
	topicFilterInvalid       = 0x8F
	topicNameInvalid         = 0x90
	packetIdentifierNotFound = 0x92
	receiveMaximumExceeded   = 0x93
	topicAliasInvalid        = 0x94
	packetTooLarge           = 0x95
	quotaExceeded            = 0x97
)

var (
	versions = []gt.MQTTVersion{gt.MQTT31, gt.MQTT311, gt.MQTT5}
	// standards are the versions that have normative statements, and Session Present.
	standards = versions[1:]

	anHour = gt.Properties{gt.SessionExpiry.Number(3600)}
)

type scenario func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion)

// forVersions runs a scenario for each version, in parallel and on gateways of their own.
func forVersions(t *testing.T, list []gt.MQTTVersion, toml string, run scenario) {
	t.Parallel()
	for _, v := range list {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			run(t, gt.Start(t, toml), v)
		})
	}
}

// sized returns the size for a quick run, or the full one under the build tag long.
func sized(quick, full int) int {
	if long {
		return full
	}
	return quick
}

func start(t *testing.T, toml string) *gt.Gateway {
	t.Parallel()
	return gt.Start(t, toml)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func numbers(from, to int) (list []string) {
	for n := from; n < to; n++ {
		list = append(list, strconv.Itoa(n))
	}
	return list
}

func publishPacket(id uint16, topic, payload string, qos byte, properties ...gt.Property) gt.Packet {
	return gt.Packet{Type: gt.Publish, ID: id, Topic: topic, Payload: payload, QoS: qos, Properties: properties}
}

func subscribePacket(filter string, options byte, properties ...gt.Property) gt.Packet {
	return gt.Packet{Type: gt.Subscribe, ID: 1, Filters: []gt.Filter{{Filter: filter, Options: options}}, Properties: properties}
}

// publishAll sends the payloads at QoS 1 in one write, and waits until all are acknowledged.
func publishAll(c *gt.MQTT, topic string, payloads ...string) {
	packets := make([]gt.Packet, len(payloads))
	for i, payload := range payloads {
		packets[i] = publishPacket(c.NextID(), topic, payload, 1)
	}
	c.Post(packets...)
	for _, p := range packets {
		c.Await(gt.Puback, p.ID)
	}
}

// expectNoMore publishes a marker to a topic that c subscribes to, and requires it to be c's next packet.
func expectNoMore(t *testing.T, g *gt.Gateway, c *gt.MQTT, topic string) {
	t.Helper()
	marker := g.MQTT(gt.MQTT311, "")
	marker.Publish(topic, "marker", 1)
	marker.Close()
	if p := c.Message(); p.Payload != "marker" {
		t.Fatalf("got %s, want nothing more", p)
	} else {
		c.Ack(p)
	}
}

// drop ends a connection with no DISCONNECT, and waits until the gateway has closed its end.
func drop(t *testing.T, c *gt.MQTT) {
	t.Helper()
	if err := c.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	c.AwaitClose()
}

// drain is drop for a connection whose remaining output does not matter.
func drain(t *testing.T, c *gt.MQTT) {
	t.Helper()
	defer c.Close()
	_ = c.Conn.(*net.TCPConn).CloseWrite() // the gateway may have closed first
	_ = c.Conn.SetReadDeadline(time.Now().Add(gt.Timeout))
	if _, err := io.Copy(io.Discard, c.Conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the gateway did not close the connection")
	}
}
