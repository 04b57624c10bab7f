package gateway

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A heap of up to minHeadroom may double between collections, as it does by default.
	minHeadroom = 24 << 20
	// minGCPercent is the lowest value of GOGC that is ever set.
	minGCPercent = 10
	// Headroom past smallHeadroom is given only as far as that keeps the collector to collectorShare of one core.
	smallHeadroom  = 128 << 20
	collectorShare = 0.15
)

// PaceCollector tunes Go's garbage collector, unless GOGC is set. By default the heap may double between collections.
// But buffered messages contain no pointers and cost a collection almost nothing, so PaceCollector lets the heap grow
// only by as much as a collection has to scan. A large heap that makes little garbage, as a million absent sessions do, gets less.
//
// With 1,000 stalled subscribers and 1,000 incomplete packets, the peak resident size was 551 MiB with this tuning and
// 1,031 MiB with GOGC=100 (one run each, Go 1.26, linux, 2 cores). To measure it again, run this with and without
// GOGC=100:
//
//	go test ./tests/security -run '^$' -bench HealthyPair/beside-a-crowd -benchtime 1x
func PaceCollector() {
	if os.Getenv("GOGC") == "" {
		p := &pacer{percent: 100, last: readHeap()}
		p.pace()
	}
}

// A pacer sets GOGC after each collection.
type pacer struct {
	percent int
	last    heapFigures
}

// heapFigures describe the heap after a collection.
type heapFigures struct {
	at            time.Time
	live, scanned float64 // are in bytes
	// These are totals since the program's start.
	allocated, collections, collectorSeconds float64
}

func readHeap() heapFigures {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}, {Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/cycles/total:gc-cycles"}, {Name: "/cpu/classes/gc/total:cpu-seconds"},
	}
	metrics.Read(samples)
	count := func(i int) float64 { return float64(samples[i].Value.Uint64()) }
	return heapFigures{
		at: time.Now(), live: count(0), scanned: count(1),
		allocated: count(2), collections: count(3), collectorSeconds: samples[4].Value.Float64(),
	}
}

// pace sets GOGC from the latest collection's figures, and arranges to run again after the next collection.
func (p *pacer) pace() {
	now := readHeap()
	percent := gcPercent(p.last, now)
	if percent != p.percent { // Setting it stops the world, so that is done only for a change.
		debug.SetGCPercent(percent)
	}
	p.percent, p.last = percent, now
	runtime.AddCleanup(new(*int), (*pacer).pace, p)
}

// gcPercent returns the value of GOGC, from the figures of two collections.
func gcPercent(before, now heapFigures) int {
	bytesPerSecond := (now.allocated - before.allocated) / max(now.at.Sub(before.at), time.Millisecond).Seconds()
	secondsPerCollection := (now.collectorSeconds - before.collectorSeconds) / max(now.collections-before.collections, 1)
	needed := max(bytesPerSecond*secondsPerCollection/collectorShare, smallHeadroom)
	headroom := max(min(now.scanned, needed), minHeadroom)
	percent := int(min(max(100*headroom/max(now.live, 1), minGCPercent), 100))
	return percent / 5 * 5
}
