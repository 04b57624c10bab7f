package bridge

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/bridge/forward"
	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

const (
	// tidyInterval is how often the memory of idle flows and queues is freed.
	tidyInterval = 10 * time.Second
	// An area is settled once all of it has been in reach for settleTime.
	settleTime = time.Hour
)

// An area is some gateways that know each other, as this one takes part in them. Its state changes one event at a time.
//
// Its lock order is forgetting, changing, the core's locks, mu, and then the locks of packages forward and link.
// The locks of demand, backfills and logged come last: the core may be holding its own when it calls for those.
// No goroutine holds the locks of two areas.
type area struct {
	network *Network
	opts    *Options
	// broker.Leaf names the one other gateway of a leaf's area. It is empty in the main area.
	broker core.Federation
	env    link.Env
	table  *forward.Table
	// started is when the area was opened.
	started time.Time

	// forgetting is held for a whole call of forget.
	forgetting sync.Mutex

	// changing is held for one event and all that follows from it. It guards the fields below it.
	changing  sync.Mutex
	writer    *core.BridgeWriter
	links     map[string]*linkState // by id
	dialers   []*link.Dialer
	proxies   *forward.Proxies
	gaps      gaps
	stored    storedIDs
	exports   map[*routing.Interest]export
	forgotten string // is the gateway that is being forgotten
	histories map[string]*history

	// retirements is signalled when a peer has retired a gateway.
	retirements chan struct{}

	// mu is taken to change state, besides changing. A reader needs only one of the two.
	mu    sync.RWMutex
	state *routing.State

	demand    localDemand
	backfills backfills
	// scope says which demand a leaf is told. It is nil until the leaf has connected, and exchange.mu guards it.
	scope *routing.Options
	// inReachSince is from when every known gateway could be reached both ways, in milliseconds since 1970, or 0.
	inReachSince atomic.Int64
	logged       *recentTexts

	stopped context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

// newArea returns the area of a leaf, or with "" the main one.
func (n *Network) newArea(leaf string) *area {
	a := &area{network: n, opts: &n.opts, logged: &n.logged, links: map[string]*linkState{}, exports: map[*routing.Interest]export{}}
	a.broker.Leaf = leaf
	a.env.Host, a.env.Log, a.env.Gateway = host{a}, n.opts.Log, n.opts.Name
	a.histories, a.retirements = map[string]*history{}, make(chan struct{}, 1)
	a.gaps.init()
	a.demand.init()
	a.backfills.init()
	a.stopped, a.stop = context.WithCancelCause(context.Background())
	return a
}

// open makes the area ready, with what the store has of it.
func (a *area) open(broker core.Federation, epoch uint64, stored *storedArea) {
	a.changing.Lock()
	defer a.changing.Unlock()
	broker.Leaf = a.broker.Leaf
	a.broker, a.env.Broker, a.env.Epoch, a.writer = broker, broker, epoch, broker.NewWriter()
	a.started = time.Now()
	a.restoreLinks(stored.links)
	maps.Copy(a.histories, stored.histories)
	a.state = routing.New(a.opts.Name, broker.Identity(), epoch, broker.FeedOf)
	a.table = forward.NewTable(broker, a.opts.Name, a.network.hasLeaf, a.opts.Log)
	a.setRoutes()
	a.proxies = a.table.NewProxies(a.writer, a.state)
	a.restoreGateways(stored.gateways)
	a.reconfigureLinks()
	a.proxies.DrainBacklogs()
	a.advertise()
	_ = a.writer.Flush() // a failed store stops the whole gateway
}

func (a *area) start() {
	a.running.Go(a.run)
	a.running.Go(a.sendBackfills)
	if a.broker.Leaf == "" {
		a.running.Go(a.forgetRetired)
	}
	for _, d := range a.dialers {
		a.running.Go(d.Run)
	}
}

func (a *area) close() {
	a.stop(core.ErrStopped)
	a.running.Wait()
	a.changing.Lock()
	defer a.changing.Unlock()
	if a.writer != nil {
		a.writer.Close()
	}
}

// run does the work that the core asks for while it holds its locks, and tidies.
func (a *area) run() {
	tidy := time.NewTicker(tidyInterval)
	defer tidy.Stop()
	for {
		select {
		case <-a.stopped.Done():
			return
		case <-a.demand.changed:
			a.change(a.advertise)
		case <-a.table.Requested():
			a.table.MakeRequestedQueues()
		case <-tidy.C:
			a.table.ForgetDeletedQueues()
			a.change(a.tidyLinks)
		}
	}
}

// change runs one event, and hands what that has staged to the commit log.
func (a *area) change(event func()) {
	a.changing.Lock()
	defer a.changing.Unlock()
	event()
	_ = a.writer.Flush() // a failed store stops the whole gateway
}

// A routingEvent changes the routing state, and returns the work that follows.
type routingEvent func(*routing.State) routing.Work

// route applies an event, and does its work. The caller holds a.changing.
func (a *area) route(event routingEvent) { a.routeProbed(event, "", nil) }

// routeProbed is route for an event that changes a gateway's description. If echo is not nil, it waits for the peers
// that are told of the change, for the backfills that the change starts, and for the commit of all that the network has staged.
func (a *area) routeProbed(event routingEvent, gateway string, echo *link.Echo) {
	if echo != nil {
		echo.Heard.Add()
		echo.Fetched.Add()
		defer a.writer.After(func() {
			echo.Heard.Done()
			echo.Fetched.Done()
		})
	}
	mark, before := a.broker.RetainedMark(), a.state.Graph()
	a.mu.Lock()
	work := event(a.state)
	if a.state.Graph() != before {
		a.setRoutes()
	}
	a.mu.Unlock()

	a.sendUpdates(work.Sends, gateway, echo)
	a.logClashes(work.Clashes)
	if len(work.Changed)+len(work.EdgesChanged)+len(work.Restarted) == 0 {
		return
	}
	a.saveWork(&work)
	a.noteRuns(&work)
	a.proxies.Update(&work, a.groupEnd)
	a.exportWork(&work, echo)
	a.broker.Reroute()
	for _, b := range a.planBackfills(&work, before, mark) {
		if echo != nil && b.gateway == gateway {
			a.backfills.notify(b, echo)
		}
	}
	if len(work.EdgesChanged) > 0 {
		a.wakeWaiters()
		a.updateReach()
	}
}

// setRoutes gives the forwarding table the present graph. The caller holds a.changing.
func (a *area) setRoutes() {
	links := make(map[string]*link.Link, len(a.links))
	for id, l := range a.links {
		links[id] = l.Link
	}
	a.table.SetRoutes(a.state.Graph(), links)
}

// sendUpdates tells the peers. If echo is not nil, a probe goes ahead of each update about a gateway.
func (a *area) sendUpdates(sends []routing.Send, gateway string, echo *link.Echo) {
	var encoded *routing.Update
	var frames []byte
	for _, send := range sends {
		c := a.links[send.Link].conn
		if update := c.Outgoing(send.Update); update != encoded {
			encoded, frames = update, wire.AppendUpdate(frames[:0], update)
		}
		if echo != nil && send.Update.Gateway == gateway {
			c.Probe(echo)
		}
		c.Tell(frames)
	}
}

func (a *area) logClashes(gateways []string) {
	for _, gateway := range gateways {
		if a.logged.isNew("clash " + gateway) {
			a.opts.Log.Warn().Str("gateway", gateway).
				Msg("another store claims this gateway's name; unless its store was replaced, two gateways share the name, and one needs another")
		}
	}
}

// wakeWaiters offers every waiting message again, since its route may have changed. The caller holds a.changing.
func (a *area) wakeWaiters() {
	var waiters []*queue.Consumer
	for _, l := range a.links {
		waiters = l.TakeWaiters(waiters)
	}
	a.table.Wake(waiters)
}

// tidyLinks frees what idle flows hold. The caller holds a.changing.
func (a *area) tidyLinks() {
	a.wakeWaiters() // the proxies that have been removed meanwhile do not wait again
	for _, l := range a.links {
		l.RetireIdleFlows()
	}
}

// updateReach keeps inReachSince and the histories up to date. The caller holds a.changing.
func (a *area) updateReach() {
	a.noteReach()
	graph := a.state.Graph()
	inReach := graph.AllLive()
	for _, l := range a.links {
		inReach = inReach && (l.retired || graph.Unfiltered().Reaches(l.Peer))
	}
	if inReach {
		a.inReachSince.CompareAndSwap(0, time.Now().UnixMilli())
	} else {
		a.inReachSince.Store(0)
	}
}

// isSettled is core.Network.IsSettled.
func (a *area) isSettled() bool {
	since := a.inReachSince.Load()
	if since == 0 || time.Since(time.UnixMilli(since)) <= settleTime {
		return false
	}
	return !slices.ContainsFunc(a.table.Queues(), func(q *queue.Queue) bool { return q.Bytes() > 0 })
}

// hub returns the gateway whose leaf this one is in the area, or "".
func (a *area) hub() string {
	if a.broker.Leaf != "" || !a.network.isLeaf.Load() {
		return ""
	}
	// A gateway that has become a leaf may still have the edges of links that others had dialled.
	for _, e := range a.table.Graph().Edges(a.opts.Name) {
		if e.Link == link.ID(e.To, bridgeOf(&e), true) {
			return e.To
		}
	}
	return ""
}

// forTopic is core.Network.Forwarder for a topic.
func (a *area) forTopic(topic name.Name, consumerQueues []name.Name) core.Forwarder {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if len(a.state.Graph().Edges(a.opts.Name)) == 0 {
		return nil
	}
	if a.broker.Leaf != "" {
		consumerQueues = slices.DeleteFunc(slices.Clone(consumerQueues), a.isDivided)
	}
	claims := a.state.Claims(topic, consumerQueues)
	return a.table.ForTopic(topic, a.filledForPeer(consumerQueues), claims)
}

// filledForPeer returns those of the consumer queues that have had a message which the other end of a leaf's link must not fill again.
// A leaf needs them too, since it may be the hub of a gateway that has the same group.
func (a *area) filledForPeer(consumerQueues []name.Name) []name.Name {
	switch {
	case a.hub() != "":
		return consumerQueues
	case a.broker.Leaf == "":
		return nil
	}
	prefix := a.state.Graph().Edges(a.opts.Name)[0].Within
	return slices.DeleteFunc(slices.Clone(consumerQueues), func(n name.Name) bool {
		_, isInside := prefix.Strip(n)
		return !isInside
	})
}

// isDivided reports whether a leaf has a group whose queue its link does not carry. No copy
// at another gateway can then reach the leaf's consumers, so they need their own. The caller holds a.mu.
func (a *area) isDivided(group name.Name) bool {
	feed, isOwned := a.state.Mirror(group)
	return isOwned && feed == nil
}

// forFetched returns what passes a topic's retained value on to the gateways that want it, when a hub has fetched that from another area.
func (a *area) forFetched(topic name.Name, _ []name.Name) core.Forwarder {
	gateways := a.wantRetained(topic)
	if len(gateways) == 0 {
		return nil
	}
	return a.valuePlan(topic, gateways)
}

func (a *area) subscribers(topic name.Name) int {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.state.Subscribers(topic)
}
