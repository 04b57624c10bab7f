// Package bridge joins gateways into a network: demand flows one way along a link, and messages the other.
//
// It owns the state that links share, which is one area for each leaf and one for all other gateways. The work is done by the packages below it:
// routing decides who wants a message and which link leads there, forward puts the message into that link's outbox or has
// it wait, link carries it across exactly once, and wire encodes it. docs/bridge-protocol.md describes the exchange.
package bridge

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/transport"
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
// It has one main area. A hub also has an area for each of its leaves, so that a leaf's coming and going costs the same however
// many there are. The hub tells each area the demand of the others as its own, and passes on the messages that this draws.
type Network struct {
	opts   Options
	broker core.Federation
	main   *area
	// isLeaf says that this gateway dials a hub.
	isLeaf   atomic.Bool
	exchange exchange
	orphans  orphans
	logged   recentTexts

	// adding is held while a leaf's area is made or removed, and guards the epoch. It comes before the locks of the areas.
	adding         sync.Mutex
	epoch, epochID uint64
	// leaves has an *area by the name of each leaf.
	leaves sync.Map
}

// New returns a Network for core.Options. Call Start once the broker is open.
func New(opts Options) *Network {
	n := &Network{opts: opts}
	n.main = n.newArea("")
	n.isLeaf.Store(slices.ContainsFunc(opts.Bridges, isLeafBridge))
	for i := range opts.Bridges {
		n.main.dialers = append(n.main.dialers, n.main.env.NewDialer(n.main.stopped, &opts.Bridges[i], opts.Dial))
	}
	return n
}

func isLeafBridge(b link.Bridge) bool { return b.Leaf }

// Open implements core.Network.
func (n *Network) Open(broker core.Federation) error {
	n.broker = broker
	stored, err := n.readState()
	if err != nil {
		return err
	}
	for leaf := range stored {
		if leaf != "" {
			n.leaves.Store(leaf, n.newArea(leaf))
		}
	}
	if err := n.beginEpoch(); err != nil {
		return err
	}
	n.main.open(broker, n.epoch, stored[""])
	for _, o := range stored[""].orphans {
		n.addOrphan(o)
	}
	for a := range n.leafAreas {
		n.becomeHub()
		a.open(broker, n.epoch, stored[a.broker.Leaf])
	}
	return nil
}

// areas yields the main area, and then those of the leaves.
func (n *Network) areas(yield func(*area) bool) {
	if yield(n.main) {
		n.leafAreas(yield)
	}
}

// Start dials the bridges.
func (n *Network) Start() {
	for a := range n.areas {
		a.start()
	}
}

// Close ends the dialled links, and all work. End the accepted connections first, and close the broker after.
func (n *Network) Close() {
	for a := range n.areas {
		a.close()
	}
}

// Serve runs a link on a connection that a peer has opened, until that ends.
func (n *Network) Serve(socket *transport.Conn) { n.main.serve(socket) }

// Reconfigure makes these the dialled bridges, and asks the Authority again about the accepted links.
// A link whose settings and grants are as they were is not disturbed. Calls must not overlap with each other, or with Close.
func (n *Network) Reconfigure(bridges []link.Bridge) {
	n.main.reconfigure(bridges)
	n.Reauthorise()
}

// Reauthorise asks the Authority again about the accepted links.
func (n *Network) Reauthorise() {
	for a := range n.areas {
		a.change(a.recheckGrants)
	}
}

// IsSettled implements core.Network.
func (n *Network) IsSettled() bool {
	for a := range n.areas {
		if !a.isSettled() {
			return false
		}
	}
	return true
}

// Subscribers implements core.Network.
func (n *Network) Subscribers(topic name.Name) int {
	count := n.main.subscribers(topic)
	for _, leaf := range n.exchange.leavesWanting(topic) {
		count += leaf.subscribers(topic)
	}
	return count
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
