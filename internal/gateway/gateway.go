// Package gateway is the one place that wires a store, the core, the bridges and the protocols into a running gateway.
// It owns the listeners, the current configuration and the order in which the parts start and stop.
//
// A gateway serves clients in terms. One with a local store has a single term, and a member of a failover group has
// one each time that it becomes active. A term closes its store only after its last connection has ended, so a stop
// confirms whatever it has read. A reload takes effect completely or not at all.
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
	settings atomic.Pointer[settings]
	// changing keeps a reload from overlapping the start or the end of a term.
	changing sync.Mutex
	reloader *reloader
	about    admin.About
	metrics  *metrics.Metrics
	log      zerolog.Logger
	// clientLog is the rate-limited log for events that clients can cause.
	clientLog     zerolog.Logger
	httpListeners listeners
	// active is the current term, or nil on a standby.
	active atomic.Pointer[term]
	// group is nil for a gateway with a local store.
	group   *sql.Group
	budget  transport.Budget
	sockets *socketCounter

	running context.Context
	stop    context.CancelFunc
	// stopped is closed when the last term has ended. After that, err says why, unless Stop was the reason.
	stopped   chan struct{}
	err       error
	closeOnce sync.Once
}

// Start opens the configured store and listeners. A member of a failover group starts as a standby.
func Start(cfg config.Config, log zerolog.Logger) (*Gateway, error) {
	return StartFrom(Source{}, cfg, log)
}

// StartFrom is Start for a configuration that was loaded from source. The gateway reloads from there, when it is asked
// to and when files change.
func StartFrom(source Source, cfg config.Config, log zerolog.Logger) (*Gateway, error) {
	// Opening a store takes time, in which the configuration may change.
	reloader := newReloader(source, cfg)
	if cfg.Storage.URL == "" {
		store, err := badger.Open(cfg.Storage.Dir, log)
		if err != nil {
			return nil, err
		}
		return startOn(store, reloader, cfg, log)
	}
	group, err := sql.Open(cfg.Storage.URL, sql.Options{Name: cfg.Name, Lease: cfg.Storage.Lease, AllowUnsynced: cfg.Storage.AllowUnsynced, Log: log})
	if err != nil {
		return nil, err
	}
	g, err := newGateway(reloader, cfg, log, "sql")
	if err != nil {
		return nil, err
	}
	g.group = group
	g.metrics.AddDatabase(group.CanTakeOver)
	if err := g.listenHTTP(); err != nil {
		return nil, err
	}
	for _, address := range g.httpListeners.addresses() {
		log.Info().Stringer("address", address).Msg("listening")
	}
	group.SetConsole(consoleURL(g.httpListeners.addresses()))
	g.run(func(ctx context.Context) error { return g.serveInGroup(ctx, group) })
	return g, nil
}

// StartOn is Start on a store that is open already. The gateway closes it, also if it fails to start.
func StartOn(store storage.Store, cfg config.Config, log zerolog.Logger) (*Gateway, error) {
	return startOn(store, newReloader(Source{}, cfg), cfg, log)
}

func startOn(store storage.Store, reloader *reloader, cfg config.Config, log zerolog.Logger) (*Gateway, error) {
	g, err := newGateway(reloader, cfg, log, "badger")
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	t, err := g.beginTerm(store, cfg.Storage.Dir, nil)
	if err != nil {
		return nil, err
	}
	if err := g.listenHTTP(); err != nil {
		return nil, errors.Join(err, t.end())
	}
	t.announce()
	g.run(func(ctx context.Context) error { return t.serve(ctx, nil) })
	return g, nil
}

