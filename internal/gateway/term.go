package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/events"
	"github.com/trestle-mq/trestle/protocols/transport"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
)

// A term is one period in which the gateway is active. No part of a term is reused by the next.
type term struct {
	gateway *Gateway
	// location says where the store is, for the log.
	location string
	store    *backup.Tap
	broker   *core.Broker
	users    *auth.Manager
	events   *events.Publisher
	// network is nil while the gateway has neither bridges nor a bridge listener.
	network atomic.Pointer[bridge.Network]
	foreign *foreign.Set
	// adapters are keyed by the name of the protocol.
	adapters  map[string]adapter
	listeners listeners
	conns     connections
	poller    *transport.Poller

	ended  context.Context
	cancel context.CancelFunc
	// requests is read-locked by each request of the HTTP API, so that the broker is not closed under it.
	requests sync.RWMutex
}

// beginTerm loads a store and opens the clients' listeners. If it fails, it closes the store.
func (g *Gateway) beginTerm(store storage.Store, location string, holdsLease func() bool) (*term, error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	s := g.settings.Load()
	t := &term{gateway: g, location: location, store: backup.NewTap(g.metrics.Timed(store))}
	opts := core.Options{
		Name: s.Name, Log: rateLimited(g.log), VirtualTopics: virtualTopics(s.Config), Mounts: mounts(s.Config),
		Authority: authority{g}, HoldsLease: holdsLease,
	}
	if isNetworked(s.Config) {
		t.network.Store(g.newNetwork(s))
		opts.Network = t.network.Load()
	}
	// The users come first, since the core asks about the owners of its sessions.
	stored, err := auth.LoadUsers(t.store)
	if err == nil {
		s.users.UseStored(stored)
		t.broker, err = core.Open(t.store, opts, coreSettings(s.Config))
	}
	if err != nil {
		s.users.UseStored(nil)
		return nil, errors.Join(fmt.Errorf("cannot load the store: %w", err), store.Close())
	}
	t.users = &auth.Manager{Directory: g.directory, Stored: stored, Commit: t.broker.Admin().WriteUsers, Reauthorise: t.reauthorise, Log: g.log}
	t.events = events.Start(t.broker, events.Options{Gateway: s.Name, Version: g.about.Version, Log: opts.Log}, eventSettings(s.Config))
	t.ended, t.cancel = context.WithCancel(context.Background())
	t.foreign = g.newForeignSet(t.broker)
	t.adapters = g.newAdapters(t.broker)
	t.setLimits(s.Limits)
	if err := t.listen(); err != nil {
		return nil, errors.Join(err, t.close())
	}
	if network := t.network.Load(); network != nil {
		network.Start()
	}
	t.foreign.Configure(foreignBridges(s.Config))
	g.active.Store(t)
	return t, nil
}

// reload applies new settings to the running term. The caller holds Gateway.changing.
func (t *term) reload(s *settings) {
	g := t.gateway
	t.setLimits(s.Limits)
	t.broker.Reload(coreSettings(s.Config))
	t.broker.Reauthorise()
	t.events.Reload(eventSettings(s.Config))
	defer t.foreign.Configure(foreignBridges(s.Config))
	if network := t.network.Load(); network != nil {
		network.Reconfigure(bridges(s.Config))
	} else if isNetworked(s.Config) {
		t.foreign.Configure(nil) // the network hears of these bridges' consumers only when they subscribe again
		network = g.newNetwork(s)
		if err := t.broker.Join(network); err != nil {
			g.log.Error().Err(err).Msg("cannot start the bridges")
			return
		}
		t.network.Store(network)
		network.Start()
	}
}

// reauthorise applies a change of stored users to their clients and links.
func (t *term) reauthorise(users []string) {
	t.broker.ReauthoriseUsers(users)
	if network := t.network.Load(); network != nil {
		network.Reauthorise()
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

// announce logs the listeners, and that the gateway is ready.
func (t *term) announce() {
	g := t.gateway
	for _, address := range g.Listeners() {
		g.log.Info().Stringer("address", address).Msg("listening")
	}
	g.log.Info().Str("name", g.about.Name).Str("version", g.about.Version).Str("data", t.location).Msg("ready")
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

// close stops the term's parts, from the listeners down to the store. The caller holds Gateway.changing.
func (t *term) close() error {
	t.gateway.active.Store(nil)
	t.cancel()
	t.listeners.close()
	t.conns.stop()
	if t.poller != nil {
		t.poller.Close()
	}
	t.foreign.Close()
	t.requests.Lock()
	defer t.requests.Unlock()
	t.events.Close()
	if network := t.network.Load(); network != nil {
		network.Close()
	}
	// Another member of the group may change the users from now on.
	defer t.gateway.directory().UseStored(nil)
	return errors.Join(t.broker.Close(), t.store.Close())
}

// connections tracks the connections that are being served, so that a stop can end them.
type connections struct {
	mu      sync.Mutex
	open    map[*transport.Conn]struct{}
	stopped bool
	serving sync.WaitGroup
}

// start serves conn in a goroutine of its own. It counts as served until it is closed.
func (cs *connections) start(conn *transport.Conn, serve func(*transport.Conn)) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.stopped {
		go conn.Close()
		return
	}
	if cs.open == nil {
		cs.open = map[*transport.Conn]struct{}{}
	}
	cs.open[conn] = struct{}{}
	cs.serving.Add(1)
	conn.OnClose(cs.remove)
	go serve(conn)
}

func (cs *connections) remove(conn *transport.Conn) {
	cs.mu.Lock()
	delete(cs.open, conn)
	cs.mu.Unlock()
	cs.serving.Done()
}

// stop interrupts every connection, and waits until all are closed.
func (cs *connections) stop() {
	cs.mu.Lock()
	cs.stopped = true
	for conn := range cs.open {
		conn.Interrupt(core.ErrStopped)
	}
	cs.mu.Unlock()
	cs.serving.Wait()
}
