package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trestle-mq/trestle/bridge"
)

func TestCallersCannotAddSeriesWithoutBound(t *testing.T) {
	t.Parallel()
	var links []bridge.Status
	for i := range 10 * maxLinkSeries {
		links = append(links, bridge.Status{Name: "in", Peer: fmt.Sprint(strings.Repeat("p", 1000), i), Backlog: 1})
	}
	links = append(links, bridge.Status{Name: "out", Peer: "hub", Dialled: true, Up: true})
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { scrape{out: out}.links(links) }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counts, sums := map[string]int{}, map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			counts[family.GetName()]++
			sums[family.GetName()] += series.GetGauge().GetValue()
		}
	}
	if counts["link_up"] != maxLinkSeries || sums["link_up"] != 1 || int(sums["links"]) != len(links) {
		t.Errorf("the series number %v and add up to %v, want %d links with the dialled one among them, and all in the total", counts, sums, maxLinkSeries)
	}
}
