package queue

// A rate is the average over one to two rateWindows, which are in milliseconds.
const rateWindow = 5000

// A rateMeter works out how fast a counter rises from the readings that sweeps take, so that a message costs it nothing.
type rateMeter struct {
	older, newer reading
	perSecond    float64
}

type reading struct{ at, count int64 }

func newRateMeter(now int64) rateMeter {
	return rateMeter{older: reading{at: now}, newer: reading{at: now}}
}

func (m *rateMeter) note(count, now int64) {
	// A queue that was made just before a sweep would otherwise show a burst as a huge rate.
	elapsed := max(now-m.older.at, 1000)
	m.perSecond = float64(count-m.older.count) * 1000 / float64(elapsed)
	if now-m.newer.at >= rateWindow || now < m.newer.at {
		m.older, m.newer = m.newer, reading{now, count}
	}
}
