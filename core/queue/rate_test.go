package queue

import "testing"

func TestRateFollowsTheLastSeconds(t *testing.T) {
	meter := newRateMeter(reading{})
	for second := int64(1); second <= 40; second++ {
		meter.note(100*min(second, 20), 1000*second)
		if second <= 20 && meter.perSecond != 100 || second > 30 && meter.perSecond != 0 {
			t.Errorf("the rate after %d seconds is %v", second, meter.perSecond)
		}
	}
}
