package metrics

import (
	"cmp"
	"slices"

	"github.com/trestle-mq/trestle/bridge"
)

// maxGatewaySeries is how many other gateways get series of their own. The totals include all of them.
const maxGatewaySeries = 100

func (s scrape) gateways(gateways []bridge.Gateway) {
	var reachable int64
	for _, g := range gateways {
		reachable += oneIf(g.Reachable)
	}
	const help = "Other gateways that this one knows of."
	s.with("state", "reachable").add("gateways", reachable, help)
	s.with("state", "unreachable").add("gateways", int64(len(gateways))-reachable, help)

	slices.SortStableFunc(gateways, func(a, b bridge.Gateway) int {
		return cmp.Or(cmp.Compare(oneIf(a.Reachable), oneIf(b.Reachable)), cmp.Compare(b.Waiting, a.Waiting))
	})
	for _, g := range gateways[:min(len(gateways), maxGatewaySeries)] {
		peer := s.with("peer", g.Name)
		peer.add("gateway_reachable", oneIf(g.Reachable), "1 while the other gateway is reachable.")
		peer.add("gateway_waiting_messages", g.Waiting, "Messages that are stored here for the other gateway.")
	}
}
