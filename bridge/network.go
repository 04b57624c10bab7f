// Package bridge joins gateways into a network: demand flows one way along a link, and messages the other.
//
// It owns the state that all links share, and changes that one event at a time. The work is done by the packages below it:
// routing decides who wants a message and which link leads there, forward puts the message into that link's outbox or has
// it wait, link carries it across exactly once, and wire encodes it. docs/bridge-protocol.md describes the exchange.
package bridge

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge/forward"
	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

const (
	// tidyInterval is how often the memory of idle flows and queues is freed.
	tidyInterval = 10 * time.Second
	// A network is settled once all of it has been in reach for settleTime.
	settleTime = time.Hour
)

// An Authority says who may open a link.
type Authority interface {
	// Authenticate is that of access.Authority.
	Authenticate(access.Credentials) (*access.Principal, error)
	// PeerGrants returns what may cross a link that a gateway has opened as a principal, or nil for anything.
	PeerGrants(who *access.Principal, gateway string) (*link.Grants, error)
	// CheckRevoked refuses the certificate of a dialled peer if that has been revoked. The certificate may be nil.
	CheckRevoked(*access.Certificate) error
}

// Options are a Network's settings.
type Options struct {
	Name    string
	Log     zerolog.Logger
	Bridges []link.Bridge
	Dial    link.DialFunc
	// Authority is nil if anyone may open a link.
	Authority Authority
	// HelloTimeout is how long an accepted connection has to say who it is.
	HelloTimeout time.Duration
}

// A Network is one gateway's part in a network. It implements core.Network.
//
// Its lock order is forgetting, changing, the core's locks, mu, and then the locks of packages forward and link.
// The locks of demand, backfills and logged come last: the core may be holding its own when it calls for those.
type Network struct {
	opts   Options
	broker core.Federation
	env    link.Env
	table  *forward.Table

	// forgetting is held for a whole call of Forget.
	forgetting sync.Mutex

	// changing is held for one event and all that follows from it. It guards the fields below it.
	changing  sync.Mutex
	writer    *core.BridgeWriter
	links     map[string]*linkState // by id
	dialers   []*link.Dialer
	proxies   *forward.Proxies
	gaps      gaps
	stored    storedIDs
	forgotten string // is the gateway that is being forgotten

	// mu is taken to change state, besides changing. A reader needs only one of the two.
	mu    sync.RWMutex
	state *routing.State

	demand    localDemand
	backfills backfills
	// inReachSince is from when every known gateway could be reached both ways, in milliseconds since 1970, or 0.
	inReachSince atomic.Int64
	logged       recentTexts

	stopped context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

// New returns a Network for core.Options. Call Start once the broker is open.
func New(opts Options) *Network {
	n := &Network{opts: opts, links: map[string]*linkState{}}
	n.env.Host, n.env.Log, n.env.Gateway = host{n}, opts.Log, opts.Name
	n.gaps.init()
	n.demand.init()
	n.backfills.init()
	n.stopped, n.stop = context.WithCancelCause(context.Background())
	for i := range opts.Bridges {
		n.dialers = append(n.dialers, n.env.NewDialer(n.stopped, &opts.Bridges[i], opts.Dial))
	}
	return n
}

// Open implements core.Network.
func (n *Network) Open(broker core.Federation) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	n.broker, n.env.Broker, n.writer = broker, broker, broker.NewWriter()
	stored, err := n.readState()
	if err != nil {
		return err
	}
	n.state = routing.New(n.opts.Name, broker.Identity(), n.env.Epoch, broker.FeedOf)
	n.table = forward.NewTable(broker, n.opts.Name, n.opts.Log)
	n.setRoutes()
	n.proxies = n.table.NewProxies(n.writer, n.state)
	n.restoreGateways(stored)
	n.reconfigureLinks()
	n.proxies.DrainBacklogs()
	n.advertise()
	return n.writer.Sync() // the epoch must be on disk before any peer hears it
}

// Start dials the bridges.
func (n *Network) Start() {
	n.running.Go(n.run)
	n.running.Go(n.sendBackfills)
	for _, d := range n.dialers {
		n.running.Go(d.Run)
	}
}

// Close ends the dialled links, and all work. End the accepted connections first, and close the broker after.
func (n *Network) Close() {
	n.stop(core.ErrStopped)
	n.running.Wait()
	n.changing.Lock()
	defer n.changing.Unlock()
	if n.writer != nil {
		n.writer.Close()
	}
}

// run does the work that the core asks for while it holds its locks, and tidies.
func (n *Network) run() {
	tidy := time.NewTicker(tidyInterval)
	defer tidy.Stop()
	for {
		select {
		case <-n.stopped.Done():
			return
		case <-n.demand.changed:
			n.change(n.advertise)
		case <-n.table.Requested():
			n.table.MakeRequestedQueues()
		case <-tidy.C:
			n.table.ForgetDeletedQueues()
			n.change(n.tidyLinks)
		}
	}
}

// change runs one event, and hands what that has staged to the commit log.
func (n *Network) change(event func()) {
	n.changing.Lock()
	defer n.changing.Unlock()
	event()
	_ = n.writer.Flush() // a failed store stops the whole gateway
}

// A routingEvent changes the routing state, and returns the work that follows.
type routingEvent func(*routing.State) routing.Work

// route applies an event, and does its work. The caller holds n.changing.
func (n *Network) route(event routingEvent) { n.routeProbed(event, "", nil) }

