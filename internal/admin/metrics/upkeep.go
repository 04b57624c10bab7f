package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/trestle-mq/trestle/internal/admin"
)

// AddUpkeep adds the series of reloads and certificates. The function upkeep is the same as admin.API.Upkeep.
func (m *Metrics) AddUpkeep(upkeep func() admin.Upkeep) {
	m.registry.MustRegister(upkeepCollector(upkeep))
}

type upkeepCollector func() admin.Upkeep

// Describe sends nothing, since a reload may change which certificates there are.
func (upkeepCollector) Describe(chan<- *prometheus.Desc) {}

func (c upkeepCollector) Collect(out chan<- prometheus.Metric) {
	s, upkeep := scrape{out: out}, c()
	s.add("reload_failed", oneIf(upkeep.Failure != ""), "1 from a failed reload until one succeeds.")
	s.add("reload_failures_total", upkeep.Failures, "Reloads that failed.")
	for _, certificate := range upkeep.Certificates {
		named := s.with("certificate", certificate.Name)
		named.add("certificate_expiry_timestamp_seconds", certificate.NotAfter.Unix(), "When the certificate or one of its chain expires.")
		named.add("certificate_expiring", oneIf(certificate.IsExpiring()), "1 if the certificate has expired, or soon will.")
	}
}
