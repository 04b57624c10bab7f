// Package bridge joins gateways: demand flows one way along a link, and messages the other.
//
// Package routing decides who wants a message and which link leads there. This package
// carries that out. It keeps the links, stands in for remote consumers in the core,
// and numbers persistent messages so that each crosses exactly once.
package bridge

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
)

const tidyInterval = 10 * time.Second

// A Bridge is a link that this gateway dials.
type Bridge struct {
	wire.Settings
	// Peers are tried in turn. They are one gateway, or the members of one failover group.
	Peers          []string
	User, Password string
}

// Options are a Network's settings.
type Options struct {
	Name    string
	Log     zerolog.Logger
	Bridges []Bridge
	// Dial connects to one of a bridge's Peers.
	Dial func(ctx context.Context, bridge *Bridge, peer string) (net.Conn, error)
	// Authority is nil if anyone may open a link.
	Authority Authority
	// HelloTimeout is how long an accepted connection has to say who it is.
	HelloTimeout time.Duration
}

// A Network is one gateway's part in a network. It implements core.Network.
type Network struct {
	opts   Options
	broker *core.Broker
	epoch  uint64

	// Lock order: forgetting, changing, the core's locks, mu, then those of links, holdings and wants.
	forgetting sync.Mutex

	// changing is held for one event and all that follows from it. It guards the fields below it.
	changing  sync.Mutex
	client    *core.Client
	standIns  standIns
	gaps      gaps
	dialers   []*dialer
	noted     noted
	condemned string // the gateway that is being forgotten

	// mu is taken to change these, besides changing. Readers need only one of the two.
	mu    sync.RWMutex
	state *routing.State
	links map[string]*link // by id

	graph     atomic.Pointer[routing.Graph]
	holdings  holdings
	wants     wants
	backfills backfills
	answering atomic.Int32 // connections whose peers answer probes
	// inReachSince is from when every known gateway could be reached both ways, in milliseconds since 1970, or 0.
	inReachSince atomic.Int64
	refusals     recentTexts

	stopped context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New returns a Network for core.Options. Call Start once the broker is open.
func New(opts Options) *Network {
	n := &Network{opts: opts, links: map[string]*link{}}
	n.wants.wake, n.backfills.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	n.stopped, n.stop = context.WithCancel(context.Background())
	for i := range opts.Bridges {
		n.dialers = append(n.dialers, n.newDialer(&opts.Bridges[i]))
	}
	return n
}

// Open implements core.Network.
func (n *Network) Open(b *core.Broker) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	n.broker, n.client = b, b.Connect(nil)
	n.standIns.mover = n.client.NewMover()
	if err := n.restore(); err != nil {
		return err
	}
	n.holdings.restore(b)
	n.drainHoldings()
	n.advertise()
	return n.client.Sync() // the epoch must be on disk before any peer hears it
}

// Start dials the bridges.
func (n *Network) Start() {
	n.running.Go(n.keepUp)
	n.running.Go(n.sendBackfills)
	for _, d := range n.dialers {
		n.running.Go(d.run)
	}
}

// Close ends the dialled links, and all work. End the accepted connections first, and close the broker after.
func (n *Network) Close() {
	n.stop()
	n.running.Wait()
	n.changing.Lock()
	defer n.changing.Unlock()
	if n.client != nil {
		n.client.Close()
	}
}

func (n *Network) keepUp() {
	tidy := time.NewTicker(tidyInterval)
	defer tidy.Stop()
	for {
		select {
		case <-n.stopped.Done():
			return
		case <-n.wants.wake:
			n.change(n.advertise)
		case <-n.holdings.needed:
			n.makeNeededHoldings()
		case <-tidy.C:
			n.holdings.tidy()
			n.change(n.tidyLinks)
		}
	}
}

// change runs one event, and hands what it staged to the log.
func (n *Network) change(event func()) {
	n.changing.Lock()
	defer n.changing.Unlock()
	event()
	_ = n.client.Flush() // a failed store stops the whole gateway
}

// route gives the routing state an event, and does the work that follows. The caller holds n.changing.
func (n *Network) route(event func(*routing.State) routing.Work) {
	n.routeWith(event, func(*conn, *routing.Update) {})
}

// routeWith is route, and calls ahead just before it sends each update. It returns the backfills that it has started.
func (n *Network) routeWith(event func(*routing.State) routing.Work, ahead func(*conn, *routing.Update)) []*backfill {
	mark, before := n.broker.RetainedMark(), n.graph.Load()
	n.mu.Lock()
	work := event(n.state)
	n.graph.Store(n.state.Graph())
	n.mu.Unlock()

	var last *routing.Update
	var frames []byte
	for _, send := range work.Sends {
		if send.Update != last {
			last, frames = send.Update, wire.AppendUpdate(frames[:0], send.Update)
		}
		c := n.links[send.Link].conn
		ahead(c, send.Update)
		c.socket.Tell(frames, errNotReading)
	}
	for _, gateway := range work.Clashes {
		if n.refusals.isNew("clash " + gateway) {
			n.opts.Log.Warn().Str("gateway", gateway).
				Msg("another store claims this gateway's name; unless its store was replaced, two gateways share the name, and one needs another")
		}
	}
	if len(work.Changed)+len(work.Rewired)+len(work.Restarted) == 0 {
		return nil
	}
	n.note(&work)
	n.updateStandIns(&work)
	n.broker.Reroute()
	backfills := n.planBackfills(&work, before, mark)
	if len(work.Rewired) > 0 {
		n.wakeAll()
		n.noteReach()
	}
	return backfills
}

// noteReach keeps inReachSince up to date. The caller holds n.changing.
func (n *Network) noteReach() {
	inReach := n.state.Graph().AllLive()
	for _, l := range n.links {
		_, leadsBack := n.state.Graph().Unfiltered().Live[l.peer]
		inReach = inReach && (l.retired || leadsBack)
	}
	if inReach {
		n.inReachSince.CompareAndSwap(0, time.Now().UnixMilli())
	} else {
		n.inReachSince.Store(0)
	}
}

// Settled implements core.Network.
func (n *Network) Settled() bool {
	since := n.inReachSince.Load()
	return since != 0 && time.Since(time.UnixMilli(since)) > time.Hour &&
		!slices.ContainsFunc(n.holdings.spools(), func(s *core.Spool) bool { return s.Bytes() > 0 })
}

// Knows implements core.Network.
func (n *Network) Knows(gateway string) bool {
	_, known := n.graph.Load().Unfiltered().Known[gateway]
	return known
}

// recentTexts keeps a fault that repeats out of the log.
type recentTexts struct {
	mu   sync.Mutex
	seen map[string]time.Time
}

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

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

var (
	errReplaced   = errors.New("the peer connected again")
	errNotReading = errors.New("the peer has stopped reading")
)
