package gateway

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// A heap of up to minHeadroom may double between collections, as it does by default.
	minHeadroom = 24 << 20
	// minGCPercent is the lowest value of GOGC that is ever set.
	minGCPercent = 10
)

// PaceCollector tunes Go's garbage collector, unless GOGC is set. By default the heap may double between collections.
// But buffered messages contain no pointers and cost a collection almost nothing, so PaceCollector lets the heap grow
// only by as much as a collection has to scan.
//
// With 1,000 stalled subscribers and 1,000 incomplete packets, the peak resident size was 551 MiB with this tuning and
// 1,031 MiB with GOGC=100 (one run each, Go 1.26, linux, 2 cores). To measure it again, run this with and without
// GOGC=100:
//
//	go test ./tests/security -run '^$' -bench HealthyPair/beside-a-crowd -benchtime 1x
func PaceCollector() {
	if os.Getenv("GOGC") == "" {
		pace(100)
	}
}

// pace sets GOGC from the latest collection's figures, and arranges to run again after the next collection.
func pace(before int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(samples)
	live, scanned := max(samples[0].Value.Uint64(), 1), samples[1].Value.Uint64()
	percent := int(min(max(100*max(scanned, minHeadroom)/live, minGCPercent), 100)) / 5 * 5
	if percent != before { // Setting it stops the world, so that is done only for a change.
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*int), pace, percent)
}
