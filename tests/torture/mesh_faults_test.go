//go:build torture && linux

package torture_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A meshFault strikes a site, or its cables, and returns what repairs that.
type meshFault struct {
	name     string
	pairOnly bool
	strike   func(*testing.T, *site, *rand.Rand) (heal func())
}

// A blow is a fault and the site that it strikes.
type blow struct {
	meshFault
	at *site
}

var (
	cutLink       = onCables("cut link", func(c *gatewaytest.Cable, _ *rand.Rand) { c.Cut() })
	silentLink    = onCables("link silent one way", func(c *gatewaytest.Cable, r *rand.Rand) { c.Mute(gatewaytest.Way(r.IntN(2))) })
	delayedLink   = onCables("delayed link", func(c *gatewaytest.Cable, r *rand.Rand) { c.Delay(upTo(r, 800*time.Millisecond)) })
	halfOpenLink  = onCables("half-open link", func(c *gatewaytest.Cable, _ *rand.Rand) { c.HalfOpen() })
	damagedByte   = onCables("damaged byte", func(c *gatewaytest.Cable, r *rand.Rand) { c.Damage(gatewaytest.Way(r.IntN(2))) })
	frozenGateway = meshFault{name: "frozen gateway", strike: freeze}
	killedGateway = meshFault{name: "killed gateway", strike: kill}
)

// The lists that strike together have lengths with no common factor, so a long run has every pair of faults.
var (
	linkFaults    = []meshFault{cutLink, silentLink, delayedLink, halfOpenLink, damagedByte}
	gatewayFaults = []meshFault{
		frozenGateway,
		{name: "killed active member", pairOnly: true, strike: kill},
		{name: "frozen active member", pairOnly: true, strike: freeze},
		killedGateway,
		{name: "silent database", pairOnly: true, strike: func(t *testing.T, s *site, _ *rand.Rand) func() {
			proxy := s.proxies[s.active(t)]
			proxy.Blackhole()
			return proxy.Restore
		}},
		{name: "cut database", pairOnly: true, strike: func(t *testing.T, s *site, _ *rand.Rand) func() {
			proxy := s.proxies[s.active(t)]
			proxy.Cut()
			return proxy.Restore
		}},
	}
	leafFaults = []meshFault{killedGateway, cutLink, silentLink, frozenGateway, halfOpenLink, damagedByte, delayedLink}
	// The broker's protocols have no checksum, so no bridge could notice a damaged byte.
	brokerFaults = []meshFault{silentLink, killedGateway, halfOpenLink, cutLink, delayedLink, frozenGateway}

	// meshFaultKinds gives the ring and the broker each of their faults, and the leaf all but its last, which is the mildest.
	meshFaultKinds = 2 * max(len(linkFaults), len(gatewayFaults), len(brokerFaults))
)

func inTurn(faults []meshFault, round int) meshFault { return faults[round%len(faults)] }

func onCables(name string, harm func(*gatewaytest.Cable, *rand.Rand)) meshFault {
	return meshFault{name: name, strike: func(_ *testing.T, s *site, random *rand.Rand) func() {
		for _, cable := range s.cables {
			harm(cable, random)
		}
		return func() { // a connection that has gone silent stays so, until the gateways give it up
			for _, cable := range s.cables {
				cable.Delay(0)
				cable.Restore()
			}
		}
	}}
}

func freeze(t *testing.T, s *site, _ *rand.Rand) (heal func()) {
	member := s.active(t)
	member.Freeze()
	return member.Thaw
}

func kill(t *testing.T, s *site, _ *rand.Rand) (heal func()) {
	member := s.active(t)
	member.Kill()
	return member.Start
}
