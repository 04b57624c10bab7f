// Package metrics serves a gateway's metrics to Prometheus. It reads them from the core's own counters at each scrape.
// The number of series has a bound that no client or peer can raise.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/storage"
)

// Metrics answers scrapes for as long as its gateway runs, whatever its role.
type Metrics struct {
	http.Handler
	registry               prometheus.Registerer
	commits                prometheus.Histogram
	written, failedCommits prometheus.Counter
}

// New returns the metrics of a gateway. The function active is the same as admin.API.Active.
func New(about admin.About, active func() *admin.Active) *Metrics {
	registry := prometheus.NewRegistry()
	m := &Metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}),
		commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "commit_duration_seconds", Help: "How long the store took for each synced write.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
		}),
		written:       prometheus.NewCounter(prometheus.CounterOpts{Name: "commit_bytes_total", Help: "Bytes committed to the store."}),
		failedCommits: prometheus.NewCounter(prometheus.CounterOpts{Name: "commit_failures_total", Help: "Commits that failed."}),
	}
	m.registry = prometheus.WrapRegistererWithPrefix("trestle_", registry)
	m.registry.MustRegister(
		m.commits, m.written, m.failedCommits, &collector{about, active},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Timed returns a store whose commits are measured.
func (m *Metrics) Timed(store storage.Store) storage.Store { return timedStore{store, m} }

type timedStore struct {
	storage.Store
	metrics *Metrics
}

func (s timedStore) Commit(batch *storage.Batch) error {
	began, size := time.Now(), batch.Size()
	err := s.Store.Commit(batch)
	s.metrics.commits.Observe(time.Since(began).Seconds())
	if err != nil {
		s.metrics.failedCommits.Inc()
	} else {
		s.metrics.written.Add(float64(size))
	}
	return err
}
