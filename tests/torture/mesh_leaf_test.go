//go:build torture && linux

package torture_test

import (
	"fmt"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
	"github.com/trestle-mq/trestle/tests/torture/load"
)

// A leaf is a site whose cables lead to the members of its hub. Its names are under plant/ in the mesh.
type leaf struct {
	*site
	hub *site
}

func startLeaf(t *testing.T, hub *site) leaf {
	s := &site{name: "leaf"}
	for _, member := range hub.members {
		s.cables = append(s.cables, gatewaytest.NewCable(t).Plug(member.BridgeAddr))
	}
	options := fmt.Sprintf("timeout = %q\nleaf = true\nremote_prefix = \"plant/\"", meshTimeout)
	s.members = append(s.members, join(t, `name = "leaf"`+gatewaytest.Bridge("up", options, s.cables...)))
	return leaf{s, hub}
}

// addClients has the leaf exchange messages with its hub, which must keep their order, and with a site beyond that.
func (f leaf) addClients(l *load.Load, far *site) {
	toHub := load.To("/queue/reports", l.Worker(f.hub.address, "/queue/plant.reports"))
	toFar := load.To("/queue/alarms", anyRoute(l, l.Worker(far.address, "/queue/plant.alarms"), history.Terms{}))
	toGroups := load.To("/topic/VirtualTopic.Parts",
		l.Worker(f.address, "/queue/Consumer.near.VirtualTopic.Parts"),
		anyRoute(l, l.Worker(far.address, "/queue/plant.Consumer.far.VirtualTopic.Parts"), history.Terms{}))
	l.Transactor(f.address, "service-leaf", toHub, toFar, toGroups)
	readings := anyRoute(l, l.Session(far.address, "readings", gatewaytest.MQTT5, 2, "plant/readings/#"), history.Terms{Once: true})
	l.Publisher(f.address, "meter-leaf", 2, load.To("readings/1", readings))

	l.JMSSender(f.hub.address, "planner", load.To("/queue/plant.plans", l.JMSTransactedWorker(f.address, "/queue/plans", "")))
	l.Sender(far.address, "dispatcher", load.To("/queue/plant.repairs", anyRoute(l, l.Worker(f.address, "/queue/repairs"), history.Terms{})))
	commands := anyRoute(l, l.Session(f.address, "commands", gatewaytest.MQTT5, 2, "commands/#"), history.Terms{Once: true})
	l.Publisher(far.address, "operator", 2, load.To("plant/commands/1", commands))
}

// awaitDemand waits until the leaf and the far site know each other's demand, which travels ahead of a probe's.
func (f leaf) awaitDemand(t *testing.T, far *site) {
	awaitCrossing(t, f.site, "/topic/probe.up", far, "/topic/plant.probe.up")
	awaitCrossing(t, far, "/topic/plant.probe.down", f.site, "/topic/probe.down")
}
