package simulation

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/protocols/transport"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

// A gateway is a name and a store, which outlive its runs.
type gateway struct {
	index int
	name  string
	store *memory.Store
	*run  // is nil while the gateway is down, and is written under world.mu
}

// A run is one life of a gateway's process. It is also its disk, which can be slow, or be where the process dies.
type run struct {
	storage.Store
	at        int
	broker    *core.Broker
	network   *bridge.Network
	publisher *core.Client
	serving   sync.WaitGroup

	dead          atomic.Bool
	commitsToLive atomic.Int64 // counts down, and the process dies at the commit that takes it to zero
	// A process whose store has failed, or is another member's now, talks on for a moment.
	failed, deposed atomic.Bool

	commits, reads gate
}

// A gate holds one kind of work at a disk up.
type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut()        { g.opened.CompareAndSwap(nil, new(make(chan struct{}))) }
func (g *gate) isShut() bool { return g.opened.Load() != nil }

func (g *gate) open() {
	if opened := g.opened.Swap(nil); opened != nil {
		close(*opened)
	}
}

func (g *gate) pass() {
	if opened := g.opened.Load(); opened != nil {
		<-*opened
	}
}

var errKilled = errors.New("the process was killed")

func (r *run) Commit(batch *storage.Batch) error {
	r.commits.pass()
	if r.dead.Load() || r.commitsToLive.Add(-1) == 0 {
		r.dead.Store(true)
		return errKilled
	}
	if r.hasLostStore() {
		return errKilled
	}
	return r.Store.Commit(batch)
}

func (r *run) hasLostStore() bool { return r.failed.Load() || r.deposed.Load() }

// loseStore fails the commit under way, if there is one, and all later ones.
func (w *world) loseStore(g *gateway, how *atomic.Bool) {
	w.logf("%s loses its store", g.name)
	w.disturbed = true
	how.Store(true)
	g.releaseDisk()
	w.wait()
}

func (r *run) destinations() []core.DestinationInfo {
	return r.broker.Admin().Destinations(name.Name{}, 1000, nil)
}

func (r *run) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	r.reads.pass()
	return r.Store.Read(first, last, limit)
}

func (r *run) releaseDisk() {
	r.commits.open()
	r.reads.open()
}

// Write takes the gateways' warnings and errors.
func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.logged = append(w.logged, string(line))
	return len(line), nil
}

func (w *world) start(g *gateway) {
	if g.run != nil {
		return
	}
	w.logf("%s starts", g.name)
	g.store = g.store.Reopen()
	r := &run{Store: g.store, at: g.index}
	log := zerolog.New(w).Level(zerolog.WarnLevel).With().Str("at", g.name).Logger()
	opts := bridge.Options{
		Name: g.name, Log: log, HelloTimeout: linkTimeout,
		Dial: func(_ context.Context, b *link.Bridge, _ string) (net.Conn, error) { return w.dial(r, b.Name) },
	}
	for _, b := range w.plan.bridges {
		if b.from == g.index {
			opts.Bridges = append(opts.Bridges, link.Bridge{Settings: w.plan.localSettings(b), Peers: []string{gatewayName(b.to)}})
		}
	}
	r.network = bridge.New(opts)
	var err error
	r.broker, err = core.Open(r, core.Options{
		Name: g.name, Log: log, Network: r.network, HoldsLease: func() bool { return !r.deposed.Load() },
		VirtualTopics: []policy.VirtualTopic{{Topic: topic("VirtualTopic/#"), Prefix: name.OfQueue("Consumer/+")}},
	}, core.Settings{MaxSubscriberBytes: 1 << 30, MaxSessionBytes: 1 << 30, SessionExpiry: 24 * time.Hour, IdleQueueTimeout: 2 * time.Second})
	if err != nil {
		w.fail("%s does not start: %v", g.name, err)
		return
	}
	r.publisher = r.broker.Connect(connection{})
	w.mu.Lock()
	g.run = r
	w.mu.Unlock()
	r.network.Start()
}

func (w *world) dial(from *run, bridgeName string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.plan.bridges[slices.IndexFunc(w.plan.bridges, func(b *plannedBridge) bool { return b.Name == bridgeName })]
	to := w.gateways[b.to].run
	if to == nil || to.dead.Load() || from.dead.Load() || w.blocked[b] {
		return nil, errors.New("no answer")
	}
	near, far := newSocket(from, b), newSocket(to, b)
	near.peer, far.peer = far, near
	w.dialled = append(w.dialled, near, far)
	to.serving.Go(func() { to.network.Serve(transport.NewConn(far)) })
	return near, nil
}

// kill ends a gateway's run at once. With noisy its peers see their connections close, and otherwise those only go silent.
func (w *world) kill(g *gateway, noisy bool) {
	r := g.run
	if r == nil {
		return
	}
	w.logf("%s is killed", g.name)
	r.dead.Store(true)
	r.releaseDisk()
	w.mu.Lock()
	g.run = nil
	w.mu.Unlock()
	w.adoptSockets()
	for _, s := range w.sockets {
		if s.run == r {
			s.silent = s.silent || !noisy
			s.Close()
		}
	}
	w.disturbed, w.restarted = true, true
	for _, s := range w.subscribers {
		if s.at == g {
			w.disconnect(s)
		}
	}
	r.publisher.Close()
	r.serving.Wait()
	r.network.Close()
	_ = r.broker.Close() // it reports the kill
}

// safely runs a client's step, whose outcome the oracle must be sure of, on a disk that works. It does nothing if g is down.
func (w *world) safely(g *gateway, step func()) {
	if g.run != nil && g.hasLostStore() {
		w.kill(g, true)
	}
	if g.run != nil && g.commits.isShut() {
		g.releaseDisk()
		w.wait()
	}
	if r := g.run; r != nil {
		commitsToLive := r.commitsToLive.Swap(0)
		step()
		w.wait()
		r.commitsToLive.Store(commitsToLive)
	}
}

// A connection is that of a client to which nothing is ever sent.
type connection struct{}

func (connection) Resolve(names []name.Name, text string) ([]name.Name, error) {
	return append(names, name.Parse(text)), nil
}
func (connection) Reply([]byte)   {}
func (connection) Flush()         {}
func (connection) Evict(error)    {}
func (connection) Wake()          {}
func (connection) String() string { return "a simulated client" }

// A subscriberConnection is that of a subscriber, whose only reply confirms its subscription.
type subscriberConnection struct {
	connection
	confirmed *atomic.Bool
}

func (p subscriberConnection) Reply([]byte) { p.confirmed.Store(true) }
