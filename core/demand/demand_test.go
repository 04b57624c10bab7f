package demand_test

import (
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
)

func TestKindsKeepTheirNumbers(t *testing.T) {
	kinds := []demand.Kind{demand.Topic, demand.Queue, demand.Group, demand.Retained, demand.Orphaned}
	if !slices.Equal(kinds, []demand.Kind{1, 2, 3, 4, 5}) {
		t.Errorf("the kinds are %v", kinds)
	}
}

// Gateways of different releases must agree on the criteria, so the numbers here never change.
func TestCriteriaDependOnlyOnWhichMessagesAreAccepted(t *testing.T) {
	for d, want := range map[demand.Demand]uint64{
		{}: 0x8328807b4eb6fed,
		{Kind: demand.Queue, Name: name.OfQueue("a"), Durable: true, Exact: true}: 0x8328807b4eb6fed,
		{Selector: "x=1", MaxSize: 300}:                                           0x86ba72f0e86000fb,
	} {
		if got := d.Criteria(); got != want {
			t.Errorf("%+v has the criteria %#x, want %#x", d, got, want)
		}
	}
}
