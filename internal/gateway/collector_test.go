package gateway

import (
	"testing"
	"time"
)

func TestTheHeapsHeadroomFollowsWhatACollectionCosts(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	for _, c := range []struct {
		name                      string
		live, scanned, eachSecond float64
		secondsPerCollection      float64
		want                      int
	}{
		{"a small heap doubles", 10 * mib, mib, mib, 0.001, 100},
		{"buffered messages get little", 500 * mib, 10 * mib, 500 * mib, 0.01, 10},
		{"a middling heap of pointers doubles", 100 * mib, 100 * mib, mib, 0.1, 100},
		{"a large and quiet heap gets little", 1000 * mib, 1000 * mib, mib, 1, 10},
		{"a large heap with some garbage gets more", 1000 * mib, 1000 * mib, 50 * mib, 1, 30},
		{"a large and busy heap doubles", 1000 * mib, 1000 * mib, 500 * mib, 1, 100},
	} {
		before := heapFigures{at: time.Now()}
		now := heapFigures{
			at: before.at.Add(10 * time.Second), live: c.live, scanned: c.scanned,
			allocated: 10 * c.eachSecond, collections: 2, collectorSeconds: 2 * c.secondsPerCollection,
		}
		if got := gcPercent(before, now); got != c.want {
			t.Errorf("%s: GOGC is %d, want %d", c.name, got, c.want)
		}
	}
}