// routeProbed is route for an event that changes a gateway's description. If echo is not nil, it waits for the peers
// that are told of the change, for the backfills that the change starts, and for the commit of all that the network has staged.
func (n *Network) routeProbed(event routingEvent, gateway string, echo *link.Echo) {
	if echo != nil {
		echo.Heard.Add()
		echo.Fetched.Add()
		defer n.writer.After(func() {
			echo.Heard.Done()
			echo.Fetched.Done()
		})
	}
	mark, before := n.broker.RetainedMark(), n.state.Graph()
	n.mu.Lock()
	work := event(n.state)
	if n.state.Graph() != before {
		n.setRoutes()
	}
	n.mu.Unlock()

	n.sendUpdates(work.Sends, gateway, echo)
	n.logClashes(work.Clashes)
	if len(work.Changed)+len(work.EdgesChanged)+len(work.Restarted) == 0 {
		return
	}
	n.saveWork(&work)
	groupEnd := core.GroupEnded
	if n.forgotten != "" {
		groupEnd = core.OwnerForgotten
	}
	n.proxies.Update(&work, groupEnd)
	n.broker.Reroute()
	for _, b := range n.planBackfills(&work, before, mark) {
		if echo != nil && b.gateway == gateway {
			n.backfills.notify(b, echo)
		}
	}
	if len(work.EdgesChanged) > 0 {
		n.wakeWaiters()
		n.updateReach()
	}
}

// setRoutes gives the forwarding table the present graph. The caller holds n.changing.
func (n *Network) setRoutes() {
	links := make(map[string]*link.Link, len(n.links))
	for id, l := range n.links {
		links[id] = l.Link
	}
	n.table.SetRoutes(n.state.Graph(), links)
}

// sendUpdates tells the peers. If echo is not nil, a probe goes ahead of each update about a gateway.
func (n *Network) sendUpdates(sends []routing.Send, gateway string, echo *link.Echo) {
	var encoded *routing.Update
	var frames []byte
	for _, send := range sends {
		if send.Update != encoded {
			encoded, frames = send.Update, wire.AppendUpdate(frames[:0], send.Update)
		}
		c := n.links[send.Link].conn
		if echo != nil && send.Update.Gateway == gateway {
			c.Probe(echo)
		}
		c.Tell(frames)
	}
}

func (n *Network) logClashes(gateways []string) {
	for _, gateway := range gateways {
		if n.logged.isNew("clash " + gateway) {
			n.opts.Log.Warn().Str("gateway", gateway).
				Msg("another store claims this gateway's name; unless its store was replaced, two gateways share the name, and one needs another")
		}
	}
}

// wakeWaiters offers every waiting message again, since its route may have changed. The caller holds n.changing.
func (n *Network) wakeWaiters() {
	var waiters []*queue.Consumer
	for _, l := range n.links {
		waiters = l.TakeWaiters(waiters)
	}
	n.table.Wake(waiters)
}

// tidyLinks frees what idle flows hold. The caller holds n.changing.
func (n *Network) tidyLinks() {
	n.wakeWaiters() // the proxies that have been removed meanwhile do not wait again
	for _, l := range n.links {
		l.RetireIdleFlows()
	}
}

// updateReach keeps inReachSince up to date. The caller holds n.changing.
func (n *Network) updateReach() {
	graph := n.state.Graph()
	inReach := graph.AllLive()
	for _, l := range n.links {
		inReach = inReach && (l.retired || graph.Unfiltered().Reaches(l.Peer))
	}
	if inReach {
		n.inReachSince.CompareAndSwap(0, time.Now().UnixMilli())
	} else {
		n.inReachSince.Store(0)
	}
}

// IsSettled implements core.Network.
func (n *Network) IsSettled() bool {
	since := n.inReachSince.Load()
	if since == 0 || time.Since(time.UnixMilli(since)) <= settleTime {
		return false
	}
	return !slices.ContainsFunc(n.table.Queues(), func(q *queue.Queue) bool { return q.Bytes() > 0 })
}

// Knows implements core.Network.
func (n *Network) Knows(gateway string) bool {
	_, known := n.table.Graph().Unfiltered().Known[gateway]
	return known
}

// Forwarder implements core.Network.
func (n *Network) Forwarder(dest name.Name, consumerQueues []name.Name) core.Forwarder {
	if dest.IsTemporary() { // its name says where it is, so it needs no demand
		gateway, _, _ := dest.SplitTemporary()
		if gateway == n.opts.Name {
			return nil
		}
		return n.table.NewPlan(dest, wire.Envelope{Targets: []wire.Target{{Gateway: gateway}}})
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	if len(n.state.Graph().Edges(n.opts.Name)) == 0 {
		return nil
	}
	return n.table.ForTopic(dest, n.state.Claims(dest, consumerQueues))
}

// Subscribers implements core.Network.
func (n *Network) Subscribers(topic name.Name) int {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.state.Subscribers(topic)
}

// recentTexts keeps a fault that repeats out of the log.
type recentTexts struct {
	mu   sync.Mutex
	seen map[string]time.Time
}

// isNew reports whether it has not been true of a text within the last hour.
func (r *recentTexts) isNew(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if at, ok := r.seen[text]; ok && time.Since(at) < time.Hour {
		return false
	}
	if r.seen == nil || len(r.seen) >= 1000 {
		r.seen = map[string]time.Time{}
	}
	r.seen[text] = time.Now()
	return true
}

// signal wakes whoever waits on a channel that has room for one value.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