func newGateway(reloader *reloader, cfg config.Config, log zerolog.Logger, store string) (*Gateway, error) {
	s, err := load(cfg, nil, log)
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		log: log, clientLog: rateLimited(log), sockets: newSocketCounter(), stopped: make(chan struct{}),
		about: admin.About{Name: cfg.Name, Version: version.Number(), Store: store, Started: time.Now()},
	}
	g.reloader, reloader.gateway = reloader, g
	g.metrics = metrics.New(g.about, g.serving)
	g.metrics.AddUpkeep(g.upkeep)
	g.settings.Store(s)
	g.budget.Limit.Store(cfg.Limits.MaxIncompleteBytes)
	g.running, g.stop = context.WithCancel(context.Background())
	return g, nil
}

// rateLimited returns a logger for the lines that clients can cause at will.
// Each level has its own limit, so that a flood at one level hides nothing at another.
func rateLimited(log zerolog.Logger) zerolog.Logger {
	sampler := func() zerolog.Sampler { return &zerolog.BurstSampler{Burst: 100, Period: 5 * time.Second} }
	return log.Sample(zerolog.LevelSampler{DebugSampler: sampler(), InfoSampler: sampler(), WarnSampler: sampler(), ErrorSampler: sampler()})
}

// run calls serve in the gateway's own goroutine. The gateway has stopped when serve returns.
func (g *Gateway) run(serve func(context.Context) error) {
	g.settings.Load().provider.start()
	if g.reloader.source.Load != nil {
		go g.reloader.follow()
	}
	go func() {
		defer close(g.stopped)
		g.err = serve(g.running)
	}()
}

// serving returns the parts of the current term that the HTTP API uses, or nil on a standby.
// A member that wakes from a freeze is a standby at once, although its term takes a moment to end.
func (g *Gateway) serving() *admin.Active {
	t := g.active.Load()
	if t != nil && (g.group == nil || g.group.Leadership().State == sql.Self) {
		return &admin.Active{
			Broker: t.broker, Network: t.network.Load(), Foreign: t.foreign, Users: t.users, Backup: t.store.Write, Enter: t.enter,
			MaxMessageSize: g.settings.Load().Limits.MaxMessageSize, Listeners: t.clientListeners,
		}
	}
	return nil
}

// Listeners returns the addresses being served, with the ports that they really got.
func (g *Gateway) Listeners() []config.Listener {
	if t := g.active.Load(); t != nil {
		return append(t.listeners.addresses(), g.httpListeners.addresses()...)
	}
	return g.httpListeners.addresses()
}

// Wait returns when ctx ends or the gateway cannot go on. Stop then says why.
func (g *Gateway) Wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-g.stopped:
	}
}

// Stop ends every connection, once the input that has been read from it is stored and confirmed, and closes the store.
func (g *Gateway) Stop() error {
	g.stop()
	<-g.stopped
	g.closeOnce.Do(g.httpListeners.close)
	g.changing.Lock()
	defer g.changing.Unlock()
	g.settings.Load().provider.stop()
	return g.err
}

// serveInGroup runs a member of a failover group. The member waits as a standby, serves for as long as it holds the
// group's lock, and then waits again.
func (g *Gateway) serveInGroup(ctx context.Context, group *sql.Group) error {
	for {
		store, err := group.Acquire(ctx)
		if err != nil {
			if ctx.Err() != nil {
				return nil //nolint:nilerr // it was asked to stop
			}
			return err
		}
		// Ending a term waits for its commits, which a table lock could block for hours. A stop must not wait that
		// long.
		release := context.AfterFunc(ctx, store.StopWaiting)
		t, err := g.beginTerm(store, group.String(), store.Held)
		if err == nil {
			t.announce()
			err = t.serve(ctx, store.Lost())
		}
		release()
		lost := store.Err()
		switch {
		case errors.Is(lost, sql.ErrLost) && ctx.Err() != nil:
			g.log.Warn().Err(lost).Msg("stopped without confirming the messages that were still being stored")
			return nil //nolint:nilerr // it was asked to stop
		case errors.Is(lost, sql.ErrLost):
			g.log.Error().Err(lost).Msg("closed every client and link, and is now a standby")
		case err != nil || ctx.Err() != nil:
			return err
		}
	}
}
