package metrics

import "github.com/prometheus/client_golang/prometheus"

// AddDatabase adds the metric of a member of a failover group.
func (m *Metrics) AddDatabase(isReachable func() bool) {
	opts := prometheus.GaugeOpts{Name: "database_reachable", Help: "1 while this member of a failover group is in touch with its database."}
	m.registry.MustRegister(prometheus.NewGaugeFunc(opts, func() float64 { return float64(oneIf(isReachable())) }))
}
