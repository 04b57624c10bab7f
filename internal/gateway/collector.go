package gateway

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// A heap up to this size may double between collections, as usual.
	minHeadroom  = 24 << 20
	minGCPercent = 10
)

// PaceCollector keeps the process's garbage in proportion to what a collection costs, unless GOGC is set.
// Backlogs and buffers hold no pointers and cost it next to nothing, so they need not double the process's size.
func PaceCollector() {
	if os.Getenv("GOGC") == "" {
		pace(100)
	}
}

// pace runs again after each collection.
func pace(before int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	live, scanned := max(samples[0].Value.Uint64(), 1), samples[1].Value.Uint64()
	percent := int(min(max(100*max(scanned, minHeadroom)/live, minGCPercent), 100)) / 5 * 5
	if percent != before { // setting it stops the world
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*int), pace, percent)
}
