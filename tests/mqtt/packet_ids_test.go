//go:build long

package mqtt_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// These tests go through all the packet ids of a connection. The tests of the in-flight table in protocols/mqtt are their quick version.

// 3.1.1: [MQTT-2.3.1-4], [MQTT-4.3.2-1]. 5: [MQTT-2.2.1-4], [MQTT-4.3.2-1].
func TestPacketIDInUseIsSkippedWhenIDsWrapAround(t *testing.T) {
	forVersions(t, []gt.MQTTVersion{gt.MQTT311}, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		subscribers := []*gt.MQTT{g.MQTT(v, "clean").Subscribe("a", 1), g.MQTTSession(v, "kept").Subscribe("a", 1)}
		publisher, batch := g.MQTT(v, "publisher"), make([]string, 990)
		publisher.Publish("a", "never acknowledged", 1)
		stuck := []uint16{subscribers[0].Message().ID, subscribers[1].Message().ID}
		for range 67 {
			publishAll(publisher, "a", batch...)
			for i, c := range subscribers {
				var acks []gt.Packet
				for range batch {
					p := c.Next()
					acks = append(acks, gt.Packet{Type: gt.Puback, ID: p.ID})
					if p.ID == stuck[i] {
						t.Fatalf("got %s, whose id is still in use", p)
					}
				}
				c.Post(acks...)
			}
		}
	})
}

func TestClientWhosePacketIDsAreAllHeldByExpiredMessagesIsDisconnected(t *testing.T) {
	g := start(t, "[limits]\nmax_inflight = 16000")
	device, service := g.MQTTSession(gt.MQTT311, "tiny").Subscribe("$queue/a", 1), g.STOMP()
	go func() { _, _ = io.Copy(io.Discard, device.Conn) }()
	gt.Until(t, "the device to be disconnected", func() bool {
		service.SendAll("/queue/a", make([]string, 1000), fmt.Sprint("expires:", time.Now().Add(time.Second).UnixMilli()))
		return strings.Contains(g.Log(), "used up its packet ids")
	})
	service.Send("/queue/a", "small")
	gt.Until(t, "the rest to expire", func() bool { return g.Destination("/queue/a").Depth == 1 })
	g.MQTTSession(gt.MQTT311, "tiny").Take("small")
}
