package queue

// A rate is the average over one to two rateWindows, which are in milliseconds.
const rateWindow = 5000

// A rateMeter works out how fast a counter rises from the readings that sweeps take, so that a message costs it nothing.
type rateMeter struct {
	older, newer reading
	perSecond    float64
}

type reading struct{ at, count int64 }

func newRateMeter(from reading) *rateMeter { return &rateMeter{older: from, newer: from} }

// rate returns the increase per second, or 0 for a nil meter.
func (m *rateMeter) rate() float64 {
	if m == nil {
		return 0
	}
	return m.perSecond
}

// measureArrivals is the first step of a sweep. It keeps a meter only while messages arrive, since most queues are idle.
func (a *activity) measureArrivals(enqueued, now int64) {
	if a.arrivals == nil && enqueued == a.reported.Enqueued {
		return
	}
	if a.arrivals == nil {
		a.arrivals = newRateMeter(reading{at: max(a.lastUsed, now-rateWindow), count: a.reported.Enqueued})
	}
	a.arrivals.note(enqueued, now)
	if a.arrivals.perSecond == 0 {
		a.arrivals = nil
	}
}

func (m *rateMeter) note(count, now int64) {
	// A queue that was made just before a sweep would otherwise show a burst as a huge rate.
	elapsed := max(now-m.older.at, 1000)
	m.perSecond = float64(count-m.older.count) * 1000 / float64(elapsed)
	if now-m.newer.at >= rateWindow || now < m.newer.at {
		m.older, m.newer = m.newer, reading{now, count}
	}
}
