package gateway_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var groups = []string{
	"/queue/Consumer.A.VirtualTopic.Orders", "/queue/Consumer.B.VirtualTopic.Orders", "/queue/Consumer.C.VirtualTopic.>",
}

// A producer publishes numbered orders without a pause, until its connection ends.
type producer struct {
	name      string
	confirmed atomic.Int64
}

// body is now and then large, since large bodies are stored apart.
func (p *producer) body(n int) string {
	if n%200 == 50 {
		return fmt.Sprintf("%s %d %s", p.name, n, strings.Repeat("x", 70_000))
	}
	return fmt.Sprintf("%s %d", p.name, n)
}

func (p *producer) run(running *sync.WaitGroup, conn net.Conn, encode func(n int) string, confirms func(n int) bool) {
	window, ended := make(chan struct{}, 100), make(chan struct{})
	running.Go(func() {
		for n := range 60_000 {
			select {
			case window <- struct{}{}:
				_, _ = io.WriteString(conn, encode(n)) // the reader sees the connection end
			case <-ended:
				return
			}
		}
	})
	running.Go(func() {
		defer close(ended)
		for n := 0; confirms(n); n++ {
			p.confirmed.Add(1)
			<-window
		}
	})
}

func (p *producer) overSTOMP(running *sync.WaitGroup, c *gatewaytest.STOMP) {
	p.run(running, c.Conn, func(n int) string {
		return c.Encode("SEND", p.body(n), "destination:/topic/VirtualTopic.Orders", fmt.Sprint("receipt:", n))
	}, func(n int) bool {
		f, err := c.Poll(gatewaytest.Timeout)
		return err == nil && f.Command == "RECEIPT" && f.Get("receipt-id") == fmt.Sprint(n)
	})
}

func (p *producer) overMQTT(running *sync.WaitGroup, c *gatewaytest.MQTT) {
	p.run(running, c.Conn, func(n int) string {
		order := gatewaytest.Packet{Type: gatewaytest.Publish, ID: uint16(n + 1), QoS: 1, Topic: "VirtualTopic/Orders", Payload: p.body(n)}
		return order.Encode(c.Version)
	}, func(n int) bool {
		ack, err := c.Poll(gatewaytest.Timeout)
		return err == nil && ack.Type == gatewaytest.Puback && int(ack.ID) == n+1
	})
}

func TestEndUnderLoadLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Serve(t, "")
	for _, group := range groups {
		g.STOMP().Subscribe("1", group).Disconnect()
	}

	producers := map[string]*producer{}
	for round, end := range []func(){g.Kill, g.Kill, g.Stop, g.Kill, g.Kill} {
		var running sync.WaitGroup
		service, device := &producer{name: fmt.Sprint("service", round)}, &producer{name: fmt.Sprint("device", round)}
		producers[service.name], producers[device.name] = service, device
		service.overSTOMP(&running, g.STOMP())
		device.overMQTT(&running, g.MQTT(gatewaytest.MQTT311, gatewaytest.Hello{}))
		gatewaytest.Until(t, "confirmations", func() bool { return min(service.confirmed.Load(), device.confirmed.Load()) > 300 })
		end()
		running.Wait()
		g.Start()
	}
	g.STOMP().Send("/topic/VirtualTopic.Orders", "end")

	var first map[string]int
	for _, group := range groups {
		counts := countInOrder(t, g.STOMP().Subscribe("1", group), producers)
		if first == nil {
			first = counts
		}
		for name, p := range producers {
			if confirmed := int(p.confirmed.Load()); counts[name] < confirmed {
				t.Errorf("%s has %d orders of %s, and %d were confirmed", group, counts[name], name, confirmed)
			}
			if counts[name] != first[name] {
				t.Errorf("%s has %d orders of %s, but %s has %d", group, counts[name], name, groups[0], first[name])
			}
		}
	}
}

// countInOrder reads up to "end", and requires each producer's orders to have no gap or repeat.
func countInOrder(t *testing.T, worker *gatewaytest.STOMP, producers map[string]*producer) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for body := worker.Message().Body; body != "end"; body = worker.Message().Body {
		name, _, _ := strings.Cut(body, " ")
		if p := producers[name]; p == nil || body != p.body(counts[name]) {
			t.Fatalf("got %.40q, want order %d of %s", body, counts[name], name)
		}
		counts[name]++
	}
	return counts
}

func TestKillKeepsAcknowledgementsSessionsAndRetainedValues(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Serve(t, "")
	session := gatewaytest.Hello{ID: "display", Resume: true}
	g.MQTT(gatewaytest.MQTT311, session).Subscribe("plant/#", 1).Disconnect()
	service := g.STOMP().Subscribe("1", "/queue/jobs", "ack:client-individual")
	service.Send("/topic/plant.state", "running", "retain:true")
	jobs := []string{"first", "second", "third"}
	for _, job := range jobs {
		service.Send("/queue/jobs", job)
	}
	service.Ack(service.ExpectAll(jobs...)[1])

	g.Crash()
	service = g.STOMP().Subscribe("1", "/queue/jobs")
	service.ExpectAll(slices.Delete(jobs, 1, 2)...)
	service.Subscribe("2", "/topic/plant.state", "activemq.retroactive:true").Expect("running")
	display := g.MQTT(gatewaytest.MQTT311, session)
	equal(t, "Session Present", display.Connack.SessionPresent, true)
	display.Expect("running")
}
