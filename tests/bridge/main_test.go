// Package bridge_test checks networks of gateways from outside, over sockets that can be cut, muted and delayed.
package bridge_test

import (
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

type (
	node   = gatewaytest.Node
	cable  = gatewaytest.Cable
	client = gatewaytest.STOMP
)

const (
	individual = "ack:client-individual"
	prefetch1  = "activemq.prefetchSize:1"
	transient  = "persistent:false"
	// A marker is sent behind what must not arrive.
	marker = "marker"

	out, back = gatewaytest.Out, gatewaytest.Back
	mqtt5     = gatewaytest.MQTT5
)

var numbers = gatewaytest.Numbers

// The tests mostly wait for disks and timers, so more run at once than there are cores, unless the command line says.
func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	gatewaytest.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "8")
	m.Run()
}

// A network has gateways named by letters, and bridges named by two: "ab" is dialled by a, and accepted by b.
type network struct {
	a, b, c, d *node
	nodes      map[rune]*node
	cables     map[string]*cable
}

// settings are lines of TOML, for a bridge or a gateway by its name, or under "*" for every bridge.
type settings map[string]string

// wire makes the test parallel, starts a network with these bridges, and waits until they are up.
func wire(t *testing.T, bridges string, with settings) *network {
	t.Helper()
	t.Parallel()
	n := &network{nodes: map[rune]*node{}, cables: map[string]*cable{}}
	toml := map[rune]string{}
	for name := range strings.FieldsSeq(bridges) {
		n.cables[name] = gatewaytest.NewCable(t)
		toml[rune(name[0])] += gatewaytest.Bridge(name, with["*"]+"\n"+with[name], n.cables[name])
	}
	for _, letter := range "dcba" {
		if !strings.ContainsRune(bridges, letter) {
			continue
		}
		n.nodes[letter] = gatewaytest.StartNode(t, string(letter), with[string(letter)]+"\n"+toml[letter])
		for name, c := range n.cables {
			if rune(name[1]) == letter {
				c.Plug(n.nodes[letter].BridgeAddr)
			}
		}
	}
	n.a, n.b, n.c, n.d = n.nodes['a'], n.nodes['b'], n.nodes['c'], n.nodes['d']
	for name := range n.cables {
		n.await(t, name, "up")
	}
	return n
}

// await waits until both ends of a bridge say that it is up, or down.
func (n *network) await(t *testing.T, bridge, state string) {
	t.Helper()
	for _, letter := range bridge[:2] {
		awaitLink(t, n.nodes[letter], bridge, state, func(l gatewaytest.Link) bool { return l.State == state })
	}
}

func (n *network) cut(t *testing.T, bridge string) {
	t.Helper()
	n.cables[bridge].Cut()
	n.await(t, bridge, "down")
}

func (n *network) restore(t *testing.T, bridge string) {
	t.Helper()
	n.cables[bridge].Restore()
	n.await(t, bridge, "up")
}

// eventually waits until what get returns is as wanted, and shows the last of it if it never is.
func eventually[T any](t *testing.T, what string, get func() T, wanted func(T) bool) (last T) {
	t.Helper()
	reached := false
	defer func() {
		if !reached {
			t.Logf("the last seen was %+v", last)
		}
	}()
	gatewaytest.Until(t, what, func() bool { last = get(); return wanted(last) })
	reached = true
	return last
}

func awaitLink(t *testing.T, g *node, bridge, what string, wanted func(gatewaytest.Link) bool) gatewaytest.Link {
	t.Helper()
	return eventually(t, fmt.Sprintf("bridge %s at %s: %s", bridge, g.Config.Name, what), func() gatewaytest.Link { return g.Link(bridge) }, wanted)
}

// awaitCrossed requires just so many messages to have left by a bridge, and none to wait for it.
func awaitCrossed(t *testing.T, g *node, bridge string, want int) {
	t.Helper()
	l := awaitLink(t, g, bridge, fmt.Sprint(want, " messages out"), func(l gatewaytest.Link) bool { return l.Backlog == 0 && l.MessagesOut >= want })
	equal(t, "messages_out of "+bridge, l.MessagesOut, want)
}

func awaitDestination(t *testing.T, g *node, name, what string, wanted func(gatewaytest.Destination) bool) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s at %s: %s", name, g.Config.Name, what), func() gatewaytest.Destination { return g.Destination(name) }, wanted)
}

func awaitConsumers(t *testing.T, g *node, name string, want int) {
	t.Helper()
	awaitDestination(t, g, name, fmt.Sprint(want, " consumers"), func(d gatewaytest.Destination) bool { return d.Consumers == want })
}

func awaitDepth(t *testing.T, g *node, name string, want int) {
	t.Helper()
	awaitDestination(t, g, name, fmt.Sprint("a depth of ", want), func(d gatewaytest.Destination) bool { return d.Depth == want })
}

var probes atomic.Int64

// spread waits until the others know all of a gateway's demand so far. Demand travels in order, so it follows a new consumer's.
func spread(t *testing.T, from *node, others ...*node) {
	t.Helper()
	queue := fmt.Sprint("/queue/probe.", probes.Add(1))
	probe := from.STOMP().Subscribe("probe", queue)
	for _, g := range others {
		awaitConsumers(t, g, queue, 1)
		g.Link("") // it answers only between two changes of the routes
	}
	probe.Disconnect()
}

// subscribe returns a new subscriber, once the others know of it.
func subscribe(t *testing.T, at *node, destination string, others ...*node) *client {
	t.Helper()
	c := at.STOMP().Subscribe("s", destination)
	spread(t, at, others...)
	return c
}

// durable returns a client that makes or resumes a gateway's one durable subscription.
func durable(g *node, topic string) *client {
	return g.STOMP("client-id:keeper").Subscribe("s", topic, "activemq.subscriptionName:kept")
}

// expectOnly requires these bodies, and then a marker that is sent behind them.
func expectOnly(consumer *client, from *node, destination string, bodies ...string) {
	consumer.ExpectAll(bodies...)
	from.STOMP().Send(destination, marker)
	consumer.Expect(marker)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}
