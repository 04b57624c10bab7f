// Package gateway is the one place that wires a store, the core, the bridges and the protocols into a running gateway.
package gateway

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/admin/metrics"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/version"
	"github.com/trestle-mq/trestle/protocols/transport"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
	"github.com/trestle-mq/trestle/storage/sql"
)

// A Gateway runs from Start until Stop. Its HTTP listeners are open all that time, and the others while it is active.
type Gateway struct {
	settings  atomic.Pointer[settings]
	changing  sync.Mutex // keeps a reload and the start or end of a term apart
	about     admin.About
	metrics   *metrics.Metrics
	log       zerolog.Logger
	clientLog zerolog.Logger
	web       listeners
	active    atomic.Pointer[term]
	budget    transport.Budget
	sockets   atomic.Int64 // that are open

	running context.Context
	stop    context.CancelFunc
	stopped chan struct{} // closed when the last term has ended
	err     error         // why, if not by Stop
	once    sync.Once
}

// Start opens the configured store and listeners. A member of a failover group starts as a standby.
func Start(cfg config.Config, log zerolog.Logger) (*Gateway, error) {
	if cfg.Storage.URL == "" {
		store, err := badger.Open(cfg.Storage.Dir, log)
		if err != nil {
			return nil, err
		}
		return StartOn(store, cfg, log)
	}
	group, err := sql.Open(cfg.Storage.URL, sql.Options{Name: cfg.Name, Lease: cfg.Storage.Lease, AllowUnsynced: cfg.Storage.AllowUnsynced, Log: log})
	if err != nil {
		return nil, err
	}
	g, err := newGateway(cfg, log, "sql")
	if err != nil {
		return nil, err
	}
	if err := g.listenOnWeb(); err != nil {
		return nil, err
	}
	for _, address := range g.web.addresses() {
		log.Info().Stringer("address", address).Msg("listening")
	}
	g.run(func(ctx context.Context) error { return g.serveInGroup(ctx, group) })
	return g, nil
}

// StartOn is Start on a store that is open already. The gateway closes it, also if it fails to start.
func StartOn(store storage.Store, cfg config.Config, log zerolog.Logger) (*Gateway, error) {
	g, err := newGateway(cfg, log, "badger")
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	t, err := g.beginTerm(store, cfg.Storage.Dir, nil)
	if err != nil {
		return nil, err
	}
	if err := g.listenOnWeb(); err != nil {
		return nil, errors.Join(err, t.end())
	}
	t.announce()
	g.run(func(ctx context.Context) error { return t.serve(ctx, nil) })
	return g, nil
}

func newGateway(cfg config.Config, log zerolog.Logger, store string) (*Gateway, error) {
	s, err := load(cfg, nil)
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		log: log, clientLog: rationed(log), stopped: make(chan struct{}),
		about: admin.About{Name: cfg.Name, Version: version.Number(), Store: store, Started: time.Now()},
	}
	g.metrics = metrics.New(g.about, g.serving)
	g.settings.Store(s)
	g.budget.Limit.Store(cfg.Limits.MaxIncompleteBytes)
	g.running, g.stop = context.WithCancel(context.Background())
	return g, nil
}

// rationed is for the lines that clients can cause at will. Each level has its own ration, so that a flood of one hides no other.
func rationed(log zerolog.Logger) zerolog.Logger {
	ration := func() zerolog.Sampler { return &zerolog.BurstSampler{Burst: 100, Period: 5 * time.Second} }
	return log.Sample(zerolog.LevelSampler{DebugSampler: ration(), InfoSampler: ration(), WarnSampler: ration(), ErrorSampler: ration()})
}

func (g *Gateway) run(serve func(context.Context) error) {
	go func() {
		defer close(g.stopped)
		g.err = serve(g.running)
	}()
}

// serving is what the API has to show, which is nothing on a standby.
func (g *Gateway) serving() *admin.Active {
	if t := g.active.Load(); t != nil {
		return &admin.Active{
			Broker: t.broker, Network: t.network.Load(), Backup: t.store.Write, Enter: t.enter,
			MaxMessageSize: g.settings.Load().Limits.MaxMessageSize,
		}
	}
	return nil
}

// Listeners returns the addresses being served, with the ports that they really got.
func (g *Gateway) Listeners() []config.Listener {
	if t := g.active.Load(); t != nil {
		return append(t.listeners.addresses(), g.web.addresses()...)
	}
	return g.web.addresses()
}

// Wait returns when ctx ends or the gateway cannot go on. Stop then says why.
func (g *Gateway) Wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-g.stopped:
	}
}

// Stop ends every connection, once what has been read from it is stored and confirmed, and closes the store.
func (g *Gateway) Stop() error {
	g.stop()
	<-g.stopped
	g.once.Do(g.web.close)
	return g.err
}
