package bridge

import (
	"context"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is the life of a hub's leaves: which gateway may be one, and how its area is made and removed.

// leaf returns the area of a leaf, or nil.
func (n *Network) leaf(gateway string) *area {
	if a, ok := n.leaves.Load(gateway); ok {
		return a.(*area)
	}
	return nil
}

func (n *Network) hasLeaf(gateway string) bool { return n.leaf(gateway) != nil }

// leafAreas yields the areas of the leaves, in no order.
func (n *Network) leafAreas(yield func(*area) bool) {
	n.leaves.Range(func(_, a any) bool { return yield(a.(*area)) })
}

// areaFor returns the area in which a peer gets its link, which is made if the peer is a new leaf.
// A gateway is a leaf or it is not. If it were both, a message could reach it by two ways.
func (n *Network) areaFor(c *link.Conn, hello *wire.Hello, who *access.Principal) (*area, error) {
	self, peer, isAccepted := n.opts.Name, hello.Gateway, c.Bridge == nil
	switch {
	case isAccepted && hello.Settings.Leaf:
		return n.addLeaf(c, hello, who)
	case n.hasLeaf(peer):
		return nil, fmt.Errorf("%q knows %q as a leaf; set leaf = true again, or run trestle forget %[2]s at %[1]s", self, peer)
	case isAccepted && n.isLeaf.Load():
		return nil, fmt.Errorf("%q is a leaf, so only other leaves may dial it; dial its hub, or set leaf = true", self)
	default:
		return n.main, nil
	}
}

func (n *Network) addLeaf(c *link.Conn, hello *wire.Hello, who *access.Principal) (*area, error) {
	peer := hello.Gateway
	n.adding.Lock()
	defer n.adding.Unlock()
	if a := n.leaf(peer); a != nil {
		return a, nil
	}
	var err error
	n.main.change(func() {
		_, _, err = n.main.termsOf(c, hello, who)
		if err == nil && (n.main.state.Describes(peer) || len(n.main.linksTo(peer)) > 0) {
			err = fmt.Errorf("%q knows a gateway named %q that is no leaf; give this one another name, or run trestle forget %[2]s at %[1]s", n.opts.Name, peer)
		}
	})
	if err != nil {
		return nil, err
	}
	n.becomeHub()
	a := n.newArea(peer)
	a.open(n.broker, n.epoch, new(storedArea))
	a.start()
	n.leaves.Store(peer, a)
	return a, nil
}

// forgetLeaf is Forget for a leaf, and removes its area.
func (n *Network) forgetLeaf(ctx context.Context, a *area) (Effects, error) {
	effects, err := a.forget(ctx, a.broker.Leaf, byOperator)
	if err != nil {
		return effects, err
	}
	n.adding.Lock()
	defer n.adding.Unlock()
	isBack := false
	a.change(func() {
		isBack = len(a.links) > 0
		if !isBack {
			a.stop(ErrUnknownGateway)
		}
	})
	if isBack {
		return effects, nil
	}
	n.leaves.Delete(a.broker.Leaf)
	n.exchange.setScope(a, nil)
	a.close()
	n.broker.Reroute()
	// If the leaf comes back, its new area counts the hub's descriptions from 1 again, and the leaf must not take them for stale.
	return effects, n.beginEpoch()
}

// checkPrefix refuses a leaf's prefix if its user has no grant under that. The grants then bound what crosses, as on any link.
func checkPrefix(prefix name.Mount, grants *link.Grants, who *access.Principal) error {
	isUnder := func(grant name.Name) bool {
		_, overlaps := prefix.Narrow(grant)
		return overlaps
	}
	if prefix == "" || grants == nil || slices.ContainsFunc(slices.Concat(grants.Publish, grants.Subscribe), isUnder) {
		return nil
	}
	return fmt.Errorf("%w: %s has no grant under %.200q; change the leaf's remote_prefix, or grant that user %.200q",
		access.ErrDenied, who, prefix, string(prefix)+name.AnyLevels)
}

// scopeOf returns the options of the edge from a leaf to its hub, in the hub's names.
func scopeOf(settings *wire.Settings, grants *link.Grants) *routing.Options {
	scope := settings.Options
	scope.Within = settings.Prefix
	if grants != nil {
		scope.Granted = grants.Publish
	}
	return &scope
}

// collectForHub starts the consumer queues of a leaf that the hub's network has consumers of.
// Under a prefix, the gateways there do not see a consumer queue in such a name. The caller holds a.changing.
func (a *area) collectForHub(l *linkState, u *routing.Update) {
	if !l.Dialled || l.settings.Prefix == "" {
		return
	}
	for _, c := range u.Changes {
		if c.Kind == demand.Queue && c.Exact && c.Consumers > 0 && a.state.Graph().For(c.Name).Known[l.Peer].First != nil {
			a.broker.Collect(c.Name)
		}
	}
}
