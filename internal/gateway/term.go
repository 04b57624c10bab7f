package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
)

// A term is one spell of being active. Nothing of it is kept for the next.
type term struct {
	gateway   *Gateway
	place     string // of the store, for the log
	store     *backup.Tap
	broker    *core.Broker
	network   atomic.Pointer[bridge.Network] // nil while the gateway stands alone
	adapters  map[string]adapter             // by the name of the protocol
	listeners listeners
	conns     connections

	ended    context.Context
	cancel   context.CancelFunc
	requests sync.RWMutex // is read-locked by each request of the API
}

// beginTerm loads a store and opens the clients' listeners. If it fails, it closes the store.
func (g *Gateway) beginTerm(store storage.Store, place string, held func() bool) (*term, error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	s, t := g.settings.Load(), &term{gateway: g, place: place, store: backup.NewTap(g.metrics.Timed(store))}
	opts := core.Options{Name: s.Name, Log: rationed(g.log), VirtualTopics: virtualTopics(s.Config), Authority: authority{g}, HoldsLease: held}
	if isNetworked(s.Config) {
		t.network.Store(g.newNetwork(s))
		opts.Network = t.network.Load()
	}
	var err error
	if t.broker, err = core.Open(t.store, opts, coreSettings(s.Config)); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot load the store: %w", err), store.Close())
	}
	t.ended, t.cancel = context.WithCancel(context.Background())
	t.adapters = g.newAdapters(t.broker)
	t.setLimits(s.Limits)
	if err := t.listen(); err != nil {
		return nil, errors.Join(err, t.close())
	}
	if network := t.network.Load(); network != nil {
		network.Start()
	}
	g.active.Store(t)
	return t, nil
}

// reload needs Gateway.changing.
func (t *term) reload(s *settings) {
	g := t.gateway
	t.setLimits(s.Limits)
	t.broker.Reload(coreSettings(s.Config))
	t.broker.Reauthorise()
	if network := t.network.Load(); network != nil {
		network.Reconfigure(bridges(s.Config))
	} else if isNetworked(s.Config) {
		network = g.newNetwork(s)
		if err := t.broker.Join(network); err != nil {
			g.log.Error().Err(err).Msg("cannot start the bridges")
			return
		}
		t.network.Store(network)
		network.Start()
	}
}

// enter implements admin.Active.Enter.
func (t *term) enter() (context.Context, func(), bool) {
	if !t.requests.TryRLock() {
		return nil, nil, false
	}
	if t.ended.Err() != nil {
		t.requests.RUnlock()
		return nil, nil, false
	}
	return t.ended, t.requests.RUnlock, true
}

func (t *term) announce() {
	g := t.gateway
	for _, address := range g.Listeners() {
		g.log.Info().Stringer("address", address).Msg("listening")
	}
	g.log.Info().Str("name", g.about.Name).Str("version", g.about.Version).Str("data", t.place).Msg("ready")
}

// serve ends the term when ctx ends, the store fails or lost is closed.
func (t *term) serve(ctx context.Context, lost <-chan struct{}) error {
	select {
	case <-ctx.Done():
	case <-t.broker.Failed():
	case <-lost:
	}
	return t.end()
}

func (t *term) end() error {
	t.gateway.changing.Lock()
	defer t.gateway.changing.Unlock()
	return t.close()
}

// close needs Gateway.changing.
func (t *term) close() error {
	t.gateway.active.Store(nil)
	t.cancel()
	t.listeners.close()
	t.conns.stop()
	t.requests.Lock()
	defer t.requests.Unlock()
	if network := t.network.Load(); network != nil {
		network.Close()
	}
	return errors.Join(t.broker.Close(), t.store.Close())
}
