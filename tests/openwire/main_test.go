// Package openwire_test checks a running gateway from the outside, as JMS clients meet it. It needs no Java.
package openwire_test

import (
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	jmsException       = "javax.jms.JMSException"
	security           = "java.lang.SecurityException"
	invalidDestination = "javax.jms.InvalidDestinationException"
	resourceAllocation = "javax.jms.ResourceAllocationException"
	messageFormat      = "javax.jms.MessageFormatException"
	rolledBack         = "javax.jms.TransactionRolledBackException"

	queue = "queue://a"
	// A marker is sent behind what must not arrive.
	marker = "marker"

	listeners = "listen = 'openwire://127.0.0.1:0 stomp://127.0.0.1:0 mqtt://127.0.0.1:0 http://127.0.0.1:0'\n"
)

// The tests mostly wait for disks and timers, so more run at once than there are cores, unless the command line says.
func TestMain(m *testing.M) {
	gt.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "8")
	os.Exit(m.Run())
}

// start makes the test parallel, and gives it a gateway with these lines of configuration.
func start(t *testing.T, toml ...string) *gt.Gateway {
	t.Helper()
	t.Parallel()
	return gt.StartIn(t, t.TempDir(), listeners+strings.Join(toml, "\n"))
}

// dial returns a client that has sent nothing yet.
func dial(t *testing.T, g *gt.Gateway) *gt.OpenWire {
	t.Helper()
	return gt.DialOpenWire(t, g.Addr("openwire"))
}

// negotiate returns a client that has not logged in yet.
func negotiate(t *testing.T, g *gt.Gateway) *gt.OpenWire {
	t.Helper()
	return dial(t, g).Negotiate(12, 0)
}

// drain requires a queue that has no consumer to hold just these texts, and takes them.
func drain(g *gt.Gateway, queue string, texts ...string) []gt.OpenWireFrame {
	c := g.OpenWire()
	c.Send(queue, marker)
	c.Subscribe(queue, 100)
	got := c.Expect(append(texts, marker)...)
	c.Request(c.MessageAck(gt.AckStandard, 0, got...))
	c.Logout()
	return got[:len(texts)]
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q does not have %q", text, part)
	}
}
